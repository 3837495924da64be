"""Run an encoder with its output checked; and on tiny graphs, for its widths and fingerprint."""

import traceback

import numpy as np
import torch
from torch import Tensor

from gnnzoo.data.base_graph import BaseGraph, Origin, PlainGraph
from gnnzoo.data.store import GraphStore
from gnnzoo.errors import GnnzooError
from gnnzoo.graph.attributes import find_triplets
from gnnzoo.graph.building import build_graphs
from gnnzoo.graph.plugin_fields import joined_fields, with_made_up_fields
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Encoder, Features
from gnnzoo.nn.harmonics import edge_harmonics
from gnnzoo.structures.geometry import Geometry
from gnnzoo.structures.material import Material


def encode(encoder: Encoder, graph: BaseGraph) -> Features:
    """Return the encoder's output, with its shapes checked: a wrong one might broadcast."""
    features = encoder(_as_pyg(graph) if encoder.needs_pyg else graph)
    if not isinstance(features, Features):
        features = Features(features)
    expected = [("atoms", features.atoms, len(graph.z))]
    if features.structure is not None:
        expected.append(("structures", features.structure, graph.num_graphs))
    if features.edges is not None:
        expected.append(("edges", features.edges, len(graph.edge_weight)))
    expected += [("atoms", x[:, None], len(graph.z)) for x in features.auxiliary.values()]
    for name, values, rows in expected:
        if not isinstance(values, Tensor) or values.dim() != 2 or len(values) != rows:
            found = list(values.shape) if isinstance(values, Tensor) else type(values).__name__
            raise GnnzooError(
                f"{type(encoder).__name__} must return features of shape [{name}, width], "
                f"but for {rows} {name} it returned {found}"
            )
    return features


def trial_run(encoder: Encoder, spec: GraphSpec) -> Features:
    """Return the encoder's features of two small molecules, which show its widths and faults.

    It runs in evaluation mode, and gives lazy layers their weights.
    """
    graph = _trial_store(spec).batch(np.arange(2))
    for name in spec.fields:
        if not isinstance(getattr(_as_pyg(graph) if encoder.needs_pyg else graph, name), Tensor):
            raise GnnzooError(f"the field name {name!r} is taken by an attribute of gnnzoo.Graph")
    return encode_for_checks(encoder, graph)


def encoder_fingerprint(encoder: Encoder, spec: GraphSpec) -> list[float]:
    """Return a few numbers that change with whatever the encoder computes."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        features = encode_for_checks(encoder, _fingerprint_graph(spec))
    outputs = (features.atoms, features.structure, features.edges)
    parts = [x.flatten().cpu() for x in outputs if x is not None]
    values = torch.cat(parts).double().nan_to_num().numpy()
    waves = np.cos(np.arange(1, 5)[:, None] * np.arange(len(values)))
    return [float(np.linalg.norm(values)), *(waves @ values).tolist()]


def same_fingerprint(first: list[float], second: list[float]) -> bool:
    """Return whether two agree, to within what another processor or a GPU rounds differently."""
    return bool(np.abs(np.subtract(first, second)).max() <= 2e-3 * first[0])


def describe_error(error: Exception) -> str:
    """Return the error's type and message, after the innermost line of the user's own code."""
    frames = [
        f"{frame.f_code.co_filename}, line {line}: "
        for frame, line in traceback.walk_tb(error.__traceback__)
        if "site-packages" not in frame.f_code.co_filename
        and not frame.f_globals.get("__name__", "").startswith(("gnnzoo.", "importlib"))
    ]
    return f"{''.join(frames[-1:])}{type(error).__name__}: {error}"


def _as_pyg(graph: BaseGraph) -> BaseGraph:
    from gnnzoo.data.graph import as_batch  # PyG is slow to import

    return as_batch(graph) if isinstance(graph, PlainGraph) else graph


def encode_for_checks(encoder: Encoder, graph: PlainGraph) -> Features:
    """Return the features in evaluation mode. Any failure is a GnnzooError that says where."""
    modes = [(module, module.training) for module in encoder.modules()]
    if (parameter := next(encoder.parameters(), None)) is not None:
        graph = graph.to(parameter.device)
    try:
        with torch.no_grad():
            return encode(encoder.eval(), graph.for_encoder())
    except GnnzooError:
        raise
    except Exception as error:
        message = f"{type(encoder).__name__} failed: {describe_error(error)}"
        if "NoneType" in str(error):
            message += (
                ". In an encoder's graph x, edge_attr and pos are None, as is any field that its "
                "GraphSpec leaves out; gnnzoo.register_field adds further inputs"
            )
        raise GnnzooError(message) from error
    finally:
        for module, training in modes:
            module.training = training


def _trial_store(spec: GraphSpec) -> GraphStore:
    """Return the graphs of two molecules: H-O-S-Cl, which has angles and a dihedral, and H-F."""
    chain: list[list[float]] = [[-0.29, 0.92, 0], [0, 0, 0], [1.66, 0, 0], [2.12, 0, 2.0]]
    molecules = [
        _molecule([1, 8, 16, 17], chain, spec),
        _molecule([1, 9], [[0, 0, 0], [0, 0, 0.92]], spec),
    ]
    if spec.composition:
        molecules = [Material(molecule).as_formula().sites for molecule in molecules]
    return GraphStore(build_graphs(molecules, spec), Origin(spec))


def _molecule(numbers: list[int], positions: list[list[float]], spec: GraphSpec) -> Geometry:
    arrays = np.array(numbers, np.int64), np.array(positions, np.float64), np.zeros((3, 3))
    return with_made_up_fields(Geometry(*arrays, periodic=(False, False, False)), spec.fields)


def _fingerprint_graph(spec: GraphSpec) -> PlainGraph:
    """Return a batch of a bent molecule of three atoms, and one of two.

    Model files and unfinished runs store fingerprints of exactly this graph. So it is written out
    here, where no change to the builder can reach it, and its values must never change.
    """
    if spec.composition:  # of Al2O3 and Si
        return PlainGraph(
            z=torch.tensor([8, 13, 14]),
            batch=torch.tensor([0, 0, 1]),
            origin=[Origin(spec)] * 2,
            edge_index=torch.tensor([[0, 1, 0, 1, 2], [0, 0, 1, 1, 2]]),
            atom_weight=torch.tensor([0.6, 0.4, 1]),
            edge_weight=torch.tensor([0.6, 0.4, 0.6, 0.4, 1]),
        )
    molecules = [
        _molecule([6, 8, 16], [[0, 0, 0], [1.2, 0, 0], [-0.5, 1.9, 0]], spec),
        _molecule([11, 17], [[0, 0, 0], [0, 0, 2.4]], spec),
    ]
    senders, receivers = edges = np.array([[1, 2, 0, 0, 4, 3], [0, 0, 1, 2, 3, 4]])
    positions = torch.tensor(np.concatenate([x.positions for x in molecules]), dtype=torch.float32)
    vectors = positions[senders] - positions[receivers]
    graph = PlainGraph(
        z=torch.tensor(np.concatenate([x.numbers for x in molecules])),
        batch=torch.tensor([0, 0, 0, 1, 1]),
        origin=[Origin(spec)] * 2,
        edge_index=torch.tensor(edges),
        edge_length=vectors.norm(dim=1),
        atom_weight=torch.ones(5),
        edge_weight=torch.ones(6),
    )
    if spec.vectors:
        graph["edge_vector"] = vectors
    if spec.soft:
        graph["edge_fade"] = torch.linspace(1, 0.5, 6)
    if spec.angles:
        graph["edge_angles"] = torch.linspace(-0.2, 0.3, 6)[:, None].repeat(1, 1 + 2 * spec.angles)
    if spec.harmonics:
        graph["edge_harmonics"] = edge_harmonics(vectors, spec.harmonics)
    if spec.triplets:
        graph["triplet_index"] = triplets = torch.tensor(find_triplets(senders, receivers))
        graph["triplet_cosine"] = -torch.cosine_similarity(*vectors[triplets])
        graph["triplet_weight"] = torch.ones(triplets.shape[1])
    if spec.bonds:
        graph["edge_bond"] = torch.tensor([[1, 12, 0, 0]] * 6, dtype=torch.int8)
        graph["angle_index"] = torch.tensor([[0], [2], [1]])
        graph["dihedral_index"] = torch.tensor([[0], [2], [1], [3]])
    if spec.fields:
        of_atoms, of_structures = joined_fields(molecules)
        graph.update({name: torch.tensor(x) for name, x in (of_atoms | of_structures).items()})
    return graph
