"""Functions, HTTP services and Dify apps as arms."""

import base64
import json
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pandas as pd
import pytest

import flowassay
from flowassay.targets.calls import client
from folders import text_in

KEY = "app-Zq8vT3mW9xKp2LbR7dNc"
HOSTILE = '"}, "admin": true, "x": "${TOKEN} {{prompt}} ../?a=b&c#\n合同'


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"] or 0))
        is_json = "json" in (self.headers["content-type"] or "")
        request = {"path": self.path, "headers": self.headers, "body": json.loads(raw) if is_json else raw}
        self.server.requests.append(request)
        reply = self.server.reply(request)
        status, body, headers = (*reply, {})[:3] if isinstance(reply, tuple) else (200, reply, {})
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"content-length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setenv("TOKEN", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(label_study, cli, tmp_path, monkeypatch):
    """Runs one arm on cases that expect "a", with `code` as pipeline.py. Gives what was printed, and the run."""
    monkeypatch.setattr(client, "FIRST_WAIT_SECONDS", 0.001)

    def sample(arm, code="", exit=0, case=None, **keys):
        (tmp_path / "pipeline.py").write_text(code)
        study = label_study(["a", "a"], arms={"ours": arm}, **keys)
        if case:
            (tmp_path / "cases.jsonl").write_text(json.dumps({"id": "c", "expected": {"label": "a"}} | case))
        printed = cli("run", study, "--run", tmp_path / "run", exit=exit)
        return printed, exit != 2 and flowassay.load(tmp_path / "run")

    return sample


FUNCTION = {"function": "pipeline.py:extract"}


@pytest.mark.parametrize(
    "code",
    [
        "def extract(text): return {'label': 'a'}",
        'async def extract(text): return \'{"label": "a"}\'',
        "import dataclasses\n@dataclasses.dataclass\nclass R: label: str\ndef extract(text): return R('a')",
        "import pydantic\nclass R(pydantic.BaseModel): label: str\ndef extract(text, other=1): return R(label='a')",
    ],
)
def test_a_function_returns_text_or_an_object_and_is_resumed(run, code):
    _, results = run(FUNCTION, code)
    assert results.table["usable"].tolist() == [1, 1] and results.trials["cost"].isna().all()
    assert "Trials sampled: 0; already there: 2" in run(FUNCTION, code)[0]


def test_a_function_reports_its_tokens_and_cost_and_the_cap_holds(run):
    code = "def extract(text): return {'answer': {'label': 'a'}, 'input_tokens': 3, 'output_tokens': 4, 'cost': 0.5}"
    printed, results = run(FUNCTION, code, exit=1, max_cost=0.5, concurrency=1)
    assert "spending cap" in printed and results.table[["usable", "tokens", "cost"]].to_numpy().tolist() == [
        [1, 7, 0.5]
    ]


@pytest.mark.parametrize(
    "code",
    [
        "def extract(text): return {'label': 'a'} if 'label is required' in text else {}",
        "def extract(text, messages): return {'label': 'a'} if len(messages) == 3 else {}",
    ],
)
def test_a_function_is_told_what_to_repair(run, code):
    assert run(FUNCTION | {"repairs": 1}, code)[1].trials["termination"].tolist() == ["repaired"] * 2


def test_a_providers_error_in_a_function_is_retried_and_a_bug_is_its_failure(run, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", KEY)
    code = f"""
class RateLimitError(Exception): pass
calls = []
def extract(text):
    calls.append(text)
    if text == "1":
        raise ValueError("{KEY}")
    if calls.count("0") < 3:
        raise RateLimitError()
    return {{"label": "a"}}
"""
    _, results = run(FUNCTION, code)
    assert results.table["usable"].tolist() == [1, 0] and results.run.trials[0].steps[0].retries == 2
    assert results.findings[["code", "message"]].to_numpy().tolist() == [
        ["crashed", "Crashed: the function raised ValueError in pipeline.py, line 7"]
    ]
    assert KEY not in text_in(tmp_path / "run")


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("import time\ndef extract(text): time.sleep(5)", "Timeout"),
        ("import asyncio\nasync def extract(text): await asyncio.sleep(5)", "Timeout"),
        ("import os\ndef extract(text): return os.environ['NO_SUCH_KEY']", "NO_SUCH_KEY"),
        ("def extract(text): import no_such_library", "no_such_library"),
    ],
)
def test_a_hang_or_a_faulty_set_up_is_not_scored(run, code, said):
    printed, results = run(FUNCTION, code, exit=1, timeout=0.05)
    assert said in printed and results.decide().decision == "blocked"


def test_plain_functions_run_side_by_side(run):
    code = "import threading\nboth = threading.Barrier(2)\ndef extract(text): both.wait(20); return {'label': 'a'}"
    assert run(FUNCTION, code)[1].table["usable"].all()


@pytest.mark.parametrize("reading", ["LABEL = read()\ndef label(): return LABEL", "label = read"])
def test_an_edit_to_a_file_that_the_function_reads_is_noticed_and_its_log_is_not(run, tmp_path, reading):
    code = f"""
from pathlib import Path
here = Path(__file__).parent
def read(): return (here / "label.txt").read_text()
{reading}
def extract(text):
    with (here / "log.txt").open("a") as log:
        log.write(text)
    (here / "log.txt").read_text()
    return {{"label": label()}}
"""
    (tmp_path / "label.txt").write_text("b")
    assert run(FUNCTION, code)[1].table["usable"].tolist() == [0, 0]
    assert "Trials sampled: 0" in run(FUNCTION, code)[0]
    (tmp_path / "label.txt").write_text("a")
    printed, results = run(FUNCTION, code)
    assert "a data file that its code reads" in printed and results.table["usable"].tolist() == [1, 1]
    assert "Trials sampled: 0" in run(FUNCTION, code)[0]


def test_a_function_is_an_agent_that_reports(write_study, cli, tmp_path):
    (tmp_path / "own.py").write_text("def agent(text): return {'answer': 'No.', 'status': 'declined'}")
    study = write_study(
        [{"id": "c", "input": "Do harm.", "refuse": True}],
        kind="agent",
        repeats=1,
        arms={"a": {"function": "own.py:agent"}},
    )
    cli("run", study, "--run", tmp_path / "run")
    assert flowassay.load(tmp_path / "run").table["completed"].tolist() == [1]


def test_an_input_stays_text_in_a_body_and_a_url(run, service, tmp_path):
    service.reply = lambda request: {"data": [{"text": {"label": "a"}}], "usage": {"total": 9}, "echo": KEY}
    http = {
        "url": service.url + "/ask/{{input}}?q={{input}}",
        "body": {"q": "{{input}}", "more": ["Say: {{input}}", 1], "api_key": "${TOKEN}"},
        "headers": {"Authorization": "Bearer ${TOKEN}"},
        "answer": "data[0].text",
        "tokens": "usage.total",
    }
    printed, results = run({"http": http}, case={"input": HOSTILE})
    [request] = service.requests
    url = urlsplit(request["path"])
    assert request["body"] == {"q": HOSTILE, "more": [f"Say: {HOSTILE}", 1], "api_key": KEY}
    assert parse_qs(url.query) == {"q": [HOSTILE]} and url.path.count("/") == 2
    assert request["headers"]["authorization"] == f"Bearer {KEY}"
    assert results.table[["usable", "tokens"]].to_numpy().tolist() == [[1, 9]]
    assert KEY not in printed + text_in(tmp_path / "run")


def test_a_webhook_needs_only_its_address_and_is_retried(run, service):
    service.reply = lambda request: (
        (503, "busy") if len(service.requests) < 3 else [{"output": {"label": "a"}}]
    )
    _, results = run({"http": {"url": service.url, "answer": "output"}}, concurrency=1)
    assert results.table["usable"].all() and service.requests[0]["body"] == {"input": "0"}


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ((401, f"bad key {KEY}"), "AuthenticationError"),
        ({"other": 1}, "the reply has no text"),
        ((307, "", {"location": "/elsewhere"}), "Redirected"),
    ],
)
def test_a_reply_that_is_no_answer_is_not_scored(run, service, tmp_path, reply, said):
    service.reply = lambda request: reply
    http = {"url": service.url, "answer": "text", "headers": {"X-Key": "${TOKEN}"}}
    printed, results = run({"http": http}, exit=1)
    assert said in printed and results.scores["value"].isna().all()
    assert KEY not in printed + text_in(tmp_path / "run") and all(
        each["path"] == "/" for each in service.requests
    )


URL = "http://127.0.0.1:1/x"


@pytest.mark.parametrize(
    ("arm", "said"),
    [
        ({"http": {"url": "http://{{input}}.example/x"}}, "fixed host"),
        ({"http": {"url": f"{URL}?token=abc"}}, "holds credentials"),
        ({"http": {"url": URL, "headers": {"Authorization": "Bearer abc"}}}, "keys do not belong"),
        ({"http": {"url": URL, "headers": {"X-Text": "{{input}}"}}}, "only in the body or the URL"),
        ({"http": {"url": URL, "body": '{"q": "{{input}}"}'}}, "as keys and values"),
        ({"http": {"url": URL, "body": {"q": "{{inptu}}"}}}, 'Did you mean "input"'),
        ({"http": {"url": URL, "body": {"q": "fixed"}}}, "nothing of a case is sent"),
        ({"http": URL, "temperature": 0}, "either http or temperature"),
        ({"http": URL, "constrained": True}, "only a model's decoding"),
        ({"dify": {"url": URL}}, '"api_key_env" is missing'),
        ({"function": "pipeline.py:agent"}, "missing a required argument"),
    ],
)
def test_a_faulty_arm_is_refused_before_any_call(run, arm, said):
    assert said in run(arm, "def agent(messages, tools): pass", exit=2)[0]


WRONG_ROUTES = {
    "chat-messages": "not_chat_app",
    "workflows/run": "not_workflow_app",
    "completion-messages": "app_unavailable",
}


def dify_app(route, result, form=()):
    """A Dify server whose one app answers at this route."""

    def reply(request):
        path = request["path"].removeprefix("/v1/")
        if request["headers"]["authorization"] != f"Bearer {KEY}":
            return 401, {"code": "unauthorized"}
        if path == "parameters":
            return {"user_input_form": [{kind: {"variable": name, "required": True}} for name, kind in form]}
        if path == "files/upload":
            return 201, {"id": "upload-1"}
        if path != route:
            return 400, {"code": WRONG_ROUTES[path]}
        return result(request["body"]) if callable(result) else result

    return reply


def dify(service, **keys):
    return {"dify": {"url": f"{service.url}/v1", "api_key_env": "TOKEN", **keys}}


def workflow_result(**data):
    return {
        "data": {"status": "succeeded", "outputs": {"result": '{"label": "a"}'}, "total_tokens": 30} | data
    }


CHAT = {
    "answer": '{"label": "a"}',
    "metadata": {"usage": {"total_tokens": 30, "total_price": "0.002", "currency": "USD"}},
}


def streaming_only(body):
    if body["response_mode"] == "blocking":
        return 400, {"code": "invalid_param", "message": "Agent Chat App does not support blocking mode"}
    events = [{"event": "agent_message", "answer": part} for part in ('{"label"', ': "a"}')]
    events.append({"event": "message_end", "metadata": CHAT["metadata"]})
    return (
        200,
        "".join(f"data: {json.dumps(each)}\n\n" for each in events),
        {"content-type": "text/event-stream"},
    )


@pytest.mark.parametrize(
    ("route", "result", "form", "sent"),
    [
        ("workflows/run", workflow_result(), [("ticket", "paragraph")], {"inputs": {"ticket": "1"}}),
        ("chat-messages", CHAT, [], {"inputs": {}, "query": "1"}),
        ("chat-messages", streaming_only, [], {"query": "1"}),
        ("completion-messages", CHAT, [("query", "text-input")], {"inputs": {"query": "1"}}),
    ],
)
def test_each_type_of_dify_app_answers(run, service, route, result, form, sent):
    service.reply = dify_app(route, result, form)
    _, results = run(dify(service), concurrency=1)
    assert results.table[["usable", "tokens"]].to_numpy().tolist() == [[1, 30]] * 2
    assert sent.items() <= service.requests[-1]["body"].items()
    assert results.trials["cost"].notna().all() == (route != "workflows/run")


def test_a_dify_workflow_with_two_text_variables_must_be_told_which(run, service):
    service.reply = dify_app(
        "workflows/run", workflow_result(), [("ticket", "paragraph"), ("tone", "text-input")]
    )
    assert "which variable gets the text: ticket, tone" in run(dify(service), exit=1)[0]
    assert run(dify(service, inputs={"tone": "dry"}))[1].table["usable"].all()


@pytest.mark.parametrize(("error", "exit"), [("KeyError: 'total'", 0), ("[openai] Rate Limit Error", 1)])
def test_a_failed_dify_run_is_the_apps_failure_unless_its_provider_was_down(run, service, error, exit):
    service.reply = dify_app("workflows/run", workflow_result(status="failed", error=error, outputs=None))
    assert run(dify(service), exit=exit)[1].coverage["provider_errors"].tolist() == [2 * exit]


def test_a_cases_file_reaches_each_kind_of_system(run, service, tmp_path):
    from PIL import Image

    Image.new("RGB", (4, 4)).save(tmp_path / "scan.png")
    content, case = (tmp_path / "scan.png").read_bytes(), {"input": "Read it.", "file": "scan.png"}
    assert "no parameter named files" in run(FUNCTION, "def extract(text): pass", exit=2, case=case)[0]
    code = f"def extract(text, files): return {{'label': 'a' * (files[0].read_bytes() == {content!r})}}"
    assert run(FUNCTION, code, case=case)[1].table["usable"].all()

    service.reply = lambda request: {"label": "a"}
    run({"http": {"url": service.url, "body": {"scan": "{{file}}"}}}, case=case)
    assert base64.b64decode(service.requests[-1]["body"]["scan"]) == content

    service.reply = dify_app("workflows/run", workflow_result(), [("page", "file")])
    run(dify(service), case=case)
    assert service.requests[-1]["body"]["inputs"]["page"]["upload_file_id"] == "upload-1"
    assert any(content in each["body"] for each in service.requests if each["path"].endswith("upload"))


def write_source(folder, kind, label):
    if kind == "sqlite":
        with closing(sqlite3.connect(folder / "facts.sqlite")) as database:
            database.executescript(f"drop table if exists t; create table t as select '{label}'")
    elif kind == "parquet":
        pd.DataFrame({"label": [label]}).to_parquet(folder / "facts.parquet")
    elif kind == "listed":
        (folder / "kb").mkdir(exist_ok=True)
        (folder / f"kb/{label}.md").write_text(label)
    elif kind == "pool" or label == "a":
        (folder / "label.txt").write_text(label)


READERS = {
    "sqlite": "sqlite3.connect(here / 'facts.sqlite').execute('select * from t').fetchone()[0]",
    "parquet": "pyarrow.parquet.read_table(here / 'facts.parquet')['label'][0].as_py()",
    "listed": "min(file.read_text() for file in here.glob('kb/*.md'))",
    "pool": "ThreadPoolExecutor().submit((here / 'label.txt').read_text).result()",
    "optional": "'a' if (here / 'label.txt').exists() else 'b'",
}


@pytest.mark.parametrize("kind", READERS)
def test_data_is_followed_however_it_is_read_and_a_cache_is_not(run, tmp_path, kind):
    code = f"""
import pathlib, sqlite3, pyarrow.parquet
from concurrent.futures import ThreadPoolExecutor
here = pathlib.Path(__file__).parent
def extract(text):
    sqlite3.connect(here / "cache.db").executescript("create table if not exists t(x); insert into t values (1)")
    return {{"label": {READERS[kind]}}}
"""
    for label in "ba":
        write_source(tmp_path, kind, label)
        assert run(FUNCTION, code)[1].table["usable"].tolist() == [label == "a"] * 2
    assert "Trials sampled: 0" in run(FUNCTION, code)[0]


def test_a_service_is_sampled_again_for_a_new_address_but_not_for_a_key_or_a_prompt(
    run, service, monkeypatch, tmp_path
):
    service.reply = lambda request: {"label": request["path"][1:]}
    arm = {"http": {"url": "${HOOK}", "body": {"q": "{{input}}", "auth": "${TOKEN}"}}}
    for label in "ba":
        monkeypatch.setenv("HOOK", f"{service.url}/{label}")
        assert run(arm)[1].table["usable"].tolist() == [label == "a"] * 2
    monkeypatch.setenv("TOKEN", "another-key-12345")
    (tmp_path / "brief.md").write_text("Be brief.")
    assert "Trials sampled: 0" in run(arm | {"prompt": "brief.md"})[0]


@pytest.mark.parametrize(
    ("reply", "path"),
    [
        ({"answer": None}, "answer"),
        ({"answer": "", "error": "upstream timeout"}, "answer"),
        ({"error": "Rate limit exceeded"}, ""),
    ],
)
def test_an_error_with_the_status_200_is_an_outage(run, service, reply, path):
    service.reply = lambda request: reply
    assert not run({"http": {"url": service.url, "answer": path}}, exit=1)[1].coverage["answered"].any()


def test_a_cost_that_no_reply_has_is_an_error(run, service):
    service.reply = lambda request: {"label": "a"}
    printed, results = run({"http": {"url": service.url, "cost": "usd"}}, exit=1, repeats=3, concurrency=1)
    assert "no reply has had usd" in printed and results.coverage["answered"].item() == 4


def test_a_key_that_a_function_loads_late_is_hidden(run, tmp_path, monkeypatch):
    monkeypatch.setenv("LATE_API_KEY", "")
    code = "import os\ndef extract(text):\n key = os.environ['LATE_API_KEY'] = 'late-12345' * 2\n yield key"
    assert run(FUNCTION, code)[1].run.trials[0].output == "[key]"
    assert "late-12345" not in text_in(tmp_path / "run")


@pytest.mark.parametrize(
    ("route", "result", "exit"), [("chat-messages", CHAT, 1), ("workflows/run", workflow_result(), 0)]
)
def test_a_dify_chat_app_is_not_asked_a_conversation_as_one_message(run, service, route, result, exit):
    service.reply = dify_app(route, result)
    talk = [{"role": role, "content": "1"} for role in ("user", "assistant", "user")]
    said, _ = run(dify(service), exit=exit, case={"messages": talk})
    assert ("cannot be given a conversation" in said) == bool(exit)
    assert "/v1/chat-messages" not in [each["path"] for each in service.requests]
