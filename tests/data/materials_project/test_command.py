from pathlib import Path

import gnnzoo
from tests.data.materials_project.mock_service import KEY
from tests.samples import TINY_ARGUMENTS


def test_what_fetch_writes_trains_and_the_key_is_nowhere(cli):
    fetched = cli("fetch", "mp", "--out=mp.json.gz", "--filter=band_gap_min=0.5", "--sample=15")
    assert "holds 15 rows" in fetched.err
    assert cli("train", "mp.json.gz", "--target=band_gap", "--out=run", *TINY_ARGUMENTS).status == 0
    assert gnnzoo.load("run").card.data["source"]["database_version"] in fetched.err
    assert Path("run/predictions.csv").read_text().splitlines()[1].startswith("mp-")
    assert KEY not in fetched.err
    assert not any(
        KEY.encode() in path.read_bytes() for path in Path("run").rglob("*") if path.is_file()
    )


def test_ids_that_did_not_come_are_reported(cli):
    Path("ids.txt").write_text("\ufeffmp-1\r\nmp-99999\r\n")
    assert "did not come: mp-99999" in cli("fetch", "mp", "--ids-file=ids.txt", "--id=mp-2").err
