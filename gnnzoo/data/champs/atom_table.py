"""Molecules as one table with a row for each atom, as `structures.csv` of CHAMPS holds them."""

import numpy as np

from gnnzoo.data.champs.pair_table import MOLECULE, rows_by_name, whole_numbers
from gnnzoo.data.entries import entry_of_object
from gnnzoo.errors import StructureError
from gnnzoo.formats.symbols import element_of, isotope_notes
from gnnzoo.structures.geometry import Geometry
from gnnzoo.structures.material import Entry, Material
from gnnzoo.tables.table import Table

ATOM_COLUMNS = (MOLECULE, "atom_index", "atom", "x", "y", "z")
_NO_CELL = np.zeros((3, 3))


def is_atom_table(table: Table) -> bool:
    """Return whether the table's rows are atoms of molecules."""
    return all(map(table.has, ATOM_COLUMNS))


def molecules_of(table: Table) -> list[Entry]:
    """Return an entry for each molecule, under its name. A bad row costs only its own molecule."""
    indices, symbols = whole_numbers(table, "atom_index"), table.text("atom")
    axes = [table.numbers(axis) for axis in "xyz"]
    positions = np.column_stack([values for values, _ in axes])
    reasons = {row: reason for _, found in axes for row, reason in found.items()}

    def molecule(rows: np.ndarray) -> Material:
        rows = rows[np.argsort(indices[rows], kind="stable")]
        if not np.array_equal(indices[rows], np.arange(len(rows))):
            raise StructureError(f"its atom_index does not run from 0 to {len(rows) - 1}")
        if len(incomplete := rows[np.isnan(positions[rows]).any(axis=1)]):
            row = incomplete[0]
            reason = reasons.get(row, "a coordinate is missing")
            raise StructureError(f"{table.source}, line {table.lines[row]}: {reason}")
        names = [symbols[row] for row in rows]
        numbers = np.array([element_of(name) for name in names])
        sites = Geometry(numbers, positions[rows], _NO_CELL, (False, False, False))
        return Material(sites, notes=isotope_notes(names))

    entries = []
    for name, rows in rows_by_name(table.text(MOLECULE)).items():
        try:
            entries.append(entry_of_object(name, molecule(rows)))
        except StructureError as error:
            entries.append(Entry(name, None, str(error), error.formula))
    return entries
