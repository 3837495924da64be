import csv
import gc
import io
import os
from pathlib import Path
from typing import NamedTuple

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_make_parametrize_id(val, argname):
    """Bytes may hold a time, as gzip's do, and parallel workers must collect the same ids."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data that GNNZOO_TEST_DATA names."""
    if not os.environ.get("GNNZOO_TEST_DATA"):
        pytest.skip("GNNZOO_TEST_DATA is not set")
    return Path(os.environ["GNNZOO_TEST_DATA"]).resolve()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GNNZOO_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("MATMINER_DATA", str(tmp_path_factory.mktemp("matminer")))
        yield


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Default outputs land here, and a download could reach nothing but this machine."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GNNZOO_DATA_URL", "nowhere://no-mock-is-set-up")


@pytest.fixture(scope="session", autouse=True)
def report_writers():
    """A report takes longer than a tiny run, so none is written unless a test has `reports`."""
    from gnnzoo.workflows import benchmark, fit

    with pytest.MonkeyPatch.context() as patch:
        for module in (benchmark, fit):
            patch.setattr(module, "write_report", lambda folder, **_: folder / "report.html")
        yield benchmark, fit


@pytest.fixture
def reports(report_writers, monkeypatch):
    from gnnzoo.report.page import write_report

    for module in report_writers:
        monkeypatch.setattr(module, "write_report", write_report)


@pytest.fixture
def private_registry(monkeypatch):
    from gnnzoo.graph import plugin_fields
    from gnnzoo.models import registry

    for name in registry.BUILT_IN:
        registry.get_architecture(name)
    monkeypatch.setattr(registry, "_registry", dict(registry._registry))
    monkeypatch.setattr(registry, "_plugin_files", {})
    monkeypatch.setattr(plugin_fields, "_registry", {})


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command in this process, and return its status, output and messages."""
    from gnnzoo.cli import main

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr("sys.argv", ["gnnzoo", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        gc.unfreeze()
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


@pytest.fixture(scope="session")
def trained(tmp_path_factory, private_cache):
    """The folder of a small finished run, on targets near 1,000 and with an unusual cutoff."""
    import gnnzoo
    from tests.samples import TINY, salt_table

    table = salt_table(60)
    table["y"] = [1000 + value for value in table["y"]]
    folder = tmp_path_factory.mktemp("trained")
    settings = TINY | {"train.epochs": 25, "graph.cutoff": 4.5, "targets.y.unit": "eV"}
    gnnzoo.fit(table, "y", "cgcnn", out=folder, settings=settings)
    return folder
