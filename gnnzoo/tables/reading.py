"""Read a table from a file into named columns, without ever moving a value to another column.

`delimited` and `workbook` give the file's rows, and `header` finds the one that names the columns.
"""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from pathlib import Path

from gnnzoo.errors import GnnzooError
from gnnzoo.formats.registry import (
    FORMATS,
    format_by_content,
    has_structure_suffix,
    is_structure_file,
)
from gnnzoo.progress import log
from gnnzoo.tables.cells import cell_text, is_missing
from gnnzoo.tables.delimited import open_delimited
from gnnzoo.tables.header import MAX_TITLE_ROWS, FileRow, find_header, is_data, starts_with_id_name
from gnnzoo.tables.numbers import is_number
from gnnzoo.tables.table import Table, normalized_name

_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_TEXT_TABLE = re.compile(r"\.(csv|tsv|tab|txt)(\.gz)?$")


def is_table_file(path: Path) -> bool:
    """Return whether a file's name is a table's, even of a kind that `read_table` refuses."""
    name = path.name.lower()
    if name.endswith(_WORKBOOKS + _OTHER_SPREADSHEETS):
        return True
    # Editors add .txt: a.cif.txt and POSCAR.txt are structures, but my_poscars.txt is a table.
    words = tuple(word.lower() for known in FORMATS.values() for word in known.words)
    is_structure = has_structure_suffix(name) or (
        name.startswith(words) and is_structure_file(name)
    )
    if is_structure or not _TEXT_TABLE.search(name):
        return False
    return ".txt" not in name or not format_by_content(path)  # GPAW's output is a .txt


def read_table(path: Path) -> Table:
    """Read a CSV, TSV or xlsx file. Raises a `GnnzooError` where it could mean two things."""
    suffix = path.suffix.lower()
    if suffix in _OTHER_SPREADSHEETS:
        raise GnnzooError(f"{path.name}: {suffix} files are not read. Save it as .xlsx or CSV")
    try:
        if suffix in _WORKBOOKS:
            # openpyxl is slow to import, and most tables do without it.
            from gnnzoo.tables.workbook import read_workbook

            return _build_table(path, iter(read_workbook(path)), None)
        with open_delimited(path) as (rows, separator):
            return _build_table(path, rows, separator)
    except OSError as error:
        raise GnnzooError(f"cannot read {path}: {error.strerror or error}") from None


def _build_table(path: Path, rows: Iterator[FileRow], separator: str | None) -> Table:
    """Return the table in a file's non-empty `rows`. `separator` is None for a workbook."""
    head = list(islice(rows, 3 * MAX_TITLE_ROWS))
    if not head:
        raise GnnzooError(f"{path.name} is empty")
    start = find_header(head)
    top, below = head[start], head[start + 1 :]
    units = {}
    if _has_no_header(path, top, below):
        names = _cgcnn_names(len(top.cells), head[start:])
        below = [row for row in head[:start] if _is_lone_id(row)] + head[start:]
    elif is_data(top, below):
        shown = ", ".join(map(cell_text, top.filled()[:3]))
        raise GnnzooError(
            f"{path.name} has no header: line {top.line} holds values ({shown}). "
            "Add a first row that names the columns, such as id and gap"
        )
    else:
        names = [" ".join(cell_text(cell).split()) for cell in top.cells]
        names[0] = names[0].lstrip("# ") or names[0]
        if _starts_with_units(top, below):
            log.info("%s: line %d holds units, not values", path.name, below[0].line)
            cells = zip(names, below.pop(0).cells, strict=False)
            units = {name: _bare_unit(cell) for name, cell in cells if not is_missing(cell)}

    columns: list[list[object]] = [[] for _ in names]
    lines = array("q")
    body = _without_repeated_headers(path, chain(below, rows), names)
    for row in body if separator is None else _aligned(path, body, names, separator):
        lines.append(row.line)
        for column, cell in zip(columns, row.cells, strict=True):
            column.append(cell)
    if not lines:
        raise GnnzooError(f"{path.name} has no rows below its header on line {top.line}")
    if _is_summary(row):
        raise GnnzooError(
            f"{path.name}, line {row.line}: {row.filled()[0]!r} sums up the rows above. Delete it"
        )
    return Table(path.name, _by_name(path, names, columns), lines, separator, units)


def _has_no_header(path: Path, top: FileRow, below: Sequence[FileRow]) -> bool:
    """Return whether this is a peer's table of ids and targets, which needs no header.

    CGCNN's `id_prop.csv` is taken to have none unless it shows one.
    """
    if path.name.lower().startswith("targets."):  # MatDeepLearn's
        return is_data(top, below)
    if not path.name.lower().startswith("id_prop."):
        return False
    first, *targets = top.filled()
    if any(is_number(cell) or is_missing(cell) for cell in targets):
        return True
    if starts_with_id_name(top):
        return False
    heads_numbers = any(is_number(cell) for row in below for cell in row.filled()[1:])
    has_structure = f"{cell_text(first)}.cif" in {file.name for file in path.parent.iterdir()}
    return has_structure or is_data(top, below) or not heads_numbers


def _cgcnn_names(width: int, rows: Sequence[FileRow]) -> list[str]:
    """Return the column names of a table without a header: `id`, then its targets."""
    used = sorted(
        {i for row in rows for i, cell in enumerate(row.cells[:width]) if cell_text(cell)}
    )
    count = max(1, used[-1] - used[0]) if width > used[0] + 1 else 0
    targets = ["target"] if count == 1 else [f"target_{k + 1}" for k in range(count)]
    names = [""] * used[0] + ["id", *targets]
    return names + [""] * (width - len(names))


def _is_lone_id(row: FileRow) -> bool:
    """Return whether the row is an id with an empty target: one word, unlike a title."""
    return bool(re.fullmatch(r"[^#\s]\S*", cell_text(row.filled()[0])))


def _starts_with_units(header: FileRow, below: Sequence[FileRow]) -> bool:
    """Return whether the first row has no id, and words only above columns of numbers."""
    if len(below) < 2 or below[0].has_number():
        return False
    words = {index for index, cell in enumerate(below[0].cells) if cell_text(cell)}
    numeric = {i for row in below[1:] for i, cell in enumerate(row.cells) if is_number(cell)}
    return bool(words) and words <= numeric and header.cells.index(header.filled()[0]) not in words


def _bare_unit(cell: object) -> str:
    return re.sub(r"^[(\[](.*)[)\]]$", r"\1", cell_text(cell))


def _is_summary(last: FileRow) -> bool:
    label, *others = map(cell_text, last.filled())
    is_label = label.lower().rstrip(":") in ("total", "grand total", "sum", "average", "mean")
    return is_label and bool(others) and all(map(is_number, others))


def _without_repeated_headers(
    path: Path, rows: Iterable[FileRow], names: list[str]
) -> Iterator[FileRow]:
    header = [normalized_name(name) for name in names if name]
    for row in rows:
        first = row.cells[0] or row.filled()[0]
        if isinstance(first, str) and normalized_name(first.lstrip("\ufeff# ")) in header:
            again = [
                normalized_name(cell_text(cell).lstrip("\ufeff# ") or "#") for cell in row.filled()
            ]
            if again == header:
                continue
            if not row.has_number() and len(set(again) & set(header)) > 1:
                raise GnnzooError(
                    f"{path.name}, line {row.line}: a second header has other columns or another "
                    "order than the first. Put all rows under one header"
                )
        yield row


def _by_name(path: Path, names: list[str], columns: list[list[object]]) -> dict[str, list[object]]:
    named: dict[str, list[object]] = {}
    for position, (name, column) in enumerate(zip(names, columns, strict=True), start=1):
        if not name and all(cell in ("", None) for cell in column):
            continue
        if named.setdefault(name or f"column {position}", column) != column:
            raise GnnzooError(f"{path.name}: two different columns are named {name!r}. Rename one")
    return named


def _aligned(
    path: Path, rows: Iterable[FileRow], names: list[str], separator: str
) -> Iterator[FileRow]:
    """Yield a text file's rows at the header's length. A lost or extra separator is refused."""
    width = len(names)
    named = max(index for index, name in enumerate(names) if name) + 1
    first_length = None
    for row in rows:
        length = len(row.cells)
        if length != width and _is_comment_line(row):
            continue
        first_length = first_length or length
        if length == width:
            yield row
        elif named <= length < width:
            yield FileRow(row.line, [*row.cells, *[""] * (width - length)])
        elif length == first_length > width and _has_trailing_separator(row, width, separator):
            yield FileRow(row.line, row.cells[:width])
        else:
            raise _ragged(path, row, width, separator)
        if first_length > width and length != first_length:
            raise GnnzooError(
                f"{path.name}, line {row.line}: {length} cells, where the rows above have "
                f"{first_length} and the header has {width}. Give every row {width} cells"
            )


def _is_comment_line(row: FileRow) -> bool:
    first = cell_text(row.cells[0])
    return first.startswith("# ") or (first.startswith("#") and len(row.cells) == 1)


def _has_trailing_separator(row: FileRow, width: int, separator: str) -> bool:
    # `a,1,5,` under `id,gap,note` may be a decimal comma beside an empty note.
    could_be_split = separator == "," and any(
        str(left).lstrip("+-").isdigit() and str(right).isdigit()
        for left, right in pairwise(row.cells)
    )
    return not any(row.cells[width:]) and not could_be_split


def _ragged(path: Path, row: FileRow, width: int, separator: str) -> GnnzooError:
    name = {",": "comma", ";": "semicolon", "\t": "tab"}.get(separator, repr(separator))
    fix = (
        f"Put double quotes around a value that contains a {name}"
        if len(row.cells) > width
        else f"Keep the {name} of each empty cell, or delete the line if it is not data"
    )
    count = "1 cell" if len(row.cells) == 1 else f"{len(row.cells)} cells"
    return GnnzooError(f"{path.name}, line {row.line}: {count} where the table has {width}. {fix}")
