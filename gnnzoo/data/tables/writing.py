"""Keeps a user's text from being run as a formula when a spreadsheet opens our CSV."""

import re

# Text that already has apostrophes before such a sign gains one more, so that undoing is exact.
_FORMULA_START = re.compile(r"'*[=+\-@\t\r]")


def as_text_cell(text: str) -> str:
    """`text`, with a leading apostrophe if it begins like a formula."""
    return f"'{text}" if _FORMULA_START.match(text) else text


def from_text_cell(cell: str) -> str:
    """The inverse of `as_text_cell`."""
    return cell[1:] if cell.startswith("'") and _FORMULA_START.match(cell) else cell
