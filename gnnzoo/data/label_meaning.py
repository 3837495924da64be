"""What a column's labels mean: whether a parent predicts them, and if they grow with the cell."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gnnzoo.progress import log
from gnnzoo.structures.material import Material
from gnnzoo.tables.source import Source
from gnnzoo.tables.table import normalized_name
from gnnzoo.targets.extensive import is_extensive
from gnnzoo.targets.potential.keys import is_energy_key
from gnnzoo.targets.reading import Labels, read_labels
from gnnzoo.targets.target import Target, TargetConfig


class ParentTargets(NamedTuple):
    """What the model that a run starts from predicts."""

    outputs: Sequence[Target]
    # Whether some structures' labels are near enough to its predictions to be in a target's unit.
    # None if the data lack one of its inputs.
    predicts: Callable[[Target, Sequence[Material], Sequence[Any]], bool] | None


def read_target(
    source: Source,
    column: str,
    given: TargetConfig,
    known: Target | None,
    parent: ParentTargets | None,
) -> tuple[Labels, bool]:
    """Return a column's labels, and whether the parent already predicts them.

    `known` is the column's target in a potential or a Matbench task.
    """
    if known and known.kind.purpose == "potential":
        kinds = [target.kind.name for target in parent.outputs] if parent else []
        return read_labels(source, column, given, known), known.kind.name in kinds
    inherited = _inherited_labels(source, column, given, parent) if parent else None
    labels = inherited or read_labels(source, column, given, known)
    if known or given.extensive is not None or not _grows_with_cell(source, labels):
        return labels, inherited is not None
    log.info("%s grows with the cell, so it is learned as extensive", column)
    return labels._replace(target=labels.target.model_copy(update={"extensive": True})), False


def _inherited_labels(
    source: Source, column: str, given: TargetConfig, parent: ParentTargets
) -> Labels | None:
    """Return the labels with the parent's unit and settings, if the parent predicts them.

    An equal name is not enough. The units must be equal too, or where one is not known, the
    parent's predictions must be near the labels.
    """
    old = next(
        (
            target
            for target in parent.outputs
            if normalized_name(target.name) == normalized_name(column)
        ),
        None,
    )
    # Forces and stress are inherited only by a potential, and never by a plain column.
    if old is None or (old.kind.purpose == "potential" and old.kind.shape):
        return None
    changes: dict[str, Any] = {"role": None}
    if given.log and (old.minimum or 0) <= 0:  # which has no logarithm
        changes["minimum"] = None
    labels = read_labels(source, column, given, old.model_copy(update=changes))
    new = labels.target
    if old.kind.is_categorical or new.kind.is_categorical:
        return labels if old.kind.is_categorical and new.kind.is_categorical else None
    if labels.has_unit and old.unit:
        return labels if new.unit == old.unit else None
    if (new.kind.level, new.kind.shape) != (old.kind.level, old.kind.shape):
        log.info("%s has another number of values than the parent's", column)
        return None
    if parent.predicts is None:
        return None
    if parent.predicts(old, *_sound_rows(source, labels)):
        return labels
    log.info(
        "%s is far from what the parent predicts, so it takes neither its unit nor its head; if it "
        "is in the same unit, say so with targets.%s.unit", column, column,
    )  # fmt: skip
    return None


def _grows_with_cell(source: Source, labels: Labels) -> bool:
    target = labels.target
    if target.extensive or not target.kind.may_be_extensive:
        return False
    # ASE's energy is that of the whole cell; a table's column of that name may be anything.
    is_total = is_energy_key(target.name) and source.place == "structure"
    materials, values = _sound_rows(source, labels)
    sizes = target.kind.row_numbers(target.kind.encode(values)).tolist()
    return is_extensive(materials, sizes, f"{target.name} {target.unit}", is_total)


def _sound_rows(source: Source, labels: Labels) -> tuple[list[Material], list[Any]]:
    """Return the structures that could be read and have a sound label, and those labels."""
    found = [
        (entry.material, value)
        for row, (entry, value) in enumerate(zip(source.entries, labels.values, strict=True))
        if entry.material and value is not None and row not in labels.problems
    ]
    return [material for material, _ in found], [value for _, value in found]
