"""One structure's graph, both as it lies in space and as the model gets it."""

from dataclasses import dataclass, replace
from functools import cached_property
from string import ascii_lowercase
from typing import Self

import numpy as np

from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import StructureError
from gnnzoo.graph.building import build_graphs
from gnnzoo.graph.fields import Packed
from gnnzoo.graph.neighbors import Edges
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.structures.geometry import Geometry

MAX_ATOMS = 1000
MAX_EDGES = 200_000
NEAR = 1.2  # times an atom's shortest edge: its first shell, even if that is distorted


@dataclass(frozen=True)
class CellGraph:
    """A structure's graph twice: every edge of its cell, and the graph that the model gets."""

    geometry: Geometry
    spec: GraphSpec
    edges: Edges  # of the whole cell
    fades: np.ndarray  # [edges]; all 1 unless the graph is soft
    packed: Packed  # what the model gets: folded, if the spec says so

    @classmethod
    def build(cls, geometry: Geometry, spec: GraphSpec) -> Self:
        """Return the graphs of a geometry, unless it is too large to draw."""
        if len(geometry) > MAX_ATOMS:
            raise StructureError(f"it has {len(geometry):,} atoms; a picture takes {MAX_ATOMS:,}")
        plain = {"fold": False, "vectors": True, "triplets": False, "bonds": False, "angles": 0}
        whole = build_graphs([geometry], spec.model_copy(update=plain))
        if (count := len(whole["edge_length"])) > MAX_EDGES:
            raise StructureError(f"its graph has {count:,} edges; a picture takes {MAX_EDGES:,}")
        senders, receivers = whole["edge_index"]
        edges = Edges(senders, receivers, whole["edge_length"], whole["edge_vector"])
        fades = whole.get("edge_fade", np.ones(count))
        return cls(_near_its_cell(geometry), spec, edges, fades, build_graphs([geometry], spec))

    @property
    def classes(self) -> np.ndarray:
        """[atoms]: atoms that fold together share a number."""
        return self.packed["atom_class"]

    @property
    def folds_atoms(self) -> bool:
        """Whether any two atoms fold together."""
        return len(self.packed["z"]) < len(self.geometry)

    @cached_property
    def is_real(self) -> np.ndarray:
        """[edges]: false for the padding of an imported CGCNN, which lies nowhere in space."""
        return np.linalg.norm(self.edges.vectors, axis=1) > 0

    @cached_property
    def is_image(self) -> np.ndarray:
        """[edges]: whether the sender is a periodic image."""
        positions, edges = self.geometry.positions, self.edges
        shifts = positions[edges.receivers] + edges.vectors - positions[edges.senders]
        return np.linalg.norm(shifts, axis=1) > 0.05

    @cached_property
    def is_near(self) -> np.ndarray:
        """[edges]: whether it is in the first shell of either of its ends."""
        edges, shortest = self.edges, np.full(len(self.geometry), np.inf)
        np.minimum.at(shortest, edges.receivers, edges.lengths)
        limits = NEAR * np.maximum(shortest[edges.senders], shortest[edges.receivers])
        return self.is_real & (edges.lengths <= limits)

    def name(self, atom: int) -> str:
        """Return an atom's label: "O (c)" with its class if atoms fold, or else "O (atom 4)"."""
        symbol = SYMBOLS[self.geometry.numbers[atom]]
        if self.folds_atoms:
            return f"{symbol} ({class_letters(self.classes[atom])})"
        return f"{symbol} (atom {atom})"

    def typical_atoms(self, most: int) -> list[int]:
        """Return one atom of each of the `most` largest classes, with elements taking turns."""
        firsts = np.unique(self.classes, return_index=True)[1]
        firsts = firsts[np.argsort(-self.packed["atom_weight"], kind="stable")]
        numbers = self.geometry.numbers[firsts]
        turns = [np.count_nonzero(numbers[:k] == number) for k, number in enumerate(numbers)]
        return sorted(firsts[np.argsort(turns, kind="stable")[:most]].tolist())


def class_letters(index: int) -> str:
    """Return a class's label: a to z, then aa. Capitals would be taken for elements."""
    rest, last = divmod(int(index), len(ascii_lowercase))
    return (class_letters(rest - 1) if rest else "") + ascii_lowercase[last]


def _near_its_cell(geometry: Geometry) -> Geometry:
    """Return the geometry with atoms far outside moved in. Wrapping all would tear molecules."""
    basis = geometry.cell * np.array(geometry.periodic)[:, None]
    fractional = geometry.positions @ np.linalg.pinv(basis)
    cells = np.where(np.abs(fractional - 0.5) > 1, np.floor(fractional), 0)
    return replace(geometry, positions=geometry.positions - cells @ basis)
