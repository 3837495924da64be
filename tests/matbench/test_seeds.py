import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ttest_ind

import gnnzoo
from gnnzoo.matbench.seeds import compare_seeds
from gnnzoo.report.folders import read_run, read_summaries
from tests import samples
from tests.report.made_up import Page, write_task
from tests.samples import TINY, TINY_ARGUMENTS


def bench(out, settings=None, folds=(0,), **options):
    settings = TINY | (settings or {})
    return gnnzoo.benchmark(
        "phonons", "cgcnn", folds=folds, data_dir=".", out=out, settings=settings, **options
    )["phonons"]


def test_seeds_give_the_mean_and_spread_of_separate_runs(cli):
    samples.write_task(Path())
    alone = [bench(f"seed{seed}", {"train.seed": seed})["score"] for seed in (4, 5, 6)]
    assert "seeds" not in json.loads(Path("seed4/phonons/summary.json").read_text())

    arguments = ["--folds=0", "--data-dir=.", "--jobs=1", "--set=train.seed=4", *TINY_ARGUMENTS]
    result = cli("bench", "phonons", "--seeds=3", "--out=seed4", *arguments)
    assert result.err.count("finished already") == 1
    assert f"mean {np.mean(alone):.4g}, spread {np.std(alone, ddof=1):.2g}" in result.out
    summary = bench("seed4", {"train.seed": 4})  # seeds stay, as folds do
    assert summary["seeds"] == [{"seed": 4 + k, "score": x} for k, x in enumerate(alone)]
    assert summary["score"] == alone[0] and len(set(alone)) == 3
    assert read_run("seed4").for_target().scores["spread of seeds"].mae == summary["spread"]

    # A seed that lacks a fold would be compared on easier or harder rows.
    assert "seeds" not in bench("seed4", {"train.seed": 4}, folds=[1])
    summary = bench("seed4", {"train.seed": 4}, folds=[1], seeds=2)
    assert [entry["seed"] for entry in summary["seeds"]] == [4, 5]


def test_a_seed_of_another_run_is_never_counted():
    samples.write_task(Path())
    bench("run")
    bench("other", {"train.epochs": 1}, seeds=2)
    Path("other/phonons/seed_1").rename("run/phonons/seed_1")
    with pytest.raises(gnnzoo.GnnzooError, match="seed_1 holds a different run"):
        bench("run")


@pytest.mark.parametrize(("seed", "seeds"), [(0, 0), (0, 1.5), (2**32 - 1, 2)])
def test_impossible_seeds_are_refused(seed, seeds):
    with pytest.raises(gnnzoo.GnnzooError, match="seeds"):
        bench("run", {"train.seed": seed}, seeds=seeds)


def with_seeds(name, scores, task="phonons", **summary):
    seeds = [{"seed": seed, "score": score} for seed, score in enumerate(scores)]
    summary |= {"seeds": seeds, "mean": np.mean(scores), "spread": np.std(scores, ddof=1)}
    return write_task(Path(name, task), task, with_folds=False, **summary)


@pytest.mark.parametrize(
    ("task", "a", "b", "leader", "verdict"),
    [
        ("phonons", [30, 31, 32], [20, 21, 22], "b", "more than the spread"),
        ("glass", [0.8, 0.81, 0.82], [0.7, 0.71, 0.72], "a", "more than the spread"),
        ("phonons", [20, 22, 24], [21, 23, 25], "a", "within the spread"),
        ("phonons", [20, 21], [22, 23], "a", "more than the spread, but too few seeds to be sure"),
    ],
)
def test_two_runs_are_judged_against_their_spread(task, a, b, leader, verdict):
    (pair,) = compare_seeds(read_summaries([with_seeds("a", a, task), with_seeds("b", b, task)]))
    assert (pair.leader, pair.verdict) == (leader, verdict)
    assert pair.p_value == pytest.approx(ttest_ind(a, b, equal_var=False).pvalue)


def test_equal_runs_without_any_spread_do_not_differ():
    (pair,) = compare_seeds(read_summaries([with_seeds(name, [2, 2]) for name in "ab"]))
    assert (pair.verdict, pair.p_value) == ("within the spread", 1)


@pytest.mark.parametrize("other", [{"scored_on": "validation"}, {"file_sha256": "other"}])
def test_runs_on_other_rows_are_not_judged(other):
    folders = [with_seeds("a", [1, 2]), with_seeds("b", [8, 9], **other)]
    assert compare_seeds(read_summaries(folders)) == []


def test_the_report_says_whether_two_runs_differ(cli):
    with_seeds("a", [30, 31, 32])
    with_seeds("b", [20, 21, 22])
    write_task(Path("c/phonons"), with_folds=False)
    result = cli("report", "a", "b", "c")
    assert "phonons: b leads a by 10, which is more than the spread (spread 1.4" in result.out
    page = Page(Path("report.html"))
    assert "more than the spread" in page.text and "Only one seed was run for c," in page.text
