"""Decision trees as five plain arrays, which hold no pointer that could be damaged into a loop.

The nodes of all trees stand level by level: first each root, then the children of each split in
the order of the splits. So with T trees, the children of split k are the nodes T + 2k and
T + 2k + 1, and one bit for each node gives the shape of every tree.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from gnnzoo.errors import GnnzooError

MOST_TREES = 20_000
DEEPEST = 200  # splits from a root to a leaf
HALF = np.finfo(np.float16)


def as_half(values: np.ndarray) -> np.ndarray:
    """Return float32 values that float16 can hold, which is what trees split on.

    That drops the rounding by which a cell differs from its supercell, and lets a threshold be
    stored in two bytes without a loss.
    """
    return values.round(6).clip(HALF.min, HALF.max).astype(np.float16).astype(np.float32)


class Tree(NamedTuple):
    """One tree as it was grown. Each array has an entry for each node, and the root is first."""

    children: np.ndarray  # [nodes, 2], and negative at a leaf
    columns: np.ndarray  # of the inputs, which the splits read
    thresholds: np.ndarray  # a row above it goes to the second child
    values: np.ndarray  # [nodes, outputs], which count only at a leaf


class Ensemble(nn.Module):
    """Any number of trees that map `inputs` columns to `outputs` columns. It starts with none."""

    is_split: Tensor  # [nodes / 8] uint8: a bit for each node
    columns: Tensor  # [splits] int16
    thresholds: Tensor  # [splits] float16
    leaves: Tensor  # [leaves] int16 or int32: rows of `values`

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.inputs, self.outputs, self.trees = inputs, outputs, 0
        self.register_buffer("is_split", torch.zeros(0, dtype=torch.uint8))
        self.register_buffer("columns", torch.zeros(0, dtype=torch.int16))
        self.register_buffer("thresholds", torch.zeros(0, dtype=torch.float16))
        self.register_buffer("leaves", torch.zeros(0, dtype=torch.int16))
        # Each different leaf once: a fully grown tree's leaves are just the training labels.
        self.values = nn.Parameter(torch.zeros(0, outputs), requires_grad=False)

    def set_trees(self, trees: Sequence[Tree]) -> Self:
        """Replace all trees with `trees`, which may be none, and return the ensemble."""
        if not trees:
            self.load_state_dict(Ensemble(self.inputs, self.outputs).state_dict())
            return self
        children, columns, thresholds, values = map(np.concatenate, zip(*trees, strict=True))
        sizes = [len(tree.columns) for tree in trees]
        roots = np.cumsum(sizes) - sizes
        is_split, children = children[:, 0] >= 0, children + np.repeat(roots, sizes)[:, None]
        levels = [roots]
        while len(levels[-1]):
            levels.append(children[levels[-1][is_split[levels[-1]]]].ravel())
        order = np.concatenate(levels)
        splits, leaves = order[is_split[order]], order[~is_split[order]]
        found = np.ascontiguousarray(values[leaves], np.float32)
        as_bytes = found.view(f"V{found.itemsize * self.outputs}").ravel()  # which sort quickly
        _, firsts, indices = np.unique(as_bytes, return_index=True, return_inverse=True)
        # The inputs are float16, so a threshold that is rounded down divides them as before.
        rounded = thresholds[splits].astype(np.float16)
        below = np.nextafter(rounded, np.float16(-np.inf))
        arrays = {
            "is_split": np.packbits(is_split[order]),
            "columns": columns[splits].astype(np.int16),
            "thresholds": np.where(rounded > thresholds[splits], below, rounded),
            "leaves": indices.astype(np.int16 if len(firsts) < 2**15 else np.int32),
            "values": found[firsts],
        }
        self.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
        return self

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        """Return each tree's answer to `inputs` [rows, columns]. [rows, trees, outputs]"""
        if not self.trees:
            return np.zeros((len(inputs), 0, self.outputs), np.float32)
        flat = inputs.ravel()
        # Tree by tree, so that the nodes which are read together lie near each other.
        places = np.repeat(self._places[: self.trees], len(inputs))
        starts = np.tile(np.arange(len(inputs)) * self.inputs, self.trees)
        walking = np.flatnonzero(places >= 0)
        while len(walking):
            splits = places[walking]
            is_above = flat[starts[walking] + self._columns[splits]] > self._thresholds[splits]
            places[walking] = reached = self._places[self.trees + 2 * splits + is_above]
            walking = walking[reached >= 0]
        return self._values[~places].reshape(self.trees, len(inputs), -1).swapaxes(0, 1)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """Take arrays of any length, once they are shown to be trees."""
        names = ["is_split", "columns", "thresholds", "leaves", "values"]
        if all(prefix + name in state_dict for name in names):  # or torch names what is missing
            given = [state_dict[prefix + name].detach().cpu() for name in names]
            self._unpack(*given)
            for name, tensor in zip(names[:-1], given, strict=False):
                setattr(self, name, torch.empty_like(tensor, device=self.values.device))
            self.values.data = self.values.new_empty(given[-1].shape)
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def _unpack(
        self, bits: Tensor, columns: Tensor, thresholds: Tensor, leaves: Tensor, values: Tensor
    ) -> None:
        """Check the stored arrays, and keep them in the form that `forward` reads."""
        _require(
            bits.dtype == torch.uint8
            and {columns.dtype, leaves.dtype} <= {torch.int16, torch.int32}
            and {thresholds.dtype, values.dtype} <= {torch.float16, torch.float32, torch.float64},
            "an array has the wrong type",
        )
        splits, nodes = columns.numel(), columns.numel() + leaves.numel()
        _require(
            bits.shape == ((nodes + 7) // 8,)
            and columns.shape == thresholds.shape == (splits,)
            and leaves.dim() == 1
            and values.shape[1:] == (self.outputs,),
            "an array has the wrong shape",
        )
        _require(_are_below(columns, self.inputs), "a split reads a descriptor that does not exist")
        _require(_are_below(leaves, len(values)), "a leaf has no value")
        _require(
            bool(thresholds.isfinite().all() & values.isfinite().all()), "a number is not finite"
        )
        is_split = np.unpackbits(bits.numpy(), count=nodes).astype(bool)
        before, trees = np.append(0, is_split.cumsum()), nodes - 2 * splits
        _require(before[-1] == splits and 0 <= trees <= MOST_TREES, "their nodes do not add up")
        reached = trees
        for _ in range(DEEPEST):  # each step finds where the next level ends
            reached = trees + 2 * before[reached]
        _require(reached == nodes, "a node is out of its root's reach")

        self.trees = trees
        # A split's own number, or the complement of a leaf's row in `values`.
        self._places = before[:-1]
        self._places[~is_split] = ~leaves.numpy()
        self._columns = columns.numpy().copy()
        self._thresholds, self._values = (x.numpy().astype("f4") for x in (thresholds, values))


def _are_below(indices: Tensor, count: int) -> bool:
    return not len(indices) or 0 <= int(indices.min()) <= int(indices.max()) < count


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise GnnzooError(f"its trees are damaged: {fault}")
