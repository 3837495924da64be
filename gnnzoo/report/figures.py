"""Every figure of a report, as a function of a run's folder that returns a matplotlib Figure.

Each also takes what `read_run` returns, which saves reading a large folder again.
"""

from gnnzoo.report.classification import confusion_matrix, roc_curve
from gnnzoo.report.curves import learning_curves
from gnnzoo.report.embeddings import embedding_map
from gnnzoo.report.folders import read_run
from gnnzoo.report.labels import distribution
from gnnzoo.report.periodic_table import error_by_element
from gnnzoo.report.regression import coverage, parity, residuals

__all__ = [
    "confusion_matrix",
    "coverage",
    "distribution",
    "embedding_map",
    "error_by_element",
    "learning_curves",
    "parity",
    "read_run",
    "residuals",
    "roc_curve",
]
