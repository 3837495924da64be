"""The learner that trains a graph network with Lightning."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import torch

from gnnzoo.data.dataset import StructureDataset
from gnnzoo.data.graphed import make_graphs
from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.splits import Split
from gnnzoo.models.arguments import build_encoder
from gnnzoo.models.registry import plugin_hash
from gnnzoo.models.trial import encoder_fingerprint
from gnnzoo.nn.cpu import operation_threads
from gnnzoo.predictor.inference import infer
from gnnzoo.predictor.locating import MODEL_FILE
from gnnzoo.runs.baselines import quick_trees, untouched_parent
from gnnzoo.runs.csv_records import write_history
from gnnzoo.runs.learner import Learner, ModelFacts
from gnnzoo.runs.parent import Parent
from gnnzoo.runs.records import PARENT, QUICK_TREES, Metrics
from gnnzoo.targets.scores import Prediction
from gnnzoo.train.calibration import calibrate
from gnnzoo.train.config import RunConfig
from gnnzoo.train.creation import create
from gnnzoo.train.devices import Devices
from gnnzoo.train.loggers import check_logger
from gnnzoo.train.member_threads import member_threads
from gnnzoo.train.recorder import EpochHook
from gnnzoo.train.trainer import train_model


class NetworkLearner(Learner):
    """Trains the config's architecture, from scratch or from the weights of `parent`."""

    def __init__(self, config: RunConfig, parent: Parent | None = None) -> None:
        self.config, self.parent = config, parent
        self.devices = Devices.of(config.train)
        self.needs_validation = config.train.keep == "best"
        self.cache_key = config.graph

    def inputs(self) -> dict[str, Any]:
        name, graph = self.config.architecture, self.config.graph
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            encoder = build_encoder(name, self.config.arguments, graph)
        return {
            "parent model": self.parent and self.parent.sha256,
            "plug-in file": plugin_hash(name),
            "encoder's code": encoder_fingerprint(encoder, graph),
        }

    def check_installed(self) -> None:
        check_logger(self.config.train)

    def warm_cache(self, data: LabelledData, workers: int) -> None:
        graph, share = self.config.graph, bool(data.inputs)
        make_graphs(data.materials, graph, cache=True, workers=workers, share=share)

    def fit(
        self, data: LabelledData, split: Split, folder: Path, workers: int, on_epoch: EpochHook
    ) -> float:
        config, self.matbench_task = self.config, data.matbench_task
        self.dataset = StructureDataset(
            data.materials, config.graph, data.labels, inputs=data.inputs, workers=workers
        )
        train_set, validation_set = map(self.dataset.rows, (split.train, split.validation))
        self.model = create(config, train_set, self.parent.model if self.parent else None)
        seconds = self._train(train_set, validation_set, folder, on_epoch)
        start = time.perf_counter()
        if self.devices.is_first_process:
            calibrate(self.model, train_set, validation_set, unrelaxed=config.train.unrelaxed)
        return seconds + time.perf_counter() - start

    def _train(
        self, train_set: StructureDataset, held_out: StructureDataset, folder: Path, hook: EpochHook
    ) -> float:
        """Train the model in place, and return the seconds that this took."""
        hooks = partial(write_history, folder), hook
        history = train_model(self.model, train_set, held_out, self.config.train, folder, *hooks)
        # The history also has the epochs from before the run was last resumed.
        return sum(epoch["seconds"] for epoch in history)

    def predict(self, rows: Sequence[int], first_member: bool = False) -> list[Prediction]:
        model = self.model.first_member() if first_member else self.model
        return infer(model, self.dataset.structures, self.dataset.rows(rows).graph_indices)

    def baselines(self, split: Split) -> dict[str, list[Prediction]]:
        train_set = self.dataset.rows(split.train)
        held_out = self.dataset.rows([*split.validation, *split.test])
        found = {QUICK_TREES: quick_trees(self.model.card, train_set, held_out)}
        if self.parent:
            found[PARENT] = untouched_parent(
                self.parent.model, train_set, held_out, self.model.card.related
            )
        return {name: predictions for name, predictions in found.items() if predictions}

    def facts(self) -> ModelFacts:
        card, device = self.model.card, self.model.device
        intervals = dict(zip(card.intervals, self.model.intervals, strict=True))
        return ModelFacts(
            members=card.members,
            parameters=sum(parameter.numel() for parameter in self.model.parameters()),
            threads=member_threads(card.members) * operation_threads(),
            gpu=torch.cuda.get_device_name(device) if device.type == "cuda" else None,
            with_intervals=card.intervals,
            stretch_to_95={name: cast(float, x.stretch_to_95) for name, x in intervals.items()},
            versions=card.versions,
        )

    def save(self, folder: Path, metrics: Metrics, matbench_fold: int | None) -> None:
        record = metrics.as_dict()
        split = {"rows": metrics.rows, **self.config.split.model_dump()}
        if matbench_fold is not None:
            split["matbench_fold"] = matbench_fold
        tasks = {*self.model.card.matbench_tasks, self.matbench_task}
        self.model.card = self.model.card.model_copy(
            update={
                "data": record["data"],
                "split": split,
                "recipe": self.config.model_dump()["train"],
                "scores": record["scores"],
                "parent": metrics.pretrained,
                "matbench_tasks": tuple(sorted(filter(None, tasks))),
            }
        )
        # Whether a file there may be replaced was checked when the folder was reserved.
        self.model.save(folder / MODEL_FILE, overwrite=True)
