"""`gnnzoo predict`: structures in, and a table with a row for each out, as CSV or a DataFrame."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from gnnzoo.data.entries import entry_of_formula
from gnnzoo.data.stream import (
    Input,
    as_list,
    graph_chunk,
    list_inputs,
    read_inputs,
    stream_graphs,
    useful_workers,
)
from gnnzoo.files import PathLike, WriteGuard
from gnnzoo.nn.cpu import cpu_settings
from gnnzoo.parallel import available_cores
from gnnzoo.predictor.predictor import Predictor
from gnnzoo.progress import counted, log, progress_bar
from gnnzoo.workflows.output import CsvOutput, Row, as_data_frame, with_index_of
from gnnzoo.workflows.predict.rows import RowPredictor

if TYPE_CHECKING:
    import pandas as pd

Models = Predictor | PathLike | Sequence[Predictor | PathLike]


@cpu_settings()
def predict(
    models: Models,
    inputs: Any,
    out: PathLike | None = None,
    *,
    formulas: str | Sequence[str] = (),
    further_inputs: Mapping[str, Any] | None = None,
    structures: PathLike | None = None,
    id_column: str | None = None,
    allow_unseen: bool = False,
    embeddings: bool = False,
    full: bool = False,
    relax_with: Any = None,
    device: str | None = None,
    jobs: int | None = 1,
    overwrite: bool = False,
) -> int:
    """Write predictions as CSV, with a row for each structure, while reading the inputs.

    Args:
        models: A model, its name or its path, or a list of them. Each adds its targets as
            columns, and those that share a target are averaged as an ensemble.
        inputs: Files, folders, patterns, tables, or pymatgen or ASE objects; one or a list. A
            model of formulas also takes those, as text or as pymatgen's `Composition`.
        out: The CSV file. The default is standard output.
        formulas: Formulas to predict after `inputs`. They are never taken for the names of files.
        further_inputs: A value for all rows, by the name of an input that a model takes, such as
            `{"T_K": 300}`. By default each row's comes from its table or its structure.
        structures: The folder or file that a table's rows name.
        id_column: The column of a table that names each row's structure.
        allow_unseen: Also give a number for a structure outside a model's domain.
        embeddings: Add each structure's vector, from the first model, as columns.
        full: Write all columns for a table of pairs that has the column `id`. By default such a
            table gives a submission, which holds only its ids and their values.
        relax_with: A potential, as for `gnnzoo.relax`, that relaxes each structure first.
        device: A torch device, such as `"cuda"`.
        jobs: How many processes build graphs or relax structures. None means one a core.
        overwrite: Replace `out` even if it is not an earlier, unchanged output of `predict`.

    Returns:
        The number of structures that lack a value. Their `note` column says why.
    """
    models, inputs = as_list(models), as_list(inputs)
    guard = WriteGuard(overwrite, [*inputs, *models, structures, relax_with])
    output = CsvOutput(out, "predict", guard)
    predictor = RowPredictor(models, device, allow_unseen, embeddings, further_inputs)
    typed = [entry_of_formula(text, text) for text in as_list(formulas)]
    items, submission = list_inputs(
        [*inputs, *typed], structures, id_column, predictor.reads_formulas, predictor.input_kinds
    )
    columns: Sequence[str] = predictor.columns
    rows: Iterable[Row] = predicted_rows(
        predictor, items, relax_with, jobs, output.leaves_room_for_a_bar
    )
    where = "the note column says why"
    if submission and predictor.pair_types and not (full or embeddings):
        columns, rows = submission.table([target.name for target in predictor.targets], rows)
        where = "the cells are empty"
    output.write(columns, rows)
    if predictor.failures:
        log.warning(
            "A value is missing for %s; %s", counted(predictor.failures, "structure"), where
        )
    return predictor.failures


@cpu_settings()
def predict_table(
    models: Models,
    inputs: Any,
    *,
    further_inputs: Mapping[str, Any] | None = None,
    structures: PathLike | None = None,
    id_column: str | None = None,
    allow_unseen: bool = False,
    embeddings: bool = False,
    relax_with: Any = None,
    device: str | None = None,
    jobs: int | None = 1,
) -> "pd.DataFrame":
    """Predict for many structures, where one that fails costs only its own row.

    Args:
        models: A model, its name or its path, or a list of them. Each adds its targets as
            columns, and those that share a target are averaged as an ensemble.
        inputs: Files, folders, patterns, tables, or pymatgen or ASE objects; one, a list, a
            DataFrame or its column. An object's `id` is its place in the list, or its index label.
            A model of formulas also takes those, as text or as pymatgen's `Composition`.
        further_inputs: A value for all rows, by the name of an input that a model takes, such as
            `{"T_K": 300}`. By default each row's comes from its table or its structure.
        structures: The folder or file that a table's rows name.
        id_column: The column of a table that names each row's structure.
        allow_unseen: Also give a number for a structure outside a model's domain.
        embeddings: Add each structure's vector, from the first model, as columns.
        relax_with: A potential, as for `gnnzoo.relax`, that relaxes each structure first.
        device: A torch device, such as `"cuda"`.
        jobs: How many processes build graphs or relax structures. None means one a core.

    Returns:
        The columns of `gnnzoo predict`, in the order of the inputs. A structure that fails has
        NaN for its values, and the reason in `note`. For a DataFrame or its column, the table has
        the same index, if it has as many rows.
    """
    predictor = RowPredictor(as_list(models), device, allow_unseen, embeddings, further_inputs)
    items, _ = list_inputs(
        inputs, structures, id_column, predictor.reads_formulas, predictor.input_kinds
    )
    table = as_data_frame(predictor.columns, predicted_rows(predictor, items, relax_with, jobs))
    return with_index_of(inputs, table)


def predicted_rows(
    predictor: RowPredictor,
    inputs: Sequence[Input],
    relax_with: Any = None,
    jobs: int | None = 1,
    show_bar: bool = True,
) -> Iterator[Row]:
    """Return an iterator that predicts the rows. A potential that cannot be loaded raises now."""
    kinds, jobs = predictor.graph_kinds, jobs or available_cores()
    if relax_with is None:
        workers = useful_workers(inputs, jobs)
        chunks = stream_graphs(inputs, kinds, workers, share=bool(predictor.inputs))
    else:
        # ASE's optimisers are slow to import, and most predictions need none.
        from gnnzoo.workflows.relax.pool import Relaxer

        relaxer = Relaxer(relax_with, predictor.device, predictor.allow_unseen, jobs)
        inputs = entries = read_inputs(inputs)
        chunks = (graph_chunk([entry], kinds) for entry in relaxer.relaxed_entries(entries))

    def rows() -> Iterator[Row]:
        with progress_bar("Predicting", len(inputs), show_bar) as advance:
            for chunk in chunks:
                yield from predictor.rows(chunk)
                advance(chunk.finished_inputs)

    return rows()
