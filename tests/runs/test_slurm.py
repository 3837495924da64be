"""Waiting for jobs, against an `sbatch` and a `squeue` that keep their queue in a file."""

import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from gnnzoo import GnnzooError
from gnnzoo.runs import slurm
from gnnzoo.runs.folder import RunFolder
from gnnzoo.train.devices import Devices

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the commands are shell scripts")
COMMANDS = {
    "sbatch": "echo 41 >> queue; echo Submitted batch job 41",
    "squeue": "cat queue",
    "srun": "exit 1",
}


@pytest.fixture
def queue(monkeypatch, tmp_path):
    pytest.importorskip("submitit")
    for name, script in COMMANDS.items():
        (file := tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        file.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "FILE_DELAY", 0)
    return Path("queue")


def submit(folder):
    with slurm.JobArray(Path("logs")) as array:
        array.scratch.mkdir(parents=True)
        array.run([print], {folder}, slurm.job_parameters({Devices()}, {}))


def on_pause(monkeypatch, action):
    monkeypatch.setattr(slurm, "time", SimpleNamespace(sleep=action, monotonic=time.monotonic))


def interrupt(_):
    raise KeyboardInterrupt


def test_a_job_that_leaves_the_queue_without_a_result_has_failed(queue, monkeypatch):
    on_pause(monkeypatch, lambda _: queue.write_text(""))
    with pytest.raises(GnnzooError, match="1 of 1 jobs failed"):
        submit("run")
    assert not list(Path("logs").glob("data-*"))


def test_jobs_that_still_wait_are_not_submitted_again(queue, monkeypatch, capsys):
    on_pause(monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt):
        submit("run")
    assert "scancel 41" in capsys.readouterr().err
    with pytest.raises(GnnzooError, match="still in the queue, as 41"):
        submit("run")
    assert queue.read_text() == "41\n"
    (kept,) = Path("logs").glob("data-*")

    with pytest.raises(KeyboardInterrupt):
        submit("another run")
    assert queue.read_text() == "41\n41\n"
    queue.write_text("")
    with pytest.raises(KeyboardInterrupt):
        submit("run")
    assert not kept.exists()


def test_a_second_task_of_srun_is_told_why_its_folder_is_taken(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    folder = RunFolder(Path("run"))
    refused = pytest.raises(GnnzooError, match=r"srun started this command 2 times.*train\.devices")
    with folder.locked(), refused, folder.locked(wait=0):
        pass
