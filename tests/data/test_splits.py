from itertools import product

import numpy as np
import pytest
from ase.build import bulk

from gnnzoo import GnnzooError
from gnnzoo.data.splits import SplitConfig, random_splits
from gnnzoo.data.splits.duplicates import near_copy_groups, structure_groups
from gnnzoo.formats.objects import one_material
from gnnzoo.structures.material import Material
from gnnzoo.testing import crystals
from tests.samples import geometry


def test_the_default_is_80_10_10_and_seeded():
    (split,) = random_splits(range(200), SplitConfig())
    assert list(map(len, split)) == [160, 20, 20]
    np.testing.assert_equal(split, random_splits(range(200), SplitConfig())[0])
    assert set(split.test) != set(random_splits(range(200), SplitConfig(seed=1))[0].test)


@pytest.mark.parametrize("seed", range(20))
def test_groups_stay_together_and_folds_test_each_row_once(seed):
    rng = np.random.default_rng(seed)
    groups = np.concatenate([np.arange(8), rng.geometric(0.2, rng.integers(1, 90))])
    splits = random_splits(groups.tolist(), SplitConfig(folds=4, seed=seed))
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(groups)))
    for split in splits:
        assert all(map(len, split))
        assert sum(len(set(groups[part])) for part in split) == len(set(groups))


def test_too_few_groups_are_refused():
    with pytest.raises(GnnzooError, match="too few"):
        random_splits(["a"] * 10 + ["b"] * 10, SplitConfig())


def test_duplicates_are_found_in_any_cell_and_polymorphs_are_not():
    rng, salt = np.random.default_rng(0), geometry(bulk("NaCl", "rocksalt", 5.64))
    geometries = [
        salt,
        geometry(bulk("NaCl", "rocksalt", 5.66)),
        crystals.rotated(crystals.supercell(salt, (2, 1, 3)), rng),
        geometry(bulk("KCl", "rocksalt", 5.64)),
        crystals.in_sheared_cell(geometry(bulk("NaCl", "rocksalt", 5.64002))),
        geometry(bulk("Co", "fcc", a=2.5 * 2**0.5)),
        geometry(bulk("Co", "hcp", a=2.5, covera=(8 / 3) ** 0.5)),
    ]
    assert structure_groups(list(map(Material, geometries))).tolist() == [0, 1, 0, 3, 0, 5, 6]


def split_of(structures, config=None, **options):
    config = config or SplitConfig()
    groups = near_copy_groups([one_material(s) for s in structures], config, **options)
    return random_splits(groups.tolist(), config)


def strained(atoms, strain):
    copy = atoms.copy()
    copy.set_cell(atoms.cell * (1 + strain), scale_atoms=True)
    return copy


def test_near_copies_stay_together_and_polymorphs_do_not():
    rng, structures = np.random.default_rng(0), []
    for formula, (kind, a) in product(
        ("NaCl", "KBr", "MgO", "ZnS"),
        {"rocksalt": 5.3, "zincblende": 5.7, "cesiumchloride": 3.2}.items(),
    ):
        crystal = bulk(formula, kind, a=a)
        rattled = crystal.repeat((2, 1, 1))
        rattled.rattle(0.01, rng=rng)
        structures += [crystal, strained(crystal, 0.004), strained(crystal, -0.01), rattled]
    order = rng.permutation(len(structures))
    groups = near_copy_groups([one_material(structures[i]) for i in order], SplitConfig())
    assert len(set(groups)) == len(set(zip(groups, order // 4, strict=True))) == 12


def trajectory(count, seed=0):
    """Frames of a slow thermal motion, wrapped into the cell."""
    rng, crystal, frames = np.random.default_rng(seed), bulk("Cu", cubic=True).repeat((2, 2, 1)), []
    moves = rng.normal(0, 0.1, (16, 3))
    for _ in range(count):
        moves = 0.98 * moves + rng.normal(0, 0.02, moves.shape)
        frames.append(crystal.copy())
        frames[-1].positions += moves
        frames[-1].wrap()
    return frames


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("folds", [None, 5])
def test_a_long_trajectory_is_split_in_blocks(shuffled, folds):
    frames = trajectory(200)
    times = np.random.default_rng(0).permutation(200) if shuffled else np.arange(200)
    for split in split_of([frames[t] for t in times], SplitConfig(folds=folds), tightening=1 / 3):
        assert len(split.validation) == pytest.approx(20, abs=4)
        assert len(split.test) == pytest.approx(40 if folds else 20, abs=4)
        is_test = np.isin(np.arange(200), times[split.test])
        assert np.count_nonzero(np.diff(is_test)) <= 6  # at random, there are 36 or more


def test_short_trajectories_stay_whole():
    (split,) = split_of([frame for seed in range(20) for frame in trajectory(8, seed)])
    assert [len(set(part // 8)) for part in split] == [16, 2, 2]


def test_an_equation_of_state_can_be_split():
    (split,) = split_of([bulk("Cu", a=a) for a in np.linspace(3.3, 4, 60)])
    assert list(map(len, split)) == [48, 6, 6]
    assert np.ptp(split.test) == 5


def test_learned_rows_only_train_and_so_does_half_of_what_is_new():
    learned = np.arange(100) < 80
    (split,) = random_splits(range(100), SplitConfig(), learned)
    assert list(map(len, split)) == [90, 5, 5]
    assert not learned[np.concatenate(split[1:])].any()
    folds = random_splits(range(100), SplitConfig(folds=4), learned)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(80, 100))
    assert not any(learned[fold.validation].any() for fold in folds)
    with pytest.raises(GnnzooError, match="learned all but 2"):
        random_splits(range(82), SplitConfig(folds=4), learned[:82])
