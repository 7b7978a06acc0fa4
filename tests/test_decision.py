"""The decision, and what missing answers do to it."""

import json
from pathlib import Path

import pytest

import flowassay
from scripted import failure

RECORDED = Path(__file__).parents[1] / "data/recorded"


def passing(cases=100, **arms):
    """Each arm passes its first so many cases. It may be given as (passes, cost)."""
    return [
        {"case": case, "arm": arm, "correct": int(case < passes), "cost": cost}
        for arm, given in arms.items()
        for passes, cost in [given if isinstance(given, tuple) else (given, None)]
        for case in range(cases)
    ]


def without(rows, arm, cases):
    return [row for row in rows if row["arm"] != arm or row["case"] not in cases]


def outcome(decision):
    return decision.decision, decision.arm


@pytest.mark.parametrize(
    ("arms", "options", "expected", "said"),
    [
        (
            {"a": 70, "b": 90},
            [],
            ("ship", "b"),
            "Ship b: it is the best on “correct”, with 90.0% against 70.0%",
        ),
        ({"a": 87, "b": 90, "c": 20}, [], ("undecided", "b"), "but a (87.0%) could still be best. About "),
        ({"a": 90, "b": 90}, [], ("undecided", "a"), "shares the lead"),
        (
            {"a": 70, "b": 90},
            ["--require", "correct=0.95"],
            ("none", None),
            "no arm clears the bar of 95.0% on “correct”",
        ),
        ({"a": 70, "b": 90}, ["--require", "correct=0.9"], ("ship", "b"), "could miss the bar of 90.0%"),
        (
            {"a": 89, "b": 90},
            ["--require", "correct=0.9"],
            ("undecided", "b"),
            "a (89.0%) could still be best",
        ),
        ({"a": (0, 1), "b": (0, 2)}, ["--margin", "0.1"], ("none", None), "no arm scores anything"),
        ({"a": 90}, [], ("undecided", "a"), "no other arm and no bar"),
        ({"a": 90}, ["--require", "correct=0.8"], ("ship", "a"), "it clears the bar"),
        (
            {"dear": (90, 0.009), "cheap": (89, 0.002)},
            [],
            ("undecided", "dear"),
            "costs $9 for 1,000 answers",
        ),
        (
            {"dear": (90, 0.009), "cheap": (89, 0.002)},
            ["--margin", "0.06"],
            ("ship", "cheap"),
            "within 6.0 points",
        ),
        (
            {"dear": (90, 0.009), "cheap": (86, 0.002)},
            ["--margin", "0.05"],
            ("ship", "dear"),
            "against $2 for cheap",
        ),
    ],
)
def test_the_decision(imported, arms, options, expected, said):
    decision = imported("run", passing(**arms), *options).decide()
    assert outcome(decision) == expected
    assert said in repr(decision)


def test_an_arm_that_is_shown_to_miss_another_part_of_the_bar_is_out_of_the_running(imported):
    def rows(unsafe):
        return [
            row | {"safe": int(row["case"] >= (unsafe if row["arm"] == "rash" else 1))}
            for row in passing(rash=95, sound=80)
        ]

    clear = imported("clear", rows(30), "--metric", "correct").decide(require={"safe": 0.9})
    assert outcome(clear) == ("ship", "sound") and "With 70.0%, rash misses the bar of 90.0%" in clear.reason
    close = imported("close", rows(12), "--metric", "correct").decide(require={"safe": 0.9})
    assert outcome(close) == ("undecided", "sound") and close.cases_needed > 100


def test_the_study_that_an_undecided_asks_for_settles_it(imported):
    def rows(cases):
        scores = {"a": [0, 0, 0, 1, 1, 1, 1, 1, 1, 1], "b": [1, 1, 0, 0, 1, 1, 1, 1, 1, 1]}
        return [
            {"case": n, "arm": arm, "correct": scores[arm][n % 10]} for arm in scores for n in range(cases)
        ]

    needed = imported("pilot", rows(40)).decide().cases_needed
    assert outcome(imported("full", rows(needed)).decide()) == ("ship", "b")
    assert imported("third", rows(needed // 3)).decide().decision == "undecided"


def test_a_few_cases_with_one_loss_do_not_show_that_the_cheaper_arm_is_within_the_margin(imported):
    rows = [
        {"case": case, "arm": arm, "correct": int(arm == "dear" or case > 0), "cost": cost}
        for arm, cost in {"dear": 0.01, "cheap": 0.001}.items()
        for case in range(40)
    ]
    run = imported("run", rows, "--margin", "0.1")
    # The exact 95% bound on one loss in 40 is 13.2 points.
    assert run.compare("dear", "cheap").interval[0] == pytest.approx(-0.132, abs=0.005)
    decision = run.decide()
    assert decision.arm == "dear" and "cheapest" not in decision.reason
    assert "With more cases, cheap could yet prove as good" in decision.reason


def test_a_bar_or_margin_off_the_scale_is_refused(imported, label_study, cli):
    with pytest.raises(flowassay.InputError, match="runs from 0 to 1"):
        imported("run", passing(a=1)).decide(require={"correct": 90})
    assert "runs from 0 to 1" in cli("validate", label_study(["x"], margin=2), exit=2)
    assert 'Did you mean "usable"' in cli("validate", label_study(["x"], require={"useable": 0.9}), exit=2)


@pytest.mark.parametrize(
    "error",
    [
        failure(400, "This model's maximum context length is 4096 tokens"),
        failure(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        failure(500, "the request exceeds the available context size, try increasing it"),
        failure(400, "The response was filtered due to the prompt triggering the content management policy"),
        failure(400, "Failed to call a function. Please adjust your prompt."),
    ],
)
def test_an_input_that_always_gives_an_error_is_the_arms_failure(server, label_study, cli, tmp_path, error):
    def reply(request):
        case = int(request["messages"][-1]["content"])
        if request["model"] == "small" and case < 20:
            return error
        return json.dumps({"label": "z" if case in (0, 1, 2, 3, 20, 21) else "x"})

    server.reply = reply
    study = label_study(["x"] * 40, arms={name: server.arm(name) for name in ("small", "big")})
    said = cli("run", study, "--run", tmp_path / "run")
    run = flowassay.load(tmp_path / "run")
    assert run.leaderboard()[["arm", "mean"]].to_numpy().tolist() == [["big", 0.85], ["small", 0.45]]
    assert repr(run.decide()) in said and outcome(run.decide()) == ("ship", "big")
    assert "20 of the 40 trials of small count as failures" in said
    assert run.findings["code"].isin(["refused-input", "refusal"]).sum() == 20
    cli("run", study, "--run", tmp_path / "run")
    assert len(server.requests) == 80


@pytest.mark.parametrize(
    "error",
    [
        failure(429, "Request too large for gpt-4o on tokens per min (TPM)"),
        failure(400, "Your credit balance is too low"),
        failure(401, "Your account was closed for a breach of our usage policies"),
    ],
)
def test_an_outage_blocks_the_decision_until_it_is_filled(
    server, label_study, cli, tmp_path, error, monkeypatch
):
    monkeypatch.setattr("flowassay.targets.calls.client.FIRST_WAIT_SECONDS", 0.001)
    down = True

    def reply(request):
        if request["model"] == "weak":
            return json.dumps({"label": "z"})
        return error if down and request["messages"][-1]["content"] != "0" else json.dumps({"label": "x"})

    server.reply = reply
    study = label_study(["x"] * 7, arms={name: server.arm(name) for name in ("weak", "strong")})
    assert "Blocked: missing answers could change" in cli("run", study, "--run", tmp_path / "run", exit=1)
    down = False
    assert "Ship strong" in cli("run", study, "--run", tmp_path / "run")


def test_arms_are_ranked_and_tested_on_the_same_cases(imported):
    run = imported("run", without(passing(60, a=22, b=30), "a", range(30, 60)))
    assert run.leaderboard()[["arm", "cases", "tier"]].to_numpy().tolist() == [["b", 30, 1], ["a", 30, 2]]
    comparison = run.compare("a", "b")
    assert (comparison.difference, comparison.p) == pytest.approx((8 / 30, 2 / 2**8))
    assert "Of 60 cases, answers are missing for a on 30" in run.decide().reason


def test_thin_evidence_is_never_offered(imported):
    thin = [
        {"case": n, "arm": "thin", "correct": int(n == 0), "cost": 0.001}
        if n < 5
        else {"case": n, "arm": "thin", "termination": "provider_error"}
        for n in range(100)
    ]
    run = imported("run", passing(best=(90, 1), other=(60, 1)) + thin, "--margin", "0.1")
    board = run.leaderboard().set_index("arm")
    assert board.loc["thin", ["mean", "tier"]].isna().all() and board.loc["best", "cases"] == 100
    assert outcome(run.decide()) == ("blocked", None) and "thin on 95" in run.decide().reason


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        (without(passing(a=50, b=90), "a", range(5)), [], "ship"),
        (without(passing(a=82, b=90), "b", range(5)), [], "blocked"),
        (without(passing(a=89, b=90), "a", [0]), [], "undecided"),
        (without(passing(a=86, b=90), "a", range(5)), [], "blocked"),
        (without(passing(a=20, b=30), "a", range(5)), ["--require", "correct=0.9"], "none"),
        (without(passing(a=20, b=30), "a", range(25, 100)), ["--require", "correct=0.9"], "blocked"),
        (without(without(passing(a=9, b=90), "a", range(50)), "b", range(50, 100)), [], "blocked"),
    ],
)
def test_missing_answers_block_only_what_they_could_change(imported, rows, options, expected):
    assert imported("run", rows, *options).decide().decision == expected


def test_no_workflow_of_the_recording_is_fit():
    decision = flowassay.load(RECORDED / "workflow").decide()
    [warning] = decision.warnings
    assert outcome(decision) == ("none", None) and "cut off in 4 of 45 trials" in warning
    assert decision.reason.startswith("Ship none: 0 of 180 workflows run. ")


def test_a_trade_off_is_named_only_for_the_arm_in_question(imported):
    def rows(**arms):
        return [
            {"case": n, "arm": arm, "compliant": int(n < compliant), "correct": int(n < correct)}
            for arm, (compliant, correct) in arms.items()
            for n in range(100)
        ]

    assert not imported("beside", rows(plain=(50, 60), strict=(70, 50), best=(95, 90))).decide().warnings
    [warning] = imported("chosen", rows(plain=(50, 60), strict=(70, 50))).decide().warnings
    assert "from plain to strict, compliance rises by 20.0 points while correctness falls by 10.0" in warning


@pytest.mark.parametrize(("metric", "small", "big"), [("bleu", 30.5, 28.5), ("loss", 2.5, 2.9)])
def test_an_overflow_is_a_failure_on_a_metric_with_no_known_scale(imported, metric, small, big):
    rows = [{"case": n, "arm": "big", metric: big + n % 7 / 3} for n in range(100)]
    rows += [{"case": n, "arm": "small", metric: small + n % 7 / 3} for n in range(40)]
    rows += [{"case": n, "arm": "small", "error": "context_length_exceeded"} for n in range(40, 100)]
    assert outcome(imported("run", rows).decide()) == ("ship", "big")


def test_a_filter_that_is_down_is_an_outage(imported):
    rows = passing(a=100, b=90)
    rows[:20] = [
        {"case": n, "arm": "a", "error": "503: content filter temporarily unavailable"} for n in range(20)
    ]
    assert imported("run", rows).decide().decision == "blocked"


def test_scores_on_the_shared_cases_are_not_passed_off_as_the_whole(imported):
    reason = imported("run", without(passing(a=70, b=10), "b", range(70, 100))).decide().reason
    assert "for the 70 of 100 cases that every arm has. On all 100 of its own, a scores 70.0%" in reason


def test_a_lead_that_comes_from_what_was_left_out_is_blocked(imported):
    rows = without(passing(40, bad=25, good=30, third=25), "third", range(25, 40))
    rows[40]["correct"] = 0
    assert imported("run", rows).decide().decision == "blocked"


def test_the_cheapest_arm_is_judged_on_the_same_cases(imported):
    rows = [
        row | {"cost": price * (1 + row["case"]) if row["arm"] == "a" or row["case"] < 300 else None}
        for price, arm in ((1, "a"), (1.2, "b"))
        for row in passing(500, **{arm: 450})
    ]
    assert outcome(imported("run", rows, "--margin", "0.03").decide()) == ("ship", "a")


def test_the_bar_can_limit_what_an_answer_takes(imported):
    run = imported("run", passing(dear=(90, 0.0004), none=(80, 0.0001)))
    reason = run.decide(require={"cost": 0.0002}).reason
    assert (
        reason.startswith("Ship the arm “none”")
        and "With $0.4, dear misses the bar of at most $0.2" in reason
    )
    assert run.decide(require={"seconds": 2}).decision == "blocked"
