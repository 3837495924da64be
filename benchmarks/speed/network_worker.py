"""Time a network with whichever gnnzoo is on the path, and write the result to `timed.json`.

python network_worker.py FUNCTION ARGUMENTS_AS_JSON
"""

import csv
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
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
    from gnnzoo.workflows.task_run import TaskRun

    own_split = TaskRun.split

    def same_split(run: TaskRun, fold: int) -> tuple:
        with Path(like, task, "predictions.csv").open(newline="") as file:
            ids = {row["id"] for row in csv.DictReader(file)}
        split, held = own_split(run, fold), np.isin(run.experiment.data.ids, list(ids))
        rows = np.union1d(split.train, split.validation)
        return split._replace(train=rows[~held[rows]], validation=rows[held[rows]])

    with patch.object(TaskRun, "split", same_split if like else own_split):
        options = {"folds": [0], "validate": True, "data_dir": data, "settings": settings}
        return gnnzoo.benchmark(task, out=out, **options)[task]["score"]


if __name__ == "__main__":
    function = {f.__name__: f for f in (dynamics, epochs, validation_error)}[sys.argv[1]]
    Path("timed.json").write_text(json.dumps(function(*json.loads(sys.argv[2]))))
