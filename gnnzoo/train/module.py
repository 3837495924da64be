"""The one LightningModule, through which every architecture is trained."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor, nn
from torch.nn import functional

from gnnzoo.data.graph_data import GraphData
from gnnzoo.data.store import Fields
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

# Of the error in standard deviations of the target.
LOSSES: dict[str, Callable[[Tensor], Tensor]] = {
    "l1": torch.abs,
    "mse": torch.square,
    "huber": lambda error: functional.huber_loss(error, torch.zeros_like(error), reduction="none"),
}


class PropertyModule(LightningModule):
    """Trains `model` in place by `recipe`.

    Each epoch it logs `train_loss`, `val_loss`, and `val_mae/<target>` in the target's unit or
    `val_accuracy/<target>`. Sums stay on the device until then, so no step waits for it.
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
        """The state for a copy, which takes no part in a run that is under way."""
        idle = {"_member_losses": [], "_while_running": ExitStack(), "_threads": MemberThreads(1)}
        return super().__getstate__() | idle

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets this around every hook, and nn.Module's checks would add up.
        (object if name == "_current_fx_name" else LightningModule).__setattr__(self, name, value)

    def forward(self, batch: GraphData) -> dict[str, Tensor]:
        """Each target's values in its unit, or its class probabilities."""
        fields = batch.to_dict()
        pairs = zip(self.model.heads, self.model(fields).heads, strict=True)
        return {head.target.name: head.scaler.decode(out, fields) for head, out in pairs}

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

    def training_step(self, batch: GraphData, batch_idx: int) -> Tensor:
        """The members' mean loss. Each has its own, so that their errors stay apart."""
        fields = batch.to_dict()
        by_member = self.model.member_outputs(fields, self._threads.map)
        self._member_losses = [self._training_loss(outputs, fields) for outputs in by_member]
        if self.recipe.unrelaxed:
            self._member_losses[0] += self._error_size_loss(by_member[0], fields)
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
                "with a new --out"
            )
        self.log("train_loss", loss)

    def validation_step(self, batch: GraphData, batch_idx: int) -> None:
        self._accumulate("val", batch)

    def test_step(self, batch: GraphData, batch_idx: int) -> None:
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

    def _training_loss(self, outputs: Outputs, batch: Fields) -> Tensor:
        terms = [
            self._loss(head, values, labels, batch).dot(_shares(head, weights, batch))
            for head, values, labels, weights in self._labelled(outputs, batch)
        ]
        return self._weighted_mean(terms) if len(terms) > 1 else terms[0]

    def _error_size_loss(self, outputs: Outputs, batch: Fields) -> Tensor:
        """Make the first member's hidden features, which intervals read, tell an error's size."""
        terms = []
        labelled = self._labelled(outputs, batch)
        for (head, values, labels, weights), hidden in zip(labelled, outputs.hidden, strict=True):
            if head.target.classes:
                terms.append(values.new_zeros(()))
                continue
            errors = head.scaler.errors(values.detach(), labels, batch)
            terms.append(error_size_loss(hidden.float(), errors, _shares(head, weights, batch)))
        return self._weighted_mean(terms)

    def _labelled(
        self, outputs: Outputs, batch: Fields
    ) -> Iterator[tuple[Head, Tensor, Tensor, Tensor]]:
        """For each target: head, outputs, labels, and weights that are 0 for a missing label."""
        labelled = labels_of(self.model.card.targets, batch)
        for head, values, (labels, weights) in zip(
            self.model.heads, outputs.heads, labelled, strict=True
        ):
            yield head, values.float(), labels, weights

    def _loss(self, head: Head, outputs: Tensor, labels: Tensor, batch: Fields) -> Tensor:
        if head.target.classes:
            return functional.cross_entropy(outputs, labels.long(), reduction="none")
        losses = LOSSES[self.recipe.loss](head.scaler.errors(outputs, labels, batch))
        return losses.mean(dim=1) if head.target.shape else losses.view(-1)

    def _weighted_mean(self, losses: Sequence[Tensor]) -> Tensor:
        """Of each target's loss."""
        weights = [1.0 if t.weight is None else t.weight for t in self.model.card.targets]
        total = sum(weights) or 1.0
        return torch.stack([x * (w / total) for x, w in zip(losses, weights, strict=True)]).sum()

    def _accumulate(self, stage: str, batch: GraphData) -> None:
        fields, sums = batch.to_dict(), []
        for head, outputs, labels, weights in self._labelled(self.model(fields), fields):
            values = head.scaler.decode(outputs, fields)
            metric = values.argmax(1) == labels if head.target.classes else (values - labels).abs()
            if head.target.shape:
                metric = metric.nan_to_num().mean(dim=1)  # a molecule has no stress
            if head.target.role == "energy":
                metric = metric / fields["cell_size"]
            loss = self._loss(head, outputs, labels, fields)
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
            self.log(f"{stage}_{'accuracy' if target.classes else 'mae'}/{target.name}", value)


class _TeardownOnError(Callback):
    """Lightning leaves a module's `teardown` out when a run fails."""

    def on_exception(self, trainer: Trainer, module: LightningModule, error: BaseException) -> None:
        module.teardown("fit")


def _shares(head: Head, weights: Tensor, batch: Fields) -> Tensor:
    """Each row's share of the loss. Every type of pair counts the same, as it does in the score."""
    if types := head.target.types:
        totals = weights.new_zeros(len(types)).index_add_(0, batch["pair_type"], weights)
        weights = weights / totals[batch["pair_type"]].clamp(min=1e-9)
    return weights / weights.sum().clamp(min=1e-9)
