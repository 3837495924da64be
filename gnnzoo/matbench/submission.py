"""`results.json.gz` and `info.json`, as the Matbench repository takes them."""

import csv
import gzip
import hashlib
import json
import re
from datetime import datetime
from pathlib import Path
from statistics import NormalDist
from typing import Any

from gnnzoo.errors import GnnzooError
from gnnzoo.files import read_json, replacing, write_json
from gnnzoo.matbench.scores import submitted_scores
from gnnzoo.matbench.tasks import FOLDS, TASKS, Task
from gnnzoo.predictor.interval import COVERAGE
from gnnzoo.progress import log

BENCHMARK = "matbench_v0.1"
USERS_FIELDS = ("authors", "algorithm", "algorithm_long", "bibtex_refs")


def write_submission(out: Path) -> None:
    """Cover each task under `out` that has all its folds and rows."""
    summaries = {
        task: summary
        for task in TASKS.values()
        if (out / task.name / "summary.json").exists()
        and _is_complete(task, summary := read_json(out / task.name / "summary.json"))
    }
    models = sorted({summary["model"] for summary in summaries.values()})
    if len(models) > 1:
        log.warning("%s mixes %s, so no submission is written", out, " and ".join(models))
    if len(models) != 1:
        if (out / "results.json.gz").exists():
            log.warning("%s is that of an earlier run", out / "results.json.gz")
        return
    unofficial = [task.name for task, summary in summaries.items() if not summary["official_data"]]
    algorithm = models[0]
    notes = [
        f"{task.name}: fine-tuned from {summary['pretrained']}."
        for task, summary in summaries.items()
        if summary["pretrained"]
    ] + [f"{name}: UNOFFICIAL data, not valid for the leaderboard." for name in unofficial]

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
    document["hash"] = hashlib.sha256(json.dumps(_sorted(document)).encode()).hexdigest()
    with replacing(out / "results.json.gz") as temporary:
        temporary.write_bytes(gzip.compress(json.dumps(document, allow_nan=False).encode()))

    versions = next(iter(summaries.values()))["versions"]
    info = {
        "authors": "",
        "algorithm": f"gnnzoo {algorithm}",
        "algorithm_long": "Trained with gnnzoo; each fold's parameters hold the whole config.",
        "bibtex_refs": "",
        "requirements": {"python": [f"{k}=={v}" for k, v in versions.items() if k != "python"]},
        "notes": " ".join(notes),
    }
    if (out / "info.json").exists():
        try:
            edited = read_json(out / "info.json")
        except ValueError as error:
            raise GnnzooError(
                f"{out / 'info.json'}: not JSON ({error}); fix it and rerun"
            ) from None
        if re.fullmatch(r"gnnzoo \S+", str(edited.get("algorithm"))):
            del edited["algorithm"]  # ours, perhaps of another model
        info |= {field: edited[field] for field in USERS_FIELDS if field in edited}
    write_json(out / "info.json", info)
    log.info("%s covers %s", out / "results.json.gz", ", ".join(task.name for task in summaries))


def _is_complete(task: Task, summary: dict[str, Any]) -> bool:
    whole = len(summary["folds"]) == FOLDS and summary["rows"] == task.rows
    return whole and summary["scored_on"] == "test"


def _results(task: Task, summary: dict[str, Any], out: Path) -> dict[str, Any]:
    with (out / task.name / "predictions.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    return {
        "@module": "matbench.task",
        "@class": "MatbenchTask",
        "benchmark_name": BENCHMARK,
        "dataset_name": task.full_name,
        "results": {
            f"fold_{fold['fold']}": {
                **_predictions([row for row in rows if int(row["fold"]) == fold["fold"]]),
                "parameters": summary["config"],
                "scores": submitted_scores(fold["scores"]),
            }
            for fold in summary["folds"]
        },
    }


def _predictions(rows: list[dict[str, str]]) -> dict[str, Any]:
    found: dict[str, Any] = {"data": {row["id"]: float(row["prediction"]) for row in rows}}
    if "low" in rows[0]:
        # Matbench wants a deviation too: that of the normal distribution with this 90% interval.
        deviations = 2 * NormalDist().inv_cdf((1 + COVERAGE) / 2)
        ends = {row["id"]: (float(row["low"]), float(row["high"])) for row in rows}
        found["uncertainty"] = {
            name: {"ci_lower": low, "ci_upper": high, "std": (high - low) / deviations}
            for name, (low, high) in ends.items()
        }
    return found


def _sorted(value: Any) -> Any:
    """Matbench sorts the keys of nested dicts before hashing, but not of those inside lists."""
    if not isinstance(value, dict):
        return value
    return {key: _sorted(value[key]) for key in sorted(value)}
