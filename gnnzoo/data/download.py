"""Published data files, such as matminer's: verified by their hash, then put into the cache."""

import logging
import os
from collections.abc import Iterator, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gnnzoo.errors import GnnzooError, WriteError
from gnnzoo.files import cache_folder, file_sha256, read_json
from gnnzoo.progress import log, progress_bar

TIMEOUT = 30  # seconds without an answer


def matminer_folder() -> Path | None:
    """matminer's `datasets` folder, found without the seconds that importing it takes."""
    package = find_spec("matminer")
    return Path(package.origin).parent / "datasets" if package and package.origin else None


def fetch_file(name: str, url: str, sha256: str) -> Path:
    """The cached file, or matminer's copy of it, or a download; whichever has the right hash."""
    destination = cache_folder("data") / name
    for path in (folder / name for folder in _matminer_caches()):
        if path.is_file() and file_sha256(path) == sha256:
            return path
    if mirror := os.environ.get("GNNZOO_DATA_URL"):
        url = f"{mirror.rstrip('/')}/{name}"
    return download(url, sha256, destination)


def download(
    url: str, sha256: str, destination: Path, headers: Mapping[str, str] | None = None
) -> Path:
    """`destination`, once it holds the file with this hash."""
    if destination.is_file() and file_sha256(destination) == sha256:
        return destination

    import pooch  # slow to import, and seldom needed
    import requests

    pooch.get_logger().setLevel(logging.WARNING)
    log.info("Downloading %s", url)
    try:
        place, fetch = (destination.name, destination.parent), partial(_download, headers)
        pooch.retrieve(url, f"sha256:{sha256}", *place, downloader=fetch)
    except ValueError:
        cause = "what came has the wrong sha256 (cut short, or an error page), and was discarded"
    except requests.RequestException as error:
        status = getattr(error.response, "status_code", None)
        cause = f"the server answered {status}" if status else type(error).__name__
    except OSError as error:
        raise WriteError(
            f"cannot write {destination}: {error.strerror or 'Permission denied'}; "
            "set GNNZOO_CACHE to a folder that can be written to, and has room"
        ) from None
    else:
        return destination
    raise GnnzooError(
        f"could not download {url}: {cause}. Try again, or fetch it elsewhere and save it as "
        f"{destination}"
    )


def _download(headers: Mapping[str, str] | None, url: str, path: str, _: Any) -> None:
    import requests

    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        response.raise_for_status()
        size = int(response.headers.get("Content-Length", 0)) or None
        with Path(path).open("wb") as file, progress_bar("Downloading", size) as advance:
            for chunk in response.iter_content(1 << 16):
                advance(file.write(chunk))


def _matminer_caches() -> Iterator[Path]:
    if folder := os.environ.get("MATMINER_DATA"):
        yield Path(folder).expanduser()
    if package := matminer_folder():
        yield package


def matminer_sets() -> dict[str, Any]:
    folder = matminer_folder()
    return read_json(folder / "dataset_metadata.json") if folder else {}


def matminer_file(name: str) -> Path:
    description = matminer_sets()[name]
    if not any("structure" in column for column in description["columns"]):
        raise GnnzooError(f"matminer's {name} has no structures")
    return fetch_file(f"{name}.{description['file_type']}", description["url"], description["hash"])
