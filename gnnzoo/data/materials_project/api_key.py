"""Finds the user's API key. No message here may quote it."""

import os
import re
from pathlib import Path

import yaml

from gnnzoo.errors import GnnzooError

_KEY_LENGTH = 32
_WHERE_TO_GET_ONE = "Copy the key from your Materials Project dashboard into MP_API_KEY"


def find_api_key() -> str:
    key, origin = _configured_key()
    if len(key) < _KEY_LENGTH:
        raise GnnzooError(
            f"the key in {origin} has {len(key)} characters, not {_KEY_LENGTH}, so it is cut short "
            f"or belongs to the retired API. {_WHERE_TO_GET_ONE}"
        )
    # requests would quote a malformed header in its own error.
    if not re.fullmatch(rf"[!-~]{{{_KEY_LENGTH}}}", key):
        raise GnnzooError(
            f"the key in {origin} is not {_KEY_LENGTH} plain characters. {_WHERE_TO_GET_ONE}"
        )
    return key


def _configured_key() -> tuple[str, str]:
    for variable in ("MP_API_KEY", "PMG_MAPI_KEY"):
        if key := os.environ.get(variable, "").strip():
            return key, variable
    # pymatgen's own order. Importing it for this would take seconds.
    preferred = os.environ.get("PMG_CONFIG_FILE") or Path.home() / ".config" / ".pmgrc.yaml"
    for path in (Path(preferred), Path.home() / ".pmgrc.yaml"):
        if path.is_file() and (key := _key_in_file(path)):
            return key, str(path)
    raise GnnzooError(f"no Materials Project API key was found. {_WHERE_TO_GET_ONE}")


def _key_in_file(path: Path) -> str:
    try:
        # BaseLoader builds only strings, so a key that looks like a number stays as written.
        settings = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except (OSError, yaml.YAMLError, RecursionError):
        # A YAML error quotes the line, which may hold the key.
        raise GnnzooError(f"{path} cannot be read as YAML. Repair it, or set MP_API_KEY") from None
    key = settings.get("PMG_MAPI_KEY") if isinstance(settings, dict) else None
    return key.strip() if isinstance(key, str) else ""
