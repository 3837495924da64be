"""The graph as a model sees it: the cell, whole neighbourhoods, and what folding leaves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import GnnzooError, option
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.progress import counted
from gnnzoo.report.figures.canvas import INK, add_colour_bar, add_legend, limits, new_figure
from gnnzoo.workflows.show.cell import CellGraph, class_letters
from gnnzoo.workflows.show.folding import draw_folding
from gnnzoo.workflows.show.oversmoothing import Oversmoothing, draw_smoothing
from gnnzoo.workflows.show.scene import (
    Scene,
    cell_outline,
    choose_view,
    draw_scene,
    element_colour,
    glyphs,
)

LENGTH_COLOURS = ListedColormap(colormaps["viridis"](np.linspace(0, 0.9, 64)))
LEGIBLE_EDGES = 80  # a cell with more shows only those of first shells
MOST_IMAGE_EDGES = 300  # with more, the periodic images would hide the cell
MOST_DRAWN_EDGES = 20_000
MOST_LETTERED = 150  # atoms
NEIGHBOURHOODS, MOST_NEIGHBOURHOODS = 3, 4
HEADING: dict[str, Any] = {"fontsize": 9.5, "color": INK}


def graph_figure(
    graph: CellGraph,
    title: str = "",
    oversmoothing: Oversmoothing | None = None,
    *,
    atoms: Sequence[int] = (),
    longest: float | None = None,
) -> Figure:
    """Return the picture of a graph, with a panel of `oversmoothing` if that is given.

    `atoms` and `longest` are those of `gnnzoo.show`.
    """
    _check_choices(graph, atoms, longest)
    figure = new_figure(title, [describe_graph(graph.spec)], size=(12, 7.7))
    figure.texts[0].set_fontsize(11)
    figure.set_layout_engine("constrained", h_pad=0.09)
    sides = figure.add_gridspec(1, 2, width_ratios=[1, 1.75])
    rows = sides[1].subgridspec(2, 1, height_ratios=[1.2, 1])
    left, upper, lower = sides[0], rows[0], rows[1]
    lengths = graph.edges.lengths[graph.is_real]
    span = limits(lengths if len(lengths) else np.ones(1), margin=0)
    colours = ScalarMappable(Normalize(*span), LENGTH_COLOURS)

    _draw_cell(figure.add_subplot(left), graph, colours, longest)
    centres = list(dict.fromkeys(atoms)) or graph.typical_atoms(NEIGHBOURHOODS)
    stars = list(upper.subgridspec(1, len(centres)).subplots(squeeze=False)[0])
    _draw_neighbourhoods(stars, graph, colours, centres)
    if atoms and graph.folds_atoms:  # a class's letter does not say which of them is which
        for axes, atom in zip(stars, centres, strict=True):
            axes.title.set_text(f"Atom {atom}:\n{axes.get_title()}")
    if len(lengths):
        label = "edge length (Å); paler as it fades" if graph.spec.soft else "edge length (Å)"
        add_colour_bar(figure, colours, label, ax=stars, shrink=0.5, location="bottom", pad=0.02)
    if oversmoothing:
        places = lower.subgridspec(1, 2, width_ratios=[1.45, 1], wspace=0.06)
        draw_smoothing(figure.add_subplot(places[1]), oversmoothing)
        lower = places[0]
    draw_folding(figure.add_subplot(lower), graph)
    _add_elements(figure, graph)
    return figure


def describe_graph(spec: GraphSpec) -> str:
    """Return in words which atoms a spec joins, such as "all atoms within 5 Å"."""
    if spec.molecules_only:
        return "all pairs of atoms"
    if spec.neighbors is None:
        return f"all atoms within {spec.cutoff:g} Å"
    within = f", within {spec.cutoff:g} Å" if spec.cutoff else ""
    if spec.soft:
        return f"a soft radius from the {spec.neighbors} nearest atoms{within}"
    if spec.strict_cut:
        return f"exactly the {spec.neighbors} nearest atoms{within}"
    both_ways = ", both ways" if spec.both_ways else ""
    return f"the {spec.neighbors} nearest atoms and the rest of their shell{within}{both_ways}"


def _check_choices(graph: CellGraph, atoms: Sequence[int], longest: float | None) -> None:
    if len(set(atoms)) > MOST_NEIGHBOURHOODS:
        raise GnnzooError(
            f"a picture has room for the neighbourhoods of {MOST_NEIGHBOURHOODS} atoms"
        )
    for atom in atoms:
        if not 0 <= atom < (count := len(graph.geometry)):
            raise GnnzooError(f"there is no atom {atom}: the atoms are numbered 0 to {count - 1}")
    if longest is not None and not longest >= 0:
        raise GnnzooError(f"{option('longest')} is a length in angstroms, not {longest}")
    if longest and (count := int((graph.edges.lengths <= longest).sum())) > MOST_DRAWN_EDGES:
        raise GnnzooError(
            f"{option('longest')} of {longest:g} takes in {count:,} edges, "
            f"and {MOST_DRAWN_EDGES:,} can be drawn"
        )


def _draw_cell(
    axes: Axes, graph: CellGraph, colours: ScalarMappable, longest: float | None
) -> None:
    drawn, which = graph.is_real, ""
    if longest is not None:
        drawn, which = drawn & (graph.edges.lengths <= longest), f"up to {longest:g} Å"
    elif drawn.sum() > LEGIBLE_EDGES:
        drawn, which = graph.is_near, "in first shells"
        if (drawn & graph.is_image).sum() > MOST_IMAGE_EDGES:
            drawn, which = drawn & ~graph.is_image, "in first shells, less those to images"
    everything = np.arange(len(graph.geometry))
    scene = _scene(graph, colours, everything, np.flatnonzero(drawn))
    view = choose_view(graph.geometry, scene.positions)
    draw_scene(axes, scene, view, cell_outline(graph.geometry))
    whole = "The cell" if any(graph.geometry.periodic) else "The molecule"
    edges = counted(len(drawn), "edge")
    shown = f"its {edges}" if drawn.all() else f"{drawn.sum():,} of its {edges}"
    which = "" if drawn.all() else f":\nthose {which}" if which else ":\nthe rest are padding"
    axes.set_title(f"{whole}, with {shown}{which}", **HEADING)


def _draw_neighbourhoods(
    panels: Sequence[Axes], graph: CellGraph, colours: ScalarMappable, atoms: Sequence[int]
) -> None:
    masks = [graph.edges.receivers == atom for atom in atoms]
    scenes = [
        _scene(graph, colours, np.array([atom]), np.flatnonzero(into & graph.is_real))
        for atom, into in zip(atoms, masks, strict=True)
    ]
    views = [choose_view(graph.geometry, scene.positions) for scene in scenes]
    seen = [scene.positions @ view[:2].T for scene, view in zip(scenes, views, strict=True)]
    reach = max(1.5, *(np.ptp(points, axis=0).max() / 2 for points in seen))  # one scale for all
    for axes, atom, into, scene, view in zip(panels, atoms, masks, scenes, views, strict=True):
        draw_scene(axes, scene, view, np.empty((0, 2, 3)), reach)
        padding = np.count_nonzero(into & ~graph.is_real)
        note = f"\n{padding} are padding, and not drawn" if padding else ""
        axes.set_title(f"{graph.name(atom)} and its {counted(into.sum(), 'edge')}{note}", **HEADING)


def _scene(
    graph: CellGraph, colours: ScalarMappable, atoms: np.ndarray, chosen: np.ndarray
) -> Scene:
    """Return the scene of `atoms`, which ascend, the `chosen` edges into them and their senders."""
    geometry, edges = graph.geometry, graph.edges.select(chosen)
    ends = geometry.positions[edges.receivers] + edges.vectors
    shifts = (ends - geometry.positions[edges.senders]) @ np.linalg.pinv(
        geometry.cell * np.array(geometry.periodic)[:, None]
    )
    # A ball is an atom and the cell that it is in, so that edges from one image share it.
    keys = np.vstack([np.c_[atoms, np.zeros((len(atoms), 3))], np.c_[edges.senders, shifts]])
    balls, ball_of = np.unique(keys.round().astype(int), axis=0, return_inverse=True)
    ball_of = ball_of.reshape(-1)
    sticks = np.c_[ball_of[np.searchsorted(atoms, edges.receivers)], ball_of[len(atoms) :]]
    # An edge and its reverse are one stick, as strong as the stronger.
    by_strength = np.argsort(-graph.fades[chosen], kind="stable")
    kept = by_strength[np.unique(np.sort(sticks[by_strength]), axis=0, return_index=True)[1]]
    fades, lengths = graph.fades[chosen][kept], edges.lengths[kept]
    has_letters = graph.folds_atoms and len(atoms) <= MOST_LETTERED
    is_image = np.count_nonzero(balls[:, 1:], axis=1) > 0
    # In a whole cell, the edges that leave it step back.
    is_bold = graph.is_near[chosen][kept] & ~(is_image[sticks[kept, 1]] & (len(atoms) > 1))
    return Scene(
        positions=geometry.positions[balls[:, 0]] + balls[:, 1:] @ geometry.cell,
        numbers=geometry.numbers[balls[:, 0]],
        is_image=is_image,
        letters=[class_letters(k) if has_letters else "" for k in graph.classes[balls[:, 0]]],
        sticks=sticks[kept],
        stick_colours=np.c_[colours.to_rgba(lengths)[:, :3], 0.22 + 0.78 * fades],
        stick_widths=np.where(is_bold, 0.1, 0.055 if len(atoms) == 1 else 0.035),
    )


def _add_elements(figure: Figure, graph: CellGraph) -> None:
    def ball(number: int, pale: bool) -> Line2D:
        fill, rim = element_colour(number, pale), "0.68" if pale else INK
        return Line2D([], [], linestyle="", marker="o", markersize=10, mfc=fill, mec=rim, mew=0.6)

    numbers = list(dict.fromkeys(graph.geometry.numbers.tolist()))
    entries = [(ball(number, False), SYMBOLS[number]) for number in numbers]
    if (graph.is_image & graph.is_real).any():
        entries.append((ball(numbers[0], True), "paler: a periodic image"))
    if graph.folds_atoms:
        letter = Line2D([], [], linestyle="", marker=glyphs("a"), color=INK, mew=0)
        entries.append((letter, "atoms of one letter fold together"))
    add_legend(figure, entries, loc="outside lower center", ncols=12, handletextpad=0.2)
