"""The arrays that make up packed graphs.

Packed graphs are a dict of flat arrays: each field of all graphs joined along its item axis, with
indices local to each graph, and `<item>_counts` [graphs] for each kind of item.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

Packed = dict[str, np.ndarray]


class Field(NamedTuple):
    item: str  # what it has one entry for; "cell_atom" is an atom before folding
    points_to: str | None = None  # the item that its values index
    axis: int = 0


FIELDS = {
    "z": Field("atom"),
    "atom_weight": Field("atom"),
    "atom_class": Field("cell_atom", points_to="atom"),
    "edge_index": Field("edge", points_to="atom", axis=1),
    "edge_length": Field("edge"),
    "edge_weight": Field("edge"),
    "edge_vector": Field("edge"),
    "edge_fade": Field("edge"),
    "edge_angles": Field("edge"),
    "edge_harmonics": Field("edge"),
    "triplet_index": Field("triplet", points_to="edge", axis=1),
    "triplet_cosine": Field("triplet"),
    "triplet_weight": Field("triplet"),
    "edge_nearest": Field("edge"),
    "edge_bond": Field("edge"),
    "angle_index": Field("angle", points_to="edge", axis=1),
    "dihedral_index": Field("dihedral", points_to="edge", axis=1),
    # Labels and bookkeeping, which the dataset adds and the cache never holds.
    "batch": Field("atom"),
    "y": Field("graph"),
    "atom_y": Field("cell_atom"),
    "pair_y": Field("pair"),
    "pair_index": Field("pair", points_to="atom", axis=1),
    "pair_length": Field("pair"),
    "pair_type": Field("pair"),
    "row_weight": Field("graph"),
    "cell_size": Field("graph"),
    "cell_volume": Field("graph"),
}
LABEL_FIELDS = {"structure": "y", "atom": "atom_y", "pair": "pair_y"}


def join(parts: Iterable[Packed]) -> Packed:
    """Concatenate packed graphs as they come.

    Each field grows in place. Holding all parts until the end would double the peak memory, since
    the system seldom gets small arrays back.
    """
    buffers: dict[str, bytearray] = defaultdict(bytearray)
    row_types: dict[str, np.dtype] = {}
    for part in parts:
        for name, values in part.items():
            rows = values.swapaxes(0, item_axis(name))
            row_type = row_types.setdefault(name, np.dtype((rows.dtype, rows.shape[1:])))
            buffers[name] += rows.astype(row_type.base, casting="safe", copy=False).tobytes()
    joined = {name: np.frombuffer(buffers[name], kind) for name, kind in row_types.items()}
    return {n: np.ascontiguousarray(rows.swapaxes(0, item_axis(n))) for n, rows in joined.items()}


def item_axis(name: str) -> int:
    """The axis along which the graphs of a field, or their counts, are joined."""
    return FIELDS[name].axis if name in FIELDS else 0
