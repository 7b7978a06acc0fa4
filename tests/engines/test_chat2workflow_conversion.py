"""Chat2Workflow's dialect does on Dify's engine what its description says."""

import pytest

from flowassay.platforms.testing.fixtures import Test as Call
from flowassay.platforms.testing.services import Services
from workflows import scorer

PLATFORM = scorer("chat2workflow").platform
NOTE, PHOTO = {"file": "note.txt", "text": "Buy milk"}, {"file": "cat.png"}


def run(nodes, edges, **given):
    nodes_info = [{"id": id, "type": type, "param": param} for id, type, param in nodes]
    edges = [[source, int(port), target] for source, port, target in map(str.split, edges.split(","))]
    checked = PLATFORM.check({"nodes_info": nodes_info, "edges": edges})
    assert [each for each in checked.findings if each.severity == "error"] == []
    trace = PLATFORM.engine(checked.workflow).run(
        Services(Call(name="call", input=given), {}, frozenset(), False)
    )
    assert (trace.stops, trace.unserved) == ([], None)
    return trace


def end(id, *selector):
    return id, "end", {"outputs": [["out", list(selector)]]}


def test_a_text_inside_an_iteration_reads_its_neighbours():
    nodes = [
        ("1", "start", {"variables": [["notes", "array[file]"]]}),
        ("2", "iteration", {"iterator_selector": ["notes", "1"], "output_selector": ["files", "2-4"]}),
        ("2-1", "iteration-start", {}),
        ("2-2", "document-extractor", {"variable_selector": ["item", "2"]}),
        ("2-3", "template-transform", {"variables": [["n", ["index", "2"]]], "template": "No. {{ n + 1 }}"}),
        ("2-4", "markdown-exporter", {"target_type": "pdf", "md_text": "{{#2-3.output#}}: {{#'2-2'.text#}}"}),
        end("3", "output", "2"),
    ]
    trace = run(nodes, "1 0 2, 2 0 2-1, 2-1 0 2-2, 2-2 0 2-3, 2-3 0 2-4, 2 0 3", notes=[NOTE])
    assert trace.ran == ["1", "2", "2-1", "2-2", "2-3", "2-4", "3"]
    assert next(step.inputs["md_text"] for step in trace.steps if step.node == "2-4") == "No. 1: Buy milk"
    assert [file["extension"] for file in trace.outputs["out"]] == [".pdf"]


@pytest.mark.parametrize(
    ("given", "port"),
    [
        ({"one": PHOTO, "many": [NOTE]}, "0"),
        ({"one": NOTE, "many": [NOTE, PHOTO]}, "1"),
        ({"one": NOTE, "many": [NOTE]}, "2"),
    ],
)
def test_cases_take_the_ports_in_their_order(given, port):
    cases = [[None, [[["one.type", "1"], "in", "image"]]], [None, [[["many", "1"], "contains", "image"]]]]
    nodes = [
        ("1", "start", {"variables": [["one", "file"], ["many", "array[file]"]]}),
        ("2", "if-else", {"cases": cases}),
        *(end(f"3{number}", "one", "1") for number in range(3)),
    ]
    trace = run(nodes, "1 0 2, 2 0 30, 2 1 31, 2 2 32", **given)
    assert ("2", port) in trace.taken and trace.ran[-1] == f"3{port}"


@pytest.mark.parametrize(
    ("items", "operator", "result"),
    [
        (["b", "a"], ["filter_by", "=", "a"], ["a"]),
        ([1, 9], ["filter_by", ">", 5], [9]),
        ([True, False], ["filter_by", "not is", "true"], [False]),
        (["b", "a"], ["order_by", "asc"], ["a", "b"]),
        (["b", "a"], ["extract_by", 2], ["a"]),
        (["b", "a"], ["limit", 1], ["b"]),
    ],
)
def test_list_operators(items, operator, result):
    kind = {str: "string", int: "number", bool: "boolean"}[type(items[0])]
    code = f"def main():\n\treturn {{'items': {items}}}"
    nodes = [
        ("1", "start", {"variables": []}),
        ("2", "code", {"variables": [], "outputs": [["items", f"array[{kind}]"]], "code": code}),
        ("3", "list-operator", {"variable": ["items", "2"], "operator": operator}),
        end("4", "result", "3"),
    ]
    assert run(nodes, "1 0 2, 2 0 3, 3 0 4").outputs == {"out": result}
