"""Thin commands over the public functions. Each imports what it needs, so `--help` is instant."""

import gc
import os
import sys

import typer

from gnnzoo import __version__
from gnnzoo.cli import (
    fetching,
    models,
    predicting,
    reporting,
    screening,
    showing,
    simulating,
    sweeping,
    training,
)
from gnnzoo.cli.options import Plugins
from gnnzoo.errors import GnnzooError
from gnnzoo.files import stopping_cleanly
from gnnzoo.progress import console

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(training.bench)
app.command()(training.train)
app.command()(sweeping.sweep)
app.command()(predicting.predict)
app.command()(screening.screen)
app.command()(predicting.evaluate)
app.command()(reporting.report)
app.command()(showing.show)
app.command()(simulating.relax)
app.command()(simulating.md)
app.command()(models.check)
app.command("list")(models.list_architectures)
app.command()(models.import_cgcnn)
app.add_typer(fetching.app, name="fetch")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"gnnzoo {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    plugin: Plugins = None,
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Train, benchmark and use graph networks for materials."""


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def main() -> None:
    """Run the command line. A user's mistake prints one message, and exits with status 2."""
    # Importing torch makes half a million objects, which the default would scan over and over.
    gc.set_threshold(100_000, 20, 20)
    try:
        with stopping_cleanly():
            app(prog_name="gnnzoo")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (GnnzooError, OSError) as error:
        console.print(f"error: {_message(error)}")
        sys.exit(2)
    finally:
        gc.freeze()  # or the interpreter scans them all once more as it exits
