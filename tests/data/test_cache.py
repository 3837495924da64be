from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from gnnzoo import GraphSpec, StructureDataset
from gnnzoo.data import cache
from tests.samples import geometry, salts

SPEC = GraphSpec(cutoff=4.0, fold=True)


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Grows by one each time that graphs are really built."""
    monkeypatch.setenv("GNNZOO_CACHE", str(tmp_path))
    calls, build = [], cache.build_graphs
    monkeypatch.setattr(cache, "build_graphs", lambda *a: calls.append(1) or build(*a))
    return calls


def test_nothing_is_stale_under_the_same_file_name(builds):
    (atoms,) = salts(1)
    atoms.write("a.cif")
    first = StructureDataset(["a.cif"], SPEC, {"y": [1.0]})
    assert len(StructureDataset(["a.cif"], GraphSpec(cutoff=6.0, fold=True)).edge_length) > len(
        first.edge_length
    )
    assert StructureDataset(["a.cif"], SPEC, {"y": [2.0]}).y.item() == 2
    assert len(builds) == 2  # a new label needs no new graph
    atoms.positions[0, 0] += 0.01
    atoms.write("a.cif")
    assert len(StructureDataset(["a.cif"], SPEC).edge_length) > len(first.edge_length)


def test_runs_that_share_the_cache_build_once(builds):
    geometries = [geometry(atoms) for atoms in salts(50)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: cache.cached_graphs(geometries, SPEC), range(4)))
    assert len(builds) == 1
    np.testing.assert_equal(results[1:], results[:-1])


def test_an_interrupted_write_leaves_nothing(builds, tmp_path, monkeypatch):
    def half_write(graphs, path):
        Path(path).write_bytes(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(cache, "save_file", half_write)
    with pytest.raises(KeyboardInterrupt):
        cache.cached_graphs([geometry(salts(1)[0])], SPEC)
    assert not list(tmp_path.rglob("*safetensors*"))


def test_a_damaged_file_is_rebuilt(builds, tmp_path):
    geometries = [geometry(atoms) for atoms in salts(3)]
    expected = cache.cached_graphs(geometries, SPEC)
    (path,) = tmp_path.rglob("*.safetensors")
    path.write_bytes(path.read_bytes()[:-10])
    np.testing.assert_equal(cache.cached_graphs(geometries, SPEC), expected)
