"""Slips in a Dify export's code and texts, each beside what looks alike and is sound."""

import pytest

from exports import block, condition, dify, end, found, if_else, llm, start
from flowassay.inputs.yamlfiles import yaml_text
from flowassay.platforms.linter import FileCheck, NoWorkflow, check_files
from flowassay.work import parallel
from test_dify import code, fetching, line

INPUTS, OUTPUTS = "script-inputs", "script-outputs"


def verdict(export):
    return {(severity, rule) for severity, rule, _ in found(export)}


def error(rule):
    return {("error", rule)}


def warning(rule):
    return {("warning", rule)}


def javascript(text):
    export = code(text, q="start.name")
    export["workflow"]["graph"]["nodes"][1]["data"]["code_language"] = "javascript"
    return export


def main(body, parameters="{q}"):
    return f"function main({parameters}) {{ {body} }}"


JAVASCRIPT = {
    main("return {out: q.trim()}"): set(),
    main("const out = q; return {out}"): set(),
    main("return {'out': a}", "{q: a, more = 1, ...rest}"): set(),
    main("return {out: all.q.trim()}", "all, context"): set(),
    main("return {out: q.q.trim()}", "q"): set(),
    main("const {q: text} = q; return {out: text}", "q"): set(),
    main("all.n = 'x'; return {out: all.n.trim()}", "all = {}"): set(),
    main("return {out: 'x'}", ""): set(),
    main("return {...JSON.parse(q)}"): set(),
    main("return {[q]: 1}"): set(),
    main("return {out: q, spare: undefined}"): set(),
    main("const f = () => { return {a: 1} }; return {out: q}"): set(),
    main("const r = {}; r.out = q; return r"): set(),
    main("const r = {}; [1].forEach(() => { r['out'] = q }); return r"): set(),
    main("const r = {}; Object.assign(r, {out: q}); return r"): set(),
    main("const r = {out: q, t: 1}; delete r.t; return r"): set(),
    main("const r = {}; r[q] = 1; return r"): set(),
    "const main = wrap(() => 1); function wrap() {}": set(),
    "const {main} = require('x')": set(),
    main("return {res: q}"): error(OUTPUTS),
    main("return {out: q, more: 1}"): error(OUTPUTS),
    main("return {out: 1}"): error(OUTPUTS),
    main("return JSON.stringify({out: q})"): error(OUTPUTS),
    main("q.trim()"): error(OUTPUTS),
    main("const r = {}; r.res = q; return r"): error(OUTPUTS),
    main("const r = {out: q}; r.more = q; return r"): error(OUTPUTS),
    "const main = ({q}) => ({res: q})": error(OUTPUTS),
    "async " + main("return {out: q}"): error(OUTPUTS),
    "const main = async ({q}) => ({out: q})": error(OUTPUTS),
    main("if (!q) return {}; return {out: q}"): warning(OUTPUTS),
    main("const r = {out: q}; if (!q) r.why = 'x'; return r"): warning(OUTPUTS),
    main("return {out: arg1.trim()}", "{arg1}"): error(INPUTS),
    main("return {out: all.text.trim()}", "all"): error(INPUTS),
    main("return {out: q.trim()}", "q"): error(INPUTS),
    main("return {out: b.trim()}", "a, b"): error(INPUTS),
    "function start() {} // function main": error(INPUTS),
    main("return {out: arg1?.trim() ?? ''}", "{arg1}"): warning(INPUTS),
    main("a = a || ''; return {out: a.trim()}", "{a}"): warning(INPUTS),
    main("try { a.trim() } catch (e) {} return {out: q}", "{q, a}"): warning(INPUTS),
    main("for (const x of q) a.trim(); return {out: q}", "{q, a}"): warning(INPUTS),
    main("fill(all); return {out: all.a.trim()}", "all"): warning(INPUTS),
    main("const {a} = all; return {out: a + ''}", "all"): warning(INPUTS),
    main("return {out: q.trim(}"): error("script-syntax"),
}


@pytest.mark.parametrize(("text", "expected"), JAVASCRIPT.items())
def test_javascript(text, expected):
    assert verdict(javascript(text)) == expected


@pytest.mark.parametrize(
    "body",
    ["return " + "(" * 9000 + "{}" + ")" * 9000, "let r = {};" + "return r;" * 9000],
    ids=["deep", "long"],
)
def test_extreme_javascript_is_no_crash(body):
    assert {rule for _, rule in verdict(javascript(main(body)))} <= {OUTPUTS}


@pytest.mark.parametrize(
    ("body", "expected"),
    {
        "r = {}|r['out'] = q": set(),
        "r = {'out': None}|if q: r['out'] = q": set(),
        "r = {}|r.update(out=q)": set(),
        "r = {}|r[q] = q": set(),
        "r = {}|s = r|s['out'] = q": set(),
        "r = s = {}|s['out'] = q": set(),
        "r = {}|def fill(): r['out'] = q|fill()": set(),
        "r = {}|r['out'], _ = q, 1": set(),
        "r = {'out': q, 't': 1}|del r['t']": set(),
        "r = {'t': 1}|r = json.loads(q)": set(),
        "r = {}|r['res'] = q": error(OUTPUTS),
        "r: dict = dict(res=q)": error(OUTPUTS),
        "r = {'out': q}|r['more'] = r['out']": error(OUTPUTS),
        "r = {}|r['out'] = len(q)": error(OUTPUTS),
        "r = {'out': q}|if not q: r['why'] = 'x'": warning(OUTPUTS),
        "r = {'out': q}|if q: return r|r['why'] = 'x'": warning(OUTPUTS),
    }.items(),
)
def test_a_dict_that_python_fills_key_by_key(body, expected):
    text = "\n    ".join(["def main(q):", *body.split("|"), "return r"])
    assert verdict(code(text, q="start.name")) == expected


@pytest.mark.parametrize(
    ("prompt", "expected"),
    {
        "{{start.name}}": error("malformed-reference"),
        "{{ start.name }}": error("malformed-reference"),
        "{{#start.name}}": error("malformed-reference"),
        "{#start.name#}": error("malformed-reference"),
        "{{sys.user_id}}": error("malformed-reference"),
        "{{name}}": warning("malformed-reference"),
        "{{#start.name#}} {{start.name}}": warning("malformed-reference"),
        "Greet {{#start.name#}}, and write {{name}} for the name": set(),
        "Write {{user.name}} and {{start.date}}": set(),
    }.items(),
)
def test_a_reference_without_its_marks(prompt, expected):
    assert verdict(line(llm("ask", prompt), result="ask.text")) == expected


@pytest.mark.parametrize(
    ("prompt", "expected"),
    {"Hi": warning("unused-context"), "{{#context#}}": set(), "{{#start.name#}}": set()}.items(),
)
def test_a_context_must_be_used(prompt, expected):
    context = {"enabled": True, "variable_selector": ["start", "name"]}
    assert verdict(line(llm("ask", prompt, context=context), result="ask.text")) == expected


@pytest.mark.parametrize(
    ("operator", "value", "matches"),
    [
        ("is", "English", True),
        ("is", "english", False),
        ("is not", "Eng", False),
        ("start with", "Eng", True),
    ],
)
def test_a_select_is_compared_with_its_options(operator, value, matches):
    first = start(language="select")
    first["data"]["variables"][0]["options"] = ["English", "French"]
    pick = if_else("pick", condition("start.language", operator, value))
    nodes = [first, pick, end("start.language"), end("start.language", "other")]
    export = dify(nodes, "start pick:true end", "pick:false other")
    assert verdict(export) == (set() if matches else warning("constant-condition"))


@pytest.mark.parametrize(
    ("text", "severities"),
    {
        '{"q": "{{#start.name#}}", "n": {{#start.count#}}}': [],
        "{{#start.name#}}": [],
        '{"q": "a" "n": 1}': ["warning"],
        "q={{#start.name#}}": ["warning"],
        "q=1&n=2": ["error"],
        "": ["error"],
    }.items(),
)
def test_a_json_body(text, severities):
    for data in (text, [{"type": "text", "value": text}]):
        export = fetching("https://shop.example", method="post", body={"type": "json", "data": data})
        assert [severity for severity, rule in verdict(export) if rule == "parameter-type"] == severities


@pytest.mark.parametrize(("ids", "expected"), [([], warning("missing-parameter")), (["a"], set())])
def test_a_retrieval_needs_a_knowledge_base(ids, expected):
    settings = {"query_variable_selector": ["start", "name"], "retrieval_mode": "multiple"}
    assert (
        verdict(line(block("find", "knowledge-retrieval", dataset_ids=ids, **settings), result="find.result"))
        == expected
    )


def test_files_get_the_same_findings_on_all_cores(tmp_path, monkeypatch):
    texts = [yaml_text(javascript(main("return {res: q}"))), "a: 1", yaml_text(line())]
    paths = [tmp_path / f"{number}.yml" for number in range(45)]
    for number, path in enumerate(paths):
        path.write_text(texts[number % 3])
    alone = list(check_files(paths, None))
    monkeypatch.setattr(parallel, "TIMED_SECONDS", 0)
    monkeypatch.setattr(parallel, "PAYS_FROM_SECONDS", 0)
    spread = list(check_files(paths, None))
    assert [type(each) for each in spread] == [FileCheck, NoWorkflow, FileCheck] * 15
    assert list(map(str, spread)) == list(map(str, alone))
