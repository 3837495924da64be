import warnings

import numpy as np
import pytest
import torch
from ase.build import bulk, molecule

import gnnzoo
from gnnzoo.models.trees import Trees
from gnnzoo.models.trees.composition import Shares, describe_formulas, descriptor_groups

FORMULAS = [
    "Si", "NaCl", "Fe2O3", "GaAs", "LiFePO4", "Ba2YCu3O7", "Zr41Ti14Cu12Ni10Be23", "TiNiSn",
    "CsPbI3", "UO2", "Bi2Te3", "Fe620C1Mn5Cr120Ni90Mo8", "LiH", "Cu2ZnSnS4",
]  # fmt: skip


def shares_of(formulas):
    from pymatgen.core import Composition

    terms = [(k, e.Z, x) for k, text in enumerate(formulas) for e, x in Composition(text).items()]
    return Shares.of(*map(np.array, zip(*terms, strict=True)))


def described(structures, **settings):
    config = gnnzoo.configure("trees", {f"graph.{key}": x for key, x in settings.items()})
    dataset = gnnzoo.StructureDataset(structures, config.graph, cache=False)
    return Trees()(dataset.store.batch(np.arange(len(dataset)))).structure


@pytest.fixture(scope="module")
def groups():
    return descriptor_groups(shares_of(FORMULAS))


def test_the_descriptors_equal_matminers(groups):
    from matminer.featurizers import composition as m
    from matminer.utils.data import MagpieData
    from pymatgen.core import Composition

    class Pauling(MagpieData):
        def get_elemental_property(self, element, name):
            return super().get_elemental_property(element, "Electronegativity")

    def check(ours, featurize, columns=slice(None)):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            theirs = np.array([featurize(Composition(text)) for text in FORMULAS])
        np.testing.assert_allclose(ours, theirs[:, columns].astype(float), rtol=1e-3, atol=1e-5)

    check(groups["fractions"], m.ElementFraction().featurize)
    check(groups["statistics"][:, :132], m.ElementProperty.from_preset("magpie").featurize)
    check(groups["stoichiometry"], m.Stoichiometry().featurize)
    check(groups["valence"], m.ValenceOrbital(props=["frac"]).featurize)
    check(groups["ionicity"][:, :2], m.IonProperty(Pauling(), fast=True).featurize, [1, 2])
    check(groups["ionicity"][:, 2:], m.BandCenter().featurize)
    check(groups["band_edges"][:, [0, 3, 6]], m.AtomicOrbitals().featurize, [2, 5, 6])
    omega, delta = groups["alloy"][:, :2].T
    check(np.column_stack([np.expm1(omega), delta]), m.YangSolidSolution().featurize)
    packing = m.AtomicPackingEfficiency().compute_simultaneous_packing_efficiency
    check(groups["alloy"][:, 4:], packing)


def test_charges_and_electrons_are_counted(groups):
    charges = dict(zip(FORMULAS, groups["charges"], strict=True))
    electrons = dict(zip(FORMULAS, groups["electrons"], strict=True))
    assert all(charges[text][1] == 0 for text in ("NaCl", "Fe2O3", "LiFePO4", "Cu2ZnSnS4"))
    assert all(charges[text][3] == 0 for text in ("GaAs", "CsPbI3", "Bi2Te3", "LiH"))
    assert charges["UO2"][2] == pytest.approx((2 / 3) ** 0.5, abs=1e-4)  # U6+ and two O2-
    assert np.exp(electrons["TiNiSn"][2:4]) == pytest.approx([3, 18])
    assert [electrons[text][4] for text in ("GaAs", "CsPbI3", FORMULAS[6])] == [0, 0, 0.5]


def test_a_formula_is_described_the_same_alone_and_as_a_multiple():
    together = describe_formulas(shares_of(FORMULAS))
    alone = [describe_formulas(shares_of([f"({text})3"]))[0] for text in FORMULAS]
    np.testing.assert_allclose(alone, together, atol=1e-8)


def test_every_element_has_finite_descriptors():
    z = np.arange(1, 119)
    for rows in (z - 1, (z - 1) // 2, 0 * z):
        assert np.isfinite(describe_formulas(Shares.of(rows, z, 1.0 * z))).all()


def test_a_structure_is_described_the_same_turned_repeated_and_unfolded():
    crystals = [bulk("ZnO", "wurtzite", a=3.25, c=5.2), bulk("NaCl", "rocksalt", a=5.6)]
    others = [crystal.repeat((2, 1, 1))[::-1] for crystal in crystals]
    for other in others:
        other.rotate(37, (1, 2, 3), rotate_cell=True)
    found = described(crystals)
    for same in (described(others), described(crystals, fold=False)):
        torch.testing.assert_close(same, found, rtol=2e-3, atol=2e-3)


def test_polymorphs_differ_only_in_their_structures_descriptors():
    crystals = [bulk("NaCl", "rocksalt", a=5.6), bulk("NaCl", "cesiumchloride", a=3.5)]
    found, formulas = described(crystals), described(crystals, composition=True)
    assert torch.equal(found[:, : formulas.shape[1]], formulas)
    assert torch.equal(*formulas) and not torch.equal(*found)
    assert described([molecule("H2O"), molecule("Na")]).isfinite().all()
