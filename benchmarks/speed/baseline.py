"""Graphs and predictions, beside an earlier commit of gnnzoo. Both sides take turns."""

import json
import sys
from pathlib import Path

import ase.io
import numpy as np
import pandas as pd

from benchmarks.mp_sample import write_sample
from benchmarks.speed.bench import GNNZOO, Bench, comparison

CRYSTALS = 2000
ORIGAMI = {"cutoff": 10, "neighbors": 24, "soft": True, "angles": 6, "fold": True}
SPECS = {
    "Soft graphs with angles, folded": ORIGAMI,
    "Graphs of 12 neighbours, folded": {"cutoff": 8, "neighbors": 12, "fold": True},
    "Graphs at 5 Å with vectors": {"cutoff": 5, "vectors": True},
}


def graphs(bench: Bench) -> list[dict]:
    """The processor time of `StructureDataset`, for structures that are already read."""
    ase.io.write(bench.scratch / "crystals.extxyz", bench.mp_114k(CRYSTALS))
    checkouts, rows = bench.checkouts(), []
    for name, spec in SPECS.items():
        times = [
            [_build(bench, checkout, spec)["seconds"] for checkout in checkouts]
            for _ in range(bench.rounds)
        ]
        rows.append(comparison(f"{name}; {CRYSTALS:,} mp-114k crystals", *zip(*times, strict=True)))
    return rows


def rounding(bench: Bench) -> list[dict]:
    """Edges after folding with coordinates and cells of four decimals, over those without."""
    exact, checkouts, edges = bench.mp_114k(CRYSTALS), bench.checkouts(), {}
    for kind in ("exact", "Cartesian", "fractional"):
        crystals = [atoms.copy() for atoms in exact]
        for atoms in crystals:
            if kind == "Cartesian":
                atoms.cell, atoms.positions = atoms.cell.array.round(4), atoms.positions.round(4)
            elif kind == "fractional":
                fractions, atoms.cell = atoms.get_scaled_positions(), atoms.cell.array.round(4)
                atoms.set_scaled_positions(fractions.round(4))
        ase.io.write(bench.scratch / "crystals.extxyz", crystals)
        edges[kind] = np.array([_build(bench, side, ORIGAMI)["edges"] for side in checkouts])
    unrounded, rows = edges.pop("exact"), []
    for kind, counts in edges.items():
        theirs, ours = (counts / unrounded).round(3).tolist()
        rows.append({"work": f"Four decimals, {kind}", "theirs": theirs, "ours": ours})
    return rows


def default_model(bench: Bench) -> list[dict]:
    """Both sides predict with the baseline's `formation-energy` file."""
    (bench.scratch / "cifs").mkdir()
    for index, atoms in enumerate(bench.mp_114k(CRYSTALS)):
        atoms.write(bench.scratch / "cifs" / f"{index}.cif")
    (model,) = bench.checkouts()[0].glob("gnnzoo/**/formation-energy.safetensors")
    work = f"{CRYSTALS:,} mp-114k CIFs to a CSV with `formation-energy`, whole process"
    return [_predictions(bench, work, model)]


def imported_cgcnn(bench: Bench) -> list[dict]:
    """Both sides predict with the original's checkpoint, as the baseline imports it."""
    write_sample(bench.data / "mp-35k", bench.scratch, 5000)
    original, model = bench.data / "cgcnn-original", bench.scratch / "m.safetensors"
    files = ["formation-energy-per-atom.pth.tar", "sample-regression/atom_init.json"]
    program = "import gnnzoo, sys; gnnzoo.import_cgcnn(*sys.argv[1:], target='y')"
    arguments = [*(original / name for name in files), model]
    bench.run(sys.executable, "-c", program, *arguments, checkout=bench.checkouts()[0])
    work = "5,000 mp-35k CIFs to a CSV with the original CGCNN, whole process"
    return [_predictions(bench, work, model)]


def _build(bench: Bench, checkout: Path, spec: dict) -> dict:
    worker = Path(__file__).with_name("graph_worker.py")
    arguments = ["crystals.extxyz", json.dumps(spec), "built.json"]
    bench.run(sys.executable, worker, *arguments, checkout=checkout)
    return json.loads((bench.scratch / "built.json").read_text())


def _predictions(bench: Bench, work: str, model: Path) -> dict:
    """Compare the seconds for the folder `cifs`, and give the largest difference of a value."""
    times: dict[Path, list[float]] = {checkout: [] for checkout in bench.checkouts()}
    values, out = {}, bench.scratch / "out.csv"
    for _ in range(1 + bench.rounds):  # the first only leaves Python's compiled files behind
        for checkout, seconds in times.items():
            command = ["predict", model, "cifs", "--allow-unseen", "--out", out]
            seconds.append(bench.run(*GNNZOO, *command, checkout=checkout)[0])
            values[checkout] = pd.read_csv(out).iloc[:, 2].to_numpy()
            out.unlink()
    difference = float(f"{np.abs(np.subtract(*values.values())).max():.2g}")
    theirs, ours = (seconds[1:] for seconds in times.values())
    return comparison(work, theirs, ours) | {"largest_difference": difference}
