"""The rows of a CIF's atom_site loop, before symmetry is applied."""

import re
from collections.abc import Collection
from itertools import compress
from typing import NamedTuple

import numpy as np
from gemmi.cif import as_number, as_string

from gnnzoo.errors import StructureError
from gnnzoo.formats.cif.blocks import Items
from gnnzoo.formats.symbols import (
    HYDROGEN_GROUP,
    element_of,
    elements_of_labels,
    isotope_masses,
    isotope_notes,
)
from gnnzoo.structures.checks import MAX_LENGTH, check_site_count

_COLUMNS = (
    *("fract_x", "fract_y", "fract_z", "occupancy"),
    *("label", "type_symbol", "calc_flag", "attached_hydrogens"),
)
# Springer Materials writes a mixed site as one symbol, such as 0.7Mo + 0.3W.
_SHARE = re.compile(r"\s*(\d*\.?\d+)(?:\(\d+\))?\s*([A-Z][^\s+]*)\s*")


class SiteRows(NamedTuple):
    """The sites that a CIF lists."""

    numbers: np.ndarray  # [rows]
    fractional: np.ndarray  # [rows, 3]
    occupancies: np.ndarray  # [rows]
    notes: tuple[str, ...]
    implicit_hydrogen_site: str  # one that is said to carry hydrogens, where none is placed
    columns: dict[str, np.ndarray]  # of masses, if a site is D or T


def read_site_rows(items: Items, expected: Collection[int]) -> SiteRows:
    """Return a block's sites. `expected` holds the formula's elements, which decide labels."""
    columns, shares = _split_mixed_symbols(_columns(items))
    count = len(columns["fract_x"])
    symbols = _strings(columns.get("type_symbol", ["?"] * count))
    labels = _strings(columns.get("label", ["?"] * count))
    if all(symbols):
        names, numbers = symbols, list(map(element_of, symbols))
    else:
        untyped = [label for label, symbol in zip(labels, symbols, strict=True) if not symbol]
        from_labels = iter(elements_of_labels(untyped, expected))
        numbers = [element_of(symbol) if symbol else next(from_labels) for symbol in symbols]
        names = [symbol or label for symbol, label in zip(symbols, labels, strict=True)]

    columns.setdefault("occupancy", ["1"] * count)
    texts = [text for name in _COLUMNS[:4] for text in columns[name]]
    values = np.fromiter(map(as_number, texts), float, 4 * count).reshape(4, count)
    if not np.abs(values).max() < MAX_LENGTH:
        sites = [label or name for label, name in zip(labels, names, strict=True)]
        _reread(values, columns, sites, numbers)

    implicit_hydrogen_site = ""
    if 1 not in numbers and (
        "attached_hydrogens" in columns or any(map(HYDROGEN_GROUP.match, set(names)))
    ):
        attached = columns.get("attached_hydrogens", ["0"] * count)
        for name, label, hydrogens, number in zip(names, labels, attached, numbers, strict=True):
            if as_number(hydrogens) > 0 or (6 <= number <= 8 and HYDROGEN_GROUP.match(name)):
                implicit_hydrogen_site = label or name
    notes = isotope_notes(names) if 1 in numbers else ()
    masses = isotope_masses(names, np.array(numbers)) if notes else {}
    return SiteRows(
        np.array(numbers), values[:3].T, values[3] * shares, notes, implicit_hydrogen_site, masses
    )


def _split_mixed_symbols(columns: Items) -> tuple[Items, np.ndarray | float]:
    """Return the columns with a row for each element of a mixed symbol, and each row's share."""
    symbols = columns.get("type_symbol", [])
    if "." not in "".join(symbols):
        return columns, 1.0
    parts: list[tuple[int, str, float]] = []
    for row, symbol in enumerate(symbols):
        matches = [_SHARE.fullmatch(part) for part in as_string(symbol).split("+")]
        mix = [(row, match[2], float(match[1])) for match in matches if match]
        parts += mix if len(mix) == len(matches) else [(row, symbol, 1.0)]
    rows, elements, shares = zip(*parts, strict=True)
    split = {name: [values[row] for row in rows] for name, values in columns.items()}
    return split | {"type_symbol": list(elements)}, np.array(shares)


def _strings(texts: list[str]) -> list[str]:
    """Return the values without their quotes, and '' for one that is unknown."""
    return texts if "".join(texts).isalnum() else list(map(as_string, texts))


def _reread(values: np.ndarray, columns: Items, sites: list[str], numbers: list[int]) -> None:
    """Fill in each of `values` [4, rows] that was no plain number, or raise."""
    for column, row in zip(*np.nonzero(~(np.abs(values) < MAX_LENGTH)), strict=True):
        name = _COLUMNS[column]
        text = columns[name][row]  # it may be in quotes
        is_full = name == "occupancy" and text in ("?", ".")
        values[column, row] = 1 if is_full else as_number(as_string(text))
        if not abs(values[column, row]) < MAX_LENGTH:
            cause = f"_atom_site_{name} of site {sites[row]} is {text[:20]}, not a number"
            raise StructureError(f"hydrogens are missing: {cause}" if numbers[row] == 1 else cause)


def _columns(items: Items) -> Items:
    columns = {name: items[tag] for name in _COLUMNS if (tag := f"_atom_site_{name}") in items}
    if not all(name in columns for name in _COLUMNS[:3]):
        if "_atom_site_cartn_x" in items:
            raise StructureError("it has Cartesian coordinates only; save it with fractional ones")
        raise StructureError("it has no atoms: _atom_site_fract_x, _y or _z is missing")
    if len({len(values) for values in columns.values()}) > 1:
        raise StructureError("the CIF is malformed: its atom_site columns differ in length")
    if "dum" in columns.get("calc_flag", ()):  # placeholders, whose coordinates mean nothing
        real = [flag != "dum" for flag in columns["calc_flag"]]
        columns = {name: list(compress(values, real)) for name, values in columns.items()}
    check_site_count(len(columns["fract_x"]))
    return columns
