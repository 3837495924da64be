"""A submission as the Matbench repository takes it: `results.json.gz`, `info.json` and a script."""

import gzip
import hashlib
import json
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from statistics import NormalDist
from typing import Any

import pandas as pd

from gnnzoo.files import WriteGuard, read_json, replacing, write_json
from gnnzoo.matbench import description
from gnnzoo.matbench.leaderboard import is_stand_in
from gnnzoo.matbench.scores import submitted_scores
from gnnzoo.matbench.script import SCRIPT_FILE, is_our_script, write_script
from gnnzoo.matbench.tasks import CV_FOLDS, TASKS, Task
from gnnzoo.progress import log
from gnnzoo.runs.predictions import read_task_predictions
from gnnzoo.runs.records import SUMMARY_FILE, Summary

BENCHMARK = "matbench_v0.1"
RESULTS_FILE, INFO_FILE = "results.json.gz", "info.json"
NO_AUTHORS = "Anonymous"  # the board refuses an empty field
DEVIATIONS_IN_95 = 2 * NormalDist().inv_cdf(0.975)  # a normal distribution's 95% interval
_METADATA_KEYS = {"algorithm", "official_data", "notes"}  # every release has written these
_MALFORMED = (ValueError, KeyError, TypeError, AttributeError)


def check_submission(out: Path, guard: WriteGuard) -> None:
    """Refuse now what `write_submission` would refuse after training."""
    guard.check(out / RESULTS_FILE, _is_our_results)
    guard.check(out / SCRIPT_FILE, is_our_script)
    reason = "is not gnnzoo's, or is no longer valid JSON"
    guard.check(out / INFO_FILE, _is_our_info, reason)


def write_submission(out: Path, guard: WriteGuard | None = None) -> None:
    """Write the submission of the tasks under `out` that have test scores on all official folds."""
    summaries = _submitted_summaries(out)
    if not summaries:
        if (out / RESULTS_FILE).exists():
            log.warning("%s is that of an earlier run", out / RESULTS_FILE)
        return
    metadata = {
        "algorithm": description.algorithm_name(summaries),
        "algorithm_long": description.algorithm_text(summaries),
        "official_data": all(summary.official_data for summary in summaries.values()),
        "notes": description.entry_notes(summaries),
    }
    document: dict[str, Any] = {
        "@module": "matbench.bench",
        "@class": "MatbenchBenchmark",
        "version": "0.6",
        "benchmark_name": BENCHMARK,
        "datestamp": datetime.now().strftime("%Y.%m.%d %H:%M.%S"),
        "user_metadata": metadata,
        "tasks": {task.full_name: _results(task, s, out) for task, s in summaries.items()},
    }
    document["hash"] = _hash(document)
    check_submission(out, guard or WriteGuard())

    versions = {name: x for summary in summaries.values() for name, x in summary.versions.items()}
    info = {
        "authors": NO_AUTHORS,
        "algorithm": f"gnnzoo {metadata['algorithm']}",
        "algorithm_long": metadata["algorithm_long"],
        "bibtex_refs": description.MATBENCH_REFERENCE,
        "requirements": {"python": [f"{k}=={v}" for k, v in versions.items() if k != "python"]},
        "notes": metadata["notes"],
    }
    if _is_our_info(out / INFO_FILE):
        earlier = _read_results(out / RESULTS_FILE) or document
        info = _with_edits(info, read_json(out / INFO_FILE), earlier["user_metadata"])
    write_json(out / INFO_FILE, info)
    write_script(out, summaries.values())
    with replacing(out / RESULTS_FILE) as temporary:
        temporary.write_bytes(gzip.compress(json.dumps(document, allow_nan=False).encode()))
    log.info("%s covers %s", out / RESULTS_FILE, ", ".join(task.name for task in summaries))
    if info["authors"] == NO_AUTHORS:
        log.info("Before you submit it, fill in the authors in %s", out / INFO_FILE)


def _submitted_summaries(out: Path) -> dict[Task, Summary]:
    """Return the complete tasks under `out`; none if two models ran the same kind of input."""
    summaries = {
        task: summary
        for task in TASKS.values()
        if (out / task.name / SUMMARY_FILE).exists()
        and _is_complete(summary := Summary.read(out / task.name))
    }
    for has_structures in (True, False):
        models = sorted(
            {s.model for t, s in summaries.items() if t.has_structures == has_structures}
        )
        if len(models) > 1:
            log.warning("%s mixes %s, so no submission is written", out, " and ".join(models))
            return {}
    return summaries


def _hash(document: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(_sorted(document)).encode()).hexdigest()


def _read_results(path: Path) -> dict[str, Any] | None:
    """Return the submission at `path`, if gnnzoo wrote it and it still matches its own hash."""
    try:
        document = json.loads(gzip.decompress(path.read_bytes()))
        ours = document["user_metadata"].keys() >= _METADATA_KEYS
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
    info: dict[str, Any], edited: dict[str, Any], earlier: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the `edited` info.json, with the parts that gnnzoo wrote renewed from `info`.

    `earlier` is the `user_metadata` of the results that `edited` was written with.
    """
    merged = info | {key: value for key, value in edited.items() if value or key not in info}
    if re.fullmatch(r"gnnzoo \S+", str(merged["algorithm"])):  # ours, perhaps of another model
        merged["algorithm"] = info["algorithm"]
    if merged["algorithm_long"] == earlier.get("algorithm_long"):
        merged["algorithm_long"] = info["algorithm_long"]
    own_notes = str(edited.get("notes", "")).replace(earlier["notes"], "").strip()
    merged["notes"] = f"{own_notes} {info['notes']}".strip()
    with suppress(*_MALFORMED):  # requirements in another form stay as the user wrote them
        listed = [*merged["requirements"]["python"], *info["requirements"]["python"]]
        by_package = {line.partition("==")[0]: line for line in listed}
        merged["requirements"]["python"] = list(by_package.values())
    return merged


def _is_complete(summary: Summary) -> bool:
    whole = len(summary.folds) == CV_FOLDS and not is_stand_in(summary)
    return whole and summary.scored_on == "test"


def _results(task: Task, summary: Summary, out: Path) -> dict[str, Any]:
    table = read_task_predictions(out / task.name)
    if "low" in table and not all(entry.stretch_to_95 for entry in summary.folds):
        log.warning("%s has no 95%% intervals, so it is submitted without any", out / task.name)
        table = table.drop(columns=["low", "high"])
    return {
        "@module": "matbench.task",
        "@class": "MatbenchTask",
        "benchmark_name": BENCHMARK,
        "dataset_name": task.full_name,
        "results": {
            f"fold_{entry.fold}": {
                **_predictions(task, table[table["fold"] == entry.fold], entry.stretch_to_95),
                "parameters": summary.config,
                "scores": submitted_scores(entry.scores),
            }
            for entry in summary.folds
        },
    }


def _predictions(task: Task, rows: pd.DataFrame, stretch_to_95: float | None) -> dict[str, Any]:
    """Return a fold's `data`, and its `uncertainty` if the rows have 90% intervals to widen."""
    predicted = rows["prediction"]
    found: dict[str, Any] = {"data": dict(zip(rows["id"], predicted, strict=True))}
    if "low" in rows and stretch_to_95:
        widened = (predicted + stretch_to_95 * (rows[end] - predicted) for end in ("low", "high"))
        ends = (end.clip(lower=task.target.minimum) for end in widened)
        found["uncertainty"] = {
            name: {"ci_lower": low, "ci_upper": high, "std": (high - low) / DEVIATIONS_IN_95}
            for name, low, high in zip(rows["id"], *ends, strict=True)
        }
    return found


def _sorted(value: Any) -> Any:
    """Return `value` as Matbench hashes it: with dicts sorted by key, but not those in lists."""
    if not isinstance(value, dict):
        return value
    return {key: _sorted(value[key]) for key in sorted(value)}
