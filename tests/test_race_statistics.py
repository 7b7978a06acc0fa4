"""The test that a race rests on, and its rules, in seeded studies with a known truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta, binom, norm

from flowassay.analysis import comparisons, leaderboard, tiers, tiers_by_tag
from flowassay.analysis.decision import Policy, decide
from flowassay.analysis.forecast import race_through
from flowassay.stats.sequential import LeastMean, looks_factor, planned_looks
from races import SCORE, TRUTHS, outcome, scores_of


def least(values, floor=-1):
    return LeastMean(np.asarray(values, float), np.ones(len(values)), floor, 1)


@pytest.mark.parametrize("wins, losses, ties", [(6, 0, 0), (14, 1, 30), (60, 35, 400), (40, 0, 3)])
def test_on_yes_no_data_it_is_the_exact_test_and_interval(wins, losses, ties):
    found = least([1] * wins + [-1] * losses + [0] * ties)
    assert found.p(0) == pytest.approx(binom.cdf(losses, wins + losses, 0.5), rel=0.08)
    assert found.p(found.bound(0.003)) == pytest.approx(0.003)
    rate = least([1] * wins + [0] * losses, floor=0).bound(0.003)
    assert rate == pytest.approx(beta.ppf(0.003, wins, losses + 1), abs=0.005)


def test_the_approximation_agrees_with_random_weights():
    random = np.random.default_rng(0)
    values = random.beta(5, 1, 25) - 0.6
    means = random.dirichlet(np.ones(26), 100_000) @ [*values, -1]
    assert least(values).bound(0.01) == pytest.approx(np.quantile(means, 0.01), abs=0.003)


@pytest.mark.parametrize("clusters", [25, 100, 800, 50_000])
def test_the_looks_together_keep_to_their_level(clusters):
    looks = planned_looks(clusters)
    steps = np.random.default_rng(0).normal(size=(200_000, len(looks))) * np.sqrt(np.diff([0, *looks]))
    crossed = (np.abs(steps.cumsum(axis=1)) > norm.isf(0.005 / looks_factor(looks)) * np.sqrt(looks)).any(
        axis=1
    )
    assert 0.007 < crossed.mean() <= 0.01 and 2 <= len(looks) <= 14


@pytest.mark.parametrize("truth", TRUTHS)
def test_equal_means_are_seldom_parted_at_any_look(truth):
    random, looks, parted = np.random.default_rng(0), planned_looks(80), 0
    for _ in range(200):
        values, clusters = TRUTHS[truth](random, 80, 2)
        clusters = np.arange(80) if clusters is None else clusters
        sums, sizes = np.bincount(clusters, values[:, 0] * 1.0 - values[:, 1]), np.bincount(clusters) * 1.0
        parted += any(
            2
            * LeastMean(np.sign(sums[:n].sum()) * sums[:n], sizes[:n], -1, sizes.max()).p(0)
            * looks_factor(looks)
            < 0.05
            for n in looks
        )
    assert parted <= 10


def test_an_arm_that_seldom_fails_does_not_win_before_it_has():
    values = np.tile([1, 0.95], (100, 1))
    assert comparisons(scores_of(values[:20]), [SCORE])["real"].all()
    assert outcome(values)["calls"] > 0.7


def test_an_arm_stays_out_when_the_one_that_it_left_for_is_overtaken():
    scores = scores_of(np.zeros((400, 3)))
    looks = race_through(scores, Policy(SCORE)).drop_duplicates("case")["look"].to_numpy()
    early = looks == looks.min()
    values = np.column_stack([np.zeros(400), np.arange(400) % 2, np.ones(400)])
    values[early] = np.arange(early.sum())[:, None] < [3, 18, 11]
    raced = race_through(scores_of(values), Policy(SCORE))
    board = tiers(leaderboard(raced, [SCORE]), comparisons(raced, [SCORE]), SCORE).set_index("arm")
    assert board["look"]["0"] == looks.min() < board["look"]["2"] < 1
    assert list(board.index[board["tier"] == 1]) == ["2"]


def test_identical_answers_are_within_a_margin_only_once_a_rare_loss_is_ruled_out():
    found = outcome(np.ones((1000, 2)), policy=Policy(SCORE, margin=0.05))
    assert found["ship"] and 0.95 ** (1000 * found["calls"]) < 0.005 and found["calls"] < 0.2


def test_the_cases_that_would_settle_a_race_do_so_if_its_scores_hold():
    def decided(cases):
        place = np.arange(cases) % 100
        values = np.column_stack([place >= 9, (place < 9) | (place >= 25)])
        raced = race_through(scores_of(values), Policy(SCORE))
        return decide(raced, comparisons(raced, [SCORE]), Policy(SCORE)).iloc[0]

    small = decided(200)
    assert small["decision"] == "undecided" and decided(small["cases_needed"])["decision"] == "ship"


def test_the_order_of_whole_arms_does_not_go_by_the_cases_of_an_incomplete_one():
    place = np.arange(100)
    values = np.column_stack([place >= 10, place < 88, np.where(place < 50, 1, np.nan)])
    raced = race_through(scores_of(values), Policy(SCORE))
    assert list(leaderboard(raced, [SCORE])["mean"]) == [1, 0.9, 0.88]


def test_an_early_leaver_does_not_lead_a_slice_on_its_few_cases():
    raced = race_through(scores_of(np.tile([0, 1, 1], (100, 1))), Policy(SCORE))
    late = raced["look"] == 1
    raced = raced.assign(value=np.where(late, raced["case"].astype(int) % 2, 1.0))
    assert list(leaderboard(raced, [SCORE])["arm"]) == ["1", "2", "0"]
    ranks = tiers_by_tag(raced, SCORE, pd.Series("all", raced["case"].unique()))
    assert list(ranks["arm"][ranks["rank"] == 1]) == ["1", "2"]


def test_peoples_labels_overrule_a_judge_that_a_race_went_by():
    random = np.random.default_rng(0)
    people = random.random((400, 2)) < 0.5
    judged = np.column_stack([people[:, 0], people[:, 1] | (random.random(400) < 0.4)])
    raced = race_through(scores_of(judged), Policy(SCORE))
    labels = scores_of(people)["value"][raced.index].where(raced["case"].astype(int) % 3 > 0)
    by_judge, corrected = (
        comparisons(each, [SCORE]).iloc[0] for each in (raced, raced.assign(people=labels, lean=0.1))
    )
    assert by_judge["real"] and not corrected["real"] and -1 < corrected["low"] < 0 < corrected["high"] < 1
    board = leaderboard(raced.assign(people=labels, lean=0.1), [SCORE])
    assert ((board["low"] < 0.5) & (board["high"] > 0.5)).all()
