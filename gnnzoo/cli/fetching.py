"""The commands that download data."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from gnnzoo.cli import options
from gnnzoo.errors import GnnzooError
from gnnzoo.files import WriteGuard
from gnnzoo.progress import log

app = Typer(no_args_is_help=True, help="Download data into a file that `train` reads.")


@app.command()
def mp(
    out: Annotated[Path, Option(metavar="FILE", help="A .json or .json.gz file.")] = Path(
        "mp.json.gz"
    ),
    fields: Annotated[
        list[str] | None, Option("--field", metavar="NAME", help="A property, such as band_gap.")
    ] = None,
    filters: Annotated[
        list[str] | None, Option("--filter", metavar="KEY=VALUE", help="Such as band_gap_min=1.")
    ] = None,
    ids: Annotated[list[str] | None, Option("--id", metavar="ID", help="Such as mp-149.")] = None,
    ids_file: Annotated[Path | None, Option(metavar="FILE", help="Ids, one a line.")] = None,
    sample: Annotated[int | None, Option(metavar="N", help="Take N of the matches.")] = None,
    seed: Annotated[int, Option(help="Seeds the sample.")] = 0,
    include_gnome: Annotated[
        bool, Option("--include-gnome", help="Also rows licensed for non-commercial use only.")
    ] = False,
    overwrite: options.Overwrite = False,
    plugin: options.Plugins = None,
) -> None:
    """Download structures and properties from the Materials Project, with the key in MP_API_KEY."""
    from gnnzoo.data.materials_project.fetch import DEFAULT_FIELDS, fetch_mp

    pairs = [text.partition("=") for text in filters or ()]
    if not all(equals for _, equals, _ in pairs):
        raise GnnzooError("--filter takes KEY=VALUE, such as band_gap_min=1")
    if ids_file:
        WriteGuard(overwrite=True, inputs=[ids_file]).check(out)  # fetch_mp gets only its ids
        ids = [*(ids or ()), *ids_file.read_text("utf-8-sig", errors="replace").split()]
    result = fetch_mp(
        out,
        fields=fields or DEFAULT_FIELDS,
        filters={key: value for key, _, value in pairs},
        ids=ids,
        sample=sample,
        seed=seed,
        include_gnome=include_gnome,
        overwrite=overwrite,
    )
    log.info("%s holds %d rows of database version %s", out, result.rows, result.database_version)
    if result.missing_ids:
        log.warning("These ids did not come: %s", ", ".join(result.missing_ids))
