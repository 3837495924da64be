"""A target: one property that a model predicts. This is where its kind is decided."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Literal, Self, TypeVar

from pydantic import field_validator, model_validator

from gnnzoo.errors import GnnzooError
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.progress import log
from gnnzoo.settings import Settings
from gnnzoo.targets.classes import Classes
from gnnzoo.targets.curve import Curve
from gnnzoo.targets.kind import Kind, Purpose
from gnnzoo.targets.number import AuxiliaryAtomNumber, Number
from gnnzoo.targets.pair import Pair, PairSum
from gnnzoo.targets.potential.kinds import Energy, Forces, Stress
from gnnzoo.targets.record import Scaling, TargetRecord
from gnnzoo.targets.tensor import SymmetricTensor

# The kinds that the setting `targets.NAME.kind` can name. A new one is added here.
KINDS: dict[str, type[Kind]] = {
    kind.name: kind for kind in (Number, Classes, Curve, SymmetricTensor)
}
POTENTIAL_KINDS: dict[str, type[Kind]] = {kind.name: kind for kind in (Energy, Forces, Stress)}

KindType = TypeVar("KindType", bound=type[Kind])


def register_kind(kind: KindType) -> KindType:
    """Make a subclass of `Kind` available as `targets.NAME.kind=<its name>`.

    Args:
        kind: The class. Its `name` is stored in model files, which open only once it is registered.

    Returns:
        `kind`, so that this can be used as a decorator.
    """
    taken = KINDS.get(kind.name)
    if kind.name == "per_atom" or (taken and taken.__module__ != kind.__module__):
        raise GnnzooError(f"there is a kind of target named {kind.name!r} already")
    KINDS[kind.name] = kind
    _kind_of.cache_clear()
    return kind


class Target(TargetRecord):
    """One property that a model predicts.

    Args:
        name: The name of its labels, and of its column in predictions.
        unit: The unit of labels and predictions.
        level: What a value belongs to: a "structure", an "atom" or a "pair" of atoms.
        classes: The names that a label can take, which make it a classification.
        log: Learn log10 of the value. Predictions are in the original unit.
        extensive: The value is proportional to the size of the cell, like a total energy.
        minimum: No prediction is lower than this.
        weight: The weight of its loss among the targets'. None counts as 1.
        role: "energy", "forces" or "stress" in a potential. An "auxiliary" target guides training
            and is scored, but is no part of a prediction.
        types: The types of pairs, each of which is scaled and scored by itself.
        parts: The names of the other pair targets whose sum it is.
        kind_name: "curve", "tensor", or the name of a kind that a plug-in has registered.
        length: The number of a curve's values.
    """

    @property
    def kind(self) -> Kind:
        """How this target is read, scaled, scored and written."""
        return _kind_of(self)

    @model_validator(mode="after")
    def _has_known_kind(self) -> Self:
        if self.kind_name is not None and self.kind_name not in KINDS:
            raise ValueError(
                f"the kind {self.kind_name!r} is unknown; import the plug-in that registers it"
            )
        if self.kind_name is not None:
            KINDS[self.kind_name](self).check()
        return self


@lru_cache(maxsize=4096)  # not kept on the target, whose `model_copy` would carry it along
def _kind_of(target: Target) -> Kind:
    if target.kind_name:
        return KINDS[target.kind_name](target)
    if target.role in POTENTIAL_KINDS:
        return POTENTIAL_KINDS[target.role](target)
    if target.level == "pair":
        return PairSum(target) if target.parts else Pair(target)
    if (target.role, target.level) == ("auxiliary", "atom"):
        return AuxiliaryAtomNumber(target)
    return Classes(target) if target.classes else Number(target)


class TargetConfig(Settings):
    """What the user says about a column. What is left unsaid is inferred, or the parent's."""

    kind: str | None = None  # per_atom, or the name of a registered kind
    unit: str | None = None  # of the labels
    sign: Literal[1, -1] | None = None  # -1 for gradients as forces, or a stress with VASP's sign
    check: bool | None = None  # false takes labels that seem wrong as they are
    log: bool | None = None
    extensive: bool | None = None
    classify: bool | None = None
    minimum: float | None = None
    weight: float | None = None
    key: str | None = None  # of a potential's target: its --target, such as energy=E_pbe

    @field_validator("kind", mode="before")
    @classmethod
    def _is_supported(cls, kind: Any) -> Any:
        if kind is None or kind in ("per_atom", *KINDS):
            return kind
        raise ValueError(f"it must be one of {', '.join(map(repr, [*KINDS, 'per_atom']))}")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.kind, self.classify) in (("number", True), ("classes", False)):
            raise ValueError(f"kind={self.kind} contradicts classify={str(self.classify).lower()}")
        return self

    def applied_to(self, target: Target) -> Target:
        """Return `target` with what is said here. An auxiliary target takes no settings."""
        if not target.kind.is_output:
            return target
        fields = target.model_dump() | self.fields_for(target.role)
        return Target.parse(fields, f"targets.{target.name}")

    def fields_for(self, role: str | None) -> dict[str, Any]:
        """Return what it sets in a `Target` with that role. A potential keeps ASE's units."""
        fields = {"log", "extensive", "minimum", "weight", *([] if role else ["unit"])}
        return self.model_dump(include=fields, exclude_none=True)


# In ASE's units and signs. The weights put typical errors of the three on a like footing.
POTENTIAL_TARGETS = {
    "energy": Target(name="energy", unit="eV", role="energy", extensive=True, weight=4),
    "forces": Target(name="forces", unit="eV/A", role="forces", level="atom", weight=1),
    "stress": Target(name="stress", unit="eV/A^3", role="stress", weight=10),
}


# The graph settings of a config that is made for a purpose, before its targets are known.
PURPOSE_SETTINGS = {kind.purpose: kind.graph_settings for kind in (Number, Energy, Pair)}


def outputs_of(targets: Iterable[Target]) -> list[Target]:
    """Return the targets that a prediction consists of."""
    return [target for target in targets if target.kind.is_output]


def purpose_of(targets: Iterable[Target]) -> Purpose:
    """Return what a model of these targets is for: "potential", "pairs" or "properties"."""
    return next((t.kind.purpose for t in targets if t.kind.purpose != "properties"), "properties")


def graph_settings(targets: Iterable[Target]) -> dict[str, Any]:
    """Return the values of `GraphSpec` that these targets need, such as `{"fold": False}`."""
    return {key: value for t in targets for key, value in t.kind.graph_settings.items()}


def pair_types(targets: Sequence[Target]) -> tuple[str, ...]:
    """Return the types that all pair targets share; none if there is no such target."""
    found = {target.types for target in targets if target.types}
    if len(found) > 1:
        raise GnnzooError("the pair targets of one model must have the same types")
    return found.pop() if found else ()


def with_learned_types(targets: Sequence[Target], scalings: Sequence[Scaling]) -> list[Target]:
    """Return the targets with "" in the place of each type of pair that has no training label."""
    types = pair_types(targets)
    learned = [s for t, s in zip(targets, scalings, strict=True) if t.types and t.kind.is_output]
    known = tuple(name if all(name in s.groups for s in learned) else "" for name in types)
    if lost := sorted(set(types) - {"", *known}):
        log.warning("No training row has the type %s, so the model lacks it", ", ".join(lost))
    return [t.model_copy(update={"types": known}) if t.types else t for t in targets]


def check_together(targets: Sequence[Target], graph: GraphSpec) -> None:
    """Raise a ValueError unless one model on such graphs can predict all of these targets."""
    if any(target.role in POTENTIAL_KINDS for target in targets):
        if [target.role for target in targets].count("energy") != 1:
            raise ValueError("forces and stress are derivatives of one energy, which is missing")
        if not graph.differentiable:
            raise ValueError('a potential needs a config made with purpose="potential"')
    pair_types(targets)
    for target in targets:
        if graph.composition and target.kind.turns_with_structure:
            raise ValueError(f"{target.name!r} turns with its crystal, but this model sees no axes")
        for key, value in target.kind.graph_settings.items():
            if getattr(graph, key) != value:
                raise ValueError(
                    f"{target.kind.name} targets need graph.{key}={str(value).lower()}"
                )
    if {"atom", "pair"} <= {target.level for target in outputs_of(targets)}:
        raise ValueError("one model cannot predict for both atoms and pairs")
