"""Every architecture passes every check, and every check catches an encoder broken for it."""

import pytest
import torch
from torch import nn
from torch_geometric.utils import scatter

import gnnzoo
from gnnzoo import Encoder, Features, GraphSpec
from gnnzoo.testing.checks import CHECKS, COMPOSITION_CHECKS
from gnnzoo.testing.forces import FORCE_CHECKS


@pytest.mark.parametrize("architecture", gnnzoo.architectures())
def test_the_registry_conforms(architecture):
    results = gnnzoo.check(architecture)
    assert [result for result in results if result.status == "failed"] == []
    skipped = {result.name for result in results if result.status == "skipped"}
    allowed = {"folding", "continuity", *FORCE_CHECKS}
    if architecture in ("dimenetpp", "origami", "painn", "schnet"):
        allowed -= FORCE_CHECKS.keys()
    if architecture in ("crabnet", "roost"):
        assert COMPOSITION_CHECKS.keys() <= {result.name for result in results}
        allowed = CHECKS.keys() - COMPOSITION_CHECKS.keys()
    assert skipped <= allowed | (
        {"choice of cell", "supercell"} if architecture == "pairnet" else set()
    )


def test_a_strict_cut_skips_the_checks_of_tensors():
    results = gnnzoo.check("cgcnn", {"graph.strict_cut": True, "model.width": 4, "model.depth": 1})
    assert [result.status for result in results if "tensors" in result.name] == ["skipped"] * 3


class Sound(Encoder):
    default_graph = GraphSpec(cutoff=4.0, vectors=True)

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(119, 8)

    def messages(self, graph):
        return self.embedding(graph.z)[graph.senders] / graph.edge_length[:, None]

    def forward(self, graph):
        return self.embedding(graph.z) + graph.sum_messages(self.messages(graph))


class ReadsAnAxis(Sound):
    def messages(self, graph):
        return super().messages(graph) * graph.edge_vector[:, :1] ** 2


class ReadsADiagonal(Sound):
    def messages(self, graph):
        return super().messages(graph) * graph.edge_vector[:, :2].sum(dim=1, keepdim=True) ** 2


class CutsATie(Sound):
    def messages(self, graph):
        rank = torch.arange(len(graph.senders)) - torch.searchsorted(
            graph.receivers.contiguous(), graph.receivers.contiguous()
        )
        return super().messages(graph) * (rank < 8)[:, None]


class ReadsTheIndex(Sound):
    def messages(self, graph):
        return super().messages(graph) * (graph.senders > graph.receivers)[:, None]


class SumsAtoms(Sound):
    def forward(self, graph):
        atoms = super().forward(graph)
        return Features(atoms, scatter(atoms, graph.batch))


class CentresOnTheBatch(Sound):
    def forward(self, graph):
        atoms = super().forward(graph)
        return atoms - atoms.mean(dim=0)


class IgnoresWeights(Sound):
    default_graph, foldable = GraphSpec(cutoff=4.0), True

    def forward(self, graph):
        return scatter(self.messages(graph), graph.receivers, 0, len(graph.z))


class FoldsValuesButNotGradients(IgnoresWeights):
    foldable = True

    def forward(self, graph):
        unweighted = super().forward(graph)
        return graph.sum_messages(self.messages(graph)).detach() + unweighted - unweighted.detach()


class DividesByTheDegree(Sound):
    def forward(self, graph):
        return super().forward(graph) / graph.sum_messages(graph.edge_length[:, None] ** 0)


class HasNoEnvelope(Sound):
    smooth = True


class SmoothlyReadsAnAxis(ReadsAnAxis):
    smooth = True


class DetachesLengths(Sound):
    smooth = True

    def messages(self, graph):
        return super().messages(graph) * graph.edge_length.detach()[:, None].cos()


class EdgesReadAnAxis(Sound):
    def forward(self, graph):
        return Features(super().forward(graph), edges=graph.edge_vector[:, :1] ** 2)


class HidesState(Sound):
    def __init__(self):
        super().__init__()
        self.gain = torch.randn(8)

    def forward(self, graph):
        return super().forward(graph) * self.gain


BROKEN = [
    ("rotation", ReadsAnAxis),
    ("translation", CutsATie),
    ("atom order", ReadsTheIndex),
    ("choice of cell", CutsATie),
    ("supercell", SumsAtoms),
    ("batch independence", CentresOnTheBatch),
    ("folding", IgnoresWeights),
    ("folding", FoldsValuesButNotGradients),
    ("no edges", DividesByTheDegree),
    ("continuity", HasNoEnvelope),
    ("save and load", HidesState),
    ("rotation", EdgesReadAnAxis),
    ("forces and stress", DetachesLengths),
    ("turning forces", SmoothlyReadsAnAxis),
    ("energy at the cutoff", HasNoEnvelope),
    ("turning tensors", ReadsAnAxis),
    ("symmetry of tensors", ReadsADiagonal),
    ("tensors of equal cells", IgnoresWeights),
]


def failures(encoder):
    gnnzoo.register("trial")(encoder)
    return {r.name: r.detail for r in gnnzoo.check("trial") if r.status == "failed"}


def test_the_control_passes_and_every_check_has_a_broken_encoder(private_registry):
    assert failures(Sound) == {}
    assert {name for name, _ in BROKEN} == set(CHECKS)


@pytest.mark.parametrize(("name", "encoder"), BROKEN)
def test_a_check_catches_its_fault(private_registry, name, encoder):
    assert "Error" not in failures(encoder)[name]  # by comparing, not by a crash


class Equivariant(Sound):
    """The contract has room for vector features."""

    def forward(self, graph):
        vectors = graph.sum_messages(self.messages(graph)[:, None] * graph.edge_vector[..., None])
        return self.embedding(graph.z) + vectors.square().sum(dim=1)


def test_an_equivariant_encoder_fits_the_contract(private_registry):
    assert failures(Equivariant) == {}


class OfFormulas(Encoder):
    default_graph = GraphSpec(composition=True)

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(119, 8)

    def forward(self, graph):
        elements = self.embedding(graph.z)
        return elements * graph.sum_messages(elements[graph.senders])


class FavoursLaterElements(OfFormulas):
    def forward(self, graph):
        earlier = (graph.senders < graph.receivers).float()
        return super().forward(graph) + graph.sum_messages(earlier)[:, None]


class CountsWholeAtoms(OfFormulas):
    def forward(self, graph):
        return super().forward(graph) * (12 * graph.atom_weight[:, None]).floor()


class DividesByTheOtherElements(OfFormulas):
    def forward(self, graph):
        weights = graph.edge_weight * (graph.senders != graph.receivers)
        sums = scatter(self.embedding(graph.z)[graph.senders] * weights[:, None], graph.receivers)
        return sums / (1 - graph.atom_weight[:, None])


class CentresOnAllFormulas(OfFormulas):
    def forward(self, graph):
        return super().forward(graph) - self.embedding(graph.z).mean(dim=0)


class HidesAGain(OfFormulas):
    def __init__(self):
        super().__init__()
        self.gain = torch.randn(8)

    def forward(self, graph):
        return super().forward(graph) * self.gain


BROKEN_FOR_FORMULAS = {
    "element order": FavoursLaterElements,
    "formula multiple": CountsWholeAtoms,
    "one element": DividesByTheOtherElements,
    "batch independence": CentresOnAllFormulas,
    "save and load": HidesAGain,
}


def test_an_encoder_of_formulas_skips_what_needs_coordinates(private_registry):
    gnnzoo.register("trial")(OfFormulas)
    results = {result.name: result for result in gnnzoo.check("trial")}
    assert [n for n, r in results.items() if r.status != "skipped"] == list(BROKEN_FOR_FORMULAS)
    assert all(results[name].status == "passed" for name in BROKEN_FOR_FORMULAS)
    assert results["rotation"][1:] == ("skipped", "a formula has no coordinates")


@pytest.mark.parametrize(("name", "encoder"), BROKEN_FOR_FORMULAS.items())
def test_a_check_of_formulas_catches_its_fault(private_registry, name, encoder):
    assert "Error" not in failures(encoder)[name]
