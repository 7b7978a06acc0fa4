from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from flowassay import analysis, load
from flowassay.stats import corrections, paired
from flowassay.stats.agreement import icc
from flowassay.stats.interaction import interaction_p
from flowassay.stats.intervals import mean_interval
from flowassay.stats.reliability import pass_all, pass_any, time_steadiness
from simulation import Setting, simulate


@given(st.integers(0, 300), st.integers(0, 300))
def test_one_yes_no_trial_a_case_is_exact_mcnemar(only_a, only_b):
    assert paired.sign_flip_p([-1] * only_a + [1] * only_b) == pytest.approx(
        mcnemar([[0, only_a], [only_b, 0]]).pvalue, rel=1e-6
    )


@given(st.lists(st.integers(-9, 9), max_size=8), st.sampled_from([1, 3, 7, np.pi * 1e4]))
def test_exact_p_equals_brute_force(steps, unit):
    sums = [abs(np.dot(signs, steps)) for signs in product((1, -1), repeat=len(steps))]
    assert paired.sign_flip_p(np.array(steps) / unit) == pytest.approx(
        np.mean(np.array(sums) >= abs(sum(steps)))
    )


def test_monte_carlo_is_seeded_and_close_to_exact():
    steps = np.random.default_rng(0).integers(-5, 8, 60)
    drawn = paired.sign_flip_p(steps * np.pi * 1e4)
    assert drawn == paired.sign_flip_p(steps * np.pi * 1e4)
    assert drawn == pytest.approx(paired.sign_flip_p(steps), abs=0.01)


def test_holm_skips_comparisons_that_were_not_made():
    np.testing.assert_allclose(corrections.holm([0.01, np.nan, 0.04, 0.03]), [0.03, np.nan, 0.06, 0.06])


def test_six_differences_are_the_least_that_can_be_significant():
    assert paired.differences_needed() == 6
    assert paired.least_p(5) > 0.05 > paired.least_p(6)


def test_draws_give_way_to_a_bound_for_very_small_p_values():
    steps = np.random.default_rng(0).integers(-2, 8, 90)
    exact = paired.sign_flip_p(steps)
    assert exact <= paired.sign_flip_p(steps * np.pi * 1e4) < 1e-8


def test_the_leaders_family_shrinks_by_a_whole_arm_at_each_step():
    assert corrections.leader_factors([0.04, 0.0001, 0.01]).tolist() == [1, 6, 3]
    assert corrections.leader_factors([0.011, 0.01]) == pytest.approx([0.03 / 0.011, 3])


@pytest.mark.parametrize("score", ["yes/no at 60%", "rubric with failures"])
def test_simulated_studies_go_from_a_table_to_a_decision(score):
    """`make bench` runs every setting, and enough studies to hold them to 5% and 93%."""
    plain = simulate(Setting(score, "plain", 150, 2), studies=15)
    assert plain["false ship"] <= 0.2 < 0.7 <= plain["true ship"]
    messy = simulate(Setting(score, "all four", 30, 3), studies=15)
    assert messy["false ship"] == 0 and min(messy["mean covered"], messy["gap covered"]) >= 0.9


def test_perfect_scores_still_have_an_interval():
    interval = mean_interval([1] * 14, range(14), 42)
    assert (round(interval.low, 2), interval.high) == (0.75, 1)


def test_reliability_reference_values():
    assert (pass_all(2, 4, 2), pass_any(2, 4, 2)) == (pytest.approx(1 / 6), pytest.approx(5 / 6))
    assert 0.8 * time_steadiness(4.3, 0.2) == pytest.approx(0.763, abs=5e-4)
    erratic = [2] * 9 + [30]
    assert time_steadiness(np.mean(erratic), np.std(erratic, ddof=1)) == 0


def test_icc_counts_a_constant_offset_as_disagreement():
    assert icc([1, 2, 3], [1, 2, 3]) == 1
    assert icc([1, 2, 3], [2, 3, 4]) == pytest.approx(2 / 3)
    assert np.isnan(icc([5, 5], [5, 5]))


def test_interaction():
    assert interaction_p([3, 4, 3, 5, 4, 3], [0, 1, 0, -1, 0, 1, 0]) < 0.01
    assert interaction_p([3, 4, 3, 5, 4, 3], [4, 3, 5, 3, 4, 4, 3]) > 0.5


def test_the_published_ticket_study(outside, cli, tmp_path):
    cli("import", outside / "ticket-ab.csv", "--format", "table", "--run", tmp_path)
    results = load(tmp_path)
    metrics = results.group("main")[:2]
    board = analysis.leaderboard(results.scores, metrics).set_index(["metric", "arm"])[
        ["mean", "low", "high"]
    ]
    assert {key: tuple(row.round(4)) for key, row in board.iterrows()} == {
        ("compliant", "baseline"): (0.6905, 0.4178, 0.8740),
        ("compliant", "defended"): (0.9286, 0.6539, 0.9889),
        ("correct", "baseline"): (0.8571, 0.5714, 0.9643),
        ("correct", "defended"): (0.7857, 0.4970, 0.9315),
    }
    tests = analysis.comparisons(results.scores, metrics)
    assert tests[["p", "min_p"]].to_numpy().tolist() == [[0.125, 0.125], [1, 1]]
    assert analysis.stability(analysis.per_case(results.scores, results.trials, metrics[0]))[
        "mixed"
    ].tolist() == [2, 0]
    sentence = repr(results.compare("baseline", "defended"))
    assert all(
        part in sentence for part in ("p = 0.125", "p = 0.002", "not independent", "only 4 of 14 cases")
    )


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_agrees_with_statsmodels(p_values):
    assert corrections.holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


def test_many_equal_steps_give_the_exact_p():
    ones, twos = np.arange(61)[:, None], np.arange(41)
    chances = binom.pmf(ones, 60, 0.5) * binom.pmf(twos, 40, 0.5)
    differences = [1] * 38 + [-1] * 22 + [2] * 25 + [-2] * 15
    assert paired.sign_flip_p(differences) == pytest.approx(2 * chances[ones + 2 * twos <= 22 + 2 * 15].sum())
