import os
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from gnnzoo.cli.reporting import report
from gnnzoo.errors import GnnzooError
from gnnzoo.formats.objects import as_material
from gnnzoo.matbench.leaderboard import leaderboard
from gnnzoo.report.folders import read_run
from gnnzoo.report.page import write_report
from gnnzoo.report.tables import leaderboard_table
from gnnzoo.runs.predictions import PredictedRow, write_predictions
from gnnzoo.runs.records import RESULT_FORMAT, Metrics
from gnnzoo.targets.kind import Kind
from gnnzoo.targets.target import KINDS, Target
from tests.report.made_up import HOSTILE_IDS, Page, small_run, write_run, write_task
from tests.samples import salts

NAME = "</title><b>$x^$ _带隙😀"


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile") / "<i>"
    columns, splits = {"id": ["first", *HOSTILE_IDS]}, ["train"] + ["test"] * 6
    write_run(folder, range(7), np.arange(7) * 2, splits, Target(name=NAME, unit="<u>"), columns)
    with matplotlib.rc_context({"text.usetex": True}):  # a user's own style must not get in
        before = dict(matplotlib.rcParams.copy().find_all("^(?!backend$)"))
        path = write_report(folder)
        assert dict(matplotlib.rcParams.find_all("^(?!backend$)")) == before
    return path


def assert_all_is_text(page):
    assert not page.tags & {"script", "i", "u", "link"}
    assert set(HOSTILE_IDS) <= {row[0] for row in page.rows}
    assert f"{NAME}, test rows" in page.pictures[f"Parity: {NAME}"]


def test_ids_and_names_stay_text(hostile):
    assert_all_is_text(Page(hostile))
    assert "://" not in hostile.read_text()


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_ids_and_names_stay_text_in_chromium(hostile, tmp_path):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}"]
    browser = subprocess.run(
        [*command, hostile.as_uri()], capture_output=True, encoding="utf-8", check=True, timeout=120
    )
    assert "<title>cgcnn on salts</title>" in browser.stdout
    assert_all_is_text(Page(browser.stdout))


def test_a_report_needs_no_torch_and_is_the_same_wherever_it_is_rebuilt(hostile, tmp_path):
    copy = shutil.copytree(hostile.parent, tmp_path / hostile.parent.name)
    (copy / "report.html").write_text(hostile.read_text()[:200])
    script = "import sys; from gnnzoo.report.page import write_report; write_report(sys.argv[1]);"
    script += "print({'torch', 'lightning', 'matplotlib.pyplot'} & set(sys.modules))"
    process = subprocess.run([sys.executable, "-c", script, copy], capture_output=True, text=True)
    assert process.stdout == "set()\n", process.stderr
    assert (copy / "report.html").read_bytes() == hostile.read_bytes()


def test_another_file_is_never_overwritten(tmp_path):
    path = small_run(tmp_path) / "report.html"
    path.write_text("my notes")
    with pytest.raises(GnnzooError, match="would be overwritten"):
        write_report(tmp_path)
    assert path.read_text() == "my notes"


def test_one_training_row_is_reported_with_a_warning(tmp_path):
    page = Page(write_report(write_run(tmp_path, [0], [0], ["train"])))
    assert "No labelled row was held out" in page.text
    assert "n = 1" in page.pictures["Parity: gap"]


def test_a_task_stands_on_the_board_of_its_own_folds_with_its_marks(tmp_path):
    page = Page(write_report(write_task(tmp_path, official_data=False, pretrained="parent")))
    assert page.row("test")["Baseline MAE (1/cm)"] == "2.5"
    assert page.row("coGN")["MAE (1/cm)"] == f"{leaderboard('phonons', [0, 2])['coGN']:.4g}"
    assert page.row("cgcnn")["Entry"] == "cgcnn (this run) unofficial data pretrained: parent"
    for title in ("Parity", "Residuals", "Error by element"):
        assert "unofficial data · pretrained: parent" in page.pictures[f"{title}: last phdos peak"]


@pytest.mark.parametrize("summary", [{"rows": 30}, {"scored_on": "validation"}])
def test_other_rows_are_not_set_beside_the_board(tmp_path, summary):
    write_task(tmp_path, with_folds=False, **summary)
    assert leaderboard_table([read_run(tmp_path)]) is None


def test_tasks_without_labels_share_a_page_of_scores(tmp_path):
    write_task(tmp_path / "phonons", with_folds=False)
    write_task(tmp_path / "jdft2d", "jdft2d", rows=636, with_folds=False)
    (tmp_path / "unfinished").mkdir()
    page = Page(write_report(tmp_path))
    assert (page.row("phonons")["Score"], page.row("phonons")["By"]) == ("1.25", "MEGNet")
    assert page.row("jdft2d")["Metric"] == "MAE (meV/atom)"
    assert set(page.pictures) == {"Predictions: jdft2d", "Predictions: phonons"}


def test_the_command_compares_runs(tmp_path):
    small_run(tmp_path / "a")
    small_run(tmp_path / "b", columns={"id": list("vwxyz")}, pretrained="parent")
    for name, depth in (("a", 2), ("b", 3)):
        Path(name, "run.json").write_text(f'{{"config": {{"depth": {depth}, "width": 8}}}}')
    app = typer.Typer()
    app.command()(report)
    assert CliRunner().invoke(app, ["a", "b"]).exit_code == 0
    page = Page(tmp_path / "report.html")
    assert page.row("a")["MAE (eV)"] == page.row("b pretrained: parent")["MAE (eV)"] == "1.25"
    assert "scored on different rows" in page.text
    assert ["depth", "2", "3"] in page.rows
    assert ["width", "8", "8"] not in page.rows
    assert {"a", "b, pretrained"} <= set(page.pictures["Learning curves: gap"])
    assert {"Parity: a", "Parity: b"} <= set(page.pictures)


def test_pairs_are_drawn_by_type(tmp_path):
    target = Target(name="j", unit="Hz", level="pair", types=("1JHC", "2JHH"))
    columns = {
        "id": list("aabb"),
        "type": [*target.types] * 2,
        "atom_index_0": 4,
        "atom_index_1": 7,
    }
    splits = ["train"] * 2 + ["test"] * 2
    page = Page(
        write_report(write_run(tmp_path, [9, 1, 8, 2], [9, 1, 8, 5], splits, target, columns))
    )
    assert page.row("b")["Where"] == "2JHH, atoms 4 and 7"
    assert all({*target.types} <= set(page.pictures[f"{t}: j"]) for t in ("Parity", "Residuals"))


class Spectrum(Kind):
    """A kind that the report has never heard of, with a score of its own."""

    name = "spectrum"
    components = ("red", "green", "blue")

    def score(self, labels, values, bounds=(), materials=()):
        return super().score(labels, values) | {"peak_shift": 0.125}


def test_a_new_kind_of_target_gets_a_page(tmp_path, monkeypatch):
    monkeypatch.setitem(KINDS, "spectrum", Spectrum)
    target = Target(name="light", unit="W", kind_name="spectrum")
    labels = np.arange(6.0).reshape(2, 3)
    values = labels + np.array([[0, 0, 0], [1, 5, 0]])
    rows = [
        PredictedRow(part[:2], as_material(atoms), part, {"light": label}, {"light": value}, {})
        for part, atoms, label, value in zip(
            ["train", "test"], salts(2), labels, values, strict=True
        )
    ]
    write_predictions(tmp_path, [target], [], rows)
    scores = {
        row.part: {"light": target.kind.score(row.labels["light"], row.values["light"])}
        for row in rows
    }
    facts = {"model": "cgcnn", "data": {"name": "salts"}, "seconds": 1}
    Metrics(format_version=RESULT_FORMAT, targets=[target], scores=scores, **facts).write(tmp_path)
    page = Page(write_report(tmp_path))
    assert (page.row("test")["MAE (W)"], page.row("test")["Peak shift"]) == ("2", "0.125")
    assert ["te", rows[1].material.formula, "green", "4", "9", "5"] in page.rows
    assert {"Label (W)", "n = 3"} <= set(page.pictures["Parity: light"])


@pytest.mark.parametrize("other", ["gap", "another target"])
def test_a_comparison_warns_of_scores_on_training_rows(tmp_path, other):
    write_run(tmp_path / "a", [1, 2], [1, 2], ["train"] * 2)
    small_run(tmp_path / "b", target=Target(name=other, unit="eV"))
    assert "No labelled row was held out" in Page(write_report(["a", "b"])).text


@pytest.mark.parametrize("label", [3, 4])
def test_a_comparison_warns_of_other_labels_under_the_same_ids(tmp_path, label):
    write_run(tmp_path / "a", [1, 3], [1, 2], ["train", "test"])
    write_run(tmp_path / "b", [1, label], [1, 5], ["train", "test"])
    assert ("different rows or labels" in Page(write_report(["a", "b"])).text) == (label != 3)


def test_rounding_hides_no_error(tmp_path):
    labels, predicted = [-11000, -11002.25, -11022.25], [-11000, -11002.2, -11022.25]
    page = Page(write_report(write_run(tmp_path, labels, predicted, ["train", "test", "test"])))
    assert page.row("test")["R²"] == "0.9999875"
    worst = page.row("s1")
    assert (worst["Label (eV)"], worst["Prediction (eV)"]) == ("-11,002.25", "-11,002.2")
