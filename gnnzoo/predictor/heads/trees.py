"""The heads of the model `trees`: three ensembles for each target, blended.

`extra` are extra trees on all descriptors, `fractions` are extra trees on the elements' fractions
alone, and `boosted` are boosted trees. Further inputs follow the descriptors, and all three read
them. `train/trees/` grows the ensembles and chooses their weights.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gnnzoo.data.base_graph import BaseGraph, PlainGraph
from gnnzoo.errors import GnnzooError
from gnnzoo.models.trees.ensemble import Ensemble, as_half
from gnnzoo.predictor.heads.head import Encoded, Head, HeadOutput, HeadSetup
from gnnzoo.targets.record import Scaling
from gnnzoo.targets.target import Target

ENSEMBLES = ("extra", "fractions", "boosted")
# The percentages of the extra trees' answers that may be left out at each end, before their mean is
# taken. The first is nearly their median, and is used where no rows were held out to choose.
TRIMMINGS = (35, 20, 0)
SHUT, OPEN = 0.4, 0.9  # the shares of extra trees above a hurdle, between which its gate opens
HURDLE_SHARE = 0.1  # of the labels must equal the lowest, for that to be a hurdle
LEAST_PROBABILITY = 1e-9  # of a class that no training row had
ANSWERS_AT_ONCE = 200_000  # rows times trees times columns


class Votes(NamedTuple):
    """What each of the `ENSEMBLES` says of some rows, on the network's scale."""

    outputs: np.ndarray  # [rows, 3, columns]
    spreads: np.ndarray  # [rows, 2]: the standard deviation among each kind of extra trees


def check_learnable(target: Target) -> None:
    """Raise a GnnzooError unless trees can learn `target`."""
    if reason := why_not_learnable(target):
        raise GnnzooError(f"trees cannot learn {target.name!r}, {reason}; choose a network")


def why_not_learnable(target: Target) -> str:
    """Return what keeps trees from learning `target`, or "" if they can."""
    kind = target.kind
    if kind.purpose == "potential":
        return "which belongs to a potential"
    if kind.level.has_many:
        return f"which has a value for each {kind.level.name}"
    return "a tensor that turns with the crystal" if kind.turns_with_structure else ""


def tree_inputs(encoded: Encoded) -> np.ndarray:
    """Return what the trees split on: the descriptors, then any further inputs. [rows, columns]"""
    return as_half(encoded.embedding.cpu().numpy())


class TreeHead(Head):
    """Predicts numbers or a curve, as a weighted mean of the ensembles.

    Where many labels lie on their lowest value, as the gaps of metals do, that value is a hurdle.
    The scaling then makes it 0, the boosted trees learn only the labels above it, and the share of
    extra trees that answer above it gates them.
    """

    weights: Tensor  # [3]
    bias: Tensor  # [columns]
    has_hurdle: Tensor
    trimming: Tensor  # one of TRIMMINGS

    def __init__(self, setup: HeadSetup) -> None:
        super().__init__(setup)
        check_learnable(setup.target)
        kind, descriptors = setup.target.kind, setup.trial.structure
        assert descriptors is not None
        inputs, columns = descriptors.shape[1], len(kind.class_names or kind.columns)
        self.extra, self.fractions, self.boosted = (Ensemble(inputs, columns) for _ in ENSEMBLES)
        self.register_buffer("weights", torch.zeros(len(ENSEMBLES)))
        self.register_buffer("bias", torch.zeros(columns))
        self.register_buffer("has_hurdle", torch.tensor(False))
        self.register_buffer("trimming", torch.tensor(TRIMMINGS[0], dtype=torch.uint8))

    def forward(self, encoded: Encoded, needed: Mapping[Head, HeadOutput] = {}) -> HeadOutput:
        if not self.extra.trees:
            raise GnnzooError(
                "these trees are not grown; use gnnzoo.fit, as no Trainer can grow them"
            )
        votes, weights = self.votes(tree_inputs(encoded)), self.weights.cpu().numpy()
        outputs = np.einsum("rec,e->rc", votes.outputs, weights) + self.bias.cpu().numpy()
        disagreement = np.abs(votes.outputs - outputs[:, None]).mean(axis=2) @ weights
        hidden = np.column_stack([outputs.mean(axis=1), votes.spreads, disagreement])
        return HeadOutput(*(torch.from_numpy(x).to(self.weights) for x in (outputs, hidden)))

    def fit_goals(self, labels: np.ndarray, cell_sizes: np.ndarray) -> np.ndarray:
        """Return what trees are to answer for training `labels` [rows, columns]; set any hurdle."""
        values, batch = torch.from_numpy(labels), PlainGraph(cell_size=torch.from_numpy(cell_sizes))
        goals = self.scaled(values, batch)
        lowest, rows = int((goals == goals.min()).sum()), len(goals)
        if self.target.kind.is_single and max(2, HURDLE_SHARE * rows) < lowest < rows:
            scale, self.scaling = self.scaling.scale, Scaling()
            self.scaling = Scaling(shift=float(self.scaled(values, batch).min()), scale=scale)
            self.has_hurdle.fill_(True)
        return self.scaled(values, batch).numpy()

    def votes(self, inputs: np.ndarray) -> Votes:
        """Return each ensemble's outputs for `inputs` [rows, descriptors], before blending."""
        ensembles = self.extra, self.fractions, self.boosted
        step = max(1, ANSWERS_AT_ONCE // (max(x.trees for x in ensembles) * self.extra.outputs))
        outputs, spreads = [], []
        for start in range(0, len(inputs), step):
            extra, fractions, boosted = (x(inputs[start : start + step]) for x in ensembles)
            total = boosted.sum(axis=1, dtype=np.float64)
            if self.has_hurdle:
                gate = ((extra > 0).mean(axis=1) - SHUT) / (OPEN - SHUT)
                total = total.clip(min=0) * gate.clip(0, 1)
            if not self.fractions.trees:  # then its weight is 0
                fractions = np.zeros_like(extra[:, :1])
            outputs.append(np.stack([self._joined(extra), self._joined(fractions), total], axis=1))
            deviations = (x.std(axis=1, dtype=np.float64) for x in (extra, fractions))
            spreads.append(np.column_stack([x.mean(axis=1) for x in deviations]))
        return Votes(np.concatenate(outputs), np.concatenate(spreads))

    def _joined(self, answers: np.ndarray) -> np.ndarray:
        """Return the one answer [rows, columns] of extra trees that gave `answers`."""
        trees = answers.shape[1]
        left_out = min(int(self.trimming) * trees // 100, (trees - 1) // 2)
        return np.sort(answers, axis=1)[:, left_out : trees - left_out].mean(axis=1, dtype=float)


class ClassesTreeHead(TreeHead):
    """Its outputs are the logits of the classes, to which each ensemble adds its own."""

    def decode(self, outputs: Tensor, batch: BaseGraph) -> Tensor:
        return outputs.to(batch["cell_size"].dtype).softmax(dim=1)

    def fit_goals(self, labels: np.ndarray, cell_sizes: np.ndarray) -> np.ndarray:
        return (labels == np.arange(len(self.bias))).astype(float)

    def _joined(self, answers: np.ndarray) -> np.ndarray:
        return np.log(answers.mean(axis=1, dtype=float) + LEAST_PROBABILITY)


def tree_head(setup: HeadSetup) -> TreeHead:
    """Return the head, still without trees, of a target of the model `trees`."""
    return ClassesTreeHead(setup) if setup.target.kind.is_categorical else TreeHead(setup)
