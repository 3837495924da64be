"""Settings as text: YAML files and `key=value` pairs, as a flat dict of dotted keys."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from gnnzoo.errors import GnnzooError

MAX_DEPTH = 50  # levels of nesting
MAX_REPEATED = 100_000  # values and characters that aliases may add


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
        for key, count in Counter(str(key.value) for key, _ in node.value).items():
            if count > 1:
                raise yaml.YAMLError(f"the key {key!r} stands twice")
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """Quotes text that either version of YAML would take for something else."""

    yaml_implicit_resolvers = {
        **yaml.SafeDumper.yaml_implicit_resolvers,
        **_Scalars.yaml_implicit_resolvers,
    }


def _load(text: str | bytes) -> Any:
    """Return the document in `text`. Raise YAMLError, also for one too deep or large to build."""
    _check_size(yaml.parse(text, _Loader))
    try:
        return yaml.load(text, _Loader)
    except (ValueError, LookupError, AttributeError, TypeError) as error:  # such as `!!int x`
        raise yaml.YAMLError(f"a value does not fit its type ({error})") from None


def _check_size(events: Iterable[yaml.Event]) -> None:
    """Refuse a document that would be too deep or too large with its aliases written out."""
    anchored: dict[str | None, tuple[float, float]] = {}  # the size and depth of each
    unclosed: list[list[Any]] = [[None, 0, 0]]  # the anchor, size and depth so far of each
    repeated = 0.0
    for event in events:
        size, depth = 0.0, 0.0
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append([event.anchor, 1, 0])
            anchored[event.anchor] = math.inf, math.inf  # for an alias inside its own anchor
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size, inner = unclosed.pop()
            anchored[anchor] = size, depth = size, inner + 1
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = size, depth = 1 + len(event.value), 0
        elif isinstance(event, yaml.AliasEvent):
            size, depth = anchored.get(event.anchor, (0, 0))
            repeated += size
        unclosed[-1][1:] = unclosed[-1][1] + size, max(unclosed[-1][2], depth)
        if len(unclosed) - 1 + depth > MAX_DEPTH:
            raise yaml.YAMLError(f"it is nested more than {MAX_DEPTH} levels deep")
        if repeated > MAX_REPEATED:
            raise yaml.YAMLError(f"its aliases repeat more than {MAX_REPEATED:,} characters")


def read_config_file(path: Path) -> dict[str, Any]:
    """Return the settings of a YAML file, by dotted key."""
    try:
        document = _load(path.read_bytes())
    except OSError as error:
        raise GnnzooError(f"{path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise GnnzooError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(document, dict | None):
        raise GnnzooError(f"{path}: expected sections such as 'model:' and 'train:'")
    return flatten(document or {})


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Return the settings of texts such as `train.epochs=10`. Values are read as YAML."""
    settings = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise GnnzooError(f"expected key=value, as in train.epochs=10, not {assignment!r}")
        try:
            value = text if key.endswith(".unit") else _load(text)
        except yaml.YAMLError:
            raise GnnzooError(f"cannot read the value of {assignment[:200]!r}") from None
        settings[key.strip()] = value
    return settings


def format_assignments(settings: Mapping[str, Any]) -> str:
    """Return dotted settings as `key=value, key=value`, each as `parse_assignments` takes it."""
    return ", ".join(
        f"{key}={value if isinstance(value, str) else json.dumps(value)}"
        for key, value in settings.items()
    )


def to_yaml(document: Mapping[str, Any]) -> str:
    """Return nested settings as YAML that `read_config_file` reads back unchanged."""
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def flatten(document: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested sections as dotted keys. An encoder's argument stays whole, even a dict."""
    flat: dict[str, Any] = {}
    for name, value in document.items():
        key = f"{prefix}{name}"
        if prefix in ("targets.", "inputs.") and not value:
            flat[f"{key}.unit"] = None  # a column with nothing said about it is still named
        elif isinstance(value, Mapping) and not key.startswith("model."):
            flat.update(flatten(value, f"{key}."))
        elif value is not None or "." in key:  # a section may be left empty
            flat[key] = value
    return flat
