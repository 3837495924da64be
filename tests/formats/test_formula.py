# ruff: noqa: RUF001
import pickle

import numpy as np
import pytest
from pymatgen.core import Composition

from gnnzoo.data.graphed import make_graphs
from gnnzoo.errors import StructureError
from gnnzoo.formats.formula import parse_formula
from gnnzoo.formats.objects import as_material
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.structures.geometry import Geometry
from gnnzoo.structures.material import Material


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Al(NiB)2", "Al Ni2 B2"),
        ("Fe0.62C0.001", "Fe0.62 C0.001"),
        ("LiFePO₄", "Li Fe P O4"),
        ("Li₀.₅CoO₂", "Li0.5 Co O2"),
        ("CuSO4·5H2O", "Cu S O9 H10"),
        ("CuSO4 • 5 H2O", "Cu S O9 H10"),
        ("CaSO4*0.5H2O", "Ca S O4.5 H"),
        ("CaSO4·½H2O", "Ca S O4.5 H"),
        ("MgSO4.H2O", "Mg S O5 H2"),
        ("3CaO·Al2O3", "Ca3 Al2 O6"),
        ("K4[Fe(CN)6]", "K4 Fe C6 N6"),
        ("LiNi1/3Mn1/3Co1/3O2", "Li Ni0.3333333 Mn0.3333333 Co0.3333333 O2"),
        ("Fe0,5Ni0,5", "Fe0.5 Ni0.5"),
        ("(Mg0.9,Fe0.1)2SiO4", "Mg1.8 Fe0.2 Si O4"),
        (" Fe2\u00a0O3\u200b", "Fe2 O3"),
        ("Fe 2 O 3", "Fe2 O3"),
        ("Fe$_{2}$O$_3$", "Fe2 O3"),
        ("Fe<sub>2</sub>O<sub>3</sub>", "Fe2 O3"),
        ("α-Fe2O3", "Fe2 O3"),
        ("Fe1.0Ni0.0C1e-05", "Fe C0.00001"),
        ("YBa2Cu3O6.5", "Y Ba2 Cu3 O6.5"),
        ("Sr2FeO3.5(OH)0.5", "Sr2 Fe O4 H0.5"),
        ("Mn2Sn", "Mn2 Sn"),
        ("D2O", "H2 O"),
        ("CO", "C O"),
        ("Cu100", "Cu100"),
        ("h-BN", "B N"),
        ("4H-SiC", "Si C"),
        ("CuCl2·2KCl", "Cu K2 Cl4"),
        ("Ca(NO3)2·4H2O", "Ca N2 O10 H8"),
        ("Al2O3·2SiO2·2H2O", "Al2 Si2 O9 H4"),
    ],
)
def test_a_formula_is_read_as_it_was_meant(typed, meant):
    expected = {element.Z: amount for element, amount in Composition(meant).items()}
    assert parse_formula(typed).composition == pytest.approx(expected)


@pytest.mark.parametrize(
    ("typed", "reason"),
    [
        ("Li1-xCoO2", "variable"),
        ("LiₓCoO₂", "variable"),
        ("MnOx", "variable"),
        ("YBa2Cu3O7−δ", "variable"),
        ("(C2H4)n", "variable"),
        ("Fe2O3·nH2O", "variable"),
        ("CuSO4.5H2O", "ambiguous"),
        ("Ca(NO3)2.4H2O", "ambiguous"),
        ("Al2O3.2SiO2", "ambiguous"),
        ("CuSO4 5H2O", "ambiguous"),
        ("CaSO4·1½H2O", "ambiguous"),
        ("CuCl2.2KCl", "ambiguous"),
        ("KF.2HF", "ambiguous"),
        ("Ba0·5Sr0·5TiO3", "may be a decimal point"),
        ("Zr52·5Cu17·9Ni14·6Al10Ti5", "may be a decimal point"),
        ("Ba2Y2·5Cu3O7", "may be a decimal point"),
        ("CdS2·5Se", "may be a decimal point"),
        ("63Sn37Pb", "begins with a number"),
        ("Cu(I)Cl", "oxidation state"),
        ("Fe(III)2O3", "oxidation state"),
        ("TiO2(B)", "a phase or a dopant"),
        ("YBCO", "an acronym"),
        ("PVDF", "an acronym"),
        ("TiO2 P25", "a grade"),
        ("NaI (Tl)", "a phase or a dopant"),
        ("(Mg,Fe)2SiO4", "comma"),
        ("Ti-6Al-4V", "several parts"),
        ("ZnO:Al", "several parts"),
        ("Fe 3% Si", "percentage"),
        ("Fe3+", "charge"),
        ("SO₄²⁻", "superscript"),
        ("Ti02", "digit 0"),
        ("Al203", "digit 0"),
        ("NACL", "A is not an element"),
        ("fe2o3", "capital letter"),
        ("12", "capital letter"),
        ("Ca(OH2", "brackets"),
        ("Ca)2(OH", "brackets"),
        ("Fe0", "no atoms"),
        ("Fe1e99", "amount of Fe"),
        ("", "empty"),
        ("H" * 2000, "1,000 characters"),
    ],
)
def test_a_doubtful_formula_is_refused_with_the_reason(typed, reason):
    with pytest.raises(StructureError, match=reason):
        parse_formula(typed)


def test_a_composition_is_a_formula_without_coordinates():
    material = pickle.loads(pickle.dumps(as_material(Composition({"Fe3+": 2, "O2-": 3}))))
    assert material.is_formula
    assert (material.formula, material.atom_count) == ("Fe2 O3", 5)
    with pytest.raises(StructureError, match="only a formula"):
        _ = material.sites.positions
    with pytest.raises(StructureError, match="X is not an element"):
        as_material(Composition("X2O"))


def test_a_structure_and_its_formulas_have_one_graph():
    sites = Geometry(np.array([26, 27, 8]), np.array([[0.0] * 3] * 2 + [[2.0] * 3]), 4 * np.eye(3))
    mixed = Material(sites, np.array([0.5, 0.5, 1]))
    materials = [mixed, parse_formula("FeCoO2"), parse_formula("O6Co3Fe3")]
    packed = make_graphs(materials, GraphSpec(composition=True)).packed
    assert packed["z"].tolist() == [8, 26, 27] * 3
    assert packed["atom_weight"].tolist() == [0.5, 0.25, 0.25] * 3
    assert packed["edge_index"].tolist() == [[0, 1, 2] * 9, [0, 0, 0, 1, 1, 1, 2, 2, 2] * 3]
    assert packed["edge_weight"].tolist() == [0.5, 0.25, 0.25] * 9
    with pytest.raises(StructureError, match="needs a structure"):
        make_graphs(materials, GraphSpec(cutoff=4))
