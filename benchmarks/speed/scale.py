"""Time and peak memory as the data grow."""

import gzip
import json
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from ase.build import bulk

import gnnzoo
from benchmarks.mp_sample import write_sample
from benchmarks.speed.bench import GNNZOO, Bench
from benchmarks.speed.commands import imported_model
from gnnzoo.data.structures.material import Material
from gnnzoo.elements import SYMBOLS
from gnnzoo.matbench.tasks import TASKS

TASK = TASKS["mp_e_form"]


def training(bench: Bench) -> list[dict]:
    """`bench` on a file of matbench_mp_e_form's layout, with an empty cache, for one epoch."""
    write_sample(bench.data / "mp-35k", bench.scratch, TASK.rows // 10)
    materials = [gnnzoo.read_structures(path)[0] for path in sorted(bench.scratch.glob("cifs/*"))]
    texts, rows = [json.dumps([_as_pymatgen_dict(m), len(m.sites)]) for m in materials], []
    for count in (TASK.rows // 10, TASK.rows):
        _write_task(bench.scratch / TASK.file_name, texts, count)
        options = ["--model=cgcnn", "--folds=0", "--data-dir=.", f"--out={count}"]
        seconds, peak = bench.run(*GNNZOO, "bench", TASK.name, *options, "--set=train.epochs=1")
        rows.append({"work": f"`bench`, {count:,} structures", **_figures(seconds, peak)})
    return rows


def predicting(bench: Bench) -> list[dict]:
    """Small CIFs, with one 500-atom cell among them."""
    _, model = imported_model(bench)
    large = bulk("Cu", cubic=True) * 5
    large.rattle(0.05, seed=0)
    write_sample(bench.data / "mp-35k", bench.scratch, 10_000)
    large.write(bench.scratch / "large.cif")
    files, rows = sorted(path.name for path in bench.scratch.glob("cifs/*")), []
    for count in (1000, 10_000):
        names = ["file", *files[: count // 2], "large.cif", *files[count // 2 : count - 1]]
        (bench.scratch / "files.csv").write_text("\n".join(names))
        seconds, peak = bench.run(*GNNZOO, "predict", model, "files.csv", "--out=out.csv")
        rows.append({"work": f"`predict`, {count:,} CIFs", **_figures(seconds, peak)})
    return rows


def _figures(seconds: float, peak: float) -> dict:
    return {"seconds": round(seconds, 1), "peak_gb": round(peak, 2)}


def _as_pymatgen_dict(material: Material) -> dict:
    """With every key that the official files have, so that parsing costs as much."""
    sites = material.sites
    fractional = (sites.positions @ np.linalg.inv(sites.cell)).round(8).tolist()
    return {
        "@module": "pymatgen.core.structure",
        "@class": "Structure",
        "lattice": {"matrix": sites.cell.tolist()},
        "sites": [
            {
                "species": [{"element": SYMBOLS[z], "occu": 1}],
                "abc": abc,
                "xyz": xyz,
                "label": SYMBOLS[z],
                "properties": {},
            }
            for z, abc, xyz in zip(sites.numbers, fractional, sites.positions.tolist(), strict=True)
        ],
    }


def _write_task(path: Path, rows: list[str], count: int) -> None:
    with gzip.open(path, "wt", compresslevel=1) as file:
        file.write(f'{{"columns": ["structure", "{TASK.target.name}"], "data": [')
        for index, row in enumerate(islice(cycle(rows), count)):
            file.write("," * bool(index) + row)
        file.write("]}")
