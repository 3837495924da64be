"""Tell whether the `total_energy` of ALIGNN's records is that of the cell or of one atom.

ALIGNN's own examples give it per atom, in spite of its name. Other files give the total.
"""

from collections.abc import Sequence

import numpy as np

from gnnzoo.progress import log
from gnnzoo.structures.material import Material
from gnnzoo.targets.extensive import is_extensive
from gnnzoo.targets.potential.consistency import Frame, per_atom_by_work

_LOWEST, _HIGHEST = -15, -1  # eV; the usual energy of one atom in DFT with pseudopotentials


def are_per_atom(frames: Sequence[Frame], source: str) -> bool:
    """Return whether the frames' energies are per atom, and log it under the name `source`."""
    frames = [frame for frame in frames if np.isfinite(frame.energy)]
    if all(len(frame.sites) == 1 for frame in frames):
        return False
    verdict = per_atom_by_work(frames)
    if verdict is None:
        verdict = _per_atom_by_growth(frames)
    report = log.info
    if verdict is None:
        verdict = bool(_LOWEST < np.median([frame.energy for frame in frames]) < _HIGHEST)
        report = log.warning
    whose, other = ("one atom", "eV") if verdict else ("the cell", "eV/atom")
    report(
        "%s: total_energy is read as that of %s; if it is not, set targets.energy.unit=%s",
        *(source, whose, other),
    )
    return verdict


def _per_atom_by_growth(frames: Sequence[Frame]) -> bool | None:
    """Return False if the energies clearly grow with the cell, True if clearly not, else None."""
    materials, energies = [Material(x.sites) for x in frames], [x.energy for x in frames]
    if is_extensive(materials, energies, "", is_total=False):
        return False
    return None if is_extensive(materials, energies, "", is_total=True) else True
