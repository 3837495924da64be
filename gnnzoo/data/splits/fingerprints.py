"""A few numbers that tell one structure from another, whatever its cell, axes and atom order.

Model files store them, so the formulas and constants that make them can never change. They depend
only on the distances between atoms, and change smoothly with those.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from gnnzoo.data.cache import cached_arrays
from gnnzoo.graph.building import atom_chunks
from gnnzoo.graph.fields import Packed, join
from gnnzoo.parallel import map_in_order
from gnnzoo.structures.geometry import unsheared
from gnnzoo.structures.material import Material
from gnnzoo.targets.target import Target, outputs_of

CUTOFF = 6.0  # A
# A pair of atoms gives cos(k * distance + a * (Z1 + Z2) + b * Z1 * Z2), for each row (k, a, b).
WAVES = np.array([[2.9, 0.9, 0.37], [4.3, 1.7, 0.59], [6.1, 2.3, 0.83]], dtype=np.float32)
FORMULA_BITS = 24

# How far two shapes may differ. These decide matches and not what is stored, so they may change.
NEAR = 12.0  # what a rattle of about 0.03 A does
STRAIN = 1.5  # percent of uniform strain, on top of that


class Fingerprints(NamedTuple):
    """The fingerprints of some structures: each is a formula and a "shape" of nine numbers."""

    formulas: np.ndarray  # [rows]: a hash of the ratios of elements
    shapes: np.ndarray  # [rows, 9]: each wave's mean, maximum and minimum over the atoms, in mA
    stretches: np.ndarray  # [rows, 2, 9]: what uniform strains of -1% and 1% add to the shape

    def select(self, rows: np.ndarray) -> Self:
        """Return the fingerprints of these rows."""
        return type(self)(*(field[rows] for field in self))


def fingerprints(
    materials: Sequence[Material], workers: int = 1, cache: bool = True
) -> Fingerprints:
    """Return the fingerprint of each material, or of each one's formula if any is only that."""
    if any(material.is_formula for material in materials):
        return formula_fingerprints(materials)
    # The rows of a crystal at several temperatures share its arrays.
    numbers: dict[tuple[int, int], int] = {}
    which = [numbers.setdefault((id(m.sites), id(m.occupancies)), len(numbers)) for m in materials]
    if len(numbers) < len(materials):
        distinct = [materials[row] for row in np.unique(which, return_index=True)[1]]
        return fingerprints(distinct, workers, cache).select(np.array(which))
    chunks = partial(_fingerprint_chunks, materials, workers)
    if cache:
        key = hashlib.sha256(b"fingerprints")
        for row, material in enumerate(materials):
            if material.occupancies is not None:
                key.update(b"%d " % row + material.occupancies.tobytes())
        found = cached_arrays(key.hexdigest(), [material.sites for material in materials], chunks)
    else:
        found = join(chunks())
    return Fingerprints._make(found[name] for name in Fingerprints._fields)


def formula_fingerprints(materials: Sequence[Material]) -> Fingerprints:
    """Return fingerprints that are equal for equal reduced formulas, and otherwise far apart.

    A formula has no shape, so that holds nine more bits of its hash.
    """
    digests = [hashlib.sha256(m.reduced_formula.encode()).digest()[:6] for m in materials]
    table = np.frombuffer(b"".join(digests), np.uint8).reshape(-1, 6).astype(np.int64)
    shapes = (80 * (table[:, 3:] % 8) - 320).repeat(3, axis=1).astype(np.float32)
    stretches = np.zeros((len(table), 2, 9), np.float32)
    return Fingerprints(table[:, :3] @ [1, 1 << 8, 1 << 16], shapes, stretches)


def search_points(formulas: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Return points for a k-d tree, among which different formulas lie far apart. [rows, 10]"""
    return np.column_stack([formulas * 1e4, shapes])


def tightening_for(targets: Iterable[Target]) -> float:
    """Return the factor on the tolerances for near-copies, given the targets.

    It is below 1 for labels of atoms or pairs, which even a modest rattle changes.
    """
    return 1 / 3 if any(t.kind.level.has_many for t in outputs_of(targets)) else 1.0


def are_near(
    differences: np.ndarray, stretches: np.ndarray, tightening: np.ndarray | float = 1.0
) -> np.ndarray:
    """Return whether a small uniform strain and a rattle turn each shape into another.

    `differences` [pairs, 9] are the other shapes less these, whose `stretches` are given.
    `tightening` multiplies both allowances, for all pairs or for each.
    """
    allowed = np.reshape(tightening, (-1, 1))
    strains = np.einsum("pd,psd->ps", differences, stretches) / ((stretches**2).sum(axis=2) + 1e-6)
    strained = strains.clip(0, STRAIN * allowed)[:, :, None] * stretches
    left = np.abs(differences[:, None] - strained).max(axis=2).min(axis=1)
    return np.minimum(left, np.abs(differences).max(axis=1)) <= NEAR * allowed[:, 0]


def _fingerprint_chunks(materials: Sequence[Material], workers: int) -> Iterator[Packed]:
    rest = iter(materials)
    chunks = [list(islice(rest, len(part))) for part in atom_chunks([m.sites for m in materials])]
    return map_in_order(_fingerprint_chunk, chunks, min(workers, len(chunks) // 64))


def _fingerprint_chunk(materials: Sequence[Material]) -> Packed:
    sizes = np.array([len(material.sites) for material in materials])
    starts = np.cumsum(sizes) - sizes
    first, second, distances = _pairs(materials, starts)
    numbers = np.concatenate([m.sites.numbers for m in materials]).astype(np.float32)
    shares = np.concatenate(
        [np.ones(len(m.sites)) if m.occupancies is None else m.occupancies for m in materials]
    )
    sums, products = numbers[first] + numbers[second], numbers[first] * numbers[second]
    phases = [a * sums + b * products for _, a, b in WAVES]
    filled = shares[first] * shares[second]

    def by_atom(values: np.ndarray) -> np.ndarray:
        values = values * filled
        return np.bincount(first, values, len(numbers)) + np.bincount(second, values, len(numbers))

    def shapes(lengths: np.ndarray) -> np.ndarray:
        # The weight is 0 at the cutoff, and between the elements that share a mixed site.
        weights = (1 - lengths / CUTOFF).clip(0) ** 2 * lengths.clip(max=1)
        totals, columns = by_atom(weights) + 0.01, []
        for k, phase in zip(WAVES[:, 0], phases, strict=True):
            atoms = by_atom(weights * np.cos(k * lengths + phase)) / totals * (1000 / k)
            columns += [
                np.add.reduceat(atoms * shares, starts) / np.add.reduceat(shares, starts),
                np.maximum.reduceat(atoms, starts),
                np.minimum.reduceat(atoms, starts),
            ]
        return np.column_stack(columns).astype(np.float32)

    plain = shapes(distances)
    return {
        "formulas": np.array([_formula_hash(material) for material in materials], dtype=np.int64),
        "shapes": plain,
        "stretches": np.stack(
            [shapes(distances * scale) - plain for scale in (0.99, 1.01)], axis=1
        ),
    }


def _pairs(materials: Sequence[Material], starts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each pair of sites within the cutoff, once: its two sites and its distance."""
    from vesin import NeighborList  # it imports ASE, which training from a cache must not

    search = NeighborList(cutoff=CUTOFF, full_list=False, n_threads=1)
    geometries = unsheared([material.sites for material in materials])
    found = [search.compute(g.positions, g.cell, g.periodic, "ijd") for g in geometries]
    first, second, distances = map(np.concatenate, zip(*found, strict=True))
    offsets = np.repeat(starts, [len(pairs[0]) for pairs in found])
    return first.astype(int) + offsets, second.astype(int) + offsets, distances.astype(np.float32)


def _formula_hash(material: Material) -> int:
    total = material.atom_count
    # In thousandths, since files round occupancies. No simple fraction lies at a step of this.
    shares = [f"{z}:{int(1000 * n / total + 0.4137)}" for z, n in material.composition.items()]
    digest = hashlib.sha256(" ".join(shares).encode()).digest()
    return int.from_bytes(digest[: FORMULA_BITS // 8], "little")
