"""Each check does something on the device and on the CPU, and returns how far they differ."""

import math
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from ase.build import bulk
from torch import Tensor

import gnnzoo
from benchmarks.gpu.cases import Case, Size, crystals
from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.splits import Split
from gnnzoo.nn.cpu import cpu_settings
from gnnzoo.predictor.inference import infer
from gnnzoo.runs.network import NetworkLearner
from gnnzoo.train import datamodule
from gnnzoo.train.config import RunConfig
from tests.samples import TINY, TINY_ARGUMENTS, label, write_salt_folder

HALF_TYPES = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}
PRECISIONS = ("32-true", *HALF_TYPES)
# The largest differences that pass. Predictions are always made in float32.
LIMITS = {"gradient": 0.02, "loss": 0.05, "prediction": 0.005}
MIXED_LIMITS = LIMITS | {"gradient": 0.3, "loss": 0.3}
LOSS_SCALE = 256  # keeps small gradients within float16's range

Differences = dict[str, float]


class _Interrupted(Exception):
    """Stops a run after an epoch."""


@dataclass(frozen=True)
class _Reference:
    """A case's data, and what the CPU makes of them in float32."""

    data: LabelledData
    config: RunConfig
    split: Split
    train_set: gnnzoo.StructureDataset
    gradient: Tensor
    losses: list[float]


_references: dict[str, _Reference] = {}


def check_case(case: Case, size: Size, device: str, precision: str) -> Differences:
    """Train a case on the device, with an interruption, and predict with it there.

    Returns:
        `gradient`: the first step's error, as a share of the CPU's gradient's norm.
        `loss`: the last epoch's error, as a share of the CPU's first loss.
        `prediction`: the largest change when the model's file predicts on the CPU, in standard
        deviations of the labels.
    """
    if case.name not in _references:
        _references[case.name] = _reference(case, size)
    cpu = _references[case.name]
    gradient = first_gradient(cpu.config, cpu.train_set, device, precision)

    learner, losses = NetworkLearner(_on(cpu.config, device, precision)), []

    def stop_after_first(epoch: dict[str, float]) -> None:
        losses.append(epoch["train_loss"])
        if len(losses) == 1:
            raise _Interrupted

    share = 0 if case.is_streamed else datamodule.RESIDENT_SHARE
    with _scratch() as folder, patch.object(datamodule, "RESIDENT_SHARE", share):
        train = partial(learner.fit, cpu.data, cpu.split, folder, 1, stop_after_first)
        with suppress(_Interrupted):
            train()
        train()
        learner.model.save(folder / "model.safetensors")
        loaded = gnnzoo.load(folder)
    if len(losses) != size.epochs:
        raise AssertionError(f"it did not resume: {len(losses)} epochs ran, for {size.epochs}")
    if learner.model.device.type != device:
        raise AssertionError(f"it trained on {learner.model.device}")
    there, here = (_scaled_predictions(m, learner.dataset) for m in (learner.model, loaded))
    return {
        "gradient": float((gradient - cpu.gradient).norm() / cpu.gradient.norm()),
        "loss": abs(losses[-1] - cpu.losses[-1]) / cpu.losses[0],
        "prediction": float(np.abs(there - here).max()),
    }


def first_gradient(
    config: RunConfig, train_set: gnnzoo.StructureDataset, device: str, precision: str
) -> Tensor:
    """Return the gradient of an untrained model's loss on one batch, as a vector on the CPU."""
    module = gnnzoo.PropertyModule(gnnzoo.create(config, train_set), config.train).to(device)
    batch = next(iter(gnnzoo.GraphDataModule(train_set, batch_size=12).train_dataloader()))
    with cpu_settings():
        with torch.autocast(device, HALF_TYPES.get(precision), enabled=precision in HALF_TYPES):
            loss = module.training_step(batch.to(device), 0)
        (loss * LOSS_SCALE).backward()
    return torch.cat([p.grad.flatten().cpu() for p in module.parameters() if p.grad is not None])


def check_fit(device: str) -> Differences:
    """Cross-validate with `gnnzoo.fit`, with a fold on each GPU, and fine-tune its model."""
    table = {"structure": crystals(24)}
    table["y"] = list(map(label, table["structure"]))
    settings = {"train.accelerator": device, "train.epochs": 2}
    jobs = 1 if device == "cpu" else None
    with _scratch() as folder:
        folds = TINY | settings | {"split.folds": 2, "train.members": 2}
        gnnzoo.fit(table, "y", out=folder / "parent", settings=folds, jobs=jobs)
        child = gnnzoo.fit(
            table, "y", parent=folder / "parent", out=folder / "a", settings=settings
        )
        written = pd.read_csv(folder / "a" / "predictions.csv")["y"]
    on_cpu = child.predict(table["structure"], allow_unseen=True)["y"]
    return {"prediction": _largest_difference(written, on_cpu)}


def check_predict(device: str) -> Differences:
    """Predict with a pretrained network and with trees, as `gnnzoo predict --device` does."""
    structures = crystals(12)
    with _scratch() as folder:
        table = {"structure": structures, "y": list(map(label, structures))}
        gnnzoo.fit(table, "y", "trees", out=folder)
        there, here = (
            gnnzoo.predict_table(
                ["formation-energy", folder], structures, device=x, allow_unseen=True
            )
            for x in (device, "cpu")
        )
    if there["y"].isna().any():
        raise AssertionError(there["note"][0])
    columns = here.select_dtypes(float).dropna(axis=1).columns
    return {"prediction": max(_largest_difference(there[name], here[name]) for name in columns)}


def check_relax(device: str) -> Differences:
    """Take a few steps of relaxation with a pretrained potential."""
    atoms = bulk("Si", cubic=True)
    atoms.rattle(0.1, seed=0)
    there, here = (
        gnnzoo.relax("silicon-potential", atoms, steps=3, device=x).atoms.positions
        - atoms.positions
        for x in (device, "cpu")
    )
    return {"prediction": _largest_difference(there, here)}


def check_two_gpus(device: str) -> Differences:
    """Train one run on two devices with DDP, and on one."""
    with _scratch() as folder:
        table, cifs = write_salt_folder(folder)
        train = [sys.executable, "-m", "gnnzoo", "train", table, "--structures", cifs]
        train += [*TINY_ARGUMENTS, f"--set=train.accelerator={device}"]
        train += ["--set=train.optimizer=sgd", "--set=train.batch_size=10"]
        losses = []
        for devices in (1, 2):
            out = folder / str(devices)
            command = [*train, f"--set=train.devices={devices}", "--out", out]
            done = subprocess.run(command, capture_output=True, text=True, timeout=50)
            if done.returncode:
                raise AssertionError(done.stderr[-1000:])
            losses.append(pd.read_csv(out / "history.csv")["train_loss"].tolist())
    one, two = losses
    return {"loss": abs(two[-1] - one[-1]) / one[0]}


def too_large(differences: Differences, precision: str) -> list[str]:
    """Return the names of the differences that fail, among them any that is no number."""
    limits = MIXED_LIMITS if precision in HALF_TYPES else LIMITS
    return [name for name, x in differences.items() if math.isnan(x) or x > limits[name]]


def _reference(case: Case, size: Size) -> _Reference:
    losses: list[float] = []
    with _scratch() as folder:
        training = case.training_data(size, folder)
        data, rows = training.data, np.arange(len(training.data.ids))
        config = _on(training.config.sized_for(len(rows)), "cpu", "32-true")
        split = Split(rows[: size.train_rows], rows[size.train_rows :], rows[:0])
        learner = NetworkLearner(config)
        learner.fit(data, split, folder, 1, lambda epoch: losses.append(epoch["train_loss"]))
    train_set = learner.dataset.rows(split.train)
    gradient = first_gradient(config, train_set, "cpu", "32-true")
    return _Reference(data, config, split, train_set, gradient, losses)


def _on(config: RunConfig, device: str, precision: str) -> RunConfig:
    train = config.train.model_copy(update={"accelerator": device, "precision": precision})
    return config.model_copy(update={"train": train})


def _scaled_predictions(model: gnnzoo.Predictor, dataset: gnnzoo.StructureDataset) -> np.ndarray:
    """Return all values and intervals' ends as one vector, each over its target's scale."""
    parts = []
    for prediction in infer(model, dataset.structures):
        for head in model.heads:
            name = head.target.name
            values = prediction.values[name], *prediction.bounds.get(name, ())
            parts.append(np.ravel(values) / head.scaling.scale)
    return np.concatenate(parts)


def _largest_difference(found: Sequence[float], expected: Sequence[float]) -> float:
    return float(np.abs(np.subtract(found, expected)).max() / np.abs(expected).max())


@contextmanager
def _scratch() -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        yield Path(folder)
