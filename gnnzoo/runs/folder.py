"""A run's folder: the names of its files, its lock, and which run it belongs to.

A folder's `run.json` records the settings, data and code of the run that reserved it. The same run
may come back to resume; any other is refused.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout
from pydantic import ValidationError

from gnnzoo.errors import GnnzooError, option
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
from gnnzoo.models.registry import FOREST
from gnnzoo.models.trial import same_fingerprint
from gnnzoo.predictor.locating import MODEL_FILE
from gnnzoo.predictor.migrations import migrated_arguments
from gnnzoo.runs.csv_records import EMBEDDING_MAP_FILE, HISTORY_FILE
from gnnzoo.runs.records import (
    METRICS_FILE,
    PREDICTIONS_FILE,
    RESULT_FORMAT,
    RUN_FILE,
    cv_fold_folder,
)
from gnnzoo.settings import Settings
from gnnzoo.train import CHECKPOINT_FILE
from gnnzoo.train.config import RunConfig
from gnnzoo.train.config_files import flatten, to_yaml

CONFIG_FILE = "config.yaml"
LOCK_FILE = ".gnnzoo.lock"
SKIPPED_FILE = "skipped.csv"
RESULT_FILES = (MODEL_FILE, HISTORY_FILE, PREDICTIONS_FILE, EMBEDDING_MAP_FILE)
TRAINING_FILES = (*RESULT_FILES, METRICS_FILE, CHECKPOINT_FILE)

LOCK_WAIT = 5  # seconds; the workers of a killed run take a moment to follow it
FOREVER = -1  # as a time to wait for the lock
ANOTHER_OUT = f"choose another {option('out')}"


class Owner(NamedTuple):
    """The run that a folder belongs to, as its `run.json` describes it."""

    config: dict[str, Any]
    inputs: dict[str, Any]  # what else decides the result, by the name that a message gives it


@dataclass(frozen=True)
class RunFolder:
    """The folder of a training run, a Matbench task, a sweep or a simulation.

    `guard` decides which of the files that are already there may be replaced.
    """

    path: Path
    guard: WriteGuard = field(default_factory=WriteGuard)

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def subfolder(self, name: str) -> "RunFolder":
        """Return the folder of a run inside this one, under the same guard."""
        return RunFolder(self.path / name, self.guard)

    def cv_fold(self, number: int) -> "RunFolder":
        """Return the folder of one cross-validation fold inside this one."""
        return RunFolder(cv_fold_folder(self.path, number), self.guard)

    def is_finished(self) -> bool:
        """Return whether a training run has ended here. It writes its metrics last."""
        return (self / METRICS_FILE).exists()

    def owner(self) -> Owner | None:
        """Return the run that reserved this folder, or None if it has no `run.json` of gnnzoo's."""
        try:
            record = read_json(self / RUN_FILE)
            return Owner(dict(record["config"]), dict(record["inputs"]))
        except (FileNotFoundError, IsADirectoryError, ValueError, KeyError, TypeError):
            return None

    @contextmanager
    def locked(self, wait: float = LOCK_WAIT) -> Iterator[None]:
        """Create the folder and keep other processes out, waiting `wait` seconds for them to go."""
        lock = FileLock(self / LOCK_FILE, timeout=wait)
        with naming_write_errors(self.path):
            if self.path.exists() and not self.path.is_dir():
                raise GnnzooError(f"{self} is a file; give a folder as {option('out')}")
            Path(os.path.realpath(self.path)).mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise GnnzooError(f"{self} is in use by {_lock_holder()}") from None
        try:
            for leftover in self.path.glob(PART_FILES):
                leftover.unlink(missing_ok=True)
            yield
        finally:
            if not self.owner():  # the folder may be the user's own, so leave nothing in it
                with suppress(OSError):
                    (self / LOCK_FILE).unlink()
            lock.release()

    def reserve(
        self,
        config: Settings,
        inputs: Mapping[str, Any],
        outputs: Iterable[str],
        rewritten: Iterable[str] = (),
    ) -> None:
        """Mark this folder as a run's, or check that it already is. Hold the lock to call this.

        Args:
            config: The run's settings.
            inputs: What else decides its result, such as a hash of the data.
            outputs: Glob patterns of all the files that it writes.
            rewritten: The names of those that it replaces when the command is repeated.
        """
        settings = config.model_dump(mode="json")
        if self.owner():
            self.check_owner(config, inputs)
            self._check_unedited(rewritten)
        else:
            self._clear([RUN_FILE, CONFIG_FILE, CHECKSUMS_FILE, *outputs])
            record = {"format_version": RESULT_FORMAT, "config": settings, "inputs": inputs}
            write_json(self / RUN_FILE, record)
            (self / CHECKSUMS_FILE).touch()
        if not (self / CONFIG_FILE).exists():
            write_text(self / CONFIG_FILE, to_yaml(settings))

    def check_owner(self, config: Settings, inputs: Mapping[str, Any]) -> None:
        """Raise, naming what differs, unless this folder belongs to the run that is described."""
        if not (owner := self.owner()):
            raise GnnzooError(f"{self / RUN_FILE} is not gnnzoo's; {ANOTHER_OUT}")
        there = flatten(_in_todays_form(owner.config, type(config)))
        here = flatten(config.model_dump(mode="json"))
        stored_inputs = owner.inputs
        if there.get("model.name") == FOREST:  # its older folds did not record their split
            stored_inputs = {"split": inputs.get("split")} | stored_inputs
        differences = [
            f"{key} is {there.get(key)} there and {here.get(key)} here"
            for key in there | here
            if there.get(key) != here.get(key)
        ] or [f"the {k} differs" for k in inputs if not _same(stored_inputs.get(k), inputs[k])]
        if differences:
            raise GnnzooError(
                f"{self} holds a different run ({'; '.join(differences[:4])}); "
                f"{ANOTHER_OUT}, or delete that folder"
            )

    @contextmanager
    def released_on_failure(self, saved: Iterable[str] = ()) -> Iterator[None]:
        """Free the folder for another run if the block fails before anything was saved in it.

        The files of a training run and of its folds count, and those that match `saved`.
        """
        try:
            yield
        except Exception:
            patterns = (*TRAINING_FILES, SKIPPED_FILE, f"*/{RUN_FILE}", *saved)
            with suppress(GnnzooError), self.locked(wait=0):
                if not any(any(self.path.glob(pattern)) for pattern in patterns):
                    for name in (RUN_FILE, CONFIG_FILE, CHECKSUMS_FILE):
                        (self / name).unlink(missing_ok=True)
            raise

    def _clear(self, patterns: Iterable[str]) -> None:
        """Remove the matching files if the guard allows all, or the run would resume from them."""
        found = [path for pattern in patterns for path in self.path.glob(pattern)]
        for path in found:
            self.guard.check(path)
        for path in found:
            path.unlink(missing_ok=True)

    def _check_unedited(self, names: Iterable[str]) -> None:
        paths = [self / name for name in names]
        if not (self / CHECKSUMS_FILE).exists():
            # In an older folder, or a copy without its hidden files, run.json is the only proof.
            for path in filter(Path.is_file, paths):
                record_checksum(path)
            (self / CHECKSUMS_FILE).touch()
        for path in paths:
            self.guard.check(path, has_recorded_checksum)


def remove_leftovers(out: Path) -> None:
    """Remove the temporary files that killed workers left in the runs' folders under `out`."""
    for path in {part.parent for part in out.rglob(PART_FILES)}:
        if (path / RUN_FILE).exists():
            with suppress(GnnzooError), RunFolder(path).locked(wait=0):
                pass  # taking the lock removes them


def _in_todays_form(stored: dict[str, Any], schema: type[Settings]) -> dict[str, Any]:
    """Return a stored config with the keys that were added since at the values that it implied."""
    with suppress(ValidationError, GnnzooError):
        parsed = schema.model_validate(stored)
        stored = parsed.model_dump(mode="json")
        if isinstance(parsed, RunConfig):
            arguments = migrated_arguments(parsed.architecture, parsed.arguments)
            stored["model"] |= resolve_arguments(parsed.architecture, arguments)
    return stored


def _same(stored: Any, given: Any) -> bool:
    is_fingerprint = isinstance(stored, list) and isinstance(given, list)
    return same_fingerprint(stored, given) if is_fingerprint else stored == given


def _lock_holder() -> str:
    """Return who probably holds a folder that is locked, and what to do if that is a mistake."""
    tasks = os.environ.get("SLURM_STEP_NUM_TASKS", "1")
    if tasks == "1":
        return "a run that is still going"
    return (
        f"a run that is still going: srun started this command {tasks} times. Leave srun out, or "
        "set train.devices and train.nodes so that its tasks train together"
    )
