"""`gnnzoo bench`: train and score on Matbench's folds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from gnnzoo.errors import GnnzooError
from gnnzoo.files import PathLike, WriteGuard
from gnnzoo.matbench.loading import task_file
from gnnzoo.matbench.submission import check_submission, write_submission
from gnnzoo.matbench.tasks import FOLDS, TASKS, Task, get_task
from gnnzoo.parallel import available_cores
from gnnzoo.progress import log
from gnnzoo.report.page import check_report, write_report
from gnnzoo.runs.execute import run_jobs
from gnnzoo.runs.folder import RUN_FILE, locked, released_on_failure
from gnnzoo.runs.forest import FOREST, ForestConfig
from gnnzoo.runs.parent import Parent
from gnnzoo.runs.run import is_finished
from gnnzoo.train.config import RunConfig
from gnnzoo.train.configure import configure, user_settings
from gnnzoo.train.trainer import is_first_process
from gnnzoo.workflows.task_run import TaskRun, load_experiment

PARALLEL_ROWS = 50_000  # past this, a copy of the data for each core would fill a laptop's memory


def benchmark(
    tasks: str | Sequence[str] | None = None,
    model: str | None = None,
    *,
    parent: PathLike | None = None,
    folds: Sequence[int] | None = None,
    data_dir: PathLike | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    validate: bool = False,
    overwrite: bool = False,
    jobs: int | None = 1,
    slurm: Mapping[str, Any] | None = None,
    on_summary: Callable[[dict[str, Any]], None] = lambda summary: None,
) -> dict[str, dict[str, Any]]:
    """Run `folds` of each task, by default all of all nine. Returns each task's summary.

    `validate` scores on rows held out of each training fold, and never predicts a test row.
    `jobs` folds run at once; None means as many as there are cores. `slurm` holds submitit's
    parameters, and makes each fold a job of a cluster. `on_summary` is called as each task ends.
    """
    names = [tasks] if isinstance(tasks, str) else tasks or list(TASKS)
    chosen = list(dict.fromkeys(get_task(name) for name in names))
    folds = checked_folds(range(FOLDS) if folds is None else folds)
    ancestor = Parent.load(parent)
    resolved = task_config(model, user_settings(config, settings), ancestor, validate)
    out = Path(out or Path("runs") / (resolved.architecture + "-validation" * validate))
    for task in chosen:
        refuse_leak(task, ancestor)

    files = [task_file(task, Path(data_dir) if data_dir else None) for task in chosen]
    guard = WriteGuard(overwrite, [parent, config, *files])
    runs = [
        TaskRun(task, file, resolved, parent, validate, out / task.name, guard)
        for task, file in zip(chosen, files, strict=True)
    ]
    writes, summaries = is_first_process(resolved.train), {}
    try:
        # Every refusal comes now, and not after other tasks have trained.
        if writes:
            _check_shared_files(runs, out, guard)
        for run in reversed(runs):
            refuse_learned_rows(run, ancestor, jobs or available_cores())
            if writes and run.folder.exists():
                run.claim()
                run.claim_folds(folds)
        # A cluster takes all tasks at once; one machine holds one task's data at a time.
        for group in [runs] if slurm is not None else [[run] for run in runs]:
            _run_folds(group, folds, jobs, slurm)
            for run in group if writes else ():
                summaries[run.task.name] = summary = run.summarise()
                with locked(out, wait=-1):
                    write_submission(out, guard)
                on_summary(summary)
                log.info("The report is %s", write_report(run.folder, overwrite=overwrite))
    finally:
        load_experiment.cache_clear()
    if writes and len(list(out.glob("*/summary.json"))) > 1:
        log.info("The report of all tasks is %s", write_report(out, overwrite=overwrite))
    return summaries


def checked_folds(folds: Iterable[int]) -> list[int]:
    chosen = sorted(set(folds))
    if not chosen or not set(chosen) <= set(range(FOLDS)):
        raise GnnzooError(f"folds are numbered 0 to {FOLDS - 1}, not {chosen}")
    return chosen


def _check_shared_files(runs: Sequence[TaskRun], out: Path, guard: WriteGuard) -> None:
    """Refuse to replace a report or a submission that is not gnnzoo's."""
    folders = {run.folder for run in runs}
    if len(folders | {path.parent for path in out.glob("*/summary.json")}) > 1:
        folders.add(out)
    for folder in sorted(folders):
        check_report(folder, guard)
    check_submission(out, guard)


def _run_folds(
    runs: Sequence[TaskRun], folds: Sequence[int], jobs: int | None, slurm: Mapping | None
) -> None:
    pending = []
    with ExitStack() as claims:
        for run in runs:
            if is_first_process(run.config.train):
                run.warn_if_unofficial()
                run.claim()
                claims.enter_context(released_on_failure(run.folder, [f"fold_*/{RUN_FILE}"]))
            for fold in folds:
                if is_finished(run.fold_folder(fold)):
                    log.info("%s: finished already", run.fold_folder(fold))
                else:
                    pending.append(partial(run.run_fold, fold))
        if pending and slurm is None:
            if (workers := jobs or available_cores()) > 1:
                runs[0].build_graphs(workers)
            if jobs is None and len(runs[0].experiment.data.ids) > PARALLEL_ROWS:
                jobs = 1
        run_jobs(pending, runs[0].config.train, jobs, slurm, runs[0].folder.parent)


def task_config(
    model: str | None, settings: dict[str, Any], parent: Parent | None, validate: bool
) -> RunConfig | ForestConfig:
    config: RunConfig | ForestConfig
    if model == FOREST and not parent:
        config = ForestConfig.from_settings(settings)
    else:
        card = parent.model.card if parent else None
        config = configure(model, {"split.test": 0} | settings, parent=card)
    split, sets_targets = config.split, any(key.startswith("targets.") for key in settings)
    if split.test or split.column or split.folds or split.group != "structure" or sets_targets:
        raise GnnzooError(
            "Matbench fixes its folds and targets: of split.* and targets.*, only "
            "split.validation and split.seed can be set"
        )
    if "split.validation" not in settings:
        # Last weights need no validation rows, so the whole training fold trains.
        share = 0.2 if validate else 0.1 if config.train.keep == "best" else 0.0
        split = split.model_copy(update={"validation": share})
    if not split.validation and (validate or config.train.keep == "best"):
        raise GnnzooError("--validate and train.keep=best need a split.validation above 0")
    return config.model_copy(update={"split": split})


def refuse_leak(task: Task, parent: Parent | None) -> None:
    """Refuse a parent whose card names the task, before its file is even downloaded."""
    if parent and parent.knows_task(task.name):
        raise GnnzooError(
            f"{parent.name} was trained on the labels of {task.full_name}, test rows among them, "
            "so a score from it would be meaningless"
        )


def refuse_learned_rows(run: TaskRun, parent: Parent | None, workers: int = 1) -> None:
    """Refuse a parent that learned labels of the task, in whatever file, name or unit."""
    if not parent:
        return
    data = run.experiment.data
    learned = parent.learned_rows(data, workers)
    # Some near-copies with labels of their own come by chance, as they do between the folds.
    if learned.any() and learned.mean() < 0.5:
        learned = parent.learned_rows(data, workers, relabelled=False)
    if learned.any():
        raise GnnzooError(
            f"{parent.name} was trained on the labels of {learned.sum()} of the {len(learned)} "
            f"rows of {run.task.full_name}, such as {data.ids[int(learned.argmax())]}, "
            "so a score from it would flatter. `gnnzoo train --from` scores on the other rows"
        )
