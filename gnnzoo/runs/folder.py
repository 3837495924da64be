"""A folder belongs to one run: its settings, its data and its code. No other may write to it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout
from pydantic import ValidationError

from gnnzoo.errors import GnnzooError
from gnnzoo.files import (
    CHECKSUMS_FILE,
    PART_FILES,
    WriteGuard,
    has_recorded_checksum,
    naming_write_errors,
    read_json,
    record_checksum,
    write_json,
    write_text,
)
from gnnzoo.models.arguments import resolve_arguments
from gnnzoo.models.trial import same_fingerprint
from gnnzoo.predictor.migrations import migrated_arguments
from gnnzoo.settings import Settings
from gnnzoo.train.config import RunConfig
from gnnzoo.train.config_files import flatten, to_yaml

RUN_FILE = "run.json"
CONFIG_FILE = "config.yaml"
LOCK_FILE = ".gnnzoo.lock"
RESULT_FORMAT = 1
LOCK_WAIT = 5  # seconds; the workers of a killed run take a moment to follow it


class Record(NamedTuple):
    config: dict[str, Any]
    inputs: dict[str, Any]


@contextmanager
def locked(folder: Path, wait: float = LOCK_WAIT) -> Iterator[None]:
    lock = FileLock(folder / LOCK_FILE, timeout=wait)
    with naming_write_errors(folder):
        if folder.exists() and not folder.is_dir():
            raise GnnzooError(f"{folder} is a file; give --out a folder")
        Path(os.path.realpath(folder)).mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise GnnzooError(f"{folder} is in use by a run that is still going") from None
    try:
        for leftover in folder.glob(PART_FILES):
            leftover.unlink(missing_ok=True)
        yield
    finally:
        if not read_record(folder):  # the folder may be the user's own, so leave nothing in it
            with suppress(OSError):
                (folder / LOCK_FILE).unlink()
        lock.release()


def remove_leftovers(out: Path) -> None:
    """Remove the temporary files that killed workers left in the runs' folders under `out`."""
    for folder in {part.parent for part in out.rglob(PART_FILES)}:
        if (folder / RUN_FILE).exists():
            with suppress(GnnzooError), locked(folder, wait=0):
                pass  # taking the lock removes them


def claim(
    folder: Path,
    config: Settings,
    inputs: Mapping[str, Any],
    outputs: Iterable[str],
    guard: WriteGuard | None = None,
    rewritten: Iterable[str] = (),
) -> None:
    """Mark a locked folder as this run's, or check that it already is.

    `inputs` is whatever else decides the result, by the name that a message gives it. `outputs`
    are patterns of the run's files, and `rewritten` the names that a repeated command replaces.
    """
    guard, settings = guard or WriteGuard(), config.model_dump(mode="json")
    if read_record(folder):
        verify(folder, config, inputs)
        _check_rewritten(folder, rewritten, guard)
    else:
        patterns = (RUN_FILE, CONFIG_FILE, CHECKSUMS_FILE, *outputs)
        found = [path for pattern in patterns for path in folder.glob(pattern)]
        for path in found:
            guard.check(path)
        for path in found:  # or the run would take them for its own progress
            path.unlink(missing_ok=True)
        record = {"format_version": RESULT_FORMAT, "config": settings, "inputs": inputs}
        write_json(folder / RUN_FILE, record)
        (folder / CHECKSUMS_FILE).touch()
    if not (folder / CONFIG_FILE).exists():
        write_text(folder / CONFIG_FILE, to_yaml(settings))


def _check_rewritten(folder: Path, names: Iterable[str], guard: WriteGuard) -> None:
    paths = [folder / name for name in names]
    if not (folder / CHECKSUMS_FILE).exists():
        # In an older folder, or a copy without its hidden files, run.json is the only proof.
        for path in filter(Path.is_file, paths):
            record_checksum(path)
        (folder / CHECKSUMS_FILE).touch()
    for path in paths:
        guard.check(path, has_recorded_checksum)


def read_record(folder: Path) -> Record | None:
    """The config and inputs in the folder's run.json, or None if it has none that is gnnzoo's."""
    try:
        record = read_json(folder / RUN_FILE)
        return Record(dict(record["config"]), dict(record["inputs"]))
    except (FileNotFoundError, IsADirectoryError, ValueError, KeyError, TypeError):
        return None


def verify(folder: Path, config: Settings, inputs: Mapping[str, Any]) -> None:
    if not (record := read_record(folder)):
        raise GnnzooError(f"{folder / RUN_FILE} is not gnnzoo's; choose another --out")
    stored, stored_inputs = record
    with suppress(ValidationError, GnnzooError):
        # Through the schemas, so that a key added since then stands at its default.
        parsed = config.model_validate(stored)
        stored = parsed.model_dump(mode="json")
        if isinstance(parsed, RunConfig):
            arguments = migrated_arguments(parsed.architecture, parsed.arguments)
            stored["model"] |= resolve_arguments(parsed.architecture, arguments)
    there, here = flatten(stored), flatten(config.model_dump(mode="json"))
    differences = [
        f"{key} is {there.get(key)} there and {here.get(key)} here"
        for key in there | here
        if there.get(key) != here.get(key)
    ] or [f"the {k} differs" for k in inputs if not _same(stored_inputs.get(k), inputs[k])]
    if differences:
        raise GnnzooError(
            f"{folder} holds a different run ({'; '.join(differences[:4])}); "
            "choose another --out, or delete that folder"
        )


@contextmanager
def released_on_failure(folder: Path, saved: Iterable[str]) -> Iterator[None]:
    """A run that fails before any of the patterns `saved` exists leaves its folder to the next."""
    try:
        yield
    except Exception:
        with suppress(GnnzooError), locked(folder, wait=0):
            if not any(any(folder.glob(pattern)) for pattern in saved):
                for name in (RUN_FILE, CONFIG_FILE, CHECKSUMS_FILE):
                    (folder / name).unlink(missing_ok=True)
        raise


def _same(stored: Any, given: Any) -> bool:
    is_fingerprint = isinstance(stored, list) and isinstance(given, list)
    return same_fingerprint(stored, given) if is_fingerprint else stored == given
