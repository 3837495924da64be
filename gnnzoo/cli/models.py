"""The commands about architectures and model files."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from gnnzoo.cli import options
from gnnzoo.cli.tables import print_table
from gnnzoo.progress import log


def check(
    architecture: Annotated[str, Argument(metavar="ARCH")],
    config: options.Config = None,
    assignments: options.Assignments = None,
    plugin: options.Plugins = None,
) -> None:
    """Test an architecture's symmetries, folding and saving. The exit status is 1 if any fails."""
    from gnnzoo.testing.checks import check
    from gnnzoo.train.config_files import parse_assignments

    results = check(architecture, parse_assignments(assignments or ()), config=config)
    print_table(["check", "result", ""], results)
    raise Exit(int(any(result.status == "failed" for result in results)))


def list_architectures(
    model: Annotated[
        str | None, Argument(metavar="[MODEL]", help="Print this model's card instead.")
    ] = None,
    plugin: options.Plugins = None,
) -> None:
    """List the architectures and the pretrained models, or print one model's card."""
    from gnnzoo.models.registry import FOREST, TREES, architectures, get_architecture
    from gnnzoo.predictor.card_text import card_text
    from gnnzoo.predictor.locating import PRETRAINED, pretrained
    from gnnzoo.predictor.predictor import read_card

    if model:
        print(card_text(read_card(model)), end="")
        return
    rows = []
    for name in architectures():
        encoder = get_architecture(name)
        summary = (encoder.__doc__ or "").strip().partition("\n")[0]
        rows.append([name, "yes" if encoder.foldable else "no", summary])
    rows.append([TREES, "yes", "Extra and boosted trees on descriptors; the default for formulas."])
    rows.append([FOREST, "", "For bench only: matminer's descriptors and a random forest."])
    print_table(["architecture", "foldable", ""], rows)
    cards = {name: read_card(PRETRAINED / f"{name}.safetensors") for name in pretrained()}
    rows = [[name, card.outputs[0].unit, card.about["summary"]] for name, card in cards.items()]
    print()
    print_table(["pretrained model", "unit", "`gnnzoo list NAME` prints its card"], rows)


def import_cgcnn(
    checkpoint: Annotated[Path, Argument(metavar="CHECKPOINT")],
    atom_init: Annotated[Path, Option(metavar="FILE", help="The atom_init.json that it used.")],
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    target: Annotated[
        str | None, Option(metavar="NAME", help="What it predicts; by default, the file's name.")
    ] = None,
    unit: Annotated[str, Option(help="The unit of that.")] = "",
    cutoff: Annotated[float, Option(help="The radius that it was trained with.")] = 8.0,
    neighbors: Annotated[int, Option(help="The max_num_nbr that it was trained with.")] = 12,
    overwrite: options.Overwrite = False,
    plugin: options.Plugins = None,
) -> None:
    """Convert a checkpoint of the original CGCNN, without running code from it."""
    from gnnzoo.workflows.import_cgcnn import import_cgcnn

    model = import_cgcnn(
        checkpoint,
        atom_init,
        out,
        target=target,
        unit=unit,
        cutoff=cutoff,
        neighbors=neighbors,
        overwrite=overwrite,
    )
    log.info("Wrote %s, which predicts %s", out, model.card.targets[0].name)
