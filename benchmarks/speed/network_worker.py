"""Time a network with whichever gnnzoo is on the path, and write the result to `timed.json`.

python network_worker.py FUNCTION ARGUMENTS_AS_JSON
"""

import csv
import json
import sys
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np

import gnnzoo


def dynamics(steps_by_repeats: list[tuple[int, int]]) -> list[float]:
    """The seconds that `md` spends on its steps, for each supercell of silicon's cubic cell."""
    from ase.build import bulk

    seconds = []
    for repeats, steps in steps_by_repeats:
        with TemporaryDirectory() as out:
            silicon = bulk("Si", cubic=True) * repeats
            seconds.append(gnnzoo.md("silicon-potential", silicon, out, steps=steps).seconds)
    return seconds


def epochs(file: str, settings: dict, count: int) -> list[float]:
    """The seconds of `count` epochs of origami, after one that warms up."""
    from lightning import Trainer
    from lightning.pytorch.callbacks import LambdaCallback

    materials, times = gnnzoo.read_structures(file), []
    config = gnnzoo.configure("origami", settings | {"train.epochs": count + 1})
    labels = {"y": [material.properties["y"] for material in materials]}
    dataset = gnnzoo.StructureDataset(materials, config.graph, labels, cache=False)
    clock = LambdaCallback(on_train_epoch_end=lambda *_: times.append(time.perf_counter()))
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    Trainer(accelerator="cpu", max_epochs=count + 1, callbacks=[clock], **quiet).fit(
        gnnzoo.PropertyModule(gnnzoo.create(config, dataset), config.train),
        gnnzoo.GraphDataModule(dataset, batch_size=config.train.batch_size),
    )
    return np.diff(times).tolist()


def validation_error(task: str, data: str, settings: dict, out: str, like: str | None) -> float:
    """The score of `bench --folds 0 --validate`; with `like`, on that run's validation rows.

    Releases choose those rows differently, and errors compare only on the same ones.
    """
    options = {"folds": [0], "validate": True, "data_dir": data, "settings": settings}
    with _validating_like(Path(like, task)) if like else nullcontext():
        return gnnzoo.benchmark(task, out=out, **options)[task]["score"]


def _validating_like(folder: Path) -> AbstractContextManager:
    """Make `bench` validate on the rows of the run in `folder`. Baselines cannot import this."""
    from gnnzoo.workflows.benchmark import protocol

    own_splits = protocol.task_splits
    with (folder / "predictions.csv").open(newline="") as file:
        ids = [row["id"] for row in csv.DictReader(file)]

    def same_splits(task: object, data: Any, *rest: object) -> dict:
        split, held = own_splits(task, data, *rest)[0], np.isin(data.ids, ids)
        rows = np.union1d(split.train, split.validation)
        return {0: split._replace(train=rows[~held[rows]], validation=rows[held[rows]])}

    return patch.object(protocol, "task_splits", same_splits)


if __name__ == "__main__":
    function = {f.__name__: f for f in (dynamics, epochs, validation_error)}[sys.argv[1]]
    Path("timed.json").write_text(json.dumps(function(*json.loads(sys.argv[2]))))
