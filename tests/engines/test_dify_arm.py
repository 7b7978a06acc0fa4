"""A Dify export as an arm, on the engine, with a model on loopback."""

import asyncio
import base64
import json
import re
import shutil
import threading
import time

import pandas as pd
import pytest
from dify_building import answer, assign, inputs
from dify_building import request as http
from playwright.sync_api import expect, sync_playwright

import flowassay
from apps import asking, chain, code, search, study_of, two_steps
from exports import MODEL, block, bound, condition, dify, end, if_else, llm, start
from flowassay.estimates import estimate
from flowassay.present import cautions
from flowassay.targets.calls import client
from folders import text_in
from samples import document, picture
from scripted import completion, failure

PRICE = {"input": 1000, "output": 2000}
A_CALL = 0.025


def said(request):
    return request["messages"][-1]["content"]


def solving(request):
    return "a" + said(request)[-1]


@pytest.fixture
def run(tmp_path, server, monkeypatch):
    """Samples the export, and gives the run, with what the command would print as `printed`."""
    monkeypatch.setattr(client, "FIRST_WAIT_SECONDS", 0.001)
    server.reply = solving

    def sampled(export, arm=None, cases=2, **keys):
        arm = server.arm(price=PRICE) | (arm or {})
        study = flowassay.load_study(study_of(tmp_path, export, arm, cases, **keys))
        printed = str(asyncio.run(flowassay.sample(study, tmp_path / "run", progress=False)))
        results = flowassay.load(tmp_path / "run")
        results.printed = printed
        return results

    return sampled


def outputs(results):
    return [trial.output for trial in results.run.trials]


def scores(results, metric="correct"):
    return results.scores.query("metric == @metric")["value"].tolist()


def with_default(node):
    default = [{"key": "text", "type": "string", "value": "a0"}]
    return node | {"data": node["data"] | {"error_strategy": "default-value", "default_value": default}}


def test_each_nodes_calls_are_made_counted_and_reused(run, server):
    results = run(
        two_steps(temperature=0.7, stop=["END"]),
        {"nodes": {"Check": server.arm("big", price=PRICE)}},
        repeats=2,
    )
    assert scores(results) == [1] * 4
    sent = {
        (each["model"], said(each), each.get("temperature"), str(each.get("stop")))
        for each in server.requests
    }
    assert {each for each in sent if "0" in each[1]} == {
        ("m", "draft q0", 0.7, "['END']"),
        ("big", "check a0", None, "None"),
    }
    assert not any("top_p" in each for each in server.requests)
    assert results.trials[["calls", "tokens", "cost"]].drop_duplicates().to_numpy().tolist() == [
        [2, 36, 2 * A_CALL]
    ]
    assert (len(results.calls), results.calls["first_pass_valid"].sum()) == (8, 4)
    assert results.sent[["model", "calls"]].to_numpy().tolist() == [["openai/m", 4], ["openai/big", 4]]
    run(two_steps(temperature=0.7, stop=["END"]), {"nodes": {"Check": server.arm("big")}}, repeats=2)
    assert len(server.requests) == 8


def test_calls_of_different_trials_overlap(run, server):
    together = threading.Barrier(4, timeout=20)

    def reply(request):
        if server.requests.index(request) >= 2:  # A model gets two calls at once until it has answered.
            together.wait()
        return solving(request)

    server.reply = reply
    assert scores(run(chain(asking("ask", "{{#start.text#}}")), cases=6, concurrency=4)) == [1] * 6
    assert not together.broken


def test_a_parameter_of_the_export_gives_way_and_one_of_the_arm_does_not(run, server):
    server.reply = lambda request: (
        failure(400, "Unrecognized argument: top_k") if "top_k" in request else solving(request)
    )
    results = run(two_steps(top_k=50))
    assert (scores(results), set(results.sent["left_out"])) == ([1, 1], {"top_k", ""})
    assert 'remove "top_k" in the arm' in run(two_steps(), {"params": {"top_k": 50}}).printed


def test_an_outage_is_no_answer_even_with_a_default_and_nothing_is_paid_twice(run, server):
    export = chain(
        asking("draft", "draft {{#start.text#}}"), with_default(asking("check", "check {{#draft.text#}}"))
    )
    server.reply = lambda request: failure(503) if "check" in said(request) else solving(request)
    results = run(export, cases=1)
    assert results.trials[["termination", "cost"]].to_numpy().tolist() == [["provider_error", A_CALL]]
    server.reply, server.requests[:] = solving, []
    results = run(export, cases=1)
    assert ([said(each) for each in server.requests], scores(results)) == (["check a0"], [1])
    assert "$0.05" in results.printed


def test_a_models_own_failure_is_the_nodes_to_handle(run, server):
    server.reply = lambda request: failure(400, "maximum context length exceeded")
    ask = asking("ask", "{{#start.text#}}")
    assert scores(run(chain(with_default(ask)))) == [1, 0]
    results = run(chain(ask))
    assert (scores(results), set(results.findings["code"])) == ([0, 0], {"refused-input"})
    assert 'in the node "Ask"' in results.findings["message"][0]


def test_a_failing_node_is_the_arms_failure_whatever_its_error_says(run):
    parse = code("parse", "raise ValueError('rate limit, timed out')", x="ask.text")
    results = run(chain(asking("ask", "{{#start.text#}}"), parse, answer="parse.result"))
    assert (scores(results), set(results.findings["code"])) == ([0, 0], {"crashed"})
    assert 'the node "Parse" failed' in results.findings["message"][0]
    assert results.trials["cost"].tolist() == [A_CALL] * 2
    assert "because the node “Parse” failed" in cautions.unanswered(results)[0]
    assert results.coverage[["refused_inputs", "crashed"]].to_numpy().tolist() == [[0, 2]]


def test_a_branch_that_gives_no_output_fails(run):
    nodes = [
        start(text="paragraph"),
        asking("ask", "{{#start.text#}}"),
        if_else("gate", condition("ask.text", "is", "a0")),
    ]
    results = run(dify([*nodes, end("ask.text")], "start ask gate:true end"))
    assert (scores(results), results.findings["code"].tolist()) == ([1, 0], ["crashed"])


def test_fixtures_answer_by_case_and_a_gap_leaves_the_trial_missing(run, server):
    fetch = block(
        "fetch", "http-request", method="get", url="http://shop.invalid/{{#start.text#}}", headers="", params="",
        authorization={"type": "no-auth"}, body={"type": "none", "data": []},
    )  # fmt: skip
    context = {"enabled": True, "variable_selector": ["search", "result"]}
    export = chain(search(), fetch, llm("ask", "{{#context#}} {{#fetch.body#}}", context=context))
    fixtures = {"knowledge": {"Search": "{{passages}}"}, "http": {"http://shop.invalid/q0": "stock 0"}}
    results = run(export, {"fixtures": fixtures}, [{"passages": ["one", "two"]}, {"passages": "three"}])
    assert [said(each).split() for each in server.requests] == [["one", "two", "stock", "0"]]
    assert results.trials["termination"].tolist() == ["first_pass", "provider_error"]
    assert "Fetch" in results.printed and "shop.invalid/q1" in results.printed


def test_a_script_that_needs_the_network_decides_nothing_even_if_it_carries_on(run, server):
    lines = [
        "import urllib.request",
        f"try: urllib.request.urlopen('{server.arm()['api_base']}')",
        "except Exception: pass",
        "return {'result': x}",
    ]
    look = code("look", "\n    ".join(lines), x="ask.text")
    results = run(chain(asking("ask", "{{#start.text#}}"), look, answer="look.result"), cases=1)
    assert results.trials["termination"].tolist() == ["provider_error"]
    assert 'the node "Look" cannot run here' in results.printed


def test_columns_fill_variables_as_they_are_written(run, server):
    first = start(text="paragraph", Tone="text-input", count="number", lang="text-input")
    export = chain(
        asking("ask", "{{#start.Tone#}} {{#start.count#}} {{#start.lang#}} {{#start.text#}}"), first=first
    )
    run(export, {"inputs": {"lang": "fr"}}, [{"tone": "Dry", "count": 2}, {"tone": "dry", "count": 3}])
    assert sorted(map(said, server.requests)) == ["Dry 2 fr q0", "dry 3 fr q1"]


def test_a_chatflow_with_a_classifier_and_the_repair_loop(run, server):
    classes = [{"id": "1", "name": "money"}, {"id": "2", "name": "other"}]
    sort = block(
        "sort",
        "question-classifier",
        model=MODEL,
        classes=classes,
        query_variable_selector=["start", "sys.query"],
    )
    answers = [block("yes", "answer", answer="a0"), block("no", "answer", answer="no idea")]
    export = dify([start(), sort, *answers], "start sort:1 yes", "sort:2 no", mode="advanced-chat")
    server.reply = lambda request: json.dumps(
        {
            "category_id": "1" if "breaks these rules" in str(request["messages"]) else "2",
            "category_name": "x",
        }
    )
    results = run(export, {"repairs": 1}, 1, choices=["a0", "a1"])
    assert results.trials[["termination", "calls"]].to_numpy().tolist() == [["repaired", 2]]
    assert [step.reply for step in results.run.trials[0].attempts] == ["no idea", "a0"]


def test_an_extractors_outputs_are_the_record(run, server, tmp_path):
    (tmp_path / "schema.json").write_text(
        json.dumps({"type": "object", "properties": {"total": {"type": "number"}}})
    )
    parameters = [{"name": "total", "type": "number", "description": "the total", "required": True}]
    pull = block(
        "pull",
        "parameter-extractor",
        model=MODEL,
        query=["start", "text"],
        parameters=parameters,
        reasoning_mode="function_call",
    )
    export = dify(
        [start(text="paragraph"), pull, block("end", "end", outputs=bound(total="pull.total"))],
        "start pull end",
    )

    def reply(request):
        function = {"name": request["tools"][0]["function"]["name"], "arguments": '{"total": 12}'}
        return completion(
            None, "tool_calls", tool_calls=[{"id": "1", "type": "function", "function": function}]
        )

    server.reply = reply
    cases = [{"expected": {"total": 12}}, {"expected": {"total": 13}}]
    assert scores(run(export, cases=cases, kind="extraction", schema="schema.json"), "usable") == [1, 0]


@pytest.mark.parametrize("takes_schemas", [True, False])
def test_structured_output_reaches_any_model(run, server, takes_schemas):
    schema = {"type": "object", "properties": {"verdict": {"type": "string"}}, "required": ["verdict"]}
    ask = llm("ask", "{{#start.text#}}", structured_output_enabled=True, structured_output={"schema": schema})

    def reply(request):
        if "response_format" in request and not takes_schemas:
            return failure(400, "response_format is not supported")
        return json.dumps({"verdict": solving(request)} if "verdict" in str(request) else {})

    server.reply = reply
    assert scores(run(chain(ask, answer="ask.structured_output.verdict"))) == [1, 1]


def test_files_reach_a_model_and_a_document_extractor(run, server, tmp_path):
    (tmp_path / "scan").write_bytes(picture())
    (tmp_path / "bill.pdf").write_bytes(document("Total 12"))
    vision = {"enabled": True, "configs": {"detail": "low", "variable_selector": ["start", "scan"]}}
    server.reply = lambda request: "a0"
    run(chain(llm("ask", "read", vision=vision), first=start(scan="file")), cases=[{"file": "scan"}])
    encoded = base64.b64encode(picture()).decode()
    assert {"url": f"data:image/png;base64,{encoded}", "detail": "low"} in [
        each.get("image_url") for each in said(server.requests[0])
    ]
    assert encoded not in (tmp_path / "run/trials.jsonl").read_text()
    read = block("read", "document-extractor", variable_selector=["start", "bill"])
    run(chain(read, asking("ask", "{{#read.text#}}"), first=start(bill="file")), cases=[{"file": "bill.pdf"}])
    assert "Total 12" in said(server.requests[1])


def test_secrets_work_and_stay_out_of_the_run(run, server, tmp_path):
    secrets = "open sesame please", "sk-4f9Ab72Cd81Ef63Gh05", "tk9"
    variables = [
        {"name": "word", "value_type": "secret", "value": secrets[0]},
        {"name": "pin", "value_type": "secret", "value": secrets[2]},
    ]
    sign = code("sign", f"key = '{secrets[1]}'; return {{'result': key + ' ' + x}}", x="env.word")
    ask = asking("ask", "{{#env.pin#}} {{#sign.result#}} {{#start.text#}}")
    check = code("check", "assert 'q0' in x, x; return {'result': x}", x="ask.text")
    server.reply = lambda request: said(request)[4:]
    results = run(chain(sign, ask, check, answer="check.result", environment_variables=variables))
    assert all(each in said(server.requests[0]) for each in secrets)
    assert results.trials["termination"].tolist() == ["first_pass", "rejected"]
    assert [each for each in secrets if each in text_in(tmp_path / "run")] == []


def test_what_a_script_makes_of_a_secret_is_not_kept(run, tmp_path):
    variables = [{"name": "word", "value_type": "secret", "value": "open sesame please"}]
    sign = code("sign", "return {'result': x.encode().hex()}", x="env.word")
    relay = code("relay", "return {'result': x[::-1]}", x="sign.result")
    plain = code("plain", "return {'result': x.upper()}", x="start.text")
    results = run(
        chain(sign, relay, plain, asking("ask", "{{#start.text#}}"), environment_variables=variables), cases=1
    )
    gave = {each.node: each.gave for each in results.run.trials[0].steps[-1].nodes}
    assert [gave["Sign"], gave["Relay"], gave["Plain"]] == ["", "", '{"result": "Q0"}']


def test_the_cap_stops_a_workflow_between_its_nodes(run, server):
    results = run(two_steps(max_tokens=7), cases=4, max_cost=2.5 * A_CALL, concurrency=1)
    assert (len(server.requests), scores(results)) == (3, [1])
    assert "Stopped at the spending cap" in results.printed
    assert (scores(run(two_steps(max_tokens=7), cases=4)), len(server.requests)) == ([1] * 4, 8)


def test_an_interrupt_leaves_no_run_waiting(tmp_path, server):
    server.reply = lambda request: time.sleep(3) or "late"
    study = flowassay.load_study(study_of(tmp_path, two_steps(), server.arm()))

    async def interrupted():
        sampling = asyncio.create_task(flowassay.sample(study, tmp_path / "run", progress=False))
        while len(server.requests) < 2 and not sampling.done():
            await asyncio.sleep(0.01)
        running = [each for each in threading.enumerate() if each.name.endswith("(work)")]
        sampling.cancel()
        await asyncio.wait([sampling])
        return running

    running = asyncio.run(interrupted())
    for thread in running:
        thread.join(2)
    assert [each.is_alive() for each in running] == [False, False]


def test_a_reply_that_is_cut_off_on_the_way_is_counted_and_spoils_no_answer(run, server):
    whole = "It took me quite a long time to think this through, and in the end the answer is a0"
    server.reply = lambda request: completion("hm", "length") if "draft" in said(request) else whole
    results = run(two_steps(max_tokens=7), cases=1)
    assert (scores(results), results.coverage["cut_off"].tolist()) == ([1], [1])
    [warning] = cautions.cut_offs(results)
    assert "(in the node “Draft”)" in warning and "could change" not in warning
    server.reply = lambda request: completion("hm", "length") if "draft" in said(request) else "b"
    assert "could change these scores" in cautions.cut_offs(run(two_steps(max_tokens=8), cases=1))[0]


def replying(replies):
    return lambda request: replies[int(re.findall(r"q(\d)", str(request["messages"]))[-1])]


def classifying():
    classes = [{"id": "1", "name": "money"}, {"id": "2", "name": "other"}]
    query = {"query_variable_selector": ["start", "sys.query"]}
    sort = block("sort", "question-classifier", model=MODEL, classes=classes, **query)
    answers = [block("yes", "answer", answer="a0"), block("no", "answer", answer="a1")]
    return dify([start(), sort, *answers], "start sort:1 yes", "sort:2 no", mode="advanced-chat")


def test_a_classifier_that_cannot_use_a_reply_is_named_and_the_figures_agree(run, server):
    chosen = [{"category_id": each, "category_name": "x"} for each in ("99", "2", "99", 2)]
    server.reply = replying([*map(json.dumps, [*chosen, {"category_id": "2"}]), "Not sure."])
    results = run(classifying(), cases=6)
    assert scores(results) == [1, 1, 0, 0, 0, 0]
    found = results.findings.query("node == 'Sort'")
    assert found[["case", "code", "severity"]].to_numpy().tolist() == [
        ["c0", "ignored-reply", "warning"],
        *([case, "ignored-reply", "error"] for case in ("c2", "c3", "c4")),
        ["c5", "unread-reply", "error"],
    ]
    assert '"99" is none of the classes, so Dify took the first class, "money"' in found["message"].iloc[0]
    assert set(results.first_faults["class"]) == {"Unusable reply in a node"}
    warnings = " ".join(cautions.of_run(results, "app"))
    assert "the node “Sort” could not read the model's reply" in warnings and "own code" not in warnings
    assert "in 4 of the 6 trials" in warnings and "1 of those passed" in warnings
    assert results.coverage[["refused_inputs", "crashed", "unread_replies"]].to_numpy().tolist() == [
        [0, 0, 1]
    ]
    calls = results.calls
    assert (calls["first_pass_valid"].mean(), calls["fallback"].sum(), calls["error"].count()) == (
        5 / 6,
        1,
        1,
    )
    own = results.nodes.query("node == 'Sort'")
    assert (own["calls"].sum(), own["failed"].sum(), own["cost"].sum()) == (6, 5, pytest.approx(6 * A_CALL))


def test_a_reply_that_a_retry_replaces_is_no_finding(run, server):
    schema = {"type": "object", "properties": {"word": {"type": "string"}}}
    ask = llm(
        "ask",
        "{{#start.text#}}",
        structured_output_enabled=True,
        structured_output={"schema": schema},
        retry_config={"retry_enabled": True, "max_retries": 1, "retry_interval": 0},
    )
    server.reply = lambda request: '{"word": "a0"}' if len(server.requests) > 1 else "Not sure."
    results = run(chain(ask, answer="ask.structured_output.word"), cases=1)
    assert (scores(results), len(server.requests), len(results.findings)) == ([1], 2, 0)


def test_an_extractor_that_fails_quietly_is_named_unless_nothing_was_lost(run, server):
    parameters = [
        {"name": name, "type": "string", "description": name, "required": name == "word"}
        for name in ("word", "note")
    ]
    pull = block(
        "pull",
        "parameter-extractor",
        model=MODEL,
        query=["start", "text"],
        parameters=parameters,
        reasoning_mode="prompt",
    )
    server.reply = replying(['{"word": "a0"}', "No idea.", '{"note": "x"}', '{"word": [3], "note": ""}'])
    found = run(chain(pull, answer="pull.word"), cases=4).findings.query("code == 'ignored-reply'")
    assert (found["case"].tolist(), set(found["node"])) == (["c1", "c2", "c3"], {"Pull"})
    for message, fault in zip(found["message"], ("no JSON object", "no word", "__is_success"), strict=True):
        assert fault in message


def test_an_iteration_is_estimated_from_stored_trials(run, server, tmp_path):
    split = code("split", "return {'result': [x, x, x]}", x="start.text")
    split["data"]["outputs"]["result"]["type"] = "array[string]"
    each = block(
        "each",
        "iteration",
        iterator_selector=["split", "result"],
        output_selector=["ask", "text"],
        start_node_id="ask",
    )
    export = chain(split, each, answer="each.output")
    export["workflow"]["graph"]["nodes"].append(asking("ask", "{{#each.item#}}") | {"parentId": "each"})
    study = flowassay.load_study(study_of(tmp_path, export, server.arm(price=PRICE), 3))
    assert "each item of a list" in str(estimate(study))
    assert outputs(run(export, cases=1)) == ['["a0", "a0", "a0"]']
    assert estimate(study, tmp_path / "run").calls == (6, 6)


def test_the_report_compares_two_models_and_shows_each_node(run, server, cli, tmp_path, monkeypatch):
    server.reply = lambda request: solving(request) if request["model"] == "m" else "b"
    export = two_steps()
    export["workflow"]["graph"]["nodes"][1]["data"]["title"] = "<img src=x>"
    run(export, cases=12, arms={"cheap": server.arm("cheap", workflow="app.yml")})
    (tmp_path / "app.yml").unlink()
    monkeypatch.setenv("FLOWASSAY_ENGINES", str(tmp_path / "none"))
    cli("report", tmp_path / "run", "--out", tmp_path / "out")
    assert "ship,app,correct" in (tmp_path / "out/tables/decision.csv").read_text()
    nodes = pd.read_csv(tmp_path / "out/tables/nodes.csv").query("node == 'Check'")
    assert nodes["calls"].tolist() == [12, 12] and nodes["cost"].isna().tolist() == [False, True]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{(tmp_path / 'out/index.html').as_uri()}#trials?case=c0")
        priced, unpriced = (page.locator("table.nodes").nth(n).locator("tr") for n in range(2))
        expect(priced.locator("td:first-child")).to_have_text(["Start", "<img src=x>", "Check", "End", "All"])
        expect(priced.locator("td:last-child")).to_have_text(["$0.00", "$0.025", "$0.025", "$0.00", "$0.05"])
        expect(unpriced.last.locator("td:last-child")).to_have_text("–")


def counting_chat():
    """Keeps each message in a variable, and shows a model with memory the variable and the turn's number."""
    ask = llm(
        "ask", "{{#conversation.seen#}} {{#sys.dialogue_count#}}", memory={"window": {"enabled": False}}
    )
    seen = [{"name": "seen", "value_type": "array[string]", "value": []}]
    nodes = [start(), assign("conversation.seen", "sys.query", "append"), ask, answer("{{#ask.text#}}")]
    return dify(nodes, "start keep ask answer", mode="advanced-chat", conversation_variables=seen)


def texts(request):
    return [" ".join(re.findall(r"\w+", each["content"])) for each in request["messages"]]


def test_a_chatflow_goes_on_from_its_stored_turns(run, server):
    run(counting_chat(), cases=1)
    results = run(counting_chat(), cases=[{}, {"follows": "c0"}, {"follows": "c1"}, {"follows": "c0"}])
    assert scores(results) == [1] * 4
    assert sorted(map(texts, server.requests)) == [
        ["q0 1", "q0"],
        ["q0 q1 2", "q0", "a0", "q1"],
        ["q0 q1 q2 3", "q0", "a0", "q1", "a1", "q2"],
        ["q0 q3 2", "q0", "a0", "q3"],
    ]


def test_a_failed_turn_keeps_what_it_had_set(run, server):
    server.reply = lambda request: (
        failure(400, "maximum context length exceeded") if said(request) == "q0" else "a1"
    )
    assert scores(run(counting_chat(), cases=[{}, {"follows": "c0"}])) == [0, 1]
    assert texts(server.requests[-1])[0] == "q0 q1 2"


def test_a_cases_messages_are_a_chatflows_memory(run, server):
    earlier = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "hello"}]
    run(counting_chat(), {"fixtures": {"conversation": {"seen": ["hi"]}}}, [{"messages": earlier}])
    assert list(map(texts, server.requests)) == [["hi q0 2", "hi", "hello", "q0"]]


def test_a_resumed_trial_sees_the_time_of_its_first_try(run, server):
    now = code("now", "import time; return {'result': repr(time.time())}")
    export = chain(
        now, asking("draft", "{{#now.result#}} {{#start.text#}}"), asking("check", "check {{#draft.text#}}")
    )
    server.reply = lambda request: failure(503) if "check" in said(request) else solving(request)
    run(export, cases=1)
    assert abs(float(said(server.requests[0]).split()[0]) - time.time()) < 60
    server.reply, server.requests[:] = solving, []
    assert (scores(run(export, cases=1)), list(map(said, server.requests))) == ([1], ["check a0"])


def test_a_text_beyond_max_length_is_not_the_apps_crash(run, server):
    first = inputs({"variable": "text", "type": "paragraph", "max_length": 9})
    export = chain(asking("ask", "{{#start.text#}}"), first=first)
    server.reply = lambda request: "perhaps"
    results = run(export, {"repairs": 1}, [{}, {"follows": "c0"}], choices=["a0", "a1"])
    assert [(each.output, each.failed) for each in results.run.trials] == [("perhaps", False), (None, True)]
    assert "max_length" in results.printed


@pytest.mark.parametrize("pin", ["48213377", "7391"])
def test_a_numeric_secret_that_a_model_echoes_is_hidden(run, server, tmp_path, pin):
    variables = [{"name": "pin", "value_type": "secret", "value": pin}]
    server.reply = said
    results = run(
        chain(asking("ask", "{{#start.text#}}\n{{#env.pin#}}."), environment_variables=variables), cases=1
    )
    assert outputs(results) == ["q0\n[key]."]
    assert not re.search(rf"{pin}\.", text_in(tmp_path / "run"))


def test_a_key_in_a_url_is_hidden_whole(run, tmp_path):
    fetch = http("http://shop.invalid/x?appid=urlKey1122334455aabb&api_key=urlKeyB99887766")
    export = chain(fetch, asking("ask", "{{#web.body#}} {{#start.text#}}"))
    assert "shop.invalid/x" in run(export, {"fixtures": {"http": {"http://shop.invalid/y": ""}}}).printed
    assert "1122334455" not in text_in(tmp_path / "run")


def test_columns_are_filled_in_within_texts_and_urls(run, server):
    export = chain(http("http://shop.invalid/{{#start.text#}}"), asking("ask", "{{#web.body#}}"))
    fixtures = {"http": {"http://shop.invalid/{{input}}": "Order {{order}} of {{customer}}"}}
    run(export, {"fixtures": fixtures}, [{"order": "007"}, {"order": "{{input}}"}, {}])
    assert sorted(map(said, server.requests)) == [
        f"Order {each} of {{{{customer}}}}" for each in ("", "007", "{{input}}")
    ]


def test_a_text_file_reaches_a_file_variable(run, server, tmp_path):
    (tmp_path / "note.txt").write_text("Total a0")
    read = block("read", "document-extractor", variable_selector=["start", "note"])
    export = chain(read, asking("ask", "{{#read.text#}}"), first=start(note="file"))
    assert (scores(run(export, cases=[{"file": "note.txt"}])), said(server.requests[0])) == ([1], "Total a0")


@pytest.mark.parametrize("name", ["bill.pdf", "bill.md", "bill.txt", "bill.xlsx"])
def test_a_download_needs_no_extension_in_its_url(run, server, tmp_path, name):
    (tmp_path / name).write_bytes(document("Total 12") if name == "bill.pdf" else b"Total 12")
    if name == "bill.xlsx":
        pd.DataFrame({"line": ["Total 12"]}).to_excel(tmp_path / name)
    read = block("read", "document-extractor", variable_selector=["web", "files"])
    export = chain(http("http://shop.invalid/download"), read, asking("ask", "{{#read.text#}}"))
    run(export, {"fixtures": {"http": {"http://shop.invalid/download": {"file": name}}}}, 1)
    assert "Total 12" in said(server.requests[0])


def test_a_turn_that_calls_no_model_is_kept(run):
    echo = dify([start(), answer("{{#sys.query#}}")], "start answer", mode="advanced-chat")
    no_model = dict.fromkeys(("model", "api_base", "price"))
    assert outputs(run(echo, no_model, [{}, {"follows": "c0"}])) == ["q0", "q1"]


@pytest.mark.parametrize(("layout", "is_seen"), [("tagged", True), ("separated", False)])
def test_reasoning_reaches_the_next_node_unless_it_is_separated(run, server, layout, is_seen):
    draft = asking("draft", "{{#start.text#}}")
    draft["data"]["reasoning_format"] = layout
    server.reply = lambda request: "<think>a9, perhaps</think>a0"
    assert scores(run(chain(draft, asking("check", "check {{#draft.text#}}")), cases=1)) == [1]
    assert ("perhaps" in said(server.requests[1])) == is_seen


def test_editing_a_file_that_a_cell_names_samples_that_case_again(run, server, tmp_path):
    read = block("read", "document-extractor", variable_selector=["web", "files"])
    export = chain(http("http://shop.invalid/download"), read, asking("ask", "{{#read.text#}}"))
    arm = {"fixtures": {"http": {"http://shop.invalid/download": {"file": "{{bill}}"}}}}
    (tmp_path / "a.txt").write_text("Total 1")
    for total in (2, 3):
        (tmp_path / "b.txt").write_text(f"Total {total}")
        run(export, arm, [{"bill": "a.txt"}, {"bill": "b.txt"}])
    assert sorted(map(said, server.requests)) == [f'["Total {total}"]' for total in (1, 2, 3)]
