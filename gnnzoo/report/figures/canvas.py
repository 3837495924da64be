"""What all figures share: their look, the handling of users' text, and clouds of points."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure, FigureBase
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

BLUE, ORANGE, GREY, INK = "#2a6fb0", "#d9730d", "#aab4be", "#1f2933"
PALETTE = (BLUE, ORANGE, "#2e9668", "#c2447a", "#7a5cc7", "#8a6a3b", "#1aa3b8", "#5b6670")
PART_COLOURS = {"train": GREY, "validation": ORANGE, "test": BLUE}
DENSITY = ListedColormap(colormaps["YlGnBu"](np.linspace(0.4, 1, 64)))  # one point stays visible
SIZE = (4.6, 3.9)  # inches; small, so that its text is still legible on a phone
MOST_POINTS = 1500  # more would hide each other, and are counted in bins


class Chart(Figure):
    """A matplotlib Figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        """A notebook shows a plain Figure only once pyplot has been loaded."""
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=120)
        return buffer.getvalue()


def new_figure(title: str, notes: Sequence[str] = (), size: tuple[float, float] = SIZE) -> Figure:
    """Return an empty figure of `size` inches, with `notes` on the lines below its title."""
    figure = Chart(figsize=size, layout="constrained")
    lines = [plain(line, int(size[0] * 13)) for line in (title, *notes)]
    if len(notes) > 1 and len(" · ".join(lines[1:])) < size[0] * 13:
        lines[1:] = [" · ".join(lines[1:])]
    figure.suptitle("\n".join(lines), fontsize=9.5, color=INK)
    return figure


def style_axes(axes: Axes, x_label: str = "", y_label: str = "", ticks: int = 6) -> Axes:
    """Give `axes` gnnzoo's look, their labels and about `ticks` ticks each. Return them."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(labelsize=9, color=GREY, labelcolor=INK)
    axes.set_xlabel(plain(x_label, 56), color=INK)
    axes.set_ylabel(plain(y_label, 44), color=INK)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    return axes


def label_log_axis(axis: Axis, low: float, high: float) -> None:
    """Label a logarithmic axis with plain numbers, as matplotlib's mathtext is slow."""
    decades = math.log10(high / low)
    steps = (1.0,) if decades > 2.2 else (1.0, 2.0, 5.0)
    is_narrow = decades < 0.8
    axis.set_major_locator(MaxNLocator(4) if is_narrow else LogLocator(subs=steps, numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))


def add_legend(
    owner: Axes | FigureBase, entries: Sequence[tuple[Artist, str]], **options: Any
) -> None:
    """Add a legend of (handle, name) `entries`. `options` go to matplotlib's `legend`."""
    # The names go in afterwards, since matplotlib 3.9 drops one that begins with an underscore.
    handles = [handle for handle, _ in entries]
    legend = owner.legend(handles, ["-"] * len(handles), frameon=False, fontsize=8.5, **options)
    for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(plain(name, 64))


def add_colour_bar(figure: Figure, colours: ScalarMappable, label: str, **options: Any) -> None:
    """Add a labelled colour bar. `options` go to matplotlib's `colorbar`."""
    bar = figure.colorbar(colours, aspect=30, **options)
    bar.set_label(plain(label, 44), fontsize=9, color=INK)
    bar.ax.spines["outline"].set_visible(False)
    bar.ax.tick_params(labelsize=8, color=GREY, labelcolor=INK)
    if isinstance(colours.norm, LogNorm):
        axis = bar.ax.yaxis if bar.orientation == "vertical" else bar.ax.xaxis
        label_log_axis(axis, *colours.get_clim())


def add_note(axes: Axes, text: str) -> None:
    """Write `text` in the upper left corner."""
    note = axes.text(0.03, 0.97, text, va="top", fontsize=9, color=INK)
    note.set(transform=axes.transAxes, in_layout=False)


def plain(text: str, longest: int = 40) -> str:
    """Return a user's text, escaped so that matplotlib draws it literally, and shortened."""
    text = "".join(c if _can_draw(c) else c.encode("unicode_escape").decode() for c in text)
    return shortened(text, longest).replace("$", r"\$")


def shortened(text: str, longest: int) -> str:
    """Return `text` cut to `longest` characters by leaving out its middle.

    Names tend to differ at their ends, and a label ends in its unit.
    """
    half = (longest - 1) // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[-half:]}"


def _can_draw(character: str) -> bool:
    if not character.isprintable():
        return False
    if character.isascii() or rcParams["svg.fonttype"] == "none":  # then a browser draws the text
        return True
    fonts = (findfont(FontProperties(family=[family])) for family in rcParams["font.family"])
    return any(get_font(font).get_char_index(ord(character)) for font in fonts)


def number(value: float, digits: int = 4) -> str:
    """Return `value` as text with `digits` significant digits, and commas between thousands."""
    if value < 1 and round(value, digits) == 1:  # or a good R² would read as perfect
        digits += 3
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e7 else f"{value:z,.{digits}g}"


def limits(*columns: np.ndarray, log: bool = False, margin: float = 0.04) -> tuple[float, float]:
    """Return a range that holds all values, and has a width even where they are equal."""
    low, high = min(c.min() for c in columns), max(c.max() for c in columns)
    if log:
        low, high = limits(np.log10(np.maximum([low, high], 1e-300)), margin=margin)
        return 10**low, 10**high
    room = (high - low) * margin if high - low > 1e-9 * abs(high) else abs(high) * 0.05 or 0.5
    return float(low - room), float(high + room)


def bin_edges(span: Sequence[float], bins: int, log: bool = False) -> np.ndarray:
    """Return the edges of `bins` equal bins over `span`, on a linear or a logarithmic axis."""
    return (np.geomspace if log else np.linspace)(span[0], span[1], bins + 1)


def draw_cloud(axes: Axes, x: np.ndarray, y: np.ndarray, bins: int = 90) -> ScalarMappable | None:
    """Draw points within the axes' limits. If they are many, draw and return counts in bins."""
    if len(x) <= MOST_POINTS:
        size, alpha = (20, 0.8) if len(x) < 150 else (9, 0.55)
        axes.scatter(x, y, s=size, color=BLUE, alpha=alpha, linewidths=0)
        return None
    across = bin_edges(axes.get_xlim(), bins, axes.get_xscale() == "log")
    up = bin_edges(axes.get_ylim(), bins, axes.get_yscale() == "log")
    counts = np.histogram2d(y, x, [up, across])[0]
    norm = LogNorm(1, max(counts.max(), 10))
    shown = np.ma.masked_equal(counts, 0)
    return axes.pcolormesh(across, up, shown, cmap=DENSITY, norm=norm, rasterized=True)
