"""The command that compares settings."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gnnzoo.cli import options
from gnnzoo.cli.tables import print_table
from gnnzoo.errors import GnnzooError

if TYPE_CHECKING:
    from gnnzoo.workflows.sweep.results import SweepResult


def sweep(
    data: Annotated[
        str, Argument(metavar="TASK|DATA", help="A Matbench task, or data as `train` takes them.")
    ],
    grid: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B", help="A setting's values; several make every combination."),
    ] = None,
    ranges: Annotated[
        list[str] | None,
        Option("--range", metavar="KEY=LOW:HIGH[:log]", help="Search these numbers with Optuna."),
    ] = None,
    trials: Annotated[
        int | None, Option(min=1, metavar="N", help="Points to try in the ranges; by default, 20.")
    ] = None,
    seeds: Annotated[int, Option(min=1, metavar="N", help="Runs of each point.")] = 1,
    targets: options.Targets = None,
    inputs: options.InputColumns = None,
    structures: options.Structures = None,
    id_column: options.IdColumn = None,
    skip_invalid: options.SkipInvalid = False,
    folds: Annotated[
        str | None, Option(metavar="0,1", help="A task's folds to validate in; by default, 0.")
    ] = None,
    data_dir: options.DataDir = None,
    model: options.Architecture = None,
    parent: options.FromModel = None,
    out: options.OutFolder = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
    jobs: options.Jobs = None,
    slurm: options.Slurm = None,
    overwrite: options.Overwrite = False,
    plugin: options.Plugins = None,
) -> None:
    """Compare settings on validation rows. The same command resumes."""
    chosen = options.cv_fold_numbers(folds)

    from gnnzoo.train.config_files import parse_assignments
    from gnnzoo.workflows.sweep import sweep as run_sweep

    result = run_sweep(
        data,
        parse_grid(grid or ()),
        model,
        ranges=parse_ranges(ranges or ()),
        trials=trials,
        seeds=seeds,
        targets=targets,
        inputs=inputs,
        structures=structures,
        id_column=id_column,
        skip_invalid=skip_invalid,
        folds=chosen,
        data_dir=data_dir,
        parent=parent,
        out=out,
        config=config,
        settings=parse_assignments(assignments or ()),
        jobs=jobs,
        slurm=parse_assignments(slurm) if slurm else None,
        overwrite=overwrite,
    )
    _print_points(result)


def parse_grid(texts: Sequence[str]) -> dict[str, list[Any]]:
    """Return the grid for texts like `key=a,b`. As with `--set`, a value may be a list: `[8,8]`."""
    from gnnzoo.train.config_files import parse_assignments

    grid = {}
    for key, text in _split_at_equals(texts, "--grid takes key=a,b, as in model.depth=1,2,3"):
        try:
            grid[key] = parse_assignments([f"values=[{text}]"])["values"]
        except GnnzooError:
            raise GnnzooError(f"--grid {key}: cannot read the values {text!r}") from None
    return grid


def parse_ranges(texts: Sequence[str]) -> dict[str, tuple[Any, ...]]:
    """Return the ranges for texts like `key=low:high` or `key=low:high:log`."""
    from gnnzoo.train.config_files import parse_assignments

    usage = "--range takes key=low:high or key=low:high:log"
    return {
        key: tuple(parse_assignments([f"{key}={part}"])[key] for part in text.split(":"))
        for key, text in _split_at_equals(texts, usage)
    }


def _split_at_equals(texts: Sequence[str], usage: str) -> list[tuple[str, str]]:
    from gnnzoo.workflows.sweep.space import refuse_repeats

    for text in texts:
        if "=" not in text:
            raise GnnzooError(f"{usage}, not {text!r}")
    sides = [(key.strip(), rest) for key, _, rest in (text.partition("=") for text in texts)]
    refuse_repeats([key for key, _ in sides])
    return sides


def _print_points(result: "SweepResult") -> None:
    from gnnzoo.report.figures.sweep import as_word
    from gnnzoo.train.config_files import format_assignments
    from gnnzoo.workflows.sweep.results import BEST_FILE

    rows = []
    for point in result.points:
        remarks = {"best": point is result.best, "pruned": point.pruned}
        remarks[f"{point.failed} failed"] = point.failed > 0
        rows.append(
            [
                *map(as_word, point.values.values()),
                point.mean if point.scores else None,
                point.spread if len(point.scores) > 1 else None,
                len(point.scores),
                point.parameters or None,
                ", ".join(remark for remark, holds in remarks.items() if holds),
            ]
        )
    print(f"\n{result.title}: validation {result.criterion}")
    header = [*result.best.values, "mean", "std", "runs", "parameters", ""]
    print_table(header, rows, result.points.index(result.best))
    path = shlex.quote((result.folder / BEST_FILE).as_posix())
    print(f"Best: {format_assignments(result.best.values)}; use it with --config {path}")
