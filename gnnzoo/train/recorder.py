"""The callback that keeps a run's history and best weights, and lets it resume."""

import io
import math
import time
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from gnnzoo.files import replacing
from gnnzoo.progress import log
from gnnzoo.train import CHECKPOINT_FILE
from gnnzoo.train.config import TrainConfig

CHECKPOINT_SHARE = 0.02  # of the run's time; short epochs are not each worth a checkpoint

EpochHook = Callable[[dict[str, float]], None]  # gets each row of the history, and may raise
HistoryWriter = Callable[[list[dict[str, float]]], None]  # gets all its rows so far


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes a checkpoint in one rename.

    Lightning's own moves the file in from the temporary folder, which may mean a copy.
    """

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()  # torch's own writer hides a full disk behind a RuntimeError
        torch.save(checkpoint, content)
        with replacing(Path(path)) as temporary:
            temporary.write_bytes(content.getbuffer())


def usable_checkpoint(folder: Path) -> Path | None:
    """Return the folder's checkpoint, or None if it is absent or damaged. torch checks no CRC."""
    path = folder / CHECKPOINT_FILE
    if not path.exists():
        return None
    content = io.BytesIO(path.read_bytes())
    with suppress(Exception), zipfile.ZipFile(content) as archive:  # damage raises many kinds
        if archive.namelist() and archive.testzip() is None:
            return path
    log.warning("%s is damaged, so training starts afresh", path)
    return None


class Recorder(Checkpoint):
    """Keeps the history and the best weights, and saves checkpoints to `folder`.

    `advance` moves a progress bar by a number of epochs.
    """

    def __init__(
        self,
        folder: Path,
        recipe: TrainConfig,
        advance: Callable[[float], None],
        write_history: HistoryWriter,
        on_epoch: EpochHook | None = None,
    ) -> None:
        self.folder, self.recipe, self.advance = folder, recipe, advance
        self.write_history, self.on_epoch = write_history, on_epoch
        self.history: list[dict[str, float]] = []
        self.best_loss = math.inf
        self.best_weights: dict[str, torch.Tensor] | None = None
        self._next_checkpoint = self._epoch_start = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("history", "best_loss", "best_weights")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)
        self.advance(len(self.history))
        log.info("%s: resuming after epoch %d", self.folder, len(self.history))

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        # Dropout then follows from the epoch alone, so a resumed run equals an unbroken one.
        entropy = [self.recipe.seed, trainer.current_epoch, trainer.global_rank]
        torch.manual_seed(np.random.SeedSequence(entropy).generate_state(1)[0])
        self._epoch_start = time.perf_counter()

    def on_train_batch_end(self, trainer: Trainer, *args: Any) -> None:
        self.advance(1 / trainer.num_training_batches)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        metrics = {name: float(value) for name, value in sorted(trainer.callback_metrics.items())}
        seconds = round(time.perf_counter() - self._epoch_start, 3)
        self.history.append({"epoch": trainer.current_epoch + 1, **metrics, "seconds": seconds})
        if self.recipe.keep == "best" and metrics["val_loss"] < self.best_loss:
            self.best_loss = metrics["val_loss"]
            self.best_weights = {k: v.cpu().clone() for k, v in module.state_dict().items()}
        if trainer.is_global_zero:
            self._report(trainer, metrics)
        # Saving is collective, so all processes go by the first one's clock.
        if trainer.strategy.broadcast(time.perf_counter() >= self._next_checkpoint):
            self._save(trainer)
        if self.on_epoch:
            self.on_epoch(self.history[-1])

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.is_global_zero:
            self.write_history(self.history)

    def _report(self, trainer: Trainer, metrics: dict[str, float]) -> None:
        done, epochs = len(self.history), trainer.max_epochs or 1
        if done * 5 // epochs > (done - 1) * 5 // epochs:
            figures = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
            log.info("%s: epoch %d of %d, %s", self.folder, done, epochs, figures)

    def _save(self, trainer: Trainer) -> None:
        start = time.perf_counter()
        trainer.save_checkpoint(self.folder / CHECKPOINT_FILE, weights_only=False)
        if trainer.is_global_zero:
            self.write_history(self.history)
        self._next_checkpoint = start + (time.perf_counter() - start) / CHECKPOINT_SHARE
