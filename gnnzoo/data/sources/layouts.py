"""Tell which file of a folder holds its data set, as in CGCNN's, ALIGNN's and others' layouts."""

from pathlib import Path

from gnnzoo.data.sources.linking import names_structures
from gnnzoo.errors import GnnzooError, option
from gnnzoo.formats.folders import format_in_folder, possible_structure_files
from gnnzoo.formats.registry import get_format
from gnnzoo.progress import log
from gnnzoo.tables.reading import is_table_file

_USUAL_TABLES = ("id_prop.csv", "targets.csv")  # of CGCNN and ALIGNN, and of MatDeepLearn


def data_file_in(folder: Path) -> Path:
    """Return the table of a folder's labels, or the folder if its structures carry their own."""
    files = {f.name.lower(): f for f in sorted(folder.iterdir()) if f.name[0] not in ".~"}
    tables = [file for file in files.values() if is_table_file(file)]
    for name in _USUAL_TABLES:
        if name in files:
            return files[name]
    if "id_prop.json" in files:
        return files["id_prop.json"]
    # Notes and summaries often lie beside the runs of a program.
    if tables and _holds_runs(folder):
        naming = [table for table in tables if names_structures(table)]
        if naming:
            log.info("%s has the labels; for those of the runs, give '%s'", naming[0], folder / "*")
        else:
            log.info("%s names no structure, so the labels are those of the runs", tables[0])
        tables = naming
    if len(tables) > 1:
        raise GnnzooError(
            f"the folder {folder} holds several tables; name the one with the labels, and give "
            f"the folder with {option('structures')}"
        )
    return tables[0] if tables else folder


def _holds_runs(folder: Path) -> bool:
    keys = map(format_in_folder, possible_structure_files(folder))
    return any(key and get_format(key).output_rank for key in keys)
