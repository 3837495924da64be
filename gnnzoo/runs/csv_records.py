"""A run's `history.csv` and `embedding_map.csv`, and how any CSV file of results is parsed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gnnzoo.errors import GnnzooError
from gnnzoo.runs.records import naming_read_errors
from gnnzoo.tables.writing import save_csv, unescape_formula

HISTORY_FILE = "history.csv"
EMBEDDING_MAP_FILE = "embedding_map.csv"


def write_history(folder: Path, epochs: Sequence[Mapping[str, float]]) -> None:
    """Write one row for each epoch: `epoch`, `train_loss` and whatever else was logged."""
    save_csv(folder / HISTORY_FILE, list(epochs[0]), epochs)


def read_history(folder: Path) -> pd.DataFrame:
    """Return one row for each epoch. Every column holds numbers, and an empty cell is NaN."""
    path = folder / HISTORY_FILE
    with naming_read_errors(path):
        columns = dict.fromkeys(["epoch", "train_loss", *read_header(path)])
    return read_columns(path, [], list(columns))


def write_embedding_map(folder: Path, ids: Sequence[str], x: np.ndarray, y: np.ndarray) -> None:
    """Write each structure's place on the first two principal components of the embeddings."""
    save_csv(folder / EMBEDDING_MAP_FILE, ["id", "x", "y"], [{"id": list(ids), "x": x, "y": y}])


def read_embedding_map(folder: Path) -> pd.DataFrame:
    """Return the columns `id`, `x` and `y`."""
    return read_columns(folder / EMBEDDING_MAP_FILE, ["id"], ["x", "y"])


def read_header(path: Path) -> list[str]:
    """Return the names of the columns of a CSV file that gnnzoo wrote."""
    cells = pd.read_csv(path, header=None, nrows=1, dtype=object, keep_default_na=False).iloc[0]
    return [unescape_formula(cell) for cell in cells]


def read_columns(path: Path, texts: Sequence[str], numbers: Sequence[str]) -> pd.DataFrame:
    """Return these columns of a CSV file that gnnzoo wrote, with each number exactly as written."""
    with naming_read_errors(path):
        options = parser_options(path, texts, numbers)
        table = pd.read_csv(path, float_precision="round_trip", **options)
    for name in texts:
        table[name] = table[name].map(unescape_formula)
    return table


def parser_options(path: Path, texts: Sequence[str], numbers: Sequence[str]) -> dict[str, Any]:
    """Return the arguments of `pandas.read_csv` for these columns. Ids like `NA` stay text."""
    header = read_header(path)
    if missing := [name for name in (*texts, *numbers) if name not in header]:
        raise GnnzooError(f"it has no column {missing[0]!r}")
    with path.open("rb") as file:
        is_crlf = file.readline().endswith(b"\r\n")
    return {
        "header": 0,
        "names": header,
        "usecols": [*texts, *numbers],
        "dtype": dict.fromkeys(texts, object) | dict.fromkeys(numbers, float),
        "keep_default_na": False,
        "na_values": {name: [""] for name in numbers},
        # Python's writer leaves a lone carriage return in an id unquoted.
        "lineterminator": None if is_crlf or path.suffix == ".gz" else "\n",
    }
