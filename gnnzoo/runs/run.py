"""One training run: a split of some data in, a folder with a model and its scores out."""

import hashlib
import os
import platform
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gnnzoo.data.dataset import StructureDataset
from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.splits import Split
from gnnzoo.errors import DivergedError, GnnzooError
from gnnzoo.files import WriteGuard, read_json, write_json
from gnnzoo.models.arguments import build_encoder
from gnnzoo.models.registry import plugin_hash
from gnnzoo.models.trial import fingerprint
from gnnzoo.nn.cpu import operation_threads, processor_name
from gnnzoo.predictor.inference import NOT_FINITE, Prediction, infer
from gnnzoo.predictor.locating import MODEL_FILE
from gnnzoo.predictor.network import Network
from gnnzoo.predictor.predictor import Predictor
from gnnzoo.progress import log
from gnnzoo.runs.folder import RESULT_FORMAT, RUN_FILE, claim, locked, released_on_failure
from gnnzoo.runs.parent import Parent
from gnnzoo.tables.writing import check_unique, save_csv
from gnnzoo.targets.columns import by_column, target_cells, target_columns
from gnnzoo.targets.scores import score_rows
from gnnzoo.targets.target import Target
from gnnzoo.train.calibration import calibrate
from gnnzoo.train.config import RunConfig
from gnnzoo.train.creation import create
from gnnzoo.train.loggers import check_logger
from gnnzoo.train.member_threads import member_threads
from gnnzoo.train.recorder import CHECKPOINT_FILE, EpochHook
from gnnzoo.train.trainer import is_first_process, train_model

MAP_FILE = "embedding_map.csv"
METRICS_FILE = "metrics.json"  # written last, so it marks a finished run
RESULT_FILES = (MODEL_FILE, "history.csv", "predictions.csv", MAP_FILE)
OUTPUTS = (*RESULT_FILES, METRICS_FILE, CHECKPOINT_FILE)


@dataclass(frozen=True)
class Experiment:
    """What the runs of one command share. They differ in their split alone."""

    data: LabelledData
    config: RunConfig
    parent: Parent | None = None
    workers: int = 1
    on_epoch: EpochHook | None = None
    guard: WriteGuard = field(default_factory=WriteGuard)

    @cached_property
    def inputs(self) -> dict[str, Any]:
        """Besides the config, what decides the result."""
        name, graph = self.config.architecture, self.config.graph
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            encoder = build_encoder(name, self.config.arguments, graph)
        return {
            "data": self.data.sha256(),
            "parent model": self.parent and self.parent.sha256,
            "plug-in file": plugin_hash(name),
            "encoder's code": fingerprint(encoder, graph),
        }

    @cached_property
    def dataset(self) -> StructureDataset:
        data = self.data
        return StructureDataset(
            data.materials, self.config.graph, data.labels, workers=self.workers
        )

    def claim(self, split: Split, folder: Path, further_outputs: Sequence[str] = ()) -> None:
        """Check that this run can be made, and that the folder is free or holds it already."""
        if self.config.train.keep == "best" and not len(split.validation):
            raise GnnzooError("train.keep=best needs validation rows; set split.validation")
        if not len(split.train):
            raise GnnzooError("the split has no training rows")
        if not is_finished(folder):
            check_logger(self.config.train)
        check_unique([*self._columns([t.name for t in self._outputs if not t.classes]), "note"])
        if is_first_process(self.config.train):
            rows = hashlib.sha256(repr([part.tolist() for part in split]).encode()).hexdigest()
            # A finished run writes none of its own files again.
            own = () if is_finished(folder) else RESULT_FILES
            outputs, rewritten = ([*names, *further_outputs] for names in (OUTPUTS, own))
            with locked(folder):
                inputs = self.inputs | {"split": rows}
                claim(folder, self.config, inputs, outputs, self.guard, rewritten)

    def run(self, split: Split, folder: Path, remarks: Mapping[str, Any] | None = None) -> None:
        """Train, resume, or do nothing if the folder holds this run, finished."""
        self.claim(split, folder)
        if not is_first_process(self.config.train):
            if not is_finished(folder):
                self._train(split, folder)
            return
        with (
            released_on_failure(folder, [*OUTPUTS, f"*/{RUN_FILE}", "skipped.csv"]),
            locked(folder),
        ):
            if is_finished(folder):
                log.info("%s: finished already", folder)
            else:
                model, seconds = self._train(split, folder)
                self._finish(model, seconds, split, folder, remarks or {})
            (folder / CHECKPOINT_FILE).unlink(missing_ok=True)

    def _train(self, split: Split, folder: Path) -> tuple[Predictor, float]:
        train_set, validation_set = (self.dataset.rows(rows) for rows in split[:2])
        model = create(self.config, train_set, self.parent.model if self.parent else None)
        history = train_model(
            model, train_set, validation_set, self.config.train, folder, self.on_epoch
        )
        return model, sum(epoch["seconds"] for epoch in history)

    def _finish(
        self, model: Predictor, seconds: float, split: Split, folder: Path, remarks: Mapping
    ) -> None:
        start = time.perf_counter()
        calibrate(model, self.dataset.rows(split.train), self.dataset.rows(split.validation))
        parts = {name: rows.tolist() for name, rows in split._asdict().items() if len(rows)}
        predictions = {name: self._predict(model, rows) for name, rows in parts.items()}
        scores = {name: self._scores(parts[name], predictions[name]) for name in parts}
        remarks = dict(remarks)
        if "cross_validation" in remarks:
            scores["cross-validation"] = remarks.pop("cross_validation")
        data = {"name": self.data.name, "sha256": self.inputs["data"], **self.data.provenance}
        sizes = {name: len(rows) for name, rows in split._asdict().items()}
        tasks = {*model.card.matbench_tasks, *filter(None, [self.data.matbench_task])}
        model.card = model.card.model_copy(
            update={
                "data": data,
                "split": {
                    "rows": sizes,
                    **self.config.split.model_dump(),
                    **remarks.pop("split", {}),
                },
                "recipe": self.config.train.model_dump(),
                "scores": scores,
                "parent": self.parent and self.parent.name,
                "matbench_tasks": tuple(sorted(tasks)),
            }
        )
        model.save(folder / MODEL_FILE, overwrite=True)  # `claim` has decided that
        found = {
            row: (name, prediction)
            for name in parts
            for row, prediction in zip(parts[name], predictions[name], strict=True)
        }
        found = dict(sorted(found.items()))
        save_csv(
            folder / "predictions.csv", self._columns(model.card.intervals), self._records(found)
        )
        x, y = _principal_components([prediction.embedding for _, prediction in found.values()])
        ids = [self.data.ids[row] for row in found]
        save_csv(folder / MAP_FILE, ["id", "x", "y"], [{"id": ids, "x": x, "y": y}])
        metrics = {
            "format_version": RESULT_FORMAT,
            "model": self.config.architecture,
            "pretrained": model.card.parent,
            "data": data,
            "rows": sizes,
            "targets": [target.model_dump(mode="json") for target in model.card.outputs],
            "scores": scores,
            "members": model.card.members,
            **self._one_member(model, parts),
            **remarks,
            "parameters": sum(parameter.numel() for parameter in model.parameters()),
            "seconds": round(seconds + time.perf_counter() - start, 2),
            "threads": member_threads(model.card.members) * operation_threads(),
            "hardware": hardware(model.device),
            "versions": model.card.versions,
        }
        write_json(folder / METRICS_FILE, metrics)

    def _one_member(self, model: Predictor, parts: Mapping[str, list[int]]) -> dict[str, Any]:
        """The held-out scores of a model's first member alone, if it has several."""
        if model.card.members == 1:
            return {}
        alone, held_out = model.first_member(), parts.keys() - {"train"}
        scores = {
            name: self._scores(parts[name], self._predict(alone, parts[name]))
            for name in sorted(held_out)
        }
        return {"one_member_scores": scores}

    def _scores(self, rows: list[int], predictions: list[Prediction]) -> dict[str, Any]:
        return score_rows(self.dataset.structures.materials, self.dataset.labels, rows, predictions)

    def _predict(self, model: Network, rows: list[int]) -> list[Prediction]:
        predictions = infer(model, self.dataset.structures, self.dataset.rows(rows).graph_indices)
        for row, prediction in zip(rows, predictions, strict=True):
            if not prediction.finite:
                raise DivergedError(f"{self.data.ids[row]}: {NOT_FINITE}")
        return predictions

    @property
    def _outputs(self) -> list[Target]:
        return [target for target in self.data.labels if target.role != "auxiliary"]

    def _columns(self, bounded: Collection[str]) -> list[str]:
        labels = [f"{column}_label" for target in self._outputs for column in target.columns]
        return ["id", "formula", *target_columns(self._outputs, bounded), *labels, "split"]

    def _records(self, found: Mapping[int, tuple[str, Prediction]]) -> Iterator[dict[str, Any]]:
        targets = self._outputs
        for row, (name, prediction) in found.items():
            material = self.dataset.structures.materials[row]
            record: dict[str, Any] = {"id": self.data.ids[row], "formula": material.formula}
            for target in targets:
                label = self.dataset.labels[target][row]
                if target.classes:
                    indices = np.nan_to_num(label, nan=-1).astype(int)
                    label = np.array([*target.classes, ""])[indices]
                record |= by_column(target, label, "_label")
            cells = target_cells(targets, prediction.values, prediction.bounds, material)
            yield record | cells | {"split": name}


def _principal_components(embeddings: Sequence[np.ndarray]) -> np.ndarray:
    """The first two, as [2, rows]. The embeddings are copied once, as they may be many."""
    # The spare column gives a second axis to embeddings of width 1.
    centred = np.zeros((len(embeddings), len(embeddings[0]) + 1), np.float32)
    np.stack(embeddings, out=centred[:, :-1])
    centred -= centred.mean(axis=0, dtype=np.float64)
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, :-3:-1]
    return (centred @ axes).T.astype(np.float64).round(4)


def is_finished(folder: Path) -> bool:
    return (folder / METRICS_FILE).exists()


def read_metrics(folder: Path) -> dict[str, Any]:
    return read_json(folder / METRICS_FILE)


def hardware(device: torch.device | None = None) -> dict[str, Any]:
    on_gpu = device is not None and device.type == "cuda"
    return {
        "cpu": processor_name(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "cores": os.cpu_count(),
        "gpu": torch.cuda.get_device_name(device) if on_gpu else None,
        "system": f"{platform.system()} {platform.machine()}",
    }
