import traceback
from contextlib import closing

import pytest

from gnnzoo.data.materials_project import client as client_module
from gnnzoo.data.materials_project.client import Client, find_api_key
from gnnzoo.errors import GnnzooError
from tests.data.materials_project.mock_service import KEY


@pytest.fixture
def client(service):
    with closing(Client()) as opened:
        yield opened


def refusal(action):
    """All that a user could be shown of the error."""
    with pytest.raises(GnnzooError) as caught:
        action()
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(("pause", "is_limited"), [(None, False), (0.0, True)])
def test_requests_stay_under_the_rate_limit(service, client, monkeypatch, pause, is_limited):
    if pause is not None:
        monkeypatch.setattr(client_module, "SECONDS_BETWEEN_REQUESTS", pause)
    assert {client.database_version() for _ in range(30)} == {service.version}
    assert (429 in service.statuses) == is_limited


def test_passing_faults_are_retried_after_the_time_asked_for(service, client):
    faults = [(504, {}, {}), (502, b"<html>", {}), (429, {}, {"Retry-After": "7"})]
    service.interfere = lambda *_: faults and faults.pop()
    assert client.database_version() == service.version
    assert service.statuses == [429, 502, 504, 200]
    assert service.times[1] - service.times[0] == 7


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((429, {}, {}), "too many requests"),
        ((502, {}, {}), "in trouble"),
        ((403, {"message": KEY}, {}), "does not accept your API key"),
        ((404, {}, {}), "MP_API_ENDPOINT"),
        ((400, {"detail": f"bad query from {KEY}"}, {}), "bad query from <key>"),
        ((200, b"<html>Sign in</html>", {}), "not that of the Materials Project API"),
        ((200, {"data": [{}], "meta": {"total_doc": 1}}, {}), "not that of the Materials"),
        ((200, b'{"data": [', {"Content-Length": "999"}), "no complete answer"),
    ],
)
def test_lasting_faults_are_named_without_the_key(service, client, answer, message):
    service.interfere = lambda *_: answer
    shown = refusal(lambda: client.summaries({}))
    assert message in shown
    assert KEY not in shown


def test_a_redirect_is_not_followed(service, client):
    service.interfere = lambda *_: (307, {}, {"Location": f"{service.address}/elsewhere"})
    assert "redirect" in refusal(client.database_version)
    assert len(service.requests) == 1


@pytest.mark.parametrize(
    ("key", "message"),
    [("", "no Materials Project API key"), (KEY[:16], "retired"), (f"{KEY}\nx", "plain char")],
)
def test_unusable_keys_are_refused_unquoted(monkeypatch, key, message):
    monkeypatch.setenv("MP_API_KEY", key)
    shown = refusal(Client)
    assert message in shown
    assert KEY[:16] not in shown


def test_the_key_is_found_where_pymatgen_keeps_it(monkeypatch, tmp_path):
    monkeypatch.delenv("MP_API_KEY")
    (tmp_path / ".config").mkdir()
    for name, key in ((".pmgrc.yaml", "0" * 32), (".config/.pmgrc.yaml", "b" * 32)):
        (tmp_path / name).write_text(f"PMG_MAPI_KEY: {key}\n")
        assert find_api_key() == key
    for variable, key in (("PMG_MAPI_KEY", "c" * 32), ("MP_API_KEY", "d" * 32)):
        monkeypatch.setenv(variable, f"{key}\n")
        assert find_api_key() == key


def test_a_broken_settings_file_is_not_quoted(monkeypatch, tmp_path):
    monkeypatch.delenv("MP_API_KEY")
    monkeypatch.setenv("PMG_CONFIG_FILE", str(tmp_path / "settings.yaml"))
    (tmp_path / "settings.yaml").write_text(f"PMG_MAPI_KEY: {KEY}: x\n")
    shown = refusal(find_api_key)
    assert "cannot be read as YAML" in shown
    assert KEY[-10:] not in shown
