"""Units as files and users write them, and the factors between them."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gnnzoo.errors import StructureError

_BOHR, _HARTREE, _JOULE = 0.529177210903, 27.211386245988, 1 / 1.602176634e-19
_PASCAL = _JOULE * 1e-30
# By dimension, as powers of (eV, A, fs, atom): the spellings of each unit, and its size.
_UNITS = {
    (1, 0, 0, 0): {
        "ev electronvolt": 1.0,
        "mev": 1e-3,
        "hartree ha eh e_h": _HARTREE,
        "rydberg ry ryd": _HARTREE / 2,
        "j": _JOULE,
        "kj": 1e3 * _JOULE,
        "cal": 4.184 * _JOULE,
        "kcal": 4184 * _JOULE,
    },
    (0, 1, 0, 0): {
        "a å aa ang angs angstrom ångström angstroem": 1.0,
        "bohr a0 a_0": _BOHR,
        "nm nanometer": 10.0,
        "pm": 0.01,
        "cm": 1e8,
        "m": 1e10,
    },
    (1, -3, 0, 0): {
        "pa pascal": _PASCAL,
        "kpa": 1e3 * _PASCAL,
        "mpa": 1e6 * _PASCAL,
        "gpa": 1e9 * _PASCAL,
        "bar": 1e5 * _PASCAL,
        "kbar kb": 1e8 * _PASCAL,
        "atm": 101325 * _PASCAL,
    },
    (0, 0, 1, 0): {"fs": 1.0, "ps": 1e3, "s": 1e15},
    (0, 0, 0, 1): {"atom at": 1.0},
    (0, 0, 0, 0): {"mol mole": 6.02214076e23},
}
_BY_NAME = {
    name: (size, powers)
    for powers, units in _UNITS.items()
    for names, size in units.items()
    for name in names.split()
}
_ATOMIC = ("au", "a.u.", "a.u", "atomic", "atomic_unit", "atomic_units", "atomic units")
_TERM = re.compile(r"\s*([/*·]?)\s*(?:\(([^()]+)\)|(a_?0|[^\W\d]+))(?:\^|\*\*)?(-?\d)?\s*")
_SUPERSCRIPTS = str.maketrans("⁻¹²³", "-123")
_POSITIONS = ("pos", "position", "positions", "coordinates")
_LENGTHS = ("length", "distance")


class _Unit(NamedTuple):
    size: float
    powers: tuple[int, ...]


def conversion(unit: str, to: str) -> float | None:
    """Return the factor that turns a value in `unit` into one in `to`.

    It is None if either unit is unknown, or if their dimensions differ.
    """
    if unit == to:
        return 1.0
    given, wanted = _parse(unit), _parse(to)
    if wanted and unit.strip().lower() in _ATOMIC and not any(wanted.powers[2:]):
        return _HARTREE ** wanted.powers[0] * _BOHR ** wanted.powers[1] / wanted.size
    return given.size / wanted.size if given and wanted and given.powers == wanted.powers else None


def declared_unit(properties: Mapping[str, Any], *names: str) -> str | None:
    """Return the unit of the first of `names` that has one in `properties`, or None.

    A unit is declared by a key `NAME_unit`, or under NAME in a mapping `units`.
    """
    declared: dict[str, Any] = {}
    for key, value in properties.items():
        key = str(key).lower()
        if key == "units" and isinstance(value, Mapping):
            declared |= {str(name).lower(): unit for name, unit in value.items()}
        elif key.endswith(("_unit", "_units")):
            declared[key.rpartition("_")[0]] = value
    units = (declared.get(name.lower()) for name in names)
    return next((str(unit) for unit in units if unit not in (None, "")), None)


def length_scales(properties: Mapping[str, Any]) -> tuple[float, float]:
    """Return the factors to angstroms of the positions and of the cell, as they are declared."""
    if not any("unit" in str(key).lower() for key in properties):
        return 1.0, 1.0
    # Beside a key `length`, `length_unit` is that value's unit.
    general = [name for name in _LENGTHS if name not in properties]
    unit = declared_unit(properties, *_POSITIONS, *general)
    # Any other bare unit, such as nm, may as well be that of a label.
    if unit is None and str(properties.get("units", properties.get("unit"))).lower() == "bohr":
        unit = "Bohr"
    return _angstroms(unit), _angstroms(declared_unit(properties, "cell", "lattice") or unit)


def _angstroms(unit: str | None) -> float:
    if (factor := conversion(unit or "A", "A")) is None:
        raise StructureError(f"it declares its lengths in {unit!r}, which is no known length unit")
    return factor


@lru_cache(maxsize=256)
def _parse(text: str) -> _Unit | None:
    """Parse a product such as `kcal/mol/Ang`, `eV/Å³`, `Ha Bohr^-1` or `kJ/(mol nm)`."""
    text = text.lower().translate(_SUPERSCRIPTS).replace(" per ", "/").removeprefix("1")
    if not text or len(text) > 100 or _TERM.sub("", text):
        return None
    size, powers = 1.0, np.zeros(4, dtype=int)
    for operator, group, name, exponent in _TERM.findall(text):
        term = _parse(group) if group else _BY_NAME.get(name) or _BY_NAME.get(name.rstrip("s"))
        if term is None:
            return None
        power = int(exponent or 1) * (-1 if operator == "/" else 1)
        size, powers = size * term[0] ** power, powers + power * np.array(term[1])
    return _Unit(size, tuple(powers.tolist()))
