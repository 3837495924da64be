"""Matbench's rules for a run: which settings are free, how a fold is split, and what may not leak.

`bench` follows them, and so does a sweep on a task.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.splits import Split, SplitConfig, random_splits
from gnnzoo.data.splits.assignment import row_groups
from gnnzoo.data.splits.duplicates import near_copy_groups
from gnnzoo.errors import GnnzooError, option
from gnnzoo.matbench.loading import load_task
from gnnzoo.matbench.tasks import CV_FOLDS, TASKS, Task, get_task
from gnnzoo.models.registry import FOREST, TREES, get_architecture
from gnnzoo.progress import log
from gnnzoo.runs.forest import ForestConfig
from gnnzoo.runs.parent import Parent
from gnnzoo.runs.run import LearnerConfig, make_learner
from gnnzoo.train.configure import configure

TUNING_SHARE = 0.2  # of a training fold, to score on with `validate`
BEST_EPOCH_SHARE = 0.1  # of a training fold, to choose the epoch on with train.keep=best
LARGEST_SEED = 2**32 - 1


def checked_cv_folds(cv_folds: Iterable[int]) -> list[int]:
    """Return the fold numbers in order and without repeats, or raise if one does not exist."""
    chosen = sorted(set(cv_folds))
    if not chosen or not set(chosen) <= set(range(CV_FOLDS)):
        raise GnnzooError(f"folds are numbered 0 to {CV_FOLDS - 1}, not {chosen}")
    return chosen


def named_model(
    model: str | None, settings: Mapping[str, Any], parent: Parent | None
) -> str | None:
    """Return the model that the user chose in any of these ways, or None for the defaults."""
    named = model or settings.get("model.name") or settings.get("model")
    return parent.model.card.architecture if parent else named


def task_configs(
    names: Iterable[str],
    model: str | None,
    settings: Mapping[str, Any],
    parent: Parent | None,
    validate: bool,
) -> dict[Task, LearnerConfig]:
    """Return the config of each named task; without names, of each that the model can learn."""
    named = named_model(model, settings, parent)
    tasks = [get_task(name) for name in names] or [
        task for task in TASKS.values() if task.has_structures or _reads_formulas(named, parent)
    ]
    by_input = {}
    if any(task.has_structures for task in tasks):
        by_input[True] = task_config(model, settings, parent, validate)
    if formula_task := next((task for task in tasks if not task.has_structures), None):
        if by_input and not named:
            settings = _for_default_trees(settings)
        by_input[False] = task_config(model, settings, parent, validate, formula_task)
    return {task: by_input[task.has_structures] for task in tasks}


def _reads_formulas(model: str | None, parent: Parent | None) -> bool:
    """Return whether a model can learn from formulas. None stands for the defaults, which can."""
    if parent:
        return parent.model.card.graph.composition
    if model in (None, TREES):
        return True
    return model != FOREST and get_architecture(str(model)).default_graph.composition


def _for_default_trees(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the part of the default network's settings that holds for the default trees too."""
    shared = {k: v for k, v in settings.items() if k == "train.seed" or k.startswith("split.")}
    if left_out := [key for key in settings if key not in shared]:
        log.info("The tasks of formulas are run by %s, without %s", TREES, ", ".join(left_out))
    return shared


def task_config(
    model: str | None,
    settings: Mapping[str, Any],
    parent: Parent | None,
    validate: bool,
    task: Task | None = None,
) -> LearnerConfig:
    """Return the config of a task's runs, which is not yet sized for the task.

    Without `task`, it is that of any task with structures.
    """
    named, formulas = named_model(model, settings, parent), bool(task and not task.has_structures)
    if task and formulas and not _reads_formulas(named, parent):
        raise GnnzooError(
            f"{task.name} gives only formulas, and {parent.name if parent else named} needs "
            f"structures; {TREES}, roost and crabnet learn from formulas"
        )
    config: LearnerConfig
    if model == FOREST and not parent:
        config = ForestConfig.from_settings(settings)
    else:
        card = parent.model.card if parent else None
        config = configure(model, {"split.test": 0, **settings}, parent=card, formulas=formulas)
    if any(key.startswith("inputs.") for key in settings):
        raise GnnzooError("a Matbench task has no columns of further inputs")
    split, sets_targets = config.split, any(key.startswith("targets.") for key in settings)
    if split.test or split.column or split.folds or split.group != "structure" or sets_targets:
        raise GnnzooError(
            "Matbench fixes its folds and targets: of split.* and targets.*, only "
            "split.validation and split.seed can be set"
        )
    needs_validation = make_learner(config).needs_validation
    if "split.validation" not in settings:
        share = TUNING_SHARE if validate else BEST_EPOCH_SHARE if needs_validation else 0.0
        split = split.model_copy(update={"validation": share})
    if not split.validation and (validate or needs_validation):
        raise GnnzooError(
            f"{option('validate')} and train.keep=best need a split.validation above 0"
        )
    return config.model_copy(update={"split": split})


def seed_of(config: LearnerConfig) -> int:
    """Return the seed that a config trains with."""
    return config.model.seed if isinstance(config, ForestConfig) else config.train.seed


def with_seed(config: LearnerConfig, seed: int) -> LearnerConfig:
    """Return the config with another seed for training. Its split stays the same."""
    section = "model" if isinstance(config, ForestConfig) else "train"
    changed = getattr(config, section).model_copy(update={"seed": seed})
    return config.model_copy(update={section: changed})


def check_seeds(config: LearnerConfig, seeds: int) -> None:
    """Raise unless `seeds` is a number of seeds that can follow on from the config's."""
    if not isinstance(seeds, int) or seeds < 1:
        raise GnnzooError(f"{option('seeds')} must be a whole number from 1 up, not {seeds!r}")
    if seed_of(config) + seeds - 1 > LARGEST_SEED:
        raise GnnzooError(f"seeds count up from train.seed, and must stay below {LARGEST_SEED + 1}")


def task_data(task: Task, file: Path, config: LearnerConfig) -> LabelledData:
    """Return the rows of a task's file, marked if the config's model sees only their formulas."""
    by_formula = not isinstance(config, ForestConfig) and config.graph.composition
    return replace(load_task(task, file), by_formula=by_formula)


def task_labels(task: Task, data: LabelledData) -> np.ndarray:
    """Return the label of each of the task's rows, as a number."""
    return task.target.kind.encode(data.labels[task.target])


def task_splits(
    task: Task, data: LabelledData, cv_folds: Iterable[int], config: SplitConfig, validate: bool
) -> dict[int, Split]:
    """Return each fold's split. Validation rows are taken from the fold's training rows.

    With `validate`, a split has no test rows, so that they are never predicted.
    """
    rows, test_rows = np.arange(len(data.ids)), task.test_rows(task_labels(task, data))
    if not config.validation:
        groups = rows
    elif data.by_formula or not task.has_structures:
        groups = np.array(row_groups(data, config))
    else:
        groups = near_copy_groups(data.materials, config)
    splits = {}
    for cv_fold in cv_folds:
        test = test_rows[cv_fold]
        rest = np.setdiff1d(rows, test)
        (inner,) = random_splits(groups[rest].tolist(), config)
        splits[cv_fold] = Split(
            rest[inner.train], rest[inner.validation], test[:0] if validate else test
        )
    return splits


def warn_if_unofficial(data: LabelledData, file: Path) -> None:
    """Log a warning if a task's `data` were read from another file than Matbench's own."""
    if data.provenance["official_data"]:
        return
    rows, official_rows = len(data.ids), TASKS[str(data.matbench_task)].rows
    if rows != official_rows:
        log.warning(
            "%s has %d rows, and the official file %d. It is run as an UNOFFICIAL stand-in with "
            "other folds, which is neither ranked nor submitted",
            file,
            rows,
            official_rows,
        )
    else:
        log.warning("%s is not the official file, so its scores are UNOFFICIAL", file)


def refuse_known_task(task: Task, parent: Parent | None) -> None:
    """Refuse a parent whose card names the task. This needs no download."""
    if parent and parent.knows_task(task.name):
        raise GnnzooError(
            f"{parent.name} was trained on the labels of {task.full_name}, test rows among them, "
            "so a score from it would be meaningless"
        )


def refuse_learned_rows(data: LabelledData, parent: Parent | None, workers: int = 1) -> None:
    """Refuse a parent that learned labels of a task's `data`, in whatever file, name or unit."""
    if not parent:
        return
    learned = parent.learned_rows(data, workers)
    # Some near-copies with labels of their own come by chance, as they do between the folds.
    if learned.any() and learned.mean() < 0.5:
        learned = parent.learned_rows(data, workers, relabelled=False)
    if learned.any():
        raise GnnzooError(
            f"{parent.name} was trained on the labels of {learned.sum()} of the {len(learned)} "
            f"rows of {data.name}, such as {data.ids[int(learned.argmax())]}, so a score from it "
            "would flatter. `gnnzoo train --from` (gnnzoo.fit in Python) scores on the other rows"
        )
