"""Real n8n nodes against the stand-ins. Each hook into n8n is an internal, so each has a test here."""

import json

import pytest
from building import MODEL, N8N, code, fields, flow, form_field, located, mapped, run, sheet, slack, sql, when

from exports import step
from flowassay.errors import InputError

HOOK = step("hook", "webhook", 2, httpMethod="POST", path="orders")
STOCK = [{"sku": "A", "count": 1, "since": "2027-01-05"}, {"sku": "B", "count": 2, "since": "2027-02-01"}]


def passes(result):
    assert result.passed, (
        result.trace.unserved,
        result.trace.stops,
        *map(str, result.mismatches),
        result.wrong_outputs,
    )


def test_a_webhook_is_answered_and_the_branch_is_noted():
    hook = step(
        "hook",
        "webhook",
        2,
        {"credentials": {"httpHeaderAuth": {"id": "7"}}},
        httpMethod="POST",
        path="orders/:id",
        responseMode="responseNode",
        authentication="headerAuth",
    )
    body = "={{ { id: $json.params.id, twice: $json.body.n * 2, page: $json.query.page } }}"
    reply = step(
        "reply", "respondToWebhook", 1.4, respondWith="json", responseBody=body, options={"responseCode": 201}
    )
    workflow = flow([hook, when("big", "$json.body.n > 5"), reply], "hook > big", "big:0 > reply")
    given = {"input": {"id": "x", "n": 6}, "query": {"page": 2}}
    result = run(workflow, **given, status=201, outputs={"id": "x", "twice": 12, "page": "2"})
    passes(result)
    assert result.trace.ran == ["hook", "big", "reply"] and ("big", "true") in result.trace.taken
    assert ("big", "false") not in result.trace.taken
    assert run(workflow, **given, outputs={"twice": 13}).wrong_outputs == ["twice is 12; expected 13"]


def test_a_failure_names_its_node_and_item():
    script = "if ($json.n == 2) throw new Error('no twos'); return $json"
    workflow = flow([code("return [{n: 2}]", "make"), code(script, "check", mode="runOnceForEachItem")])
    (stop,) = run(workflow).trace.stops
    assert (stop.node, stop.value) == ("check", {"n": 2}) and "no twos" in stop.reason


def test_a_form_types_its_fields_and_refuses_what_a_browser_would():
    asked = [
        form_field("Full name", requiredField=True),
        form_field("n", "number"),
        form_field("ok", "dropdown", ["Yes", "No"]),
    ]
    workflow = flow([step("form", "formTrigger", 2.2, formTitle="T", formFields={"values": asked})])
    passes(
        run(
            workflow,
            input={"full_name": "Al", "n": 4, "ok": False},
            outputs={"Full name": "Al", "n": 4, "ok": "No"},
        )
    )
    assert "required" in run(workflow, input={"n": 4}).trace.stops[0].reason
    assert "tbc" in run(workflow, input={"full_name": "Al", "n": "tbc"}).trace.stops[0].reason


def test_every_clock_shows_the_schedules_time_and_a_wait_moves_them():
    rule = {"interval": [{"field": "days", "triggerAtHour": 5, "triggerAtMinute": 45}]}
    shown = fields(
        "show", luxon="={{ $now.toISO() }}", date="={{ new Date().toISOString() }}", sql="={{ $json.at }}"
    )
    script = """const began = $('daily').first().json.timestamp;
        return [{...$json, began, code: new Date().toISOString(), day: $today.toISODate()}]"""
    waits = [step("short", "wait", 1.1, amount=60), step("long", "wait", 1.1, amount=2, unit="days")]
    nodes = [
        step("daily", "scheduleTrigger", 1.2, rule=rule),
        *waits,
        sql("db", "SELECT now() AS at"),
        shown,
        code(script),
    ]
    utc = "2027-03-02T16:46:00.000Z"
    expected = {
        "luxon": "2027-03-03T05:46:00.000+13:00",
        "date": utc,
        "sql": utc,
        "code": utc,
        "day": "2027-03-03",
    }
    workflow = flow(nodes, zone="Pacific/Auckland")
    passes(run(workflow, today="2027-03-01", outputs=expected | {"began": "2027-03-01T05:45:00.000+13:00"}))
    passes(run(workflow, now="2020-01-01T00:00:00Z", outputs={"sql": "2020-01-03T00:01:00.000Z"}))


def test_random_numbers_are_the_same_in_every_run():
    workflow = flow([fields("draw", a="={{ Math.random() }}"), code("return [{...$json, b: Math.random()}]")])
    assert run(workflow).trace.outputs == run(workflow).trace.outputs != {}


def test_http_is_read_from_fixtures_and_recorded_as_it_is_sent():
    query = {"parameters": [{"name": "q", "value": "a b"}]}
    get = step(
        "get",
        "httpRequest",
        4.2,
        {"credentials": {"githubApi": {"id": "1"}}},
        url="https://x.example/find",
        sendQuery=True,
        queryParameters=query,
        authentication="predefinedCredentialType",
        nodeCredentialType="githubApi",
    )
    post = step(
        "post",
        "httpRequest",
        4.2,
        method="POST",
        url="=https://x.example/{{ $json.id }}",
        sendBody=True,
        bodyParameters={"parameters": [{"name": "n", "value": "={{ $json.id }}"}]},
    )
    sent = [
        {"service": "http", "target": f"https://x.example/{n}", "values": {"method": "POST", "n": n}}
        for n in (1, 2)
    ]
    passes(
        run(
            flow([get, post]), {"http": {"https://x.example/find?q=a+b": [{"id": 1}, {"id": 2}]}}, expect=sent
        )
    )
    assert run(flow([get])).inconclusive
    assert run(flow([get]), complete=True).failed


def test_an_outage_meets_the_nodes_own_handling():
    down = {"fail": [{"service": "http", "status": 429}]}
    call = {"url": "https://x.example"}
    retrying = step(
        "get", "httpRequest", 4.2, {"retryOnFail": True, "waitBetweenTries": 5000, "maxTries": 5}, **call
    )
    assert run(flow([retrying]), **down).trace.stops[0].outage
    branching = step("get", "httpRequest", 4.2, {"onError": "continueErrorOutput"}, **call)
    told = [{"service": "message", "target": "#ops"}]
    passes(
        run(flow([branching, slack("tell", "#ops", "down")], "go > get", "get:1 > tell"), **down, expect=told)
    )
    lenient = {"response": {"response": {"neverError": True, "fullResponse": True}}}
    passes(
        run(
            flow([step("get", "httpRequest", 4.2, options=lenient, **call)]),
            **down,
            outputs={"statusCode": 429},
        )
    )


def test_code_can_call_http_and_wait():
    script = """await new Promise((wake) => setTimeout(wake, 90000));
        return [{...await this.helpers.httpRequest({url: 'https://x.example'}), at: new Date().toISOString()}]"""
    outputs = {"a": 1, "at": "2027-03-15T12:01:30.000Z"}
    passes(run(flow([code(script)]), {"http": {"https://x.example": {"a": 1}}}, outputs=outputs))


def test_sql_runs_on_postgres_and_each_test_starts_afresh():
    table = {"columns": {"sku": "text", "count": "integer", "since": "date"}, "key": "sku", "rows": STOCK}
    place = {"schema": located("public"), "table": located("stock")}
    upsert = step(
        "save", "postgres", 2.6, operation="upsert", columns=mapped({"sku": "A", "count": 5}, "sku"), **place
    )
    workflow = flow([upsert, sql("drop", "DELETE FROM stock WHERE since > '2027-01-31' RETURNING sku")])
    expect = [
        {"service": "database", "target": "stock", "change": "changed", "values": {"sku": "A", "count": 5}},
        {"service": "database", "target": "stock", "change": "removed", "values": {"sku": "B"}},
    ]
    for _ in range(2):
        result = run(workflow, {"database": {"stock": table}}, expect=expect, outputs=[{"sku": "B"}])
        passes(result)
        assert [each.node for each in result.trace.effects] == ["save", "drop"]
    assert run(workflow, {"database": {"stock": table}}, fail=[{"service": "database"}]).trace.stops[0].outage


def test_a_table_that_the_fixtures_lack_is_a_fault_only_where_they_are_complete():
    workflow = flow([sql("read", "SELECT * FROM stock", {"onError": "continueRegularOutput"})])
    assert "stock" in run(workflow).trace.unserved.reason
    assert run(flow([sql("read", "SELECT * FROM stock")]), complete=True).failed
    passes(run(workflow, {"database": {"stock": STOCK}}, outputs=STOCK))


def test_sheets_reads_types_and_deletes_as_google_does():
    find = sheet("find", "read", filtersUI={"values": [{"lookupColumn": "sku", "lookupValue": "A"}]})
    nodes = [
        find,
        sheet("drop", "delete", startIndex="={{ $json.row_number }}"),
        sheet("set", "update", columns=mapped({"sku": "B", "count": "7"}, "sku")),
        sheet("add", "append", columns=mapped({"sku": "'007", "count": "007"})),
    ]
    expect = [
        {"service": "sheet", "target": "Stock", "change": "removed", "values": {"sku": "A"}},
        {"service": "sheet", "target": "Stock", "change": "changed", "values": {"sku": "B", "count": 7}},
        {"service": "sheet", "target": "Stock", "values": {"sku": "007", "count": 7}},
    ]
    passes(run(flow(nodes), {"sheet": {"Stock": STOCK}}, expect=expect))
    assert run(flow([find])).inconclusive


def test_what_was_picked_from_a_list_goes_by_its_name():
    read = sheet("read", "read")
    read["parameters"]["sheetName"] = located(4711, "list") | {"cachedResultName": "Stock"}
    tell = slack("tell", "", "={{ $json.sku }}")
    tell["parameters"]["channelId"] = located("C0123456789", "list") | {"cachedResultName": "sales"}
    for target in ("#sales", "C0123456789"):
        expect = [{"service": "message", "target": target, "mentions": ["A"]}]
        passes(run(flow([read, tell]), {"sheet": {"Stock": STOCK[:1]}}, expect=expect))


def test_airtable_searches_by_formula_and_holds_to_its_types():
    place = {"base": located("appOne", "id"), "table": located("deal", "id")}
    find = step(
        "find",
        "airtable",
        2.1,
        operation="search",
        filterByFormula="AND({count} > 1, LOWER(sku) = 'b')",
        **place,
    )

    def setting(count):
        values = mapped({"id": "={{ $json.id }}", "count": count}, "id")
        return flow([find, step("set", "airtable", 2.1, operation="update", columns=values, **place)])

    expect = [{"service": "crm", "target": "deal", "change": "changed", "values": {"sku": "B", "count": 9}}]
    passes(run(setting(9), {"crm": {"deal": STOCK}}, expect=expect))
    assert "cannot accept" in run(setting("9"), {"crm": {"deal": STOCK}}).trace.stops[0].reason


def test_mail_chat_and_tickets_are_effects_without_n8ns_signature():
    ticket = step(
        "open",
        "jira",
        project=located("10100", "id"),
        issueType=located("10001", "id"),
        summary="Leak",
        additionalFields={"priority": located("1", "id")},
    )
    gmail = step(
        "gmail",
        "gmail",
        2.1,
        sendTo="a@x.example",
        subject="Öl",
        message="=<b>{{ $json.key }}</b> &amp; co",
        options={"ccList": "b@x.example"},
    )
    smtp = step(
        "smtp",
        "emailSend",
        2.1,
        fromEmail="me@x.example",
        toEmail="c@x.example",
        subject="S",
        emailFormat="text",
        text="Hi",
    )
    fixtures = {"ids": {"ticket": {"10100": "Repairs"}}, "ticket": {"Repairs": {"id": "REP-7"}}}
    effects = run(flow([ticket, gmail, smtp, slack("tell", "#ops", "Done")]), fixtures).trace.effects
    assert [
        (each.service, each.target, " ".join(each.text.replace("-" * 3, "").split())) for each in effects
    ] == [
        ("ticket", "Repairs", "Leak"),
        ("email", "a@x.example", "Öl REP-7 & co"),
        ("email", "b@x.example", "Öl REP-7 & co"),
        ("email", "c@x.example", "S Hi"),
        ("message", "#ops", "Done"),
    ]
    assert effects[0].values == {"priority": "urgent"}


def test_an_approval_in_a_loop_is_asked_each_time():
    asked = [form_field("Decision", "dropdown", ["Approve", "Reject"]), form_field("Comment")]
    ask = step(
        "ask",
        "gmail",
        2.1,
        operation="sendAndWait",
        sendTo="boss@x.example",
        subject="={{ $json.sku }}?",
        message="Well?",
        responseType="customForm",
        formFields={"values": asked},
    )
    note = fields(
        "note", said="={{ $('loop').item.json.sku }} {{ $json.data.Decision }} {{ $json.data.Comment }}"
    )
    nodes = [code("return [{sku: 'A1'}, {sku: 'B2'}]"), step("loop", "splitInBatches", 3), ask, note]
    result = run(
        flow(nodes, "go > code > loop", "loop:1 > ask > note > loop"),
        rejects=[{"when": "B2"}],
        comment="Hm",
        expect=[
            {"service": "approval", "target": "boss@x.example", "mentions": [sku]} for sku in ("A1", "B2")
        ],
        outputs=[{"said": "A1 Approve Hm"}, {"said": "B2 Reject Hm"}],
    )
    passes(result)


@pytest.mark.parametrize(
    ("buttons", "ran"), [("double", ["go", "ask", "ask", "after"]), ("single", ["go", "ask"])]
)
def test_a_refusal_needs_a_button(buttons, ran):
    ask = step(
        "ask",
        "slack",
        2.3,
        operation="sendAndWait",
        select="channel",
        channelId=located("#boss"),
        message="Well?",
        approvalOptions={"values": {"approvalType": buttons}},
    )
    trace = run(flow([ask, fields("after", yes="={{ $json.data.approved }}")]), rejects=[{}]).trace
    assert trace.ran == ran and trace.outputs.get("yes", "false") == "false"


def asking(kind, version, *subnodes, **parameters):
    links = {
        "model": "ai_languageModel",
        "parser": "ai_outputParser",
        "lookup": "ai_tool",
        "memory": "ai_memory",
    }
    nodes = [
        step("chat", ".chatTrigger", 1.1),
        step("ask", f".{kind}", version, **parameters),
        MODEL,
        *subnodes,
    ]
    return flow(nodes, "chat > ask", *(f"{each['name']}:{links[each['name']]} > ask" for each in nodes[2:]))


CHAT = {"input": {"chatInput": "The tap leaks"}}
PARSER = step("parser", ".outputParserStructured", 1.2, jsonSchemaExample='{"rooms": 1, "summary": "text"}')


@pytest.mark.parametrize(("kind", "version"), [("chainLlm", 1.5), ("agent", 1.7), ("agent", 3)])
def test_chains_and_agents_get_free_text_or_the_tests_fields(kind, version):
    written = {"ai_from": ["The tap leaks"]}
    passes(run(asking(kind, version), **CHAT, outputs={"text" if kind == "chainLlm" else "output": written}))
    parsing = asking(kind, version, PARSER, hasOutputParser=True)
    ai = [{"when": "tap", "fields": {"rooms": 2}}]
    passes(run(parsing, **CHAT, ai=ai, outputs={"output": {"rooms": 2, "summary": written}}))
    assert "rooms" in run(parsing, **CHAT).trace.unserved.reason
    assert run(asking(kind, version), **CHAT, fail=[{"service": "llm"}]).trace.stops[0].outage


def test_the_classifier_takes_the_tests_choice():
    categories = {"categories": [{"category": name, "description": name} for name in ("billing", "repair")]}
    workflow = asking("textClassifier", 1.1, inputText="={{ $json.chatInput }}", categories=categories)
    assert ("ask", "1") in run(workflow, **CHAT, ai=[{"when": "tap", "choice": "repair"}]).trace.taken
    assert "not among" in run(workflow, **CHAT, ai=[{"when": "tap", "choice": "other"}]).trace.stops[0].reason


@pytest.mark.parametrize("version", [1.7, 3])
def test_an_agent_calls_the_tools_that_the_test_names(version):
    tool = step(
        "lookup",
        "httpRequestTool",
        4.2,
        method="POST",
        url="=https://x.example/{{ $fromAI('room') }}",
        toolDescription="Find",
    )
    workflow = asking("agent", version, tool, step("memory", ".memoryPostgresChat", 1.3))
    ai = [{"tools": {"lookup": {"room": "attic"}}, "text": "Booked"}]
    expect = [{"service": "http", "target": "https://x.example/attic"}]
    passes(run(workflow, **CHAT, ai=ai, expect=expect, outputs={"output": "Booked"}))
    assert run(workflow, **CHAT).inconclusive


@pytest.mark.parametrize("version", [1.7, 3])
def test_a_tool_that_cannot_be_served_matters_only_if_it_is_called(version):
    workflow = asking("agent", version, step("lookup", ".vectorStoreQdrant", 1.3, mode="retrieve-as-tool"))
    passes(run(workflow, **CHAT, ai=[{"text": "Hello"}], outputs={"output": "Hello"}))
    ai = [{"when": "Turn the valve", "text": "Found"}, {"tools": {"lookup": {}}}]
    assert run(workflow, **CHAT, ai=ai).trace.unserved.node == "lookup"
    passes(
        run(
            workflow,
            {"nodes": {"lookup": {"page": "Turn the valve"}}},
            **CHAT,
            ai=ai,
            outputs={"output": "Found"},
        )
    )


@pytest.mark.parametrize(
    ("lacking", "reason"),
    [
        (step("step", "n8n-nodes-acme.thing"), "no node type"),
        (step("step", "set", 99), "version 99"),
        (step("step", "executeCommand", command="id"), "own files"),
        (step("step", "code", 2, language="pythonNative", pythonCode="return []"), "no Python"),
        (step("step", "mySql", 2.4, operation="executeQuery", query="SELECT 1"), "no stand-in"),
        (step("step", "redis", operation="info"), "cannot load"),
        (step("step", "hackerNews", resource="user", username="a"), "no `http` fixture"),
        (step("step", "wait", 1.1, resume="webhook"), "waits for a call"),
    ],
)
def test_what_cannot_be_served_is_inconclusive_even_where_errors_are_ignored(lacking, reason):
    workflow = flow([lacking | {"onError": "continueRegularOutput"}, fields("after", seen="={{ $json.a }}")])
    result = run(workflow)
    assert not result.passed and not result.failed
    assert result.trace.unserved.node == "step" and reason in result.trace.unserved.reason
    passes(run(workflow, {"nodes": {"step": [{"a": "given"}]}}, outputs={"seen": "given"}))


def test_the_servers_variables_come_from_fixtures():
    workflow = flow(
        [fields("read", a="={{ $env.TEAM }} {{ $vars.site }}"), code("return [{...$json, b: $env.TEAM}]")]
    )
    passes(
        run(
            workflow,
            {"env": {"TEAM": "ops"}, "vars": {"site": "Oslo"}},
            outputs={"a": "ops Oslo", "b": "ops"},
        )
    )
    assert run(workflow).inconclusive


def test_a_test_may_name_its_trigger():
    workflow = flow(
        [HOOK, step("mail", "gmailTrigger", 1.2), fields("end", a="={{ $json.from }}")],
        "hook > end",
        "mail > end",
    )
    passes(run(workflow, trigger="mail", input={"from": "Al"}, outputs={"a": "Al"}))
    with pytest.raises(InputError, match='Did you mean "mail"'):
        run(workflow, trigger="mails")


def test_a_hang_a_crash_and_an_endless_loop_each_cost_one_test(monkeypatch):
    monkeypatch.setattr(N8N.engine, "seconds", 2)
    assert run(flow([code("for (;;);")])).trace.stops[0].node == "code"
    monkeypatch.undo()
    greedy = code("const all = []; for (;;) all.push(new Array(1e7).fill(1))")
    assert "crashed" in run(flow([greedy])).trace.unserved.reason
    circle = flow([step("a", "noOp"), step("b", "noOp")], "go > a > b > a")
    assert "steps" in run(circle).trace.stops[0].reason
    passes(run(flow([code("return [{a: 1}]")]), outputs={"a": 1}))


def test_code_cannot_change_the_next_test():
    run(
        flow(
            [
                code(
                    "$input.first().json.constructor.prototype.stain = 1; DateTime.prototype.toISO = 0; return []"
                )
            ]
        )
    )
    passes(
        run(
            flow([code("return [{a: $json.stain ?? 0, b: typeof $now.toISO}]")]),
            outputs={"a": 0, "b": "function"},
        )
    )


@pytest.mark.parametrize("name", ["kit-demo-chat", "ot-open-webui-agent-template"])
def test_peoples_exports_run(outside, name):
    export = json.loads((outside / "n8n" / f"{name}.json").read_text())
    given = {"chatInput": "Hello", "sessionId": "s1"}
    result = run(export, input=given, ai=[{"text": "Good day"}])
    assert not result.trace.stops and not result.inconclusive and "Good day" in str(result.trace.returned)
