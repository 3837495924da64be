"""The arrays that make up packed graphs.

Packed graphs are a dict of flat arrays: each field of all graphs joined along its item axis, with
indices local to each graph, and `<item>_counts` [graphs] for each kind of item.
"""

from collections.abc import Sequence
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
    "triplet_index": Field("triplet", points_to="edge", axis=1),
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


def join(parts: Sequence[Packed]) -> Packed:
    """Concatenate packed graphs. The parts are emptied on the way, to bound memory."""
    joined = {}
    for name in list(parts[0]):
        axis = FIELDS[name].axis if name in FIELDS else 0
        # safetensors stores the memory as it lies, and would scramble a column-major array.
        joined[name] = np.ascontiguousarray(np.concatenate([p.pop(name) for p in parts], axis))
    return joined
