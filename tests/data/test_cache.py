from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import load_file

from gnnzoo import GraphSpec, StructureDataset
from gnnzoo.data import cache
from gnnzoo.data import cache as graph_file
from gnnzoo.graph.building import build_graphs
from tests.samples import geometry, salts

SPEC = GraphSpec(cutoff=4.0, fold=True)


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Grows by one each time that graphs are really built."""
    monkeypatch.setenv("GNNZOO_CACHE", str(tmp_path))
    calls, build = [], cache.build_chunks
    monkeypatch.setattr(cache, "build_chunks", lambda *a: calls.append(1) or build(*a))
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


def test_the_file_holds_all_chunks_as_safetensors(builds, tmp_path, monkeypatch):
    monkeypatch.setattr("gnnzoo.graph.building.CHUNK_ATOMS", 3)
    geometries = [geometry(atoms) for atoms in salts(7)]
    spec = GraphSpec(cutoff=3.5, vectors=True, triplets=True)
    expected = build_graphs(geometries, spec)
    np.testing.assert_equal(cache.cached_graphs(geometries, spec), expected)
    np.testing.assert_equal(load_file(next(tmp_path.rglob("*.safetensors"))), expected)


def test_graphs_without_edges_are_cached(builds):
    geometries, spec = [geometry(salts(1)[0])], GraphSpec(cutoff=1.0)
    for _ in range(2):
        assert cache.cached_graphs(geometries, spec)["edge_index"].shape == (2, 0)
    assert len(builds) == 1


def test_batches_of_a_file_that_stays_on_disk_are_the_same(builds, monkeypatch):
    monkeypatch.setattr(graph_file, "RESIDENT_BYTES", 0)
    on_disk, in_memory = (StructureDataset(salts(5), SPEC, cache=c) for c in (True, False))
    for _ in range(2):
        assert on_disk.edge_index.equal(in_memory.edge_index)
        assert on_disk.edge_length.equal(in_memory.edge_length)


def test_an_interrupted_write_leaves_nothing(builds, tmp_path, monkeypatch):
    def half_write(source, out, size):
        out.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(graph_file.shutil, "copyfileobj", half_write)
    with pytest.raises(KeyboardInterrupt):
        cache.cached_graphs([geometry(salts(1)[0])], SPEC)
    assert not list(tmp_path.rglob("*safetensors*"))


DAMAGES = {
    "cut short": lambda data: data[:-10],
    "empty": lambda data: b"",
    "zeros at the start": lambda data: bytes(4096) + data[4096:],
    "zeros inside": lambda data: data[:-6000] + bytes(4096) + data[-6000 + 4096 :],
    "another type": lambda data: data.replace(b"F32", b"I32", 1),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_is_rebuilt(builds, tmp_path, damage):
    geometries = [geometry(atoms) for atoms in salts(100)]
    cache.cached_graphs(geometries, SPEC)
    (path,) = tmp_path.rglob("*.safetensors")
    sound = path.read_bytes()
    path.write_bytes(DAMAGES[damage](sound))
    np.testing.assert_equal(cache.cached_graphs(geometries, SPEC), build_graphs(geometries, SPEC))
    assert path.read_bytes() == sound


def test_a_cache_folder_that_cannot_be_made_is_passed_over(tmp_path, monkeypatch):
    (tmp_path / "a file").touch()
    monkeypatch.setenv("GNNZOO_CACHE", str(tmp_path / "a file"))
    geometries = [geometry(atoms) for atoms in salts(3)]
    np.testing.assert_equal(cache.cached_graphs(geometries, SPEC), build_graphs(geometries, SPEC))


def test_a_limit_on_file_sizes_is_passed_over(builds, tmp_path):
    resource = pytest.importorskip("resource")
    geometries = [geometry(atoms) for atoms in salts(100)]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        graphs = cache.cached_graphs(geometries, SPEC)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    np.testing.assert_equal(graphs, build_graphs(geometries, SPEC))
    assert not list(tmp_path.rglob("*safetensors*"))
