"""`gnnzoo bench`: train and score on Matbench's folds."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from gnnzoo.data.labelled import LabelledData
from gnnzoo.files import PathLike, WriteGuard
from gnnzoo.matbench.loading import load_task, task_file
from gnnzoo.matbench.submission import check_submission, write_submission
from gnnzoo.matbench.summary import write_summary
from gnnzoo.matbench.tasks import CV_FOLDS, TASKS, Task, get_task
from gnnzoo.parallel import available_cores
from gnnzoo.progress import log
from gnnzoo.report.page import check_report, write_report
from gnnzoo.runs.execute import execute
from gnnzoo.runs.folder import FOREVER, RunFolder
from gnnzoo.runs.parent import Parent
from gnnzoo.runs.records import PREDICTIONS_FILE, RUN_FILE, SUMMARY_FILE, Summary
from gnnzoo.runs.run import LearnerConfig, Run, make_learner, run_inputs
from gnnzoo.train.configure import user_settings
from gnnzoo.workflows.benchmark import protocol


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
    """Train and score on Matbench's official folds. Calling it again resumes.

    Args:
        tasks: The name of a task, such as "phonons", or several. By default, all nine.
        model: The architecture, or "forest" for the classical baseline. By default, the one that
            the settings or the parent name, or else gnnzoo's default.
        parent: A model to fine-tune: a pretrained name, a model file, a run's folder or an
            address. One that has learned a task's labels is refused.
        folds: Which of the folds 0 to 4 to run. By default, all five.
        data_dir: A folder that holds `matbench_<task>.json.gz`. By default, the file is downloaded.
        out: The folder for the results. By default, `runs/<model>`.
        config: A YAML file of settings.
        settings: Settings that override those of `config`, such as `{"train.epochs": 10}`.
        validate: Score on rows held out of each training fold, and never predict a test row.
            Use it for tuning.
        overwrite: Replace files in `out` that gnnzoo did not write, or that were edited.
        jobs: How many folds run at once. None means one a core, where memory allows.
        slurm: Parameters of submitit, such as `{"slurm_partition": "gpu"}`. If given, each fold of
            each task is a job of the cluster, and the call waits for them.
        on_summary: Called with each task's summary as soon as it is written.

    Returns:
        The content of each task's `summary.json`, by the task's name. Its `"score"` is the mean
        over all finished folds in the folder. Under DDP, only the first process gets them.
    """
    names = [tasks] if isinstance(tasks, str) else tasks or list(TASKS)
    chosen = list(dict.fromkeys(get_task(name) for name in names))
    cv_folds = protocol.checked_cv_folds(range(CV_FOLDS) if folds is None else folds)
    parent_model = Parent.load(parent)
    resolved = protocol.task_config(model, user_settings(config, settings), parent_model, validate)
    for task in chosen:
        protocol.refuse_known_task(task, parent_model)
    files = {task: task_file(task, Path(data_dir) if data_dir else None) for task in chosen}
    default_name = f"{resolved.architecture}-validation" if validate else resolved.architecture
    guard = WriteGuard(overwrite, [parent, config, *files.values()])
    root = RunFolder(Path(out or Path("runs", default_name)), guard)

    @lru_cache(maxsize=1)  # one task's data are in memory at a time
    def load(task: Task) -> _LoadedTask:
        data, folder = load_task(task, files[task]), root.subfolder(task.name)
        sized = resolved.sized_for(len(data.ids))
        return _LoadedTask(task, files[task], data, sized, parent_model, validate, folder)

    if not make_learner(resolved).devices.is_first_process:
        for task in chosen:
            execute(load(task).runs(cv_folds), root.path, jobs=jobs)
        return {}

    # Every refusal comes now, and not after other tasks have trained.
    _check_shared_files(chosen, root)
    for task in reversed(chosen):  # which leaves the first one loaded
        if parent_model or (root / task.name).exists():
            load(task).check(cv_folds, jobs or available_cores())

    summaries = {}
    # A cluster takes all tasks at once, and one machine takes them in turn.
    for group in [chosen] if slurm is not None else [[task] for task in chosen]:
        with ExitStack() as reserved:
            runs = (run for task in group for run in load(task).start(cv_folds, reserved))
            execute(runs, root.path, jobs=jobs, slurm=slurm)
        for task in group:
            summaries[task.name] = load(task).summarise().as_dict()
            with root.locked(FOREVER):
                write_submission(root.path, guard)
            on_summary(summaries[task.name])
            log.info("The report is %s", write_report(root / task.name, overwrite=overwrite))
    if len(_summarised_tasks(root)) > 1:
        log.info("The report of all tasks is %s", write_report(root.path, overwrite=overwrite))
    return summaries


@dataclass(frozen=True)
class _LoadedTask:
    """A task's data and config, and its folder, which holds a run for each fold."""

    task: Task
    file: Path
    data: LabelledData
    config: LearnerConfig
    parent: Parent | None
    validate: bool
    folder: RunFolder

    def runs(self, cv_folds: Iterable[int]) -> list[Run]:
        """Return a run for each of these folds that is not finished.

        The split of a finished fold is not checked, as releases choose validation rows differently.
        """
        missing = [cv_fold for cv_fold in cv_folds if not self._has_finished(cv_fold)]
        if not missing:
            return []
        data, config = self.data, self.config
        splits = protocol.task_splits(self.task, data, missing, config.split, self.validate)
        return [
            Run(data, config, split, self.folder.cv_fold(k), self.parent, matbench_fold=k)
            for k, split in splits.items()
        ]

    def check(self, cv_folds: Iterable[int], workers: int) -> None:
        """Raise if the parent has learned the task, or if a folder belongs to something else."""
        protocol.refuse_learned_rows(self.data, self.parent, workers)
        if self.folder.path.exists():
            self._reserve()
            for run in self.runs(k for k in cv_folds if self.folder.cv_fold(k).path.exists()):
                run.reserve()

    def start(self, cv_folds: Sequence[int], reserved: ExitStack) -> Iterator[Run]:
        """Take the task's folder, and yield its missing runs. A failure in `reserved` frees it."""
        protocol.warn_if_unofficial(self.data, self.file)
        self._reserve()
        reserved.enter_context(self.folder.released_on_failure())
        for cv_fold in filter(self._has_finished, cv_folds):
            log.info("%s: finished already", self.folder.cv_fold(cv_fold))
        yield from self.runs(cv_folds)

    def summarise(self) -> Summary:
        """Write the summary of all finished folds in the folder, and return it."""
        with self.folder.locked(FOREVER):
            finished = [k for k in range(CV_FOLDS) if self.folder.cv_fold(k).is_finished()]
            for cv_fold in finished:
                self.folder.cv_fold(cv_fold).check_owner(self.config, self._inputs)
            return write_summary(
                self.folder.path,
                self.task,
                finished,
                labels=protocol.task_labels(self.task, self.data),
                provenance=self.data.provenance,
                config=self.config.model_dump(mode="json"),
                scored_on="validation" if self.validate else "test",
            )

    @cached_property
    def _inputs(self) -> dict[str, Any]:
        return run_inputs(self.data, self.config, self.parent)

    def _has_finished(self, cv_fold: int) -> bool:
        folder = self.folder.cv_fold(cv_fold)
        return folder.is_finished() and (folder / RUN_FILE).exists()  # or it is someone else's file

    def _reserve(self) -> None:
        inputs = self._inputs | {"--validate option": self.validate}
        names = (SUMMARY_FILE, PREDICTIONS_FILE)
        # Several commands may run different folds of the task at once, so this waits its turn.
        with self.folder.locked(FOREVER):
            self.folder.reserve(self.config, inputs, (*names, f"fold_*/{RUN_FILE}"), names)


def _summarised_tasks(root: RunFolder) -> set[Path]:
    return {path.parent for path in root.path.glob(f"*/{SUMMARY_FILE}")}


def _check_shared_files(tasks: Sequence[Task], root: RunFolder) -> None:
    """Refuse to replace a report or a submission that is not gnnzoo's."""
    folders = {root / task.name for task in tasks}
    if len(folders | _summarised_tasks(root)) > 1:
        folders.add(root.path)
    for folder in sorted(folders):
        check_report(folder, root.guard)
    check_submission(root.path, root.guard)
