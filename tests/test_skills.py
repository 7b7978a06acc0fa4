"""Skills at work against a scripted server."""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import flowassay
from flowassay.prices import estimate_tokens
from flowassay.skills.inputs import read_items
from flowassay.targets.calls import client
from scripted import completion, failure

OUTPUT = {
    "type": "object",
    "properties": {"echo": {"type": "string"}, "category": {"type": "string"}},
    "required": ["echo", "category"],
}
DATA = Path(__file__).parents[1] / "data"


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT_SECONDS", 0.0001)


def records_in(request):
    return json.JSONDecoder().raw_decode(request["messages"][1]["content"])[0]


def result(record, **changes):
    return {"id": record["id"], "echo": record["input"], "category": "work", "confidence": 0.9} | changes


def echo(request):
    return json.dumps({"results": [result(record) for record in records_in(request)]})


@pytest.fixture
def skill(server, tmp_path):
    server.reply = echo

    def write(name="tidy", **keys):
        plain = {"name": name, "description": f"Does {name}.", "prompt": "Tidy.", "output_schema": OUTPUT}
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(plain | server.arm(chunk_records=3) | keys))
        return tmp_path / f"{name}.yaml"

    return write


@pytest.fixture
def lines(tmp_path):
    (tmp_path / "in.txt").write_text("\n".join(f"entry {number}" for number in range(7)))
    return tmp_path / "in.txt"


def queues(folder):
    return {
        name: [json.loads(line) for line in (folder / f"{name}.jsonl").read_text().splitlines()]
        for name in ("results", "review", "pending")
    }


MISHAPS = {
    "none": lambda results: results,
    "drops": lambda results: results[1:],
    "repeats": lambda results: [*results, results[0]],
    "contradicts": lambda results: [*results, results[0] | {"echo": "something else"}],
    "invents": lambda results: [*results, results[0] | {"id": "nobody", "echo": "made up"}],
    "reverses": lambda results: results[::-1],
    "breaks one": lambda results: [results[0] | {"echo": 5}, *results[1:]],
    "doubts": lambda results: [each | {"confidence": 0.2} for each in results],
    "chats": lambda _: completion("Sorry, no."),
    "is cut off": lambda results: completion(json.dumps({"results": results})[:-9], "length"),
    "is down": lambda _: failure(500),
    "is refused": lambda _: failure(401),
}


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from(list(MISHAPS)), min_size=1, max_size=8),
    st.lists(st.sampled_from(["a", "b", "丙", "x" * 30_000]), min_size=1, max_size=9),
    st.integers(2, 5),
    st.integers(0, 1),
    st.booleans(),
)
def test_no_record_is_lost_or_doubled(skill, server, mishaps, texts, size, repairs, cache):
    def reply(request):
        said = MISHAPS[mishaps[len(server.requests) % len(mishaps)]](list(map(result, records_in(request))))
        return json.dumps({"results": said}) if isinstance(said, list) else said

    server.requests.clear()
    server.reply = reply
    path = skill(chunk_records=size, repairs=repairs, labels="category", concurrency=2)
    with tempfile.TemporaryDirectory() as folder:
        for records in (texts, None):
            flowassay.run_skill_sync(path, records, folder, cache)
            ended = queues(Path(folder))
            everyone = sorted((each["id"], each["text"]) for queue in ended.values() for each in queue)
            assert everyone == [(f"record-{number}", text) for number, text in enumerate(texts, 1)]
            assert all(each["output"]["echo"] == each["text"] for each in ended["results"] + ended["review"])
            assert all(each["output"]["confidence"] >= 0.7 for each in ended["results"])
            assert all(each["reason"] for each in ended["pending"])


def test_pending_records_exit_1_notify_and_can_be_retried(skill, server, lines, cli, tmp_path):
    def reply(request):
        kept = [each for each in records_in(request) if each["input"] != "entry 4"]
        unsure = [result(each, confidence=0.69 if each["input"] == "entry 0" else 0.7) for each in kept]
        return json.dumps({"results": unsure})

    path, out, told = skill(), tmp_path / "out", tmp_path / "told.json"
    server.reply = reply
    notify = f"{sys.executable} -c 'import sys; open(sys.argv[1], \"w\").write(input())' {told}"
    assert "Results: 5; for review: 1; pending: 1" in cli(
        "skill", "run", path, lines, "--out", out, "--notify", notify, exit=1
    )
    assert sum("entry 4" in json.dumps(request) for request in server.requests) == 3
    assert [each["text"] for each in queues(out)["pending"]] == ["entry 4"]
    assert json.loads(told.read_text())["pending"] == 1
    calls = flowassay.logged_calls(out)
    assert [len(calls), (calls["retries"] > 0).sum(), calls["fallback"].sum()] == [5, 2, 1]
    assert "FAIL field completeness: 85.7% (95% interval" in cli("skill", "gate", out, exit=1)

    server.requests.clear()
    server.reply = echo
    assert "Results: 6; for review: 1; pending: 0" in cli("skill", "retry", path, "--out", out)
    assert [len(records_in(request)) for request in server.requests] == [1]
    assert "pass parse failures: 0.0%" in cli("skill", "gate", out)


def test_the_gate_counts_replies_that_did_not_parse(skill, server, lines, cli, tmp_path):
    path = skill(concurrency=1)
    server.reply = lambda request: echo(request) if len(server.requests) > 1 else "Certainly!"
    cli("skill", "run", path, lines, "--out", tmp_path / "out")
    assert "FAIL parse failures: 20.0%" in cli("skill", "gate", tmp_path / "out", exit=1)


def test_invalid_input_is_refused_before_any_call(skill, server, cli, tmp_path):
    schema = {
        "properties": {"input": {"type": "string"}, "hours": {"type": "number", "maximum": 24}},
        "required": ["input"],
    }
    (tmp_path / "in.csv").write_text("id;Input;Hours\n007;fine;1,5\n008;too long;25\n")
    printed = cli(
        "skill", "run", skill(input_schema=schema), tmp_path / "in.csv", "--out", tmp_path / "out", exit=2
    )
    assert "in.csv, row 3: hours" in printed
    assert not server.requests


def test_chunks_fit_the_window_and_learn_labels(skill, server, tmp_path):
    path = skill(window=2000, max_tokens=1000, chunk_records=50, labels="category")
    flowassay.run_skill_sync(path, [f"{number} " + "word " * 90 for number in range(9)], tmp_path / "out")
    sizes = [
        sum(estimate_tokens(each["content"]) for each in request["messages"]) for request in server.requests
    ]
    assert 1 < len(sizes) < 9
    assert max(sizes) <= 1000
    told = ['["work"]' in request["messages"][1]["content"] for request in server.requests]
    assert told == [False] + [True] * (len(told) - 1)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"temperature": 0.1},
        {"prompt": "Other."},
        {"model": "openai/n"},
        {"output_schema": OUTPUT | {"required": []}},
    ],
)
def test_the_cache_serves_only_the_same_question(skill, server, lines, tmp_path, change):
    flowassay.run_skill_sync(skill(), lines, tmp_path / "first")
    again = flowassay.run_skill_sync(skill(**change), lines, tmp_path / "second")
    assert (again.results, again.from_cache, len(server.requests)) == ((7, 0, 6) if change else (7, 7, 3))


def test_a_study_of_a_skill_never_uses_the_cache(skill, server, write_study, tmp_path, stages):
    path = skill(labels="category")
    flowassay.run_skill_sync(path, ["request 0", "request 1"], tmp_path / "out")
    labels = iter(["bug", "Bug", "fix"])

    def reply(request):
        first, second = records_in(request)
        return json.dumps({"results": [result(first), result(second, category=next(labels))]})

    server.reply = reply
    study = write_study(kind="extraction", arms={"warm": {"skill": path.name, "temperature": 0.9}})
    asyncio.run(flowassay.sample(flowassay.load_study(study), tmp_path / "run", progress=False))
    assert [request["temperature"] for request in server.requests[1:]] == [0.9] * 3
    run = flowassay.load(tmp_path / "run")
    assert run.trials["tokens"].sum() == 3 * 18
    assert run.calls[["size", "tokens"]].to_numpy().tolist() == [[2, 18]] * 3
    consistency = stages(run, "07_operations")["label_consistency"].iloc[0]
    assert (consistency["agreement"], consistency["distinct_labels"]) == (pytest.approx(2 / 3), 3)


def test_the_winning_arm_goes_to_work_unchanged(server, write_study, cli, tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(OUTPUT))
    arms = {"won": server.arm(repairs=2, constrained=True, temperature=0.5)}
    study = write_study(1, kind="extraction", schema="schema.json", arms=arms, repeats=1)
    server.reply = lambda request: json.dumps(
        {"echo": "x"} | {"category": "c"} if len(request["messages"]) > 4 else {}
    )
    cli("run", study, "--run", tmp_path / "run")
    cli("skill", "from-arm", study, "won", "--out", tmp_path / "won.yaml")
    assert flowassay.run_skill_sync(tmp_path / "won.yaml", ["request 0"], tmp_path / "out").results == 1
    sent = [request | {"at": None} for request in server.requests]
    assert sent[:3] == sent[3:]


def test_history_diff_and_rollback(skill, lines, cli, tmp_path):
    first = skill().read_text()
    for number, prompt in enumerate(["Tidy.", "Be brief."]):
        cli("skill", "run", path := skill(prompt=prompt), lines, "--out", tmp_path / str(number))
    assert [line.endswith("(current)") for line in cli("skill", "history", path).splitlines()] == [
        False,
        True,
    ]
    assert "-prompt: Tidy.\n+prompt: Be brief." in cli("skill", "diff", path, 1)
    skill(prompt="Never ran.")
    assert "What the file held is version 3" in cli("skill", "rollback", path, 1)
    assert path.read_text() == first


def test_a_skill_can_call_tools(skill, server, tmp_path):
    (tmp_path / "tools.py").write_text("def owner(team):\n    return team.upper()")
    parameters = {"properties": {"team": {"type": "string"}}}
    path = skill(
        tools=[{"name": "owner", "description": "d", "function": "tools.py", "parameters": parameters}]
    )
    call = {"id": "1", "type": "function", "function": {"name": "owner", "arguments": '{"team": "web"}'}}

    def reply(request):
        last = request["messages"][-1]
        if last["role"] != "tool":
            return completion(None, "tool_calls", tool_calls=[call])
        return json.dumps({"results": [result(records_in(request)[0], category=json.loads(last["content"]))]})

    server.reply = reply
    flowassay.run_skill_sync(path, ["entry"], tmp_path / "out")
    assert queues(tmp_path / "out")["results"][0]["output"]["category"] == "WEB"


def test_routing_and_its_false_triggers(skill, server, cli, tmp_path):
    paths = skill("logs"), skill("mail")
    server.reply = lambda request: json.dumps({"skill": request["messages"][1]["content"].split()[-1]})
    assert cli("skill", "route", "I want none", *paths) == "none\n"
    assert "- mail: Does mail." in server.requests[0]["messages"][0]["content"]
    (tmp_path / "labelled.csv").write_text(
        "request,skill\nto logs,logs\nto logs,mail\nto mail,none\nto none,\n"
    )
    printed = cli("skill", "test-routing", tmp_path / "labelled.csv", *paths)
    assert "False triggers, where no skill fits: 1 of 2, 50.0% (95% interval" in printed
    assert "The wrong skill, where one fits: 1 of 2" in printed


@pytest.mark.parametrize(
    "study", sorted(DATA.glob("studies/*/*.yaml")), ids=lambda path: "/".join(path.parts[-2:])
)
def test_the_bundled_studies_load(study):
    assert len(flowassay.load_study(study).arms) > 1


def test_a_skill_and_a_study_read_cells_alike(tmp_path, write_study):
    fields = {
        "colours": {"type": "array", "items": {"type": "string"}},
        "sizes": {"type": "array", "items": {"type": "integer"}},
        "count": {"type": "integer"},
    }
    schema, row = {"type": "object", "properties": fields}, 'red; blue,"1, 2","1,200"'
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    (tmp_path / "in.csv").write_text(f"colours,sizes,count\n{row}\n")
    (tmp_path / "cases.csv").write_text(
        f"id,input,expected.colours,expected.sizes,expected.count\nc,hi,{row}\n"
    )
    study = write_study(kind="extraction", schema="schema.json")
    study.write_text(study.read_text().replace("cases.jsonl", "cases.csv"))
    [item], [case] = read_items(tmp_path / "in.csv", schema), flowassay.load_study(study).cases
    assert item.fields == case.expected == {"colours": ["red", "blue"], "sizes": [1, 2], "count": 1200}


@pytest.mark.parametrize(
    ("last", "said"),
    [
        (",Total,7.5", "row 5: this seems to sum up"),
        ("合计,,7.5", "row 5: this seems to sum up"),
        (",Average,2.5", "row 5: this seems to sum up"),
    ],
)
def test_a_total_in_a_sheet_stops_the_job(cli, skill, server, tmp_path, last, said):
    schema = {"properties": {"task": {"type": "string"}, "hours": {"type": "number"}}}
    (tmp_path / "in.csv").write_text(f"id,task,hours\na,paint,1.5\nb,sand,2\nc,sweep,4\n{last}\n", "utf-8")
    arguments = "skill", "run", skill(input_schema=schema), tmp_path / "in.csv", "--out", tmp_path / "out"
    assert f"in.csv, {said}" in cli(*arguments, exit=2)
    assert not server.requests and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "last", ["d,Total,9", "d,rest,7.5", ",Total,9", ",all,2", ",Total,", "d,```sh ls```,1"]
)
def test_a_record_that_only_looks_like_a_total_or_a_fence_is_kept(tmp_path, last):
    schema = {"properties": {"task": {"type": "string"}, "hours": {"type": "number"}}}
    (tmp_path / "in.csv").write_text(f"id,task,hours\na,paint,1.5\nb,sand,2\nc,sweep,4\n{last}\n")
    assert len(read_items(tmp_path / "in.csv", schema)) == 4
