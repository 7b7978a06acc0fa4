"""`flowassay test` on Dify apps: what fails, what passes, and what made-up data leaves open."""

import copy
import json

import pytest
import yaml
from dify_building import (
    answer,
    assign,
    chain,
    classifier,
    extractor,
    inputs,
    iteration,
    judge,
    request,
    script,
    tool,
)

import flowassay
from exports import block, bound, condition, dify, end, if_else, llm, start, template
from flowassay.cli import main
from flowassay.errors import InputError

TEXT, ASK = start(q="paragraph"), llm("ask", "Reply to {{#start.q#}}")
HI = {"input": {"q": "hi"}}


def routing(check, yes, no, *before):
    join = block(
        "join", "variable-aggregator", output_type="string", variables=[["yes", yes[1]], ["no", no[1]]]
    )
    nodes = [TEXT, *before, check, yes[0], no[0], join, end("join.output")]
    opening = " ".join(["start", *(each["id"] for each in before)])
    return dify(nodes, f"{opening} check:true yes join end", "check:false no join")


def swapped(app):
    app = copy.deepcopy(app)
    for edge in app["workflow"]["graph"]["edges"]:
        edge["sourceHandle"] = {"true": "false", "false": "true"}.get(
            edge["sourceHandle"], edge["sourceHandle"]
        )
    return app


IS_HI = if_else("check", condition("start.q", "is", "hi"))
TEMPLATES = (template("yes", "Welcome"), "output"), (template("no", "Sorry"), "output")
MODELS = (llm("yes", "Greet"), "text"), (llm("no", "Refuse"), "text")


@pytest.mark.parametrize(
    "ways, test",
    [
        (TEMPLATES, {"outputs": {"out": "Welcome"}}),
        (TEMPLATES, {"runs": ["Yes"]}),
        (TEMPLATES, {"skips": ["no"]}),
        (MODELS, {"ai": [{"when": "Greet", "text": "Welcome"}], "outputs": {"out": "Welcome"}}),
        (
            MODELS,
            {"ai": [{"when": "Greet", "text": "Welcome, Bo"}], "outputs": {"out": {"mentions": ["Bo"]}}},
        ),
        (MODELS, {"outputs": {"out": {"ai_from": ["Greet"]}}}),
    ],
)
def test_swapped_branches_fail_and_name_the_node(tmp_path, ways, test):
    app = routing(IS_HI, *ways)
    assert judge(tmp_path, app, **HI, **test)
    verdict = judge(tmp_path, swapped(app), **HI, **test)
    assert verdict.status == "failed" and '"Check" took its branch true' in verdict.reasons[0]


@pytest.mark.parametrize("source", ["start.q", "ask.text"])
@pytest.mark.parametrize(
    "language, code",
    [("python3", "return {'KEY': t}"), ("javascript", "function main({t}) { return {KEY: t} }")],
)
def test_a_renamed_key_fails_and_names_the_node_whatever_it_is_given(tmp_path, source, language, code):
    def verdict(key):
        node = script(code.replace("KEY", key), language=language, t=source)
        return judge(tmp_path, chain(TEXT, ASK, node, end("code.out")), **HI, runs=["End"])

    assert verdict("out")
    assert (
        verdict("result")
        .reasons[0]
        .startswith('"Code" failed: Output out is missing. The script returned result')
    )


PARSE = script("return {'out': json.loads(t)['a']}", t="ask.text")
ON_REPLY = routing(if_else("check", condition("ask.text", "contains", "yes")), *TEMPLATES, ASK)
RESCUED = dify(
    [
        TEXT,
        ASK,
        script("return {'out': json.loads(t)}", t="ask.text"),
        end("code.out"),
        end("start.q", "sorry"),
    ],
    "start ask code end",
    "code:fail-branch sorry",
)
RESCUED["workflow"]["graph"]["nodes"][2]["data"]["error_strategy"] = "fail-branch"
SORTED = dify(
    [TEXT, classifier("start.q", "a", "b"), end("start.q"), end("start.q", "other")],
    "start sort:1 end",
    "sort:2 other",
)
PICKED = chain(
    TEXT,
    extractor("start.q", a="number", b="number"),
    block("end", "end", outputs=bound(a="pick.a", b="pick.b")),
)
POSTED = chain(
    TEXT,
    ASK,
    request("https://a.example/", "post", '{"id": "{{#start.q#}}", "text": "{{#ask.text#}}"}'),
    end("start.q"),
)
SEARCHED = chain(TEXT, tool(query="{{#start.q#}}"), end("search.text"))
KEPT = chain(
    start(), llm("ask", "Hi"), assign("conversation.note", "ask.text"), answer("Noted"), mode="advanced-chat",
    conversation_variables=[{"name": "note", "value_type": "string", "value": ""}],
)  # fmt: skip
LISTED = dify(
    [
        TEXT,
        script("return {'out': ['a', 'b']}", "array[string]"),
        *iteration("code.out", "ask.text"),
        llm("ask", "{{#each.item#}}") | {"parentId": "each"},
        script("return {'out': {'a': 'x'}[k]}", id="look", parent="each", k="each.item"),
        end("each.output"),
    ],
    "start code each end",
    "first ask look",
)


def looping(rounds, *body):
    """A loop that asks a model until it says that it is done."""
    counter = {"label": "n", "var_type": "number", "value_type": "constant", "value": 0}
    settings = {"break_conditions": [condition("ask.text", "is", "done")], "logical_operator": "and"}
    add = {"variable_selector": ["again", "n"], "operation": "+=", "input_type": "constant", "value": 1}
    nodes = [
        block(
            "again", "loop", start_node_id="first", loop_count=rounds, loop_variables=[counter], **settings
        ),
        block("first", "loop-start", "again"),
        ASK | {"parentId": "again"},
        block("keep", "assigner", "again", items=[add]),
        *body,
    ]
    return dify([TEXT, *nodes, end("again.n")], "start again end", " ".join(each["id"] for each in nodes[1:]))


SECOND_FAILS = script("return {'out': 1 / (2 - n)}", "number", parent="again", n="again.n")
COPES = script("import importlib\nimportlib.import_module('pandas')")
COPES["data"] |= {
    "error_strategy": "default-value",
    "default_value": [{"key": "out", "type": "string", "value": "x"}],
}


def posted(**values):
    return {"expect": [{"service": "http", "target": "https://a.example/", "values": values}]}


@pytest.mark.parametrize(
    "app, test, status",
    [
        (chain(TEXT, ASK, end("ask.text")), {"outputs": {"out": "Hello"}}, "inconclusive"),
        (chain(TEXT, ASK, end("ask.text")), {"outputs": {"out": {"mentions": ["hi"]}}}, "inconclusive"),
        (chain(TEXT, ASK, end("ask.text")), {"outputs": {"out": {"ai_from": ["hi"]}}}, "passed"),
        (chain(TEXT, ASK, end("ask.text")), {"outputs": {"out": {"ai_from": ["bye"]}}}, "failed"),
        (chain(TEXT, ASK, end("ask.text")), {"outputs": {"out": "Hello", "other": 1}}, "failed"),
        (
            chain(TEXT, ASK, template("t", "Bo: {{ a }}", a="ask.text"), end("t.output")),
            {"outputs": {"out": {"mentions": ["Bo"]}}},
            "passed",
        ),
        (
            chain(TEXT, ASK, template("t", "{{ a | length }}", a="ask.text"), end("t.output")),
            {"outputs": {"out": "11"}},
            "inconclusive",
        ),
        (chain(TEXT, ASK, PARSE, end("code.out")), {"runs": ["End"]}, "inconclusive"),
        (chain(TEXT, ASK, PARSE, end("code.out")), {"stops_at": "Code"}, "inconclusive"),
        (chain(TEXT, ASK, PARSE, end("code.out")), {"ai": [{"text": "no JSON"}], "runs": ["End"]}, "failed"),
        (
            chain(TEXT, ASK, PARSE, end("code.out")),
            {"ai": [{"text": '{"a": "x"}'}], "outputs": {"out": "x"}},
            "passed",
        ),
        (
            chain(TEXT, ASK, script("function main( {", language="javascript", t="ask.text")),
            {"runs": ["Code"]},
            "failed",
        ),
        (
            chain(TEXT, ASK, llm("next", "{{#ask.text#}} {{#ask.nothing#}}")),
            {"runs": ["Next"]},
            "inconclusive",
        ),
        (chain(TEXT, ASK, llm("next", "{{#ask.text#}} {{#start.nothing#}}")), {"runs": ["Next"]}, "failed"),
        (ON_REPLY, {"outputs": {"out": "Sorry"}}, "inconclusive"),
        (ON_REPLY, {"outputs": {"out": "Welcome"}}, "inconclusive"),
        (ON_REPLY, {"skips": ["Yes"]}, "inconclusive"),
        (ON_REPLY, {"runs": ["Yes"]}, "inconclusive"),
        (ON_REPLY, {"runs": ["End"]}, "passed"),
        (ON_REPLY, {"ai": [{"text": "yes"}], "outputs": {"out": "Welcome"}}, "passed"),
        (RESCUED, {"runs": ["Sorry"]}, "inconclusive"),
        (RESCUED, {"ai": [{"text": "oops"}], "runs": ["Sorry"]}, "passed"),
        (SORTED, {"runs": ["End"]}, "inconclusive"),
        (SORTED, {"ai": [{"choice": "b"}], "runs": ["End"]}, "failed"),
        (PICKED, {"ai": [{"fields": {"a": 3}}], "outputs": {"a": 3}}, "passed"),
        (PICKED, {"ai": [{"fields": {"a": 3}}], "outputs": {"b": 1}}, "inconclusive"),
        (POSTED, posted(id="hi", text={"ai_from": ["hi"]}), "passed"),
        (POSTED, posted(id="bye"), "failed"),
        (POSTED, posted(text="Hello"), "inconclusive"),
        (POSTED, {"expect": []}, "failed"),
        (POSTED, {"outputs": {"out": "hi"}}, "inconclusive"),
        (POSTED, {"outputs": {"out": "hi"}, "data": {"http": {"https://a.example/": {}}}}, "passed"),
        (SEARCHED, {"outputs": {"out": {"mentions": ["Search"]}}}, "inconclusive"),
        (
            SEARCHED,
            {"expect": [{"service": "tool", "target": "Search", "values": {"query": "hi"}}]},
            "passed",
        ),
        (
            SEARCHED,
            {"expect": [{"service": "tool", "target": "Search", "values": {"query": "bye"}}]},
            "failed",
        ),
        (SEARCHED, {"fail": [{"service": "tool"}], "stops_at": "Search"}, "passed"),
        (
            chain(TEXT, request("https://a.example/"), end("web.status_code")),
            {"outputs": {"out": 200}},
            "inconclusive",
        ),
        (KEPT, {"input": {}, "query": "a", "outputs": {"answer": "Noted"}}, "passed"),
        (KEPT, {"input": {}, "query": "a", "outputs": {"conversation": {"note": "x"}}}, "inconclusive"),
        (
            KEPT,
            {"input": {"query": "a"}, "ai": [{"text": "x"}], "outputs": {"conversation": {"note": "x"}}},
            "passed",
        ),
        (
            chain(start(), answer("{{#sys.query#}}"), mode="advanced-chat"),
            {"input": {}, "outputs": {"answer": ""}},
            "inconclusive",
        ),
        (looping(3), {"outputs": {"out": 3}}, "inconclusive"),
        (looping(3), {"ai": [{"text": "done"}], "outputs": {"out": 1}}, "passed"),
        (looping(3, SECOND_FAILS), {"runs": ["End"]}, "inconclusive"),
        (looping(3, SECOND_FAILS), {"ai": [{"text": "more"}], "runs": ["End"]}, "failed"),
        (looping(400), {"runs": ["End"]}, "inconclusive"),
        (chain(TEXT, COPES, end("code.out")), {"outputs": {"out": "x"}}, "inconclusive"),
        (LISTED, {"runs": ["End"]}, "failed"),
    ],
)
def test_made_up_data_decides_nothing(tmp_path, app, test, status):
    verdict = judge(tmp_path, app, **HI | test)
    assert verdict.status == status, verdict.text(verbose=True)


@pytest.mark.parametrize(
    "language, code, lack",
    [
        (
            "python3",
            "try:\n    import pandas\nexcept ImportError:\n    return {'out': 'x'}",
            "the package pandas",
        ),
        ("python3", "import threading\nthreading.Thread().start()", "a thread"),
        (
            "javascript",
            "function main() { try { require('a') } catch { return {out: 'x'} } }",
            "Node's require",
        ),
        ("javascript", "const main = () => ({out: (1000).toLocaleString()})", "Node's toLocaleString"),
    ],
)
def test_what_a_script_lacks_is_inconclusive_even_if_it_copes(tmp_path, language, code, lack):
    verdict = judge(
        tmp_path, chain(TEXT, script(code, language=language), end("code.out")), outputs={"out": "x"}
    )
    assert verdict.status == "inconclusive" and lack in verdict.reasons[0]


def test_files_are_named_from_the_test_file(tmp_path):
    from matplotlib.figure import Figure

    figure = Figure()
    figure.text(0.1, 0.5, "Total 40")
    figure.savefig(tmp_path / "bill.pdf")
    (tmp_path / "note.md").write_text("Größe 7")
    (tmp_path / "talk.pptx").write_text("<p>Hi</p>")
    read = block("read", "document-extractor", variable_selector=["start", "doc"])
    app = chain(inputs({"variable": "doc", "type": "file"}), read, end("read.text"))

    def status(file, fact):
        return judge(tmp_path, app, input={"doc": file}, outputs={"out": {"mentions": [fact]}}).status

    assert [status("bill.pdf", 40), status("note.md", "Größe"), status("bill.pdf", 41)] == [
        "passed",
        "passed",
        "failed",
    ]
    assert (
        status({"file": "bill.pdf", "text": None}, "made-up") == status("talk.pptx", "Hi") == "inconclusive"
    )
    assert status({"file": "photo.png", "text": None}, 40) == "failed"
    with pytest.raises(InputError, match=r"absent\.pdf"):
        status("absent.pdf", 40)


@pytest.mark.parametrize(
    "test, message",
    [
        ({"input": {"qq": "a"}}, 'no variable "qq"'),
        ({"query": "a"}, "only a chatflow"),
        ({"data": {"tool": {"Serch": "a"}}}, "Search"),
        ({"data": {"env": {"KEY": "a"}}}, 'no variable "KEY"'),
        ({"data": {"database": {"orders": []}}}, 'no service "database"'),
        ({"data": {"nodes": {"End": {}}}}, "always runs"),
    ],
)
def test_a_name_that_fits_nothing_is_refused(tmp_path, test, message):
    with pytest.raises(InputError, match=message):
        judge(tmp_path, SEARCHED, **test)


def test_a_guessed_branch_is_not_covered(tmp_path):
    judge(tmp_path, ON_REPLY, **HI, runs=["End"])
    assert len(flowassay.run_tests(tmp_path / "app.json", tmp_path / "tests.json").coverage.not_taken) == 2
    judge(tmp_path, SORTED, **HI, ai=[{"choice": "a"}], runs=["End"])
    summary = flowassay.run_tests(tmp_path / "app.json", tmp_path / "tests.json").summary()
    assert 'No test took the branch "b" of "Sort", to "Other".' in summary


@pytest.mark.parametrize("secret", ["correcthorse", 'a "quoted" wörd/+', "long" + "qwertyuiop" * 90])
def test_no_secret_reaches_junit_or_a_draft(tmp_path, secret, capsys):
    variable = {"variable": "q", "type": "paragraph", "default": secret}
    app = chain(
        inputs(variable),
        request("https://a.example/" + "x" * 50 + "/{{#env.S#}}", "post"),
        template("t", "x" * 65 + "{{ s }}", s="env.S"),
        end("t.output"),
        environment_variables=[{"name": "S", "value_type": "secret", "value": secret}],
    )
    assert judge(tmp_path, app, expect=[], outputs={"out": "other"}).status == "failed"
    command = ["test", str(tmp_path / "app.json"), "--tests"]
    assert main([*command, str(tmp_path / "tests.json"), "--junit", str(tmp_path / "junit.xml")]) == 1
    assert main([*command, str(tmp_path / "draft.yaml"), "--draft"]) == 0
    files = [(tmp_path / name).read_text() for name in ("junit.xml", "draft.yaml")]
    for text in (*files, capsys.readouterr().out):
        assert not any(piece in text for piece in ("correct", "quoted", "qwerty")), text


def test_a_secret_that_the_export_leaves_out_is_made_up(tmp_path):
    signed = {"type": "api-key", "config": {"type": "bearer", "api_key": "{{#env.S#}}"}}
    secret = [{"name": "S", "value_type": "secret", "value": ""}]
    app = chain(
        TEXT,
        request("https://a.example/", authorization=signed),
        end("web.body"),
        environment_variables=secret,
    )
    assert judge(tmp_path, app, {"http": {"https://a.example/": "ok"}}, outputs={"out": "ok"})
    app = chain(TEXT, end("env.S"), environment_variables=secret)
    assert judge(tmp_path, app, outputs={"out": "a"}).status == "inconclusive"
    assert judge(tmp_path, app, {"env": {"S": "a"}}, outputs={"out": "a"})


def test_peoples_exports_run_from_their_drafts(outside, tmp_path):
    verdicts = {}
    for export in sorted((outside / "dify").glob("*.yml")):
        assert main(["test", str(export), "--tests", str(tmp_path / export.name), "--draft"]) == 0
        (verdicts[export.stem],) = flowassay.run_tests(export, tmp_path / export.name).verdicts
    failed = {name: each.reasons[0] for name, each in verdicts.items() if each.status == "failed"}
    assert list(failed) == ["aws-finetuning-dataflow"] and "SyntaxError" in failed["aws-finetuning-dataflow"]
    assert all(each.trace.ran for each in verdicts.values())
    assert sum(not each.trace.stops and not each.trace.unserved for each in verdicts.values()) >= 15


def test_swapping_the_branches_of_a_real_export_fails(outside, tmp_path):
    app = json.loads(json.dumps(yaml.safe_load((outside / "dify" / "ab-condition.yml").read_text())))
    check = next(
        each["data"] for each in app["workflow"]["graph"]["nodes"] if each["data"]["type"] == "if-else"
    )
    given = {"gender": "x", "birth_year": 1990, "birth_month": 1, "birth_day": 2}
    test = {"input": given, "ai": [{"text": "Ada"}], "outputs": {"text_1": "Ada"}}
    assert judge(tmp_path, app, **test)
    verdict = judge(tmp_path, swapped(app), **test)
    assert verdict.status == "failed" and check["title"] in verdict.reasons[0]


def test_renaming_a_key_in_a_real_export_fails(outside, tmp_path):
    app = yaml.safe_load((outside / "dify" / "sv-book-translation.yml").read_text())
    node = next(each["data"] for each in app["workflow"]["graph"]["nodes"] if each["data"]["type"] == "code")
    test = {
        "input": {"input_text": "Hello"},
        "ai": [{"text": "你好"}],
        "outputs": {"final": {"mentions": ["你好"]}},
    }
    assert judge(tmp_path, app, **test)
    (key,) = node["outputs"]
    node["code"] = node["code"].replace(f'"{key}"', '"other"')
    assert (
        judge(tmp_path, app, **test)
        .reasons[0]
        .startswith(f'"{node["title"]}" failed: Output {key} is missing')
    )


@pytest.mark.parametrize(
    ("high", "low", "verdict"), [("manager", "auto", "passed"), ("auto", "manager", "failed")]
)
def test_a_script_that_hands_made_up_text_on_is_judged_on_its_other_outputs(tmp_path, high, low, verdict):
    source = f"def main(a, s):\n    return {{'route': {high!r} if a > 500 else {low!r}, 'summary': s}}"
    declared = {name: {"type": "string"} for name in ("route", "summary")}
    variables = bound(a="start.amount", s="ask.text")
    merge = block(
        "merge", "code", code=source, code_language="python3", variables=variables, outputs=declared
    )
    last = block("end", "end", outputs=bound(route="merge.route", summary="merge.summary"))
    app = chain(start(q="paragraph", amount="number"), ASK, merge, last)
    expected = {"route": "manager", "summary": {"ai_from": ["hi"]}}
    assert judge(tmp_path, app, input={"q": "hi", "amount": 501}, outputs=expected).status == verdict


def test_a_passage_without_content_is_refused(tmp_path):
    search = block("find", "knowledge-retrieval", dataset_ids=["d"], query_variable_selector=["start", "q"])
    with pytest.raises(InputError, match="has no content"):
        judge(
            tmp_path, chain(TEXT, search, end("find.result")), {"knowledge": {"Find": [{"text": "x"}]}}, **HI
        )
