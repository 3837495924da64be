"""Split a user's data set as the settings ask, and report the copies that it holds."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.splits import Split, SplitConfig, column_split, random_splits
from gnnzoo.data.splits.duplicates import formula_key, near_copy_groups, structure_groups
from gnnzoo.data.splits.fingerprints import tightening_for
from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import option
from gnnzoo.progress import counted, log

MAX_DRAWS = 20  # of a random split, until one trains on every common element
COMMON_ELEMENT_ROWS = 3  # an element in so many rows counts as common


class Assignment(NamedTuple):
    """Where each row of a data set goes, and what a run's metrics say about that."""

    split: Split  # of the model that is kept
    cv_folds: list[Split]  # empty without cross-validation
    duplicates: list[list[str]]  # the ids of each structure that stands in several rows
    on_both_sides: list[dict[str, list[str]]]  # those that the split parts, with their ids by part
    learned_by_parent: int  # rows


def split_rows(
    data: LabelledData,
    config: SplitConfig,
    workers: int = 1,
    learned: np.ndarray | None = None,
    parent_name: str = "the parent",
) -> Assignment:
    """Return the split of a data set: the user's own, or a random one that keeps groups together.

    `learned` marks the rows that the parent model has learned. They only train.
    """
    if learned is None:
        learned = np.zeros(len(data.ids), dtype=bool)
    cv_folds = []
    if data.parts is not None:
        split = column_split(data.parts, learned)
        wanted = set(data.parts)
    else:
        groups = row_groups(data, config, workers)
        if config.folds:
            cv_folds = random_splits(groups, config, learned)
            # The model that is kept learns from the test rows too.
            config = config.model_copy(update={"folds": None, "test": 0.0})
        split = _split_with_all_elements(data, groups, config, learned)
        wanted = {name for name in ("validation", "test") if getattr(config, name)}
    duplicates, on_both_sides = _report_copies(data, split, workers)
    if learned.any():
        _report_learned(parent_name, learned, split, wanted)
    return Assignment(split, cv_folds, duplicates, on_both_sides, int(learned.sum()))


def row_groups(data: LabelledData, config: SplitConfig, workers: int = 1) -> Sequence[Hashable]:
    """Return a key for each row. A random split keeps the rows of one key together."""
    if config.group != "system" and _sees_only_formulas(data):
        return [material.reduced_formula for material in data.materials]
    if config.group == "formula":
        return [formula_key(material) for material in data.materials]
    if config.group == "system":
        return [tuple(material.composition) for material in data.materials]
    return near_copy_groups(data.materials, config, workers, tightening_for(data.labels)).tolist()


def _sees_only_formulas(data: LabelledData) -> bool:
    return data.by_formula or any(material.is_formula for material in data.materials)


def _split_with_all_elements(
    data: LabelledData, groups: Sequence[Hashable], config: SplitConfig, learned: np.ndarray
) -> Split:
    """Return the first random split that trains on each common element, or else the very first.

    A model refuses an element that it never saw, and one group may hold all of an element's rows.
    """
    if config.group == "structure":
        present = np.zeros((len(groups), len(SYMBOLS)), dtype=bool)
        for row, material in enumerate(data.materials):
            present[row, material.sites.numbers] = True
        present = present[:, present.sum(axis=0) >= COMMON_ELEMENT_ROWS]
        for draw in range(MAX_DRAWS):
            seeded = config.model_copy(update={"seed": config.seed + (draw << 32)})
            (split,) = random_splits(groups, seeded, learned)
            if present[split.train].any(axis=0).all():
                return split
    return random_splits(groups, config, learned)[0]


def _report_copies(
    data: LabelledData, split: Split, workers: int
) -> tuple[list[list[str]], list[dict[str, list[str]]]]:
    """Log and return the structures in several rows, and those on both sides of the split."""
    if _sees_only_formulas(data):
        noun, formulas = "formula", [material.reduced_formula for material in data.materials]
        copies = np.unique(formulas, return_inverse=True)[1]
    else:
        noun, copies = "structure", structure_groups(data.materials, workers)
    counts = Counter(copies.tolist())
    sides: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    equal_rows: dict[tuple, list[str]] = defaultdict(list)  # by structure and further inputs
    for name, rows in split._asdict().items():
        for row in rows:
            if counts[copies[row]] > 1:
                sides[copies[row]][name].append(data.ids[row])
                values = (each.value_of(data.materials[row]) for each in data.inputs)
                equal_rows[copies[row], *values].append(data.ids[row])
    duplicates = [ids for ids in equal_rows.values() if len(ids) > 1]
    leaked = [dict(ids) for ids in sides.values() if len(ids) > 1]
    if leaked:
        example = " and ".join(f"{ids[0]} ({name})" for name, ids in leaked[0].items())
        log.warning(
            "Both sides of the split hold %s, which flatters the scores: the first is %s. "
            "metrics.json lists them all", counted(len(leaked), noun), example,
        )  # fmt: skip
    elif duplicates:
        repeated = counted(len(duplicates), noun)
        log.info("There are duplicate rows of %s; the split keeps each on one side", repeated)
    return duplicates, leaked


def _report_learned(
    parent: str, learned: np.ndarray, split: Split, wanted: Collection[str]
) -> None:
    log.info(
        "%s has learned %d of these %d rows, so they only train; %d others validate and %d test",
        parent, learned.sum(), len(learned), len(split.validation), len(split.test),
    )  # fmt: skip
    for part, lost in {"validation": "intervals", "test": "test scores"}.items():
        if part in wanted and not len(getattr(split, part)):
            log.warning(
                "Too few rows are new to %s to leave any for %s, so the model gets no %s. Add "
                "rows that it has not learned, or train without %s",
                parent, part, lost, option("parent", "--from"),
            )  # fmt: skip
