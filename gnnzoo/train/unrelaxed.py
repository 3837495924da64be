"""`train.unrelaxed`: distort structures under their relaxed labels, so a model takes rough cells.

A cell from a prototype has the wrong volume, the wrong axes and displaced atoms. Each pass over the
data gives half of the structures another volume, and a few a strain and displacements as well.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from gnnzoo.data.dataset import StructureDataset
from gnnzoo.data.graphed import GraphedStructures
from gnnzoo.data.store import GraphStore
from gnnzoo.graph.building import build_graphs
from gnnzoo.graph.fields import FIELDS
from gnnzoo.structures.geometry import Geometry

SCALE_SPREADS = (0.0, 0.0, 0.06, 0.16)  # of the lengths' logarithm; each is as likely
LARGEST_SCALE = 0.42  # of that logarithm: an iodide in an oxide's cell
STRAIN = 0.03  # the spread of each axis's
DISPLACEMENTS = (0.01, 0.1)  # A; the range of a coordinate's spread
# A strained cell needs a new graph, which may not fold, so large cells are drawn less often.
STRAINED_SHARE, STRAINED_ATOMS = 0.14, 16
STRAINED_IN_CALIBRATION = 0.4  # more, as the intervals must hold for each kind of distortion
ERROR_SIZE_WEIGHT = 0.03  # small, so that the predictions themselves lose nothing


class Distortion(NamedTuple):
    """How far to take each of some structures from its relaxed geometry."""

    scale: np.ndarray  # the factor on all lengths
    strain: np.ndarray  # the standard deviation of each axis's strain
    displacement: np.ndarray  # the standard deviation of each coordinate, in A

    @classmethod
    def draw(cls, strained_share: np.ndarray, rng: np.random.Generator) -> Self:
        """Return a random distortion for each structure, given its chance of being strained."""
        count = len(strained_share)
        logarithms = rng.normal(0, rng.choice(SCALE_SPREADS, count))
        is_strained = rng.random(count) < strained_share
        is_displaced = is_strained & (rng.random(count) < 0.5)
        return cls(
            np.exp(logarithms.clip(-LARGEST_SCALE, LARGEST_SCALE)),
            np.where(is_strained, STRAIN * rng.uniform(0, 1.5, count), 0),
            np.where(is_displaced, rng.uniform(*DISPLACEMENTS, count), 0),
        )

    def apply(self, index: int, geometry: Geometry, rng: np.random.Generator) -> Geometry:
        """Return `geometry` scaled, strained along its axes and rattled, by entry `index`."""
        axes = np.linalg.qr(geometry.cell.T).Q
        strains = np.exp(rng.normal(0, self.strain[index], 3))
        stretch = self.scale[index] * (axes * strains) @ axes.T
        positions = rng.normal(geometry.positions @ stretch, self.displacement[index])
        return replace(geometry, positions=positions, cell=geometry.cell @ stretch)


def distorted_copy(dataset: StructureDataset) -> StructureDataset:
    """Return the dataset's structures, each distorted once, to calibrate intervals on.

    Several copies of a structure would share most of their error, and flatter the calibration.
    """
    rows, rng = dataset.row_indices, np.random.default_rng(0)
    materials = [dataset.structures.materials[row] for row in rows]
    drawn = Distortion.draw(np.full(len(rows), STRAINED_IN_CALIBRATION), rng)
    # The elements of a mixed site must stay in one place.
    drawn.displacement[[material.occupancies is not None for material in materials]] = 0
    moved = [replace(m, sites=drawn.apply(i, m.sites, rng)) for i, m in enumerate(materials)]
    numbers = [target for target in dataset.labels if target.kind.has_interval]
    labels = {
        target: [values[row] if target in numbers else None for row in rows]
        for target, values in dataset.labels.items()
    }
    return StructureDataset(
        moved, dataset.graph, labels, inputs=dataset.inputs, cache=False, workers=dataset.workers
    )


def distorted_batch(
    structures: GraphedStructures, store: GraphStore, graphs: np.ndarray, rng: np.random.Generator
) -> dict[str, Any]:
    """Return a training batch of these graphs, in another order, with most of them distorted."""
    atoms = store.packed["cell_atom_counts"][graphs]
    drawn = Distortion.draw(STRAINED_SHARE * np.minimum(1, STRAINED_ATOMS / atoms), rng)
    is_rebuilt = drawn.strain > 0
    # An atom's nearest neighbours stay the same at any scale, but those within a radius do not.
    if store.origin.graph.neighbors is None:
        is_rebuilt |= drawn.scale != 1
    parts = []
    if not is_rebuilt.all():
        parts.append(_scaled(store.batch(graphs[~is_rebuilt]), drawn.scale[~is_rebuilt]))
    if is_rebuilt.any():
        geometries = [
            drawn.apply(i, structures.geometries[graphs[i]], rng)
            for i in np.flatnonzero(is_rebuilt).tolist()
        ]
        new = GraphStore(build_graphs(geometries, store.origin.graph), store.origin, store.device)
        parts.append(store.batch(graphs[is_rebuilt]) | new.batch(np.arange(len(new))))
    return _joined(*parts) if len(parts) > 1 else parts[0]


def error_size_loss(hidden: Tensor, errors: Tensor, shares: Tensor) -> Tensor:
    """Return a loss that makes a head's `hidden` features [rows, width] tell its errors' size.

    A network that has learned to overlook distortions would otherwise keep no trace of them, and
    its intervals could not widen. The probe is fixed, so the model gains no weights.
    """
    sizes = errors.abs().mean(dim=1)
    logarithms = (sizes + 0.2 * sizes.dot(shares) + 1e-6).log()
    first = hidden[:, :8]
    probe = (first[:, ::2].sum(dim=1) - first[:, 1::2].sum(dim=1)) / 4
    return ERROR_SIZE_WEIGHT * (probe - logarithms + logarithms.dot(shares)).square().dot(shares)


def _scaled(batch: dict[str, Any], scales: np.ndarray) -> dict[str, Any]:
    lengths = batch["edge_length"]
    factors = lengths.new_tensor(scales)[batch["batch"][batch["edge_index"][1]]]
    batch["edge_length"] = lengths * factors
    if "edge_vector" in batch:
        batch["edge_vector"] = batch["edge_vector"] * factors[:, None]
    return batch


def _joined(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    counts = {"atom": len(first["z"]), "edge": len(first["edge_length"])}
    joined = {"origin": first["origin"] + second["origin"]}
    for name in first.keys() & FIELDS.keys():
        field, values = FIELDS[name], second[name]
        if name == "batch":
            values = values + len(first["origin"])
        elif field.points_to:
            values = values + counts[field.points_to]
        joined[name] = torch.cat([first[name], values], field.axis)
    return joined
