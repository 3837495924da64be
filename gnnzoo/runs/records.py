"""The JSON and CSV files of a results folder, read so that a bad one is named with its cause."""

import csv
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from gnnzoo.errors import GnnzooError, prefixed
from gnnzoo.tables.writing import from_text_cell
from gnnzoo.targets.target import Target

METRICS_FILE = "metrics.json"
SUMMARY_FILE = "summary.json"
PREDICTIONS_FILE = "predictions.csv"
PARTS = ("train", "validation", "test")


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn a failure to read or understand `path` into a message that names it."""
    with prefixed(path):
        try:
            yield
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            raise GnnzooError(f"{place}: {problem['msg']}" if place else problem["msg"]) from None
        except OSError as error:
            raise GnnzooError(error.strerror or str(error)) from None
        except (ValueError, EOFError, csv.Error, zlib.error) as error:
            raise GnnzooError(str(error).strip()) from None


class Scores(BaseModel):
    """Of one target on some rows. A score that does not apply is None."""

    model_config = ConfigDict(allow_inf_nan=False)

    count: int | None = None
    unit: str = ""
    mae: float | None = None
    rmse: float | None = None
    max_error: float | None = None
    r2: float | None = None
    log_mae: float | None = None
    coverage: float | None = None
    interval_width: float | None = None
    accuracy: float | None = None
    balanced_accuracy: float | None = None
    roc_auc: float | None = None
    f1: float | None = None
    types: dict[str, "Scores"] = {}
    folds: list["Scores"] = []
    baseline: "Scores | None" = None  # on the same rows; in no file


class _File(BaseModel):
    @classmethod
    def read(cls, path: Path) -> Self:
        with blaming(path):
            return cls.model_validate_json(path.read_bytes())


class Claim(_File):
    """`run.json`"""

    config: dict[str, Any]


class Record(_File):
    """What `metrics.json` and `summary.json` share."""

    format_version: Literal[1]
    model: str
    pretrained: str | None = None
    parameters: int | None = None
    threads: int | None = None
    hardware: dict[str, Any] = {}
    versions: dict[str, str] = {}


class DataRecord(BaseModel):
    name: str
    official_data: bool = True


class Metrics(Record):
    data: DataRecord
    seconds: float
    rows: dict[str, int] = {}
    targets: list[Target] = []  # release 0.1 wrote none
    scores: dict[str, dict[str, Scores]] = {}  # by part, then by target; a forest has none
    on_both_sides: list[Any] = []


class Fold(BaseModel):
    fold: int = Field(ge=0, le=4)
    score: float
    scores: Scores
    seconds: float


class Summary(Record):
    task: str
    official_data: bool
    rows: int
    scored_on: Literal["test", "validation"]
    score: float
    folds: list[Fold] = Field(min_length=1)
    config: dict[str, Any]


def csv_options(path: Path, texts: list[str], numbers: list[str]) -> dict[str, Any]:
    """Arguments of `pandas.read_csv` for these columns, under which `NA` and `007` stay text."""
    header = csv_header(path)
    for name in (*texts, *numbers):
        if name not in header:
            raise GnnzooError(f"it has no column {name!r}")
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


def csv_header(path: Path) -> list[str]:
    cells = pd.read_csv(path, header=None, nrows=1, dtype=object, keep_default_na=False).iloc[0]
    return [from_text_cell(cell) for cell in cells]


def read_csv(path: Path, texts: list[str], numbers: list[str] | None = None) -> pd.DataFrame:
    """By default, every column that is not among `texts` is read as numbers."""
    with blaming(path):
        if numbers is None:
            numbers = [name for name in csv_header(path) if name not in texts]
        table = pd.read_csv(path, **csv_options(path, texts, numbers))
    for name in texts:
        table[name] = table[name].map(from_text_cell)
    return table
