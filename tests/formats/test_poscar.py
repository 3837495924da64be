import numpy as np
import pytest

from gnnzoo import GnnzooError


def poscar(scale="1.0", elements="Na Cl", counts="1 1", mode="Direct", rows=("0 0 0", ".5 .5 .5")):
    lines = ["H He", scale, "4 0 0", "0 4 0", "0 0 4", elements, counts, mode, *rows]
    return "\n".join(line for line in lines if line is not None) + "\n"


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        (poscar(), [4, 4, 4]),
        (poscar(scale="-125"), [5, 5, 5]),
        (poscar(scale="1 2 1.5D0"), [4, 8, 6]),
        (poscar(scale="2 ! doubled", mode="cart", rows=["0 0 0", "2 2 2"]), [8, 8, 8]),
        (poscar(elements="Na_pv/6a2f546d Cl/"), [4, 4, 4]),
        (poscar(mode="Selective\nDirect", rows=["0 0 0 F F F", ".5 .5 .5 T T F"]), [4, 4, 4]),
        (poscar(elements=None, rows=["0 0 0 Na", ".5 .5 .5 Cl"]), [4, 4, 4]),
        (poscar() + "\n0.1 0 0\n0 0.1 0\n", [4, 4, 4]),
        (poscar().replace("H He", "").replace("\n", "\r\n"), [4, 4, 4]),
    ],
)
def test_is_read(read, text, edges):
    (entry,) = read("POSCAR", text)
    assert entry.material.sites.numbers.tolist() == [11, 17]
    np.testing.assert_allclose(entry.material.sites.cell, np.diag(edges))
    np.testing.assert_allclose(entry.material.sites.positions, np.outer([0, 0.5], edges))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (poscar(elements=None), "VASP 4"),
        (poscar(elements=None, mode="S\nD", rows=["0 0 0 F F F", ".5 .5 .5 F F F"]), "VASP 4"),
        (poscar(counts="1 2"), "cut short"),
        (poscar(rows=["0 0 0", ".5 .5 .5", ".5 0 0"]), "more coordinates"),
        (poscar(elements="Na"), "1 elements for 2 counts"),
        (poscar(elements="Na Qq"), "not an element"),
        (poscar(rows=["0 0 0 Cl", ".5 .5 .5 Na"]), "by its own line"),
        (poscar(rows=["0 0 0", "0,5 0,5 0,5"]), "line 10"),
        (poscar(rows=["0 0 0", "NaN 0 0"]), "not a number"),
        (poscar(mode=None), "Direct or Cartesian"),
        (poscar(scale="0"), "scale"),
        (poscar(counts="1 999999999999"), "above the limit"),
    ],
)
def test_is_refused_by_name(read, text, cause):
    (entry,) = read("POSCAR", text)
    assert entry.material is None
    assert cause in entry.problem


def test_a_misplaced_hydrogen_is_read_with_a_note(read):
    (entry,) = read("POSCAR", poscar(elements="C H", rows=["0 0 0", "0.1 0 0"]))
    assert "0.40 A apart" in entry.material.notes[0]


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (".5 .5 .5", "atom 2 lacks the three T or F"),
        (".5 .5 .5 T T F", "atom 2 is fixed along some axes"),
        ("0 0 0 T T T", "lists a site twice"),
    ],
)
def test_faulty_selective_dynamics_matter_only_once_atoms_move(read, last, cause):
    head = "iron\n3\n1 0 0\n0 1 0\n0 0 1\nFe\n2\nSelective\nDirect\n0 0 0 F F F\n"
    assert read("POSCAR", head + ".5 .5 .5 T T T")[0].material.fixed_atoms().tolist() == [1, 0]
    material = read("POSCAR", head + last)[0].material
    with pytest.raises(GnnzooError, match=cause):
        material.fixed_atoms()
