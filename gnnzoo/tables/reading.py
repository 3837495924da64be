"""Reads a table from a file."""

import re
from pathlib import Path

from gnnzoo.errors import GnnzooError
from gnnzoo.tables.delimited import open_delimited
from gnnzoo.tables.layout import build_table
from gnnzoo.tables.table import Table

_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_TEXT_TABLE = re.compile(r"\.(csv|tsv|tab|txt)(\.gz)?$")
# Browsers and editors add .txt to structure files.
_STRUCTURE_AS_TXT = re.compile(
    r"(^(poscar|contcar).*|\.(m?cif|vasp|(ext)?xyz|sdf|mol))\.txt(\.gz)?$"
)


def is_table_file(path: Path) -> bool:
    """By name alone. True too of spreadsheets for which `read_table` only has advice."""
    name = path.name.lower()
    if name.endswith(_WORKBOOKS + _OTHER_SPREADSHEETS):
        return True
    return bool(_TEXT_TABLE.search(name)) and not _STRUCTURE_AS_TXT.search(name)


def read_table(path: Path) -> Table:
    """Read CSV, TSV or xlsx. Raises a `GnnzooError` where the file could mean two things."""
    suffix = path.suffix.lower()
    if suffix in _OTHER_SPREADSHEETS:
        raise GnnzooError(f"{path.name}: {suffix} files are not read. Save it as .xlsx or CSV")
    try:
        if suffix in _WORKBOOKS:
            # openpyxl is slow to import, and most tables do without it.
            from gnnzoo.tables.workbook import read_workbook

            return build_table(path, iter(read_workbook(path)), None)
        with open_delimited(path) as (rows, separator):
            return build_table(path, rows, separator)
    except OSError as error:
        raise GnnzooError(f"cannot read {path}: {error.strerror or error}") from None
