"""Drive Lightning's Trainer through one run."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import SIGTERMException
from lightning.pytorch.utilities.rank_zero import rank_zero_only

from gnnzoo.data.dataset import StructureDataset
from gnnzoo.errors import GnnzooError, Stopped
from gnnzoo.files import NO_ROOM, naming_write_errors
from gnnzoo.predictor.predictor import Predictor
from gnnzoo.progress import log, progress_bar
from gnnzoo.train.config import TrainConfig
from gnnzoo.train.datamodule import GraphDataModule
from gnnzoo.train.loggers import LOG_FOLDER, make_logger
from gnnzoo.train.module import PropertyModule
from gnnzoo.train.recorder import (
    AtomicCheckpointIO,
    EpochHook,
    HistoryWriter,
    Recorder,
    usable_checkpoint,
)


@dataclass(frozen=True)
class Devices:
    """Where one run trains. With more than one device, it uses DDP: a process for each."""

    accelerator: str = "cpu"
    per_node: int = 1
    nodes: int = 1

    @classmethod
    def of(cls, recipe: TrainConfig) -> Self:
        """Return the devices that a recipe asks for, with "auto" decided."""
        automatic = "cuda" if recipe.accelerator == "auto" and torch.cuda.is_available() else "cpu"
        return cls(
            automatic if recipe.accelerator == "auto" else recipe.accelerator,
            recipe.devices if isinstance(recipe.devices, int) else len(recipe.devices),
            recipe.nodes,
        )

    @property
    def is_distributed(self) -> bool:
        """Whether the run takes several processes."""
        return self.per_node * self.nodes > 1

    @property
    def is_first_process(self) -> bool:
        """Whether this process writes files. Under DDP, every process runs the whole command."""
        return not self.is_distributed or rank_zero_only.rank == 0  # type: ignore[attr-defined]


def train_model(
    model: Predictor,
    train_set: StructureDataset,
    validation_set: StructureDataset,
    recipe: TrainConfig,
    folder: Path,
    write_history: HistoryWriter,
    on_epoch: EpochHook | None = None,
) -> list[dict[str, float]]:
    """Train `model` in place, from the folder's checkpoint if any, and return the history."""
    assert recipe.batch_size and recipe.epochs, "the config is sized before a run"
    module = PropertyModule(model, recipe)
    data = GraphDataModule(
        train_set,
        validation_set,
        batch_size=recipe.batch_size,
        seed=recipe.seed,
        unrelaxed=recipe.unrelaxed,
    )
    shows_bar = Devices.of(recipe).is_first_process
    with lightning_quiet(), progress_bar(f"Training {folder}", recipe.epochs, shows_bar) as advance:
        recorder = Recorder(folder, recipe, advance, write_history, on_epoch)
        trainer = make_trainer(
            recipe, [recorder], len(validation_set) > 0, make_logger(recipe, folder)
        )
        resume_from = usable_checkpoint(folder)
        with _signals_raised(trainer), naming_write_errors(folder / LOG_FOLDER, NO_ROOM):
            trainer.fit(module, datamodule=data, ckpt_path=resume_from, weights_only=True)
    if recorder.best_weights:
        module.load_state_dict(recorder.best_weights)
    model.to(trainer.strategy.root_device).eval()
    return recorder.history


def make_trainer(
    recipe: TrainConfig, callbacks: list, validates: bool, logger: Logger | bool = False
) -> Trainer:
    """Return a Lightning Trainer for the recipe's devices, precision and epochs."""
    devices = Devices.of(recipe)
    alone = not devices.is_distributed
    try:
        return Trainer(
            accelerator=devices.accelerator,
            devices=recipe.devices,
            num_nodes=recipe.nodes,
            strategy="auto" if alone else "ddp_find_unused_parameters_true",
            precision=recipe.precision,
            max_epochs=recipe.epochs,
            callbacks=callbacks,
            # A lone process must not take a Slurm job's other tasks for its peers.
            plugins=[AtomicCheckpointIO(), *([LightningEnvironment()] if alone else [])],
            limit_val_batches=None if validates else 0,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            logger=logger,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise GnnzooError(f"train.accelerator and train.devices: {error}") from None


@contextmanager
def _signals_raised(trainer: Trainer) -> Iterator[None]:
    """Raise `Stopped` on SIGTERM and `KeyboardInterrupt` on Ctrl-C.

    Lightning would exit with status 0 on the first, and ignore any further Ctrl-C after the second.
    """
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        yield
    except (SIGTERMException, Stopped) as stop:
        log.warning("Stopped by a signal; the same command resumes")
        raise Stopped(stop.code or 128 + signal.SIGTERM) from None
    except SystemExit:
        if not trainer.interrupted:
            raise
        signal.signal(signal.SIGINT, on_interrupt)
        raise KeyboardInterrupt from None


@contextmanager
def lightning_quiet() -> Iterator[None]:
    """Silence Lightning's hints, which are about Trainer arguments that a user never sets."""
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
