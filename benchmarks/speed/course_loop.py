"""The baseline: CGCNN trained as a course teaches it, with none of gnnzoo's short cuts.

Whole cells, one-hot atoms, stored Gaussians, PyG's DataLoader and a plain loop.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.utils import scatter

from gnnzoo.data.structures.material import Material
from gnnzoo.graph.neighbors import find_edges
from gnnzoo.graph.spec import GraphSpec

CUTOFF, GAUSSIANS, ELEMENTS, WIDTH, DEPTH = 4.0, 40, 119, 64, 3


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


def course_epoch(materials: Sequence[Material], labels: Sequence[float]) -> Callable[[], None]:
    """A function that trains for one epoch."""
    graphs = [course_data(*pair) for pair in zip(materials, labels, strict=True)]
    loader = DataLoader(graphs, batch_size=32, shuffle=True)
    model = CourseCGCNN()
    optimizer = torch.optim.AdamW(model.parameters())

    def epoch() -> None:
        for data in loader:
            optimizer.zero_grad()
            loss = functional.mse_loss(model(data), data.y)
            loss.backward()
            optimizer.step()
            loss.item()

    return epoch
