"""Drive Lightning's Trainer through one run."""

import logging
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities.exceptions import SIGTERMException
from lightning.pytorch.utilities.rank_zero import rank_zero_only

from gnnzoo.data.dataset import StructureDataset
from gnnzoo.errors import GnnzooError, Stopped, option
from gnnzoo.files import NO_ROOM, naming_write_errors
from gnnzoo.predictor.predictor import Predictor
from gnnzoo.progress import log, progress_bar
from gnnzoo.train.config import TrainConfig
from gnnzoo.train.datamodule import GraphDataModule
from gnnzoo.train.devices import Devices
from gnnzoo.train.loggers import LOG_FOLDER, open_logger
from gnnzoo.train.module import PropertyModule
from gnnzoo.train.recorder import (
    AtomicCheckpointIO,
    EpochHook,
    HistoryWriter,
    Recorder,
    usable_checkpoint,
)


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
        thin=recipe.thin,
    )
    devices = Devices.of(recipe)
    is_first = devices.is_first_process
    if is_first:
        # Lightning takes any Slurm task's number for a rank, and its loggers obey only rank 0.
        rank_zero_only.rank = 0  # type: ignore[attr-defined]
        if devices.is_automatic and devices.is_distributed and devices.accelerator == "cpu":
            log.warning("torch sees no GPU, so each of train.devices is a process on the CPU")
    with (
        lightning_quiet(),
        naming_write_errors(folder / LOG_FOLDER, NO_ROOM),
        open_logger(recipe, folder) if is_first else nullcontext() as logger,
        progress_bar(f"Training {folder}", recipe.epochs, is_first) as advance,
    ):
        if logger and recipe.logger != "csv":  # beside which config.yaml lies
            logger.log_hyperparams(_settings_of(model, recipe))
        recorder = Recorder(folder, recipe, advance, write_history, on_epoch)
        trainer = make_trainer(
            recipe, [recorder, _OwnSigterm()], len(validation_set) > 0, logger or False
        )
        resume_from = usable_checkpoint(folder)
        try:
            with _signals_raised(trainer):
                trainer.fit(module, datamodule=data, ckpt_path=resume_from, weights_only=True)
        except torch.OutOfMemoryError:
            raise GnnzooError(
                f"the GPU ran out of memory; set train.batch_size below {recipe.batch_size} or "
                f"train.precision=bf16-mixed, or lower {option('jobs')} if runs share it"
            ) from None
    if recorder.best_weights:
        module.load_state_dict(recorder.best_weights)
    model.to(trainer.strategy.root_device).eval()
    return recorder.history


def _settings_of(model: Predictor, recipe: TrainConfig) -> dict[str, Any]:
    """Return a run's settings by section, by which a logger's user compares runs."""
    card = model.card.model_dump(mode="json", include={"architecture", "graph", "readout"})
    return card | {"model": model.card.arguments, "train": recipe.model_dump(mode="json")}


def make_trainer(
    recipe: TrainConfig, callbacks: list, validates: bool, logger: Logger | bool = False
) -> Trainer:
    """Return a Lightning Trainer for the recipe's devices, precision and epochs."""
    devices = Devices.of(recipe)
    devices.check()
    try:
        return Trainer(
            accelerator=devices.accelerator,
            # A worker's current GPU is the one that it was given.
            devices=[torch.cuda.current_device()] if devices.takes_any_gpu else recipe.devices,
            num_nodes=recipe.nodes,
            strategy="ddp_find_unused_parameters_true" if devices.is_distributed else "auto",
            precision=recipe.precision,
            max_epochs=recipe.epochs,
            callbacks=callbacks,
            plugins=[AtomicCheckpointIO(), devices.environment()],
            limit_val_batches=None if validates else 0,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            logger=logger,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise GnnzooError(f"train.accelerator and train.devices: {error}") from None


class _OwnSigterm(Callback):
    """Under DDP, stops at once on SIGTERM, in place of Lightning's handler.

    Lightning's sends a message to the other processes, which fails if they have stopped already.
    """

    def __init__(self) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        def stop(number: int, frame: FrameType | None) -> None:
            if trainer.strategy.launcher:
                trainer.strategy.launcher.kill(number)  # the processes that this one started
            if callable(self.handler):
                self.handler(number, frame)
            raise Stopped(128 + number)

        if trainer.world_size > 1 and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, stop)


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
