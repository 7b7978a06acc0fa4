"""Routes and cascades that are estimated from a run's trials."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

import flowassay
from flowassay import analysis
from flowassay.present.combinations import combination
from flowassay.targets.toolcalls import REPORT
from scripted import completion
from texts import CORRECT, false_gains, simulated


def test_identical_arms_show_no_gain():
    share, gain = false_gains(40)
    assert share <= 0.025 and gain < 0


@pytest.mark.parametrize(("higher", "to"), [(True, {"s0": "a", "s1": "b"}), (False, {"s0": "b", "s1": "a"})])
def test_a_route_finds_arms_that_are_good_at_different_things(higher, to):
    scores, trials, levels = simulated({"a": [0.9, 0.3], "b": [0.3, 0.9]}, np.random.default_rng(0), 400)
    row = analysis.best_route(scores, trials, replace(CORRECT, higher_is_better=higher), levels).iloc[0]
    assert row["verdict"] == "better" and row["score"] == pytest.approx(0.9 if higher else 0.3, abs=0.05)
    assert yaml.safe_load(row["yaml"])["mixed"]["route"] == {
        "by": "scenario",
        "to": to,
        "default": row["best_arm"],
    }


def test_a_route_cannot_learn_a_cluster_from_itself():
    scores, trials, _ = simulated({"a": [0.5], "b": [0.5]}, np.random.default_rng(0), 400, size=10)
    own_cluster = scores.groupby("case")["cluster"].first()
    assert analysis.best_route(scores, trials, CORRECT, own_cluster)["difference"].item() <= 0


def test_a_cascade_sees_only_the_contract_and_pays_for_both_arms(imported, stages):
    # The small arm breaks the contract on a fifth of the cases, and is wrong unnoticed on a tenth.
    rows = [
        {"case": n, "arm": "small", "compliant": int(n % 10 > 1), "correct": int(n % 10 > 2), "cost": 0.01}
        for n in range(100)
    ]
    rows += [{"case": n, "arm": "big", "compliant": 1, "correct": 1, "cost": 0.1} for n in range(100)]
    run = imported("r", rows, "--metric", "correct")
    [row] = stages(run, "13_combinations")["combinations"].to_dict("records")
    assert [row[name] for name in ("score", "spent", "escalated")] == pytest.approx([0.9, 0.03, 0.2])
    assert row["verdict"] == "worse" and row["saving_low"] > 0
    assert "cascade: {route: {default: small, fallback: big}}" in stages.html


def test_without_tags_or_prices_the_chapter_says_what_it_needs(imported, stages):
    run = imported("r", [{"case": n, "arm": arm, "correct": n % 2} for n in range(6) for arm in "ab"])
    assert "needs cases with the tag" in stages(run, "13_combinations").html


def test_an_agent_that_declines_or_gives_up_is_passed_on(server, write_study, cli, tmp_path):
    def reply(request):
        arguments = json.dumps({"status": request["model"], "message": "So it is."})
        call = {"id": "1", "type": "function", "function": {"name": REPORT, "arguments": arguments}}
        return completion(None, "tool_calls", tool_calls=[call])

    server.reply = reply
    suite = Path(__file__).parents[1] / "data/studies/agents/cases.jsonl"
    arms = {status: server.arm(status) for status in ("done", "declined", "failed")}
    study = write_study([json.loads(suite.read_text().splitlines()[0])], kind="agent", repeats=1, arms=arms)
    cli("run", study, "--run", tmp_path / "r")
    trials = analysis.contract_failures(flowassay.load(tmp_path / "r"))
    assert set(trials["arm"][trials["broke_contract"]]) == {"declined", "failed"}


def test_identical_arms_show_no_loss():
    for seed in range(30):
        arms = {arm: [0.6] * 6 for arm in "abcd"}
        scores, trials, levels = simulated(arms, np.random.default_rng(seed), 120)
        row = analysis.best_route(scores, trials, CORRECT, levels).iloc[0]
        assert row["high"] >= 0 and not re.search("worse|difference of [-−]", combination(row, CORRECT))


def test_a_cascade_pays_for_the_cases_on_which_the_cheap_arm_crashed():
    scores, trials, _ = simulated({"cheap": [1.0], "dear": [1.0]}, np.random.default_rng(0), 100)
    is_cheap = trials["arm"] == "cheap"
    crashed = is_cheap & trials["case"].isin(trials["case"].unique()[:60])
    trials = trials.assign(
        cost=np.select([crashed, is_cheap], [np.nan, 0.001], 0.02),
        termination=np.where(crashed, "rejected", "first_pass"),
        broke_contract=crashed,
    )
    assert analysis.best_cascade(scores, trials, CORRECT)["spent"].item() == pytest.approx(0.0124)


@pytest.mark.parametrize(
    ("free", "said"), [([0.0, 0.0], "takes 0.005 dollars"), ([1.0, 0.0], "not recorded")]
)
def test_a_route_has_a_cost_if_the_arms_that_it_uses_do(free, said):
    scores, trials, levels = simulated({"free": free, "paid": [0.5, 1.0]}, np.random.default_rng(0), 100)
    trials = trials.assign(cost=np.where(trials["arm"] == "paid", 0.005, np.nan))
    assert said in combination(analysis.best_route(scores, trials, CORRECT, levels).iloc[0], CORRECT)
