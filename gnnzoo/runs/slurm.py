"""Submit calls to a Slurm cluster through submitit, and wait for their jobs."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any
from uuid import uuid4

from gnnzoo.errors import GnnzooError, option
from gnnzoo.files import read_json, write_json
from gnnzoo.progress import counted, log
from gnnzoo.train.devices import Devices

DEFAULTS: dict[str, Any] = {"cluster": "slurm", "name": "gnnzoo", "timeout_min": 240}
RECORD = "jobs.json"  # beside the jobs' data: their id in the queue, and the folders that they fill
LONGEST_PAUSE = 30  # seconds between two looks at the queue
FILE_DELAY = 15  # seconds until a network file system shows what a node wrote


def job_parameters(asked: Collection[Devices], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return submitit's parameters for runs on these devices, overridden by the user's `given`."""
    largest = max(asked, key=lambda devices: devices.per_node * devices.nodes)
    parameters = DEFAULTS | {"nodes": largest.nodes, "tasks_per_node": largest.per_node}
    if largest.is_distributed:  # or the other tasks would wait for one that has failed
        parameters["slurm_srun_args"] = ["--kill-on-bad-exit=1"]
    # Under "auto", the GPUs of the machine that submits say nothing about the job.
    needs_gpus = any(each.accelerator == "cuda" and not each.is_automatic for each in asked)
    names = [*given, *given.get("slurm_additional_parameters", ())]
    names_gpus = any("gpu" in name or "gres" in name for name in names)
    if needs_gpus and not names_gpus:
        parameters["gpus_per_node"] = largest.per_node
    return parameters | dict(given)


class JobArray:
    """Jobs that are submitted together. As a context, it removes their data unless they need it.

    Attributes:
        logs: The folder of the jobs' logs.
        scratch: A folder in it for their data. Nodes may not see this machine's temporary one.
    """

    def __init__(self, logs: Path) -> None:
        self.logs, self.scratch = logs, logs / f"data-{uuid4().hex[:8]}"
        self._submitit = _import_submitit()
        self._is_running = False

    def __enter__(self) -> "JobArray":
        return self

    def __exit__(self, *_: object) -> None:
        if not self._is_running:
            shutil.rmtree(self.scratch, ignore_errors=True)

    def run(
        self,
        calls: Sequence[Callable[[], None]],
        folders: Collection[str],
        parameters: Mapping[str, Any],
    ) -> None:
        """Make each call in a job, and wait for all. `folders` are those that the calls fill."""
        self._refuse_repeat(folders)
        others = dict(parameters)
        cluster = others.pop("cluster")
        try:
            executor = self._submitit.AutoExecutor(self.logs, cluster=cluster)
            executor.update_parameters(**others)
            jobs = executor.submit_array(calls)
        except (RuntimeError, NameError, ValueError, AssertionError) as error:
            raise GnnzooError(f"{option('slurm')}: {error}") from None
        self._is_running = True
        array = jobs[0].job_id.partition("_")[0]
        log.info("Waiting for %s; the logs are in %s", counted(len(jobs), "job"), self.logs)
        # submitit asks Slurm's accounting, which a cluster need not have. So the queue comes first.
        if cluster == "slurm" and array in (_queued_ids() or ()):
            write_json(self.scratch / RECORD, {"id": array, "folders": sorted(folders)})
            _wait_in_queue(array)
            deadline = time.monotonic() + FILE_DELAY
            failed = [job for job in jobs if not _has_results(job, deadline) or job.exception()]
        else:
            failed = [job for job in jobs if job.exception()]
        self._is_running = False
        if failed:
            raise GnnzooError(
                f"{len(failed)} of {len(jobs)} jobs failed; see {failed[0].paths.stderr}. "
                "The same command resumes them"
            )

    def _refuse_repeat(self, folders: Collection[str]) -> None:
        """Raise if earlier jobs for these folders are queued, and remove the data of ended ones."""
        records = {file.parent: read_json(file) for file in self.logs.glob(f"data-*/{RECORD}")}
        if not records or (queued := _queued_ids()) is None:
            return
        for scratch, record in records.items():
            if record["id"] not in queued:
                shutil.rmtree(scratch, ignore_errors=True)
            elif not set(folders).isdisjoint(record["folders"]):
                raise GnnzooError(
                    f"the jobs of an earlier start are still in the queue, as {record['id']}; wait "
                    f"until they have ended, or end them with `scancel {record['id']}`"
                )


def _import_submitit() -> ModuleType:
    try:
        import submitit
    except ImportError:
        extra = 'the slurm extra: pip install ".[slurm]"'
        raise GnnzooError(f"{option('slurm')} needs {extra}") from None
    return submitit


def _queued_ids() -> set[str] | None:
    """Return the ids of this user's waiting and running jobs, or None if Slurm does not answer."""
    command = ["squeue", "--all", "--noheader", "--format=%F", f"--user={os.getuid()}"]
    with suppress(OSError, subprocess.SubprocessError):
        return set(subprocess.check_output(command, text=True, timeout=120).split())
    return None


def _wait_in_queue(array: str) -> None:
    pause = 1.0
    try:
        while (queued := _queued_ids()) is None or array in queued:
            time.sleep(pause := min(1.2 * pause, LONGEST_PAUSE))
    except (KeyboardInterrupt, SystemExit):
        log.warning("The jobs go on; `scancel %s` ends them", array)
        raise


def _has_results(job: Any, deadline: float) -> bool:
    """Return whether each task of an ended job left its outcome. One that was killed did not."""
    tasks = [job.task(index) for index in range(job.num_tasks)]
    while not all(task.paths.result_pickle in task.paths.folder.iterdir() for task in tasks):
        if time.monotonic() > deadline:
            return False
        time.sleep(1)
    return True
