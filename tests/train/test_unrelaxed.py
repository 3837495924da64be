import numpy as np
import pytest
from ase.build import bulk

import gnnzoo
from gnnzoo.train.unrelaxed import distorted_copy
from tests.samples import salts

RADII = {"Li": 0.8, "Na": 1.0, "K": 1.4, "Rb": 1.55, "F": 1.3, "Cl": 1.8, "Br": 1.95, "I": 2.2}
SMALL = {"model.width": 16, "model.depth": 1, "model.edge_width": 16, "train.members": 1}


def halides(count, seed, scale=1.0):
    """Rock salts near their ions' own size, and that size as the label of the relaxed crystal."""
    rng, names = np.random.default_rng(seed), list(RADII)
    pairs = [(rng.choice(names[:4]), rng.choice(names[4:])) for _ in range(count)]
    sizes = [2 * (RADII[a] + RADII[b]) * rng.normal(1, 0.004) for a, b in pairs]
    cells = [bulk(a + b, "rocksalt", a=scale * x) for (a, b), x in zip(pairs, sizes, strict=True)]
    return {"structure": cells, "size": sizes}


def test_a_model_then_answers_for_the_relaxed_crystal_and_its_intervals_hold():
    settings = SMALL | {"train.epochs": 15, "split.test": 0}
    settings |= {"split.column": "split", "targets.size.check": False}
    table = halides(300, seed=0) | {"split": ["train", "train", "validation"] * 100}
    plain, robust = (
        gnnzoo.fit(table, "size", out=str(on), settings=settings | {"train.unrelaxed": on})
        for on in (False, True)
    )
    for scale in (0.9, 1.1):
        rough = halides(60, seed=1, scale=scale)
        errors, covered, widths = [], [], []
        for model in (plain, robust):
            found = model.predict(rough["structure"], allow_unseen=True)["size"]
            low, high = model.predict_interval(rough["structure"], allow_unseen=True)["size"]
            errors.append(np.abs(found - rough["size"]).mean())
            covered.append(np.mean((low <= rough["size"]) & (rough["size"] <= high)))
            widths.append(np.mean(high - low))
        assert errors[1] < errors[0] / 2
        assert covered[1] > 0.8
        # A plain model's intervals miss, or hold only by widening far from its training rows.
        assert covered[0] < 0.7 or widths[1] < widths[0] / 2


@pytest.mark.parametrize(
    "spec",
    [
        gnnzoo.GraphSpec(cutoff=10, neighbors=12, soft=True, angles=2, harmonics=2),
        gnnzoo.GraphSpec(cutoff=4.5, neighbors=None, triplets=True),
    ],
)
def test_each_distorted_graph_keeps_its_own_label(spec):
    structures = salts(48)
    labels = {"protons": [atoms.numbers.sum() for atoms in structures]}
    dataset = gnnzoo.StructureDataset(structures, spec, labels)
    batches, relaxed = (
        list(gnnzoo.GraphDataModule(dataset, batch_size=24, unrelaxed=on).train_dataloader())
        for on in (True, False)
    )
    for batch, same in zip(batches, relaxed, strict=True):
        assert np.allclose(2 * batch.mean_atoms(batch.z.float()), batch.y[:, 0])
        assert (batch.batch[batch.senders] == batch.batch[batch.receivers]).all()
        assert sorted(batch.y[:, 0]) == sorted(same.y[:, 0])
        assert batch.edge_length.sum() != pytest.approx(same.edge_length.sum())


def test_a_mixed_site_stays_whole_in_calibration():
    from pymatgen.core import Lattice, Structure

    alloy = Structure(Lattice.cubic(4), [{"Na": 0.5, "K": 0.5}, "Cl"], [[0, 0, 0], [0.5] * 3])
    labels = {"y": range(30), gnnzoo.Target(name="c", classes=("a", "b")): ["a", "b"] * 15}
    dataset = gnnzoo.StructureDataset([alloy] * 30, gnnzoo.GraphSpec(cutoff=5), labels)
    materials = distorted_copy(dataset).structures.materials
    assert all(np.allclose(*material.sites.positions[:2]) for material in materials)
    assert len({material.sites.volume for material in materials}) > 15
