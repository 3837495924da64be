"""Publish a result of `python -m benchmarks.gpu`, and write the manual's account of it."""

import sys
from collections import Counter
from pathlib import Path

from benchmarks.model_tables import RESULTS
from gnnzoo.files import read_json, write_json
from gnnzoo.predictor.card_text import markdown_table

PUBLISHED = RESULTS / "gpu.json"


def publish_gpu(file: Path) -> None:
    """Copy a whole run on a GPU to the results, less its tracebacks, which name local paths."""
    result = read_json(file)
    if [result.get(key) for key in ("device", "size", "only")] != ["cuda", "full", ""]:
        sys.exit(f"{file}: give the result of a whole `python -m benchmarks.gpu` on a GPU")
    for row in result["checks"] + result["timings"]:
        row.pop("traceback", None)
    write_json(PUBLISHED, result)


def measurements() -> str:
    """Return the published result as Markdown, or a sentence that there is none."""
    if not PUBLISHED.exists():
        return "The GPU path is unmeasured: nothing has been run on one.\n"
    return account(read_json(PUBLISHED))


def account(result: dict) -> str:
    """Return what became of a result's checks, and its timings as a table."""
    machine, checks = result["hardware"], result["checks"]
    counts = Counter(row["status"] for row in checks)
    lines = [
        f"On {machine['gpu']} beside {machine['cpu']}, with torch {result['versions']['torch']}, "
        f"{counts['passed']} of {len(checks)} checks passed.\n"
    ]
    if others := [row for row in checks if row["status"] != "passed"]:
        cells = ([row["check"], row["precision"], row["status"]] for row in others)
        lines.append(markdown_table(["Check", "Precision", "Outcome"], cells))
    lines.append(f"These are structures a second, on {result['timed_structures']:,} crystals.\n")
    by_work: dict[str, dict[int | None, str]] = {}
    for row in result["timings"]:
        place = "GPU" if row["device"] == "cuda" else "one CPU thread"
        name = ", ".join([row["work"], place, row.get("precision", "32-true")])
        speed = row.get("figures", {}).get("structures_per_second")
        cell = f"{speed:,.0f}" if speed else row["status"]
        by_work.setdefault(name[0].upper() + name[1:], {})[row.get("batch_size")] = cell
    sizes = [*sorted({size for cells in by_work.values() for size in cells if size}), None]
    header = ["Work", *(f"Batch {size}" if size else "Its own batches" for size in sizes)]
    rows = ([name, *(cells.get(size, "") for size in sizes)] for name, cells in by_work.items())
    return "\n".join([*lines, markdown_table(header, rows)])
