"""Which rows train, validate and test."""

from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from gnnzoo.errors import GnnzooError
from gnnzoo.settings import Settings

PART_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class SplitConfig(Settings):
    validation: float = Field(default=0.1, ge=0, lt=1)
    test: float = Field(default=0.1, ge=0, lt=1)
    group: Literal["structure", "formula", "system"] = "structure"  # what stays on one side
    column: str | None = None  # a column that says train, validation or test
    folds: int | None = Field(default=None, ge=2)  # cross-validation, in place of `test`
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.column and (self.folds or self.group != "structure"):
            raise ValueError("a column decides the split alone, without folds or group")
        if self.validation + (1 / self.folds if self.folds else self.test) >= 1:
            raise ValueError("validation and test leave no rows to train on")
        return self


class Split(NamedTuple):
    """Row indices, each part ascending."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def random_splits(groups: Sequence[Hashable], config: SplitConfig) -> list[Split]:
    """One split, or one for each fold. Rows of one group always stay together."""
    numbers: dict[Hashable, int] = {}
    group_of = np.array([numbers.setdefault(group, len(numbers)) for group in groups])
    sizes = np.bincount(group_of)
    order = np.random.default_rng(config.seed).permutation(len(sizes))
    if config.folds:
        tests, rest = [], order
        for left in range(config.folds, 0, -1):
            test, rest = _take(rest, sizes, sizes[rest].sum() / left, spare=left - 1)
            tests.append(test)
    else:
        spare = 1 + (config.validation > 0)
        tests = [_take(order, sizes, config.test * len(groups), spare)[0]]

    splits = []
    for test in tests:
        rest = order[~np.isin(order, test)]
        validation, train = _take(rest, sizes, config.validation * len(groups), spare=1)
        parts = (train, validation, test)
        splits.append(Split._make(np.flatnonzero(np.isin(group_of, part)) for part in parts))
    return splits


def column_split(parts: Sequence[str]) -> Split:
    """The split that the user gave, with each row's part as a value of `PART_NAMES`."""
    return Split._make(np.flatnonzero(np.array(parts) == name) for name in Split._fields)


def _take(
    groups: np.ndarray, sizes: np.ndarray, wanted: float, spare: int
) -> tuple[np.ndarray, np.ndarray]:
    """Take groups in order while they fit in `wanted` rows, leaving at least `spare` groups."""
    if wanted == 0:
        return groups[:0], groups
    if len(groups) <= spare:
        raise GnnzooError(
            f"too few different structures or groups ({len(sizes)}) for this split; "
            "set split.validation=0 and split.test=0 to train on all of them"
        )
    taken = np.zeros(len(groups), dtype=bool)
    room, count = round(wanted), 0
    for position, size in enumerate(sizes[groups].tolist()):
        if size <= room and count < len(groups) - spare:
            taken[position], room, count = True, room - size, count + 1
    if count == 0:
        taken[sizes[groups].argmin()] = True
    return groups[taken], groups[~taken]
