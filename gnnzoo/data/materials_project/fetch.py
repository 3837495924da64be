"""`gnnzoo fetch mp`: download structures and properties from the Materials Project."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gnnzoo.data.materials_project.client import Client, Document
from gnnzoo.data.materials_project.request import Request, checked_request, numeric_id
from gnnzoo.data.materials_project.search import check_filters, choose_ids, documents_by_id
from gnnzoo.data.materials_project.storage import (
    PartialDownload,
    partial_download,
    read_provenance,
    write_output,
)
from gnnzoo.errors import GnnzooError
from gnnzoo.files import WriteGuard, naming_write_errors
from gnnzoo.progress import log, progress_bar

DEFAULT_FIELDS = ("formation_energy_per_atom", "band_gap", "energy_above_hull")
IDS_PER_BATCH = 250  # About 3 kB of address, and some megabytes of structures.
_LICENCE_FIELD = "builder_meta.license"
_CREDIT = "Data from the Materials Project. Cite it, and keep to the licence of each row."
_ABSENT = object()


@dataclass(frozen=True)
class FetchResult:
    """What a downloaded file holds.

    Attributes:
        rows: The number of materials in the file.
        database_version: The version of the Materials Project's database that they are from.
        missing_ids: The ids that were asked for and did not come: retired, deprecated,
            filtered out, or without a structure.
    """

    rows: int
    database_version: str
    missing_ids: list[str]


def fetch_mp(
    out: str | Path,
    *,
    fields: Sequence[str] = DEFAULT_FIELDS,
    filters: Mapping[str, str] | None = None,
    ids: Sequence[str] | None = None,
    sample: int | None = None,
    seed: int = 0,
    include_gnome: bool = False,
    overwrite: bool = False,
) -> FetchResult:
    """Download materials from the Materials Project into a file that `fit` reads.

    The API key is taken from MP_API_KEY, or from pymatgen's settings. Calling this again resumes
    an unfinished download, and leaves a finished one as it is.

    Args:
        out: The file to write. Its name ends in `.json` or `.json.gz`.
        fields: The summary fields to save beside each structure, such as `band_gap` or
            `symmetry.number`.
        filters: Query parameters of the summary API, such as `{"band_gap_min": "0.5"}`.
        ids: Download only these materials, in this order. Filters still apply.
        sample: Download only this many of the matches, chosen at random. Not with `ids`.
        seed: The seed of the sample.
        include_gnome: Also download GNoME's rows, which are for non-commercial use only.
        overwrite: Replace `out` whatever it holds, even this very download.

    Returns:
        The number of rows, the database's version, and the ids that did not come.
    """
    out = Path(out)
    if not out.name.lower().endswith((".json", ".json.gz")):
        raise GnnzooError(f"{out}: the output is JSON, so its name must end in .json or .json.gz")
    request = checked_request(fields, filters or {}, ids, sample, seed, include_gnome)
    guard, source = WriteGuard(overwrite), None if overwrite else read_provenance(out)
    if source is None:
        guard.check(out, reason="holds something else")
    with closing(Client()) as client:
        identity = {
            "database": "Materials Project",
            "host": client.host,
            "database_version": client.database_version(),
            "request": asdict(request),
        }
        if source is not None and not (difference := _difference(source, identity)):
            log.info("%s already holds this download", out)
        else:
            if source is not None:  # an earlier version of the database cannot be fetched again
                guard.check(out, reason=difference)
            with naming_write_errors(out), partial_download(out) as partial:
                batches = _download(client, request, identity, partial)
                guard.check(out)  # a file may have taken the name during a long download
                source = _assemble(out, request, identity, partial, batches)
                partial.discard()
    return FetchResult(source["rows"], source["database_version"], source["missing_ids"])


def _difference(source: dict[str, Any], identity: dict[str, Any]) -> str:
    """Return how a file's `source` differs from the download asked for, or '' if it does not."""
    keys = [key for key, value in identity.items() if source.get(key) != value]
    if keys == ["database_version"]:
        return f"holds database version {source.get(keys[0])}, not {identity[keys[0]]}"
    if "database" in keys:
        return "holds something else"
    return "holds another request" if keys else ""


def _download(
    client: Client, request: Request, identity: dict[str, Any], partial: PartialDownload
) -> int:
    """Download every batch that is not there yet, and return the number of batches."""
    batches = partial.planned_batches(identity)
    if batches is None:
        check_filters(client, request.filters)
        ids = choose_ids(client, request)
        batches = [ids[i : i + IDS_PER_BATCH] for i in range(0, len(ids), IDS_PER_BATCH)]
        partial.start(identity, batches)
    else:
        log.info("Resuming an unfinished download")
    remaining = [index for index in range(len(batches)) if not partial.has(index)]
    with progress_bar("Downloading structures", len(remaining)) as advance:
        for index in remaining:
            partial.save(index, _fetch_batch(client, request, batches[index]))
            advance(1)
    if (version := client.database_version()) != identity["database_version"]:
        partial.discard()
        raise GnnzooError(
            f"the database changed from version {identity['database_version']} to {version} "
            "during the download. Run the command again"
        )
    return len(batches)


def _fetch_batch(client: Client, request: Request, ids: list[str]) -> dict[str, Any]:
    asked = dict.fromkeys(["material_id", "structure", *request.fields, _LICENCE_FIELD])
    documents = documents_by_id(client, {**request.query(), "_fields": ",".join(asked)}, ids)
    for field in request.fields:
        if documents and all(_look_up(each, field) is _ABSENT for each in documents.values()):
            raise GnnzooError(f"the service gives no field {field!r}. Check its spelling")
    rows, missing = [], []
    licences: Counter[str] = Counter()
    for spelling in ids:
        document = documents.get(numeric_id(spelling), {})
        if document.get("structure"):
            values = [_value(document, field) for field in request.fields]
            rows.append([numeric_id(spelling), document["structure"], *values])
            licences[_value(document, _LICENCE_FIELD) or "not stated"] += 1
        else:
            missing.append(spelling)
    return {"rows": rows, "missing_ids": missing, "licences": licences}


def _look_up(document: Document, field: str) -> Any:
    """Return a field such as `symmetry.number`: None if a field around it is null, or `_ABSENT`."""
    value: Any = document
    for name in field.split("."):
        if value is not None:
            value = value.get(name, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value


def _value(document: Document, field: str) -> Any:
    value = _look_up(document, field)
    return None if value is _ABSENT else value


def _assemble(
    out: Path, request: Request, identity: dict[str, Any], partial: PartialDownload, batches: int
) -> dict[str, Any]:
    """Write `out` with one batch in memory at a time, and return its source."""
    licences: Counter[str] = Counter()
    missing = []
    for batch in map(partial.load, range(batches)):
        licences.update(batch["licences"])
        missing += batch["missing_ids"]
    if not licences:
        partial.discard()
        raise GnnzooError("none of the ids gave a structure: retired, deprecated or filtered out")
    source = identity | {
        "rows": licences.total(),
        "missing_ids": missing,
        "licences": dict(sorted(licences.items())),
        "credit": _CREDIT,
    }
    if non_commercial := sum(count for name, count in licences.items() if "NC" in name):
        log.info("%d rows are licensed for non-commercial use only", non_commercial)
    rows = (row for index in range(batches) for row in partial.load(index)["rows"])
    write_output(out, source, ["material_id", "structure", *request.fields], rows)
    return source
