"""The figure of the error by element."""

import math

import numpy as np
import pandas as pd
from matplotlib.collections import PolyCollection
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from gnnzoo.elements import SYMBOLS, element_property
from gnnzoo.report.figures import canvas
from gnnzoo.report.figures.canvas import GREY, INK, new_figure
from gnnzoo.report.folders import RunLike, read_labelled
from gnnzoo.runs.predictions import composition
from gnnzoo.runs.results import TargetResults

FEW_STRUCTURES = 5  # a mean over fewer is mostly chance
PALEST_MEDIAN = 0.25  # the least place of the median element on the scale of colours
SQUARE = 0.47 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


def error_by_element(run: RunLike, target: str | None = None) -> Figure:
    """Draw a periodic table of the mean error of the structures that hold each element.

    For a per-atom target, an element's error is that of its own atoms.

    Args:
        run: The folder of a run or of a Matbench task, or what `read_run` returned.
        target: The target's name. By default, the first target.

    Returns:
        A new matplotlib figure.
    """
    run, result = read_labelled(run, target)
    found = element_errors(result)
    figure = new_figure(result.title, run.caveats, (9.2, 5.2))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0.01, 0.01, 0.98, 0.9), xlim=(0.4, 18.6), ylim=(10, 0.4))
    axes.set_axis_off()
    places, errors = _places(), found["error"]
    scale = _colour_scale(errors.to_numpy())
    absent = [n for n in range(1, len(SYMBOLS)) if n not in found.index]
    axes.add_collection(PolyCollection(places[absent, None] + SQUARE, facecolors="#f1f3f5"))
    cells = PolyCollection(places[found.index, None] + SQUARE, array=errors, cmap="YlOrRd")
    cells.set_norm(scale)
    axes.add_collection(cells)
    for element in absent:
        x, y = places[element]
        axes.text(x, y, SYMBOLS[element], ha="center", va="center", color=GREY)
    for element, error, structures in found.itertuples():
        (x, y), colour = places[element], "white" if scale(error) > 0.62 else INK
        value = f"{error:.0%}" if result.kind.is_categorical else _brief(error)
        axes.text(x, y, SYMBOLS[element], ha="center", color=colour, weight="bold")
        value = value if structures >= FEW_STRUCTURES else f"({value})"
        axes.text(x, y + 0.33, value, ha="center", color=colour, fontsize=7)
    canvas.add_colour_bar(
        figure,
        cells,
        "Share misclassified" if result.kind.is_categorical else result.with_unit("MAE"),
        cax=figure.add_axes((0.2, 0.8, 0.38, 0.025)),
        orientation="horizontal",
        format=PercentFormatter(1, decimals=0) if result.kind.is_categorical else None,
    )
    return figure


def element_errors(result: TargetResults) -> pd.DataFrame:
    """Return by atomic number the mean `error`, and the number of `structures` behind it."""
    values, errors = result.values, pd.Series(result.errors)
    if "element" in values:
        structures = values["structure"].groupby(values["element"]).nunique()
        means = errors.groupby(values["element"]).mean()
        return pd.DataFrame({"error": means, "structures": structures})
    formulas = values.groupby("structure")["formula"].head(1).astype(object)
    each = errors.groupby(values["structure"], sort=False).mean()
    by_formula = each.groupby(formulas.to_numpy()).agg(["sum", "count"])
    # A crystal at eight temperatures counts once, by its formula.
    by_formula["structures"] = 1 if result.inputs else by_formula["count"]
    by_formula["element"] = [list(composition(formula)) for formula in by_formula.index]
    totals = by_formula.explode("element").groupby("element").sum()
    totals.index = totals.index.astype(int)
    return totals.assign(error=totals["sum"] / totals["count"])[["error", "structures"]]


def _colour_scale(errors: np.ndarray) -> PowerNorm:
    """Return a scale from 0 to the largest error, bent so that no outlier pales the rest."""
    top = float(errors.max()) or 1.0
    share = float(np.median(errors)) / top
    power = math.log(PALEST_MEDIAN) / math.log(share) if 0 < share < PALEST_MEDIAN else 1.0
    return PowerNorm(power, 0, top)


def _places() -> np.ndarray:
    """Return each element's column and row as [119, 2], with the f block below the rest."""
    places = np.stack([element_property("group"), element_property("period")], axis=1)
    for first, row in ((57, 8.4), (89, 9.4)):
        places[first : first + 14] = [(3 + step, row) for step in range(14)]
    return places


def _brief(error: float) -> str:
    """Return `error` in at most six characters."""
    if 10 <= error < 1e5 or not error:
        return f"{error:.0f}"
    return f"{error:.2g}" if 1e-3 <= error < 10 else f"{error:.0e}"
