"""Write a seeded sample of the mp-35k crystals as a user would hold it: CIFs and a table.

python -m benchmarks.mp_sample DATA/mp-35k OUT 10000
"""

import random
import tarfile
from pathlib import Path

import typer


def write_sample(source: Path, out: Path, count: int) -> None:
    header, *rows = (source / "labels.csv").read_text().splitlines()
    rows = random.Random(0).sample(rows, count)
    wanted = {f"cifs/{row.partition(',')[0]}.cif" for row in rows}
    with tarfile.open(source / "cifs.tar.xz") as archive:
        archive.extractall(out, (item for item in archive if item.name in wanted), filter="data")
    (out / "labels.csv").write_text("\n".join([header, *rows]) + "\n")


if __name__ == "__main__":
    typer.run(write_sample)
