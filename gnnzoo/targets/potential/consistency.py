"""Check a potential's labels against each other, without training.

Forces and stress are derivatives of the energy, so their work between two similar frames must be
the change in energy.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from gnnzoo.elements import element_property
from gnnzoo.graph.neighbors import Edges, find_edges
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.structures.geometry import Geometry

TOLERATED = 1.5  # a factor within this of 1 is no mistake of unit; the least of those is 1.89
MAX_STEP, MAX_STRAIN = 1.2, 0.2  # between frames that are compared; the first in A
MAX_TENSION = 1.5  # eV/A^3, or 240 GPa; diamond breaks at about 100
_SAMPLE_ATOMS = 200_000
_RADII = element_property("covalent_radius")


class Frame(NamedTuple):
    """Labels in eV and A. One that is missing is NaN."""

    sites: Geometry
    energy: float
    forces: np.ndarray  # [atoms, 3]
    stress: np.ndarray  # [3, 3]
    stress_key: str  # "stress" or "virial": where that came from


def needed_factors(frames: Sequence[Frame]) -> dict[str, float]:
    """Return what "forces", "stress" or "virial" must be multiplied by to fit the energies.

    A label is listed only if the frames clearly show that its factor is not 1.
    """
    families = _families(frames)
    steps = [_steps(family) for family in _sample(families)]
    table = np.concatenate([np.zeros((0, 4)), *steps])
    changes, work = table[:, 0], table[:, 1:]
    factors = [_clear_factor(changes, work, term) for term in range(3)]
    factors = factors if any(factors) else _clear_signs(changes, work)
    found = {name: x for name, x in zip(("forces", "stress", "virial"), factors, strict=True) if x}
    if not found and families and (fixed := _at_fixed_cell(families[0])):
        found[fixed[0]] = fixed[1]
    return found


def per_atom_by_work(frames: Sequence[Frame]) -> bool | None:
    """Return whether the energies are per atom rather than of the cell, or None if nothing shows.

    The forces' work between similar frames in one cell decides.
    """
    unstressed = [frame._replace(stress=np.full((3, 3), np.nan)) for frame in frames]
    as_total, as_per_atom = [], []
    for family in _sample(_families(unstressed)):
        change, work = _steps(family)[:, :2].T
        as_total += np.abs(change - work).tolist()
        as_per_atom += np.abs(change * len(family[0].sites) - work).tolist()
    if len(as_total) < 4:
        return None
    ratio = np.median((np.array(as_per_atom) + 1e-12) / (np.array(as_total) + 1e-12))
    return None if 0.5 < ratio < 2 else bool(ratio < 1)


def impossible_stress(frames: Sequence[Frame]) -> float | None:
    """Return the median of the stresses that no material bears, or None if they are strays."""
    frames = [frame for frame in frames if np.isfinite(frame.stress).all()]
    if not frames:
        return None
    principal = np.linalg.eigvalsh([frame.stress for frame in frames])
    # Pressure has no bound, but 2.4 TPa squeezes every atom into less than 8 A^3.
    crushed = [row for row in np.flatnonzero(principal[:, 0] < -15) if _is_open(frames[row].sites)]
    beyond = np.where(principal[:, 2] > MAX_TENSION, principal[:, 2], 0)
    beyond[crushed] = -principal[crushed, 0]
    is_common = np.count_nonzero(beyond) > max(1, 0.03 * len(frames)) or beyond.all()
    return float(np.median(beyond[beyond > 0])) if is_common else None


def impossible_force(frames: Sequence[Frame]) -> float | None:
    """Return the median force on an atom if it is too large for unsqueezed atoms, or None."""
    frames = [
        frame for frame in frames[:: len(frames) // 50 + 1] if np.isfinite(frame.forces).all()
    ]
    typical = [float(np.median(np.linalg.norm(frame.forces, axis=1))) for frame in frames]
    large = [frame for frame, force in zip(frames, typical, strict=True) if force > 15]
    if 2 * sum(not _has_close_atoms(frame.sites) for frame in large) <= len(frames):
        return None
    return float(np.median(typical))


def _is_open(sites: Geometry) -> bool:
    return sites.volume > 8 * len(sites)


def _has_close_atoms(sites: Geometry) -> bool:
    edges = _edges(sites, 3.0)
    bonds = _RADII[sites.numbers[edges.senders]] + _RADII[sites.numbers[edges.receivers]]
    return bool((edges.lengths < 0.7 * bonds).any())


def _edges(sites: Geometry, cutoff: float) -> Edges:
    return find_edges([sites], GraphSpec(cutoff=cutoff, vectors=True))


def _families(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Group the frames that have the same atoms in the same order; the largest group first."""
    families = defaultdict(list)
    for frame in frames:
        sites = frame.sites
        # A cell that lacks an axis has no strain, so such frames are compared only in one cell.
        cell = sites.cell.tobytes() if any(sites.periodic) and np.isinf(sites.volume) else b""
        families[sites.numbers.tobytes(), sites.periodic, cell].append(frame)
    return sorted((found for found in families.values() if len(found) > 1), key=len, reverse=True)


def _sample(families: Sequence[Sequence[Frame]]) -> list[list[Frame]]:
    """Return each family's first frames, which may be neighbours in time, and some later ones."""
    chosen, atoms = [], 0
    for family in families[:300]:
        rows = sorted({*range(min(24, len(family))), *range(0, len(family), len(family) // 24 + 1)})
        chosen.append([family[row] for row in rows])
        if (atoms := atoms + len(rows) * len(family[0].sites)) > _SAMPLE_ATOMS:
            break
    return chosen


def _steps(family: Sequence[Frame]) -> np.ndarray:
    """Return a row [steps, 4] for the step to each frame from the most similar earlier one.

    It holds the change in energy, and the work of forces, stress and virial by the trapezoid rule.
    All four are divided by that rule's expected error.
    """
    first = family[0].sites
    has_cell = np.isfinite(first.volume)
    cells = np.array([frame.sites.cell if has_cell else np.eye(3) for frame in family])
    inverses = np.linalg.inv(cells)
    places = np.array([frame.sites.positions for frame in family]) @ inverses
    steps = []
    for new in range(1, len(family)):
        moves = places[new] - places[:new]
        moves -= moves.round() * (has_cell & np.array(first.periodic))
        lengths = np.linalg.norm(moves @ cells[new], axis=2)
        strains = np.abs(inverses[new] @ (cells[new] - cells[:new])).max(axis=(1, 2))
        # The rule is exact for a harmonic energy, so its error is of third order.
        errors = (lengths**3).sum(axis=1) + len(first) * (3 * strains) ** 3
        old = errors.argmin()
        if lengths[old].max() > MAX_STEP or strains[old] > MAX_STRAIN:
            continue
        step = np.array([family[new].energy - family[old].energy, 0, 0, 0], dtype=np.float64)
        for end in (old, new):
            frame, strain = family[end], inverses[end] @ (cells[new] - cells[old])
            if lengths[old].max() > 1e-5:
                step[1] -= (frame.forces * (moves[old] @ cells[end])).sum() / 2
            if strains[old] > 1e-7:
                term = 2 if frame.stress_key == "stress" else 3
                step[term] += frame.sites.volume * (frame.stress * strain).sum() / 2
        steps.append(step / (errors[old] + 1e-3 * len(first) ** 0.5))
    table = np.array(steps).reshape(-1, 4)
    return table[np.isfinite(table).all(axis=1)]


def _clear_factor(changes: np.ndarray, work: np.ndarray, term: int) -> float | None:
    """Return a term's fitted factor, if it explains the changes far better than 1 and 0 do."""
    sizes = np.abs(work[:, term])
    if np.count_nonzero(sizes) < 4:
        return None
    factors, errors = _robust_fit(work, changes)
    if 1 / TOLERATED < factors[term] < TOLERATED:
        return None
    others = np.delete(work, term, axis=1)
    telling = sizes > 0.02 * np.sort(sizes)[-4]
    for rival in (1, 0):
        rival_errors = _robust_fit(others, changes - rival * work[:, term])[1]
        # The steps that gain most are left out, so that no stray frame decides.
        order = np.argsort((errors - rival_errors)[telling])[1 + telling.sum() // 20 :]
        free = len(order) - work.any(axis=0).sum()
        by_chance = 1e-4 ** (1 / free) if free > 0 else 0
        if (
            not errors[telling][order].sum()
            < min(0.5, by_chance) * rival_errors[telling][order].sum()
        ):
            return None
    return float(factors[term])


def _clear_signs(changes: np.ndarray, work: np.ndarray) -> list[float | None]:
    """Return -1 for each term that clearly fits better with the other sign, and otherwise None.

    With no factor to fit, this needs fewer steps than `_clear_factor`, and less similar frames.
    """
    choices = np.array(list(product((1, -1), repeat=work.shape[1])))
    best = choices[np.abs(changes - choices @ work.T).sum(axis=1).argmin()]
    signs: list[float | None] = [None] * len(best)
    for term in np.flatnonzero(best < 0):
        telling = work[:, term] != 0
        misses = (changes - work @ best)[telling]
        turned, as_given = np.abs(misses), np.abs(misses - 2 * work[telling, term])
        if len(misses) < 3 or turned.sum() > 0.75 * as_given.sum():
            continue
        # A few steps must each fit far better; of many, most must fit somewhat better.
        typical_ratio = np.exp(np.log((turned + 1e-12) / (as_given + 1e-12)).mean())
        if (
            typical_ratio < 0.6 * 1e-3 ** (1 / len(misses))
            or _chance_of_gain(as_given - turned) < 1e-3
        ):
            signs[term] = -1.0
    return signs


def _chance_of_gain(gains: np.ndarray) -> float:
    """Return the p-value of Wilcoxon's signed-rank test that the gains are positive."""
    from scipy.stats import wilcoxon  # slow to import, and sound data seldom come here

    return float(wilcoxon(gains, alternative="greater").pvalue)


def _robust_fit(design: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the factors of least absolute error, and each row's error (reweighted squares)."""
    scales = np.abs(design).max(axis=0) + 1e-300
    weights = np.ones(len(values))
    for _ in range(20):
        factors = np.linalg.lstsq(design / scales * weights[:, None], values * weights)[0] / scales
        errors = np.abs(values - design @ factors)
        weights = (errors + 1e-6 * np.abs(values).mean() + 1e-12) ** -0.5
    return factors, errors


def _at_fixed_cell(family: Sequence[Frame]) -> tuple[str, float] | None:
    """Return the stress's key and needed factor where the cell is fixed, as in most dynamics.

    No energy then tells of the stress. But a pair potential that fits the forces also predicts how
    the stress fluctuates, well enough to show its sign and its order of magnitude.
    """
    first = family[0]
    frames = [
        frame
        for frame in family[:: len(family) // 40 + 1]
        if np.array_equal(frame.sites.cell, first.sites.cell)
        and frame.stress_key == first.stress_key
        and np.isfinite(frame.stress.sum() + frame.forces.sum())
    ][: max(8, 3000 // len(first.sites))]
    elements = np.unique(first.sites.numbers)
    if len(frames) < 8 or len(elements) > 6 or len(first.sites) > 2000:
        return None
    force_terms, stress_terms = zip(*(_pair_terms(f.sites, elements) for f in frames), strict=True)
    design, forces = np.concatenate(force_terms), np.concatenate([f.forces.ravel() for f in frames])
    weights = np.linalg.lstsq(design, forces, 1e-3)[0]
    if len(forces) < 3 * len(weights) or np.var(forces - design @ weights) >= 0.3 * np.var(forces):
        return None
    predicted = np.array(stress_terms) @ weights
    given = np.array([frame.stress.ravel() for frame in frames])
    predicted, given = (x - x.mean(axis=0) for x in (predicted, given))
    products = (predicted * given).sum(axis=1)
    sizes = np.linalg.norm(predicted, axis=1) * np.linalg.norm(given, axis=1)
    cosines = products / (sizes + 1e-300)
    # They must point the same way, or opposite ways, clearly and by five standard errors.
    if not abs(cosines.mean()) > max(0.4, 5 * cosines.std(ddof=1) / len(frames) ** 0.5):
        return None
    factor = float(np.sign(cosines.mean()) * np.linalg.norm(predicted) / np.linalg.norm(given))
    if 1 / 30 < abs(factor) < 30:  # the size is rough, and the nearest unit is 147 times off
        factor = float(np.sign(factor))
    return None if factor == 1 else (first.stress_key, factor)


def _pair_terms(sites: Geometry, elements: Collection[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the forces [3 atoms, terms] and stress [9, terms] of each term of a pair potential."""
    cutoff, knots, kinds = 5.0, 14, len(elements)
    edges = _edges(sites, cutoff)
    ends = np.searchsorted(list(elements), sites.numbers)[[edges.senders, edges.receivers]]
    pair = ends.max(axis=0) * (ends.max(axis=0) + 1) // 2 + ends.min(axis=0)
    terms = knots * kinds * (kinds + 1) // 2
    # Each term's slope is a tent, on knots that are evenly spaced in the distance's logarithm.
    place = knots * np.log(edges.lengths.clip(0.7, cutoff - 1e-9) / 0.7) / np.log(cutoff / 0.7)
    below, directions = place.astype(np.int64), edges.vectors / edges.lengths[:, None]
    virials = (directions[:, :, None] * edges.vectors[:, None]).reshape(-1, 9) / 2
    forces, stress = np.zeros((len(sites), terms, 3)), np.zeros((terms, 9))
    for knot in (below, below + 1):
        slopes = ((1 - np.abs(place - knot)) * (knot < knots))[:, None]
        term = pair * knots + knot.clip(max=knots - 1)
        np.add.at(forces, (edges.receivers, term), slopes * directions)
        np.add.at(stress, term, slopes * virials)
    return forces.transpose(0, 2, 1).reshape(-1, terms), stress.T / sites.volume
