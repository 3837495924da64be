"""`gnnzoo sweep`: train at many settings, and choose among them on validation rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gnnzoo.data.sources.reading import DataOptions
from gnnzoo.errors import GnnzooError, option, prefixed
from gnnzoo.files import PathLike, WriteGuard
from gnnzoo.matbench.tasks import TASKS, get_task
from gnnzoo.parallel import available_cores
from gnnzoo.progress import counted, log
from gnnzoo.runs.execute import Runnable, execute
from gnnzoo.runs.folder import ANOTHER_OUT, SKIPPED_FILE, RunFolder
from gnnzoo.runs.parent import Parent
from gnnzoo.runs.records import RUN_FILE
from gnnzoo.runs.run import run_inputs, split_hash
from gnnzoo.train.config import RunConfig
from gnnzoo.train.config_files import format_assignments
from gnnzoo.train.configure import user_settings, with_inputs
from gnnzoo.train.loggers import check_logger
from gnnzoo.workflows.fit import write_skipped
from gnnzoo.workflows.sweep.problem import Problem, data_problem, task_problem
from gnnzoo.workflows.sweep.results import (
    BEST_FILE,
    PLOT_FILE,
    TABLE_FILE,
    SweepResult,
    summarise,
    write_table,
)
from gnnzoo.workflows.sweep.runs import (
    OUTCOME_FILE,
    RUN_FOLDERS,
    Repeat,
    point_run,
    read_outcomes,
    run_name,
)
from gnnzoo.workflows.sweep.search import TRIALS_FILE, Search, import_optuna
from gnnzoo.workflows.sweep.space import GRID, RANGES, Space, resolved_point
from gnnzoo.workflows.training_data import Point, TargetNames

DEFAULT_TRIALS = 20


def sweep(
    data: Any,
    grid: Mapping[str, Sequence[Any]] | None = None,
    model: str | None = None,
    *,
    ranges: Mapping[str, Sequence[Any]] | None = None,
    trials: int | None = None,
    seeds: int = 1,
    targets: TargetNames = None,
    inputs: str | Sequence[str] | None = None,
    structures: PathLike | None = None,
    id_column: str | None = None,
    skip_invalid: bool = False,
    folds: Sequence[int] | None = None,
    data_dir: PathLike | None = None,
    parent: PathLike | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    jobs: int | None = 1,
    slurm: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> SweepResult:
    """Train at many settings, and compare them on validation rows. Calling it again resumes.

    No test row is predicted. A point is one value for each swept setting.

    Args:
        data: The name of a Matbench task, or any data that `fit` takes.
        grid: The values of each swept setting, such as `{"model.depth": [1, 2, 3]}`. Every
            combination is a point.
        model: The architecture, as in `fit`. To compare several, sweep "model.name".
        ranges: Settings for Optuna to search, each as `(low, high)` or `(low, high, "log")`. It
            then chooses among the grid's values too.
        trials: How many points the search of `ranges` tries. By default, 20.
        seeds: How many runs each point gets, with seeds from `train.seed` up.
        targets: The columns to learn, as in `fit`.
        inputs: The columns of further inputs, as in `fit`.
        structures: The folder or file that holds the structures which a table's rows name.
        id_column: The column that names each row's structure, if several could.
        skip_invalid: Leave out the rows that cannot be used, instead of raising an error.
        folds: For a Matbench task, the folds whose training rows are used. By default, fold 0.
        data_dir: For a Matbench task, a folder that holds its file, which is then not downloaded.
        parent: A model to fine-tune: a pretrained name, a model file, a run's folder or an address.
        out: The sweep's folder. By default, `runs/<data>-sweep`.
        config: A YAML file of the settings that are not swept.
        settings: Settings that override those of `config`, such as `{"train.epochs": 10}`.
        jobs: How many runs train at once. None means one a core, where memory allows.
        slurm: Parameters of submitit, such as `{"slurm_partition": "gpu"}`. If given, each run of
            a grid, or each trial of a search, is a job of the cluster, and the call waits for them.
        overwrite: Replace files in `out` that gnnzoo did not write, or that were edited.

    Returns:
        The scores of all runs that the folder holds, and the best point.
    """
    space = Space.checked(grid or {}, ranges or {})
    _check_counts(space, seeds, trials)
    given = with_inputs(user_settings(config, settings), inputs)
    given = {("model.name" if key == "model" else key): value for key, value in given.items()}
    fixed = {key: value for key, value in given.items() if key not in space.keys}
    corners, parent_model = space.corners(), Parent.load(parent)
    if _names_task(data):
        if targets or structures or id_column or skip_invalid:
            raise GnnzooError(
                f"{data} is a Matbench task, which takes no {option('targets', '--target')} and "
                f"no options for reading a table; for a file or folder of that name, write ./{data}"
            )
        problem = task_problem(get_task(data), model, fixed, corners, parent_model, folds, data_dir)
    elif folds is not None or data_dir is not None:
        names = f"{option('folds')} and {option('data_dir')}"
        raise GnnzooError(f"{names} go with a Matbench task: {', '.join(TASKS)}")
    else:
        options = DataOptions(structures, id_column, skip_invalid, jobs or available_cores())
        problem = data_problem(data, targets, model, fixed, corners, parent_model, options)
    log.info("Choosing by the validation %s", problem.criterion.label)
    problem.warn_of_missing_classes()
    points, configs = _checked_points(problem, corners)
    first_seed = configs[0].train.seed
    repeats = [Repeat(cv_fold, first_seed + k) for k in range(seeds) for cv_fold in problem.splits]
    folder = RunFolder(
        Path(out or Path("runs", f"{problem.data.name}-sweep")),
        WriteGuard(overwrite, [data, structures, parent, config]),
    )

    runs: Sequence[Runnable]
    with folder.locked():  # apart from the next, as a folder that is refused must not be released
        _reserve(problem, points[0], folder)
    saved = [f"{RUN_FOLDERS}/{RUN_FILE}", f"{RUN_FOLDERS}/{OUTCOME_FILE}", TRIALS_FILE]
    with folder.released_on_failure(saved), folder.locked():
        write_skipped(problem.source.skipped, folder)
        if space.ranges:
            search = Search(problem, space.resolved(points), configs[0], repeats, folder)
            runs = search.missing_trials(trials or DEFAULT_TRIALS)
        else:
            # Seed by seed, so that a sweep that is stopped early has tried every point.
            every = [
                point_run(problem, point, point_config, repeat, folder)
                for repeat in repeats
                for point, point_config in zip(points, configs, strict=True)
            ]
            runs = [run for run in every if run.is_missing()]
        if runs:
            _check_same_rows(problem, folder)
        log.info("%s: %s to go", folder, counted(len(runs), "trial" if space.ranges else "run"))
        try:
            execute(runs, folder.path, jobs=jobs, slurm=slurm)
        except BaseException:
            write_table(problem, space.keys, folder.path)
            raise
        return summarise(problem, space.keys, folder.path)


def _check_counts(space: Space, seeds: int, trials: int | None) -> None:
    for name, count in {"seeds": seeds, "trials": trials}.items():
        if count is not None and count < 1:
            raise GnnzooError(f"{option(name)} must be at least 1")
    if trials and not space.ranges:
        raise GnnzooError(f"{option('trials')} goes with {RANGES}; {GRID} runs all its points")
    if space.ranges:
        import_optuna()


def _names_task(data: Any) -> bool:
    return isinstance(data, str) and data.removeprefix("matbench_") in TASKS


def _checked_points(
    problem: Problem, corners: Sequence[Point]
) -> tuple[list[Point], list[RunConfig]]:
    """Return each different point, with its values as the config holds them, and its config."""
    points, configs = [], []
    for given in corners:
        with prefixed(f"at {format_assignments(given)}"):
            config = problem.config(given)
            problem.source.labelled(config)  # refuses, for one, the logarithm of a negative label
            check_logger(config.train)
        if (point := resolved_point(given, config)) not in points:
            points.append(point)
            configs.append(config)
    return points, configs


def _reserve(problem: Problem, first: Point, out: RunFolder) -> None:
    """Take the sweep's folder, or check that it holds this sweep.

    The folder records the config of the first point ever run in it, which must come out the same.
    """
    if owner := out.owner():
        if not isinstance(stored := owner.inputs.get("first point"), dict):
            raise GnnzooError(f"{out} holds a run that is no sweep; {ANOTHER_OUT}")
        if stored.keys() != first.keys():
            raise GnnzooError(f"{out} holds a sweep of {', '.join(stored)}; {ANOTHER_OUT}")
        first = stored

    def config_at(point: Point) -> RunConfig:
        place = format_assignments(point)
        with prefixed(f"{out} holds a different sweep, so {ANOTHER_OUT}; at {place}"):
            return problem.config(point)

    config = config_at(first).sized_for(problem.data.structure_count)
    inputs = run_inputs(problem.source.labelled(config), config, problem.parent)
    inputs |= {"choice of folds": ",".join(map(str, problem.splits)), "first point": first}
    rewritten = [TABLE_FILE, PLOT_FILE, BEST_FILE]
    if problem.source.skipped:
        rewritten.append(SKIPPED_FILE)
    outputs = [*rewritten, TRIALS_FILE, f"{RUN_FOLDERS}/{OUTCOME_FILE}"]
    out.reserve(config, inputs, outputs, rewritten)
    # A setting may be the first architecture's default and not another's, so check one run of each.
    finished = [outcome for outcome in read_outcomes(out.path) if outcome.score is not None]
    for outcome in {outcome.point.get("model.name"): outcome for outcome in finished}.values():
        run = point_run(problem, outcome.point, config_at(outcome.point), outcome.repeat, out)
        run.folder.check_owner(run.config, run_inputs(run.data, run.config, run.parent))


def _check_same_rows(problem: Problem, out: RunFolder) -> None:
    """Refuse to add runs to those of a release that chose other validation rows."""
    hashes = {cv_fold: split_hash(split) for cv_fold, split in problem.splits.items()}
    for outcome in read_outcomes(out.path):
        folder = out.subfolder(run_name(outcome.point, outcome.repeat))
        if (owner := folder.owner()) and owner.inputs.get("split") != hashes[outcome.fold]:
            raise GnnzooError(
                f"{folder} was validated on other rows than a new run would be, so their scores "
                f"could not be compared; {ANOTHER_OUT}"
            )
