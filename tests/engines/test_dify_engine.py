"""Each of graphon's nodes runs as on a server, with the hooks that flowassay relies on."""

import base64
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from dify_building import (
    answer,
    assign,
    chain,
    classifier,
    extractor,
    inputs,
    iteration,
    request,
    run,
    script,
    tool,
)

from exports import MODEL, block, bound, condition, dify, end, if_else, llm, start, template
from flowassay.platforms.testing.engine import ModelAnswer

TEXT = start(q="paragraph")
ASK = chain(TEXT, llm("ask", "Say {{#start.q#}}"), end("ask.text"))
NUMBERS = script("return {'out': [1, 2, 0, 4]}", "array[number]")


def out(*nodes, **test):
    trace = run(chain(TEXT, *nodes), **{"input": {"q": "hi"}} | test)
    assert not trace.stops and not trace.unserved, trace
    return trace.outputs["out"]


def test_steps_give_each_node_with_its_data():
    trace = run(ASK, input={"q": "hi"}, ai=[{"when": "Say hi", "text": "x" * 9000}])
    assert [(each.node, each.status) for each in trace.steps] == [(name, "succeeded") for name in trace.ran]
    assert trace.ran == ["start", "ask", "end"] and trace.outputs == {"out": "x" * 9000}
    assert trace.steps[0].outputs == {"q": "hi"} and len(trace.steps[1].outputs["text"]) < 5000
    assert all(0 < each.seconds < 5 for each in trace.steps)


@pytest.mark.parametrize(
    "node, expected",
    [
        (script("return {'out': json.dumps(q.upper())}", q="start.q"), '"HI"'),
        (script("const main = ({q}) => ({out: `${q}!`})", language="javascript", q="start.q"), "hi!"),
        (
            script("function main() { console.log(1); return {out: '😀'} } // done", language="javascript"),
            "😀",
        ),
        (
            script(
                "import zoneinfo as z, datetime as d\n"
                "return {'out': f'{d.datetime.now(z.ZoneInfo(\"Asia/Tokyo\")):%H}'}"
            ),
            "21",
        ),
        (script("import hashlib, zlib, decimal\nreturn {'out': hashlib.md5(b'').hexdigest()[:4]}"), "d41d"),
    ],
)
def test_scripts_run(node, expected):
    assert out(node, end("code.out")) == expected


def test_a_template_forgives_an_undefined_name():
    assert out(template("text", "{{ q | upper }}{{ other }}", q="start.q"), end("text.output")) == "HI"


def test_time_and_chance_repeat():
    python = """
        import datetime, random, secrets, time, uuid
        time.sleep(3600)
        began = time.time()
        while time.time() < began + 1: pass
        chance = random.random(), uuid.uuid4(), secrets.token_hex(), time.ctime()[-4:] == "2030" or 1 / 0, set('abcdef')
        return {'out': f"{datetime.datetime.now()} {chance}"}
    """
    java = "const main = () => ({out: `${new Date().toISOString()} ${Date.now()} ${Math.random()}`})"
    for node, opening in (
        (script(python), "2030-01-02 04:04"),
        (script(java, language="javascript"), "2030-01-02T03"),
    ):
        first, second = (out(node, end("code.out"), now="2030-01-02T03:04:00") for _ in range(2))
        assert first == second and first.startswith(opening)


@pytest.mark.parametrize(
    "node, reason",
    [
        (script("return {'other': 1}"), "Output out is missing. The script returned other"),
        (script("return {'out': 'a', 'more': 1}"), "Not all output"),
        (script("return {'out': 1}"), "out"),
        (script("return {'out': ['a'] * 31}", "array[string]"), "30"),
        (script("x = 1\nreturn {'out': x / 0}"), "ZeroDivisionError: division by zero (line 3)"),
        (script("import sys\nsys.exit(0)"), "SystemExit"),
        (script("function main() { return null.x }", language="javascript"), "TypeError"),
        (block("code", "llm", model=MODEL), "Dify refuses its setting prompt_template"),
    ],
)
def test_a_fault_names_its_node(node, reason):
    (stop,) = run(chain(TEXT, node, end("code.out"))).stops
    assert stop.node == "code" and reason in stop.reason


def over_numbers(body, **more):
    nodes = [TEXT, NUMBERS, *iteration("code.out", "half.out", **more), body, end("each.output")]
    return dify(nodes, "start code each end", "first half")


@pytest.mark.parametrize("parallel", [False, True])
def test_an_iteration_fails_at_the_node_inside_it_or_goes_on(parallel):
    body = script("return {'out': 4 // n}", "number", id="half", parent="each", n="each.item")
    (stop,) = run(over_numbers(body, is_parallel=parallel)).stops
    assert (stop.node, stop.value) == ("half", {"n": 0})
    trace = run(over_numbers(body, is_parallel=parallel, error_handle_mode="continue-on-error"))
    assert trace.outputs == {"out": [4, 2, None, 1]} and trace.ran.count("each") == 1
    assert [each.status for each in trace.steps if each.node == "half"].count("handled") == 1


def test_an_old_iteration_without_a_start_node_runs():
    body = script("return {'out': n + 1}", "number", id="half", parent="each", n="each.item")
    app = over_numbers(body)
    graph = app["workflow"]["graph"]
    graph["nodes"] = [each for each in graph["nodes"] if each["id"] != "first"]
    graph["nodes"][2]["data"]["start_node_id"] = "half"
    graph["edges"][-1]["source"] = "each"
    assert run(app).outputs == {"out": [2, 3, 1, 5]}


def counting(rounds, until):
    counter = {"label": "n", "var_type": "number", "value_type": "constant", "value": 0}
    settings = {"loop_count": rounds, "break_conditions": [until], "logical_operator": "and"}
    nodes = [
        block("again", "loop", start_node_id="first", loop_variables=[counter], **settings),
        block("first", "loop-start", "again"),
        block("keep", "assigner", "again", items=[
            {"variable_selector": ["again", "n"], "operation": "+=", "input_type": "constant", "value": 1}
        ]),
    ]  # fmt: skip
    return dify([TEXT, *nodes, end("again.n")], "start again end", "first keep")


def test_a_loop_ends_at_its_condition_or_at_the_limit_of_steps():
    assert run(counting(10, condition("again.n", "≥", "3"))).outputs == {"out": 3}
    assert "more than 500 steps" in run(counting(10**6, condition("again.n", "<", "0"))).stops[0].reason


def test_a_slow_branch_sees_what_a_quick_one_gave():
    nodes = [
        TEXT,
        llm("ask", "Hi"),
        template("a", "1"),
        template("b", "{{ a }}2", a="a.output"),
        end("b.output"),
    ]
    assert run(dify(nodes, "start ask end", "start a b")).outputs == {"out": "12"}


def test_a_failure_is_retried_and_then_takes_its_branch():
    retry = {"retry_enabled": True, "max_retries": 2, "retry_interval": 60_000}
    web = request("https://rates.example/", retry_config=retry, error_strategy="fail-branch")
    app = dify(
        [TEXT, web, end("web.body"), end("web.error_message", "sorry")],
        "start web end",
        "web:fail-branch sorry",
    )
    trace = run(app, fail=[{"service": "http", "status": 502}])
    assert trace.ran == ["start", "web", "web", "web", "sorry"] and "502" in trace.outputs["out"]
    assert ("web", "error") in trace.taken and ("web", "") not in trace.taken
    assert run(app, {"http": {"https://rates.example/": {"eur": 2}}}).outputs == {"out": '{"eur": 2}'}


def test_a_request_is_an_effect_and_may_fetch_a_file():
    trace = run(
        chain(TEXT, request("https://a.example/x", "post", '{"q": "{{#start.q#}}"}')), input={"q": "hi"}
    )
    assert [(each.target, each.values) for each in trace.effects] == [
        ("https://a.example/x", {"method": "POST", "q": "hi"})
    ]
    read = block("read", "document-extractor", variable_selector=["web", "files"])
    fixtures = {"http": {"https://a.example/a.txt": {"file": "a.txt", "text": "Hello"}}}
    assert out(request("https://a.example/a.txt"), read, end("read.text"), fixtures=fixtures) == ["Hello"]


def test_tools_knowledge_and_any_node_come_from_fixtures():
    for fixtures in ({"tool": {"web_search": "Sunny"}}, {"tool": {"Search": {"text": "Sunny"}}}):
        assert out(tool(), end("search.text"), fixtures=fixtures) == "Sunny"
    assert out(tool(), end("search.json"), fixtures={"tool": {"Search": {"json": {"a": 1}}}}) == [{"a": 1}]
    assert out(script("import requests"), end("code.out"), fixtures={"nodes": {"Code": {"out": "x"}}}) == "x"
    find = block("find", "knowledge-retrieval", query_variable_selector=["start", "q"], dataset_ids=["d1"])
    ask = llm("ask", "Use {{#context#}}", context={"enabled": True, "variable_selector": ["find", "result"]})
    assert "Use Opens at 9" in out(find, ask, end("ask.text"), fixtures={"knowledge": {"d1": ["Opens at 9"]}})


def test_a_node_that_needs_a_server_is_inconclusive_until_it_has_a_fixture():
    form = block("form", "human-input", user_actions=[{"id": "yes"}, {"id": "no"}])
    app = dify([TEXT, form, end("form.note"), end("start.q", "other")], "start form:yes end", "form:no other")
    assert run(app).unserved.node == "form"
    assert run(app, {"nodes": {"Form": {"__action_id": "yes", "note": "ok"}}}).ran == ["start", "form", "end"]


def test_a_trigger_gives_the_input():
    assert run(chain(block("hook", "trigger-webhook"), end("hook.id")), input={"id": 7}).outputs == {"out": 7}


SCHEMA = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}
STRUCTURED = llm(
    "ask", "Read {{#start.q#}}", structured_output_enabled=True, structured_output={"schema": SCHEMA}
)


def test_scripted_choices_and_fields():
    ai = [{"choice": "billing", "fields": {"total": 4}}]
    assert out(STRUCTURED, end("ask.structured_output.total"), ai=ai) == 4
    for mode in ("prompt", "function_call"):
        assert out(extractor("start.q", mode, total="number"), end("pick.total"), ai=ai) == 4
    app = dify(
        [TEXT, classifier("start.q", "Faults", "About billing"), end("sort.class_name")], "start sort:2 end"
    )
    assert run(app, input={"q": "hi"}, ai=ai).outputs == {"out": "About billing"}
    assert "not among its classes" in run(app, input={"q": "hi"}, ai=[{"choice": "sales"}]).stops[0].reason


def test_a_real_model_gets_each_kind_of_call():
    calls = []

    def model(call):
        calls.append(call)
        used = [
            {"id": "1", "function": {"name": each["function"]["name"], "arguments": '{"total": 5}'}}
            for each in call.tools or []
        ]
        return ModelAnswer('<think>{"total": 1}</think>```json\n{"total": 6}\n```', used)

    assert out(extractor("start.q", "function_call", total="number"), end("pick.total"), model=model) == 5
    assert (
        out(STRUCTURED, end("ask.structured_output.total"), model=model) == 6 and calls[-1].schema == SCHEMA
    )
    settings = MODEL | {"completion_params": {"temperature": 0.2, "stop": ["END"]}}
    see = llm("ask", "What is it?", model=settings, vision={"enabled": True})
    out(see, end("ask.text"), model=model, input={"sys.files": [{"file": "a.png", "text": "PNG"}]})
    assert (calls[-1].node, calls[-1].parameters, calls[-1].stop) == ("ask", {"temperature": 0.2}, ["END"])
    assert f"data:image/png;base64,{base64.b64encode(b'PNG').decode()}" in json.dumps(calls[-1].messages)


def test_a_models_exception_leaves_the_run_even_past_an_error_branch():
    def model(call):
        raise TimeoutError("ours")

    with pytest.raises(TimeoutError, match="ours"):
        out(llm("ask", "Hi", error_strategy="default-value"), end("ask.text"), model=model)
    assert run(ASK, input={"q": "hi"}, ai=[{"text": "ok"}]).outputs == {"out": "ok"}


def test_runs_wait_for_their_models_together_and_keep_their_own_data():
    together = threading.Barrier(24)
    app = chain(
        TEXT, llm("ask", "{{#start.q#}}"), script("return {'out': t * 2}", t="ask.text"), end("code.out")
    )

    def one(number):
        thread = threading.get_ident()

        def model(call):
            assert threading.get_ident() == thread
            together.wait(60)
            return ModelAnswer(call.messages[0]["content"])

        return run(app, input={"q": f"{number},"}, model=model).outputs["out"]

    with ThreadPoolExecutor(24) as pool:
        assert list(pool.map(one, range(24))) == [f"{number},{number}," for number in range(24)]


def chat(*nodes, **more):
    notes = [{"name": "notes", "value_type": "array[string]", "value": []}]
    return chain(start(), *nodes, mode="advanced-chat", conversation_variables=notes, **more)


def test_a_conversation_keeps_its_variables_and_its_memory():
    calls = []
    ask = llm("ask", "Be brief", memory={"window": {"enabled": True, "size": 1}})
    app = chat(
        assign("conversation.notes", "sys.query", "append"),
        ask,
        answer("{{#sys.dialogue_count#}}. {{#ask.text#}}"),
    )
    trace = run(
        app,
        {"conversation": {"notes": ["old"]}},
        lambda call: calls.append(call) or ModelAnswer("ok"),
        query=["a", "b", "c"],
    )
    assert trace.outputs == {
        "answer": "3. ok", "answer_1": "1. ok", "answer_2": "2. ok", "answer_3": "3. ok",
        "conversation": {"notes": ["old", "a", "b", "c"]},
    }  # fmt: skip
    assert [each["content"] for each in calls[-1].messages] == ["Be brief", "b", "2. ok", "c"]
    ai = [{"when": "tea", "text": "Green"}, {"when": "cake", "text": "Lemon"}]
    assert (
        run(app, query="cake?", history=[{"query": "tea?", "answer": "Green"}], ai=ai).outputs["answer"]
        == "2. Lemon"
    )


def test_an_answer_inside_an_iteration_is_given_each_time():
    nodes = [
        start(),
        NUMBERS,
        *iteration("code.out", "say.answer"),
        answer("{{#each.item#}},", "say", "each"),
        answer("."),
    ]
    assert run(
        dify(nodes, "start code each answer", "first say", mode="advanced-chat"), query="a"
    ).outputs == {"answer": "1,2,0,4,."}


@pytest.mark.parametrize(
    "declared, given, expected",
    [
        ({"type": "number"}, "2.5", 2.5),
        ({"type": "number"}, "two", "must be a number"),
        ({"type": "text-input"}, 7, "must be text"),
        ({"type": "text-input"}, {"file": "a.pdf"}, "must be text, and is the file a.pdf"),
        ({"type": "text-input", "max_length": 2}, "abc", "at most 2 characters"),
        ({"type": "text-input", "required": True}, None, "is required"),
        ({"type": "text-input", "default": "x"}, None, "x"),
        ({"type": "select", "options": ["a"]}, "b", "must be one of"),
        ({"type": "checkbox"}, "false", False),
        ({"type": "json_object"}, "text", "must be an object"),
        ({"type": "file"}, "/etc/hostname", "must be a file"),
        ({"type": "file", "allowed_file_types": ["image"]}, {"file": "a.pdf"}, "of the type image"),
        ({"type": "file-list", "max_length": 1}, [{"file": "a.pdf"}] * 2, "at most 1 files"),
    ],
)
def test_inputs_are_checked_as_a_server_checks_them(declared, given, expected):
    trace = run(chain(inputs({"variable": "v", **declared}), end("start.v")), input={"v": given})
    if trace.stops:
        assert trace.stops[0].node == "start" and expected in trace.stops[0].reason
    else:
        assert trace.outputs == {"out": expected}


def test_a_parked_node_with_bad_settings_harms_no_run():
    app = dify(
        [TEXT, if_else("check", condition("start.q", "is", "a")), block("spare", "llm"), end("start.q")],
        "start check:true end",
    )
    assert run(app, input={"q": "a"}).outputs == {"out": "a"}


def test_steps_hold_no_secret():
    secret = [{"name": "KEY", "value_type": "secret", "value": "open sesame"}]
    app = chain(
        TEXT,
        script("raise ValueError(key)", key="env.KEY"),
        block("end", "end", outputs=bound()),
        environment_variables=secret,
    )
    assert "sesame" not in repr(run(app)) and "[secret]" in run(app).stops[0].reason
