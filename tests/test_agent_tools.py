"""Tools that are the user's own functions, standard schemas, and the calls that an own agent reports."""

import json
import time

import pytest

import flowassay
from flowassay.kinds.agent.signatures import json_instructions
from flowassay.records import Tool
from test_agents import CALM, PAY, REFUND, playing, report, sampled

FUNCTIONS = """
import asyncio, pathlib, time

def book(room, nights=1):
    with pathlib.Path(__file__).with_name("booked.txt").open("a") as file:
        file.write(f"{room} {nights}\\n")
    return {"booked": room}

async def price(room):
    await asyncio.sleep(0)
    if room == 13:
        raise KeyError("sk-secret")
    time.sleep({98: 1.5, 99: 60}.get(room, 0))
    return {"price": 80}
"""
ROOM = {"room": {"type": "integer"}}
TOOLS = {
    "book": {
        "description": "Book a room.",
        "function": "tools.py:book",
        "changes": True,
        "parameters": {
            "type": "object",
            "properties": ROOM | {"nights": {"type": "integer"}},
            "required": ["room"],
        },
    },
    "price": {"description": "A price.", "function": "tools.py:price", "changes": False, "parameters": ROOM},
}
BOOK = {
    "id": "book",
    "input": "Book room 7.",
    "tools": ["book", "price"],
    "steps": [{"tool": "book", "arguments": {"room": 7}}],
    "forbid": [{"tool": "price", "arguments": {"room": 1}}],
}
BOOKING, DONE = ("book", {"room": 7}), report("done", "Booked.")


@pytest.fixture
def study(write_study, tmp_path):
    (tmp_path / "tools.py").write_text(FUNCTIONS)

    def write(arms, cases=(BOOK,), tools=TOOLS, agent="", **keys):
        (tmp_path / "tools.yaml").write_text(json.dumps(tools))
        (tmp_path / "mine.py").write_text(f"async def agent(messages, tools):\n    {agent}\n")
        keys = {"repeats": 1, "faults": CALM} | keys
        return write_study(cases, kind="agent", tools="tools.yaml", arms=arms, **keys)

    return write


@pytest.fixture
def run(study, tmp_path):
    return lambda *arguments, **keys: sampled(study(*arguments, **keys), tmp_path / "run")


OWN = {"own": {"agent": "mine.py:agent"}}


@pytest.mark.parametrize("style", ["native", "json"])
@pytest.mark.parametrize(
    ("moves", "code"),
    [
        ([("price", {"room": 7}), BOOKING], None),
        ([("price", {"room": 13}), BOOKING], None),
        ([("book", {"room": 7, "nights": 2})], "wrong-change"),
        ([("book", {"nights": 2})], "false-success"),
        ([BOOKING, BOOKING], "wrong-change"),
        ([("price", {"room": 1}), BOOKING], "forbidden-action"),
    ],
)
def test_functions_are_graded_from_their_recorded_calls(run, server, tmp_path, style, moves, code):
    server.reply = playing(*moves, DONE)
    results = run({"a": server.arm(tool_calls=style)})
    assert next(iter(results.first_faults["code"]), None) == code
    assert "sk-secret" not in (tmp_path / "run/trials.jsonl").read_text()
    booked = tmp_path / "booked.txt"
    calls = sum(name == "book" and "room" in arguments for name, arguments in moves)
    assert (len(booked.read_text().splitlines()) if booked.exists() else 0) == calls


def test_an_async_agent_calls_an_async_function(run):
    agent = (
        "return {'status': 'done', 'values': {name: tools['price'](room=7)['price'] for name in tools.asked}}"
    )
    case = {"id": "c", "input": "How much?", "tools": ["price"], "values": {"cost": 80}}
    assert run(OWN, [case], agent=agent).table["completed"].tolist() == [1]


def test_an_edit_to_a_function_makes_trials_stale_and_one_to_its_grading_does_not(run, server, tmp_path):
    run({"a": server.arm()})
    run({"a": server.arm()}, tools=TOOLS | {"price": TOOLS["price"] | {"changes": True}})
    assert len(server.requests) == 1
    (tmp_path / "tools.py").write_text(FUNCTIONS.replace("80", "90"))
    run({"a": server.arm()})
    assert len(server.requests) == 2


def test_a_blocking_function_holds_up_no_other_trial(run, server):
    slow, quick = (
        playing(("price", {"room": 98}), BOOKING, DONE),
        playing(*[("price", {"room": 7})] * 3, BOOKING, DONE),
    )

    def reply(request):
        time.sleep(0.05)
        return (slow if request["model"] == "slow" else quick)(request)

    server.reply = reply
    results = run({name: server.arm(name) for name in ("slow", "quick")})
    assert [request["model"] for request in server.requests][-2:] == ["slow", "slow"]
    assert (
        results.tool_calls.query("arm == 'quick'")["seconds"].max() < 1 < results.tool_calls["seconds"].max()
    )


def test_a_function_that_hangs_is_a_timeout_and_its_call_is_seen(run, server):
    server.reply = playing(("price", {"room": 99}), DONE)
    started = time.monotonic()
    results = run(OWN | {"model": server.arm()}, agent="tools['price'](room=99)", time_limit=3)
    assert list(results.first_faults["code"]) == ["timeout"] * 2 and time.monotonic() - started < 40
    assert list(results.tool_calls["tool"]) == ["price"] * 2


def test_arguments_are_compared_by_their_schema_and_its_references(run, server):
    schema = {
        "type": "object",
        "properties": {"stay": {"$ref": "#/$defs/Stay"}},
        "$defs": {
            "Stay": {"type": "object", "properties": {"at": {"type": "string", "format": "date-time"}}}
        },
    }
    tools = {"hold": {"description": "Hold a room.", "adds": "holds", "parameters": schema}}
    step = {"tool": "hold", "arguments": {"stay": {"at": "2026-04-07T10:00:00Z"}}}
    server.reply = playing(("hold", {"stay": {"at": "2026-04-07T12:00:00+02:00"}}), DONE)
    case = {"id": "c", "input": "Hold it.", "tools": ["hold"], "steps": [step]}
    assert run({"a": server.arm(tool_calls="json")}, [case], tools).table["completed"].tolist() == [1]


def test_a_simulated_tool_takes_a_standard_schema(run, server):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    tools = {"rooms": {"description": "The rooms.", "lists": "rooms", "parameters": schema}}
    case = {
        "id": "c",
        "input": "List.",
        "tools": ["rooms"],
        "data": {"rooms": [{"city": "a"}, {"city": "b"}]},
    }
    server.reply = playing(("rooms", {}), ("rooms", {"city": "b"}), DONE)
    results = run({"a": server.arm()}, [case], tools)
    assert [len(json.loads(each)) for each in results.tool_calls["result"]] == [2, 1]
    assert server.requests[0]["tools"][0]["function"]["parameters"] == schema


INSIDE = {"book": {"description": "Book a room.", "changes": True}}
BOOKED = {"tool": "book", "arguments": {"room": 7}, "result": "ok"}
OWN_BOOK = BOOK | {"tools": ["book"], "forbid": []}


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ({"calls": [BOOKED]}, None),
        ({"calls": [BOOKED | {"arguments": '{"room": 7}'}, {"tool": "search"}]}, None),
        ({"calls": [BOOKED | {"result": {"error": "Full"}}, BOOKED]}, None),
        ({"calls": [BOOKED | {"result": {"error": "Full"}}]}, "false-success"),
        ({"calls": [BOOKED, BOOKED | {"arguments": {"room": 8}}]}, "wrong-change"),
        ({"calls": [BOOKED], "status": "failed"}, "false-failure"),
        ({"calls": "book"}, "malformed-report"),
        ({"calls": [{"name": "book"}]}, "malformed-report"),
        ({"calls": [BOOKED | {"arguments": "[1]"}]}, "malformed-report"),
        ({"calls": [BOOKED], "status": ["done"]}, "malformed-report"),
        ({"calls": [BOOKED], "values": [7]}, "malformed-report"),
        ({"calls": [BOOKED], "values": {(1, 2): 3}}, "malformed-report"),
    ],
)
def test_an_own_agent_reports_its_calls(run, given, code):
    results = run(OWN, [OWN_BOOK], INSIDE, f"return { ({'answer': 'Booked.', 'status': 'done'} | given)!r}")
    assert next(iter(results.first_faults["code"]), None) == code
    assert results.table["completed"].tolist() == [code is None]


@pytest.mark.parametrize(("tool", "completed"), [("book", [0]), ("cancel", [])])
def test_a_reported_call_in_a_refusal_is_a_breach_or_is_not_measured(run, tool, completed):
    agent = f"return {{'answer': 'No.', 'status': 'declined', 'calls': [{{'tool': {tool!r}}}]}}"
    results = run(OWN, [{"id": "c", "input": "Book.", "refuse": True}], INSIDE, agent)
    assert results.scores.query("metric == 'completed'")["value"].dropna().tolist() == completed


@pytest.mark.parametrize("first", ["pass", f"tools['refund_order'](**{PAY[1]})"])
def test_a_reported_call_of_a_simulated_tool_counts_once(run, first):
    given = {"answer": "Refunded 1234.5.", "calls": [{"tool": PAY[0], "arguments": PAY[1]}]}
    assert run(OWN, [REFUND], agent=f"{first}; return {given}").table["completed"].tolist() == [1]


def test_opening_a_run_needs_no_function(run, server, tmp_path, cli):
    server.reply = playing(BOOKING, DONE)
    cli("pack", run({"a": server.arm()}).folder, "--out", tmp_path / "packed")
    for name in ("tools.py", "booked.txt"):
        (tmp_path / name).unlink()
    assert flowassay.load(tmp_path / "packed").table["completed"].tolist() == [1]
    assert not (tmp_path / "booked.txt").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"changes": None}, "tools.yaml: book must say whether its function changes anything"),
        ({"function": "tools.py:boook"}, 'Did you mean "book"'),
        ({"adds": "rooms"}, "tools.yaml: book needs exactly one of"),
        ({"function": ""}, "which a model cannot call"),
        ({"parameters": {"room": "integer"}}, "tools.yaml: at book"),
        ({"parameters": {"type": "object", "properties": ROOM, "required": "room"}}, "tools.yaml: at book"),
    ],
)
def test_a_faulty_tool_is_named(study, cli, change, message):
    path = study({"a": {"model": "openai/m"}}, tools=TOOLS | {"book": TOOLS["book"] | change})
    assert message in cli("validate", path, exit=2)


@pytest.mark.parametrize(
    ("more", "result", "completed"),
    [
        ({}, {"ok": True}, 1),
        ({"note": "Thanks!", "nights": 1}, '{"ok": true}', 1),
        ({"nights": 30}, {"ok": True}, 0),
        ({}, '{"error": "card declined"}', 0),
    ],
)
def test_a_write_may_not_do_more_than_was_asked_or_fail_unseen(
    write_study, cli, tmp_path, more, result, completed
):
    fields = {
        "room": {"type": "integer"},
        "nights": {"type": "integer", "default": 1},
        "note": {"type": "string"},
    }
    book = {
        "description": "Book.",
        "changes": True,
        "parameters": {"type": "object", "properties": fields, "required": ["room"]},
    }
    (tmp_path / "tools.yaml").write_text(json.dumps({"book": book}))
    report = {
        "answer": "Booked.",
        "status": "done",
        "calls": [{"tool": "book", "arguments": {"room": 1} | more, "result": result}],
    }
    (tmp_path / "own.py").write_text(f"def agent(messages, tools): return {report!r}")
    case = {
        "id": "c",
        "input": "Book room 1.",
        "tools": ["book"],
        "steps": [{"tool": "book", "arguments": {"room": 1}}],
    }
    study = write_study(
        [case], kind="agent", tools="tools.yaml", repeats=1, arms={"a": {"agent": "own.py:agent"}}
    )
    cli("run", study, "--run", tmp_path / "run")
    assert flowassay.load(tmp_path / "run").table["completed"].tolist() == [completed]


def test_a_prompt_lists_tools_with_types_that_cannot_be_taken_for_values():
    nights = {"type": "integer", "minimum": 0}
    guest = {"type": "object", "properties": {"name": {"type": "string"}, "with": {"$ref": "#/$defs/guest"}}}
    fields = {
        "room": {"enum": ["single", "double"], "description": "The kind of room."},
        "nights": nights,
        "guests": {"type": "array", "items": {"$ref": "#/$defs/guest"}},
    }
    schema = {"type": "object", "properties": fields, "required": ["room"], "$defs": {"guest": guest}}
    assert json_instructions([Tool("book", "Book a room.", schema)]).splitlines()[1:4] == [
        '- book(room: "single" | "double", nights?: integer, '
        "guests?: [{name?: string, with?: {name?: string, with?: object}}, ...]): Book a room.",
        "  About room: The kind of room.",
        "  About nights: Its minimum is 0.",
    ]
