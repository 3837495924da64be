"""PDB files, a model at a time.

ASE is of no help here: it takes the placeholder cell of 1 A for real, an alpha carbon for calcium
and an asymmetric unit for the whole cell, and it loses the cell after the first model.
"""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gemmi
import numpy as np

from gnnzoo.errors import StructureError
from gnnzoo.formats.format import Parser
from gnnzoo.formats.symbols import (
    element_of,
    element_of_atom_name,
    isotope_masses,
    isotope_notes,
    letters,
)
from gnnzoo.formats.text import leading_numbers, split_text
from gnnzoo.structures.checks import check_site_count, checked
from gnnzoo.structures.geometry import Geometry
from gnnzoo.structures.material import Material

# X-ray structures leave out the hydrogens that water, amino acids and nucleotides always have.
_RESIDUE_WITH_HYDROGEN = re.compile(
    "HOH|WAT|ALA|ARG|AS[NP]|CYS|GL[NUY]|HIS|ILE|LEU|LYS|MET|PHE|PRO|SER|THR|TRP|TYR|VAL| D[ACGT]"
)


def read_pdb(path: Path) -> Iterator[Parser]:
    """Yield a parser for each model of a PDB file."""
    cell_line = ""
    rows: list[str] = []
    is_short = False
    for part in split_text(path, "^END"):
        if rows:  # they are whole, as an END has followed them
            yield partial(_parse_model, rows, cell_line)
        lines, count = part.splitlines(), len(rows)
        cell_line = next((line for line in lines if line.startswith("CRYST1")), cell_line)
        rows = [line for line in lines if line.startswith(("ATOM", "HETATM"))]
        is_short = len(rows) < count
    if rows and is_short:
        raise StructureError("its last model is cut short")
    if rows:
        yield partial(_parse_model, rows, cell_line)


def _parse_model(rows: list[str], cell_line: str) -> Material:
    check_site_count(len(rows))
    coordinates = [leading_numbers([row[30:38], row[38:46], row[46:54]]) for row in rows]
    for atom, (row, found) in enumerate(zip(rows, coordinates, strict=True)):
        if len(found) < 3 or len(row) < 54:
            raise StructureError(f"atom {atom + 1} has no coordinates in columns 31 to 54")
    symbols = [letters(row[76:78].strip()) for row in rows]
    numbers = np.array(
        [
            element_of(symbol) if symbol else element_of_atom_name(row[12:16].strip())
            for symbol, row in zip(symbols, rows, strict=True)
        ]
    )
    if 1 not in numbers and any(_RESIDUE_WITH_HYDROGEN.match(row, 17) for row in rows):
        raise StructureError("hydrogens are missing: it has residues or water, but no hydrogen")

    cell = _cell(cell_line)
    is_periodic = bool(cell.any())
    sites = Geometry(numbers, np.array(coordinates), cell, (is_periodic,) * 3)
    # Simulation programs write an occupancy of 0 for atoms that are there.
    shares = np.array([sum(leading_numbers([row[54:60]])) or 1.0 for row in rows])
    charges = (row[78:80].strip() for row in rows)  # written as 2+
    charge = sum(sum(leading_numbers([text[::-1]])) for text in charges if text[1:] in ("+", "-"))
    return checked(
        Material(
            sites,
            None if (shares == 1).all() else shares,
            isotope_notes(symbols),
            site_properties=isotope_masses(symbols, numbers),
            charge=0.0 if is_periodic else float(charge),
        )
    )


def _cell(line: str) -> np.ndarray:
    """Return the lattice vectors of a CRYST1 record, or zeros if it is absent or a placeholder."""
    if not line:
        return np.zeros((3, 3))
    fields = [line[6:15], line[15:24], line[24:33], line[33:40], line[40:47], line[47:54]]
    if len(parameters := leading_numbers(fields)) < 6:
        raise StructureError("its CRYST1 record does not have three lengths and three angles")
    if max(parameters[:3]) <= 1:
        return np.zeros((3, 3))
    if (group := line[55:66].strip()).replace(" ", "").upper() not in ("", "P1"):
        raise StructureError(
            f"it lists only the atoms that its space group {group} does not give; save it as CIF, "
            "or name the group P 1 if every atom is listed"
        )
    return np.array(gemmi.UnitCell(*parameters).orth.mat).T
