import warnings

import matplotlib
import numpy as np
import pytest
from matplotlib.collections import QuadMesh

from gnnzoo.errors import GnnzooError
from gnnzoo.report import figures
from gnnzoo.targets.target import Target
from tests.report.made_up import small_run, texts, write_run


def class_run(folder, classes, labels, probabilities):
    splits = ["train"] + ["test"] * (len(labels) - 1)
    return write_run(folder, labels, probabilities, splits, Target(name="kind", classes=classes))


def test_few_predictions_are_points(tmp_path):
    axes = figures.parity(small_run(tmp_path)).axes[0]
    assert axes.collections[0].get_offsets().tolist() == [[3, 3.5], [6, 4]]
    assert axes.get_xlabel() == "Label (eV)"


@pytest.mark.parametrize("log", [False, True])
def test_many_predictions_are_counted_and_none_is_lost(tmp_path, log):
    labels = np.append(np.random.default_rng(0).uniform(1, 2, 3000), 500)
    write_run(tmp_path, labels, labels * 1.1, ["train"] * 3001, Target(name="y", log=log))
    (mesh,) = figures.parity(tmp_path).axes[0].findobj(QuadMesh)
    assert mesh.get_array().sum() == 3001
    assert mesh.axes.get_xscale() == ("log" if log else "linear")
    assert log or any("1 beyond the axis" in text for text in texts(figures.residuals(tmp_path)))


def test_coverage_is_by_the_width_of_the_interval(tmp_path):
    half_widths = np.tile([0.5, 2.0], 20)
    columns = {"gap_low": 1 - half_widths, "gap_high": 1 + half_widths}
    write_run(tmp_path, [0] * 40, [1] * 40, ["train"] * 40, columns=columns)
    axes = figures.coverage(tmp_path).axes[0]
    assert [bar.get_height() for bar in axes.patches] == [0, 1]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["1", "4"]


def test_the_roc_curve_has_the_area_that_the_run_scored_despite_ties(tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=200)
    chances = (0.3 * labels + 0.7 * rng.random(200)).round(1)
    run = figures.read_run(class_run(tmp_path, ("no", "yes"), labels, np.c_[1 - chances, chances]))
    assert f"yes: AUC {run.for_target().headline.roc_auc:.3f}" in texts(figures.roc_curve(run))


def test_the_confusion_matrix_has_labels_down_and_predictions_across(tmp_path):
    class_run(tmp_path, ("a", "b"), [0, 0, 0, 0, 1], np.eye(2)[[0, 0, 1, 1, 1]])
    counts = figures.confusion_matrix(tmp_path).axes[0].texts
    assert {text.get_position(): text.get_text() for text in counts} == {
        (0.5, 0.5): "1",
        (1.5, 0.5): "2",
        (0.5, 1.5): "0",
        (1.5, 1.5): "1",
    }


def test_rare_classes_are_drawn_as_one(tmp_path):
    classes = tuple(f"c{index}" for index in range(30))
    run = figures.read_run(class_run(tmp_path, classes, range(30), np.eye(30)))
    assert "19 others" in texts(figures.confusion_matrix(run))
    assert "The 12 commonest of 30 classes" in texts(figures.distribution(run))


def test_names_are_neither_mathtext_nor_dropped_nor_empty_boxes(tmp_path):
    run = class_run(tmp_path, ("_a", "$x^$", "漢"), [0, 0, 1, 2], np.eye(3)[[0, 0, 1, 2]])
    with warnings.catch_warnings(), matplotlib.rc_context({"font.family": "DejaVu Sans"}):
        warnings.filterwarnings("error", "Glyph")
        figure = figures.roc_curve(run)
        assert figure._repr_png_().startswith(b"\x89PNG")
    legend = [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
    assert legend == ["_a: AUC 1.000", r"\$x^\$: AUC 1.000", r"\u6f22: AUC 1.000"]


def test_curves_of_several_runs_are_overlaid(tmp_path):
    figure = figures.learning_curves(small_run(tmp_path / "_a"), small_run(tmp_path / "b"))
    assert [line.get_ydata()[-1] for line in figure.axes[0].lines] == [0.4, 0.6, 0.4, 0.6]
    assert {"_a", "b"} <= set(texts(figure))


@pytest.mark.parametrize(
    ("draw", "target", "cause"),
    [
        (figures.parity, "gaps", "did you mean 'gap'"),
        (figures.roc_curve, None, "is for classes"),
        (figures.coverage, None, "no intervals"),
        (figures.learning_curves, "gap", "val_mae/gap"),
    ],
)
def test_a_figure_that_cannot_be_drawn_says_why(tmp_path, draw, target, cause):
    with pytest.raises(GnnzooError, match=cause):
        draw(small_run(tmp_path), target=target)


def test_the_map_gives_structures_of_one_id_their_own_labels(tmp_path):
    folder = small_run(tmp_path, columns={"id": list("aabab")})
    (folder / "embedding_map.csv").write_text("id,x,y\na,1,0\na,2,0\nb,9,0\na,3,0\nb,6,0\n")
    dots = figures.embedding_map(folder).axes[0].collections[0]
    assert sorted(dots.get_array()) == [1, 2, 3, 6, 9]
    assert dots.get_array().tolist() == dots.get_offsets()[:, 0].tolist()


def test_a_map_of_errors_says_that_it_has_training_rows(tmp_path):
    target, columns = Target(name="charge", level="atom"), {"atom": 0, "element": "Na"}
    figure = figures.embedding_map(small_run(tmp_path, target=target, columns=columns))
    assert "training rows included" in figure.get_suptitle()


def test_overlaid_losses_without_validation_are_named_as_training_losses(tmp_path):
    for name in "ab":
        (small_run(tmp_path / name) / "history.csv").write_text("epoch,train_loss\n1,0.5\n")
    assert "Training loss" in texts(figures.learning_curves(tmp_path / "a", tmp_path / "b"))


def test_the_periodic_table_has_a_colour_for_every_error(tmp_path):
    formulas = ["Na1 Cl1"] * 6 + ["K1 F1"] * 6 + ["Li1 Br1"] * 6 + ["U1", "Na1 Cl1"]
    errors = [0.02] * 6 + [0.04] * 6 + [0.1] * 6 + [0.38, 0]
    run = write_run(
        tmp_path, [0] * 20, errors, ["test"] * 19 + ["train"], columns={"formula": formulas}
    )
    cells = figures.error_by_element(run).axes[0].collections[1]
    assert cells.get_clim() == pytest.approx((0, 0.38))
    # The rare outlier leaves the common elements their own shades.
    assert np.diff(cells.norm([0, 0.02, 0.04, 0.1, 0.38])).min() > 0.08
