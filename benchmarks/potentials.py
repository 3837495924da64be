"""The default potential on mlearn's elements, trained and tested in the set's own split.

python -m benchmarks.potentials DATA [ELEMENT]...    # a finished run under --out is only scored
"""

import argparse
from pathlib import Path

import gnnzoo
from benchmarks.model_tables import RESULTS
from gnnzoo.files import read_json, write_json
from gnnzoo.runs.folder import RunFolder
from gnnzoo.runs.records import Metrics

RESULT = RESULTS / "potentials.json"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("elements", nargs="*", default=["Si", "Ge", "Li", "Mo"])
    parser.add_argument("--out", type=Path, default=Path("runs/potentials"))
    options = parser.parse_args()
    for element in options.elements:
        out, files = (
            options.out / element,
            str(options.data / "forces" / f"{element}-{{}}.extxyz.gz"),
        )
        if not RunFolder(out).is_finished():
            gnnzoo.fit(files.format("train"), out=out, settings={"split.test": 0})
        metrics = Metrics.read(out).as_dict()
        found = {
            key: metrics[key] for key in ("rows", "seconds", "threads", "hardware", "versions")
        }
        found["scores"] = gnnzoo.evaluate(out, files.format("test"))
        write_json(RESULT, (read_json(RESULT) if RESULT.exists() else {}) | {element: found})


if __name__ == "__main__":
    main()
