"""The commands that train."""

from typing import Annotated

from typer import Argument, Option

from gnnzoo.cli import options
from gnnzoo.cli.tables import print_scores, print_task_summary


def bench(
    tasks: Annotated[
        list[str] | None,
        Argument(metavar="[TASK]...", help="Such as phonons; by default, all thirteen."),
    ] = None,
    model: options.Architecture = None,
    parent: options.FromModel = None,
    folds: Annotated[str | None, Option(metavar="0,1", help="By default, all five.")] = None,
    seeds: Annotated[
        int, Option(min=1, metavar="N", help="Repeat with N seeds, for a mean and a spread.")
    ] = 1,
    data_dir: options.DataDir = None,
    out: options.OutFolder = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
    validate: Annotated[
        bool, Option("--validate", help="For tuning: score on held-out training rows, not on test.")
    ] = False,
    overwrite: options.Overwrite = False,
    jobs: options.Jobs = None,
    slurm: options.Slurm = None,
    plugin: options.Plugins = None,
) -> None:
    """Train and score on Matbench's official folds. The same command resumes."""
    chosen = options.cv_fold_numbers(folds)

    from gnnzoo.train.config_files import parse_assignments
    from gnnzoo.workflows.benchmark import benchmark

    benchmark(
        tasks,
        model,
        parent=parent,
        folds=chosen,
        seeds=seeds,
        data_dir=data_dir,
        out=out,
        config=config,
        settings=parse_assignments(assignments or ()),
        validate=validate,
        overwrite=overwrite,
        jobs=jobs,
        slurm=parse_assignments(slurm) if slurm else None,
        on_summary=print_task_summary,
    )


def train(
    data: options.Data,
    targets: options.Targets = None,
    inputs: options.InputColumns = None,
    structures: options.Structures = None,
    id_column: options.IdColumn = None,
    model: options.Architecture = None,
    parent: options.FromModel = None,
    out: options.OutFolder = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
    skip_invalid: options.SkipInvalid = False,
    overwrite: options.Overwrite = False,
    jobs: options.Jobs = None,
    slurm: options.Slurm = None,
    plugin: options.Plugins = None,
) -> None:
    """Train on your own structures and labels. The same command resumes."""
    from gnnzoo.train.config_files import parse_assignments
    from gnnzoo.workflows.fit import fit

    trained = fit(
        data,
        targets,
        model,
        inputs=inputs,
        structures=structures,
        id_column=id_column,
        parent=parent,
        out=out,
        config=config,
        settings=parse_assignments(assignments or ()),
        skip_invalid=skip_invalid,
        overwrite=overwrite,
        jobs=jobs,
        slurm=parse_assignments(slurm) if slurm else None,
    )
    print_scores(trained.card.scores)
