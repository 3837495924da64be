import pytest

from gnnzoo.formats.paths import read_entries


@pytest.fixture
def read(tmp_path):
    """Write text or bytes under a name, and return the entries read from it."""

    def write_and_read(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_entries(path))

    return write_and_read
