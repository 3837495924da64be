from dataclasses import replace

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, molecule
from pymatgen.core import Lattice, Structure

from gnnzoo import GnnzooError, GraphSpec, StructureDataset, Target
from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.splits.fingerprints import fingerprints
from gnnzoo.data.splits.learned import LearnedRows, remember, seen_labels
from gnnzoo.formats.objects import one_material
from gnnzoo.structures.material import Material
from gnnzoo.targets.target import POTENTIAL_TARGETS
from gnnzoo.testing import crystals
from tests.samples import geometry, metal_frames

METALS = ("Li", "Na", "K", "Rb", "Mg", "Ca", "Sr", "Ba", "Zn", "Cd")
SALTS = [
    bulk(metal + anion, "wurtzite", a=3.4 + 0.05 * i + 0.2 * j)
    for i, metal in enumerate(METALS)
    for j, anion in enumerate(("O", "F", "S", "Cl"))
]
GAPS = np.random.default_rng(0).uniform(0.5, 6, len(SALTS))
LEARNED = np.arange(len(SALTS)) < 30


def record(structures, labels, rows=None, earlier=()):
    dataset = StructureDataset(structures, GraphSpec(cutoff=3), labels)
    return remember(earlier, dataset if rows is None else dataset.rows(rows))


def seen(records, structures, labels, **options):
    labels = {Target(name=k) if isinstance(k, str) else k: v for k, v in labels.items()}
    materials = [one_material(structure) for structure in structures]
    data = LabelledData("data", list(map(str, range(len(materials)))), materials, labels)
    return np.any(list(seen_labels(records, data, **options).values()), axis=0).tolist()


@pytest.fixture(scope="module")
def gaps():
    return record(SALTS, {"gap": GAPS}, range(30))


def test_rows_are_known_in_another_cell_order_and_rounding(gaps):
    rng, changed = np.random.default_rng(0), []
    for atoms in SALTS:
        sites = crystals.rotated(crystals.supercell(geometry(atoms), (1, 2, 1)), rng)
        sites = crystals.in_sheared_cell(crystals.reordered(sites, rng.permutation(len(sites))))
        changed.append(Material(replace(sites, positions=sites.positions.round(3))))
    assert seen(gaps, changed, {"gap": GAPS.round(2)}) == LEARNED.tolist()


@pytest.mark.parametrize(
    ("strain", "rattle", "is_near"), [(0.008, 0, True), (0, 0.01, True), (0.06, 0, False)]
)
def test_near_copies_are_known(gaps, strain, rattle, is_near):
    changed = [atoms.copy() for atoms in SALTS]
    for atoms in changed:
        atoms.set_cell(atoms.cell * (1 + strain), scale_atoms=True)
        atoms.rattle(rattle)
    assert seen(gaps, changed, {"gap": GAPS}) == (LEARNED & is_near).tolist()
    assert seen(gaps, changed, {"y": 2 * GAPS}, relabelled=True) == (LEARNED & is_near).tolist()


def test_another_point_of_an_equation_of_state_is_another_row():
    records = record([bulk("NaCl", "rocksalt", a=5.64)], {"energy": [-3.39]})
    assert seen(records, [bulk("NaCl", "rocksalt", a=5.70)], {"energy": [-3.38]}) == [False]


def test_a_polymorph_is_another_row():
    records = record([bulk("ZnS", "zincblende", a=5.41)], {"gap": [3.7]})
    assert seen(records, [bulk("ZnS", "wurtzite", a=5.41 / 2**0.5)], {"gap": [3.7]}) == [False]


@pytest.mark.parametrize(
    "labels",
    [
        {"y": GAPS},
        {"y": 96.5 * GAPS - 3},
        {"y": np.log10(GAPS)},
        {"y": 1240 / GAPS},
        {
            Target(name="kind", classes=("b", "a", "c")): np.array(list("bca"))[
                (GAPS // 2).astype(int)
            ]
        },
    ],
)
def test_a_property_is_known_under_any_name_and_scale(gaps, labels):
    assert seen(gaps, SALTS, labels) == LEARNED.tolist()


@pytest.mark.parametrize("name", ["hardness", "gap"])
def test_another_property_of_the_same_structures_is_unseen(gaps, name):
    assert not any(seen(gaps, SALTS, {name: np.random.default_rng(1).uniform(0.5, 6, 40)}))


def test_one_row_is_known_by_its_name_or_its_value(gaps):
    assert seen(gaps, SALTS[:1], {"GAP": [-7]}) == seen(gaps, SALTS[:1], {"y": GAPS[:1]}) == [True]
    assert seen(gaps, SALTS[:1], {"y": [-7]}) == [False]


def test_a_missing_label_was_not_learned():
    records = record(SALTS[:3], {"a": [1, None, 3], "b": [None, 50, 20]})
    assert seen(records, SALTS[:3], {"a": [1, 2, 3]}) == [True, False, True]


def test_a_label_of_the_cell_is_known_per_atom():
    cells = [atoms.repeat((1 + i % 3, 1, 1)) for i, atoms in enumerate(SALTS)]
    totals = GAPS * [len(atoms) for atoms in cells]
    assert all(seen(record(cells, {Target(name="e", extensive=True): totals}), SALTS, {"y": GAPS}))
    assert all(seen(record(SALTS, {"y": GAPS}), cells, {"e": totals}))


def test_new_frames_at_the_same_temperature_are_unseen():
    rng, frames = np.random.default_rng(0), []
    for _ in range(150):
        frames.append(bulk("Cu", cubic=True).repeat(2))
        frames[-1].rattle(0.07, rng=rng)
    labels = {POTENTIAL_TARGETS["energy"]: rng.normal(size=150)}
    assert seen(record(frames, labels, range(100)), frames, labels) == [True] * 100 + [False] * 50


def test_other_rattles_of_a_small_cell_are_unseen():
    frames = metal_frames(60)
    labels = {t: [f.calc.results[name] for f in frames] for name, t in POTENTIAL_TARGETS.items()}
    assert seen(record(frames, labels, range(36)), frames, labels) == [True] * 36 + [False] * 24


def test_lone_atoms_and_mixed_sites_are_rows_too():
    def alloy(share, cells=1):
        lattice, site = Lattice.cubic(2.9), {"Fe": share, "Co": 1 - share}
        return Structure(lattice, [site, "Fe"], [[0, 0, 0], [0.5, 0.5, 0.5]]) * (cells, 1, 1)

    records = record([Atoms("Fe"), alloy(1 / 3)], {"y": [1, 2]})
    others = [Atoms("Fe"), Atoms("Co"), alloy(0.3333, cells=2), alloy(0.5)]
    assert seen(records, others, {"y": [1, 1, 2, 2]}) == [True, False, True, False]
    assert seen(records, others[:1], {"y": [1]}) == [True]


def test_a_child_keeps_its_ancestors_rows_once(gaps):
    assert record(SALTS, {"gap": GAPS}, range(30), gaps) == gaps
    child = record(SALTS, {"gap": GAPS}, range(35, 40), gaps)
    assert seen(child, SALTS, {"gap": GAPS}) == [True] * 30 + [False] * 5 + [True] * 5


def test_the_stored_form_never_changes():
    structures = [bulk("NaCl", "rocksalt", a=5.64), molecule("H2O"), bulk("Fe", a=2.87)]
    stored = LearnedRows(
        count=3,
        quantiles={"y": (1, 2, 3)},
        packed=(
            "eAHS/MAE0PlLUwES0WUEiIGBASBhB3WAGBgYAAICgIAAIAZWDoAYGBgAAgKAgAAgBk4OgBgYGAACAoCA"
            "ACBVEyeAGBgYAAICgIAAIAZOBoCAACAgAAgIAGJgYQAICAACAoCAACAjVXWAGBgYAAICgIAAIAYmdoAY"
            "GBgAAgKAgAAgBkYOgBgYGAACAoCAACBmJkaAGBgYAAICgIAAMABgbAVq"
        ),
    )
    np.testing.assert_equal(record(structures, {"y": [1, 2, 3]})[0].unpacked(), stored.unpacked())
    salt = fingerprints([one_material(structures[0])])
    assert salt.formulas.tolist() == [4470555]
    np.testing.assert_allclose(
        salt.shapes[0],
        [-40.79, 21.69, -103.27, 177.2, 179.5, 174.89, -40.54, 19.38, -100.46],
        atol=0.02,
    )


def test_a_damaged_record_is_an_error(gaps):
    with pytest.raises(GnnzooError, match="damaged"):
        gaps[0].model_copy(update={"count": 31}).unpacked()


@pytest.mark.parametrize(("repeats", "name"), [(2, "gap"), (2, "renamed"), (10, "gap")])
def test_a_structure_that_was_learned_with_several_labels_is_known(repeats, name):
    structures, is_learned = SALTS * repeats, np.tile(LEARNED, repeats)
    labels = np.random.default_rng(1).uniform(0.5, 6, len(structures))
    records = record(structures, {"gap": labels}, np.flatnonzero(is_learned))
    assert seen(records, structures, {name: labels}) == is_learned.tolist()
    assert not any(seen(records, structures, {"modulus": 100 + labels[::-1]}))
