"""What all runs of a sweep share: the data, their split, and the settings that are not swept."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.sources.reading import DataOptions
from gnnzoo.data.splits import Split
from gnnzoo.data.splits.assignment import Assignment
from gnnzoo.errors import GnnzooError, option
from gnnzoo.files import PathLike
from gnnzoo.matbench.loading import task_file
from gnnzoo.matbench.tasks import Task
from gnnzoo.progress import log
from gnnzoo.runs.parent import Parent
from gnnzoo.targets.target import Target, outputs_of
from gnnzoo.train.config import RunConfig
from gnnzoo.train.devices import Devices
from gnnzoo.workflows.benchmark import protocol
from gnnzoo.workflows.fit import assign_rows
from gnnzoo.workflows.sweep.criterion import Criterion
from gnnzoo.workflows.training_data import Point, TargetNames, TrainingData, read_training_data


@dataclass(frozen=True)
class TaskData:
    """A Matbench task's rows and settings, with the methods that a user's `TrainingData` has."""

    task: Task
    data: LabelledData
    model: str | None
    settings: dict[str, Any]
    parent: Parent | None
    skipped = ()

    def configure(self, point: Point) -> RunConfig:
        """Return the config at a point."""
        return _network_config(self.task, self.model, self.settings | point, self.parent)

    def labelled(self, config: RunConfig) -> LabelledData:
        """Return the rows, whose targets no config changes."""
        return self.data


@dataclass(frozen=True)
class Problem:
    """The rows that a sweep trains and validates on. No split of it has a test row."""

    source: TrainingData | TaskData
    splits: dict[int | None, Split]  # by Matbench fold; a user's one split stands under None
    parent: Parent | None
    assignment: Assignment | None = None  # of a user's rows

    @cached_property
    def data(self) -> LabelledData:
        """The rows, with the targets of the first point."""
        return self.source.data

    @property
    def is_task(self) -> bool:
        """Whether the rows are those of a Matbench task."""
        return isinstance(self.source, TaskData)

    @cached_property
    def criterion(self) -> Criterion:
        """What ranks the runs: every output that has validation labels."""
        targets = tuple(
            target
            for target in outputs_of(self.data.labels)
            if all(self._validation_labels(target, split).size for split in self.splits.values())
        )
        if not targets:
            raise GnnzooError(
                f"{self.data.name}: a sweep chooses on validation rows, and there are none; set "
                "split.validation above 0, or mark some in the split's column"
            )
        return Criterion(targets)

    def warn_of_missing_classes(self) -> None:
        """Name the classes that no validation row has: a model may ignore them, and score 1."""
        for target, split in product(self.criterion.targets, self.splits.values()):
            names = target.kind.class_names
            found = self._validation_labels(target, split) if names else ()
            if missing := [name for k, name in enumerate(names) if k not in found]:
                log.warning(
                    "No validation row has %s=%s, so the choice ignores it; raise split.validation",
                    target.name,
                    " or ".join(missing),
                )

    def config(self, point: Point) -> RunConfig:
        """Return every setting at a point, checked, but not yet sized for the data."""
        config = self.source.configure(point)
        if Devices.of(config.train).is_distributed:
            raise GnnzooError(
                f"each run of a sweep takes one device; {option('jobs')} runs several at once"
            )
        return config

    def _validation_labels(self, target: Target, split: Split) -> np.ndarray:
        kind, given = target.kind, [self.data.labels[target][row] for row in split.validation]
        chunks = (chunk for chunk in kind.level.chunks(given) if chunk is not None)
        values = np.concatenate([[], *(kind.encode(chunk).ravel() for chunk in chunks)])
        return values[~np.isnan(values)]


def task_problem(
    task: Task,
    model: str | None,
    settings: dict[str, Any],
    points: Sequence[Point],
    parent: Parent | None,
    cv_folds: Sequence[int] | None,
    data_dir: PathLike | None,
) -> Problem:
    """Return the problem of a Matbench task, whose rows are those of `bench --validate`."""
    cv_folds = protocol.checked_cv_folds([0] if cv_folds is None else cv_folds)
    config = _network_config(task, model, settings | points[0], parent)
    protocol.refuse_known_task(task, parent)
    file = task_file(task, Path(data_dir) if data_dir else None)
    data = protocol.task_data(task, file, config)
    protocol.refuse_learned_rows(data, parent)
    protocol.warn_if_unofficial(data, file)
    splits = protocol.task_splits(task, data, cv_folds, config.split, validate=True)
    return Problem(TaskData(task, data, model, settings, parent), dict(splits.items()), parent)


def data_problem(
    data: Any,
    targets: TargetNames,
    model: str | None,
    settings: dict[str, Any],
    points: Sequence[Point],
    parent: Parent | None,
    options: DataOptions,
) -> Problem:
    """Return the problem of a user's data, whose rows are those of `train` less its test rows."""
    if settings.get("split.folds"):
        raise GnnzooError(
            "split.folds makes every row a test row, and a sweep uses none; "
            "set split.folds=null, and raise split.validation for a steadier choice"
        )
    predictor = parent.model if parent else None
    training = read_training_data(data, targets, model, settings, predictor, options, points)
    assignment = assign_rows(training, parent, options.workers)
    split = assignment.split._replace(test=assignment.split.test[:0])
    return Problem(training, {None: split}, parent, assignment)


def _network_config(
    task: Task, model: str | None, settings: dict[str, Any], parent: Parent | None
) -> RunConfig:
    config = protocol.task_config(model, settings, parent, validate=True, task=task)
    if not isinstance(config, RunConfig):
        raise GnnzooError(f"{model} is a baseline for `bench`, and a sweep trains networks")
    return config
