import json
import threading

import pytest

from flowassay import load
from flowassay.storage import store
from flowassay.targets.calls import client
from folders import text_in
from scripted import Raw, completion, failure
from workflows import flow, node

GOOD = json.dumps(
    flow(
        [node("hook", "webhook", path="/", fields={}), node("tell", "message", to="a", text="b")], "hook tell"
    )
)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT_SECONDS", 0.001)


@pytest.fixture
def run(server, write_study, cli, tmp_path):
    """Samples a study of one arm, and returns what was printed."""

    def sample(arm=None, exit=0, **keys):
        study = write_study(**{"arms": {"a": server.arm(**arm or {})}} | keys)
        return cli("run", study, "--run", tmp_path / "run", exit=exit)

    return sample


def test_a_trial_records_what_happened(run, server, tmp_path):
    server.reply = lambda request: completion(f"<think>hm</think>{GOOD}")
    run({"price": {"input": 2, "output": 10}})
    trials = load(tmp_path / "run").trials
    assert len(trials) == len(server.requests) == 6
    sent = [server.requests[0].get(key) for key in ("temperature", "top_p", "max_tokens")]
    assert sent == [0.3, 0.9, None]
    assert trials.iloc[0][["termination", "calls", "tokens", "finish_reason"]].tolist() == [
        "first_pass",
        1,
        18,
        "stop",
    ]
    assert trials["cost"].tolist() == pytest.approx([92e-6] * 6)
    assert (trials["seconds"] > 0).all()


def test_unknown_usage_is_null_and_a_cut_off_answer_is_scored(run, server, tmp_path):
    server.reply = lambda request: completion(GOOD[:40], "length", usage=None)
    run(repeats=1)
    results = load(tmp_path / "run")
    assert results.trials[["tokens", "cost"]].isna().all(axis=None)
    assert set(results.trials["termination"]) == {"rejected"}
    assert set(results.findings["code"]) == {"truncated"}


def test_calls_run_concurrently(run, server):
    together = threading.Barrier(6, timeout=30)
    server.reply = lambda request: str(together.wait())
    run(concurrency=6)
    assert len(server.requests) == 6


def test_a_rerun_samples_only_what_is_missing_or_changed(run, server, tmp_path):
    def calls(**changes):
        before, stored = len(server.requests), tmp_path / "run/trials.jsonl"
        earlier = stored.read_bytes() if stored.exists() else b""
        run(**changes)
        assert stored.read_bytes().startswith(earlier)
        return len(server.requests) - before

    assert calls() == 6
    assert calls() == 0
    assert calls(repeats=4) == 2
    assert (
        calls(cases=[{"id": "c0", "input": "request 0", "scenario": "new"}, {"id": "c1", "input": "edited"}])
        == 3
    )
    assert calls(arm={"temperature": 0}) == 6
    assert calls(arm={"plan_first": True}) == 6
    assert calls(arm={"model": "other"}) == 6
    assert calls(arm={"price": {"input": 1, "output": 1}}) == 0
    opened = store.open_run(tmp_path / "run")
    assert (len(opened.trials), opened.superseded) == (6, 23)


def test_a_provider_error_is_not_scored_and_is_retried_by_a_rerun(run, server, tmp_path):
    server.reply = lambda request: failure(500) if request["messages"][-1]["content"] == "request 1" else GOOD
    assert "Still missing: 1" in run(repeats=1, exit=1)
    assert len(server.requests) == 1 + client.ATTEMPTS
    scores = load(tmp_path / "run").scores.query("metric == 'executable'")
    assert scores["value"].fillna(-1).tolist() == [1, -1]
    server.reply = lambda request: GOOD
    run(repeats=1)
    assert len(server.requests) == 2 + client.ATTEMPTS
    assert load(tmp_path / "run").trials["termination"].tolist() == ["first_pass"] * 2


def test_passing_faults_are_retried_and_retry_after_is_honoured(run, server, tmp_path):
    dripping = Raw(completion(GOOD).body, drip=0.1)
    replies = iter([failure(429, retry_after=1), Raw(completion("").body | {"choices": []}), dripping, GOOD])
    server.reply = lambda request: next(replies)
    run(cases=1, repeats=1, timeout=3)
    assert server.requests[1]["at"] - server.requests[0]["at"] >= 1
    assert store.open_run(tmp_path / "run").trials[0].steps[0].retries == 3


def test_a_wrong_key_stops_the_arm_and_is_never_stored(run, server, tmp_path, monkeypatch):
    monkeypatch.setenv("OUR_GATEWAY", "sk-hunter2-hunter2")
    server.reply = lambda request: failure(401, f"bad key {request['key']}")
    printed = run({"api_key_env": "OUR_GATEWAY"}, cases=50, concurrency=2, exit=1)
    assert server.requests[0]["key"] == "Bearer sk-hunter2-hunter2"
    assert len(server.requests) <= 2
    assert "a: stopped: AuthenticationError" in printed
    server.reply = lambda request: f"Your key is {request['key']}"
    printed += run({"api_key_env": "OUR_GATEWAY"})
    assert "hunter2" not in printed + text_in(tmp_path / "run")


def test_a_reviewer_sees_the_draft_and_both_are_scored(run, server, tmp_path):
    server.reply = lambda request: GOOD if request["model"] == "senior" else "a poor draft"
    run({"review": server.arm("senior")}, cases=1, repeats=1)
    assert server.requests[1]["messages"][2] == {"role": "assistant", "content": "a poor draft"}
    results = load(tmp_path / "run")
    scores = results.scores.set_index("metric")["value"]
    assert (scores["draft_executable"], scores["executable"], results.trials["tokens"][0]) == (0, 1, 36)


def test_a_dry_run_calls_nothing_and_writes_nothing(server, write_study, cli, tmp_path):
    assert "calls needed: 6" in cli(
        "run", write_study(arms={"a": server.arm()}), "--run", tmp_path / "run", "--dry-run"
    )
    assert not server.requests
    assert not (tmp_path / "run").exists()


def test_a_half_written_trial_is_sampled_again(run, server, tmp_path):
    run()
    stored = tmp_path / "run/trials.jsonl"
    stored.write_bytes(stored.read_bytes()[:-40])
    assert len(store.open_run(tmp_path / "run").trials) == 5
    run()
    assert len(server.requests) == 7
    assert len([json.loads(line) for line in stored.read_text().splitlines()]) == 6


def test_the_run_folder_is_guarded(run, cli, tmp_path):
    run()
    with store.locked(tmp_path / "run"):
        assert "another process is writing" in run(exit=2)
    assert "holds other files" in cli("run", tmp_path / "study.yaml", "--run", tmp_path, exit=2)
    (tmp_path / "run/manifest.json").write_text('{"format": 99}')
    assert "format 99" in run(exit=2)


def test_a_packed_run_opens_whole(run, cli, tmp_path):
    run()
    cli("pack", tmp_path / "run", "--out", tmp_path / "packed")
    assert store.open_run(tmp_path / "packed").trials == store.open_run(tmp_path / "run").trials
