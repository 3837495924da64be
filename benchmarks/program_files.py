"""Write frames as VASP, Quantum ESPRESSO and LAMMPS do, in those programs' own units and signs.

Each function takes ASE `Atoms` of a crystal that hold an energy, forces and a stress, and returns
a file's text. It has the lines that a reader needs. Most of a real output is electronic iterations
and eigenvalues, so those can be added.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np
from ase import Atoms

KBAR = 1 / 1602.176634  # eV/A^3
BOHR, RYDBERG = 0.529177211, 13.605693123
ENTROPY = 0.02  # eV between the free energy and the energy at zero smearing


def vasprun(
    frames: Sequence[Atoms], iterations: int = 3, extra_electrons: int = 0, bands: int = 0
) -> str:
    """Return a vasprun.xml whose NELM is 60. Every element has ten valence electrons."""
    first = frames[0]
    atoms = "".join(f"<rc><c>{symbol:2}</c><c>   1</c></rc>\n" for symbol in first.symbols)
    kinds = "".join(
        f"<rc><c>{count:4}</c><c>{symbol:2}</c><c> 1.0</c><c> 10.0</c><c> PAW </c></rc>\n"
        for symbol, count in _species(first)
    )
    parts = [
        '<?xml version="1.0" encoding="ISO-8859-1"?>\n<modeling>\n <kpoints>\n'
        f"{_varray('kpointlist', [[0, 0, 0]])}{_varray('weights', [[1]])} </kpoints>\n"
        ' <parameters>\n  <i type="int" name="NELM">    60</i>\n'
        f'  <i name="NELECT">  {10 * len(first) + extra_electrons:.8f}</i>\n'
        '  <i type="int" name="ICHARG">     2</i>\n  <i name="PSTRESS">  0.0</i>\n </parameters>\n'
        f' <atominfo>\n<array name="atoms" >\n<set>\n{atoms}</set>\n</array>\n'
        f'<array name="atomtypes" >\n<set>\n{kinds}</set>\n</array>\n </atominfo>\n',
        _xml_structure(first, ' name="initialpos" '),
    ]
    rows = "       <r>   -1.2345    1.0000 </r>\n" * bands
    eigenvalues = (
        '  <eigenvalues><array><set><set comment="spin 1"><set comment="kpoint 1">\n'
        f"{rows}  </set></set></set></array></eigenvalues>\n"
    )
    for frame in frames:
        free = frame.get_potential_energy()
        energy = (
            f'  <energy>\n   <i name="e_fr_energy"> {free:.8f} </i>\n'
            f'   <i name="e_0_energy"> {free + ENTROPY:.8f} </i>\n  </energy>\n'
        )
        parts += [
            " <calculation>\n",
            *[f"  <scstep>\n{energy}  </scstep>\n"] * iterations,
            _xml_structure(frame),
            _varray("forces", frame.get_forces()),
            _varray("stress", -frame.get_stress(voigt=False) / KBAR),
            f"{energy}{eigenvalues} </calculation>\n",
        ]
    return "".join([*parts, "</modeling>\n"])


def outcar(
    frames: Sequence[Atoms], iterations: int = 3, extra_electrons: int = 0, bands: int = 0
) -> str:
    """Return an OUTCAR of VASP 5 whose NELM is 60. Every element has ten valence electrons."""
    species = _species(frames[0])
    potentials = "".join(f" POTCAR:    PAW_PBE {symbol} 22Jun2005\n" for symbol, _ in species)
    parts = [
        f" vasp.5.4.4\n executed on  Linux\n{potentials}{potentials}"
        f"   ions per type = {''.join(f'{count:4}' for _, count in species)}\n"
        "   ICHARG =      2    charge: 1-file 2-atom 10-const\n"
        "   NELM   =     60;   NELMIN=  2; NELMDL= -5     # of ELM steps\n"
        f"   ZVAL   = {' 10.00' * len(species)}\n"
        f"   NELECT = {10 * len(frames[0]) + extra_electrons:12.4f}    total number of electrons\n"
    ]
    terms = "  Ewald energy   TEWEN  =     -1234.56789012\n" * 20  # an iteration has about 35 lines
    rows = "".join(f"{band + 1:7}      -1.2345      2.00000\n" for band in range(bands))
    eigenvalues = f" k-point  1 :  0.0  0.0  0.0\n  band No.  band energies  occupation\n{rows}\n"
    for step, frame in enumerate(frames, start=1):
        free = frame.get_potential_energy()
        stress = -frame.get_stress()[[0, 1, 2, 5, 3, 4]] / KBAR  # XX YY ZZ XY YZ ZX
        parts += [
            *(f"---- Iteration {step:6}({i + 1:4})  ----\n{terms}" for i in range(iterations)),
            eigenvalues,
            "---- aborting loop because EDIFF is reached ----\n"
            f"  in kB {_rows([stress])}"
            f"      direct lattice vectors        reciprocal lattice vectors\n{_rows(frame.cell)}"
            f"\n POSITION{' ' * 39}TOTAL-FORCE (eV/Angst)\n -----\n"
            f"{_rows(np.hstack([frame.positions, frame.get_forces()]))} -----\n"
            "  FREE ENERGIE OF THE ION-ELECTRON SYSTEM (eV)\n  -----\n"
            f"  free  energy   TOTEN  = {free:.8f} eV\n\n"
            f"  energy  without entropy= 0.0  energy(sigma->0) = {free + ENTROPY:.8f}\n\n",
        ]
    return "".join([*parts, " General timing and accounting informations for this job:\n"])


def espresso_output(frames: Sequence[Atoms], extra_electrons: int = 0) -> str:
    """Return the output of pw.x for a relaxation of cell and atoms."""
    first, alat = frames[0], 7.0 * BOHR
    axes = (f"   a({i + 1}) = ( {_row(row)} )\n" for i, row in enumerate(first.cell / alat))
    sites = (
        f"    {i + 1}    {atom.symbol}  tau( {i + 1:3}) = ( {_row(atom.position / alat)} )\n"
        for i, atom in enumerate(first)
    )
    parts = [
        "     Program PWSCF v.7.2 starts\n"
        f"     number of atoms/cell      = {len(first)}\n"
        f"     number of electrons       = {10 * len(first) + extra_electrons:.2f}\n"
        "     celldm(1)=   7.000000  celldm(2)=   0.000000\n"
        "     crystal axes: (cart. coord. in units of alat)\n",
        *axes,
        "\n     atomic species   valence    mass     pseudopotential\n",
        *(f"     {x}    10.00    1.00000     {x:2}( 1.00)\n" for x, _ in _species(first)),
        "\n     site n.     atom                  positions (alat units)\n",
        *sites,
    ]
    for step, frame in enumerate(frames):
        positions = "".join(f"{atom.symbol} {_row(atom.position)}\n" for atom in frame)
        if step:
            parts.append(f"\nCELL_PARAMETERS (angstrom)\n{_rows(frame.cell)}\n")
            parts.append(f"ATOMIC_POSITIONS (angstrom)\n{positions}")
        forces = frame.get_forces() * BOHR / RYDBERG
        stress = -frame.get_stress(voigt=False)
        parts += [
            f"\n!    total energy              = {frame.get_potential_energy() / RYDBERG:.10f} Ry\n"
            "\n     Forces acting on atoms (cartesian axes, Ry/au):\n\n",
            *(f"     atom {i + 1} type  1   force = {_row(f)}\n" for i, f in enumerate(forces)),
            "\n          total   stress  (Ry/bohr**3)                   (kbar)     P= 0.0\n",
            _rows(np.hstack([stress * BOHR**3 / RYDBERG, stress / KBAR])),
        ]
    return "".join([*parts, "\n   JOB DONE.\n"])


def lammps_dump(frames: Sequence[Atoms], units: str | None = "metal") -> str:
    """Return a dump of rectangular cells with elements and forces, in metal or real units."""
    force_unit = 0.0433641042 if units == "real" else 1.0  # kcal/mol/A, in eV/A
    parts = [f"ITEM: UNITS\n{units}\n"] if units else []
    for step, frame in enumerate(frames):
        rows = np.hstack([frame.positions, frame.get_forces() / force_unit])
        parts += [
            f"ITEM: TIMESTEP\n{step}\nITEM: NUMBER OF ATOMS\n{len(frame)}\n"
            f"ITEM: BOX BOUNDS pp pp pp\n{_rows([0, length] for length in frame.cell.lengths())}"
            "ITEM: ATOMS id type element x y z fx fy fz\n",
            *(f"{i + 1} 1 {frame.symbols[i]} {_row(row)}\n" for i, row in enumerate(rows)),
        ]
    return "".join(parts)


def _species(atoms: Atoms) -> list[tuple[str, int]]:
    return [(symbol, len(list(run))) for symbol, run in groupby(atoms.symbols)]


def _xml_structure(atoms: Atoms, name: str = "") -> str:
    positions = _varray("positions", atoms.get_scaled_positions(wrap=False))
    crystal = f"<crystal>\n{_varray('basis', atoms.cell)}</crystal>\n"
    return f" <structure{name}>\n{crystal}{positions} </structure>\n"


def _varray(name: str, rows: Iterable[Iterable[float]]) -> str:
    vectors = "".join(f"   <v> {_row(row)} </v>\n" for row in rows)
    return f'  <varray name="{name}" >\n{vectors}  </varray>\n'


def _row(values: Iterable[float]) -> str:
    return " ".join(f"{value:14.10f}" for value in values)


def _rows(rows: Iterable[Iterable[float]]) -> str:
    return "".join(f"{_row(row)}\n" for row in rows)
