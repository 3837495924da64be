"""Elements and isotopes from the names that files give to atoms."""

import re
import string
from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np

from gnnzoo.elements import ATOMIC_NUMBERS, element_property
from gnnzoo.errors import StructureError

NUMBERS = {**ATOMIC_NUMBERS, "D": 1, "T": 1}
ISOTOPE_NOTE = "deuterium or tritium is read as hydrogen"
# One site that stands for a whole group: water, hydroxide, ammonium, methyl.
HYDROGEN_GROUP = re.compile(r"O-?[HD](?![a-z])|[HD][23]O|NH|ND[234]|CH[234]|(?i:wat|ow)")

_MASSES = element_property("mass")
_ISOTOPE_MASSES = {"D": 2.014102, "T": 3.016049}
_NATURAL = np.array([*range(1, 84), 90, 92])  # heavier elements share their weights
_HEAVIEST_LABEL = 99  # past einsteinium no crystal is known: NO1 and Nh1 are nitrogen
# In capitals these are also common names of light atoms, as in CA for an alpha carbon.
_AMBIGUOUS = {"CA", "CD", "CE", "CO", "HE", "HF", "HG", "HO", "ND", "NE", "OS"}


def letters(name: str) -> str:
    """Return the letters that `name` begins with: `Fe` for `Fe3+`."""
    return name[: len(name) - len(name.lstrip(string.ascii_letters))]


@lru_cache(maxsize=4096)
def element_of(symbol: str) -> int:
    """Return the atomic number of a symbol such as `Fe`, `FE`, `Fe3+`, `Na_pv` or `D`."""
    if HYDROGEN_GROUP.match(symbol) and symbol.upper() != "OW":
        raise StructureError(f"hydrogens are missing: {symbol!r} is a group, not one atom")
    name = letters(symbol).capitalize()
    number = NUMBERS.get({"Ow": "O", "Hw": "H"}.get(name, name))
    if number is None:
        raise StructureError(f"{symbol[:20]!r} is not an element")
    return number


def isotope_notes(symbols: Collection[str]) -> tuple[str, ...]:
    """Return the note for the user if a symbol is D or T, and otherwise no note."""
    return (ISOTOPE_NOTE,) if any(letters(name) in ("D", "T") for name in set(symbols)) else ()


def isotope_masses(symbols: Sequence[str], numbers: np.ndarray) -> dict[str, np.ndarray]:
    """Return the site property `masses` if a symbol is D or T, and otherwise no property."""
    heavy = {symbol for symbol in set(symbols) if letters(symbol) in _ISOTOPE_MASSES}
    if not heavy:
        return {}
    pairs = zip(symbols, standard_masses(numbers), strict=True)
    return {"masses": np.array([_ISOTOPE_MASSES.get(letters(name), mass) for name, mass in pairs])}


def standard_masses(numbers: np.ndarray) -> np.ndarray:
    """Return the standard atomic weights, in amu, of these atomic numbers."""
    return _MASSES.take(numbers, mode="clip")  # a dummy atom is refused later, by name


@lru_cache(maxsize=256)
def element_of_mass(mass: float) -> int | None:
    """Return the one element whose standard atomic weight is `mass`, in amu, or None.

    The nearest weight is not enough: a united CH2 weighs 14.027, and nitrogen 14.007.
    """
    from ase.data import atomic_masses, atomic_masses_legacy

    if abs(mass - _ISOTOPE_MASSES["D"]) < 0.005:
        return 1
    # The standard weights have been revised over the years, and files have any of them.
    weights = np.array([x[_NATURAL] for x in (_MASSES, atomic_masses, atomic_masses_legacy)])
    fits = (np.abs(weights - mass) <= max(0.005, 2e-4 * mass)).any(axis=0)
    return int(_NATURAL[fits][0]) if fits.sum() == 1 else None


@lru_cache(maxsize=4096)
def element_of_atom_name(name: str) -> int:
    """Return the atomic number of a force field's name for an atom, if it has only one reading.

    `OW`, `1HB`, `ZN` and `Cl2` have one. `CA` may be calcium or an alpha carbon, and is refused.
    """
    stem = letters(name.lstrip(string.digits))
    spellings = [stem] if stem.istitle() else [stem[:1].upper(), stem[:2].capitalize()]
    readings = [
        x for x in dict.fromkeys(spellings) if ATOMIC_NUMBERS.get(x, 999) <= _HEAVIEST_LABEL
    ]
    if len(readings) != 1:
        meaning = f"may mean {' or '.join(readings)}" if readings else "names no element"
        raise StructureError(f"the atom name {name[:20]!r} {meaning}; write the elements' symbols")
    return ATOMIC_NUMBERS[readings[0]]


def elements_of_labels(labels: Sequence[str], expected: Collection[int]) -> list[int]:
    """Return the atomic numbers of free labels such as `C12A`.

    `expected` holds the elements of the file's formula, which decide a label such as `CA1`.
    """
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
    if stem[:2] in _AMBIGUOUS and stem[0] in stems:
        raise StructureError(
            f"the site label {label!r} may mean {names[0]} or {names[1]}; "
            "add _atom_site_type_symbol or _chemical_formula_sum"
        )
    return readings[0]
