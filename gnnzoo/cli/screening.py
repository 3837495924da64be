"""The command that ranks candidate crystals."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from gnnzoo.cli import options


def screen(
    inputs: Annotated[
        list[str], Argument(metavar="INPUT...", help="Files, folders, patterns or tables.")
    ],
    substitute: Annotated[
        list[str] | None,
        Option(metavar="Sr=Ca,Ba", help="Try these elements in the place of that one."),
    ] = None,
    with_models: Annotated[
        list[str] | None,
        Option("--with", metavar="MODEL", help="Add this model's targets as columns."),
    ] = None,
    further_inputs: options.InputValues = None,
    relax_with: Annotated[
        str | None, Option(metavar="POTENTIAL", help="Relax each candidate first, as with chgnet.")
    ] = None,
    keep_volume: Annotated[
        bool, Option("--keep-volume", help="Do not scale cells to their predicted volumes.")
    ] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the CSV here.")] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the candidates into a PNG, SVG or PDF.")
    ] = None,
    write: Annotated[
        Path | None, Option(metavar="DIR", help="Write each candidate here as a CIF.")
    ] = None,
    structures: options.Structures = None,
    id_column: options.IdColumn = None,
    allow_unseen: options.AllowUnseen = False,
    overwrite: options.Overwrite = False,
    device: Annotated[str, Option(help="A torch device, such as cuda.")] = "cpu",
    jobs: options.Jobs = None,
    plugin: options.Plugins = None,
) -> None:
    """Rank crystals by stability, as a CSV. The exit status is 1 if any lacks a value."""
    from gnnzoo.workflows.screen import screen

    table = screen(
        inputs,
        substitute or (),
        with_models=with_models or (),
        further_inputs=options.input_values(further_inputs),
        relax_with=relax_with,
        keep_volume=keep_volume,
        out=out or "-",
        plot=plot,
        write=write,
        structures=structures,
        id_column=id_column,
        allow_unseen=allow_unseen,
        device=device,
        jobs=jobs,
        overwrite=overwrite,
    )
    raise Exit(1 if table.attrs["failures"] else 0)
