import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import gnnzoo
from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.splits import SplitConfig
from gnnzoo.formats.formula import parse_formula
from gnnzoo.matbench.tasks import TASKS
from gnnzoo.workflows.benchmark.protocol import task_configs, task_splits
from tests.samples import TINY, TINY_ARGUMENTS, label, read_csv, salts, write_task

LABELS = np.array([label(atoms) for atoms in salts(30)])
TEST_ROWS = TASKS["phonons"].test_rows(LABELS)


def bench(name, labels=LABELS, settings=None, **options):
    write_task(Path(name), labels=labels.tolist())
    options = {"folds": [0], "data_dir": name, "out": name, **options}
    return gnnzoo.benchmark("phonons", "cgcnn", settings=TINY | (settings or {}), **options)[
        "phonons"
    ]


def test_the_summary_is_the_score_of_the_predictions():
    bench("run", folds=[3])
    summary = bench("run", folds=[1])
    assert summary == json.loads(Path("run/phonons/summary.json").read_text())
    assert {"model", "pretrained", "threads", "config", "hardware", "versions"} <= set(summary)
    rows = read_csv("run/phonons/predictions.csv")
    assert list(rows[0]) == ["id", "fold", "prediction"]
    assert [row["id"] for row in rows] == [
        f"mb-phonons-{i + 1:02}" for k in (1, 3) for i in TEST_ROWS[k]
    ]
    errors = [abs(float(row["prediction"]) - LABELS[int(row["id"][-2:]) - 1]) for row in rows]
    assert summary["score"] == pytest.approx(np.mean(errors))
    assert [fold["fold"] for fold in summary["folds"]] == [1, 3]


@pytest.mark.parametrize("keep", ["last", "best"])
def test_test_labels_never_reach_the_model(keep):
    poisoned = LABELS.copy()
    poisoned[TEST_ROWS[0]] = 1e6
    bench("clean", settings={"train.keep": keep})
    assert bench("poisoned", poisoned, {"train.keep": keep})["score"] > 1e5
    folders = [Path(name, "phonons/fold_0") for name in ("clean", "poisoned")]
    torch.testing.assert_close(
        *(load_file(f / "model.safetensors") for f in folders), rtol=0, atol=0
    )
    assert len({repr(gnnzoo.load(folder).card.scalings) for folder in folders}) == 1


def test_validate_never_touches_a_test_row():
    assert bench("run", validate=True)["scored_on"] == "validation"
    used = {row["id"] for row in read_csv("run/phonons/fold_0/predictions.csv")}
    assert {int(name[-2:]) - 1 for name in used} == set(range(30)) - set(TEST_ROWS[0])


def test_the_validation_rows_of_formulas_have_no_multiple_in_training():
    task = TASKS["steels"]
    formulas = [parse_formula(f"Fe{(k // 2 + 1) * (1 + k % 2)}C{1 + k % 2}") for k in range(60)]
    data = LabelledData("steels", task.ids(60), formulas, {task.target: list(range(60))})
    split = task_splits(task, data, [0], SplitConfig(validation=0.3, test=0), validate=True)[0]
    assert len(split.validation) > 10 and not set(split.validation // 2) & set(split.train // 2)


def test_a_model_of_structures_refuses_a_task_of_formulas():
    with pytest.raises(gnnzoo.GnnzooError, match="steels gives only formulas, and cgcnn needs"):
        gnnzoo.benchmark(["phonons", "steels"], "cgcnn", data_dir=".")
    assert len(task_configs([], "cgcnn", {}, None, validate=False)) == 9


def test_the_default_trees_take_only_the_seed_and_the_split_from_the_default_network():
    shared = {"train.seed": 3, "split.validation": 0.1}
    configs = task_configs([], None, shared | {"train.epochs": 7, "model.depth": 2}, None, False)
    network, trees = configs[TASKS["phonons"]], configs[TASKS["steels"]]
    assert (len(configs), network.train.epochs, network.arguments["depth"]) == (13, 7, 2)
    assert trees == gnnzoo.configure(settings=shared | {"split.test": 0}, formulas=True)


def test_folds_of_different_configs_are_never_mixed():
    bench("run")
    with pytest.raises(gnnzoo.GnnzooError, match="different run"):
        bench("run", settings={"train.seed": 1}, folds=[1])
    bench("other", settings={"train.seed": 1}, folds=[1])
    Path("other/phonons/fold_1").rename("run/phonons/fold_1")
    with pytest.raises(gnnzoo.GnnzooError, match="fold_1 holds a different run"):
        bench("run")


def test_a_bench_that_saved_nothing_frees_its_folder():
    with pytest.raises(gnnzoo.GnnzooError, match="NaN"):
        bench("run", settings={"train.learning_rate": 1e30})
    assert bench("run")["score"] > 0


def test_every_output_says_that_other_data_are_unofficial(cli, tmp_path, monkeypatch):
    from dataclasses import replace

    monkeypatch.setitem(TASKS, "phonons", replace(TASKS["phonons"], rows=30))
    write_task(tmp_path)
    result = cli("bench", "phonons", "--data-dir=.", "--out=out", "--jobs=1", *TINY_ARGUMENTS)
    assert "UNOFFICIAL" in result.out
    assert "MEGNet" in result.out
    assert "UNOFFICIAL" in Path("out/info.json").read_text()
    for name in ("summary.json", "fold_0/metrics.json"):
        assert '"official_data": false' in Path("out/phonons", name).read_text()
    assert gnnzoo.load("out/phonons/fold_0").card.data["official_data"] is False


def test_the_classification_task_gives_probabilities(cli, tmp_path):
    write_task(tmp_path, "mp_is_metal", "is_metal", [i % 4 == 0 for i in range(30)])
    arguments = ["--folds=0", "--data-dir=.", "--out=.", *TINY_ARGUMENTS, "--set=train.epochs=40"]
    result = cli("bench", "mp_is_metal", *arguments, "--set=train.learning_rate=0.03")
    assert "True ROC-AUC: 1.0000" in result.out
    for row in read_csv("mp_is_metal/predictions.csv"):
        assert round(float(row["prediction"])) == (int(row["id"][-2:]) % 4 == 1)


def test_the_forest_goes_through_the_same_folds(cli, tmp_path):
    write_task(tmp_path)
    options = {"data_dir": ".", "out": "run", "settings": {"model.trees": 10}}
    summary = gnnzoo.benchmark("phonons", "forest", **options)["phonons"]
    assert 0 < summary["score"] < 0.7 * np.abs(LABELS - LABELS.mean()).mean()
    assert len(read_csv("run/phonons/predictions.csv")) == 30
    assert "model.name is forest there" in cli("bench", "phonons", "--data-dir=.", "--out=run").err


def test_the_forest_writes_the_records_of_a_network_and_its_descriptors_are_cached(monkeypatch):
    def forest(out):
        options = {"folds": [0], "data_dir": "network", "settings": {"model.trees": 10}}
        return gnnzoo.benchmark("phonons", "forest", out=out, **options)["phonons"]

    bench("network")
    summary = forest("forest")
    folders = [Path(name, "phonons/fold_0") for name in ("network", "forest")]
    theirs, ours = (json.loads((folder / "metrics.json").read_text()) for folder in folders)
    assert ours.keys() == theirs.keys() and ours["rows"] == theirs["rows"]
    assert ours["scores"]["test"]["last phdos peak"]["mae"] == pytest.approx(summary["score"])
    assert len({tuple(read_csv(folder / "predictions.csv")[0]) for folder in folders}) == 1
    monkeypatch.setattr("gnnzoo.runs.forest._describe", lambda _: pytest.fail("computed again"))
    assert forest("again")["score"] == summary["score"]


def test_a_forests_fold_that_did_not_record_its_split_resumes():
    write_task(Path(), "mp_is_metal", "is_metal", [i % 4 == 0 for i in range(30)])
    options = {"folds": [0], "data_dir": ".", "out": "run", "settings": {"model.trees": 10}}
    first = gnnzoo.benchmark("mp_is_metal", "forest", **options)["mp_is_metal"]
    folder = Path("run/mp_is_metal/fold_0")
    record = json.loads((folder / "run.json").read_text())
    del record["inputs"]["split"]
    (folder / "run.json").write_text(json.dumps(record))
    (folder / "metrics.json").unlink()
    again = gnnzoo.benchmark("mp_is_metal", "forest", **options)["mp_is_metal"]
    assert again["score"] == first["score"] > 0.5


def test_a_parent_that_knows_the_labels_is_refused():
    bench("first")
    gnnzoo.fit("first/matbench_phonons.json.gz", model="cgcnn", out="second", settings=TINY)
    table = {"structure": salts(30), "other": LABELS}
    gnnzoo.fit(table, parent="second", out="grandchild", settings={"train.epochs": 1})
    for parent in ("first/phonons/fold_0", "second", "grandchild"):
        with pytest.raises(gnnzoo.GnnzooError, match="trained on the labels of matbench_phonons"):
            bench("leak", parent=parent)


@pytest.mark.parametrize("labels", [LABELS, np.log10(0.124 * LABELS)], ids=["same", "log meV"])
def test_a_parent_that_learned_most_of_a_task_under_another_name_is_refused(labels):
    table = {"structure": salts(29), "mine": labels[:29]}
    gnnzoo.fit(table, model="cgcnn", out="parent", settings=TINY)
    with pytest.raises(gnnzoo.GnnzooError, match=r"labels of 2\d of the 30 rows"):
        bench("leak", parent="parent")
    assert not Path("leak/phonons").exists()


def test_a_parent_that_learned_another_property_of_the_same_crystals_is_allowed():
    table = {"structure": salts(30), "other": np.random.default_rng(0).normal(size=30)}
    gnnzoo.fit(table, model="cgcnn", out="parent", settings=TINY)
    assert bench("fine", parent="parent")["pretrained"] == "parent"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data-dir=missing"], "missing/matbench_phonons.json.gz does not exist"),
        (["--data-dir=cut"], "cut/matbench_phonons.json.gz: cannot be read"),
        (["--data-dir=null"], "row 30 has the label None"),
        (["--folds=5"], "numbered 0 to 4"),
        (["--folds=a"], "--folds takes numbers"),
        (["--model=cgnn"], "did you mean 'cgcnn'"),
        (["--set=split.test=0.5"], "Matbench fixes its folds"),
    ],
)
def test_a_mistake_is_one_message_and_status_2(cli, arguments, message):
    cut = write_task(Path("cut"))
    cut.write_bytes(cut.read_bytes()[:500])
    write_task(Path("null"), labels=[1.0] * 29 + [None])
    result = cli("bench", "phonons", *arguments)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
