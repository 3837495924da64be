"""The runs of one Matbench task: one for each fold and seed, and their summary."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from gnnzoo.data.labelled import LabelledData
from gnnzoo.matbench.summary import write_summary
from gnnzoo.matbench.tasks import CV_FOLDS, Task
from gnnzoo.progress import log
from gnnzoo.runs.folder import FOREVER, RunFolder
from gnnzoo.runs.parent import Parent
from gnnzoo.runs.records import PREDICTIONS_FILE, RUN_FILE, SUMMARY_FILE, Summary
from gnnzoo.runs.run import LearnerConfig, Run, run_inputs
from gnnzoo.workflows.benchmark import protocol

# No score of a task needs its training rows, so a large task predicts only a sample of them.
LARGE_TASK_ROWS, TRAINING_SAMPLE = 50_000, 5_000


@dataclass(frozen=True)
class TaskRuns:
    """A task's data and config, and its folder, which holds a run for each fold.

    Each further seed has a folder of the same layout inside that one, such as `seed_1/`.
    """

    task: Task
    file: Path
    data: LabelledData
    config: LearnerConfig
    parent: Parent | None
    validate: bool
    folder: RunFolder
    cv_folds: Sequence[int]  # those that the command asks for
    seeds: int

    def missing_runs(self) -> list[Run]:
        """Return a run for each fold and seed that is not finished, without taking any folder."""
        return [run for each in self._by_seed for run in each._runs(self.cv_folds)]

    def check(self, workers: int) -> None:
        """Raise if the parent has learned the task, or if a folder belongs to something else."""
        protocol.refuse_learned_rows(self.data, self.parent, workers)
        for each in self._by_seed:
            if each.folder.path.exists():
                each._reserve()
                begun = [k for k in self.cv_folds if each.folder.cv_fold(k).path.exists()]
                for run in each._runs(begun):
                    run.reserve()

    def start(self, reserved: ExitStack) -> Iterator[Run]:
        """Take the task's folders, and yield its missing runs. Failing in `reserved` frees them."""
        protocol.warn_if_unofficial(self.data, self.file)
        for each in self._by_seed:
            each._reserve()
            reserved.enter_context(each.folder.released_on_failure())
            for cv_fold in filter(each._has_finished, self.cv_folds):
                log.info("%s: finished already", each.folder.cv_fold(cv_fold))
        yield from self.missing_runs()

    def summarise(self) -> Summary:
        """Write the summary of all finished folds and seeds in the folder, and return it."""
        for further in self._by_seed[1:]:
            further._write_summary({})
        other_seeds = {}
        for path in self.folder.path.glob(f"seed_*/{SUMMARY_FILE}"):  # earlier commands' too
            if (number := path.parent.name.removeprefix("seed_")).isdecimal():
                further = self._further_seed(int(number))
                further.folder.check_owner(further.config, further._folder_inputs)
                other_seeds[int(number)] = Summary.read(path.parent)
        return self._write_summary(other_seeds)

    @property
    def _by_seed(self) -> list[Self]:
        first = protocol.seed_of(self.config)
        return [self, *(self._further_seed(first + k) for k in range(1, self.seeds))]

    def _further_seed(self, seed: int) -> Self:
        config = protocol.with_seed(self.config, seed)
        return replace(self, config=config, folder=self.folder.subfolder(f"seed_{seed}"), seeds=1)

    def _runs(self, cv_folds: Iterable[int]) -> list[Run]:
        """Return a run of this seed for each of these folds that is not finished.

        The split of a finished fold is not checked, as releases choose validation rows differently.
        """
        missing = [cv_fold for cv_fold in cv_folds if not self._has_finished(cv_fold)]
        if not missing:
            return []
        data, config, folder = self.data, self.config, self.folder
        splits = protocol.task_splits(self.task, data, missing, config.split, self.validate)
        sample = TRAINING_SAMPLE if len(data.ids) > LARGE_TASK_ROWS else None
        return [
            Run(data, config, split, folder.cv_fold(k), self.parent, k, training_sample=sample)
            for k, split in splits.items()
        ]

    def _write_summary(self, other_seeds: Mapping[int, Summary]) -> Summary:
        with self.folder.locked(FOREVER):
            finished = [k for k in range(CV_FOLDS) if self.folder.cv_fold(k).is_finished()]
            for cv_fold in finished:
                self.folder.cv_fold(cv_fold).check_owner(self.config, self._inputs)
            return write_summary(
                self.folder.path,
                self.task,
                finished,
                labels=protocol.task_labels(self.task, self.data),
                provenance=self.data.provenance,
                config=self.config.model_dump(mode="json"),
                scored_on="validation" if self.validate else "test",
                seed=protocol.seed_of(self.config),
                other_seeds=other_seeds,
            )

    @cached_property
    def _inputs(self) -> dict[str, Any]:
        return run_inputs(self.data, self.config, self.parent)

    @property
    def _folder_inputs(self) -> dict[str, Any]:
        return self._inputs | {"--validate option": self.validate}

    def _has_finished(self, cv_fold: int) -> bool:
        folder = self.folder.cv_fold(cv_fold)
        return folder.is_finished() and (folder / RUN_FILE).exists()  # or it is someone else's file

    def _reserve(self) -> None:
        names = (SUMMARY_FILE, PREDICTIONS_FILE)
        outputs = (*names, f"fold_*/{RUN_FILE}")
        # Several commands may run different folds of the task at once, so this waits its turn.
        with self.folder.locked(FOREVER):
            self.folder.reserve(self.config, self._folder_inputs, outputs, names)
