"""Plots of molecular dynamics. Each returns a new figure, or the figure of the `axes` given."""

from collections.abc import Mapping, Sequence

import numpy as np
from ase import Atoms
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gnnzoo.report.dynamics_rdf import radial_distribution

Log = Mapping[str, np.ndarray]  # the columns of a run's log.csv
_COLOURS = 10  # in matplotlib's cycle
_LINE_STYLES = ("-", "--", ":", "-.")


def temperature_figure(log: Log, target: float | None = None, axes: Axes | None = None) -> Figure:
    figure, axes = _canvas(axes)
    axes.plot(log["time_fs"] / 1000, log["temperature_K"], linewidth=1, marker=_marker(log))
    if target is not None:
        axes.axhline(target, color="0.4", linestyle="--", linewidth=1, label="thermostat")
        axes.legend(frameon=False)
    axes.set(xlabel="Time (ps)", ylabel="Temperature (K)")
    return figure


def energy_figure(log: Log, atom_count: int, axes: Axes | None = None) -> Figure:
    """Each energy less its first value, so that a drift shows beside the fluctuations."""
    figure, axes = _canvas(axes)
    for name in ("potential", "kinetic", "total"):
        change = 1000 * (log[f"{name}_eV"] - log[f"{name}_eV"][0]) / atom_count
        axes.plot(log["time_fs"] / 1000, change, linewidth=1, marker=_marker(log), label=name)
    axes.set(xlabel="Time (ps)", ylabel="Change in energy (meV/atom)")
    axes.legend(frameon=False)
    return figure


def rdf_figure(frames: Sequence[Atoms], cutoff: float = 8.0, axes: Axes | None = None) -> Figure:
    figure, axes = _canvas(axes)
    distances, curves, is_bulk = radial_distribution(frames, cutoff)
    for index, (pair, curve) in enumerate(curves.items()):
        style = _LINE_STYLES[index // _COLOURS % len(_LINE_STYLES)]
        axes.plot(distances, curve, linewidth=1, linestyle=style, label=pair)
    if is_bulk:
        axes.axhline(1, color="0.4", linestyle="--", linewidth=1)
    label = "Radial distribution g(r)" if is_bulk else "Neighbours per Å"
    axes.set(xlabel="Distance (Å)", ylabel=label, xlim=(0, cutoff), ylim=(0, None))
    axes.legend(frameon=False, ncols=1 + len(curves) // _COLOURS, fontsize="small")
    return figure


def overview_figure(log: Log, frames: Sequence[Atoms], target: float | None = None) -> Figure:
    figure = Figure(figsize=(12, 3.6), dpi=120, layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    temperature_figure(log, target, left)
    energy_figure(log, len(frames[0]), middle)
    return rdf_figure(frames, axes=right)


def _canvas(axes: Axes | None) -> tuple[Figure, Axes]:
    axes = axes or Figure(figsize=(5, 3.6), dpi=120, layout="constrained").subplots()
    figure = axes.figure.figure  # the whole one, if the axes are in a subfigure
    return figure, axes


def _marker(log: Log) -> str:
    """A run that blew up at once has one row, through which no line shows."""
    return "o" if len(log["time_fs"]) == 1 else ""
