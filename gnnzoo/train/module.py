"""The one LightningModule, through which every architecture is trained."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor, nn
from torch.nn import functional

from gnnzoo.data.base_graph import BaseGraph, checked_batch
from gnnzoo.errors import DivergedError
from gnnzoo.nn import WeightedBatchNorm
from gnnzoo.nn.cpu import cpu_settings, release_freed_memory
from gnnzoo.predictor.heads import Head
from gnnzoo.predictor.labels import labels_of
from gnnzoo.predictor.network import Outputs
from gnnzoo.predictor.predictor import Predictor
from gnnzoo.train.calibration import forget_calibration
from gnnzoo.train.config import TrainConfig
from gnnzoo.train.member_threads import MemberThreads
from gnnzoo.train.optimizers import make_optimizer, rate_factor
from gnnzoo.train.unrelaxed import error_size_loss

# The losses of an error, which is measured in standard deviations of the target.
LOSSES: dict[str, Callable[[Tensor], Tensor]] = {
    "l1": torch.abs,
    "mse": torch.square,
    "huber": lambda error: functional.huber_loss(error, torch.zeros_like(error), reduction="none"),
}


class PropertyModule(LightningModule):
    """The LightningModule that trains any gnnzoo model, for use with your own `Trainer`.

    Each epoch it logs `train_loss`, `val_loss`, and `val_mae/<target>` in the target's unit or
    `val_accuracy/<target>`. Sums stay on the device until then, so no step waits for it.

    Args:
        model: The model, from `gnnzoo.create` or `gnnzoo.load`. It is trained in place.
        recipe: The loss, the optimiser and its schedule: a config's `train`.
    """

    def __init__(self, model: Predictor, recipe: TrainConfig) -> None:
        super().__init__()
        self.model, self.recipe = model, recipe
        self._losses: list[Tensor] = []
        self._sums: dict[str, list[Tensor]] = {"val": [], "test": []}
        self._member_losses: list[Tensor] = []  # of the step under way
        self._while_running = ExitStack()
        self._threads = MemberThreads(1)

    def __getstate__(self) -> dict[str, Any]:
        """Return the state for a copy, which takes no part in a run that is under way."""
        idle = {"_member_losses": [], "_while_running": ExitStack(), "_threads": MemberThreads(1)}
        return super().__getstate__() | idle

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets this around every hook, and nn.Module's checks would add up.
        (object if name == "_current_fx_name" else LightningModule).__setattr__(self, name, value)

    def forward(self, batch: BaseGraph) -> dict[str, Tensor]:
        """Return each target's values in its unit, or its class probabilities, by its name."""
        batch = checked_batch(batch, self.model.card.graph)
        pairs = zip(self.model.heads, self.model(batch).heads, strict=True)
        return {head.target.name: head.decode(outputs, batch) for head, outputs in pairs}

    @cached_property
    def _member_parameters(self) -> list[list[nn.Parameter]]:
        return [member.own_parameters() for member in self.model.members]

    def setup(self, stage: str) -> None:
        self._while_running.enter_context(cpu_settings())
        if stage == "fit":
            forget_calibration(self.model)

    def teardown(self, stage: str) -> None:
        self._while_running.close()
        self._threads = MemberThreads(1)
        release_freed_memory()

    def configure_callbacks(self) -> Callback:
        return _TeardownOnError()

    def on_train_start(self) -> None:
        # Autocast, gradient scaling and DDP all follow one thread's single backward pass.
        is_plain = self.trainer.precision == "32-true" and self.trainer.world_size == 1
        if is_plain and self.device.type == "cpu":
            self._threads = MemberThreads(self.model.card.members)
            self._while_running.callback(self._threads.close)

    def on_train_epoch_start(self) -> None:
        self.train()
        if self.recipe.freeze_norm:
            for module in self.modules():
                if isinstance(module, WeightedBatchNorm | nn.modules.batchnorm._BatchNorm):
                    module.eval()

    def training_step(self, batch: BaseGraph, batch_idx: int) -> Tensor:
        """Return the members' mean loss. Each has its own, so that their errors stay apart."""
        by_member = self.model.member_outputs(batch, self._threads.map)
        self._member_losses = [self._training_loss(outputs, batch) for outputs in by_member]
        if self.recipe.unrelaxed or self.recipe.learn_error_size:
            self._member_losses[0] += self._error_size_loss(by_member[0], batch)
        first, *others = self._member_losses
        loss = torch.stack(self._member_losses).mean() if others else first
        self._losses.append(loss.detach())
        return loss

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        member_losses, self._member_losses = self._member_losses, []
        if self._threads.count == 1 or type(self).training_step is not PropertyModule.training_step:
            super().backward(loss, *args, **kwargs)
            return
        slopes = torch.autograd.grad(loss, member_losses)
        pairs = zip(member_losses, slopes, strict=True)
        list(self._threads.map(lambda pair: torch.autograd.backward(*pair), pairs))

    def optimizer_zero_grad(
        self, epoch: int, batch_idx: int, optimizer: torch.optim.Optimizer
    ) -> None:
        for group in optimizer.param_groups:  # as `zero_grad`, whose wrappers take far longer
            for parameter in group["params"]:
                parameter.grad = None

    def on_train_epoch_end(self) -> None:
        loss = self.trainer.strategy.reduce(torch.stack(self._losses).mean())
        self._losses.clear()
        if not (loss.isfinite() and all(p.isfinite().all() for p in self.parameters())):
            raise DivergedError(
                f"the loss became NaN or infinite in epoch {self.current_epoch + 1}; "
                "look for a division by zero in the encoder, or try a lower train.learning_rate "
                "in a new folder"
            )
        self.log("train_loss", loss)

    def validation_step(self, batch: BaseGraph, batch_idx: int) -> None:
        self._accumulate("val", batch)

    def test_step(self, batch: BaseGraph, batch_idx: int) -> None:
        self._accumulate("test", batch)

    def on_validation_epoch_end(self) -> None:
        self._log_means("val")

    def on_test_epoch_end(self) -> None:
        self._log_means("test")

    def configure_optimizers(self) -> Any:
        # A fused optimiser unscales float16 gradients itself, too late for clipping.
        fused = self.trainer.precision != "16-mixed"
        optimizer = make_optimizer(self.model, self.recipe, fused)
        steps = self.trainer.estimated_stepping_batches
        if not 0 < steps < float("inf"):
            return optimizer
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: rate_factor(self.recipe, int(steps), step)
        )
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        if gradient_clip_val:
            self.clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)
        elif self.recipe.clip:
            limit = self.recipe.clip / self.model.card.members  # a member's share of the mean loss
            for parameters in self._member_parameters:
                nn.utils.clip_grad_norm_(
                    parameters, limit, foreach=self.device.type in ("cpu", "cuda")
                )

    def _training_loss(self, outputs: Outputs, batch: BaseGraph) -> Tensor:
        error_loss = LOSSES[self.recipe.loss]
        terms = [
            head.loss(values, labels, batch, error_loss).dot(head.loss_weights(weights, batch))
            for head, values, labels, weights in self._labelled(outputs, batch)
        ]
        return self._weighted_mean(terms) if len(terms) > 1 else terms[0]

    def _error_size_loss(self, outputs: Outputs, batch: BaseGraph) -> Tensor:
        """Make the first member's hidden features, which intervals read, tell an error's size."""
        terms = []
        labelled = self._labelled(outputs, batch)
        for (head, values, labels, weights), hidden in zip(labelled, outputs.hidden, strict=True):
            if not head.target.kind.has_interval:
                terms.append(values.new_zeros(()))
                continue
            errors = head.errors(values.detach(), labels, batch)
            terms.append(error_size_loss(hidden.float(), errors, head.loss_weights(weights, batch)))
        return self._weighted_mean(terms)

    def _labelled(
        self, outputs: Outputs, batch: BaseGraph
    ) -> Iterator[tuple[Head, Tensor, Tensor, Tensor]]:
        """Yield each target's head, outputs, labels, and weights (0 for a missing label)."""
        labelled = labels_of(self.model.card.targets, batch)
        for head, values, (labels, weights) in zip(
            self.model.heads, outputs.heads, labelled, strict=True
        ):
            yield head, values.float(), labels, weights

    def _weighted_mean(self, losses: Sequence[Tensor]) -> Tensor:
        """Return the mean of the targets' `losses`, weighted by each target's `weight`."""
        weights = [1.0 if t.weight is None else t.weight for t in self.model.card.targets]
        total = sum(weights) or 1.0
        return torch.stack([x * (w / total) for x, w in zip(losses, weights, strict=True)]).sum()

    def _accumulate(self, stage: str, batch: BaseGraph) -> None:
        """Add a batch's weighted sums of each target's loss and metric, and of its weights."""
        sums = []
        for head, outputs, labels, weights in self._labelled(self.model(batch), batch):
            loss = head.loss(outputs, labels, batch, LOSSES[self.recipe.loss])
            metric = head.metric(outputs, labels, batch)
            sums.append(torch.stack([(x * weights).sum().float() for x in (loss, metric, 1)]))
        self._sums[stage].append(torch.stack(sums))

    def _log_means(self, stage: str) -> None:
        sums = self.trainer.strategy.reduce(torch.stack(self._sums[stage]).sum(0))  # [targets, 3]
        self._sums[stage].clear()
        losses, metrics = (sums[:, :2] / sums[:, 2:]).unbind(1)
        known = sums[:, 2] > 0
        loss = self._weighted_mean(losses.where(known, 0).unbind())
        self.log(f"{stage}_loss", loss / self._weighted_mean(known.float().unbind()))
        for target, value in zip(self.model.card.targets, metrics, strict=True):
            self.log(target.kind.history_column(stage), value)


class _TeardownOnError(Callback):
    """Lightning leaves a module's `teardown` out when a run fails."""

    def on_exception(self, trainer: Trainer, module: LightningModule, error: BaseException) -> None:
        module.teardown("fit")
