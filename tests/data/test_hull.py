import csv
import gzip
import re

import numpy as np
import pytest
from pymatgen.analysis.phase_diagram import PDEntry, PhaseDiagram
from pymatgen.core import Composition

from gnnzoo.data.hull import Phase, PhaseTable, stable_phases
from gnnzoo.errors import StructureError
from scripts.make_phase_table import on_the_hull

SYSTEMS = ["Cu", "Cs W", "Na Cl", "Sr Ti O", "Li Fe P O", "Na Ca Al Si O", "K Rb Cs Pb Br I"]


def amounts(formula):
    return {element.Z: amount for element, amount in Composition(formula).items()}


def diagram(phases):
    compositions = ((Composition(formula), energy) for formula, energy in phases)
    return PhaseDiagram([PDEntry(c, energy * c.num_atoms) for c, energy in compositions])


def assert_agrees(reference, system):
    rng = np.random.default_rng(0)
    for counts in rng.integers(1, 9, (12, len(system))).tolist():
        composition = Composition(dict(zip(system, counts, strict=True)))
        shares, energy = reference.get_decomp_and_hull_energy_per_atom(composition)
        found = stable_phases().decompose(amounts(composition))
        assert found.energy == pytest.approx(energy, abs=1e-7)
        assert {phase.formula for phase in found.phases} == {entry.name for entry in shares}


@pytest.mark.parametrize("system", [names.split() for names in SYSTEMS], ids=SYSTEMS)
def test_decompositions_are_those_of_pymatgens_phase_diagram(system):
    numbers = amounts("".join(system)).keys()
    within = [phase for phase in stable_phases().phases if phase.amounts.keys() <= numbers]
    assert_agrees(diagram((phase.formula, phase.formation_energy) for phase in within), system)


def test_the_stable_phases_give_the_hull_of_the_full_table(shared_data):
    with gzip.open(shared_data / "mp-114k" / "phases.csv.gz", "rt") as file:
        _, *rows = csv.reader(file)
    elements = [set(re.findall("[A-Z][a-z]?", formula)) for formula, _ in rows]
    for system in map(str.split, SYSTEMS):
        within = (row for row, used in zip(rows, elements, strict=True) if used.issubset(system))
        assert_agrees(diagram((formula, float(energy)) for formula, energy in within), system)


def test_a_stable_compound_is_its_own_decomposition_in_any_cell():
    (phase,) = stable_phases().decompose(amounts("Mg4O4")).phases
    assert phase.formula == "MgO" and phase.formation_energy == pytest.approx(-3.06, abs=0.05)


def test_an_element_that_the_table_lacks_is_named():
    with pytest.raises(StructureError, match="has no Xe"):
        stable_phases().decompose(amounts("XeF2"))


def test_only_the_phases_on_the_hull_are_kept():
    energies = {"Li": 0, "Na": 0, "O": 0, "Li2O": -2, "LiO": -1.4, "Na2O": -1.4}
    energies |= {"LiNaO": -1.6, "Li3NaO2": -1.9}
    stable = on_the_hull([Phase(name, amounts(name), energy) for name, energy in energies.items()])
    assert [phase.formula for phase in stable] == ["Li", "Na", "O", "Li2O", "Na2O", "Li3NaO2"]
    energy, phases = PhaseTable(stable).decompose(amounts("LiO"))
    assert (energy, [phase.formula for phase in phases]) == (pytest.approx(-1.5), ["Li2O", "O"])
