"""Rows with more or fewer cells than the header, where a value could be in the wrong column."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from gnnzoo.data.tables.cells import cell_text
from gnnzoo.data.tables.header import Row
from gnnzoo.errors import GnnzooError


def aligned(path: Path, rows: Iterable[Row], names: list[str], separator: str) -> Iterator[Row]:
    """Rows of a text file at the header's length. A lost or extra separator is refused."""
    width = len(names)
    named = max(index for index, name in enumerate(names) if name) + 1
    first_length = None
    for row in rows:
        length = len(row.cells)
        if length != width and _is_remark(row):
            continue
        first_length = first_length or length
        if length == width:
            yield row
        elif named <= length < width:
            yield Row(row.line, [*row.cells, *[""] * (width - length)])
        elif length == first_length > width and _has_trailing_separator(row, width, separator):
            yield Row(row.line, row.cells[:width])
        else:
            raise _ragged(path, row, width, separator)
        if first_length > width and length != first_length:
            raise GnnzooError(
                f"{path.name}, line {row.line}: {length} cells, where the rows above have "
                f"{first_length} and the header has {width}. Give every row {width} cells"
            )


def _is_remark(row: Row) -> bool:
    first = cell_text(row.cells[0])
    return first.startswith("# ") or (first.startswith("#") and len(row.cells) == 1)


def _has_trailing_separator(row: Row, width: int, separator: str) -> bool:
    # `a,1,5,` under `id,gap,note` may be a decimal comma beside an empty note.
    could_be_split = separator == "," and any(
        str(left).lstrip("+-").isdigit() and str(right).isdigit()
        for left, right in pairwise(row.cells)
    )
    return not any(row.cells[width:]) and not could_be_split


def _ragged(path: Path, row: Row, width: int, separator: str) -> GnnzooError:
    name = {",": "comma", ";": "semicolon", "\t": "tab"}.get(separator, repr(separator))
    fix = (
        f"Put double quotes around a value that contains a {name}"
        if len(row.cells) > width
        else f"Keep the {name} of each empty cell, or delete the line if it is not data"
    )
    count = f"{len(row.cells)} cell{'s' * (len(row.cells) != 1)}"
    return GnnzooError(f"{path.name}, line {row.line}: {count} where the table has {width}. {fix}")
