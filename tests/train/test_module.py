import numpy as np
import pytest
import torch
from lightning import Trainer
from torch_geometric.loader import DataLoader

import gnnzoo
from gnnzoo.data.graph import as_batch
from gnnzoo.train.optimizers import make_optimizer, orthogonalised
from tests.samples import TINY, molecules, salt_table

QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def prepare(settings=None):
    table, config = salt_table(60), gnnzoo.configure("cgcnn", TINY | (settings or {}))
    dataset = gnnzoo.StructureDataset(table["structure"], config.graph, {"y": table["y"]})
    model = gnnzoo.create(config, dataset[:48])
    return table, dataset, model, gnnzoo.PropertyModule(model, config.train)


@pytest.mark.parametrize("optimizer", ["muon", "adamw", "sgd"])
def test_a_users_own_loader_and_trainer(optimizer):
    table, dataset, model, module = prepare(
        {"train.optimizer": optimizer, "train.learning_rate": 0.03}
    )
    trainer = Trainer(max_epochs=20, accelerator="cpu", **QUIET)
    trainer.fit(module, DataLoader(dataset[:48], 12, shuffle=True), DataLoader(dataset[48:], 5))
    model.save("mine.safetensors")
    predicted = gnnzoo.load("mine.safetensors").predict(table["structure"][48:])["y"]
    error = np.abs(predicted - table["y"][48:]).mean()
    assert error < 0.6 * np.std(table["y"])
    assert trainer.callback_metrics["val_mae/y"] == pytest.approx(error, rel=1e-4)


def test_the_datamodule_feeds_each_row_once_an_epoch():
    table, dataset, _, module = prepare()
    data = gnnzoo.GraphDataModule(dataset[:33], test=dataset[33:], batch_size=32)
    assert sorted(y for b in data.train_dataloader() for y in b.y[:, 0]) == sorted(table["y"][:33])
    assert "test_mae/y" in Trainer(accelerator="cpu", **QUIET).test(module, data, verbose=False)[0]


def test_graphs_or_labels_made_for_another_model_are_refused():
    table, dataset, _, module = prepare()
    for graph, name, message in [
        (gnnzoo.GraphSpec(cutoff=3), "y", "these graphs were built with"),
        (dataset.graph, "other", "the labels are"),
    ]:
        foreign = gnnzoo.StructureDataset(table["structure"], graph, {name: table["y"]})
        with pytest.raises(gnnzoo.GnnzooError, match=message):
            module.training_step(next(iter(DataLoader(foreign, 4))), 0)


@pytest.mark.parametrize("architecture", gnnzoo.architectures())
def test_a_step_never_reads_a_value_back_from_the_device(architecture):
    """Tensors on the meta device have no values, so any such read is an error."""
    table, config = salt_table(8), gnnzoo.configure(architecture)
    structures, labels = table["structure"], {"y": table["y"]}
    if config.graph.molecules_only:
        structures = molecules(1) * 8  # methane
        labels[gnnzoo.Target(name="j", level="pair", types=("1JHC",))] = [[1, 2, 3, 4]] * 8
    dataset = gnnzoo.StructureDataset(structures, config.graph, labels)
    module = gnnzoo.PropertyModule(gnnzoo.create(config, dataset), config.train).to("meta")
    optimizer = make_optimizer(module.model, config.train, fused=False)
    loss = module.training_step(as_batch(dataset.store.to("meta").batch(np.arange(8))), 0)
    loss.backward()
    module.configure_gradient_clipping(optimizer)
    optimizer.step()
    with pytest.raises(RuntimeError, match="meta"):
        loss.item()


def test_muons_update_keeps_directions_and_levels_their_sizes():
    torch.manual_seed(0)
    matrix = torch.randn(8, 20) * torch.logspace(0, -1.5, 8)[:, None]
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    inner = left.T @ orthogonalised(matrix[None])[0] @ right.T
    torch.testing.assert_close(inner, torch.eye(8), atol=0.35, rtol=0)
