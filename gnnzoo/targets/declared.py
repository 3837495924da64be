"""What a file declares about a column of labels: each row's unit, and the rows that are masked."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gnnzoo.data.sources.source import Source
from gnnzoo.errors import GnnzooError
from gnnzoo.structures.units import conversion, declared_unit
from gnnzoo.tables.cells import cell_text, is_missing


def declared_units(source: Source, column: str, aliases: Sequence[str] = ()) -> list[str | None]:
    """Each row's unit: from a column `NAME_unit`, a row of units, or the structure's own keys.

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
    """`preferred` if all the declared units convert to it, and otherwise the commonest of them."""
    counts = Counter(filter(None, declared))
    if all(conversion(unit, preferred) for unit in counts):
        return preferred
    return counts.most_common(1)[0][0]


def unit_factors(source: Source, column: str, units: Sequence[str | None], to: str) -> np.ndarray:
    """[rows]: what takes each row's label from its unit to `to`; 1 where it has none."""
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
    """[rows] of flags: where MACE's `config_weight` or `config_ROLE_weight` is 0."""
    masked = np.zeros(len(source.entries), dtype=bool)
    for key in ("config_weight", f"config_{role}_weight", f"config_{role}s_weight"):
        if source.table.has(key):
            masked |= source.table.numbers(key)[0] == 0
    return masked
