"""Write the table of stable phases that `gnnzoo screen` measures against.

python -m scripts.make_phase_table PHASES.csv.gz

PHASES has the lowest formation energy of each formula of matbench_mp_e_form, in the columns
`formula` (written as Ac1Ag1Au2) and `formation_energy_per_atom`.
"""

import csv
import gzip
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from pymatgen.core import Composition

from gnnzoo.data.hull import TABLE_FILE, Phase, PhaseTable
from gnnzoo.elements import ATOMIC_NUMBERS, SYMBOLS

HEADER = """\
# The phases on the convex hull of matbench_mp_e_form, with their formation energies in eV/atom.
# Data: the Materials Project of 2019 (Jain et al., APL Mater. 1, 011002, 2013), by way of Matbench
# (Dunn et al., npj Comput. Mater. 6, 138, 2020). Licence: CC BY 4.0,
# https://creativecommons.org/licenses/by/4.0/. Selected by gnnzoo's scripts/make_phase_table.py.
formula,elements,amounts,formation_energy
"""
ON_THE_HULL = 1e-9  # eV/atom; for rounding alone


def read_phases(path: Path) -> list[Phase]:
    """Return the elements of the file, and its compounds that lie below their elements."""
    phases = []
    with gzip.open(path, "rt") as file:
        for row in csv.DictReader(file):
            parts = re.findall(r"([A-Z][a-z]?)(\d+)", row["formula"])
            amounts = {ATOMIC_NUMBERS[symbol]: int(count) for symbol, count in parts}
            energy = float(row["formation_energy_per_atom"])
            if energy < 0 or len(amounts) == 1:
                phases.append(Phase(row["formula"], amounts, energy))
    return phases


def on_the_hull(phases: Sequence[Phase]) -> list[Phase]:
    """Return the stable ones. Binaries are settled first, so that each later hull stays small."""
    stable = [phase for phase in phases if len(phase.amounts) == 1]
    for size in range(2, max(len(phase.amounts) for phase in phases) + 1):
        new = [phase for phase in phases if len(phase.amounts) == size]
        new.sort(key=lambda phase: sorted(phase.amounts))  # a system's hull is then built once
        table = PhaseTable(stable + new)
        stable += [
            phase
            for phase in new
            if phase.formation_energy <= table.decompose(phase.amounts).energy + ON_THE_HULL
        ]
    return stable


def as_line(phase: Phase) -> str:
    symbols = {SYMBOLS[number]: count for number, count in phase.amounts.items()}
    cells = [" ".join(symbols), " ".join(map(str, symbols.values())), str(phase.formation_energy)]
    return ",".join([Composition(symbols).reduced_formula, *cells]) + "\n"


def main() -> None:
    stable = on_the_hull(read_phases(Path(sys.argv[1])))
    text = HEADER + "".join(map(as_line, stable))
    TABLE_FILE.write_bytes(gzip.compress(text.encode(), mtime=0))
    print(f"Wrote {len(stable):,} phases to {TABLE_FILE}")


if __name__ == "__main__":
    main()
