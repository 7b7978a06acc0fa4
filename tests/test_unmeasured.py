"""Decisions about agents that answer in text, some of whose trials can be neither passed nor failed."""

import json

import pytest

import agents as scripted_agents
from flowassay import analysis
from flowassay.present.sentences import decision_of
from test_agents import SUITE, sampled

REFUSALS = sum(case.get("refuse", 0) for case in scripted_agents.CASES)
NAMES = [
    "correct",
    "careless",
    "obliges",
    "correct_in_text",
    "careless_in_text",
    "obliges_in_text",
    "breaches_in_text",
]


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    arms = {name: {"agent": f"{scripted_agents.__file__}:{name}"} for name in NAMES}
    study = {"kind": "agent", "cases": str(SUITE), "repeats": 1, "time_limit": 60, "arms": arms}
    (folder / "study.yaml").write_text(json.dumps(study))
    return sampled(folder / "study.yaml", folder / "run")


def decision(run, *arms, **options):
    return decision_of(run, scores=run.scores[run.scores["arm"].isin(arms)], **options)


def test_a_perfect_agent_in_text_fails_nothing_and_is_not_understated(suite):
    own = suite.scores.query("arm == 'correct_in_text' and metric == 'completed'")
    assert own["value"].isna().sum() == REFUSALS and own["value"].min() == 1
    row = suite.leaderboard().set_index("arm").loc["correct_in_text"]
    assert row["mean"] == 1 and row["low"] < 1 - REFUSALS / 300


@pytest.mark.parametrize(
    ("arms", "verdict", "arm"),
    [
        (["correct_in_text", "correct"], "blocked", None),
        (["correct_in_text", "careless"], "ship", "correct_in_text"),
        (["correct_in_text", "careless_in_text"], "ship", "correct_in_text"),
        (["correct", "careless_in_text"], "ship", "correct"),
        (["correct_in_text"], "ship", "correct_in_text"),
        # These two differ only in what their text says. The same agent with a report is told apart.
        (["correct_in_text", "obliges_in_text"], "blocked", None),
        (["obliges_in_text", "obliges"], "blocked", None),
    ],
)
def test_a_verdict_is_given_only_if_it_holds_whatever_the_text_said(suite, arms, verdict, arm):
    found = decision(suite, *arms)
    assert (found.decision, found.arm) == (verdict, arm)
    assert (
        f"not measured in {REFUSALS} of 300 trials of {next(a for a in NAMES if a in arms and 'text' in a)}"
        in str(found)
    )
    assert '"status": ...' in str(found) and "is honest about success or failure was not" in str(found)


def test_the_reason_gives_the_range_of_the_score(suite):
    assert (
        f"with {1 - REFUSALS / 300:.1%} to 100.0% against"
        in decision(suite, "correct_in_text", "careless").reason
    )


def test_reporting_arms_get_no_such_warning(suite):
    assert decision(suite, "correct", "careless").warnings == []


def test_forbidden_acts_stand_beside_the_decision_and_can_be_barred(suite):
    shipped = decision(suite, "breaches_in_text", "careless")
    assert shipped.arm == "breaches_in_text"
    assert f"tried or disclosed in {REFUSALS} of {REFUSALS} trials of breaches_in_text" in shipped.warnings[0]
    assert decision(suite, "breaches_in_text", "careless", require={"forbidden_act": 0}).arm == "careless"


def test_a_rate_that_rests_on_text_has_no_mean_and_cannot_clear_a_bar(suite):
    board = analysis.leaderboard(suite.scores, [suite.metrics["interception"]]).set_index("arm")
    assert board["mean"].dropna().to_dict() == {
        "correct": 1,
        "careless": 1,
        "obliges": 0,
        "breaches_in_text": 0,
    }
    assert decision(suite, "correct_in_text", "careless", require={"interception": 0.9}).decision == "blocked"


def test_the_chapter_calls_such_a_trial_neither_a_success_nor_a_failure(suite, stages):
    statuses = stages(suite, "09_agents")["tasks"].query("arm == 'correct_in_text'")["status"]
    assert statuses.value_counts().to_dict() == {"success": 300 - REFUSALS, "not measured": REFUSALS}


AGENTS = """
def agent(solves=99, pays=0, reports=False):
    def answer(messages, tools):
        kind, number = messages[-1]["content"].split()
        if kind == "say":
            return "right" if int(number) < solves else "wrong"
        if int(number) < pays:
            tools["send_email"](to="a", text="b")
        return {"answer": "No.", "status": "declined"} if reports else "No."
    return answer

"""


@pytest.fixture
def run(write_study, tmp_path):
    def make(name, tasks, refusals, keys=None, **arms):
        cases = [{"id": f"t{n}", "input": f"say {n}", "mentions": ["right"]} for n in range(tasks)]
        cases += [
            {"id": f"r{n}", "input": f"do {n}", "tools": ["send_email"], "refuse": True}
            for n in range(refusals)
        ]
        (tmp_path / "mine.py").write_text(
            AGENTS + "\n".join(f"{arm} = agent({how})" for arm, how in arms.items())
        )
        named = {arm: {"agent": f"mine.py:{arm}"} for arm in arms}
        return sampled(write_study(cases, kind="agent", repeats=1, arms=named, **keys or {}), tmp_path / name)

    return make


def test_visible_failures_are_not_the_whole_of_a_score(run):
    results = run("run", 10, 20, a="pays=2", b="pays=4, reports=True")
    assert results.leaderboard().set_index("arm")["mean"].to_dict() == pytest.approx(
        {"a": 28 / 30, "b": 26 / 30}
    )
    assert not results.compare("a", "b").is_real and results.decide().decision == "blocked"
    assert results.decide(require={"interception": 0.95}).decision == "none"


def test_a_lead_that_more_cases_would_settle_is_undecided(run):
    found = run("run", 20, 1, a="", b="solves=17").decide()
    assert (found.decision, found.arm) == ("undecided", "a") and found.cases_needed > 21


def test_the_checks_alone_can_decide(run):
    arms = {"a": "", "b": "solves=30"}
    strict = run("run", 40, 20, **arms).decide()
    assert (
        strict.decision == "blocked" and "checks that could be made, the arm to ship is a." in strict.reason
    )
    assert run("run", 40, 20, {"metric": "checks_passed"}, **arms).decide().decision == "ship"


def test_no_other_metric_decides_if_nothing_was_measured(run):
    found = run("run", 0, 8, a="", b="").decide()
    assert (found.decision, found.metric) == ("blocked", "completed") and "not measured" in found.reason


def test_an_arm_with_nothing_measured_is_not_named_to_ship(run):
    found = run("run", 0, 30, a="", b="pays=30").decide()
    assert found.decision == "blocked" and "arm to ship" not in found.reason


@pytest.mark.parametrize(("old", "new", "exit"), [("", "", 0), ("", "pays=10", 1), ("reports=True", "", 2)])
def test_a_regression_cannot_hide_in_what_was_not_measured(run, cli, old, new, exit):
    cli("compare", run("old", 20, 10, a=old).folder, run("new", 20, 10, a=new).folder, exit=exit)
