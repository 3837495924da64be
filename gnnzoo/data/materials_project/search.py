"""Complete answers from a service that promises no order.

Pages can overlap and leave gaps, so only ids, which are light, are paged. Structures are then
asked for by id.
"""

import hashlib
from collections.abc import Mapping, Sequence

from gnnzoo.data.materials_project.client import Client, Document, TooManyIdsError
from gnnzoo.data.materials_project.request import Request, numeric_id
from gnnzoo.errors import GnnzooError
from gnnzoo.progress import log

PAGE_ROWS = 1000
_MAX_FRUITLESS_PASSES = 10
_UNREACHABLE_BOUNDS = {"_min": "1000000000", "_max": "-1000000000"}


def check_filters(client: Client, filters: Mapping[str, str]) -> None:
    """Refuse a filter that the service ignores, which would otherwise give every row."""
    everything = _count(client, {}) if filters else 0
    for key, value in filters.items():
        probe = _UNREACHABLE_BOUNDS.get(key[-4:], value)
        if key != "deprecated" and _count(client, {key: probe}) == everything:
            raise GnnzooError(f"the filter {key}={value} has no effect. Check its spelling")


def choose_ids(client: Client, request: Request) -> list[str]:
    """Return the ids to download, in the order of the output."""
    if request.ids is not None:
        return request.ids
    log.info("Listing the ids that match")
    found = _all_documents(client, {**request.query(), "_fields": "material_id"})
    if not found:
        raise GnnzooError("no material matches the filters")
    ids = list(found)
    if request.sample is not None:
        if request.sample > len(ids):
            raise GnnzooError(
                f"a sample of {request.sample:,} is more than the {len(ids):,} materials that match"
            )
        # Ranking by a hash depends on no order, and a larger sample contains a smaller one.
        ids.sort(key=lambda name: hashlib.sha256(f"{request.seed}:{name}".encode()).digest())
        del ids[request.sample :]
    return [found[name]["material_id"] for name in sorted(ids, key=lambda name: (len(name), name))]


def documents_by_id(
    client: Client, query: Mapping[str, str], ids: Sequence[str]
) -> dict[str, Document]:
    """Return the documents of these ids, keyed by numeric id.

    An id in letters is asked for as a number first, and then as it was given.
    """
    found = _ask_for_ids(client, query, [numeric_id(name) for name in ids])
    lettered = [name for name in ids if name != numeric_id(name) and numeric_id(name) not in found]
    return found | _ask_for_ids(client, query, lettered)


def _ask_for_ids(
    client: Client, query: Mapping[str, str], ids: Sequence[str]
) -> dict[str, Document]:
    if not ids:
        return {}
    try:
        return _all_documents(client, {**query, "material_ids": ",".join(ids)})
    except TooManyIdsError:
        if len(ids) == 1:
            raise
    half = len(ids) // 2
    return _ask_for_ids(client, query, ids[:half]) | _ask_for_ids(client, query, ids[half:])


def _count(client: Client, query: Mapping[str, str]) -> int:
    return client.summaries({**query, "_fields": "material_id", "_limit": 1})[1]


def _all_documents(client: Client, query: Mapping[str, str]) -> dict[str, Document]:
    """Return all matching documents by id, paging until as many came as the service counts."""
    found: dict[str, Document] = {}
    total = None
    fruitless_passes = 0
    while fruitless_passes < _MAX_FRUITLESS_PASSES:
        known, skip = len(found), 0
        # Other page edges uncover rows that the same edges would hide again.
        limit = max(1, PAGE_ROWS - fruitless_passes)
        while total is None or skip < total:
            page, count = client.summaries({**query, "_limit": limit, "_skip": skip})
            found.update((numeric_id(document["material_id"]), document) for document in page)
            if total not in (None, count) or len(found) > count:
                raise GnnzooError("the database changed during the download. Run the command again")
            total = count
            if len(found) == total:
                return found
            skip += len(page) or total
        fruitless_passes = fruitless_passes + 1 if len(found) == known else 0
    raise GnnzooError(
        f"the service counts {total:,} materials but gives only {len(found):,} different ones. "
        "Try again later, or narrow the filters"
    )
