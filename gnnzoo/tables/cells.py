"""What one cell holds: its text, and whether it stands for a missing value."""

import datetime
import unicodedata
from dataclasses import dataclass

import numpy as np

from gnnzoo.tables.writing import unescape_formula

_MISSING_WORDS = frozenset(
    {"", "n/a", "n.a.", "nan", "-nan", "none", "null", "#n/a", "#na", "<na>", "missing", "?"}
    | {"-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "\N{MINUS SIGN}"}
)


@dataclass(frozen=True)
class UncomputedFormula:
    """A spreadsheet formula that was saved without its result."""

    formula: str

    def __str__(self) -> str:
        return self.formula


def is_missing(cell: object) -> bool:
    """Return whether a cell says "no value". Not for ids or formulas, where `NaN` can be meant."""
    if isinstance(cell, str):
        word = cell.strip()
        return word in ("NA", "na") or word.lower() in _MISSING_WORDS  # Na is sodium.
    if isinstance(cell, float | np.floating):
        return bool(cell != cell)
    # pandas' two markers go by name, which saves importing it.
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def to_nfc(text: str) -> str:
    """Return text in Unicode's form NFC: `é` is one character, though macOS writes it as two."""
    return unicodedata.normalize("NFC", text)


def cell_text(cell: object) -> str:
    """Return the cell as a spreadsheet shows it: 7.0 is "7", and an empty cell is ""."""
    if isinstance(cell, str):
        return to_nfc(unescape_formula(cell.strip()))
    if is_missing(cell):
        return ""
    if isinstance(cell, float | np.floating):
        return str(cell).removesuffix(".0")
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell)
