"""Short ways to write a Dify app, and to test it."""

import json
import textwrap

import msgspec

from exports import CHECKERS, MODEL, block, bound, dify
from flowassay.platforms.dify.engine.running import DifyEngine
from flowassay.platforms.testing import fixtures as shapes
from flowassay.platforms.testing.services import Services
from flowassay.platforms.unit.running import run_tests


def chain(*nodes, **more):
    return dify(list(nodes), " ".join(each["id"] for each in nodes), **more)


def inputs(*variables):
    return block("start", "start", variables=[{"label": "", **each} for each in variables])


def script(source, kind="string", language="python3", id="code", parent=None, **selectors):
    """A node that returns `out`. In Python, `source` may be only the body of main."""
    if language == "python3" and "def main" not in source:
        source = f"def main({', '.join(selectors)}):\n{textwrap.indent(textwrap.dedent(source), '    ')}"
    declared = {"variables": bound(**selectors), "outputs": {"out": {"type": kind}}}
    return block(id, "code", parent, code=source, code_language=language, **declared)


def answer(text, id="answer", parent=None):
    return block(id, "answer", parent, answer=text)


def request(url, method="get", body=None, **more):
    sent = (
        {"type": "json", "data": [{"type": "text", "value": body}]} if body else {"type": "none", "data": []}
    )
    settings = {"authorization": {"type": "no-auth"}, "headers": "", "params": "", "body": sent}
    return block("web", "http-request", url=url, method=method, **settings | more)


def tool(id="search", **parameters):
    names = dict.fromkeys(("provider_id", "provider_name", "tool_label"), "x") | {"tool_name": "web_search"}
    given = {name: {"type": "mixed", "value": value} for name, value in parameters.items()}
    return block(
        id, "tool", **names, provider_type="builtin", tool_configurations={"a": None}, tool_parameters=given
    )


def classifier(selector, *names):
    classes = [{"id": str(number), "name": name} for number, name in enumerate(names, 1)]
    return block(
        "sort",
        "question-classifier",
        model=MODEL,
        query_variable_selector=selector.split("."),
        classes=classes,
    )


def extractor(selector, mode="prompt", **types):
    parameters = [
        {"name": name, "type": kind, "description": name, "required": True} for name, kind in types.items()
    ]
    settings = {
        "model": MODEL,
        "query": selector.split("."),
        "parameters": parameters,
        "reasoning_mode": mode,
    }
    return block("pick", "parameter-extractor", **settings)


def iteration(over, collects, **more):
    selectors = {"iterator_selector": over.split("."), "output_selector": collects.split(".")}
    return [
        block("each", "iteration", start_node_id="first", **selectors, **more),
        block("first", "iteration-start", "each"),
    ]


def assign(target, source, operation="over-write", parent=None):
    item = {"variable_selector": target.split("."), "operation": operation, "input_type": "variable"}
    return block("keep", "assigner", parent, version="2", items=[item | {"value": source.split(".")}])


def run(app, fixtures=None, model=None, **test):
    engine = DifyEngine(CHECKERS["dify"].check(app).workflow)
    test = msgspec.convert({"name": "test", **test}, shapes.Test)
    return engine.run(Services(test, fixtures or {}, frozenset(), complete=False), model)


def judge(folder, app, fixtures=None, **test):
    """Give the verdict of one test, from files in a folder."""
    (folder / "app.json").write_text(json.dumps(app))
    (folder / "tests.json").write_text(
        json.dumps({"fixtures": fixtures or {}, "tests": [{"name": "test", **test}]})
    )
    return run_tests(folder / "app.json", folder / "tests.json").verdicts[0]
