"""From what a user gives `train` to labelled data, and the config that suits them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.sources.auxiliary import with_auxiliary
from gnnzoo.data.sources.columns import TargetConfig, read_labels
from gnnzoo.data.sources.labelling import BadRow, column_names, labelled_rows, only_label_column
from gnnzoo.data.sources.potentials import has_forces, potential_keys, with_usual_names
from gnnzoo.data.sources.reading import read_source
from gnnzoo.data.sources.source import Source
from gnnzoo.data.targets import POTENTIAL_TARGETS, Target
from gnnzoo.errors import GnnzooError
from gnnzoo.files import PathLike
from gnnzoo.matbench.tasks import TASKS
from gnnzoo.predictor.card import Card
from gnnzoo.progress import log
from gnnzoo.train.config import RunConfig
from gnnzoo.train.configure import DEFAULT_ARCHITECTURES, Purpose, configure

TargetNames = str | Sequence[str] | Mapping[str, Sequence[Any]] | None


class TrainingData(NamedTuple):
    data: LabelledData
    skipped: list[BadRow]
    config: RunConfig
    purpose: Purpose
    same_targets: bool  # as the parent


def read_training_data(
    data: Any,
    targets: TargetNames,
    model: str | None,
    settings: Mapping[str, Any],
    parent: Card | None,
    *,
    structures: PathLike | None,
    id_column: str | None,
    skip_invalid: bool,
    workers: int,
) -> TrainingData:
    def resolve(purpose: Purpose, same_targets: bool = False) -> RunConfig:
        return configure(model, settings, parent=parent, purpose=purpose, same_targets=same_targets)

    purpose, config = _first_that_resolves(resolve)
    if isinstance(targets, Mapping):
        data = {"structure": list(data), **targets}
    names = column_names(targets)
    inherited = [target.name for target in parent.outputs] if parent else []
    source = read_source(
        data, structures, id_column, names or [*config.targets] or inherited, workers
    )
    asked = names or _named_in(config.targets)
    keys, others = potential_keys(source, asked)
    if "energy" in keys and len(keys) > 1:
        log.info("Learning a potential, from %s", ", ".join(keys.values()))
        source, roles = with_usual_names(source, keys)
        names = [*roles, *others]
    else:
        keys, names = {}, names or _unnamed_targets(source, config, inherited)
    found: Purpose = "potential" if keys else "pairs" if source.pairs else "properties"
    same_targets = set(map(str.casefold, names)) <= set(map(str.casefold, inherited))
    if same_targets or found != purpose:
        config = resolve(found, same_targets)
    chosen = _target_settings(source, names, config)
    if asked and (keys or has_forces(source.table)):
        chosen = _with_keys(chosen, keys)
    config = config.model_copy(update={"targets": chosen})
    labelled, skipped = _labelled(source, config, parent, keys, skip_invalid)
    return TrainingData(labelled, skipped, config, found, same_targets)


def _unnamed_targets(source: Source, config: RunConfig, inherited: list[str]) -> list[str]:
    """Those of the settings, else of the parent, else the only column that there is."""
    if config.targets and has_forces(source.table):
        named = ", ".join(config.targets)
        log.warning("The settings name only %s, so the forces are not learned", named)
    return (
        list(config.targets)
        or [name for name in inherited if source.table.has(name)]
        or [only_label_column(source, config.split.column)]
    )


def _labelled(
    source: Source, config: RunConfig, parent: Card | None, keys: dict[str, str], skip_invalid: bool
) -> tuple[LabelledData, list[BadRow]]:
    """`keys` are the columns that a potential's targets came from, and empty for other models."""
    task = _matbench_task(source)
    known = _known_targets(task, parent, is_potential=bool(keys))
    columns = [
        read_labels(source, column, given, known.get(column.casefold()))
        for column, given in config.targets.items()
    ]
    columns = with_auxiliary(source, columns, config.train.auxiliary_weight)
    labelled, skipped = labelled_rows(
        source, columns, config.graph, config.split.column, skip_invalid
    )
    for target in labelled.labels:
        if target.classes:
            log.info("%s has the classes %s", target.name, ", ".join(target.classes))
    provenance = {**labelled.provenance, "keys": keys} if keys else labelled.provenance
    return replace(labelled, matbench_task=task, provenance=provenance), skipped


def _first_that_resolves(resolve: Callable[[Purpose], RunConfig]) -> tuple[Purpose, RunConfig]:
    """The data decide the purpose, but settings that suit none should fail before they are read."""
    errors = []
    for purpose in DEFAULT_ARCHITECTURES:
        try:
            return purpose, resolve(purpose)
        except GnnzooError as error:
            errors.append(error)
    raise errors[0]


def _named_in(targets: Mapping[str, TargetConfig]) -> list[str]:
    """The targets that settings choose. A weight stands against others, so it chooses none."""
    if all(options.weight is not None and not options.key for options in targets.values()):
        return []
    return [options.key or name for name, options in targets.items()]


def _with_keys(
    targets: dict[str, TargetConfig], keys: Mapping[str, str]
) -> dict[str, TargetConfig]:
    """So that the run's config, used again, reads the same columns."""
    for role, key in keys.items():
        if key != role:
            name = "stress" if role == "virial" else role
            targets = targets | {name: targets[name].model_copy(update={"key": f"{role}={key}"})}
    if _named_in(targets):
        return targets
    return {name: options.model_copy(update={"key": name}) for name, options in targets.items()}


def _target_settings(
    source: Source, names: list[str], config: RunConfig
) -> dict[str, TargetConfig]:
    """The user's settings for each target, under its column's own spelling."""
    find, unsaid = source.table.find, TargetConfig()
    columns = dict.fromkeys(map(find, names), unsaid)
    given = {find(name): options for name, options in config.targets.items() if options != unsaid}
    for column in given.keys() - columns.keys():
        raise GnnzooError(f"targets.{column} is set, but {column!r} is not a --target")
    return columns | given


def _known_targets(task: str | None, parent: Card | None, is_potential: bool) -> dict[str, Target]:
    """What is known of a column by its name alone."""
    known = [
        *([TASKS[task].target] if task else []),
        *(t.model_copy(update={"role": None}) for t in (parent.outputs if parent else ())),
        *(POTENTIAL_TARGETS.values() if is_potential else ()),
    ]
    return {target.name.casefold(): target for target in known}


def _matbench_task(source: Source) -> str | None:
    """The task that these data are, going by their name or by their column and size."""
    for task in TASKS.values():
        alike = source.name == task.full_name or len(source.entries) == task.rows
        if alike and task.target.name in source.table.columns:
            return task.name
    return None
