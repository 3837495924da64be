"""From what a user calls a model to its file: a path, a pretrained name, or an address.

huggingface_hub is imported only for an `hf:` address.
"""

import hashlib
import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from gnnzoo.data.download import TIMEOUT, TransferError, download
from gnnzoo.errors import GnnzooError, unknown
from gnnzoo.files import NO_ROOM, PathLike, cache_folder, write_text
from gnnzoo.progress import log

PRETRAINED = Path(__file__).parent / "pretrained"
MODEL_FILE = "model.safetensors"  # of a run
_HUB_NAME = re.compile(r"hf:([\w.-]+/[\w.-]+)(?:/([^@]+))?(?:@(.+))?")
_SHA256 = re.compile(r"[0-9a-f]{64}")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_HOW_TO_LOG_IN = "run `hf auth login`, or set HF_TOKEN"
_GATED = (
    "the repository is gated: accept its terms on its page at the hub, and then " + _HOW_TO_LOG_IN
)


class _HubFile(NamedTuple):
    """A file on the Hugging Face hub, under the names of huggingface_hub's arguments."""

    repo_id: str
    filename: str
    revision: str | None
    endpoint: str | None


def pretrained() -> list[str]:
    """List the models that come with gnnzoo.

    Returns:
        Their names, in alphabetical order. `load` and every command take one in place of a file.
    """
    return sorted(path.stem for path in PRETRAINED.glob("*.safetensors"))


def is_address(model: PathLike) -> bool:
    """Return whether `model` is to be downloaded: an `hf:` name or a web address."""
    return isinstance(model, str) and model.startswith(("hf:", "https://", "http://"))


def find_model_file(model: PathLike) -> Path:
    """Return the file of a model, which is downloaded if need be.

    A file or a run's folder wins over a pretrained model of the same name.
    """
    if is_address(model):
        return _downloaded(str(model))
    name, path = os.fspath(model), Path(model)
    file = path / MODEL_FILE if path.is_dir() else path
    if file.exists():
        if name in pretrained():
            log.warning("Using %s, and not the pretrained model of that name", file.resolve())
        return file
    if name in pretrained():
        return PRETRAINED / f"{name}.safetensors"
    if re.fullmatch(r"[\w-]+", name) and not path.is_dir():
        raise GnnzooError(f"no such model file; {unknown('pretrained model', name, pretrained())}")
    return file


def _downloaded(name: str) -> Path:
    """Return the cached file of an address. Files are kept by hash, wherever they came from."""
    address, pinned, sha256 = name.partition("#")
    sha256 = sha256.lower().removeprefix("sha256=")
    if (pinned or not address.startswith("hf:")) and not _SHA256.fullmatch(sha256):
        raise GnnzooError(
            f"{name}: an address must end in #sha256= and the file's 64-digit hash, so that what "
            "comes can be verified"
        )
    transfer = None
    if address.startswith("hf:"):
        if not (match := _HUB_NAME.fullmatch(address)):
            raise GnnzooError(f"{name}: expected hf:owner/repo, then perhaps /file and @revision")
        # huggingface_hub reads HF_ENDPOINT only as it is imported, which may have been earlier.
        endpoint = os.environ.get("HF_ENDPOINT", "").rstrip("/") or None
        file = _HubFile(match[1], match[2] or MODEL_FILE, match[3], endpoint)
        address, transfer = _hub_url(name, file), partial(_download_from_hub, file)
        sha256 = sha256 or _hash_on_hub(name, address, file.revision)
    return download(address, sha256, cache_folder("models") / f"{sha256}.safetensors", transfer)


def _hub_url(name: str, file: _HubFile) -> str:
    from huggingface_hub import hf_hub_url

    try:
        return hf_hub_url(**file._asdict())
    except ValueError as error:
        raise GnnzooError(f"{name}: {error}") from None


def _hash_on_hub(name: str, url: str, revision: str | None) -> str:
    """Return the hash that the hub gives for a file; if it cannot be reached, the last it gave."""
    from huggingface_hub import get_hf_file_metadata
    from huggingface_hub.errors import OfflineModeIsEnabled

    last_hash = cache_folder("models") / f"{hashlib.sha256(url.encode()).hexdigest()}.txt"
    if _COMMIT.fullmatch(revision or "") and last_hash.exists():  # a commit never changes
        return last_hash.read_text()
    try:
        sha256 = get_hf_file_metadata(url, timeout=TIMEOUT).etag or ""
    except Exception as error:  # the library lets its HTTP client's errors through
        if _is_gated(error):
            raise GnnzooError(f"{name}: {_GATED}") from None
        failure = TransferError(error)
        if failure.status in (401, 403, 404):
            raise GnnzooError(
                f"{name}: the hub answered {failure.status}: there is no such repository, "
                f"revision or file; if it is private, {_HOW_TO_LOG_IN}"
            ) from None
        if not last_hash.exists():
            cause = "HF_HUB_OFFLINE is set" if isinstance(error, OfflineModeIsEnabled) else failure
            raise GnnzooError(f"{name}: cannot reach the hub ({cause})") from None
        log.warning("The hub cannot be reached, so %s is the copy that was last fetched", name)
        return last_hash.read_text()
    if not _SHA256.fullmatch(sha256):
        raise GnnzooError(f"{name}: the hub gives no sha256 for it; add #sha256=HASH to the name")
    with suppress(OSError):  # a read-only cache may hold the model already
        write_text(last_hash, sha256)
    return sha256


def _download_from_hub(file: _HubFile, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    # Not into the library's own cache, which verifies no hash and falls back without a word.
    with TemporaryDirectory(dir=path.parent) as folder:
        try:
            saved = hf_hub_download(**file._asdict(), local_dir=folder)
        except Exception as error:
            if getattr(error, "errno", None) in NO_ROOM:
                raise
            failure = TransferError(error.__cause__ or error)  # it wraps the hub's answer
            if _is_gated(error):
                failure.args = (_GATED,)
            raise failure from None
        Path(saved).replace(path)


def _is_gated(error: Exception) -> bool:
    from huggingface_hub.errors import GatedRepoError

    return any(isinstance(each, GatedRepoError) for each in (error, error.__cause__))
