import gzip
import json
import random

import pytest

from gnnzoo.data.materials_project.fetch import FetchResult, fetch_mp
from gnnzoo.data.materials_project.request import numeric_id
from gnnzoo.data.materials_project.storage import partial_download
from gnnzoo.errors import GnnzooError
from tests.data.materials_project.mock_service import (
    DEPRECATED,
    GNOME,
    KEY,
    NO_GAP,
    RETIRED,
    document,
)

USUAL = [f"mp-{n}" for n in range(1, 41) if n not in (RETIRED, DEPRECATED, GNOME)]


def saved_ids(path):
    return [row[0] for row in json.loads(path.read_text())["data"]]


def interrupt(service, out, **request):
    """Stop a download after two of its batches."""
    service.interfere = lambda *_: len(service.structure_requests()) > 2 and (500, {}, {})
    with pytest.raises(GnnzooError, match="HTTP 500"):
        fetch_mp(out, **request)
    assert not out.exists()
    service.interfere = lambda *_: None
    service.requests.clear()


def test_every_row_comes_once_although_pages_have_no_order(tmp_path):
    out = tmp_path / "new" / "mp.json.gz"
    assert fetch_mp(out) == FetchResult(len(USUAL), "2026.04.13", [])
    saved = json.loads(gzip.decompress(out.read_bytes()))
    columns = ["material_id", "structure", "formation_energy_per_atom", "band_gap"]
    assert saved["columns"] == [*columns, "energy_above_hull"]
    assert saved["data"] == [
        [document(int(name[3:]))[column] for column in saved["columns"]] for name in USUAL
    ]
    assert saved["data"][NO_GAP - 1][3] is None
    assert saved["source"]["database_version"] == "2026.04.13"
    assert saved["source"]["licences"] == {"BY-C": len(USUAL)}
    assert not list(out.parent.glob("*.download"))


def test_filters(out):
    fetch_mp(out, filters={"band_gap_min": "3.5", "band_gap_max": "99", "is_stable": "true"})
    assert saved_ids(out) == ["mp-36", "mp-38", "mp-40"]


def test_gnome_rows_come_on_request_with_their_licence(out):
    fetch_mp(out, ids=["mp-1", f"mp-{GNOME}"], fields=["builder_meta.license"], include_gnome=True)
    saved = json.loads(out.read_text())
    assert [row[2] for row in saved["data"]] == ["BY-C", "BY-NC"]
    assert saved["source"]["licences"] == {"BY-C": 1, "BY-NC": 1}


def test_ids_keep_their_order_and_missing_ones_are_reported(service, out):
    service.rows[1]["structure"] = None
    absent = [f"mp-{n}" for n in (2, RETIRED, DEPRECATED, GNOME)]
    result = fetch_mp(out, ids=["mp-9", *absent, " MP-3 ", "mp-9"])
    assert (result.rows, result.missing_ids) == (2, absent)
    assert saved_ids(out) == ["mp-9", "mp-3"]


def test_ids_in_letters_are_saved_as_numbers(service, out):
    assert numeric_id("mp-aaaaaaft") == "mp-149"
    service.always_letters = True
    service.rows.append(document(149) | {"material_id": "mp-aaaaaaft"})
    assert fetch_mp(out, ids=["mp-aaaaaabb", "mp-27", "mp-4", "mp-aaaaaaft"]).missing_ids == []
    assert saved_ids(out) == ["mp-27", "mp-4", "mp-149"]


@pytest.mark.parametrize("status", [414, 422])
def test_long_id_lists_are_split(service, out, status):
    service.most_ids, service.status_past_most_ids = 3, status
    fetch_mp(out, ids=USUAL)
    assert saved_ids(out) == USUAL
    assert status in service.statuses


def test_a_sample_depends_on_the_seed_and_not_on_the_order_of_pages(service, tmp_path):
    def sample(name, size, seed):
        service.order = random.Random(name)
        fetch_mp(tmp_path / name, sample=size, seed=seed)
        return saved_ids(tmp_path / name)

    first = sample("a.json", 8, seed=1)
    assert len(set(first)) == 8
    assert first == sample("b.json", 8, seed=1) != sample("c.json", 8, seed=2)
    assert set(first) < set(sample("d.json", 20, seed=1))


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"fields": ["bandgap"]}, "no field 'bandgap'"),
        ({"filters": {"bandgap_min": "1"}}, "has no effect"),
        ({"filters": {"stable": "true"}}, "has no effect"),
        ({"filters": {"band_gap_min": "99"}}, "no material matches"),
        ({"filters": {"_limit": "5"}}, "not a filter"),
        ({"filters": {"material_ids": "mp-1"}}, "use --id"),
        ({"ids": []}, "empty"),
        ({"ids": ["149"]}, "not an id such as mp-149: '149'"),
        ({"ids": [f"mp-{RETIRED}"]}, "none of the ids"),
        ({"ids": ["mp-1"], "sample": 1}, "not both"),
        ({"sample": 0}, "at least 1"),
        ({"sample": 100}, "more than the 37"),
    ],
)
def test_mistaken_requests_write_nothing(out, request_, message):
    with pytest.raises(GnnzooError, match=message):
        fetch_mp(out, **request_)
    assert not out.exists()


def test_the_name_must_say_json(tmp_path):
    with pytest.raises(GnnzooError, match=r"\.json\.gz"):
        fetch_mp(tmp_path / "mp.csv")


def test_rows_that_never_come_are_an_error(service, out):
    service.uncounted = 1
    with pytest.raises(GnnzooError, match="counts 38 materials but gives only 37"):
        fetch_mp(out)


def test_resuming_asks_only_for_the_rest_and_gives_the_same_bytes(service, tmp_path):
    out, whole = tmp_path / "resumed.json.gz", tmp_path / "whole.json.gz"
    interrupt(service, out)
    for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        content = file.read_bytes()
        assert KEY.encode() not in (gzip.decompress(content) if file.suffix == ".gz" else content)
    fetch_mp(out)
    asked = [query["material_ids"] for query in service.requests if query]
    assert ",".join(asked) == ",".join(USUAL[20:])
    fetch_mp(whole)
    assert out.read_bytes() == whole.read_bytes()
    assert KEY.encode() not in gzip.decompress(out.read_bytes())


def test_another_request_does_not_resume(service, out):
    interrupt(service, out)
    fetch_mp(out, fields=["band_gap"])
    assert {len(row) for row in json.loads(out.read_text())["data"]} == {3}


def test_another_database_version_does_not_resume(service, out):
    interrupt(service, out, fields=["band_gap"])
    service.version = "2026.10.01"
    service.rows = [row | {"band_gap": 7.0} for row in service.rows]
    assert fetch_mp(out, fields=["band_gap"]).database_version == "2026.10.01"
    assert {row[2] for row in json.loads(out.read_text())["data"]} == {7.0}


def test_a_release_during_the_download_is_refused(service, out):
    def release(path, query):
        if len(service.structure_requests()) == 2:
            service.version = "2026.10.01"

    service.interfere = release
    with pytest.raises(GnnzooError, match="changed from version"):
        fetch_mp(out)
    assert not out.exists()


def test_a_finished_download_is_reused_and_never_replaced(service, out):
    ids = ["mp-1", f"mp-{RETIRED}"]
    result, content = fetch_mp(out, ids=ids), out.read_bytes()
    assert fetch_mp(out, ids=ids) == result
    assert len(service.structure_requests()) == 1
    with pytest.raises(GnnzooError, match="holds another request"):
        fetch_mp(out, ids=["mp-2"])
    service.version = "2026.10.01"
    with pytest.raises(GnnzooError, match=r"holds database version 2026\.04\.13"):
        fetch_mp(out, ids=ids)
    assert out.read_bytes() == content


@pytest.mark.parametrize("damage", [lambda content: content[:-20], lambda content: b"{}"])
def test_a_cut_or_foreign_file_is_left_alone(out, damage):
    fetch_mp(out, ids=["mp-1"])
    content = damage(out.read_bytes())
    out.write_bytes(content)
    with pytest.raises(GnnzooError, match="holds something else"):
        fetch_mp(out, ids=["mp-1"])
    assert out.read_bytes() == content


def test_overwrite_replaces_another_file_and_leaves_nothing_beside_it(service, out):
    out.write_text("mine")
    with pytest.raises(GnnzooError, match="pass --overwrite"):
        fetch_mp(out, ids=["mp-1"])
    assert not service.requests
    for name in ("mp-1", "mp-2"):
        fetch_mp(out, ids=[name], overwrite=True)
        assert saved_ids(out) == [name]
    assert list(out.parent.glob(f"*{out.name}*")) == [out]


@pytest.mark.parametrize("name", ["0.json.gz", "plan.json"])
def test_a_damaged_part_of_a_download_is_fetched_again(service, out, name):
    interrupt(service, out)
    part = out.with_name(f".{out.name}.download") / name
    part.write_bytes(part.read_bytes()[:-9])
    fetch_mp(out)
    assert saved_ids(out) == USUAL


def test_two_downloads_cannot_share_a_name(out):
    with partial_download(out), pytest.raises(GnnzooError, match="another download"):
        fetch_mp(out)
