"""Build the packed graphs of geometries, in chunks."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from gnnzoo.graph.attributes import Triplets, angle_summary, dyads, fade, spherical_harmonics
from gnnzoo.graph.bonds import bond_fields
from gnnzoo.graph.fields import FIELDS, Packed, join
from gnnzoo.graph.folding import fold, group_means
from gnnzoo.graph.neighbors import (
    Edges,
    find_edges,
    find_soft_edges,
    nearest_shares,
    shortest_first,
)
from gnnzoo.graph.plugin_fields import joined_fields
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.parallel import map_in_order
from gnnzoo.progress import progress_bar
from gnnzoo.structures.geometry import Geometry, Stoichiometry

CHUNK_ATOMS = 1024  # enough to hide NumPy's overhead, few enough to stay in the CPU's cache


def build_graphs(geometries: Sequence[Geometry], spec: GraphSpec, workers: int = 1) -> Packed:
    """Return the packed graphs of these geometries, in memory."""
    if len(geometries) == 1:  # as at every step of dynamics, where overhead counts
        return _build_chunk(spec, geometries)
    return join(build_chunks(geometries, spec, workers))


def build_chunks(geometries: Sequence[Geometry], spec: GraphSpec, workers: int) -> Iterator[Packed]:
    """Yield the packed graphs of consecutive geometries, a few dozen at a time."""
    chunks = list(atom_chunks(geometries))
    workers = min(workers, len(chunks) // 32)  # starting a process costs as much as many chunks
    with progress_bar("Building graphs", len(geometries), show=len(chunks) > 8) as advance:
        for part in map_in_order(partial(_build_chunk, spec), chunks, workers):
            yield part
            advance(len(part["atom_counts"]))


def atom_chunks(geometries: Sequence[Geometry]) -> Iterator[Sequence[Geometry]]:
    """Yield consecutive geometries that hold about `CHUNK_ATOMS` atoms together."""
    start = atoms = 0
    for stop, geometry in enumerate(geometries, 1):
        atoms += len(geometry)
        if atoms >= CHUNK_ATOMS or stop == len(geometries):
            yield geometries[start:stop]
            start, atoms = stop, 0


def _build_chunk(spec: GraphSpec, geometries: Sequence[Geometry]) -> Packed:
    sizes = [len(geometry) for geometry in geometries]
    if spec.composition:
        return _packed(_composition_fields(geometries), sizes)
    edges, fades = _edges_and_fades(geometries, spec)
    of_atoms, of_structures = joined_fields(geometries) if spec.fields else ({}, {})
    if spec.fold:
        fields, kept = _folded_fields(geometries, edges, fades, spec, of_atoms.values())
        of_atoms = {name: values[kept] for name, values in of_atoms.items()}
    else:
        fields = _whole_fields(geometries, edges, fades, spec)
    return _packed(fields, sizes) | of_atoms | of_structures


def _packed(fields: Packed, sizes: Sequence[int]) -> Packed:
    """Split one graph of structures of these `sizes`: count each one's items, and renumber them."""
    owners = {"cell_atom": np.arange(len(sizes)).repeat(sizes)}
    owners["atom"] = np.empty_like(fields["z"])
    owners["atom"][fields["atom_class"]] = owners["cell_atom"]
    owners["edge"] = owners["atom"][fields["edge_index"][1]]
    for name in [name for name in fields if FIELDS[name].points_to == "edge"]:
        owners[FIELDS[name].item] = owners["edge"][fields[name][1]]
    counts = {item: np.bincount(owner, minlength=len(sizes)) for item, owner in owners.items()}
    for name, values in fields.items():
        if target := FIELDS[name].points_to:
            starts = counts[target].cumsum() - counts[target]
            fields[name] = (values - starts[owners[FIELDS[name].item]]).astype(np.int32, order="C")
    return fields | {f"{item}_counts": count for item, count in counts.items()}


def _composition_fields(formulas: Sequence[Geometry]) -> Packed:
    """Return the fields of complete graphs, with a node for each element of each formula."""
    shares = [formula.fractions for formula in formulas if isinstance(formula, Stoichiometry)]
    assert len(shares) == len(formulas), "`make_graphs` turns structures into their formulas"
    fractions, sizes = np.concatenate(shares, dtype=np.float32), np.array(list(map(len, shares)))
    degrees, firsts = sizes.repeat(sizes), (sizes.cumsum() - sizes).repeat(sizes)
    receivers = np.arange(len(fractions)).repeat(degrees)
    senders = np.arange(len(receivers)) + (firsts - (degrees.cumsum() - degrees))[receivers]
    return {
        "z": np.concatenate([formula.numbers for formula in formulas]),
        "atom_weight": fractions,
        "atom_class": np.arange(len(fractions)),
        "edge_index": np.stack([senders, receivers]),
        "edge_weight": fractions[senders],
    }


def _edges_and_fades(geometries: Sequence[Geometry], spec: GraphSpec) -> tuple[Edges, np.ndarray]:
    if spec.soft:
        edges, radii = find_soft_edges(geometries, spec)
        return edges, fade(edges.lengths / radii)
    edges = find_edges(geometries, spec)
    return edges, np.ones(len(edges.lengths), np.float32)


def _attributes(edges: Edges, fades: np.ndarray, spec: GraphSpec) -> np.ndarray:
    """Return each edge's length, then any fade and angles. [edges, columns]"""
    angle_columns = 1 + 2 * spec.angles if spec.angles else 0
    attributes = np.empty((len(fades), 1 + spec.soft + angle_columns), np.float32)
    attributes[:, 0] = edges.lengths
    if spec.soft:
        attributes[:, 1] = fades
    if spec.angles:
        attributes[:, 2], attributes[:, 3:] = angle_summary(edges, fades, spec.angles)
    return attributes


def _attribute_fields(attributes: np.ndarray, spec: GraphSpec) -> Packed:
    fields = {"edge_length": attributes[:, 0]}
    if spec.soft:
        fields["edge_fade"] = attributes[:, 1]
    if spec.angles:
        fields["edge_angles"] = attributes[:, 2:]
    return {name: np.ascontiguousarray(values, np.float32) for name, values in fields.items()}


def _folded_fields(
    geometries: Sequence[Geometry],
    edges: Edges,
    fades: np.ndarray,
    spec: GraphSpec,
    atom_values: Iterable[np.ndarray],
) -> tuple[Packed, np.ndarray]:
    """Return the fields of the folded graph, and which atoms it kept."""
    attributes = _attributes(edges, fades, spec)
    triplets = Triplets.of(edges) if spec.triplets else None
    folded = fold(geometries, edges, attributes, fades, spec.harmonics, triplets, atom_values)
    fields = {
        "z": np.concatenate([geometry.numbers for geometry in geometries])[folded.kept],
        "atom_weight": folded.class_sizes.astype(np.float32),
        "atom_class": folded.atom_class,
        "edge_index": np.stack([folded.senders, folded.receivers]),
        "edge_weight": folded.counts.astype(np.float32),
    }
    if spec.harmonics:
        # Equal atoms are turned against each other, so only the kept one's directions count.
        at_kept = folded.kept[folded.atom_class[edges.receivers]] == edges.receivers
        harmonics = _harmonics(edges.select(at_kept), spec)
        means = group_means(folded.merged[at_kept], harmonics, len(folded.counts))
        fields["edge_harmonics"] = means
    if spec.dyads:  # over the whole cell, so that a sum of them has the crystal's symmetry
        fields["edge_dyad"] = group_means(folded.merged, dyads(edges), len(folded.counts))
    if folded.triplets:
        fields |= _triplet_fields(folded.triplets)
    return fields | _attribute_fields(folded.attributes, spec), folded.kept


def _whole_fields(
    geometries: Sequence[Geometry], edges: Edges, fades: np.ndarray, spec: GraphSpec
) -> Packed:
    order = shortest_first(edges.receivers, edges.lengths)
    edges, fades = edges.select(order), fades[order]
    numbers = np.concatenate([geometry.numbers for geometry in geometries])
    fields = {
        "z": numbers,
        "atom_weight": np.ones(len(numbers), np.float32),
        "atom_class": np.arange(len(numbers)),
        "edge_index": np.stack([edges.senders, edges.receivers]),
        "edge_weight": np.ones(len(edges.lengths), np.float32),
    }
    if spec.vectors:
        fields["edge_vector"] = edges.vectors.astype(np.float32)
    if spec.harmonics:
        fields["edge_harmonics"] = np.ascontiguousarray(_harmonics(edges, spec))
    if spec.dyads:
        fields["edge_dyad"] = dyads(edges)
    if spec.triplets:
        fields |= _triplet_fields(Triplets.of(edges))
    if spec.soft and spec.differentiable and spec.neighbors:
        shares = nearest_shares(edges, len(numbers), spec.neighbors)
        fields["edge_nearest"] = shares.astype(np.float32)
    if spec.bonds:
        fields |= bond_fields(geometries, edges)
    return fields | _attribute_fields(_attributes(edges, fades, spec), spec)


def _triplet_fields(triplets: Triplets) -> Packed:
    return dict(zip(("triplet_index", "triplet_cosine", "triplet_weight"), triplets, strict=True))


def _harmonics(edges: Edges, spec: GraphSpec) -> np.ndarray:
    x, y, z = edges.directions()
    return np.array(spherical_harmonics(x, y, z, spec.harmonics)).T
