"""Every command and public function, on a small and a large input, from the shell and Python."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import ase.io
from ase.build import bulk

import gnnzoo
from benchmarks.speed.bench import GNNZOO, Bench, measured
from tests.data.materials_project.mock_service import KEY, MockService

SIZES = {"small": 20, "large": 2000}  # crystals
REPEATS = {"small": 1, "large": 3}  # of silicon's cubic cell: 8 and 216 atoms
TASKS = {"small": "jdft2d", "large": "dielectric"}
BRIEF = {"train.epochs": 1, "train.members": 1}
BRIEFLY = " ".join(f"--set {key}={value}" for key, value in BRIEF.items())
PLUGIN = """import gnnzoo
from gnnzoo.models.zoo.schnet import SchNet

gnnzoo.register("mine")(type("Mine", (SchNet,), {}))
"""


class Work(NamedTuple):
    name: str
    command: str | None  # after `gnnzoo`; both forms write to `out`
    function: Callable[[], object] | None
    has_sizes: bool = True


def everything(bench: Bench) -> list[dict]:
    """Seconds of each, run once with an empty cache; in Python, after its imports."""
    rows: dict[str, dict] = {}
    crystals = bench.mp_114k(2 * sum(SIZES.values()))  # taken from the end, which no other row uses
    for size, count in SIZES.items():
        folder = bench.scratch / size
        folder.mkdir()
        with chdir(folder), _mock_materials_project():
            _write_inputs(bench, [crystals.pop() for _ in range(count)], size)
            for work in _works(size):
                if work.has_sizes or size == "small":
                    row = rows.setdefault(work.name, {"work": work.name, "timings": {}})
                    row["timings"] |= {f"{k}, {size}": s for k, s in _timings(work, size)}
    return list(rows.values())


def _works(size: str) -> Iterator[Work]:
    energy, silicon, task = "formation-energy", "silicon-potential", TASKS[size]
    data = {"structures": "cifs", "settings": BRIEF, "out": "out"}
    table = "labels.csv --structures cifs"
    yield Work("`--help`", "--help", None, False)
    yield Work("`list`; `architectures`, `pretrained`", "list", _names, False)
    yield Work("`check origami`", "check origami", lambda: gnnzoo.check("origami"), False)
    yield Work(
        "`import-cgcnn`",
        "import-cgcnn original.pth.tar --atom-init atom_init.json --out out.safetensors",
        lambda: gnnzoo.import_cgcnn("original.pth.tar", "atom_init.json", "out.safetensors"),
        False,
    )
    yield Work(
        "`fetch mp`, from a local mock",
        "fetch mp --out out.json.gz",
        lambda: gnnzoo.fetch_mp("out.json.gz"),
        False,
    )
    yield Work(
        "`predict`",
        f"predict {energy} cifs --allow-unseen --out out.csv",
        lambda: gnnzoo.predict(energy, "cifs", "out.csv", allow_unseen=True),
    )
    yield Work(
        "`screen`",
        "screen cifs --allow-unseen --out out.csv",
        lambda: gnnzoo.screen("cifs", allow_unseen=True),
    )
    yield Work(
        "`predict` from formulas",
        "predict expt-band-gap formulas.csv --allow-unseen --out out.csv",
        lambda: gnnzoo.predict("expt-band-gap", "formulas.csv", "out.csv", allow_unseen=True),
    )
    yield Work(
        "`train` on formulas, in full",
        "train formulas.csv --out out",
        lambda: gnnzoo.fit("formulas.csv", out="out"),
    )
    yield Work(
        "`train`, one epoch; `fit`",
        f"train {table} --out out {BRIEFLY}",
        lambda: gnnzoo.fit("labels.csv", **data),
    )
    shutil.move("out", "run")
    yield Work(
        "`evaluate`",
        f"evaluate run {table}",
        lambda: gnnzoo.evaluate("run", "labels.csv", structures="cifs"),
    )
    yield Work("`report`; `write_report`", "report run", lambda: gnnzoo.write_report("run"))
    yield Work(
        "`sweep`, two runs of one epoch",
        f"sweep {table} --grid model.depth=1,2 --out out {BRIEFLY}",
        lambda: gnnzoo.sweep("labels.csv", {"model.depth": [1, 2]}, **data),
    )
    yield Work(
        "`bench`, one epoch of a fold",
        f"bench {task} --folds 0 --validate --data-dir . --out out {BRIEFLY}",
        lambda: gnnzoo.benchmark(
            task, folds=[0], validate=True, data_dir=".", out="out", settings=BRIEF
        ),
    )
    yield Work("`show`", "show Si.cif --out out.png", lambda: gnnzoo.show("Si.cif", out="out.png"))
    yield Work(
        "`relax`",
        f"relax {silicon} Si.cif --out out.cif",
        lambda: gnnzoo.relax(silicon, "Si.cif", "out.cif"),
    )
    yield Work(
        "`md`, 50 steps",
        f"md {silicon} Si.cif --temperature 600 --steps 50 --out out",
        lambda: gnnzoo.md(silicon, "Si.cif", "out", temperature=600, steps=50),
    )
    yield from _python_only()


def _python_only() -> Iterator[Work]:
    model, config = gnnzoo.load("formation-energy"), gnnzoo.configure()
    materials = gnnzoo.read_structures("all.extxyz")
    labels = {"y": [material.properties["y"] for material in materials]}
    dataset = gnnzoo.StructureDataset(materials, config.graph, labels)
    half, new = len(dataset) // 2, gnnzoo.create(config, dataset[:2])
    yield Work("`load`", None, lambda: gnnzoo.load("formation-energy"), False)
    yield Work("`load_plugin`, `register`", None, lambda: gnnzoo.load_plugin("mine.py"), False)
    yield Work("`configure`", None, gnnzoo.configure, False)
    functions = {
        "read_structures": lambda: gnnzoo.read_structures("all.extxyz"),
        "StructureDataset": lambda: gnnzoo.StructureDataset(materials, config.graph, labels),
        "create": lambda: gnnzoo.create(config, dataset),
        "calibrate": lambda: gnnzoo.calibrate(new, dataset[:half], dataset[half:]),
        "model.predict": lambda: model.predict(materials, allow_unseen=True),
        "model.predict_interval": lambda: model.predict_interval(materials, allow_unseen=True),
        "model.embed": lambda: model.embed(materials, allow_unseen=True),
    }
    yield from (Work(f"`{name}`", None, function) for name, function in functions.items())


def _names() -> list[str]:
    return [*gnnzoo.architectures(), *gnnzoo.pretrained()]


def _timings(work: Work, size: str) -> Iterator[tuple[str, float]]:
    if work.command:
        _start_afresh()
        seconds, _ = measured([*GNNZOO, *work.command.split()], Path.cwd())
        yield "shell", round(seconds, 2)
    if work.function:
        for _ in range(2 if size == "small" else 1):  # the very first call pays for the imports
            _start_afresh()
            start = time.perf_counter()
            work.function()
        yield "Python", round(time.perf_counter() - start, 3)


def _start_afresh() -> None:
    os.environ["GNNZOO_CACHE"] = str(Path("cache").resolve())
    for path in (Path("cache"), *Path().glob("out*")):
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)


def _write_inputs(bench: Bench, crystals: list[ase.Atoms], size: str) -> None:
    """The label is each crystal's volume per atom."""
    Path("cifs").mkdir()
    for index, atoms in enumerate(crystals):
        atoms.write(f"cifs/{index}.cif")
        atoms.info["y"] = atoms.get_volume() / len(atoms)
    ase.io.write("all.extxyz", crystals)
    lines = [f"{index}.cif,{atoms.info['y']}\n" for index, atoms in enumerate(crystals)]
    Path("labels.csv").write_text("".join(["file,y\n", *lines]))
    lines = [f"{atoms.get_chemical_formula()},{atoms.info['y']}\n" for atoms in crystals]
    Path("formulas.csv").write_text("".join(["formula,y\n", *lines]))
    silicon = bulk("Si", cubic=True) * REPEATS[size]
    silicon.rattle(0.05, seed=1)
    silicon.write("Si.cif")
    Path("mine.py").write_text(PLUGIN)
    original = bench.data / "cgcnn-original"
    shutil.copy(original / "formation-energy-per-atom.pth.tar", "original.pth.tar")
    shutil.copy(original / "sample-regression" / "atom_init.json", ".")
    shutil.copy(next(bench.data.glob(f"matbench*/matbench_{TASKS[size]}.json.gz")), ".")


class _WallClock:
    now = property(lambda _: time.monotonic())


@contextmanager
def _mock_materials_project() -> Iterator[None]:
    server = MockService(_WallClock())
    threading.Thread(target=server.serve_forever, daemon=True).start()
    settings = {"MP_API_ENDPOINT": server.address, "MP_API_KEY": KEY, "no_proxy": "127.0.0.1"}
    try:
        with patch.dict(os.environ, settings):
            yield
    finally:
        server.shutdown()
