"""The result of a screening, as a grid of the substituted elements, coloured by stability."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from gnnzoo.data.hull import SUSPICIOUS_DEPTH
from gnnzoo.elements import ATOMIC_NUMBERS, element_property
from gnnzoo.progress import counted
from gnnzoo.report.figures.canvas import INK, add_colour_bar, add_legend, new_figure, plain

STRUCTURE = "structure"  # the axis of the input structures, beside those of the elements
MOST_LABELS, MOST_PANELS = 90, 12  # beyond these, the most stable are shown
WIDEST_GRID = 14.0  # inches
CELL, SMALLEST_CELL_WITH_TEXT = 0.5, 0.36  # inches
NO_VALUE = "#e4e7eb"
COLOURS = ScalarMappable(Normalize(0, 0.4), colormaps["viridis_r"].with_extremes(bad=NO_VALUE))
_ID = re.compile(r"(.*?)((?: [A-Z][a-z]?=[A-Z][a-z]?)*)", re.S)
_GROUPS = element_property("group")


class _Panel(NamedTuple):
    """A grid of candidates. An axis is its name, if it has one, and its labels."""

    title: str
    cells: pd.DataFrame
    across: tuple[str, list[str]]
    down: tuple[str | None, list[str]]


def stability_figure(table: pd.DataFrame) -> Figure:
    """Draw each candidate as a cell, coloured by its energy above the hull.

    Each substituted element is an axis, and so are the input structures if there are several. The
    two longest axes make the grid, and any others make a panel for each of their combinations.
    Structures in which different elements are substituted get different panels.

    Args:
        table: What `gnnzoo.screen` returns, some of its rows, or its CSV as pandas reads it.

    Returns:
        The figure. A dot marks a formula that is a known stable phase.
    """
    cells = _cells(table)
    families = cells.groupby("substituted", sort=False)
    room = max(1, MOST_PANELS // max(len(families), 1))
    shown = [panel for _, part in families for panel in _panels(part, room, len(families) > 1)]
    shown = shown[:MOST_PANELS] or [_Panel("", cells, (STRUCTURE, []), (None, [""]))]
    columns, rows = np.max([(len(x.across[1]), len(x.down[1])) for x in shown], axis=0).tolist()
    per_row = max(1, min(len(shown), 4, int(WIDEST_GRID / CELL) // max(columns, 1)))
    panel_rows = math.ceil(len(shown) / per_row)
    cell = min(CELL, WIDEST_GRID / max(columns, rows))

    count = sum(len(panel.cells) for panel in shown)
    title = (
        counted(count, "candidate")
        if count == len(cells)
        else f"{count:,} of {len(cells):,} candidates, around the most stable"
    )
    label_room = 1.4 * any(STRUCTURE in (panel.across[0], panel.down[0]) for panel in shown)
    width = per_row * (cell * columns + 0.7) + 1.1 + label_room
    height = panel_rows * (cell * rows + (1.2 if len(shown) > 1 else 0.75)) + 0.65 + label_room
    figure = new_figure(title, size=(max(width, 4.2), max(height, 2.6)))
    grid = figure.subplots(panel_rows, per_row, squeeze=False).ravel()
    for axes, panel in zip(grid, shown, strict=False):
        _draw_panel(axes, panel, cell)
        # The same limits give the cells of all panels one size.
        axes.set(aspect="equal", xlim=(-0.5, max(columns, 1) - 0.5))
        axes.set_ylim(len(panel.down[1]) - 0.5, len(panel.down[1]) - rows - 0.5)
    for axes in grid[len(shown) :]:
        axes.set_visible(False)
    add_colour_bar(figure, COLOURS, "Above the hull (eV/atom)", ax=grid, extend="both")
    _add_key(figure, cells)
    return figure


def _cells(table: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each candidate, the most stable first, with a column for each axis."""
    table = table.drop_duplicates("id").sort_values("e_above_hull")
    places = []
    for name in map(str, table["id"]):
        match = _ID.fullmatch(name)
        assert match
        elements = dict(pair.split("=") for pair in match[2].split())
        places.append({STRUCTURE: match[1], "substituted": " ".join(elements), **elements})
    cells = pd.DataFrame(places, columns=None if places else [STRUCTURE, "substituted"])
    file_names = cells[STRUCTURE].map(lambda name: Path(name).name)
    if file_names.nunique() == cells[STRUCTURE].nunique():
        cells[STRUCTURE] = file_names
    cells["value"] = table["e_above_hull"].to_numpy(float)
    cells["is_known"] = [
        isinstance(x, str) and x != "" and "+" not in x for x in table["decomposes_to"]
    ]
    is_suspicious = (cells["value"] < -SUSPICIOUS_DEPTH) & ~cells["is_known"]
    cells["mark"] = np.where(is_suspicious, "?", "")
    return cells


def _panels(cells: pd.DataFrame, most: int, is_one_of_many: bool) -> Iterator[_Panel]:
    """Yield the `most` most stable panels of candidates in which the same elements are replaced."""
    all_names = [STRUCTURE, *cells["substituted"].iloc[0].split()]
    names = [name for name in all_names if cells[name].nunique() > 1] or all_names[-1:]
    names.sort(key=lambda name: -cells[name].nunique())
    across, down, others = names[0], names[1] if len(names) > 1 else None, names[2:]
    if is_one_of_many and STRUCTURE not in names:
        others.insert(0, STRUCTURE)
    columns, rows = _labels(cells, across), _labels(cells, down)
    parts = list(cells.groupby(others, sort=False))[:most] if others else [((), cells)]
    for values, part in sorted(parts, key=lambda part: list(map(_order, others, part[0]))):
        visible = part[part[across].isin(columns) & (part[down].isin(rows) if down else True)]
        title = ", ".join(map(_choice, others, values))
        yield _Panel(title, visible, (across, columns), (down, rows))


def _labels(cells: pd.DataFrame, axis: str | None) -> list[str]:
    if axis is None:
        return [""]
    labels = list(cells[axis].unique()[:MOST_LABELS])
    return labels if axis == STRUCTURE else sorted(labels, key=lambda label: _order(axis, label))


def _order(axis: str, label: str) -> tuple[float, int, str]:
    """Return a sort key that puts the elements of one group of the periodic table together."""
    number = 0 if axis == STRUCTURE else ATOMIC_NUMBERS.get(label, 0)
    return (_GROUPS[number] if number else math.inf, number, label)


def _choice(axis: str, label: str) -> str:
    return label if axis == STRUCTURE else f"{label} in place of {axis}"


def _draw_panel(axes: Axes, panel: _Panel, cell_size: float) -> None:
    title, cells, across, down = panel
    axes.set_title(plain(title, 60), fontsize=9, color=INK)
    x, y = (
        np.array([labels.index(label) for label in cells[name]] if name else [0] * len(cells), int)
        for name, labels in (across, down)
    )
    values = np.full((len(down[1]), max(len(across[1]), 1)), np.nan)
    values[y, x] = cells["value"]
    edges = [np.arange(size + 1) - 0.5 for size in values.shape[::-1]]
    style: dict[str, Any] = {"cmap": COLOURS.cmap, "norm": COLOURS.norm}
    axes.pcolormesh(*edges, values, edgecolors="white", linewidth=cell_size * 2, **style)
    inks = np.array([INK if value < 0.17 else "white" for value in cells["value"]], object)
    known = cells["is_known"].to_numpy(bool)
    has_text = cell_size >= SMALLEST_CELL_WITH_TEXT
    offset = 0.3 if has_text else 0
    axes.scatter(x[known] + offset, y[known] - offset, s=30 * cell_size, c=list(inks[known]), lw=0)
    for column, row, value, mark, ink in zip(
        x, y, cells["value"], cells["mark"], inks, strict=True
    ):
        if has_text and not math.isnan(value):
            axes.text(
                column, row, f"{value:z.2f}{mark}", ha="center", va="center", size=8, color=ink
            )
    for axis, (name, labels) in ((axes.xaxis, across), (axes.yaxis, down)):
        axis.set_ticks(range(len(labels)), [plain(label, 24) for label in labels])
        if name not in (None, STRUCTURE):
            axis.set_label_text(f"In place of {name}", fontsize=9, color=INK)
    axes.tick_params(length=0, labelsize=9 if has_text else 6.5, labelcolor=INK)
    axes.tick_params("x", labelrotation=90 if across[0] == STRUCTURE else 0)
    axes.spines[:].set_visible(False)


def _add_key(figure: Figure, cells: pd.DataFrame) -> None:
    entries: list[tuple[Any, str]] = []
    if cells["is_known"].any():
        dot = Line2D([], [], marker="o", markersize=4, linestyle="", color=INK)
        entries.append((dot, "the formula is a known stable phase"))
    if cells["value"].isna().any():
        entries.append((Patch(color=NO_VALUE), "no value"))
    if entries:
        add_legend(figure, entries, loc="outside lower center", ncols=2)
