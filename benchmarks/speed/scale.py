"""Time and peak memory as the data grow."""

import sys

from ase.build import bulk

from benchmarks.mp_sample import write_sample
from benchmarks.speed.bench import GNNZOO, Bench
from benchmarks.speed.commands import imported_model
from gnnzoo.files import read_json


def training(bench: Bench) -> list[dict]:
    """`bench mp_e_form` on its stand-in, with `origami` as for small sets, and an empty cache."""
    bench.run(sys.executable, bench.data / "mp-114k" / "expand.py", ".")
    options = ["--folds=0", "--data-dir=.", "--out=run", "--set=train.epochs=1"]
    options += ["--set=model.width=96", "--set=model.depth=3", "--set=train.thin=false"]
    options += ["--set=train.batch_size=128"]
    seconds, peak = bench.run(*GNNZOO, "bench", "mp_e_form", *options)
    rows = read_json(bench.scratch / "run" / "mp_e_form" / "summary.json")["rows"]
    return [{"work": f"`bench`, one epoch, {rows:,} structures", **_figures(seconds, peak)}]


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
