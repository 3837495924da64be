"""Balls and sticks on a plain 2D axes. matplotlib's 3D axes cannot sort the two together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from ase.data.colors import jmol_colors
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D
from scipy.spatial.distance import pdist

from gnnzoo.elements import element_property
from gnnzoo.report.figures.canvas import INK
from gnnzoo.structures.geometry import Geometry

PALENESS = 0.62  # of an image: the share of white in its colour
RADII = 0.12 + 0.19 * np.nan_to_num(element_property("covalent_radius"), nan=1.6)  # A, as drawn
NO_COLOUR = (0.0, 0.0, 0.0, 0.0)
LARGEST_BOX = 4  # times the atoms' extent; the corners of a larger cell are left out of view


@dataclass(frozen=True)
class Scene:
    """The balls and sticks to draw."""

    positions: np.ndarray  # [balls, 3]
    numbers: np.ndarray  # [balls]
    is_image: np.ndarray  # [balls]
    letters: Sequence[str]  # [balls]; may be empty texts
    sticks: np.ndarray  # [sticks, 2]: the balls that each joins
    stick_colours: np.ndarray  # [sticks, 4]
    stick_widths: np.ndarray  # [sticks], in A


def element_colour(number: int, pale: bool = False) -> tuple[float, ...]:
    """Return an element's Jmol colour as RGBA; `pale` for a periodic image."""
    colour = jmol_colors[min(number, len(jmol_colors) - 1)]
    return (*(colour + PALENESS * pale * (1 - colour)), 1.0)


def choose_view(geometry: Geometry, points: np.ndarray) -> np.ndarray:
    """Return the axes right, up and towards the viewer, so that few `points` hide each other."""
    up, side = _upright(geometry)
    sample = points[:: len(points) // 200 + 1]
    views = []
    for turn, tilt in product(np.radians(range(8, 360, 7)), np.radians([10, 16, 22])):
        right = np.cos(turn) * side + np.sin(turn) * np.cross(up, side)
        front = np.cos(tilt) * np.cross(right, up) + np.sin(tilt) * up
        views.append(np.array([right, np.cross(front, right), front]))
    crowding = [np.exp(-pdist(sample @ view[:2].T, "sqeuclidean") / 0.4).sum() for view in views]
    return views[np.round(crowding, 3).argmin()]


def cell_outline(geometry: Geometry) -> np.ndarray:
    """Return the cell's edges [lines, 2, 3]. It is flat along an axis that does not repeat."""
    basis = geometry.cell[list(geometry.periodic)]
    lowest = geometry.positions[(geometry.positions @ _upright(geometry)[0]).argmin()]
    origin = lowest - lowest @ np.linalg.pinv(basis) @ basis if len(basis) else lowest
    lines = [
        [origin + np.dot(corner, basis), origin + np.dot(corner, basis) + vector]
        for corner in product((0, 1), repeat=len(basis))
        for vector, is_far in zip(basis, corner, strict=True)
        if not is_far
    ]
    return np.array(lines).reshape(-1, 2, 3)


def draw_scene(
    axes: Axes, scene: Scene, view: np.ndarray, outline: np.ndarray, least_reach: float = 1.5
) -> None:
    """Draw the scene and the cell's outline, to at least `least_reach` A around the middle."""
    points, radii = scene.positions @ view.T, RADII[scene.numbers]
    shapes = [*_balls(scene, points, radii), *_sticks(scene, points, radii)]
    shapes.sort(key=lambda shape: shape[0])  # from the back; a letter stays after its ball
    _, paths, fills, rims = zip(*shapes, strict=True)
    width = 0.6 if len(points) < 300 else 0.25
    collection = PathCollection(paths, facecolors=fills, edgecolors=rims, linewidths=width)
    collection.set(transform=axes.transData, in_layout=False)  # measuring curves is slow
    axes.add_collection(collection, autolim=False)

    seen, lines = points[:, :2], (outline @ view.T)[..., :2]
    for line in lines:
        axes.plot(*line.T, color="0.45", linewidth=0.8, zorder=0)
    corners = np.vstack([seen, *lines])
    if np.ptp(corners, axis=0).max() < LARGEST_BOX * (np.ptp(seen, axis=0).max() + 2):
        seen = corners
    middle = (seen.min(axis=0) + seen.max(axis=0)) / 2
    reach = np.maximum(np.ptp(seen, axis=0) / 2, least_reach) + radii.max() + 0.1
    low, high = middle - reach, middle + reach
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    axes.set_axis_off()


Shape = tuple[float, Path, Sequence[float], Sequence[float]]  # depth, outline, fill, rim


def _balls(scene: Scene, points: np.ndarray, radii: np.ndarray) -> list[Shape]:
    shapes: list[Shape] = []
    for index, (x, y, depth) in enumerate(points):
        pale, radius = scene.is_image[index], radii[index]
        fill = element_colour(scene.numbers[index], pale)
        shapes.append((depth, Path.circle((x, y), radius), fill, to_rgba("0.68" if pale else INK)))
        if letters := scene.letters[index]:
            is_dark = np.dot(fill[:3], (0.3, 0.59, 0.11)) < 0.56
            ink = to_rgba("0.5" if pale else "white" if is_dark else INK)
            placed = glyphs(letters).transformed(Affine2D().scale(radius).translate(x, y))
            shapes.append((depth, placed, ink, NO_COLOUR))
    return shapes


def _sticks(scene: Scene, points: np.ndarray, radii: np.ndarray) -> list[Shape]:
    shapes: list[Shape] = []
    for ends, colour, width in zip(
        scene.sticks, scene.stick_colours, scene.stick_widths, strict=True
    ):
        start, stop = points[ends]
        along = (stop - start) / np.linalg.norm(stop - start)
        # From surface to surface, so that it seems to enter each ball.
        start, stop = start + 0.95 * radii[ends[0]] * along, stop - 0.95 * radii[ends[1]] * along
        across = np.array([-along[1], along[0]]) * width / 2 / max(np.hypot(*along[:2]), 1e-9)
        corners = [start[:2] + across, stop[:2] + across, stop[:2] - across, start[:2] - across]
        outline = Path([*corners, corners[0]], closed=True)
        shapes.append(((start[2] + stop[2]) / 2 - 1e-3, outline, colour, NO_COLOUR))
    return shapes


@cache
def glyphs(letters: str) -> Path:
    """Return the outline of some letters, centred and sized for a ball of radius 1."""
    size = 1.6 / len(letters) ** 0.6
    path = TextPath((0, 0), letters, size=size, prop=FontProperties(weight="bold"))
    middle = path.get_extents().get_points().mean(axis=0)
    return path.transformed(Affine2D().translate(*-middle))


def _upright(geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """Return the directions up and sideways. Up is a crystal's longest axis or a slab's normal."""
    basis = geometry.cell[list(geometry.periodic)]
    if len(basis) == 2:
        up, side = np.cross(*basis), basis[0]
    elif len(basis):
        up = basis[::-1][np.linalg.norm(basis[::-1], axis=1).round(3).argmax()]
        side = np.eye(3)[np.abs(up).argmin()]
    else:
        centred = geometry.positions - geometry.positions.mean(axis=0)
        _, up, side = np.linalg.eigh(centred.T @ centred).eigenvectors.T
    up = up / np.linalg.norm(up)
    side = side - np.dot(side, up) * up
    return up, side / np.linalg.norm(side)
