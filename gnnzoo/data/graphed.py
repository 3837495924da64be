"""The one way from materials to graphs. Free of torch, so that worker processes can take it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from gnnzoo.data.cache import cached_graphs
from gnnzoo.data.pairs import pair_fields, with_pairs
from gnnzoo.errors import StructureError
from gnnzoo.graph.building import build_graphs
from gnnzoo.graph.fields import FIELDS, Packed
from gnnzoo.graph.plugin_fields import read_fields, with_fields
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.structures.disorder import Ordering, orderings
from gnnzoo.structures.geometry import Geometry
from gnnzoo.structures.material import NOT_WHOLE_ATOMS, Material

NEEDS_STRUCTURE = (
    "it is only a formula, and this model needs a structure, such as a CIF or a POSCAR; "
    "trees, roost and crabnet learn from formulas"
)


@dataclass(frozen=True)
class GraphedStructures:
    """Materials with their graphs. A row is one material, and has a graph for each ordering."""

    materials: Sequence[Material]  # [rows], with their pairs; formulas for a composition's graph
    graph_rows: np.ndarray  # [graphs]: the row of each graph, ascending
    graph_sites: Sequence[np.ndarray]  # [graphs][atoms]: the site that each atom stems from
    geometries: Sequence[Geometry]  # [graphs]: what each graph was built from
    packed: Packed
    # Where rows share graphs: the different structures alone, and which of them each row is.
    distinct: "GraphedStructures | None" = None
    distinct_row: np.ndarray | None = None


def make_graphs(
    materials: Iterable[Material],
    spec: GraphSpec,
    pair_types: Sequence[str] = (),
    cache: bool = False,
    workers: int = 1,
    share: bool = False,
) -> GraphedStructures:
    """Return the graphs of materials as they were read.

    Args:
        materials: At least one. A disordered one gets a graph for each of its orderings.
        spec: Which atoms are joined, and which fields the graphs hold.
        pair_types: The types of a pair target. A molecule that lists no pairs gets all of these.
        cache: Whether to look the graphs up in the cache, and keep them there.
        workers: The most processes to build with.
        share: Whether to build and store the graphs of equal structures only once, as for rows
            that differ in a further input.

    Raises:
        StructureError: If one of the materials cannot have such a graph.
    """
    if spec.composition:
        paired = [material.as_formula() for material in materials]
    else:
        paired = [with_pairs(material, pair_types) for material in materials]
    if share and not pair_types:
        firsts, which = distinct_rows(paired, spec.fields)
        if len(firsts) < len(paired):
            distinct = make_graphs([paired[row] for row in firsts], spec, (), cache, workers)
            return _repeated(distinct, which, paired)
    by_row = [graph_geometries(material, spec) for material in paired]
    rows = np.repeat(np.arange(len(paired)), [len(row) for row in by_row])
    geometries = [ordering.geometry for row in by_row for ordering in row]
    packed = (cached_graphs if cache else build_graphs)(geometries, spec, workers)
    packed["row_weight"] = (1 / np.bincount(rows)[rows]).astype(np.float32)
    packed["cell_size"] = np.array([material.atom_count for material in paired], np.float64)[rows]
    if spec.differentiable:
        packed["cell_volume"] = np.array([geometry.volume for geometry in geometries])
    if pair_types and not spec.composition:
        packed |= pair_fields(paired, pair_types)
    sites = [ordering.sites for row in by_row for ordering in row]
    return GraphedStructures(paired, rows, sites, geometries, packed)


def distinct_rows(
    materials: Sequence[Material], fields: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of each different structure, and for each row which of those it is."""
    numbers: dict[tuple[bytes, float], int] = {}
    keys = ((structure_bytes(material, fields), material.charge) for material in materials)
    which = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    return np.unique(which, return_index=True)[1], which


def structure_bytes(material: Material, fields: Sequence[str]) -> bytes:
    """Return all that a model sees of a structure, with the plug-in `fields`, for hashing."""
    arrays = [] if material.occupancies is None else [material.occupancies]
    arrays += [*(material.pairs or ()), *read_fields(material, fields).values()]
    return b"".join([material.sites.to_bytes(), *(array.tobytes() for array in arrays)])


def _repeated(
    distinct: GraphedStructures, which: np.ndarray, materials: Sequence[Material]
) -> GraphedStructures:
    """Return the graphs of `materials`, whose structures are the rows `which` of `distinct`."""
    own = np.bincount(distinct.graph_rows)
    counts = own[which]
    rows = np.repeat(np.arange(len(which)), counts)
    stored = np.arange(len(rows)) + ((own.cumsum() - own)[which] - (counts.cumsum() - counts))[rows]
    of_graphs = {
        name: values[stored]
        for name, values in distinct.packed.items()
        if name.endswith("_counts") or FIELDS[name].item == "graph"
    }
    return GraphedStructures(
        materials,
        rows,
        [distinct.graph_sites[index] for index in stored],
        [distinct.geometries[index] for index in stored],
        distinct.packed | of_graphs | {"stored_graph": stored},
        distinct,
        which,
    )


def graph_geometries(material: Material, spec: GraphSpec) -> list[Ordering]:
    """Return what a material's graphs are built from: its orderings, with any plug-in fields.

    It builds no graph, so it is a cheap way to learn if a material can be used.

    Raises:
        StructureError: If it cannot be ordered, or lacks coordinates or the data for a field.
    """
    if spec.composition:
        formula = material.as_formula().sites
        return [Ordering(formula, np.arange(len(formula)))]
    if material.is_formula:
        raise StructureError(NEEDS_STRUCTURE, material.formula)
    if spec.differentiable and material.occupancies is not None:
        raise StructureError(NOT_WHOLE_ATOMS, material.formula)
    if not spec.fields:
        return orderings(material)
    values = read_fields(material, spec.fields)
    return [
        Ordering(with_fields(geometry, values, sites), sites)
        for geometry, sites in orderings(material)
    ]
