"""The rows of a CSV or TSV file, gzipped or not."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain, groupby, islice
from pathlib import Path
from typing import IO, cast

from gnnzoo.errors import GnnzooError
from gnnzoo.tables.header import MAX_TITLE_ROWS, FileRow

MAX_TEXT_BYTES = 500_000_000
MAX_LINES = 10_000_000
_MAX_CELL_CHARACTERS = 50_000_000  # A cell can hold a whole structure.
_SEPARATORS = "\t;,|"  # In order of preference: text often has commas, and rarely tabs.
_SAVE_AS_UTF8 = 'is not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx'


@contextmanager
def open_delimited(path: Path) -> Iterator[tuple[Iterator[FileRow], str]]:
    """Yield the file's non-empty rows and its separator."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
    try:
        _check_size_and_kind(path)
        with io.TextIOWrapper(_open_bytes(path), encoding="utf-8-sig", newline="") as file:
            head = list(islice(file, 3 * MAX_TITLE_ROWS))
            declared = head and re.fullmatch(r'"?sep=(.)"?[,;\t]*\r?\n?', head[0], re.IGNORECASE)
            if declared:
                head[0] = "\n"
            separator = declared[1] if declared else _likeliest_separator(head)
            yield _rows(path, chain(head, file), separator), separator
    except UnicodeDecodeError:
        raise GnnzooError(f"{path.name} {_SAVE_AS_UTF8}") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise GnnzooError(f"{path.name} is a damaged gzip file ({error})") from None


def _open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def _check_size_and_kind(path: Path) -> None:
    """Refuse a file that is too large or is not text, before minutes go into parsing it."""
    size = lines = 0
    with _open_bytes(path) as file:
        while chunk := file.read(1 << 20):
            if size == 0 and chunk.startswith(b"PK\x03\x04"):
                raise GnnzooError(
                    f"{path.name} is a workbook or zip file. If it is xlsx, name it so"
                )
            if b"\0" in chunk:
                raise GnnzooError(f"{path.name} {_SAVE_AS_UTF8}")
            size += len(chunk)
            lines += chunk.count(b"\n") or chunk.count(b"\r")
            if size > MAX_TEXT_BYTES or lines > MAX_LINES:
                raise GnnzooError(
                    f"{path.name} is past the limit of {MAX_LINES:,} lines or "
                    f"{MAX_TEXT_BYTES // 10**6} MB of text. Drop unused columns, or split it"
                )


def _likeliest_separator(lines: list[str]) -> str:
    """Return the separator that splits the longest run of consecutive lines.

    A character that only occurs inside values does not split the header, so its run is shorter.
    """
    lines = [line for line in lines if line.strip() and not line.startswith("# ")]

    def score(separator: str) -> tuple[int, int]:
        try:
            widths = [len(cells) for cells in csv.reader(lines, delimiter=separator)]
        except csv.Error:
            return 0, 0
        runs = [list(run) for split, run in groupby(widths, lambda width: width > 1) if split]
        longest = max(runs, key=len, default=[])
        return len(longest), max(Counter(longest).values(), default=0)

    best = max(_SEPARATORS, key=score)
    return best if score(best)[0] else ","


def _rows(path: Path, lines: Iterable[str], separator: str) -> Iterator[FileRow]:
    # Strict, since an unclosed quote would otherwise swallow the rows after it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    # Long tables repeat names, types and indices, so equal cells share one object.
    stripped = lru_cache(maxsize=1024)(str.strip)
    line = 1
    try:
        for raw in reader:
            cells = list(map(stripped, raw))
            if any(cells):
                yield FileRow(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise GnnzooError(
            f"{path.name}, line {line}: a double quote is not closed at the end of its cell "
            f"({error}). Remove it, or quote the whole cell and double the quotes inside"
        ) from None
