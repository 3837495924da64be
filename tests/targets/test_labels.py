"""A column of labels means what its user meant, or is refused with the setting that decides."""

import unicodedata
from pathlib import Path

import numpy as np
import pytest

import gnnzoo
from gnnzoo import GnnzooError
from tests.samples import label, salt_table, salts
from tests.targets.test_potential_labels import copper, labels_of, read

NFC, NFD = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))


def only_target(*arguments, **options):
    (target,) = read(*arguments, **options).data.labels
    return target


def supercells():
    return [atoms * (1 + index % 5, 1, 1) for index, atoms in enumerate(salts(40))]


def test_a_label_that_grows_with_the_cell_is_extensive_and_the_config_says_so():
    cells = supercells()
    table = {"structure": cells, "y": [atoms.get_volume() for atoms in cells]}
    found = read(table)
    assert next(iter(found.data.labels)).extensive and found.config.targets["y"].extensive
    assert not only_target(table, "y", {"targets.y.extensive": False}).extensive


@pytest.mark.parametrize(
    "rule", [lambda a: a.get_volume() / len(a), lambda a: 3.5, lambda a: np.sin(a.get_volume())]
)
def test_a_label_that_does_not_grow_is_not_extensive(rule):
    cells = supercells()
    assert not only_target({"structure": cells, "y": list(map(rule, cells))}).extensive


@pytest.mark.parametrize(
    ("name", "extensive"),
    [
        ("copper_energy", True),
        ("super_cell_volume", True),
        ("volume_per_cell", True),
        ("volume per unit cell", True),
        ("volume_per_atom", False),
        ("per-site volume", False),
    ],
)
def test_only_a_name_that_says_per_atom_overrules_the_labels(name, extensive):
    cells = supercells()
    table = {"structure": cells, name: [atoms.get_volume() for atoms in cells]}
    assert only_target(table).extensive == extensive


def test_the_energy_of_frames_is_extensive_unless_it_is_clearly_per_atom():
    assert only_target(copper(), "energy").extensive
    cells = supercells()
    for atoms in cells:
        atoms.info["energy"] = -atoms.numbers.mean()
    assert not only_target(cells, "energy").extensive


def test_a_list_as_long_as_every_structure_is_ambiguous():
    table = {"structure": salts(4), "y": ["[1.5, 2.5]"] * 4}
    with pytest.raises(GnnzooError, match=r"ambiguous.*targets\.y\.kind=per_atom"):
        read(table)
    assert only_target(table, "y", {"targets.y.kind": "per_atom"}).level == "atom"
    with pytest.raises(GnnzooError, match="4 of 4 rows cannot be used"):
        read(table, "y", {"targets.y.kind": "number"})
    with pytest.raises(GnnzooError, match="1 of 4 structures have as many atoms"):
        read(table | {"structure": supercells()[:4]}, skip_invalid=True)
    assert only_target(table, "y", {"targets.y.kind": "curve"}).kind.columns == ["y_0", "y_1"]
    with pytest.raises(GnnzooError, match="holds 2 numbers, and only a symmetric 3 by 3 tensor"):
        read(table, "y", {"targets.y.kind": "tensor"})


def test_lists_that_follow_the_atom_count_and_per_atom_columns_are_per_atom():
    cells = supercells()
    assert only_target({"structure": cells, "y": [a.numbers / 2 for a in cells]}).level == "atom"
    cells = salts(4)
    for atoms in cells:
        atoms.arrays["y"] = atoms.numbers / 2
    assert only_target(cells).level == "atom"


@pytest.mark.parametrize(("kind", "classes"), [("number", ()), ("classes", ("0", "1"))])
def test_kind_decides_between_numbers_and_classes(kind, classes):
    table = {"structure": salts(4), "y": [0, 1, 1, 0]}
    assert only_target(table, "y", {"targets.y.kind": kind}).classes == classes


def measurements(effect):
    rng, cells = np.random.default_rng(0), salts(12) * 4
    kelvin, lab = np.repeat([100, 200, 300, 400], 12), rng.choice(["A", "B"], 48)
    y = np.array(list(map(label, cells))) + rng.normal(0, 0.1, 48)
    y += effect(kelvin, lab, np.tile(rng.choice([-1, 1], 12), 4))
    return {"structure": cells, "row": range(48), "T_K": kelvin, "lab": lab, "y": y, "kJ": 96 * y}


@pytest.mark.parametrize(
    ("effect", "column"),
    [
        (lambda kelvin, lab, sign: kelvin / 100, "T_K"),
        (lambda kelvin, lab, sign: sign * kelvin / 100, "T_K"),
        (lambda kelvin, lab, sign: (kelvin / 100 - 2.5) ** 2, "T_K"),
        (lambda kelvin, lab, sign: lab == "A", "lab"),
    ],
)
def test_labels_that_another_column_explains_are_refused(effect, column):
    with pytest.raises(GnnzooError, match=f"the column '{column}' explains"):
        read(measurements(effect), "y")
    assert len(labels_of(measurements(effect), "y", {"targets.y.check": False})["y"]) == 48


def test_a_condition_may_differ_in_every_row():
    table = measurements(lambda *_: 0)
    pressure = np.random.default_rng(1).uniform(0, 5, 48)
    with pytest.raises(GnnzooError, match="the column 'GPa' explains"):
        read(table | {"GPa": pressure, "y": table["y"] + pressure}, "y")


def test_classes_that_another_column_explains_are_refused():
    table = measurements(lambda *_: 0)
    with pytest.raises(GnnzooError, match="the column 'T_K' explains"):
        read(table | {"phase": np.where(table["T_K"] > 250, "cubic", "polar")}, "phase")


def test_plain_repeats_of_a_measurement_train():
    assert len(labels_of(measurements(lambda *_: 0), "y")["y"]) == 48


@pytest.mark.parametrize(("on_disk", "in_table"), [(NFD, NFC), (NFC, NFD), (NFD, NFD)])
def test_unicode_forms_are_one_class_one_file_and_one_column(on_disk, in_table):
    for index, atoms in enumerate(salts(3)):
        atoms.write(f"{on_disk}{index}.vasp")
    rows = [f"{in_table}{index},{name}" for index, name in enumerate([NFC, NFD, "tea"])]
    Path("t.csv").write_text("\n".join([f"id,{in_table}", *rows]), encoding="utf-8")
    assert only_target("t.csv", on_disk).classes == (NFC, "tea")
    assert gnnzoo.Target(name="y", classes=(on_disk, "tea")).kind.encode([in_table]).tolist() == [0]


def test_a_column_or_row_of_units_gives_the_unit():
    table = {"structure": salts(3), "y": [1.5, 2.5, 3500], "y_unit": ["eV", "eV", "meV"]}
    ((target, values),) = read(table).data.labels.items()
    assert (target.unit, values) == ("eV", [1.5, 2.5, 3.5])
    assert labels_of(table, "y", {"targets.y.unit": "meV"})["y"] == [1500, 2500, 3500]
    with pytest.raises(GnnzooError, match="'y' is in 'K'"):
        read(table | {"y_unit": ["eV", "eV", "K"]})
    salts(1)[0].write("a.vasp")
    Path("t.csv").write_text("id,y\n,(GPa)\na,1.5\na,2.5\n")
    assert only_target("t.csv").unit == "GPa"


def like_the_parents(scale=1, count=30):
    table = salt_table(count, seed=5)
    return table | {"y": scale * (1000 + np.array(table["y"]))}


@pytest.mark.parametrize(
    ("scale", "stated", "unit", "same"),
    [
        (1, None, "eV", True),
        (96.485, None, "", False),
        (1 / 27.2, None, "", False),
        (96.485, "kJ/mol", "kJ/mol", False),
        (3, "ev", "eV", True),
    ],
)
def test_a_name_alone_hands_on_no_unit(trained, scale, stated, unit, same):
    found = read(like_the_parents(scale), "y", {"targets.y.unit": stated}, gnnzoo.load(trained))
    assert (next(iter(found.data.labels)).unit, found.same_targets) == (unit, same)


def test_labels_in_another_unit_get_a_new_head_even_if_the_parent_has_no_unit(trained):
    parent = gnnzoo.load(trained)
    bare = parent.card.targets[0].model_copy(update={"unit": ""})
    parent.card, parent.heads[0].target = parent.card.model_copy(update={"targets": (bare,)}), bare
    config = gnnzoo.configure(parent=parent.card)
    for scale in (1, 96.485):
        table = like_the_parents(scale)
        dataset = gnnzoo.StructureDataset(table["structure"], config.graph, {"y": table["y"]})
        (scaling,) = gnnzoo.create(config, dataset, parent).card.scalings
        assert (scaling == parent.card.scalings[0]) == (scale == 1)


def test_evaluate_converts_a_known_unit_and_refuses_a_hidden_one(trained):
    table = like_the_parents()
    error = gnnzoo.evaluate(trained, table)["y"]["mae"]
    in_mev = like_the_parents(1000)
    declared = gnnzoo.evaluate(trained, in_mev | {"y_unit": ["meV"] * 30})["y"]
    stated = gnnzoo.evaluate(trained, in_mev, settings={"targets.y.unit": "meV"})["y"]
    for scores in (declared, stated):
        assert (scores["mae"], scores["unit"]) == (pytest.approx(error), "eV")
    with pytest.raises(GnnzooError, match=r"'y' is in 'K'"):
        gnnzoo.evaluate(trained, table, settings={"targets.y.unit": "K"})
    in_mev["y"] = 1000 * gnnzoo.load(trained).predict(table["structure"])["y"]
    with pytest.raises(GnnzooError, match=r"1000 times .*targets\.y\.unit"):
        gnnzoo.evaluate(trained, in_mev)


def test_classes_that_differ_only_in_spacing_are_one():
    names = ["metal oxide", "metal oxide", "metal\xa0oxide", "metal  oxide", "halide", "halide"]
    (target,) = read({"structure": salts(6), "family": names}, "family").data.labels
    assert target.classes == ("halide", "metal oxide")
