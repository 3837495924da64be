"""The tables that show how a model's errors depend on each further input."""

import numpy as np
import pandas as pd

from gnnzoo.report.blocks import PageRow, PageTable
from gnnzoo.runs.results import RunResults, TargetResults

MOST_NUMBERS = 12  # an input with more different numbers is cut into ranges
RANGES = 8


def input_tables(run: RunResults, result: TargetResults) -> list[PageTable]:
    """Return a table for each further input, with the errors at each of its values or ranges."""
    if not result.has_labels:
        return []
    is_categorical = result.kind.is_categorical
    columns = {"Share wrong" if is_categorical else result.with_unit("MAE"): result.errors}
    if "width" in result.values:
        columns["Coverage"] = result.values["covered"].to_numpy(float)
        columns[result.with_unit("Interval width")] = result.values["width"].to_numpy()
    tables = []
    for name, column in result.inputs.items():
        is_number = run.settings[f"inputs.{name}.kind"] == "number"
        texts = result.values[column].astype(str).to_numpy()
        rows = []
        for label, group in pd.DataFrame(columns).groupby(_groups(texts, is_number), observed=True):
            means = {key: float(mean) for key, mean in group.mean().items()}
            cells = [f"{x:.1%}" if key == "Coverage" else x for key, x in means.items()]
            rows.append(PageRow([str(label), len(group), *cells]))
        title = f"By {name}, on {result.rows_name}"
        tables.append(PageTable(title, [name, "Values", *columns], rows, badges=run.caveats))
    return tables


def _groups(texts: np.ndarray, is_number: bool) -> pd.Categorical:
    """Return each row's category, number or range of numbers, in the order of a table's rows."""
    if not is_number:
        return pd.Categorical(texts)
    numbers = texts.astype(float)
    different = np.unique(numbers)
    parts = np.array_split(different, RANGES if len(different) > MOST_NUMBERS else len(different))
    labels = [f"{x[0]:.10g}" if len(x) == 1 else f"{x[0]:.10g} to {x[-1]:.10g}" for x in parts]
    codes = np.searchsorted([part[-1] for part in parts], numbers)
    return pd.Categorical(np.array(labels)[codes], categories=list(dict.fromkeys(labels)))
