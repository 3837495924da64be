"""The commands that move atoms with a potential."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from gnnzoo.cli import options
from gnnzoo.cli.tables import print_table
from gnnzoo.progress import console

if TYPE_CHECKING:
    from gnnzoo.workflows.relax.optimizer import Snapshot

PotentialName = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A gnnzoo potential; or with their extras, chgnet, mace-mp-0, mace:NAME or mace:FILE.",
    ),
]
Structure = Annotated[str, Argument(metavar="FILE", help="One structure, or FILE@INDEX.")]
Device = Annotated[str, Option(help="A torch device, such as cuda.")]


def relax(
    model: PotentialName,
    inputs: Annotated[
        list[str],
        Argument(metavar="INPUT...", help="Files, FILE@INDEX, folders, patterns or tables."),
    ],
    out: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="An .extxyz, .cif or .vasp file; by default, NAME-relaxed. For several "
            "structures a folder; by default, relaxed/.",
        ),
    ] = None,
    fmax: Annotated[float, Option(help="Converged below this force, in eV/A.")] = 0.01,
    steps: Annotated[int, Option(help="Give up after this many.")] = 500,
    fixed_cell: Annotated[bool, Option("--fixed-cell", help="Move only the atoms.")] = False,
    allow_unseen: options.AllowUnseen = False,
    overwrite: options.Overwrite = False,
    device: Device = "cpu",
    jobs: options.Jobs = None,
    plugin: options.Plugins = None,
) -> None:
    """Relax the atoms and cells of structures. The exit status is 1 if one does not converge."""
    from gnnzoo.workflows.relax import is_one_structure, relax, relax_table
    from gnnzoo.workflows.relax.files import relaxed_names

    shared: dict[str, Any] = {"fmax": fmax, "steps": steps, "fixed_cell": fixed_cell}
    shared |= {"device": device, "allow_unseen": allow_unseen, "overwrite": overwrite}
    if len(inputs) > 1 or not is_one_structure(inputs[0]):
        from gnnzoo.tables.writing import write_csv

        table = relax_table(model, inputs, out or Path("relaxed"), jobs=jobs, **shared)
        write_csv(sys.stdout, list(table.columns.drop("atoms")), table.to_dict("records"))
        raise Exit(0 if table["converged"].all() else 1)
    out = out or Path(*relaxed_names(inputs))
    result = relax(model, inputs[0], out, **shared)
    before, after = _summary(result.before), _summary(result.after)
    print_table(["", "before", "after"], ([name, before[name], after[name]] for name in before))
    if result.note:
        print(f"Note: {result.note}.")
    outcome = f"converged in {result.steps} steps" if result.converged else result.problem
    print(f"The relaxation {outcome}. Wrote {out}")
    raise Exit(0 if result.converged else 1)


def md(
    model: PotentialName,
    structure: Structure,
    out: options.OutFolder = None,
    ensemble: Annotated[
        str, Option(metavar="NAME", help="langevin, or nve for constant energy.")
    ] = "langevin",
    temperature: Annotated[
        float | None, Option(metavar="K", help="The thermostat's, or nve's first; by default 300.")
    ] = None,
    steps: Annotated[int, Option(help="In all, with those that the folder holds.")] = 1000,
    timestep: Annotated[float, Option(metavar="FS", help="In femtoseconds.")] = 1.0,
    friction: Annotated[
        float | None, Option(metavar="RATE", help="Langevin's, in 1/fs; by default 0.01.")
    ] = None,
    supercell: Annotated[str, Option(metavar="N", help="Repeats, such as 3 or 3,3,1.")] = "1",
    interval: Annotated[int, Option(help="Steps between saved frames.")] = 10,
    seed: Annotated[int, Option(help="For the first momenta and the thermostat.")] = 0,
    allow_unseen: options.AllowUnseen = False,
    overwrite: options.Overwrite = False,
    device: Device = "cpu",
    plugin: options.Plugins = None,
) -> None:
    """Run molecular dynamics, or resume it. The exit status is 1 if it blows up."""
    from gnnzoo.formats.to_ase import short_name
    from gnnzoo.workflows.md import BlowUpError, md

    repeats = [int(n) if re.fullmatch(r"\d{1,9}", n) else 0 for n in re.split("[,x ]+", supercell)]
    try:
        run = md(
            model,
            structure,
            out or Path("runs") / f"md-{short_name(structure)}",
            ensemble=ensemble,
            temperature=temperature,
            steps=steps,
            timestep=timestep,
            friction=friction,
            supercell=repeats,
            interval=interval,
            seed=seed,
            device=device,
            allow_unseen=allow_unseen,
            overwrite=overwrite,
        )
    except BlowUpError as error:
        console.print(f"error: {error}")
        raise Exit(1) from None
    temperatures, total = run.log["temperature_K"], run.log["total_eV"]
    print(f"{len(run.atoms)} atoms, {run.steps} steps, {run.steps * timestep / 1000:g} ps")
    if len(total) > 1:  # the first row is only the start
        mean = temperatures[len(total) // 2 :].mean()
        print(f"Mean temperature of the second half: {mean:.0f} K")
        if ensemble == "nve":
            excursion = 1000 * abs(total - total[0]).max() / len(run.atoms)
            print(f"Largest change in total energy: {excursion:.3g} meV/atom")
    print(f"The trajectory, log and plot are in {run.folder}")


def _summary(snapshot: "Snapshot") -> dict[str, str]:
    atoms = snapshot.atoms
    rows = {
        "energy (eV)": f"{snapshot.energy:.4f}",
        "energy (eV/atom)": f"{snapshot.energy / len(atoms):.5f}",
        "largest force (eV/A)": f"{snapshot.largest_force:.4f}",
    }
    if atoms.pbc.any():
        rows["cell lengths (A)"] = " ".join(f"{length:.4f}" for length in atoms.cell.lengths())
        rows["cell angles"] = " ".join(f"{angle:.2f}" for angle in atoms.cell.angles())
    if atoms.pbc.all():
        rows["volume (A^3)"] = f"{atoms.get_volume():.3f}"
    return rows
