"""What the edges of a molecule know of its bonds, and every path of two or three bonds."""

from collections.abc import Sequence

import numpy as np

from gnnzoo.graph.bonds import find_bonds
from gnnzoo.graph.fields import Packed
from gnnzoo.graph.geometry import Geometry
from gnnzoo.graph.neighbors import Edges

BOND_STEPS = 12  # bond orders are stored as whole twelfths, in one byte


def bond_fields(geometries: Sequence[Geometry], edges: Edges) -> Packed:
    """For all pairs of several molecules, whose atoms are numbered on and sorted by receiver."""
    starts = np.cumsum([0, *map(len, geometries)])
    bounds = np.searchsorted(edges.receivers, starts)
    columns, angles, dihedrals = [], [], []
    for geometry, start, low, high in zip(geometries, starts, bounds, bounds[1:], strict=False):
        bonds = find_bonds(geometry)
        ends = edges.receivers[low:high] - start, edges.senders[low:high] - start
        scaled = [np.rint(BOND_STEPS * values[ends]) for values in bonds[1:]]
        columns.append(np.column_stack([bonds.apart[ends], *scaled]).astype(np.int8))
        edge_between = np.zeros(bonds.apart.shape, np.int64)
        edge_between[ends] = np.arange(low, high)
        bonded = bonds.apart == 1
        paths = _longer(np.array(np.nonzero(bonded)), bonded)
        angles.append(_along(paths, edge_between))
        dihedrals.append(_along(_longer(paths, bonded), edge_between))
    return {
        "edge_bond": np.concatenate(columns),
        "angle_index": np.concatenate(angles, axis=1),
        "dihedral_index": np.concatenate(dihedrals, axis=1),
    }


def _longer(paths: np.ndarray, bonded: np.ndarray) -> np.ndarray:
    """Each way to add a bond to a path without meeting one of its atoms. [atoms along, paths]"""
    which, following = np.nonzero(bonded[paths[-1]])
    longer = np.vstack([paths[:, which], following])
    return longer[:, (longer[:-1] != following).all(axis=0)]


def _along(paths: np.ndarray, edge_between: np.ndarray) -> np.ndarray:
    """The edge that joins each path's ends, then its bonds in order."""
    return np.vstack([edge_between[paths[0], paths[-1]], edge_between[paths[:-1], paths[1:]]])
