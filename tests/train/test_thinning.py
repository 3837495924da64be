from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from ase.build import bulk

import gnnzoo

EPOCHS = 30


@pytest.fixture(scope="module")
def crystals():
    """Seven small graphs and three large ones, each labelled with its row."""
    structures = [bulk("Cu", a=3.6 + 0.01 * row) for row in range(10)]
    for row, repeats in {2: (2, 2, 1), 5: (3, 3, 1), 9: (4, 2, 2)}.items():
        structures[row] = structures[row].repeat(repeats)
    graph = gnnzoo.GraphSpec(cutoff=10.0, neighbors=12, fold=False)
    return gnnzoo.StructureDataset(structures, graph, {"row": list(range(10))})


def epochs_of(data):
    for epoch in range(EPOCHS):
        strategy = SimpleNamespace(root_device=data._device)
        data.trainer = SimpleNamespace(
            current_epoch=epoch, global_rank=0, world_size=1, strategy=strategy
        )
        loader = data.train_dataloader()
        batches = list(loader)
        assert len(batches) == len(loader)
        yield batches


@pytest.mark.parametrize("unrelaxed", [False, True])
def test_large_graphs_come_less_often_but_count_the_same(crystals, unrelaxed):
    data = gnnzoo.GraphDataModule(crystals, batch_size=3, thin=True, unrelaxed=unrelaxed)
    turns, weights = Counter(), Counter()
    for batch in (batch for batches in epochs_of(data) for batch in batches):
        assert 0 < batch.num_graphs <= 3
        turns.update(rows := batch.y[:, 0].int().tolist())
        weights.update(dict(zip(rows, batch.row_weight.tolist(), strict=True)))
    expected = np.full(10, float(EPOCHS))
    expected[[2, 5, 9]] /= 2, 3, 4
    assert [turns[row] for row in range(10)] == pytest.approx(expected, abs=2)
    assert [weights[row] for row in range(10)] == pytest.approx([EPOCHS] * 10, rel=0.25)


def test_validation_is_never_thinned(crystals):
    data = gnnzoo.GraphDataModule(crystals, crystals, thin=True)
    list(data.train_dataloader())
    (batch,) = data.val_dataloader()
    assert batch.row_weight.tolist() == [1] * 10
