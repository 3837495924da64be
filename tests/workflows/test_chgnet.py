import sys
from importlib.util import find_spec

import numpy as np
import pytest
from ase.build import bulk, fcc111, molecule

import gnnzoo
from gnnzoo.workflows.potentials import load_potential
from tests.samples import read_csv

needs_chgnet = pytest.mark.skipif(
    not find_spec("chgnet"), reason="the extra chgnet is not installed"
)


@pytest.fixture(autouse=True)
def salt():
    bulk("NaCl", "rocksalt", a=5.3).write("NaCl.cif")


def test_without_the_extra_the_message_names_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "chgnet", None)
    result = cli("relax", "chgnet", "NaCl.cif")
    assert (result.status, 'pip install "gnnzoo[chgnet]"' in result.err) == (2, True)


@pytest.mark.parametrize("command", ["relax", "md", "predict"])
def test_the_silicon_potential_points_to_it(cli, command):
    result = cli(command, "silicon-potential", "NaCl.cif")
    assert result.status and "universal potential chgnet" in result.out + result.err


@needs_chgnet
def test_rock_salt_relaxes_to_its_lattice_constant_with_chgnets_own_energy():
    from chgnet.model import CHGNetCalculator

    result = gnnzoo.relax("chgnet", "NaCl.cif")
    assert result.converged
    assert (4 * result.atoms.get_volume()) ** (1 / 3) == pytest.approx(5.69, abs=0.06)  # PBE's
    theirs = CHGNetCalculator(use_device="cpu").get_potential_energy(result.atoms)
    assert result.after.energy == pytest.approx(theirs, abs=1e-4)


@needs_chgnet
def test_it_relaxes_before_a_prediction_and_prints_nothing_of_its_own(cli, recwarn):
    bulk("Po").write("Po.cif")
    result = cli("predict", "band-gap", "NaCl.cif", "Po.cif", "--relax-with=chgnet")
    assert result.out.startswith("id,formula,band_gap,")
    salt, polonium = result.rows
    assert "volume +2" in salt["note"] and float(salt["band_gap"]) == pytest.approx(5.0, abs=0.7)
    assert "never saw Po" in polonium["note"]
    assert not [warning for warning in recwarn if "chgnet" in warning.filename]


@needs_chgnet
def test_its_dynamics_conserve_energy_and_resume(cli):
    bulk("NaCl", "rocksalt", a=5.65, cubic=True).write("cubic.cif")
    command = ["md", "chgnet", "cubic.cif", "--ensemble=nve", "--temperature=1300", "--out=run"]
    for steps in (10, 20):
        assert cli(*command, "--timestep=3", "--interval=5", f"--steps={steps}").status == 0
    total, kinetic = (
        [float(row[name]) for row in read_csv("run/log.csv")] for name in ("total_eV", "kinetic_eV")
    )
    assert len(total) == 5 and np.ptp(total) < 0.02 * np.ptp(kinetic)


@needs_chgnet
def test_a_molecule_and_a_slab_need_no_box():
    water = gnnzoo.relax("chgnet", molecule("H2O"), fmax=0.05)
    assert water.converged and water.atoms.get_distance(0, 1) == pytest.approx(0.97, abs=0.03)

    calculator = load_potential("chgnet").calculator
    boxed = fcc111("Cu", (1, 1, 3), a=3.8, vacuum=8, periodic=True)
    bare = fcc111("Cu", (1, 1, 3), a=3.8, vacuum=0.5, periodic=False)
    in_box, alone = (calculator.get_stress(slab) * slab.get_volume() for slab in (boxed, bare))
    np.testing.assert_allclose(alone, in_box, atol=1e-3)
    assert alone[0] > 1
