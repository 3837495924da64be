"""One training run: a split of some data in, and a folder with a model and its scores out.

Every learner's records are written here, so they all have one form.
"""

import hashlib
import os
import platform
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.splits import Split
from gnnzoo.data.splits.assignment import Assignment
from gnnzoo.errors import DivergedError, GnnzooError
from gnnzoo.nn.cpu import processor_name
from gnnzoo.predictor.inference import NOT_FINITE
from gnnzoo.progress import log
from gnnzoo.runs.csv_records import write_embedding_map
from gnnzoo.runs.folder import RESULT_FILES, TRAINING_FILES, RunFolder
from gnnzoo.runs.forest import ForestConfig, ForestLearner
from gnnzoo.runs.learner import Learner
from gnnzoo.runs.network import NetworkLearner
from gnnzoo.runs.parent import Parent
from gnnzoo.runs.predictions import PredictedRow, prediction_columns, write_predictions
from gnnzoo.runs.records import (
    CROSS_VALIDATION,
    RESULT_FORMAT,
    DataRecord,
    Metrics,
    Scores,
    ScoresByPart,
)
from gnnzoo.runs.trees import TreesLearner
from gnnzoo.tables.writing import check_unique
from gnnzoo.targets.scores import Prediction, score_rows
from gnnzoo.targets.target import Target, outputs_of
from gnnzoo.train import CHECKPOINT_FILE
from gnnzoo.train.config import RunConfig
from gnnzoo.train.trees_config import TreesConfig

LearnerConfig = RunConfig | ForestConfig
Predictions = dict[str, dict[int, Prediction]]  # by part of the split, then by row


def make_learner(config: LearnerConfig, parent: Parent | None = None) -> Learner:
    """Return the untrained learner that a config describes."""
    if isinstance(config, ForestConfig):
        return ForestLearner(config)
    if isinstance(config, TreesConfig):
        return TreesLearner(config)
    return NetworkLearner(config, parent)


def run_inputs(data: LabelledData, config: LearnerConfig, parent: Parent | None) -> dict[str, Any]:
    """Return what decides a run's result besides its config and split, as `run.json` records it."""
    return {"data": data.sha256(), **make_learner(config, parent).inputs()}


def split_hash(split: Split) -> str:
    """Return the hash of a split's rows, which `run.json` records as the input "split"."""
    return hashlib.sha256(repr([part.tolist() for part in split]).encode()).hexdigest()


@dataclass(frozen=True)
class Run:
    """The description of one training run. `execute` carries runs out.

    Attributes:
        data: The structures and their labels. Runs may share one object.
        config: Every setting, already sized for the data.
        split: The rows that train, validate and test.
        folder: Where the results go.
        parent: The model to fine-tune.
        matbench_fold: The fold that the split is, for the model's card.
        assignment: How a user's rows were split; its duplicates go into the metrics.
        cross_validation: Each target's scores over the folds that this run is the final model of.
        training_sample: If given, only this many training rows, drawn at random, are predicted
            and scored after training. That saves minutes on a large data set.
        with_baselines: Whether to score the learner's baselines on the held-out rows too.
    """

    data: LabelledData
    config: LearnerConfig
    split: Split
    folder: RunFolder
    parent: Parent | None = None
    matbench_fold: int | None = None
    assignment: Assignment | None = None
    cross_validation: dict[str, Scores] | None = None
    training_sample: int | None = None
    with_baselines: bool = False

    def learner(self) -> Learner:
        """Return a new, untrained learner. None is kept, so a finished run holds no memory."""
        return make_learner(self.config, self.parent)

    def reserve(self, further_outputs: Iterable[str] = ()) -> None:
        """Check that this run can be made, and take its folder unless that belongs to another.

        `further_outputs` names the files that the caller will add to the folder.
        """
        self._check()
        further = list(further_outputs)
        rewritten = further if self.folder.is_finished() else [*RESULT_FILES, *further]
        with self.folder.locked():
            self.folder.reserve(self.config, self._inputs, [*TRAINING_FILES, *further], rewritten)

    def prepare(self) -> bool:
        """Raise now what `perform` would raise at its start, and return whether there is work."""
        if self.folder.path.exists() and self.learner().devices.is_first_process:
            self.reserve()
            if self.folder.is_finished():
                log.info("%s: finished already", self.folder)
                (self.folder / CHECKPOINT_FILE).unlink(missing_ok=True)
        else:
            self._check()
        return not self.folder.is_finished()

    def perform(self, workers: int = 1) -> None:
        """Train or resume, and write the results. `workers` processes build any missing graphs."""
        learner = self.learner()
        arguments = self.data, self.split, self.folder.path, workers, self.after_epoch
        if not learner.devices.is_first_process:
            learner.fit(*arguments)
            return
        self.reserve()
        with self.folder.released_on_failure(), self.folder.locked():
            if not self.folder.is_finished():  # another process may have had the lock meanwhile
                self._write_results(learner, seconds=learner.fit(*arguments))
            (self.folder / CHECKPOINT_FILE).unlink(missing_ok=True)

    def after_epoch(self, epoch: dict[str, float]) -> None:
        """Receive each row of the history. A subclass may raise here to end the run."""

    def _check(self) -> None:
        learner = self.learner()
        learner.check_targets(self.data.labels)
        if learner.needs_validation and not len(self.split.validation):
            raise GnnzooError("train.keep=best needs validation rows; set split.validation")
        if not len(self.split.train):
            raise GnnzooError("the split has no training rows")
        if not self.folder.is_finished():
            learner.check_installed()
        bounded = [target.name for target in self._outputs if target.kind.has_interval]
        check_unique([*prediction_columns(self._outputs, bounded, self.data.inputs), "note"])

    @cached_property
    def _inputs(self) -> dict[str, Any]:
        return run_inputs(self.data, self.config, self.parent) | {"split": split_hash(self.split)}

    @property
    def _outputs(self) -> list[Target]:
        return outputs_of(self.data.labels)

    def _write_results(self, learner: Learner, seconds: float) -> None:
        start, data, folder = time.perf_counter(), self.data, self.folder.path
        labels = {t: t.kind.encode_rows(given, data.materials) for t, given in data.labels.items()}
        parts = [name for name, rows in self.split._asdict().items() if len(rows)]
        predictions = self._predict(learner, parts)
        facts = learner.facts()
        metrics = Metrics(
            format_version=RESULT_FORMAT,
            model=self.config.architecture,
            pretrained=self.parent.name if self.parent else None,
            data=DataRecord(name=data.name, sha256=self._inputs["data"], **data.provenance),
            rows={name: len(rows) for name, rows in self.split._asdict().items()},
            targets=self._outputs,
            scores=self._scores(labels, predictions),
            members=facts.members,
            parameters=facts.parameters,
            seconds=seconds,
            threads=facts.threads,
            hardware=hardware(facts.gpu),
            versions=facts.versions,
        )
        if facts.stretch_to_95 and self.matbench_fold is not None:
            metrics.stretch_to_95 = facts.stretch_to_95
        if self.with_baselines and parts != ["train"]:
            begun = time.perf_counter()
            self._add_baselines(learner, labels, metrics.scores)
            metrics.baseline_seconds = round(time.perf_counter() - begun, 2)
            seconds -= metrics.baseline_seconds
        if self.cross_validation is not None:
            metrics.scores[CROSS_VALIDATION] = self.cross_validation
        if facts.members > 1:
            held_out = sorted(set(parts) - {"train"})
            alone = self._predict(learner, held_out, first_member=True)
            metrics.one_member_scores = self._scores(labels, alone)
        if self.assignment:
            metrics.duplicates = self.assignment.duplicates
            metrics.on_both_sides = self.assignment.on_both_sides
            if self.assignment.learned_by_parent:
                metrics.learned_by_parent = self.assignment.learned_by_parent
        learner.save(folder, metrics, self.matbench_fold)
        self._write_rows(labels, predictions, facts.with_intervals)
        metrics.seconds = round(seconds + time.perf_counter() - start, 2)
        metrics.write(folder)  # last, as it marks the run as finished

    def _predict(
        self, learner: Learner, parts: Iterable[str], first_member: bool = False
    ) -> Predictions:
        predictions = {}
        for part in parts:
            rows = getattr(self.split, part).tolist()
            if part == "train" and self.training_sample:
                rows = sorted(np.random.default_rng(0).permutation(rows)[: self.training_sample])
            predictions[part] = dict(zip(rows, learner.predict(rows, first_member), strict=True))
            for row, prediction in predictions[part].items():
                if not prediction.finite:
                    raise DivergedError(f"{self.data.ids[row]}: {NOT_FINITE}")
        return predictions

    def _scores(self, labels: Mapping[Target, Any], predictions: Predictions) -> ScoresByPart:
        scores = {}
        for part, by_row in predictions.items():
            found = score_rows(self.data.materials, labels, list(by_row), list(by_row.values()))
            scores[part] = {name: Scores(**values) for name, values in found.items()}
        return scores

    def _add_baselines(
        self, learner: Learner, labels: Mapping[Target, Any], scores: ScoresByPart
    ) -> None:
        """Put each baseline's scores into the model's own, for the same rows and target."""
        rows = {part: getattr(self.split, part).tolist() for part in scores if part != "train"}
        held_out = sorted(row for part in rows.values() for row in part)
        for name, found in learner.baselines(self.split).items():
            if not all(prediction.finite for prediction in found):
                log.warning("The baseline %r is left out, as %s", name, NOT_FINITE)
                continue
            by_row = dict(zip(held_out, found, strict=True))
            predictions = {part: {row: by_row[row] for row in rows[part]} for part in rows}
            answered = {t: values for t, values in labels.items() if t.name in found[0].values}
            for part, by_target in self._scores(answered, predictions).items():
                for target, theirs in by_target.items():
                    ours = scores[part][target]
                    ours.baselines = ours.baselines | {name: theirs}

    def _write_rows(
        self, labels: Mapping[Target, Any], predictions: Predictions, bounded: Iterable[str]
    ) -> None:
        """Write the predictions in the data's order, and their map if they have embeddings."""
        data, folder = self.data, self.folder.path
        part_of = {row: part for part, by_row in predictions.items() for row in by_row}
        ordered = {row: predictions[part_of[row]][row] for row in sorted(part_of)}
        lines = (
            PredictedRow(
                id=data.ids[row],
                material=data.materials[row],
                part=part_of[row],
                labels={target.name: values[row] for target, values in labels.items()},
                values=prediction.values,
                bounds=prediction.bounds,
            )
            for row, prediction in ordered.items()
        )
        write_predictions(folder, self._outputs, list(bounded), lines, data.inputs)
        embeddings = [prediction.embedding for prediction in ordered.values()]
        if embeddings[0].size:
            ids = [data.ids[row] for row in ordered]
            write_embedding_map(folder, ids, *principal_components(embeddings).T)


def principal_components(embeddings: Sequence[np.ndarray]) -> np.ndarray:
    """Return each embedding's place on the first two principal components. [rows, 2]"""
    from sklearn.decomposition import PCA  # slow to import, and of no use before a run's end

    # This is the only copy: the solver works on the covariance, which is [width, width].
    centred = np.stack(embeddings, dtype=np.float32)
    centred -= centred.mean(axis=0, dtype=np.float64)  # its own centring loses float32's digits
    places = np.zeros((len(centred), 2))
    if centred.any():
        count = min(2, *centred.shape)
        places[:, :count] = PCA(count, svd_solver="covariance_eigh").fit_transform(centred)
    return places.round(4)


def hardware(gpu: str | None = None) -> dict[str, Any]:
    """Return a description of this machine, and of the GPU that was used, for a result's record."""
    return {
        "cpu": processor_name(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "cores": os.cpu_count(),
        "gpu": gpu,
        "system": f"{platform.system()} {platform.machine()}",
    }
