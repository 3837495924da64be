"""The default network's speed, with one member, on the demo's crystals. Graphs are built before."""

import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import torch
from torch.nn import functional
from torch_geometric.loader import DataLoader

import gnnzoo
from benchmarks.gpu.cases import Size
from gnnzoo.data.labelled import LabelledData
from gnnzoo.matbench.loading import load_task
from gnnzoo.matbench.tasks import TASKS
from gnnzoo.nn.cpu import cpu_settings
from gnnzoo.predictor.inference import infer
from gnnzoo.train import datamodule
from gnnzoo.train.config import RunConfig
from gnnzoo.train.trainer import train_model

TASK = TASKS["dielectric"]
DEMO = Path(__file__).parents[2] / "demo"

Speed = dict[str, float]


def time_training(
    size: Size, device: str, batch_size: int, precision: str, is_streamed: bool = False
) -> Speed:
    """Time the epochs of gnnzoo's own training."""
    settings = {"accelerator": device, "precision": precision, "batch_size": batch_size}
    config = _config(size, {"train": settings | {"epochs": _passes(device)}})
    dataset = _dataset(size.timed_rows, config.graph)
    model = gnnzoo.create(config, dataset)

    def train() -> list[float]:
        share = 0 if is_streamed else datamodule.RESIDENT_SHARE
        with TemporaryDirectory() as folder, patch.object(datamodule, "RESIDENT_SHARE", share):
            history = train_model(model, dataset, dataset[:0], config.train, Path(folder), len)
        return [epoch["seconds"] for epoch in history]

    return _speed(train, size, device)


def time_plain_loop(size: Size, device: str, batch_size: int) -> Speed:
    """Time the same network as PyG's tutorials would train it: on whole cells, from its loader."""
    config = _config(size, {"graph.fold": False})
    dataset = _dataset(size.timed_rows, config.graph)
    loader = DataLoader(list(dataset), batch_size, shuffle=True)
    model = gnnzoo.create(config, dataset).to(device)
    optimizer = torch.optim.AdamW(model.parameters())

    def epoch() -> None:
        for batch in loader:
            batch = batch.to(device)
            optimizer.zero_grad()
            loss = functional.l1_loss(model(batch).heads[0], batch.y.float())
            loss.backward()
            optimizer.step()
            loss.item()

    with cpu_settings():
        return _speed(lambda: _seconds_of_each(epoch, device), size, device)


def time_prediction(size: Size, device: str) -> Speed:
    """Time prediction, from graphs on the host to values on the host."""
    config = _config(size, {})
    dataset = _dataset(size.timed_rows, config.graph)
    model = gnnzoo.create(config, dataset).to(device)
    return _speed(
        lambda: _seconds_of_each(lambda: infer(model, dataset.structures), device), size, device
    )


def _speed(passes: Callable[[], list[float]], size: Size, device: str) -> Speed:
    """Return the median speed of all passes but the first, which warms the device up."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    speed = {"structures_per_second": round(size.timed_rows / median(passes()[1:]), 1)}
    if device == "cuda":
        speed["peak_gb"] = round(torch.cuda.max_memory_allocated() / 1e9, 2)
    return speed


def _seconds_of_each(work: Callable[[], object], device: str) -> list[float]:
    """Time some passes of `work`, which must end by reading its result back from the device."""
    times = [time.perf_counter()]
    for _ in range(_passes(device)):
        work()
        times.append(time.perf_counter())
    return np.diff(times).tolist()


def _passes(device: str) -> int:
    return 2 if device == "cpu" else 4


def _config(size: Size, settings: dict) -> RunConfig:
    alone = {"train.members": 1, "train.logger": None}
    return gnnzoo.configure(settings={**alone, **size.settings, **settings})


@cache
def _dataset(count: int, graph: gnnzoo.GraphSpec) -> gnnzoo.StructureDataset:
    data = _demo_data()
    rows = np.random.default_rng(0).permutation(len(data.ids))[:count]
    labels = {"n": [data.labels[TASK.target][row] for row in rows]}
    return gnnzoo.StructureDataset([data.materials[row] for row in rows], graph, labels)


@cache
def _demo_data() -> LabelledData:
    return load_task(TASK, DEMO / TASK.file_name)
