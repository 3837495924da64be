"""JSON files of one pymatgen structure, or of a list of them."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from gnnzoo.data.structures.checks import checked
from gnnzoo.data.structures.limits import read_text
from gnnzoo.data.structures.material import Material
from gnnzoo.data.structures.pymatgen_dict import material_from_dict
from gnnzoo.errors import StructureError


def read_json(path: Path) -> Iterator[Callable[[], Material]]:
    try:
        content = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise StructureError(f"the JSON is cut short or malformed ({error})") from None
    is_list = isinstance(content, list) and any(isinstance(item, dict) for item in content)
    for record in content if is_list else [content]:
        yield partial(material_from_record, record)


def material_from_record(record: Any) -> Material:
    """A structure's dictionary, or one that holds it under `structure` beside its properties."""
    if not isinstance(record, Mapping):
        raise StructureError("not a pymatgen structure: it is not a dictionary with 'sites'")
    if "sites" in record or not isinstance(record.get("structure"), Mapping):
        return checked(material_from_dict(record))
    material = checked(material_from_dict(record["structure"]))
    beside = {k: v for k, v in record.items() if k not in ("structure", "@module", "@class")}
    return replace(material, properties={**material.properties, **beside})
