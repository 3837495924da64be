import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.samples import TINY_ARGUMENTS, read_csv, write_salt_folder, write_task

# Each process that runs the command loads this, and records its weights and what it writes.
SPY = """
import os, torch, gnnzoo.files
from gnnzoo.train.recorder import Recorder
rank = os.environ.get("LOCAL_RANK", "0")
end, sync = Recorder.on_train_end, os.fsync
def on_train_end(self, trainer, module):
    torch.save(module.model.state_dict(), f"{self.folder.name}-rank{rank}.pt")
    end(self, trainer, module)
Recorder.on_train_end = on_train_end
os.fsync = lambda file: open(f"wrote-{rank}", "w").close() or sync(file)
"""


def test_two_processes_agree_with_each_other_and_with_one(cli, tmp_path):
    write_task(tmp_path, count=40)
    Path("spy.py").write_text(SPY)
    bench = ["bench", "phonons", "--data-dir=.", "--folds=0,1", "--jobs=1", *TINY_ARGUMENTS]
    bench += ["--set=train.optimizer=sgd", "--set=train.batch_size=8", "--set=train.keep=best"]
    bench += ["--set=split.validation=0.25", "--set=train.accelerator=cpu"]
    assert cli(*bench, "--out=one").status == 0
    command = [sys.executable, "-m", "gnnzoo", *bench, "--plugin=spy.py", "--set=train.devices=2"]
    # As in a batch script without srun, whose job has room for two tasks but started none.
    job = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "2", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
    job |= {"SLURM_NTASKS_PER_NODE": "2", "SLURM_NODEID": "0", "SLURM_NNODES": "1"}
    command.append("--out=two")
    out = subprocess.check_output(command, env=os.environ | job, text=True, timeout=300)

    assert out.count("this run") == 1
    assert [path.name for path in Path().glob("wrote-*")] == ["wrote-0"]
    for fold in ("fold_0", "fold_1"):
        first, second = (torch.load(f"{fold}-rank{rank}.pt") for rank in (0, 1))
        assert any("running_var" in name for name in first)
        torch.testing.assert_close(first, second, rtol=0, atol=0)
        one, two = (load_file(f"{run}/phonons/{fold}/model.safetensors") for run in ("one", "two"))
        torch.testing.assert_close(one, two, rtol=1e-3, atol=1e-5)
    ids = [[r["id"] for r in read_csv(run, "phonons/predictions.csv")] for run in ("one", "two")]
    assert ids[0] == ids[1]
    assert len(set(ids[1])) == 16


@pytest.fixture
def train(cli):
    """The arguments of a command whose result on one device is in the folder `one`."""
    table, cifs = write_salt_folder(Path("data"))
    train = ["train", str(table), f"--structures={cifs}", *TINY_ARGUMENTS, "--jobs=1"]
    train += ["--set=train.optimizer=sgd", "--set=train.accelerator=cpu"]
    train += ["--set=train.batch_size=10"]  # the 20 training rows then divide evenly
    assert cli(*train, "--out=one").status == 0
    return train


def assert_same_model(*runs):
    one, two = (load_file(f"{run}/model.safetensors") for run in runs)
    torch.testing.assert_close(one, two, rtol=1e-3, atol=1e-5)


def test_sruns_tasks_on_two_nodes_train_one_model(train):
    Path("spy.py").write_text(SPY.replace("LOCAL_RANK", "SLURM_PROCID"))
    command = [sys.executable, "-m", "gnnzoo", *train, "--plugin=spy.py", "--out=two"]
    step = {"JOB_ID": os.getpid(), "STEP_ID": 0, "STEP_NUM_TASKS": 2, "STEP_NUM_NODES": 2}
    step |= {"STEP_NODELIST": "127.0.0.[1-2]", "STEP_TASKS_PER_NODE": "1(x2)", "LOCALID": 0}
    tasks = []
    for node in (0, 1):
        variables = step | {"NODEID": node, "PROCID": node}
        env = os.environ | {f"SLURM_{name}": str(value) for name, value in variables.items()}
        tasks.append(subprocess.Popen([*command, "--set=train.nodes=2"], env=env))
    try:
        assert [task.wait(300) for task in tasks] == [0, 0]
    finally:
        for task in tasks:
            task.kill()
    assert [path.name for path in Path().glob("wrote-*")] == ["wrote-0"]
    torch.testing.assert_close(*(torch.load(f"two-rank{k}.pt") for k in (0, 1)), rtol=0, atol=0)
    assert_same_model("one", "two")


def test_a_submitted_job_has_a_task_for_each_device(cli, train):
    pytest.importorskip("submitit")
    job = ["--slurm=cluster=local", "--slurm=timeout_min=5", "--set=train.devices=2"]
    assert cli(*train, *job, "--out=two").status == 0
    assert len(list(Path("two/slurm").glob("*_result.pkl"))) == 2
    assert_same_model("one", "two")
