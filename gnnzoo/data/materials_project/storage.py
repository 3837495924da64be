"""A download on disk: its batches while it is unfinished, and the output file once it is whole.

The batches wait in a folder beside the output, so that they survive a kill. The output is JSON in
pandas' split layout, with its provenance under the key `source`, on the first line.
"""

import gzip
import json
import shutil
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gnnzoo.errors import GnnzooError
from gnnzoo.files import read_json, replacing, write_json
from gnnzoo.progress import log

_OPENING = b'{"source": '
_CLOSING = b"]}\n"
_MAX_SOURCE_BYTES = 50_000_000


class PartialDownload:
    """A plan of batches of ids, and a file for each batch that has arrived."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._plan = folder / "plan.json"

    def planned_batches(self, identity: dict[str, Any]) -> list[list[str]] | None:
        """Return the saved batches of ids, if they are of this request and database version."""
        try:
            plan = read_json(self._plan)
            return plan["batches"] if plan["identity"] == identity else None
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

    def start(self, identity: dict[str, Any], batches: list[list[str]]) -> None:
        """Discard any earlier download, and save the plan of this one."""
        if self._plan.is_file():
            log.info("Dropping an unfinished download of another request or database version")
        self.discard()
        write_json(self._plan, {"identity": identity, "batches": batches})

    def has(self, batch: int) -> bool:
        """Return whether the batch has arrived, and is still whole."""
        try:
            return bool(gzip.decompress(self._path(batch).read_bytes()))
        except (OSError, EOFError, zlib.error):
            return False

    def save(self, batch: int, content: dict[str, Any]) -> None:
        """Store a batch that has arrived."""
        with replacing(self._path(batch)) as temporary:
            temporary.write_bytes(gzip.compress(json.dumps(content).encode(), 1))

    def load(self, batch: int) -> dict[str, Any]:
        """Return a stored batch."""
        return json.loads(gzip.decompress(self._path(batch).read_bytes()))

    def discard(self) -> None:
        """Delete the plan and every batch."""
        # The plan goes first, so that a kill here leaves nothing that looks resumable.
        self._plan.unlink(missing_ok=True)
        if self._folder.exists():
            shutil.rmtree(self._folder)

    def _path(self, batch: int) -> Path:
        return self._folder / f"{batch}.json.gz"


@contextmanager
def partial_download(out: Path) -> Iterator[PartialDownload]:
    """Yield the download for `out`, which no other process can use meanwhile."""
    out.parent.mkdir(parents=True, exist_ok=True)
    lock = out.with_name(f".{out.name}.lock")
    try:
        held = FileLock(lock).acquire(blocking=False)
    except Timeout:
        raise GnnzooError(f"another download is writing {out}") from None
    with held:
        try:
            yield PartialDownload(out.with_name(f".{out.name}.download"))
        finally:
            with suppress(OSError):
                lock.unlink()


def write_output(
    path: Path, source: dict[str, Any], columns: Sequence[str], rows: Iterable[list[Any]]
) -> None:
    """Write the output file a row at a time. `source` is its provenance."""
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


def read_provenance(path: Path) -> dict[str, Any] | None:
    """Return the `source` of a whole file from `write_output`, or None for any other file."""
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
