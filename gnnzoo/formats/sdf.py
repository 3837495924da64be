"""SD files and molfiles, a record at a time. RDKit parses each."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from gnnzoo.elements import element_property
from gnnzoo.errors import NEEDS_RDKIT, StructureError
from gnnzoo.formats.symbols import ISOTOPE_NOTE
from gnnzoo.formats.text import MAX_BYTES, check_size, open_text
from gnnzoo.structures.checks import check_site_count, checked
from gnnzoo.structures.geometry import Geometry
from gnnzoo.structures.material import Material

_COUNTS_LINE = re.compile(r"[ \d]{6}.*V[23]000")
_RADII = element_property("covalent_radius")
_SHORTENING = {1.5: 0.12, 2.0: 0.2, 3.0: 0.33}  # angstroms by which a bond of each order is shorter


def read_sdf(path: Path) -> Iterator[Callable[[], Material]]:
    """Yield a parser for each record of an SD file or molfile."""
    lines: list[str] = []
    size = 0
    with open_text(path) as stream:
        while line := stream.readline(MAX_BYTES + 1):
            if line.strip() == "$$$$":
                yield partial(_parse_record, lines)
                lines, size = [], 0
            else:
                check_size(size := size + len(line))
                lines.append(line)
    if any(map(str.strip, lines)):
        yield partial(_parse_record, lines)


def _parse_record(lines: list[str]) -> Material:
    try:
        from rdkit import Chem, rdBase
    except ImportError:
        raise StructureError(f"SD files {NEEDS_RDKIT}") from None
    # The header is the three lines before the counts, whatever blank lines came between records.
    counts = next((i for i, line in enumerate(lines) if _COUNTS_LINE.match(line)), 3)
    lines = ["\n"] * (3 - counts) + lines[max(counts - 3, 0) :]
    supplier = Chem.SDMolSupplier()
    with rdBase.BlockLogs():
        supplier.SetData("".join(lines) + "\n$$$$\n", sanitize=False, removeHs=False)
        molecule = supplier[0] if len(supplier) else None
    if molecule is None:
        raise StructureError("it is cut short, or is no molfile of version 2000 or 3000")
    check_site_count(molecule.GetNumAtoms())
    atoms, positions = list(molecule.GetAtoms()), molecule.GetConformer().GetPositions()
    is_flat = not np.ptp(positions[:, 2]) and len(atoms) > 1 and "3D" not in lines[1].upper()
    if is_flat and not _is_real_geometry(molecule, positions):
        raise StructureError("it is a flat drawing, and not a geometry; give 3D coordinates")

    notes = []
    molecule.UpdatePropertyCache(strict=False)
    if missing := sum(atom.GetTotalNumHs() for atom in atoms):
        # A bond whose order is too low leaves both of its ends short, so the count is even.
        short = [atom for atom in atoms if atom.GetTotalNumHs()]
        if missing % 2 or not all(_has_no_room(atom, positions) for atom in short):
            cause = f"hydrogens are missing: its bonds imply {missing} that have no place"
            raise StructureError(cause)
        notes.append(f"its bond orders imply {missing} more hydrogens, but its geometry shows none")
    if any(atom.GetAtomicNum() == 1 and atom.GetIsotope() > 1 for atom in atoms):
        notes.append(ISOTOPE_NOTE)
    properties = {name: molecule.GetProp(name).strip() for name in molecule.GetPropNames()}
    if title := lines[0].strip():
        properties.setdefault("name", title)
    numbers = np.array([atom.GetAtomicNum() for atom in atoms])
    sites = Geometry(numbers, positions, np.zeros((3, 3)), (False, False, False))
    isotopes = any(atom.GetIsotope() for atom in atoms)
    masses = {"masses": np.array([atom.GetMass() for atom in atoms])} if isotopes else {}
    charge = float(Chem.GetFormalCharge(molecule))
    return checked(Material(sites, None, tuple(notes), properties, masses, charge=charge))


def _is_real_geometry(molecule: Any, positions: np.ndarray) -> bool:
    """Return whether a flat molecule has true bond lengths, where a drawing has standard ones."""
    bonds = list(molecule.GetBonds())
    is_tetrahedral = (a.GetDegree() > 3 and a.GetAtomicNum() <= 16 for a in molecule.GetAtoms())
    if not bonds or any(is_tetrahedral):
        return False
    lengths, singles = np.array([_length_and_single(bond, positions) for bond in bonds]).T
    shortenings = np.array([_SHORTENING.get(bond.GetBondTypeAsDouble(), 0) for bond in bonds])
    is_standard = np.ptp(lengths) < 0.002 and (np.ptp(singles) or abs(lengths[0] - 1.5) < 0.002)
    return not is_standard and bool((np.abs(lengths - singles + shortenings) < 0.22).all())


def _has_no_room(atom: Any, positions: np.ndarray) -> bool:
    """Return whether the shape around an atom shows that it has a multiple bond, not a hydrogen."""
    if atom.GetAtomicNum() != 6:
        # A lone pair looks like a missing hydrogen, so only a short bond can tell.
        partners = [bond for bond in atom.GetBonds() if bond.GetOtherAtom(atom).GetTotalNumHs()]
        pairs = (_length_and_single(bond, positions) for bond in partners)
        return atom.GetTotalNumHs() == 1 and any(length < single - 0.1 for length, single in pairs)
    arms = positions[[other.GetIdx() for other in atom.GetNeighbors()]] - positions[atom.GetIdx()]
    arms /= np.linalg.norm(arms, axis=1, keepdims=True)
    angles = sum(np.degrees(np.arccos((a @ b).clip(-1, 1))) for a, b in combinations(arms, 2))
    return angles > {2: 165, 3: 352}.get(len(arms), np.inf)  # linear, or planar


def _length_and_single(bond: Any, positions: np.ndarray) -> tuple[float, float]:
    """Return a bond's length, and that of a single bond between its two elements."""
    one, other = bond.GetBeginAtom(), bond.GetEndAtom()
    length = np.linalg.norm(positions[one.GetIdx()] - positions[other.GetIdx()])
    return float(length), float(_RADII[one.GetAtomicNum()] + _RADII[other.GetAtomicNum()])
