import gzip
import hashlib
import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from pymatgen.core import Composition

from gnnzoo import GnnzooError
from gnnzoo.cli.tables import print_task_summary
from gnnzoo.data.download import matminer_sets
from gnnzoo.matbench.leaderboard import leaderboard
from gnnzoo.matbench.loading import load_task
from gnnzoo.matbench.tasks import ADDRESS, TASKS, get_task

DIGESTS = {
    "jdft2d": "204feaa3ea0e5ff7",
    "phonons": "06f2f7ca76b751a1",
    "dielectric": "c96878d903c75d77",
    "log_gvrh": "93606e468a82f6ed",
    "log_kvrh": "0bf10a546b4aa418",
    "perovskites": "9537e5a8e4e694d1",
    "mp_gap": "51f31a4c27f6fad8",
    "mp_e_form": "b9af295577cd26d9",
    "steels": "fec85583ccf2b392",
    "expt_gap": "523400593f00ccff",
}


def digest(task, labels):
    ids = task.ids(task.rows)
    text = "\n".join(ids[row] for rows in task.test_rows(labels) for row in rows)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def fold_of_each_row(test_rows):
    folds = np.empty(sum(map(len, test_rows)), dtype=int)
    for fold, rows in enumerate(test_rows):
        folds[rows] = fold
    return folds.tolist()


@pytest.mark.parametrize("name", DIGESTS)
def test_folds_and_ids_are_the_official_ones(name):
    assert digest(TASKS[name], np.zeros(TASKS[name].rows)) == DIGESTS[name]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("steels", DIGESTS["steels"]),
        ("expt_gap", DIGESTS["expt_gap"]),
        ("glass", "8eeeed90bd43d0cb"),
        ("expt_is_metal", "c362aa1d2075c296"),
    ],
)
def test_the_official_files_of_formulas_are_read_as_pymatgen_reads_them(
    shared_data, name, expected
):
    task = TASKS[name]
    path = shared_data / "matbench" / task.file_name
    data = load_task(task, path)
    assert data.provenance["official_data"]
    assert digest(task, np.array(data.labels[task.target])) == expected
    rows = json.loads(gzip.decompress(path.read_bytes()))["data"]
    for material, (text, _) in zip(data.materials, rows, strict=True):
        amounts = {element.Z: amount for element, amount in Composition(text).items()}
        assert material.composition == pytest.approx(amounts)


@pytest.mark.parametrize(
    ("cell", "cause"), [("Li1-xCoO2", "it has a variable"), (None, "expected a formula")]
)
def test_a_row_without_a_formula_is_named(cell, cause):
    rows = [["Fe2O3", 1.0]] * 11 + [[cell, 1.0]]
    path = Path("matbench_steels.json")
    path.write_text(json.dumps({"columns": ["composition", "yield strength"], "data": rows}))
    with pytest.raises(GnnzooError, match=f"{path}: row 12 holds no composition: .*{cause}"):
        load_task(TASKS["steels"], path)


def test_stratified_folds_are_the_official_ones():
    """Without the labels: the official folds must interleave the two classes' sequences."""
    if not find_spec("matbench"):
        pytest.skip("the matbench package is not installed")
    task, metals = TASKS["mp_is_metal"], 46_151
    listing = Path(find_spec("matbench").origin).with_name("matbench_v0.1_validation.json")
    splits = json.loads(listing.read_text())["splits"][task.full_name]
    official = fold_of_each_row([[int(i[-6:]) - 1 for i in s["test"]] for s in splits.values()])

    found = set()
    for leading in (metals, task.rows - metals):  # the size of the first row's class
        folds = fold_of_each_row(task.test_rows(1.0 * (np.arange(task.rows) >= leading)))
        first, second = [*folds[:leading], None], [*folds[leading:], None]
        paths = {0: None}  # by rows of the first class so far: the labels, as a linked list
        for row, fold in enumerate(official):
            paths = {n + 1: (0, p) for n, p in paths.items() if first[n] == fold} | {
                n: (1, p) for n, p in paths.items() if second[row - n] == fold
            }
        path, labels = paths.get(leading), []
        while path:
            label, path = path
            labels.append(float(label))
        if labels:
            found.add(digest(task, np.array(labels[::-1])))
    assert found == {"25113244cbb8f771"}


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_a_task_is_as_matminer_lists_it(task):
    listed = matminer_sets()[task.full_name]
    assert (listed["hash"], listed["num_entries"]) == (task.sha256, task.rows)
    assert listed["url"] == f"{ADDRESS}/{task.file_name}"
    assert task.target.name in listed["columns"]
    assert ("structure" in listed["columns"]) == task.has_structures
    assert ("CGCNN" if task.has_structures else "MODNet") in leaderboard(task.name, [0])


def test_the_leaderboard_is_averaged_over_the_folds_asked_for():
    assert leaderboard("phonons", range(5))["MEGNet"] == pytest.approx(28.7606, abs=1e-4)
    assert leaderboard("log_gvrh", [0])["CGCNN"] == 0.087


def test_an_entry_without_folds_is_compared_only_with_all_five():
    assert leaderboard("expt_gap", range(5))["XStack"] == 0.2773
    assert "XStack" not in leaderboard("expt_gap", range(4))


@pytest.mark.parametrize(
    ("name", "score", "place"),
    [("phonons", 0.0, 0), ("phonons", 1e3, -1), ("mp_is_metal", 1.0, 0), ("mp_is_metal", 0.0, -1)],
)
def test_a_run_is_ranked_by_its_tasks_metric(capsys, name, score, place):
    task, entry = TASKS[name], {"fold": 2, "score": score, "scores": {}, "seconds": 1}
    summary = {"format_version": 1, "task": name, "model": "ours", "official_data": True}
    summary |= {"rows": task.rows, "scored_on": "test", "metric": task.metric, "config": {}}
    print_task_summary(summary | {"score": score, "folds": [entry]})
    lines = capsys.readouterr().out.splitlines()[4:]
    assert len(lines) == len(leaderboard(name, [2])) + 1
    assert "ours (this run)" in lines[place]


@pytest.mark.parametrize(("name", "message"), [("phonon", "'phonons'"), ("steel", "'steels'")])
def test_other_names_are_explained(name, message):
    with pytest.raises(GnnzooError, match=message):
        get_task(name)
