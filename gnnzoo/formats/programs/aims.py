"""The output of FHI-aims. Of a run that was stopped, the finished steps are kept."""

import re
from collections.abc import Iterator
from pathlib import Path

from gnnzoo.errors import StructureError
from gnnzoo.formats.format import Parser
from gnnzoo.formats.programs.ase_reader import CUT_SHORT, AseReader
from gnnzoo.formats.text import read_text

_OUTPUT = AseReader(
    "aims-output",
    {"non_convergence_ok": True},
    unconverged="(?i)self-consistency cycle (did )?not converge",
    charge=r"Charged system requested: Charge = *(-?\d*\.?\d+(?:E[+-]?\d+)?)",
)


def read_aims_output(path: Path) -> Iterator[Parser]:
    """Yield a parser for each step of an output of FHI-aims."""
    text = read_text(path)
    if "Have a nice day" in text:
        yield from _OUTPUT.parsers(text)
        return
    # ASE would give the last step the energy of whichever iteration it had reached. It leaves out
    # the end of a relaxation by itself, so only other runs are cut back to their last whole step.
    if "Geometry relaxation:" not in text:
        text = text.rpartition("Begin self-consistency loop: Re-initialization")[0]
    if converged := len(re.findall(r"Self-consistency cycle converged", text)):
        yield from _OUTPUT.parsers(text)[:converged]
    raise StructureError(CUT_SHORT)
