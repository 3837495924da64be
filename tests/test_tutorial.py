import re
import shutil

import nbformat
from nbclient import NotebookClient

from benchmarks.tables import ROOT


def test_the_tutorial_runs_and_draws_its_figures(tmp_path):
    shutil.copytree(ROOT / "demo", tmp_path / "demo")
    (tmp_path / "docs").mkdir()
    notebook = nbformat.read(ROOT / "docs" / "tutorial.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path / "docs"}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 4
    printed = "".join(o["text"] for o in notebook.cells[-1].outputs if o["name"] == "stdout")
    value, low, high = map(float, re.findall(r"\d\.\d\d", printed))
    assert 1 <= low < value < high < 2.5
    assert (tmp_path / "docs" / "tutorial" / "run" / "report.html").exists()
