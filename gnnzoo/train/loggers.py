"""The Lightning logger that `train.logger` names."""

from pathlib import Path

from lightning.pytorch import loggers

from gnnzoo.errors import GnnzooError
from gnnzoo.train.config import TrainConfig

LOG_FOLDER = "logs"


def make_logger(recipe: TrainConfig, folder: Path) -> loggers.Logger | bool:
    """Each start of a run logs to a new version, so a resumed run loses nothing."""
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
    except ModuleNotFoundError:
        package = "comet-ml" if recipe.logger == "comet" else recipe.logger
        raise GnnzooError(f"train.logger={recipe.logger} needs: pip install {package}") from None
    return False
