"""Damaged files, full disks, read-only folders and signals."""

import gzip
import os
import resource
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import Mock

import numba.core.caching
import pytest
import torch

import gnnzoo
from gnnzoo import GnnzooError
from gnnzoo.files import read_json, replacing, write_text
from gnnzoo.jit import cached_njit
from gnnzoo.runs.folder import remove_leftovers
from gnnzoo.train import trainer
from gnnzoo.train.config_files import parse_assignments, read_config_file
from gnnzoo.train.recorder import AtomicCheckpointIO, Recorder, usable_checkpoint
from tests.samples import TINY, salt_table


@contextmanager
def file_size_limit(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def zeroed(content, start, length=4096):
    return content[:start] + bytes(length) + content[start + length :]


def test_a_checkpoint_that_is_cut_or_zeroed_anywhere_is_not_used():
    path = Path("last.ckpt")
    AtomicCheckpointIO().save_checkpoint({"w": [torch.rand(3000) for _ in range(5)]}, path)
    assert usable_checkpoint(Path()) == path
    whole = path.read_bytes()
    for start in range(0, len(whole) - 4096, 1000):
        for damaged in (whole[:start], zeroed(whole, start)):
            path.write_bytes(damaged)
            assert usable_checkpoint(Path()) is None


def test_a_run_with_a_damaged_checkpoint_starts_afresh(monkeypatch, capsys):
    def fit(out):
        return gnnzoo.fit(salt_table(12), "y", "cgcnn", out=out, settings=TINY).state_dict()

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Recorder, "on_train_end", Mock(side_effect=KeyboardInterrupt))
        fit("run")
    Path("run/last.ckpt").write_bytes(Path("run/last.ckpt").read_bytes()[:-500])
    torch.testing.assert_close(fit("run"), fit("whole"), rtol=0, atol=0)
    assert "last.ckpt is damaged, so training starts afresh" in capsys.readouterr().err


def test_a_file_that_does_not_fit_is_named_and_the_earlier_one_stays():
    write_text(Path("a.txt"), "earlier")
    with pytest.raises(GnnzooError, match=r"a\.txt: File too large"), file_size_limit(1000):
        write_text(Path("a.txt"), "x" * 2000)
    with pytest.raises(GnnzooError, match=r"last\.ckpt: File too large"), file_size_limit(1000):
        AtomicCheckpointIO().save_checkpoint({"w": torch.rand(3000)}, "last.ckpt")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"a.txt": "earlier"}


def doubled(x):
    return 2 * x


def test_a_kernel_compiles_without_a_place_for_its_cache(monkeypatch):
    def read_only(self):
        raise PermissionError

    monkeypatch.setattr(numba.core.caching._CacheLocator, "ensure_cache_path", read_only)
    with pytest.raises(RuntimeError, match="no locator available"):
        numba.njit(cache=True)(doubled)
    assert cached_njit()(doubled)(21) == 42


def test_a_kernel_compiles_on_a_full_disk(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.core.config, "CACHE_DIR", str(tmp_path))
    with file_size_limit(10):
        result = cached_njit()(doubled)(21)
    assert result == 42


def aliases(levels, width):
    lines = [f"a{k}: &a{k} [{', '.join([f'*a{k - 1}'] * width)}]" for k in range(1, levels)]
    return "\n".join(["a0: &a0 x", *lines])


HOSTILE_YAML = {
    "lists": ("[" * 5000 + "]" * 5000, "nested more than 50"),
    "sections": ("".join(" " * k + "a:\n" for k in range(3000)), "nested more than 50"),
    "chain": (aliases(3000, 1), "nested more than 50"),
    "loop": ("train: &a {a: *a}", "nested more than 50"),
    "laughs": (aliases(30, 9), "aliases repeat"),
    "tag": ("train: !!int x", "does not fit its type"),
}


@pytest.mark.parametrize("name", HOSTILE_YAML)
def test_yaml_past_the_limits_is_refused_at_once(name):
    text, message = HOSTILE_YAML[name]
    Path("a.yaml").write_text(text)
    start = time.process_time()
    with pytest.raises(GnnzooError, match=rf"a\.yaml: .*{message}"):
        read_config_file(Path("a.yaml"))
    with pytest.raises(GnnzooError, match="cannot read the value"):
        parse_assignments([f"model.width={text}"])
    assert time.process_time() - start < 5


def test_ordinary_aliases_are_read():
    Path("a.yaml").write_text("targets:\n  a: &same {unit: eV}\n  b: *same\n")
    assert read_config_file(Path("a.yaml")) == {"targets.a.unit": "eV", "targets.b.unit": "eV"}


@pytest.mark.parametrize("text", ["[" * 100_000, '{"a": '], ids=["deep", "cut"])
def test_json_that_cannot_be_read_is_named(text):
    Path("a.json").write_text(text)
    with pytest.raises(GnnzooError, match=r"^a\.json: "):
        read_json(Path("a.json"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_temporary_file(number):
    before = signal.signal(number, signal.SIG_DFL)
    try:
        with pytest.raises(SystemExit) as stop, replacing(Path("a.csv")) as temporary:
            temporary.write_text("half")
            signal.raise_signal(number)
        assert signal.getsignal(number) == signal.SIG_DFL
    finally:
        signal.signal(number, before)
    assert stop.value.code == 128 + number
    assert not list(Path().iterdir())


def test_nohup_still_holds():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with replacing(Path("a.csv")) as temporary:
            signal.raise_signal(signal.SIGHUP)
            temporary.write_text("whole")
    finally:
        signal.signal(signal.SIGHUP, before)
    assert Path("a.csv").read_text() == "whole"


def test_what_a_killed_worker_left_is_removed():
    write_text(Path("out/fold_0/run.json"), "{}")
    Path("out/fold_0/.last.ckpt.0123abcd.part").touch()
    remove_leftovers(Path("out"))
    assert [path.name for path in Path("out/fold_0").iterdir()] == ["run.json"]


def test_a_sweep_misses_its_logger_before_it_writes_or_trains(monkeypatch):
    monkeypatch.setattr(trainer, "make_trainer", lambda *_: pytest.fail("training began"))
    monkeypatch.setitem(sys.modules, "comet_ml", None)  # as if it were not installed
    grid = {"train.logger": ["csv", "comet"]}
    with pytest.raises(GnnzooError, match="pip install comet-ml"):
        gnnzoo.sweep(salt_table(20), grid, "cgcnn", targets="y", settings=TINY, out="out")
    assert not Path("out").exists()


@pytest.mark.parametrize("content", [gzip.compress(b""), os.urandom(8)])
def test_bytes_stay_out_of_a_tests_id(request, content):
    assert request.node.callspec.id in ("content0", "content1")
