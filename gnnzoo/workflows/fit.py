"""`gnnzoo train`: a user's own data in, a model out; with k-fold cross-validation if asked."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from gnnzoo.data.sources.reading import DataOptions
from gnnzoo.data.splits.assignment import Assignment, split_rows
from gnnzoo.data.usable import BadRow
from gnnzoo.files import PathLike, WriteGuard
from gnnzoo.parallel import available_cores
from gnnzoo.predictor.predictor import Predictor, load
from gnnzoo.progress import counted, log
from gnnzoo.report.page import check_report, write_report
from gnnzoo.runs.execute import execute
from gnnzoo.runs.folder import SKIPPED_FILE, RunFolder
from gnnzoo.runs.parent import Parent
from gnnzoo.runs.predictions import join_test_rows
from gnnzoo.runs.records import Metrics, Scores, mean_scores
from gnnzoo.runs.run import Run
from gnnzoo.runs.verdicts import run_verdicts
from gnnzoo.structures.material import Material
from gnnzoo.tables.writing import save_csv
from gnnzoo.train.configure import user_settings, with_inputs
from gnnzoo.workflows.training_data import TargetNames, TrainingData, read_training_data

CV_FILE = "cross_validation.csv"


def fit(
    data: Any,
    targets: TargetNames = None,
    model: str | None = None,
    *,
    inputs: str | Sequence[str] | None = None,
    structures: PathLike | None = None,
    id_column: str | None = None,
    parent: PathLike | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    skip_invalid: bool = False,
    overwrite: bool = False,
    jobs: int | None = 1,
    slurm: Mapping[str, Any] | None = None,
) -> Predictor:
    """Train a model on your own structures and labels. Calling it again resumes.

    With the setting `split.folds`, it first trains one model for each fold of a cross-validation.

    Args:
        data: The path of a table, a structure file or a CGCNN folder; the name of a matminer data
            set; a DataFrame or a dict of columns; or a list of pymatgen or ASE structures.
        targets: The column to learn, or several. For a list of structures that do not carry their
            labels, a dict from each target's name to its labels. By default, the columns that the
            settings or the parent name, or else the only column of labels.
        model: The architecture. By default, the one that the settings or the parent name, or else
            the default for these targets.
        inputs: The column of a further input, such as a temperature, or several. Each holds numbers
            or categories. By default, those that the settings name, or else those of the parent.
        structures: The folder or file that holds the structures which a table's rows name.
        id_column: The column that names each row's structure, if several could.
        parent: A model to fine-tune: a pretrained name, a model file, a run's folder or an address.
        out: The run's folder. By default, `runs/<data>-<model>`.
        config: A YAML file of settings.
        settings: Settings that override those of `config`, such as `{"train.epochs": 10}`.
        skip_invalid: Leave out the rows that cannot be used, and list them in `skipped.csv`,
            instead of raising an error.
        overwrite: Replace files in `out` that gnnzoo did not write, or that were edited.
        jobs: How many processes read files and build graphs, and how many folds run at once.
            None means one a core, where memory allows.
        slurm: Parameters of submitit, such as `{"slurm_partition": "gpu"}`. If given, each fold
            and then the final model is a job of the cluster, and the call waits for them.

    Returns:
        The trained model, with its scores in `card.scores`. Beside a network's held-out scores
        stand the `"baselines"`: those of quick trees, and of the parent as it was. Under DDP only
        the first process returns; the others exit.
    """
    parent_model = Parent.load(parent)
    options = DataOptions(structures, id_column, skip_invalid, jobs or available_cores())
    given = with_inputs(user_settings(config, settings), inputs)
    predictor = parent_model.model if parent_model else None
    training = read_training_data(data, targets, model, given, predictor, options)
    labelled = training.data
    resolved = training.config.sized_for(labelled.structure_count)
    folder = RunFolder(
        Path(out or Path("runs", f"{labelled.name}-{resolved.architecture}")),
        WriteGuard(overwrite, [data, structures, parent, config]),
    )
    assignment = assign_rows(training, parent_model, options.workers)
    run = partial(Run, labelled, resolved, parent=parent_model, with_baselines=True)
    final = run(assignment.split, folder, assignment=assignment)
    cv_runs = [run(split, folder.cv_fold(k)) for k, split in enumerate(assignment.cv_folds)]
    if not final.learner().devices.is_first_process:
        execute([*cv_runs, final], folder.path, jobs=jobs)
        raise SystemExit(0)

    check_report(folder.path, folder.guard)
    further_files = {SKIPPED_FILE: training.skipped, CV_FILE: cv_runs}
    final.reserve(name for name, content in further_files.items() if content)
    with folder.released_on_failure():
        write_skipped(training.skipped, folder)
        if cv_runs:
            execute(cv_runs, folder.path, jobs=jobs, slurm=slurm)
            final = replace(final, cross_validation=_summarise_cv(cv_runs, folder))
        execute([final], folder.path, jobs=jobs, slurm=slurm)
    report = write_report(folder.path, overwrite=overwrite)
    for verdict in run_verdicts(Metrics.read(folder.path)):
        log.warning("%s", verdict)
    trained = load(folder.path)
    _warn_of_new_inputs(trained, [labelled.materials[row] for row in assignment.split.test])
    log.info("The model and its scores are in %s; see %s", folder, report)
    return trained


def _warn_of_new_inputs(model: Predictor, tested: Sequence[Material]) -> None:
    """Warn of test rows with further inputs for which `predict` would give no number."""
    for each in model.card.inputs:
        if reasons := list(filter(None, map(each.why_unseen, tested))):
            log.warning(
                "The test scores include %s that the model would refuse: %s",
                *(counted(len(reasons), "row"), reasons[0]),
            )


def assign_rows(training: TrainingData, parent: Parent | None, workers: int) -> Assignment:
    """Return the split of a user's rows, in which those that `parent` has learned only train."""
    data, config = training.data, training.config.split
    if parent is None:
        return split_rows(data, config, workers)
    return split_rows(data, config, workers, parent.learned_rows(data, workers), parent.name)


def write_skipped(rows: Sequence[BadRow], folder: RunFolder) -> None:
    """List the rows that were left out, if there are any, in the folder's `skipped.csv`."""
    if rows:
        save_csv(folder / SKIPPED_FILE, BadRow._fields, (row._asdict() for row in rows))


def _summarise_cv(cv_runs: Sequence[Run], folder: RunFolder) -> dict[str, Scores]:
    """Write all the folds' test rows to one table, and return each target's mean test scores."""
    paths = [run.folder.path for run in cv_runs]
    join_test_rows(paths, folder / CV_FILE)
    by_cv_fold = [Metrics.read(path).scores["test"] for path in paths]
    return {name: mean_scores([scores[name] for scores in by_cv_fold]) for name in by_cv_fold[0]}
