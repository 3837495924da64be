"""`gnnzoo sweep`: train at many settings, and choose among them on validation rows."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gnnzoo.data.cache import cached_graphs
from gnnzoo.data.sources.labelling import BadRow
from gnnzoo.errors import GnnzooError, prefixed
from gnnzoo.files import PathLike, WriteGuard, naming_write_errors
from gnnzoo.matbench.tasks import COMPOSITION_TASKS, TASKS, get_task
from gnnzoo.parallel import available_cores
from gnnzoo.progress import log
from gnnzoo.runs.execute import run_jobs
from gnnzoo.runs.folder import RUN_FILE, claim, locked, read_record, released_on_failure, verify
from gnnzoo.runs.parent import Parent
from gnnzoo.structures.disorder import orderings
from gnnzoo.tables.writing import save_csv
from gnnzoo.train.config import RunConfig
from gnnzoo.train.configure import user_settings
from gnnzoo.train.loggers import check_logger
from gnnzoo.workflows.benchmark import PARALLEL_ROWS
from gnnzoo.workflows.fit import SKIPPED_FILE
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
    describe,
    read_outcome,
    read_outcomes,
    run_folder,
    run_point,
)
from gnnzoo.workflows.sweep.search import TRIALS_FILE, Search, import_optuna
from gnnzoo.workflows.sweep.space import Point, Range, Space
from gnnzoo.workflows.training_data import TargetNames

DEFAULT_TRIALS = 20
Work = Callable[[Problem], object]


def sweep(
    data: Any,
    grid: Mapping[str, Sequence[Any]] | None = None,
    model: str | None = None,
    *,
    ranges: Mapping[str, Sequence[Any]] | None = None,
    trials: int | None = None,
    seeds: int = 1,
    targets: TargetNames = None,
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
    overwrite: bool = False,
) -> SweepResult:
    """Train at every combination of `grid`, `seeds` times, and score on the validation rows.

    `data` is a Matbench task's name, or whatever `fit` takes. With `ranges`, each `(low, high)` or
    `(low, high, "log")`, Optuna proposes `trials` points, and chooses among the grid's values too.
    """
    space = Space.checked(grid or {}, ranges or {})
    if seeds < 1 or (trials is not None and trials < 1):
        raise GnnzooError("--seeds and --trials must be at least 1")
    if trials and not space.ranges:
        raise GnnzooError("--trials goes with --range; a grid runs all its points")
    if space.ranges:
        import_optuna()
    given = user_settings(config, settings)
    given = {("model.name" if key == "model" else key): value for key, value in given.items()}
    fixed = {key: value for key, value in given.items() if key not in space.keys}
    shared = model, fixed, space.corners()[0], Parent.load(parent)
    workers = jobs or available_cores()
    if _names_task(data) or folds is not None or data_dir is not None:
        if not _names_task(data):
            tasks = ", ".join(TASKS)
            raise GnnzooError(f"--folds and --data-dir go with a Matbench task: {tasks}")
        if targets or structures or id_column or skip_invalid:
            raise GnnzooError(
                f"{data} is a Matbench task, which takes no --target, --structures, --id-column "
                f"or --skip-invalid; for a file or folder of that name, write ./{data}"
            )
        problem = task_problem(get_task(data), *shared, folds=folds, data_dir=data_dir)
    else:
        problem = data_problem(
            data,
            targets,
            *shared,
            structures=structures,
            id_column=id_column,
            skip_invalid=skip_invalid,
            workers=workers,
        )
    log.info("Choosing by the validation %s", problem.criterion.label)
    problem.warn_of_missing_classes()
    points, configs = _checked_points(problem, space)
    first_seed = configs[0].train.seed
    repeats = [Repeat(fold, first_seed + k) for k in range(seeds) for fold in problem.splits]
    out = Path(out or Path("runs") / f"{problem.data.name}-sweep")

    guard = WriteGuard(overwrite, [data, structures, parent, config])
    with locked(out):  # first, since a folder that is refused is not ours to release
        _claim(problem, points[0], out, guard)
    saved = [f"{RUN_FOLDERS}/{name}" for name in (RUN_FILE, OUTCOME_FILE)]
    with released_on_failure(out, [*saved, TRIALS_FILE, SKIPPED_FILE]), locked(out):
        if problem.skipped:
            save_csv(out / SKIPPED_FILE, BadRow._fields, (r._asdict() for r in problem.skipped))
        if space.ranges:
            search = Search(_as_resolved(space, points), repeats, out, guard)
            work = _missing_trials(search, trials or DEFAULT_TRIALS)
        else:
            work = _missing_runs(points, repeats, out, guard)
        log.info("%s: %d %s to go", out, len(work), "trials" if space.ranges else "runs")
        if work:  # the corners of a search are never run, so their graphs would be wasted
            _build_graphs(problem, configs[:1] if space.ranges else configs, workers)
        if jobs is None and len(problem.data.ids) > PARALLEL_ROWS:
            jobs = 1
        try:
            with TemporaryDirectory() as scratch:
                carrier = _Carrier(problem, Path(scratch, "problem.pickle"))
                pending = [partial(carrier.do, piece) for piece in work]
                run_jobs(pending, configs[0].train, jobs, None, out)
        except BaseException:
            write_table(problem, space.keys, out)
            raise
        return summarise(problem, space.keys, out)


def _names_task(data: Any) -> bool:
    return isinstance(data, str) and data.removeprefix("matbench_") in (*TASKS, *COMPOSITION_TASKS)


def _checked_points(problem: Problem, space: Space) -> tuple[list[Point], list[RunConfig]]:
    """Each different point, with its values as resolved, and its config."""
    points, configs = [], []
    for given in space.corners():
        with prefixed(f"at {describe(given)}"):
            config = problem.config(given)
            problem.experiment(config)
            check_logger(config.train)
        if (point := problem.as_resolved(given, config)) not in points:
            points.append(point)
            configs.append(config)
    return points, configs


def _as_resolved(space: Space, corners: Sequence[Point]) -> Space:
    values: dict[str, list[Any]] = {key: [] for key in space.keys}
    for corner in corners:
        for key, value in corner.items():
            values[key] += [] if value in values[key] else [value]
    for key in space.ranges:
        if len(values[key]) != 2 or any(type(end) not in (int, float) for end in values[key]):
            raise GnnzooError(f"{key} is not a number, so it takes --grid and not --range")
    ranges = {k: Range(min(values[k]), max(values[k]), r.log) for k, r in space.ranges.items()}
    return Space({key: values[key] for key in space.grid}, ranges)


def _claim(problem: Problem, first: Point, out: Path, guard: WriteGuard) -> None:
    """The folder goes by the first point ever run in it, whose config must come out the same."""
    if record := read_record(out):
        if not isinstance(stored := record.inputs.get("first point"), dict):
            raise GnnzooError(f"{out} holds a run that is no sweep; choose another --out")
        if stored.keys() != first.keys():
            raise GnnzooError(f"{out} holds a sweep of {', '.join(stored)}; choose another --out")
        first = stored
    experiment = problem.experiment(_config_in(out, problem, first))
    folds = ",".join(map(str, problem.splits))
    inputs = experiment.inputs | {"choice of folds": folds, "first point": first}
    rewritten = [TABLE_FILE, PLOT_FILE, BEST_FILE, *([SKIPPED_FILE] if problem.skipped else [])]
    outputs = [*rewritten, TRIALS_FILE, f"{RUN_FOLDERS}/{OUTCOME_FILE}"]
    claim(out, experiment.config, inputs, outputs, guard, rewritten)
    # A setting may be the first architecture's default and not another's.
    by_name = {o.point.get("model.name"): o for o in read_outcomes(out) if o.score is not None}
    for outcome in by_name.values():
        experiment = problem.experiment(_config_in(out, problem, outcome.point), outcome.seed)
        folder = run_folder(out, outcome.point, outcome.repeat)
        verify(folder, experiment.config, experiment.inputs)


def _config_in(out: Path, problem: Problem, point: Point) -> RunConfig:
    with prefixed(f"{out} holds a different sweep, so choose another --out; at {describe(point)}"):
        return problem.config(point)


def _missing_runs(
    points: Sequence[Point], repeats: Sequence[Repeat], out: Path, guard: WriteGuard
) -> list[Work]:
    """Seed by seed, so that a sweep that is stopped early has tried every point."""
    return [
        partial(run_point, point=point, repeat=repeat, out=out, guard=guard)
        for repeat in repeats
        for point in points
        if not (outcome := read_outcome(run_folder(out, point, repeat)))
        or outcome.status == "pruned"
    ]


def _missing_trials(search: Search, trials: int) -> list[Work]:
    proposed = search.points()
    begun = [p for k, p in enumerate(proposed) if p not in proposed[:k] and search.missing(p)]
    return [partial(search.run_trial, point=p) for p in begun + [None] * (trials - len(proposed))]


def _build_graphs(problem: Problem, configs: Sequence[RunConfig], workers: int) -> None:
    """Into the cache, with all cores. A graph that cannot be built then fails before any run."""
    geometries = [o.geometry for material in problem.data.materials for o in orderings(material)]
    for spec in dict.fromkeys(config.graph for config in configs):
        cached_graphs(geometries, spec, workers)


@dataclass(frozen=True)
class _Carrier:
    """Takes the problem to a worker through a file, which that reads once for all its runs."""

    problem: Problem
    file: Path

    def do(self, work: Work) -> None:
        work(self.problem)

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.file.exists():
            with naming_write_errors(self.file):
                self.file.write_bytes(pickle.dumps(self.problem))
        return _unpacked, (self.file,)


@lru_cache(maxsize=1)
def _unpacked(file: Path) -> _Carrier:
    return _Carrier(pickle.loads(file.read_bytes()), file)
