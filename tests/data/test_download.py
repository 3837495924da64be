import hashlib
import os
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import gnnzoo
from gnnzoo.data import download as matminer_sets
from gnnzoo.data.download import fetch_file
from gnnzoo.matbench.tasks import TASKS
from tests.samples import TINY, TINY_ARGUMENTS, write_task

NAME = "matbench_phonons.json.gz"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Answers with `server.faults` first, one for each request, and then with the whole file."""
    body = write_task(tmp_path / "served").read_bytes()
    answers = {
        "half": (200, len(body), body[: len(body) // 2]),
        "half, unannounced": (200, len(body) // 2, body[: len(body) // 2]),
        "html": (200, 17, b"<html>busy</html>"),
        "403": (403, 15, b"<html>no</html>"),
        "whole": (200, len(body), body),
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            mock.requests.append(self.path)
            status, length, data = answers[mock.faults.pop(0) if mock.faults else "whole"]
            self.send_response(status)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *args):
            pass

    mock = HTTPServer(("127.0.0.1", 0), Handler)
    mock.faults, mock.requests, mock.body = [], [], body
    mock.sha256 = hashlib.sha256(body).hexdigest()
    threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("GNNZOO_DATA_URL", f"http://127.0.0.1:{mock.server_port}")
    monkeypatch.setenv("GNNZOO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("MATMINER_DATA", str(tmp_path / "matminer"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setitem(TASKS, "phonons", replace(TASKS["phonons"], sha256=mock.sha256))
    yield mock
    mock.shutdown()
    mock.server_close()


@pytest.mark.parametrize("fault", ["half", "half, unannounced", "html", "403"])
def test_a_broken_download_is_not_kept_and_the_next_try_works(server, fault):
    server.faults.append(fault)
    with pytest.raises(gnnzoo.GnnzooError, match="could not download"):
        fetch_file(NAME, "", server.sha256)
    assert list(Path("cache/data").iterdir()) == []
    assert fetch_file(NAME, "", server.sha256).read_bytes() == server.body
    fetch_file(NAME, "", server.sha256)
    assert server.requests == [f"/{NAME}"] * 2


@pytest.mark.parametrize(("intact", "requests"), [(True, 0), (False, 1)])
def test_matminers_copy_is_used_only_if_its_hash_agrees(server, intact, requests):
    Path(os.environ["MATMINER_DATA"]).mkdir()
    Path(os.environ["MATMINER_DATA"], NAME).write_bytes(server.body if intact else b"three rows")
    assert fetch_file(NAME, "", server.sha256).read_bytes() == server.body
    assert len(server.requests) == requests


def test_a_cache_that_cannot_be_written_is_named(server, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("GNNZOO_CACHE", "file/cache")
    with pytest.raises(gnnzoo.GnnzooError, match=r"cannot write file/cache.*GNNZOO_CACHE"):
        fetch_file(NAME, "", server.sha256)


def test_offline_bench_says_which_file_to_put_where(server, cli, tmp_path):
    server.shutdown()
    server.server_close()
    result = cli("bench", "phonons")
    assert result.status == 2
    assert str(tmp_path / "cache" / "data" / NAME) in result.err


def test_bench_runs_on_what_it_downloads(server, cli):
    result = cli("bench", "matbench_phonons", "--folds=0", *TINY_ARGUMENTS)
    assert result.status == 0
    assert "UNOFFICIAL" not in result.out + result.err


def test_train_takes_a_matminer_set_by_name(server, monkeypatch):
    sets = matminer_sets.matminer_sets()
    sets["flla"]["hash"] = server.sha256
    monkeypatch.setattr(matminer_sets, "read_json", lambda path: sets)
    assert gnnzoo.fit("flla", model="cgcnn", settings=TINY).card.data["name"] == "flla"
    assert server.requests == ["/flla.json.gz"]
    with pytest.raises(gnnzoo.GnnzooError, match="has no structures"):
        gnnzoo.fit("matbench_steels")
