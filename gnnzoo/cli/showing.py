"""The command that draws a graph."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gnnzoo.cli import options
from gnnzoo.progress import log


def show(
    file: Annotated[str, Argument(metavar="FILE", help="One structure; FILE@3 picks a frame.")],
    model: Annotated[
        str | None,
        Option(
            "--model",
            metavar="MODEL",
            help="A pretrained name, a model file, or an architecture for an untrained model.",
        ),
    ] = None,
    out: Annotated[Path, Option(metavar="FILE", help="A .png, .svg or .pdf.")] = Path("graph.png"),
    atoms: Annotated[
        list[int] | None,
        Option("--atom", metavar="INDEX", help="Draw every edge of this atom, counted from 0."),
    ] = None,
    longest: Annotated[
        float | None,
        Option(metavar="ANGSTROMS", help="In the cell, draw every edge up to this length."),
    ] = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
    overwrite: options.Overwrite = False,
    plugin: options.Plugins = None,
) -> None:
    """Draw a structure's graph as a model sees it."""
    from gnnzoo.train.config_files import parse_assignments
    from gnnzoo.workflows.show import show as draw

    settings = parse_assignments(assignments or ())
    draw(
        file,
        model,
        out=out,
        atoms=atoms or (),
        longest=longest,
        config=config,
        settings=settings,
        overwrite=overwrite,
    )
    log.info("The picture is in %s", out)
