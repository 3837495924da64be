"""A download in progress, kept in a folder beside the output so that it survives a kill."""

import gzip
import json
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gnnzoo.errors import GnnzooError
from gnnzoo.files import read_json, replacing, write_json
from gnnzoo.progress import log


class PartialDownload:
    """A plan of batches of ids, and a file for each batch that has arrived."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._plan = folder / "plan.json"

    def planned_batches(self, identity: dict[str, Any]) -> list[list[str]] | None:
        """The saved plan, if it is for this request and database version."""
        try:
            plan = read_json(self._plan)
            return plan["batches"] if plan["identity"] == identity else None
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

    def start(self, identity: dict[str, Any], batches: list[list[str]]) -> None:
        if self._plan.is_file():
            log.info("Dropping an unfinished download of another request or database version")
        self.discard()
        write_json(self._plan, {"identity": identity, "batches": batches})

    def has(self, batch: int) -> bool:
        """Whether the batch has arrived, and is still whole."""
        try:
            return bool(gzip.decompress(self._path(batch).read_bytes()))
        except (OSError, EOFError, zlib.error):
            return False

    def save(self, batch: int, content: dict[str, Any]) -> None:
        with replacing(self._path(batch)) as temporary:
            temporary.write_bytes(gzip.compress(json.dumps(content).encode(), 1))

    def load(self, batch: int) -> dict[str, Any]:
        return json.loads(gzip.decompress(self._path(batch).read_bytes()))

    def discard(self) -> None:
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
