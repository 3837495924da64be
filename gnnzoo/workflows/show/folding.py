"""The graph that a model gets: a row for each atom, and a stem for each edge into it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

from gnnzoo.progress import counted
from gnnzoo.report.figures.canvas import INK, style_axes
from gnnzoo.workflows.show.cell import CellGraph
from gnnzoo.workflows.show.scene import element_colour

MOST_ROWS = 6
SAME_LENGTH = 1e-3  # A; such edges would hide each other, so they stand on one another
LABELS_ACROSS = 36


def draw_folding(axes: Axes, graph: CellGraph) -> None:
    """Draw the graph that the model gets on `axes`, for a few typical atoms."""
    packed, atoms = graph.packed, graph.typical_atoms(MOST_ROWS)
    rows = [_stems(graph, atom) for atom in atoms]
    tallest = max(2, *(heights.max(initial=0) for _, heights, _ in rows))
    room = np.ptp(packed["edge_length"]) / LABELS_ACROSS if len(graph.fades) else 0
    above = axes.transData + ScaledTranslation(0, 4 / 72, axes.figure.dpi_scale_trans)
    for row, (lengths, heights, numbers) in enumerate(rows):
        tops, fills = row - 0.55 * heights / tallest, [element_colour(n) for n in numbers]
        axes.axhline(row, color="0.85", linewidth=0.8, zorder=0)
        axes.vlines(lengths, row, tops, color="0.55", linewidth=0.8)
        axes.scatter(lengths, tops, 24, facecolors=fills, edgecolors=INK, linewidths=0.4, zorder=3)
        labelled = -np.inf
        for index in np.flatnonzero(np.diff(lengths, append=np.inf) > SAME_LENGTH):
            if heights[index] > 1 and lengths[index] - labelled > room:
                labelled, text = lengths[index], f"{heights[index]:g}"
                axes.text(labelled, tops[index], text, size=7, ha="center", transform=above)

    classes, weights = len(packed["z"]), packed["atom_weight"][graph.classes[atoms]]
    some = f"; {len(atoms)} of {classes:,} atoms" if len(atoms) < classes else ""
    style_axes(axes, f"edge length (Å){some}")
    names = [
        graph.name(atom) + (f" \N{MULTIPLICATION SIGN} {weight:g}" if graph.folds_atoms else "")
        for atom, weight in zip(atoms, weights, strict=True)
    ]
    axes.set_yticks(np.arange(len(atoms)) - 0.2, names)
    axes.set_ylim(len(atoms) - 1, min(-1, len(atoms) - 3))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    if not len(graph.fades):
        axes.set_xticks([])
    axes.set_title(_heading(graph), fontsize=9.5, color=INK)


def _heading(graph: CellGraph) -> str:
    before, after = (
        f"{counted(len(atoms), 'atom')} and {counted(len(edges), 'edge')}"
        for atoms, edges in [
            (graph.geometry.numbers, graph.fades),
            (graph.packed["z"], graph.packed["edge_length"]),
        ]
    )
    if not graph.spec.fold:
        return f"{before}; this model does not fold"
    return f"{before}; nothing folds" if before == after else f"{before} fold to {after}"


def _stems(graph: CellGraph, atom: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the length, the stem's height and the sender's element of each edge into an atom."""
    packed = graph.packed
    senders, receivers = packed["edge_index"]
    into = np.flatnonzero(receivers == graph.classes[atom])
    into = into[np.argsort(packed["edge_length"][into], kind="stable")]
    lengths, counts = packed["edge_length"][into], packed["edge_weight"][into]
    is_first = np.diff(lengths, prepend=-np.inf) > SAME_LENGTH
    totals = np.cumsum(counts)
    below = (totals - counts)[is_first][np.cumsum(is_first) - 1]
    return lengths, totals - below, packed["z"][senders[into]]
