"""How fast graphs are built, and how little folding changes."""

from importlib.util import find_spec
from timeit import timeit

import numpy as np
import torch
from ase.neighborlist import neighbor_list

import gnnzoo
from benchmarks.speed.bench import Bench, comparison, to_ase
from gnnzoo.graph.building import build_graphs
from gnnzoo.nn.reductions import maximum, weighted_sum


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


def against_torch_scatter(bench: Bench) -> list[dict]:
    """The reductions of one batch, forward and backward. It needs the `scatter` extra."""
    if not find_spec("torch_scatter"):
        return []
    import torch_scatter

    index = torch.randint(500, (6000,)).sort().values
    values, ones = torch.randn(6000, 64, requires_grad=True), torch.ones(6000)
    pairs = {
        "Sum": (
            lambda: torch_scatter.scatter_sum(values * ones[:, None], index, 0, dim_size=500),
            lambda: weighted_sum(values, ones, index, 500),
        ),
        "Maximum": (
            lambda: torch_scatter.scatter_max(values, index, 0, dim_size=500)[0],
            lambda: maximum(values, index, 500),
        ),
    }
    rows = []
    for name, pair in pairs.items():
        torch.testing.assert_close(*((f(), *torch.autograd.grad(f().sum(), values)) for f in pair))
        times = [
            [timeit(lambda f=f: f().sum().backward(), number=100) for f in pair]
            for _ in range(bench.rounds)
        ]
        work = f"{name} of 6,000 edges, 100 times, against torch-scatter"
        rows.append(comparison(work, *zip(*times, strict=True)))
    return rows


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
