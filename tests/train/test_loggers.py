"""Each logging service, against its real package and with no network."""

import json
import logging
import socket
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

import gnnzoo
from tests.samples import TINY, read_csv, salt_table

METRIC = "val_mae/y"
OFFLINE = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_X_DISABLE_STATS": "true",
    "WANDB_X_DISABLE_META": "true",
    "WANDB_X_DISABLE_MACHINE_INFO": "true",
    "WANDB_CONSOLE": "off",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "COMET_START_ONLINE": "false",
    "COMET_ERROR_TRACKING_ENABLE": "false",
    "COMET_AUTO_LOG_ENV_DETAILS": "false",
    "COMET_AUTO_LOG_OUTPUT_LOGGER": "simple",
}


def needs(package):
    return pytest.mark.skipif(not find_spec(package), reason=f"{package} is not installed")


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    for folder in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{folder}_DIR", str(tmp_path / "wandb-home"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    asked = []

    def refuse(host, *arguments, **options):
        asked.append(host)
        raise OSError("offline")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    yield
    assert not asked


def two_runs(logger):
    """Train twice in one process, as folds do, and return each folder's validation errors."""
    errors = {}
    for seed, folder in enumerate([Path("first"), Path("second")]):
        settings = TINY | {"train.logger": logger, "train.seed": seed}
        gnnzoo.fit(salt_table(20), "y", "cgcnn", out=folder, settings=settings)
        errors[folder] = [float(row[METRIC]) for row in read_csv(folder, "history.csv")]
    assert not logging.getLogger("gnnzoo").disabled
    return errors


@needs("wandb")
def test_each_run_is_a_finished_run_of_wandb():
    import wandb

    try:
        for folder, errors in two_runs("wandb").items():
            (file,) = folder.glob("logs/wandb/offline-run-*/run-*.wandb")
            records = file.read_bytes()
            assert b"learning_rate" in records and METRIC.encode() in records
            assert all(str(error)[:6].encode() in records for error in errors)
        assert wandb.run is None
    finally:
        wandb.teardown()


@needs("mlflow")
def test_each_run_has_a_database_of_mlflow_unless_a_store_is_named(monkeypatch):
    import mlflow

    def runs_in(folder):
        client = mlflow.MlflowClient(f"sqlite:///{folder.resolve()}/logs/mlflow.db")
        return client, client.search_runs([client.get_experiment_by_name("gnnzoo").experiment_id])

    for folder, errors in two_runs("mlflow").items():
        client, (run,) = runs_in(folder)
        logged = client.get_metric_history(run.info.run_id, METRIC)
        assert [metric.value for metric in logged] == pytest.approx(errors, rel=1e-4)
        assert (run.info.status, run.info.run_name) == ("FINISHED", str(folder))
        assert (run.data.params["architecture"], run.data.params["model/width"]) == ("cgcnn", "8")
    assert sorted(path.name for path in Path().iterdir()) == ["first", "second"]

    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    try:
        gnnzoo.fit(salt_table(20), "y", "cgcnn", settings=TINY | {"train.logger": "mlflow"})
    finally:
        mlflow.set_tracking_uri(None)
    assert len(runs_in(folder)[1]) == 2


@needs("comet_ml")
def test_each_run_is_an_ended_experiment_of_comet():
    for folder, errors in two_runs("comet").items():
        (file,) = folder.glob("logs/*.zip")
        with zipfile.ZipFile(file) as archive:
            messages = map(json.loads, archive.read("messages.json").splitlines())
        metrics = [message["payload"].get("metric") or {} for message in messages]
        logged = [metric["metricValue"] for metric in metrics if metric.get("metricName") == METRIC]
        assert logged == pytest.approx(errors, rel=1e-4)
