"""Tell whether the `total_energy` of ALIGNN's records is that of the cell or of one atom.

ALIGNN's own examples give it per atom, in spite of its name. Other files give the total.
"""

from collections.abc import Sequence

import numpy as np

from gnnzoo.errors import GnnzooError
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
    if verdict is None:
        verdict = _per_atom_by_size(frames)
    if verdict is None:
        raise GnnzooError(
            f"{source}: total_energy may be that of the cell, or of one atom as in ALIGNN's "
            "examples; set targets.energy.unit to eV or to eV/atom"
        )
    log.info("%s: total_energy is that of %s", source, "one atom" if verdict else "the cell")
    return verdict


def _per_atom_by_size(frames: Sequence[Frame]) -> bool | None:
    """Return which reading gives an atom its usual energy, or None if both or neither do."""
    readings = np.median([(x.energy, x.energy / len(x.sites)) for x in frames], axis=0)
    as_one_atom, as_cell = (_LOWEST < energy < _HIGHEST for energy in readings.tolist())
    return as_one_atom if as_one_atom != as_cell else None


def _per_atom_by_growth(frames: Sequence[Frame]) -> bool | None:
    """Return False if the energies clearly grow with the cell, True if clearly not, else None."""
    materials, energies = [Material(x.sites) for x in frames], [x.energy for x in frames]
    if is_extensive(materials, energies, "", is_total=False):
        return False
    return None if is_extensive(materials, energies, "", is_total=True) else True
