"""A column of labels as it stands in its source: its cells, its declared units and its masks."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gnnzoo.errors import GnnzooError
from gnnzoo.structures.material import Entry
from gnnzoo.structures.units import conversion, declared_unit
from gnnzoo.tables.cells import cell_text, is_missing
from gnnzoo.tables.source import Source
from gnnzoo.tables.table import Table


class ColumnLabels(NamedTuple):
    """What a kind makes of a column."""

    values: list[Any]  # for each row; None where it has no label
    problems: dict[int, str]  # why a row's cell cannot be used, by row
    fields: Mapping[str, Any] = {}  # what the cells tell of the target, such as its classes


@dataclass(frozen=True)
class LabelColumn:
    """A column that is to be read as labels."""

    source: Source
    name: str
    fields: Mapping[str, Any]  # what the user, or a model, has said of the target already
    check: bool = True  # whether labels that seem wrong are to be refused

    @property
    def cells(self) -> list[Any]:
        """Each row's cell. An array, or the text of one, comes as a list.

        The items of a flat text such as `[1, 2]` or `[up, down]` stay text, for the kind to read.
        A nested one such as `[[1, 0], [0, 1]]` is read as JSON.
        """
        return [as_list(cell) for cell in self.source.table.columns[self.name]]

    def single_values(self) -> tuple[Table, list[int], dict[int, str]]:
        """Return a table with one label in each cell, the row that each came from, and problems.

        For a target of atoms, the table has a row for each atom of the sound rows.
        """
        table = self.source.table
        if self.fields["level"] != "atom":
            return table, list(range(len(self.source.entries))), {}
        cells = self.cells
        problems = {
            row: reason
            for row, entry in enumerate(self.source.entries)
            if (reason := _atom_problem(cells[row], entry))
        }
        rows = [r for r, cell in enumerate(cells) if isinstance(cell, list) and r not in problems]
        owners = [row for row in rows for _ in cells[row]]
        flat = {self.name: [value for row in rows for value in cells[row]]}
        return Table(table.source, flat, [table.lines[r] for r in owners], ","), owners, problems

    def by_row(self, values: list[Any], owners: Sequence[int]) -> list[Any]:
        """Return the values of `single_values`' table, with those of one row's atoms in a list."""
        if self.fields["level"] != "atom":
            return values
        lists: list[Any] = [[] for _ in self.source.entries]
        for row, value in zip(owners, values, strict=True):
            lists[row].append(value)
        return [atoms if any(x is not None for x in atoms) else None for atoms in lists]


def as_list(cell: Any) -> Any:
    """Return an array, or its text in square brackets, as a list; any other cell as it is."""
    if isinstance(cell, np.ndarray):
        return cell.tolist()
    if isinstance(cell, str) and re.fullmatch(r"\[[^\[\]]*\]", cell):
        parts = cell[1:-1].split("," if "," in cell else None)
        return [part.strip().strip("'\"") for part in parts]
    if isinstance(cell, str) and re.match(r"\[\s*\[", cell):
        with suppress(ValueError, RecursionError):  # the kind then reports it as a bad cell
            return json.loads(cell)
    return list(cell) if isinstance(cell, tuple) else cell


def _atom_problem(values: Any, entry: Entry) -> str:
    """Return why `values` are not one label for each atom, or "" if they are."""
    if is_missing(values) or entry.material is None:
        return ""
    atoms = len(entry.material.sites)
    if not isinstance(values, list) or len(values) != atoms:
        count = len(values) if isinstance(values, list) else "no list"
        return f"expected a value for each of {atoms} atoms, but found {count}"
    if any(isinstance(value, list) for value in values):
        return "each atom has a vector, and only single values can be learned"
    if entry.material.expanded:
        return (
            "this CIF lists only some of its atoms, and programs generate the rest in different "
            "orders; give the structure as a POSCAR or XYZ"
        )
    return ""


def declared_units(source: Source, column: str, aliases: Sequence[str] = ()) -> list[str | None]:
    """Return each row's unit, from a column `NAME_unit`, a row of units or the structure's keys.

    The unit of an alias counts too, unless that is a column itself.
    """
    table = source.table
    names = [column, *(alias for alias in aliases if not table.has(alias))]
    keys = [f"{name}{ending}" for name in names for ending in ("_unit", "_units")]
    beside = next((table.columns[table.find(key)] for key in keys if table.has(key)), None)
    units = []
    for row, entry in enumerate(source.entries):
        unit = None if beside is None or is_missing(beside[row]) else cell_text(beside[row])
        found = entry.material
        if not unit and found and (column in found.properties or column in found.site_properties):
            unit = declared_unit(found.properties, *names)
        units.append(unit or table.units.get(column))
    return units


def common_unit(declared: Sequence[str | None], preferred: str) -> str:
    """Return `preferred` if all the declared units convert to it, or else the commonest one."""
    counts = Counter(filter(None, declared))
    if all(conversion(unit, preferred) for unit in counts):
        return preferred
    return counts.most_common(1)[0][0]


def unit_factors(source: Source, column: str, units: Sequence[str | None], to: str) -> np.ndarray:
    """Return the factor that takes each row from its unit to `to`; 1 where it has no unit."""
    factors = {unit: conversion(unit or to, to) for unit in dict.fromkeys(units)}
    unknown = [unit for unit, factor in factors.items() if factor is None]
    if unknown:
        line = source.table.lines[list(units).index(unknown[0])]
        raise GnnzooError(
            f"{source.table.source}, {source.place} {line}: {column!r} is in {unknown[0]!r}, "
            f"which is no known unit that converts to {to}"
        )
    return np.array([factors[unit] for unit in units])


def masked_rows(source: Source, role: str) -> np.ndarray:
    """Return for each row whether MACE's `config_weight` or `config_ROLE_weight` is 0."""
    masked = np.zeros(len(source.entries), dtype=bool)
    for key in ("config_weight", f"config_{role}_weight", f"config_{role}s_weight"):
        if source.table.has(key):
            masked |= source.table.numbers(key)[0] == 0
    return masked
