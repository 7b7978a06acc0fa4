"""Cases that follow one another."""

import itertools
import json

import pytest

from flowassay import load
from flowassay.estimates import estimate
from flowassay.kinds.table import load_study
from scripted import completion, failure

CASES = [
    {"id": "a1", "input": "first", "expected": "x"},
    {"id": "b1", "input": "alone", "expected": "x"},
    {"id": "a2", "input": "second", "expected": "x", "follows": "a1"},
    {"id": "a3", "input": "third", "expected": "x", "follows": "a2"},
]


@pytest.fixture
def study(server, write_study):
    numbers = itertools.count(1)
    server.reply = lambda request: f"answer {next(numbers)}"

    def write(cases=CASES, **keys):
        return write_study(cases, **{"kind": "text", "arms": {"a": server.arm()}, "repeats": 1} | keys)

    return write


def talk(request):
    return [each["content"] for each in request["messages"] if each["role"] != "system"]


def asked(server):
    last, server.requests[:] = [talk(each)[-1] for each in server.requests], []
    return sorted(last)


def assert_own_history(run):
    trials = load(run).by_key
    for (case, arm, repeat), trial in trials.items():
        if case == "a3":
            first, second = (trials[name, arm, repeat].output for name in ("a1", "a2"))
            assert talk(trial.steps[0].request) == ["first", first, "second", second, "third"]
    assert any(case == "a3" for case, _, _ in trials)


def test_each_arm_and_repeat_goes_on_from_its_own_answers(study, server, cli, tmp_path):
    path = study(repeats=3, arms={"a": server.arm(), "b": server.arm("other")})
    cli("run", path, "--run", tmp_path / "run")
    assert_own_history(tmp_path / "run")
    assert load(tmp_path / "run").clusters == {"a1": "a1", "b1": "b1", "a2": "a1", "a3": "a1"}
    assert "sampled: 0; already there: 24" in cli("run", path, "--run", tmp_path / "run")
    cli("pack", tmp_path / "run", "--out", tmp_path / "packed")
    assert len(load(tmp_path / "packed").trials) == 24
    assert load(tmp_path / "packed").transcript("a3", "b", 2).repeat == 2


def test_later_rounds_wait_for_one_that_an_outage_took(study, server, cli, tmp_path):
    path, answer = study(), server.reply
    server.reply = lambda request: failure(400) if talk(request)[-1] == "second" else answer(request)
    assert "Still missing: 2." in cli("run", path, "--run", tmp_path / "run", exit=1)
    assert "third" not in asked(server)
    server.reply = answer
    cli("run", path, "--run", tmp_path / "run")
    assert asked(server) == ["second", "third"]
    assert_own_history(tmp_path / "run")


def test_a_refusal_is_an_answer_and_the_conversation_goes_on(study, server, cli, tmp_path):
    server.reply = lambda request: completion(None, "content_filter") if len(talk(request)) == 1 else "x"
    cli("run", study(), "--run", tmp_path / "run")
    assert ["first", "(no answer)", "second"] in map(talk, server.requests)


def test_rounds_after_one_that_is_sampled_again_are_sampled_again(study, server, cli, tmp_path):
    run = tmp_path / "run"
    cli("run", study(), "--run", run)
    asked(server)
    lines = (run / "trials.jsonl").read_text().splitlines(keepends=True)
    (run / "trials.jsonl").write_text("".join(each for each in lines if json.loads(each)["case"] != "a2"))
    assert set(load(run).trials["case"]) == {"a1", "b1"}
    cli("run", study(), "--run", run)
    assert asked(server) == ["second", "third"]
    assert_own_history(run)
    assert load(run).transcript("a3", "a") == load(run).by_key["a3", "a", 1]
    cli("run", study([CASES[0] | {"input": "edited"}, *CASES[1:]]), "--run", run)
    assert asked(server) == ["edited", "second", "third"]
    cli("run", study(), "--run", run)
    assert asked(server) == []


def test_the_estimate_allows_for_the_history(study, server):
    keys = {"arms": {"a": server.arm(max_tokens=1000)}}
    alone = estimate(load_study(study([{**each, "follows": None} for each in CASES], **keys))).arms[0]
    chained = estimate(load_study(study(**keys))).arms[0]
    assert chained.calls == alone.calls
    assert 3000 < chained.input_tokens.high - alone.input_tokens.high < 3200


def test_a_judge_sees_what_was_asked_before(study, server, cli, tmp_path):
    (tmp_path / "rubric.md").write_text("Is it right?")
    server.reply = lambda request: '{"reason": "So.", "score": true}' if request["model"] == "j" else "x"
    cli("run", study(judges={"right": server.arm("j", rubric="rubric.md")}), "--run", tmp_path / "run")
    shown = [json.loads(talk(each)[-1]) for each in server.requests if each["model"] == "j"]
    (third,) = [each for each in shown if each["input"] == "third"]
    assert [each["content"] for each in third["conversation"]] == ["first", "second"]


@pytest.mark.parametrize("seed", range(6))
def test_a_subset_has_no_round_without_the_one_before(study, seed):
    cases = load_study(study(subset={"size": 2, "seed": seed})).cases
    assert {case.follows for case in cases} <= {"", *(case.id for case in cases)}


def test_a_column_that_names_no_case_is_a_tag(study, capsys):
    (case,) = load_study(study([CASES[0] | {"follows": "policy"}])).cases
    assert (case.follows, case.tags) == ("", {"follows": "policy"})
    assert "so it is a tag" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("cases", "words"),
    [
        (CASES[::-1], 'line 1: the case follows "a2", which is not a case above it'),
        ([*CASES[:3], CASES[3] | {"follows": "a9"}], 'line 4: the case follows "a9"'),
        ([*CASES[:3], CASES[3] | {"cluster": "other"}], "must share that one's cluster"),
    ],
)
def test_bad_rounds_are_refused(study, cli, cases, words):
    assert words in cli("validate", study(cases), exit=2)


def test_a_route_has_no_history_of_its_own(study, server, cli, tmp_path):
    path = study(arms={"a": server.arm(), "either": {"route": {"default": "a"}}})
    assert "cannot go on from its own answers" in cli("run", path, "--run", tmp_path / "run", exit=2)
