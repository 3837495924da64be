"""The runs of a sweep: a folder for each, and a record of how it ended."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from gnnzoo.errors import DivergedError, GnnzooError
from gnnzoo.files import read_json, write_json
from gnnzoo.predictor.inference import NOT_FINITE
from gnnzoo.progress import log
from gnnzoo.runs.folder import RunFolder
from gnnzoo.runs.records import Metrics
from gnnzoo.runs.run import Run
from gnnzoo.train import CHECKPOINT_FILE
from gnnzoo.train.config import RunConfig
from gnnzoo.train.config_files import format_assignments
from gnnzoo.workflows.sweep.criterion import Criterion
from gnnzoo.workflows.sweep.problem import Problem
from gnnzoo.workflows.training_data import Point

RUN_FOLDERS = "runs/*/*"
OUTCOME_FILE = "outcome.json"
LONGEST_NAME = 120  # file systems allow 255 bytes

# Takes the share of the epochs that is done and the running error, and says whether to give up.
Pruner = Callable[[float, float], bool]


class Repeat(NamedTuple):
    """The fold and the seed of one of the runs that each point gets."""

    cv_fold: int | None  # of a Matbench task
    seed: int


@dataclass(frozen=True)
class Outcome:
    """How one run ended: the content of its `outcome.json`."""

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
        """Which of its point's runs it was."""
        return Repeat(self.fold, self.seed)

    def write(self, folder: Path) -> None:
        """Record it in its run's folder, which then needs no checkpoint."""
        write_json(folder / OUTCOME_FILE, asdict(self))
        (folder / CHECKPOINT_FILE).unlink(missing_ok=True)
        log.info("%s: %s, %s", folder, self.status, self.note or f"score {self.score:.4g}")


class _Pruned(Exception):
    """Ends a run that has fallen behind."""


@dataclass(frozen=True, kw_only=True)
class PointRun(Run):
    """A run that records its outcome. Divergence ends it alone; any other error ends the sweep."""

    config: RunConfig
    point: Point
    criterion: Criterion
    pruner: Pruner | None = None

    def is_missing(self) -> bool:
        """Return whether the run has no outcome yet, or was only begun by a search."""
        outcome = read_outcome(self.folder.path)
        return outcome is None or outcome.status == "pruned"

    def prepare(self) -> bool:
        """Check the folder. Even a finished run has work to do, as it lacks its outcome."""
        super().prepare()
        return True

    def perform(self, workers: int = 1) -> None:
        """Train or resume, and write the outcome."""
        place = self.point, self.matbench_fold, self.config.train.seed
        try:
            super().perform(workers)
        except _Pruned as reason:
            outcome = Outcome(*place, "pruned", note=str(reason))
        except DivergedError as error:
            outcome = Outcome(*place, "failed", note=str(error).partition(";")[0])
        else:
            metrics = Metrics.read(self.folder.path)
            scores = metrics.as_dict()["scores"]["validation"]
            found = self.criterion.score(scores), self.criterion.by_target(scores)
            outcome = Outcome(*place, "finished", *found, metrics.parameters, metrics.seconds)
        outcome.write(self.folder.path)

    def after_epoch(self, epoch: dict[str, float]) -> None:
        """End the run if its validation error is not finite at last, or if the pruner says so."""
        epochs, keep = self.config.train.epochs or 1, self.config.train.keep
        done, error = int(epoch["epoch"]), self.criterion.running_error(epoch)
        if done == epochs and keep == "last" and math.isinf(error):
            raise DivergedError(f"on the validation rows, {NOT_FINITE}")
        if done < epochs and self.pruner and self.pruner(done / epochs, error):
            raise _Pruned(f"behind the median after epoch {done} of {epochs}")


def point_run(
    problem: Problem, point: Point, config: RunConfig, repeat: Repeat, out: RunFolder
) -> PointRun:
    """Return one run of a point, whose settings are `config`, in the sweep's folder `out`."""
    train = config.train.model_copy(update={"seed": repeat.seed})
    return PointRun(
        data=problem.source.labelled(config),
        config=config.model_copy(update={"train": train}).sized_for(problem.data.structure_count),
        split=problem.splits[repeat.cv_fold],
        folder=out.subfolder(run_name(point, repeat)),
        parent=problem.parent,
        matbench_fold=repeat.cv_fold,
        assignment=problem.assignment,
        point=point,
        criterion=problem.criterion,
    )


def run_name(point: Point, repeat: Repeat) -> str:
    """Return the path of a run's folder in the sweep's, such as "runs/model.depth=2/seed_0"."""
    text = format_assignments(dict(sorted(point.items()))).replace(", ", ",")
    name = re.sub(r"[^a-z0-9_.=,+-]", "_", text.lower())[:LONGEST_NAME]
    if name != text:
        name += f"-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
    cv_fold = "" if repeat.cv_fold is None else f"fold_{repeat.cv_fold}-"
    return f"runs/{name}/{cv_fold}seed_{repeat.seed}"


def read_outcome(folder: Path) -> Outcome | None:
    """Return the outcome of the run in `folder`, or None if it has not ended."""
    path = folder / OUTCOME_FILE
    try:
        return Outcome(**read_json(path)) if path.exists() else None
    except (ValueError, TypeError):
        raise GnnzooError(f"{path} is damaged; delete it, and run the same command") from None


def read_outcomes(out: Path) -> list[Outcome]:
    """Return the outcomes of all runs that have ended in a sweep's folder."""
    folders = sorted(path for path in out.glob(RUN_FOLDERS) if path.is_dir())
    return [outcome for outcome in map(read_outcome, folders) if outcome]


def counted_scores(runs: Sequence[Outcome], cv_fold_count: int) -> list[float]:
    """Return the scores of those seeds of one point that finished in every fold.

    Otherwise a seed that failed in a hard fold would improve the point's mean.
    """
    seeds = Counter(run.seed for run in runs if run.score is not None)
    return [run.score for run in runs if run.score is not None and seeds[run.seed] == cv_fold_count]
