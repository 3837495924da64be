"""What a run needs from a way of learning. Networks, trees and the forest are the three."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.splits import Split
from gnnzoo.predictor.card import library_versions
from gnnzoo.runs.records import Metrics
from gnnzoo.targets.scores import Prediction
from gnnzoo.targets.target import Target
from gnnzoo.train.devices import Devices
from gnnzoo.train.recorder import EpochHook


@dataclass(frozen=True)
class ModelFacts:
    """What a run's records say about its trained model."""

    members: int = 1
    parameters: int | None = None
    threads: int = 1
    gpu: str | None = None  # the name of the one that it trained on
    with_intervals: Collection[str] = ()  # names of targets
    stretch_to_95: dict[str, float] = field(default_factory=dict)  # see `Interval`; by target
    versions: dict[str, str] = field(default_factory=library_versions)


class Learner(ABC):
    """A model that is made from a config, untrained. After `fit` it can predict and be saved.

    It knows nothing of locks, workers or scores, which are the same for all learners.
    """

    devices = Devices()
    needs_validation = False  # whether it cannot train without validation rows
    cache_key: Hashable  # learners with equal keys compute the same inputs from equal structures

    def inputs(self) -> dict[str, Any]:
        """Return what decides the result besides the config and the data, such as its own code."""
        return {}

    def check_targets(self, targets: Iterable[Target]) -> None:  # noqa: B027
        """Raise if it cannot learn one of `targets`."""

    def check_installed(self) -> None:  # noqa: B027
        """Raise if training needs a package that is missing."""

    @abstractmethod
    def warm_cache(self, data: LabelledData, workers: int) -> None:
        """Compute the graphs or descriptors of all rows, so that `fit` finds them in the cache."""

    @abstractmethod
    def fit(
        self, data: LabelledData, split: Split, folder: Path, workers: int, on_epoch: EpochHook
    ) -> float:
        """Train on the split's training rows, and return the seconds that this took.

        A learner that has epochs keeps a checkpoint in `folder`, and calls `on_epoch` after each.
        """

    @abstractmethod
    def predict(self, rows: Sequence[int], first_member: bool = False) -> list[Prediction]:
        """Return a prediction for each of these rows of the data, which must ascend.

        With `first_member`, a model of several members answers with its first alone.
        """

    def baselines(self, split: Split) -> dict[str, list[Prediction]]:
        """Return by name the predictions of the models that this one is to be compared with.

        Each has one for every validation or test row, ascending, and may lack some targets.
        """
        return {}

    @abstractmethod
    def facts(self) -> ModelFacts:
        """Return the size of the trained model, and what it was trained with."""

    @abstractmethod
    def save(self, folder: Path, metrics: Metrics, matbench_fold: int | None) -> None:
        """Write the model file, whose card repeats the data and the scores from `metrics`."""
