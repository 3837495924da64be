"""A symmetric 3 by 3 tensor of a structure, such as its dielectric tensor.

A label is kept as six numbers in Voigt order, in the Cartesian axes of its structure. It has two
parts that do not mix when it turns: the isotropic one, a third of the trace, and the traceless one.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gnnzoo.errors import GnnzooError
from gnnzoo.formats.ase_atoms import FROM_VOIGT
from gnnzoo.structures.material import Material
from gnnzoo.structures.symmetry import symmetrised
from gnnzoo.tables.cells import is_missing
from gnnzoo.targets.arrays import read_arrays, shape_text
from gnnzoo.targets.kind import Cells, Kind
from gnnzoo.targets.record import Scaling
from gnnzoo.targets.source import ColumnLabels, LabelColumn

if TYPE_CHECKING:
    import pandas as pd

COMPONENTS = ("xx", "yy", "zz", "yz", "xz", "xy")
IDENTITY = np.array([1.0, 1, 1, 0, 0, 0])
MANDEL = np.sqrt(2 - IDENTITY)  # with these factors, six numbers have their tensor's norm
NOISE = 0.05  # of a tensor's size: a smaller breach of its symmetry is taken as numerical error
ANISOTROPIC = 0.02  # the least share of a label's norm in its traceless part that counts
FRAME_SAMPLE = 200  # rows whose crystal's symmetry is compared with their label's
MISFITS_OF_ANOTHER_FRAME = 0.1  # their share among the anisotropic labels


class SymmetricTensor(Kind):
    """It turns with its structure, and has that structure's symmetry."""

    name = "tensor"
    graph_settings = {"dyads": True}
    turns_with_structure = True
    isotropic_value = IDENTITY
    baseline_name = "the isotropic tensor with the median training trace"
    score_note = (
        "The isotropic part is a third of the trace. The traceless error is the mean Frobenius "
        "norm of the rest, and its ratio is to the error of an isotropic guess."
    )

    def check(self) -> None:
        if self.target.log or self.target.minimum is not None:
            raise ValueError(
                "a tensor has no log or minimum, since its components change sign as it turns"
            )
        if self.level.has_many:
            raise ValueError(f"a tensor for each {self.level.name} is not supported")

    @property
    def components(self) -> tuple[str, ...]:
        return COMPONENTS

    @property
    def may_be_extensive(self) -> bool:
        return True

    @property
    def description(self) -> list[str]:
        return ["a symmetric 3 by 3 tensor in the structure's axes", *super().description]

    @classmethod
    def read(cls, column: LabelColumn) -> ColumnLabels:
        arrays, problems = read_arrays(column.source.table.columns[column.name])
        _refuse_unsupported(column, arrays)
        usual_size = np.median([np.abs(array).max() for array in arrays.values()] or 0)
        values: list[Any] = [None] * len(column.source.entries)
        for row, array in arrays.items():
            try:
                values[row] = _as_six(array, usual_size if column.check else np.inf)
            except GnnzooError as error:
                problems[row] = str(error)
                if array.size == 9:
                    problems[row] += f"; targets.{column.name}.check=false takes their mean"
        if column.check:
            _check_frame(column, values)
        return ColumnLabels(values, problems, {"length": None})

    def encode(self, labels: Sequence[Any]) -> np.ndarray:
        """Return labels of 3 by 3, nine or six numbers as [labels, 6]."""
        try:
            sixes = [None if is_missing(x) else _as_six(np.asarray(x, np.float64)) for x in labels]
        except (GnnzooError, TypeError, ValueError) as error:
            raise GnnzooError(f"a label of {self.target.name!r} is no tensor: {error}") from None
        return super().encode(sixes)

    def as_matrix(self, labels: Sequence[Any]) -> np.ndarray:
        """Return the principal values, which a turned copy of a structure shares."""
        return np.linalg.eigvalsh(self.value(self.encode(labels)))

    def _sum_of_squares(self, values: np.ndarray) -> float:
        return super()._sum_of_squares(values * MANDEL)

    def fit_scaling(
        self, labels: Mapping[Any, np.ndarray], materials: Sequence[Material]
    ) -> Scaling:
        """Return an isotropic shift, and scales under which a rotation keeps the outputs' norm."""
        values = self.learned_values(labels[self.target], materials)
        shift = float(np.nanmean(isotropic(values)))
        scale = float(np.sqrt(np.nanmean(norms(values - shift * IDENTITY) ** 2) / 3)) or 1.0
        return tensor_scaling(shift, scale)

    def mean_of_orderings(
        self, values: Sequence[np.ndarray], sites: Sequence[np.ndarray], material: Material
    ) -> np.ndarray:
        """Return the mean, with the symmetry that a disordered crystal has on average.

        Eight orderings of a cubic alloy are not cubic, even together. An interval moves along.
        """
        mean = super().mean_of_orderings(values, sites, material)
        if material.occupancies is None or not np.isfinite(mean).all():
            return mean
        symmetric = _voigt(symmetrised(mean[FROM_VOIGT, 0], material))
        return mean + (symmetric - mean[:, 0])[:, None]

    def best_constant(self, labels: np.ndarray) -> np.ndarray:
        return np.broadcast_to(np.nanmean(isotropic(labels)) * IDENTITY, labels.shape)

    def score(
        self,
        labels: np.ndarray,
        values: np.ndarray,
        bounds: Sequence[np.ndarray] = (),
        materials: Sequence[Material] = (),
    ) -> dict[str, Any]:
        """Return the scores of the six components, and three that no choice of axes changes."""
        scores = super().score(labels, values, bounds, materials)
        if not scores["count"]:
            return scores
        known = ~np.isnan(labels + values).any(axis=1)
        labels, errors = labels[known], (values - labels)[known]
        error, of_guess = (float(norms(traceless(x)).mean()) for x in (errors, labels))
        is_anisotropic = of_guess > 1e-6 * norms(labels).mean()
        return scores | {
            "isotropic_mae": float(np.abs(isotropic(errors)).mean()),
            "traceless_error": error,
            "traceless_ratio": error / of_guess if is_anisotropic else None,
        }

    def baseline_scores(self, train: "pd.DataFrame", scored: "pd.DataFrame") -> dict[str, Any]:
        labels = _by_structure(scored, "label")
        guess = np.median(isotropic(_by_structure(train, "label"))) * IDENTITY
        errors = guess - labels
        return {
            "mae": np.abs(errors).mean(),
            "isotropic_mae": np.abs(isotropic(errors)).mean(),
            "traceless_error": norms(traceless(errors)).mean(),
        }

    def parity_panels(self, values: "pd.DataFrame") -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Return the two parts apart: together, the zeros off the diagonal would set the scale."""
        labels, predicted = (_by_structure(values, name) for name in ("label", "predicted"))
        return {
            "A third of the trace": (isotropic(labels), isotropic(predicted)),
            "Traceless components": (traceless(labels).ravel(), traceless(predicted).ravel()),
        }

    def value(self, predicted: np.ndarray) -> np.ndarray:
        """Return the tensor as 3 by 3."""
        return predicted[..., FROM_VOIGT]

    def cells(self, predicted: np.ndarray) -> Cells:
        return self.split(predicted)


def isotropic(tensors: np.ndarray) -> np.ndarray:
    """Return a third of the trace of tensors [..., 6]."""
    return tensors[..., :3].mean(axis=-1)


def traceless(tensors: np.ndarray) -> np.ndarray:
    """Return tensors [..., 6] less their isotropic part."""
    return tensors - isotropic(tensors)[..., None] * IDENTITY


def norms(tensors: np.ndarray) -> np.ndarray:
    """Return the Frobenius norm of tensors [..., 6]."""
    return np.linalg.norm(tensors * MANDEL, axis=-1)


def tensor_scaling(shift: float, scale: float) -> Scaling:
    """Return the scaling under which outputs are Mandel's components of (T - shift I) / scale."""
    pairs = zip((shift * IDENTITY).tolist(), (scale / MANDEL).tolist(), strict=True)
    return Scaling(shift=shift, scale=scale, groups=dict(zip(COMPONENTS, pairs, strict=True)))


def _voigt(matrix: np.ndarray) -> np.ndarray:
    """Return the six components of a 3 by 3 matrix's symmetric part."""
    return np.bincount(FROM_VOIGT.ravel(), matrix.ravel()) / (2 - IDENTITY)


def _as_six(values: np.ndarray, usual_size: float = 0) -> np.ndarray:
    """Return a label in Voigt order. One far below the `usual_size` may be mostly noise."""
    if values.shape == (6,):
        return values
    if values.shape not in ((9,), (3, 3)):
        raise GnnzooError(
            f"it has {shape_text(values.shape) or 1} numbers, and not 3 by 3 or six in Voigt order"
        )
    matrix = values.reshape(3, 3)
    breaches = np.abs(matrix - matrix.T) / 2
    if breaches.max() > NOISE * max(np.abs(matrix).max(), NOISE * usual_size):
        i, j = np.unravel_index(breaches.argmax(), (3, 3))
        a, b = "xyz"[i], "xyz"[j]
        raise GnnzooError(
            f"it is not symmetric: {a}{b} is {matrix[i, j]:.4g}, and {b}{a} is {matrix[j, i]:.4g}"
        )
    return _voigt(matrix)


def _by_structure(values: "pd.DataFrame", column: str) -> np.ndarray:
    """Return a column of a `from_columns` table as [structures, 6]."""
    # Each component lists the same structures in the same order.
    order = values["component"].to_numpy().argsort(kind="stable")
    return values[column].to_numpy()[order].reshape(6, -1).T


def _refuse_unsupported(column: LabelColumn, arrays: Mapping[int, np.ndarray]) -> None:
    """Raise if the labels are tensors of another shape, or belong to bare formulas."""
    where = f"{column.source.table.source}: {column.name!r}"
    for shape, _ in Counter(array.shape for array in arrays.values()).most_common(1):
        if shape not in ((3, 3), (9,), (6,)):
            found = "single numbers" if shape == (1,) else f"{shape_text(shape)} numbers"
            raise GnnzooError(
                f"{where} holds {found}, and only a symmetric 3 by 3 tensor is supported. Learn "
                "numbers that do not depend on the axes instead, such as a modulus"
            )
    if any(entry.material and entry.material.is_formula for entry in column.source.entries):
        raise GnnzooError(
            f"{where} is a tensor, which turns with its crystal, but a formula has no axes. Give "
            "structures, or learn a third of the trace as a number"
        )


def _check_frame(column: LabelColumn, values: Sequence[np.ndarray | None]) -> None:
    """Raise if many labels lack their crystal's symmetry, as they do in other axes than its own."""
    anisotropic = [
        (entry.id, entry.material, label)
        for entry, label in zip(column.source.entries, values, strict=True)
        if entry.material
        and label is not None
        and norms(traceless(label)) > ANISOTROPIC * norms(label)
    ]
    sample = anisotropic[:: len(anisotropic) // FRAME_SAMPLE + 1]
    misfits = []
    for name, material, label in sample:
        allowed = _voigt(symmetrised(label[FROM_VOIGT], material))
        if norms(label - allowed) > 0.3 * norms(traceless(label)):
            misfits.append(name)
    if len(misfits) > max(2, MISFITS_OF_ANOTHER_FRAME * len(sample)):
        raise GnnzooError(
            f"{column.source.table.source}: {column.name!r} lacks its crystal's symmetry in "
            f"{len(misfits)} of {len(sample)} anisotropic rows that were tried, such as "
            f"{misfits[0]}. So the tensors seem to be in other axes than the structures. A CIF "
            "stores no axes: give the cells that the tensors were computed for, as POSCAR or "
            f"extended XYZ. Or take the labels as they are with targets.{column.name}.check=false"
        )
