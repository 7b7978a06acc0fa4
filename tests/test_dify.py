import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flowassay
from exports import (
    CHECKERS,
    MODEL,
    block,
    bound,
    condition,
    dify,
    end,
    errors,
    found,
    if_else,
    llm,
    start,
    template,
)
from flowassay.platforms.drawing import drawings
from flowassay.platforms.rules import RULES
from test_static_checks import damaged
from workflows import assess, case

START = start(count="number", name="text-input", scans="file-list", photo="file")
BIG = if_else("big", condition("start.count", ">", "5"))
ENDS = end("start.name"), end("start.count", "other")
BULK = template("bulk", "many")


def line(*nodes, result="start.name", **keys):
    path = " ".join(["start", *(each["id"] for each in nodes), "end"])
    return dify([START, *nodes, end(result)], path, **keys)


def after_a_branch(reader, result):
    return dify([START, BIG, BULK, reader, end(result)], "start big:true bulk reader end", "big:false reader")


def code(text, outputs=None, **selectors):
    declared = {name: {"type": kind} for name, kind in (outputs or {"out": "string"}).items()}
    node = block(
        "work", "code", code=text, code_language="python3", variables=bound(**selectors), outputs=declared
    )
    return line(node, result=f"work.{next(iter(declared))}")


def iterating(inner, result="each.output", source="scans", paths=()):
    each = block(
        "each",
        "iteration",
        iterator_selector=["start", source],
        output_selector=["inner", "text"],
        start_node_id="first",
    )
    nodes = [
        START,
        each,
        block("first", "iteration-start", "each"),
        inner | {"parentId": "each"},
        end(result),
    ]
    return dify(nodes, "start each end", "first inner", *paths)


def assigning(target, operation, value):
    item = {
        "variable_selector": target.split("."),
        "operation": operation,
        "input_type": "variable",
        "value": value.split("."),
    }
    notes = [{"name": "notes", "value_type": "array[string]"}]
    return line(block("keep", "assigner", version="2", items=[item]), conversation_variables=notes)


def fetching(url, **data):
    usual = {"method": "get", "authorization": {"type": "no-auth"}, "headers": "", "params": ""}
    return line(block("get", "http-request", url=url, **usual | data))


def picking(**steps):
    steps = {"filter_by": {}, "order_by": {}, "limit": {}} | {
        name: {"enabled": True, **each} for name, each in steps.items()
    }
    return line(block("pick", "list-operator", variable=["start", "scans"], **steps), result="pick.result")


def deciding(*conditions):
    return dify([START, if_else("big", *conditions), *ENDS], "start big:true end", "big:false other")


EXTRACT = block("inner", "document-extractor", variable_selector=["each", "item"])
JOIN = block(
    "reader", "variable-aggregator", output_type="string", variables=[["bulk", "output"], ["start", "name"]]
)
LOOP = block(
    "again",
    "loop",
    start_node_id="first",
    loop_count=3,
    logical_operator="and",
    break_conditions=[condition("inner.text", "contains", "done")],
    loop_variables=[
        {"label": "draft", "var_type": "string", "value_type": "variable", "value": ["start", "name"]}
    ],
)
RETRY = {"max_retries": "3", "retry_enabled": "true"}
RISKY = llm("ask", "{{#start.name#}}", error_strategy="fail-branch")

SOUND = {
    "a note": dify(
        [START, end("start.name"), {"id": "n", "type": "custom-note", "data": {"type": ""}}], "start end"
    ),
    "an iteration": iterating(EXTRACT),
    "joined branches": after_a_branch(JOIN, "reader.output"),
    "a loop": dify(
        [
            START,
            LOOP,
            block("first", "loop-start", "again"),
            llm("inner", "{{#again.draft#}}", parent="again"),
            end("again.draft"),
        ],
        "start again end",
        "first inner",
    ),
    "a handled failure": dify(
        [START, RISKY, end("ask.text"), end("ask.error_message", "sorry")],
        "start ask end",
        "ask:fail-branch sorry",
    ),
    "a file's attribute": deciding(condition("start.photo.size", "≥", "1000")),
    "a chat": dify(
        [start(), block("say", "answer", answer="{{#sys.query#}} {{#env.GREETING#}}")],
        "start say",
        mode="advanced-chat",
        environment_variables=[{"name": "GREETING", "value_type": "secret"}],
    ),
    "stale conditions beside cases": dify(
        [
            START,
            {"id": "big", "data": BIG["data"] | {"conditions": [condition("gone.x", "≥")]}},
            *ENDS,
        ],
        "start big:true end",
        "big:false other",
    ),
    "an appended note": assigning("conversation.notes", "append", "start.name"),
    "code with helpers": code(
        "import re\nLIMIT = 3\ndef cut(t):\n    return [t[:n] for n in range(LIMIT)]\n"
        "def main(name, sep=' '):\n    if not name:\n        return {'out': None}\n"
        "    return {'out': sep.join(cut(re.escape(json.dumps(name))))}",
        name="start.name",
    ),
    "code that tests a type first": code(
        "def main(x):\n    if isinstance(x, list):\n        x = str(x)\n    return {'out': x.strip()}",
        x="start.scans",
    ),
    "a name that is asked for first": code(
        "def main():\n    return {'out': topic if 'topic' in globals() else ''}\n"
        "try:\n    unicode\nexcept NameError:\n    pass"
    ),
    "a package that may be absent": code(
        "try:\n    import ujson\nexcept ImportError:\n    ujson = None\ndef main():\n    return {'out': 'x'}"
    ),
    "what describes a file": code(
        "def main(scans):\n    return {'out': ', '.join([each['filename'] for each in scans])}",
        scans="start.scans",
    ),
    "a number and a switch as text": iterating(EXTRACT | {"data": EXTRACT["data"] | {"retry_config": RETRY}}),
    "a template with its own names": line(
        template(
            "t",
            "{% set n = 2 %}{% for s in scans %}{{ loop.index * n }}{{ s.name | upper }}{% endfor %}",
            scans="start.scans",
        ),
        result="t.output",
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_exports_have_no_finding(name):
    assert found(SOUND[name]) == set()


RETURNS = "def main():\n    return {'out': 'x'}"
BROKEN = [
    (
        "skipped-variable",
        "reader",
        after_a_branch(llm("reader", "Describe {{#bulk.output#}}"), "reader.text"),
    ),
    ("skipped-variable", "end", dify([START, RISKY, end("ask.text")], "start ask:fail-branch end")),
    (
        "incomplete-condition",
        "big",
        deciding(condition("start.count", ">", "5"), {"variable_selector": [], "value": ""}),
    ),
    ("unknown-operator", "big", deciding(condition("start.count", ">=", "5"))),
    ("operator-type", "big", deciding(condition("start.name", "=", "5"))),
    ("operator-type", "big", deciding(condition("start.count", "is", "5"))),
    ("value-type", "big", deciding(condition("start.count", ">", "many"))),
    ("unknown-branch", "big", dify([START, BIG, end("start.name")], "start big:yes end")),
    ("unknown-branch", "ask", dify([START, llm("ask", "Hi"), end("ask.text")], "start ask:fail-branch end")),
    ("unknown-variable", "ask", line(llm("ask", "{{#sys.query#}}"))),
    ("unknown-variable", "ask", line(llm("ask", "{{#env.KEY#}}"))),
    ("unknown-variable", "ask", line(llm("ask", "{{#start.photo.width#}}"))),
    ("unknown-variable", "end", line(llm("ask", "Hi"), result="ask.output")),
    ("malformed-reference", "ask", line(llm("ask", "{{#my-node.text#}}"))),
    ("not-upstream", "ask", line(llm("ask", "{{#later.text#}}"), llm("later", "Hi"))),
    ("out-of-scope", "end", iterating(EXTRACT, "inner.text")),
    ("out-of-scope", "end", iterating(EXTRACT, "each.item")),
    ("illegal-edge", "inner", iterating(EXTRACT, paths=["inner end"])),
    ("reference-type", "each", iterating(EXTRACT, source="name")),
    (
        "reference-type",
        "inner",
        iterating(block("inner", "document-extractor", variable_selector=["each", "index"])),
    ),
    ("reference-type", "keep", assigning("conversation.notes", "append", "start.count")),
    ("illegal-assignment", "keep", assigning("conversation.notes", "+=", "start.count")),
    ("unreachable-node", "bulk", dify([START, BULK, end("start.name")], "start end", "bulk end")),
    (
        "cycle",
        "ask",
        dify([START, llm("ask", "Hi"), BULK, end("ask.text")], "start ask bulk end", "bulk ask"),
    ),
    ("dangling-edge", "start", dify([START, end("start.name")], "start end", "start gone")),
    ("no-result", "", line(mode="advanced-chat")),
    ("wrong-shape", "", line() | {"version": 0.4}),
    ("missing-parameter", "ask", line(block("ask", "llm", model=MODEL))),
    ("parameter-type", "ask", line(llm("ask", "Hi", vision=None))),
    ("missing-parameter", "ask", line(llm("ask", "Hi", memory={"query_prompt_template": "Go on."}))),
    ("unknown-enum-value", "ask", line(llm("ask", "Hi", error_strategy="ignore"))),
    ("parameter-type", "big", deciding(condition("start.count", ">", 5))),
    ("missing-parameter", "get", fetching("https://shop.example", authorization={"type": "api-key"})),
    ("parameter-type", "get", fetching("shop.example/{{#start.name#}}")),
    ("reference-type", "get", fetching("{{#start.photo#}}")),
    ("missing-parameter", "keep", line(block("keep", "assigner", items=[]))),
    ("illegal-assignment", "keep", assigning("conversation.notes", "set", "start.name")),
    ("value-type", "big", deciding(condition("start.scans", "contains", "image"))),
    (
        "operator-type",
        "pick",
        picking(filter_by={"conditions": [{"key": "type", "comparison_operator": "is"}]}),
    ),
    ("parameter-type", "pick", picking(extract_by={"serial": "0"})),
    (
        "duplicate-name",
        "end",
        dify(
            [START, block("end", "end", outputs=bound(a="start.name") + bound(a="start.count"))], "start end"
        ),
    ),
    ("unknown-branch", "big", dify([START, BIG, *ENDS], "start big:true end", "big:else other")),
    (
        "undefined-name",
        "work",
        code("def main():\n    return {'out': topic}\nif 'topic' in locals():\n    main()"),
    ),
    ("reference-type", "work", code("def main(x):\n    return {'out': x['content']}", x="start.photo")),
    ("reference-type", "work", code("def main(x):\n    return {'out': ', '.join(x)}", x="start.scans")),
    (
        "reference-type",
        "work",
        code(
            "def main(x):\n    for row in x:\n        out = row.get('a')\n    return {'out': out}",
            x="start.name",
        ),
    ),
    (
        "script-outputs",
        "work",
        code(
            "def main():\n    rows = []\n    rows.append({})\n    return {'out': rows}",
            {"out": "array[string]"},
        ),
    ),
    ("script-outputs", "work", code("def main(x):\n    return {'out': x.strip().split()}", x="start.name")),
    ("script-syntax", "t", line(template("t", "{% for s in scans %}{{ s.name }}", scans="start.scans"))),
    (
        "undefined-name",
        "t",
        line(template("t", "{% for s in scans %}{{ z.name }}{% endfor %}", scans="start.scans")),
    ),
    ("script-syntax", "work", code("def main(:\n    pass")),
    ("script-inputs", "work", code(RETURNS.replace("main", "run"))),
    ("script-inputs", "work", code(RETURNS, name="start.name")),
    ("script-inputs", "work", code(RETURNS.replace("()", "(name)"))),
    ("script-outputs", "work", code(RETURNS, {"result": "string"})),
    ("script-outputs", "work", code(RETURNS, {"out": "number"})),
    ("script-outputs", "work", code("def main():\n    rows = []\n    return {'out': rows}")),
    ("script-outputs", "work", code("def main():\n    return 'x'")),
    ("undefined-name", "work", code("def main():\n    return {'out': re.escape('x')}")),
    ("reference-type", "work", code("def main(x):\n    return {'out': x.strip()}", x="start.scans")),
    ("script-syntax", "t", line(template("t", "{% for x in y %}"))),
    ("script-syntax", "t", line(template("t", "{{#start.name#}}"))),
    ("undefined-name", "t", line(template("t", "{{ nmae }}", name="start.name"))),
    ("undefined-name", "t", line(template("t", "{{ name | from_json }}", name="start.name"))),
]


@pytest.mark.parametrize(("rule", "node", "export"), BROKEN, ids=[each[0] for each in BROKEN])
def test_errors(rule, node, export):
    assert (rule, node) in errors(export)


SAME_TEST_TWICE = dify(
    [
        START,
        BIG,
        BULK,
        if_else("again", condition("start.count", ">", "5")),
        llm("reader", "{{#bulk.output#}}"),
        end("start.name"),
    ],
    "start big:true bulk again:true reader end",
    "big:false again:false end",
)
SPLIT = code("def main(x):\n    return {'out': x.split()}", {"out": "array[string]"}, x="get.body")[
    "workflow"
]["graph"]["nodes"][1]
DOUBTFUL = [
    (
        "skipped-variable",
        "reader",
        after_a_branch(template("reader", "{{ x }}", x="bulk.output"), "reader.output"),
    ),
    ("skipped-variable", "reader", SAME_TEST_TWICE),
    (
        "not-upstream",
        "two",
        dify(
            [START, BULK, llm("one", "Hi"), llm("two", "{{#bulk.output#}} {{#one.text#}}"), end("two.text")],
            "start bulk end",
            "start one two end",
        ),
    ),
    ("unknown-parameter", "ask", line(llm("ask", "Hi", temperature=1))),
    ("orphan-node", "spare", dify([START, llm("spare", "{{#gone.text#}}"), end("start.name")], "start end")),
    ("shadowed-variable", "reader", line(BULK, JOIN, result="reader.output")),
    ("undefined-name", "work", code("def spare():\n    return re.escape('x')\n" + RETURNS)),
    (
        "long-list",
        "work",
        line(fetching("https://shop.example")["workflow"]["graph"]["nodes"][1], SPLIT, result="work.out"),
    ),
    ("script-sandbox", "work", code("import subprocess\nsubprocess.run('ls')\n" + RETURNS)),
    (
        "unknown-branch",
        "big",
        dify([START, BIG, *ENDS], "start big:true end", "big:false other", "big:old other"),
    ),
    ("script-sandbox", "work", code("import pandas\n" + RETURNS)),
]


@pytest.mark.parametrize(("rule", "node", "export"), DOUBTFUL, ids=[each[0] for each in DOUBTFUL])
def test_what_is_doubtful_is_only_a_warning(rule, node, export):
    assert ("warning", rule, node) in found(export)
    assert not errors(export)


@pytest.mark.parametrize(
    ("name", "findings"),
    {
        "duplicate-input-names": [("error", "duplicate-name", "t")],
        "retrieval-model-no-mode": [("error", "missing-parameter", "find")],
        "variable-id-not-uuid": [("warning", "variable-id", "")],
        "two-ends-same-output": [("warning", "duplicate-name", "end_b")],
        "name-guarded-by-locals": [],
        "stale-edge-beside-good-one": [("warning", "unknown-branch", "pick")],
    }.items(),
)
def test_reported_faults_and_false_alarms(name, findings):
    checked = flowassay.check_file(Path(__file__).with_name("dify_cases") / f"{name}.yml")
    assert [(each.severity, each.code, each.node) for each in checked.findings] == findings


def test_real_exports_get_an_error_only_where_one_was_read_and_is_true(outside):
    broken = [path.stem for path in (outside / "dify").iterdir() if not flowassay.check_file(path).ok]
    assert broken == ["aws-finetuning-dataflow"]  # One of its scripts does not parse.


PDF, PHOTO = {"file": "a.pdf"}, {"file": "a.png"}


def called(export, *inputs):
    tests = [{"name": f"test {number}", "input": each} for number, each in enumerate(inputs)]
    return {(each.severity, each.code) for each in assess(export, case(tests=tests), "dify").findings}


@pytest.mark.parametrize(
    ("declared", "fitting", "refused"),
    [
        ({"type": "paragraph"}, "Ann", PDF),
        ({"type": "text-input"}, "5", 5),
        ({"type": "text-input", "max_length": 3}, "Ann", "Anna"),
        ({"type": "select", "options": ["red"]}, "red", "blue"),
        ({"type": "number"}, "5", "five"),
        ({"type": "file"}, PDF, [PDF]),
        ({"type": "file", "allowed_file_types": ["image"]}, PHOTO, PDF),
        ({"type": "file-list"}, [PDF], PDF),
        ({"type": "paragraph", "required": True}, "Ann", None),
    ],
)
def test_an_input_must_be_declared_for_what_the_tests_give(declared, fitting, refused):
    first = block("start", "start", variables=[{"variable": "x", "label": "x", **declared}])
    export = dify([first, llm("ask", "{{#start.x#}}"), end("ask.text")], "start ask end")
    assert called(export, {"x": fitting}) == set()
    assert called(export, {"x": fitting}, {"x": refused}) == {("error", "input-type")}


def test_a_node_that_always_runs_must_be_able_to_use_the_input():
    each_scan = iterating(EXTRACT)
    assert called(each_scan, {"scans": [PDF]}) == set()
    assert called(each_scan, {"scans": [PDF, PHOTO]}) == {("error", "unusable-input")}
    read = block("reader", "document-extractor", variable_selector=["start", "photo"])
    assert called(line(read, result="reader.text"), {"photo": PDF}, {}) == {("warning", "unusable-input")}
    guarded = dify(
        [START, BIG, read, end("reader.text"), ENDS[1]], "start big:true reader end", "big:false other"
    )
    assert called(guarded, {"photo": PHOTO}) == set()
    assert ("error", "unusable-input") in called(fetching("{{#start.name#}}"), {"name": "Ann"})


def test_embedded_code_is_never_run(tmp_path):
    proof = tmp_path / "ran"
    assert not errors(code(f"open({str(proof)!r}, 'w')\n{RETURNS}"))
    assert not errors(line(template("t", "{{ 9 ** (9 ** 99) }}")))
    assert not proof.exists()


@pytest.mark.parametrize(
    "text", ["(" * 5000, "x = " + "-" * 150_000 + "1", "\0", "x = 1" + "+1" * 50_000, "9" * 9000]
)
def test_extreme_scripts_are_findings(text):
    assert errors(code(text))
    assert found(line(template("t", "{{ " + text + " }}")))


@settings(max_examples=400)
@given(st.data())
def test_no_damage_crashes_the_reader(data):
    export = damaged(data, data.draw(st.sampled_from(list(SOUND.values()))))
    checked = CHECKERS["dify"].check_answer(json.dumps(export))
    assert {each.code for each in checked.findings} <= RULES.keys()
    assert checked.findings or drawings(checked.workflow)
