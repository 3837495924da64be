"""How fast graphs are built, and how little folding changes."""

from timeit import timeit

import numpy as np
from ase.neighborlist import neighbor_list

import gnnzoo
from benchmarks.speed.bench import Bench, comparison, to_ase
from gnnzoo.graph.building import build_graphs


def against_ase(bench: Bench) -> list[dict]:
    materials, _ = bench.log_gvrh(1024)
    geometries, atoms = [m.sites for m in materials], list(map(to_ase, materials))
    spec = gnnzoo.GraphSpec(cutoff=4.0, fold=True)
    build_graphs(geometries[:1], spec)
    theirs, ours = [], []
    for _ in range(bench.rounds):
        theirs.append(timeit(lambda: [neighbor_list("ijd", a, 4.0) for a in atoms], number=1))
        ours.append(timeit(lambda: build_graphs(geometries, spec), number=1))
    work = "Graphs at 4 Å with folding, against ASE's `neighbor_list`; 1,024 structures"
    return [comparison(work, theirs, ours)]


def folding_error(bench: Bench) -> list[dict]:
    """Trained models, on folded graphs and on whole cells."""
    materials, labels = bench.log_gvrh(2048)
    table, rows = {"structure": materials[:512], "y": labels[:512]}, []
    for name in ("cgcnn", "graphconv", "origami", "schnet"):
        model = gnnzoo.fit(table, "y", name, out=bench.scratch / name, settings={"train.epochs": 5})
        folded = model.predict(materials, allow_unseen=True)["y"]
        whole_cells = model.card.graph.model_copy(update={"fold": False})
        model.card = model.card.model_copy(update={"graph": whole_cells})
        whole = model.predict(materials, allow_unseen=True)["y"]
        rows.append(
            {"work": name, "error": float(f"{np.abs(folded - whole).max() / np.std(labels):.2g}")}
        )
    return rows
