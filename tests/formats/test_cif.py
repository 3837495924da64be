import numpy as np
import pytest

from gnnzoo.formats.cif.formula import parse_formula
from gnnzoo.structures.contacts import close_pairs

FM3M = "_symmetry_space_group_name_H-M 'F m -3 m'"
P1 = "_symmetry_space_group_name_H-M 'P 1'"
SALT = ["Na1 Na 0 0 0 1", "Cl1 Cl 0.5 0.5 0.5 1"]
COLUMNS = "label type_symbol fract_x fract_y fract_z occupancy"


def cif(rows=SALT, head=FM3M, formula=None, z=None, cell=(5.64,) * 3 + (90,) * 3, columns=COLUMNS):
    names = ["length_a", "length_b", "length_c", "angle_alpha", "angle_beta", "angle_gamma"]
    lines = ["data_test", head, *(f"_cell_{n} {v}" for n, v in zip(names, cell, strict=True))]
    lines += [f"_chemical_formula_sum '{formula}'"] if formula else []
    lines += [f"_cell_formula_units_Z {z}"] if z else []
    return "\n".join([*lines, "loop_", *(f"_atom_site_{c}" for c in columns.split()), *rows, ""])


def operations(*triplets):
    return "\n".join(["", "loop_", "_symmetry_equiv_pos_as_xyz", *triplets])


def labelled(*labels, **options):
    rows = [f"{label} {index / len(labels)} 0 0" for index, label in enumerate(labels)]
    return cif(rows, P1, columns="label fract_x fract_y fract_z", **options)


HEXAGONAL = (3.2, 3.2, 5.2, 90, 90, 120)
DIAMOND = "_symmetry_space_group_name_H-M 'F d -3 m'"
READ = {
    "name": (cif(), "Na4 Cl4", ""),
    "Hall symbol": (cif(head="_space_group_name_Hall '-F 4 2 3'"), "Na4 Cl4", ""),
    "number": (cif(head="_space_group_IT_number 225"), "Na4 Cl4", ""),
    "full name": (cif(head="_space_group_name_H-M_alt 'F 4/m -3 2/m'"), "Na4 Cl4", ""),
    "dotted tags": (cif().replace("_site_", "_site.").replace("_cell_", "_cell."), "Na4 Cl4", ""),
    "capitals": (cif(formula="Na Cl").upper(), "Na4 Cl4", ""),
    "byte-order mark": ("\ufeff" + cif().replace("\n", "\r\n"), "Na4 Cl4", ""),
    "broken title": (cif(head=f"_title 'a\nb'\n_pages 1\u20132\n{FM3M}") + "_eof", "Na4 Cl4", ""),
    "quoted file": (cif(head=f"_note\n;\ndata_x\n_cell_length_a 1\n;\n{FM3M}"), "Na4 Cl4", ""),
    "global block": ("data_global\n_title x\n" + cif(), "Na4 Cl4", ""),
    "charges": (cif(["A Na1+ 0 0 0 1.0(1)", "B CL- .5 .5 .5 ?"]), "Na4 Cl4", ""),
    "rounded third": (
        cif(["Mg Mg 0.33 0.67 0.25 1"], "_space_group_name_H-M_alt P6_3/mmc", cell=HEXAGONAL),
        "Mg2",
        "",
    ),
    "fifths": (
        cif(["H H 0 0 0 1"], operations(*(f"x+{n}/5,y,z" for n in range(5)))),
        "H5",
        "",
    ),
    "origin given": (cif(["Si Si 0 0 0 1"], DIAMOND.replace("m'", "m S'")), "Si8", ""),
    "origin by Z": (cif(["Si Si .125 .125 .125 1"], DIAMOND, "Si", 8), "Si8", "F d -3 m:2"),
    "mixed": (cif(["Na Na 0 0 0 .6", "K K 0 0 0 .4", SALT[1]]), "K1.6 Na2.4 Cl4", ""),
    "just over 1": (cif(["Na Na 0 0 0 1.01", SALT[1]]), "Na4 Cl4", "1.01 is read as 1"),
    "sum over 1": (cif(["Na Na 0 0 0 .505", "K K 0 0 0 .505"]), "K2 Na2", "1.01 is read as 1"),
    "equivalent row": (cif([*SALT, "Na2 Na .5 .5 0 1"], formula="Na Cl"), "Na4 Cl4", "twice"),
    "row at the far face": (cif([*SALT, "Na2 Na 1 0 0 1"], P1), "Na1 Cl1", "twice"),
    "two valences": (cif(["A Fe2+ 0 0 0 .5", "B Fe3+ 0 0 0 .5"]), "Fe4", "added up"),
    "half site twice": (
        cif(["A Na 0 0 0 .5", "B Na .5 .5 0 .5", SALT[1]], formula="Na0.5 Cl"),
        "Na2 Cl4",
        "twice",
    ),
    "empty site": (cif([*SALT, "K K .25 .25 .25 0"]), "Na4 Cl4", "occupancy 0"),
    "deuterium": (cif([SALT[0], "D1 D .5 .5 .5 1"], formula="D Na"), "Na4 H4", "deuterium"),
    "nominal formula": (cif(["Na Na 0 0 0 .97", SALT[1]], formula="Na Cl"), "Na3.88 Cl4", "Na1"),
    "wrong Z": (cif(formula="Na Cl", z=2), "Na4 Cl4", "Z is 2"),
    "whole cell by Z": (cif(head="", formula="Na Cl", z=1), "Na1 Cl1", "no space group"),
    "labels": (labelled("SI1", "Ow2", "H2a", "Cl1"), "Si1 H1 Cl1 O1", ""),
    "labels by formula": (labelled("HO1", "O1", "H2", formula="H2 O"), "H2 O1", ""),
}
REFUSED = {
    "no symmetry": (cif(head=""), "symmetry is missing"),
    "no symmetry, right ratio": (cif(head="", formula="Na Cl"), "symmetry is missing"),
    "identity only": (cif(head=FM3M + operations("x,y,z")), "1 of the 192"),
    "P1 against Z": (cif(head=P1, formula="Na Cl", z=4), "symmetry are missing"),
    "cut operations": (cif(head=operations("x,y,z", "-y,x,z")), "not a whole group"),
    "bad operation": (cif(head=operations("x,y,q")), "x,y,q"),
    "number with settings": (cif(head="_space_group_IT_number 62"), "symmetry is missing"),
    "two origins": (cif(["Si Si 0 0 0 1"], DIAMOND), "two origins"),
    "cell against group": (cif(cell=HEXAGONAL), "do not fit"),
    "other formula": (cif(formula="K Cl"), "composition is wrong"),
    "other ratio": (cif(formula="Na Cl2"), "composition is wrong"),
    "cut element": (labelled("Si1", "Si2", formula="Si4"), "atoms or symmetry are missing"),
    "hydrogens by formula": (labelled("N1", "Cl1", formula="Cl H4 N"), "hydrogens are missing"),
    "NH3 as a type": (cif(["N1 NH3 0 0 0 1"]), "hydrogens are missing"),
    "NH3 as a label": (labelled("NH3", "Cl1"), "hydrogens are missing"),
    "water as a label": (labelled("Wat1", "Cl1"), "hydrogens are missing"),
    "doubtful label": (labelled("C1", "CA1"), "Ca or C"),
    "site name": (labelled("T1", "O1"), "names no element"),
    "dummy": (cif(["X1 Xx 0 0 0 1"]), "not an element"),
    "two at one place": (cif([*SALT, "K K 0 0 0 1"]), "atoms overlap"),
    "near": (cif([*SALT, "Na2 Na 0.95 0 0 1"], P1), "0.28 A apart"),
    "occupancy": (cif(["Na Na 0 0 0 2"]), "occupancy is above 1"),
    "negative": (cif(["Na Na 0 0 0 -1"]), "negative"),
    "unknown coordinate": (cif(["Na Na 0 ? 0 1"]), "_atom_site_fract_y of site Na"),
    "decimal comma": (cif().replace("5.64", "5,64"), "_cell_length_a is 5,64"),
    "flat cell": (cif(head=P1, cell=(4, 4, 4, 120, 120, 120)), "no volume"),
    "nanometres": (cif().replace("5.64", "0.564"), "density"),
    "cut row": (cif()[:-8], "cut short"),
    "no atoms": (cif().split("loop_")[0], "no atoms"),
    "two cells": (cif(head=f"{FM3M}\n_cell_length_a 4"), "twice"),
    "modulated": (cif(head=f"{FM3M}\n_cell_modulation_dimension 1"), "modulated"),
    "web page": ("<html>Not found</html>", "no structure"),
}


@pytest.mark.parametrize(("text", "formula", "note"), READ.values(), ids=READ)
def test_is_read_as_meant(read, text, formula, note):
    (entry,) = read("a.cif", text)
    assert (entry.problem, entry.formula) == ("", formula)
    assert note in "; ".join(entry.material.notes)
    assert bool(note) == bool(entry.material.notes)


@pytest.mark.parametrize(("text", "cause"), REFUSED.values(), ids=REFUSED)
def test_is_refused_by_name(read, text, cause):
    (entry,) = read("a.cif", text)
    assert entry.material is None
    assert cause in entry.problem


def test_a_refused_structure_keeps_its_formula(read):
    assert read("a.cif", cif(formula="K Cl"))[0].formula == "Na4 Cl4"


def test_each_block_is_a_row_and_a_bad_one_costs_only_its_own(read):
    entries = read("a.cif", cif() + cif()[:-8] + "\n" + cif().replace("Na", "K"))
    assert [entry.formula for entry in entries] == ["Na4 Cl4", "", "K4 Cl4"]
    assert [entry.id[-7:] for entry in entries] == ["a.cif@0", "a.cif@1", "a.cif@2"]


def test_rock_salt_has_its_bonds(read):
    contacts = close_pairs(read("a.cif", cif())[0].material.sites, 3.0)
    np.testing.assert_allclose(contacts.distances, [2.82] * 24)


@pytest.mark.parametrize(
    ("text", "amounts"),
    [
        ("(Sr0.7 Y0.3) Co O2.62", {38: 0.7, 39: 0.3, 27: 1, 8: 2.62}),
        ("Ca(OH)2", {20: 1, 8: 2, 1: 2}),
        ("CO2", {6: 1, 8: 2}),
        ("CO O2", {27: 1, 8: 2}),
        ("Fe1-x O", {}),
    ],
)
def test_formulas(text, amounts):
    assert parse_formula(text) == amounts


def test_a_block_that_only_describes_the_structure_is_no_row(read):
    cell = "data_about\n_cell_length_a 5.64\n_cell_angle_gamma 90\n"
    placeholder = "loop_\n_atom_site_label\n_atom_site_fract_x\n_atom_site_fract_y\n? ? ?\n"
    for text in (cell + cif(), cif() + cell + placeholder):
        (entry,) = read("a.cif", text)
        assert entry.formula == "Na4 Cl4" and "data_about" in entry.material.notes[0]
    for text in (cif() + cell + "_chemical_formula_sum 'K Cl'\n", cif() + cell[:30]):
        assert [bool(entry.material) for entry in read("a.cif", text)] == [True, False]


def test_a_mixed_site_may_be_one_symbol(read):
    text = (
        "data_a\n_symmetry_space_group_name_H-M 'P m -3 m'\n"
        + "".join(f"_cell_length_{axis} 3.5\n" for axis in "abc")
        + "".join(f"_cell_angle_{angle} 90\n" for angle in ("alpha", "beta", "gamma"))
        + "loop_\n"
        + "".join(
            f"_atom_site_{x}\n"
            for x in ("type_symbol", "fract_x", "fract_y", "fract_z", "occupancy")
        )
        + "'0.75Fe + 0.25Co' 0 0 0 0.8\nAl .5 .5 .5 1\n"
    )
    composition = read("a.cif", text)[0].material.composition
    assert composition == pytest.approx({26: 0.6, 27: 0.2, 13: 1})
