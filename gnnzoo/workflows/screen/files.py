"""The picture and the structures that a screening writes. Their paths are checked before it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from pymatgen.core import Structure
from pymatgen.io.cif import CifWriter

from gnnzoo.data.stream import Input
from gnnzoo.errors import GnnzooError
from gnnzoo.files import WriteGuard
from gnnzoo.structures.material import Entry, Material
from gnnzoo.workflows.output import distinct_stems, guards_for
from gnnzoo.workflows.screen.candidates import Candidate

PLOT_FORMATS = (".png", ".svg", ".pdf")


class PlotFile:
    """The file for the grid of candidates."""

    def __init__(self, path: Path, guard: WriteGuard) -> None:
        if path.suffix.lower() not in PLOT_FORMATS:
            raise GnnzooError(f"{path}: name the picture .png, .svg or .pdf")
        guard.check(path, "screen picture")
        self.path, self.guard = path, guard

    def write(self, table: pd.DataFrame) -> None:
        """Draw the table that `screen` returns."""
        from gnnzoo.report.screening import stability_figure  # matplotlib is slow to import

        with self.guard.replacing(self.path, "screen picture") as temporary:
            stability_figure(table).savefig(temporary, format=self.path.suffix[1:].lower(), dpi=150)


class CandidateFiles:
    """A CIF file for each candidate, such as `SrTiO3-Ca-Zr.cif`, in one folder."""

    def __init__(
        self,
        folder: Path,
        candidates: Sequence[Candidate],
        inputs: Sequence[Input],
        overwrite: bool,
    ) -> None:
        ids = list(dict.fromkeys(candidate.prototype.id for candidate in candidates))
        stems = dict(zip(ids, distinct_stems(ids), strict=True))
        names = ["-".join([stems[c.prototype.id], *c.replacements.values()]) for c in candidates]
        self.paths = [
            folder / f"{stem}.cif" for stem in distinct_stems([f"{n}.cif" for n in names])
        ]
        self.guards = guards_for(self.paths, inputs, overwrite)
        for path, guard in zip(self.paths, self.guards, strict=True):
            guard.check(path, "screen")

    def write(self, entries: Sequence[Entry]) -> list[str]:
        """Write each entry that is a periodic structure. Return the paths; "" for the others."""
        written = []
        for entry, path, guard in zip(entries, self.paths, self.guards, strict=True):
            if entry.material is None or not all(entry.material.sites.periodic):
                written.append("")
                continue
            with guard.replacing(path, "screen") as temporary:
                temporary.write_text(str(CifWriter(_as_structure(entry.material))))
            written.append(str(path))
        return written


def _as_structure(material: Material) -> Structure:
    sites, shares = material.sites, material.occupancies
    if shares is None:
        shares = np.ones(len(sites))
    species = [{int(number): share} for number, share in zip(sites.numbers, shares, strict=True)]
    # A CIF's cell is right-handed, so a left-handed one would come back mirrored.
    cell = sites.cell * np.sign(np.linalg.det(sites.cell))
    return Structure(cell, species, sites.positions, to_unit_cell=True, coords_are_cartesian=True)
