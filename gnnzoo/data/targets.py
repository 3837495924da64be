"""Choose which columns of a source are targets.

`choose_targets` does so for a model that is to be trained, and `match_targets` for one that is to
be scored. Neither needs a config, so the config can follow from what they find.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gnnzoo.data import champs
from gnnzoo.data.label_meaning import ParentTargets, read_target
from gnnzoo.errors import GnnzooError, option
from gnnzoo.progress import log
from gnnzoo.structures.material import are_formulas
from gnnzoo.tables.source import Source
from gnnzoo.tables.table import Table, normalized_name
from gnnzoo.targets.arrays import tensor_of, with_joined_columns
from gnnzoo.targets.kind import Purpose
from gnnzoo.targets.potential.keys import USUAL_KEYS, has_forces, potential_keys
from gnnzoo.targets.potential.labels import target_of, with_usual_names
from gnnzoo.targets.reading import Labels, read_test_labels
from gnnzoo.targets.target import POTENTIAL_TARGETS, Target, TargetConfig, purpose_of

NEVER_LABELS = (
    *("formula", "pretty_formula", "composition", "split", "note", "notes", "index"),
    *("masses", "momenta", "units"),
)
_DESCRIBES_LABELS = re.compile(r".+(?<!per)(?<!formula)_units?|config_(\w+_)?weight", re.I)
_TARGET_OPTION = option("targets", "--target")


@dataclass(frozen=True)
class TargetRequest:
    """What the user asked to learn or to score."""

    names: Sequence[str] = ()  # of columns; a potential's may be given as `energy=COLUMN`
    settings: Mapping[str, TargetConfig] = field(default_factory=dict)  # `targets.NAME.*`
    reserved: Collection[str] = ()  # columns that have another use, such as the split


class ChosenTargets(NamedTuple):
    """The targets of a run, with their labels for every row of the source."""

    source: Source  # a potential's columns are renamed to energy, forces and stress
    labels: dict[str, Labels]  # by column
    settings: dict[str, TargetConfig]  # by column; given again, they choose the same targets
    potential_keys: dict[str, str]  # by role: the column's name in the user's data
    same_as_parent: bool  # whether the parent predicts all of them already

    @property
    def purpose(self) -> Purpose:
        """What a model of these targets is for."""
        return purpose_of(self.targets.values())

    @property
    def targets(self) -> dict[str, Target]:
        """The target of each column."""
        return {column: labels.target for column, labels in self.labels.items()}


def column_names(targets: str | Iterable[str] | None) -> list[str]:
    """Return the `targets` argument of a command as a list of names."""
    names = [targets] if isinstance(targets, str) else [] if targets is None else list(targets)
    if not all(isinstance(name, str) for name in names):
        raise GnnzooError('targets are names of columns; give labels by name, as {"gap": [1.2, 0]}')
    return names


def choose_targets(
    source: Source,
    asked: TargetRequest,
    parent: ParentTargets | None = None,
    known: Iterable[Target] = (),
) -> ChosenTargets:
    """Return the targets to train on.

    They are the columns that were named, or else those that the settings name. If there are none,
    they are a potential's usual keys, the parent's targets, or the only column of labels.
    A column with the name of a `known` target, such as a Matbench task's, takes that one's unit.
    """
    names = asked.names or _named_in(asked.settings)
    inherited = [target.name for target in parent.outputs] if parent else []
    source = with_joined_columns(source, names or list(asked.settings) or inherited)
    keys, others = _potential_columns(source, names)
    if "energy" in keys and len(keys) > 1:
        log.info("Learning a potential, from %s", ", ".join(keys.values()))
        source, roles = with_usual_names(source, keys, asked.settings)
        columns, known = [*roles, *others], [*POTENTIAL_TARGETS.values(), *known]
    else:
        keys, columns = {}, list(asked.names) or _default_columns(source.table, asked, parent)
    settings = _settings_by_column(source.table, columns, asked.settings)
    if names and (keys or has_forces(source.table)):
        settings = _with_keys(settings, keys)

    by_name = {normalized_name(target.name): target for target in known}
    labels, same_as_parent = {}, True
    for column, given in settings.items():
        if not given.kind and column not in inherited:
            _refuse_component(source, column)
        found, is_parents = read_target(
            source, column, given, by_name.get(normalized_name(column)), parent
        )
        if found.target.extensive and found.target.kind.purpose != "potential":
            settings[column] = given.model_copy(update={"extensive": True})
        labels[column] = found
        same_as_parent &= is_parents
    return ChosenTargets(source, labels, settings, keys, same_as_parent)


def match_targets(
    source: Source, asked: TargetRequest, targets: Sequence[Target], learned_from: Mapping[str, str]
) -> tuple[Source, list[Labels]]:
    """Return the source and its labels for a trained model's `targets`, in the model's units.

    `learned_from` are a potential's keys in its training data. Unless columns are named, those
    come before the usual keys.
    """
    names, purpose = list(asked.names), purpose_of(targets)
    source = with_joined_columns(source, names or [target.name for target in targets])
    if purpose == "potential":
        if names:
            keys, others = _potential_columns(source, names)
        else:
            own = {role: key for role, key in learned_from.items() if source.table.has(key)}
            keys = potential_keys(source, [], own)[0] or potential_keys(source, ["energy"])[0]
        source, roles = with_usual_names(source, keys, asked.settings)
        names = [*roles, *others] if names else []
    if bool(source.pairs) != (purpose == "pairs"):
        raise GnnzooError(
            f"{source.table.source}: a model of pairs goes with a table of pairs, which has the "
            f"columns {' and '.join(champs.INDEX_COLUMNS)}; here only one of the two is"
        )
    given = {normalized_name(name): options for name, options in asked.settings.items()}
    labels = []
    for column, target in _pair_up(source.table, names, targets):
        options = (
            given.get(normalized_name(column))
            or given.get(normalized_name(target.name))
            or TargetConfig()
        )
        labels.append(read_test_labels(source, column, target, options))
    return source, labels


def _potential_columns(source: Source, names: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Return the column of each of a potential's roles among `names`, and the other names."""
    plain, stated = [], {}
    for name in names:
        role, equals, key = name.partition("=")
        if equals and role in USUAL_KEYS and not source.table.has(name):
            stated[role] = key
        else:
            plain.append(name)
    return potential_keys(source, plain, stated)


def _named_in(settings: Mapping[str, TargetConfig]) -> list[str]:
    """Return the targets that the settings choose, if they choose any.

    `targets.gap.unit=eV` chooses `gap`. But `targets.stress.weight=0` and `targets.stress.sign=-1`
    only adjust one target among several, so settings of that sort alone choose nothing.
    """

    def chooses(name: str, options: TargetConfig) -> bool:
        states_convention = (options.unit, options.sign, options.check) != (None, None, None)
        adjusts = options.weight is not None or (name in POTENTIAL_TARGETS and states_convention)
        return bool(options.key) or not adjusts

    if not any(chooses(name, options) for name, options in settings.items()):
        return []
    return [options.key or name for name, options in settings.items()]


def _default_columns(table: Table, asked: TargetRequest, parent: ParentTargets | None) -> list[str]:
    """Return the columns in the settings, or else the parent's, or else the only label column."""
    if asked.settings:
        if has_forces(table):
            named = ", ".join(asked.settings)
            log.warning("The settings name only %s, so the forces are not learned", named)
        return list(asked.settings)
    if parent and (inherited := [t.name for t in parent.outputs if table.has(t.name)]):
        return inherited
    others = {*NEVER_LABELS, *(name.casefold() for name in asked.reserved)}
    candidates = [
        name
        for name in table.columns
        if name and name.casefold() not in others and not _DESCRIBES_LABELS.fullmatch(name)
    ]
    if len(candidates) == 1 and has_forces(table):
        raise GnnzooError(
            f"{table.source}: it has forces but no energy, with which they are learned; give a "
            "table of the energies, and name energy and forces as targets"
        )
    if len(candidates) != 1:
        joined = dict.fromkeys(tensor_of(table, name) or name for name in candidates)
        choices = ", ".join(map(repr, joined)) or "there is none"
        raise GnnzooError(
            f"{table.source}: say with --target which column to learn: {choices} "
            "(targets= in Python)"
        )
    return candidates


def _refuse_component(source: Source, column: str) -> None:
    """Raise if the column is one component of a tensor of structures."""
    if (tensor := tensor_of(source.table, column)) and not are_formulas(source.entries):
        raise GnnzooError(
            f"{source.table.source}: {column!r} is a component of a tensor, which turns with its "
            f"crystal. Give {tensor!r} as the {_TARGET_OPTION}, with all six columns, or learn it "
            f"as a number that ignores the axes with targets.{column}.kind=number"
        )


def _settings_by_column(
    table: Table, names: Sequence[str], settings: Mapping[str, TargetConfig]
) -> dict[str, TargetConfig]:
    """Return the user's settings for each target, under its column's own spelling."""
    empty = TargetConfig()
    columns = dict.fromkeys(map(table.find, names), empty)
    given = {table.find(name): options for name, options in settings.items() if options != empty}
    if stray := sorted(given.keys() - columns.keys()):
        raise GnnzooError(f"targets.{stray[0]} is set, but {stray[0]!r} is not a {_TARGET_OPTION}")
    return columns | given


def _with_keys(
    settings: dict[str, TargetConfig], keys: Mapping[str, str]
) -> dict[str, TargetConfig]:
    """Return the settings with the `key`s that make a run's config.yaml read the same columns."""
    for role, key in keys.items():
        if key != role:
            name = target_of(role)
            settings = settings | {name: settings[name].model_copy(update={"key": f"{role}={key}"})}
    if _named_in(settings):
        return settings
    return {name: options.model_copy(update={"key": name}) for name, options in settings.items()}


def _pair_up(table: Table, names: list[str], targets: Sequence[Target]) -> list[tuple[str, Target]]:
    """Return each column with the model's target that it scores: by name, or else by order."""
    by_name = {normalized_name(target.name): target for target in targets}
    names = names or [target.name for target in targets if table.has(target.name)]
    if not names and list(table.columns) == ["target"]:  # a CGCNN folder names no column
        names = ["target"]
    if names and all(normalized_name(name) in by_name for name in names):
        return [(table.find(name), by_name[normalized_name(name)]) for name in names]
    misplaced = any(
        by_name.get(normalized_name(n), t) != t for n, t in zip(names, targets, strict=False)
    )
    if len(names) != len(targets) or misplaced:
        raise GnnzooError(
            f"{table.source}: the model predicts {[target.name for target in targets]}; give one "
            f"{_TARGET_OPTION} for each, in that order, from {list(table.columns)}"
        )
    return [(table.find(name), target) for name, target in zip(names, targets, strict=True)]
