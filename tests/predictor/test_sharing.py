"""Models by address, against a local mock of the hub and its file store."""

import hashlib
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import gnnzoo
from tests.samples import salt_table, salts

ON_HUB = "/lab/gaps/resolve/main/model.safetensors"


@pytest.fixture
def hub(trained, tmp_path, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            mock.requests.append((self.command, self.path, self.headers["Authorization"]))
            status = mock.status or (
                200 if self.path == "/store" else 302 if self.path in mock.paths else 404
            )
            body = mock.body if status == 200 else b""
            self.send_response(status)
            if status == 302:
                self.send_header("Location", f"{mock.address}/store")
                self.send_header("X-Linked-Etag", f'"{mock.sha256}"')
                self.send_header("X-Linked-Size", str(len(mock.body)))
                self.send_header("X-Repo-Commit", mock.sha256[:40])
            if mock.error_code:
                self.send_header("X-Error-Code", mock.error_code)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_GET = do_HEAD = answer

        def log_message(self, *args):
            pass

    mock = HTTPServer(("127.0.0.1", 0), Handler)
    mock.body, mock.address = (
        (trained / "model.safetensors").read_bytes(),
        f"http://127.0.0.1:{mock.server_port}",
    )
    mock.sha256, mock.requests, mock.paths, mock.status = (
        hashlib.sha256(mock.body).hexdigest(),
        [],
        [ON_HUB],
        None,
    )
    mock.error_code = None
    threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
    keep_to(mock, tmp_path / "hf", monkeypatch)
    monkeypatch.setenv("GNNZOO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    yield mock
    mock.shutdown()
    mock.server_close()


def keep_to(mock, home, monkeypatch):
    """Let huggingface_hub reach nothing but the mock, with no telemetry and nobody's token."""
    monkeypatch.setenv("HF_ENDPOINT", mock.address)
    monkeypatch.setenv("HF_HOME", str(home))
    for switch in ("HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_XET"):
        monkeypatch.setenv(switch, "1")
    for variable in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
        monkeypatch.delenv(variable, raising=False)
    from huggingface_hub import constants

    # It reads most variables once, on import, and that may have happened in an earlier test.
    for name, value in {
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_DISABLE_XET": True,
        "HF_HUB_OFFLINE": False,
        "HF_HUB_CACHE": str(home / "hub"),
        "HF_TOKEN_PATH": str(home / "token"),
    }.items():
        monkeypatch.setattr(constants, name, value)

    resolve = socket.getaddrinfo

    def resolve_only_the_mock(host, port, *arguments, **options):
        if (host, port) != mock.server_address:
            pytest.fail(f"a connection to {host}:{port} was about to be made")
        return resolve(host, port, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_only_the_mock)


def downloads(hub):
    return sum(request[:2] == ("GET", "/store") for request in hub.requests)


def test_a_hub_model_is_fetched_once_and_serves_while_the_hub_is_down(hub, trained, cli):
    atoms = salts(1)[0]
    expected = gnnzoo.load(trained).predict(atoms)
    assert (
        gnnzoo.load("hf:lab/gaps").predict(atoms)
        == gnnzoo.load("hf:lab/gaps").predict(atoms)
        == expected
    )
    hub.status = 503
    atoms.write("a.cif")
    outcome = cli("predict", "hf:lab/gaps", "a.cif")
    assert float(outcome.rows[0]["y"]) == pytest.approx(expected["y"])
    assert "last fetched" in outcome.err and downloads(hub) == 1


def test_offline_mode_asks_nothing_and_serves_the_last_copy(hub, monkeypatch):
    card = gnnzoo.load("hf:lab/gaps").card
    hub.requests.clear()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert gnnzoo.load("hf:lab/gaps").card == card
    with pytest.raises(gnnzoo.GnnzooError, match="cannot reach the hub"):
        gnnzoo.load("hf:lab/other")
    assert not hub.requests


def test_a_pinned_hub_model_is_verified_and_then_needs_no_hub(hub, tmp_path):
    with pytest.raises(gnnzoo.GnnzooError, match="wrong sha256"):
        gnnzoo.load(f"hf:lab/gaps#sha256={'0' * 64}")
    name = f"hf:lab/gaps#sha256={hub.sha256}"
    card = gnnzoo.load(name).card
    hub.requests.clear()
    assert gnnzoo.load(name).card == card and not hub.requests
    kept = [path.name for path in (tmp_path / "cache" / "models").iterdir()]
    assert kept == [f"{hub.sha256}.safetensors"]
    with pytest.raises(gnnzoo.GnnzooError, match=r"could not download .* answered 404"):
        gnnzoo.load(f"hf:lab/none#sha256={'0' * 64}")


def test_a_download_that_differs_from_the_hubs_hash_is_discarded(hub, tmp_path):
    hub.body = hub.body[:-1] + b"x"
    with pytest.raises(gnnzoo.GnnzooError, match="wrong sha256"):
        gnnzoo.load("hf:lab/gaps")
    assert not list((tmp_path / "cache").rglob("*.safetensors"))


def test_a_hub_that_gives_no_sha256_needs_a_pinned_one(hub):
    sha256, hub.sha256 = hub.sha256, "a" * 40  # git's own hash, as for a small file
    with pytest.raises(gnnzoo.GnnzooError, match="add #sha256=HASH"):
        gnnzoo.load("hf:lab/gaps")
    assert gnnzoo.load(f"hf:lab/gaps#sha256={sha256}").card.architecture == "cgcnn"


def test_only_a_hub_address_imports_the_hubs_library():
    script = "import sys, gnnzoo; gnnzoo.pretrained(); print('huggingface_hub' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_a_new_upload_replaces_the_cached_one(hub, trained, tmp_path):
    model = gnnzoo.load("hf:lab/gaps")
    model.card = model.card.model_copy(update={"seed": 7})
    model.save("new.safetensors")
    hub.body = (tmp_path / "new.safetensors").read_bytes()
    hub.sha256 = hashlib.sha256(hub.body).hexdigest()
    assert gnnzoo.load("hf:lab/gaps").card.seed == 7


def test_a_file_a_revision_and_a_token_reach_the_hub(hub, monkeypatch):
    hub.paths.append("/lab/gaps/resolve/v2/small/gap.safetensors")
    monkeypatch.setenv("HF_TOKEN", "secret")
    gnnzoo.load("hf:lab/gaps/small/gap.safetensors@v2")
    assert hub.requests[0] == ("HEAD", hub.paths[-1], "Bearer secret")


def test_the_token_of_a_login_reaches_the_hub(hub, tmp_path):
    (tmp_path / "hf").mkdir(exist_ok=True)
    (tmp_path / "hf" / "token").write_text("saved")
    gnnzoo.load("hf:lab/gaps")
    assert hub.requests[0] == ("HEAD", ON_HUB, "Bearer saved")


def test_the_hub_is_asked_about_a_commit_only_once(hub):
    commit = hub.sha256[:40]
    hub.paths.append(ON_HUB.replace("main", commit))
    card = gnnzoo.load(f"hf:lab/gaps@{commit}").card
    hub.requests.clear()
    assert gnnzoo.load(f"hf:lab/gaps@{commit}").card == card and not hub.requests


@pytest.mark.parametrize("status", [401, 403])
def test_a_gated_repository_is_called_gated(hub, status):
    hub.status, hub.error_code = status, "GatedRepo"
    for name in ("hf:lab/gaps", f"hf:lab/gaps#sha256={hub.sha256}"):
        with pytest.raises(gnnzoo.GnnzooError, match="gated: accept its terms"):
            gnnzoo.load(name)


def test_an_address_with_a_hash_is_verified_cached_and_can_be_a_parent(hub, cli, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "secret")
    whole, address = hub.body, f"{hub.address}/store#sha256={hub.sha256}"
    hub.body = whole[:-1] + b"x"
    with pytest.raises(gnnzoo.GnnzooError, match="wrong sha256"):
        gnnzoo.load(address)
    hub.body = whole
    assert "cgcnn" in cli("list", address).out
    child = gnnzoo.fit(salt_table(12), parent=address, settings={"train.epochs": 1})
    assert (child.card.parent, downloads(hub)) == (f"{hub.address}/store", 2)
    assert not any(token for _, _, token in hub.requests)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("{}/store", "must end in #sha256="),
        ("hf:gaps", "expected hf:owner/repo"),
        ("hf:lab/-gaps", "hf:lab/-gaps: Repo id"),
        ("hf:lab/none", "no such repository"),
        ("formation-enrgy", "did you mean 'formation-energy'"),
    ],
)
def test_a_bad_name_says_why(hub, name, message):
    with pytest.raises(gnnzoo.GnnzooError, match=message):
        gnnzoo.load(name.format(hub.address))
