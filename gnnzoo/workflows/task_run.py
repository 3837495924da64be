"""One Matbench task in one folder: its folds, and the summary of those that are finished."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from gnnzoo.data.cache import cached_graphs
from gnnzoo.data.duplicates import near_copy_groups
from gnnzoo.data.splits import Split, random_splits
from gnnzoo.files import PathLike, WriteGuard, write_json
from gnnzoo.matbench.loading import load_task
from gnnzoo.matbench.scores import fold_scores
from gnnzoo.matbench.tasks import FOLDS, Task
from gnnzoo.progress import log
from gnnzoo.runs.folder import RESULT_FORMAT, RUN_FILE, claim, locked, verify
from gnnzoo.runs.forest import ForestConfig, ForestExperiment
from gnnzoo.runs.parent import Parent
from gnnzoo.runs.run import Experiment, is_finished, read_metrics
from gnnzoo.structures.disorder import orderings
from gnnzoo.tables.writing import save_csv
from gnnzoo.train.config import RunConfig


@dataclass(frozen=True)
class TaskRun:
    """Holds paths and settings only, so that it is cheap to send to another process."""

    task: Task
    file: Path
    config: RunConfig | ForestConfig = field(hash=False)
    parent: PathLike | None
    validate: bool
    folder: Path
    guard: WriteGuard = field(default_factory=WriteGuard, compare=False)

    @property
    def experiment(self) -> Experiment | ForestExperiment:
        return load_experiment(self)

    @property
    def scored_on(self) -> str:
        return "validation" if self.validate else "test"

    @property
    def labels(self) -> np.ndarray:
        return self.task.target.encode(self.experiment.data.labels[self.task.target])

    @property
    def groups(self) -> np.ndarray:
        """What stays together when validation rows are taken from a training fold."""
        return near_copy_groups(self.experiment.data.materials, self.config.split)

    def fold_folder(self, fold: int) -> Path:
        return self.folder / f"fold_{fold}"

    def warn_if_unofficial(self) -> None:
        if not self.experiment.data.provenance["official_data"]:
            log.warning("%s is not the official file, so its scores are UNOFFICIAL", self.file)

    def claim(self) -> None:
        inputs = {"--validate option": self.validate}
        experiment, names = self.experiment, ("summary.json", "predictions.csv")
        with locked(self.folder, wait=-1):
            outputs = (*names, f"fold_*/{RUN_FILE}")
            claim(
                self.folder,
                experiment.config,
                experiment.inputs | inputs,
                outputs,
                self.guard,
                names,
            )

    def claim_folds(self, folds: Iterable[int]) -> None:
        """Refuse now what a fold's folder would refuse when its turn comes."""
        for fold in folds:
            folder = self.fold_folder(fold)
            # A finished fold is left as it is, but only if gnnzoo finished it.
            if folder.exists() and not (is_finished(folder) and (folder / RUN_FILE).exists()):
                self.experiment.claim(self.split(fold), folder)

    def build_graphs(self, workers: int) -> None:
        """Into the cache, with all cores, before folds that run on one each ask for them."""
        if isinstance(self.config, RunConfig):
            geometries = [
                ordering.geometry
                for material in self.experiment.data.materials
                for ordering in orderings(material)
            ]
            cached_graphs(geometries, self.config.graph, workers)

    def split(self, fold: int) -> Split:
        labels = self.labels
        test = self.task.test_rows(labels)[fold]
        rest = np.setdiff1d(np.arange(len(labels)), test)
        groups = self.groups[rest] if self.config.split.validation else rest
        (inner,) = random_splits(groups.tolist(), self.config.split)
        return Split(rest[inner.train], rest[inner.validation], test[:0] if self.validate else test)

    def run_fold(self, fold: int) -> None:
        remarks = {"split": {"matbench_fold": fold}}
        self.experiment.run(self.split(fold), self.fold_folder(fold), remarks)

    def summarise(self) -> dict[str, Any]:
        """Write `predictions.csv` and `summary.json` for all folds that the folder holds."""
        data, labels = self.experiment.data, self.labels
        records, folds = [], []
        with locked(self.folder, wait=-1):
            for fold in (k for k in range(FOLDS) if is_finished(self.fold_folder(k))):
                verify(self.fold_folder(fold), self.experiment.config, self.experiment.inputs)
                by_id = self._predictions(fold)
                # Validation rows are those of the file, as releases choose them differently.
                listed = np.flatnonzero([name in by_id for name in data.ids])
                rows = listed if self.validate else self.task.test_rows(labels)[fold]
                names = [data.ids[row] for row in rows.tolist()]
                found = [{"id": name, "fold": fold} | by_id[name] for name in names]
                records += found
                values = np.array([record["prediction"] for record in found])
                scores = fold_scores(self.task, labels[rows], values)
                metrics = read_metrics(self.fold_folder(fold))
                entry = {"fold": fold, "score": scores[self.task.metric], "scores": scores}
                if one := metrics.get("one_member_scores"):
                    by_target = one[self.scored_on]
                    entry["one_member_score"] = by_target[self.task.target.name][self.task.metric]
                folds.append(entry | {key: metrics[key] for key in ("seconds", "threads")})
            summary = {
                "format_version": RESULT_FORMAT,
                "task": self.task.name,
                "model": self.config.architecture,
                "pretrained": metrics["pretrained"],
                **data.provenance,
                "rows": len(labels),
                "scored_on": self.scored_on,
                "metric": self.task.metric,
                "unit": self.task.target.unit,
                "score": fmean(fold["score"] for fold in folds),
                "members": metrics.get("members", 1),
                "folds": folds,
                "threads": max(fold["threads"] for fold in folds),
                "config": self.experiment.config.model_dump(mode="json"),
                **{key: metrics[key] for key in ("parameters", "hardware", "versions")},
            }
            if summary["members"] > 1:
                summary["one_member_score"] = fmean(fold["one_member_score"] for fold in folds)
            columns = [name for name in records[0] if all(name in record for record in records)]
            save_csv(self.folder / "predictions.csv", columns, records)
            write_json(self.folder / "summary.json", summary)
        return summary

    def _predictions(self, fold: int) -> dict[str, dict[str, Any]]:
        """The scored rows, by id. Intervals are left out if these rows calibrated them."""
        target = self.task.target
        column = f"p({target.name}=True)" if target.classes else target.name
        ends = () if self.validate else ("low", "high")
        keys = {"prediction": column} | {end: f"{column}_{end}" for end in ends}
        with (self.fold_folder(fold) / "predictions.csv").open(newline="") as file:
            return {
                row["id"]: {name: float(row[key]) for name, key in keys.items() if key in row}
                for row in csv.DictReader(file)
                if row.get("split", self.scored_on) == self.scored_on
            }


@lru_cache(maxsize=1)
def load_experiment(run: TaskRun) -> Experiment | ForestExperiment:
    """Kept, so that a process reads a task's file once for all the folds that it runs."""
    data = load_task(run.task, run.file)
    if isinstance(run.config, ForestConfig):
        return ForestExperiment(data, run.config, run.guard)
    config = run.config.sized_for(len(data.ids))
    return Experiment(data, config, Parent.load(run.parent), guard=run.guard)
