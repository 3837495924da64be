"""What the readers share: opening a file within a limit of size, and numbers in its text."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, AnyStr

import numpy as np

from gnnzoo.errors import StructureError

MAX_BYTES = 100_000_000  # unpacked; of a file that is read whole, or of one frame or record
DAMAGED_ARCHIVE = (EOFError, zlib.error, lzma.LZMAError)
START_BYTES = 1 << 16  # in which a format's signature is sought
# Browsers unpack a download and keep its name, so only the first bytes tell of compression.
_UNPACKERS: dict[str, Any] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}
_PACKED = re.compile(rb"(?P<gz>\x1f\x8b)|(?P<bz2>BZh\d1AY)|(?P<xz>\xfd7zXZ)")
# A byte-order mark, or the zero bytes that go with plain letters.
_UTF_16 = re.compile(rb"\xff\xfe|\xfe\xff|\0?(?:[\t-~]\0){4}")


def is_compressed(start: bytes) -> bool:
    """Return whether a file that begins with these bytes is packed with gzip, bzip2 or xz."""
    return bool(_PACKED.match(start))


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    """Open a file, compressed or not, as a buffered stream of its unpacked bytes."""
    with path.open("rb") as raw, _unpacked(raw, raw.peek(8)) as stream:
        yield stream


@contextmanager
def open_text(path: Path) -> Iterator[io.TextIOWrapper]:
    """Open a file, compressed or not, to be read line by line."""
    with open_bytes(path) as stream:
        check_encoding(stream.peek(10))
        with io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace") as text:
            yield text


def read_text(path: Path) -> str:
    """Return the whole text of a file, compressed or not. It is faster than `open_text`."""
    with path.open("rb", buffering=0) as raw:
        content = b"".join(read_limited(raw.read))
    if is_compressed(content):
        content = b"".join(read_limited(_unpacked(io.BytesIO(content), content).read))
    check_encoding(content)
    text = _decoded(content)
    if not text or text.isspace():
        raise StructureError("the file is empty")
    return text


def read_start(path: Path) -> str:
    """Return the text that a file begins with, or '' if it cannot be read."""
    try:
        if not path.is_file():  # reading a pipe could wait for ever
            return ""
        with open_bytes(path) as stream:
            return _decoded(stream.read(START_BYTES))
    except (OSError, *DAMAGED_ARCHIVE):
        return ""


def split_text(path: Path, marker: str, omit: str = "") -> Iterator[str]:
    """Yield a file's text in parts, without holding the whole file.

    A new part begins wherever the regular expression `marker` matches within a line. The first
    part is the text before any match. Whatever `omit` matches is left out.
    """
    pieces: list[str] = []
    size = 0
    with open_text(path) as stream:
        while block := stream.read(1 << 16):
            block += stream.readline(MAX_BYTES + 1)
            block = re.sub(omit, "", block) if omit else block
            start = 0
            for match in re.finditer(marker, block, re.M):
                yield "".join([*pieces, block[start : match.start()]])
                pieces, size, start = [], 0, match.start()
            pieces.append(block[start:])
            check_size(size := size + len(block) - start)
    yield "".join(pieces)


def check_encoding(start: bytes) -> None:
    """Raise a StructureError if a text file begins as one in UTF-16 does."""
    if _UTF_16.match(start):
        raise StructureError("it is in UTF-16; save it as UTF-8")


def _unpacked(raw: IO[bytes], start: bytes) -> IO[bytes]:
    packed = _PACKED.match(start)
    return _UNPACKERS[str(packed.lastgroup)](raw) if packed else raw


def _decoded(content: bytes) -> str:
    text = content.removeprefix(codecs.BOM_UTF8).decode(errors="replace")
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


def to_floats(words: Sequence[str]) -> np.ndarray:
    """Return many words as `to_float` reads them, but faster. Raises ValueError."""
    try:
        return np.array(list(map(float, words)))
    except ValueError:
        return np.array(list(map(to_float, words)))


def leading_numbers(words: Iterable[str]) -> list[float]:
    """Return the numbers that `words` begin with, up to the first word that is not one."""
    numbers = []
    for word in words:
        try:
            numbers.append(to_float(word))
        except ValueError:
            break
    return numbers
