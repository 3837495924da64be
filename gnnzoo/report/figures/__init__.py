"""Every figure of a report, as a function of a run's folder that returns a matplotlib Figure.

Each also takes what `read_run` returns, which saves reading a large folder again.

A new figure is a function like these in a file of this folder. Name it in `__all__` below, and in
`selection.py` to put it on the page.
"""

from gnnzoo.report.figures.classification import confusion_matrix, roc_curve
from gnnzoo.report.figures.curves import learning_curves
from gnnzoo.report.figures.embeddings import embedding_map
from gnnzoo.report.figures.labels import distribution
from gnnzoo.report.figures.periodic_table import error_by_element
from gnnzoo.report.figures.regression import coverage, parity, residuals
from gnnzoo.report.figures.spectra import error_along_curve, example_curves
from gnnzoo.report.folders import read_run

__all__ = [
    "confusion_matrix",
    "coverage",
    "distribution",
    "embedding_map",
    "error_along_curve",
    "error_by_element",
    "example_curves",
    "learning_curves",
    "parity",
    "read_run",
    "residuals",
    "roc_curve",
]
