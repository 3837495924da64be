"""The rows of the one sheet in an xlsx workbook that holds a table."""

import re
import warnings
import zipfile
import zlib
from contextlib import closing
from pathlib import Path
from typing import Any

import openpyxl

from gnnzoo.errors import GnnzooError
from gnnzoo.progress import log
from gnnzoo.tables.cells import UncomputedFormula
from gnnzoo.tables.header import FileRow

MAX_UNPACKED_BYTES = 500_000_000
_ERRORS_OF_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    SyntaxError,
    TypeError,
    ValueError,
)

_Sheet = dict[int, list[object]]  # Non-empty rows by their number.


def read_workbook(path: Path) -> list[FileRow]:
    """Return the non-empty rows of the sheet that holds the table, all of one length."""
    try:
        with warnings.catch_warnings():
            # openpyxl warns of styles and extensions that it would drop on saving.
            warnings.filterwarnings("ignore", module="openpyxl")
            sheet = _read_sheet(path)
    except GnnzooError:
        raise
    except _ERRORS_OF_DAMAGE as error:
        raise GnnzooError(
            f"{path.name} is damaged, has a password, or is not an xlsx workbook ({error}). "
            "Save it again as .xlsx or CSV"
        ) from None
    width = max(map(len, sheet.values()), default=0)
    return [FileRow(line, cells + [None] * (width - len(cells))) for line, cells in sheet.items()]


def _read_sheet(path: Path) -> _Sheet:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise GnnzooError(
                f"{path.name} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**6} MB. "
                "Save it as CSV"
            )
        never_computed = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    with closing(openpyxl.load_workbook(path, read_only=True)) as book:
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        sheets = {sheet.title: rows for sheet in visible if (rows := _cells(sheet))}
    if not sheets:
        return {}
    title = _choose_sheet(path, sheets)
    _fill_in_results(path, title, sheets[title], never_computed)
    return sheets[title]


def _choose_sheet(path: Path, sheets: dict[str, _Sheet]) -> str:
    if len(sheets) == 1:
        return next(iter(sheets))
    # A sheet of notes has one cell a row.
    tables = [
        title
        for title, rows in sheets.items()
        if sum(len(cells) - cells.count(None) > 1 for cells in rows.values()) > 1
    ]
    if len(tables) != 1:
        raise GnnzooError(
            f"{path.name} has data on several sheets ({', '.join(tables or sheets)}). "
            "Hide or delete the others, or save the one you mean as CSV"
        )
    log.info("%s: reading sheet %r, the only one with several columns", path.name, tables[0])
    return tables[0]


def _cells(sheet: Any) -> _Sheet:
    sheet.reset_dimensions()  # Some programs store a wrong size, which would cut off rows.
    rows = {}
    for line, row in enumerate(sheet.iter_rows(), start=1):
        cells = [_value(cell) for cell in row]
        while cells and cells[-1] is None:
            cells.pop()
        if cells:
            rows[line] = cells
    return rows


def _value(cell: Any) -> object:
    value = cell.value
    if cell.data_type == "f":
        return UncomputedFormula(str(getattr(value, "text", value)))
    if isinstance(value, str):
        return value.strip() or None
    if type(value) in (int, float) and value % 1 == 0 and re.fullmatch("00+", cell.number_format):
        return f"{int(value):0{len(cell.number_format)}d}"
    return value


def _fill_in_results(path: Path, title: str, rows: _Sheet, never_computed: bool) -> None:
    """Replace each formula in `rows` by its stored result, where it has one.

    openpyxl gives either formulas or results, and it takes both to tell a lost result from a blank.
    """
    formulas = {
        (line, column)
        for line, cells in rows.items()
        for column, cell in enumerate(cells)
        if isinstance(cell, UncomputedFormula)
    }
    if not formulas:
        return
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        book[title].reset_dimensions()
        results = {
            (line, column): _value(cell)
            for line, row in enumerate(book[title].iter_rows(), start=1)
            for column, cell in enumerate(row)
            # A result of "" has no value but the type "str".
            if (line, column) in formulas and (cell.value is not None or cell.data_type == "str")
        }
    if never_computed and all(result == 0 for result in results.values()):
        return  # XlsxWriter, which pandas uses, stores 0 in place of every result.
    for (line, column), result in results.items():
        rows[line][column] = result
    for line in [line for line, cells in rows.items() if cells.count(None) == len(cells)]:
        del rows[line]
