"""Geometries in, packed graphs out."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from gnnzoo.graph.attributes import angle_summary, fade
from gnnzoo.graph.fields import FIELDS, Packed, join
from gnnzoo.graph.folding import fold
from gnnzoo.graph.geometry import Geometry
from gnnzoo.graph.lattice import unsheared
from gnnzoo.graph.neighbors import Edges, find_edges, find_soft_edges, nearest_shares
from gnnzoo.graph.paths import bond_fields
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.graph.triplets import find_triplets
from gnnzoo.parallel import map_in_order
from gnnzoo.progress import progress_bar

CHUNK_ATOMS = 2048  # enough to hide NumPy's overhead, few enough to stay in the CPU's cache


def build_graphs(geometries: Sequence[Geometry], spec: GraphSpec, workers: int = 1) -> Packed:
    return join(build_chunks(geometries, spec, workers))


def build_chunks(geometries: Sequence[Geometry], spec: GraphSpec, workers: int) -> Iterator[Packed]:
    chunks = list(_chunks(geometries))
    workers = min(workers, len(chunks) // 32)  # starting a process costs as much as many chunks
    with progress_bar("Building graphs", len(geometries), show=len(chunks) > 8) as advance:
        for part in map_in_order(partial(_build_chunk, spec), chunks, workers):
            yield part
            advance(len(part["atom_counts"]))


def _chunks(geometries: Sequence[Geometry]) -> Iterator[Sequence[Geometry]]:
    start = atoms = 0
    for stop, geometry in enumerate(geometries, 1):
        atoms += len(geometry)
        if atoms >= CHUNK_ATOMS or stop == len(geometries):
            yield geometries[start:stop]
            start, atoms = stop, 0


def _build_chunk(spec: GraphSpec, geometries: Sequence[Geometry]) -> Packed:
    geometries = unsheared(geometries)
    sizes = np.array([len(geometry) for geometry in geometries])
    numbers = np.concatenate([geometry.numbers for geometry in geometries])
    owners = {"cell_atom": np.repeat(np.arange(len(sizes)), sizes)}
    edges, attributes = _edges_and_attributes(geometries, sizes, spec)

    if spec.fold:
        folded = fold(numbers, owners["cell_atom"], edges.senders, edges.receivers, attributes)
        attributes = folded.attributes
        owners["atom"] = owners["cell_atom"][folded.kept]
        fields = {
            "z": numbers[folded.kept],
            "atom_weight": folded.class_sizes.astype(np.float32),
            "atom_class": folded.atom_class,
            "edge_index": np.stack([folded.senders, folded.receivers]),
            "edge_weight": folded.counts.astype(np.float32),
        }
    else:
        owners["atom"] = owners["cell_atom"]
        by_receiver = np.argsort(edges.receivers, kind="stable")
        attributes = attributes[by_receiver]
        fields = _whole_fields(geometries, numbers, edges.select(by_receiver), spec)
    fields["edge_length"] = attributes[:, 0].astype(np.float32)
    if spec.soft:
        fields["edge_fade"] = attributes[:, 1].astype(np.float32)
    if spec.angles:
        fields["edge_angles"] = attributes[:, 2:].astype(np.float32)

    owners["edge"] = owners["atom"][fields["edge_index"][1]]
    for name in [name for name in fields if FIELDS[name].points_to == "edge"]:
        owners[FIELDS[name].item] = owners["edge"][fields[name][1]]
    counts = {item: np.bincount(owner, minlength=len(sizes)) for item, owner in owners.items()}
    for name, values in fields.items():
        if target := FIELDS[name].points_to:
            values -= (np.cumsum(counts[target]) - counts[target])[owners[FIELDS[name].item]]
    return fields | {f"{item}_counts": count for item, count in counts.items()}


def _joined_edges(parts: Sequence[Edges], sizes: np.ndarray) -> Edges:
    edges = Edges._make(np.concatenate(field) for field in zip(*parts, strict=True))
    offsets = np.repeat(np.cumsum(sizes) - sizes, [len(part.lengths) for part in parts])
    return edges._replace(senders=edges.senders + offsets, receivers=edges.receivers + offsets)


def _edges_and_attributes(
    geometries: Sequence[Geometry], sizes: np.ndarray, spec: GraphSpec
) -> tuple[Edges, np.ndarray]:
    """The attributes are [edges, columns]: the length, then any fade and angles."""
    if not spec.soft:
        edges = _joined_edges([find_edges(geometry, spec) for geometry in geometries], sizes)
        return edges, edges.lengths[:, None]
    parts, radii = zip(*(find_soft_edges(geometry, spec) for geometry in geometries), strict=True)
    edges = _joined_edges(parts, sizes)
    fades = fade(edges.lengths / np.concatenate(radii))
    return edges, np.column_stack([edges.lengths, fades, angle_summary(edges, fades, spec.angles)])


def _whole_fields(
    geometries: Sequence[Geometry], numbers: np.ndarray, edges: Edges, spec: GraphSpec
) -> Packed:
    fields = {
        "z": numbers,
        "atom_weight": np.ones(len(numbers), np.float32),
        "atom_class": np.arange(len(numbers)),
        "edge_index": np.stack([edges.senders, edges.receivers]),
        "edge_weight": np.ones(len(edges.lengths), np.float32),
    }
    if spec.vectors:
        fields["edge_vector"] = edges.vectors.astype(np.float32)
    if spec.triplets:
        fields["triplet_index"] = find_triplets(edges.senders, edges.receivers)
    if spec.soft and spec.differentiable and spec.neighbors:
        fields["edge_nearest"] = nearest_shares(edges, spec.neighbors).astype(np.float32)
    return fields | bond_fields(geometries, edges) if spec.bonds else fields
