"""Running an encoder on a tiny made-up graph: to find its widths, its faults and any edit to it."""

import traceback
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gnnzoo.errors import GnnzooError
from gnnzoo.graph.attributes import find_triplets
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Encoder, Features, Graph
from gnnzoo.nn.harmonics import edge_harmonics


def encode(encoder: Encoder, graph: Graph) -> Features:
    """The encoder's output, with its shapes checked: a wrong one might broadcast silently."""
    features = encoder(graph)
    if not isinstance(features, Features):
        features = Features(features)
    expected = [("atoms", features.atoms, len(graph.z))]
    if features.structure is not None:
        expected.append(("structures", features.structure, graph.num_graphs))
    if features.edges is not None:
        expected.append(("edges", features.edges, len(graph.edge_length)))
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
    """In evaluation mode. It also gives lazy layers their weights."""
    modes = [(module, module.training) for module in encoder.modules()]
    graph = _trial_graph(spec)
    if (parameter := next(encoder.parameters(), None)) is not None:
        tensors = {k: v for k, v in vars(graph).items() if isinstance(v, Tensor)}
        graph = replace(graph, **{k: v.to(parameter.device) for k, v in tensors.items()})  # type: ignore[arg-type]
    try:
        with torch.no_grad():
            return encode(encoder.eval(), graph)
    except GnnzooError:
        raise
    except Exception as error:
        raise GnnzooError(f"{type(encoder).__name__} failed: {locate(error)}") from error
    finally:
        for module, training in modes:
            module.training = training


def fingerprint(encoder: Encoder, spec: GraphSpec) -> list[float]:
    """A few numbers that change with whatever the encoder computes."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        features = trial_run(encoder, spec)
    outputs = (features.atoms, features.structure, features.edges)
    parts = [x.flatten().cpu() for x in outputs if x is not None]
    values = torch.cat(parts).double().nan_to_num().numpy()
    waves = np.cos(np.arange(1, 5)[:, None] * np.arange(len(values)))
    return [float(np.linalg.norm(values)), *(waves @ values).tolist()]


def same_fingerprint(first: list[float], second: list[float]) -> bool:
    """To within what another processor, or a GPU, rounds differently."""
    return bool(np.abs(np.subtract(first, second)).max() <= 2e-3 * first[0])


def locate(error: Exception) -> str:
    """The error with the innermost line that is the user's own."""
    frames = [
        f"{frame.f_code.co_filename}, line {line}: "
        for frame, line in traceback.walk_tb(error.__traceback__)
        if "site-packages" not in frame.f_code.co_filename
        and not frame.f_globals.get("__name__", "").startswith(("gnnzoo.", "importlib"))
    ]
    return f"{''.join(frames[-1:])}{type(error).__name__}: {error}"


def _trial_graph(spec: GraphSpec) -> Graph:
    """A bent molecule of three atoms, and one of two."""
    positions = torch.tensor([[0, 0, 0], [1.2, 0, 0], [-0.5, 1.9, 0], [0, 0, 0], [0, 0, 2.4]])
    senders, receivers = np.array([1, 2, 0, 0, 4, 3]), np.array([0, 0, 1, 2, 3, 4])
    vectors = positions[senders] - positions[receivers]
    angles = torch.linspace(-0.2, 0.3, 6)[:, None].repeat(1, 1 + 2 * spec.angles)
    triplets = torch.tensor(find_triplets(senders, receivers))
    cosines = -torch.cosine_similarity(vectors[triplets[0]], vectors[triplets[1]])
    return Graph(
        z=torch.tensor([6, 8, 16, 11, 17]),
        batch=torch.tensor([0, 0, 0, 1, 1]),
        num_graphs=2,
        edge_index=torch.from_numpy(np.stack([senders, receivers])),
        edge_length=vectors.norm(dim=1),
        atom_weight=torch.ones(5),
        edge_weight=torch.ones(6),
        edge_vector=vectors if spec.vectors else None,
        edge_fade=torch.linspace(1, 0.5, 6) if spec.soft else None,
        edge_angles=angles if spec.angles else None,
        edge_harmonics=edge_harmonics(vectors, spec.harmonics) if spec.harmonics else None,
        triplet_index=triplets if spec.triplets else None,
        triplet_cosine=cosines if spec.triplets else None,
        triplet_weight=torch.ones_like(cosines) if spec.triplets else None,
        edge_bond=torch.tensor([[1, 12, 0, 0]] * 6, dtype=torch.int8) if spec.bonds else None,
        angle_index=torch.tensor([[0], [2], [1]]) if spec.bonds else None,
        dihedral_index=torch.tensor([[0], [2], [1], [3]]) if spec.bonds else None,
    )
