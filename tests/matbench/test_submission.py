"""The submission. The real matbench package is the oracle, except for the ROC-AUC."""

import gzip
import json
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gnnzoo
from gnnzoo.matbench.scores import cv_fold_scores, submitted_scores
from gnnzoo.matbench.tasks import TASKS
from gnnzoo.report.folders import read_run
from gnnzoo.workflows.benchmark import protocol
from tests.report.made_up import edit_json
from tests.samples import TINY, TINY_ARGUMENTS, read_csv, write_task

SMALL_TREES = {"model.trees": 5, "model.rounds": 3}


@pytest.fixture
def matbench():
    return pytest.importorskip("matbench")


def test_matbench_loads_validates_and_rescores_a_submission(matbench, shared_data, monkeypatch):
    Path("data").mkdir()
    shutil.copy(shared_data / "matbench" / "matbench_jdft2d.json.gz", "data")
    monkeypatch.setenv("MATMINER_DATA", "data")
    settings = TINY | {"train.epochs": 1, "train.batch_size": 128, "split.validation": 0.2}
    options = {"data_dir": "data", "out": "out", "settings": settings}
    gnnzoo.benchmark("jdft2d", "cgcnn", folds=[0, 1, 2, 3], **options)
    assert not Path("out/results.json.gz").exists()
    summary = gnnzoo.benchmark("jdft2d", "cgcnn", folds=[4], **options)["jdft2d"]
    assert summary["official_data"]

    Path("results.json").write_bytes(gzip.decompress(Path("out/results.json.gz").read_bytes()))
    theirs = matbench.MatbenchBenchmark.from_file("results.json")
    assert theirs.is_valid
    (loaded,) = theirs.tasks
    fresh = matbench.task.MatbenchTask("matbench_jdft2d")
    for fold in range(5):
        stored = loaded.results[f"fold_{fold}"]
        fresh.record(fold, [stored.data[key] for key in fresh.get_test_data(fold).index])
        assert dict(fresh.results[f"fold_{fold}"].scores) == pytest.approx(dict(stored.scores))
    assert fresh.scores["mae"]["mean"] == pytest.approx(summary["score"])

    inside = []
    for row in read_csv("out/jdft2d/predictions.csv"):
        ends = loaded.results[f"fold_{row['fold']}"].uncertainty[row["id"]]
        assert ends.ci_lower < float(row["low"]) < float(row["high"]) < ends.ci_upper
        assert ends.ci_upper - 1.96 * ends.std == pytest.approx(float(row["prediction"]), abs=0.1)
        inside.append(ends.ci_lower <= fresh.df["exfoliation_en"][row["id"]] <= ends.ci_upper)
    assert 0.945 < np.mean(inside) < 0.995

    info = json.loads(Path("out/info.json").read_text())
    fields = {"authors", "algorithm", "algorithm_long", "bibtex_refs", "requirements", "notes"}
    assert set(info) == fields and all(info.values())  # the board refuses an empty field
    Path("out/info.json").write_text(json.dumps(info | {"authors": "Me"}))
    gnnzoo.benchmark("jdft2d", "cgcnn", **options)
    assert json.loads(Path("out/info.json").read_text())["authors"] == "Me"


def test_class_scores_equal_matbenchs_but_the_area_is_the_true_one(matbench):
    rng = np.random.default_rng(0)
    labels = rng.random(200) < 0.4
    probabilities = 0.3 * labels + 0.7 * rng.random(200)
    probabilities[:20], probabilities[20:40] = 0.5, 1e-20 * (1 + labels[20:40])
    ours = submitted_scores(cv_fold_scores(TASKS["mp_is_metal"], labels * 1.0, probabilities))
    theirs = matbench.data_ops.score_array(
        labels.tolist(), probabilities.tolist(), "classification"
    )
    # Release 0.6 thresholds before it takes the area, which the board no longer does.
    differences = probabilities[labels][:, None] - probabilities[~labels]
    area = np.mean((np.sign(differences) + 1) / 2)
    assert ours == pytest.approx(dict(theirs) | {"rocauc": area})
    assert area > theirs["rocauc"] + 0.05


def bench(out="out", settings=None, model="cgcnn", **options):
    """Run all five folds of phonons, which the fixture `small_tasks` shrinks."""
    settings = (TINY if model == "cgcnn" else {}) | (settings or {})
    return gnnzoo.benchmark(
        "phonons", model, data_dir="data", out=out, settings=settings, **options
    )


def read_results(folder="out"):
    return json.loads(gzip.decompress(Path(folder, "results.json.gz").read_bytes()))


def read_info(folder="out"):
    return json.loads(Path(folder, "info.json").read_text())


@pytest.fixture
def small_tasks(monkeypatch):
    """Each task has 30 made-up rows in the folder `data`, as if that were its size."""
    Path("data").mkdir()
    for name, task in list(TASKS.items()):
        monkeypatch.setitem(TASKS, name, replace(task, rows=30))
        labels = [k % 2 == 0 if task.target.classes else 1 + k / 7 for k in range(30)]
        if task.has_structures:
            write_task(Path("data"), name, task.target.name, labels)
        else:
            rows = [[f"{('Fe', 'Si')[k % 2]}{k + 2}O3", y] for k, y in enumerate(labels)]
            table = {"columns": ["composition", task.target.name], "data": rows}
            Path("data", task.file_name).write_bytes(gzip.compress(json.dumps(table).encode()))


def reproduce(monkeypatch, *arguments):
    monkeypatch.setattr("sys.argv", ["reproduce.py", "--data-dir=data", "--jobs=1", *arguments])
    runpy.run_path("out/reproduce.py", run_name="__main__")


@pytest.mark.parametrize(
    ("model", "settings"), [("cgcnn", {"graph.cutoff": 4.5}), ("forest", {"model.trees": 3})]
)
def test_the_script_reproduces_the_submission(small_tasks, monkeypatch, model, settings):
    bench(model=model, settings=settings | {"train.seed": 7})
    reproduce(monkeypatch)
    assert read_results("reproduced")["tasks"] == read_results()["tasks"]
    assert "train.seed=7" in read_info()["notes"]


def test_bench_alone_makes_one_submission_of_all_tasks(small_tasks, cli, monkeypatch):
    small_network = {"model.width": 8, "model.depth": 1, "train.epochs": 1, "train.members": 1}
    assignments = [f"--set={key}={value}" for key, value in small_network.items()]
    # The default trees take none of these settings, so they are made small in another way.
    monkeypatch.setattr(protocol, "_for_default_trees", lambda settings: SMALL_TREES)
    assert cli("bench", "--data-dir=data", "--jobs=1", *assignments).status == 0
    Path("runs/origami").rename("out")
    results, info = read_results(), read_info()
    assert list(results["tasks"]) == [task.full_name for task in TASKS.values()]
    for task in TASKS.values():
        cv_fold = results["tasks"][task.full_name]["results"]["fold_4"]
        assert cv_fold["parameters"]["model"]["name"] == (
            "origami" if task.has_structures else "trees"
        )
        assert ("rocauc" in cv_fold["scores"]) == bool(task.target.classes)
    assert info["algorithm"] == "gnnzoo origami+trees" and "scikit-learn" in str(
        info["requirements"]
    )
    assert "not inside each fold" in info["notes"] and "beforehand on other data" in info["notes"]
    assert (
        "steels, expt_gap, glass, expt_is_metal: run with model.trees=5, model.rounds=3 in"
        in info["notes"]
    )

    reproduce(monkeypatch, "glass", "mp_gap")
    again = read_results("reproduced")["tasks"]
    assert len(again) == 2 and again.items() <= results["tasks"].items()


def test_a_network_of_formulas_enters_with_both_kinds_of_task(small_tasks, monkeypatch):
    settings = {"model.width": 8, "model.depth": 1, "train.epochs": 1, "train.members": 1}
    assert len(protocol.task_configs([], "roost", settings, None, validate=False)) == 13
    gnnzoo.benchmark(["glass", "jdft2d"], "roost", data_dir="data", out="out", settings=settings)
    assert read_info()["algorithm"] == "gnnzoo roost"
    reproduce(monkeypatch, "glass")
    assert read_results("reproduced")["tasks"].items() < read_results()["tasks"].items()


def test_an_edited_script_is_kept_and_a_moved_one_is_recognised(small_tasks):
    bench()
    shutil.copytree("out", "copy", copy_function=shutil.copyfile)
    assert bench("copy")["phonons"]["score"] > 0
    script = Path("out/reproduce.py")
    script.write_text(edited := script.read_text() + "# mine\n")
    with pytest.raises(gnnzoo.GnnzooError, match=r"reproduce\.py .* would be overwritten"):
        bench()
    assert script.read_text() == edited


def test_a_stand_in_is_marked_and_neither_ranked_nor_submitted(small_tasks, cli, monkeypatch):
    monkeypatch.setattr("gnnzoo.workflows.benchmark.task_runs.LARGE_TASK_ROWS", 35)
    monkeypatch.setattr("gnnzoo.workflows.benchmark.task_runs.TRAINING_SAMPLE", 10)
    write_task(Path("data"), "mp_gap", "gap pbe", count=40)
    bench()
    result = cli("bench", "mp_gap", "--data-dir=data", "--out=out", "--jobs=1", *TINY_ARGUMENTS)
    assert "UNOFFICIAL stand-in" in result.out and "coGN" not in result.out
    assert "has 40 rows, and the official file 30" in result.err
    assert list(read_results()["tasks"]) == ["matbench_phonons"]
    assert "mp_gap" not in Path("out/info.json").read_text() + Path("out/reproduce.py").read_text()
    run = read_run("out/mp_gap")
    assert "stand-in with other folds" in run.caveats and len(run.for_target().values) == 40
    parts = [row["split"] for row in read_csv("out/mp_gap/fold_0/predictions.csv")]
    assert (parts.count("train"), parts.count("test")) == (10, 8)


def test_intervals_of_an_older_run_are_left_out_and_not_relabelled(small_tasks):
    bench(settings={"split.validation": 0.4})
    assert "uncertainty" in read_results()["tasks"]["matbench_phonons"]["results"]["fold_0"]
    edit_json(Path("out/phonons/fold_3/metrics.json"), lambda metrics: metrics.pop("stretch_to_95"))
    bench(settings={"split.validation": 0.4})
    cv_folds = read_results()["tasks"]["matbench_phonons"]["results"].values()
    assert all(cv_fold.keys() == {"data", "parameters", "scores"} for cv_fold in cv_folds)


def test_an_info_of_release_0_3_gains_the_fields_that_the_board_requires(small_tasks):
    bench()
    edit_json(Path("out/info.json"), lambda info: info.update(authors="", bibtex_refs=""))
    bench()
    assert all(read_info().values())


def test_two_models_for_one_kind_of_input_make_no_submission(small_tasks):
    bench()
    gnnzoo.benchmark("jdft2d", "forest", data_dir="data", out="out", settings={"model.trees": 3})
    assert list(read_results()["tasks"]) == ["matbench_phonons"]
