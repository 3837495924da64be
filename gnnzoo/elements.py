"""The packaged element table, which `scripts/make_element_table.py` generates."""

import csv
import math
from collections.abc import Mapping
from importlib.resources import files

import numpy as np

_ROWS = list(csv.DictReader(files("gnnzoo").joinpath("elements.csv").read_text().splitlines()))

SYMBOLS = ("X", *(row["symbol"] for row in _ROWS))  # indexed by atomic number
ATOMIC_NUMBERS = {symbol: number for number, symbol in enumerate(SYMBOLS) if number}
BLOCKS = ("", *(row["block"] for row in _ROWS))
OXIDATION_STATES = ((), *(tuple(map(int, row["oxidation_states"].split())) for row in _ROWS))
# An element whose electronegativity is unknown comes last in a formula.
_ELECTRONEGATIVITY = np.nan_to_num(
    [math.nan, *(float(row["electronegativity"]) for row in _ROWS)], nan=math.inf
)


def element_property(name: str) -> np.ndarray:
    """Return a numeric column of the table by atomic number: [119], and NaN where unknown."""
    return np.array([math.nan, *(float(row[name]) for row in _ROWS)])


def format_formula(amounts: Mapping[int, float], decimals: int = 4) -> str:
    """Return amounts by atomic number as a formula, `Na4 Cl4`, in order of electronegativity."""
    order = sorted(amounts, key=lambda number: (_ELECTRONEGATIVITY[number], SYMBOLS[number]))
    return " ".join(f"{SYMBOLS[number]}{round(amounts[number], decimals):.10g}" for number in order)
