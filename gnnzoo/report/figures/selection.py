"""Which figures a report draws for a target, in order, with their titles and captions.

To put a new figure on the page, yield it from one of these two functions, under the condition in
which it applies.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from matplotlib.figure import Figure

from gnnzoo.report.figures.canvas import MOST_POINTS
from gnnzoo.report.figures.classification import confusion_matrix, roc_curve
from gnnzoo.report.figures.embeddings import embedding_map
from gnnzoo.report.figures.labels import distribution
from gnnzoo.report.figures.periodic_table import FEW_STRUCTURES, error_by_element
from gnnzoo.report.figures.regression import coverage, parity, residuals
from gnnzoo.report.figures.spectra import error_along_curve, example_curves
from gnnzoo.runs.predictions import composition
from gnnzoo.runs.records import Summary
from gnnzoo.runs.results import RunResults, TargetResults

FEWEST_COVERAGE_VALUES = 40  # fewer would make one bar


class PageFigure(NamedTuple):
    """A figure that is to go on the page."""

    title: str
    caption: str
    draw: Callable[[RunResults, str], Figure]  # takes the run and the target's name


def main_figures(result: TargetResults) -> Iterator[PageFigure]:
    """Yield the figures that say how good the predictions are. A comparison shows only these."""
    if result.values.empty:
        return
    if not result.has_labels:
        caption = "The folder holds no labels, so errors cannot be drawn."
        yield PageFigure("Predictions", caption, distribution)
    elif result.kind.is_categorical:
        caption = "Shaded by the share of each label's row."
        yield PageFigure("Confusion matrix", caption, confusion_matrix)
        if result.values["label"].nunique() > 1:
            caption = "A class against the rest. The diagonal is chance."
            if result.cv_folds > 1:
                caption += " The folds are pooled, so the area is not their mean."
            yield PageFigure("ROC curve", caption, roc_curve)
    else:
        if result.kind.is_sequence:
            caption = "The best, the median and the worst rows, by their MAE."
            yield PageFigure("True and predicted curves", caption, example_curves)
            yield PageFigure("Error along the curve", "Over all rows.", error_along_curve)
        caption = "A perfect model lies on the diagonal."
        if len(result.values) > MOST_POINTS:
            caption += " Every value is counted, and a lone one stays visible."
        yield PageFigure("Parity", caption, parity)
        yield PageFigure("Residuals", "Errors that lean to one side of zero are a bias.", residuals)


def further_figures(run: RunResults, result: TargetResults) -> Iterator[PageFigure]:
    """Yield the figures that follow the main ones on a single run's page."""
    if not result.has_labels:
        return
    source = ""  # of the figures that show one model's rows, where there are folds
    if isinstance(run.record, Summary):
        source = f" From fold {run.record.cv_folds[0]}."
    elif result.cv_folds:
        source = " From the final model."

    grouping = "type of pair" if result.kind.type_names else "part of the split"
    yield PageFigure("Distribution", f"The labels, by {grouping}.{source}", distribution)

    if run.embedding_map is not None:
        caption = f"Structures that the network finds alike lie close together.{source}"
        yield PageFigure("Map of embeddings", caption, embedding_map)

    if "width" in result.values and len(result.values) >= FEWEST_COVERAGE_VALUES:
        caption = "Equal groups, from the narrowest intervals to the widest."
        if result.part == "validation":
            caption += " These rows calibrated them."
        yield PageFigure("Interval coverage", caption, coverage)

    formulas = result.values["formula"].unique()
    if len({element for formula in formulas for element in composition(formula)}) > 1:
        among = "its atoms" if "element" in result.values else "the structures that hold it"
        caption = f"For each element, over {among}."
        caption += f" In brackets: fewer than {FEW_STRUCTURES} structures."
        yield PageFigure("Error by element", caption, error_by_element)
