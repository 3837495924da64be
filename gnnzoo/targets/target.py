"""What a model predicts, and how labels become numbers."""

import unicodedata
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from gnnzoo.errors import GnnzooError
from gnnzoo.settings import Settings

COMPONENTS = {"forces": ("x", "y", "z"), "stress": ("xx", "yy", "zz", "yz", "xz", "xy")}


class Target(Settings):
    """One property. With `classes` it is a classification, and its labels are those names."""

    name: str
    unit: str = ""
    level: Literal["structure", "atom", "pair"] = "structure"
    classes: tuple[str, ...] = ()
    log: bool = False  # learn log10 of the value; predictions are in the original unit
    extensive: bool = False  # proportional to the size of the cell, like a total energy
    minimum: float | None = None  # no prediction is lower, as no band gap is below 0
    weight: float | None = Field(default=None, ge=0)  # of its loss; None counts as 1
    # An auxiliary target guides training and is scored, but is no part of a prediction.
    role: Literal["energy", "forces", "stress", "auxiliary"] | None = None
    types: tuple[str, ...] | None = None  # of pairs; each is scaled and scored by itself
    parts: tuple[str, ...] | None = None  # the other pair targets whose sum it is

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
        if (self.role or self.types) and (self.classes or not is_plain):
            raise ValueError("this kind of target is a plain number: no classes, log or minimum")
        if self.role in ("energy", "stress") and self.extensive != (self.role == "energy"):
            raise ValueError("a potential's energy is extensive, and its stress is not")
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one value: () for a number or a class."""
        return (len(COMPONENTS[self.role]),) if self.role in COMPONENTS else ()

    @property
    def columns(self) -> list[str]:
        """Its name, or one name for each component."""
        return [f"{self.name}_{axis}" for axis in COMPONENTS.get(self.role or "", ())] or [
            self.name
        ]

    def encode(self, labels: Sequence[Any]) -> np.ndarray:
        """Labels as float64, classes as their index; NaN where one is None or NaN."""
        if self.classes:
            return np.array([self._class_index(label) for label in labels], dtype=np.float64)
        if self.shape and not isinstance(labels, np.ndarray):
            labels = [np.full(self.shape, np.nan) if label is None else label for label in labels]
        try:
            values = np.array(labels, dtype=np.float64).reshape(len(labels), *self.shape)
        except (TypeError, ValueError) as error:
            raise GnnzooError(f"the labels of {self.name!r} must be numbers: {error}") from None
        if np.isinf(values).any():
            raise GnnzooError(f"a label of {self.name!r} is infinite")
        if self.log and (values <= 0).any():
            raise GnnzooError(f"{self.name!r} is logarithmic, but a label is zero or negative")
        return values

    def _class_index(self, label: Any) -> float:
        if label is None or label != label:
            return np.nan
        for name in (str(label), *(unicodedata.normalize(f, str(label)) for f in ("NFC", "NFD"))):
            if name in self.classes:
                return self.classes.index(name)
        raise GnnzooError(f"{label!r} is no class of {self.name!r}: {list(self.classes)}")


class TargetConfig(Settings):
    """What the user says about a column. What is left unsaid is inferred, or the parent's."""

    kind: Literal["number", "classes", "per_atom"] | None = None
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
        if kind in ("curve", "tensor"):
            raise ValueError(
                f"a {kind} is not supported; put each of its numbers into a column of its own, and "
                "give each as a --target"
            )
        return kind

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.kind, self.classify) in (("number", True), ("classes", False)):
            raise ValueError(f"kind={self.kind} contradicts classify={str(self.classify).lower()}")
        return self

    def fields_for(self, role: str | None) -> dict[str, Any]:
        """What it sets in a `Target`. A potential keeps ASE's units, whatever its labels had."""
        fields = {"log", "extensive", "minimum", "weight", *([] if role else ["unit"])}
        return self.model_dump(include=fields, exclude_none=True)


# In ASE's units and signs. The weights put typical errors of the three on a like footing.
POTENTIAL_TARGETS = {
    "energy": Target(name="energy", unit="eV", role="energy", extensive=True, weight=4),
    "forces": Target(name="forces", unit="eV/A", role="forces", level="atom", weight=1),
    "stress": Target(name="stress", unit="eV/A^3", role="stress", weight=10),
}


def pair_types(targets: Sequence[Target]) -> tuple[str, ...]:
    """The types that all pair targets share; none if there is no such target."""
    found = {target.types for target in targets if target.types}
    if len(found) > 1:
        raise GnnzooError("the pair targets of one model must have the same types")
    return found.pop() if found else ()
