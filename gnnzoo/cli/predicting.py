"""The commands that use a model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from gnnzoo.cli import options
from gnnzoo.cli.tables import print_scores


def predict(
    model: options.Model,
    inputs: Annotated[
        list[str] | None, Argument(metavar="INPUT...", help="Files, folders, patterns or tables.")
    ] = None,
    formulas: Annotated[
        list[str] | None,
        Option("--formula", metavar="FORMULA", help="A formula, for a model of compositions."),
    ] = None,
    further_inputs: options.InputValues = None,
    others: Annotated[
        list[str] | None,
        Option(
            "--with",
            metavar="MODEL",
            help="Add this model's targets as columns. The same targets make an ensemble.",
        ),
    ] = None,
    structures: options.Structures = None,
    id_column: options.IdColumn = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the CSV here.")] = None,
    overwrite: options.Overwrite = False,
    allow_unseen: options.AllowUnseen = False,
    embeddings: Annotated[
        bool, Option("--embeddings", help="Add each structure's vector as columns.")
    ] = False,
    full: Annotated[
        bool, Option("--full", help="For a table of pairs: all columns, and not a submission.")
    ] = False,
    relax_with: Annotated[
        str | None,
        Option(metavar="POTENTIAL", help="Relax each structure first, as `gnnzoo relax` does."),
    ] = None,
    device: Annotated[str, Option(help="A torch device, such as cuda.")] = "cpu",
    jobs: options.Jobs = None,
    plugin: options.Plugins = None,
) -> None:
    """Print a CSV with one row for each structure. The exit status is 1 if any failed."""
    if not inputs and not formulas:
        raise BadParameter("give a file, a folder, a table or --formula", param_hint="INPUT")
    from gnnzoo.workflows.predict import predict

    failures = predict(
        [model, *(others or ())],
        inputs or [],
        out,
        formulas=formulas or [],
        further_inputs=options.input_values(further_inputs),
        structures=structures,
        id_column=id_column,
        allow_unseen=allow_unseen,
        embeddings=embeddings,
        full=full,
        relax_with=relax_with,
        device=device,
        overwrite=overwrite,
        jobs=jobs,
    )
    raise Exit(1 if failures else 0)


def evaluate(
    model: options.Model,
    data: options.Data,
    targets: options.Targets = None,
    inputs: options.InputValues = None,
    structures: options.Structures = None,
    id_column: options.IdColumn = None,
    assignments: options.Assignments = None,
    allow_unseen: options.AllowUnseen = False,
    skip_invalid: options.SkipInvalid = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    jobs: options.Jobs = None,
    plugin: options.Plugins = None,
) -> None:
    """Score a model on labelled data."""
    import json

    from gnnzoo.train.config_files import parse_assignments
    from gnnzoo.workflows.evaluate import evaluate

    scores = evaluate(
        model,
        data,
        targets,
        inputs=options.input_values(inputs),
        structures=structures,
        id_column=id_column,
        settings=parse_assignments(assignments or ()),
        allow_unseen=allow_unseen,
        skip_invalid=skip_invalid,
        jobs=jobs,
    )
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        print_scores({"all": scores})
