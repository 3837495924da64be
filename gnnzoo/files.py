"""Where gnnzoo keeps files, and how it writes them.

No file is ever seen half-written (`replacing`), and none is replaced unless gnnzoo can tell that it
wrote it (`WriteGuard`). What a file looks like is no proof, so checksums are recorded: for a run's
files in its folder, which can then be moved, and for a single output out of the user's sight.
"""

import errno
import hashlib
import json
import os
import shutil
import signal
import sys
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from gnnzoo.errors import GnnzooError, Stopped, WriteError, option

PathLike = str | os.PathLike[str]
Proof = Callable[[Path], bool]  # whether a file is as gnnzoo wrote it

CHECKSUMS_FILE = ".gnnzoo.sha256"  # in a run's folder: a line for each version of each file
PART_FILES = f".*.{'[0-9a-f]' * 8}.part"  # the pattern of temporary files' names
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_READ_FROM_A_FOLDER = ("model.safetensors", "id_prop.csv")  # inputs, when their folder is named
_ATTRIBUTE = "user.gnnzoo"  # the extended attribute that holds a single output's checksum
_CHOOSE_ANOTHER = "choose another path"  # which any of a command's options may have named
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_CLEAN_UP_SECONDS = 2


class WriteGuard:
    """Decides which files one command may replace: its own unchanged outputs.

    Args:
        overwrite: Also allow replacing a file that gnnzoo did not write, or that was changed.
        inputs: The command's arguments. Those that are paths are never replaced.
    """

    def __init__(self, overwrite: bool = False, inputs: Iterable[Any] = ()) -> None:
        self.overwrite = overwrite
        self.inputs = [os.fspath(x) for x in inputs if isinstance(x, str | os.PathLike)]

    def check(self, path: Path, proof: str | Proof | None = None, reason: str = "") -> None:
        """Raise unless `path` may be written. Commands call this before they start their work.

        Args:
            path: The output.
            proof: How to recognise gnnzoo's own file: the kind of output that was given to
                `replacing`, such as "predict", or a function of the path. Without one, any file
                at `path` is someone else's.
            reason: Why the file is kept, for the message, where the caller knows more.
        """
        target = Path(os.path.realpath(path))
        if os.path.lexists(target) or os.access(path, os.F_OK):  # /dev/stdout may lead to a pipe
            if not target.is_file():
                raise GnnzooError(f"{path} is not a file; {_CHOOSE_ANOTHER}")
            if self._is_input(target):
                raise GnnzooError(
                    f"{path} is an input, and would be overwritten; {_CHOOSE_ANOTHER}"
                )
            # An empty file, as `mktemp` makes, holds nothing to lose.
            if not (self.overwrite or target.stat().st_size == 0 or _is_own_file(path, proof)):
                reason = reason or "is not this command's own unchanged output"
                raise GnnzooError(
                    f"{path} {reason}, and would be overwritten; "
                    f"{_CHOOSE_ANOTHER}, or pass {option('overwrite')}"
                )
        folder = next(parent for parent in target.parents if os.path.lexists(parent))
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise WriteError(
                f"cannot write {path}: {folder} is not a folder that can be written to"
            )

    @contextmanager
    def replacing(self, path: Path, proof: str | Proof) -> Iterator[Path]:
        """Write as the function `replacing` does, so that `check` later accepts this `proof`."""
        with replacing(path) as temporary:
            yield temporary
            self.check(path, proof)  # a file may have been saved there during the work
            if isinstance(proof, str):
                _record_output(temporary, proof)

    def _is_input(self, file: Path) -> bool:
        for name in self.inputs:
            without_frames = name.rpartition("@")[0]
            for read in (name, without_frames, *(Path(name, x) for x in _READ_FROM_A_FOLDER)):
                with suppress(OSError, ValueError):  # most are not there, or are no path at all
                    if file.samefile(read):
                        return True
        return False


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` if the block succeeds.

    A symbolic link is written through. A failure to write raises a WriteError that names `path`.
    """
    if path.match(PART_FILES):  # an outer block will put it in its place
        yield path
        return
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{target.name[:50]}.{uuid.uuid4().hex[:8]}.part")
    with stopping_cleanly():
        try:
            with naming_write_errors(path):
                target.parent.mkdir(parents=True, exist_ok=True)
                temporary.touch()
            with naming_write_errors(path, NO_ROOM):  # other errors there may come from reading
                yield temporary
            with naming_write_errors(path):
                with temporary.open("rb+") as written:
                    os.fsync(written.fileno())
                if (path.parent / CHECKSUMS_FILE).is_file():
                    record_checksum(path, temporary)
                with suppress(OSError):
                    shutil.copymode(target, temporary)
                temporary.replace(target)
        finally:
            with suppress(OSError):
                temporary.unlink()


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` as UTF-8. The file appears only once it is whole."""
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, document: Any) -> None:
    """Write `document` to `path` as indented JSON. The file appears only once it is whole."""
    write_text(path, json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    """Return the value in a JSON file, or raise a GnnzooError that names a malformed one."""
    try:
        return json.loads(path.read_bytes())
    except RecursionError:
        raise GnnzooError(f"{path}: nested too deeply to be read") from None
    except ValueError as error:
        raise GnnzooError(f"{path}: not valid JSON ({error})") from None


def file_sha256(path: Path) -> str:
    """Return the SHA-256 of a file's content, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder(name: str) -> Path:
    """Return the folder `name` in the cache, which GNNZOO_CACHE moves. It may not exist yet."""
    return Path(os.environ.get("GNNZOO_CACHE") or user_cache_path("gnnzoo")).expanduser() / name


def record_checksum(path: Path, content: Path | None = None) -> None:
    """Add `path` to its folder's checksums; `content` is the file that is about to become it."""
    with naming_write_errors(path), (path.parent / CHECKSUMS_FILE).open("ab") as checksums:
        checksums.write(_checksum_line(path, content or path))


def has_recorded_checksum(path: Path) -> bool:
    """Return whether a file in a run's folder is as gnnzoo wrote it. It serves as a `Proof`."""
    return _checksum_line(path, path) in (path.parent / CHECKSUMS_FILE).read_bytes()


@contextmanager
def naming_write_errors(path: Path, codes: Collection[int] | None = None) -> Iterator[None]:
    """Turn an OSError, or one with an errno among `codes`, into a WriteError that names `path`."""
    try:
        yield
    except OSError as error:
        if isinstance(error, WriteError) or (codes is not None and error.errno not in codes):
            raise
        raise WriteError(f"cannot write {path}: {error.strerror or error}") from None


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise `Stopped` within, so that temporary files are removed.

    A signal that the program handles itself, or that `nohup` ignores, is left as it is.
    """
    owner, quiet_until = os.getpid(), 0.0

    def stop(number: int, _: Any) -> None:
        nonlocal quiet_until
        if os.getpid() != owner:  # a forked worker, whose pool would catch the exception
            os._exit(128 + number)
        if time.monotonic() >= quiet_until:  # `timeout` and a closing terminal each signal twice
            quiet_until = time.monotonic() + _CLEAN_UP_SECONDS
            raise Stopped(128 + number)

    in_main_thread = threading.current_thread() is threading.main_thread()
    taken = [n for n in _STOP_SIGNALS if in_main_thread and signal.getsignal(n) == signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, stop)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _checksum_line(path: Path, content: Path) -> bytes:
    return os.fsencode(f"{file_sha256(content)}  {path.name}\n")


def _is_own_file(path: Path, proof: str | Proof | None) -> bool:
    if proof is None or not os.access(path, os.R_OK | os.W_OK):  # read-only means "keep this"
        return False
    return _is_recorded_output(path, proof) if isinstance(proof, str) else proof(path)


def _output_hash(path: Path, kind: str) -> str:
    return hashlib.sha256(f"{kind} {file_sha256(path)}".encode()).hexdigest()


def _record_output(path: Path, kind: str) -> None:
    """Record a checksum in an extended attribute of the file, or failing that, in the cache."""
    checksum = _output_hash(path, kind)
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(path, _ATTRIBUTE, checksum.encode())
            return
    with suppress(OSError):  # without a record, replacing the file takes --overwrite
        cache_folder("written").mkdir(parents=True, exist_ok=True)
        (cache_folder("written") / checksum).touch()


def _is_recorded_output(path: Path, kind: str) -> bool:
    checksum = _output_hash(path, kind)
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(path, _ATTRIBUTE) == checksum.encode()
    return os.path.lexists(cache_folder("written") / checksum)
