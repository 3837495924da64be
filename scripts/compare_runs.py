"""Show that a change leaves what gnnzoo writes as it was.

    python -m scripts.compare_runs record BEFORE     # on the old commit
    python -m scripts.compare_runs record AFTER      # on the new one
    python -m scripts.compare_runs compare BEFORE AFTER

`record` runs a tiny case of each command into a new folder. `compare` lists the files that differ
in more than times and rounding. Both records must come from one machine.
"""

import contextlib
import csv
import io
import json
import math
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ase.io
import numpy as np
import yaml
from safetensors import safe_open

from tests import samples

TINY = "--set model.width=8 --set model.depth=1 --set readout.width=8 --set train.epochs=2"
TINY += " --set split.validation=0.3"  # enough rows for intervals
LABELS = "in/labels.csv --structures in/cifs"
COMMANDS = {
    "train": f"train {LABELS} --target y --target big --out out/train {TINY}",
    "k-fold": f"train {LABELS} --target y --model cgcnn --set split.folds=3 --out out/cv {TINY}",
    "fine-tune": f"train {LABELS} --target z --from out/train --out out/tuned --set train.epochs=1",
    "per-atom": f"train in/charges.extxyz --target q --model schnet --out out/per-atom {TINY}",
    "bench": f"bench phonons --folds 0,1 --data-dir in --out out/bench {TINY}",
    "forest": "bench phonons --folds 0 --model forest --data-dir in --out out/forest",
    "sweep": f"sweep {LABELS} --target y --grid train.loss=l1,mse --out out/sweep {TINY}",
    "potential": f"train in/frames.extxyz --target energy --target forces --target stress "
    f"--out out/potential {TINY}",
    "pairs": f"train in/pairs/train.csv --out out/pairs {TINY}",
    "predict": "predict out/train in/cifs",
    "predict-shipped": "predict shear-modulus in/cifs",
    "predict-forces": "predict out/potential in/frames.extxyz",
    "predict-pairs": "predict out/pairs in/pairs/test.csv",
    "evaluate": f"evaluate out/train {LABELS}",
    "relax": "relax silicon-potential in/Si.cif --out out/relaxed.cif",
    "md": "md silicon-potential in/Si.cif --temperature 500 --steps 20 --out out/md",
}
# These differ from run to run, or follow from the numbers that are compared.
VARYING = re.compile(r"seconds|created|date|sha256|checksum|steps_per|hardware|versions")
NUMBER = re.compile(r"(-?\d+\.\d+(?:e[-+]?\d+)?)")


def write_inputs(folder: Path) -> None:
    table, _ = samples.write_salt_folder(folder, 60)
    rows = [line.split(",") for line in table.read_text().splitlines()[1:]]
    lines = [f"{name},{y},{float(y) ** 2:.4f},{float(y) > 5.2}\n" for name, y in rows]
    table.write_text("".join(["id,y,z,big\n", *lines]))
    samples.write_task(folder)
    samples.write_couplings(folder / "pairs", auxiliary=True)
    ase.io.write(folder / "frames.extxyz", samples.metal_frames(30))
    salts = samples.salts(30)
    for atoms in salts:
        atoms.arrays["q"] = atoms.numbers / atoms.get_volume()
    ase.io.write(folder / "charges.extxyz", salts)
    silicon = samples.bulk("Si", cubic=True)
    silicon.rattle(0.05, seed=0)
    silicon.write(folder / "Si.cif")


def record(folder: Path) -> None:
    """Run each of `COMMANDS`, and keep its files and what it printed under `folder`/out."""
    from gnnzoo.cli import main

    (folder / "out").mkdir(parents=True)
    os.chdir(folder)
    os.environ["GNNZOO_CACHE"] = str(Path("cache").resolve())
    write_inputs(Path("in"))
    for name, command in COMMANDS.items():
        sys.argv = ["gnnzoo", *command.split()]
        printed = io.StringIO()
        with contextlib.redirect_stdout(printed), contextlib.suppress(SystemExit):
            main()
        if "--out" not in sys.argv:
            Path("out", f"{name}.txt").write_text(printed.getvalue())


def content(path: Path) -> Any:
    """Return a file as nested dicts and lists. Of a picture or a page, only that it exists."""
    if path.suffix in (".png", ".html", ".gz", ".lock", ".sha256"):
        return None
    if path.suffix == ".safetensors":
        with safe_open(path, "np") as file:
            names = file.keys()
            weights = {name: file.get_tensor(name).ravel().tolist() for name in names}
            return weights | {key: _json_or_text(text) for key, text in file.metadata().items()}
    if path.suffix == ".npz":
        return {name: values.tolist() for name, values in np.load(path).items()}
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".csv":
        rows = csv.DictReader(io.StringIO(text))
        return [{key: _words(cell) for key, cell in row.items()} for row in rows]
    if path.suffix == ".json":
        return json.loads(text)
    return yaml.safe_load(text) if path.suffix == ".yaml" else _words(text)


def differences(before: Any, after: Any, place: str) -> Iterator[str]:
    """Yield a line for each value that differs."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in sorted(before.keys() | after.keys()):
            if not VARYING.search(key):
                old, new = (side.get(key, "absent") for side in (before, after))
                yield from differences(old, new, f"{place}/{key}")
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, (old, new) in enumerate(zip(before, after, strict=True)):
            yield from differences(old, new, f"{place}[{index}]")
    elif isinstance(before, float) and isinstance(after, float):
        if not math.isclose(before, after, rel_tol=1e-4, abs_tol=2e-5):
            yield f"{place}: {before} became {after}"
    elif before != after:
        yield f"{place}: {before!r:.80} became {after!r:.80}"


def compare(before: Path, after: Path) -> int:
    """Print the first differences of each file, and return how many files differ."""
    old, new = (
        {str(path.relative_to(out)): content(path) for path in out.rglob("*") if path.is_file()}
        for out in (before / "out", after / "out")
    )
    differing = 0
    for name in sorted(old.keys() | new.keys()):
        found = list(differences(old.get(name, "absent"), new.get(name, "absent"), name))
        differing += bool(found)
        for line in found[:3]:
            print(line)
    print(f"{differing} of {len(old)} files differ")
    return differing


def _json_or_text(text: str) -> Any:
    return json.loads(text) if text.startswith("{") else text


def _words(text: str) -> list[Any]:
    """Split a text at its decimal numbers, which are then compared within rounding."""
    return [float(part) if index % 2 else part for index, part in enumerate(NUMBER.split(text))]


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["record", folder]:
            record(Path(folder).resolve())
        case ["compare", before, after]:
            sys.exit(bool(compare(Path(before), Path(after))))
        case _:
            sys.exit(__doc__)
