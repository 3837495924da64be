"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gnnzoo.errors import GnnzooError


def _load_plugins(paths: list[Path] | None) -> None:
    for path in paths or ():
        from gnnzoo.models.registry import load_plugin

        load_plugin(path)


def _pretrained_names(incomplete: str) -> list[str]:
    from gnnzoo.predictor.locating import pretrained

    return [name for name in pretrained() if name.startswith(incomplete)]


def cv_fold_numbers(text: str | None) -> list[int] | None:
    """Return the numbers in the text of `--folds`, or None if the option was not given."""
    try:
        return None if text is None else [int(number) for number in text.split(",")]
    except ValueError:
        raise GnnzooError(f"--folds takes numbers such as 0,1, not {text!r}") from None


def input_values(assignments: list[str] | None) -> dict[str, str]:
    """Return the values of `--input NAME=VALUE` by name."""
    values: dict[str, str] = {}
    for assignment in assignments or ():
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise GnnzooError(
                f"--input takes a value for all rows, as in {name}=300; without it, a table's "
                "column of that name is read"
            )
        if name in values:
            raise GnnzooError(f"--input gives {name} twice; for several values, write a table")
        values[name] = value
    return values


Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE.py", callback=_load_plugins, help="Load architectures."),
]
Architecture = Annotated[
    str | None, Option("--model", metavar="ARCH", help="The architecture; see `gnnzoo list`.")
]
FromModel = Annotated[
    str | None,
    Option(
        "--from", metavar="MODEL", help="Fine-tune this model.", autocompletion=_pretrained_names
    ),
]
Config = Annotated[Path | None, Option("--config", metavar="FILE.yaml", help="A recipe.")]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="One setting, such as train.epochs=10."),
]
OutFolder = Annotated[
    Path | None, Option("--out", metavar="DIR", help="Where results go; by default, under runs/.")
]
DataDir = Annotated[
    Path | None,
    Option("--data-dir", metavar="DIR", help="Read matbench_<task>.json.gz here; no download."),
]
Jobs = Annotated[
    int | None, Option("--jobs", min=1, metavar="N", help="Processes; by default, one a core.")
]
Slurm = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUE", help="Submit each run to Slurm, with this submitit parameter."),
]
Model = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A pretrained name, a model file, a run's folder or an address.",
        autocompletion=_pretrained_names,
    ),
]
Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A table, a CGCNN folder, XYZ, SDF, an ASE database, or a matminer set's name.",
    ),
]
Targets = Annotated[
    list[str] | None, Option("--target", metavar="COLUMN", help="A column of labels.")
]
InputColumns = Annotated[
    list[str] | None,
    Option("--input", metavar="COLUMN", help="A further input, such as a temperature."),
]
InputValues = Annotated[
    list[str] | None,
    Option("--input", metavar="NAME=VALUE", help="A further input's value for all rows."),
]
Structures = Annotated[
    Path | None,
    Option("--structures", metavar="PATH", help="The folder or file that a table's rows name."),
]
IdColumn = Annotated[
    str | None,
    Option("--id-column", metavar="COLUMN", help="The column that names each row's structure."),
]
SkipInvalid = Annotated[
    bool, Option("--skip-invalid", help="Leave bad rows out, instead of stopping.")
]
AllowUnseen = Annotated[
    bool, Option("--allow-unseen", help="Also answer outside the model's domain.")
]
Overwrite = Annotated[
    bool,
    Option("--overwrite", help="Replace a file that gnnzoo did not write, or that was edited."),
]
