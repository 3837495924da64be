"""HTTP requests to the Materials Project, within its rate limit and with plain errors."""

import os
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter, Retry

from gnnzoo import __version__
from gnnzoo.data.materials_project.api_key import find_api_key
from gnnzoo.errors import GnnzooError

DEFAULT_ENDPOINT = "https://api.materialsproject.org"
SECONDS_BETWEEN_REQUESTS = 1 / 20  # The service allows 25 a second.
TIMEOUT_SECONDS = 20.0
BACKOFF_SECONDS = 0.5
_RETRIES = 5
_PASSING_FAULTS = (429, 502, 503, 504)
_RUN_AGAIN = "Run the same command again to go on from here"

Document = dict[str, Any]


class TooManyIdsError(GnnzooError):
    """A refusal that a shorter list of ids may avoid."""


class Client:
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
            status_forcelist=_PASSING_FAULTS,
            backoff_factor=BACKOFF_SECONDS,
            raise_on_status=False,
        )
        self._session.mount(self._endpoint, HTTPAdapter(max_retries=retry))

    def close(self) -> None:
        self._session.close()

    def database_version(self) -> str:
        version = self._get("/heartbeat", {}).get("db_version")
        if not version:
            raise GnnzooError(f"{self.host} did not give its database version. {_RUN_AGAIN}")
        return str(version)

    def summaries(self, query: Mapping[str, str | int]) -> tuple[list[Document], int]:
        """One page of documents, and the number that match in all."""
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
