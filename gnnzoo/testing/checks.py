"""What must hold for every architecture, whatever its weights."""

import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from gnnzoo.errors import GnnzooError
from gnnzoo.models.arguments import build_encoder
from gnnzoo.models.registry import TREES
from gnnzoo.models.trial import describe_error
from gnnzoo.nn.cpu import cpu_settings
from gnnzoo.predictor.predictor import load
from gnnzoo.structures.geometry import Geometry
from gnnzoo.testing import crystals
from gnnzoo.testing.forces import FORCE_CHECKS
from gnnzoo.testing.probe import (
    TOLERANCE,
    Mismatch,
    gradients,
    make_model,
    require_equal,
    require_same_response,
    respond,
    respond_one_by_one,
)
from gnnzoo.testing.tensors import TENSOR_CHECKS
from gnnzoo.train.config import RunConfig
from gnnzoo.train.configure import configure


class Result(NamedTuple):
    """The outcome of one check.

    Attributes:
        name: Which check, such as "rotation".
        status: "passed", "failed" or "skipped".
        detail: Why it failed or was skipped.
    """

    name: str
    status: Literal["passed", "failed", "skipped"]
    detail: str = ""


def check(
    architecture: str,
    settings: Mapping[str, Any] | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
) -> list[Result]:
    """Test an architecture's symmetries, folding, saving, forces and tensors, before training.

    Args:
        architecture: Its registered name.
        settings: Settings by dotted key, such as `{"model.width": 32}`.
        config: A YAML file of settings.

    Returns:
        A result for each check, whether it passed or not. An encoder of compositions has three
        checks of its own, and skips those that need coordinates.
    """
    if architecture == TREES:
        raise GnnzooError("the checks are for networks, and trees have no weights before training")
    resolved = configure(architecture, settings, config=config)
    if resolved.graph.composition:
        return _composition_results(resolved)
    skipped = _reasons_to_skip(resolved)
    try:
        potential = configure(architecture, settings, config=config, purpose="potential")
    except GnnzooError as refusal:
        potential = resolved
        skipped |= dict.fromkeys(FORCE_CHECKS, skipped.get("continuity", str(refusal)))
    if resolved.graph.molecules_only:
        skipped |= dict.fromkeys(("choice of cell", "supercell", *FORCE_CHECKS), "molecules only")
    # A cut at a number of neighbours is never continuous. An encoder may lift it to learn forces.
    uncut = resolved.graph.model_copy(update={"neighbors": potential.graph.neighbors})
    configs = dict.fromkeys(FORCE_CHECKS, potential)
    configs["continuity"] = resolved.model_copy(update={"graph": uncut})
    return [
        Result(name, "skipped", skipped[name])
        if name in skipped
        else _result(name, run, configs.get(name, resolved))
        for name, run in CHECKS.items()
    ]


def _composition_results(config: RunConfig) -> list[Result]:
    results = [_result(name, run, config) for name, run in COMPOSITION_CHECKS.items()]
    others = [name for name in CHECKS if name not in COMPOSITION_CHECKS]
    return results + [Result(name, "skipped", "a formula has no coordinates") for name in others]


def _reasons_to_skip(config: RunConfig) -> dict[str, str]:
    encoder, reasons = build_encoder(config.architecture, config.arguments, config.graph), {}
    if not encoder.foldable or config.graph.vectors:
        reasons["folding"] = "it does not declare itself foldable"
    if not encoder.smooth:
        reasons["continuity"] = "it does not declare itself smooth"
    if config.graph.strict_cut:
        reasons |= dict.fromkeys(TENSOR_CHECKS, "graph.strict_cut breaks a crystal's symmetry")
    return reasons


def _result(name: str, run: Callable[[RunConfig], None], config: RunConfig) -> Result:
    try:
        with torch.random.fork_rng(devices=[]), cpu_settings():
            run(config)
    except Mismatch as mismatch:
        return Result(name, "failed", str(mismatch))
    except Exception as error:  # an encoder that crashes on one check may pass the others
        return Result(name, "failed", describe_error(error))
    return Result(name, "passed")


def _unchanged_by(
    config: RunConfig,
    change: Callable[[Geometry], Geometry],
    origins: Callable[[int], np.ndarray] = np.arange,
) -> None:
    """Require that `change` to a structure leaves the model's outputs as they are.

    `origins` gives, from a structure's size, the original atom behind each changed one.
    """
    model, originals = make_model(config), crystals.samples(config.graph)
    before = respond_one_by_one(model, originals)
    after = respond_one_by_one(model, [change(geometry) for geometry in originals])
    by_structure = np.split(before.atoms, np.cumsum([len(g) for g in originals])[:-1])
    atoms = np.concatenate([values[origins(len(values))] for values in by_structure])
    require_same_response(before._replace(atoms=atoms), after)


def _rotation(config: RunConfig) -> None:
    rng = np.random.default_rng(0)
    _unchanged_by(config, lambda geometry: crystals.rotated(geometry, rng))


def _translation(config: RunConfig) -> None:
    rng = np.random.default_rng(0)
    _unchanged_by(config, lambda geometry: crystals.translated(geometry, rng))


def _atom_order(config: RunConfig) -> None:
    def backwards(size: int) -> np.ndarray:
        return np.arange(size)[::-1]

    _unchanged_by(config, lambda g: crystals.reordered(g, backwards(len(g))), backwards)


def _choice_of_cell(config: RunConfig) -> None:
    _unchanged_by(config, crystals.in_sheared_cell)


def _supercell(config: RunConfig) -> None:
    _unchanged_by(
        config, lambda g: crystals.supercell(g, (1, 3, 1)), lambda n: np.tile(np.arange(n), 3)
    )


def _formula_multiple(config: RunConfig) -> None:
    """Compare each formula with a multiple, and with its fractions as a table would round them."""
    model, formulas = make_model(config), crystals.AWKWARD_FORMULAS
    expected = respond(model, crystals.samples(config.graph))
    tripled = [{z: 3 * x for z, x in amounts.items()} for amounts in formulas]
    rounded = [{z: round(x / sum(f.values()), 7) for z, x in f.items()} for f in formulas]
    for multiples, slack in ((tripled, 1), (rounded, 10)):
        found = respond(model, list(map(crystals.formula, multiples)))
        require_same_response(expected, found, slack)


def _batch_independence(config: RunConfig) -> None:
    model, geometries = make_model(config), crystals.samples(config.graph)
    require_same_response(respond_one_by_one(model, geometries), respond(model, geometries))


def _folding(config: RunConfig) -> None:
    geometries = crystals.samples(config.graph)
    if not config.graph.molecules_only:
        geometries.append(crystals.supercell(geometries[1], (2, 1, 1)))
    whole, folded = make_model(config), make_model(config, fold=True)
    # Gradients sum many more rounded terms than values do.
    require_equal("gradients", gradients(whole, geometries), gradients(folded, geometries), 10)
    # Evaluating after the training pass also compares the running statistics that it left.
    for training in (True, False):
        whole.train(training)
        folded.train(training)
        require_same_response(respond(whole, geometries), respond(folded, geometries))


def _no_edges(config: RunConfig) -> None:
    lone = crystals.lone_atoms()[1:] if config.graph.molecules_only else crystals.lone_atoms()
    _copes_with(config, lone)


def _one_element(config: RunConfig) -> None:
    _copes_with(config, [crystals.formula({14: 1})])


def _copes_with(config: RunConfig, lone: list[Geometry]) -> None:
    """Require sound outputs and gradients from a batch that also holds these `lone` atoms."""
    model = make_model(config, fold=config.graph.fold)
    geometries = [*crystals.samples(config.graph), *lone]
    require_same_response(respond_one_by_one(model, geometries), respond(model, geometries))
    if not np.isfinite(gradients(model, geometries)).all():
        raise Mismatch("gradients are NaN or infinite")


def _continuity(config: RunConfig) -> None:
    """Move an atom, and close in on the roughest spot: a jump does not shrink with the step."""
    model, start = make_model(config), crystals.samples(config.graph)[3]
    move = np.outer(np.arange(len(start)) == 2, [0.3, 0.2, -0.1])
    low, high = 0.0, 1.0
    for _ in range(4):
        times = np.linspace(low, high, 33)
        path = [replace(start, positions=start.positions + time * move) for time in times]
        features = respond(model, path).structures
        roughness = np.abs(np.diff(features, n=2, axis=0)).max(axis=1)
        low, high = times[roughness.argmax()], times[roughness.argmax() + 2]
    if (jump := roughness.max() / np.abs(features).max()) > TOLERANCE:
        raise Mismatch(f"features jump by {jump:.1e} of their size as an atom moves")


def _save_and_load(config: RunConfig) -> None:
    model, geometries = make_model(config, fold=config.graph.fold), crystals.samples(config.graph)
    respond(model.train(), geometries)  # moves any running statistics
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "model.safetensors")
        try:
            loaded = load(folder)
        except GnnzooError as error:
            raise Mismatch(str(error).partition(": ")[2]) from None
        require_same_response(respond(model.eval(), geometries), respond(loaded, geometries))


CHECKS = {
    "rotation": _rotation,
    "translation": _translation,
    "atom order": _atom_order,
    "choice of cell": _choice_of_cell,
    "supercell": _supercell,
    "batch independence": _batch_independence,
    "folding": _folding,
    "no edges": _no_edges,
    "continuity": _continuity,
    "save and load": _save_and_load,
    **FORCE_CHECKS,
    **TENSOR_CHECKS,
}
COMPOSITION_CHECKS = {
    "element order": _atom_order,
    "formula multiple": _formula_multiple,
    "one element": _one_element,
    "batch independence": _batch_independence,
    "save and load": _save_and_load,
}
