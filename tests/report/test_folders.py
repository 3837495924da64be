import numpy as np
import pytest

from gnnzoo.errors import GnnzooError
from gnnzoo.report.figures.periodic_table import element_errors
from gnnzoo.report.folders import read_run, read_runs
from gnnzoo.runs import predictions
from gnnzoo.targets.target import Target
from tests.report.made_up import HOSTILE_IDS, edit_json, small_run, write_run, write_task

KIND = Target(name="kind", classes=("-a", "b", "c"))


def test_the_baseline_is_the_training_median_scored_on_the_same_rows(tmp_path):
    scores = read_run(small_run(tmp_path)).for_target().scores
    assert scores["test"].baseline.mae == 2.5
    assert scores["train"].baseline.mae == pytest.approx(8 / 3)


def test_the_baseline_of_classes_is_the_commonest_in_training(tmp_path):
    labels, splits = [0, 0, 1, 0, 1, 1, 2], ["train"] * 3 + ["test"] * 4
    write_run(tmp_path, labels, np.eye(3)[labels], splits, KIND)
    baseline = read_run(tmp_path).for_target().headline.baseline
    assert (baseline.accuracy, baseline.balanced_accuracy) == (0.25, pytest.approx(1 / 3))


@pytest.mark.parametrize(
    ("held_out", "label", "part"),
    [("test", 3, "test"), ("validation", 3, "validation"), ("test", np.nan, "train")],
)
def test_a_target_is_judged_on_the_most_held_out_rows_with_labels(tmp_path, held_out, label, part):
    write_run(tmp_path, [1, 2, label], [1, 2, 3], ["train", "train", held_out])
    assert read_run(tmp_path).for_target().part == part


def test_ids_come_back_as_they_were_given(tmp_path):
    ids = [*HOSTILE_IDS, "'=x", "a\rb", "c\nd", ""]
    write_run(tmp_path, range(10), range(10), ["train"] * 10, columns={"id": ids})
    run = read_run(tmp_path)
    assert run.for_target().values["id"].tolist() == run.embedding_map["id"].tolist() == ids


def test_windows_line_ends_are_read(tmp_path):
    path = small_run(tmp_path) / "predictions.csv"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_run(tmp_path).for_target().errors.tolist() == [0.5, 2]


@pytest.mark.parametrize("cells", [1, 30, 10_000])
def test_pairs_have_a_baseline_by_type_wherever_a_chunk_ends(tmp_path, monkeypatch, cells):
    monkeypatch.setattr(predictions, "CHUNK_CELLS", cells)
    target = Target(name="j", level="pair", types=("1JHC", "2JHH"))
    columns = {"id": list("aabbcc"), "type": target.types * 3}
    columns = {k: list(v) for k, v in columns.items()} | {"atom_index_0": 0, "atom_index_1": 1}
    splits = ["train"] * 2 + ["test"] * 4
    write_run(tmp_path, [100, 1, 104, 2, 96, 0], [100, 1, 99, 9, 95, 0], splits, target, columns)
    result = read_run(tmp_path).for_target()
    baseline = result.headline.baseline
    assert {name: found.mae for name, found in baseline.types.items()} == {"1JHC": 4, "2JHH": 1}
    assert baseline.log_mae == pytest.approx(np.log(2))
    assert result.worst(5)[["id", "label"]].to_numpy().tolist() == [["b", 2], ["c", 96]]


def test_a_fold_that_never_learned_a_type_of_pair_is_pooled_by_its_name(tmp_path):
    columns = {"id": list("aabb"), "type": ["1JHC", "2JHH"] * 2}
    columns |= {"atom_index_0": 0, "atom_index_1": 1}
    labels, splits = [100, 1, 104, 2], ["train"] * 2 + ["test"] * 2
    for folder, first in ((tmp_path, "1JHC"), (tmp_path / "fold_0", "")):
        target = Target(name="j", level="pair", types=(first, "2JHH"))
        write_run(folder, labels, labels, splits, target, columns)
    by_type, mean = (
        {"types": {"1JHC": {}, "2JHH": {}}},
        {"cross-validation": {"j": {"folds": [{}]}}},
    )
    edit_json(tmp_path / "fold_0/metrics.json", lambda m: m["scores"]["test"]["j"].update(by_type))
    edit_json(tmp_path / "metrics.json", lambda m: m["scores"].update(mean))
    result = read_run(tmp_path).for_target()
    assert result.cv_folds == 1
    assert [result.kind.type_names[index] for index in result.values["type"]] == ["1JHC", "2JHH"]


def test_an_element_has_the_mean_error_of_the_structures_that_hold_it(tmp_path):
    formulas = ["Na1 Cl1", "Na1 Cl1", "K0.5 Na0.5 F1", "K4 F4"]
    write_run(tmp_path, [0] * 4, [1, -2, 6, 10], ["train"] * 4, columns={"formula": formulas})
    found = element_errors(read_run(tmp_path).for_target())
    assert found["error"].to_dict() == {9: 8, 11: 3, 17: 1.5, 19: 8}
    assert found["structures"][11] == 3


@pytest.mark.parametrize("kind", ["number", "classes", "atoms"])
def test_the_targets_of_release_0_1_are_worked_out(tmp_path, kind):
    target = {
        "number": Target(name="gap", unit="eV"),
        "classes": KIND,
        "atoms": Target(name="charge", level="atom"),
    }[kind]
    columns = {"id": list("aabb"), "atom": [0, 1] * 2, "element": ["Na", "Cl"] * 2}
    labels = [0, 1, 2, 0]
    predicted = np.eye(3)[labels] if target.classes else labels
    write_run(
        tmp_path, labels, predicted, ["train"] * 4, target, columns if kind == "atoms" else ()
    )
    edit_json(tmp_path / "metrics.json", lambda metrics: metrics.pop("targets"))
    (tmp_path / "embedding_map.csv").unlink()
    assert read_run(tmp_path).for_target().target == target


def test_the_structures_of_different_folds_are_kept_apart(tmp_path):
    assert read_run(write_task(tmp_path)).for_target().worst(10)["label"].tolist() == [6, 6, 3, 3]


def test_runs_are_named_by_what_tells_them_apart(tmp_path):
    a, b = (write_task(tmp_path / name / "phonons") for name in "ab")
    assert [run.name for run in read_runs([a, b.parent, a])] == ["a", "b"]
    assert [run.name for run in read_runs([a, a / "fold_0"])] == ["phonons", "phonons/fold_0"]


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("metrics.json", lambda text: text[:50], "Invalid JSON"),
        ("metrics.json", lambda text: "[]", "should be an object"),
        ("metrics.json", lambda text: text.replace(": 1,", ": 2,", 1), "format_version"),
        ("metrics.json", lambda text: text.replace("1.25", '"x"'), "scores.test.gap.mae"),
        ("predictions.csv", None, "No such file"),
        ("predictions.csv", lambda text: "", "No columns"),
        ("predictions.csv", lambda text: text.splitlines()[0], "no rows"),
        ("predictions.csv", lambda text: text.replace("gap_label", "x"), "no column 'gap_label'"),
        ("predictions.csv", lambda text: text.replace("3.5", "high"), "'high'"),
        ("predictions.csv", lambda text: text.replace("3.5", "inf"), "infinite"),
        ("predictions.csv", lambda text: text.replace("Na1", "Qq1"), "is no formula"),
        ("predictions.csv", lambda text: text[:-3], "row 6 has 'te' as split"),
        ("predictions.csv", lambda text: text[: text.index("s4")], "1 test values"),
        ("history.csv", lambda text: text.replace("epoch", "step"), "no column 'epoch'"),
        ("embedding_map.csv", lambda text: "id,x\n", "no column 'y'"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, change, cause):
    path = small_run(tmp_path) / name
    path.write_text(change(path.read_text())) if change else path.unlink()
    with pytest.raises(GnnzooError) as error:
        read_run(tmp_path)
    assert str(error.value).startswith(str(path))
    assert cause in str(error.value)


def test_a_folder_without_results_says_why(tmp_path):
    with pytest.raises(GnnzooError, match="does not exist"):
        read_run(tmp_path / "absent")
    with pytest.raises(GnnzooError, match="did not write it"):
        read_run(tmp_path)
    (tmp_path / "run.json").write_text("{}")
    with pytest.raises(GnnzooError, match="has not finished"):
        read_run(tmp_path)


def test_a_folder_of_runs_points_to_them(tmp_path):
    small_run(tmp_path / "runs" / "gap")
    with pytest.raises(GnnzooError, match=r"give the runs in it, such as .*gap"):
        read_run(tmp_path / "runs")
    small_run(tmp_path / "sweep" / "runs" / "depth=1" / "seed_0")
    (tmp_path / "sweep" / "run.json").write_text("{}")
    with pytest.raises(GnnzooError, match=r"give the runs in it, such as .*seed_0"):
        read_run(tmp_path / "sweep")
