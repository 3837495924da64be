"""The graph as a model sees it: the cell, whole neighbourhoods, and what folding leaves."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import GnnzooError
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.report.canvas import INK, add_colour_bar, add_legend, dress, limits, new_figure
from gnnzoo.report.graph_picture_cell import CellGraph, class_letters
from gnnzoo.report.graph_picture_scene import (
    Scene,
    cell_outline,
    choose_view,
    draw_scene,
    element_colour,
)
from gnnzoo.report.smoothing import Likeness, draw_smoothing

LENGTH_COLOURS = ListedColormap(colormaps["viridis"](np.linspace(0, 0.9, 64)))
LEGIBLE_EDGES = 80  # a cell with more shows only those of first shells
CROWDED_EDGES = 1500  # past this, those to periodic images go too: the images would hide the cell
MOST_DRAWN_EDGES = 20_000
MOST_LETTERED = 150  # atoms
NEIGHBOURHOODS, MOST_NEIGHBOURHOODS = 3, 4
MOST_ROWS = 6
HEADING = {"fontsize": 9.5, "color": INK}


def graph_figure(
    graph: CellGraph,
    title: str = "",
    likeness: Likeness | None = None,
    *,
    atoms: Sequence[int] = (),
    longest: float | None = None,
) -> Figure:
    """`atoms` are those whose every edge is drawn; by default, one of each of the largest classes.

    `longest`, in angstroms, bounds the edges drawn in the cell. `likeness` adds its panel.
    """
    _check_choices(graph, atoms, longest)
    figure = new_figure(title, [describe_graph(graph.spec)], size=(12, 7.4))
    figure.texts[0].set_fontsize(11)
    left, right = figure.add_gridspec(1, 2, width_ratios=[1, 1.55])
    upper, lower = right.subgridspec(2, 1, height_ratios=[1.25, 1])
    lengths = graph.edges.lengths[graph.is_real]
    span = limits(lengths if len(lengths) else np.ones(1), margin=0)
    colours = ScalarMappable(Normalize(*span), LENGTH_COLOURS)

    _draw_cell(figure.add_subplot(left), graph, colours, longest)
    centres = list(dict.fromkeys(atoms)) or graph.typical_atoms(NEIGHBOURHOODS)
    stars = [figure.add_subplot(place) for place in upper.subgridspec(1, len(centres))]
    is_drawn = graph.is_real & np.isin(graph.edges.receivers, centres)
    reach = 0.9 * graph.edges.lengths[is_drawn].max(initial=1)  # the same scale for all
    for axes, atom in zip(stars, centres, strict=True):
        _draw_neighbourhood(axes, graph, colours, atom, reach)
    if len(lengths):
        label = "edge length (Å)" + "; paler as it fades" * graph.spec.soft
        add_colour_bar(figure, colours, label, ax=stars, shrink=0.85, pad=0.02)
    places = list(lower.subgridspec(1, 2, width_ratios=[1.45, 1])) if likeness else [lower]
    _draw_folding(figure.add_subplot(places[0]), graph)
    if likeness:
        draw_smoothing(figure.add_subplot(places[1]), likeness)
    _add_elements(figure, graph)
    return figure


def describe_graph(spec: GraphSpec) -> str:
    if spec.molecules_only:
        return "all pairs of atoms"
    if spec.neighbors is None:
        return f"all atoms within {spec.cutoff:g} Å"
    within = f", within {spec.cutoff:g} Å" if spec.cutoff else ""
    if spec.soft:
        return f"a soft radius from the {spec.neighbors} nearest atoms{within}"
    if spec.strict_cut:
        return f"exactly the {spec.neighbors} nearest atoms{within}"
    both_ways = ", both ways" * spec.both_ways
    return f"the {spec.neighbors} nearest atoms and the rest of their shell{within}{both_ways}"


def _check_choices(graph: CellGraph, atoms: Sequence[int], longest: float | None) -> None:
    if len(set(atoms)) > MOST_NEIGHBOURHOODS:
        raise GnnzooError(f"a picture has room for {MOST_NEIGHBOURHOODS} --atom")
    for atom in atoms:
        if not 0 <= atom < (count := len(graph.geometry)):
            raise GnnzooError(f"--atom {atom}: the atoms are numbered 0 to {count - 1}")
    if longest is not None and not longest >= 0:
        raise GnnzooError(f"--longest is a length in angstroms, not {longest}")
    if longest and (count := int((graph.edges.lengths <= longest).sum())) > MOST_DRAWN_EDGES:
        raise GnnzooError(
            f"--longest {longest:g} takes in {count:,} edges, and {MOST_DRAWN_EDGES:,} can be drawn"
        )


def _draw_cell(
    axes: Axes, graph: CellGraph, colours: ScalarMappable, longest: float | None
) -> None:
    drawn, which = graph.is_real, ""
    if longest is not None:
        drawn, which = drawn & (graph.edges.lengths <= longest), f"up to {longest:g} Å"
    elif drawn.sum() > LEGIBLE_EDGES:
        drawn, which = graph.is_near, "in first shells"
        if drawn.sum() > CROWDED_EDGES:
            drawn, which = drawn & ~graph.is_image, "in first shells, inside it"
    everything = np.arange(len(graph.geometry))
    scene = _scene(graph, colours, everything, np.flatnonzero(drawn))
    view = choose_view(graph.geometry, scene.positions)
    draw_scene(axes, scene, view, cell_outline(graph.geometry))
    whole = "The cell" if any(graph.geometry.periodic) else "The molecule"
    edges = _count(len(drawn), "edge")
    shown = f"its {edges}" if drawn.all() else f"{drawn.sum():,} of its {edges}"
    which = "" if drawn.all() else f": those {which}" if which else ": the rest are padding"
    axes.set_title(f"{whole}, with {shown}{which}", **HEADING)


def _draw_neighbourhood(
    axes: Axes, graph: CellGraph, colours: ScalarMappable, atom: int, reach: float
) -> None:
    into = graph.edges.receivers == atom
    scene = _scene(graph, colours, np.array([atom]), np.flatnonzero(into & graph.is_real))
    view = choose_view(graph.geometry, scene.positions)
    draw_scene(axes, scene, view, np.empty((0, 2, 3)), reach)
    padding = np.count_nonzero(into & ~graph.is_real)
    note = f"\n{padding} are padding, and not drawn" if padding else ""
    axes.set_title(f"{graph.name(atom)} and its {_count(into.sum(), 'edge')}{note}", **HEADING)


def _scene(
    graph: CellGraph, colours: ScalarMappable, atoms: np.ndarray, chosen: np.ndarray
) -> Scene:
    """`atoms`, which ascend, and the `chosen` edges into them, each with a ball for its sender."""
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
    return Scene(
        positions=geometry.positions[balls[:, 0]] + balls[:, 1:] @ geometry.cell,
        numbers=geometry.numbers[balls[:, 0]],
        is_image=balls[:, 1:].any(axis=1),
        letters=[class_letters(k) * has_letters for k in graph.classes[balls[:, 0]]],
        sticks=sticks[kept],
        stick_colours=np.c_[colours.to_rgba(lengths)[:, :3], 0.12 + 0.88 * fades],
        stick_widths=np.where(graph.is_near[chosen][kept], 0.1, 0.05),
    )


def _draw_folding(axes: Axes, graph: CellGraph) -> None:
    """The graph that the model gets: a row for each atom, and a stem for each edge into it."""
    packed, atoms = graph.packed, graph.typical_atoms(MOST_ROWS)
    senders, receivers = packed["edge_index"]
    tallest = packed["edge_weight"].max(initial=1)
    for row, atom in enumerate(atoms):
        into = receivers == graph.classes[atom]
        lengths, counts = packed["edge_length"][into], packed["edge_weight"][into]
        tops = row - 0.58 * counts / max(tallest, 2)
        fills = [element_colour(number) for number in packed["z"][senders[into]]]
        axes.axhline(row, color="0.85", linewidth=0.8, zorder=0)
        axes.vlines(lengths, row, tops, color="0.55", linewidth=0.8)
        axes.scatter(lengths, tops, 24, fills or None, edgecolors=INK, linewidths=0.4, zorder=3)
        labelled = -np.inf
        for length, top, count in zip(lengths, tops, counts, strict=True):
            if count > 1 and length - labelled > np.ptp(packed["edge_length"]) / 45:
                above = {"xytext": (0, 4), "textcoords": "offset points", "ha": "center"}
                axes.annotate(f"{count:g}", (length, top), size=7, color=INK, **above)
                labelled = length
    classes, weights = len(packed["z"]), packed["atom_weight"][graph.classes[atoms]]
    some = f"; {len(atoms)} of {classes:,} atoms" * (len(atoms) < classes)
    dress(axes, f"edge length (Å), by sender{some}")
    names = [
        graph.name(atom) + f" \N{MULTIPLICATION SIGN} {weight:g}" * graph.folds_atoms
        for atom, weight in zip(atoms, weights, strict=True)
    ]
    axes.set_yticks(np.arange(len(atoms)) - 0.2, names)
    axes.set_ylim(len(atoms) - 1, min(-1, len(atoms) - 3))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    before = f"{_count(len(graph.geometry), 'atom')} and {_count(len(graph.fades), 'edge')}"
    after = f"{_count(classes, 'atom')} and {_count(len(senders), 'edge')}"
    folded = f"{before} fold to {after}" if graph.spec.fold else f"{before}, not folded"
    axes.set_title(folded, **HEADING)


def _add_elements(figure: Figure, graph: CellGraph) -> None:
    def ball(number: int, pale: bool) -> Line2D:
        fill, rim = element_colour(number, pale), "0.68" if pale else INK
        return Line2D([], [], linestyle="", marker="o", markersize=10, mfc=fill, mec=rim, mew=0.6)

    numbers = list(dict.fromkeys(graph.geometry.numbers.tolist()))
    entries = [(ball(number, False), SYMBOLS[number]) for number in numbers]
    if (graph.is_image & graph.is_real).any():
        entries.append((ball(numbers[0], True), "paler: a periodic image"))
    if graph.folds_atoms:
        letter = Line2D([], [], linestyle="", marker=r"$\mathsf{A}$", color=INK, mew=0.2)
        entries.append((letter, "atoms of one letter fold together"))
    add_legend(figure, entries, loc="outside lower center", ncols=12, handletextpad=0.2)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * int(number != 1)}"
