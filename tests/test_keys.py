"""Keys go only where they belong and are never kept, and nothing but the endpoint is contacted."""

import asyncio
import base64
import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowassay.records import Model, Step
from flowassay.targets.calls import client
from flowassay.targets.calls.redaction import Redactor
from flowassay.targets.model import keys
from flowassay.targets.model.wire import load_litellm
from folders import text_in
from scripted import Raw, ScriptedServer, completion, failure

KEY = "sk-live-Zq8vT3mW9xKp2LbR7dNc4HfY"
ECHOES = [
    KEY,
    f"{KEY[:11]}{'*' * 17}{KEY[-4:]}",
    f"sk-...{KEY[-4:]}",
    f"{KEY[:20]}…",
    f"{KEY[:16]}\n{KEY[16:]}",
    base64.b64encode(KEY.encode()).decode(),
]
TELLTALES = ["Zq8", "4HfY", "9xKp", ECHOES[-1][12:24]]


@pytest.fixture
def run(server, write_study, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT_SECONDS", 0.001)

    def sample(arm, exit=0):
        study = write_study(1, arms={"a": arm}, repeats=1)
        return cli("run", study, "--run", tmp_path / "run", exit=exit)

    return sample


def echoing(text):
    call = {"id": text, "type": "function", "function": {"name": text, "arguments": text}}
    return {
        "401": failure(401, f"Incorrect API key: {text}."),
        "500": failure(500, "x" * 385 + f" {text}"),
        "page": Raw(f"<p>{text}</p>".encode(), headers={"content-type": "text/html"}),
        "header": Raw(b"?", headers={"x-echo": KEY, "content-type": KEY, "bad header": KEY}),
        "answer": completion(f"It is {text}", text, reasoning_content=text, tool_calls=[call]),
    }


@pytest.mark.parametrize("place", echoing(""))
def test_an_echoed_key_is_kept_nowhere(run, server, tmp_path, monkeypatch, caplog, place):
    monkeypatch.setenv("GATEWAY", KEY)
    printed = ""
    for number, echo in enumerate(ECHOES):
        server.reply = lambda request, echo=echo: echoing(echo)[place]
        printed += run(server.arm(f"m{number}", api_key_env="GATEWAY"), exit=int(place != "answer"))
    assert {request["key"] for request in server.requests} == {f"Bearer {KEY}"}
    everything = printed + caplog.text + text_in(tmp_path / "run")
    assert [each for each in TELLTALES if each in everything] == []


@given(st.integers(0, 20), st.integers(4, 12), st.sampled_from(["*", "*****", "...", "…", "xxxx", "••"]))
def test_any_masked_form_is_hidden(head, tail, mask):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GATEWAY", KEY)
        redactor = Redactor(["GATEWAY"])
    shown = f"Key {KEY[:head]}{mask}{KEY[-tail:]} is wrong."
    assert redactor.answer(shown) == redactor.error(shown) == "Key [key] is wrong."


def test_ordinary_answers_are_left_as_they_are(monkeypatch):
    settings = {"DB_PASSWORD": "password", "SORT_KEY": "customer_id", "LOCAL": "ollama", "A_KEY": KEY}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    answer = "**Reset** the password... ollama, customer_id, task-****, sk-live-"
    assert Redactor(["LOCAL"]).answer(answer) == answer


def test_a_key_that_a_tool_returns_is_not_stored(monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", KEY)
    step = Step("tool", {"arguments": {"with": KEY}}, reply=json.dumps({"token": KEY}))
    assert Redactor().record(step) == Step("tool", {"arguments": {"with": "[key]"}}, '{"token": "[key]"}')


@pytest.mark.parametrize("name", ["openai/m", "gpt-4o-mini", "litellm_proxy/m", "groq/m", "anthropic/m"])
def test_a_providers_key_is_not_sent_to_another_address(run, server, monkeypatch, name):
    for variable in ("OPENAI_API_KEY", "GROQ_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(variable, KEY)
    server.reply = lambda request: failure(401)
    assert "name its variable with api_key_env" in run(server.arm() | {"model": name}, exit=1)
    assert server.headers and KEY not in str(server.headers)
    run(server.arm(api_key_env="OPENAI_API_KEY") | {"model": name}, exit=1)
    assert KEY in str(server.headers[-1])


@pytest.mark.parametrize(
    ("provider", "api_base", "sent"),
    [
        ("openai", None, None),
        ("openai", "https://eu.api.openai.com/v1", None),
        ("openai", "http://api.openai.com/v1", keys.NO_KEY),
        ("openai", "https://api.openai.com.example.org/v1", keys.NO_KEY),
        ("openai", "https://gateway.example.org/v1", None),
        ("azure", "https://ours.openai.azure.com", None),
        ("hosted_vllm", "http://gpu.example.org/v1", "ours"),
    ],
)
def test_ordinary_set_ups_keep_their_key(monkeypatch, provider, api_base, sent):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example.org/v1")
    monkeypatch.setenv("HOSTED_VLLM_API_KEY", "ours")
    assert keys.key_for(Model(f"{provider}/m", api_base), provider, None) == sent


@pytest.mark.parametrize("provider", ["openai", "hosted_vllm", "anthropic"])
def test_a_redirect_to_another_server_is_not_followed(run, server, provider):
    with ScriptedServer() as other:
        server.reply = lambda request: Raw({}, 307, {"location": f"{other.arm()['api_base']}/x?key={KEY}"})
        printed = run(server.arm() | {"model": f"{provider}/m"}, exit=1)
    assert "a: stopped: Redirected" in printed and KEY not in printed
    assert (len(server.requests), other.requests) == (1, [])


def test_litellms_callbacks_are_not_told_of_our_calls(run, server, monkeypatch):
    told = []
    monkeypatch.setattr(load_litellm(), "failure_callback", [lambda *details: told.append(details)])
    server.reply = lambda request: failure(401)
    run(server.arm(), exit=1)
    assert told == []
    with pytest.raises(Exception, match="Authentication"):
        asyncio.run(load_litellm().acompletion(messages=[], api_key="k", max_retries=0, **server.arm()))
    assert told


WATCHED = """
import json, sys
port, log = int(sys.argv[1]), open(sys.argv[2], "w", buffering=1)

def refuse_others(event, details):
    if event in ("socket.connect", "socket.sendto"):
        address = details[1]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        address = details
    else:
        return
    print(json.dumps(address[:2], default=str), file=log)
    if tuple(address[:2]) != ("127.0.0.1", port):
        raise PermissionError("only the test's server may be contacted")

sys.addaudithook(refuse_others)
from flowassay.cli import main
assert main([*sys.argv[3:], "--dry-run"]) == 0 and not log.tell() and "litellm" not in sys.modules
sys.exit(main(sys.argv[3:]))
"""


def test_nothing_but_the_endpoint_is_contacted(server, write_study, tmp_path):
    """Every other connection and name look-up is recorded and refused before it is made."""
    # Anthropic's and Ollama's fields, beside OpenAI's.
    others = {"content": [{"type": "text", "text": "a"}], "stop_reason": "end_turn", "response": "a"}
    others |= {"message": {"role": "assistant", "content": "a"}, "done": True}
    body = completion("a").body | others
    body["usage"] |= {"input_tokens": 11, "output_tokens": 7}
    server.reply = lambda request: Raw(body)
    names = ["openai/m", "gpt-4o-mini", "hosted_vllm/llama-3", "ollama_chat/llama-3", "ollama/m"]
    names += ["anthropic/claude-sonnet-4-5", "huggingface/org/m", "openrouter/org/m"]
    arms = {name: server.arm() | {"model": name} for name in names} | {"keyless": {"model": "openai/m"}}
    study, log = write_study(1, arms=arms, repeats=1), tmp_path / "contacts"
    bare = {name: os.environ[name] for name in ("PATH", "HOME", "SYSTEMROOT") if name in os.environ}
    command = [
        sys.executable,
        "-c",
        WATCHED,
        server.server_port,
        log,
        "run",
        study,
        "--run",
        tmp_path / "run",
    ]
    done = subprocess.run(list(map(str, command)), env=bare, capture_output=True, text=True, cwd=tmp_path)
    assert {tuple(json.loads(line)) for line in log.read_text().splitlines()} == {
        ("127.0.0.1", server.server_port)
    }, done.stderr
    assert f"Trials sampled: {len(names)};" in done.stderr
    assert "keyless: stopped: AuthenticationError: no key is set. Set OPENAI_API_KEY" in done.stderr
    assert sum("request 0" in str(request) for request in server.requests) == len(names)
