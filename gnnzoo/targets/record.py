"""What a model file and a run's folder store about a target. Its JSON is part of their formats."""

from typing import Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from gnnzoo.settings import Settings


class TargetRecord(Settings):
    """The fields of a `Target`. Only `gnnzoo.targets` and the heads tell its kind from them."""

    name: str
    unit: str = ""
    level: Literal["structure", "atom", "pair"] = "structure"
    classes: tuple[str, ...] = ()
    log: bool = False  # learn log10 of the value; predictions are in the original unit
    extensive: bool = False  # proportional to the size of the cell, like a total energy
    minimum: float | None = None  # no prediction is lower, as no band gap is below 0
    weight: float | None = Field(default=None, ge=0)  # of its loss; None counts as 1
    role: Literal["energy", "forces", "stress", "auxiliary"] | None = None
    types: tuple[str, ...] | None = None  # of pairs; each is scaled and scored by itself
    parts: tuple[str, ...] | None = None  # the other pair targets whose sum it is
    kind_name: str | None = None  # of a kind that the fields above do not imply
    length: int | None = Field(default=None, ge=1, le=100_000)  # where that kind leaves it open

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leave out `kind_name` and `length` where unused, so that older releases read the file."""
        return {
            key: value
            for key, value in serialize(self).items()
            if value is not None or key not in ("kind_name", "length")
        }

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        is_plain = not self.log and self.minimum is None
        if self.classes and (self.extensive or not is_plain):
            raise ValueError("classes cannot be logarithmic or extensive, or have a minimum")
        if self.classes and len(set(self.classes)) < max(2, len(self.classes)):
            raise ValueError(f"needs two or more different classes, not {list(self.classes)}")
        if self.extensive and self.level != "structure":
            raise ValueError(f"a per-{self.level} value cannot be extensive")
        if self.minimum is not None and self.log and self.minimum <= 0:
            raise ValueError("a logarithmic target is positive, so its minimum must be too")
        if (self.level == "pair") != bool(self.types):
            raise ValueError("a pair target, and no other, has types")
        is_gate = self.role == "auxiliary" and self.level == "structure" and len(self.classes) == 2
        if (self.role or self.types) and not is_gate and (self.classes or not is_plain):
            raise ValueError("this kind of target is a plain number: no classes, log or minimum")
        if self.role in ("energy", "stress") and self.extensive != (self.role == "energy"):
            raise ValueError("a potential's energy is extensive, and its stress is not")
        return self


class Scaling(Settings):
    """The network learns (value - shift) / scale, after any per-atom division and logarithm."""

    shift: float = 0.0
    scale: float = Field(default=1.0, gt=0)
    # A shift and scale for each type of pair, each element, or each component of a curve or tensor.
    # An energy's shifts are its reference energies.
    groups: dict[str, tuple[float, float]] = {}
