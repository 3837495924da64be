"""Drive Lightning's Trainer through one run."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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
from gnnzoo.train.recorder import AtomicCheckpointIO, EpochHook, Recorder, usable_checkpoint


def process_count(recipe: TrainConfig) -> int:
    devices = recipe.devices if isinstance(recipe.devices, int) else len(recipe.devices)
    return devices * recipe.nodes


def is_first_process(recipe: TrainConfig) -> bool:
    """Under DDP every process runs the whole command, and only the first one writes."""
    return process_count(recipe) == 1 or rank_zero_only.rank == 0  # type: ignore[attr-defined]


def accelerator_for(recipe: TrainConfig) -> str:
    if recipe.accelerator != "auto":
        return recipe.accelerator
    return "cuda" if torch.cuda.is_available() else "cpu"


def train_model(
    model: Predictor,
    train_set: StructureDataset,
    validation_set: StructureDataset,
    recipe: TrainConfig,
    folder: Path,
    on_epoch: EpochHook | None = None,
) -> list[dict[str, float]]:
    """Train in place, going on from the folder's checkpoint if it has one. Returns the history."""
    assert recipe.batch_size and recipe.epochs, "the config is sized before a run"
    module = PropertyModule(model, recipe)
    data = GraphDataModule(
        train_set,
        validation_set,
        batch_size=recipe.batch_size,
        seed=recipe.seed,
        unrelaxed=recipe.unrelaxed,
    )
    with (
        lightning_quiet(),
        progress_bar(f"Training {folder}", recipe.epochs, is_first_process(recipe)) as advance,
    ):
        recorder = Recorder(folder, recipe, advance, on_epoch)
        trainer = make_trainer(
            recipe, [recorder], len(validation_set) > 0, make_logger(recipe, folder)
        )
        resume_from = usable_checkpoint(folder)
        with _honest_exits(trainer), naming_write_errors(folder / LOG_FOLDER, NO_ROOM):
            trainer.fit(module, datamodule=data, ckpt_path=resume_from, weights_only=True)
    if recorder.best_weights:
        module.load_state_dict(recorder.best_weights)
    model.to(trainer.strategy.root_device).eval()
    return recorder.history


def make_trainer(
    recipe: TrainConfig, callbacks: list, validates: bool, logger: Logger | bool = False
) -> Trainer:
    alone = process_count(recipe) == 1
    try:
        return Trainer(
            accelerator=accelerator_for(recipe),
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
def _honest_exits(trainer: Trainer) -> Iterator[None]:
    """Lightning exits with status 0 on SIGTERM, and on Ctrl-C exits and then ignores that key."""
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
    """Its hints are about Trainer arguments, which the user of a run never sees."""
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
