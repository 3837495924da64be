"""What must hold for an architecture's tensors, whatever its weights."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from gnnzoo.graph.spec import GraphSpec
from gnnzoo.predictor.predictor import Predictor
from gnnzoo.structures.geometry import Geometry
from gnnzoo.targets.target import Target
from gnnzoo.targets.tensor import MANDEL, traceless
from gnnzoo.testing import crystals
from gnnzoo.testing.probe import Mismatch, make_batch, make_model, require_equal
from gnnzoo.train.config import RunConfig

TARGET = Target(name="tensor", kind_name="tensor")
SLACK = 10  # a traceless part is a small difference of many rounded terms


def turning(config: RunConfig) -> None:
    """Require that a tensor turns with its structure, and is mirrored with it."""
    model, rng = _tensor_model(config, config.graph.fold), np.random.default_rng(0)
    structures = [crystals.samples(config.graph)[3], _symmetric(config.graph)]
    for start, before in zip(structures, _anisotropies(model, structures), strict=True):
        _require_anisotropic(before)
        rotation = np.linalg.qr(rng.normal(size=(3, 3))).Q
        for turn in (rotation, rotation * [1, 1, -1]):
            turned = replace(start, positions=start.positions @ turn, cell=start.cell @ turn)
            (after,) = _anisotropies(model, [turned])
            require_equal("turned tensors", turn.T @ before @ turn, after, SLACK)


def symmetry(config: RunConfig) -> None:
    """Require that a structure with one main axis has a tensor with that axis, and no other."""
    model = _tensor_model(config, config.graph.fold)
    (found,) = _anisotropies(model, [_symmetric(config.graph)])
    _require_anisotropic(found)
    uniaxial = np.diag([-0.5, -0.5, 1]) * found[2, 2]
    require_equal("a tensor and its structure's symmetry", uniaxial, found, SLACK)


def folding(config: RunConfig) -> None:
    """Require that a tensor is the same on any folded graph, and in another cell."""
    structures = [_symmetric(config.graph), *crystals.samples(config.graph)]
    whole = _anisotropies(_tensor_model(config, fold=False), structures)
    if not config.graph.molecules_only:
        structures = [
            crystals.supercell(crystals.in_sheared_cell(x), (2, 1, 1)) for x in structures
        ]
    found = _anisotropies(_tensor_model(config, config.graph.fold), structures)
    require_equal("tensors of equal structures", whole, found, SLACK)


def _symmetric(graph: GraphSpec) -> Geometry:
    """Return rutile or ammonia, with the main axis along z.

    In both, equal atoms are turned against each other, so one of them cannot stand for the rest.
    """
    if graph.molecules_only:
        angles = 2 * np.pi * np.arange(3) / 3
        hydrogens = [[0.94 * np.cos(angle), 0.94 * np.sin(angle), -0.38] for angle in angles]
        return crystals.molecule([7, 1, 1, 1], [[0, 0, 0], *hydrogens])
    u = 0.305
    oxygens = [[u, u, 0], [-u, -u, 0], [0.5 + u, 0.5 - u, 0.5], [0.5 - u, 0.5 + u, 0.5]]
    sites: list[list[float]] = [[0, 0, 0], [0.5, 0.5, 0.5], *oxygens]
    return crystals.crystal([22, 22, 8, 8, 8, 8], sites, np.diag([4.594, 4.594, 2.959]))


def _tensor_model(config: RunConfig, fold: bool) -> Predictor:
    graph = config.graph.model_copy(update=TARGET.kind.graph_settings)
    return make_model(config.model_copy(update={"graph": graph}), fold, (TARGET,))


def _anisotropies(model: Predictor, geometries: Sequence[Geometry]) -> np.ndarray:
    """Return the traceless parts [structures, 3, 3], beside which no large trace hides an error."""
    with torch.no_grad():
        (outputs,) = model(make_batch(model, geometries)).heads
    return TARGET.kind.value(traceless(outputs.numpy() / MANDEL))


def _require_anisotropic(anisotropy: np.ndarray) -> None:
    if np.abs(anisotropy).max() < 1e-6:
        raise Mismatch("an anisotropic structure gets an isotropic tensor")


TENSOR_CHECKS = {
    "turning tensors": turning,
    "symmetry of tensors": symmetry,
    "tensors of equal cells": folding,
}
