"""Batches sliced out of flat arrays, with no Python loop over graphs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from gnnzoo.graph.fields import FIELDS, Packed
from gnnzoo.graph.spec import GraphSpec


@dataclass(frozen=True)
class Origin:
    """Travels with every graph, so that a model can refuse those made for another."""

    graph: GraphSpec
    targets: tuple[str, ...] = ()


class GraphData(Data):
    """One graph, or a batch of them. The fields are those of `gnnzoo.graph.fields`."""

    @property
    def num_nodes(self) -> int:
        return len(self.z)

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        # PyG would add the atom count to every field with "index" in its name.
        if key not in FIELDS:
            return super().__inc__(key, value, *args, **kwargs)
        return {"atom": len(self.z), "edge": len(self.edge_length)}.get(
            FIELDS[key].points_to or "", 0
        )


class GraphStore:
    """Packed graphs as tensors on one device."""

    def __init__(self, packed: Packed, origin: Origin, device: torch.device | str = "cpu") -> None:
        self.packed, self.origin, self.device = packed, origin, torch.device(device)
        self.tensors = {name: self._moved(packed[name]) for name in FIELDS if name in packed}
        self.items = sorted({FIELDS[name].item for name in self.tensors} - {"graph"})
        self.counts = np.stack([packed[f"{item}_counts"] for item in self.items])  # [items, graphs]
        self.starts = np.cumsum(self.counts, axis=1) - self.counts

    def __len__(self) -> int:
        return self.counts.shape[1]

    def to(self, device: torch.device | str) -> Self:
        return type(self)(self.packed, self.origin, device)

    def batch(self, graphs: np.ndarray) -> GraphData:
        # Sizes come from the host's copy of the counts, so a GPU is never waited on.
        counts = self.counts[:, graphs]
        offsets = np.cumsum(counts, axis=1) - counts
        rows, owners = {"graph": self._moved(graphs)}, {}
        for item, count, shift in zip(self.items, counts, self.starts[:, graphs] - offsets):  # noqa: B905
            owners[item] = np.repeat(np.arange(len(graphs)), count)
            rows[item] = self._moved(np.arange(len(owners[item])) + shift[owners[item]])

        fields = {"batch": self._moved(owners["atom"])}
        for name, tensor in self.tensors.items():
            item, points_to, axis = FIELDS[name]
            fields[name] = tensor.index_select(axis, rows[item])
            if points_to:
                fields[name] += self._moved(offsets[self.items.index(points_to)][owners[item]])
        return GraphData(**fields, origin=[self.origin] * len(graphs))

    def batches_of_bounded_size(self, graphs: np.ndarray, size: int = 8192) -> Iterator[GraphData]:
        """Batches in the given order, of about `size` atoms, edges and triplets together."""
        groups = np.cumsum(self.counts[:, graphs].sum(axis=0)) // size
        for chunk in np.split(graphs, np.flatnonzero(np.diff(groups)) + 1):
            yield self.batch(chunk)

    def _moved(self, array: np.ndarray) -> Tensor:
        if self.device.type == "mps" and array.dtype == np.float64:  # which it does not have
            array = array.astype(np.float32)
        return torch.from_numpy(array).to(self.device, non_blocking=self.device.type == "cuda")
