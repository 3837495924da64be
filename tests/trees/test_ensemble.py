import numpy as np
import pytest
import torch
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from gnnzoo.errors import GnnzooError
from gnnzoo.models.trees.ensemble import Ensemble, Tree, as_half

RANDOM = np.random.default_rng(0)
INPUTS = as_half(RANDOM.normal(size=(300, 5)) * [1e-4, 1, 10, 1e3, 1e6])


@pytest.fixture(scope="module")
def grown():
    """An ensemble, with scikit-learn's trees that it was made of. The last is a single leaf."""
    goals = np.column_stack([np.sign(INPUTS).sum(axis=1), INPUTS[:, 1]])[:150]
    kinds = ExtraTreeRegressor, DecisionTreeRegressor, ExtraTreeRegressor
    fitted = [
        kind(random_state=0).fit(INPUTS[:150], goals * factor)
        for kind, factor in zip(kinds, (1, 1, 0), strict=True)
    ]
    trees = [
        Tree(np.c_[t.children_left, t.children_right], t.feature, t.threshold, t.value[:, :, 0])
        for t in (each.tree_ for each in fitted)
    ]
    return Ensemble(5, 2).set_trees(trees), fitted


def reloaded(arrays):
    ensemble = Ensemble(5, 2)
    ensemble.load_state_dict(arrays)
    return ensemble


def test_the_stored_trees_answer_as_scikit_learns_do(grown):
    ensemble, fitted = grown
    expected = np.stack([tree.predict(INPUTS) for tree in fitted], axis=1).astype(np.float32)
    assert np.array_equal(reloaded(ensemble.state_dict())(INPUTS), expected)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("columns", lambda x: x + 1, "a descriptor that does not exist"),
        ("columns", lambda x: x - 1, "a descriptor that does not exist"),
        ("columns", lambda x: x.float(), "wrong type"),
        ("columns", lambda x: x[1:], "wrong shape"),
        ("leaves", lambda x: x + 1, "a leaf has no value"),
        ("leaves", lambda x: x[0], "wrong shape"),
        ("values", lambda x: x[:, :1], "wrong shape"),
        ("values", lambda x: x / 0, "not finite"),
        ("thresholds", lambda x: x * np.nan, "not finite"),
        ("is_split", lambda x: x | 1, "do not add up"),
        ("is_split", lambda x: torch.cat([x[:-1].flip(0), x[-1:]]), "out of its root's reach"),
    ],
)
def test_damaged_arrays_are_refused(grown, name, change, message):
    arrays = grown[0].state_dict()
    with pytest.raises(GnnzooError, match=f"its trees are damaged: .*{message}"):
        reloaded(arrays | {name: change(arrays[name])})


def test_any_shuffle_of_the_nodes_is_refused_or_is_trees(grown):
    arrays, outcomes = grown[0].state_dict(), set()
    nodes = len(arrays["columns"]) + len(arrays["leaves"])
    for _ in range(100):
        bits = np.unpackbits(arrays["is_split"].numpy(), count=nodes)
        RANDOM.shuffle(bits[RANDOM.integers(nodes) :])
        try:
            answers = reloaded(arrays | {"is_split": torch.tensor(np.packbits(bits))})(INPUTS[:9])
            outcomes.add(answers.shape)
        except GnnzooError:
            outcomes.add("refused")
    assert outcomes == {"refused", (9, 3, 2)}
