"""The JSON records of a results folder: a run's `metrics.json` and a task's `summary.json`.

The same class writes a record and reads it. A file holds the fields that its writer set, in the
order in which they are declared here. A field has a default where some writer or some release
leaves it out.
"""

import csv
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_serializer

from gnnzoo.errors import GnnzooError, prefixed
from gnnzoo.files import write_json
from gnnzoo.targets.target import Target

RESULT_FORMAT: Literal[1] = 1
RUN_FILE = "run.json"
METRICS_FILE = "metrics.json"
SUMMARY_FILE = "summary.json"
PREDICTIONS_FILE = "predictions.csv"
PARTS = ("train", "validation", "test")  # of a split
CROSS_VALIDATION = "cross-validation"  # stands beside the parts in `Metrics.scores`
QUICK_TREES, PARENT = "quick trees", "parent"  # the keys of `Scores.baselines`


@contextmanager
def naming_read_errors(path: Path) -> Iterator[None]:
    """Turn a failure to read or understand `path` into a GnnzooError that names the file."""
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


class Record(BaseModel):
    """A part of a results file."""

    def as_dict(self) -> dict[str, Any]:
        """Return the record as it stands in its file: plain values, and only the fields set."""
        return self.model_dump(mode="json", exclude_unset=True)


class RecordFile(Record):
    """A record that is a whole file of a results folder."""

    file_name: ClassVar[str]

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Return the record in `folder`. A missing or faulty file raises a GnnzooError."""
        path = folder / cls.file_name
        with naming_read_errors(path):
            return cls.model_validate_json(path.read_bytes())

    def write(self, folder: Path) -> None:
        """Write the record into `folder`, replacing any that is there."""
        write_json(folder / self.file_name, self.as_dict())


class Scores(Record):
    """The scores of one target on some rows. A score that does not apply is None.

    A kind of target may give further numbers under names of its own; they are kept.
    """

    model_config = ConfigDict(allow_inf_nan=False, extra="allow")
    __pydantic_extra__: dict[str, float | None] = Field(init=False)

    count: int | None = None
    unit: str = ""
    mae: float | None = None
    rmse: float | None = None
    max_error: float | None = None
    r2: float | None = None
    mape: float | None = None
    coverage: float | None = None
    interval_width: float | None = None
    log_mae: float | None = None
    types: dict[str, "Scores"] = {}  # by type of pair
    accuracy: float | None = None
    balanced_accuracy: float | None = None
    roc_auc: float | None = None
    f1: float | None = None
    folds: list["Scores"] = []  # of a cross-validation: the scores that these are the mean of
    baselines: dict[str, "Scores"] = {}  # of other models on the same rows
    # Of always giving the same answer, such as the training median.
    baseline: "Scores | None" = Field(default=None, exclude=True)  # computed when a run is read


def mean_scores(cv_folds: Sequence[Scores]) -> Scores:
    """Return the mean of each score over the folds that have it, with the folds under `folds`.

    A fold may lack a score: one without a rare class has no ROC-AUC. Counts are summed, and the
    largest error is the largest of any fold.
    """
    combine: dict[str, Any] = {
        "count": sum,
        "unit": max,
        "max_error": max,
        "types": _mean_by_name,
        "baselines": _mean_by_name,
        "baseline": mean_scores,
    }
    combined: dict[str, Any] = {}
    for name in sorted({name for scores in cv_folds for name in scores.model_fields_set}):
        found = [getattr(s, name) for s in cv_folds if name in s.model_fields_set]
        values = [value for value in found if value is not None]
        combined[name] = combine.get(name, fmean)(values) if values else None
    return Scores(**combined, folds=list(cv_folds))


def _mean_by_name(cv_folds: Sequence[dict[str, Scores]]) -> dict[str, Scores]:
    names = sorted({name for found in cv_folds for name in found})
    return {n: mean_scores([found[n] for found in cv_folds if n in found]) for n in names}


ScoresByPart = dict[str, dict[str, Scores]]  # by part of the split, then by target


class DataRecord(Record):
    """The data that a run learned from. Further keys say where they came from."""

    model_config = ConfigDict(extra="allow")

    name: str
    sha256: str | None = None
    official_data: bool = True  # false for a Matbench task's file that is not the official one


class Metrics(RecordFile):
    """`metrics.json`: what one run scored and cost. Written last, it marks a finished run."""

    file_name: ClassVar[str] = METRICS_FILE

    format_version: Literal[1]
    model: str
    pretrained: str | None = None  # the name of the model that was fine-tuned
    data: DataRecord
    split: dict[str, Any] = {}  # a network keeps this in its model card instead
    rows: dict[str, int] = {}  # by part of the split
    targets: list[Target] = []
    scores: ScoresByPart = {}  # a forest has none
    members: int = 1
    one_member_scores: ScoresByPart = {}  # of the first member alone, on held-out rows
    stretch_to_95: dict[str, float] = {}  # by target: the 95% interval's width over the 90% one's
    duplicates: list[Any] = []  # for each structure that stands in several rows, their ids
    on_both_sides: list[Any] = []  # for each that the split divides, its ids by part
    learned_by_parent: int = 0  # rows that the fine-tuned model had learned already
    parameters: int | None = None
    seconds: float
    baseline_seconds: float | None = None  # which `seconds` leaves out
    threads: int | None = None
    hardware: dict[str, Any] = {}
    versions: dict[str, str] = {}

    @field_serializer("targets")
    def _with_every_field(self, targets: list[Target]) -> list[dict[str, Any]]:
        return [target.model_dump(mode="json") for target in targets]


class CvFoldSummary(Record):
    """One fold in a task's summary."""

    fold: int = Field(ge=0, le=4)
    score: float
    scores: Scores
    one_member_score: float | None = None
    stretch_to_95: float | None = None  # as in `Metrics`, if the fold has intervals
    seconds: float
    threads: int | None = None


class SeedScore(Record):
    """The mean score of one seed over the folds of a task's summary."""

    seed: int
    score: float


class Summary(RecordFile):
    """`summary.json`: the scores of one Matbench task, over the folds that are finished."""

    file_name: ClassVar[str] = SUMMARY_FILE

    format_version: Literal[1]
    task: str
    model: str
    pretrained: str | None = None
    official_data: bool
    file_sha256: str | None = None
    rows: int
    scored_on: Literal["test", "validation"]
    metric: str = ""
    unit: str = ""
    score: float  # the mean of the folds' `score`
    members: int = 1
    folds: list[CvFoldSummary] = Field(min_length=1)
    threads: int | None = None
    config: dict[str, Any]
    parameters: int | None = None
    hardware: dict[str, Any] = {}
    versions: dict[str, str] = {}
    one_member_score: float | None = None
    # With several seeds, all of the above is of the first, and these three cover them all.
    seeds: list[SeedScore] = []
    mean: float | None = None
    spread: float | None = None  # the sample standard deviation of the seeds' scores

    @property
    def cv_folds(self) -> list[int]:
        """The numbers of the finished folds."""
        return [entry.fold for entry in self.folds]

    @property
    def cv_fold_scores(self) -> tuple[float, ...]:
        """The score of each finished fold."""
        return tuple(entry.score for entry in self.folds)

    @property
    def one_member_scores(self) -> tuple[float, ...]:
        """The score of each fold's first member alone; none unless the model has several."""
        return tuple(e.one_member_score for e in self.folds if e.one_member_score is not None)

    @property
    def seconds(self) -> float:
        """The mean time of one fold."""
        return fmean(entry.seconds for entry in self.folds)


class StoredConfig(RecordFile):
    """The part of `run.json` that a report shows. `runs/folder.py` writes that file."""

    file_name: ClassVar[str] = RUN_FILE

    config: dict[str, Any]


def cv_fold_folder(folder: Path, cv_fold: int) -> Path:
    """Return the folder of one fold, inside that of a cross-validation or a Matbench task."""
    return folder / f"fold_{cv_fold}"
