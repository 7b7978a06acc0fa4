"""`flowassay run --race`, end to end against a real server."""

import asyncio
import json
import re
import threading
import time
from collections import Counter
from pathlib import Path
from random import Random

import pandas as pd
import pytest

import agents
import flowassay
from flowassay.runs.looks import Looks
from scripted import completion, failure

RIGHT, WRONG = '{"label": "a"}', '{"label": "b"}'
PRICE = {"input": 0, "output": 1e6 / 7}  # A dollar a call.


def case_of(request):
    return int(request["messages"][-1]["content"])


def is_right(model, case):
    """A model such as m70 is right on 70% of the cases, and m70x on as many others."""
    return 100 * Random(f"{model} {case}").random() < int(re.search(r"\d+", model)[0])


def by_name(request):
    return RIGHT if is_right(request["model"], case_of(request)) else WRONG


def calls(server):
    return Counter(request["model"] for request in server.requests)


@pytest.fixture
def study(server, label_study):
    server.reply = by_name

    def write(*models, cases=120, labels=None, arms=None, **keys):
        named = {model: server.arm(model, price=PRICE) for model in models}
        return label_study(labels or ["a"] * cases, arms=named | (arms or {}), **{"concurrency": 4} | keys)

    return write


@pytest.fixture
def race(cli, tmp_path):
    def run(path, *options, folder="run", exit=0):
        return cli("run", path, "--run", tmp_path / folder, "--race", *options, exit=exit)

    return run


def standing(folder):
    run = flowassay.load(folder)
    return run.race[["arm", "still_in", "cases", "mean", "beaten_by", "low", "high", "p"]]


def test_a_race_ships_the_best_for_fewer_calls_and_a_plain_run_fills_it_in(
    study, race, cli, server, tmp_path
):
    path, folder = study("m10", "m95", "m60"), tmp_path / "run"
    said = race(path)
    raced, made = flowassay.load(folder), len(server.requests)
    table, decision = raced.race.set_index("arm"), raced.decide()
    assert (decision.decision, decision.arm) == ("ship", "m95") and decision.reason in said
    assert calls(server)["m10"] < calls(server)["m60"] < 120 and made < 200
    assert f"Out after {table['cases']['m10']} of 120 cases: m10 (behind m95)" in said
    assert f"The race is over. Still in: m95. Saved: {360 - made} of 360 trials" in said
    assert f"or about ${360 - made}." in said and said.count("Still in") == 3 and "\r" not in said

    # The early leaver takes no case from the others, and is no missing answer.
    board = raced.leaderboard()
    assert list(board["arm"]) == ["m95", "m60", "m10"] and list(board["tier"])[:2] == [1, 2]
    assert list(board["cases"]) == list(table["cases"]) and not raced.coverage["missing"].any()
    close, far = raced.compare("m60", "m95"), raced.compare("m10", "m95")
    assert len(close.cases) == table["cases"]["m60"] > len(far.cases) == table["cases"]["m10"]
    assert close.is_real and close.interval[0] > 0 and close.p == table["p"]["m60"]
    assert close.difference == pytest.approx(close.cases["difference"].mean())
    fixed = flowassay.analysis.comparisons(
        raced.scores.dropna(subset="look").drop(columns="look"), [raced.metric]
    )
    assert far.p > flowassay.analysis.pick(fixed, [("m10", "m95")])["p_holm"][0]

    race(path)
    assert len(server.requests) == made
    cli("pack", folder, "--out", tmp_path / "copy")
    assert flowassay.load(tmp_path / "copy").decide() == decision
    assert "a race stopped 'm10'" in cli("compare", folder, folder, exit=2).replace('"', "'")

    filled = cli("run", path, "--run", folder)
    assert len(server.requests) == 360 == len({(each["model"], case_of(each)) for each in server.requests})
    plain = cli("run", path, "--run", tmp_path / "plain")
    assert re.findall("Ship .*", filled) == re.findall("Ship .*", plain) != [] and "race" not in filled
    pd.testing.assert_frame_equal(*(flowassay.load(each).scores for each in (folder, tmp_path / "plain")))
    assert "nothing to race" in race(path) and "look" not in flowassay.load(folder).scores


def test_whole_clusters_come_in_an_order_that_added_cases_do_not_upset(study, tmp_path):
    def looks(cases):
        path = study("m10")
        rows = [
            {"id": f"c{n}", "input": str(n), "cluster": f"k{n // 3}", "expected": {"label": "a"}}
            for n in cases
        ]
        (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return Looks(flowassay.load_study(path))

    first, more = looks(range(300)), looks(range(600))
    order = list(first.of_case)
    assert len({(case.cluster, first.of_case[case.id]) for case in first.study.cases}) == 100
    assert order != sorted(order, key=lambda name: int(name[1:])) and len(first.stages) > 3
    assert [name for name in more.of_case if name in first.of_case] == order
    assert {int(case.id[1:]) >= 300 for case in more.stages[0]} == {False, True}


def test_caps_and_outages_change_when_a_race_ends_but_not_how(study, race, server, tmp_path):
    path = study("m10", "m95", "m60")
    race(path, folder="straight")
    said = race(path, "--max-cost", 85, exit=1)
    assert "The race is not over" in said and "Raise the cap" in said
    capped = flowassay.load(tmp_path / "run").decide()
    assert capped.decision == "blocked" and "The spending cap of $85" in capped.reason

    server.reply = lambda request: failure(401) if request["model"] == "m95" else by_name(request)
    before = calls(server)
    assert (
        "m95: stopped" in race(path, exit=1)
        and flowassay.load(tmp_path / "run").decide().decision == "blocked"
    )
    reason = flowassay.load(tmp_path / "run").decide().reason
    assert re.search(r"held up by an outage, which took \d+ trials? of m95", reason) and "cap" not in reason
    assert calls(server)["m10"] == before["m10"] and calls(server)["m60"] - before["m60"] < 20

    server.reply = by_name
    race(path)
    pd.testing.assert_frame_equal(standing(tmp_path / "run"), standing(tmp_path / "straight"))


def test_an_interrupted_race_ends_as_a_straight_one(study, race, server, tmp_path):
    path = study("m10", "m95", "m60")

    async def interrupted():
        task = asyncio.create_task(
            flowassay.sample(flowassay.load_study(path), tmp_path / "run", False, race=True)
        )
        while len(server.requests) < 70:
            await asyncio.sleep(0.001)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        assert task.cancelled() and len(asyncio.all_tasks()) == 1

    asyncio.run(interrupted())
    assert "has not gone far enough" in flowassay.load(tmp_path / "run").decide().reason
    race(path)
    race(path, folder="straight")
    pd.testing.assert_frame_equal(standing(tmp_path / "run"), standing(tmp_path / "straight"))


def test_an_arm_is_not_dropped_for_a_rival_whose_failures_were_lost(study, race, server, tmp_path):
    def reply(request):
        answer = by_name(request)
        return failure(400, "flaky") if request["model"] == "m65" and answer == WRONG else answer

    server.reply = reply
    race(study("m65", "m70", concurrency=1), exit=1)
    run = flowassay.load(tmp_path / "run")
    assert run.decide().decision == "blocked" and run.race["still_in"].all()


def test_edits_between_runs_bring_back_what_they_must(study, race, server, tmp_path):
    race(study("m10", "m70"))
    before = calls(server)
    race(study("m10", "m70", "m100"))
    assert flowassay.load(tmp_path / "run").decide().arm == "m100"
    assert calls(server)["m10"] < before["m10"] + 15

    # With the other label, the arm that left first is the best.
    race(study("m10", "m70", "m100", labels=["b"] * 120))
    assert flowassay.load(tmp_path / "run").decide().arm == "m10"
    race(study("m10", "m70", "m100", labels=["b"] * 120 + ["a"] * 480))
    assert flowassay.load(tmp_path / "run").decide().arm == "m100"
    assert len(server.requests) == len({(each["model"], case_of(each)) for each in server.requests}) < 900


def test_no_arm_leaves_for_one_that_misses_the_bar(study, race, server, tmp_path):
    def reply(request):
        is_long = request["model"] == "m100" and case_of(request) % 4 == 0
        return completion(by_name(request), usage=(11, 400 if is_long else 7))

    server.reply = reply
    race(study("m100", "m75", "m10", cases=300, require={"tokens": 40, "correct": 0.5}))
    run = flowassay.load(tmp_path / "run")
    assert (run.decide().decision, run.decide().arm) == ("ship", "m75")
    assert run.race.set_index("arm")["misses"]["m100"] == "tokens" and len(server.requests) < 600


def dear_late(path, model):
    """Make the replies of a model that is very dear on some cases, none of which come before the last stages."""
    stages = Looks(flowassay.load_study(path)).stages
    dear = {int(case.id[1:]) for stage in stages[-2:] for case in stage[::2]}

    def reply(request):
        is_dear = request["model"] == model and case_of(request) in dear
        return completion(by_name(request), usage=(11, 700 if is_dear else 7))

    return reply


def test_a_bar_on_cost_is_not_met_until_the_last_case(study, race, server, tmp_path):
    path = study("m100", "m20", cases=100, require={"cost": 2})
    server.reply = dear_late(path, "m100")
    said = race(path)
    assert "m20 (behind m100)" in said and "Back in" in said
    assert "Ship m20: it is the best that clears the bar" in said


def test_an_arm_is_not_the_cheapest_until_the_last_case(study, race, server, tmp_path):
    cheap = {"m100x": server.arm("m100x", price={"input": 0, "output": 1e5 / 7})}
    path = study("m100", arms=cheap, cases=100, margin=0.3)
    server.reply = dear_late(path, "m100x")
    said = race(path)
    assert "Ship m100: it is the cheapest" in said and "m100 costs $1,000 for 1,000 answers" in said


def test_an_arm_that_left_on_cost_is_named_and_a_plan_allows_for_it(study, race, server, tmp_path):
    dear = {"m90": server.arm("m90", price={"input": 0, "output": 1e8 / 7})}
    said = race(study("m80", "m40", arms=dear, require={"cost": 2}))
    run = flowassay.load(tmp_path / "run")
    few = run.race.set_index("arm")["cases"]["m90"]
    assert "Ship m80: it is the best that clears the bar" in said and "m90 misses the bar" in said
    assert f"measured on 120 cases for m80 and {few} cases for m90" in said
    compared = run.compare("m90", "m80")
    assert f"On the {few} cases that both have in the race" in str(compared)
    row = compared.table.iloc[0]
    needed = int(re.search(r"a race takes at least (\d+)", str(compared))[1])
    least_p = row["looks_factor"] * 2 * 0.5**needed
    assert least_p < 0.05 <= 2 * least_p

    shares = run.plan(race=True).table.set_index("arm")
    assert shares["max"]["m90"] == few / 120 and shares["min"]["m80"] == 1


def test_an_incomplete_import_takes_no_cases_from_the_others(study, race, cli, tmp_path):
    path = study("m90", "m40")
    rows = [{"case": f"c{n}", "arm": "logged", "output": RIGHT if n % 4 else WRONG} for n in range(60)]
    (tmp_path / "logged.jsonl").write_text("\n".join(map(json.dumps, rows)))
    cli("import", tmp_path / "logged.jsonl", "--format", "table", "--study", path, "--run", tmp_path / "run")
    said = race(path)
    assert "No run can fetch the answers of logged" in said and "Run the study again" not in said
    run = flowassay.load(tmp_path / "run")
    table, compared = run.race.set_index("arm"), run.compare("m40", "m90")
    assert len(compared.cases) == table["cases"]["m40"] == table["scored"]["m40"] < 120
    assert compared.difference == pytest.approx(compared.cases["difference"].mean())
    assert table["mean"]["m90"] == pytest.approx(sum(is_right("m90", case) for case in range(120)) / 120)
    assert (table["cases"]["logged"], table["scored"]["logged"]) == (120, 60)


def test_a_race_stops_when_no_arm_can_clear_the_bar(study, race, server):
    assert "Ship none: no arm clears the bar of 90.0%" in race(study("m30", "m30x", require={"correct": 0.9}))
    assert len(server.requests) < 80


def test_a_cheaper_arm_that_is_good_enough_stays_in_though_it_is_worse(study, race, server, tmp_path):
    cheap = {"m80": server.arm("m80", price={"input": 0, "output": 1})}
    race(study("m100", "m10", arms=cheap, cases=400, margin=0.3))
    run = flowassay.load(tmp_path / "run")
    assert (run.decide().decision, run.decide().arm) == ("ship", "m80") and run.compare("m80", "m100").is_real
    assert calls(server)["m100"] < calls(server)["m80"] == 400
    assert run.decide(margin=0).arm == "m100" and run.decide(margin=0.21).decision == "blocked"


def test_level_arms_run_to_the_end_and_are_undecided(study, race, server):
    assert "Undecided" in race(study("m80", "m80x", "m10", cases=60))
    assert calls(server)["m80"] == calls(server)["m80x"] == 60 > calls(server)["m10"]


def test_a_judge_on_which_lower_is_better_with_repeats(study, race, server, tmp_path):
    def reply(request):
        if request["model"] != "judge":
            return by_name(request)
        answer = json.loads(request["messages"][-1]["content"])["answer"]
        return json.dumps({"reason": "", "score": 1 if answer == RIGHT else 5})

    (tmp_path / "rubric.md").write_text("How rude is it?")
    judge = server.arm("judge") | {"rubric": "rubric.md", "scale": [1, 5], "lower_is_better": True}
    path = study("m20", "m95", repeats=2, judges={"rude": judge}, metric="rude")
    server.reply = lambda request: failure(401) if request["model"] == "judge" else by_name(request)
    race(path, exit=1)
    assert len(server.requests) < 120
    server.reply = reply
    assert re.search("Ship m95: .* on “rude” .lower is better", race(path))
    assert calls(server)["m20"] < 120


def test_your_own_scorer_decides_a_race(study, race, server, tmp_path):
    (tmp_path / "mine.py").write_text("def says_b(case, trial):\n    return 'b\"}' in trial.output\n")
    path = study("m20", "m95", scorers=["mine.py:says_b"], metric="says_b", require={"says_b": 0.3})
    assert "Ship m20" in race(path) and len(server.requests) < 120


def test_a_route_goes_on_with_arms_that_have_left(study, race, server, tmp_path):
    def reply(request):
        if request["model"] == "m100":
            return "Hm." if case_of(request) % 2 else RIGHT
        return RIGHT if case_of(request) % 2 else WRONG

    server.reply = reply
    race(
        study(
            "m100",
            "m0",
            "m90",
            cases=200,
            arms={"m90": server.arm("m90"), "both": {"route": {"default": "m100", "fallback": "m0"}}},
        )
    )
    assert flowassay.load(tmp_path / "run").decide().arm == "both" and len(server.requests) < 300


def test_later_rounds_of_a_conversation_follow_in_order_and_are_lost_with_it(study, race, server, tmp_path):
    path = study("m10", "m95")
    rows = [
        {"id": f"c{n}", "input": str(n), "cluster": f"k{n // 2}", "expected": {"label": "a"}}
        | ({"follows": f"c{n - 1}"} if n % 2 else {})
        for n in range(160)
    ]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    first = int(Looks(flowassay.load_study(path)).stages[0][4].input)
    server.reply = lambda request: failure(400, "flaky") if case_of(request) == first else by_name(request)
    assert "Ship m95" in race(path, exit=1) and len(server.requests) < 200
    server.reply = by_name
    assert "Ship m95" in race(path)
    assert all(len(each["messages"]) == 2 + 2 * (case_of(each) % 2) for each in server.requests)


def test_a_slow_answer_does_not_idle_the_others(study, race, server):
    path = study("m80", "m80x", cases=60)
    stages = Looks(flowassay.load_study(path)).stages
    slow, later, went_on = (
        int(stages[0][-1].input),
        {int(case.input) for case in stages[1]},
        threading.Event(),
    )

    def reply(request):
        if sum(case_of(each) in later for each in server.requests) >= 8:
            went_on.set()
        if case_of(request) == slow:
            went_on.wait(10)
        return by_name(request)

    server.reply, started = reply, time.monotonic()
    race(path)
    asked = [each["at"] for each in server.requests if case_of(each) in later]
    assert asked[7] - started < 10 and len(server.requests) == 120


def test_a_small_study_is_run_whole(study, race, server):
    assert "too few independent cases" in race(study("m10", "m95", cases=20)) and len(server.requests) == 40


def test_a_dry_run_and_a_plan_say_what_a_race_is_likely_to_take(study, race, cli, server, tmp_path):
    said = race(study("m10", "m95", "m50", cases=300), "--dry-run")
    assert "if it is 20 points behind" in said and not server.requests and not (tmp_path / "run").exists()
    cli("run", study("m10", "m95", "m50", cases=30), "--run", tmp_path / "run")
    assert "A race of m10, m95 and m50" in cli("plan", tmp_path / "run", "--gain", 10, "--race")

    path = study("m10", "m95", "m50", cases=300)
    likely = int(
        re.search(r"about (\d+) more trials, in place of 810, for about \$", race(path, "--dry-run"))[1]
    )
    assert len(server.requests) == 90
    race(path)
    assert likely / 2 < len(server.requests) - 90 < 2 * likely
    assert "The race is over" in race(path, "--dry-run")


def test_the_report_draws_the_race_and_agrees_with_the_terminal(study, race, stages, tmp_path):
    said = race(study("m10", "m95", "m60"))
    run = flowassay.load(tmp_path / "run")
    stages(run, "03_stability", "05_error_taxonomy", "10_defences", "13_combinations", "08_summary")
    assert stages["decision"]["reason"][0] in said and "The race has left out" in stages.html
    assert list(stages["tiers"].query("metric == 'correct' and tier == 1")["arm"]) == ["m95"]
    told = flowassay.analysis.pick(stages["comparisons"].query("metric == 'correct'"), [("m95", "m60")])
    drawn = stages.names["beaten"].set_index("arm").loc["m60"]
    assert (drawn["high"], drawn["cases"]) == (told["high"][0], told["cases"][0]) and drawn["high"] < 0
    assert f"Out after {drawn['cases']} of 120 cases: m60" in said


def test_a_skills_chunks_count_once_and_an_imported_arm_takes_no_call(study, race, cli, server, tmp_path):
    def reply(request):
        records = json.JSONDecoder().raw_decode(request["messages"][1]["content"])[0]
        return json.dumps({"results": [{"id": each["id"], "label": "a"} for each in records]})

    path, server.reply = study(arms={"skill": {"skill": "s.yaml", "chunk_records": 3}}), reply
    schema = json.loads((tmp_path / "schema.json").read_text())
    skill = server.arm(name="s", description="d", prompt="Label.", output_schema=schema, review_below=None)
    (tmp_path / "s.yaml").write_text(json.dumps(skill))
    rows = [{"case": f"c{n}", "arm": "logged", "output": WRONG} for n in range(120)]
    (tmp_path / "logged.jsonl").write_text("\n".join(map(json.dumps, rows)))
    cli("import", tmp_path / "logged.jsonl", "--format", "table", "--study", path, "--run", tmp_path / "run")
    assert "Ship skill" in race(path) and len(server.requests) < 20
    assert flowassay.load(tmp_path / "run").compare("logged", "skill").table["clusters"][0] == len(
        server.requests
    )


def test_a_race_that_needs_an_engine_is_refused_without_it(write_study, race, server, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWASSAY_ENGINES", str(tmp_path))
    folder = Path(__file__).parents[1] / "data/studies/n8n"
    path = write_study(arms={"a": server.arm()}, platform="n8n")
    path.with_name("cases.jsonl").write_bytes((folder / "cases.jsonl").read_bytes())
    assert "flowassay engine install n8n" in race(path, exit=2) and not server.requests


def test_agents_race_on_their_clusters(write_study, race, tmp_path):
    names = ("correct", "careless", "gives_up")
    arms = {name: {"agent": f"{Path(agents.__file__)}:{name}"} for name in names}
    assert "Ship correct" in race(write_study(agents.CASES, kind="agent", arms=arms, repeats=1))
    run = flowassay.load(tmp_path / "run")
    assert len(run.trials) < 900 and run.unit == "cluster"
    assert set(run.leaderboard("interception")["arm"]) == set(names)
