"""How far apart equal lengths may lie, given the decimals to which a structure was rounded."""

import math
from collections.abc import Iterable

from gnnzoo.graph.geometry import Geometry
from gnnzoo.graph.lattice import normals_and_volume

# In A. They serve for fades and angles too, which change about as fast as lengths.
TOLERANCE = 3e-4
CARTESIAN_TOLERANCE = 6e-4  # where Cartesian coordinates have four decimals
MAX_TOLERANCE = 3e-3  # four decimals of a fraction are worth more in a longer cell, up to this


def tolerance_of(geometry: Geometry) -> float:
    """Return the gap between two lengths that tells them apart."""
    # In plain floats, since the first few coordinates settle it for nearly every structure.
    positions, tolerance = geometry.positions.tolist(), TOLERANCE
    if _have_four_decimals(x for position in positions for x in position):
        tolerance = CARTESIAN_TOLERANCE
    normals, volume = normals_and_volume(geometry.cell)
    fractions = ((x * u + y * v + z * w) / volume for x, y, z in positions for u, v, w in normals)
    if abs(volume) > 1e-9 and _have_four_decimals(fractions):
        tolerance = max(tolerance, 1e-4 * math.hypot(*geometry.cell.flat))
    return min(tolerance, MAX_TOLERANCE)


def _have_four_decimals(coordinates: Iterable[float]) -> bool:
    """Whether they need four, and no more. Those that need fewer are exact, such as 0.25."""
    needs_four = False
    for coordinate in coordinates:
        steps = round(coordinate * 1e4)
        if abs(coordinate * 1e4 - steps) > 0.02:
            return False
        needs_four |= steps % 10 != 0
    return needs_four
