"""What a model predicts, and how labels become numbers."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from gnnzoo.errors import GnnzooError
from gnnzoo.settings import Settings


class Target(Settings):
    """One property. With `classes` it is a classification, and its labels are those names."""

    name: str
    unit: str = ""
    level: Literal["structure", "atom"] = "structure"
    classes: tuple[str, ...] = ()
    log: bool = False  # learn log10 of the value; predictions are in the original unit
    extensive: bool = False  # proportional to the size of the cell, like a total energy

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.classes and (self.log or self.extensive):
            raise ValueError("classes cannot be logarithmic or extensive")
        if self.classes and len(set(self.classes)) < max(2, len(self.classes)):
            raise ValueError(f"needs two or more different classes, not {list(self.classes)}")
        if self.extensive and self.level == "atom":
            raise ValueError("a per-atom value cannot be extensive")
        return self

    def encode(self, labels: Sequence[Any]) -> np.ndarray:
        """Labels as float64, classes as their index; NaN where one is None or NaN."""
        if self.classes:
            return np.array([self._class_index(label) for label in labels], dtype=np.float64)
        try:
            values = np.array(labels, dtype=np.float64).reshape(len(labels))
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
        if str(label) not in self.classes:
            raise GnnzooError(f"{label!r} is no class of {self.name!r}: {list(self.classes)}")
        return self.classes.index(str(label))
