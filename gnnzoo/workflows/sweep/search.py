"""A search of ranges: Optuna proposes each point, and runs that fall behind are pruned.

The study is rebuilt from the folder for every proposal, so there is no database to keep in step
with it, and a resumed search proposes what an unbroken one would.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median
from types import ModuleType
from typing import Any

import numpy as np
from filelock import FileLock

from gnnzoo.data.labelled import LabelledData
from gnnzoo.errors import GnnzooError
from gnnzoo.files import read_json, write_json
from gnnzoo.runs.csv_records import HISTORY_FILE, read_history
from gnnzoo.runs.folder import RunFolder
from gnnzoo.runs.learner import Learner
from gnnzoo.runs.run import make_learner
from gnnzoo.train.config import RunConfig
from gnnzoo.workflows.sweep.problem import Problem
from gnnzoo.workflows.sweep.runs import (
    Outcome,
    Pruner,
    Repeat,
    counted_scores,
    point_run,
    read_outcome,
    read_outcomes,
    run_name,
)
from gnnzoo.workflows.sweep.space import RANGES, Space
from gnnzoo.workflows.training_data import Point

TRIALS_FILE = "trials.json"
RANDOM_TRIALS = 6  # before the sampler goes by the scores
FEWEST_CURVES = 4  # finished runs, before their median means anything
UNPRUNED_SHARE = 1 / 3  # of the epochs; a high learning rate looks bad until it has begun to fall
DIGITS = 3  # of a proposed number, so that it can be read and typed


def import_optuna() -> ModuleType:
    """Return the optuna module, or raise an error that says how to install it."""
    try:
        import optuna
    except ImportError:
        raise GnnzooError(f'{RANGES} needs the optuna extra: pip install ".[optuna]"') from None
    return optuna


@dataclass(frozen=True)
class Search:
    """Proposes points, and runs each with all its `repeats` in the sweep's folder `out`."""

    problem: Problem
    space: Space  # resolved, so the ends of a range of whole numbers are ints
    first_config: RunConfig  # of one corner of the space
    repeats: Sequence[Repeat]
    out: RunFolder

    def missing_trials(self, count: int) -> list["Trial"]:
        """Return the trials that were begun and not ended, then new ones to make `count` in all."""
        proposed = self._proposed()
        begun = [p for k, p in enumerate(proposed) if p not in proposed[:k] and self._missing(p)]
        new = [Trial(self, None) for _ in range(count - len(proposed))]
        return [*(Trial(self, point) for point in begun), *new]

    def new_point(self) -> Point | None:
        """Propose a point and record it. Return None if it was proposed before."""
        with FileLock(self.out / ".trials.lock"):
            earlier = self._proposed()
            point = self._propose(earlier)
            write_json(self.out / TRIALS_FILE, [*earlier, point])
        return None if point in earlier else point

    def run_point(self, point: Point, workers: int) -> None:
        """Carry out the runs that a point lacks. Only its first repeat can be pruned."""
        try:
            config = self.problem.config(point)
            runs = {r: point_run(self.problem, point, config, r, self.out) for r in self.repeats}
        except GnnzooError as error:  # the ends of a range were valid, but this between them is not
            for repeat in self._missing(point):
                outcome = Outcome(point, *repeat, "failed", note=str(error))
                outcome.write(self.out / run_name(point, repeat))
            return
        while missing := self._missing(point):
            pruner = self._median_pruner() if missing[0] == self.repeats[0] else None
            replace(runs[missing[0]], pruner=pruner).perform(workers)

    def _proposed(self) -> list[Point]:
        path = self.out / TRIALS_FILE
        return read_json(path) if path.exists() else []

    def _missing(self, point: Point) -> list[Repeat]:
        """Return the repeats that a point still needs. Once it is pruned, it needs none."""
        found = {r: read_outcome(self.out / run_name(point, r)) for r in self.repeats}
        if any(outcome and outcome.status == "pruned" for outcome in found.values()):
            return []
        return [repeat for repeat, outcome in found.items() if outcome is None]

    def _median_pruner(self) -> Pruner | None:
        criterion = self.problem.criterion
        if not criterion.is_in_history:
            return None
        curves = []
        for outcome in read_outcomes(self.out.path):
            folder = self.out / run_name(outcome.point, outcome.repeat)
            has_epochs = (folder / HISTORY_FILE).exists()  # trees have none
            if outcome.status == "finished" and outcome.repeat == self.repeats[0] and has_epochs:
                history = read_history(folder)
                curves.append([criterion.running_error(row) for row in history.to_dict("records")])

        def is_behind(share: float, error: float) -> bool:
            # By share and not by epoch, since the epochs may be swept too.
            others = [curve[max(round(share * len(curve)), 1) - 1] for curve in curves]
            return share >= UNPRUNED_SHARE and error > median(others)

        return is_behind if len(curves) >= FEWEST_CURVES else None

    def _propose(self, earlier: list[Point]) -> Point:
        optuna = import_optuna()
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            seed = np.random.SeedSequence([self.repeats[0].seed, len(earlier)]).generate_state(1)
            sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=int(seed[0]))
            study = optuna.create_study(sampler=sampler, direction="minimize")
            distributions = self._distributions(optuna)
            for point, value in self._known(earlier):
                study.add_trial(
                    optuna.trial.create_trial(
                        params=self._as_parameters(point), distributions=distributions, value=value
                    )
                )
            return self._as_point(study.ask(distributions).params)
        finally:
            optuna.logging.set_verbosity(verbosity)

    def _known(self, earlier: list[Point]) -> list[tuple[Point, float]]:
        """Return each earlier point that lies in the space, with a value to minimise.

        One without a score counts as the worst. That steers away from failed and pruned points,
        and keeps parallel trials apart.
        """
        outcomes, points = read_outcomes(self.out.path), list(earlier)
        for outcome in outcomes:
            if outcome.point not in points:  # from a grid in the same folder
                points.append(outcome.point)
        known, sign = [], -1 if self.problem.criterion.maximise else 1
        for point in filter(self._is_in_space, points):
            runs = [outcome for outcome in outcomes if outcome.point == point]
            scores = counted_scores(runs, len(self.problem.splits))
            known.append((point, sign * fmean(scores) if scores else math.inf))
        return known

    def _is_in_space(self, point: Point) -> bool:
        return all(point[key] in values for key, values in self.space.grid.items()) and all(
            isinstance(point[key], int | float) and low <= point[key] <= high
            for key, (low, high, _) in self.space.ranges.items()
        )

    def _distributions(self, optuna: ModuleType) -> dict[str, Any]:
        kinds = optuna.distributions
        # A choice is given by its index, since Optuna takes no lists as values.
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


@dataclass(frozen=True)
class Trial:
    """One point of a search, as `execute` takes it.

    A new trial has no point until it starts, so that its proposal can use all the scores so far.
    """

    search: Search
    point: Point | None

    @property
    def data(self) -> LabelledData:
        """The rows that it learns from."""
        return self.search.problem.data

    @property
    def folder(self) -> RunFolder:
        return self.search.out

    def learner(self) -> Learner:
        """Return the learner of the search's first corner, as the trial's own is not yet known."""
        return make_learner(self.search.first_config)

    def prepare(self) -> bool:
        """Return True: `Search.missing_trials` makes only trials that have work to do."""
        return True

    def perform(self, workers: int = 1) -> None:
        """Go on with the trial's point, or else with a new one that no other trial has."""
        if point := self.point or self.search.new_point():
            self.search.run_point(point, workers)
