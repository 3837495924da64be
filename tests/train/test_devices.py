"""A run gets the devices that it asks for, however it was started, or says how to start it."""

import os
from pathlib import Path

import pytest
import torch
from lightning.pytorch.utilities.rank_zero import rank_zero_only

import gnnzoo
from gnnzoo.train import trainer
from gnnzoo.train.devices import Devices
from tests.samples import TINY, salt_table

BATCH_SCRIPT = {"JOB_ID": 41, "JOB_NAME": "train.sh", "PROCID": 0, "LOCALID": 0, "NODEID": 0}


def srun(tasks, nodes=1, node=0, local=0, per_node=None):
    step = {"STEP_ID": 0, "STEP_NUM_TASKS": tasks, "STEP_NUM_NODES": nodes, "NTASKS": tasks}
    step |= {"STEP_NODELIST": "gpu[07-09]", "STEP_TASKS_PER_NODE": per_node or tasks // nodes}
    return BATCH_SCRIPT | step | {"NODEID": node, "LOCALID": local}


@pytest.fixture(autouse=True)
def environ(monkeypatch):
    """The environment, without what a launcher of the tests may have put there."""
    launchers = ("SLURM_", "MASTER_", "LOCAL_RANK", "NODE_RANK", "CUDA_VISIBLE")
    for name in [name for name in os.environ if name.startswith(launchers)]:
        monkeypatch.delenv(name)

    def add(variables, prefix="SLURM_"):
        for name, value in variables.items():
            monkeypatch.setenv(prefix + name, str(value))

    return add


@pytest.fixture
def gpus(monkeypatch):
    def pretend(count):
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)

    return pretend


def fit(**train):
    settings = TINY | {f"train.{key}": value for key, value in train.items()}
    return gnnzoo.fit(salt_table(12), "y", "cgcnn", out="run", settings=settings)


@pytest.mark.parametrize(
    "job",
    [
        BATCH_SCRIPT | {"NTASKS": 1},
        BATCH_SCRIPT | {"NTASKS": 2},
        BATCH_SCRIPT | {"NTASKS": 1, "NTASKS_PER_NODE": 1},
        srun(1),
        srun(2) | {"PTY_PORT": 4000},  # in the shell of srun --pty
    ],
)
def test_a_command_that_was_started_once_starts_the_other_processes(environ, monkeypatch, job):
    environ(job)
    monkeypatch.setattr(os, "isatty", lambda _: True)
    recipe = gnnzoo.configure("cgcnn", {"train.devices": 2, "train.accelerator": "cpu"}).train
    with trainer.lightning_quiet():
        strategy = trainer.make_trainer(recipe, [], validates=False).strategy
    assert strategy.num_processes == 2
    assert not strategy.cluster_environment.creates_processes_externally
    assert Devices.of(recipe).is_first_process
    environ({"LOCAL_RANK": 1}, prefix="")  # as Lightning starts the second
    assert not Devices.of(recipe).is_first_process


@pytest.mark.parametrize("tasks", [3, 6], ids=["a task a node", "a task a device"])
def test_sruns_tasks_find_each_other_and_only_one_is_first(environ, tasks):
    devices, found, first = Devices("cpu", 2, 3), set(), []
    for task in range(tasks):
        node, local = divmod(task, tasks // 3)
        environ(srun(tasks, 3, node, local))
        devices.check()
        cluster = devices.environment()
        assert (cluster.node_rank(), cluster.local_rank()) == (node, local)
        assert cluster.creates_processes_externally == (tasks == 6)
        found.add((cluster.main_address, cluster.main_port))
        first.append(devices.is_first_process)
    ((address, port),) = found
    assert address == "gpu07" and first == [True] + [False] * (tasks - 1)
    environ({"STEP_ID": 1})  # another step of the job, on the same nodes
    assert devices.environment().main_port != port


@pytest.mark.parametrize(
    ("job", "nodes", "message"),
    [
        (srun(4), 1, r"started 4 tasks on 1 node.*srun --nodes=1 --ntasks-per-node=2"),
        (srun(2, nodes=2), 1, "started 2 tasks on 2 node"),
        (srun(4, nodes=2, per_node="3,1"), 2, "as many on each node"),
        (
            BATCH_SCRIPT | {"NTASKS": 4},
            2,
            "one node only; put `srun --nodes=2 --ntasks-per-node=2`",
        ),
        ({}, 2, "torchrun --nnodes=2 --nproc-per-node=2"),
    ],
)
def test_another_layout_stops_before_training(environ, monkeypatch, job, nodes, message):
    environ(job)
    monkeypatch.setattr(trainer, "Trainer", lambda **_: pytest.fail("training began"))
    with pytest.raises(gnnzoo.GnnzooError, match=message):
        fit(devices=2, nodes=nodes, accelerator="cpu")
    assert not Path("run/run.json").exists()


def test_torchruns_processes_must_be_those_of_the_settings(environ):
    ranks = {"RANK": 2, "LOCAL_RANK": 0, "GROUP_RANK": 1, "WORLD_SIZE": 4, "LOCAL_WORLD_SIZE": 2}
    environ(ranks | {"TORCHELASTIC_RUN_ID": "a"}, prefix="")
    environ(srun(2, nodes=2, node=1))
    Devices("cpu", 2, 2).check()
    assert not Devices("cpu", 2, 2).is_first_process
    with pytest.raises(gnnzoo.GnnzooError, match="torchrun started 4, with 2 on this node"):
        Devices("cpu", 4).check()


@pytest.mark.parametrize(
    ("visible", "train", "message"),
    [
        (0, {"accelerator": "cuda"}, r"need 1 GPU\(s\): torch sees no GPU"),
        (1, {"devices": 2}, "torch sees only 1; .*--gpus-per-node=2"),
        (2, {"devices": [2]}, r"need 3 GPU\(s\)"),
        (0, {}, "Slurm gave this job a GPU, but torch sees no GPU"),
    ],
)
def test_missing_gpus_are_not_replaced_by_the_cpu(environ, gpus, visible, train, message):
    environ(BATCH_SCRIPT | {"GPUS_ON_NODE": 2})
    gpus(visible)
    with pytest.raises(gnnzoo.GnnzooError, match=message):
        fit(**train)


def test_a_lone_run_takes_the_current_gpu_unless_it_names_one(gpus, monkeypatch):
    gpus(4)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 3)
    monkeypatch.setattr(trainer, "Trainer", lambda devices, **_: devices)
    recipes = [gnnzoo.configure("cgcnn", {"train.devices": x}).train for x in (1, [1], 2)]
    assert [trainer.make_trainer(recipe, [], False) for recipe in recipes] == [[3], [1], 2]


def test_a_lone_run_in_any_task_of_a_job_keeps_its_logs(environ, monkeypatch):
    environ(srun(4, local=3) | {"PROCID": 3, "GPUS_ON_NODE": 1})
    monkeypatch.setattr(rank_zero_only, "rank", 3)  # as Lightning reads it on import
    fit(accelerator="cpu")
    assert Path("run/logs/version_0/metrics.csv").exists()


def test_a_full_gpu_gets_one_message_and_frees_the_folder(monkeypatch):
    def step(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(gnnzoo.PropertyModule, "training_step", step)
    with pytest.raises(gnnzoo.GnnzooError, match=r"out of memory; set train\.batch_size below 8"):
        fit()
    assert not Path("run/run.json").exists()
