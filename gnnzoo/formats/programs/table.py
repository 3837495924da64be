"""The formats of simulation programs, under ASE's names. Signatures are tried in this order."""

from typing import Any

from gnnzoo.formats.format import Format
from gnnzoo.formats.programs import aims, castep, espresso, lammps, pdb, repairs, trajectory, vasp
from gnnzoo.formats.programs.ase_reader import AseReader

_INCLUDES = "it includes another file, which gnnzoo does not follow; put its content in its place"
_VECTOR = r" *(?:[-+.\dEe]+ +){2}[-+.\dEe]+ *\n"


def _unsupported(feature: str) -> str:
    return f"it has {feature}, which ASE would misread; save the structure as CIF or extended XYZ"


def _ase(
    name: str,
    title: str,
    suffixes: str = "",
    signature: str = "",
    input_of: str = "",
    output_of: str = "",
    in_folders: bool = True,
    **reading: Any,
) -> dict[str, Format]:
    """Return the table's line for a format whose whole text goes to ASE.

    `input_of` or `output_of` names its program, and `reading` holds the fields of `AseReader`.
    """
    known = Format(
        title,
        AseReader(name, **reading),
        tuple(suffixes.split()),
        signature=signature,
        program=input_of or output_of,
        output_rank=1 if output_of else 0,
        in_folders=in_folders,
    )
    return {name: known}


# fmt: off
PROGRAM_FORMATS: dict[str, Format] = {
    "traj": Format("ASE trajectory", trajectory.read_trajectory, (".traj",),
        signature=r"\A(- of Ulm|AFFormat)ASE-Trajectory"),
    "gpw": Format("GPAW restart file", trajectory.read_gpw, (".gpw",), in_folders=False),
    "proteindatabank": Format("PDB", pdb.read_pdb, (".pdb",)),
    "res": Format("SHELX or AIRSS", castep.read_res, (".res", ".shelx")),

    # Outputs come first, since many repeat their input.
    "vasp-xml": Format("vasprun.xml", vasp.read_vasprun, words=("vasprun.xml",),
        signature="<modeling>", program="vasp", output_rank=1),
    "vasp-out": Format("OUTCAR", vasp.read_outcar, words=("OUTCAR",),
        signature=r"\A\s*vasp\.\d.*\s+executed on|^ *POTCAR: +\S+ +\S",
        program="vasp", output_rank=2),
    "vasp-xdatcar": Format("XDATCAR", vasp.read_xdatcar, words=("XDATCAR",),
        signature="^ *(Direct|Cartesian) +configuration=", program="vasp", output_rank=3),
    "espresso-out": Format("Quantum ESPRESSO output", espresso.read_espresso_output, (".pwo",),
        signature="^ *Program PWSCF", program="espresso", output_rank=1),
    "castep-md": Format("CASTEP steps", castep.read_castep_steps, (".geom",),
        signature=r"\d +<-- E *$", program="castep", output_rank=1),
    "castep-castep": Format("CASTEP output", castep.read_castep_output, (".castep",),
        signature=r"\| +Welcome to .*CASTEP", program="castep", output_rank=2),
    "aims-output": Format("FHI-aims output", aims.read_aims_output,
        signature=r"^ *Invoking FHI-aims \.\.\.|^ *\| Number of (species|atoms) +:",
        program="aims", output_rank=1),
    "lammps-dump-text": Format("LAMMPS dump", lammps.read_lammps_dump,
        (".lammpstrj", ".lammpsdump"), signature=r"\A\s*ITEM: (TIME|UNITS)",
        program="lammps", output_rank=1),
    **_ase("abinit-out", "ABINIT output", "", r"^\.Version .* of ABINIT", output_of="abinit",
        refused={r"^ +ndtset +([2-9]|\d\d)": _unsupported("several data sets")},
        charge=r"^ +(?:cell)?charge +(-?\d\S*) *$", repair=repairs.abinit_cell),
    **_ase("gaussian-out", "Gaussian output", "", r"^ Entering Gaussian System",
        output_of="gaussian", unconverged="Convergence (failure|criterion not met)",
        charge=r"^ Charge = *(-?\d+) Multiplicity", repair=repairs.gaussian_forces),
    **_ase("orca-output", "ORCA output", "", r"\* O   R   C   A \*", output_of="orca",
        charge=r"Total Charge +Charge +\.+ +(-?\d+)"),
    **_ase("nwchem-out", "NWChem output", ".nwo", r"^ +Northwest Computational Chemistry Package",
        output_of="nwchem", unconverged="failed to converge", charge=r"^ +Charge +: +(-?\d+)"),
    **_ase("gamess-us-out", "GAMESS output", "", r"\* +GAMESS VERSION", output_of="gamess",
        unconverged="SCF IS UNCONVERGED", charge=r"CHARGE OF MOLECULE += *(-?\d+)"),
    **_ase("gpaw-out", "GPAW output", "", r"^  ___ ___ ___ _ _ _", output_of="gpaw",
        unconverged="(?i)did not converge", repair=repairs.gpaw_free_energy),
    **_ase("onetep-out", "ONETEP output", "", "Linear-Scaling Ab Initio Total Energy Program",
        output_of="onetep", refused={r"(?i)^\s*include_?file": _INCLUDES},
        unconverged="(?i)maximum number of NGWF CG iterations", repair=repairs.as_crystal),
    **_ase("qbox", "Qbox output", "", r":simulation xmlns:", output_of="qbox",
        repair=repairs.qbox_units),
    **_ase("dacapo-text", "Dacapo output", "", r"^ Structure: +A1 +A2 +A3", output_of="dacapo"),
    **_ase("turbomole-gradient", "TURBOMOLE gradient", "", r"\A\$grad", output_of="turbomole",
        refused={r"^\$(gradlatt|periodic)": _unsupported("a cell")}),
    **_ase("dlp-history", "DL_POLY HISTORY", "", r"\A.*\n *[012] +[0-7] +\d+.*\ntimestep",
        output_of="dl_poly", repair=repairs.dl_poly_elements),
    **_ase("acemolecule-out", "ACE-Molecule output"),

    "lammps-data": Format("LAMMPS data", lammps.read_lammps_data,
        signature=r"^[ \t]*\d+[ \t]+atom types\b", program="lammps"),
    **_ase("espresso-in", "Quantum ESPRESSO input", ".pwi", r"(?i)^ *&system\b", "espresso",
        charge=r"(?i)^[^!\n]*\btot_charge *= *([-+]?\d*\.?\d+)"),
    # Unless it tolerates every keyword, ASE starts CASTEP to ask for them, and writes a file.
    **_ase("castep-cell", "CASTEP cell", ".cell", input_of="castep",
        options={"calculator_args": {"keyword_tolerance": 3}},
        refused={r"(?i)%block +(lattice_|positions_abs).*\n *(?!(bohr|ang|[cnp]?m) *$)[a-z]\w* *$":
            _unsupported("an unusual unit of length"),
            r"(?i)\bmixture *[=:]": _unsupported("mixed sites")}),
    **_ase("aims", "FHI-aims geometry", "",
        r"\A([ \t]*+(#.*+)?\n)*+[ \t]*(atom|atom_frac|lattice_vector)[ \t]+[-+.\d]", "aims"),
    **_ase("abinit-in", "ABINIT input", "", r"^[^#\n]*\bznucl +\d", "abinit",
        refused={r"(?i)^[^#\n]*\b(scalecart|ndtset|natrd|angdeg|xcart[-+.\deE\s]+ang)":
            _unsupported("scalecart, ndtset, natrd, angdeg or an xcart in angstroms")}),
    **_ase("gaussian-in", "Gaussian input", ".gjf",
        r"\A(%.*\n)*#.*\n(.+\n)*\n(.+\n)+\n *-?\d+[ ,]+\d+ *$", "gaussian",
        refused={r"(?i)^#.*\bunits?\b": _unsupported("a unit of its own")},
        charge=r"^\n *(-?\d+)[ ,]+\d+ *$"),
    **_ase("nwchem-in", "NWChem input", ".nwi .nw", input_of="nwchem",
        refused={r"(?i)^ *geometry.*\bunits +(?!an)|^ *symmetry +(?!(group +)?c1)":
            _unsupported("symmetry, or a unit other than angstroms")},
        charge=r"(?i)^ *charge +(-?\d+)"),
    **_ase("gamess-us-punch", "GAMESS punch file", "", r"\A \$DATA", "gamess",
        refused={r"(?i)\A \$DATA.*\n.*\n(?!C1\b)": _unsupported("symmetry")}),
    **_ase("onetep-in", "ONETEP input", "", r"(?i)^ *%block +species *$", "onetep",
        refused={r"(?i)^\s*include_?file": _INCLUDES}),
    **_ase("octopus-in", "Octopus input", "", r"(?i)^ *(%(reduced)?|xyz|pdb|xsf)coordinates",
        refused={r"(?i)^\s*include|(xyz|pdb|xsf)coordinates": _INCLUDES}),
    **_ase("turbomole", "TURBOMOLE coord", "", r"\A\$coord", "turbomole",
        refused={r"^\$(periodic|coord +(frac|ang))": _unsupported("a cell, or a unit of its own")}),
    **_ase("cp2k-restart", "CP2K restart file", "", r"\A\s*# Version information for this restart",
        refused={r"(?i)^ *(SCALED( +\.?T.*)?|UNIT +(?!angstrom).*) *$|^ *[ABC] +\[":
            _unsupported("scaled coordinates, or a unit of its own")}),
    **_ase("dftb", "DFTB+ input", "", r"\A\s*Geometry *=",
        refused={r"<<[<+]": _INCLUDES, r"(TypesAndCoordinates|LatticeVectors)(?! *\[Ang)":
            _unsupported("lengths that are not marked [Angstrom]")}),
    **_ase("elk", "Elk geometry", "", r"^ *'\w+\.in' +: spfname"),
    **_ase("runnerdata", "RuNNer data", "", r"^begin.*\n((comment|lattice|#).*\n)* *atom ",
        repair=repairs.runner_lengths, note="it is read in RuNNer's units, Bohr and Hartree"),
    **_ase("cfg", "AtomEye configuration", "", r"\A(#.*\n)*Number of particles *=",
        refused={r"^A *= *(?! |1(\.0*)?\s)": _unsupported("a length scale A other than 1")},
        repair=lammps.cfg_elements),
    **_ase("dmol-arc", "Materials Studio archive", "", r"\A!BIOSYM archive(.*\n)+?end\s+end\s+\S"),
    **_ase("dmol-car", "Materials Studio car", "", r"\A!BIOSYM archive",
        refused={r"^PBC .*\((?!P1\))": _unsupported("symmetry")}),
    **_ase("dmol-incoor", "DMol3 incoor", ".incoor"),
    **_ase("xsd", "Materials Studio document", "", r"<XSD Version",
        refused={r'<SpaceGroup [^>]*\bITNumber="(?!1")': _unsupported("symmetry")}),
    **_ase("sys", "Qball system", "", r"\Aset cell ", repair=repairs.as_crystal),
    **_ase("gpumd", "GPUMD xyz.in", "", r"\A *\d+ +\d+ +[\d.]+ +[01] +[01] +\d+ *\n *1 +1 +1 ",
        repair=repairs.elements_by_mass),
    **_ase("dlp4", "DL_POLY CONFIG", "",
        rf"\A.*\n *[012] +[0-7]( .*)?\n({_VECTOR})* *[A-Z].*\n{_VECTOR}", "dl_poly",
        repair=repairs.dl_poly_elements),

    **_ase("xsf", "XSF", ".xsf .axsf", repair=repairs.aenet_labels),
    **_ase("gen", "DFTB+ gen", ".gen"),
    **_ase("gromacs", "GROMACS", ".gro", repair=repairs.gromacs_elements),
    **_ase("gromos", "GROMOS", ".g96", repair=repairs.gromos_elements),
    **_ase("eon", "eOn", ".con", repair=repairs.as_crystal),
    **_ase("cjson", "Chemical JSON", ".cjson"),
    **_ase("crystal", "CRYSTAL", ".f34 fort.34"),
    **_ase("struct", "WIEN2k", ".struct"),
    **_ase("struct_out", "SIESTA structure", ".struct_out", input_of="siesta"),
    **_ase("siesta-xv", "SIESTA XV", ".xv", output_of="siesta"),
    **_ase("v-sim", "V_Sim", ".ascii"),
    **_ase("rmc6f", "RMCProfile", ".rmc6f"),
    **_ase("jsv", "JSV", ".jsv"),
    **_ase("magres", "magres", ".magres", input_of="castep"),
    **_ase("nomad-json", "NOMAD archive", ".nomad-json"),
    **_ase("mustem", "muSTEM", ".xtl", repair=repairs.as_crystal),
    **_ase("prismatic", "Prismatic", repair=repairs.as_crystal),
    **_ase("cmdft", "CMDFT"),
    **_ase("castep-phonon", "CASTEP phonons", ".phonon", in_folders=False,
        repair=repairs.as_crystal),
    **_ase("wout", "Wannier90 output", ".wout", in_folders=False,
        options={"include_wannier_function_centers": False}),
    **_ase("cube", "cube", ".cube .cub", in_folders=False, options={"read_data": False},
        refused={r"\A(.*\n){3} *-": _unsupported("lengths in angstroms")},
        note="a cube file does not say whether it is periodic; its box is read as the cell"),
}
# fmt: on

_NO_ELEMENTS = "it does not state its elements; write extended XYZ, or a text dump with elements"
# What else ASE reads, and why gnnzoo does not.
UNREAD_SUFFIXES = {
    ".bin": f"if it is a binary LAMMPS dump, {_NO_ELEMENTS}",
    ".dcd": _NO_ELEMENTS,
    ".nc": "NetCDF is not read; convert it to extended XYZ with `ase convert`",
    ".aselmdb": "ASE's LMDB is not read; convert it to a .db with `ase convert`",
    ".xtd": "its atoms are in the .arc file beside it; give that one",
}
