"""Files from the wild, with pymatgen as the oracle."""

import csv
import tarfile
from itertools import islice

import numpy as np
import pytest
from pymatgen.core import Composition, Lattice, Structure

from gnnzoo.formats.paths import read_entries

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def assert_same_sites(material, structure):
    ours = Lattice(material.sites.cell)
    assert ours.parameters == pytest.approx(structure.lattice.parameters)
    theirs = [(kind.Z, n, s.frac_coords) for s in structure for kind, n in s.species.items()]
    numbers, shares, places = map(np.array, zip(*theirs, strict=True))
    distances = ours.get_all_distances(ours.get_fractional_coords(material.sites.positions), places)
    distances[material.sites.numbers[:, None] != numbers] = np.inf
    match = distances.argmin(axis=1)
    assert sorted(match) == list(range(len(numbers)))
    assert distances.min(axis=1).max() < 0.01
    np.testing.assert_allclose(
        shares[match], 1 if material.occupancies is None else material.occupancies
    )


def test_each_file_holds_what_is_expected(shared_data):
    folder = shared_data / "structure-files"
    for row in csv.DictReader((folder / "expected.csv").read_text().splitlines()):
        entries = list(read_entries(folder / row["file"]))
        if row["structures"] == "0":
            assert "hydrogens are missing" in entries[0].problem
            continue
        assert [entry.problem for entry in entries] == [""] * int(row["structures"])
        for entry in entries:
            assert Composition(entry.formula) == Composition(row["composition"])


def test_sites_agree_with_pymatgen(shared_data):
    paths = [*(shared_data / "cgcnn-original" / "sample-regression").glob("*.cif")]
    for pattern in ("[1-9CLOns]*.cif", "*CAR*"):
        paths += (shared_data / "structure-files").glob(pattern)
    assert len(paths) > 20
    for path in paths:
        assert_same_sites(next(read_entries(path)).material, Structure.from_file(path))


def test_materials_project_cifs_agree_with_pymatgen(shared_data, read):
    with tarfile.open(shared_data / "mp-35k" / "cifs.tar.xz", "r|xz") as archive:
        for member in islice((member for member in archive if member.isfile()), 50):
            text = archive.extractfile(member).read().decode()
            assert_same_sites(read("a.cif", text)[0].material, Structure.from_str(text, "cif"))
