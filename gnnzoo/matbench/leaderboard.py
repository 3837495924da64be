"""Matbench's published scores, and how a run is ranked among them on the same folds."""

import tomllib
from collections.abc import Iterable, Sequence
from importlib.resources import files
from statistics import fmean
from typing import NamedTuple

from gnnzoo.matbench.tasks import get_task
from gnnzoo.runs.records import Summary


class BoardEntry(NamedTuple):
    """One line of a leaderboard: a model's name, and its score on each fold that is compared."""

    name: str
    scores: tuple[float, ...]

    @property
    def mean(self) -> float:
        """The mean over those folds."""
        return fmean(self.scores)


def leaderboard(task: str, cv_folds: Sequence[int]) -> dict[str, float]:
    """Return each published entry's mean score over `cv_folds`, by its name."""
    return {entry.name: entry.mean for entry in _entries(task, cv_folds)}


def published_entries(summary: Summary) -> list[BoardEntry]:
    """Return the published entries on the run's folds, best first.

    There are none unless the run was scored on the test rows of the whole task, since scores on
    other rows cannot be compared.
    """
    task = get_task(summary.task)
    if summary.scored_on != "test" or summary.rows != task.rows:
        return []
    return ranked(task.name, _entries(task.name, summary.cv_folds))


def ranked(task: str, entries: Iterable[BoardEntry]) -> list[BoardEntry]:
    """Return the entries from best to worst, by the task's metric."""
    higher_is_better = get_task(task).target.kind.higher_is_better
    return sorted(entries, key=lambda entry: entry.mean, reverse=higher_is_better)


def _entries(task: str, cv_folds: Sequence[int]) -> list[BoardEntry]:
    board = tomllib.loads(files("gnnzoo.matbench").joinpath("leaderboard.toml").read_text())
    return [
        BoardEntry(name, tuple(scores[k] for k in cv_folds)) for name, scores in board[task].items()
    ]
