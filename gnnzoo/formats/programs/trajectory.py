"""ASE's binary files: trajectories, and GPAW's restart files. They hold only JSON and arrays."""

import tempfile
import weakref
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from gnnzoo.errors import StructureError
from gnnzoo.formats.ase_atoms import material_from_atoms
from gnnzoo.formats.format import Parser
from gnnzoo.formats.programs.ase_reader import ase_errors, material_of
from gnnzoo.formats.text import is_compressed, open_bytes
from gnnzoo.structures.material import Material

MAX_UNPACKED_BYTES = 2_000_000_000


def read_trajectory(path: Path) -> Iterator[Parser]:
    """Yield a parser for each frame of an ASE trajectory."""
    from ase.io.trajectory import TrajectoryReader

    stream = _open_ulm(path, "an ASE trajectory")
    try:
        with ase_errors("traj"):
            trajectory = TrajectoryReader(stream)
    except BaseException:
        stream.close()
        raise
    weakref.finalize(trajectory, stream.close)  # a parser may be called after the last is yielded
    for index in range(len(trajectory)):
        yield partial(_parse_frame, trajectory, index)


def read_gpw(path: Path) -> Iterator[Parser]:
    """Yield a parser for the one structure of a GPAW restart file."""
    from ase.io import gpw

    with _open_ulm(path, "a GPAW restart file") as stream, ase_errors("gpw"):
        atoms = gpw.read_gpw(stream)
    yield partial(material_of, atoms)


def _parse_frame(trajectory: Any, index: int) -> Material:
    with ase_errors("traj"):
        atoms = trajectory[index]
    return material_from_atoms(atoms, atoms.calc.results if atoms.calc else {})


def _open_ulm(path: Path, title: str) -> IO[bytes]:
    """Return an open file in ASE's ULM format, in which seeking is quick."""
    with open_bytes(path) as stream:
        start = stream.read(16)
    if start.startswith(b"PickleTrajectory"):
        raise StructureError("it is an old, pickled trajectory, and reading it could run code")
    if not start.startswith((b"- of Ulm", b"AFFormat")):
        raise StructureError(f"it is not {title}" if start else "the file is empty")
    with path.open("rb") as raw:
        if not is_compressed(raw.read(8)):
            return path.open("rb")
    # Each step back in a compressed stream would unpack it again from its start.
    copy = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
    try:
        with open_bytes(path) as stream:
            while block := stream.read(1 << 20):
                copy.write(block)
                if copy.tell() > MAX_UNPACKED_BYTES:
                    limit = f"{MAX_UNPACKED_BYTES / 1e9:g} GB"
                    raise StructureError(
                        f"it unpacks to over the limit of {limit}; unpack it first"
                    )
    except BaseException:
        copy.close()
        raise
    return copy
