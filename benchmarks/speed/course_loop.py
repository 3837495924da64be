"""The baseline: CGCNN trained as a course teaches it, with none of gnnzoo's short cuts.

Whole cells, one-hot atoms, stored Gaussians, PyG's DataLoader and a plain loop.
"""

import time
from collections.abc import Sequence
from types import SimpleNamespace

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.utils import scatter

from gnnzoo.graph.neighbors import find_edges
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.structures.material import Material

CUTOFF, GAUSSIANS, ELEMENTS, WIDTH, DEPTH = 4.0, 40, 119, 64, 3

_run = SimpleNamespace()


class Convolution(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(2 * WIDTH + GAUSSIANS, 2 * WIDTH)
        self.edge_norm, self.atom_norm = nn.BatchNorm1d(2 * WIDTH), nn.BatchNorm1d(WIDTH)

    def forward(self, atoms: Tensor, data: Data) -> Tensor:
        senders, receivers = data.edge_index
        joined = torch.cat([atoms[receivers], atoms[senders], data.edge_attr], dim=1)
        gate, core = self.edge_norm(self.linear(joined)).chunk(2, dim=1)
        received = scatter(gate.sigmoid() * functional.softplus(core), receivers, 0, len(atoms))
        return functional.softplus(atoms + self.atom_norm(received))


class CourseCGCNN(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Linear(ELEMENTS, WIDTH)
        self.convolutions = nn.ModuleList(Convolution() for _ in range(DEPTH))
        self.readout = nn.Sequential(nn.Linear(WIDTH, 128), nn.Softplus(), nn.Linear(128, 1))

    def forward(self, data: Data) -> Tensor:
        atoms = self.embedding(data.x)
        for convolution in self.convolutions:
            atoms = convolution(atoms, data)
        return self.readout(scatter(atoms, data.batch, 0, reduce="mean"))[:, 0]


def course_data(material: Material, label: float) -> Data:
    edges = find_edges([material.sites], GraphSpec(cutoff=CUTOFF))
    centres = torch.linspace(0, CUTOFF, GAUSSIANS)
    offsets = torch.tensor(edges.lengths, dtype=torch.float32)[:, None] - centres
    return Data(
        x=functional.one_hot(torch.tensor(material.sites.numbers), ELEMENTS).float(),
        edge_index=torch.stack([torch.tensor(edges.senders), torch.tensor(edges.receivers)]),
        edge_attr=torch.exp(-((offsets / centres[1]) ** 2)),
        y=torch.tensor([label]),
    )


def prepare(materials: Sequence[Material], labels: Sequence[float]) -> None:
    """Set up the run of this process, which `timed_epoch` continues."""
    graphs = [course_data(*pair) for pair in zip(materials, labels, strict=True)]
    _run.loader, _run.model = DataLoader(graphs, batch_size=32, shuffle=True), CourseCGCNN()
    _run.optimizer = torch.optim.AdamW(_run.model.parameters())


def timed_epoch() -> float:
    """Train for one epoch, and return its seconds."""
    start = time.perf_counter()
    for data in _run.loader:
        _run.optimizer.zero_grad()
        loss = functional.mse_loss(_run.model(data), data.y)
        loss.backward()
        _run.optimizer.step()
        loss.item()
    return time.perf_counter() - start
