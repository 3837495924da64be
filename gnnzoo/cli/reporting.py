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
    from gnnzoo.matbench.seeds import compare_seeds
    from gnnzoo.report.folders import read_summaries
    from gnnzoo.report.page import write_report

    log.info("The report is %s", write_report(folders, out, overwrite=overwrite))
    summaries = read_summaries(folders)
    pairs = compare_seeds(summaries)
    tasks = [summary.task for summary in summaries.values() if len(summary.seeds) > 1]
    if not pairs and len(set(tasks)) < len(tasks):
        log.info("The runs' seeds are not compared, as they were scored on different folds or rows")
    for pair in pairs:
        print(
            f"{pair.task}: {pair.leader} leads {pair.other} by {pair.difference:.3g}, which is "
            f"{pair.verdict} (spread {pair.spread:.2g}, p = {pair.p_value:.2g})"
        )
