import numpy as np
import pytest
from ase.build import bulk

from gnnzoo import GnnzooError
from gnnzoo.data.duplicates import structure_groups
from gnnzoo.data.splits import SplitConfig, random_splits
from gnnzoo.data.structures.material import Material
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
