"""What the readers share: opening a file within a limit of size, and numbers in its text."""

import codecs
import gzip
import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import AnyStr

from gnnzoo.errors import StructureError

MAX_BYTES = 100_000_000  # unpacked; of a file that is read whole, or of one frame or record
GZIP_MAGIC = b"\x1f\x8b"


@contextmanager
def open_text(path: Path) -> Iterator[io.TextIOWrapper]:
    """Open a file, gzipped or not, to be read line by line."""
    with path.open("rb") as raw:
        # Browsers unpack a download and keep its name, so the name does not tell.
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP_MAGIC) else raw
        with io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace") as text:
            yield text


def read_text(path: Path) -> str:
    """Return the whole text of a file, gzipped or not. It is faster than `open_text`."""
    with path.open("rb", buffering=0) as raw:
        content = b"".join(read_limited(raw.read))
    if content.startswith(GZIP_MAGIC):
        content = b"".join(read_limited(gzip.GzipFile(fileobj=io.BytesIO(content)).read))
    text = content.removeprefix(codecs.BOM_UTF8).decode(errors="replace")
    if not text or text.isspace():
        raise StructureError("the file is empty")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_limited(read: Callable[[int], AnyStr]) -> Iterator[AnyStr]:
    """Yield a stream in pieces, so that no more than the limit is ever unpacked."""
    size = 0
    while piece := read(1 << 16):
        check_size(size := size + len(piece))
        yield piece


def check_size(size: int) -> None:
    """Raise a StructureError if `size` bytes are above the limit."""
    if size > MAX_BYTES:
        raise StructureError(f"it is larger than the limit of {MAX_BYTES // 10**6} MB, unpacked")


def to_float(word: str) -> float:
    """Return a number as `float` does, but also read Fortran's `1.5D-3`. Raises ValueError."""
    try:
        return float(word)
    except ValueError:
        return float(word.lower().replace("d", "e"))


def leading_numbers(words: Iterable[str]) -> list[float]:
    """Return the numbers that `words` begin with, up to the first word that is not one."""
    numbers = []
    for word in words:
        try:
            numbers.append(to_float(word))
        except ValueError:
            break
    return numbers
