"""Runs give the same results in this process, in parallel ones, and through Slurm."""

import json
import pickle
from contextlib import contextmanager
from pathlib import Path

import pytest

import gnnzoo
from gnnzoo.data.labelled import LabelledData
from gnnzoo.runs import execute
from gnnzoo.runs.folder import RunFolder
from gnnzoo.runs.run import Run
from gnnzoo.runs.slurm import job_parameters
from gnnzoo.train.devices import Devices
from tests.samples import TINY, TINY_ARGUMENTS, read_csv, salt_table, write_salt_folder, write_task

LOCAL = {"cluster": "local"}  # submitit's stand-in for a cluster: a process for each job


def jobs_in(folder):
    assert not list(Path(folder, "slurm").glob("data-*"))
    return len(list(Path(folder, "slurm").glob("*_result.pkl")))


def made_up_runs(count, rows=10, **settings):
    data = LabelledData("made up", [f"row {row}" for row in range(rows)], [], {})
    config = gnnzoo.configure("cgcnn", {"train.accelerator": "cpu"} | settings)
    return [Run(data, config, None, RunFolder(Path(str(k)))) for k in range(count)]


def test_a_benchs_folds_go_through_slurm(cli, tmp_path):
    pytest.importorskip("submitit")
    write_task(tmp_path)
    write_task(tmp_path, "dielectric", "n", count=20)
    bench = ["bench", "phonons", "dielectric", "--data-dir=.", "--folds=3", *TINY_ARGUMENTS]
    assert cli(*bench, "--out=here", "--jobs=1").status == 0
    assert cli(*bench, "--out=there", "--slurm=cluster=local").status == 0
    for task in ("phonons", "dielectric"):
        here, there = (
            json.loads(Path(run, task, "summary.json").read_text()) for run in ("here", "there")
        )
        assert there["score"] == pytest.approx(here["score"], rel=1e-4)
    assert cli(*bench, "--out=there", "--slurm=cluster=local").status == 0
    assert jobs_in("there") == 2  # the repeated command submitted none


def test_a_cross_validation_and_its_final_model_go_through_slurm(cli):
    pytest.importorskip("submitit")
    table, cifs = write_salt_folder(Path("data"))
    train = ["train", table, "--structures", cifs, *TINY_ARGUMENTS, "--set=split.folds=2"]
    assert cli(*train, "--out=here", "--jobs=1").status == 0
    assert cli(*train, "--out=there", "--slurm=cluster=local").status == 0
    here, there = (gnnzoo.load(run).card.scores for run in ("here", "there"))
    for part in ("cross-validation", "validation"):
        assert there[part]["y"]["mae"] == pytest.approx(here[part]["y"]["mae"], rel=1e-4)
    assert jobs_in("there") == 3


def test_a_grid_goes_through_slurm_where_a_diverged_run_costs_only_its_row(cli):
    pytest.importorskip("submitit")
    table, cifs = write_salt_folder(Path("data"))
    sweep = ["sweep", table, "--structures", cifs, *TINY_ARGUMENTS, "--set=train.optimizer=sgd"]
    sweep += ["--grid=train.learning_rate=1e-3,1e30"]
    assert cli(*sweep, "--out=here", "--jobs=1").status == 0
    assert cli(*sweep, "--out=there", "--slurm=cluster=local").status == 0
    here, there = (read_csv(run, "sweep.csv") for run in ("here", "there"))
    assert [row["status"] for row in there] == ["finished", "failed"]
    assert float(there[0]["score"]) == pytest.approx(float(here[0]["score"]), rel=1e-4)
    assert jobs_in("there") == 2


@pytest.mark.parametrize("where", [{"slurm": LOCAL}, {"jobs": 2}], ids=["slurm", "processes"])
def test_the_trials_of_a_search_are_proposed_by_their_workers(where):
    pytest.importorskip("submitit"), pytest.importorskip("optuna")
    options = {"ranges": {"train.clip": (1, 2)}, "trials": 2, "targets": "y", "settings": TINY}
    here = gnnzoo.sweep(salt_table(20), model="cgcnn", out="here", **options)
    there = gnnzoo.sweep(salt_table(20), model="cgcnn", out="there", **options, **where)
    assert Path("there/trials.json").read_text() == Path("here/trials.json").read_text()
    assert [run["score"] for run in there.runs] == pytest.approx(
        [run["score"] for run in here.runs], rel=1e-4
    )


def test_a_failed_job_is_named_and_a_bad_parameter_is_a_plain_error():
    pytest.importorskip("submitit")

    def fit(slurm, **settings):
        gnnzoo.fit(salt_table(20), "y", "cgcnn", out="run", settings=TINY | settings, slurm=slurm)

    with pytest.raises(gnnzoo.GnnzooError, match=r"(?s)--slurm .*partitoin"):
        fit(LOCAL | {"partitoin": "gpu"})
    assert jobs_in("run") == 0
    with pytest.raises(gnnzoo.GnnzooError, match=r"1 of 1 jobs failed; see .*\.err") as failure:
        fit(LOCAL, **{"train.learning_rate": 1e30})
    (log,) = Path("run/slurm").glob("*.err")
    assert log.name in str(failure.value) and "NaN" in log.read_text()
    assert jobs_in("run") == 1 and not Path("run/run.json").exists()


def test_a_worker_reads_the_data_once_for_all_its_runs(monkeypatch):
    runs, file, performed = made_up_runs(3, rows=10_000), Path("runs.pickle"), []
    monkeypatch.setattr(Run, "perform", lambda run, workers: performed.append(run))
    sent = [pickle.dumps(call) for call in execute._pack(runs, file)]
    assert max(map(len, sent)) < 1000
    assert file.stat().st_size < 1.1 * len(pickle.dumps(runs[0].data))
    pickle.loads(sent[2])()
    file.unlink()
    pickle.loads(sent[0])()
    assert [str(run.folder) for run in performed] == ["2", "0"]
    assert performed[0].data is performed[1].data


def test_runs_take_turns_on_a_gpu_under_ddp_and_with_many_rows(monkeypatch):
    monkeypatch.setattr(execute, "available_cores", lambda: 4)
    small, large = made_up_runs(5), made_up_runs(5, rows=execute.PARALLEL_ROWS + 1)
    on_gpu = made_up_runs(5, **{"train.accelerator": "cuda"})
    distributed = made_up_runs(5, **{"train.devices": 2})
    groups = [small, small[:2], large, on_gpu, distributed]
    assert [execute.runs_at_once(runs, None) for runs in groups] == [4, 2, 1, 1, 1]
    assert [execute.runs_at_once(runs, 3) for runs in groups] == [3, 2, 3, 3, 1]


def test_parallel_runs_take_a_gpu_each_unless_one_is_named(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 3)
    any_gpu = made_up_runs(5, **{"train.accelerator": "auto"})
    named = made_up_runs(5, **{"train.accelerator": "auto", "train.devices": [2]})
    assert [execute.runs_at_once(runs, None) for runs in (any_gpu, any_gpu[:2], named)] == [3, 2, 1]

    class Started(Exception):
        pass

    @contextmanager
    def pool(workers, runs_torch, on_start):
        for worker in range(workers):
            on_start(worker)
        raise Started
        yield

    taken = []
    monkeypatch.setattr("torch.cuda.set_device", taken.append)
    monkeypatch.setattr(execute, "process_pool", pool)
    with pytest.raises(Started):
        execute._in_processes(any_gpu, 4, Path("out"))
    assert taken == [0, 1, 2, 0]


def test_a_job_asks_for_the_gpus_that_its_run_needs():
    def gpus(devices, **given):
        return job_parameters({devices}, given).get("gpus_per_node")

    assert gpus(Devices("cuda", 4, 2)) == 4
    assert gpus(Devices("cuda", 4, 2), gpus_per_node=8) == 8
    assert gpus(Devices("cuda"), slurm_gres="gpu:a100:1") is None
    assert gpus(Devices("cuda"), slurm_additional_parameters={"gpus": 1}) is None
    assert gpus(Devices("cuda", is_automatic=True)) is gpus(Devices("cpu", 4)) is None
