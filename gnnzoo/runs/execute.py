"""Carry out runs: in this process, in parallel processes, or as jobs of a Slurm cluster.

Runs reach any other process in one way. All that share a data set are pickled into one file,
which therefore holds the data once. Each worker reads that file once.
"""

import os
import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import as_completed
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import torch

from gnnzoo.data.labelled import LabelledData
from gnnzoo.files import naming_write_errors
from gnnzoo.models.registry import load_plugin, plugin_files
from gnnzoo.nn.cpu import operation_threads
from gnnzoo.parallel import available_cores, process_pool
from gnnzoo.progress import progress_bar
from gnnzoo.runs.folder import RunFolder, remove_leftovers
from gnnzoo.runs.learner import Learner
from gnnzoo.runs.slurm import JobArray, job_parameters
from gnnzoo.train.devices import Devices, visible_gpus

PARALLEL_ROWS = 50_000  # past this, a copy of the data for each core would fill a laptop's memory
SLURM_FOLDER = "slurm"


class Runnable(Protocol):
    """A `Run`, or what stands for runs that are only chosen when they start: a search's trial."""

    @property
    def data(self) -> LabelledData:
        """The rows that it learns from."""

    @property
    def folder(self) -> RunFolder:
        """The folder that its results go into."""

    def learner(self) -> Learner:
        """Return a learner that needs the same devices and cached inputs."""

    def prepare(self) -> bool:
        """Raise if it cannot be carried out, and return whether there is work to do."""

    def perform(self, workers: int = 1) -> None:
        """Do the work in this process, with `workers` more to build any missing graphs."""


def execute(
    runs: Iterable[Runnable],
    out: Path,
    *,
    jobs: int | None = 1,
    slurm: Mapping[str, Any] | None = None,
) -> None:
    """Finish each run that is not finished. Every folder is checked before any run trains.

    Under DDP every process must call this with the same runs, which they then train together.

    Args:
        runs: Runs that all ask for the same devices. For Slurm they may come from a generator
            that loads one data set after another, as none is kept in memory.
        out: A folder that holds all their folders. Slurm's logs go there too.
        jobs: How many run at once. None means one for each GPU if they use one. Otherwise it
            means one a core, or just one where they have over 50,000 rows.
        slurm: submitit's parameters. If given, each run is a job of the cluster.
    """
    unfinished = (run for run in runs if run.prepare())
    if slurm is not None:
        _on_cluster(unfinished, slurm, out / SLURM_FOLDER)
        return
    pending, workers = list(unfinished), jobs or available_cores()
    for devices in _devices_of(pending):
        devices.check()
    if len(pending) > 1:
        _warm_cache(pending, workers)
    at_once = runs_at_once(pending, jobs)
    if at_once > 1:
        _in_processes(pending, at_once, out)
    else:
        for run in pending:
            run.perform(workers)


def runs_at_once(runs: Sequence[Runnable], jobs: int | None) -> int:
    """Return how many of these runs one machine should train at a time."""
    devices = _devices_of(runs)
    if any(each.is_distributed for each in devices):
        return 1
    if jobs is None and any(each.takes_any_gpu for each in devices):
        jobs = max(1, visible_gpus())
    if jobs is None:
        on_cpu = all(each.accelerator == "cpu" for each in devices)
        is_small = all(len(run.data.ids) <= PARALLEL_ROWS for run in runs)
        # Batches are too small for threads to pay as well as processes do.
        jobs = available_cores() if on_cpu and is_small else 1
    return min(jobs, len(runs))


def _devices_of(runs: Sequence[Runnable]) -> set[Devices]:
    return {run.learner().devices for run in runs}


def _warm_cache(runs: Sequence[Runnable], workers: int) -> None:
    """Build the graphs with all workers. One that cannot be built then fails before any run."""
    for run in {(run.data.name, run.learner().cache_key): run for run in runs}.values():
        run.learner().warm_cache(run.data, workers)


def _in_processes(runs: Sequence[Runnable], at_once: int, out: Path) -> None:
    # Threads that the user asked for are shared out among the workers.
    threads = max(1, available_cores() // at_once) if operation_threads() > 1 else None
    on_start = _take_gpu if any(each.takes_any_gpu for each in _devices_of(runs)) else None
    try:
        with (
            TemporaryDirectory() as scratch,
            process_pool(at_once, runs_torch=True, on_start=on_start) as pool,
            progress_bar("Runs", len(runs)) as advance,
        ):
            calls = _pack(runs, Path(scratch, "runs.pickle"), threads)
            for future in as_completed([pool.submit(call) for call in calls]):
                future.result()
                advance(1)
    except BaseException:
        remove_leftovers(out)  # of the workers that were killed
        raise


def _take_gpu(worker: int) -> None:
    """Give a worker a GPU of its own. More workers than GPUs share them evenly."""
    torch.cuda.set_device(worker % visible_gpus())


def _on_cluster(runs: Iterable[Runnable], given: Mapping[str, Any], logs: Path) -> None:
    calls: list[Callable[[], None]] = []
    asked: set[Devices] = set()
    folders: set[str] = set()
    with JobArray(logs) as array:
        for number, (_, group) in enumerate(groupby(runs, lambda run: run.data.name)):
            sharing = list(group)
            calls += _pack(sharing, array.scratch / f"{number}.pickle", has_node=True)
            asked |= _devices_of(sharing)
            folders |= {str(run.folder.path.resolve()) for run in sharing}
        if calls:
            array.run(calls, folders, job_parameters(asked, given))


def _pack(
    runs: Sequence[Runnable], file: Path, threads: int | None = None, has_node: bool = False
) -> list[Callable[[], None]]:
    """Write the runs to `file`, and return for each a small call that performs it anywhere.

    With `has_node`, each call may use all the cores that it finds to build its graphs.
    """
    with naming_write_errors(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("wb") as stream:
            pickle.dump(runs, stream, pickle.HIGHEST_PROTOCOL)
    perform = partial(_perform_packed, file.resolve(), plugin_files(), threads, has_node)
    return [partial(perform, index) for index in range(len(runs))]


def _perform_packed(
    file: Path, plugins: Iterable[Path], threads: int | None, has_node: bool, index: int
) -> None:
    if threads:
        torch.set_num_threads(threads)
        os.environ["OMP_NUM_THREADS"] = str(threads)
    for plugin in plugins:  # first, or a parent of such an architecture could not be unpickled
        load_plugin(plugin)
    _unpack(file)[index].perform(available_cores() if has_node else 1)


@lru_cache(maxsize=1)
def _unpack(file: Path) -> Sequence[Runnable]:
    with file.open("rb") as stream:
        return pickle.load(stream)
