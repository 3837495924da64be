"""Which rows train, validate and test, and how a test row is kept from being a training row's copy.

This file has the settings and the random draw. `assignment` splits a user's data set with them.
`duplicates` groups the rows that must stay together, with `fingerprints` and `trajectories`.
`learned` recognises the rows that a model was trained on.
"""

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
    """The `split.*` settings. `validation` and `test` are shares of all rows."""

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
    """The indices of the rows in each part, ascending."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def random_splits(
    groups: Sequence[Hashable], config: SplitConfig, learned: np.ndarray | None = None
) -> list[Split]:
    """Return one split, or one for each fold of a cross-validation. A group is never parted.

    `learned` marks the rows that a parent has learned, whose groups always train. At least half of
    the other rows train too, since only they teach anything new. If no group is then left for
    validation or for the test, that part is empty.
    """
    numbers: dict[Hashable, int] = {}
    group_of = np.array([numbers.setdefault(group, len(numbers)) for group in groups])
    sizes = np.bincount(group_of)
    order = np.random.default_rng(config.seed).permutation(len(sizes))
    is_old = np.isin(order, () if learned is None else group_of[learned])
    old, order = order[is_old], order[~is_old]
    rows, to_train = float(len(groups)), 1
    if len(old):
        held_out = config.validation + (1 / config.folds if config.folds else config.test)
        rows, to_train = min(rows, sizes[order].sum() / 2 / (held_out or 1)), 0
        if len(order) < (config.folds or 0):
            raise GnnzooError(
                f"the parent has learned all but {len(order)} of the different structures, which "
                f"are too few to test on in {config.folds} folds; leave split.folds unset"
            )

    def take(among: np.ndarray, wanted: float, spare: int) -> tuple[np.ndarray, np.ndarray]:
        if len(old) and len(among) <= spare:  # with one new group, the test set gets it first
            return (among, among[:0]) if wanted else (among[:0], among)
        return _take(among, sizes, wanted, spare)

    if config.folds:
        tests, rest = [], order
        for left in range(config.folds, 0, -1):
            test, rest = take(rest, sizes[rest].sum() / left, spare=left - 1)
            tests.append(test)
    else:
        tests = [take(order, config.test * rows, to_train + (config.validation > 0))[0]]

    splits = []
    for test in tests:
        validation, train = take(order[~np.isin(order, test)], config.validation * rows, to_train)
        parts = (np.concatenate([old, train]), validation, test)
        splits.append(Split._make(np.flatnonzero(np.isin(group_of, part)) for part in parts))
    return splits


def column_split(parts: Sequence[str], learned: np.ndarray) -> Split:
    """Return the split that `parts` names, except that rows `learned` by a parent train."""
    names = np.where(learned, "train", parts)
    return Split._make(np.flatnonzero(names == name) for name in Split._fields)


def _take(
    groups: np.ndarray, sizes: np.ndarray, wanted: float, spare: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first groups that fit in `wanted` rows, and the others: at least `spare`."""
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
