"""The descriptors of a structure: statistics over its atoms of what each atom's neighbours are.

They follow Ward et al. (Phys. Rev. B 96, 024104, 2017), with bonds weighted by their length in
place of Voronoi faces. So they come from a graph that is built anyway, folded or not.
Saved trees refer to a descriptor by its place, so neither their order nor their values may change.
"""

import numpy as np

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.models.trees.composition import PROPERTIES, Shares

COMPARED = ("Electronegativity", "MendeleevNumber", "CovalentRadius", "NValence", "NUnfilled")
NO_NEIGHBOR = 20.0  # A, as the nearest distance of an atom that has no edge
TINY = 1e-6


def describe_structures(graph: BaseGraph, atoms: Shares) -> np.ndarray:
    """Return the descriptors of each graph in a batch. [structures, descriptors]"""
    values = _describe_atoms(graph, atoms)
    low, high, _, mean, deviation = atoms.statistics(values)
    # The covariance with electronegativity tells the anions' values from the cations'.
    return np.column_stack(
        [low, high, mean, deviation, atoms.mean(values * _charges(atoms)[:, None])]
    )


def _describe_atoms(graph: BaseGraph, atoms: Shares) -> np.ndarray:
    """Return the coordination, bond lengths, neighbours and angles of each atom. [atoms, values]"""
    senders, receivers = graph.edge_index.cpu().numpy()
    lengths = graph.edge_length.cpu().numpy().astype(np.float64).clip(0.1)
    counts = graph.edge_weight if graph.edge_fade is None else graph.edge_weight * graph.edge_fade
    weights, z = counts.cpu().numpy(), atoms.z

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(receivers, values, len(z))

    nearest = np.full(len(z), NO_NEIGHBOR)
    np.minimum.at(nearest, receivers, lengths)
    relative = lengths / nearest[receivers]
    bonds = weights * np.exp(1 - relative**6)  # Hoppe's effective coordination number
    coordination = total(bonds)
    shares = bonds / (coordination[receivers] + TINY)
    radii, masses = PROPERTIES["CovalentRadius"][z] / 100, PROPERTIES["AtomicWeight"][z]
    contacts = lengths / (radii[senders] + radii[receivers])
    overlaps, charges = weights * np.exp(4 * (1 - contacts)), _charges(atoms)
    is_like = z[senders] == z[receivers]
    springs = overlaps / lengths**2 * (1 / masses[senders] + 1 / masses[receivers])
    columns = [
        nearest,
        coordination,
        total(weights / relative**6),
        total(shares * lengths),
        total(shares * relative),
        total(shares * contacts),
        total(weights * lengths) / (total(weights) + TINY),  # grows with the volume per atom
        total(weights * np.exp(-((lengths / 3) ** 2))),
        np.log(total(weights * masses[senders] * np.exp(-((lengths / 3) ** 2))) + TINY),
        total(shares * is_like),
        np.log(total(overlaps) + TINY),
        np.sqrt(total(overlaps * is_like)),
        np.log(total(springs) + TINY),  # as a vibration's frequency would be
        total(weights * charges[senders] * charges[receivers] / lengths**2),
    ]
    for name in COMPARED:
        differences = PROPERTIES[name][z[senders]] - PROPERTIES[name][z[receivers]]
        columns += [total(shares * differences), total(shares * np.abs(differences))]
    if graph.edge_angles is not None:
        moments = graph.edge_angles.cpu().numpy()[:, 1:]  # the first is the edge's own share
        columns += [total(shares * moment) for moment in moments.T]
    return np.column_stack(columns)


def _charges(atoms: Shares) -> np.ndarray:
    """Return how far each atom's electronegativity lies below its structure's mean."""
    pauling = PROPERTIES["Electronegativity"][atoms.z]
    return atoms.mean(pauling)[atoms.rows] - pauling
