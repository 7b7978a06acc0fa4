"""What `check` says that a node will throw on, n8n really throws on, and its sound twin runs."""

import json

import pytest
from building import MODEL, code, fields, flow, run

import flowassay
from exports import step

FILE = step("file", "convertToFile", 1.1, operation="toJson", binaryPropertyName="rows")
ROWS = {"database": {"t": [{"a": 1}]}, "http": {"https://a.example": {"ok": True}}}


def assigned(value, kind):
    return [
        step("it", "set", 3.4, assignments={"assignments": [{"name": "a", "type": kind, "value": value}]})
    ]


def headed(name):
    headers = {"parameters": [{"name": name, "value": "2"}]}
    return [
        step("it", "httpRequest", 4.2, url="https://a.example", sendHeaders=True, headerParameters=headers)
    ]


def mailed(to, *before):
    options = {"attachmentsUi": {"attachmentsBinary": [{"property": "rows"}]}} if before else {}
    return [*before, step("it", "gmail", 2.1, sendTo=to, subject="s", message="m", options=options)]


def queried(values):
    query = "SELECT '$3' FROM t WHERE a IN ($1, $2)"
    return [
        step(
            "it", "postgres", 2.6, operation="executeQuery", query=query, options={"queryReplacement": values}
        )
    ]


def compared(left):
    test = {"leftValue": left, "rightValue": 1, "operator": {"type": "number", "operation": "gt"}}
    return [
        step(
            "it",
            "if",
            2.2,
            conditions={"combinator": "and", "conditions": [test], "options": {"typeValidation": "strict"}},
        )
    ]


KINDS = {
    "text in a number": (lambda value: assigned(value, "number"), "=ORD-{{ 1 }}", "=-{{ 1 }}.5"),
    "text around a list": (lambda value: assigned(value, "array"), "=ids: {{ [1] }}", "=[{{ 1 }}]"),
    "a space after a number": (compared, "={{ 2 }} kg", "={{ 2 }}"),
    "header": (headed, "API Version", "API-Version"),
    "recipients": (mailed, "a@x.example,", "=a@x.example, {{ 'b@x.example' }}"),
    "attachment": (lambda between: mailed("a@x.example", FILE, between), fields("b", a="1"), step("b")),
    "file": (
        lambda name: [FILE, step("it", "extractFromFile", operation="fromJson", binaryPropertyName=name)],
        "data",
        "rows",
    ),
    "date": (
        lambda moment: [step("it", "wait", 1.1, resume="specificTime", dateTime=moment)],
        "tomorrow 9am",
        "16 March 2027",
    ),
    "output": (
        lambda output: [step("it", "switch", 3.2, mode="expression", numberOutputs=2, output=output)],
        "={{ $json.a ? 1 : 2 }}",
        "={{ $json.a > 5 ? 0 : 1 }}",
    ),
    "query": (queried, "={{ [1] }}", "={{ [1, 2] }}"),
    "sort": (
        lambda name: [
            fields("b", a="1"),
            step("it", "sort", sortFieldsUi={"sortField": [{"fieldName": name}]}),
        ],
        "A",
        "a",
    ),
    "constant": (
        lambda text: [code(f"const n = 0; {text}; return [{{n}}]", "it")],
        "for (const each of items) n += 1",
        "items.forEach(n => { n += 1 })",
    ),
}


def errors_in(workflow, folder):
    (folder / "flow.json").write_text(json.dumps(workflow))
    return {
        each.node for each in flowassay.check_file(folder / "flow.json").findings if each.severity == "error"
    }


@pytest.mark.parametrize("kind", KINDS)
def test_a_foreseen_fault_is_real(kind, tmp_path):
    build, broken, sound = KINDS[kind]
    for value, faulty in ((broken, {"it"}), (sound, set())):
        workflow = flow(build(value))
        assert errors_in(workflow, tmp_path) == faulty
        assert {stop.node for stop in run(workflow, ROWS).trace.stops} == faulty


@pytest.mark.parametrize(
    ("arguments", "is_sound"),
    [("'id', 'The id', 'Number'", True), ("'order id'", False), ("'id', 'The id', 'integer'", False)],
)
def test_a_tools_arguments(arguments, is_sound, tmp_path):
    tool = step("it", "httpRequestTool", 4.2, url=f"=https://a.example/{{{{ $fromAI({arguments}) }}}}")
    agent = step("agent", ".agent", 1.7, promptType="define", text="Hello")
    workflow = flow(
        [agent, MODEL, tool], "go > agent", "model:ai_languageModel > agent", "it:ai_tool > agent"
    )
    assert errors_in(workflow, tmp_path) == (set() if is_sound else {"it"})
    assert run(workflow, ai=[{"text": "Hi"}]).passed == is_sound
