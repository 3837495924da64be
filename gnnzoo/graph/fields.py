"""The table of fields: every array that a graph may hold. `plugin_fields` adds to it.

Packed graphs are a dict of flat arrays: each field of all graphs joined along its item axis, with
indices local to each graph, and `<item>_counts` [graphs] for each kind of item.

Rows that differ only in a further input have equal graphs, whose atoms and edges are stored once.
`stored_graph` [graphs] then numbers those that are stored, in the order of their first use.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

Packed = dict[str, np.ndarray]


class Field(NamedTuple):
    """How one array is laid out, which is all that batching needs to know of it."""

    item: str  # what it has one entry for; "cell_atom" is an atom before folding
    points_to: str | None = None  # the item that its values index
    axis: int = 0  # along which its entries lie
    hidden: bool = False  # from encoders


# An index stands after the index of the item that it points to.
FIELDS = {
    "z": Field("atom"),
    "batch": Field("atom"),
    "atom_weight": Field("atom"),
    "atom_class": Field("cell_atom", points_to="atom", hidden=True),
    "edge_index": Field("edge", points_to="atom", axis=1),
    "edge_length": Field("edge"),
    "edge_weight": Field("edge"),
    "edge_vector": Field("edge"),
    "edge_fade": Field("edge"),
    "edge_angles": Field("edge"),
    "edge_harmonics": Field("edge"),
    "edge_dyad": Field("edge", hidden=True),  # [edges, 6]: see `attributes.dyads`
    "edge_nearest": Field("edge", hidden=True),
    "edge_bond": Field("edge"),
    "triplet_index": Field("triplet", points_to="edge", axis=1),
    "triplet_cosine": Field("triplet"),
    "triplet_weight": Field("triplet"),
    "angle_index": Field("angle", points_to="edge", axis=1),
    "dihedral_index": Field("dihedral", points_to="edge", axis=1),
    # The cache holds none of the rest. `make_graphs` adds these:
    "pair_index": Field("pair", points_to="atom", axis=1, hidden=True),
    "pair_length": Field("pair", hidden=True),
    "pair_type": Field("pair", hidden=True),
    "row_weight": Field("graph", hidden=True),  # 1 over the number of its structure's orderings
    "cell_size": Field("graph", hidden=True),  # atoms in its structure's cell
    "cell_volume": Field("graph", hidden=True),
    # And a dataset adds these:
    "y": Field("graph", hidden=True),
    "atom_y": Field("cell_atom", hidden=True),
    "pair_y": Field("pair", hidden=True),
    "inputs": Field("graph", hidden=True),  # [graphs, inputs]: see `gnnzoo.data.inputs`
    "pos": Field("atom", hidden=True),
    "cell": Field("graph", hidden=True),
    "pbc": Field("graph", hidden=True),
    # Only in a batch whose rows share graphs: the graph of each row. See `GraphStore.batches`.
    "row_graph": Field("graph", hidden=True),
}
ROW_FIELDS = (
    "y",
    "inputs",
    "row_weight",
    "cell_size",
    "row_graph",
)  # there, one entry for each row
BUILT_IN_FIELDS = frozenset(FIELDS)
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
    """Return the axis along which the graphs of a field, or their counts, are joined."""
    return FIELDS[name].axis if name in FIELDS else 0
