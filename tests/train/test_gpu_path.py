"""What a GPU needs of a training step, checked on torch's meta device and under autocast."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import gnnzoo
from benchmarks.gpu.cases import SIZES, all_cases, crystals
from gnnzoo.data import store
from gnnzoo.nn import edge_harmonics
from gnnzoo.nn.moments import Moments
from gnnzoo.train import datamodule
from gnnzoo.train.optimizers import make_optimizer

ORIGAMI = gnnzoo.configure("origami").graph


class NoWaiting(TorchDispatchMode):
    """Fails where a host's array meets the device. Reading a meta tensor back fails by itself."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        tensors = [x for x in tree_leaves((arguments, options, result)) if torch.is_tensor(x)]
        assert len({x.device for x in tensors if x.dim()}) <= 1, f"{operation} mixes devices"
        if operation is torch.ops.aten.lift_fresh.default:
            assert not result.is_meta, "a constant is copied to the device at each step"
        return result


@pytest.mark.parametrize("case", all_cases(), ids=lambda case: case.name)
def test_a_step_never_waits_for_the_device(case, tmp_path):
    if case.data == "molecules":
        pytest.importorskip("rdkit")
    training = case.training_data(SIZES["tiny"], tmp_path)
    data, config = training.data, training.config
    dataset = gnnzoo.StructureDataset(data.materials, config.graph, data.labels, inputs=data.inputs)
    module = gnnzoo.PropertyModule(gnnzoo.create(config, dataset), config.train).to("meta")
    optimizer = make_optimizer(module.model, config.train, fused=False)
    loader = gnnzoo.GraphDataModule(dataset, batch_size=6).train_dataloader()
    first, second, *_ = (batch.to("meta") for batch in loader)
    module.training_step(first, 0)  # which may put constants on the device
    with NoWaiting():
        loss = module.training_step(second, 1)
        loss.backward()
        module.configure_gradient_clipping(optimizer)
        optimizer.step()
        module.validation_step(second, 0)
    assert loss.is_meta


@pytest.mark.parametrize(("free", "is_streamed"), [(5, False), (3, True)])
def test_graphs_that_crowd_a_gpu_are_streamed_and_only_batches_pinned(
    monkeypatch, free, is_streamed
):
    whole = gnnzoo.StructureDataset(crystals(12), ORIGAMI).store
    pinned, sent = [], []

    def send(values, device, pin=True):
        if device.type == "cuda":
            (pinned if pin else sent).append(values.nbytes)
        return values

    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free * whole.nbytes, 0))
    monkeypatch.setattr(store, "_sent", send)
    batch = datamodule._store_for(whole, torch.device("cuda", 0)).batch(np.array([5, 2]))
    assert sum(sent) == (0 if is_streamed else whole.nbytes)
    assert 0 < sum(pinned) < whole.nbytes / 2
    expected = whole.batch(np.array([5, 2]))
    assert all(torch.equal(batch[name], expected[name]) for name in whole.tensors)


def test_a_streamed_batch_is_wholly_on_the_device():
    streamed = gnnzoo.StructureDataset(crystals(4), ORIGAMI).store.to("meta", streamed=True)
    assert all(x.is_cpu for x in streamed.tensors.values())
    assert all(x.is_meta for x in streamed.batch(np.arange(3)).values() if torch.is_tensor(x))


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_geometry_keeps_its_precision_under_autocast(half):
    spec = gnnzoo.GraphSpec(cutoff=4.0, vectors=True, triplets=True)
    graph = gnnzoo.StructureDataset(crystals(2), spec).store.batch(np.arange(2))
    large = torch.full((len(graph.receivers), 8), 300.0)  # its square is beyond float16

    def geometry():
        harmonics = edge_harmonics(graph.edge_vector, 4)
        norms = Moments(harmonics, graph.receivers, len(graph.z)).squared_norms(large)
        return harmonics, graph.triplet_cosines(), norms / 300**2

    with torch.autocast("cpu", half):
        mixed = geometry()
    torch.testing.assert_close(mixed, geometry(), rtol=1e-4, atol=1e-5)
