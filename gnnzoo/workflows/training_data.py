"""From what a user gives `train` to labelled data, and the config that suits them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gnnzoo.data.champs.auxiliary import with_auxiliary
from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.sources.labelling import BadRow, column_names, labelled_rows, only_label_column
from gnnzoo.data.sources.reading import read_source
from gnnzoo.data.sources.source import Source
from gnnzoo.errors import GnnzooError
from gnnzoo.files import PathLike
from gnnzoo.matbench.tasks import TASKS
from gnnzoo.predictor.predictor import Predictor
from gnnzoo.progress import log
from gnnzoo.structures.material import Material
from gnnzoo.tables.table import folded
from gnnzoo.targets.extensive import is_extensive
from gnnzoo.targets.potential.keys import has_forces, is_energy_key, potential_keys
from gnnzoo.targets.potential.labels import with_usual_names
from gnnzoo.targets.reading import Labels, read_labels
from gnnzoo.targets.target import POTENTIAL_TARGETS, Target, TargetConfig
from gnnzoo.train.config import RunConfig
from gnnzoo.train.configure import DEFAULT_ARCHITECTURES, Purpose, configure
from gnnzoo.train.inheritance import predicts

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
    parent: Predictor | None,
    *,
    structures: PathLike | None,
    id_column: str | None,
    skip_invalid: bool,
    workers: int,
) -> TrainingData:
    card = parent.card if parent else None

    def resolve(purpose: Purpose, same_targets: bool = False) -> RunConfig:
        return configure(model, settings, parent=card, purpose=purpose, same_targets=same_targets)

    purpose, config = _first_that_resolves(resolve)
    if isinstance(targets, Mapping):
        data = {"structure": list(data), **targets}
    names = column_names(targets)
    inherited = [target.name for target in card.outputs] if card else []
    source = read_source(
        data, structures, id_column, names or [*config.targets] or inherited, workers
    )
    asked = names or _named_in(config.targets)
    keys, others = potential_keys(source, asked)
    if "energy" in keys and len(keys) > 1:
        log.info("Learning a potential, from %s", ", ".join(keys.values()))
        source, roles = with_usual_names(source, keys, config.targets)
        names = [*roles, *others]
    else:
        keys, names = {}, names or _unnamed_targets(source, config, inherited)
    found: Purpose = "potential" if keys else "pairs" if source.pairs else "properties"
    if found != purpose:
        config = resolve(found)
    chosen = _target_settings(source, names, config)
    if asked and (keys or has_forces(source.table)):
        chosen = _with_keys(chosen, keys)

    task = _matbench_task(source)
    known = POTENTIAL_TARGETS if keys else {}
    known = known | ({folded(TASKS[task].target.name): TASKS[task].target} if task else {})
    columns, same_targets = [], True
    for name, given in chosen.items():
        labels, is_parents = _read_target(source, name, given, known.get(folded(name)), parent)
        if labels.target.extensive and not labels.target.role:
            chosen[name] = given.model_copy(update={"extensive": True})
        same_targets &= is_parents
        columns.append(labels)
    if same_targets:
        config = resolve(found, same_targets)
    config = config.model_copy(update={"targets": chosen})
    labelled, skipped = _labelled(source, columns, config, skip_invalid)
    provenance = {**labelled.provenance, "keys": keys} if keys else labelled.provenance
    labelled = replace(labelled, matbench_task=task, provenance=provenance)
    return TrainingData(labelled, skipped, config, found, same_targets)


def _read_target(
    source: Source, column: str, given: TargetConfig, known: Target | None, parent: Predictor | None
) -> tuple[Labels, bool]:
    """A column's labels, and whether the parent already predicts them.

    `known` is its target in a potential or a Matbench task.
    """
    if known and known.role:
        roles = [target.role for target in parent.card.outputs] if parent else []
        return read_labels(source, column, given, known), known.role in roles
    inherited = _as_the_parents(source, column, given, parent)
    labels = inherited or read_labels(source, column, given, known)
    if known or given.extensive is not None or not _grows_with_cell(source, labels):
        return labels, inherited is not None
    log.info("%s grows with the cell, so it is learned as extensive", column)
    return labels._replace(target=labels.target.model_copy(update={"extensive": True})), False


def _as_the_parents(
    source: Source, column: str, given: TargetConfig, parent: Predictor | None
) -> Labels | None:
    """The labels with the parent's unit and settings, if they are a quantity that it predicts.

    An equal unit shows that, if it is stated or declared. Otherwise its predictions must.
    """
    outputs = parent.card.outputs if parent else ()
    old = next((target for target in outputs if folded(target.name) == folded(column)), None)
    if parent is None or old is None or old.shape:
        return None
    labels = read_labels(source, column, given, old.model_copy(update={"role": None}))
    if old.classes or labels.target.classes:
        return labels if old.classes and labels.target.classes else None
    if labels.has_unit and old.unit:
        return labels if labels.target.unit == old.unit else None
    if labels.target.level == old.level and predicts(parent, old, *_sound_rows(source, labels)):
        return labels
    log.info(
        "%s is far from what the parent predicts, so it takes neither its unit nor its head; if it "
        "is in the same unit, say so with targets.%s.unit", column, column,
    )  # fmt: skip
    return None


def _grows_with_cell(source: Source, labels: Labels) -> bool:
    target = labels.target
    if target.level != "structure" or target.classes or target.extensive:
        return False
    # ASE's energy is that of the whole cell; a table's column of that name may be anything.
    is_total = is_energy_key(target.name) and source.place == "structure"
    return is_extensive(*_sound_rows(source, labels), f"{target.name} {target.unit}", is_total)


def _sound_rows(source: Source, labels: Labels) -> tuple[list[Material], list[Any]]:
    """The structures that could be read and have a sound label, and those labels."""
    found = [
        (entry.material, value)
        for row, (entry, value) in enumerate(zip(source.entries, labels.values, strict=True))
        if entry.material and value is not None and row not in labels.problems
    ]
    return [material for material, _ in found], [value for _, value in found]


def _unnamed_targets(source: Source, config: RunConfig, inherited: list[str]) -> list[str]:
    """Choose the target columns when none was named: from the config, the parent model, or the
    only label column."""
    if config.targets and has_forces(source.table):
        named = ", ".join(config.targets)
        log.warning("The settings name only %s, so the forces are not learned", named)
    return (
        list(config.targets)
        or [name for name in inherited if source.table.has(name)]
        or [only_label_column(source, config.split.column)]
    )


def _labelled(
    source: Source, columns: list[Labels], config: RunConfig, skip_invalid: bool
) -> tuple[LabelledData, list[BadRow]]:
    columns = with_auxiliary(source, columns, config.train.auxiliary_weight)
    labelled, skipped = labelled_rows(
        source, columns, config.graph, config.split.column, skip_invalid
    )
    for target in labelled.labels:
        if target.classes:
            log.info("%s has the classes %s", target.name, ", ".join(target.classes))
    return labelled, skipped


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
    """The targets that settings choose. A weight, or a potential's convention, chooses none."""

    def chooses(name: str, options: TargetConfig) -> bool:
        states_convention = (options.unit, options.sign, options.check) != (None, None, None)
        is_aside = options.weight is not None or (name in POTENTIAL_TARGETS and states_convention)
        return bool(options.key) or not is_aside

    if not any(chooses(name, options) for name, options in targets.items()):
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
    if stray := sorted(given.keys() - columns.keys()):
        raise GnnzooError(f"targets.{stray[0]} is set, but {stray[0]!r} is not a --target")
    return columns | given


def _matbench_task(source: Source) -> str | None:
    """The task that these data are, going by their name or by their column and size."""
    for task in TASKS.values():
        alike = source.name == task.full_name or len(source.entries) == task.rows
        if alike and task.target.name in source.table.columns:
            return task.name
    return None
