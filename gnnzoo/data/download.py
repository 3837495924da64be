"""Published files, such as matminer's data sets: verified by their hash, then kept in the cache."""

import logging
import os
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gnnzoo.errors import GnnzooError, WriteError
from gnnzoo.files import cache_folder, file_sha256, read_json
from gnnzoo.progress import log, progress_bar

TIMEOUT = 30  # seconds without an answer


class TransferError(Exception):
    """A request that failed, made from the error of whichever HTTP library sent it."""

    def __init__(self, error: BaseException) -> None:
        self.status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"the server answered {self.status}" if self.status else type(error).__name__
        super().__init__(cause)


def download(
    url: str, sha256: str, destination: Path, transfer: Callable[[Path], None] | None = None
) -> Path:
    """Return `destination`, after downloading it unless it holds the file with this hash.

    Args:
        url: The file's address.
        sha256: The hash that it must have. A file with another is discarded.
        destination: Its place in the cache.
        transfer: A function that saves the file under a given path, in place of a plain GET.
    """
    if destination.is_file() and file_sha256(destination) == sha256:
        return destination

    import pooch  # slow to import, and seldom needed

    save = transfer or partial(_get, url)
    pooch.get_logger().setLevel(logging.WARNING)
    log.info("Downloading %s", url)
    try:
        pooch.retrieve(
            url,
            f"sha256:{sha256}",
            destination.name,
            destination.parent,
            downloader=lambda _url, path, _pooch: save(Path(path)),
        )
    except TransferError as error:
        cause = str(error)
    except ValueError:
        cause = "what came has the wrong sha256 (cut short, or an error page), and was discarded"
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


def fetch_file(name: str, url: str, sha256: str) -> Path:
    """Return a data file with this hash: matminer's copy, the cached one, or a new download.

    GNNZOO_DATA_URL names a mirror, which is then asked for `name` in place of `url`.
    """
    destination = cache_folder("data") / name
    for path in (folder / name for folder in _matminer_caches()):
        if path.is_file() and file_sha256(path) == sha256:
            return path
    if mirror := os.environ.get("GNNZOO_DATA_URL"):
        url = f"{mirror.rstrip('/')}/{name}"
    return download(url, sha256, destination)


def matminer_sets() -> dict[str, Any]:
    """Return matminer's description of each of its data sets, by name."""
    folder = _matminer_folder()
    return read_json(folder / "dataset_metadata.json") if folder else {}


def matminer_file(name: str) -> Path:
    """Return the file of one of matminer's data sets, which is downloaded if need be."""
    description = matminer_sets()[name]
    if not any("structure" in column for column in description["columns"]):
        raise GnnzooError(f"matminer's {name} has no structures")
    return fetch_file(f"{name}.{description['file_type']}", description["url"], description["hash"])


def _get(url: str, path: Path) -> None:
    import requests

    try:
        with requests.get(url, stream=True, timeout=TIMEOUT) as response:
            response.raise_for_status()
            size = int(response.headers.get("Content-Length", 0)) or None
            with path.open("wb") as file, progress_bar("Downloading", size) as advance:
                for chunk in response.iter_content(1 << 16):
                    advance(file.write(chunk))
    except requests.RequestException as error:
        raise TransferError(error) from None


def _matminer_caches() -> Iterator[Path]:
    if folder := os.environ.get("MATMINER_DATA"):
        yield Path(folder).expanduser()
    if package := _matminer_folder():
        yield package


def _matminer_folder() -> Path | None:
    """Return matminer's `datasets` folder, without the seconds that importing it takes."""
    package = find_spec("matminer")
    return Path(package.origin).parent / "datasets" if package and package.origin else None
