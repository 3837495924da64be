"""An encoder's keyword arguments as its config schema."""

import inspect
from collections.abc import Mapping
from typing import Any

from pydantic import create_model

from gnnzoo.errors import GnnzooError
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Encoder
from gnnzoo.models.registry import get_architecture
from gnnzoo.settings import Settings

FROM_THE_GRAPH = ("cutoff", "angles")


def resolve_arguments(architecture: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Check `model.*` settings against the signature, and fill in its defaults."""
    fields: dict[str, Any] = {}
    for name, parameter in _parameters(get_architecture(architecture)).items():
        default = ... if parameter.default is parameter.empty else parameter.default
        kind = parameter.annotation
        if kind is parameter.empty:
            kind = type(default) if isinstance(default, bool | int | float | str) else Any
        fields[name] = (kind, default)
    for name in FROM_THE_GRAPH:
        if fields.pop(name, None) and name in values:
            raise GnnzooError(f"unknown key 'model.{name}'; did you mean 'graph.{name}'?")
    schema = create_model(architecture, __base__=Settings, **fields)
    return schema.parse(values, "model").model_dump(mode="json")


def build_encoder(architecture: str, arguments: Mapping[str, Any], graph: GraphSpec) -> Encoder:
    encoder = get_architecture(architecture)
    arguments = resolve_arguments(architecture, arguments)
    if graph.fold and not encoder.foldable:
        raise GnnzooError(f"graph.fold=true, but {architecture} does not declare itself foldable")
    for name in ("vectors", "triplets", "soft"):
        if getattr(encoder.default_graph, name) and not getattr(graph, name):
            raise GnnzooError(f"{architecture} needs graph.{name}=true")
    for name in _parameters(encoder).keys() & FROM_THE_GRAPH:
        if getattr(graph, name) is None:
            raise GnnzooError(f"{architecture} needs a graph.{name}")
        arguments[name] = getattr(graph, name)
    return encoder(**arguments)


def _parameters(encoder: type[Encoder]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(encoder.__init__, eval_str=True).parameters
    return {
        name: parameter
        for name, parameter in list(parameters.items())[1:]
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
