import copy
import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowassay.platforms.rules import RULES
from test_jsontext import json_values
from workflows import assess, codes, flow, node, rule, scorer, suite

HOOK = node("order", "webhook", path="/o", fields={"amount": "number", "name": "string", "lines": "array"})
DONE = node("finish", "end")


def tell(text="Hello", id="tell"):
    return node(id, "message", to="#ops", text=text)


def deciding(*rules):
    nodes = [HOOK, node("check", "condition", rules=list(rules)), tell(), DONE]
    return flow(nodes, "order check:true tell", "check:false finish")


def simple(*nodes, text="Hello", paths=("order tell",)):
    return flow([HOOK, tell(text), *nodes], *paths)


BIG = rule("{{order.amount}}", ">", 5)
CHECK = node("check", "condition", rules=[BIG])
LOOK = node("look", "db_read", table="t")
EACH = node("each", "loop", items="{{order.lines}}")

ERRORS = [
    ("wrong-shape", {"steps": []}),
    ("wrong-shape", {"nodes": [], "edges": []}),
    ("wrong-shape", [simple()]),
    ("wrong-shape", simple() | {"edges": [{"source": "order", "target": "tell"}]}),
    ("duplicate-id", simple(tell())),
    ("missing-parameter", flow([HOOK, node("tell", "message", to="#ops")], "order tell")),
    (
        "missing-parameter",
        flow([HOOK, node("put", "db_write", table="t", mode="update", values={})], "order put"),
    ),
    ("parameter-type", simple(text=5)),
    (
        "invalid-schedule",
        flow([node("at", "schedule", cron="61 * * * *", timezone="UTC"), tell()], "at tell"),
    ),
    (
        "invalid-schedule",
        flow([node("at", "schedule", cron="0 9 * * *", timezone="Beijing"), tell()], "at tell"),
    ),
    ("no-trigger", flow([tell()])),
    ("several-triggers", simple(HOOK | {"id": "again"}, paths=["order tell", "again tell"])),
    ("no-result", flow([HOOK, DONE], "order finish")),
    ("unknown-node-type", simple(node("ring", "phone"), paths=["order tell ring"])),
    ("unknown-parameter", flow([HOOK, node("tell", "message", to="a", text="b", emoji=True)], "order tell")),
    ("unknown-field", flow([HOOK, tell() | {"retries": 3}], "order tell")),
    (
        "unknown-enum-value",
        flow([HOOK, node("file", "ticket", queue="q", title="t", priority="P1")], "order file"),
    ),
    ("dangling-edge", simple(paths=["order tell nowhere"])),
    ("unknown-branch", simple(CHECK, paths=["order check:yes tell"])),
    ("unknown-branch", simple(CHECK, paths=["order check tell"])),
    ("illegal-edge", simple(DONE, paths=["order finish tell"])),
    ("orphan-node", simple(tell(id="alone"))),
    ("unreachable-node", simple(LOOK, paths=["order tell", "look tell"])),
    ("empty-loop", simple(EACH, paths=["order each:done tell"])),
    ("cycle", simple(LOOK, paths=["order tell look tell"])),
    ("cycle", simple(paths=["order tell tell"])),
    ("malformed-reference", simple(text="{{order.amount * 2}}")),
    ("unknown-variable", simple(text="{{ghost.amount}}")),
    ("unknown-variable", simple(text="{{order.total}}")),
    ("unknown-variable", simple(text="{{order.lines.length}}")),
    ("not-upstream", simple(LOOK, text="{{look.count}}", paths=["order tell", "order look"])),
    (
        "out-of-scope",
        simple(EACH, DONE, text="{{each.item}}", paths=["order each:each finish", "each:done tell"]),
    ),
    ("skipped-variable", simple(LOOK, text="{{look.count}}", paths=["order look:error tell"])),
    ("reference-type", simple(node("each", "loop", items="{{order.name}}"), paths=["order each:each tell"])),
    ("unknown-operator", deciding(rule("{{order.amount}}", "gt", 5))),
    ("operator-type", deciding(rule("{{order.name}}", ">", 5))),
    ("operator-type", deciding(rule("{{order.amount}}", "contains", 5))),
    ("value-type", deciding(rule("{{order.amount}}", ">", "5"))),
    ("value-type", deciding(rule("{{order.amount}}", "=="))),
    ("value-type", deciding(rule("{{order.name}}", "in", "ab"))),
    ("too-large", flow([tell(id=f"tell{number}") for number in range(1001)])),
]
WARNINGS = [
    ("unwired-branch", simple(CHECK, paths=["order check:true tell"])),
    (
        "skipped-variable",
        simple(CHECK, LOOK, text="{{look.count}}", paths=["order check:true look tell", "check:false tell"]),
    ),
    ("constant-condition", deciding(rule("amount", ">", 5))),
    ("duplicate-node", simple(tell(id="again"), paths=["order tell again"])),
    ("unused-result", simple(LOOK, paths=["order look tell"])),
    ("unused-result", simple(CHECK, paths=["order check:true tell", "check:false tell"])),
    ("vague-name", flow([HOOK, tell(id="node_2")], "order node_2")),
    (
        "implicit-mapping",
        flow(
            [HOOK, LOOK, node("put", "db_write", table="u", mode="insert", values="{{look.first}}")],
            "order look put",
        ),
    ),
    ("repeated-key", json.dumps(simple()).replace('"to": "#ops"', '"to": "a", "to": "b"')),
]
CLEAN = [
    simple(text="{{ order.lines[0].sku }} for {{order.name}}"),
    simple(EACH, text="{{each.item}}", paths=["order each:each tell each"]),
    simple(CHECK, tell(id="again"), paths=["order check:true tell", "check:false again"]),
    simple(
        LOOK,
        CHECK,
        tell(id="again"),
        text="{{look.count}}",
        paths=["order look check:true again tell", "check:false tell"],
    ),
    simple(
        node("ping", "http_read", url="https://a.example"),
        text="{{ping.error}}",
        paths=["order ping:error tell"],
    ),
    flow([HOOK, tell(id="通知运维")], "order 通知运维"),
]


@pytest.mark.parametrize(("code", "answer"), ERRORS, ids=[code for code, _ in ERRORS])
def test_errors(code, answer):
    assessment = assess(answer)
    assert code in codes(assessment, "error")
    assert assessment.metrics["executable"] == 0


@pytest.mark.parametrize(("code", "answer"), WARNINGS, ids=[code for code, _ in WARNINGS])
def test_warnings_cost_points_but_leave_it_executable(code, answer):
    assessment = assess(answer)
    assert codes(assessment) == {code}
    assert assessment.metrics["executable"] == 1
    assert assessment.metrics["total"] < 100


@pytest.mark.parametrize("answer", CLEAN)
def test_legal_oddities_have_no_finding(answer):
    assert assess(answer).findings == []


def test_a_near_miss_gets_a_suggestion():
    [finding] = assess(simple(text="{{order.amout}}")).findings
    assert (finding.node, finding.fix) == ("tell", 'Did you mean "amount"?')


def test_without_tests_completeness_is_not_measured():
    assert assess(simple()).metrics["completeness"] is None


def test_the_published_schema_agrees_with_the_checks():
    validator = jsonschema.Draft202012Validator(scorer().schema())
    assert all(validator.is_valid(case.expected["reference"]) for case in suite().cases[::10])
    by_schema = (
        "wrong-shape",
        "missing-parameter",
        "parameter-type",
        "unknown-node-type",
        "unknown-parameter",
    )
    assert not any(validator.is_valid(answer) for code, answer in ERRORS if code in by_schema)


def damaged(data, document):
    """The document with up to three of its parts deleted, or replaced by another part or by anything."""
    document = copy.deepcopy(document)
    for _ in range(data.draw(st.integers(1, 3))):
        places, pending = [], [document]
        while pending:
            parent = pending.pop()
            for key in parent if isinstance(parent, dict) else range(len(parent)):
                places.append((parent, key))
                pending += [parent[key]] * isinstance(parent[key], dict | list)
        if places:
            (parent, key), (other, other_key) = (
                places[data.draw(st.integers(0, len(places) - 1))] for _ in "ab"
            )
            parent[key] = data.draw(json_values | st.just(copy.deepcopy(other[other_key])))
            if data.draw(st.integers(0, 4)) == 0:
                del parent[key]
    return document


@settings(max_examples=300)
@given(st.data())
def test_no_damage_crashes_the_scorer_or_loses_a_point_without_a_finding(data):
    case = suite().cases[data.draw(st.integers(0, 119))]
    assessment = assess(damaged(data, case.expected["reference"]), case)
    assert codes(assessment) <= RULES.keys()
    for part in ("structure", "completeness", "logic", "economy", "readability"):
        lost = sum(finding.lost.get(part, 0) for finding in assessment.findings)
        assert assessment.metrics[part] == pytest.approx(100 - lost, abs=1e-4)
