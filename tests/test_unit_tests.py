"""`flowassay test`, on the reference platform's engine. Drafts of n8n exports need no engine either."""

import json
from xml.etree import ElementTree

import pytest

import flowassay
from exports import n8n, step
from flowassay.inputs.yamlfiles import read_yaml, yaml_text
from flowassay.platforms.reference.engine import DryRun
from flowassay.platforms.testing.engine import Stop
from workflows import flow, node, rule

TOLD = {"service": "message", "target": "#orders", "mentions": ["A-17"]}
LARGE = {"name": "large", "input": {"id": "A-17", "total": 500}, "expect": [TOLD]}
SMALL = {"name": "small", "input": {"id": "A-18", "total": 5}, "expect": []}
KEY = "k3y0fTheT3am"


def orders(limit=100, to="#orders", text="Order {{hook.id}}"):
    nodes = [
        node("hook", "webhook", path="/orders", fields={"id": "string", "total": "number"}),
        node("big", "condition", rules=[rule("{{hook.total}}", ">", limit)]),
        node("tell", "message", to=to, text=text),
    ]
    return flow(nodes, "hook big:true tell")


@pytest.fixture
def files(tmp_path):
    def write(*tests, workflow=None, **more):
        (tmp_path / "flow.json").write_text(json.dumps(workflow or orders()))
        (tmp_path / "tests.yaml").write_text(yaml_text({"tests": list(tests), **more}))
        return tmp_path / "flow.json", tmp_path / "tests.yaml"

    return write


@pytest.fixture
def run(cli, files):
    def command(*tests, options=(), exit=0, **more):
        workflow, file = files(*tests, **more)
        return cli("test", workflow, "--tests", file, *options, exit=exit)

    return command


@pytest.fixture
def unserved(monkeypatch):
    """The reference platform can serve every node, so this makes its engine lack what "tell" needs."""
    real = DryRun.run

    def lacking(self, services):
        trace = real(self, services)
        trace.unserved = Stop("tell", "no stand-in") if "tell" in trace.ran else None
        return trace

    monkeypatch.setattr(DryRun, "run", lacking)


def test_passing_tests_and_the_branches_that_they_leave(run):
    assert "Branches taken: 2 of 2.\nTests: 2; passed: 2;" in run(LARGE, SMALL)
    assert 'No test took the branch false of "big".' in run(LARGE)
    printed = run(LARGE, SMALL, options=["--only", "small"])
    assert 'the branch true of "big", to "tell"' in printed and 'No test ran "tell"' in printed


@pytest.mark.parametrize(
    ("workflow", "test", "said"),
    [
        (orders(to="#sales"), LARGE, '"tell": the message went to #sales; expected #orders'),
        (orders(text="Order"), LARGE, '"tell": the message to #orders: it does not mention "A-17". It reads "Order"'),
        (orders(limit=900), LARGE, 'The run ended at "big", and nothing reached message #orders'),
        (orders(limit=1), SMALL, '"tell": the message to #orders was not asked for'),
        (orders(), LARGE | {"fail": [{"service": "message"}]}, '"tell" failed: message is unavailable'),
        (orders(), SMALL | {"outputs": {"ok": True}}, "ok is missing; expected true"),
        (orders(), SMALL | {"runs": ["tell"]}, '"tell" did not run'),
        (orders(), LARGE | {"skips": ["tell"]}, '"tell" ran, and should be skipped'),
        (orders(), LARGE | {"stops_at": "tell"}, '"tell" did not stop the run'),
        (orders(), LARGE | {"stops_at": "big", "fail": [{"service": "message"}]}, '"tell" failed'),
    ],
)  # fmt: skip
def test_a_failure_names_the_node_and_the_value(run, workflow, test, said):
    assert said in run(test, workflow=workflow, exit=1)


def test_a_test_can_expect_a_stop(run):
    test = LARGE | {"expect": [], "fail": [{"service": "message"}], "stops_at": "tell"}
    run(test, test | {"name": "why", "error": "unavailable"})
    run(test | {"error": "forbidden"}, exit=1)


def test_the_effects_that_are_shown_can_be_pasted_in(run):
    shown = run(LARGE | {"expect": []}, exit=1).partition("effects:\n      - ")[2].splitlines()[0]
    run(LARGE | {"expect": [json.loads(shown)]})


@pytest.mark.parametrize("nothing", [{}, {"outputs": {}}, {"runs": []}, {"expect": None}])
def test_a_test_that_expects_nothing_does_not_pass(run, nothing):
    assert "expects nothing" in run({"name": "small", "input": SMALL["input"], **nothing}, exit=3)


def test_inconclusive_is_neither_passed_nor_failed(run, unserved):
    for test in (LARGE, LARGE | {"expect": []}):
        printed = run(test, SMALL, exit=3)
        assert "passed: 1; failed: 0; inconclusive: 1" in printed and "Branches taken: 1 of 2" in printed
    run(LARGE, SMALL | {"expect": [TOLD]}, exit=1)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"expects": []}, 'unknown key "expects" in tests[1]. Did you mean "expect"?'),
        ({"expect": [{"service": "mesage"}]}, 'tests[1].expect[0]: there is no service "mesage". Did you mean'),
        ({"fail": [{"target": "#orders"}]}, 'the key "service" is missing in tests[1].fail[0]'),
        ({"skips": ["tel"]}, 'tests[1].skips: there is no node "tel". Did you mean "tell"?'),
        ({"stops_at": "tel"}, 'tests[1].stops_at: there is no node "tel"'),
        ({"trigger": "big"}, 'tests[1].trigger: there is no trigger "big"'),
        ({"data": {"nodes": {"tel": {}}}}, 'tests[1].data.nodes: there is no node "tel"'),
        ({"data": {"sheets": {}}}, 'tests[1].data: there is no service "sheets"'),
        ({"data": {"sheet": {"a": {"row": []}}}}, 'tests[1].data.sheet.a: there is no key "row"'),
        ({"data": {"sheet": {"a": [["x"]]}}}, 'the rows of "a" must be a list of objects'),
        ({"error": "no"}, "tests[1].error"),
        ({"today": "15/03/2027"}, "tests[1].today"),
        ({"name": "large"}, "tests[1].name"),
        ({"input": {"total": float("nan")}}, "what JSON can hold"),
    ],
)  # fmt: skip
def test_a_mistake_in_the_file_is_refused_before_any_test_runs(run, change, said):
    printed = run(LARGE, SMALL | change, exit=2)
    assert said in printed and "tests.yaml: " in printed and "passed" not in printed


def test_unusable_input(run, cli, files, tmp_path, monkeypatch):
    assert "there is no test" in run(exit=2)
    assert 'Did you mean "large"' in run(LARGE, options=["--only", "larg"], exit=2)
    assert "2 workflows" in run(LARGE, workflow=[orders(), orders()], exit=2)
    assert "overwrite" in run(LARGE, options=["--junit", tmp_path / "tests.yaml"], exit=2)
    monkeypatch.setenv("FLOWASSAY_ENGINES", str(tmp_path))
    assert "flowassay engine install n8n" in run(SMALL, workflow=n8n([step("a")], "go a"), exit=2)
    workflow, tests = files(LARGE)
    assert "add --draft" in cli("test", workflow, "--tests", tmp_path / "none.yaml", exit=2)
    workflow.write_text('{"nodes": [')
    assert "invalid-json" in cli("test", workflow, "--tests", tests, exit=2)


def test_junit_keeps_text_as_text_and_holds_no_key(run, tmp_path):
    name = '<b a="1">&amp; ]]> 请 \x1b[2J\x00\uffff'
    tests = SMALL, LARGE | {"name": name}, {"name": "idle", "input": SMALL["input"]}
    workflow, path = orders(text=f"</failure> https://a.example/?api_key={KEY}"), tmp_path / "new/junit.xml"
    assert "\x1b" not in run(*tests, workflow=workflow, options=["--junit", path], exit=1)
    suite = ElementTree.parse(path).find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["3", "1", "0", "1"]
    cases = suite.findall("testcase")
    assert [[each.tag for each in case] for case in cases] == [[], ["failure"], ["skipped"]]
    assert cases[1].get("name") == r'<b a="1">&amp; ]]> 请 \x1b[2J\x00\uffff'
    assert "</failure> https://a.example/" in cases[1][0].text and KEY not in path.read_text()


def test_the_call_for_pytest(files):
    workflow, tests = files(LARGE, SMALL, workflow=orders(to="#sales"))
    assert flowassay.list_tests(workflow, tests) == ["large", "small"]
    flowassay.run_tests(workflow, tests, only="small").assert_passed()
    results = flowassay.run_tests(str(workflow), {"tests": [LARGE, SMALL]})
    assert not results and results.verdicts[0].trace.effects[0].target == "#sales"
    with pytest.raises(AssertionError, match='FAILED: large\n    "tell": the message went to #sales'):
        results.assert_passed()


def test_an_inconclusive_test_is_no_assertion_error_and_no_pass(files, unserved):
    results = flowassay.run_tests(*files(LARGE))
    assert not results and not issubclass(flowassay.Inconclusive, AssertionError)
    with pytest.raises(flowassay.Inconclusive, match='"tell" cannot be run here'):
        results.assert_passed()


@pytest.fixture
def draft(cli, tmp_path):
    def write(workflow):
        (tmp_path / "flow.json").write_text(json.dumps(workflow))
        cli("test", tmp_path / "flow.json", "--tests", tmp_path / "draft.yaml", "--draft")
        assert flowassay.list_tests(tmp_path / "flow.json", tmp_path / "draft.yaml")
        return read_yaml(tmp_path / "draft.yaml")

    return write


def test_a_draft_runs_without_passing_and_is_never_overwritten(draft, cli, tmp_path):
    assert draft(orders())["tests"][0]["input"].items() >= {"id": "example", "total": 1}.items()
    command = "test", tmp_path / "flow.json", "--tests", tmp_path / "draft.yaml"
    cli(*command, exit=3)
    (tmp_path / "draft.yaml").write_text("mine")
    assert "draft.yaml" in cli(*command, "--draft", exit=2)
    assert (tmp_path / "draft.yaml").read_text() == "mine"


def hooked(pinned, **parameters):
    nodes = [
        step("hook", "webhook", 2, path="a"),
        step("Get token", "httpRequest", 4.2, url="https://a.example", **parameters),
        step("shape", "code", 2, jsCode="return [{n: $('hook').first().json.body.order.id.trim()}]"),
        step("tell", "slack", 2.3, {"credentials": {"slackApi": {"id": "7", "name": "Team"}}}),
    ]
    export = n8n(nodes, "hook shape tell")
    return export | {"pinData": pinned}


def test_a_draft_takes_pinned_data_and_leaves_the_logic_and_the_effects_to_run(draft):
    request = {"headers": {"host": "a", "x-tenant": "b"}, "query": {"page": "2"}, "body": {"id": "007"}}
    pinned = {name: [{"json": {"n": 1}}] for name in ("shape", "tell", "gone")}
    pinned |= {"hook": [{"json": request}], "Get token": [{"day": "2027-03-15", "total_tokens": 9}]}
    drafted = draft(hooked(pinned, body="={{ $json.headers['x-tenant'] }}"))
    assert drafted["fixtures"] == {"nodes": {"Get token": [{"day": "2027-03-15", "total_tokens": 9}]}}
    given = {"input": {"id": "007"}, "query": {"page": "2"}, "headers": {"x-tenant": "example"}}
    assert drafted["tests"] == [{"name": "hook", "trigger": "hook", **given}]


def test_real_exports_give_drafts_that_can_be_read_back(draft, outside, tmp_path):
    for path in sorted((outside / "n8n").glob("*.json"))[::3]:
        draft(json.loads(path.read_text()))
        (tmp_path / "draft.yaml").unlink()


def test_without_pinned_data_a_draft_has_the_fields_that_are_read(draft):
    assert draft(hooked({}))["tests"][0]["input"] == {"order": {"id": "example"}}


@pytest.mark.parametrize(
    "item",
    [
        {"headers": {"x-team": KEY}},
        {"query": {"key": KEY}},
        {"body": {"user": {"Password": KEY}, "again": f"it is {KEY}"}},
        {"body": {"accessToken": [KEY]}},
        {"body": {"pairs": [{"name": "X-Api-Key", "value": KEY}]}},
        {"body": {"note": f"curl -H 'Authorization: Bearer {KEY}'"}},
        {"body": {"note": json.dumps({"client_secret": KEY})}},
        {"body": {"link": f"postgres://app:{KEY}@db.example/a"}},
        {"body": {"link": f"https://a.example/?a=1&key={KEY}"}},
        {"body": {"link": f"https://hooks.slack.com/services/T0/B0/{KEY}"}},
        {"body": {"note": f"sk-{KEY}"}},
        {"body": {"note": KEY * 3}},
        {"body": {"note": f"-----BEGIN PRIVATE KEY-----\n{KEY}\n-----END PRIVATE KEY-----"}},
    ],
)
def test_a_draft_holds_no_credential(draft, item):
    assert KEY not in str(draft(hooked({"hook": [{"json": item}], "Get token": [{"json": item}]})))


def test_a_draft_hides_what_a_node_uses_as_a_credential(draft):
    header = {"parameters": [{"name": "Authorization", "value": f"Token {KEY}"}]}
    drafted = draft(hooked({"Get token": [{"json": {"echo": KEY, "n": 1}}]}, headerParameters=header))
    assert drafted["fixtures"]["nodes"]["Get token"] == [{"echo": "hidden-1", "n": 1}]


@pytest.mark.parametrize(
    ("fact", "right", "wrong"),
    [
        (250, "100-250", "Total -250"),
        (250, "101,250", "1,250"),
        (250, "250,300", "250,000"),
        ("A-17", "A-17 - B", "A-17-B"),
        ("x@a.example", "<x@a.example>", "jim.x@a.example"),
        (1250, "$1,250.00", "11,250"),
        ("A-17", "(a-17)", "A-170"),
        ("paid", "Paid.", "unpaid"),
        ("x@a.example", "x@a.example.", "x@a.example.org"),
    ],
)
def test_a_near_miss_is_no_mention(run, fact, right, wrong):
    test = LARGE | {"expect": [TOLD | {"mentions": [fact]}]}
    assert "passed: 1" in run(test, workflow=orders(text=right))
    assert "does not mention" in run(test, workflow=orders(text=wrong), exit=1)


def test_a_failure_that_no_call_meets_proves_nothing_and_an_absent_output_is_not_null(run):
    assert "was not tested" in run(SMALL | {"fail": [{"service": "http"}]}, exit=3)
    assert "the rejection of approval" in run(SMALL | {"rejects": [{}]}, exit=3)
    assert "any reply under ai" in run(SMALL | {"ai": [{"text": "Yes"}]}, exit=3)
    assert "a is missing" in run(SMALL | {"outputs": {"a": None}}, exit=1)


def test_only_the_host_of_a_url_is_caseless_and_an_empty_object_is_empty(run):
    nodes = [
        node("hook", "webhook", path="/orders", fields={"id": "string"}),
        node(
            "post",
            "http_write",
            method="POST",
            url="https://Shop.example/{{hook.id}}",
            body={"a": {"b": 1}},
        ),
    ]

    def posts(target, values, exit):
        test = LARGE | {"expect": [{"service": "http", "target": target, "values": values}]}
        return run(test, workflow=flow(nodes, "hook post"), exit=exit)

    assert "passed: 1" in posts("https://shop.example/A-17", {"a": {"b": 1}}, 0)
    assert "expected https://shop.example/a-17" in posts("https://shop.example/a-17", {}, 1)
    assert "expected {}" in posts("https://shop.example/A-17", {"a": {}}, 1)


def test_each_reply_with_a_when_must_be_taken_and_a_failure_may_name_its_node(run):
    nodes = [
        node("hook", "webhook", path="/orders", fields={"id": "string"}),
        node("ask", "llm", prompt="Describe {{hook.id}}"),
        node("tell", "message", to="#orders", text="{{ask.text}}"),
    ]
    workflow, reply = flow(nodes, "hook ask tell"), {"when": "A-17", "text": "A lamp"}
    test = LARGE | {"ai": [reply], "expect": [TOLD | {"mentions": ["lamp"], "ai_from": ["A-17"]}]}
    run(test, workflow=workflow)
    printed = run(test | {"ai": [reply, {"when": "sofa", "text": "x"}]}, workflow=workflow, exit=3)
    assert 'No prompt contained "sofa"' in printed and 'asked by "ask"' in printed
    run(SMALL | {"fail": [{"service": "llm", "target": "ask"}], "stops_at": "ask"}, workflow=workflow)
