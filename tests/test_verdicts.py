"""Tests and intervals that hold on untidy data, and one verdict for each pair."""

import json
import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flowassay
from flowassay.analysis import pairs, ranking
from flowassay.records import Metric
from simulation import real_intervals

RECORDED = Path(__file__).parents[1] / "data/recorded"
YES_NO, RATING = Metric("m", yes_no=True), Metric("m", maximum=100)


def scores_of(clusters=None, **arms):
    """Each arm is an array of cases by repeats."""
    tables = []
    for arm, values in arms.items():
        values = np.array(values, float).reshape(len(values), -1)
        case, repeat = np.indices(values.shape).reshape(2, -1)
        cluster = case if clusters is None else clusters[case]
        tables.append(
            pd.DataFrame(
                {"case": case, "repeat": repeat, "value": values.ravel(), "cluster": cluster, "arm": arm}
            )
        )
    return pd.concat(tables, ignore_index=True).assign(metric="m", source="imported")


def assert_agree(table):
    excludes_zero = (table["low"] > 0) | (table["high"] < 0)
    assert excludes_zero.tolist() == table["real"].tolist() == (table["p_holm"] < 0.05).tolist()
    assert not ((table["low"] > table["difference"]) | (table["high"] < table["difference"])).any()


@pytest.mark.parametrize(("rate", "repeats"), [(0.95, 10), (0.9, 5)])
def test_unequal_repeats_do_not_part_identical_arms(rate, repeats):
    random = np.random.default_rng(0)
    studies = (
        scores_of(a=random.random((30, repeats)) < rate, b=random.random(30) < rate) for _ in range(200)
    )
    assert np.mean([pairs.comparisons(each, [YES_NO])["real"][0] for each in studies]) <= 0.05


def test_errors_on_bad_answers_do_not_part_identical_arms():
    a, b = np.random.default_rng(0).random((2, 400)) < 0.6
    lost = np.where(a | (np.arange(400) % 2 == 0), a, np.nan)
    [row] = pairs.comparisons(scores_of(a=lost, b=b), [YES_NO]).to_dict("records")
    assert row["difference"] < -0.1 and not row["real"] and row["high"] >= 0


def test_intervals_cover_when_one_cluster_holds_most_cases():
    random, clusters = np.random.default_rng(0), np.maximum(np.arange(49) - 29, 0)
    covered = []
    for _ in range(200):
        a, b = (random.random(49) < random.beta(1, 1, 20)[clusters] ** power for power in (1, 0.5))
        scores = scores_of(clusters, a=a, b=b)
        mean = ranking.leaderboard(scores, [YES_NO]).set_index("arm").loc["a"]
        gap = pairs.comparisons(scores, [YES_NO]).iloc[0]
        covered.append((mean["low"] <= 1 / 2 <= mean["high"], gap["low"] <= 1 / 6 <= gap["high"]))
    assert np.mean(covered, axis=0).min() >= 0.93


def test_cases_that_shared_a_call_are_one_piece_of_evidence(server, label_study, cli, tmp_path):
    def reply(request):
        records = re.findall(r'"id": ?"(\w+)"', request["messages"][-1]["content"])
        if not records:
            return json.dumps({"label": "z" if request["model"] == "wrong" else "x"})
        label = "z" if request["model"] == "unlucky" and "c0" in records else "x"
        return json.dumps({"results": [{"id": name, "label": label} for name in records]})

    server.reply = reply
    arms = {name: server.arm(name, skill="skill.yaml", chunk_records=20) for name in ("lucky", "unlucky")}
    study = label_study(["x"] * 100, arms=arms | {name: server.arm(name) for name in ("right", "wrong")})
    skill = {
        "name": "label",
        "description": "Labels.",
        "model": "openai/m",
        "prompt": "Label it.",
        "review_below": None,
    }
    skill["output_schema"] = json.loads((tmp_path / "schema.json").read_text())
    (tmp_path / "skill.yaml").write_text(json.dumps(skill))
    cli("run", study, "--run", tmp_path / "run")
    run = flowassay.load(tmp_path / "run")
    row = run.compare("lucky", "unlucky").table.iloc[0]
    assert (row["difference"], row["clusters"], row["p"]) == (-0.2, 5, 1)
    assert run.compare("right", "wrong").table["clusters"].tolist() == [100]


@given(st.integers(0, 10**6), st.integers(2, 5), st.integers(1, 40), st.booleans(), st.booleans())
def test_interval_p_and_word_agree(seed, arms, cases, graded, gaps):
    random = np.random.default_rng(seed)
    values = {}
    for arm in "abcde"[:arms]:
        drawn = random.random((cases, random.integers(1, 4))) ** random.uniform(0.2, 4)
        drawn = 100 * drawn if graded else drawn.round()
        values[arm] = np.where(random.random(drawn.shape) < 0.1 * gaps, np.nan, drawn)
    scores, metric = (
        scores_of(np.arange(cases) // random.integers(1, 3), **values),
        RATING if graded else YES_NO,
    )
    table = pairs.comparisons(scores, [metric])
    assert_agree(table)
    for row in table[table["cases"] > 0].itertuples():
        [turned] = pairs.comparisons(scores, [metric], [(row.arm_b, row.arm_a)]).itertuples()
        assert (turned.real, turned.p_holm, turned.low) == pytest.approx((row.real, row.p_holm, -row.high))


@pytest.mark.parametrize("name", ["workflow", "tickets", "agents"])
def test_a_pair_has_one_verdict_in_every_table(name, stages):
    run = flowassay.load(RECORDED / name)
    table = stages(run, "11_prompts_and_review")["comparisons"]
    assert_agree(table)
    verdicts = table.set_index(["metric", "arm_a", "arm_b"])
    for metric in run.group("main"):
        board = run.leaderboard(metric.name).set_index("arm")
        for a, b in combinations(run.arms, 2):
            compared, row = run.compare(a, b, metric.name), verdicts.loc[metric.name, a, b]
            assert (compared.is_real, compared.p, *compared.interval) == pytest.approx(
                tuple(row[["real", "p_holm", "low", "high"]])
            )
            assert len(re.findall(r"p [=<] ", compared.sentences[0])) == 1
            if board.index[0] in (a, b):
                assert compared.is_real == (board.loc[a, "tier"] != board.loc[b, "tier"])
    for row in stages["prompt_effects"].itertuples():
        assert row.p_holm == pytest.approx(run.compare(row.arm_a, row.arm_b, row.metric).p)


def test_few_arms_of_a_large_table_could_be_best(outside):
    wide = pd.read_csv(outside / "outcomes/mbpp-plus.csv", index_col=0)
    scores = scores_of(**wide)
    tests = pairs.comparisons(scores, [YES_NO])
    assert_agree(tests)
    assert (ranking.tiers(ranking.leaderboard(scores, [YES_NO]), tests, YES_NO)["tier"] == 1).sum() == 9


def test_intervals_for_real_ratings_are_narrow_and_cover(outside):
    ratings = pd.read_csv(outside / "outcomes/hanna-coherence.csv")
    width, coverage = np.mean(real_intervals(ratings, "people", 150), axis=0)
    assert width <= 16 and coverage >= 0.93


def test_an_interval_stays_within_the_scale(imported):
    stars = {"a": [5, 5, 5, 5, 3], "b": [1, 1, 1, 2, 1]}
    run = imported(
        "run", [{"case": n, "arm": arm, "rating": stars[arm][n]} for arm in stars for n in range(5)]
    )
    board = run.leaderboard()
    assert board["low"].min() >= 1 and board["high"].max() <= 5 and run.compare("b", "a").interval[1] <= 4


def test_no_fault_means_no_error(outside, tmp_path):
    run = flowassay.import_results(outside / "chat2workflow", tmp_path / "run", "chat2workflow")
    assert (run.causes["cause"] == "no fault").sum() == run.table["executable"].sum() == 360
