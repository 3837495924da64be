"""`python -m benchmarks.gpu`, on the CPU and at its tiny size."""

import json
import os
import time
from functools import partial
from pathlib import Path

import pytest

import gnnzoo
from benchmarks.gpu import __main__ as command
from benchmarks.gpu import jobs, tables
from benchmarks.gpu.cases import SIZES, all_cases
from gnnzoo.predictor.heads import HEADS
from gnnzoo.targets.kind import Kind


def test_the_command_checks_times_and_writes_what_can_be_published(monkeypatch, capsys):
    pytest.importorskip("rdkit")
    assert command.main(["--device=cpu", "--size=tiny", "--minutes=60"]) == 0, (
        capsys.readouterr().out
    )
    result = json.loads(Path("runs/gpu.json").read_text())
    assert {row["check"] for row in result["checks"]} >= set(gnnzoo.architectures())
    assert {row["status"] for row in result["checks"] + result["timings"]} == {"passed"}
    trained = [row["figures"] for row in result["checks"] if row["precision"] == "bf16-mixed"]
    assert all(figures["gradient"] > 0 for figures in trained)  # or nothing was mixed

    monkeypatch.setattr(tables, "PUBLISHED", Path("published.json"))
    with pytest.raises(SystemExit, match="on a GPU"):
        tables.publish_gpu(Path("runs/gpu.json"))
    assert "unmeasured" in tables.measurements()
    result["checks"][0] |= {"status": "failed", "traceback": "/home/someone"}
    Path("gpu.json").write_text(json.dumps(result | {"device": "cuda", "size": "full"}))
    tables.publish_gpu(Path("gpu.json"))
    text, speed = tables.measurements(), result["timings"][0]["figures"]["structures_per_second"]
    assert "| fit | 32-true | failed |" in text and f"bf16-mixed | {speed:,.0f} |" in text
    assert "someone" not in Path("published.json").read_text()


def test_the_cases_reach_every_head(tmp_path):
    pytest.importorskip("rdkit")
    cases = {(case.data, case.kinds): case for case in all_cases()}.values()
    labels = [case.training_data(SIZES["tiny"], tmp_path).data.labels for case in cases]
    kinds = {type(target.kind) for targets in labels for target in targets}
    assert kinds >= {kind for kind in HEADS if kind.__module__.startswith("gnnzoo.")} - {Kind}


def test_an_error_or_a_crash_costs_only_its_own_job():
    works = [partial(int, "x"), partial(os._exit, 1), partial(dict, a=1)]
    error, crash, last = jobs.carry_out(jobs.Job({}, work) for work in works)
    assert (error["status"], crash["status"], last["figures"]) == ("failed", "failed", {"a": 1})
    assert "invalid literal" in error["reason"] and "died" in crash["reason"]


def test_a_job_that_hangs_is_ended_and_none_runs_past_the_deadline(monkeypatch):
    forever = jobs.Job({}, partial(time.sleep, 600))
    rows = jobs.carry_out([forever._replace(deadline=time.monotonic() + 0.2)] * 2)
    assert [row["status"] for row in rows] == ["out of time"] * 2
    monkeypatch.setattr(jobs, "JOB_SECONDS", 0.1)
    rows = jobs.carry_out([forever, forever])
    assert [row["reason"] for row in rows] == ["it hung for 0.1 s"] * 2


@pytest.mark.parametrize(
    ("precision", "gradient", "status"),
    [
        ("32-true", 0.1, "failed"),
        ("bf16-mixed", 0.1, "passed"),
        ("16-mixed", float("nan"), "failed"),
    ],
)
def test_a_difference_from_the_cpu_is_judged_by_the_precision(precision, gradient, status):
    row = {"status": "passed", "precision": precision, "figures": {"gradient": gradient}}
    assert command.judged(row)["status"] == status
    json.dumps(command.judged(row), allow_nan=False)
