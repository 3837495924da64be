"""gnnzoo replaces only what it wrote, whichever command writes."""

import gzip
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from ase.build import bulk

import gnnzoo
from gnnzoo import GnnzooError
from gnnzoo.files import CHECKSUMS_FILE, WriteGuard
from gnnzoo.matbench.tasks import TASKS
from gnnzoo.report.page import write_report
from gnnzoo.train import trainer
from tests.samples import TINY, TINY_ARGUMENTS, salt_table, write_salt_folder, write_task

MINE = "id,formula,gap,note\ns1,NaCl,8.5,three weeks of work\n"
REFUSAL = "pass --overwrite"
QUICK = TINY | {"train.epochs": 1, "train.logger": None}


def write(path, text="id,gap\n1,2\n", kind="predict", **options):
    guard = WriteGuard(**options)
    guard.check(Path(path), kind)
    with guard.replacing(Path(path), kind) as temporary:
        temporary.write_text(text)


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def append(path, text="a line of my own\n"):
    with Path(path).open("a") as file:
        file.write(text)


def unsupported(*arguments):
    raise OSError("not supported")


@pytest.fixture(params=["attributes", "cache"])
def file_system(request, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("GNNZOO_CACHE", str(tmp_path_factory.mktemp("cache")))
    if request.param == "cache":
        for name in ("setxattr", "getxattr"):
            monkeypatch.setattr(os, name, unsupported, raising=False)


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(trainer, "make_trainer", lambda *_: pytest.fail("training began"))


def test_only_the_same_commands_unchanged_output_is_replaced(file_system):
    write("a.csv")
    Path("a.csv").rename("moved.csv")
    write("moved.csv", "id,gap\n1,3\n")
    assert contents() == {Path("moved.csv"): b"id,gap\n1,3\n"}
    with pytest.raises(GnnzooError, match=REFUSAL):
        write("moved.csv", kind="relax")
    append("moved.csv")
    with pytest.raises(GnnzooError, match=REFUSAL):
        write("moved.csv")
    write("moved.csv", "new", overwrite=True)
    assert Path("moved.csv").read_text() == "new"


def test_a_header_is_no_proof(file_system):
    write("submission.csv", "id,gap\n1,2\n")
    Path("answers.csv").write_text("id,gap\n1,2.5\n")
    with pytest.raises(GnnzooError, match=REFUSAL):
        write("answers.csv")


def test_without_anywhere_to_record_it_an_output_is_still_written(monkeypatch):
    monkeypatch.setattr(os, "setxattr", unsupported, raising=False)
    Path("file").touch()
    monkeypatch.setenv("GNNZOO_CACHE", "file/cache")
    write("a.csv", "first")
    with pytest.raises(GnnzooError, match=REFUSAL):
        write("a.csv")
    assert Path("a.csv").read_text() == "first"


@pytest.mark.parametrize("given", ["run/model.safetensors", "run/model.safetensors@2", "run", "to"])
def test_an_input_is_kept_even_with_overwrite(given):
    write("run/model.safetensors")
    Path("to").symlink_to("run/model.safetensors")
    with pytest.raises(GnnzooError, match="is an input"):
        write("run/model.safetensors", overwrite=True, inputs=[None, object(), "x" * 999, given])


def test_a_file_saved_during_the_work_is_kept():
    with pytest.raises(GnnzooError, match=REFUSAL), WriteGuard().replacing(Path("a"), "predict"):
        Path("a").write_text(MINE)
    assert contents() == {Path("a"): MINE.encode()}


def test_a_link_is_written_through_and_a_mode_is_kept():
    Path("link").symlink_to("elsewhere/a.csv")
    write("link", "first")
    Path("link").chmod(0o600)
    write("link", "second")
    assert Path("link").is_symlink()
    assert Path("elsewhere/a.csv").read_text() == "second"
    assert Path("link").stat().st_mode & 0o777 == 0o600
    Path("elsewhere/a.csv").write_text(MINE)
    with pytest.raises(GnnzooError, match=REFUSAL):
        write("link")


def test_an_empty_file_is_free_but_a_folder_or_a_loop_never_is():
    Path("empty").touch()
    write("empty", "filled")
    assert Path("empty").read_text() == "filled"
    Path("folder").mkdir()
    Path("loop").symlink_to("loop")
    for name in ("folder", "loop"):
        with pytest.raises(GnnzooError, match="is not a file"):
            write(name, overwrite=True)


SINGLE_OUTPUTS = {
    "out.csv": ["predict", "band-gap", "si.cif"],
    "out.extxyz": ["relax", "silicon-potential", "si.cif"],
    "out.png": ["show", "si.cif", *TINY_ARGUMENTS],
}


@pytest.mark.parametrize("name", SINGLE_OUTPUTS)
def test_a_command_with_one_output(cli, name):
    bulk("Si").write("si.cif")
    command = [*SINGLE_OUTPUTS[name], "--out", name]
    Path(name).write_text(MINE)
    refused = cli(*command)
    assert (refused.status, Path(name).read_text()) == (2, MINE)
    assert REFUSAL in refused.err
    assert cli(*command, "--overwrite").status == 0
    assert cli(*command).status == 0
    append(name)
    assert REFUSAL in cli(*command).err
    assert set(contents()) == {Path("si.cif"), Path(name)}


def test_import_cgcnn_refuses_before_it_reads_anything(cli):
    Path("m.safetensors").write_text(MINE)
    assert REFUSAL in cli("import-cgcnn", "c.pth", "--atom-init=a.json", "--out=m.safetensors").err


BENCH = ["bench", "phonons", "--data-dir=data", "--jobs=1", *TINY_ARGUMENTS]
TRAIN = ["train", "data/labels.csv", "--structures=data/cifs", "--jobs=1", *TINY_ARGUMENTS]
FOLDS = [*TRAIN, "--set=split.folds=2"]
SWEEP = ["sweep", *TRAIN[1:], "--grid=train.loss=l1,mse"]
MD = ["md", "silicon-potential", "data/si.cif", "--steps=1"]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *((BENCH, name) for name in ("results.json.gz", "info.json", "reproduce.py")),
        ([*BENCH, "dielectric"], "report.html"),
        *((BENCH, f"phonons/{name}") for name in ("report.html", "fold_4/predictions.csv")),
        *((TRAIN, name) for name in ("config.yaml", "run.json", "report.html", "metrics.json")),
        *((FOLDS, name) for name in ("cross_validation.csv", "fold_1/history.csv")),
        (SWEEP, "best.yaml"),
        (MD, "log.csv"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_a_file_in_a_runs_way_is_refused_before_any_training(cli, no_training, command, name):
    write_salt_folder(Path("data"))
    write_task(Path("data"))
    write_task(Path("data"), "dielectric", "n")
    bulk("Si").write("data/si.cif")
    path = Path("out", name)
    path.parent.mkdir(parents=True)
    path.write_text(MINE)
    refused = cli(*command, "--out=out")
    assert f"{path} " in refused.err
    assert REFUSAL in refused.err
    assert contents(path.parent) == {path: MINE.encode()}


def test_overwrite_never_takes_a_foreign_file_for_progress():
    Path("run").mkdir()
    for name in ("metrics.json", "last.ckpt", "run.json", "notes.txt"):
        Path("run", name).write_text(MINE)
    gnnzoo.fit(salt_table(12), "y", "cgcnn", out="run", settings=QUICK, overwrite=True)
    assert json.loads(Path("run/metrics.json").read_text())["model"] == "cgcnn"
    assert Path("run/notes.txt").read_text() == MINE


def test_overwrite_spares_a_runs_own_data(cli):
    table, cifs = write_salt_folder(Path("run"))
    table = table.rename("run/predictions.csv")
    command = ["train", table, "--structures", cifs, *TINY_ARGUMENTS, "--out=run", "--overwrite"]
    assert "is an input" in cli(*command).err
    assert table.read_text().startswith("id,y\n")


def test_a_copied_folder_resumes_and_an_edited_table_is_the_users(monkeypatch):
    def sweep(out, **options):
        grid = {"train.loss": ["l1"]}
        return gnnzoo.sweep(
            salt_table(20), grid, "cgcnn", targets="y", out=out, settings=QUICK, **options
        )

    first = sweep("here")
    shutil.copytree("here", "there", copy_function=shutil.copyfile)
    monkeypatch.setenv("GNNZOO_CACHE", "another-cache")
    assert sweep("there").runs == first.runs
    Path("there", CHECKSUMS_FILE).unlink()  # as release 0.3 left a folder
    assert sweep("there").runs == first.runs
    append("there/sweep.csv")
    with pytest.raises(GnnzooError, match=r"sweep\.csv .* pass --overwrite"):
        sweep("there")
    sweep("there", overwrite=True)
    assert Path("there/sweep.csv").read_text() == Path("here/sweep.csv").read_text()


def test_an_edited_report_is_the_users_and_one_without_a_checksum_is_not(trained):
    page = write_report(trained, "page.html")
    whole = page.read_bytes()
    page.write_bytes(whole.replace(b"<title>", b"<title>My "))
    with pytest.raises(GnnzooError, match=REFUSAL):
        write_report(trained, page)
    page.write_bytes(whole.replace(b" sealed", b"", 1).rpartition(b"<!--")[0])
    assert write_report(trained, page).read_bytes() == whole
    with pytest.raises(GnnzooError, match="is an input"):
        write_report(trained, trained / "metrics.json", overwrite=True)


def test_a_submission_keeps_every_edit_to_its_info(cli, monkeypatch):
    monkeypatch.setitem(TASKS, "phonons", replace(TASKS["phonons"], rows=30))
    write_task(Path("data"))
    command = [*BENCH, "--set=train.epochs=1", "--out=out"]
    assert cli(*command).status == 0
    info = json.loads(Path("out/info.json").read_text())
    info |= {"authors": "Me", "notes": f"On a laptop. {info['notes']}".strip(), "url": "mine"}
    info["requirements"]["python"].append("mine==1")
    Path("out/info.json").write_text(json.dumps(info))
    assert cli(*command).status == 0
    assert json.loads(Path("out/info.json").read_text()) == info

    results = json.loads(gzip.decompress(Path("out/results.json.gz").read_bytes()))
    results["user_metadata"]["notes"] = "mine"
    Path("out/results.json.gz").write_bytes(gzip.compress(json.dumps(results).encode()))
    assert REFUSAL in cli(*command).err
