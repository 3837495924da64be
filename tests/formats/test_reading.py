import gzip
import subprocess
import sys
from pathlib import Path

import pytest

from gnnzoo.errors import GnnzooError
from gnnzoo.formats import text
from gnnzoo.formats.paths import find_structure_files, read_entries
from gnnzoo.formats.registry import FORMATS, Format, is_structure_file
from gnnzoo.formats.xyz import read_xyz

POSCAR = "copper\n3.6\n0 .5 .5\n.5 0 .5\n.5 .5 0\nCu\n1\nDirect\n0 0 0\n"
FRAMES = "1\n\nHe 0 0 0\n1\n\nNe 0 0 0\n"
NAMES = ["a.cif", "POSCAR", "a.xyz", "a.db", "a.json"]


@pytest.mark.parametrize("name", ["POSCAR_x", "x.VASP", "CONTCAR.MD", "cu.poscar.GZ", "1-contcar"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_usual_names(read, name, pack):
    assert is_structure_file(name)
    assert read(name, pack(POSCAR.encode()))[0].formula == "Cu1"


@pytest.mark.parametrize("name", [*NAMES, "a.docx"])
@pytest.mark.parametrize("content", [b"", bytes(range(256)), gzip.compress(b"1\n" * 99)[:-12]])
def test_rubbish_is_one_failed_entry(read, name, content):
    (entry,) = read(name, content)
    assert entry.material is None
    assert entry.problem
    assert "Error" not in entry.problem


def test_missing_file_and_folder(tmp_path):
    assert next(read_entries(tmp_path / "a.db")).problem == "there is no such file"
    assert "folder" in next(read_entries(tmp_path)).problem
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", NAMES)
def test_unpacked_size_is_limited(read, monkeypatch, name):
    monkeypatch.setattr(text, "MAX_BYTES", 10_000)
    (entry,) = read(name + ".gz", gzip.compress(b"9\n" + b"H 0 0 0\n" * 10_000))
    assert "larger than the limit" in entry.problem


def test_index_selects_one_structure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.xyz").write_text(FRAMES)
    Path("POSCAR@1").write_text(POSCAR)
    assert [entry.id for entry in read_entries("./a.xyz")] == ["./a.xyz@0", "./a.xyz@1"]
    assert [(e.id, e.formula) for e in read_entries("a.xyz@1")] == [("a.xyz@1", "Ne1")]
    for beyond in ("a.xyz@2", "a.xyz@-1"):
        assert "holds 2, counted from 0" in next(read_entries(beyond)).problem
    assert next(read_entries("POSCAR@1")).formula == "Cu1"


def test_frames_before_a_cut_in_a_gzip_file_are_kept(read):
    *whole, last = read("a.xyz.gz", gzip.compress(FRAMES.encode() * 50)[:-8])
    assert [entry.formula for entry in whole[:2]] == ["He1", "Ne1"]
    assert "cut short" in last.problem


def test_finding_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wanted = ["d/2.cif", "d/10.CIF.gz", "d/run/CONTCAR", "d/x[1].cif"]
    ignored = ["d/._2.cif", "d/.git/a.json", "d/atom_init.json", "d/POSCAR.png", "e/id_prop.csv"]
    for path in map(Path, wanted + ignored):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    Path("d/run/loop").symlink_to(tmp_path / "d")

    def found(*inputs):
        return [path.as_posix() for path in find_structure_files(inputs)]

    assert found("z.cif", "d", "d/x[1].cif") == ["z.cif", *wanted, "d/x[1].cif"]
    assert found("d/*.cif") == ["d/2.cif", "d/x[1].cif"]
    for empty in ("e", "d/*.xyz"):
        with pytest.raises(GnnzooError, match="no structure file"):
            found(empty)


def test_reading_imports_no_heavy_library(tmp_path):
    (tmp_path / "POSCAR").write_text(POSCAR)
    script = (
        "import sys\n"
        "from gnnzoo.formats import objects, paths\n"
        "from gnnzoo.structures import disorder\n"
        f"assert next(paths.read_entries({str(tmp_path / 'POSCAR')!r})).material\n"
        "print({'torch', 'vesin', 'ase', 'pymatgen', 'pandas', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_a_new_format_is_one_line_of_the_table(tmp_path, read, monkeypatch):
    monkeypatch.setitem(FORMATS, "movie", Format("a movie", read_xyz, (".ani",), ("MOVIE",)))
    for name in ("a.ANI", "run-movie.gz"):
        assert [entry.formula for entry in read(name, FRAMES)] == ["He1", "Ne1"]
    assert [path.name for path in find_structure_files([tmp_path])] == ["a.ANI", "run-movie.gz"]
    assert "MOVIE or .ani" in read("a.docx", FRAMES)[0].problem
    with pytest.raises(GnnzooError, match="JSON or a movie"):
        list(find_structure_files(["*.none"]))


@pytest.mark.parametrize("name", ["a.cif", "POSCAR", "a.xyz", "a.sdf", "a.json", "OUTCAR", "a.out"])
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf_16_is_refused_by_name(read, name, encoding):
    (entry,) = read(name, POSCAR.encode(encoding))
    assert "save it as UTF-8" in entry.problem


def test_text_after_the_atoms_of_an_xyz_is_ignored_unless_it_may_be_atoms_or_a_cell(read):
    frame = "2\n{}\nH 0 0 0 0.1\nH 0 0 0.74 -0.1\n\n{}\n"
    table = "Chargemol version 3.5\n 1 H 0.0 0.0 0.0 0.1"
    (entry,) = read("a.xyz", frame.format("Nonperiodic system", table))
    assert entry.formula == "H2" and "is ignored" in entry.material.notes[0]
    jmol = 'jmolscript: load "" {1 1 1} unitcell [{ 4.0 0 0 }, { 0 5.0 0 }, { 0 0 6.0 }]'
    assert read("a.xyz", frame.format(jmol, table))[0].material.sites.volume == pytest.approx(120)
    for rest in ("2 atoms\n\nH 0 0 0\nH 0 0 1", "VEC1 4 0 0", "4 0 0\n0 4 0\n0 0 4"):
        assert "too long" in read("a.xyz", frame.format("", rest))[0].problem
