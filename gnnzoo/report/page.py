"""Write the report: one HTML file that needs no network and no script."""

import os
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from gnnzoo import __version__
from gnnzoo.errors import GnnzooError
from gnnzoo.files import PathLike, write_text
from gnnzoo.report.comparison import comparison_sections
from gnnzoo.report.folders import read_runs
from gnnzoo.report.sections import run_sections

REPORT_FILE = "report.html"
SIGNATURE = b'<meta name="generator" content="gnnzoo report'


def write_report(folders: PathLike | Sequence[PathLike], out: PathLike | None = None) -> Path:
    """Write the report of a folder of `train` or `bench`, or one page that compares several.

    It goes to `out`, a file or a folder that exists; by default, to `report.html` in the one
    folder, or for several, in the current one. Only an earlier report is ever overwritten.
    """
    paths = [Path(f) for f in ([folders] if isinstance(folders, str | os.PathLike) else folders)]
    runs = read_runs(paths)
    path = Path(out or (paths[0] if len(paths) == 1 else "."))
    path = path / REPORT_FILE if path.is_dir() else path
    if path.exists() and not is_report(path):
        raise GnnzooError(
            f"{path} is not a gnnzoo report, so it is left as it is; "
            "give `gnnzoo report` another --out"
        )
    if len(runs) == 1:
        title, sections = f"{runs[0].record.model} on {runs[0].data}", run_sections(runs[0])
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
    write_text(path, html.encode(errors="backslashreplace").decode())
    return path


def is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return SIGNATURE in file.read(200)
