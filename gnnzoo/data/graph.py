"""`Graph`, a PyG `Data`, and its `Batch`."""

from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.utils import cumsum

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.graph.fields import FIELDS, ROW_FIELDS


class Graph(BaseGraph, Data):
    """One structure's graph as a PyG `Data`. A `Batch` of them is a `Graph` too.

    Beside the fields of `BaseGraph`, a dataset's graphs hold their labels (`y`, `atom_y`,
    `pair_y`), any further `inputs` and, unless they are folded, `pos`, `cell` and `pbc`. An encoder
    gets none of those.
    """

    @property
    def _fields(self) -> dict[str, Any]:
        return self._store._mapping

    def _holding(self, fields: dict[str, Any]) -> Self:
        graph = _new(type(self), fields)
        # What `Batch.from_data_list` noted, so that the result can be taken apart too.
        noted = vars(self._store)
        vars(graph._store).update({name: noted[name] for name in _BATCH_NOTES if name in noted})
        return graph

    def __getattr__(self, name: str) -> Any:
        if "_store" not in vars(self):  # while it is being copied or unpickled
            raise AttributeError(name)
        if name in self._fields:
            return self._fields[name]
        if name == "_slice_dict" and name not in vars(self._store) and isinstance(self, Batch):
            self._note_slices()
        if name.startswith("_") or hasattr(self._store, name):
            return getattr(self._store, name)
        return super().__getattr__(name)

    def __cat_dim__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        if key in FIELDS:
            return FIELDS[key].axis
        return super().__cat_dim__(key, value, *args, **kwargs)

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        # PyG would add the atom count to every field with "index" in its name.
        if key not in FIELDS or key == "batch":
            return super().__inc__(key, value, *args, **kwargs)
        if FIELDS[key].points_to is None:
            return 1 if key == "row_graph" else 0
        return len(self.z) if FIELDS[key].points_to == "atom" else self.edge_index.shape[1]

    def _note_slices(self) -> None:
        """Work out where each graph lies in a batch from `as_batch`, as PyG's indexing needs.

        `Batch.from_data_list` notes this as it goes. A training step never asks, so here it waits.
        """
        graphs = {"graph": torch.arange(self.num_graphs), "atom": self.batch.cpu()}
        for name, field in FIELDS.items():
            if field.points_to and name in self:
                index = self[name][0] if field.axis else self[name]
                graphs[field.item] = graphs[field.points_to][index.cpu()]
        ptr = {item: cumsum(x.bincount(minlength=self.num_graphs)) for item, x in graphs.items()}
        slices: dict[str, Tensor] = {"origin": ptr["graph"]}
        increments: dict[str, Tensor | None] = {"origin": None}
        for name, field in FIELDS.items():
            if name in self and name != "batch":
                slices[name] = ptr[field.item]
                increments[name] = ptr[field.points_to][:-1] if field.points_to else None
        if "row_graph" in self:
            rows = cumsum(self.row_graph.cpu().bincount())
            slices |= {name: rows for name in ROW_FIELDS if name in self}
            increments["row_graph"] = ptr["graph"][:-1]
        self._slice_dict, self._inc_dict = slices, increments
        self._num_nodes = ptr["atom"].diff().tolist()


_BATCH_NOTES = ("_num_graphs", "_num_nodes", "_slice_dict", "_inc_dict")
_GraphBatch = type(Batch(_base_cls=Graph))  # the class that `Batch.from_data_list` makes


def as_graph(fields: Mapping[str, Any]) -> Graph:
    """Return the fields of a batch of one graph as that graph."""
    graph = _new(Graph, {**fields, "origin": fields["origin"][0], "num_nodes": len(fields["z"])})
    del graph["batch"]
    return graph


def as_batch(fields: Mapping[str, Any]) -> Graph:
    """Return fields that are batched already as a PyG `Batch`, without copying a tensor."""
    batch, count = fields["batch"], len(fields["origin"])
    ptr = torch.searchsorted(batch, torch.arange(count + 1, device=batch.device))
    graphs = _new(_GraphBatch, {**fields, "ptr": ptr, "num_nodes": len(batch)})
    graphs._num_graphs = count
    return graphs


def _new(cls: type, fields: Mapping[str, Any]) -> Any:
    """Return `cls(**fields)`. That call itself would inspect a signature and each field's name."""
    graph: Any = object.__new__(cls)
    Data.__init__(graph)
    graph._fields.update(fields)
    return graph
