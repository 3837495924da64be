"""What holds for every training run, whichever command starts it."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import gnnzoo
from gnnzoo.runs.folder import RunFolder
from gnnzoo.runs.run import principal_components
from gnnzoo.train.recorder import Recorder
from tests.samples import TINY, TINY_ARGUMENTS, read_csv, salt_table, write_salt_folder, write_task


def fit(out, table=None, **settings):
    settings = {key.replace("_", ".", 1): value for key, value in settings.items()}
    return gnnzoo.fit(table or salt_table(30), "y", "cgcnn", out=out, settings=TINY | settings)


def same_weights(first, second):
    first, second = (load_file(Path(folder, "model.safetensors")) for folder in (first, second))
    return all(torch.equal(first[name], second[name]) for name in first)


def test_a_seed_decides_the_weights():
    fit("a"), fit("b"), fit("c", train_seed=1)
    assert same_weights("a", "b")
    assert not same_weights("a", "c")


def test_a_run_holds_the_documented_files(trained):
    names = {path.name for path in trained.iterdir() if not path.name.startswith(".")}
    documented = {"model.safetensors", "config.yaml", "history.csv", "metrics.json"}
    assert names == documented | {"predictions.csv", "run.json", "embedding_map.csv", "logs"}
    rows = [r for r in read_csv(trained / "predictions.csv") if r["split"] == "test"]
    error = sum(abs(float(row["y"]) - float(row["y_label"])) for row in rows) / len(rows)
    scores = json.loads((trained / "metrics.json").read_text())["scores"]
    assert scores["test"]["y"]["mae"] == pytest.approx(error, abs=1e-5)


def test_the_map_is_the_first_two_principal_components_even_far_from_the_origin():
    spread = np.random.default_rng(0).normal(size=(200, 6)) * [1, 5, 0.1, 3, 0.1, 0.1]
    embeddings = (spread + 1000).astype(np.float32)
    left, sizes, _ = np.linalg.svd(spread - spread.mean(axis=0), full_matrices=False)
    found, expected = principal_components(list(embeddings)), (left * sizes)[:, :2]
    np.testing.assert_allclose(found * np.sign(found[0] * expected[0]), expected, atol=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("embeddings", "distances"),
    [([[1, 2, 3]], [0]), ([[1, 2], [1, 2]], [0, 0]), ([[1], [2], [6]], [2, 1, 3])],
    ids=["one row", "equal rows", "width 1"],
)
def test_embeddings_with_fewer_than_two_directions_still_have_a_map(embeddings, distances):
    x, y = principal_components(np.array(embeddings, np.float32)).T
    assert abs(x).tolist() == distances and not y.any()


def test_a_killed_bench_resumes_to_the_same_weights(cli, tmp_path):
    write_task(tmp_path)
    command = ["bench", "phonons", "--data-dir=.", "--folds=0,1", "--jobs=1", *TINY_ARGUMENTS]
    command.append("--set=train.epochs=60")
    process = subprocess.Popen([sys.executable, "-m", "gnnzoo", *command, "--out=killed"])
    while not Path("killed/phonons/fold_1/last.ckpt").exists() and process.poll() is None:
        time.sleep(0.005)
    process.kill()
    process.wait()
    assert not Path("killed/phonons/fold_1/metrics.json").exists()

    assert "different run" in cli(*command, "--out=killed", "--set=train.seed=1").err
    resumed = cli(*command, "--out=killed")
    assert "fold_0: finished already" in resumed.err
    assert "fold_1: resuming after epoch" in resumed.err
    cli(*command, "--out=whole", "--folds=1")
    assert same_weights("killed/phonons/fold_1", "whole/phonons/fold_1")
    history = read_csv("killed/phonons/fold_1/history.csv")
    assert [int(row["epoch"]) for row in history] == list(range(1, 61))


@pytest.mark.parametrize("epoch", [2, 5])
def test_the_best_weights_survive_a_stop_even_after_the_last_epoch(monkeypatch, epoch):
    settings = {"train_epochs": 5, "train_keep": "best", "train_learning_rate": 0.2}
    fit("whole", **settings)
    save = Recorder._save

    def save_and_stop(self, trainer):
        save(self, trainer)
        self._next_checkpoint = 0
        if len(self.history) == epoch:
            raise InterruptedError

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(Recorder, "_save", save_and_stop)
        fit("stopped", **settings)
    model = fit("stopped", **settings)
    assert same_weights("whole", "stopped")
    history = read_csv("stopped/history.csv")
    best = min(float(row["val_mae/y"]) for row in history)
    assert len(history) == 5
    assert model.card.scores["validation"]["y"]["mae"] == pytest.approx(best, rel=1e-4)


def test_another_config_or_other_data_never_touch_a_run():
    fit("run")
    before = {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}
    with pytest.raises(gnnzoo.GnnzooError, match=r"train\.epochs is 2 there and 3 here"):
        fit("run", train_epochs=3)
    table = salt_table(30)
    table["y"][7] += 0.001
    with pytest.raises(gnnzoo.GnnzooError, match="the data differs"):
        fit("run", table)
    fit("run")
    assert {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()} == before


def test_train_and_bench_each_end_with_a_report(reports):
    fit("run")
    write_task(Path("data"))
    gnnzoo.benchmark("phonons", "cgcnn", folds=[0], data_dir="data", out="bench", settings=TINY)
    for folder in ("run", "bench/phonons"):
        assert "Learning curves" in Path(folder, "report.html").read_text()


def test_lightnings_loggers_get_each_epoch(monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    fit("plain"), fit("board", train_logger="tensorboard"), fit("none", train_logger=None)
    expected = [float(row["val_mae/y"]) for row in read_csv("plain", "history.csv")]
    logged = [row["val_mae/y"] for row in read_csv("plain", "logs", "version_0", "metrics.csv")]
    assert [float(cell) for cell in logged if cell] == pytest.approx(expected)
    events = EventAccumulator("board/logs/version_0").Reload().Scalars("val_mae/y")
    assert [event.value for event in events] == pytest.approx(expected)
    assert not Path("none", "logs").exists()
    monkeypatch.setitem(sys.modules, "comet_ml", None)  # as if it were not installed
    with pytest.raises(gnnzoo.GnnzooError, match="pip install comet-ml"):
        fit("missing", train_logger="comet")


def test_a_folder_from_before_a_setting_existed_is_still_the_same_run():
    def run():
        return gnnzoo.fit(salt_table(12), "y", "schnet", out="run", settings=TINY)

    run()
    record = json.loads(Path("run/run.json").read_text())
    del record["config"]["model"]["envelope"], record["config"]["train"]["logger"]
    Path("run/run.json").write_text(json.dumps(record))
    assert run().card.architecture == "schnet"


def test_a_users_own_files_are_not_overwritten():
    Path("predictions.csv").write_text("mine")
    with pytest.raises(gnnzoo.GnnzooError, match="would be overwritten"):
        fit(".")


def test_two_runs_cannot_share_a_folder():
    first, second = RunFolder(Path("run")).locked(), RunFolder(Path("run")).locked(wait=0)
    with first, pytest.raises(gnnzoo.GnnzooError, match="in use"), second:
        pass


@pytest.mark.parametrize("cv_folds", [None, 2])
def test_a_nan_loss_stops_the_run(cv_folds):
    with pytest.raises(gnnzoo.GnnzooError, match="NaN or infinite in epoch 1"):
        fit("run", train_learning_rate=1e30, train_batch_size=4, split_folds=cv_folds)
    assert not Path("run/model.safetensors").exists()
    fit("run")  # it had saved nothing, so the folder is free


@pytest.mark.parametrize(
    ("number", "outcome"), [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)]
)
def test_a_signal_never_looks_like_success(monkeypatch, request, number, outcome):
    # A shell starts a background job with Ctrl-C ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    monkeypatch.setattr(Recorder, "on_train_batch_end", lambda *_: signal.raise_signal(number))
    with pytest.raises(outcome) as stop:
        fit("run")
    assert outcome is KeyboardInterrupt or stop.value.code == 143
    assert signal.getsignal(signal.SIGINT) != signal.SIG_IGN


def test_the_error_follows_the_targets_unit():
    table = salt_table(30)
    small = fit("small", table).card.scores["test"]["y"]["mae"]
    large = fit("large", table | {"y": [1000 * y for y in table["y"]]}).card.scores["test"]["y"]
    assert large["mae"] == pytest.approx(1000 * small, rel=1e-3)


def test_bfloat16_trains_and_saves_float32():
    model = fit("run", train_precision="bf16-mixed")
    assert {parameter.dtype for parameter in model.parameters()} == {torch.float32}
    assert model.card.scores["train"]["y"]["mae"] < 5


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_a_missing_gpu_is_a_plain_error():
    with pytest.raises(gnnzoo.GnnzooError, match="accelerator"):
        fit("run", train_accelerator="cuda")


def test_training_from_cached_graphs_needs_no_pymatgen_ase_or_matminer(cli, tmp_path):
    table, cifs = write_salt_folder(tmp_path)
    train = ["train", str(table), f"--structures={cifs}", *TINY_ARGUMENTS]
    assert cli(*train, "--out=first").status == 0
    script = "import sys; sys.modules.update(ase=None, pymatgen=None, matminer=None, vesin=None)\n"
    script += "import gnnzoo.cli; gnnzoo.cli.main()"
    subprocess.run([sys.executable, "-c", script, *train, "--out=bare"], check=True, env=os.environ)
    assert same_weights("first", "bare")
