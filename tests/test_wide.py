"""Many arms, metrics and cases: the quick methods against slow and plain ones, and a report that stays whole."""

import re
import subprocess
import sys
import tracemalloc
from collections import Counter
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.cbook import boxplot_stats

from flowassay import analysis
from flowassay.present import plots
from flowassay.records import OUTAGE, Metric
from flowassay.stats import paired, tails

RATING = Metric("rating", maximum=5, minimum=1)


def counted_p(steps):
    """Count every way to sign the steps, in whole numbers."""
    ways = np.zeros(int(np.abs(steps).sum()) + 1, object)
    ways[0] = 1
    for size in np.abs(steps):
        ways[size:] = ways[size:] + ways[: len(ways) - size]
    lighter = min(steps[steps > 0].sum(), -steps[steps < 0].sum())
    return min(1, 2 * ways[: lighter + 1].sum() / 2 ** len(steps))


@pytest.mark.parametrize("lead", [0, 0.1, 0.3, 0.8, 3])
@pytest.mark.parametrize("shape", ["signs", "ratings", "scores", "mostly tens", "an outlier"])
def test_many_whole_differences_get_the_exact_p(shape, lead):
    random = np.random.default_rng(0)
    normal = random.normal(lead, 1, 260)
    steps = {
        "signs": 3 * np.sign(normal),
        "ratings": 2 * normal,
        "scores": 12 * normal,
        "mostly tens": 10 * np.rint(normal) + (np.arange(260) < 3),
        "an outlier": np.append(3 * normal, -400),
    }[shape]
    steps = np.rint(steps).astype(int)
    assert paired.sign_flip_p(steps / 10) == pytest.approx(counted_p(steps), rel=1e-9, abs=0)


@pytest.mark.parametrize("lead", [0.02, 0.1, 0.15, 0.2])
def test_continuous_differences_are_closer_than_draws(lead):
    sizes = np.abs(np.random.default_rng(0).standard_t(4, 300))
    observed, steps = lead * 300 * np.sqrt((sizes**2).mean()), np.rint(sizes * 5000).astype(int)
    exact = paired._convolved(tuple(steps), (1,) * 300, int(steps.sum() - observed * 5000) // 2)
    assert tails.tail_of_sizes(sizes, observed) == pytest.approx(exact, rel=2e-3)


def test_lumpy_sums_are_not_taken_for_smooth():
    """Half of the chance of a tie would be lost, and that is enough to turn this verdict."""
    steps = np.repeat([1, -1], [114, 86])
    assert tails.tail_of_sizes(np.full(200, np.pi), 28 * np.pi) is None
    assert paired.sign_flip_p(steps * np.pi * 1e4) == pytest.approx(counted_p(steps), abs=0.005)
    assert counted_p(steps) > 0.05


def ratings(cases, arms, repeats=1):
    rows = pd.MultiIndex.from_product([range(cases), range(arms), range(1, repeats + 1)])
    table = rows.to_frame(index=False, name=["case", "arm", "repeat"])
    values = np.random.default_rng(0).normal(2.5 + table["arm"] / arms, 1).round().clip(1, 5)
    return table.assign(metric="rating", value=values, source="imported", cluster=table["case"])


def test_pairs_that_are_worked_out_together_do_not_disturb_one_another(monkeypatch):
    scores = ratings(60, 6, repeats=2).query("not (arm == 1 and repeat == 2) and not (arm == 2 and case > 8)")
    lost = (scores["arm"] == 5) & (scores["case"] % 30 == 0)
    scores.loc[lost, ["value", "source"]] = np.nan, OUTAGE
    scores.loc[scores["arm"] == 3, "cluster"] //= 4
    together = analysis.comparisons(scores, [RATING]), analysis.leaderboard(scores, [RATING])
    monkeypatch.setattr("flowassay.analysis.grid.CELLS_IN_A_BLOCK", 1)
    pd.testing.assert_frame_equal(together[0], analysis.comparisons(scores, [RATING]))
    pd.testing.assert_frame_equal(together[1], analysis.leaderboard(scores, [RATING]))
    assert together[0]["real"].any() and together[0]["cases"].nunique() > 1


def test_memory_does_not_grow_with_the_pairs():
    scores = ratings(4_000, 30)
    tracemalloc.start()
    analysis.comparisons(scores, [RATING])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # Each pair's sums and sizes would take 28 MB.
    assert peak < 24e6


def test_pick_turns_pairs_and_keeps_every_row():
    tests = analysis.comparisons(ratings(20, 3), [RATING])
    picked = analysis.pick(pd.concat([tests, tests]), [(2, 0), (0, 1), (0, 9)])
    assert picked[["arm_a", "arm_b"]].to_numpy().tolist() == [[2, 0], [2, 0], [0, 1], [0, 1]]
    assert picked.loc[0, ["difference", "low"]].tolist() == (-tests.iloc[1][["difference", "high"]]).tolist()


def test_boxes_are_tukeys():
    seconds = np.random.default_rng(0).lognormal(size=20_000)
    ax = plots.boxes(pd.DataFrame({"arm": "b", "seconds": seconds}), "seconds", ["a", "b"], plots.axes(2))
    [wanted], (whiskers, medians, outliers) = boxplot_stats(seconds), ax.collections
    plt.close(ax.figure)
    assert whiskers.get_segments()[0].tolist() == [[wanted["whislo"], 1], [wanted["whishi"], 1]]
    assert medians.get_segments()[0][0, 0] == pytest.approx(wanted["med"])
    assert len(outliers.get_offsets()) <= 201 < len(wanted["fliers"])


def test_a_wide_report_shows_every_metric_and_tests_each_pair_once(imported, stages, monkeypatch):
    random, arms = np.random.default_rng(0), [f"<i>arm {number}" for number in range(46)]
    rows = [
        {"case": case, "arm": arm, "repeat": repeat, "first": random.random(), "second": random.random()}
        | {"third": int(random.random() < 0.5), "fourth": int(random.random() < 0.5)}
        for case in range(6)
        for arm in arms
        for repeat in (1, 2)
    ]
    run, tested = imported("run", rows, "--metric", "first"), Counter()

    def test(differences):
        tested[np.abs(differences).round(9).tobytes()] += not np.allclose(2 * differences % 1, 0)
        return paired.sign_flip_p(differences)

    monkeypatch.setattr(analysis, "sign_flip_p", test)
    html = stages(run, "03_stability", "05_error_taxonomy", "10_defences", "08_summary").html
    assert Counter(tested.values())[1] == tested.total() == 2 * len(list(combinations(arms, 2)))
    assert "<i>" not in html and "Every metric" in html
    for name in ("second", "third", "fourth"):
        for title, lines in ((name, 46), (rf"{name}: \d+ arms could be best", 45)):
            folded = re.search(f"<details><summary>{title}</summary>(.*?)</details>", html)[1]
            assert folded.count('class="interval"') == lines
    assert "both of two tries pass" in html and re.search(r"or \d+ other arms could still be best", html)


def test_a_leaderboard_imports_no_heavy_library(imported):
    run = imported("run", [{"case": n, "arm": arm, "ok": n % 2} for n in range(9) for arm in "ab"])
    code = "import sys, flowassay; flowassay.load(sys.argv[1]).leaderboard(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, run.folder], text=True).split()
    heavy = {"scipy.stats", "scipy.optimize", "scipy.sparse", "statsmodels", "matplotlib", "IPython"}
    assert "pandas" in loaded and not heavy & set(loaded)
