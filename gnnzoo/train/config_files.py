"""Settings as text: YAML files and `key=value` pairs, as a flat dict of dotted keys."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from gnnzoo.errors import GnnzooError


class _Scalars(yaml.resolver.BaseResolver):
    """YAML 1.2's plain values. PyYAML's own would make `1e-3` text and the element `No` false."""


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|None|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9]\d*)",
    "float": r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?",
}.items():
    _Scalars.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = _Scalars.yaml_implicit_resolvers

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for key in keys:
            if keys.count(key) > 1:
                raise yaml.YAMLError(f"the key {key!r} stands twice")
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """Quotes text that either version of YAML would take for something else."""

    yaml_implicit_resolvers = {
        **yaml.SafeDumper.yaml_implicit_resolvers,
        **_Scalars.yaml_implicit_resolvers,
    }


def read_config_file(path: Path) -> dict[str, Any]:
    try:
        document = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise GnnzooError(f"{path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise GnnzooError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(document, dict | None):
        raise GnnzooError(f"{path}: expected sections such as 'model:' and 'train:'")
    return flatten(document or {})


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    settings = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise GnnzooError(f"expected key=value, as in train.epochs=10, not {assignment!r}")
        try:
            value = text if key.endswith(".unit") else yaml.load(text, _Loader)
        except yaml.YAMLError:
            raise GnnzooError(f"cannot read the value of {assignment!r}") from None
        settings[key.strip()] = value
    return settings


def to_yaml(document: Mapping[str, Any]) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def flatten(document: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested sections as dotted keys. An encoder's argument stays whole, even if it is a dict."""
    flat: dict[str, Any] = {}
    for name, value in document.items():
        key = f"{prefix}{name}"
        if prefix == "targets." and not value:
            flat[f"{key}.unit"] = None  # a target with nothing said about it is still named
        elif isinstance(value, Mapping) and not key.startswith("model."):
            flat.update(flatten(value, f"{key}."))
        elif value is not None or "." in key:  # a section may be left empty
            flat[key] = value
    return flat
