"""Lay a user's settings over an architecture's defaults, or over a parent model's."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from gnnzoo.data.splits import SplitConfig
from gnnzoo.errors import GnnzooError, unknown
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.arguments import build_encoder, resolve_arguments
from gnnzoo.models.encoder import Encoder, Readout
from gnnzoo.models.registry import DEFAULT_ARCHITECTURE, get_architecture
from gnnzoo.models.trial import trial_run
from gnnzoo.predictor.card import Card
from gnnzoo.settings import Settings
from gnnzoo.targets.target import TargetConfig
from gnnzoo.train.config import RunConfig, TrainConfig
from gnnzoo.train.config_files import flatten, read_config_file

SCHEMAS: dict[str, type[Settings]] = {
    "graph": GraphSpec,
    "readout": Readout,
    "train": TrainConfig,
    "split": SplitConfig,
}
# Shares of the architecture's own learning rate. A new target needs the features to move.
NEW_TARGET_RATE, SAME_TARGET_RATE = 0.7, 0.1

Purpose = Literal["properties", "potential", "pairs"]
DEFAULT_ARCHITECTURES: dict[Purpose, str] = {
    "properties": DEFAULT_ARCHITECTURE,
    "potential": "painn",
    "pairs": "pairnet",
}
REQUIRED_SETTINGS: dict[Purpose, dict[str, Any]] = {
    "properties": {},
    "potential": {"graph.fold": False, "graph.vectors": True, "graph.differentiable": True},
    "pairs": {"graph.fold": False},
}


def user_settings(
    config: str | os.PathLike[str] | None, settings: Mapping[str, Any] | None
) -> dict[str, Any]:
    """A config file with `settings` over it, as dotted keys."""
    return (read_config_file(Path(config)) if config else {}) | flatten(settings or {})


def configure(
    model: str | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    parent: Card | None = None,
    purpose: Purpose = "properties",
    same_targets: bool = False,
) -> RunConfig:
    """Resolve every setting of a run. Keys are dotted, as in `train.epochs`, or nested.

    `purpose` is "potential" for energies with forces, and "pairs" for targets of pairs.
    `same_targets` says that the parent already predicts all that is to be learned.
    """
    sections = _sections(user_settings(config, settings) | REQUIRED_SETTINGS[purpose])
    named = sections["model"].pop("name", None)
    if model and named and model != named:
        raise GnnzooError(f"the model is {model!r}, but the settings say model.name={named!r}")
    name = model or named or (parent.architecture if parent else DEFAULT_ARCHITECTURES[purpose])
    if parent and name != parent.architecture:
        raise GnnzooError(f"the parent is a {parent.architecture}, so the model cannot be {name}")

    defaults = _inherited(parent, same_targets) if parent else _defaults(name, sections["graph"])
    if parent:
        defaults["graph"]["differentiable"] = False  # unless it is to learn forces again
    elif purpose == "potential":
        for section, preferred in _sections(get_architecture(name).potential_settings).items():
            defaults[section] = defaults.get(section, {}) | preferred
    values = {section: defaults.get(section, {}) | ours for section, ours in sections.items()}
    resolved = RunConfig(
        model={"name": name, **resolve_arguments(name, values["model"])},
        graph=GraphSpec.parse(values["graph"], "graph"),
        readout=Readout.parse(values["readout"], "readout"),
        train=TrainConfig.parse(values["train"], "train"),
        split=SplitConfig.parse(values["split"], "split"),
        targets={
            column: TargetConfig.parse(given, f"targets.{column}")
            for column, given in values["targets"].items()
        },
    )
    if parent:
        _check_fits_parent(resolved, parent)
    # A faulty encoder fails now, and not after the data have been read.
    encoder = build_encoder(name, resolved.arguments, resolved.graph)
    trial_run(encoder, resolved.graph)
    if purpose == "potential":
        _check_gives_forces(resolved, encoder)
    return resolved


def _check_gives_forces(config: RunConfig, encoder: Encoder) -> None:
    if not encoder.smooth:
        raise GnnzooError(
            f"{config.architecture} cannot learn forces: it does not declare itself smooth, so "
            "its energy may jump as an atom crosses the cutoff. painn and origami can, and so "
            "can a schnet that has model.envelope=true from the start"
        )
    if config.graph.bonds or (config.graph.neighbors and not config.graph.soft):
        raise GnnzooError(
            "forces need a radius graph or a soft one: the energy would jump wherever a "
            "neighbour or a bond is exchanged. Set graph.neighbors=null, or graph.soft=true"
        )


def _sections(settings: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    sections: dict[str, dict[str, Any]] = {name: {} for name in RunConfig.model_fields}
    for key, value in settings.items():
        section, _, rest = ("model.name" if key == "model" else key).partition(".")
        column, _, option = rest.rpartition(".")
        if section not in sections or not rest or (section == "targets" and not column):
            known = [f"{s}.{k}" for s, schema in SCHEMAS.items() for k in schema.model_fields]
            known += ["model.width", "model.depth", "targets.COLUMN.unit"]
            raise unknown("key", key, known)
        if section == "targets":
            sections[section].setdefault(column, {})[option] = value
        else:
            sections[section][rest] = value
    return sections


def _defaults(name: str, given_graph: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    encoder = get_architecture(name)
    graph = encoder.default_graph.model_dump()
    graph["fold"] = encoder.foldable and not (graph | dict(given_graph))["vectors"]
    readout = encoder.default_readout.model_dump()
    return {"graph": graph, "readout": readout, "train": dict(encoder.default_recipe)}


def _inherited(parent: Card, same_targets: bool = False) -> dict[str, dict[str, Any]]:
    recipe = TrainConfig.parse(get_architecture(parent.architecture).default_recipe, "train")
    share = SAME_TARGET_RATE if same_targets else NEW_TARGET_RATE
    gentler = {"learning_rate": recipe.learning_rate * share, "freeze_norm": True}
    gentler["members"] = parent.members
    return {
        "model": parent.arguments,
        "graph": parent.graph.model_dump(),
        "readout": parent.readout.model_dump(),
        "train": recipe.model_dump() | gentler,
    }


def _check_fits_parent(config: RunConfig, parent: Card) -> None:
    ours = config.model_dump(mode="json")
    theirs = _inherited(parent)
    for section in ("model", "graph", "readout"):
        for key, value in theirs[section].items():
            if ours[section][key] != value and key not in ("fold", "vectors", "differentiable"):
                raise GnnzooError(f"{section}.{key} is {value!r} in the parent, and cannot change")
