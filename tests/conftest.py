import os
from pathlib import Path

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")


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
