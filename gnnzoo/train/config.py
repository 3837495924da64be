"""The settings of a run. Each architecture overrides the defaults here with its own recipe."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, PrivateAttr

from gnnzoo.data.inputs import InputConfig
from gnnzoo.data.splits import SplitConfig
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Readout
from gnnzoo.predictor.card import MAX_MEMBERS
from gnnzoo.settings import Settings
from gnnzoo.targets.target import TargetConfig

LARGE_SET = 50_000  # the rows from which an architecture's `large_set_settings` hold
USUAL_DECAY = 0.1


class TrainConfig(Settings):
    """The `train.*` settings, which docs/settings.md explains."""

    # Where one of these four is None, `RunConfig.sized_for` chooses it from the data's size.
    epochs: PositiveInt | None = 60
    batch_size: PositiveInt | None = None  # over all devices together
    members: Annotated[int, Field(ge=1, le=MAX_MEMBERS)] | None = 1
    weight_decay: NonNegativeFloat | None = USUAL_DECAY

    seed: int = Field(default=0, ge=0, lt=2**32)
    loss: Literal["l1", "mse", "huber"] = "l1"
    optimizer: Literal["adamw", "adam", "sgd", "muon"] = "muon"
    # The rate rises for the share `warmup` of the steps, and then falls linearly to the share
    # `final_rate` of its peak.
    learning_rate: float = Field(default=5e-3, ge=0)
    related_share: NonNegativeFloat = 1.0  # of that rate, for a card's `related` targets
    warmup: float = Field(default=0.03, ge=0, lt=1)
    final_rate: float = Field(default=0.0, ge=0, le=1)
    clip: float | None = Field(default=1.0, gt=0)  # the largest norm of the gradient
    keep: Literal["last", "best"] = "last"  # "best" is the epoch of least validation loss
    freeze_norm: bool = False  # keep the batch norms' running statistics as they are
    thin: bool = False  # large graphs sit out some epochs, and count more in the others
    unrelaxed: bool = False  # labels are of relaxed structures, and inputs will be rough ones
    learn_error_size: bool = False  # train the features that intervals read; unrelaxed implies it
    auxiliary_weight: float = Field(default=0.2, ge=0)  # of each file beside a table of pairs
    logger: Literal["csv", "tensorboard", "wandb", "mlflow", "comet"] | None = "csv"

    accelerator: Literal["auto", "cpu", "cuda", "gpu", "mps"] = "auto"
    devices: PositiveInt | list[int] = 1
    nodes: PositiveInt = 1
    precision: Literal["32", "32-true", "bf16-mixed", "16-mixed"] | Literal[32] = "32-true"


class RunConfig(Settings):
    """Every setting of a run, as its `config.yaml` holds them. `gnnzoo.configure` makes one."""

    model: dict[str, Any]  # `name`, and the encoder's arguments
    graph: GraphSpec
    readout: Readout
    train: TrainConfig
    split: SplitConfig
    targets: dict[str, TargetConfig] = {}
    inputs: dict[str, InputConfig] = {}
    # By section, those of the architecture's `large_set_settings` that the user left open.
    _large_set_defaults: dict[str, dict[str, Any]] = PrivateAttr(default={})

    def sized_for(self, rows: int) -> Self:
        """Return this config with each `train.*` setting that is None chosen for the data's size.

        On a large set, the architecture's `large_set_settings` also replace its other defaults.

        Args:
            rows: The number of structures in the data set.
        """
        config = self.with_large_set_settings(rows)
        train = config.train
        # A frame with forces holds as many labels as a batch of other structures.
        steps, smallest, largest = (100, 1, 32) if self.graph.differentiable else (32, 8, 128)
        batch_size = min(largest, max(smallest, 2 ** round(math.log2(rows / steps))))
        # Few rows need many passes to make enough steps, and many rows bear more before they
        # overfit. Between the two, time is better spent on members than on epochs.
        epochs = max(20, min(60, 80_000 // rows), min(40, rows // 500))
        # A parent's weights are large, so a few rows can move them only if they also shrink.
        decay = round(min(1, max(USUAL_DECAY, 40 / rows)), 2)
        sizes = {
            "weight_decay": decay if train.weight_decay is None else train.weight_decay,
            "epochs": train.epochs or epochs,
            "batch_size": train.batch_size or batch_size,
            "members": train.members or min(4, max(1, 40_000 // rows)),
        }
        return config.model_copy(update={"train": train.model_copy(update=sizes)})

    def with_large_set_settings(self, rows: int) -> Self:
        """Return this config with the `large_set_settings` that the user left open, if they apply.

        Args:
            rows: The number of structures in the data set.
        """
        large = self._large_set_defaults if rows >= LARGE_SET else {}
        train = self.train.model_copy(update=large.get("train"))
        config = self.model_copy(
            update={"model": self.model | large.get("model", {}), "train": train}
        )
        config._large_set_defaults = {}
        return config

    @property
    def architecture(self) -> str:
        """The architecture's name."""
        return self.model["name"]

    @property
    def arguments(self) -> dict[str, Any]:
        """The `model.*` settings that are the encoder's arguments."""
        return {key: value for key, value in self.model.items() if key != "name"}
