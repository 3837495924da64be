"""Write CSV files, in which a user's text is never run as a spreadsheet's formula."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

import numpy as np

from gnnzoo.errors import GnnzooError
from gnnzoo.files import replacing

# Text that already has apostrophes before such a sign gains one more, so that undoing is exact.
_FORMULA_START = re.compile(r"'*[=+\-@\t\r]")


def escape_formula(text: str) -> str:
    """Return `text`, with a leading apostrophe if a spreadsheet would take it for a formula."""
    return f"'{text}" if _FORMULA_START.match(text) else text


def unescape_formula(cell: str) -> str:
    """Return a cell without the apostrophe that guards it against being run as a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA_START.match(cell) else cell


def check_unique(columns: Sequence[str]) -> None:
    """Raise a GnnzooError if two columns have the same name."""
    name, count = Counter(columns).most_common(1)[0]
    if count > 1:
        raise GnnzooError(f"two columns of the output would be named {name!r}; rename the target")


def write_csv(file: TextIO, columns: Sequence[str], records: Iterable[Mapping[str, Any]]) -> None:
    """Write each record as a row, or as a row for each atom or pair where it holds arrays."""
    check_unique(columns)
    # csv quotes a CR in a cell only if its own lines end in one, so they do, and are then cut.
    writer = csv.writer(SimpleNamespace(write=lambda line: file.write(f"{line[:-2]}\n")))
    writer.writerow(map(escape_formula, columns))
    for record in records:
        cells = [record.get(column, "") for column in columns]
        cells = [c.tolist() if isinstance(c, np.ndarray | np.generic) else c for c in cells]
        count = max((len(cell) for cell in cells if isinstance(cell, list)), default=1)
        texts = [map(_text, c) if isinstance(c, list) else repeat(_text(c), count) for c in cells]
        writer.writerows(zip(*texts, strict=True))


def save_csv(path: Path, columns: Sequence[str], records: Iterable[Mapping[str, Any]]) -> None:
    """Write records to `path` as `write_csv` does. The file appears only once it is whole."""
    with replacing(path) as temporary, open_csv(temporary) as file:
        write_csv(file, columns, records)


def open_csv(path: Path) -> TextIO:
    """Return the file at `path`, opened for `write_csv`."""
    return path.open("w", newline="", encoding="utf-8", errors="backslashreplace")


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else f"{cell:.10g}"
    return escape_formula(str(cell))
