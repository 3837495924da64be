"""Write the report: one HTML file that needs no network and no script."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from gnnzoo import __version__
from gnnzoo.files import PathLike, WriteGuard
from gnnzoo.report.comparison import comparison_sections
from gnnzoo.report.folders import read_runs
from gnnzoo.report.sections import run_sections

REPORT_FILE = "report.html"
_RECORDS = ("*.json", "*.csv", "*.yaml", "*.safetensors")  # what a run's folder holds
SIGNATURE = b'<meta name="generator" content="gnnzoo report'
_HAS_CHECKSUM = b" sealed"  # follows the signature, on a page whose last line is its checksum


def write_report(
    folders: PathLike | Sequence[PathLike], out: PathLike | None = None, *, overwrite: bool = False
) -> Path:
    """Write the report of a run as one HTML file, or one page that compares several runs.

    Args:
        folders: One or more folders that `fit` or `benchmark` wrote.
        out: A file, or a folder that exists. By default it is `report.html` in the one folder,
            or for several, in the current one.
        overwrite: Replace a file at `out` that is not an unchanged report of gnnzoo's.

    Returns:
        The page's path.
    """
    paths = [Path(f) for f in ([folders] if isinstance(folders, str | os.PathLike) else folders)]
    runs = read_runs(paths)
    path = Path(out or (paths[0] if len(paths) == 1 else "."))
    path = path / REPORT_FILE if path.is_dir() else path
    records = [file for folder in paths for name in _RECORDS for file in folder.glob(name)]
    guard = WriteGuard(overwrite, records)
    guard.check(path, is_report)
    if len(runs) == 1:
        title, sections = f"{runs[0].record.model} on {runs[0].data_name}", run_sections(runs[0])
    else:
        sections = comparison_sections(runs)
        title = f"{len(runs)} {'Matbench tasks' if len(paths) == 1 else 'runs compared'}"
    environment = Environment(
        loader=PackageLoader("gnnzoo.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = environment.get_template("page.html").render(
        title=title, names=[run.name for run in runs], sections=sections, version=__version__
    )
    # A folder's name may hold bytes that are no text.
    page = html.encode(errors="backslashreplace").replace(SIGNATURE, SIGNATURE + _HAS_CHECKSUM, 1)
    with guard.replacing(path, is_report) as temporary:
        temporary.write_bytes(page + _checksum_line(page))
    return path


def check_report(folder: Path, guard: WriteGuard) -> None:
    """Refuse now what writing the folder's report would refuse after training."""
    guard.check(folder / REPORT_FILE, is_report)


def is_report(path: Path) -> bool:
    """Return whether this is a report as gnnzoo wrote it. Older ones have no checksum."""
    with path.open("rb") as file:
        head = file.read(200)
    if SIGNATURE + _HAS_CHECKSUM not in head:
        return SIGNATURE in head
    page, length = path.read_bytes(), len(_checksum_line(b""))
    is_cut_short = b"</html>" not in page
    return is_cut_short or page[-length:] == _checksum_line(page[:-length])


def _checksum_line(page: bytes) -> bytes:
    return f"\n<!-- sha256 {hashlib.sha256(page).hexdigest()} -->\n".encode()
