"""A molecule's bonds, which RDKit finds from its geometry, and the paths along them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gnnzoo.errors import NEEDS_RDKIT, GnnzooError, StructureError
from gnnzoo.graph.fields import Packed
from gnnzoo.graph.neighbors import Edges
from gnnzoo.structures.geometry import Geometry

MAX_ATOMS = 1000  # all pairs of them are a million edges
MAX_TRIALS = 10_000  # of bond orders, which can multiply with each further atom
FARTHEST = 6  # atoms that are more bonds apart, or not connected, count as this many


class Bonds(NamedTuple):
    """A molecule's bonds. Each field is [atoms, atoms], and symmetric."""

    apart: np.ndarray  # the fewest bonds between two atoms, up to FARTHEST
    orders: np.ndarray  # 0 for no bond; the mean over bonds that symmetry makes equal
    aromatic: np.ndarray
    in_ring: np.ndarray


def find_bonds(geometry: Geometry) -> Bonds:
    """Return the bonds of a neutral molecule with all its hydrogens and no unpaired electron."""
    if any(geometry.periodic):
        raise StructureError("this model is for molecules, and the structure is periodic")
    if len(geometry) > MAX_ATOMS:
        raise StructureError(f"it has {len(geometry):,} atoms, above this model's {MAX_ATOMS:,}")
    if geometry.numbers.sum() % 2:
        raise StructureError(
            "its bonds cannot be assigned: it has an odd number of electrons, so it is an ion "
            "or a radical, or it lacks a hydrogen"
        )
    try:
        from rdkit import Chem, rdBase
    except ImportError:
        raise GnnzooError(f"bonds {NEEDS_RDKIT}") from None
    try:
        with rdBase.BlockLogs():
            return _assigned(Chem, geometry)
    except (ValueError, RuntimeError, IndexError) as error:
        raise StructureError(
            f"its bonds cannot be assigned as a neutral molecule: {error}"
        ) from None


def _assigned(chem: Any, geometry: Geometry) -> Bonds:
    from rdkit.Chem import rdDetermineBonds

    skeleton, conformer = chem.RWMol(), chem.Conformer(len(geometry))
    for number in geometry.numbers.tolist():
        skeleton.AddAtom(chem.Atom(number))
    conformer.SetPositions(np.ascontiguousarray(geometry.positions))
    skeleton.AddConformer(conformer)
    rdDetermineBonds.DetermineConnectivity(skeleton)
    skeleton.UpdatePropertyCache(strict=False)
    kinds, ranks = (
        np.array(chem.CanonicalRankAtoms(skeleton, breakTies=ties, includeChirality=False))
        for ties in (False, True)
    )
    # RDKit takes the first resonance form that it finds, so the file's order must not reach it.
    order = np.argsort(ranks)
    molecule = chem.RenumberAtoms(skeleton, order.tolist())
    rdDetermineBonds.DetermineBondOrders(molecule, embedChiral=False, maxIterations=MAX_TRIALS)
    chem.SanitizeMol(molecule)
    if any(atom.GetNumRadicalElectrons() for atom in molecule.GetAtoms()):
        raise ValueError("an atom has unpaired electrons; are hydrogens missing?")

    table = np.zeros((3, len(geometry), len(geometry)))
    for bond in molecule.GetBonds():
        i, j = order[bond.GetBeginAtomIdx()], order[bond.GetEndAtomIdx()]
        table[:, i, j] = bond.GetBondTypeAsDouble(), bond.GetIsAromatic(), bond.IsInRing()
        table[:, j, i] = table[:, i, j]
    # The two bonds of a nitro group are alike, whichever RDKit draws as the double one.
    first, second = np.nonzero(table[0])
    _, alike = np.unique(kinds[first] * len(geometry) + kinds[second], return_inverse=True)
    for values in table[:2]:
        values[first, second] = (np.bincount(alike, values[first, second]) / np.bincount(alike))[
            alike
        ]
    return Bonds(chem.GetDistanceMatrix(skeleton).clip(max=FARTHEST).astype(np.int8), *table)


BOND_STEPS = 12  # bond orders are stored as whole twelfths, in one byte


def bond_fields(geometries: Sequence[Geometry], edges: Edges) -> Packed:
    """Return the fields of bonds and paths, given the `edges` of all pairs of several molecules."""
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
    """Return the paths [atoms along, paths] that are one bond longer, and repeat no atom."""
    which, following = np.nonzero(bonded[paths[-1]])
    longer = np.vstack([paths[:, which], following])
    return longer[:, (longer[:-1] != following).all(axis=0)]


def _along(paths: np.ndarray, edge_between: np.ndarray) -> np.ndarray:
    """Return the edge that joins each path's ends, then its bonds in order."""
    return np.vstack([edge_between[paths[0], paths[-1]], edge_between[paths[:-1], paths[1:]]])
