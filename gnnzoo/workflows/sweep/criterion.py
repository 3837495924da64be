"""The one number by which a sweep ranks its runs.

It is never the loss, which changes its meaning with `train.loss`, a weight or a logarithm.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

from gnnzoo.targets.target import Target

SMALLEST_ERROR = 1e-12  # a zero has no logarithm
Scores = Mapping[str, Mapping[str, Any]]  # by target, as `score_rows` gives them


@dataclass(frozen=True)
class Criterion:
    """One target goes by its own score. Several go by the geometric mean of their errors, in
    which a tenth off any one counts the same, whatever its unit.
    """

    targets: tuple[Target, ...]

    @property
    def maximise(self) -> bool:
        return len(self.targets) == 1 and bool(self.targets[0].classes)

    @property
    def is_in_history(self) -> bool:
        """Whether `running_error` ranks runs as the score does. With a rare class or type of
        pair, the history's plain accuracy or MAE may favour the worse run.
        """
        return all(_metric(target) == "mae" for target in self.targets)

    @property
    def label(self) -> str:
        target, *others = self.targets
        if others:
            return f"geometric mean of the errors of {', '.join(t.name for t in self.targets)}"
        if target.classes:
            return f"balanced accuracy of {target.name}"
        if _metric(target) == "log_mae":
            return f"log MAE of {target.name}, averaged over types"
        unit = f"{target.unit}/atom" if target.role == "energy" else target.unit
        return f"MAE of {target.name}" + (f" ({unit})" if unit else "")

    def by_target(self, scores: Scores) -> dict[str, float]:
        return {f"{_metric(t)}/{t.name}": scores[t.name][_metric(t)] for t in self.targets}

    def score(self, scores: Scores) -> float:
        if len(self.targets) == 1:
            return scores[self.targets[0].name][_metric(self.targets[0])]
        return geometric_mean(_error(target, scores[target.name]) for target in self.targets)

    def running_error(self, epoch: Mapping[str, float]) -> float:
        """The nearest that a row of the history comes to it; lower is always better."""
        errors = [
            # The hundredth keeps a perfect accuracy from hiding the other targets' errors.
            1.01 - epoch[f"val_accuracy/{target.name}"]
            if target.classes
            else epoch[f"val_mae/{target.name}"] + SMALLEST_ERROR
            for target in self.targets
        ]
        return geometric_mean(errors) if all(map(math.isfinite, errors)) else math.inf


def _metric(target: Target) -> str:
    if target.classes:
        return "balanced_accuracy"
    return "log_mae" if len(target.types or ()) > 1 else "mae"


def _error(target: Target, scores: Mapping[str, Any]) -> float:
    value = scores[_metric(target)]
    if target.classes:  # no mistake counts as half of one, or it would zero the whole mean
        return max(1 - value, 0.5 / scores["count"])
    return math.exp(value) if _metric(target) == "log_mae" else max(value, SMALLEST_ERROR)
