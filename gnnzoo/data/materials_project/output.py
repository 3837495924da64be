"""The downloaded file: JSON in pandas' split layout, with its source on the first line."""

import gzip
import json
import zlib
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from gnnzoo.files import replacing

_OPENING = b'{"source": '
_CLOSING = b"]}\n"
_MAX_SOURCE_BYTES = 50_000_000


def write_output(
    path: Path, source: dict[str, Any], columns: Sequence[str], rows: Iterable[list[Any]]
) -> None:
    with (
        replacing(path) as temporary,
        temporary.open("wb") as raw,
        # With no name or time in the gzip header, equal data give equal bytes.
        gzip.GzipFile("", "wb", 6, raw, mtime=0) if _is_gzipped(path) else nullcontext(raw) as file,
    ):
        file.write(
            _OPENING + f'{json.dumps(source)},\n"columns": {json.dumps(columns)},\n'.encode()
        )
        file.write(b'"data": [')
        for index, row in enumerate(rows):
            file.write((",\n" if index else "\n").encode())
            file.write(json.dumps(row, separators=(",", ":")).encode())
        file.write(b"\n" + _CLOSING)


def read_source(path: Path) -> dict[str, Any] | None:
    """The source of a whole file from `write_output`, or None for any other file."""
    if not path.is_file():
        return None
    try:
        with gzip.open(path) if _is_gzipped(path) else path.open("rb") as file:
            if file.read(len(_OPENING)) != _OPENING:
                return None
            source = json.loads(file.readline(_MAX_SOURCE_BYTES).removesuffix(b",\n"))
            is_whole = _CLOSING in file
    except (OSError, EOFError, ValueError, RecursionError, zlib.error):
        return None
    return source if is_whole and isinstance(source, dict) else None


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
