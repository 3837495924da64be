"""The command that writes a report."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gnnzoo.cli import options
from gnnzoo.progress import log


def report(
    folders: Annotated[
        list[Path], Argument(metavar="DIR...", help="Folders that `train` or `bench` wrote.")
    ],
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="By default report.html: in DIR, or for several, here."),
    ] = None,
    overwrite: options.Overwrite = False,
    plugin: options.Plugins = None,
) -> None:
    """Rebuild a run's report.html, or compare several runs on one page."""
    from gnnzoo.report.page import write_report

    log.info("The report is %s", write_report(folders, out, overwrite=overwrite))
