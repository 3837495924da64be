"""An encoder's keyword arguments as its config schema."""

import inspect
from collections.abc import Mapping
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, create_model

from gnnzoo.errors import GnnzooError
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Encoder
from gnnzoo.models.registry import TREES, get_architecture
from gnnzoo.models.trial import describe_error
from gnnzoo.settings import Settings

FROM_THE_GRAPH = ("cutoff", "angles", "harmonics")


def resolve_arguments(architecture: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `model.*` settings as JSON values, checked and with their defaults filled in."""
    return _validated(architecture, values).model_dump(mode="json")


def build_encoder(architecture: str, arguments: Mapping[str, Any], graph: GraphSpec) -> Encoder:
    """Return a new encoder with these `model.*` settings, if it can read graphs of this spec."""
    encoder = get_architecture(architecture)
    keywords = dict(_validated(architecture, arguments))
    if architecture != TREES and graph.composition != encoder.default_graph.composition:
        wanted = str(encoder.default_graph.composition).lower()
        raise GnnzooError(f"{architecture} needs graph.composition={wanted}")
    if graph.fold and not encoder.foldable:
        raise GnnzooError(f"graph.fold=true, but {architecture} does not declare itself foldable")
    for name in ("vectors", "triplets", "soft", "bonds"):
        if getattr(encoder.default_graph, name) and not getattr(graph, name):
            raise GnnzooError(f"{architecture} needs graph.{name}=true")
    if missing := [name for name in encoder.default_graph.fields if name not in graph.fields]:
        raise GnnzooError(f"{architecture} needs {missing[0]!r} among graph.fields")
    for name in _parameters(encoder).keys() & FROM_THE_GRAPH:
        if getattr(graph, name) is None:
            raise GnnzooError(f"{architecture} needs a graph.{name}")
        keywords[name] = getattr(graph, name)
    try:
        return encoder(**keywords)
    except GnnzooError:
        raise
    except Exception as error:
        raise GnnzooError(f"cannot build {architecture}: {describe_error(error)}") from error


def _validated(architecture: str, values: Mapping[str, Any]) -> Settings:
    if name := next((key for key in FROM_THE_GRAPH if key in values), None):
        raise GnnzooError(f"unknown key 'model.{name}'; did you mean 'graph.{name}'?")
    parameters = _parameters(get_architecture(architecture))
    if "name" in parameters:
        raise GnnzooError(f"{architecture}: no argument can be called 'name', which is taken")
    fields: dict[str, Any] = {
        name: field
        for name, parameter in parameters.items()
        if name not in FROM_THE_GRAPH and (field := _field(parameter))
    }
    return create_model(architecture, __base__=Settings, **fields).parse(values, "model")


def _field(parameter: inspect.Parameter) -> tuple[Any, Any] | None:
    """Return an argument's type and default, or None if JSON cannot hold it, as with a function."""
    kind, default = parameter.annotation, parameter.default
    if kind is parameter.empty or isinstance(kind, str):
        by_default = {bool: bool, int: int | float, float: float, str: str, tuple: tuple}
        kind = by_default.get(type(default), Any)
    try:
        if default is parameter.empty:
            TypeAdapter(kind)
            return kind, ...
        TypeAdapter(kind).dump_json(default, warnings=False)
    except (PydanticUserError, ValueError):
        return None
    return (kind | None if default is None else kind), default


def _parameters(encoder: type[Encoder]) -> dict[str, inspect.Parameter]:
    """Return an encoder's arguments, and those of its base class if it passes `**kwargs` on."""
    found: dict[str, inspect.Parameter] = {}
    for base in encoder.__mro__[: encoder.__mro__.index(Encoder)]:
        if (init := vars(base).get("__init__")) is None:
            continue
        try:
            signature = inspect.signature(init, eval_str=True)
        except NameError:  # an annotation that is imported for type checkers alone
            signature = inspect.signature(init)
        _, *parameters = signature.parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        found |= {p.name: p for p in named if p.name not in found}
        if not any(p.kind == p.VAR_KEYWORD for p in parameters):
            break
    return found
