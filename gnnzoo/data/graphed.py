"""Structures together with their graphs. Free of torch, so that worker processes can make them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gnnzoo.data.cache import cached_graphs
from gnnzoo.data.pairs import pair_fields, with_pairs
from gnnzoo.errors import StructureError
from gnnzoo.graph.building import build_graphs
from gnnzoo.graph.fields import Packed
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.structures.disorder import Ordering, orderings
from gnnzoo.structures.material import NOT_WHOLE_ATOMS, Material


@dataclass(frozen=True)
class GraphedStructures:
    """A row is one of the user's structures. It has one graph for each of its orderings."""

    materials: Sequence[Material]  # [rows]
    graph_rows: np.ndarray  # [graphs]: the row of each graph, ascending
    graph_sites: Sequence[np.ndarray]  # [graphs][atoms]: the site that each atom stems from
    packed: Packed

    @classmethod
    def of(
        cls,
        materials: Iterable[Material],
        spec: GraphSpec,
        cache: bool = False,
        workers: int = 1,
        pair_types: Sequence[str] = (),
    ) -> Self:
        """The graphs of materials as they were read, whose pairs and orderings it finds."""
        paired = [with_pairs(material, pair_types) for material in materials]
        return cls.build(paired, list(map(orderings, paired)), spec, cache, workers, pair_types)

    @classmethod
    def build(
        cls,
        materials: Sequence[Material],
        orderings: Sequence[Sequence[Ordering]],
        spec: GraphSpec,
        cache: bool = False,
        workers: int = 1,
        pair_types: Sequence[str] = (),
    ) -> Self:
        """With `pair_types`, each material must come from `with_pairs`."""
        if spec.differentiable and any(material.occupancies is not None for material in materials):
            raise StructureError(NOT_WHOLE_ATOMS)
        graphs = [ordering for row in orderings for ordering in row]
        rows = np.repeat(np.arange(len(materials)), [len(row) for row in orderings])
        build = cached_graphs if cache else build_graphs
        packed = build([graph.geometry for graph in graphs], spec, workers)
        packed["row_weight"] = (1 / np.bincount(rows)[rows]).astype(np.float32)
        packed["cell_size"] = np.array([m.atom_count for m in materials], np.float64)[rows]
        if spec.differentiable:
            packed["cell_volume"] = np.array([graph.geometry.volume for graph in graphs])
        if pair_types:
            packed |= pair_fields(materials, pair_types)
        return cls(materials, rows, [graph.sites for graph in graphs], packed)
