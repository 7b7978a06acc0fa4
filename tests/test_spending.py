"""Prices, the dry run, the spending cap, and replies that are paid for only once."""

import asyncio
import json
from collections import Counter

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from flowassay.estimates import estimate
from flowassay.kinds.table import load_study
from flowassay.prices import cost_of, dollars
from flowassay.records import Model, Price
from flowassay.runs.ledger import spent_in
from flowassay.runs.sampling import sample
from flowassay.storage import store
from flowassay.targets.calls import client
from folders import files_in
from scripted import completion, failure

# With the scripted server's 7 tokens a reply, a call costs 7 cents, and at most 10.
PAID = {"price": {"input": 0, "output": 10_000}, "max_tokens": 10}
SCHEMA = {"type": "object", "properties": {"tag": {"enum": ["x"]}}, "required": ["tag"]}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT_SECONDS", 0.0001)


@pytest.fixture
def run(server, write_study, cli, tmp_path):
    def command(*options, exit=0, **keys):
        study = write_study(**{"arms": {"a": server.arm(**PAID)}, "repeats": 1} | keys)
        return cli("run", study, "--run", tmp_path / "run", *options, exit=exit)

    return command


@pytest.fixture
def skill_study(server, write_study, tmp_path):
    def write(texts, skill=None, **keys):
        plain = {"name": "s", "description": "Tags.", "prompt": "Tag.", "output_schema": SCHEMA}
        plain |= server.arm(price={"input": 1, "output": 10_000}, review_below=None)
        (tmp_path / "skill.yaml").write_text(yaml.safe_dump(plain | (skill or {})))
        cases = [{"id": f"c{n}", "input": text} for n, text in enumerate(texts)]
        return write_study(cases, kind="extraction", arms={"a": {"skill": "skill.yaml"}}, repeats=1, **keys)

    return write


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in files_in(folder)}


def test_prices_come_from_the_model_or_the_list_and_are_otherwise_unknown():
    assert cost_of("openai/gpt-4o-mini", 1e6, 2e6) == cost_of("gpt-4o-mini", 1e6, 2e6) == pytest.approx(1.35)
    assert cost_of(Model("openai/gpt-4o-mini", price=Price(2, 10)), 1000, 100) == pytest.approx(0.003)
    assert cost_of(Model("openai/local", price=Price(0, 0)), 5, 5) == 0
    for name in ("openai/local", "ollama/llama3", "hosted_vllm/gpt-4o-mini", "sample_spec", ""):
        assert cost_of(name, 5, 5) is None
    assert [dollars(each) for each in (0, 0.0000042, 0.05, 1234.5)] == [
        "$0.00",
        "$0.0000042",
        "$0.05",
        "$1,234.50",
    ]


def test_a_listed_model_is_charged_its_price_and_an_unlisted_one_nothing_known(run, server, tmp_path):
    run(arms={"listed": server.arm("gpt-4o-mini"), "unlisted": server.arm()}, concurrency=1)
    costs = [trial.steps[0].cost for trial in store.open_run(tmp_path / "run").trials]
    assert costs == [pytest.approx(cost_of("gpt-4o-mini", 11, 7))] * 2 + [None] * 2


def test_a_dry_run_uses_stored_trials_and_changes_nothing(run, server, tmp_path):
    assert "cost: $0.02 to $0.20" in run("--dry-run")
    run()
    before = contents(tmp_path / "run")
    printed = run("--dry-run", "--max-cost", "0.3", repeats=3)
    assert "calls needed: 4; tokens: 72; cost: $0.28." in printed
    assert "$0.16 is left. It will stop the run" in printed
    assert "Trials missing: 0" in run("--dry-run")
    assert (contents(tmp_path / "run"), len(server.requests)) == (before, 2)


def test_a_dry_run_gives_what_can_be_known_and_its_advice_works(server, write_study, cli, tmp_path):
    (tmp_path / "cases.csv").write_text(
        "id,input,expected\n" + "".join(f"{n},q{n},{'a' * 50}\n" for n in range(9))
    )
    arm = server.arm(price={"input": 0, "output": 1000}, repairs=2)
    study = {"kind": "text", "cases": "cases.csv", "repeats": 2, "arms": {"a": arm}}

    def printed(*options, **keys):
        (tmp_path / "text.yaml").write_text(json.dumps(study | keys))
        return cli("run", tmp_path / "text.yaml", "--run", tmp_path / "run", *options)

    said = printed("--dry-run")
    assert "9 cases × 2 repeats × 1 arm = 18 trials" in said and "before any reply: $0.00." in said
    assert "as long as an expected answer: $0.18 to $0.36." in said and "`subset: {size: 5}`" in said
    server.reply = lambda _: completion("a", usage=(5, 40))
    printed(subset={"size": 5})
    said = printed("--dry-run")
    assert "Trials missing: 8;" in said and "average of the stored trials: $0.32." in said
    assert "expected answer" not in said


def test_an_unknown_price_is_never_shown_as_free(run, server):
    printed = run("--dry-run", arms={"a": server.arm(review=server.arm("senior"), **PAID)})
    assert "cost: unknown (no price for openai/senior)" in printed and "$" not in printed


def counting(request, content, **message):
    usage = len(json.dumps([request["messages"], request.get("tools")])) // 4, request.get("max_tokens", 2048)
    return completion(content, usage=usage, **message)


def assert_within(expected, outcome, server, tmp_path):
    steps = [step for trial in store.open_run(tmp_path / "run").trials for step in trial.steps]
    assert expected.calls.low <= len(server.requests) <= expected.calls.high
    assert expected.tokens.low <= sum(step.tokens or 0 for step in steps) <= expected.tokens.high
    assert expected.cost.low <= outcome.spent <= expected.cost.high + 1e-9


def test_the_range_holds_when_every_repair_is_used(server, write_study, tmp_path):
    server.reply = lambda request: counting(request, "no")
    arm = server.arm(repairs=2, review=server.arm("senior", **PAID), **PAID)
    study = load_study(write_study(arms={"a": arm}, repeats=2))
    expected = estimate(study)
    assert_within(expected, asyncio.run(sample(study, tmp_path / "run", False)), server, tmp_path)
    assert expected.calls == (8, len(server.requests))


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text("ab 丙", min_size=1).map("x{}".format), min_size=1, max_size=7),
    st.integers(1, 4),
    st.integers(0, 2),
)
def test_a_skills_range_ends_at_its_worst_case(server, skill_study, tmp_path_factory, texts, size, retries):
    server.requests.clear()
    server.reply = lambda request: counting(request, "no")
    study, folder = (
        load_study(skill_study(texts, {"chunk_records": size, "retries": retries})),
        tmp_path_factory.mktemp("each"),
    )
    expected = estimate(study)
    assert_within(expected, asyncio.run(sample(study, folder / "run", False)), server, folder)
    assert expected.calls == (-(-len(texts) // size), len(server.requests))


def test_the_range_covers_a_tool_loop(server, skill_study, tmp_path):
    (tmp_path / "tools.py").write_text("def look():\n    return 'nothing'\n")
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    server.reply = lambda request: counting(request, None, tool_calls=[call])
    tools = [{"name": "look", "description": "Looks.", "function": "tools.py"}]
    study = load_study(skill_study(["one"], {"tools": tools, "retries": 0}))
    expected = estimate(study)
    assert_within(expected, asyncio.run(sample(study, tmp_path / "run", False)), server, tmp_path)
    assert expected.calls == (1, len(server.requests))


def test_an_agent_loop_is_bounded_and_an_own_agent_is_unknown(server, write_study, tmp_path):
    (tmp_path / "mine.py").write_text("def agent(messages, tools):\n    return 'done'\n")
    server.reply = lambda request: '{"tool": "no_such_tool", "arguments": {}}'
    arms = {"a": server.arm(tool_calls="json", rounds=5, **PAID), "code": {"agent": "mine.py:agent"}}
    cases = [
        {"id": name, "input": "Say done.", "tools": ["get_order"], "expected": {"mentions": ["done"]}}
        for name in "xy"
    ]
    study = load_study(write_study(cases, kind="agent", arms=arms, repeats=1, max_cost=99))
    expected, outcome = estimate(study), asyncio.run(sample(study, tmp_path / "run", False))
    assert [arm.calls for arm in expected.arms] == [(2, len(server.requests)), None]
    assert expected.cost is None and not outcome.missing
    assert "The cap sees only the cost that your own code or service reports in: code." in str(outcome)


def test_a_cap_is_passed_by_at_most_one_call_and_holds_across_runs(run, server, tmp_path):
    study = {"arms": {name: server.arm(name, **PAID) for name in "ab"}, "cases": 40, "concurrency": 64}
    assert "Stopped at the spending cap of $1.00" in run("--max-cost", 1, exit=1, **study)
    trials = store.open_run(tmp_path / "run").trials
    assert len(server.requests) == len(trials) == 15 and not any(trial.failed for trial in trials)
    assert min(Counter(trial.arm for trial in trials).values()) >= 5
    run(max_cost=1, exit=1, **study)
    assert len(server.requests) == 15
    assert "$5.60" in run("--max-cost", 6, max_cost=1, **study)
    assert len(server.requests) == 80


def test_a_cap_in_mid_trial_keeps_the_calls_made(run, server, tmp_path):
    study = {"arms": {"a": server.arm(repairs=3, **PAID)}, "cases": 1}
    run("--max-cost", 0.1, exit=1, **study)
    assert (len(server.requests), store.open_run(tmp_path / "run").trials) == (2, [])
    run(**study)
    assert len(server.requests) == len(store.open_run(tmp_path / "run").trials[0].steps) == 4


def test_a_cap_stops_a_skill_without_failing_its_records(server, skill_study, cli, tmp_path):
    server.reply = lambda request: '{"tag": "x"}'
    study = skill_study([f"text {n}" for n in range(9)], {"chunk_records": 1})
    cli("run", study, "--run", tmp_path / "run", "--max-cost", 0.2, exit=1)
    assert [trial.termination for trial in store.open_run(tmp_path / "run").trials] == ["first_pass"] * 3
    assert len(server.requests) == 3


def test_a_cap_needs_every_price(run, server, tmp_path):
    printed = run(max_cost=5, arms={"a": server.arm(review=server.arm("senior"), **PAID)}, exit=2)
    assert 'The price of "openai/senior" is unknown' in printed
    assert not server.requests and not store.is_run(tmp_path / "run")


def test_a_reply_without_usage_counts_against_the_cap_at_its_dearest(run, server):
    server.reply = lambda request: completion("fine", usage=None)
    assert "no reported usage" in run(max_cost=0.3, cases=20, exit=1)
    assert len(server.requests) == 3


@pytest.mark.parametrize("amount", ["0", "-1", "nan", "inf", "lots"])
def test_a_cap_must_be_an_amount(run, amount, capsys):
    with pytest.raises(SystemExit):
        run(f"--max-cost={amount}")
    assert "dollars above 0" in capsys.readouterr().err


def test_a_failed_trials_replies_are_paid_for_once(run, server, tmp_path):
    def reply(request):
        if request["model"] == "m":
            return f"draft {len(server.requests)}"
        return failure(500) if broken else "reviewed"

    study = {"arms": {"a": server.arm(review=server.arm("senior", **PAID), **PAID)}, "cases": 1, "repeats": 2}
    server.reply, broken = reply, True
    run(exit=1, **study)
    assert spent_in(tmp_path / "run") == pytest.approx(0.14)
    broken = False
    assert "not paid for again: 2" in run(**study)
    assert sum(request["model"] == "m" for request in server.requests) == 2
    opened = store.open_run(tmp_path / "run")
    drafts = {trial.key: trial.steps[0] for trial in opened.trials}
    assert drafts == {trial.key: trial.steps[0] for trial in opened.retried}
    assert len({step.reply for step in drafts.values()}) == 2
    assert spent_in(tmp_path / "run") == pytest.approx(0.28)
    assert "draft" not in (tmp_path / "run" / store.LEDGER).read_text()


def test_a_reply_is_not_handed_to_another_case_with_the_same_text(server, skill_study, cli, tmp_path):
    study = skill_study(["same", "same"], {"chunk_records": 1, "retries": 0}, concurrency=1)
    server.reply = lambda request: failure(500) if len(server.requests) == 2 else '{"tag": "x"}'
    cli("run", study, "--run", tmp_path / "run", exit=1)
    cli("run", study, "--run", tmp_path / "run")
    assert len(server.requests) == 3
