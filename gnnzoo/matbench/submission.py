"""`results.json.gz` and `info.json`, as the Matbench repository takes them."""

import gzip
import hashlib
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from statistics import NormalDist
from typing import Any

import pandas as pd

from gnnzoo.files import WriteGuard, read_json, replacing, write_json
from gnnzoo.matbench.scores import submitted_scores
from gnnzoo.matbench.tasks import CV_FOLDS, TASKS, Task
from gnnzoo.progress import log
from gnnzoo.runs.predictions import read_task_predictions
from gnnzoo.runs.records import SUMMARY_FILE, Summary
from gnnzoo.targets.kind import COVERAGE

BENCHMARK = "matbench_v0.1"
RESULTS_FILE, INFO_FILE = "results.json.gz", "info.json"
# The board's reviewers ask how an entry's settings were chosen.
_ON_VALIDATION_ROWS = (
    "gnnzoo's default settings for this model were fixed before its test folds ran. They were "
    "chosen on rows held out of {}, and not inside each fold, so those rows include test rows of "
    "other folds."
)
HOW_CHOSEN = {
    "origami": _ON_VALIDATION_ROWS.format(
        "the training rows of fold 0 (and, for phonons, fold 1) of the six smaller structure tasks"
    ),
    **dict.fromkeys(("cgcnn", "graphconv", "schnet"), _ON_VALIDATION_ROWS.format("training folds")),
    **dict.fromkeys(
        ("alignn", "cogn", "forest", "megnet"), "gnnzoo's defaults for this model are untuned."
    ),
}
_MALFORMED = (ValueError, KeyError, TypeError, AttributeError)


def check_submission(out: Path, guard: WriteGuard) -> None:
    """Refuse now what `write_submission` would refuse after training."""
    guard.check(out / RESULTS_FILE, _is_our_results)
    reason = "is not gnnzoo's, or is no longer valid JSON"
    guard.check(out / INFO_FILE, _is_our_info, reason)


def write_submission(out: Path, guard: WriteGuard | None = None) -> None:
    """Write the submission of the tasks under `out` that have test scores on all their folds."""
    summaries = {
        task: summary
        for task in TASKS.values()
        if (out / task.name / SUMMARY_FILE).exists()
        and _is_complete(task, summary := Summary.read(out / task.name))
    }
    models = sorted({summary.model for summary in summaries.values()})
    if len(models) > 1:
        log.warning("%s mixes %s, so no submission is written", out, " and ".join(models))
    if len(models) != 1:
        if (out / RESULTS_FILE).exists():
            log.warning("%s is that of an earlier run", out / RESULTS_FILE)
        return
    unofficial = [task.name for task, summary in summaries.items() if not summary.official_data]
    algorithm = models[0]
    notes = [HOW_CHOSEN.get(algorithm, "")]
    for task, summary in summaries.items():
        notes += _task_notes(task, summary)
    notes = list(filter(None, notes))

    document = {
        "@module": "matbench.bench",
        "@class": "MatbenchBenchmark",
        "version": "0.6",
        "benchmark_name": BENCHMARK,
        "datestamp": datetime.now().strftime("%Y.%m.%d %H:%M.%S"),
        "user_metadata": {
            "algorithm": algorithm,
            "official_data": not unofficial,
            "notes": " ".join(notes),
        },
        "tasks": {task.full_name: _results(task, s, out) for task, s in summaries.items()},
    }
    document["hash"] = _hash(document)
    check_submission(out, guard or WriteGuard())

    versions = next(iter(summaries.values())).versions
    info = {
        "authors": "",
        "algorithm": f"gnnzoo {algorithm}",
        "algorithm_long": "Trained with gnnzoo; each fold's parameters hold the whole config.",
        "bibtex_refs": "",
        "requirements": {"python": [f"{k}=={v}" for k, v in versions.items() if k != "python"]},
        "notes": " ".join(notes),
    }
    if _is_our_info(out / INFO_FILE):
        info = _with_edits(info, read_json(out / INFO_FILE), _read_results(out / RESULTS_FILE))
    write_json(out / INFO_FILE, info)
    with replacing(out / RESULTS_FILE) as temporary:
        temporary.write_bytes(gzip.compress(json.dumps(document, allow_nan=False).encode()))
    log.info("%s covers %s", out / RESULTS_FILE, ", ".join(task.name for task in summaries))


def _task_notes(task: Task, summary: Summary) -> Iterator[str]:
    if summary.pretrained:
        yield f"{task.name}: fine-tuned from {summary.pretrained}."
    if summary.members > 1:
        yield (
            f"{task.name}: the mean of {summary.members} networks, of which the first alone "
            f"scores {summary.one_member_score:.4g}."
        )
    if not summary.official_data:
        yield f"{task.name}: UNOFFICIAL data, not valid for the leaderboard."


def _hash(document: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(_sorted(document)).encode()).hexdigest()


def _read_results(path: Path) -> dict[str, Any] | None:
    """Return the submission at `path`, if gnnzoo wrote it and it still matches its own hash."""
    try:
        document = json.loads(gzip.decompress(path.read_bytes()))
        ours = document["user_metadata"].keys() == {"algorithm", "official_data", "notes"}
        return document if ours and document.pop("hash") == _hash(document) else None
    except (OSError, EOFError, zlib.error, RecursionError, *_MALFORMED):
        return None


def _is_our_results(path: Path) -> bool:
    return _read_results(path) is not None


def _is_our_info(path: Path) -> bool:
    """Return whether this is gnnzoo's `info.json`.

    Users edit that file, so it is recognised by its requirements or by the results beside it.
    """
    try:
        info = read_json(path)
    except (OSError, ValueError):
        return False
    if not isinstance(info, dict) or not info.keys() & {"authors", "algorithm"}:
        return False
    return "gnnzoo==" in str(info.get("requirements")) or _is_our_results(
        path.parent / RESULTS_FILE
    )


def _with_edits(
    info: dict[str, Any], edited: dict[str, Any], earlier: dict[str, Any] | None
) -> dict[str, Any]:
    """Return the `edited` info.json of the `earlier` results, with gnnzoo's parts from `info`."""
    merged = info | edited
    if re.fullmatch(r"gnnzoo \S+", str(merged["algorithm"])):  # ours, perhaps of another model
        merged["algorithm"] = info["algorithm"]
    stale = earlier["user_metadata"]["notes"] if earlier else info["notes"]
    merged["notes"] = f"{str(merged['notes']).replace(stale, '').strip()} {info['notes']}".strip()
    with suppress(*_MALFORMED):  # requirements in another form stay as the user wrote them
        listed = [*merged["requirements"]["python"], *info["requirements"]["python"]]
        by_package = {line.partition("==")[0]: line for line in listed}
        merged["requirements"]["python"] = list(by_package.values())
    return merged


def _is_complete(task: Task, summary: Summary) -> bool:
    whole = len(summary.folds) == CV_FOLDS and summary.rows == task.rows
    return whole and summary.scored_on == "test"


def _results(task: Task, summary: Summary, out: Path) -> dict[str, Any]:
    table = read_task_predictions(out / task.name)
    return {
        "@module": "matbench.task",
        "@class": "MatbenchTask",
        "benchmark_name": BENCHMARK,
        "dataset_name": task.full_name,
        "results": {
            f"fold_{entry.fold}": {
                **_predictions(table[table["fold"] == entry.fold]),
                "parameters": summary.config,
                "scores": submitted_scores(entry.scores),
            }
            for entry in summary.folds
        },
    }


def _predictions(rows: pd.DataFrame) -> dict[str, Any]:
    found: dict[str, Any] = {"data": dict(zip(rows["id"], rows["prediction"], strict=True))}
    if "low" in rows:
        # Matbench wants a deviation too: that of the normal distribution with this 90% interval.
        deviations = 2 * NormalDist().inv_cdf((1 + COVERAGE) / 2)
        found["uncertainty"] = {
            name: {"ci_lower": low, "ci_upper": high, "std": (high - low) / deviations}
            for name, low, high in zip(rows["id"], rows["low"], rows["high"], strict=True)
        }
    return found


def _sorted(value: Any) -> Any:
    """Return `value` as Matbench hashes it: with dicts sorted by key, but not those in lists."""
    if not isinstance(value, dict):
        return value
    return {key: _sorted(value[key]) for key in sorted(value)}
