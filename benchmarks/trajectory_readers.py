"""Time gnnzoo's readers of trajectories against ASE's own, and show how time and memory grow.

    OMP_NUM_THREADS=1 python -m benchmarks.trajectory_readers

Each format holds rattled cells of 32 copper atoms. gnnzoo's time includes its checks of every
structure. Times are CPU time, so that other work on the machine counts for little.
"""

import argparse
import gzip
import platform
import signal
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.calculators.singlepoint import SinglePointCalculator

from benchmarks import program_files
from gnnzoo.formats.paths import read_entries

Frames = Sequence[Atoms]
Reader = Callable[[], Iterable[object]]
ELECTRONS = {"iterations": 8, "bands": 200}  # of each step: few, as for dynamics at one k-point


def written_by_ase(name: str, frames: Frames) -> bytes:
    """Return the bytes of a file in one of ASE's formats."""
    with tempfile.TemporaryDirectory() as folder:
        ase.io.write(path := Path(folder, "frames"), frames, format=name)
        return path.read_bytes()


# By file name: ASE's name of the format, and the function that gives the file's content.
FORMATS: dict[str, tuple[str, Callable[[Frames], str | bytes]]] = {
    "md.extxyz": ("extxyz", partial(written_by_ase, "extxyz")),
    "md.traj": ("traj", partial(written_by_ase, "traj")),
    "vasprun.xml": ("vasp-xml", partial(program_files.vasprun, **ELECTRONS)),
    "OUTCAR": ("vasp-out", partial(program_files.outcar, **ELECTRONS)),
    "XDATCAR": ("vasp-xdatcar", partial(written_by_ase, "vasp-xdatcar")),
    "md.pwo": ("espresso-out", program_files.espresso_output),
    "md.lammpstrj": ("lammps-dump-text", program_files.lammps_dump),
}


def copper_frames(count: int) -> list[Atoms]:
    """Return seeded frames with made-up labels."""
    rng, frames = np.random.default_rng(0), []
    cell = bulk("Cu", a=3.6, cubic=True).repeat(2)
    for _ in range(count):
        frames.append(atoms := cell.copy())
        atoms.positions += rng.normal(0, 0.05, (32, 3))
        labels = {"forces": rng.normal(size=(32, 3)), "stress": rng.normal(0, 0.01, 6)}
        atoms.calc = SinglePointCalculator(atoms, energy=rng.normal(), **labels)
    return frames


def read_with_gnnzoo(path: Path) -> Iterable[object]:
    """Yield each material of a file, and stop at one that cannot be read."""
    for entry in read_entries(path):
        if entry.material is None:
            raise SystemExit(f"{entry.id}: {entry.problem}")
        yield entry.material


class OutOfTime(BaseException):
    """A reader has used its time. Readers catch other exceptions."""


def cpu_seconds(read: Reader, count: int, limit: float = 0) -> float:
    """Return the time to read `count` frames, or infinity if a nonzero `limit` is passed."""

    def stop(*_: object) -> None:
        raise OutOfTime

    # Some of ASE's readers take quadratic time, and yield nothing until they have finished.
    signal.signal(signal.SIGPROF, stop)
    start = time.process_time()
    try:
        signal.setitimer(signal.ITIMER_PROF, limit)
        found = sum(1 for _ in read())
    except OutOfTime:
        return np.inf
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    if found != count:
        raise SystemExit(f"{found} frames were read, and not {count}")
    return time.process_time() - start


def kept_bytes(read: Reader) -> int:
    """Return the peak of the memory that Python allocates to read all frames and keep them."""
    tracemalloc.start()
    try:
        list(read())
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def time_cells(paths: Mapping[int, Path], name: str, patience: float) -> list[str]:
    """Return frames a second, the ratio to ASE and the growth, given two files by their frames."""
    (few, short_file), (many, long_file) = paths.items()
    cpu_seconds(partial(read_with_gnnzoo, short_file), few)  # for the imports
    short = cpu_seconds(partial(read_with_gnnzoo, short_file), few)
    long = cpu_seconds(partial(read_with_gnnzoo, long_file), many)
    theirs = cpu_seconds(partial(ase.io.iread, long_file, format=name), many, patience * long)
    ratio = f"{long / theirs:.1f}" if np.isfinite(theirs) else f"below {1 / patience:.1f}"
    return [f"{many / long:,.0f}", ratio, f"{long / short:.1f}"]


def memory_cells(paths: Mapping[int, Path]) -> list[str]:
    """Return the growth of memory, and the kB of one frame, given two files by their frames."""
    few, many = (kept_bytes(partial(read_with_gnnzoo, path)) for path in paths.values())
    return [f"{many / few:.1f}", f"{many / max(paths) / 1000:.1f}"]


def main(arguments: Sequence[str] | None = None) -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=10_000)
    parser.add_argument("--patience", type=float, default=2, help="stop ASE at this multiple")
    parser.add_argument("--only", nargs="+", choices=FORMATS, default=list(FORMATS))
    parser.add_argument("--memory-frames", type=int, default=2000, help="tracing memory is slow")
    options = parser.parse_args(arguments)
    timed, traced = ((count // 10, count) for count in (options.frames, options.memory_frames))
    frames = copper_frames(max(*timed, *traced))

    print(f"{options.frames:,} frames, ASE {ase.__version__}, Python {platform.python_version()}\n")
    growths = [
        f"{name}, {n[1]:,} frames over {n[0]:,}"
        for name, n in (("Time", timed), ("Memory", traced))
    ]
    titles = ["File", "Frames a second", "Time over ASE's", *growths, "kB a frame"]
    print(f"| {' | '.join(titles)} |\n|{'---|' * len(titles)}")
    for file in options.only:
        name, write = FORMATS[file]
        contents = {count: write(frames[:count]) for count in {*timed, *traced}}
        for ending, pack in (("", bytes), (".gz", partial(gzip.compress, compresslevel=1))):
            with tempfile.TemporaryDirectory() as folder:
                paths = {count: Path(folder, f"{count}-{file}{ending}") for count in contents}
                for count, content in contents.items():
                    paths[count].write_bytes(
                        pack(content.encode() if isinstance(content, str) else content)
                    )
                cells = time_cells({count: paths[count] for count in timed}, name, options.patience)
                cells += memory_cells({count: paths[count] for count in traced})
                print(f"| `{file}{ending}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
