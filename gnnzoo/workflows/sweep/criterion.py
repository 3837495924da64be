"""The one number by which a sweep ranks its runs.

It is never the loss, which changes its meaning with `train.loss`, a weight or a logarithm.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

from gnnzoo.targets.target import Target

ScoresByTarget = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Criterion:
    """Scores a run by its one target's own metric, or by the geometric mean of several errors.

    In that mean, lowering any target's error by 10% counts the same, whatever its unit.
    """

    targets: tuple[Target, ...]

    @property
    def maximise(self) -> bool:
        """Whether a higher score is better."""
        return len(self.targets) == 1 and self.targets[0].kind.higher_is_better

    @property
    def is_in_history(self) -> bool:
        """Whether `running_error` ranks runs as the score does.

        With a rare class or type of pair, the history's plain accuracy or MAE may favour the
        worse run.
        """
        return all(target.kind.metric == target.kind.history_metric for target in self.targets)

    @property
    def label(self) -> str:
        """The score in words, such as "MAE of gap (eV)"."""
        if len(self.targets) == 1:
            return self.targets[0].kind.metric_label
        return f"geometric mean of the errors of {', '.join(t.name for t in self.targets)}"

    def by_target(self, scores: ScoresByTarget) -> dict[str, float]:
        """Return each target's own metric, under a name such as "mae/gap"."""
        return {f"{t.kind.metric}/{t.name}": scores[t.name][t.kind.metric] for t in self.targets}

    def score(self, scores: ScoresByTarget) -> float:
        """Return the score of a finished run."""
        if len(self.targets) == 1:
            return scores[self.targets[0].name][self.targets[0].kind.metric]
        return geometric_mean(target.kind.error(scores[target.name]) for target in self.targets)

    def running_error(self, epoch: Mapping[str, float]) -> float:
        """Return an estimate of the score from one row of the history. Lower is always better."""
        errors = [
            target.kind.history_error(epoch[target.kind.history_column()])
            for target in self.targets
        ]
        return geometric_mean(errors) if all(map(math.isfinite, errors)) else math.inf
