"""The Lightning logger that `train.logger` names."""

from importlib.util import find_spec
from pathlib import Path

from lightning.pytorch import loggers

from gnnzoo.errors import GnnzooError
from gnnzoo.train.config import TrainConfig

LOG_FOLDER = "logs"
_PACKAGES = {  # any one of them will do
    "tensorboard": ("tensorboard", "tensorboardX"),
    "wandb": ("wandb",),
    "mlflow": ("mlflow",),
    "comet": ("comet_ml",),
}


def check_logger(recipe: TrainConfig) -> None:
    """Raise if the logger's package is not installed, without importing it."""
    packages = _PACKAGES.get(recipe.logger or "")
    if packages and not any(map(find_spec, packages)):
        name = packages[0].replace("_", "-")
        raise GnnzooError(f"train.logger={recipe.logger} needs: pip install {name}")


def make_logger(recipe: TrainConfig, folder: Path) -> loggers.Logger | bool:
    """Return the recipe's logger, or False. Each start of a run logs to a new version."""
    check_logger(recipe)
    place, name = folder / LOG_FOLDER, "/".join(folder.resolve().parts[-3:])
    try:
        match recipe.logger:
            case "csv":
                return loggers.CSVLogger(folder, LOG_FOLDER)
            case "tensorboard":
                return loggers.TensorBoardLogger(folder, LOG_FOLDER, default_hp_metric=False)
            case "wandb":
                place.mkdir(exist_ok=True)
                return loggers.WandbLogger(name, place, project="gnnzoo")
            case "mlflow":
                return loggers.MLFlowLogger("gnnzoo", name, save_dir=str(place))
            case "comet":
                return loggers.CometLogger(project="gnnzoo", name=name)
    except ModuleNotFoundError as error:  # it is installed, but too old for Lightning
        raise GnnzooError(f"train.logger={recipe.logger}: {error}") from None
    return False
