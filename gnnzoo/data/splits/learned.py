"""The labelled rows that a model has learned, in a few bytes each, and how they are recognised.

A row was learned if its structure was, with a label of the same property. The labels tell that too:
those of one property rank structures alike under any name, unit or logarithm.
"""

import base64
import math
import zlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from pydantic import Field

from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.splits.fingerprints import (
    NEAR,
    WAVES,
    Fingerprints,
    are_near,
    fingerprints,
    formula_fingerprints,
    search_points,
    tightening_for,
)
from gnnzoo.errors import GnnzooError
from gnnzoo.settings import Settings
from gnnzoo.targets.kind import atom_counts
from gnnzoo.targets.target import Target, outputs_of

if TYPE_CHECKING:
    from gnnzoo.data.dataset import StructureDataset

# The stored form.
BINS = 64  # a label is kept as its bin between so many quantiles
RARE = 3  # the rows of a formula that has no more than this are told apart by coarse shapes
COARSE, FINE = 8, 0.25  # mA: the steps of those shapes, and of all others
OFFSET = 352  # makes every mean positive

# Recognition.
CANDIDATES = 6  # the nearest learned rows that are compared with a row
CROWDED_ROWS = 32  # a formula with more rows than this, or than a twentieth of all, is crowded
ROUNDING = 0.3  # mA, by which a file's digits may change a shape
SAME_PROPERTY = 0.9  # concordance; bulk and shear moduli have 0.6, and a gap and is_metal 1
OTHER_PROPERTY = 0.7  # below it, a shared name is a coincidence
MIN_ROWS_TO_COMPARE = 20  # with fewer shared rows, a shared name is believed


class _Rows(NamedTuple):
    formulas: np.ndarray  # [rows]
    shapes: np.ndarray  # [rows, 9]
    bins: np.ndarray  # [targets, rows]: 0 for no label, else 1 + the index of its quantile


class LearnedRows(Settings):
    """The training rows of one run.

    `packed` is base64 of zlib of a table of little-endian uint32, with its rows sorted by formula
    hash. It is laid out by column, and within a column by byte. The columns are the step from the
    previous row's hash; for each wave the mean plus `OFFSET`, the maximum less the mean, and the
    mean less the minimum; and each target's bin.
    """

    count: int = Field(ge=1, le=10**8)
    quantiles: dict[str, tuple[float, ...]]  # by target: the least label of each bin
    packed: str = Field(repr=False)
    of_formulas: bool = False  # whether the model saw only each row's formula

    @classmethod
    def of(cls, prints: Fingerprints, labels: Mapping[str, np.ndarray]) -> Self:
        """Pack rows, given one number (or NaN) for each of them under each target's name."""
        quantiles = {name: _quantiles(values) for name, values in labels.items()}
        bins = [_bins(values, quantiles[name]) for name, values in labels.items()]
        steps = np.rint((prints.shapes + OFFSET) / _steps(prints.formulas)).astype(np.int64)
        means, highs, lows = steps.reshape(-1, len(WAVES), 3).T
        columns = np.stack([means, highs - means, means - lows], axis=1).reshape(-1, len(steps))
        table = np.vstack([prints.formulas, columns, *bins])
        table = table[:, np.lexsort(table[::-1])]
        table[0] = np.diff(table[0], prepend=0)
        byte_rows = table.astype("<u4", order="C").view(np.uint8).reshape(len(table), -1, 4).mT
        # A block of its own gives each byte of each column the Huffman code that suits it.
        packer, blocks = zlib.compressobj(9, strategy=zlib.Z_RLE), []
        for byte_row in byte_rows.reshape(-1, len(steps)):
            blocks += [packer.compress(byte_row.tobytes()), packer.flush(zlib.Z_BLOCK)]
        packed = b"".join([*blocks, packer.flush()])
        return cls(
            count=len(steps),
            quantiles={name: tuple(values.tolist()) for name, values in quantiles.items()},
            packed=base64.b64encode(packed).decode(),
        )

    def unpacked(self) -> _Rows:
        """Return the formulas, shapes and bins that `packed` holds."""
        first_bin = 1 + 3 * len(WAVES)
        shape = (first_bin + len(self.quantiles), 4, self.count)
        try:
            raw = zlib.decompressobj().decompress(
                base64.b64decode(self.packed), math.prod(shape) + 1
            )
            byte_rows = np.frombuffer(raw, np.uint8).reshape(shape)
        except (ValueError, zlib.error):
            raise GnnzooError("the model's record of the rows that it learned is damaged") from None
        table = np.ascontiguousarray(byte_rows.mT).view("<u4")[..., 0].astype(np.int64)
        formulas = np.cumsum(table[0])
        means, above, below = table[1:first_bin].reshape(len(WAVES), 3, -1).swapaxes(0, 1)
        steps = np.stack([means, means + above, means - below], axis=1).reshape(-1, self.count)
        shapes = steps.T * _steps(formulas) - OFFSET
        return _Rows(formulas, shapes, table[first_bin:].clip(max=BINS))


def remember(
    earlier: Sequence[LearnedRows], train_set: "StructureDataset"
) -> tuple[LearnedRows, ...]:
    """Return the ancestors' records `earlier`, followed by that of the training set."""
    rows, sizes = train_set.row_indices, atom_counts(train_set.structures.materials)
    numbers = {
        target.name: (target.kind.row_numbers(labels) / (sizes if target.extensive else 1))[rows]
        for target, labels in train_set.labels.items()
        if target.kind.is_output
    }
    record = LearnedRows.of(train_set.fingerprints().select(rows), numbers)
    record = record.model_copy(update={"of_formulas": train_set.graph.composition})
    return tuple(earlier) if record in earlier else (*earlier, record)


def seen_labels(
    records: Sequence[LearnedRows],
    data: LabelledData,
    workers: int = 1,
    *,
    relabelled: bool = False,
) -> dict[Target, np.ndarray]:
    """Return, for each target, whether each row's label of it was learned. [rows] of bool

    A near-copy counts if it has the label that was learned, or with `relabelled`, any label.
    """
    targets = outputs_of(data.labels)
    seen = {target: np.zeros(len(data.ids), dtype=bool) for target in targets}
    if not records:
        return seen
    numbers = {
        target: target.kind.row_numbers(
            target.kind.encode_rows(data.labels[target], data.materials)
        )
        for target in targets
    }
    materials, sizes = data.materials, atom_counts(data.materials)
    prints = {
        of_formulas: formula_fingerprints(materials)
        if of_formulas
        else fingerprints(materials, workers)
        for of_formulas in {record.of_formulas for record in records}
    }
    for record in records:
        learned = record.unpacked()
        matches = _near_copies(learned, prints[record.of_formulas], tightening_for(targets))
        for (name, quantiles), bins in zip(record.quantiles.items(), learned.bins, strict=True):
            for target, values in numbers.items():
                labelled = (bins[matches.learned_rows] > 0) & ~np.isnan(values[matches.rows])
                rows, learned_rows, is_copy = (field[labelled] for field in matches)
                theirs = _Column(name, np.array(quantiles), bins[learned_rows], record.count)
                # Either side may have been given for the cell or for an atom.
                forms = [values[rows]]
                if not target.kind.is_categorical:
                    forms.append((values / sizes)[rows])
                if not len(rows):
                    continue
                same_label = np.any([theirs.holds(form) for form in forms], axis=0)
                pairs = _pairs_to_compare(theirs, target, rows, is_copy, same_label)
                if _same_property(theirs, target, forms, pairs):
                    seen[target][rows[is_copy | same_label | relabelled]] = True
    return seen


class _Matches(NamedTuple):
    rows: np.ndarray
    learned_rows: np.ndarray  # the learned row that each row is near
    is_copy: np.ndarray  # whether the two are the same, as far as the record tells


def _near_copies(learned: _Rows, prints: Fingerprints, allowed: float) -> _Matches:
    """Return pairs of a row and a learned near-copy of it. Each row's nearest comes first."""
    from scipy.spatial import KDTree  # slow to import, and predicting does not need it

    tree = KDTree(search_points(learned.formulas, learned.shapes))
    points = search_points(prints.formulas, prints.shapes)
    found = tree.query(points, CANDIDATES, p=np.inf, distance_upper_bound=6 * NEAR)[1]
    rows, ranks = np.nonzero(found < tree.n)
    learned_rows = found[rows, ranks]

    # Among many like rows, such as frames at one temperature, a new one is near some by chance.
    # So a copy must be much nearer to a learned row than that is to the other learned rows.
    crowded = _repeats(learned.formulas)[learned_rows] > np.clip(tree.n / 20, RARE, CROWDED_ROWS)
    matched, which = np.unique(learned_rows[crowded], return_inverse=True)
    distinct = KDTree(np.unique(tree.data, axis=0))
    spacings = distinct.query(tree.data[matched], [1 + RARE], p=np.inf, eps=0.5)[0][which, 0]
    tightening = np.ones(len(learned_rows))
    tightening[crowded] = (spacings / (4 * NEAR)).clip(max=1) ** 2
    differences = learned.shapes[learned_rows] - prints.shapes[rows]
    is_copy = (np.abs(differences) <= _steps(learned.formulas)[learned_rows] / 2 + ROUNDING).all(
        axis=1
    )
    near = is_copy | are_near(differences, prints.stretches[rows], allowed * tightening)
    return _Matches(rows[near], learned_rows[near], is_copy[near])


class _Column(NamedTuple):
    """The labels of one target that some of a record's rows were learned with."""

    name: str
    quantiles: np.ndarray
    bins: np.ndarray
    record_rows: int

    def holds(self, values: np.ndarray) -> np.ndarray:
        """Return whether each value lies in its row's bin."""
        low = self.quantiles.take(self.bins - 1, mode="clip")
        # Few labels, or few different ones, were kept exactly.
        has_all = self.record_rows <= BINS or len(self.quantiles) < BINS // 4
        high = low if has_all else self.quantiles.take(self.bins, mode="clip")
        # For rounding. It follows the smaller gaps, as labels may lie in clusters far apart.
        gaps = np.diff(self.quantiles)
        slack = np.quantile(gaps, 0.25) / 10 if len(gaps) else 1e-3 * np.abs(low)
        return (low - slack <= values) & (values <= high + slack)


def _pairs_to_compare(
    theirs: _Column, target: Target, rows: np.ndarray, is_copy: np.ndarray, same_label: np.ndarray
) -> np.ndarray:
    """Return one match for each of `rows`: a copy with the row's label, or else the nearest.

    A structure may have been learned with several labels, as of repeated measurements. If the row's
    is not found among them, the row cannot overrule an equal name, and is left out.
    """
    agrees = is_copy & same_label
    order = np.lexsort((~agrees, rows))  # stable, so the nearest stays first
    pairs = order[np.unique(rows[order], return_index=True)[1]]
    if theirs.name.casefold() != target.name.casefold():
        return pairs
    labels_of_copies = np.unique(np.column_stack([rows, theirs.bins])[is_copy], axis=0)
    has_several = np.bincount(labels_of_copies[:, 0], minlength=rows.max() + 1) > 1
    return pairs[agrees[pairs] | ~has_several[rows[pairs]]]


def _same_property(
    theirs: _Column, target: Target, forms: Sequence[np.ndarray], pairs: np.ndarray
) -> bool:
    """Return whether the target is the property that was learned as `theirs`.

    `forms` are its labels as given and per atom. `pairs` selects the matches that are compared.
    """
    same_name = theirs.name.casefold() == target.name.casefold()
    # One number for a whole array, or for a potential's frame, is too rough to overrule a name.
    is_rough = target.kind.purpose == "potential" or not target.kind.is_single
    if same_name and (is_rough or len(pairs) < MIN_ROWS_TO_COMPARE):
        return True
    bins, columns = theirs.bins[pairs], [form[pairs] for form in forms]
    if target.kind.is_categorical:  # their order follows from their names, and means nothing
        classes = np.unique(columns[0], return_inverse=True)[1]
        columns = [(np.bincount(classes, bins) / np.bincount(classes))[classes]]
    elif any(theirs.holds(form)[pairs].mean() >= SAME_PROPERTY for form in forms):
        return True  # equal values tell even for a single row
    limit = OTHER_PROPERTY if same_name else SAME_PROPERTY
    return any(_concordance(bins, _bins(x, _quantiles(x))) >= limit for x in columns)


def _concordance(first: np.ndarray, second: np.ndarray) -> float:
    """Return |gamma| of Goodman and Kruskal between two rankings; 0 where chance explains it.

    Among the pairs of rows that tie in neither, gamma is the share that both put in the same order,
    less the share that they put in opposite orders.
    """
    table = np.zeros((BINS + 1, BINS + 1))
    np.add.at(table, (first, second), 1)
    signs = np.sign(np.subtract.outer(np.arange(BINS + 1), np.arange(BINS + 1)))
    net, untied = ((table * (s @ table @ s.T)).sum() / 2 for s in (signs, np.abs(signs)))
    spreads = [1 - ((table.sum(axis) / len(first)) ** 3).sum() for axis in (0, 1)]
    by_chance = np.sqrt(len(first) ** 3 / 9 * max(spreads[0] * spreads[1], 0))
    return abs(net) / untied if untied and abs(net) > 3 * by_chance else 0.0


def _steps(formulas: np.ndarray) -> np.ndarray:
    return np.where(_repeats(formulas) <= RARE, COARSE, FINE)[:, None]


def _repeats(formulas: np.ndarray) -> np.ndarray:
    _, which, counts = np.unique(formulas, return_inverse=True, return_counts=True)
    return counts[which]


def _quantiles(values: np.ndarray) -> np.ndarray:
    """Return all different values if they are few, and otherwise `BINS` quantiles."""
    known = values[~np.isnan(values)]
    different = np.unique(known)
    if len(different) <= BINS:
        return different
    return np.unique(np.quantile(known, np.linspace(0, 1, BINS), method="lower"))


def _bins(values: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), 0, np.searchsorted(quantiles, values, side="right"))
