"""A column's cells as numbers. The decimal mark is decided for the column as a whole."""

import datetime
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Real

import numpy as np

from gnnzoo.errors import GnnzooError
from gnnzoo.tables.cells import UncomputedFormula, cell_text, is_missing

_MARK_NAMES = {".": "point", ",": "comma"}
# Minus signs, and the spaces and apostrophes that separate thousands.
_PLAIN_SIGNS = str.maketrans("\u2212\u2013\u2010\u2011\u00a0\u202f\u2009\u2019'", "----     ")
_PATTERNS = {  # of a number, by its decimal mark
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?P<thousands>[ {other}])\d{{3}}(?:(?P=thousands)\d{{3}})*)"
        rf"(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, other in ((".", ","), (",", "."))
}
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}", re.ASCII)  # such as 1,234
_PLAIN = re.compile(r"-?\d{1,99}(?:\.\d*)?(?:[eE][+-]?\d\d?)?", re.ASCII)  # and finite


def is_plain(cells: Sequence[object]) -> bool:
    """Return whether all cells are numbers as programs write them, so `float` can read them."""
    texts = [cell for cell in cells if isinstance(cell, str) and _PLAIN.fullmatch(cell)]
    shows_its_mark = any("." in text and not _AMBIGUOUS.fullmatch(text) for text in texts)
    return len(texts) == len(cells) and shows_its_mark


def plain_text(cell: str) -> str:
    """Return a cell's text with an ASCII minus, and spaces for any marks between thousands."""
    text = cell_text(cell)
    return text if text.isascii() and "'" not in text else text.translate(_PLAIN_SIGNS)


def is_number(cell: object) -> bool:
    """Return whether the cell is a number under either decimal mark."""
    if isinstance(cell, str):
        return any(pattern.fullmatch(plain_text(cell)) for pattern in _PATTERNS.values())
    return isinstance(cell, Real | Decimal) and not isinstance(cell, bool)


class Notation:
    """What some cells reveal of the way their numbers are written."""

    def __init__(self, cells: Iterable[object]) -> None:
        self.decimal_marks: Counter[str] = Counter()
        self.thousands_marks: set[str] = set()
        self.has_whole_numbers = False
        # For each mark, the first row such as 1,234, which either notation could have written.
        self.ambiguous_rows: dict[str, int] = {}
        for row, cell in enumerate(cells):
            if isinstance(cell, str):
                self._observe(row, plain_text(cell))

    def _observe(self, row: int, text: str) -> None:
        if ambiguous := _AMBIGUOUS.fullmatch(text):
            self.ambiguous_rows.setdefault(ambiguous[1], row)
        elif "." not in text and "," not in text:
            self.has_whole_numbers = self.has_whole_numbers or text.lstrip("+-").isdigit()
        else:
            for mark, pattern in _PATTERNS.items():
                if number := pattern.fullmatch(text):
                    self.decimal_marks[mark] += 1
                    if number["thousands"]:
                        self.thousands_marks.add(number["thousands"])
                    break

    def commonest_mark(self) -> str | None:
        """Return the decimal mark that most cells show, or None if none shows one."""
        return max(".,", key=self.decimal_marks.__getitem__) if self.decimal_marks else None

    def undecided_row(self, decimal: str | None) -> int | None:
        """Return a row that could be out by a factor of 1,000 if the mark is `decimal`, or None."""
        for mark, row in self.ambiguous_rows.items():
            # A lone 1,234 among 0.5 and 2.25 may be a slip, so thousands need proof of their own.
            if (mark == decimal) == (mark in self.thousands_marks):
                return row
        return None


def read_number(cell: object, decimal: str) -> float:
    """Return the cell's value under the decimal mark `decimal`, or NaN if it is missing.

    Raises:
        GnnzooError: If the cell holds anything but a finite number. The message says what.
    """
    if isinstance(cell, np.ndarray | np.generic) and cell.ndim == 0:
        cell = cell.item()
    if isinstance(cell, str) and (number := _PATTERNS[decimal].fullmatch(plain_text(cell))):
        value = float(number[0].replace(number["thousands"] or " ", "").replace(decimal, "."))
    elif is_missing(cell):
        return math.nan
    elif isinstance(cell, Real | Decimal) and not isinstance(cell, bool):
        value = float(cell)
    else:
        raise GnnzooError(_why_no_number(cell, decimal))
    if math.isinf(value):
        raise GnnzooError(f"{cell_text(cell)!r} is not a finite number")
    return value


def _why_no_number(cell: object, decimal: str) -> str:
    if isinstance(cell, UncomputedFormula):
        return f"the formula {cell} has no stored value; open the file in a spreadsheet and save it"
    if isinstance(cell, datetime.date | datetime.time | datetime.timedelta):
        return f"{cell_text(cell)} is a date or time, not a number"
    if not isinstance(cell, str | bool):
        kind = "list" if isinstance(cell, Sequence | np.ndarray) else type(cell).__name__
        return f"the cell holds a {kind}, not one number"
    text = cell_text(cell)
    shown = repr(text if len(text) <= 40 else f"{text[:40]}...")
    if is_number(cell):
        return f"{shown} does not fit the column, whose decimal mark is a {_MARK_NAMES[decimal]}"
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return f"{shown} is not a finite number"
    if re.fullmatch(r"#[A-Z/0]+[!?]", text):
        return f"{shown} is a spreadsheet error"
    return f"{shown} is not a number"
