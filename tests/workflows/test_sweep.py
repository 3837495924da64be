import io
import json
import math
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

import gnnzoo
from gnnzoo.cli.sweeping import parse_grid, parse_ranges
from gnnzoo.errors import GnnzooError
from gnnzoo.matbench.tasks import TASKS
from gnnzoo.report.figures.sweep import SweptPoint, sweep_figure
from gnnzoo.runs.network import NetworkLearner
from gnnzoo.targets.target import POTENTIAL_TARGETS, Target
from gnnzoo.workflows.sweep import search as sweep_search
from gnnzoo.workflows.sweep.criterion import Criterion
from gnnzoo.workflows.sweep.runs import read_outcome
from tests.samples import (
    TINY,
    TINY_ARGUMENTS,
    metal_frames,
    read_csv,
    salt_table,
    write_couplings,
    write_salt_folder,
    write_task,
)

TABLE = salt_table(20)
QUICK = TINY | {"train.epochs": 1, "train.batch_size": 16, "train.logger": None}


def sweep(grid=None, table=TABLE, settings=None, **options):
    options = {"targets": "y", "out": "out", **options}
    return gnnzoo.sweep(table, grid, "cgcnn", settings=QUICK | (settings or {}), **options)


@pytest.fixture
def trained_in(monkeypatch):
    """The folders in which training began, in order."""
    folders, train = [], NetworkLearner.fit

    def noting(self, data, split, folder, *rest):
        folders.append(folder.relative_to(folder.parents[1]).as_posix())
        return train(self, data, split, folder, *rest)

    monkeypatch.setattr(NetworkLearner, "fit", noting)
    return folders


def test_the_command_writes_a_table_a_plot_and_settings_that_train_takes(cli):
    labels, cifs = write_salt_folder(Path("data"), 20)
    data = [labels, "--structures", cifs]
    grid = ["--grid", "model.depth=1,0", "--seeds", 2]
    outcome = cli("sweep", *data, *TINY_ARGUMENTS, *grid, "--out", "my $weep")
    assert outcome.status == 0, outcome.err
    assert outcome.out.endswith("--config 'my $weep/best.yaml'\n")
    Path("my $weep").rename("out")
    rows = read_csv("out/sweep.csv")
    assert [row["model.depth"] + row["seed"] for row in rows] == ["00", "01", "10", "11"]
    assert len({row["score"] for row in rows}) == 4
    means = [np.mean([float(row["score"]) for row in pair]) for pair in (rows[:2], rows[2:])]
    best = int(np.argmin(means))
    assert f"Best: model.depth={best};" in outcome.out and f"{means[best]:.4g}" in outcome.out
    assert Path("out/sweep.png").read_bytes().startswith(b"\x89PNG")

    assert cli("train", *data, "--config", "out/best.yaml", "--out", "final").status == 0
    scores = gnnzoo.load("final").card.scores
    assert scores["validation"]["y"]["mae"] == pytest.approx(float(rows[2 * best]["score"]))
    tested = {row["id"] for row in read_csv("final/predictions.csv") if row["split"] == "test"}
    predicted = {row["id"] for row in read_csv("out", rows[0]["folder"], "predictions.csv")}
    assert tested and len(predicted) == 20 - len(tested) and not tested & predicted


def test_a_task_validates_inside_the_training_rows_of_fold_0():
    write_task(Path("data"))
    options = {"data_dir": "data", "targets": None}
    result = sweep({"model.width": [4]}, "phonons", **options)
    assert result.criterion == "MAE of last phdos peak (1/cm)"
    rows = read_csv("out", result.runs[0]["folder"], "predictions.csv")
    tested = TASKS["phonons"].test_rows(np.zeros(30))[0]
    assert {int(row["id"][-2:]) - 1 for row in rows} == set(range(30)) - set(tested)
    with pytest.raises(GnnzooError, match="choice of folds differs"):
        sweep({"model.width": [4]}, "phonons", folds=[0, 1], **options)

    gnnzoo.benchmark("phonons", config="out/best.yaml", folds=[0], data_dir="data", out="bench")
    card = gnnzoo.load("bench/phonons/fold_0").card
    assert card.arguments["width"] == 4 and card.split["rows"]["train"] == 24


def test_a_folder_gains_only_its_missing_runs_and_refuses_another_sweep(trained_in):
    sweep({"graph.cutoff": [4]})
    result = sweep({"graph.cutoff": [5, 4.0]})
    sweep({"graph.cutoff": [5]}, seeds=2)
    assert trained_in == [f"graph.cutoff={c}.0/seed_{s}" for c, s in [(4, 0), (5, 0), (5, 1)]]
    assert [point.values["graph.cutoff"] for point in result.points] == [4, 5]
    table = Path("out/sweep.csv").read_text()
    assert len(table.splitlines()) == 4
    for grid, options, message in [
        ({"graph.cutoff": [6]}, {"table": salt_table(20, seed=1)}, "the data differs"),
        ({"graph.cutoff": [6]}, {"settings": {"train.epochs": 3}}, "train.epochs is 1 there"),
        ({"model.depth": [2]}, {}, "holds a sweep of graph.cutoff"),
    ]:
        with pytest.raises(GnnzooError, match=message):
            sweep(grid, **options)
    assert len(trained_in) == 3 and Path("out/sweep.csv").read_text() == table


@pytest.mark.parametrize(
    "files",
    [
        {"config.yaml": "train: {epochs: 1}"},
        {"config.yaml": "", "run.json": '{"config": {}, "inputs": {}}'},
        {"run.json": "another program's"},
    ],
)
def test_a_folder_that_is_refused_keeps_its_files(files):
    Path("out").mkdir()
    for name, text in files.items():
        Path("out", name).write_text(text)
    with pytest.raises(GnnzooError, match="choose another"):
        sweep({"model.depth": [1]})
    assert {name: Path("out", name).read_text() for name in files} == files


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({}, {}, "say what to vary"),
        ({"model.dept": [1]}, {}, "did you mean 'model.depth'"),
        ({"model.depth": [1, -1]}, {}, "at model.depth=-1: .*greater than or equal to 0"),
        ({"model.depth": "1,2"}, {}, "must be a list"),
        ({"model.depth": []}, {}, "has no values"),
        ({"split.seed": [0, 1]}, {}, "scored on the same rows"),
        ({"train.seed": [0, 1]}, {}, "--seeds"),
        ({"targets.energy.key": ["energy=a", "energy=b"]}, {}, "could not be compared"),
        ("gap", {}, "the grid is a dict"),
        ({"targets.z.weight": [1]}, {}, "unknown target 'z'"),
        ({"targets.y.log": [False, True]}, {"table": TABLE | {"y": range(20)}}, "zero or negative"),
        ({"train.devices": [1, 2]}, {}, "takes one device"),
        ({"model.depth": [1]}, {"settings": {"split.validation": 0}}, "there are none"),
        ({"model.depth": [1]}, {"settings": {"split.folds": 3}}, "every row a test row"),
        ({"model.depth": [1]}, {"trials": 3}, "--trials .* goes with --range"),
        ({"model.depth": [1]}, {"folds": [0]}, "go with a Matbench task"),
        ({"model.depth": [1]}, {"table": "phonons"}, "takes no --target"),
        ({"model.depth": [1]}, {"ranges": {"model.depth": (1, 3)}}, "swept twice"),
        ({}, {"ranges": {"train.clip": (0, 1, "log")}}, "must start above 0"),
        ({}, {"ranges": {"train.clip": (2, 1)}}, "must rise"),
        ({}, {"ranges": {"train.warmup": (0, 2)}}, "at train.warmup=2: .*less than 1"),
        ({}, {"ranges": {"train.freeze_norm": (0, 1)}}, "is not a number"),
    ],
)
def test_a_mistake_is_refused_before_anything_trains(grid, options, message, trained_in):
    if "ranges" in options:
        pytest.importorskip("optuna")
    with pytest.raises(GnnzooError, match=message):
        sweep(grid, **options)
    assert not trained_in and not Path("out/run.json").exists()


def test_values_are_read_as_those_of_set_are():
    grid = parse_grid(["a=1e-3, 2,null", "b=l1,true", "c=[1,2],[3]"])
    assert grid == {"a": [0.001, 2, None], "b": ["l1", True], "c": [[1, 2], [3]]}
    assert parse_ranges(["a=1e-4:1:log"]) == {"a": (0.0001, 1, "log")}
    for texts, message in [(["a"], "key=a,b"), (["a=1,,2"], "cannot read"), (["a=1"] * 2, "twice")]:
        with pytest.raises(GnnzooError, match=message):
            parse_grid(texts)


def test_a_run_that_diverges_costs_only_its_row(trained_in):
    settings = {"train.optimizer": "sgd", "train.batch_size": 4}
    for _ in range(2):
        result = sweep({"train.learning_rate": [1e30, 1e-3]}, settings=settings)
    good, bad = read_csv("out/sweep.csv")
    assert (good["status"], bad["status"], bad["score"]) == ("finished", "failed", "")
    assert "NaN" in bad["note"] and len(trained_in) == 2
    assert result.best.values == {"train.learning_rate": 1e-3}


def test_a_point_gains_nothing_by_failing_in_the_harder_fold():
    write_task(Path("data"))
    options = {"data_dir": "data", "targets": None, "folds": [0, 1]}
    first = sweep({"model.width": [4, 8]}, "phonons", **options)
    (worse,) = (point.values["model.width"] for point in first.points if point is not first.best)
    harder = max((r for r in first.runs if r["model.width"] == worse), key=lambda r: r["score"])
    folder = Path("out", harder["folder"])
    replace(read_outcome(folder), status="failed", score=None, note="NaN").write(folder)
    second = sweep({"model.width": [4, 8]}, "phonons", **options)
    assert min(run["score"] or math.inf for run in second.runs) < second.best.mean
    assert second.best == first.best


def test_several_targets_go_by_their_errors_whatever_their_weights():
    table = TABLE | {"kind": ["a", "b"] * 10}
    options = {"targets": ["y", "kind"], "settings": {"split.validation": 0.3}}
    result = sweep({"targets.KIND.weight": [0, 100]}, table, **options)
    for row, weight in zip(result.runs, [0, 100], strict=True):
        assert gnnzoo.load(Path("out", row["folder"])).card.targets[1].weight == weight
        wrong = max(1 - row["balanced_accuracy/kind"], 0.5 / 6)
        assert row["score"] == pytest.approx(math.sqrt(row["mae/y"] * wrong))
    best = yaml.safe_load(Path("out/best.yaml").read_text())["targets"]["kind"]["weight"]
    assert best == min(result.runs, key=lambda row: row["score"])["targets.KIND.weight"]


def test_a_class_that_no_validation_row_has_is_named(capsys):
    table = TABLE | {"kind": ["metal"] * 2 + ["salt"] * 18, "part": ["train", "val"] * 10}
    for first, warns in [(["train", "val"], False), (["train", "train"], True)]:
        table["part"][:2] = first
        settings = {"split.column": "part"}
        sweep({"model.depth": [1]}, table, settings, targets="kind", out=str(warns))
        assert ("No validation row has kind=metal," in capsys.readouterr().err) == warns


def test_a_potential_is_scored_on_all_its_targets_even_one_without_weight():
    grid = {"targets.stress.weight": [0]}
    result = gnnzoo.sweep(metal_frames(10), grid, settings=QUICK, out="out")
    assert result.criterion == "geometric mean of the errors of energy, forces, stress"
    card = gnnzoo.load(Path("out", result.runs[0]["folder"])).card
    assert [target.weight for target in card.targets] == [4, 1, 0]


def test_auxiliary_targets_follow_their_weight_and_are_never_scored():
    pytest.importorskip("rdkit")
    table = write_couplings(Path("champs"), 10, auxiliary=True) / "train.csv"
    result = gnnzoo.sweep(table, {"train.auxiliary_weight": [0, 0.4]}, settings=QUICK, out="out")
    without, guided = (gnnzoo.load(Path("out", run["folder"])).card for run in result.runs)
    assert len(without.targets) == 1 and result.criterion.startswith("log MAE of scalar_coupling")
    assert {t.name: t.weight for t in guided.targets}["fc"] == pytest.approx(0.1)


def test_the_criteria_of_classes_pairs_and_potentials():
    classes = Criterion((Target(name="kind", classes=("a", "b")),))
    assert classes.maximise and classes.score({"kind": {"balanced_accuracy": 0.8}}) == 0.8
    pairs = Criterion((Target(name="j", level="pair", types=("1JHC", "2JHH")),))
    assert not pairs.maximise and pairs.score({"j": {"mae": 3, "log_mae": -1}}) == -1
    potential = Criterion((POTENTIAL_TARGETS["energy"], POTENTIAL_TARGETS["forces"]))
    assert potential.score({"energy": {"mae": 0.01}, "forces": {"mae": 1}}) == pytest.approx(0.1)


def test_a_search_prunes_and_resumes_as_if_unbroken(monkeypatch, trained_in):
    pytest.importorskip("optuna")
    monkeypatch.setattr(sweep_search, "RANDOM_TRIALS", 3)
    monkeypatch.setattr(sweep_search, "FEWEST_CURVES", 1)
    ranges = {
        "train.learning_rate": (1e-4, 0.1, "log"),
        "model.width": (2, 9),
        "train.clip": (1, 2),
    }

    def search(out, trials):
        grid, settings = {"train.loss": ["l1", "mse"]}, {"train.epochs": 2}
        return sweep(grid, ranges=ranges, trials=trials, out=out, settings=settings)

    search("broken", 2)
    resumed, whole = search("broken", 5), search("whole", 5)
    points = json.loads(Path("whole/trials.json").read_text())
    assert points == json.loads(Path("broken/trials.json").read_text()) and len(trained_in) == 10
    assert [run["score"] for run in resumed.runs] == [run["score"] for run in whole.runs]
    assert all(type(p["model.width"]) is int and 2 <= p["model.width"] <= 9 for p in points)
    assert any(1 < p["train.clip"] < 2 for p in points)
    pruned = [run for run in whole.runs if run["status"] == "pruned"]
    assert pruned and not whole.best.pruned
    assert len(read_csv("whole", pruned[0]["folder"], "history.csv")) == 1


def test_classes_are_not_pruned_by_their_plain_accuracy(monkeypatch):
    pytest.importorskip("optuna")
    monkeypatch.setattr(sweep_search, "FEWEST_CURVES", 1)
    monkeypatch.setattr(sweep_search, "median", lambda errors: 0)  # every trial is behind
    table = salt_table(40) | {"y": ["a", "b"] * 20}
    options = {"ranges": {"train.clip": (1, 2)}, "trials": 2, "settings": TINY}
    result = gnnzoo.sweep(table, model="cgcnn", targets="y", out="out", **options)
    assert [run["status"] for run in result.runs] == ["finished"] * 2


def test_a_search_without_optuna_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(GnnzooError, match="needs the optuna extra"):
        sweep(ranges={"model.width": (4, 8)})


@pytest.mark.parametrize(
    ("values", "scale", "ticks"),
    [
        ([1, 2, 3, 4], "linear", ["1", "2", "3", "4"]),
        ([16, 32, 64, 256], "log", ["16", "32", "64", "256"]),
        ([None, 12, r"$\no{$"], "linear", ["12", r"\$\no{\$", "null"]),
    ],
)
def test_the_axis_suits_the_values(values, scale, ticks):
    points = [SweptPoint({"key": value}, [1, 2, 3]) for value in values]
    figure = sweep_figure(points, points[0], r"$\no{$", r"$\no{$")
    figure.savefig(io.BytesIO(), format="svg")
    (panel,) = figure.axes
    assert panel.get_xscale() == scale
    assert [tick.get_text() for tick in panel.get_xticklabels()] == ticks
    assert panel.containers[0].lines[2][0].get_segments()[0][:, 1].tolist() == [1, 3]


@pytest.mark.parametrize(("keys", "panels", "lines"), [("ab", 1, 2), ("abc", 3, 1)])
def test_two_keys_are_lines_and_more_are_panels(keys, panels, lines):
    places = np.ndindex(*[2] * len(keys))
    points = [SweptPoint(dict(zip(keys, place, strict=True)), [1.0]) for place in places]
    axes = sweep_figure(points, points[0], "MAE").axes
    assert (len(axes), len(axes[0].containers)) == (panels, lines)


def test_runs_on_other_validation_rows_are_shown_but_not_extended():
    first = sweep({"train.loss": ["l1"]})
    (path,) = Path("out").glob("runs/*/*/run.json")
    record = json.loads(path.read_text())
    record["inputs"]["split"] = "as an older release drew it"
    path.write_text(json.dumps(record))
    assert sweep({"train.loss": ["l1"]}).runs == first.runs
    with pytest.raises(GnnzooError, match="seed_0 was validated on other rows"):
        sweep({"train.loss": ["l1", "mse"]})
    assert len(read_csv("out/sweep.csv")) == 1


def test_the_best_settings_of_a_large_set_are_those_that_ran(monkeypatch):
    monkeypatch.setattr("gnnzoo.train.config.LARGE_SET", 20)
    gnnzoo.sweep(
        TABLE, {"train.loss": ["l1"]}, targets="y", settings={"train.epochs": 1}, out="out"
    )
    best = yaml.safe_load(Path("out/best.yaml").read_text())
    assert best["model"]["width"] == 160 and best["train"]["thin"]
