"""Read one column as the labels of a target: find its kind and its unit, and let the kind read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gnnzoo.errors import GnnzooError
from gnnzoo.structures.units import conversion
from gnnzoo.tables.source import Source
from gnnzoo.targets.classes import Classes, looks_like_classes
from gnnzoo.targets.kind import Kind
from gnnzoo.targets.lists import kind_of_lists, refuse_arrays_of_atoms
from gnnzoo.targets.number import Number
from gnnzoo.targets.pair import Pair
from gnnzoo.targets.potential.keys import is_energy_key
from gnnzoo.targets.source import (
    LabelColumn,
    common_unit,
    declared_units,
    masked_rows,
    unit_factors,
)
from gnnzoo.targets.target import KINDS, Target, TargetConfig


class Labels(NamedTuple):
    """A column that has been read."""

    target: Target
    values: list[Any]  # for each row; None where it has no label
    problems: dict[int, str]  # why a row cannot be used, by row
    name: str = ""  # of the column
    has_unit: bool = False  # whether the file or the user gave the unit, and not just a model
    check: bool = True  # whether labels that seem wrong are to be refused


def read_labels(source: Source, column: str, given: TargetConfig, known: Target | None) -> Labels:
    """Return the labels of `column`, in their target's unit.

    `given` is what the user says of the column, and `known` the target that a model has for it.
    """
    role = known.role if known else None
    if given.sign and not role:
        raise GnnzooError(
            f"targets.{column}.sign is for the energy, forces and stress of a potential"
        )
    if given.kind and (role or source.pairs):
        raise GnnzooError(f"targets.{column}.kind has no use for a potential or a table of pairs")
    fields = known.model_dump(exclude={"parts"}) if known else {"name": column, "classes": ()}
    fields |= given.fields_for(role)
    factors = None
    if not role:  # a potential's labels were converted together, as their check needs them all
        fields["unit"], factors = _unit_and_factors(source, column, given, known)
    check = given.check is not False
    kind, to_read = _choose_kind(LabelColumn(source, column, fields, check), given, known)
    values, problems, found = kind.read(to_read)
    if factors is not None and not kind.is_categorical:
        values = scaled(values, factors)
    if is_energy_key(column):
        masked = masked_rows(source, "energy")
        values = [None if hide else value for value, hide in zip(values, masked, strict=True)]
    target = Target.parse({**to_read.fields, **found}, f"targets.{column}")
    problems = {row: f"{column}: {text}" for row, text in problems.items()}
    has_unit = bool(role or given.unit) or factors is not None
    return Labels(target, values, problems, column, has_unit, check)


def read_test_labels(source: Source, column: str, target: Target, given: TargetConfig) -> Labels:
    """Return `column` as labels that a trained model's `target` can be scored against.

    They are converted to its unit, and a class that it does not know makes a bad row.
    """
    # Errors are measured in the original unit, where a label need not be positive.
    given = given.model_copy(update={"log": False, "classify": target.kind.is_categorical})
    labels = read_labels(source, column, given, target.model_copy(update={"minimum": None}))
    found, file = labels.target, source.table.source
    if found.level != target.level:
        raise GnnzooError(
            f"{file}: the model predicts {target.name!r} for each {target.level}, "
            f"but {column!r} has a value for each {found.level}"
        )
    if found.kind.shape != target.kind.shape:
        raise GnnzooError(
            f"{file}: the model predicts {len(target.kind.columns)} numbers as {target.name!r}, "
            f"but {column!r} has {len(found.kind.columns)}"
        )
    if target.kind.is_categorical:
        foreign = {
            row: f"{column}: the model knows only the classes {', '.join(target.classes)}"
            for row, value in enumerate(labels.values)
            if not {*(value if isinstance(value, list) else [value])} <= {None, *target.classes}
        }
        return labels._replace(target=target, problems=foreign | labels.problems)
    unit = target.unit or found.unit
    if (factor := conversion(found.unit, unit)) is None:
        raise GnnzooError(
            f"{file}: {column!r} is in {found.unit!r}, which does not convert to the model's "
            f"{unit}. State a unit that does with the setting targets.{column}.unit=UNIT; kJ/mol "
            "of atoms is kJ/mol/atom"
        )
    return labels._replace(
        target=found.model_copy(update={"types": target.types, "unit": unit}),
        values=scaled(labels.values, np.full(len(labels.values), factor)),
    )


def scaled(values: Sequence[Any], factors: np.ndarray) -> list[Any]:
    """Return each row's number, or numbers, times its factor."""
    return [
        value if value is None or factor == 1 else (np.array(value, float) * factor).tolist()
        for value, factor in zip(values, factors.tolist(), strict=True)
    ]


def _unit_and_factors(
    source: Source, column: str, given: TargetConfig, known: Target | None
) -> tuple[str, np.ndarray | None]:
    """Return the target's unit, and what converts each row to it if any row declares a unit."""
    is_energy = is_energy_key(column)
    declared = declared_units(source, column, ["energy"] if is_energy else [])
    unit, factors = known.unit if known else "", None
    if distinct := set(filter(None, declared)):
        unit = common_unit(declared, unit or ("eV" if is_energy else ""))
        if given.unit and len(distinct) == 1 and conversion(unit, given.unit) is None:
            factors = np.ones(len(declared))  # the user's name for a unit that is not known here
        else:
            factors = unit_factors(source, column, declared, given.unit or unit)
    # Of two spellings of one unit, such as eV/Å and eV/A, the model's or the file's is kept.
    is_another = given.unit and conversion(given.unit, unit) != 1
    return given.unit if given.unit and is_another else unit, factors


def _choose_kind(
    column: LabelColumn, given: TargetConfig, known: Target | None
) -> tuple[type[Kind], LabelColumn]:
    """Return the kind that is to read `column`, and the column with the fields that this sets."""
    if column.source.pairs:
        return Pair, column
    if known and known.kind.purpose == "potential":
        return type(known.kind), column
    name = given.kind or (known.kind_name if known else None)
    if name in (None, "curve", "tensor"):
        refuse_arrays_of_atoms(column)
    found = None
    if name in (None, "classes"):
        found = kind_of_lists(column, expects_atoms=bool(known and known.level == "atom"))
    name = name or found
    plain = {**column.fields, "level": "structure", "types": None, "kind_name": None}
    if name and name not in ("number", "classes", "per_atom"):
        return KINDS[name], replace(column, fields=plain | {"kind_name": name, "classes": ()})
    if "per_atom" in (name, found):
        plain["level"] = "atom"
    column = replace(column, fields=plain | {"length": None})
    classify = {"number": False, "classes": True}.get(name or "", given.classify)
    if classify is None and known and not known.classes:
        classify = False  # where a model has a number, words are mistakes and not classes
    if classify is None:
        cells = column.single_values()[0].columns[column.name]
        classify = looks_like_classes(cells, column.fields["classes"])
    return Classes if classify else Number, column
