"""Copy finished `bench` runs into benchmarks/results/, and rewrite the docs' tables from there.

python -m benchmarks.publish [OUT]...    # each folder's name is its entry's

An OUT that is a file is the result of `python -m benchmarks.gpu`.
"""

import gzip
import shutil
import sys
from pathlib import Path

from benchmarks.gpu.tables import publish_gpu
from benchmarks.tables import RESULTS, updated_pages
from gnnzoo.runs.records import Summary


def publish(out: Path) -> None:
    """Copy the summary and the predictions of each task in the folder `out`."""
    summaries = sorted(out.glob("*/summary.json"))
    if not summaries or any(Summary.read(path.parent).scored_on != "test" for path in summaries):
        sys.exit(f"{out}: give a folder of `gnnzoo bench`, whose tasks were scored on test rows")
    for summary in summaries:
        destination = RESULTS / out.resolve().name / summary.parent.name
        destination.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(summary, destination / "summary.json")
        predictions = summary.with_name("predictions.csv").read_bytes()
        (destination / "predictions.csv.gz").write_bytes(gzip.compress(predictions, mtime=0))


if __name__ == "__main__":
    for out in map(Path, sys.argv[1:]):
        (publish_gpu if out.is_file() else publish)(out)
    for page, text in updated_pages().items():
        page.write_text(text, encoding="utf-8")
