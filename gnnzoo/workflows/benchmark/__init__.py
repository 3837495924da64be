"""`gnnzoo bench`: train and score on Matbench's folds."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from gnnzoo.files import PathLike, WriteGuard
from gnnzoo.matbench.loading import task_file
from gnnzoo.matbench.submission import check_submission, write_submission
from gnnzoo.matbench.tasks import CV_FOLDS, Task
from gnnzoo.models.registry import DEFAULT_ARCHITECTURE
from gnnzoo.parallel import available_cores
from gnnzoo.progress import log
from gnnzoo.report.page import check_report, write_report
from gnnzoo.runs.execute import execute
from gnnzoo.runs.folder import FOREVER, RunFolder
from gnnzoo.runs.parent import Parent
from gnnzoo.runs.records import SUMMARY_FILE
from gnnzoo.runs.run import LearnerConfig, make_learner
from gnnzoo.train.configure import user_settings
from gnnzoo.workflows.benchmark import protocol
from gnnzoo.workflows.benchmark.task_runs import TaskRuns


def benchmark(
    tasks: str | Sequence[str] | None = None,
    model: str | None = None,
    *,
    parent: PathLike | None = None,
    folds: Sequence[int] | None = None,
    seeds: int = 1,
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
        tasks: The name of a task, such as "phonons", or several. By default, all thirteen; or
            the nine with structures, for a model that cannot learn from formulas.
        model: The architecture, or "forest" for the classical baseline. By default, the one that
            the settings or the parent name, or else gnnzoo's default for each task's input:
            "origami" for structures, and "trees" for formulas.
        parent: A model to fine-tune: a pretrained name, a model file, a run's folder or an
            address. One that has learned a task's labels is refused.
        folds: Which of the folds 0 to 4 to run. By default, all five.
        seeds: How many times each fold is trained, with seeds from `train.seed` up.
        data_dir: A folder that holds `matbench_<task>.json.gz`. By default, the file is downloaded.
        out: The folder for the results. By default, `runs/<model>`, or `runs/origami` for
            the default models.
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
        over all finished folds in the folder, for the first seed. With several seeds, `"seeds"`
        lists each one's score, `"mean"` is their mean and `"spread"` their standard deviation.
        Under DDP, only the first process gets them.
    """
    cv_folds = protocol.checked_cv_folds(range(CV_FOLDS) if folds is None else folds)
    parent_model, given = Parent.load(parent), user_settings(config, settings)
    names = [tasks] if isinstance(tasks, str) else tasks or ()
    configs = protocol.task_configs(names, model, given, parent_model, validate)
    for task, resolved in configs.items():
        protocol.check_seeds(resolved, seeds)
        protocol.refuse_known_task(task, parent_model)
    files = {task: task_file(task, Path(data_dir) if data_dir else None) for task in configs}
    # The default models share a folder, so that tasks run one by one add up to one submission.
    name = protocol.named_model(model, given, parent_model) or DEFAULT_ARCHITECTURE
    guard = WriteGuard(overwrite, [parent, config, *files.values()])
    root = RunFolder(Path(out or Path("runs", f"{name}-validation" if validate else name)), guard)
    loaded: dict[Task, TaskRuns] = {}

    def load(task: Task) -> TaskRuns:
        if task not in loaded:
            loaded.clear()  # first, so that one task's data are in memory at a time
            data = protocol.task_data(task, files[task], configs[task])
            sized, folder = configs[task].sized_for(len(data.ids)), root.subfolder(task.name)
            loaded[task] = TaskRuns(
                task, files[task], data, sized, parent_model, validate, folder, cv_folds, seeds
            )
        return loaded[task]

    # Under DDP, the other processes help with the distributed runs, and do nothing else.
    if helped := [t for t in configs if not make_learner(configs[t]).devices.is_first_process]:
        for task in helped:
            execute(load(task).missing_runs(), root.path, jobs=jobs)
        return {}

    # Every refusal comes now, and not after other tasks have trained.
    _check_shared_files(list(configs), root)
    for task in reversed(configs):  # which leaves the first one loaded
        if parent_model or (root / task.name).exists():
            load(task).check(jobs or available_cores())

    summaries = {}
    # A cluster takes many tasks at once, and one machine takes them in turn.
    for group in _job_arrays(configs) if slurm is not None else [[task] for task in configs]:
        with ExitStack() as reserved:
            runs = (run for task in group for run in load(task).start(reserved))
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


def _job_arrays(configs: Mapping[Task, LearnerConfig]) -> list[list[Task]]:
    """Return the tasks in groups whose jobs take the same numbers of nodes and processes."""
    groups: dict[tuple[int, int], list[Task]] = {}
    for task, config in configs.items():
        devices = make_learner(config).devices
        groups.setdefault((devices.nodes, devices.per_node), []).append(task)
    return list(groups.values())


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
