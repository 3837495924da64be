"""From what a user calls a model to its file: a path, a pretrained name, or an address."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from gnnzoo.data.download import TIMEOUT, download
from gnnzoo.errors import GnnzooError, unknown
from gnnzoo.files import PathLike, cache_folder, write_text
from gnnzoo.progress import log

PRETRAINED = Path(__file__).parent / "pretrained"
MODEL_FILE = "model.safetensors"  # of a run
HUB = "https://huggingface.co"
_HUB_NAME = re.compile(r"hf:([\w.-]+/[\w.-]+)(?:/([^@]+))?(?:@(.+))?")
_SHA256 = re.compile(r"[0-9a-f]{64}")


def pretrained() -> list[str]:
    """The names of the models that come with gnnzoo."""
    return sorted(path.stem for path in PRETRAINED.glob("*.safetensors"))


def is_address(model: PathLike) -> bool:
    return isinstance(model, str) and model.startswith(("hf:", "https://", "http://"))


def locate(model: PathLike) -> Path:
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
    address, pinned, sha256 = name.partition("#")
    sha256 = sha256.lower().removeprefix("sha256=")
    if (pinned or not address.startswith("hf:")) and not _SHA256.fullmatch(sha256):
        raise GnnzooError(
            f"{name}: an address must end in #sha256= and the file's 64-digit hash, so that what "
            "comes can be verified"
        )
    headers = {}
    if address.startswith("hf:"):
        if not (match := _HUB_NAME.fullmatch(address)):
            raise GnnzooError(f"{name}: expected hf:owner/repo, then perhaps /file and @revision")
        hub, revision = os.environ.get("HF_ENDPOINT", HUB), quote(match[3] or "main", safe="")
        address = f"{hub.rstrip('/')}/{match[1]}/resolve/{revision}/{quote(match[2] or MODEL_FILE)}"
        if token := os.environ.get("HF_TOKEN", "").strip():
            headers["Authorization"] = f"Bearer {token}"
        sha256 = sha256 or _hash_on_hub(name, address, headers)
    return download(address, sha256, cache_folder("models") / f"{sha256}.safetensors", headers)


def _hash_on_hub(name: str, address: str, headers: dict[str, str]) -> str:
    """What the hub says that the file's hash is; if it cannot be reached, what it last said."""
    import requests

    memo = cache_folder("models") / f"{hashlib.sha256(address.encode()).hexdigest()}.txt"
    try:
        answer = requests.head(address, headers=headers, timeout=TIMEOUT, allow_redirects=True)
        if answer.status_code in (401, 403, 404):
            raise GnnzooError(
                f"{name}: the hub answered {answer.status_code}: there is no such repository or "
                "file, or it is private and needs HF_TOKEN"
            )
        answer.raise_for_status()
    except requests.RequestException as error:
        if not memo.exists():
            raise GnnzooError(f"{name}: cannot reach the hub ({type(error).__name__})") from None
        log.warning("The hub cannot be reached, so %s is the copy that was last fetched", name)
        return memo.read_text()
    for step in (*answer.history, answer):
        if sha256 := _SHA256.search(step.headers.get("X-Linked-Etag", "")):
            with suppress(OSError):  # a read-only cache may hold the model already
                write_text(memo, sha256[0])
            return sha256[0]
    raise GnnzooError(f"{name}: the hub gives no sha256 for it; add #sha256=HASH to the name")
