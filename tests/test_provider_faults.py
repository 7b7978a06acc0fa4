"""Providers that limit, fail or refuse, with the requests counted on the server's side."""

import asyncio
import random
import socket
import threading
import time
from collections import Counter
from email.utils import formatdate

import pytest

from flowassay.kinds.table import load_study
from flowassay.records import Model
from flowassay.runs.sampling import sample
from flowassay.storage import store
from flowassay.targets.calls import client, health, throttle
from flowassay.targets.calls.failures import RequestError, retry_after
from flowassay.targets.model.endpoint import ModelEndpoint
from flowassay.targets.model.wire import load_litellm
from flowassay.targets.target import Request
from scripted import RESET, Raw, completion, failure

TRANSIENT = {
    "500": failure(500),
    "503": failure(503),
    "429": failure(429),
    "reset": RESET,
    "reset in the body": Raw(completion("a").body, reset_after=30),
    "html": Raw(b"<html>Bad gateway</html>", headers={"content-type": "text/html"}),
    "half a body": Raw(b'{"choices": [{"message": {"content": "a'),
    "no body": Raw(b""),
    "not text": Raw(b"\xff\xfe\x00"),
    "empty choices": Raw(completion("").body | {"choices": []}),
    "no message": Raw({"choices": [{"index": 0}]}),
    "error under 200": Raw({"error": {"message": "upstream failed"}}),
    "ended by an error": completion("half an ans", "error"),
}


@pytest.fixture(autouse=True)
def steady(monkeypatch):
    """Short backoff, and no widening merely because this machine is slow."""
    monkeypatch.setattr(client, "FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setattr(throttle, "SILENCE_SECONDS", 600)


@pytest.fixture
def run(server, write_study, cli, tmp_path):
    def command(exit=0, **keys):
        study = write_study(**{"arms": {"a": server.arm()}, "repeats": 1} | keys)
        return cli("run", study, "--run", tmp_path / "run", exit=exit)

    return command


def trials(tmp_path):
    return store.open_run(tmp_path / "run").trials


def question(request):
    return request["messages"][1]["content"]


def model_at(server, provider="openai"):
    return ModelEndpoint(Model(f"{provider}/m", server.arm()["api_base"]))


def asking(caller, model, text="hello"):
    return caller.ask(model, Request([text]))


def ask_once(model, timeout=60):
    return asyncio.run(asking(client.Client(timeout, 1), model))


@pytest.mark.parametrize("provider", ["openai", "hosted_vllm"])
@pytest.mark.parametrize("fault", TRANSIENT)
def test_a_passing_fault_is_retried_a_bounded_number_of_times(server, provider, fault):
    server.reply = lambda request: "fine" if len(server.requests) > client.ATTEMPTS + 1 else TRANSIENT[fault]
    step = ask_once(model_at(server, provider))
    assert len(server.requests) == client.ATTEMPTS
    assert step.reply is None and step.error and "Traceback" not in step.error
    step = ask_once(model_at(server, provider))
    assert (step.reply, step.error, step.retries) == ("fine", None, 1)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": " 0.5"}, 0.5),
        ({"retry-after": "7", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:30 GMT", "date": "Wed, 21 Oct 2015 07:28:00 GMT"}, 30),
        ({"retry-after": "Wed Oct 21 07:28:30 2015"}, 0),
        *(({"retry-after": nonsense}, None) for nonsense in ("", "soon", "-3", "nan", "inf")),
    ],
)
def test_retry_after_is_read_in_every_form(headers, seconds):
    assert retry_after(headers) == seconds


@pytest.mark.parametrize("form", ["seconds", "milliseconds", "date"])
def test_the_wait_is_honoured_and_is_no_part_of_the_latency(server, form):
    def reply(request):
        later = formatdate(time.time() + 2, usegmt=True)
        asked = {"seconds": {"retry_after": 1}, "milliseconds": {"retry_after_ms": 1000}}
        return "fine" if server.requests[1:] else failure(429, **asked.get(form, {"retry_after": later}))

    server.reply = reply
    step = ask_once(model_at(server))
    first, second = (request["at"] for request in server.requests)
    assert second - first >= 1
    assert step.seconds <= time.monotonic() - first - 1


def test_a_wait_beyond_the_deadline_stops_the_arm(run, server):
    server.reply = lambda request: failure(429, retry_after=86400)
    assert "a: stopped: QuotaError: the provider asks for a wait of 86,400 s" in run(cases=20, exit=1)
    assert len(server.requests) <= throttle.FIRST_CALLS


def test_dripping_replies_end_at_the_calls_deadline(server, monkeypatch):
    monkeypatch.setattr(client, "LONGEST_WAIT_SECONDS", 0)
    server.reply = lambda request: Raw(completion("slow").body, drip=0.1)
    step = ask_once(model_at(server), timeout=0.4)
    assert step.error.startswith("Timeout")
    assert len(server.requests) <= 2 < client.ATTEMPTS


def test_queueing_is_no_part_of_the_latency(server):
    load_litellm()

    async def one_after_another():
        caller, model = client.Client(60, 1), model_at(server)
        started = time.perf_counter()
        steps = await asyncio.gather(*(asking(caller, model) for _ in range(5)))
        return steps, time.perf_counter() - started

    server.reply = lambda request: time.sleep(0.05) or "fine"
    steps, whole = asyncio.run(one_after_another())
    assert 0.25 <= sum(step.seconds for step in steps) <= whole


def test_concurrency_falls_while_limited_and_recovers(run, server, tmp_path):
    limited_for, most = 60, 12
    seats, everyone, recovered = threading.Semaphore(2), threading.Condition(), threading.Event()
    counts = Counter()

    def reply(request):
        if counts["answered"] < limited_for:
            if not seats.acquire(blocking=False):
                counts["refused"] += 1
                return failure(429)
            time.sleep(0.04)
            counts["answered"] += 1
            seats.release()
            return "fine"
        with everyone:
            counts["waiting"] += 1
            if counts["waiting"] == most:
                recovered.set()
        # By the last trials the window has had time to grow, and they wait for one another.
        recovered.wait(30 if int(question(request).split()[1]) >= 130 else 0)
        with everyone:
            counts["waiting"] -= 1
        return "fine"

    server.reply = reply
    run(cases=150, concurrency=most)
    assert counts["refused"] < limited_for
    assert recovered.is_set()
    assert len(server.requests) == 150 + counts["refused"]


def test_one_burst_of_limits_halves_the_window_once():
    async def places_after_a_burst():
        gate = throttle.Throttle(16)
        gate.answered()
        for _ in range(16):
            await gate.enter()
        sent_at = time.monotonic()
        for _ in range(16):
            gate.failed(RequestError("RateLimitError", "", "limited"), sent_at)
        while gate.is_crowded:
            gate.leave()
        return gate._taken

    assert asyncio.run(places_after_a_burst()) == 8


def test_requests_a_minute_counts_every_arm_and_every_retry(server):
    load_litellm()

    async def paced():
        both = [model_at(server), model_at(server, "hosted_vllm")]
        caller = client.Client(60, 8, requests_per_minute=600)
        started = time.monotonic()
        await asyncio.gather(*(asking(caller, model) for model in both * 3))
        return started

    server.reply = lambda request: failure(500) if len(server.requests) <= 2 else "fine"
    started = asyncio.run(paced())
    assert len(server.requests) == 8
    assert all(request["at"] - started >= 0.1 * n for n, request in enumerate(server.requests))


def test_the_study_sets_the_pace(run, server):
    load_litellm()
    started = time.monotonic()
    run(cases=4, requests_per_minute=120)
    assert server.requests[-1]["at"] - started >= 1.5


@pytest.mark.parametrize(
    ("reply", "said", "most"),
    [
        (failure(401, "Incorrect API key"), "AuthenticationError", 2),
        (failure(403), "PermissionDeniedError", 2),
        (failure(404, "no such thing"), 'serves "openai/bad"', 2),
        (failure(400, "bad is not a valid model ID"), "NotFoundError", 2),
        (failure(402), "QuotaError", 2),
        (Raw({"error": {"message": "Pay up", "code": "insufficient_quota"}}, 429), "QuotaError", 2),
        (failure(400, "Unknown parameter"), "BadRequestError", health.FAILED_REQUESTS + 1),
        (failure(502), "BadGatewayError", health.FAILED_REQUESTS + client.ATTEMPTS),
    ],
)
def test_a_hopeless_arm_stops_within_a_few_requests_and_others_go_on(run, server, reply, said, most):
    server.reply = lambda request: reply if request["model"] == "bad" else "fine"
    printed = run(arms={"a": server.arm("bad"), "b": server.arm()}, cases=70, concurrency=64, exit=1)
    asked = Counter(request["model"] for request in server.requests)
    assert asked["bad"] <= most and asked["m"] == 70
    [line] = [line for line in printed.splitlines() if line.startswith("a: ")]
    assert line.startswith("a: stopped: ") and said in line


def test_an_arm_that_cannot_be_called_stops_with_no_request(run, server, tmp_path, monkeypatch):
    monkeypatch.delenv("ABSENT_KEY", raising=False)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        arms = {
            "typo": server.arm() | {"model": "opnai/m"},
            "keyless": server.arm(api_key_env="ABSENT_KEY"),
            "unreviewed": server.arm(review=server.arm(api_key_env="ABSENT_KEY")),
            "down": server.arm(api_base=down),
            "good": server.arm(),
        }
        printed = run(arms=arms, cases=30, concurrency=64, exit=1)
    lines = dict(line.split(": stopped: ") for line in printed.splitlines() if ": stopped: " in line)
    assert 'as in "openai/m"' in lines["typo"]
    assert "ABSENT_KEY" in lines["keyless"] and "ABSENT_KEY" in lines["unreviewed"]
    assert f"Check that {down} is up" in lines["down"]
    assert len(server.requests) == 30
    assert Counter(trial.arm for trial in trials(tmp_path))["down"] <= throttle.FIRST_CALLS


def test_a_wrong_reviewer_costs_one_draft(run, server):
    server.reply = lambda request: failure(404) if request["model"] == "senior" else "a draft"
    run(arms={"a": server.arm(review=server.arm("senior"))}, cases=70, concurrency=64, exit=1)
    assert [request["model"] for request in server.requests] == ["m", "senior"]


def test_one_arms_bad_parameter_does_not_stop_another_on_the_same_model(run, server, tmp_path):
    server.reply = lambda request: failure(400) if request["temperature"] == 2 else "fine"
    run(arms={"a": server.arm(temperature=2), "b": server.arm()}, cases=20, exit=1)
    assert Counter(trial.arm for trial in trials(tmp_path) if not trial.failed) == {"b": 20}


def test_a_first_case_that_always_fails_does_not_stop_the_arm(run, server):
    server.reply = lambda request: failure(500) if question(request) == "request 0" else "fine"
    assert "a: 5 failed" in run(cases=3, repeats=5, concurrency=1, exit=1)


def test_a_key_revoked_in_mid_run_stops_the_arm(run, server):
    server.reply = lambda request: "fine" if len(server.requests) <= 5 else failure(401)
    assert "a: stopped: AuthenticationError" in run(cases=100, concurrency=4, exit=1)
    assert len(server.requests) <= 5 + 2 + 4


def test_a_short_outage_is_outlasted_and_a_long_one_stops_the_arm(run, server, monkeypatch):
    server.reply = lambda request: failure(500) if 5 < len(server.requests) <= 45 else "fine"
    assert "stopped" not in run(cases=30, exit=1)
    run(cases=30)
    monkeypatch.setattr(health, "OUTAGE_SECONDS", 0)
    server.requests.clear()
    assert "a: stopped: InternalServerError" in run(cases=200, concurrency=2, exit=1)


@pytest.mark.parametrize("seed", range(2))
def test_a_storm_of_faults_costs_no_reply_twice_and_scores_none_as_wrong(server, write_study, tmp_path, seed):
    chance, given = random.Random(seed), []

    def reply(request):
        if chance.random() < 0.55:
            return chance.choice([*TRANSIENT.values(), failure(429, retry_after_ms=5)])
        given.append(text := f"reply {request['at']}")
        return text

    server.reply = reply
    study = load_study(write_study(15, arms={"a": server.arm(repairs=1)}, repeats=1, concurrency=64))
    assert any(not asyncio.run(sample(study, tmp_path / "run", False)).missing for _ in range(20))
    assert sorted(step.reply for trial in trials(tmp_path) for step in trial.steps) == sorted(given)
    assert len(given) == 30


def test_a_cancelled_call_frees_its_place(server):
    arrived, release = threading.Event(), threading.Event()

    def reply(request):
        if request["messages"][0]["content"] == "hang":
            arrived.set()
            release.wait(60)
        return "fine"

    async def cancel_then_ask():
        caller, model = client.Client(60, 1), model_at(server)
        calls = [asyncio.create_task(asking(caller, model, "hang")) for _ in range(3)]
        await asyncio.to_thread(arrived.wait, 60)
        for call in calls:
            call.cancel()
        return await asyncio.wait_for(asking(caller, model), 30)

    server.reply = reply
    assert asyncio.run(cancel_then_ask()).reply == "fine"
    release.set()
    assert len(server.requests) == 2
