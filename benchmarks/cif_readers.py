"""Time gnnzoo's CIF reader against pymatgen's on a seeded sample of a folder.

OMP_NUM_THREADS=1 python benchmarks/cif_readers.py FOLDER
"""

import argparse
import math
import random
import statistics
import time
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from pymatgen.core import Structure

from gnnzoo.formats.paths import read_entries


def files_a_second(read: Callable[[Path], object], paths: list[Path], passes: int) -> float:
    """The median pass, in CPU time so that other work on the machine counts for little."""
    seconds = []
    for _ in range(passes):
        start = time.process_time()
        for path in paths:
            read(path)
        seconds.append(time.process_time() - start)
    return len(paths) / statistics.median(seconds)


def agree(path: Path) -> bool:
    material, structure = next(read_entries(path)).material, Structure.from_file(path)
    if material is None:
        return False
    theirs = {element.Z: n for element, n in structure.composition.element_composition.items()}
    ours = material.composition
    return ours.keys() == theirs.keys() and all(math.isclose(ours[z], theirs[z]) for z in ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--passes", type=int, default=3)
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.rglob("*.cif"))
    if not paths:
        parser.error(f"{arguments.folder} holds no CIF")
    paths = random.Random(0).sample(paths, min(arguments.count, len(paths)))
    warnings.simplefilter("ignore")

    # This pass also warms the file cache and the imports for both readers.
    print(f"equal compositions: {sum(map(agree, paths))} of {len(paths)}")
    readers: dict[str, Callable[[Path], object]] = {
        f"gnnzoo on gemmi {version('gemmi')}": lambda path: list(read_entries(path)),
        f"pymatgen {version('pymatgen')}": Structure.from_file,
    }
    for name, read in readers.items():
        print(f"{name}: {files_a_second(read, paths, arguments.passes):,.0f} files a second")


if __name__ == "__main__":
    main()
