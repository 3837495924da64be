"""What is refused for its size, and the one way in which structure files are opened."""

import codecs
import gzip
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import AnyStr

from gnnzoo.errors import StructureError

MAX_SITES = 50_000  # the cell of MIL-101, a giant among frameworks, has about 16,000
MAX_BYTES = 100_000_000  # unpacked; of a file that is read whole, or of one XYZ frame
MAX_DENSITY = 1.0  # atoms a cubic angstrom; diamond has 0.18
MAX_LENGTH = 1e6  # angstroms, of a coordinate or a cell edge
GZIP_MAGIC = b"\x1f\x8b"


def check_site_count(count: int) -> None:
    if count < 1:
        raise StructureError("it has no atoms")
    if count > MAX_SITES:
        raise StructureError(f"it has {count:,} atoms, above the limit of {MAX_SITES:,}")


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise StructureError(f"it is larger than the limit of {MAX_BYTES // 10**6} MB, unpacked")


@contextmanager
def open_text(path: Path) -> Iterator[io.TextIOWrapper]:
    with path.open("rb") as raw:
        # Browsers unpack a download and keep its name, so the name does not tell.
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP_MAGIC) else raw
        with io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace") as text:
            yield text


def read_limited(read: Callable[[int], AnyStr]) -> Iterator[AnyStr]:
    """A stream in pieces, so that no more than the limit is ever unpacked."""
    size = 0
    while piece := read(1 << 16):
        check_size(size := size + len(piece))
        yield piece


def read_text(path: Path) -> str:
    """Return all that `open_text` would give, without the cost of its layers of buffers."""
    with path.open("rb", buffering=0) as raw:
        content = b"".join(read_limited(raw.read))
    if content.startswith(GZIP_MAGIC):
        content = b"".join(read_limited(gzip.GzipFile(fileobj=io.BytesIO(content)).read))
    text = content.removeprefix(codecs.BOM_UTF8).decode(errors="replace")
    if not text or text.isspace():
        raise StructureError("the file is empty")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
