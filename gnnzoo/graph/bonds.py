"""A molecule's bonds, which RDKit finds from its geometry alone."""

from typing import Any, NamedTuple

import numpy as np

from gnnzoo.errors import GnnzooError, StructureError
from gnnzoo.graph.geometry import Geometry

NEEDS_RDKIT = 'need RDKit, the molecules extra: pip install ".[molecules]"'
MAX_ATOMS = 1000  # all pairs of them are a million edges
MAX_TRIALS = 10_000  # of bond orders, which can multiply with each further atom
FARTHEST = 6  # atoms that are more bonds apart, or not connected, count as this many


class Bonds(NamedTuple):
    """Each field is [atoms, atoms], and symmetric."""

    apart: np.ndarray  # the fewest bonds between two atoms, up to FARTHEST
    orders: np.ndarray  # 0 for no bond; the mean over bonds that symmetry makes equal
    aromatic: np.ndarray
    in_ring: np.ndarray


def find_bonds(geometry: Geometry) -> Bonds:
    """The bonds of a neutral molecule with all its hydrogens and no unpaired electron."""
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
