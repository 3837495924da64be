"""Matbench's published scores, and how a run is ranked among them on the same folds."""

import tomllib
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from statistics import fmean
from typing import Any, NamedTuple

from gnnzoo.matbench.tasks import CV_FOLDS, get_task
from gnnzoo.runs.records import Summary


class BoardEntry(NamedTuple):
    """One line of a leaderboard: a model's name, and its score on each fold that is compared."""

    name: str
    scores: tuple[float, ...]
    stated_mean: float | None = None  # in place of `scores`, where those are not known
    remark: str = ""  # why the score is in doubt, or was not reached from scratch

    @property
    def mean(self) -> float:
        """The mean over the folds."""
        return fmean(self.scores) if self.stated_mean is None else self.stated_mean


def leaderboard(task: str, cv_folds: Sequence[int]) -> dict[str, float]:
    """Return each published entry's mean score over `cv_folds`, by its name."""
    return {entry.name: entry.mean for entry in board_entries(task, cv_folds)}


def board_entries(task: str, cv_folds: Sequence[int]) -> list[BoardEntry]:
    """Return the published entries whose mean over `cv_folds` is known, best first."""
    remarks, entries = _board()["remarks"].get(task, {}), []
    for name, scores in _board()[task].items():
        remark = remarks.get(name, "")
        if isinstance(scores, list):
            entries.append(BoardEntry(name, tuple(scores[k] for k in cv_folds), remark=remark))
        elif len(cv_folds) == CV_FOLDS:
            entries.append(BoardEntry(name, (), scores, remark))
    return ranked(task, entries)


def published_entries(summary: Summary) -> list[BoardEntry]:
    """Return the published entries on the run's folds, best first, with any remark in the name.

    There are none unless the run was scored on the test rows of the whole task, since scores on
    other rows cannot be compared.
    """
    if summary.scored_on != "test" or is_stand_in(summary):
        return []
    return [
        entry._replace(name=f"{entry.name} ({entry.remark})") if entry.remark else entry
        for entry in board_entries(get_task(summary.task).name, summary.cv_folds)
    ]


def is_stand_in(summary: Summary) -> bool:
    """Return whether the run's file has more or fewer rows than the task, and so other folds."""
    return summary.rows != get_task(summary.task).rows


def ranked(task: str, entries: Iterable[BoardEntry]) -> list[BoardEntry]:
    """Return the entries from best to worst, by the task's metric."""
    higher_is_better = get_task(task).target.kind.higher_is_better
    return sorted(entries, key=lambda entry: entry.mean, reverse=higher_is_better)


@cache
def _board() -> dict[str, Any]:
    return tomllib.loads(files("gnnzoo.matbench").joinpath("leaderboard.toml").read_text())
