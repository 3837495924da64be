"""`results.json.gz` and `info.json`, as the Matbench repository takes them."""

import csv
import gzip
import hashlib
import json
from datetime import datetime
from pathlib import Path
from typing import Any

from gnnzoo.files import read_json, replacing, write_json
from gnnzoo.matbench.scores import submitted_scores
from gnnzoo.matbench.tasks import FOLDS, TASKS, Task

BENCHMARK = "matbench_v0.1"
USERS_FIELDS = ("authors", "algorithm_long", "bibtex_refs")


def write_submission(out: Path) -> list[str]:
    """Cover each task under `out` that has all its folds and rows. Returns their names."""
    summaries = {
        task: summary
        for task in TASKS.values()
        if (out / task.name / "summary.json").exists()
        and _is_complete(task, summary := read_json(out / task.name / "summary.json"))
    }
    if not summaries:
        return []
    unofficial = [task.name for task, summary in summaries.items() if not summary["official_data"]]
    algorithm = ", ".join(sorted({summary["model"] for summary in summaries.values()}))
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
        edited = read_json(out / "info.json")
        info |= {field: edited[field] for field in USERS_FIELDS if field in edited}
    write_json(out / "info.json", info)
    return [task.name for task in summaries]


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
                "data": {
                    row["id"]: float(row["prediction"])
                    for row in rows
                    if int(row["fold"]) == fold["fold"]
                },
                "parameters": summary["config"],
                "scores": submitted_scores(fold["scores"]),
            }
            for fold in summary["folds"]
        },
    }


def _sorted(value: Any) -> Any:
    """Matbench sorts the keys of nested dicts before hashing, but not of those inside lists."""
    if not isinstance(value, dict):
        return value
    return {key: _sorted(value[key]) for key in sorted(value)}
