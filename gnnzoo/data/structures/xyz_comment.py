"""The `key=value` pairs on the second line of an extended XYZ frame."""

import json
import re
from typing import Any

import numpy as np

from gnnzoo.data.structures.text_numbers import to_float

BOOLEANS = {"t": True, "true": True, "f": False, "false": False}

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_VALUE = rf"{_QUOTED}|'[^']*'|\{{[^{{}}]*\}}|\[(?:[^\[\]]|\[[^\[\]]*\])*\]|\S*"
# Spaces may follow the sign only if they precede it: `a= b=1` has an empty value.
_PAIR = re.compile(rf"({_QUOTED}|[^\s=]+)(?:(?:\s+=\s*|=(?:\s+(?=[^\s=]+(?:\s|$)))?)({_VALUE}))?")
# Without leading zeros, and without NaN, which is also a formula.
_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eEdD][+-]?\d+)?|nan|-?inf")
_INTEGER = re.compile(r"[+-]?\d{1,18}")
_NAMING_KEY = re.compile(r"(?:.*[_-])?(?:id|name|formula)", re.I)


def parse_comment(line: str) -> dict[str, Any]:
    """Values by key. Free text gives none; Lattice, Properties and pbc come in lower case."""
    info: dict[str, Any] = {}
    for pair in _PAIR.finditer(line):
        if pair[2] is not None:
            key, text = _unquoted(pair[1]), _unquoted(pair[2])
            key = key.lower() if key.lower() in ("lattice", "properties", "pbc") else key
            info[key] = text if _NAMING_KEY.fullmatch(key) else _value(text)
    return info


def _unquoted(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        return re.sub(r"\\(.)", r"\1", text[1:-1])
    return text


def _value(text: str) -> Any:
    if text.startswith("_JSON "):
        value = json.loads(text.removeprefix("_JSON "))
        try:
            return np.array(value, dtype=np.float64) if isinstance(value, list) else value
        except (TypeError, ValueError):
            return value
    # A bare 1,5 may be a decimal comma, so only a comma among spaces or brackets separates.
    words = re.findall(r"[^\s,\[\]{}]+", text) if re.search(r"[\s\[{]", text) else [text]
    if "," in text and not re.search(r",\s|[\[{]", text):
        return text
    values: list[Any]
    if words and all(_NUMBER.fullmatch(word) for word in words):
        whole = all(_INTEGER.fullmatch(word) for word in words)
        values = [int(word) if whole else to_float(word) for word in words]
    elif words and all(word.lower() in BOOLEANS for word in words):
        values = [BOOLEANS[word.lower()] for word in words]
    else:
        return text
    return values[0] if len(values) == 1 else np.array(values)
