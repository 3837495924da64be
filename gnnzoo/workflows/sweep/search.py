"""A search of ranges: Optuna proposes each point, and runs that fall behind are pruned.

The study is rebuilt from the folder for every proposal, so there is no database to keep in step
with it, and a resumed search proposes what an unbroken one would.
"""

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median
from types import ModuleType
from typing import Any

import numpy as np
from filelock import FileLock

from gnnzoo.errors import GnnzooError
from gnnzoo.files import WriteGuard, read_json, write_json
from gnnzoo.workflows.sweep.problem import Problem
from gnnzoo.workflows.sweep.runs import (
    Outcome,
    Pruner,
    Repeat,
    counted_scores,
    read_outcome,
    read_outcomes,
    record,
    run_folder,
    run_point,
)
from gnnzoo.workflows.sweep.space import Point, Space

TRIALS_FILE = "trials.json"
RANDOM_TRIALS = 6  # before the sampler goes by the scores
FEWEST_CURVES = 4  # finished runs, before their median means anything
GRACE = 1 / 3  # of the epochs; a high learning rate looks bad until it has begun to fall
DIGITS = 3  # of a proposed number, so that it can be read and typed


def import_optuna() -> ModuleType:
    try:
        import optuna
    except ImportError:
        raise GnnzooError('--range needs the optuna extra: pip install ".[optuna]"') from None
    return optuna


@dataclass(frozen=True)
class Search:
    space: Space  # with values as resolved: the ends of a range of whole numbers are ints
    repeats: Sequence[Repeat]
    out: Path
    guard: WriteGuard

    def points(self) -> list[Point]:
        """Of the trials that have been proposed, in order."""
        path = self.out / TRIALS_FILE
        return read_json(path) if path.exists() else []

    def missing(self, point: Point) -> list[Repeat]:
        """A point that was pruned gets no further seeds."""
        found = {r: read_outcome(run_folder(self.out, point, r)) for r in self.repeats}
        if any(outcome and outcome.status == "pruned" for outcome in found.values()):
            return []
        return [repeat for repeat, outcome in found.items() if outcome is None]

    def run_trial(self, problem: Problem, point: Point | None) -> None:
        """Go on with `point`, or else propose a new one."""
        if point is None:
            with FileLock(self.out / ".trials.lock"):
                earlier = self.points()
                point = self._propose(earlier, problem.criterion.maximise)
                write_json(self.out / TRIALS_FILE, [*earlier, point])
            if point in earlier:  # another trial runs it, or has
                return
        try:
            problem.experiment(problem.config(point))
        except GnnzooError as error:  # the ends of a range were valid, but this between them is not
            for repeat in self.missing(point):
                record(self.out, Outcome(point, *repeat, "failed", note=str(error)))
        while missing := self.missing(point):
            is_first = missing[0] == self.repeats[0]
            pruner = self._median_pruner(problem) if is_first else None
            run_point(problem, point, missing[0], self.out, self.guard, pruner)

    def _median_pruner(self, problem: Problem) -> Pruner | None:
        if not problem.criterion.is_in_history:
            return None
        curves = []
        for outcome in read_outcomes(self.out):
            if outcome.status == "finished" and outcome.repeat == self.repeats[0]:
                path = run_folder(self.out, outcome.point, outcome.repeat) / "history.csv"
                with path.open(newline="", encoding="utf-8") as file:
                    rows = list(csv.DictReader(file))
                epochs = [{k: float(v or "nan") for k, v in row.items()} for row in rows]
                curves.append([problem.criterion.running_error(epoch) for epoch in epochs])

        def is_behind(share: float, error: float) -> bool:
            # By share and not by epoch, since the epochs may be swept too.
            others = [curve[max(round(share * len(curve)), 1) - 1] for curve in curves]
            return share >= GRACE and error > median(others)

        return is_behind if len(curves) >= FEWEST_CURVES else None

    def _propose(self, earlier: list[Point], maximise: bool) -> Point:
        optuna = import_optuna()
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            seed = np.random.SeedSequence([self.repeats[0].seed, len(earlier)]).generate_state(1)
            sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=int(seed[0]))
            study = optuna.create_study(sampler=sampler, direction="minimize")
            distributions = self._distributions(optuna)
            for point, value in self._known(earlier, -1 if maximise else 1):
                study.add_trial(
                    optuna.trial.create_trial(
                        params=self._as_parameters(point), distributions=distributions, value=value
                    )
                )
            return self._as_point(study.ask(distributions).params)
        finally:
            optuna.logging.set_verbosity(verbosity)

    def _known(self, earlier: list[Point], sign: int) -> list[tuple[Point, float]]:
        """Each point with a value to minimise.

        One without a score counts as the worst. That steers away from failed and pruned points,
        and keeps parallel trials apart.
        """
        outcomes, points = read_outcomes(self.out), list(earlier)
        for outcome in outcomes:
            if outcome.point not in points:  # from a grid in the same folder
                points.append(outcome.point)
        known, folds = [], len({repeat.fold for repeat in self.repeats})
        for point in filter(self._holds, points):
            scores = counted_scores([o for o in outcomes if o.point == point], folds)
            known.append((point, sign * fmean(scores) if scores else math.inf))
        return known

    def _holds(self, point: Point) -> bool:
        return all(point[key] in values for key, values in self.space.grid.items()) and all(
            isinstance(point[key], int | float) and low <= point[key] <= high
            for key, (low, high, _) in self.space.ranges.items()
        )

    def _distributions(self, optuna: ModuleType) -> dict[str, Any]:
        kinds = optuna.distributions
        # Choices go by their place, since Optuna takes no lists as values.
        found = {
            k: kinds.CategoricalDistribution(range(len(v))) for k, v in self.space.grid.items()
        }
        for key, (low, high, log) in self.space.ranges.items():
            is_whole = isinstance(low, int) and isinstance(high, int)
            kind = kinds.IntDistribution if is_whole else kinds.FloatDistribution
            found[key] = kind(low, high, log=log)
        return found

    def _as_parameters(self, point: Point) -> dict[str, Any]:
        return point | {key: values.index(point[key]) for key, values in self.space.grid.items()}

    def _as_point(self, parameters: dict[str, Any]) -> Point:
        point = {key: values[parameters[key]] for key, values in self.space.grid.items()}
        for key, (low, high, _) in self.space.ranges.items():
            value = parameters[key]
            if isinstance(value, float):
                # A narrow range needs more digits, or all its points would be one.
                narrow = max(0, math.ceil(math.log10(max(abs(low), abs(high)) / (high - low) / 3)))
                value = float(min(max(float(f"{value:.{DIGITS + narrow}g}"), low), high))
            point[key] = value
        return point
