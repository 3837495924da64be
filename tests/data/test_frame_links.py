"""A table whose rows name frames of one file, as `md.xyz@3` does."""

from pathlib import Path

from ase.io import write

from gnnzoo.data.sources.reading import read_source
from gnnzoo.formats import paths
from tests.samples import salts


def test_a_file_is_read_once_for_all_the_rows_that_name_its_frames(monkeypatch):
    write("md.xyz", frames := salts(6))
    Path("t.csv").write_text("file,y\n" + "".join(f"md.xyz@{k},1\n" for k in (4, 0, 9, 4, 2)))
    opened, parsers = [], paths._parsers
    monkeypatch.setattr(paths, "_parsers", lambda path: opened.append(path) or parsers(path))
    entries = read_source("t.csv").entries
    assert "md.xyz@9: it has no such structure" in entries.pop(2).problem
    for entry, index in zip(entries, (4, 0, 4, 2), strict=True):
        assert entry.id == f"md.xyz@{index}"
        assert entry.material.sites.numbers.tolist() == frames[index].numbers.tolist()
    assert len(opened) == 1
