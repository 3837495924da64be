"""Whether two models' scores on a task differ by more than their seeds do."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean, stdev
from typing import Any

from gnnzoo.matbench.tasks import get_task
from gnnzoo.runs.records import Summary

SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class SeedComparison:
    """Two runs that were scored on the same rows, each with several seeds.

    Attributes:
        task: The task's name.
        leader: The name of the run with the better mean.
        other: The name of the other run.
        difference: How much better the leader's mean is, in the score's unit.
        spread: The standard deviation of the difference between one seed of each.
        p_value: That of Welch's two-sided t-test on the seeds' scores.
    """

    task: str
    leader: str
    other: str
    difference: float
    spread: float
    p_value: float

    @property
    def verdict(self) -> str:
        """The outcome in words, such as "within the spread"."""
        if self.difference <= self.spread:
            return "within the spread"
        # Two or three seeds often understate the spread, and the t-test allows for that.
        if self.p_value >= SIGNIFICANCE:
            return "more than the spread, but too few seeds to be sure"
        return "more than the spread"


def compare_seeds(summaries: Mapping[str, Summary]) -> list[SeedComparison]:
    """Return a comparison of each two of these named runs that have seeds and the same rows."""
    repeated = {name: summary for name, summary in summaries.items() if len(summary.seeds) > 1}
    return [
        _comparison(get_task(repeated[a].task).name, {a: repeated[a], b: repeated[b]})
        for a, b in combinations(repeated, 2)
        if _scored_rows(repeated[a]) == _scored_rows(repeated[b])
    ]


def _scored_rows(summary: Summary) -> tuple[Any, ...]:
    """Return all that decides which rows and labels a run was scored on."""
    inner_split = summary.config.get("split") if summary.scored_on == "validation" else None
    return summary.task, summary.file_sha256, summary.cv_folds, summary.scored_on, inner_split


def _comparison(task: str, pair: Mapping[str, Summary]) -> SeedComparison:
    from scipy.stats import ttest_ind_from_stats  # slow to import

    scores = {name: [entry.score for entry in summary.seeds] for name, summary in pair.items()}
    higher_is_better = get_task(task).target.kind.higher_is_better
    leader, other = sorted(scores, key=lambda name: fmean(scores[name]), reverse=higher_is_better)
    first, second = ((fmean(x), stdev(x), len(x)) for x in (scores[leader], scores[other]))
    difference, spread = abs(first[0] - second[0]), math.hypot(first[1], second[1])
    if spread:
        p_value = float(ttest_ind_from_stats(*first, *second, equal_var=False).pvalue)
    else:  # no seed changed either score
        p_value = 0.0 if difference else 1.0
    return SeedComparison(task, leader, other, difference, spread, p_value)
