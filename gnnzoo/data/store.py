"""The packed store: it slices batches out of flat arrays, with no Python loop over graphs.

It is private to gnnzoo. Users reach it through `StructureDataset` and `GraphDataModule`.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gnnzoo.data.base_graph import Origin, PlainGraph
from gnnzoo.data.cache import release_pages
from gnnzoo.graph.fields import FIELDS, ROW_FIELDS, Packed
from gnnzoo.graph.spec import GraphSpec

BLOCK_GRAPHS = 512


def lone_batch(packed: Packed, spec: GraphSpec) -> PlainGraph:
    """Return a single packed graph as a batch, at a fraction of the cost of a `GraphStore`."""
    batch = PlainGraph({name: torch.from_numpy(packed[name]) for name in FIELDS if name in packed})
    batch.update({name: index.long() for name, index in batch.items() if FIELDS[name].points_to})
    batch.update(batch=torch.zeros_like(batch["z"]), origin=[Origin(spec)])
    return batch


class GraphStore:
    """Packed graphs as tensors, from which batches are sliced for one device.

    The graphs are copied to that device. If `streamed`, they stay on the host instead, and only
    the batches are sent.
    """

    def __init__(
        self,
        packed: Packed,
        origin: Origin,
        device: torch.device | str = "cpu",
        streamed: bool = False,
    ) -> None:
        self.packed, self.origin, self.device = packed, origin, torch.device(device)
        self._home = torch.device("cpu") if streamed else self.device
        self.tensors = {
            # For each batch, `index_select` would copy the whole of a column-major field.
            name: _sent(torch.from_numpy(packed[name]), self._home, pin=False).contiguous()
            for name in FIELDS
            if name in packed
        }
        self.items = sorted({FIELDS[name].item for name in self.tensors} - {"graph"})
        self.counts = np.stack([packed[f"{item}_counts"] for item in self.items])  # [items, graphs]
        self.stored = packed.get("stored_graph", np.arange(len(self)))
        own = self.counts[:, np.unique(self.stored, return_index=True)[1]]
        self.starts = (np.cumsum(own, axis=1) - own)[:, self.stored]

    def __len__(self) -> int:
        return self.counts.shape[1]

    @property
    def nbytes(self) -> int:
        """The memory that its tensors take."""
        return sum(tensor.nbytes for tensor in self.tensors.values())

    def to(self, device: torch.device | str, streamed: bool = False) -> Self:
        """Return a store of the same graphs whose batches are on `device`."""
        return type(self)(self.packed, self.origin, device, streamed)

    def reweighted(self, factors: np.ndarray) -> Self:
        """Return the store with each graph's `row_weight` times its factor. It shares the rest."""
        store, weights = copy.copy(self), (self.packed["row_weight"] * factors).astype(np.float32)
        store.packed = self.packed | {"row_weight": weights}
        store.tensors = self.tensors | {"row_weight": self._moved(weights)}
        return store

    def batch(self, graphs: np.ndarray) -> PlainGraph:
        """Return one batch of the graphs with these indices."""
        return next(self.batches([graphs]))

    def batches(self, plan: Sequence[np.ndarray], share: bool = False) -> Iterator[PlainGraph]:
        """Yield a batch for each array of graph indices.

        With `share`, a batch holds equal graphs once. Its `ROW_FIELDS` still have an entry for each
        index, and `row_graph` says which graph of the batch that belongs to.
        """
        if share and "stored_graph" in self.packed:
            yield from self._shared_batches(plan)
            return
        # Gathering many batches at once and slicing them apart shares the overhead among them.
        per_block = max(1, BLOCK_GRAPHS // len(plan[0]))
        for first in range(0, len(plan), per_block):
            block = plan[first : first + per_block]
            fields, sizes = self._gather(block)
            pieces = {
                name: values.split(sizes[FIELDS[name].item], FIELDS[name].axis)
                for name, values in fields.items()
            }
            for index, graphs in enumerate(block):
                batch = {name: parts[index].contiguous() for name, parts in pieces.items()}
                yield PlainGraph(batch, origin=[self.origin] * len(graphs))

    def _shared_batches(self, plan: Sequence[np.ndarray]) -> Iterator[PlainGraph]:
        found = [np.unique(self.stored[x], return_index=True, return_inverse=True) for x in plan]
        distinct = [graphs[firsts] for graphs, (_, firsts, _) in zip(plan, found, strict=True)]
        for graphs, (*_, which), batch in zip(plan, found, self.batches(distinct), strict=True):
            rows = self._moved(graphs)
            fields = {n: self.tensors[n].index_select(0, rows) for n in ROW_FIELDS if n in batch}
            fields["row_graph"] = self._moved(which)
            if self._home != self.device:
                fields = {name: _sent(values, self.device) for name, values in fields.items()}
            yield batch.replace(**fields)

    def _gather(
        self, block: Sequence[np.ndarray]
    ) -> tuple[dict[str, Tensor], dict[str, list[int]]]:
        """Return the fields of several batches end to end, and each batch's count of each item."""
        # Sizes come from the host's copy of the counts, so a GPU is never waited on.
        graphs, lengths = np.concatenate(block), [len(batch) for batch in block]
        firsts = np.cumsum(lengths) - lengths
        first_of_batch = np.repeat(firsts, lengths)
        rows, sizes, counts, offsets = {"graph": self._moved(graphs)}, {"graph": lengths}, {}, {}
        for item, all_counts, starts in zip(self.items, self.counts, self.starts, strict=True):
            counts[item] = count = all_counts[graphs]
            before = np.cumsum(count) - count
            offsets[item] = before - before[first_of_batch]
            sizes[item] = np.add.reduceat(count, firsts).tolist()
            rows[item] = self._moved(
                np.arange(count.sum()) + np.repeat(starts[graphs] - before, count)
            )

        places = np.arange(len(graphs)) - first_of_batch
        fields = {"batch": self._moved(np.repeat(places, counts["atom"]))}
        for name, tensor in self.tensors.items():
            item, points_to, axis, _ = FIELDS[name]
            fields[name] = tensor.index_select(axis, rows[item])
            release_pages(self.packed[name])
            if points_to:  # the sum also widens an index to int64
                shifts = self._moved(np.repeat(offsets[points_to], counts[item]))
                fields[name] = fields[name] + shifts
        if self._home != self.device:
            fields = {name: _sent(values, self.device) for name, values in fields.items()}
        return fields, sizes

    def batches_of_bounded_size(
        self, graphs: np.ndarray, size: int, share: bool = False
    ) -> Iterator[PlainGraph]:
        """Yield batches in the given order, of about `size` atoms, edges and triplets together."""
        items = self.counts[:, graphs].sum(axis=0)
        if share:  # a row that follows one with the same graph adds next to nothing
            items[1:][np.diff(self.stored[graphs]) == 0] = 1
        groups = np.cumsum(items) // size
        for chunk in np.split(graphs, np.flatnonzero(np.diff(groups)) + 1):
            yield from self.batches([chunk], share)

    def _moved(self, array: np.ndarray) -> Tensor:
        return _sent(torch.from_numpy(array), self._home)


def _sent(values: Tensor, device: torch.device, pin: bool = True) -> Tensor:
    """Return a tensor of the host on `device`.

    Only from pinned memory does a copy not wait for the GPU. But torch never gives such memory
    back, so a whole data set is sent without `pin`.
    """
    if device.type == "cuda" and pin:
        return values.pin_memory().to(device, non_blocking=True)
    if device.type == "mps" and values.dtype == torch.float64:  # which it does not have
        values = values.float()
    return values.to(device)
