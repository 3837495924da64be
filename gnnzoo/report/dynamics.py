"""Plots of molecular dynamics. Each returns a new figure, or the figure of the `axes` given."""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from ase import Atoms
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from vesin import NeighborList

from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import GnnzooError
from gnnzoo.formats.to_ase import geometry_of
from gnnzoo.report.figures.canvas import BLUE, INK, ORANGE, PALETTE, SIZE, Chart, style_axes
from gnnzoo.structures.vacuum import repeating_directions

__all__ = [
    "energy_figure",
    "overview_figure",
    "radial_distribution",
    "rdf_figure",
    "temperature_figure",
]

Log = Mapping[str, np.ndarray]  # the columns of a run's log.csv
_LINE_STYLES = ("-", "--", ":", "-.")


def temperature_figure(log: Log, target: float | None = None, axes: Axes | None = None) -> Figure:
    """Draw the temperature against time.

    Args:
        log: The columns of a run's `log.csv`, as in `gnnzoo.md(...).log`.
        target: The thermostat's temperature in K, which is drawn as a dashed line.
        axes: Where to draw. By default, in a new figure.

    Returns:
        The matplotlib figure.
    """
    figure, axes = _panel(axes, "Time (ps)", "Temperature (K)")
    _plot_in_time(axes, log, log["temperature_K"], BLUE)
    if target is not None:
        axes.axhline(target, color=INK, linestyle="--", linewidth=1, label="thermostat")
        axes.legend(frameon=False, loc="lower right")
    return figure


def energy_figure(log: Log, atom_count: int, axes: Axes | None = None) -> Figure:
    """Draw the change of the potential, kinetic and total energy since the first step.

    A drift of the total then shows beside the fluctuations.

    Args:
        log: The columns of a run's `log.csv`, as in `gnnzoo.md(...).log`.
        atom_count: The number of atoms, by which the energies are divided.
        axes: Where to draw. By default, in a new figure.

    Returns:
        The matplotlib figure.
    """
    figure, axes = _panel(axes, "Time (ps)", "Change in energy (meV/atom)")
    for name, colour in (("potential", BLUE), ("kinetic", ORANGE), ("total", INK)):
        change = 1000 * (log[f"{name}_eV"] - log[f"{name}_eV"][0]) / atom_count
        _plot_in_time(axes, log, change, colour, name)
    axes.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure


def rdf_figure(frames: Sequence[Atoms], cutoff: float = 8.0, axes: Axes | None = None) -> Figure:
    """Draw the radial distribution of each pair of elements.

    Args:
        frames: Snapshots of the same atoms, as from `gnnzoo.md(...).frames()`.
        cutoff: The largest distance, in Å.
        axes: Where to draw. By default, in a new figure.

    Returns:
        The matplotlib figure.
    """
    distances, curves, is_bulk = radial_distribution(frames, cutoff)
    label = "Radial distribution g(r)" if is_bulk else "Neighbours per Å"
    figure, axes = _panel(axes, "Distance (Å)", label)
    for index, (pair, curve) in enumerate(curves.items()):
        turn, colour = divmod(index, len(PALETTE))
        style = _LINE_STYLES[turn % len(_LINE_STYLES)]
        axes.plot(distances, curve, style, color=PALETTE[colour], linewidth=1, label=pair)
    if is_bulk:
        axes.axhline(1, color=INK, linestyle=":", linewidth=0.8)
    axes.set(xlim=(0, cutoff), ylim=(0, None))
    axes.legend(frameon=False, ncols=1 + len(curves) // 12, fontsize="small")
    return figure


def overview_figure(log: Log, frames: Sequence[Atoms], target: float | None = None) -> Figure:
    """Draw the temperature, the energies and the radial distribution side by side.

    Args:
        log: The columns of a run's `log.csv`, as in `gnnzoo.md(...).log`.
        frames: Snapshots of the same atoms, as from `gnnzoo.md(...).frames()`.
        target: The thermostat's temperature in K, which is drawn as a dashed line.

    Returns:
        The matplotlib figure.
    """
    figure = Chart(figsize=(12, 3.6), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    temperature_figure(log, target, left)
    energy_figure(log, len(frames[0]), middle)
    return rdf_figure(frames, axes=right)


def _panel(axes: Axes | None, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    axes = style_axes(
        axes or Chart(figsize=SIZE, layout="constrained").subplots(), x_label, y_label
    )
    return axes.figure.figure, axes  # the whole figure, if the axes are in a subfigure


def _plot_in_time(axes: Axes, log: Log, values: np.ndarray, colour: str, label: str = "") -> None:
    marker = "o" if len(values) == 1 else ""  # of a run that blew up at once
    axes.plot(log["time_fs"] / 1000, values, color=colour, linewidth=1, marker=marker, label=label)


class RadialDistribution(NamedTuple):
    """What `radial_distribution` returns."""

    distances: np.ndarray  # [bins], the middle of each, in angstroms
    curves: dict[str, np.ndarray]  # [bins] for each pair, named as in "Na-Cl"
    is_bulk: bool  # if so g(r); else the second element's atoms around one of the first, per A


def radial_distribution(
    frames: Sequence[Atoms], cutoff: float = 8.0, bins: int = 160
) -> RadialDistribution:
    """Compute the radial distribution of each pair of elements, averaged over the frames.

    Args:
        frames: Snapshots of the same atoms, as from `gnnzoo.md(...).frames()`.
        cutoff: The largest distance, in Å. Every periodic image counts, so it may exceed the cell.
        bins: The number of equal bins up to the cutoff.

    Returns:
        The distances, and g(r) for each pair. A slab or a molecule has no density to divide by, so
        it gets the number of neighbours per Å instead.
    """
    if not frames or any(not np.array_equal(f.numbers, frames[0].numbers) for f in frames):
        raise GnnzooError("a radial distribution needs one or more frames of the same atoms")
    is_bulk = len(repeating_directions(geometry_of(frames[0]))) == 3
    numbers, kinds, amounts = np.unique(frames[0].numbers, return_inverse=True, return_counts=True)
    edges = np.linspace(0, cutoff, bins + 1)
    counts = np.zeros((len(numbers), len(numbers), bins))
    search = NeighborList(cutoff=cutoff, full_list=True, n_threads=1)
    for frame in frames:
        sites = geometry_of(frame)
        first, second, lengths = search.compute(sites.positions, sites.cell, sites.periodic, "ijd")
        shells = np.minimum(lengths * (bins / cutoff), bins - 1).astype(int)
        np.add.at(counts, (kinds[first], kinds[second], shells), sites.volume if is_bulk else 1)
    counts /= len(frames) * amounts[:, None, None]
    counts /= amounts[:, None] * 4 / 3 * np.pi * np.diff(edges**3) if is_bulk else np.diff(edges)
    curves = {
        f"{SYMBOLS[numbers[a]]}-{SYMBOLS[numbers[b]]}": counts[a, b]
        for a, b in combinations_with_replacement(range(len(numbers)), 2)
    }
    return RadialDistribution((edges[1:] + edges[:-1]) / 2, curves, is_bulk)
