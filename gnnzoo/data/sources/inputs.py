"""Choose the further inputs of a source, and move their values from its table to its materials."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gnnzoo.data.inputs import (
    INPUT_OPTION,
    FurtherInput,
    InputConfig,
    InputKind,
    choose_input,
    table_values,
    with_values,
)
from gnnzoo.errors import GnnzooError, StructureError, prefixed, unknown
from gnnzoo.structures.material import Entry
from gnnzoo.tables.source import Source
from gnnzoo.tables.table import normalized_name


def choose_inputs(
    source: Source, asked: Mapping[str, InputConfig], inherited: Sequence[FurtherInput] = ()
) -> tuple[Source, tuple[FurtherInput, ...]]:
    """Return the inputs to train with, and the source with their values in its materials.

    They are those that were asked for, or else those of a parent that the source has. One that the
    parent has too keeps the parent's name, kind and unit.
    """
    stored = _stored_names(source)
    names = list(asked) or [x.name for x in inherited if normalized_name(x.name) in stored]
    of_parent = {normalized_name(each.name): each for each in inherited}
    settings: dict[str, InputConfig] = {}
    for name in names:
        given, key = asked.get(name, InputConfig()), normalized_name(name)
        if key not in stored:
            raise GnnzooError(f"{source.table.source}: {unknown('input', name, stored.values())}")
        if old := of_parent.get(key):
            given = InputConfig(kind=given.kind or old.kind, unit=given.unit or old.unit or None)
            settings[old.name] = given
        else:
            settings[source.table.find(name) if source.table.has(name) else stored[key]] = given
    source = with_table_values(source, {name: given.kind for name, given in settings.items()})
    materials = [entry.material for entry in source.entries if entry.material]
    if not materials:
        return source, ()  # the rows' own problems say more
    with prefixed(source.table.source):
        return source, tuple(choose_input(name, materials, x) for name, x in settings.items())


def match_inputs(
    source: Source, inputs: Sequence[FurtherInput], given: Mapping[str, Any]
) -> Source:
    """Return the source with the values of a trained model's `inputs` in its materials.

    `given` holds values for all rows, which must agree with any that the source has.
    """
    stored = _stored_names(source)
    for each in inputs:
        if each.name not in given and normalized_name(each.name) not in stored:
            raise GnnzooError(
                f"{source.table.source}: the model needs the input {each.name}; add a column of "
                f"that name, or give one value for all rows with {INPUT_OPTION}"
            )
    kinds: dict[str, InputKind | None] = {each.name: each.kind for each in inputs}
    if given:
        for entry in with_table_values(source, kinds).entries:
            with prefixed(source.table.source):
                _check_agreement(entry, [each for each in inputs if each.name in given], given)
    return with_table_values(source, kinds, given)


def _check_agreement(
    entry: Entry, inputs: Sequence[FurtherInput], given: Mapping[str, Any]
) -> None:
    """Raise a GnnzooError if a row has a value of its own, and it is not the `given` one."""
    if entry.material is None:
        return
    for each in inputs:
        with suppress(StructureError):  # it has no value of its own
            value = each.value_of(entry.material)
            if value != each.value_of(with_values(entry.material, given)):
                raise GnnzooError(
                    f"the label of {entry.id} is for {each.name}={value}, "
                    f"so leave {each.name} out of {INPUT_OPTION}"
                )


def entry_with_values(entry: Entry, values: Mapping[str, Any]) -> Entry:
    """Return the entry with `values` among its material's properties."""
    return replace(entry, material=with_values(entry.material, values)) if entry.material else entry


def _stored_names(source: Source) -> dict[str, str]:
    """Return the names of the columns and of the structures' properties, by their normal form."""
    names = dict.fromkeys(k for e in source.entries if e.material for k in e.material.properties)
    return {normalized_name(str(name)): str(name) for name in (*names, *source.table.columns)}


def with_table_values(
    source: Source, kinds: Mapping[str, InputKind | None], given: Mapping[str, Any] = {}
) -> Source:
    """Return the source with the inputs' columns in its materials, and no longer in its table."""
    if not kinds:
        return source
    table = source.table
    rows = table_values(table, {name: kind for name, kind in kinds.items() if name not in given})
    pairs = zip(source.entries, rows, strict=True)
    entries = [entry_with_values(entry, {**values, **given}) for entry, values in pairs]
    used = {table.find(name) for name in kinds if table.has(name)}
    used |= {f"{name}{ending}" for name in used for ending in ("_unit", "_units")}
    columns = {name: cells for name, cells in table.columns.items() if name not in used}
    return replace(source, entries=entries, table=replace(table, columns=columns))
