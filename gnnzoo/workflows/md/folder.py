"""The files of a run of dynamics.

Frames and log rows are appended. A checkpoint records how long both files were, and a resumed run
cuts them back to that, so a kill at any moment leaves nothing doubled or half-written.
"""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import BinaryIO
from zipfile import BadZipFile

import ase.io
import numpy as np
from ase import Atoms

from gnnzoo.errors import GnnzooError
from gnnzoo.files import NO_ROOM, naming_write_errors, replacing, write_text
from gnnzoo.workflows.md.integrator import Integrator, State

TRAJECTORY_FILE = "trajectory.extxyz"
LOG_FILE = "log.csv"
FINAL_FILE = "final.extxyz"
PLOT_FILE = "dynamics.png"
CHECKPOINT_FILE = "checkpoint.npz"
OUTPUTS = (TRAJECTORY_FILE, LOG_FILE, FINAL_FILE, PLOT_FILE, CHECKPOINT_FILE)
REWRITTEN = (FINAL_FILE, PLOT_FILE)  # by each command that resumes the run
LOG_COLUMNS = ("step", "time_fs", "temperature_K", "potential_eV", "kinetic_eV", "total_eV")
_APPENDED = (TRAJECTORY_FILE, LOG_FILE)
_START_OVER = "the run cannot be resumed; choose another folder"


class TrajectoryWriter:
    """Appends to a run's open trajectory and log, and writes its checkpoints."""

    def __init__(self, folder: Path, integrator: Integrator, files: list[BinaryIO]) -> None:
        self.folder, self.integrator, self.files = folder, integrator, files

    def append(self, state: State) -> None:
        """Add a frame to the trajectory and a row to the log."""
        frame, integrator = self.integrator.frame(state), self.integrator
        values = (
            state.step,
            frame.info["time_fs"],
            round(integrator.temperature(state.momenta), 4),
            state.potential_energy,
            integrator.kinetic_energy(state.momenta),
            integrator.total_energy(state),
        )
        header = "" if state.step else ",".join(LOG_COLUMNS) + "\n"
        row = ",".join(f"{value:.12g}" for value in values) + "\n"
        for file, text in zip(self.files, (_as_text(frame), header + row), strict=True):
            file.write(text.encode())
            file.flush()

    def checkpoint(self, state: State) -> None:
        """Save `state` and the sizes of both files, once those are safely on disk."""
        for file in self.files:
            os.fsync(file.fileno())
        with replacing(self.folder / CHECKPOINT_FILE) as temporary, temporary.open("wb") as out:
            np.savez(out, sizes=[file.tell() for file in self.files], **vars(state))


def read_checkpoint(folder: Path) -> tuple[State, list[int]] | None:
    """Return the saved state and the size that each appended file had then; None for a new run."""
    if not (path := folder / CHECKPOINT_FILE).exists():
        # The first one follows the first frame at once, so more than that has lost its checkpoint.
        if (folder / LOG_FILE).exists() and (folder / LOG_FILE).read_bytes().count(b"\n") > 2:
            raise GnnzooError(f"{path} is missing, so {_START_OVER}")
        return None
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            if stored.zip.testzip():
                raise BadZipFile
            values = [stored[field.name] for field in fields(State)]
            sizes = stored["sizes"].tolist()
    except Exception:  # zipfile and NumPy raise a dozen kinds, by the place of the damage
        raise GnnzooError(f"{path} is damaged, so {_START_OVER}") from None
    for name, size in zip(_APPENDED, sizes, strict=True):
        if not _ends_a_line(folder / name, size):
            raise GnnzooError(f"{folder / name} was removed or edited, so {_START_OVER}")
    return State(*(value if value.ndim else value.item() for value in values)), sizes


def ends_in_rows(size: int, log: Path) -> bool:
    """Return whether the log holds only rows of numbers past `size` bytes, where resuming cuts."""
    *rows, unfinished = log.read_bytes()[size:].split(b"\n")
    is_numbers = all(re.fullmatch(rb"[-+.,e\d\0]*", row) for row in (*rows, unfinished))
    return is_numbers and all(row.count(b",") == len(LOG_COLUMNS) - 1 for row in rows)


@contextmanager
def writing(folder: Path, integrator: Integrator, sizes: list[int]) -> Iterator[TrajectoryWriter]:
    """Open the trajectory and the log for appending, cut back to `sizes` bytes."""
    with (
        naming_write_errors(folder / TRAJECTORY_FILE, NO_ROOM),
        (folder / TRAJECTORY_FILE).open("ab") as frames,
        (folder / LOG_FILE).open("ab") as log,
    ):
        for file, size in zip((frames, log), sizes, strict=True):
            file.truncate(size)
            file.seek(size)
        yield TrajectoryWriter(folder, integrator, [frames, log])


def write_final(folder: Path, frame: Atoms) -> None:
    """Write the last step, from which another run can start."""
    write_text(folder / FINAL_FILE, _as_text(frame))


def read_log(folder: Path) -> dict[str, np.ndarray]:
    """Return the columns of the log, by name."""
    rows = np.loadtxt(folder / LOG_FILE, delimiter=",", skiprows=1, ndmin=2)
    return dict(zip(LOG_COLUMNS, rows.T, strict=True))


def read_frames(folder: Path, which: slice) -> list[Atoms]:
    """Return a slice of the trajectory's frames."""
    path = folder / TRAJECTORY_FILE
    return ase.io.read(path, which, format="extxyz", do_not_split_by_at_sign=True)


def _as_text(frame: Atoms) -> str:
    text = io.StringIO()
    ase.io.write(text, frame, format="extxyz")
    return text.getvalue()


def _ends_a_line(path: Path, size: int) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        file.seek(size - 1)
        return file.read(1) == b"\n"
