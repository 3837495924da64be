import threading

import pytest

from gnnzoo.data.materials_project import client, fetch, search
from tests.data.materials_project.mock_service import KEY, Clock, MockService


@pytest.fixture(autouse=True)
def service(monkeypatch, tmp_path):
    """Used by every test, so that none can reach the real service or a developer's own key."""
    clock = Clock()
    server = MockService(clock)
    threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
    monkeypatch.setenv("MP_API_ENDPOINT", server.address)
    monkeypatch.setenv("MP_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    for variable in ("PMG_MAPI_KEY", "PMG_CONFIG_FILE"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(client, "time", clock)
    monkeypatch.setattr("urllib3.util.retry.time", clock)
    monkeypatch.setattr(search, "PAGE_ROWS", 15)
    monkeypatch.setattr(fetch, "IDS_PER_BATCH", 10)
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "mp.json"
