"""HTTP requests to the Materials Project, within its rate limit. No message may quote the key."""

import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
import yaml
from requests.adapters import HTTPAdapter, Retry

from gnnzoo import __version__
from gnnzoo.errors import GnnzooError

DEFAULT_ENDPOINT = "https://api.materialsproject.org"
SECONDS_BETWEEN_REQUESTS = 1 / 20  # The service allows 25 a second.
TIMEOUT_SECONDS = 20.0
BACKOFF_SECONDS = 0.5
_RETRIES = 5
_RETRIED_STATUSES = (429, 502, 503, 504)
_RUN_AGAIN = "Run the same command again to go on from here"
_KEY_LENGTH = 32
_WHERE_TO_GET_ONE = "Copy the key from your Materials Project dashboard into MP_API_KEY"

Document = dict[str, Any]


class TooManyIdsError(GnnzooError):
    """A refusal that a shorter list of ids may avoid."""


class Client:
    """A session with the API, or with the address in MP_API_ENDPOINT. Close it after use."""

    def __init__(self) -> None:
        self._key = find_api_key()
        self._endpoint = (os.environ.get("MP_API_ENDPOINT") or DEFAULT_ENDPOINT).strip().rstrip("/")
        if not self._endpoint.startswith(("https://", "http://")):
            raise GnnzooError("MP_API_ENDPOINT must begin with https:// or http://")
        self.host = urlsplit(self._endpoint).netloc.rpartition("@")[2]
        self._next_request = 0.0
        self._session = requests.Session()
        self._session.headers.update(
            {"x-api-key": self._key, "user-agent": f"gnnzoo/{__version__}"}
        )
        retry = Retry(
            total=_RETRIES,
            status_forcelist=_RETRIED_STATUSES,
            backoff_factor=BACKOFF_SECONDS,
            raise_on_status=False,
        )
        self._session.mount(self._endpoint, HTTPAdapter(max_retries=retry))

    def close(self) -> None:
        """Close the session's connections."""
        self._session.close()

    def database_version(self) -> str:
        """Return the version of the database that the service answers from."""
        version = self._get("/heartbeat", {}).get("db_version")
        if not version:
            raise GnnzooError(f"{self.host} did not give its database version. {_RUN_AGAIN}")
        return str(version)

    def summaries(self, query: Mapping[str, str | int]) -> tuple[list[Document], int]:
        """Return one page of summary documents, and the number that match `query` in all."""
        match self._get("/materials/summary/", {**query, "id_format": "legacy"}):
            case {"data": list(page), "meta": {"total_doc": int(total)}} if all(
                isinstance(document, dict) and isinstance(document.get("material_id"), str)
                for document in page
            ):
                return page, total
        raise self._not_the_api()

    def _get(self, path: str, query: Mapping[str, str | int]) -> Document:
        time.sleep(max(0.0, self._next_request - time.monotonic()))
        self._next_request = time.monotonic() + SECONDS_BETWEEN_REQUESTS
        try:
            # requests would send the key's header on to wherever a redirect points.
            response = self._session.get(
                self._endpoint + path, params=query, timeout=TIMEOUT_SECONDS, allow_redirects=False
            )
        except requests.RequestException as error:
            raise GnnzooError(
                f"no complete answer from {self.host} ({type(error).__name__}). "
                f"Check the connection. {_RUN_AGAIN}"
            ) from None
        if response.status_code != 200:
            raise self._refusal(response)
        try:
            answer = response.json()
        except ValueError:
            raise self._not_the_api() from None
        if not isinstance(answer, dict):
            raise self._not_the_api()
        return answer

    def _not_the_api(self) -> GnnzooError:
        return GnnzooError(
            f"the answer from {self.host} is not that of the Materials Project API. "
            "Check MP_API_ENDPOINT, and whether the network wants you to sign in"
        )

    def _refusal(self, response: requests.Response) -> GnnzooError:
        status = response.status_code
        answered = f"{self.host} answered HTTP {status}"
        if 300 <= status < 400:
            return GnnzooError(
                f"{answered}, a redirect, which is not followed because it would pass on your key. "
                "Set MP_API_ENDPOINT to the service's own address"
            )
        if status in (401, 403):
            return GnnzooError(
                f"{answered}: it does not accept your API key, or blocks this address"
            )
        if status == 404:
            return GnnzooError(f"{answered}: no such page. Check MP_API_ENDPOINT")
        if status == 429:
            return GnnzooError(f"{answered}: too many requests. Wait a while. {_RUN_AGAIN}")
        if status >= 500:
            return GnnzooError(f"{answered}: the service is in trouble. {_RUN_AGAIN}")
        detail = " ".join(response.text.replace(self._key, "<key>").split())[:300]
        kind = TooManyIdsError if status in (414, 422) else GnnzooError
        return kind(f"{answered}: {detail}")


def find_api_key() -> str:
    """Return the user's API key, from the environment or from pymatgen's settings file."""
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
    """Return the first key that is set, and the variable or file that holds it."""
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
