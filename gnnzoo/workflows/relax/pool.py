"""Relax many structures, each on a core of its own, where one that fails costs only itself."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from gnnzoo.data.stream import reason_for
from gnnzoo.errors import GnnzooError, StructureError
from gnnzoo.files import PathLike
from gnnzoo.formats.to_ase import geometry_of, to_atoms
from gnnzoo.models.registry import load_plugin, plugin_files
from gnnzoo.nn.cpu import cpu_settings
from gnnzoo.parallel import available_cores, process_pool
from gnnzoo.structures.material import Entry
from gnnzoo.workflows.potentials import Potential, load_potential
from gnnzoo.workflows.relax.optimizer import Relaxation, RelaxSettings, relax_atoms


class Attempt(NamedTuple):
    """The result of trying to relax one entry."""

    relaxation: Relaxation | None  # None if it could not begin
    problem: str  # why it could not begin or did not converge


class Relaxer:
    """A loaded potential, and the processes that may use it.

    Each worker loads the potential anew from its name or path. So a model object, or a potential
    on a GPU, relaxes in this process alone.
    """

    def __init__(
        self,
        model: Any,
        device: str | None,
        allow_unseen: bool,
        jobs: int | None,
        settings: RelaxSettings | None = None,
    ) -> None:
        self.potential = load_potential(model, device, allow_unseen)
        self.model, self.allow_unseen = model, allow_unseen
        self.settings = settings or RelaxSettings()
        can_share = isinstance(model, str | os.PathLike) and device in (None, "cpu")
        self.jobs = (jobs or available_cores()) if can_share else 1

    def attempts(self, entries: Sequence[Entry]) -> Iterator[Attempt]:
        """Yield the result for each entry, in order."""
        workers = min(self.jobs, sum(entry.material is not None for entry in entries))
        if workers <= 1:
            yield from map(partial(_attempt, self.potential, self.settings), entries)
            return
        task = partial(_in_worker, self.model, self.allow_unseen, plugin_files(), self.settings)
        # All are handed out at once: one may take a hundred times as long as the next.
        with process_pool(workers, runs_torch=True) as pool:
            yield from pool.map(task, entries)

    def relaxed_entries(self, entries: Sequence[Entry]) -> Iterator[Entry]:
        """Yield each entry with its structure relaxed, or with the reason that it is not."""
        for entry, (result, problem) in zip(entries, self.attempts(entries), strict=True):
            if entry.material is None or result is None or problem:
                yield replace(entry, material=None, problem=problem)
                continue
            summary = f"relaxed in {result.steps} steps"
            if result.atoms.pbc.all():
                summary += f", volume {result.volume_change:+.1%}"
            notes = (*entry.material.notes, *filter(None, [summary, result.note]))
            relaxed = replace(entry.material, sites=geometry_of(result.atoms), notes=notes)
            yield replace(entry, material=relaxed)


def _attempt(potential: Potential, settings: RelaxSettings, entry: Entry) -> Attempt:
    if entry.material is None:
        return Attempt(None, entry.problem)
    try:
        result = relax_atoms(potential, to_atoms(entry.material), settings)
    except Exception as error:  # an outside calculator may raise anything
        if isinstance(error, GnnzooError) and not isinstance(error, StructureError):
            raise  # a fault of the potential, which every row would share
        return Attempt(None, f"cannot be relaxed: {reason_for(error)}")
    return Attempt(result, "" if result.converged else f"the relaxation {result.problem}")


def _in_worker(
    model: PathLike,
    allow_unseen: bool,
    plugins: tuple[Path, ...],
    settings: RelaxSettings,
    entry: Entry,
) -> Attempt:
    potential = _worker_potential(os.fspath(model), allow_unseen, plugins)
    with cpu_settings():
        return _attempt(potential, settings, entry)


@cache
def _worker_potential(model: str, allow_unseen: bool, plugins: tuple[Path, ...]) -> Potential:
    torch.set_num_threads(1)  # the workers fill the cores, whatever OMP_NUM_THREADS says
    for plugin in plugins:
        load_plugin(plugin)
    return load_potential(model, None, allow_unseen)
