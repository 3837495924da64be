"""The learner that grows trees."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

from gnnzoo.data.dataset import StructureDataset
from gnnzoo.data.splits import Split
from gnnzoo.predictor.heads.trees import check_learnable
from gnnzoo.runs.learner import ModelFacts
from gnnzoo.runs.network import NetworkLearner
from gnnzoo.targets.scores import Prediction
from gnnzoo.targets.target import Target
from gnnzoo.train.devices import Devices
from gnnzoo.train.recorder import EpochHook
from gnnzoo.train.trees import grow
from gnnzoo.train.trees_config import TreesConfig


class TreesLearner(NetworkLearner):
    """Grows the heads of the model `trees`, which is built, calibrated and saved as any other."""

    def __init__(self, config: TreesConfig) -> None:
        super().__init__(config)
        self.devices = Devices()

    def check_targets(self, targets: Iterable[Target]) -> None:
        for target in targets:
            check_learnable(target)

    def _train(
        self, train_set: StructureDataset, held_out: StructureDataset, folder: Path, hook: EpochHook
    ) -> float:
        start = time.perf_counter()
        grow(self.model, train_set)
        return time.perf_counter() - start

    def predict(self, rows: Sequence[int], first_member: bool = False) -> list[Prediction]:
        # Descriptors are not learned, and have unlike units, so a map of them would say nothing.
        return [replace(found, embedding=np.empty(0)) for found in super().predict(rows)]

    def baselines(self, split: Split) -> dict[str, list[Prediction]]:
        """Return none: quick trees are only a part of this model, and it has no parent."""
        return {}

    def facts(self) -> ModelFacts:
        facts, weights = super().facts(), self.model.state_dict()
        nodes = [x for name, x in weights.items() if name.endswith((".thresholds", ".leaves"))]
        versions = facts.versions | {"scikit-learn": version("scikit-learn")}
        return replace(facts, parameters=sum(map(len, nodes)), threads=1, versions=versions)
