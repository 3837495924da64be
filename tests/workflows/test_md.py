import sys
from functools import partialmethod
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bulk, fcc111, molecule
from ase.calculators.calculator import Calculator
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from ase.md.verlet import VelocityVerlet
from matplotlib.figure import Figure

import gnnzoo
from gnnzoo.report import dynamics
from gnnzoo.report.dynamics import radial_distribution
from gnnzoo.runs.folder import RunFolder
from gnnzoo.workflows.md import BlowUpError
from gnnzoo.workflows.md import folder as md_folder
from gnnzoo.workflows.potentials import load_potential
from tests import copper as samples
from tests.copper import copper
from tests.formats.test_cif import cif
from tests.samples import read_csv

potential = samples.potential
PLACES = copper(rattle=0).positions


class Springs(Calculator):
    """Ties the atoms to their places in copper, as seen from their centre. `fault` spoils it."""

    implemented_properties = ["energy", "forces"]

    def __init__(self, stiffness=5.0, fault=None, after=0):
        super().__init__()
        self.stiffness, self.fault, self.calls_left = stiffness, fault, after

    def calculate(self, atoms, *arguments):
        super().calculate(atoms, *arguments)
        shifts = atoms.positions - PLACES
        shifts -= shifts.mean(axis=0)
        energy, forces = self.stiffness / 2 * (shifts**2).sum(), -self.stiffness * shifts
        self.results = {"energy": energy, "forces": forces}
        self.calls_left -= 1
        if self.fault and self.calls_left < 0:
            self.results |= self.fault()


@pytest.fixture
def unplotted(monkeypatch):
    """Drawing takes longer than any of these runs."""
    monkeypatch.setattr("gnnzoo.workflows.md._plot", lambda run: None)


def contents(folder):
    names = ("trajectory.extxyz", "log.csv", "final.extxyz")
    return [Path(folder, name).read_text() for name in names]


def test_constant_energy_follows_ases_velocity_verlet(unplotted):
    run = gnnzoo.md(Springs(), copper(), "run", ensemble="nve", temperature=900, steps=60)
    reference = run.frames()[0]
    reference.calc = Springs()
    VelocityVerlet(reference, units.fs).run(60)
    np.testing.assert_allclose(run.atoms.positions, reference.positions, atol=1e-6)
    assert run.log["temperature_K"][0] == pytest.approx(900)
    assert np.ptp(run.log["total_eV"]) < 1e-3 < 0.1 < np.ptp(run.log["kinetic_eV"])


def test_langevin_reaches_equipartition_with_the_centre_at_rest(unplotted):
    atoms = copper()
    atoms.set_masses([30, 60, 90, 200])
    options = {"steps": 2000, "timestep": 8, "friction": 0.03, "interval": 5}
    run = gnnzoo.md(Springs(), atoms, "run", temperature=600, **options)
    assert run.log["temperature_K"].mean() == pytest.approx(600, rel=0.06)
    assert run.log["potential_eV"].mean() == pytest.approx(9 / 2 * units.kB * 600, rel=0.06)
    np.testing.assert_allclose(run.atoms.get_center_of_mass(), atoms.get_center_of_mass())


def test_fixed_atoms_stay_and_stored_momenta_carry_on(unplotted):
    atoms = copper()
    atoms.set_constraint(FixAtoms([1]))
    atoms.write("POSCAR")
    first = gnnzoo.md(Springs(), "POSCAR", "first", steps=20)
    second = gnnzoo.md(Springs(), "first/final.extxyz", "second", ensemble="nve", steps=20)
    moved = np.linalg.norm(second.atoms.positions - atoms.positions, axis=1)
    assert (moved > 1e-6).tolist() == [True, False, True, True]
    assert second.log["temperature_K"][0] == pytest.approx(first.log["temperature_K"][-1])
    anew = gnnzoo.md(Springs(), first.atoms, "anew", ensemble="nve", temperature=50, steps=1)
    assert anew.log["temperature_K"][0] == pytest.approx(50)


def test_a_run_from_anothers_last_step_does_not_retrace_it(unplotted):
    options = {"steps": 100, "timestep": 8, "friction": 0.03}
    first = gnnzoo.md(Springs(), copper(), "first", **options)
    second = gnnzoo.md(Springs(), "first/final.extxyz", "second", **options)
    assert np.abs(second.atoms.positions - first.atoms.positions).max() > 0.05

    gnnzoo.md(Springs(), "first/final.extxyz", "parts", **options | {"steps": 33})
    gnnzoo.md(Springs(), "first/final.extxyz", "parts", **options)
    assert contents("parts") == contents("second")


@pytest.mark.parametrize("checkpoint_seconds", [0, 1000])
@pytest.mark.parametrize("killed_after", [1, 9, 17])
def test_a_killed_run_resumes_to_the_same_files(
    killed_after, checkpoint_seconds, monkeypatch, unplotted
):
    monkeypatch.setattr("gnnzoo.workflows.md.CHECKPOINT_SECONDS", checkpoint_seconds)
    options = {"steps": 20, "interval": 4}
    gnnzoo.md(Springs(), copper(), "whole", **options)
    with pytest.raises(SystemExit):
        gnnzoo.md(Springs(fault=sys.exit, after=killed_after), copper(), "broken", **options)
    for name, torn in (("trajectory.extxyz", '4\nLattice="3.7'), ("log.csv", "20,2")):
        with Path("broken", name).open("a") as file:
            file.write(torn)
    run = gnnzoo.md(Springs(), copper(), "broken", **options)
    assert contents("broken") == contents("whole")
    assert [frame.info["step"] for frame in run.frames()] == [0, 4, 8, 12, 16, 20]


def test_a_kill_before_the_first_checkpoint_starts_again(monkeypatch, unplotted):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(md_folder.TrajectoryWriter, "checkpoint", lambda *_: sys.exit())
        gnnzoo.md(Springs(), copper(), "run", steps=10)
    assert gnnzoo.md(Springs(), copper(), "run", steps=10).log["step"].tolist() == [0, 10]


def test_the_command_extends_a_run_as_if_it_were_unbroken(cli, potential):
    copper().write("cu.cif")
    command = ["md", potential, "cu.cif", "--temperature=800", "--supercell=2,1,1", "--interval=5"]
    assert cli(*command, "--steps=20").status == 0
    before_any_row = cli(*command, "--steps=3", "--out=parts")
    assert before_any_row.status == 0 and "Mean temperature" not in before_any_row.out
    assert "Mean temperature" in cli(*command, "--steps=7", "--out=parts").out
    result = cli(*command, "--steps=20", "--out=parts")
    assert "Resuming parts at step 7" in result.err and "8 atoms, 20 steps" in result.out
    assert contents("parts") == contents("runs/md-cu")
    assert Path("parts/dynamics.png").read_bytes().startswith(b"\x89PNG")
    last = gnnzoo.load(potential).predict("parts/trajectory.extxyz@4")["energy"]
    assert float(read_csv("parts/log.csv")[-1]["potential_eV"]) == pytest.approx(last, abs=1e-5)


def test_a_folder_belongs_to_one_run(potential, monkeypatch, unplotted):
    gnnzoo.md(potential, copper(), "run", steps=10)
    before, other = contents("run"), gnnzoo.load(potential)
    next(other.parameters()).data += 1e-6
    for model, atoms, options, reason in [
        (potential, copper(), {"seed": 1}, "seed is 0 there and 1 here"),
        (potential, copper(3.71), {}, "the structure differs"),
        (other, copper(), {}, "the model differs"),
    ]:
        with pytest.raises(gnnzoo.GnnzooError, match=reason):
            gnnzoo.md(model, atoms, "run", steps=20, **options)
    monkeypatch.setattr(RunFolder, "locked", partialmethod(RunFolder.locked, wait=0))
    with RunFolder(Path("run")).locked(), pytest.raises(gnnzoo.GnnzooError, match="still going"):
        gnnzoo.md(potential, copper(), "run", steps=20)
    assert gnnzoo.md(gnnzoo.load(potential), copper(), "run", steps=5).steps == 10
    assert contents("run") == before

    gnnzoo.md(Springs(), copper(), "springs", steps=1)
    with pytest.raises(gnnzoo.GnnzooError, match="other forces"):
        gnnzoo.md(Springs(6.0), copper(), "springs", steps=2)


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("trajectory.extxyz", "", "removed or edited"),
        ("checkpoint.npz", "junk", "damaged"),
        ("checkpoint.npz", None, "missing"),
        ("run.json", None, "would be overwritten"),
    ],
)
def test_a_folder_that_was_tampered_with_loses_nothing_more(name, text, reason, unplotted):
    gnnzoo.md(Springs(), copper(), "run", steps=10)
    Path("run", name).unlink() if text is None else Path("run", name).write_text(text)
    before = contents("run")
    with pytest.raises(gnnzoo.GnnzooError, match=reason):
        gnnzoo.md(Springs(), copper(), "run", steps=20)
    assert contents("run") == before


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"energy": np.nan}, "not a finite number"),
        ({"energy": -50.0}, "the energy ran away"),
        ({"forces": 1e4 * np.eye(4, 3)}, "the temperature ran away"),
    ],
)
def test_a_blow_up_gives_its_step_and_keeps_its_frames(fault, reason, unplotted):
    with pytest.raises(BlowUpError, match=f"at step 12: .*{reason}"):
        gnnzoo.md(Springs(fault=lambda: fault, after=12), copper(), "run", interval=5)
    assert len(gnnzoo.read_structures("run/trajectory.extxyz")) == len(read_csv("run/log.csv")) == 3


def test_atoms_at_one_place_get_no_forces_from_an_outside_calculator():
    atoms = copper(rattle=0)
    atoms.positions[1] = atoms.positions[0] + 0.003
    with pytest.raises(gnnzoo.GnnzooError, match="share one place"):
        load_potential(Springs(), None).energy_and_forces(atoms)


def test_atoms_that_meet_stop_the_run(unplotted):
    atoms = copper(rattle=0)
    atoms.set_velocities(
        [*0.03 * atoms.positions[[1]], *-0.03 * atoms.positions[[1]], *np.zeros((2, 3))]
    )
    with pytest.raises(BlowUpError, match=r"atoms overlap: Cu \(site 1\) and Cu \(site 2\)"):
        gnnzoo.md(Springs(0.0), atoms, "run", ensemble="nve")


def test_a_long_time_step_is_blamed_and_the_plot_is_kept(cli, potential):
    copper().write("cu.cif")
    result = cli("md", potential, "cu.cif", "--timestep=90", "--ensemble=nve", "--out=run")
    assert result.status == 1
    assert "blew up at step" in result.err and "try 4 fs" in result.err
    assert Path("run/dynamics.png").exists()


def test_resuming_keeps_a_line_that_was_added_to_the_log(unplotted):
    gnnzoo.md(Springs(), copper(), "run", steps=10)
    edited = Path("run/log.csv").read_text() + "# too cold\n"
    Path("run/log.csv").write_text(edited)
    with pytest.raises(gnnzoo.GnnzooError, match=r"log\.csv .*would be overwritten"):
        gnnzoo.md(Springs(), copper(), "run", steps=20)
    assert Path("run/log.csv").read_text() == edited


def test_a_potentials_identity_outlasts_a_release():
    stored = Path(__file__).parents[1] / "predictor" / "stored" / "v3" / "painn.safetensors"
    assert load_potential(stored).identity.startswith("424135ba3aae92b4")


def test_one_number_does_not_repeat_a_slabs_vacuum(potential, unplotted):
    slab = fcc111("Cu", (1, 1, 2), vacuum=6, periodic=True)
    run = gnnzoo.md(potential, slab, "run", supercell=2, steps=1, allow_unseen=True)
    assert run.settings.supercell == (2, 2, 1)


@pytest.mark.parametrize("name", ["heavy.db", "heavy.extxyz"])
def test_stored_masses_and_velocities_move_the_atoms(name, unplotted):
    water, masses = molecule("H2O"), [15.999, 2.014, 2.014]
    speeds = np.array([[0, 0, 0], [0.01, 0, 0], [-0.01, 0, 0]])  # A/fs, out of the plane
    if name.endswith(".db"):
        water.set_masses(masses)
        water.set_velocities(speeds / units.fs)
    else:
        water.arrays |= {"mass": np.array(masses), "velo": speeds}
    water.write(name)
    run = gnnzoo.md(EMT(), name, "run", ensemble="nve", steps=1, timestep=0.1)
    np.testing.assert_allclose(run.atoms.get_masses(), masses)
    np.testing.assert_allclose(run.atoms.positions[:, 0], 0.1 * speeds[:, 0], atol=2e-5)
    assert run.log["kinetic_eV"][0] == pytest.approx(2.014 * 0.01**2 * 103.6427, rel=1e-4)


def test_deuterium_of_a_cif_keeps_its_mass_at_every_site_that_symmetry_makes(unplotted):
    Path("PdD.cif").write_text(cif(["Pd1 Pd 0 0 0 1", "D1 D .5 .5 .5 1"]))
    atoms = gnnzoo.md(EMT(), "PdD.cif", "run", steps=1).atoms
    np.testing.assert_allclose(atoms.get_masses()[atoms.numbers == 1], [2.014102] * 4)
    np.testing.assert_allclose(atoms.get_masses()[atoms.numbers == 46], [106.42] * 4)


def test_mistakes_get_one_message_and_claim_no_folder(cli, potential):
    copper().write("cu.cif")
    bulk("Cu").write("one.cif")
    bulk("Si").write("si.cif")
    Atoms("Cu2", [[0, 0, 0], [0, 0, 2.5]]).write("dimer.xyz")
    for arguments, reason in [
        (["si.cif"], "si.cif: the model never saw Si"),
        (["one.cif"], "use --supercell"),
        (["dimer.xyz", "--supercell=2"], "nothing to repeat"),
        (["dimer.xyz", "--supercell=2,1,1"], "not periodic"),
        (["cu.cif", "--supercell=2,2"], "one or three"),
        (["cu.cif", "--supercell=1000"], "above the limit"),
        (["cu.cif", "--temperature=-1"], "temperature"),
        (["cu.cif", "--timestep=nan"], "timestep"),
        (["cu.cif", "--steps=0"], "--steps"),
        (["cu.cif", "--friction=10"], "1/fs"),
        (["cu.cif", "--ensemble=nve", "--friction=0.1"], "no friction"),
        (["cu.cif", "--ensemble=npt"], "'langevin' or 'nve'"),
        (["cu.cif", "--out=si.cif"], "is a file"),
    ]:
        result = cli("md", potential, *arguments)
        assert (result.status, reason in result.err) == (2, True), result.err
    assert not Path("runs").exists()


def test_the_radial_distribution_is_the_same_in_any_cell_and_counts_neighbours():
    salt = bulk("NaCl", "rocksalt", a=5.63)
    small, large = (radial_distribution([atoms]) for atoms in (salt, salt.repeat((3, 2, 4))))
    shells = 4 * np.pi * small.distances**2 * 0.05 / salt.get_volume()
    for pair, reach, count in [("Na-Cl", 3.5, 6), ("Na-Na", 3.5, 0), ("Cl-Cl", 4.5, 12)]:
        np.testing.assert_allclose(small.curves[pair], large.curves[pair])
        found = (small.curves[pair] * shells)[small.distances < reach].sum()
        assert found == pytest.approx(count, rel=1e-3)

    places = np.random.default_rng(0).uniform(0, 6, (100, 12, 3))
    gas = radial_distribution([Atoms("He9Ne3", x, cell=[6] * 3, pbc=True) for x in places])
    assert gas.curves["He-Ne"][40:].mean() == pytest.approx(1, abs=0.03)


def test_each_plot_is_a_figure_of_the_runs_numbers(unplotted):
    run = gnnzoo.md(Springs(), copper(), "run", steps=20)
    water = Atoms("OH2", [[0, 0, 0], [0.96, 0, 0], [0, 0.96, 0]])
    figures = [
        dynamics.temperature_figure(run.log),
        dynamics.energy_figure(run.log, 4),
        dynamics.rdf_figure([water]),
    ]
    assert all(isinstance(figure, Figure) for figure in figures)
    temperature, energy, rdf = (figure.axes[0] for figure in figures)
    assert temperature.lines[0].get_xydata()[-1].tolist() == [0.02, run.log["temperature_K"][-1]]
    assert energy.lines[2].get_ydata()[-1] == pytest.approx(
        250 * np.diff(run.log["total_eV"]).sum()
    )
    assert [line.get_label() for line in rdf.lines] == ["H-H", "H-O", "O-O"]
    assert rdf.lines[1].get_ydata().sum() * 0.05 == pytest.approx(1)
