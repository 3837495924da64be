"""The Lightning logger that `train.logger` names."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

from lightning.pytorch import loggers

from gnnzoo.errors import GnnzooError
from gnnzoo.train.config import TrainConfig

LOG_FOLDER = "logs"
PROJECT = "gnnzoo"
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


@contextmanager
def open_logger(recipe: TrainConfig, folder: Path) -> Iterator[loggers.Logger | None]:
    """Yield the recipe's logger. Each start of a run logs to a new version, or a new experiment."""
    check_logger(recipe)
    if recipe.logger is None:
        yield None
    elif recipe.logger == "csv":
        yield loggers.CSVLogger(folder, LOG_FOLDER)
    elif recipe.logger == "tensorboard":
        yield loggers.TensorBoardLogger(folder, LOG_FOLDER, default_hp_metric=False)
    else:
        place = folder.resolve() / LOG_FOLDER
        place.mkdir(exist_ok=True)
        is_inside = place.is_relative_to(Path.cwd())
        name = (place.relative_to(Path.cwd()) if is_inside else place).parent.as_posix()
        with ExitStack() as session:
            try:
                logger = session.enter_context(_SERVICES[recipe.logger](name, place))
            except Exception as error:  # no key, no server, too old: each has its own classes
                raise GnnzooError(f"train.logger={recipe.logger}: {error}") from None
            yield logger


# Each service keeps a current run for the whole process, which Lightning never ends. The next fold
# would then log into it. One that the caller had begun is used, and left open.


@contextmanager
def _wandb(name: str, place: Path) -> Iterator[loggers.Logger]:
    import wandb

    with ExitStack() as session:
        run = wandb.run or session.enter_context(wandb.init(project=PROJECT, name=name, dir=place))
        run.define_metric("*", step_metric="trainer/global_step")
        yield loggers.WandbLogger(name, place, project=PROJECT, experiment=run)


@contextmanager
def _mlflow(name: str, place: Path) -> Iterator[loggers.Logger]:
    import mlflow

    with ExitStack() as session:
        if mlflow.is_tracking_uri_set():
            logger = loggers.MLFlowLogger(PROJECT, name, mlflow.get_tracking_uri())
        else:
            session.callback(mlflow.set_tracking_uri, None)  # type: ignore[arg-type,unused-ignore]
            database = f"sqlite:///{place.as_posix()}/mlflow.db"
            logger = loggers.MLFlowLogger(PROJECT, name, database, artifact_location=place.as_uri())
        logger.experiment  # noqa: B018  # it connects on first use
        yield logger


@contextmanager
def _comet(name: str, place: Path) -> Iterator[loggers.Logger]:
    # Or it would patch Lightning to log once more, which Lightning prevents in the same way.
    os.environ["COMET_DISABLE_AUTO_LOGGING"] = "1"
    import comet_ml

    with ExitStack() as session:
        last = comet_ml.get_running_experiment()
        is_running = last is not None and last.alive
        # Its details of the environment would include a cloud machine's identity.
        logger = loggers.CometLogger(
            project=PROJECT, name=name, offline_directory=str(place), log_env_details=False
        )
        if not is_running:
            session.callback(logger.experiment.end)
        yield logger


_SERVICES: dict[str, Callable[[str, Path], AbstractContextManager[loggers.Logger]]] = {
    "wandb": _wandb,
    "mlflow": _mlflow,
    "comet": _comet,
}
