"""A folder belongs to one run: its settings, its data and its code. No other may write to it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import ValidationError

from gnnzoo.errors import GnnzooError
from gnnzoo.files import read_json, write_json, write_text
from gnnzoo.settings import Settings
from gnnzoo.train.config_files import flatten, to_yaml

RUN_FILE = "run.json"
RESULT_FORMAT = 1
LOCK_WAIT = 5  # seconds; the workers of a killed run take a moment to follow it


@contextmanager
def locked(folder: Path, wait: float = LOCK_WAIT) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", timeout=wait)
    try:
        lock.acquire()
    except Timeout:
        raise GnnzooError(f"{folder} is in use by a run that is still going") from None
    try:
        for leftover in folder.glob(".*.part"):
            leftover.unlink()
        yield
    finally:
        lock.release()


def claim(
    folder: Path, config: Settings, inputs: Mapping[str, Any], outputs: Iterable[str]
) -> None:
    """Mark a locked folder as this run's, or check that it already is.

    `inputs` is whatever else decides the result, by the name that a message gives it.
    """
    settings = config.model_dump(mode="json")
    if (folder / RUN_FILE).exists():
        if differences := _differences(read_json(folder / RUN_FILE), config, inputs):
            raise GnnzooError(
                f"{folder} holds a different run ({'; '.join(differences[:4])}); "
                "choose another --out, or delete that folder"
            )
    else:
        for name in ("config.yaml", *outputs):
            if (folder / name).exists():
                raise GnnzooError(f"{folder / name} would be overwritten; choose another --out")
        record = {"format_version": RESULT_FORMAT, "config": settings, "inputs": inputs}
        write_json(folder / RUN_FILE, record)
    if not (folder / "config.yaml").exists():
        write_text(folder / "config.yaml", to_yaml(settings))


def _differences(
    record: Mapping[str, Any], config: Settings, inputs: Mapping[str, Any]
) -> list[str]:
    stored = record["config"]
    with suppress(ValidationError):
        # Through the schema, so that a key added since then stands at its default.
        stored = config.model_validate(stored).model_dump(mode="json")
    there, here = flatten(stored), flatten(config.model_dump(mode="json"))
    changed = [key for key in there | here if there.get(key) != here.get(key)]
    return [f"{key} is {there.get(key)} there and {here.get(key)} here" for key in changed] + [
        f"the {name} differs" for name in inputs if record["inputs"].get(name) != inputs[name]
    ]
