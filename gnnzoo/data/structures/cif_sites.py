"""The rows of a CIF's atom_site loop, before symmetry is applied."""

from collections.abc import Collection
from itertools import compress
from typing import NamedTuple

import numpy as np
from gemmi.cif import as_number, as_string

from gnnzoo.data.structures.cif_blocks import Items
from gnnzoo.data.structures.limits import MAX_LENGTH, check_site_count
from gnnzoo.data.structures.symbols import (
    HYDROGEN_GROUP,
    element_of,
    elements_of_labels,
    isotope_notes,
)
from gnnzoo.errors import StructureError

_COLUMNS = (
    *("fract_x", "fract_y", "fract_z", "occupancy"),
    *("label", "type_symbol", "calc_flag", "attached_hydrogens"),
)


class Rows(NamedTuple):
    numbers: np.ndarray  # [rows]
    fractional: np.ndarray  # [rows, 3]
    shares: np.ndarray  # [rows]
    notes: tuple[str, ...]
    bare_group: str  # a site that is said to carry hydrogens, in a file that places none


def read_rows(items: Items, expected: Collection[int]) -> Rows:
    """`expected` are the elements of the file's formula, which settle doubtful labels."""
    columns = _columns(items)
    count = len(columns["fract_x"])
    labels = [as_string(label) for label in columns.get("label", ["?"] * count)]
    symbols = [as_string(symbol) for symbol in columns.get("type_symbol", ["?"] * count)]
    untyped = [label for label, symbol in zip(labels, symbols, strict=True) if not symbol]
    from_labels = iter(elements_of_labels(untyped, expected))
    numbers = [element_of(symbol) if symbol else next(from_labels) for symbol in symbols]
    names = [symbol or label for symbol, label in zip(symbols, labels, strict=True)]

    columns["occupancy"] = [
        "1" if text in ("?", ".") else text for text in columns.get("occupancy", ["1"] * count)
    ]
    values = np.array([[as_number(text) for text in columns[name]] for name in _COLUMNS[:4]])
    for column, row in zip(*np.nonzero(~(np.abs(values) < MAX_LENGTH)), strict=True):
        text = columns[_COLUMNS[column]][row]  # it may be in quotes
        values[column, row] = as_number(as_string(text))
        if not abs(values[column, row]) < MAX_LENGTH:
            site = labels[row] or names[row]
            cause = f"_atom_site_{_COLUMNS[column]} of site {site} is {text[:20]}, not a number"
            raise StructureError("hydrogens are missing: " * (numbers[row] == 1) + cause)

    bare_group = ""
    if 1 not in numbers:
        attached = columns.get("attached_hydrogens", ["0"] * count)
        for name, label, hydrogens, number in zip(names, labels, attached, numbers, strict=True):
            if as_number(hydrogens) > 0 or (6 <= number <= 8 and HYDROGEN_GROUP.match(name)):
                bare_group = label or name
    return Rows(np.array(numbers), values[:3].T, values[3], isotope_notes(names), bare_group)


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
