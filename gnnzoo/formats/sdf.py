"""SD files and molfiles, a record at a time. RDKit parses each."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from gnnzoo.errors import NEEDS_RDKIT, StructureError
from gnnzoo.formats.symbols import ISOTOPE_NOTE
from gnnzoo.formats.text import MAX_BYTES, check_size, open_text
from gnnzoo.structures.checks import check_site_count, checked
from gnnzoo.structures.geometry import Geometry
from gnnzoo.structures.material import Material

_COUNTS_LINE = re.compile(r"[ \d]{6}.*V[23]000")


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
    if not np.ptp(positions[:, 2]) and len(atoms) > 1 and "3D" not in lines[1].upper():
        raise StructureError("it is a flat drawing, and not a geometry; give 3D coordinates")
    molecule.UpdatePropertyCache(strict=False)
    if missing := sum(atom.GetTotalNumHs() for atom in atoms):
        raise StructureError(f"hydrogens are missing: its bonds imply {missing} that have no place")

    notes = []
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
