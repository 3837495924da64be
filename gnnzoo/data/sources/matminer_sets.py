"""matminer's data sets by name. Only its list of addresses and hashes is used."""

from pathlib import Path
from typing import Any

from gnnzoo.data.download import fetch_file, matminer_folder
from gnnzoo.errors import GnnzooError
from gnnzoo.files import read_json


def matminer_sets() -> dict[str, Any]:
    folder = matminer_folder()
    return read_json(folder / "dataset_metadata.json") if folder else {}


def matminer_file(name: str) -> Path:
    description = matminer_sets()[name]
    if not any("structure" in column for column in description["columns"]):
        raise GnnzooError(f"matminer's {name} has no structures")
    return fetch_file(f"{name}.{description['file_type']}", description["url"], description["hash"])
