"""Stored masses and velocities, as the columns `masses` and `momenta` in ASE's units."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gnnzoo.elements import element_property
from gnnzoo.errors import StructureError
from gnnzoo.structures.symbols import letters
from gnnzoo.structures.units import conversion, declared_unit

ASE_TIME = 10.180505710759414  # fs; with it, momenta are in the root of eV times amu
STANDARD_MASSES = element_property("mass")
_ISOTOPES = {"D": 2.014102, "T": 3.016049}


def isotope_masses(symbols: Sequence[str], numbers: np.ndarray) -> dict[str, np.ndarray]:
    """The column `masses` if a symbol is D or T, and otherwise no column."""
    heavy = {symbol for symbol in set(symbols) if letters(symbol) in _ISOTOPES}
    if not heavy:
        return {}
    pairs = zip(symbols, _standard(numbers), strict=True)
    return {"masses": np.array([_ISOTOPES.get(letters(name), mass) for name, mass in pairs])}


def motion_columns(
    numbers: np.ndarray,
    arrays: Mapping[str, np.ndarray],
    info: Mapping[str, Any],
    velocity_names: Sequence[str] = ("velo", "vel"),
) -> dict[str, np.ndarray]:
    """`masses` from a column `mass`, and `momenta` from velocities, by default in A/fs."""
    columns = {}
    masses = arrays.get("masses", arrays.get("mass"))
    if masses is None or not _holds_numbers(masses, ()):
        masses = None
    elif "masses" not in arrays:
        # QUIP writes masses in eV fs^2/A^2, which makes them 103.6 times their amu.
        in_quip_units = (masses > 50 * _standard(numbers)).all()
        columns["masses"] = masses = masses / ASE_TIME**2 if in_quip_units else masses

    name = next((name for name in velocity_names if name in arrays), None)
    if name and "momenta" not in arrays and _holds_numbers(arrays[name], (3,)):
        unit = declared_unit(info, name, "velocity", "velocities") or "A/fs"
        if (factor := conversion(unit, "A/fs")) is None:
            raise StructureError(f"it declares its velocities in {unit!r}, which is no known unit")
        masses = _standard(numbers) if masses is None else masses
        columns["momenta"] = masses[:, None] * arrays[name] * factor * ASE_TIME
    return columns


def _standard(numbers: np.ndarray) -> np.ndarray:
    return STANDARD_MASSES.take(numbers, mode="clip")  # a dummy atom is refused later, by name


def _holds_numbers(column: np.ndarray, shape: tuple[int, ...]) -> bool:
    return column.dtype.kind in "if" and column.shape[1:] == shape
