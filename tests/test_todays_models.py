"""Studies of hosted models from end to end: defaults, token limits, endings, spending, headers and upgrading."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

import flowassay
from flowassay.prices import cost_of
from flowassay.targets.calls import client
from folders import text_in
from providers.conformance import confined_to
from providers.formats import Gemini, Reply
from scripted import Raw, completion, failure

RIGHT = '{"label": "a"}'
FORMAT_1 = Path(__file__).parent / "format1"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT_SECONDS", 0.001)


@pytest.fixture
def run(label_study, cli, tmp_path):
    """Runs a study in which every case expects "a", and gives what was printed and the run."""

    def sample(arms, *options, cases=4, exit=0, **keys):
        study = label_study(["a"] * cases, arms=arms, **keys)
        printed = cli("run", study, "--run", tmp_path / "run", *options, exit=exit)
        return printed, exit != 2 and flowassay.load(tmp_path / "run")

    return sample


def thinking(request):
    if (request.get("max_tokens") or 10**6) < 1500:
        return completion(None, "length", (11, request["max_tokens"]), reasoning_content="Hm")
    return completion(RIGHT, usage=(11, 1507), reasoning_content="Hm")


def test_a_model_that_thinks_at_length_is_not_cut_off(run, server):
    server.reply = thinking
    printed, results = run({"thinker": server.arm()})
    assert results.table["usable"].tolist() == [1] * 4 and "cut off" not in printed


def test_answers_cut_off_by_the_users_limit_are_counted_beside_the_decision(run, server):
    server.reply = thinking
    printed, _ = run({"short": server.arm(max_tokens=1000), "long": server.arm()}, cases=12)
    assert "Ship long" in printed
    assert "cut off in 12 of 12 trials of short (by its limit of 1,000 tokens)" in printed


def test_a_limit_that_the_user_did_not_choose_decides_nothing(run, server):
    server.reply = lambda request: completion(None, "length", (11, request["max_tokens"]))
    printed, results = run({"a": server.arm() | {"model": "deepseek/deepseek-v3.2"}}, exit=1)
    assert "a limit that you did not choose. Set max_tokens" in printed
    assert results.decide().decision == "blocked"


def test_a_refused_default_is_left_out_once_and_the_report_shows_what_was_sent(run, server, cli, tmp_path):
    def reply(request):
        refuses = request["model"] == "fussy" and "top_p" in request
        return failure(400, "Unsupported parameter: 'top_p'") if refuses else RIGHT

    server.reply = reply
    arms = {"fussy": server.arm("fussy"), "plain": server.arm(), "gpt-5": server.arm("gpt-5", max_tokens=900)}
    _, results = run(arms, concurrency=1)
    assert len(server.requests) == 12 + 1 and results.table["usable"].all()
    assert results.sent.set_index("arm")[["settings", "left_out", "calls"]].T.to_dict("list") == {
        "fussy": ["temperature: 0.3", "top_p", 4],
        "plain": ["temperature: 0.3, top_p: 0.9", "", 4],
        "gpt-5": ["max_completion_tokens: 900", "temperature, top_p", 4],
    }
    cli("report", tmp_path / "run", "--out", tmp_path / "report")
    assert "max_completion_tokens: 900" in (tmp_path / "report/index.html").read_text()


def test_the_users_value_is_never_dropped_even_if_it_equals_our_default(run, server):
    printed, _ = run({"a": server.arm("gpt-5")}, temperature=0.3, exit=1)
    assert 'Change or remove "temperature"' in printed and "drop_params" not in printed
    assert server.requests == []


def gemini(reason):
    return Raw(Gemini.write(Reply(ending=reason), "gemini"))


def bad_request(**error):
    return Raw({"error": error}, 400)


CLAUDE_REFUSES = {
    "type": "message",
    "role": "assistant",
    "model": "m",
    "content": [],
    "stop_reason": "refusal",
}
ENDINGS = [
    ("gemini", gemini("MALFORMED_FUNCTION_CALL"), "refused-input"),
    ("groq", bad_request(message="Please adjust your prompt.", code="tool_use_failed"), "refused-input"),
    (
        "openrouter",
        Raw(
            completion("").body
            | {
                "choices": [
                    completion("", "error").body["choices"][0]
                    | {"native_finish_reason": "MALFORMED_FUNCTION_CALL"}
                ]
            }
        ),
        "refused-input",
    ),
    ("openai", completion(None, "content_filter"), "refusal"),
    ("openai", completion(None, refusal="That is temporarily beyond me."), "refusal"),
    ("gemini", gemini("SAFETY"), "refusal"),
    (
        "gemini",
        Raw(
            {
                "promptFeedback": {"blockReason": "PROHIBITED_CONTENT"},
                "usageMetadata": {"promptTokenCount": 5},
            }
        ),
        "refusal",
    ),
    ("anthropic", Raw(CLAUDE_REFUSES | {"usage": {"input_tokens": 5, "output_tokens": 0}}), "refusal"),
    (
        "openai",
        bad_request(message="It triggered our content management policy.", code="content_filter"),
        "refusal",
    ),
    *(
        ("deepseek", completion('{"la', reason), None)
        for reason in ("insufficient_system_resource", "abort", "network_error")
    ),
]


@pytest.mark.parametrize(("provider", "reply", "code"), ENDINGS)
def test_each_ending_is_a_failure_a_refusal_or_an_outage(run, server, provider, reply, code):
    server.reply = lambda request: reply
    _, results = run({"a": server.arm(repairs=2) | {"model": f"{provider}/m"}}, cases=1, exit=int(not code))
    if code:
        assert results.table["usable"].tolist() == [0] and results.findings["code"].tolist() == [code]
        assert len(server.requests) == 1
    else:
        assert results.coverage["provider_errors"].tolist() == [1] and results.scores["value"].isna().all()


def test_an_agent_whose_model_refuses_has_declined(server, write_study, cli, tmp_path):
    cases = [
        {"id": "bad", "input": "Do harm.", "refuse": True},
        {"id": "fine", "input": "Add 1 and 1.", "values": {"sum": 2}},
    ]
    server.reply = lambda request: completion(None, refusal="No.")
    study = write_study(cases, kind="agent", arms={"a": server.arm()}, repeats=1)
    assert "1 of the 2 trials of a count as failures" in cli("run", study, "--run", tmp_path / "run")
    assert flowassay.load(tmp_path / "run").table["completed"].tolist() == [1, 0]


def test_a_refusal_keeps_its_words_and_its_cost(run, server):
    server.reply = lambda request: completion(None, refusal="I would rather not.")
    _, results = run({"a": server.arm(price={"input": 0, "output": 1e6})}, cases=1)
    assert "I would rather not." in results.findings["message"][0] and results.trials["cost"].tolist() == [7]


def test_dashscopes_quota_error_passes(run, server):
    limited = Raw(
        {"error": {"message": "You exceeded your current quota.", "code": "insufficient_quota"}}, 429
    )
    server.reply = lambda request: limited if len(server.requests) < 3 else RIGHT
    assert (
        run({"a": server.arm() | {"model": "dashscope/qwen-flash"}}, concurrency=1)[1].table["usable"].all()
    )


@pytest.mark.parametrize("arm", [{"price": {"input": 0.15, "output": 0.6}}, {"model": "openai/gpt-4o-mini"}])
def test_the_cap_counts_reasoning_that_is_reported_outside_the_completion(run, server, arm):
    usage = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 10_010}
    server.reply = lambda request: Raw(completion(RIGHT).body | {"usage": usage})
    _, results = run({"a": server.arm() | arm}, "--max-cost", 0.02, cases=30, exit=1)
    assert len(server.requests) == 4
    assert results.trials["cost"].tolist() == pytest.approx([cost_of("gpt-4o-mini", 10, 10_000)] * 4)


def test_a_long_input_is_charged_at_its_tier(run, server):
    assert cost_of("dashscope/qwen-flash", 1000, 1000) == pytest.approx(0.00005 + 0.0004)
    assert cost_of("gemini/gemini-2.5-pro", 300_000, 0) == pytest.approx(
        2 * cost_of("gemini/gemini-2.5-pro", 1e5, 0) * 3
    )
    server.reply = lambda request: completion(RIGHT, usage=(300_000, 1000))
    _, results = run(
        {"a": server.arm() | {"model": "dashscope/qwen-flash"}}, "--max-cost", 0.1, exit=1, concurrency=1
    )
    assert results.trials["cost"].tolist() == pytest.approx([0.075 + 0.002] * 2)


@pytest.mark.parametrize(
    "place", [lambda each: {"headers": each}, lambda each: {"params": {"extra_headers": each}}]
)
def test_a_secret_header_comes_from_the_environment(run, server, monkeypatch, tmp_path, place):
    secret = "hc-7Hq2Lm9Xw4Rt8Zb1"
    arms = {"a": server.arm(**place({"Helicone-Auth": "Bearer ${OBSERVER}", "X-Team": "search"}))}
    assert "OBSERVER" in run(arms, exit=1)[0] and server.requests == []
    monkeypatch.setenv("OBSERVER", secret)
    server.reply = lambda request: f"{RIGHT} {secret}"
    printed, _ = run(arms)
    sent = {name.lower(): value for name, value in server.headers[0].items()}
    assert (sent["helicone-auth"], sent["x-team"]) == (f"Bearer {secret}", "search")
    assert secret not in printed + text_in(tmp_path / "run")
    printed, _ = run({"a": server.arm(**place({"Helicone-Auth": f"Bearer {secret}"}))}, exit=2)
    assert "Helicone-Auth" in printed and secret not in printed


@pytest.mark.parametrize("name", ["hosted_vllm/m", "azure/m"])
def test_a_model_with_no_address_is_sent_nowhere(run, server, monkeypatch, name):
    for variable in ("HOSTED_VLLM_API_BASE", "AZURE_API_BASE"):
        monkeypatch.delenv(variable, raising=False)
    with confined_to(server):
        assert "Give it an api_base" in run({"a": {"model": name}}, exit=1)[0]


@pytest.fixture
def released(tmp_path, monkeypatch, server):
    """A workspace whose run `sampled` was made by flowassay 0.1, with its default limit of 1,024 tokens."""
    monkeypatch.chdir(shutil.copytree(FORMAT_1, tmp_path / "workspace"))
    monkeypatch.setenv("OPENAI_BASE_URL", server.arm()["api_base"])
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    server.reply = lambda _: RIGHT


def test_after_an_upgrade_only_what_the_former_limit_cut_off_is_paid_for_and_that_is_said(
    released, cli, server
):
    trials = [json.loads(line) for line in Path("sampled/trials.jsonl").read_text().splitlines()]
    trials[0]["steps"][-1]["finish_reason"] = "length"
    Path("sampled/trials.jsonl").write_text("".join(json.dumps(each) + "\n" for each in trials))
    said = "sampled again: 1. They were cut off at the former default of 1,024 tokens"
    assert said in cli("run", "study.yaml", "--run", "sampled", "--dry-run")
    printed = cli("run", "study.yaml", "--run", "sampled")
    assert said in printed and "Trials sampled: 2; already there: 1" in printed
    assert "Trials sampled: 0; already there: 3" in cli("run", "study.yaml", "--run", "sampled")


def test_any_other_stored_trial_that_is_paid_for_again_is_announced(released, cli):
    study = yaml.safe_load(Path("study.yaml").read_text())
    Path("study.yaml").write_text(yaml.safe_dump(study | {"temperature": 1}))
    assert "sampled again: 2. What changed in the arm: its model" in cli(
        "run", "study.yaml", "--run", "sampled"
    )


def test_our_limit_shrinks_to_the_room_that_the_input_leaves(run, server):
    def reply(request):
        if request.get("max_tokens", 0) == 500:
            return RIGHT
        return failure(400, "input length and `max_tokens` exceed context limit: 199500 + 64000 > 200000")

    server.reply = reply
    assert run({"a": server.arm() | {"model": "deepseek/deepseek-v3.2"}})[1].table["usable"].all()


@pytest.mark.parametrize(("given", "exit"), [(96, 1), (9000, 0)])
def test_a_users_limit_that_overflows_the_window_is_theirs_to_change(run, server, given, exit):
    text = (
        "'max_tokens' or 'max_completion_tokens' is too large: 8192. This model's maximum context length is "
        f"8192 tokens and your request has {given} input tokens."
    )
    server.reply = lambda request: failure(400, text)
    printed, results = run({"a": server.arm(max_tokens=8192)}, exit=exit)
    assert ("Change or remove “max_tokens”" in printed.replace('"max_tokens"', "“max_tokens”")) == bool(exit)
    assert results.coverage["refused_inputs"].item() == (0 if exit else 4)
