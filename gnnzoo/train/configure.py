"""Lay a user's settings over an architecture's defaults, or over a parent model's."""

import inspect
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gnnzoo.data.inputs import InputConfig
from gnnzoo.data.splits import SplitConfig
from gnnzoo.errors import GnnzooError, unknown
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.arguments import build_encoder, resolve_arguments
from gnnzoo.models.encoder import Readout
from gnnzoo.models.registry import BUILT_IN, DEFAULT_ARCHITECTURE, TREES, get_architecture
from gnnzoo.models.trial import trial_run
from gnnzoo.predictor.card import Card
from gnnzoo.settings import Settings
from gnnzoo.targets.kind import Purpose
from gnnzoo.targets.target import PURPOSE_SETTINGS, TargetConfig
from gnnzoo.train.config import RunConfig, TrainConfig
from gnnzoo.train.config_files import flatten, read_config_file
from gnnzoo.train.trees_config import (
    FORMULA_GRAPH,
    STRUCTURE_GRAPH,
    TreesConfig,
    refuse_network_settings,
)

Sections = dict[str, dict[str, Any]]  # settings by section, and then by key

SCHEMAS: dict[str, type[Settings]] = {
    "graph": GraphSpec,
    "readout": Readout,
    "train": TrainConfig,
    "split": SplitConfig,
}
BY_COLUMN = ("targets", "inputs")  # the sections whose keys begin with a column's name
# Fine-tuning's shares of the architecture's learning rate. A new target needs the features to move.
NEW_TARGET_RATE, SAME_TARGET_RATE = 0.7, 0.1
# The graph settings that no weight of an encoder depends on.
FREE_OF_PARENT = ("fold", "vectors", "differentiable", "dyads")

DEFAULT_ARCHITECTURES: dict[Purpose, str] = {
    "properties": DEFAULT_ARCHITECTURE,
    "potential": "painn",
    "pairs": "pairnet",
}


class DataSettings(NamedTuple):
    """The settings that depend on no architecture, and so are known before the data are read."""

    targets: dict[str, TargetConfig]
    split: SplitConfig
    inputs: dict[str, InputConfig]


def configure(
    model: str | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    parent: Card | None = None,
    purpose: Purpose = "properties",
    same_targets: bool = False,
    formulas: bool = False,
) -> RunConfig:
    """Return every setting of a run: the user's, laid over the architecture's defaults.

    Args:
        model: The architecture's name. By default it is `model.name` in the settings, the
            parent's, or the one that suits `purpose`.
        settings: Values by dotted key, as in `{"train.epochs": 10}`, or in nested dicts. They
            override those of `config`.
        config: A YAML file of settings, such as a run's `config.yaml`.
        parent: The card of a model to fine-tune. The network and the graph are then the parent's,
            and the learning rate is lower.
        purpose: "potential" for energies with forces, "pairs" for values of pairs of atoms, and
            "properties" for anything else.
        same_targets: Whether the parent already predicts all that is to be learned, which lowers
            the learning rate further, and keeps the parent's `train.unrelaxed`.
        formulas: Whether the data are formulas without structures. The default model is then
            `trees`, which reads only compositions.

    Returns:
        The config, with the sections `model`, `graph`, `readout`, `train`, `split` and `targets`.

    Raises:
        GnnzooError: If a key is unknown, a value is not allowed, or the encoder fails on a small
            trial graph.
    """
    given = user_settings(config, settings)
    resolved = resolve_config(model, given, parent, purpose, same_targets, formulas)
    check_encoder(resolved, purpose)
    return resolved


def user_settings(
    config: str | os.PathLike[str] | None, settings: Mapping[str, Any] | None
) -> dict[str, Any]:
    """Return the settings of a config file with `settings` laid over them, by dotted key."""
    return (read_config_file(Path(config)) if config else {}) | flatten(settings or {})


def check_settings(model: str | None, settings: Mapping[str, Any], parent: Card | None) -> None:
    """Refuse the mistakes that show without the data, such as a misspelt key.

    The data decide the rest of a config, and reading them may take minutes.
    """
    sections = _sections(settings)
    name = _named_architecture(model, sections["model"].pop("name", None), parent)
    data_settings(settings)
    TrainConfig.parse(sections["train"], "train")
    Readout.parse(sections["readout"], "readout")
    # A graph's values make sense only together with the architecture's, so they must wait.
    _check_spelling("graph", sections["graph"], GraphSpec.model_fields)
    if name is None:
        if sections["model"]:
            encoders = map(get_architecture, [*DEFAULT_ARCHITECTURES.values(), TREES])
            arguments = [key for e in encoders for key in inspect.signature(e.__init__).parameters]
            _check_spelling("model", sections["model"], [key for key in arguments if key != "self"])
    elif name == TREES:
        refuse_network_settings(sections)
        resolve_arguments(name, sections["model"])
    elif parent or name in BUILT_IN:
        resolve_arguments(name, (parent.arguments if parent else {}) | sections["model"])
    else:  # a user's own encoder is the likeliest thing to fail, and any can take a whole graph
        check_encoder(resolve_config(name, {**settings, "graph.fold": False}))


def data_settings(settings: Mapping[str, Any]) -> DataSettings:
    """Return the checked `targets.*`, `split.*` and `inputs.*` among dotted `settings`."""
    sections = _sections(settings)
    targets = {
        column: TargetConfig.parse(given, f"targets.{column}")
        for column, given in sections["targets"].items()
    }
    inputs = {k: InputConfig.parse(given, f"inputs.{k}") for k, given in sections["inputs"].items()}
    return DataSettings(targets, SplitConfig.parse(sections["split"], "split"), inputs)


def with_inputs(settings: Mapping[str, Any], columns: str | Iterable[str] | None) -> dict[str, Any]:
    """Return dotted settings that also name these columns as further inputs."""
    if isinstance(columns, Mapping):
        raise GnnzooError("inputs are names of columns; give the data as a dict of columns")
    names = [columns] if isinstance(columns, str) else columns or ()
    return {f"inputs.{name}.kind": None for name in names} | dict(settings)


def resolve_config(
    model: str | None,
    settings: Mapping[str, Any],
    parent: Card | None = None,
    purpose: Purpose = "properties",
    same_targets: bool = False,
    formulas: bool = False,
) -> RunConfig:
    """Return what `configure` does for dotted `settings`, without building the encoder."""
    given = _sections(settings)
    given["graph"] |= PURPOSE_SETTINGS[purpose]
    name = _named_architecture(model, given["model"].pop("name", None), parent)
    name = name or (TREES if formulas else DEFAULT_ARCHITECTURES[purpose])
    if name == TREES:
        if purpose != "properties":
            what = "a potential" if purpose == "potential" else "values of pairs"
            raise GnnzooError(f"trees cannot learn {what}; choose a network")
        refuse_network_settings(given)
        by_formula = given["graph"].get("composition", formulas)
        defaults: Sections = {"graph": FORMULA_GRAPH if by_formula else STRUCTURE_GRAPH}
    elif parent:
        defaults = _parent_defaults(parent, purpose, same_targets)
        if "learning_rate" in given["train"]:  # which then holds for any target
            defaults["train"]["related_share"] = 1.0
    else:
        defaults = _architecture_defaults(name, purpose, given["graph"])
    values = {section: defaults.get(section, {}) | ours for section, ours in given.items()}
    config = (TreesConfig if name == TREES else RunConfig)(
        model={"name": name, **resolve_arguments(name, values["model"])},
        graph=GraphSpec.parse(values["graph"], "graph"),
        readout=Readout.parse(values["readout"], "readout"),
        train=TrainConfig.parse(values["train"], "train"),
        **data_settings(settings)._asdict(),
    )
    if parent:
        _check_fits_parent(config, defaults)
    elif purpose == "properties" and name != TREES:
        preferred = _sections(get_architecture(name).large_set_settings)
        config._large_set_defaults = {
            section: {k: v for k, v in preferred[section].items() if k not in given[section]}
            for section in ("model", "train")
        }
    if config.train.unrelaxed and (reason := _why_not_unrelaxed(config.graph, purpose)):
        raise GnnzooError(
            f"train.unrelaxed distorts each structure and keeps its label, but {reason}; "
            "set train.unrelaxed=false"
        )
    return config


def check_encoder(config: RunConfig, purpose: Purpose = "properties") -> None:
    """Build a config's encoder and run it on a small graph, so that a faulty one fails now."""
    encoder = build_encoder(config.architecture, config.arguments, config.graph)
    trial_run(encoder, config.graph)
    if purpose != "potential":
        return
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


def _sections(settings: Mapping[str, Any]) -> Sections:
    """Return dotted settings by section. Targets and inputs are by column, and then by key."""
    sections: Sections = {name: {} for name in RunConfig.model_fields}
    for key, value in settings.items():
        section, _, rest = ("model.name" if key == "model" else key).partition(".")
        column, _, option = rest.rpartition(".")
        if section not in sections or not rest or (section in BY_COLUMN and not column):
            known = [f"{s}.{k}" for s, schema in SCHEMAS.items() for k in schema.model_fields]
            known += ["model.width", "model.depth", "targets.COLUMN.unit", "inputs.COLUMN.kind"]
            raise unknown("key", key, known)
        if section in BY_COLUMN:
            sections[section].setdefault(column, {})[option] = value
        else:
            sections[section][rest] = value
    return sections


def _check_spelling(section: str, keys: Iterable[str], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            raise unknown("key", f"{section}.{key}", (f"{section}.{name}" for name in known))


def _named_architecture(model: str | None, setting: str | None, parent: Card | None) -> str | None:
    """Return the architecture that `model`, the setting `model.name` or the parent names."""
    if model and setting and model != setting:
        raise GnnzooError(f"the model is {model!r}, but the settings say model.name={setting!r}")
    name = model or setting
    if parent and parent.architecture == TREES:
        raise GnnzooError("trees cannot be fine-tuned; train new ones on the old and the new rows")
    if parent and name and name != parent.architecture:
        raise GnnzooError(f"the parent is a {parent.architecture}, so the model cannot be {name}")
    return parent.architecture if parent else name


def _architecture_defaults(name: str, purpose: Purpose, given_graph: Mapping[str, Any]) -> Sections:
    encoder = get_architecture(name)
    graph = encoder.default_graph.model_dump()
    graph["fold"] = encoder.foldable and not (graph | dict(given_graph))["vectors"]
    readout = encoder.default_readout.model_dump()
    defaults = {"graph": graph, "readout": readout, "train": dict(encoder.default_recipe)}
    if purpose == "potential":
        for section, preferred in _sections(encoder.potential_settings).items():
            defaults[section] = defaults.get(section, {}) | preferred
    return defaults


def _parent_defaults(parent: Card, purpose: Purpose, same_targets: bool) -> Sections:
    recipe = TrainConfig.parse(get_architecture(parent.architecture).default_recipe, "train")
    share = SAME_TARGET_RATE if same_targets else NEW_TARGET_RATE
    was_unrelaxed = parent.recipe.get("unrelaxed", False)
    fine_tuning: dict[str, Any] = {
        "learning_rate": recipe.learning_rate * share,
        "freeze_norm": True,
        "members": parent.members,
        # Fine-tuning without the distortions would unlearn them. But a new target may belong to
        # the geometry as given, as in a strain series.
        "unrelaxed": same_targets and purpose == "properties" and was_unrelaxed,
    }
    if purpose == "properties" and not same_targets:
        fine_tuning["related_share"] = round(SAME_TARGET_RATE / NEW_TARGET_RATE, 4)
        if recipe.optimizer == "muon":
            fine_tuning["weight_decay"] = None
    return {
        "model": parent.arguments,
        # The graph is differentiable only if this run learns forces too.
        "graph": parent.graph.model_dump(mode="json") | {"differentiable": False},
        "readout": parent.readout.model_dump(),
        "train": recipe.model_dump() | fine_tuning,
    }


def _check_fits_parent(config: RunConfig, parents: Sections) -> None:
    ours = config.model_dump(mode="json")
    for section in ("model", "graph", "readout"):
        theirs = parents[section]
        # An empty `graph.fields` is left out of a dump, so either side may lack that key.
        for key in (theirs | ours[section]) if section == "graph" else theirs:
            value = theirs.get(key, [])
            if ours[section].get(key, []) != value and key not in FREE_OF_PARENT:
                raise GnnzooError(f"{section}.{key} is {value!r} in the parent, and cannot change")


def _why_not_unrelaxed(graph: GraphSpec, purpose: Purpose) -> str | None:
    if purpose == "potential":
        return "a potential's energy and forces belong to the geometry as given"
    if purpose == "pairs":
        return "the values of pairs belong to the geometry as given"
    if graph.composition:
        return "a formula has no geometry"
    return "a distorted molecule would get other bonds (graph.bonds)" if graph.bonds else None
