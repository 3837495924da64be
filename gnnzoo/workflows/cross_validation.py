"""k-fold cross-validation of a user's data: each row is tested exactly once."""

import csv
import io
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from gnnzoo.data.splits import Split
from gnnzoo.files import write_text
from gnnzoo.runs.execute import run_jobs
from gnnzoo.runs.run import Experiment, read_metrics
from gnnzoo.train.trainer import is_first_process

FOLDS_FILE = "cross_validation.csv"


def cross_validate(
    experiment: Experiment, splits: Sequence[Split], out: Path, jobs: int | None
) -> dict[str, Any]:
    """Run each fold in a folder of its own. Returns each target's test scores, mean and by fold."""
    folders = [out / f"fold_{fold}" for fold in range(len(splits))]
    for split, folder in zip(splits, folders, strict=True):
        if folder.exists():  # a refusal comes now, and not after other folds have trained
            experiment.claim(split, folder)
    runs = [partial(experiment.run, *pair) for pair in zip(splits, folders, strict=True)]
    run_jobs(runs, experiment.config.train, jobs, None, out)
    if not is_first_process(experiment.config.train):
        return {}
    _join_test_rows(folders, out / FOLDS_FILE)
    by_fold = [read_metrics(folder)["scores"]["test"] for folder in folders]
    return {name: _summary([scores[name] for scores in by_fold]) for name in by_fold[0]}


def _summary(folds: list[dict[str, Any]]) -> dict[str, Any]:
    """Each score over the folds that have it: a rare class may be absent from some."""
    combine: dict[str, Any] = {"count": sum, "unit": max, "max_error": max, "types": _by_type}
    summary = {}
    for name in dict.fromkeys(name for fold in folds for name in fold):
        values = [fold[name] for fold in folds if fold.get(name) is not None]
        summary[name] = combine.get(name, fmean)(values) if values else None
    return summary | {"folds": folds}


def _by_type(folds: list[dict[str, Any]]) -> dict[str, Any]:
    names = sorted({name for fold in folds for name in fold})
    return {name: _summary([fold[name] for fold in folds if name in fold]) for name in names}


def _join_test_rows(folders: Sequence[Path], path: Path) -> None:
    rows = []
    for fold, folder in enumerate(folders):
        with (folder / "predictions.csv").open(newline="", encoding="utf-8") as file:
            rows += [row | {"fold": fold} for row in csv.DictReader(file) if row["split"] == "test"]
    # A fold with too few validation rows has no intervals.
    columns = [name for name in max(rows, key=len) if name != "split"]
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_text(path, text.getvalue())
