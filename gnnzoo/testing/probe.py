"""An untrained model of one architecture, with the means to compare its outputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from gnnzoo.data.base_graph import Origin, PlainGraph
from gnnzoo.data.store import GraphStore
from gnnzoo.graph.building import build_graphs
from gnnzoo.graph.plugin_fields import with_made_up_fields
from gnnzoo.predictor.card import Card
from gnnzoo.predictor.predictor import Predictor
from gnnzoo.structures.geometry import Geometry
from gnnzoo.targets.record import Scaling
from gnnzoo.targets.target import Target
from gnnzoo.train.config import RunConfig

TOLERANCE = 1e-4  # of the largest value compared; float32 rounding stays well below it
TARGETS = (Target(name="structure"), Target(name="atom", level="atom"))


class Mismatch(Exception):
    """Two things that must be equal are not."""


class Response(NamedTuple):
    """The features and outputs that the checks compare."""

    structures: np.ndarray  # [structures, width]
    atoms: np.ndarray  # [atoms]
    edges: np.ndarray  # [structures, width]: the mean square of any edge features


def make_model(
    config: RunConfig, fold: bool = False, targets: tuple[Target, ...] = TARGETS
) -> Predictor:
    """Return an untrained model, the same on every call, with a head for each of `targets`."""
    card = Card(
        architecture=config.architecture,
        arguments=config.arguments,
        graph=config.graph.model_copy(update={"fold": fold}),
        readout=config.readout,
        targets=targets,
        scalings=(Scaling(),) * len(targets),
        elements=(),
    )
    torch.manual_seed(0)
    model = Predictor(card)
    with torch.no_grad():
        # A layer that starts at zero would hide whatever feeds it.
        for parameter in model.parameters():
            if not parameter.any():
                parameter.normal_(std=0.05)
    return model.eval()


def make_batch(model: Predictor, geometries: Sequence[Geometry]) -> PlainGraph:
    """Return the geometries as one batch for `model`, with made-up values in any plug-in field."""
    spec = model.card.graph
    filled = [with_made_up_fields(geometry, spec.fields) for geometry in geometries]
    store = GraphStore(build_graphs(filled, spec), Origin(spec))
    return store.batch(np.arange(len(geometries)))


def respond(model: Predictor, geometries: Sequence[Geometry]) -> Response:
    """Return the model's response to the geometries, as one batch."""
    with torch.no_grad():
        encoded = model.encoded(*model.encoder_input(make_batch(model, geometries)))
        atoms, edges = model.heads[1](encoded).outputs[:, 0], encoded.features.edges
        means = (
            torch.ones(len(geometries), 1) if edges is None else encoded.graph.mean_edges(edges**2)
        )
    return Response(*(x.numpy(force=True) for x in (encoded.embedding, atoms, means)))


def respond_one_by_one(model: Predictor, geometries: Sequence[Geometry]) -> Response:
    """Return the model's response to the geometries, each in a batch of its own."""
    responses = [respond(model, [geometry]) for geometry in geometries]
    return Response._make(map(np.concatenate, zip(*responses, strict=True)))


def gradients(model: Predictor, geometries: Sequence[Geometry]) -> np.ndarray:
    """Return the gradients of a loss on both heads, in training mode, as one vector."""
    outputs = model.train()(make_batch(model, geometries)).heads
    losses = [(out[:, 0] * torch.arange(1, len(out) + 1).cos()).mean() for out in outputs]
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    found = torch.autograd.grad(losses, parameters, materialize_grads=True)
    return torch.cat([gradient.flatten() for gradient in found]).numpy(force=True)


def require_equal(what: str, expected: np.ndarray, found: np.ndarray, slack: float = 1) -> None:
    """Raise `Mismatch`, naming `what`, unless the arrays agree to `slack` times `TOLERANCE`."""
    if expected.shape != found.shape:
        raise Mismatch(f"{what} have shape {found.shape}, not {expected.shape}")
    if not (np.isfinite(expected).all() and np.isfinite(found).all()):
        raise Mismatch(f"{what} are NaN or infinite")
    error = np.abs(found - expected).max() / max(np.abs(expected).max(), 1e-30)
    if error > TOLERANCE * slack:
        raise Mismatch(f"{what} differ by {error:.1e} of their size")


def require_same_response(expected: Response, found: Response, slack: float = 1) -> None:
    """Raise `Mismatch` unless the two responses agree to `slack` times `TOLERANCE`."""
    require_equal("structure features", expected.structures, found.structures, slack)
    require_equal("per-atom outputs", expected.atoms, found.atoms, slack)
    require_equal("edge features", expected.edges, found.edges, slack)
