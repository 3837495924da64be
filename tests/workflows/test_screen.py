"""These hold for any good models: loose physical facts, and arithmetic."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ase.build import bulk, fcc111
from ase.io import read
from pymatgen.core import Lattice, Structure

import gnnzoo
from gnnzoo.data.hull import Phase, PhaseTable, stable_phases
from gnnzoo.report.screening import stability_figure

PEROVSKITE = Path(__file__).parents[2] / "demo" / "SrTiO3.cif"
HULL = ["e_above_hull", "e_above_hull_low", "e_above_hull_high", "decomposes_to"]


@pytest.fixture(autouse=True)
def prototypes():
    Path("SrTiO3.cif").write_text(PEROVSKITE.read_text())
    bulk("NaCl", "rocksalt", a=5.69).write("NaCl.cif")


def test_every_combination_is_ranked_with_the_columns_of_predict(cli):
    options = ["--substitute=Sr=Mg,Ba,Be", "--substitute=Ti=C,Zr", "--with=band-gap"]
    result = cli("screen", "SrTiO3.cif", *options, "--allow-unseen")
    predicted = cli("predict", "formation-energy", "SrTiO3.cif", "--with=band-gap").rows[0]
    assert result.status == 0
    assert list(result.rows[0]) == [*list(predicted)[:-1], *HULL, "note"]
    assert len({row["formula"] for row in result.rows}) == 6

    best, above = result.rows[0], [float(row["e_above_hull"]) for row in result.rows]
    assert (best["id"], best["formula"]) == ("SrTiO3.cif Sr=Ba Ti=Zr", "Ba1 Zr1 O3")
    assert above == sorted(above) and abs(above[0]) < 0.15 and above[-1] > 0.3
    assert float(best["band_gap"]) > 2
    assert best["decomposes_to"] == "BaZrO3" and "known stable phase" in best["note"]
    assert "+" in result.rows[-1]["decomposes_to"] and "known" not in result.rows[-1]["note"]


def test_the_energy_above_the_hull_and_its_interval_are_the_formation_energys_less_the_hull():
    (row,) = gnnzoo.screen("SrTiO3.cif", {"Sr": "K"}).to_dict("records")
    hull = stable_phases().decompose({19: 1, 22: 1, 8: 3}).energy
    for end in ("", "_low", "_high"):
        assert row["e_above_hull" + end] == pytest.approx(row["formation_energy" + end] - hull)
    assert row["e_above_hull_low"] < row["e_above_hull"] < row["e_above_hull_high"]


def test_a_candidate_far_below_the_hull_is_doubted(monkeypatch):
    elements = PhaseTable([Phase("Na", {11: 1}, 0), Phase("Cl2", {17: 1}, 0)])
    monkeypatch.setattr("gnnzoo.workflows.screen.stable_phases", lambda: elements)
    (row,) = gnnzoo.screen("NaCl.cif").to_dict("records")
    assert row["e_above_hull"] == row["formation_energy"] < -1.5
    assert "more likely an error" in row["note"]


@pytest.mark.parametrize(
    ("prototype", "substitute", "volume"),
    [  # with the volume of the cell in PBE
        ("SrTiO3.cif", ["Sr=Cs", "Ti=Pb", "O=I"], 6.40**3),
        ("NaCl.cif", ["Na=Li", "Cl=F"], 4.08**3 / 4),
        ("NaCl.cif", ["Na=Rb", "Cl=I"], 7.49**3 / 4),
    ],
)
def test_a_candidate_is_brought_to_its_volume_and_written_as_it_was_predicted(
    prototype, substitute, volume
):
    (row,) = gnnzoo.screen(prototype, substitute, write="cifs").to_dict("records")
    assert (read(row["file"]).get_volume() / volume) ** (1 / 3) == pytest.approx(1, abs=0.06)
    assert "lengths scaled by" in row["note"] and "did not settle" not in row["note"]
    again = gnnzoo.load("formation-energy").predict(row["file"])["formation_energy"]
    assert again == pytest.approx(row["formation_energy"], abs=1e-3)


def test_a_relaxed_input_is_left_alone_and_one_far_off_is_scaled_unless_it_must_be_kept():
    crystals = [bulk("NaCl", "rocksalt", a=a) for a in (5.69, 4.5)]
    scaled, kept = (
        gnnzoo.screen(crystals, keep_volume=keep, allow_unseen=True).set_index("id").sort_index()
        for keep in (False, True)
    )
    given = gnnzoo.predict_table("formation-energy", crystals, allow_unseen=True)
    np.testing.assert_allclose(kept["formation_energy"], given["formation_energy"], atol=1e-5)
    assert ["scaled" in note for note in scaled["note"]] == [False, True]
    np.testing.assert_allclose(scaled["formation_energy"], kept["formation_energy"]["0"], atol=0.05)


def test_each_structure_takes_the_substitutions_that_it_has_and_elements_can_swap():
    table = gnnzoo.screen(["SrTiO3.cif", "NaCl.cif"], {"Sr": ["Ti"], "Ti": "Sr,Sr", "Na": "K, Na"})
    assert dict(zip(table["id"], table["formula"], strict=True)) == {
        "SrTiO3.cif Sr=Ti Ti=Sr": "Sr1 Ti1 O3",
        "NaCl.cif Na=K": "K1 Cl1",
        "NaCl.cif Na=Na": "Na1 Cl1",
    }
    swapped = table.iloc[-1]  # a known formula in a poor structure
    assert "SrTiO3 is a known" in swapped["note"] and swapped["e_above_hull"] > 0.3


def test_what_has_no_value_comes_last_with_its_reason(cli):
    fcc111("Cu", (1, 1, 3), vacuum=10, periodic=True).write("slab.cif")
    result = cli("screen", "gone.cif", "slab.cif", "NaCl.cif", "--substitute=Na=Xe,K")
    assert result.status == 1
    assert [bool(row["e_above_hull"]) for row in result.rows] == [True, False, False, False]
    reasons = ["KCl is a known", "no such file", "it is a slab", "Xe"]
    assert all(text in row["note"] for text, row in zip(reasons, result.rows, strict=True))

    (row,) = cli("screen", "NaCl.cif", "--substitute=Na=Xe", "--allow-unseen").rows
    assert row["formation_energy"] and not any(row[name] for name in HULL)
    assert "the table of stable phases has no Xe" in row["note"]
    assert gnnzoo.screen([]).empty and len(gnnzoo.screen("gone.cif", "Na=K")) == 1


def test_a_mixed_site_is_substituted_and_written():
    cations = [{"Na": 0.5, "K": 0.5}, "Cl"]
    salt = Structure.from_spacegroup(225, Lattice.cubic(6), cations, [[0] * 3, [0.5] * 3])
    table = gnnzoo.screen(salt, "Na=Rb,K", write="cifs").set_index("id")
    assert table["formula"].to_dict() == {"0 Na=Rb": "K2 Rb2 Cl4", "0 Na=K": "K4 Cl4"}
    assert table["e_above_hull"].abs().max() < 0.2
    assert [gnnzoo.read_structures(file)[0].formula for file in table["file"]] == [
        *table["formula"]
    ]


def test_mistakes_get_one_message_and_nothing_is_lost(cli):
    for name in ("mine.csv", "mine.png", "SrTiO3-Ca.cif"):
        Path(name).write_text("mine")
    many = ",".join(gnnzoo.load("formation-energy").card.elements)
    for arguments, reason in [
        (["--substitute=Sr"], "written as Sr=Ca,Ba"),
        (["--substitute=Sr=ca"], "did you mean Ca?"),
        (["--substitute=Sr=Ca;Ba"], "not an element"),
        (["--substitute=Fe=Co"], "no input structure has it"),
        (["SrTiO3.cif", *(f"--substitute={x}={many}" for x in ("Sr", "Ti", "O"))], "the limit"),
        (["--out=mine.csv"], "would be overwritten"),
        (["--plot=mine.png"], "would be overwritten"),
        (["--plot=grid.txt"], "name the picture"),
        (["--substitute=Sr=Ca", "--write=."], "would be overwritten"),
        (["--write=.", "--overwrite"], "is an input"),
    ]:
        result = cli("screen", "SrTiO3.cif", *arguments)
        assert (result.status, result.out, reason in result.err) == (2, "", True), result.err
    assert {Path(name).read_text() for name in ("mine.csv", "mine.png", "SrTiO3-Ca.cif")} == {
        "mine"
    }


def test_the_command_replaces_its_own_files(cli):
    files = ["--out=ranked.csv", "--plot=grid.png", "--write=cifs"]
    for elements in ("K", "K,Rb"):
        assert cli("screen", "NaCl.cif", f"--substitute=Na={elements}", *files).status == 0
    assert sorted(pd.read_csv("ranked.csv")["file"]) == ["cifs/NaCl-K.cif", "cifs/NaCl-Rb.cif"]
    assert Path("grid.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(not find_spec("chgnet"), reason="the extra chgnet is not installed")
def test_candidates_can_be_relaxed_first():
    table = gnnzoo.screen("NaCl.cif", "Na=K", relax_with="chgnet", write="cifs")
    assert "relaxed in" in table["note"][0] and abs(table["e_above_hull"][0]) < 0.1
    assert (4 * read(table["file"][0]).get_volume()) ** (1 / 3) == pytest.approx(6.38, abs=0.1)


def made_up(ids):
    values = np.linspace(0, 0.5, len(ids))
    return pd.DataFrame({"id": ids, "e_above_hull": values, "decomposes_to": "A + B"})


def panels(figure):
    return [axes for axes in figure.axes if axes.get_visible() and axes.get_label() != "<colorbar>"]


def test_the_picture_puts_each_value_at_its_elements():
    table = made_up([f"a.cif Sr={a} Ti={b}" for a in ("Pb", "Ca", "Ba") for b in ("Zr", "Sn")])
    table.loc[0, "decomposes_to"] = "PbZrO3"
    table.loc[5, ["e_above_hull", "decomposes_to"]] = np.nan
    (axes,) = panels(stability_figure(table))
    assert [label.get_text() for label in axes.get_xticklabels()] == ["Ca", "Ba", "Pb"]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["Zr", "Sn"]
    colours, dots = axes.collections
    expected = [[0.2, 0.4, 0], [0.3, np.nan, 0.1]]
    np.testing.assert_allclose(colours.get_array().filled(np.nan), expected)
    assert dots.get_offsets().round().tolist() == [[2, 0]]


@pytest.mark.parametrize(
    ("ids", "shapes"),
    [
        (["a.cif"], [(1, 1)]),
        (["a$.cif", "b.cif", "c d.cif"], [(1, 3)]),
        (["a.cif Na=K", "a.cif Na=Rb"], [(1, 2)]),
        (["a.cif Na=K", "a.cif Na=Rb", "a.cif Na=Cs", "b.cif Na=K"], [(2, 3)]),
        (
            [f"a Sr={a} Ti={b} O={c}" for a in "KYW" for b in "VUBC" for c in "OS"],
            [(3, 4)] * 2,
        ),
        (
            [f"a Sr={a} Ti={b}" for a in "KYW" for b in "VU"] + ["b Na=K", "b Na=Rb", "c"],
            [(2, 3), (1, 2), (1, 1)],
        ),
        ([f"{number}.cif" for number in range(200)], [(1, 90)]),
    ],
)
def test_the_picture_takes_any_number_of_substitutions(ids, shapes):
    figure = stability_figure(made_up(ids))
    assert [axes.collections[0].get_array().shape for axes in panels(figure)] == shapes
    assert ("90 of 200" in figure.get_suptitle()) == (len(ids) == 200)


def test_a_model_of_atoms_cannot_join_a_ranking():
    with pytest.raises(gnnzoo.GnnzooError, match="forces has a value for each atom"):
        gnnzoo.screen(bulk("Si"), with_models="silicon-potential")
