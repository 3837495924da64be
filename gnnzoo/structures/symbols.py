"""Elements from the names that files give to atoms."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from gnnzoo.elements import ATOMIC_NUMBERS
from gnnzoo.errors import StructureError

NUMBERS = {**ATOMIC_NUMBERS, "D": 1, "T": 1}
ISOTOPE_NOTE = "deuterium or tritium is read as hydrogen"
# One site that stands for a whole group: water, hydroxide, ammonium, methyl.
HYDROGEN_GROUP = re.compile(r"O-?[HD](?![a-z])|[HD][23]O|NH|ND[234]|CH[234]|(?i:wat|ow)")

_LETTERS = re.compile(r"[A-Za-z]*")
_HEAVIEST_LABEL = 99  # past einsteinium no crystal is known: NO1 and Nh1 are nitrogen
# In capitals these are also common names of light atoms, as in CA for an alpha carbon.
_TWO_READINGS = {"CA", "CD", "CE", "CO", "HE", "HF", "HG", "HO", "ND", "NE", "OS"}


def letters(name: str) -> str:
    return name[: _LETTERS.match(name).end()]  # type: ignore[union-attr]


@lru_cache(maxsize=4096)
def element_of(symbol: str) -> int:
    """The atomic number of `Fe`, `FE`, `Fe3+`, `Na_pv` or `D`."""
    if HYDROGEN_GROUP.match(symbol) and symbol.upper() != "OW":
        raise StructureError(f"hydrogens are missing: {symbol!r} is a group, not one atom")
    name = letters(symbol).capitalize()
    number = NUMBERS.get({"Ow": "O", "Hw": "H"}.get(name, name))
    if number is None:
        raise StructureError(f"{symbol[:20]!r} is not an element")
    return number


def isotope_notes(symbols: Collection[str]) -> tuple[str, ...]:
    return (ISOTOPE_NOTE,) if any(letters(name) in ("D", "T") for name in set(symbols)) else ()


def elements_of_labels(labels: Sequence[str], expected: Collection[int]) -> list[int]:
    """Atomic numbers from free labels such as `C12A`; `expected` are those of the formula."""
    stems = {letters(label) for label in labels}
    return [_element_of_label(label, stems, expected) for label in labels]


def _element_of_label(label: str, stems: Collection[str], expected: Collection[int]) -> int:
    if HYDROGEN_GROUP.match(label):
        if label.startswith("ND") and NUMBERS["Nd"] in expected:
            return NUMBERS["Nd"]
        return NUMBERS[label[0] if label[0] in "NC" else "O"]
    stem = letters(label)
    # A label T1 names a tetrahedral site, not tritium.
    names = [name for name in (stem[:2].capitalize(), stem[:1].upper()) if name != "T"]
    readings = [NUMBERS[name] for name in names if NUMBERS.get(name, 999) <= _HEAVIEST_LABEL]
    if not readings:
        raise StructureError(f"the site label {label[:20]!r} names no element")
    if in_formula := [number for number in readings if number in expected]:
        return in_formula[0]
    if stem[:2] in _TWO_READINGS and stem[0] in stems:
        raise StructureError(
            f"the site label {label!r} may mean {names[0]} or {names[1]}; "
            "add _atom_site_type_symbol or _chemical_formula_sum"
        )
    return readings[0]
