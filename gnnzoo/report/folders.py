"""Tell what kind of results a folder holds, and read them."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gnnzoo.errors import GnnzooError
from gnnzoo.files import PathLike
from gnnzoo.matbench.task_folder import read_task
from gnnzoo.runs.records import METRICS_FILE, RUN_FILE, SUMMARY_FILE, Summary
from gnnzoo.runs.results import RunResults, TargetResults
from gnnzoo.runs.training_folder import read_training

RunLike = RunResults | PathLike


def read_run(run: RunLike) -> RunResults:
    """Read a results folder once, so that several figures can be drawn from it.

    Args:
        run: The folder of a training run or of one Matbench task. Results that were read already
            are returned as they are.

    Returns:
        The run's scores, predictions, history and settings.
    """
    if isinstance(run, RunResults):
        return run
    folder, *others = result_folders(Path(run))
    if others:
        raise GnnzooError(f"{run} holds several tasks; give the folder of one, such as {folder}")
    return read_task(folder) if (folder / SUMMARY_FILE).exists() else read_training(folder)


def read_runs(runs: Sequence[RunLike]) -> list[RunResults]:
    """Return every run and task among `runs`, each named by the part of its path that differs."""
    return [replace(read_run(run), name=name) for name, run in _by_name(runs).items()]


def read_summaries(folders: Sequence[PathLike]) -> dict[str, Summary]:
    """Return the summary of each Matbench task in `folders`, by its name in a report."""
    paths = {name: run for name, run in _by_name(folders).items() if isinstance(run, Path)}
    return {name: Summary.read(x) for name, x in paths.items() if (x / SUMMARY_FILE).exists()}


def _by_name(runs: Sequence[RunLike]) -> dict[str, RunLike]:
    found: dict[Path, RunLike] = {}
    for run in runs:
        if isinstance(run, RunResults):
            found[run.folder.resolve()] = run
        else:
            found |= {folder.resolve(): folder for folder in result_folders(Path(run))}
    if not found:
        raise GnnzooError("give the folder of at least one run")
    # One task under several parents is told apart by the parents alone.
    has_one_name = len(found) > 1 and len({path.name for path in found}) == 1
    paths = [path.parent if has_one_name else path for path in found]
    shared = os.path.commonpath([path.parent for path in paths])
    names = (path.relative_to(shared).as_posix() for path in paths)
    return dict(zip(names, found.values(), strict=True))


def result_folders(folder: Path) -> list[Path]:
    """Return the folder itself, or the finished tasks that `bench` wrote into it."""
    if not folder.is_dir():
        raise GnnzooError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}")
    if (folder / SUMMARY_FILE).exists() or (folder / METRICS_FILE).exists():
        return [folder]
    if tasks := sorted(path.parent for path in folder.glob(f"*/{SUMMARY_FILE}")):
        return tasks
    is_started = (folder / RUN_FILE).exists() or any(folder.glob(f"*/fold_*/{RUN_FILE}"))
    cause = "its run has not finished" if is_started else "train or bench did not write it"
    inside = "runs/*/*" if is_started else "*"  # a sweep's, or the user's own
    if inner := min(folder.glob(f"{inside}/{METRICS_FILE}"), default=None):
        cause = f"give the runs in it, such as {inner.parent}"
    raise GnnzooError(f"{folder} has no {METRICS_FILE} or {SUMMARY_FILE}: {cause}")


def read_labelled(
    run: RunLike, target: str | None, classes: bool | None = None
) -> tuple[RunResults, TargetResults]:
    """Return a run and the results of one target that has labels, for a figure of errors.

    `classes` is True for a figure of classes, and False for one of numbers. Without `target`, the
    first that suits the figure is taken.
    """
    run = read_run(run)
    suitable = [
        name
        for name, result in run.by_target.items()
        if classes in (None, result.kind.is_categorical)
    ]
    result = run.for_target(target or next(iter(suitable), None))
    if result.target.name not in suitable:
        wanted = "classes" if classes else "numbers"
        raise GnnzooError(f"this figure is for {wanted}, which {result.target.name!r} is not")
    if not result.has_labels:
        raise GnnzooError(f"{run.folder} holds no labels of {result.target.name!r}")
    return run, result
