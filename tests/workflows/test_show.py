import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import bulk, fcc111, molecule
from matplotlib.cm import ScalarMappable
from pymatgen.core import Lattice, Structure
from torch import nn
from torch_geometric.nn import GCN, GraphConv

import gnnzoo
from gnnzoo.data.base_graph import Origin, PlainGraph
from gnnzoo.errors import GnnzooError
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.registry import get_architecture
from gnnzoo.workflows.show import inspect
from gnnzoo.workflows.show.cell import CellGraph
from gnnzoo.workflows.show.oversmoothing import layer_features
from gnnzoo.workflows.show.picture import _scene
from tests.samples import geometry

BIFEO3 = Path(__file__).parents[2] / "docs" / "BiFeO3.cif"
STORED = Path(__file__).parents[1] / "predictor" / "stored" / "v1" / "cgcnn.safetensors"
SALT = bulk("NaCl", "rocksalt", a=5.6)
SMALL = {"model.width": 8, "model.depth": 2}


def titles(figure):
    return "\n".join([figure.get_suptitle(), *(axes.get_title() for axes in figure.axes)])


def test_bismuth_ferrite_folds_to_its_three_sites():
    found = inspect(BIFEO3, "cgcnn", settings=SMALL)
    graph = found.graph
    assert graph.packed["atom_weight"].tolist() == [6, 6, 18]
    of_iron = graph.edges.lengths[graph.is_near & (graph.edges.receivers == 6)]
    assert of_iron == pytest.approx([1.94] * 3 + [2.12] * 3, abs=0.01)
    counts = len(graph.fades), len(graph.packed["edge_length"])
    heading = "30 atoms and {} edges fold to 3 atoms and {} edges".format(*counts)
    assert heading in titles(found.graph_figure())
    assert "Atom 1:\nBi (a) and its" in titles(found.graph_figure(atoms=[0, 1]))
    assert found.smoothing_figure().axes[0].lines[0].get_ydata() == pytest.approx(
        found.likeness.all_pairs
    )


def test_the_command_draws_a_saved_model_and_keeps_a_name_as_text(cli):
    SALT.write(name := r"$\no{$.cif")
    outcome = cli("show", name, "--model", STORED, "--out", "graph.svg", "--atom", 1)
    assert outcome.status == 0, outcome.err
    picture = Path("graph.svg").read_text()
    assert (
        r"\no{" in picture and "Cl (atom 1) and its" in picture and "Na (atom 0) and" not in picture
    )
    assert inspect(SALT, STORED).graph.spec == gnnzoo.load(STORED).card.graph


@pytest.mark.parametrize("spec", [{"cutoff": 4.5}, {"neighbors": 12, "cutoff": 9, "soft": True}])
def test_sticks_are_the_edges_and_end_on_atoms_or_their_images(spec):
    atoms = SALT.copy()
    atoms.positions[1] += 3 * atoms.cell[0] + 0.1
    graph = CellGraph.build(geometry(atoms), GraphSpec(**spec))
    into = np.flatnonzero(graph.edges.receivers == 0)
    scene = _scene(graph, ScalarMappable(), np.array([0]), into)
    lengths = np.linalg.norm(np.subtract(*scene.positions[scene.sticks.T]), axis=1)
    assert np.sort(lengths) == pytest.approx(np.sort(graph.edges.lengths[into]), abs=1e-5)
    assert (~scene.is_image).sum() <= 2 < len(scene.is_image) == len(into) + 1
    assert (scene.stick_colours[:, 3].min() < 0.9) == ("soft" in spec)


MIXED = Structure(Lattice.cubic(3), [{"Cu": 0.5, "Au": 0.5}], [[0, 0, 0]])
PADDED = {"graph.strict_cut": True, "graph.cutoff": 3}


@pytest.mark.parametrize(
    ("structure", "model", "settings", "expected"),
    [
        (bulk("Cu"), "cgcnn", {}, "1 atom and 12 edges fold to 1 atom and 1 edge"),
        (Atoms("He"), "painn", {}, "1 atom and 0 edges; this model does not fold"),
        (molecule("H2O"), "schnet", {}, "The molecule, with its 6 edges"),
        (fcc111("Pt", (1, 1, 4), vacuum=8), "schnet", {}, "fold to 2 atoms"),
        (MIXED, "graphconv", {}, "the first of 8 orderings"),
        (SALT, "cgcnn", PADDED, "6 are padding"),
        (SALT.repeat((7, 6, 6)), None, {}, "504 atoms and 13,104 edges fold to 2 atoms"),
    ],
)
def test_awkward_structures_are_drawn(structure, model, settings, expected):
    assert expected in titles(gnnzoo.show(structure, model, settings=SMALL | settings))


@pytest.mark.parametrize(
    ("structure", "options", "message"),
    [
        ("missing.cif", {}, "missing.cif: there is no such file"),
        (SALT, {"model": "cgcn"}, "did you mean 'cgcnn'"),
        (SALT, {"model": STORED, "settings": {"graph.cutoff": 3}}, "owns its settings"),
        (BIFEO3, {"model": "pairnet"}, "BiFeO3.cif: this model is for molecules"),
        (SALT.repeat(8), {}, "1,024 atoms; a picture takes 1,000"),
        (SALT, {"atoms": [2]}, "numbered 0 to 1"),
        (SALT, {"longest": -1}, "a length in angstroms"),
        (SALT, {"out": "graph.cif"}, "ends in .png, .svg or .pdf"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(structure, options, message):
    with pytest.raises(GnnzooError, match=message):
        gnnzoo.show(structure, **{"out": "graph.png", **options})
    assert not list(Path().iterdir())


def test_an_input_is_never_overwritten():
    shutil.copy(STORED, "model.pdf")
    with pytest.raises(GnnzooError, match="is an input"):
        gnnzoo.show(SALT, "model.pdf", out=Path("model.pdf").resolve())
    assert Path("model.pdf").read_bytes() == STORED.read_bytes()


def test_folded_atoms_count_as_the_whole_cell_does():
    folded, whole = (
        inspect(BIFEO3, "graphconv", settings=SMALL | {"graph.fold": fold})
        for fold in (True, False)
    )
    assert np.array(folded.likeness[1:]) == pytest.approx(np.array(whole.likeness[1:]), abs=1e-5)


def test_likeness_is_the_mean_cosine_over_pairs(private_registry):
    @gnnzoo.register("fixed")
    class Fixed(gnnzoo.Encoder):
        foldable = True

        def forward(self, graph):
            return torch.stack([torch.ones(len(graph.z)), (graph.z == 8).float()], dim=1)

    found = inspect(molecule("H2O"), "fixed").likeness
    assert found.all_pairs == pytest.approx([(1 + 2 * 0.5**0.5) / 3])
    assert found.unlike_elements == pytest.approx([0.5**0.5])


def test_a_model_of_formulas_is_refused():
    with pytest.raises(gnnzoo.GnnzooError, match="untrained roost reads only the formula"):
        inspect(molecule("CH3OH"), "roost")


@pytest.mark.parametrize(
    "name", [n for n in gnnzoo.architectures() if not get_architecture(n).default_graph.composition]
)
def test_every_architecture_shows_each_of_its_layers(name):
    if name == "pairnet":
        pytest.importorskip("rdkit")
    found = inspect(molecule("CH3OH"), name, settings=SMALL).likeness
    assert found.stages == ["input", "1", "2", *["3", "4"] * (name == "alignn")]
    assert (np.abs(found.all_pairs) <= 1 + 1e-6).all()


class Outside(gnnzoo.Encoder):
    """It notes its features, and changes them in place."""

    def __init__(self, kind):
        super().__init__()
        self.kind, self.embedding, self.seen = kind, nn.Embedding(119, 4), []
        layer = GraphConv if kind == "residual" else nn.Linear
        self.layers = nn.ModuleList(layer(4, 4) for _ in range(2))
        self.stack, self.on_edges = GCN(4, 4, 3), nn.ModuleList([nn.Linear(4, 4)])

    def forward(self, graph):
        atoms = self.embedding(graph.z)
        if self.kind == "stack":
            return self.stack(atoms, graph.edge_index)
        self.on_edges[0](atoms[graph.senders])
        for layer in self.layers:
            self.seen.append(atoms.clone())
            if self.kind == "residual":
                atoms += layer(atoms, graph.edge_index)
            else:
                atoms += graph.sum_messages(layer(atoms)[graph.senders])
        self.seen.append(atoms)
        return atoms


@pytest.mark.parametrize("kind", ["residual", "by hand", "stack"])
def test_hooks_find_the_features_of_a_plug_in_and_leave_it_as_it_was(kind):
    ones, ring = torch.ones(3), torch.tensor([[1, 2, 0], [0, 1, 2]])  # as many edges as atoms
    graph = PlainGraph(z=torch.tensor([1, 6, 8]), batch=torch.zeros(3).long(), edge_index=ring)
    graph.update(edge_length=ones, atom_weight=ones, edge_weight=ones, origin=[Origin(GraphSpec())])
    encoder = Outside(kind)
    found = layer_features(encoder, graph)
    assert list(found) == ["input", "1", "2", *["3"] * (kind == "stack")]
    torch.testing.assert_close(found["input"], encoder.embedding(graph.z))
    for ours, theirs in zip(found.values(), encoder.seen, strict=kind != "stack"):
        torch.testing.assert_close(ours, theirs[:3])
    assert all(
        m.training and not m._forward_hooks | m._forward_pre_hooks for m in encoder.modules()
    )
