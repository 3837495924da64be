"""Tell a table's header from the titles above it and the data below it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gnnzoo.formats.registry import has_structure_suffix
from gnnzoo.tables.cells import cell_text, is_missing
from gnnzoo.tables.numbers import is_number

MAX_TITLE_ROWS = 100
ID_NAME = re.compile(
    r"((mp|cif|material|structure|sample|file)[ _-]?)?(id|name)s?"
    r"|(file|path|cif|formula|structure|material|compound|sample)s?",
    re.IGNORECASE,
)
_FORMULA = re.compile(r"([A-Z][a-z]?[\d.]*){2,}")


class FileRow(NamedTuple):
    """The cells of one row, and its line in the file."""

    line: int
    cells: Sequence[object]

    def filled(self) -> list[object]:
        """Return the cells that are not empty."""
        return [cell for cell in self.cells if cell not in ("", None)]

    def has_number(self) -> bool:
        """Return whether any cell is a number."""
        return any(map(is_number, self.cells))


def find_header(rows: Sequence[FileRow]) -> int:
    """Return the index of the table's top row among a file's first non-empty rows."""
    if len(rows) > 1 and not cell_text(rows[0].cells[0]) and cell_text(rows[1].cells[0]) == "0":
        return 0  # pandas leaves its index unnamed, so the header can be as short as a title.
    width = max(len(row.filled()) for row in rows[len(rows) // 2 :])
    candidates = [
        index
        for index, row in enumerate(rows)
        if not _is_comment(row) and len(row.filled()) >= min(2, width)
    ]
    if not candidates:
        return 0
    first = candidates[0]
    if first and _is_commented_header(rows[first - 1], rows[first:]):
        return first - 1
    # A title can have several cells too. It gives way to a row of names right above numbers,
    # if that row is wider or set apart, and nothing above could be a row of the same table.
    for index in candidates[:MAX_TITLE_ROWS]:
        row, above = rows[index], rows[first:index]
        if _has_only_names(row) and index + 1 < len(rows) and rows[index + 1].has_number():
            as_wide = [title for title in above if len(title.filled()) >= len(row.filled())]
            set_apart = row.line - rows[index - 1].line > rows[index + 1].line - row.line
            if not as_wide or (set_apart and not any(title.has_number() for title in as_wide)):
                return index
            break
    # Without numbers to go by, only a usual name tells the header from a title.
    return next((index for index in candidates[:5] if _is_id_header(rows, index)), first)


def starts_with_id_name(row: FileRow) -> bool:
    """Return whether the row begins with a usual name for a column of ids or files."""
    return bool(ID_NAME.fullmatch(cell_text(row.filled()[0]).lstrip("# ")))


def is_data(top: FileRow, below: Sequence[FileRow]) -> bool:
    """Return whether the table's top row is a row of values, so that there is no header."""
    if starts_with_id_name(top):
        return False
    if not _has_only_names(top):
        return True
    ids = [cell_text(row.filled()[0]) for row in below]
    first = cell_text(top.filled()[0])
    return any(_id_pattern(other) == _id_pattern(first) for other in ids if other != first)


def _is_id_header(rows: Sequence[FileRow], index: int) -> bool:
    return starts_with_id_name(rows[index]) and all(map(_has_only_names, rows[:index]))


def _is_comment(row: FileRow) -> bool:
    first, *others = map(cell_text, row.filled())
    # A lone # beside other cells heads a column of row numbers, and #12 is an id.
    return bool(re.match(r"#(?!\d|N/A)", first)) and not (first == "#" and others)


def _is_commented_header(row: FileRow, below: Sequence[FileRow]) -> bool:
    """Return whether the row is a header as `numpy.savetxt` writes it: `# id,gap`."""
    fits = _is_comment(row) and len(row.filled()) >= len(below[0].filled())
    return fits and is_data(below[0], below[1:]) and _has_only_names(row)


def _has_only_names(row: FileRow) -> bool:
    return all(
        isinstance(cell, str)
        and not (is_number(cell) or is_missing(cell) or has_structure_suffix(cell))
        for cell in row.filled()
    )


def _id_pattern(text: str) -> str:
    """Return what similar ids share: `mp-149` and `mp-13`, or `NaCl` and `KBr`."""
    return "a formula" if _FORMULA.fullmatch(text) else re.sub(r"\d+", "0", text)
