"""The runs of a sweep: a folder for each, and a record of how it ended."""

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from gnnzoo.errors import DivergedError, GnnzooError
from gnnzoo.files import WriteGuard, read_json, write_json
from gnnzoo.predictor.inference import NOT_FINITE
from gnnzoo.progress import log
from gnnzoo.runs.run import read_metrics
from gnnzoo.train.recorder import CHECKPOINT_FILE
from gnnzoo.workflows.sweep.problem import Problem
from gnnzoo.workflows.sweep.space import Point

RUN_FOLDERS = "runs/*/*"
OUTCOME_FILE = "outcome.json"
LONGEST_NAME = 120  # file systems allow 255 bytes

# From the share of the epochs that is done and the running error: whether to give up.
Pruner = Callable[[float, float], bool]


class Repeat(NamedTuple):
    fold: int | None
    seed: int


@dataclass(frozen=True)
class Outcome:
    point: Point
    fold: int | None
    seed: int
    status: Literal["finished", "failed", "pruned"]
    score: float | None = None
    by_target: dict[str, float] = field(default_factory=dict)
    parameters: int | None = None
    seconds: float | None = None
    note: str = ""

    @property
    def repeat(self) -> Repeat:
        return Repeat(self.fold, self.seed)


class _Pruned(Exception):
    pass


def describe(point: Point) -> str:
    """As `--set` would take it."""
    return ", ".join(
        f"{key}={value if isinstance(value, str) else json.dumps(value)}"
        for key, value in point.items()
    )


def run_folder(out: Path, point: Point, repeat: Repeat) -> Path:
    text = describe(dict(sorted(point.items()))).replace(", ", ",")
    name = re.sub(r"[^a-z0-9_.=,+-]", "_", text.lower())[:LONGEST_NAME]
    if name != text:
        name += f"-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
    fold = "" if repeat.fold is None else f"fold_{repeat.fold}-"
    return out / "runs" / name / f"{fold}seed_{repeat.seed}"


def read_outcome(folder: Path) -> Outcome | None:
    path = folder / OUTCOME_FILE
    try:
        return Outcome(**read_json(path)) if path.exists() else None
    except (ValueError, TypeError):
        raise GnnzooError(f"{path} is damaged; delete it, and run the same command") from None


def read_outcomes(out: Path) -> list[Outcome]:
    folders = sorted(path for path in out.glob(RUN_FOLDERS) if path.is_dir())
    return [outcome for outcome in map(read_outcome, folders) if outcome]


def counted_scores(runs: Sequence[Outcome], folds: int) -> list[float]:
    """Of a point's seeds that finished in all folds: one that missed a hard fold would win."""
    seeds = Counter(run.seed for run in runs if run.score is not None)
    return [run.score for run in runs if run.score is not None and seeds[run.seed] == folds]


def run_point(
    problem: Problem,
    point: Point,
    repeat: Repeat,
    out: Path,
    guard: WriteGuard,
    pruner: Pruner | None = None,
) -> Outcome:
    """Train or resume one run. Divergence ends it alone; any other error ends the sweep."""
    folder, criterion = run_folder(out, point, repeat), problem.criterion
    plain = problem.experiment(problem.config(point), repeat.seed)
    epochs, keep = plain.config.train.epochs or 1, plain.config.train.keep

    def watch(epoch: dict[str, float]) -> None:
        done, error = int(epoch["epoch"]), criterion.running_error(epoch)
        if done == epochs and keep == "last" and math.isinf(error):
            raise DivergedError(f"on the validation rows, {NOT_FINITE}")
        if done < epochs and pruner and pruner(done / epochs, error):
            raise _Pruned(f"behind the median after epoch {done} of {epochs}")

    remarks = {"split": {"matbench_fold": repeat.fold}} if problem.is_task else problem.remarks
    try:
        experiment = replace(plain, on_epoch=watch, guard=guard)
        experiment.run(problem.splits[repeat.fold], folder, remarks)
    except _Pruned as reason:
        return record(out, Outcome(point, *repeat, "pruned", note=str(reason)))
    except DivergedError as error:
        return record(out, Outcome(point, *repeat, "failed", note=str(error).partition(";")[0]))
    metrics = read_metrics(folder)
    scores = metrics["scores"]["validation"]
    found = criterion.score(scores), criterion.by_target(scores)
    costs = metrics["parameters"], metrics["seconds"]
    return record(out, Outcome(point, *repeat, "finished", *found, *costs))


def record(out: Path, outcome: Outcome) -> Outcome:
    folder = run_folder(out, outcome.point, outcome.repeat)
    write_json(folder / OUTCOME_FILE, asdict(outcome))
    (folder / CHECKPOINT_FILE).unlink(missing_ok=True)
    log.info("%s: %s, %s", folder, outcome.status, outcome.note or f"score {outcome.score:.4g}")
    return outcome
