"""Where independent runs go: this process, parallel processes, or a Slurm cluster."""

import os
import pickle
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import as_completed
from pathlib import Path
from typing import Any

import torch

from gnnzoo.errors import GnnzooError
from gnnzoo.models.registry import load_plugin, plugin_files
from gnnzoo.nn.cpu import operation_threads
from gnnzoo.parallel import available_cores, process_pool
from gnnzoo.progress import log, progress_bar
from gnnzoo.runs.folder import remove_leftovers
from gnnzoo.train.config import TrainConfig
from gnnzoo.train.trainer import accelerator_for, process_count

Job = Callable[[], None]


def run_jobs(
    jobs: Sequence[Job],
    recipe: TrainConfig,
    at_once: int | None,
    slurm: Mapping[str, Any] | None,
    out: Path,
) -> None:
    if slurm is not None:
        _run_on_cluster(jobs, recipe, slurm, out)
        return
    if at_once is None:
        # Batches are too small for threads to pay as well as processes do.
        at_once = available_cores() if accelerator_for(recipe) == "cpu" else 1
    workers = min(at_once, len(jobs)) if process_count(recipe) == 1 else 1
    if workers <= 1:
        for job in jobs:
            job()
        return
    # Threads that the user asked for are shared out among the workers.
    threads = max(1, available_cores() // workers) if operation_threads() > 1 else None
    try:
        with (
            process_pool(workers, runs_torch=True) as pool,
            progress_bar("Runs", len(jobs)) as advance,
        ):
            for future in as_completed([pool.submit(_Portable(job, threads)) for job in jobs]):
                future.result()
                advance(1)
    except BaseException:
        remove_leftovers(out)  # of the workers that were killed
        raise


class _Portable:
    """A job for a fresh process, which must load the plug-ins before it can unpickle a model."""

    def __init__(self, job: Job, threads: int | None = None) -> None:
        self.pickled, self.threads, self.plugins = pickle.dumps(job), threads, plugin_files()

    def __call__(self) -> None:
        if self.threads:
            torch.set_num_threads(self.threads)
            os.environ["OMP_NUM_THREADS"] = str(self.threads)
        for plugin in self.plugins:
            load_plugin(plugin)
        pickle.loads(self.pickled)()


def _run_on_cluster(
    jobs: Sequence[Job], recipe: TrainConfig, parameters: Mapping[str, Any], out: Path
) -> None:
    try:
        import submitit
    except ImportError:
        raise GnnzooError('--slurm needs the slurm extra: pip install ".[slurm]"') from None
    tasks = {"nodes": recipe.nodes, "tasks_per_node": process_count(recipe) // recipe.nodes}
    parameters = {"cluster": "slurm", "name": "gnnzoo", "timeout_min": 240, **tasks, **parameters}
    try:
        executor = submitit.AutoExecutor(out / "slurm", cluster=parameters.pop("cluster"))
        executor.update_parameters(**parameters)
        submitted = executor.submit_array([_Portable(job) for job in jobs]) if jobs else []
    except (RuntimeError, NameError, ValueError, AssertionError) as error:
        raise GnnzooError(f"--slurm: {error}") from None
    log.info("Waiting for %d jobs; their logs are in %s", len(submitted), out / "slurm")
    if failed := [job for job in submitted if job.exception()]:
        raise GnnzooError(
            f"{len(failed)} of {len(submitted)} jobs failed; see {failed[0].paths.stderr}. "
            "The same command resumes them"
        )
