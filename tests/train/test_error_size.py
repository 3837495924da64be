import numpy as np
import torch

import gnnzoo
from gnnzoo.train.unrelaxed import error_size_loss
from tests.samples import salts


def test_the_hidden_features_learn_which_rows_are_noisy():
    structures = salts(128)
    is_noisy = np.array(["Cl" in atoms.symbols for atoms in structures])
    noise = np.random.default_rng(0).normal(0, np.where(is_noisy, 1, 0.01))
    settings = {"model.width": 16, "model.depth": 1, "model.edge_width": 16, "train.members": 1}
    settings |= {"train.epochs": 12, "train.batch_size": 16, "split.test": 0, "split.validation": 0}
    settings |= {"train.learning_rate": 0.02}
    losses = []
    for on in (False, True):
        table = {"structure": structures, "y": noise.tolist()}
        model = gnnzoo.fit(table, out=str(on), settings=settings | {"train.learn_error_size": on})
        dataset = gnnzoo.StructureDataset(structures, model.card.graph, {"y": noise})
        (batch,) = gnnzoo.GraphDataModule(dataset, batch_size=128).train_dataloader()
        hidden, shares = model(batch).hidden[0], torch.full([128], 1 / 128)
        losses.append(error_size_loss(hidden, batch.y.float(), shares).item())
    assert losses[1] < 0.6 * losses[0]
