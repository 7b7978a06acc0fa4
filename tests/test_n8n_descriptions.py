"""The checks that read node descriptions, on small descriptions of invented nodes."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exports import CHECKERS, n8n, step
from flowassay.platforms.n8n.described import described_findings
from test_static_checks import damaged


def described(name, type, default="", show=None, hide=None, **keys):
    display = {"show": show or {}, "hide": hide or {}}
    return {"name": name, "type": type, "default": default, "displayOptions": display, **keys}


def choice(name, *values, **keys):
    return described(name, "options", values[0], options=[{"value": each} for each in values], **keys)


STOP = [described("town", "string", required=True), choice("rest", "short", "long")]
ID_MODE = {"name": "id", "validation": [{"type": "regex", "properties": {"regex": "L[0-9]+"}}]}
PROPERTIES = [
    # Listed before the resource on which its default depends.
    choice("operation", "send", "recall", show={"resource": ["letter"]}, noDataExpression=True),
    choice("operation", "feed", "count", show={"resource": ["bird"]}),
    choice("resource", "letter", "bird"),
    described("text", "string", required=True, show={"operation": ["send"]}),
    described("sealed", "boolean", False),
    described("seal", "string", show={"sealed": [True]}),
    described("ring", "string", show={"@version": [{"_cnd": {"lt": 2.1}}]}),
    described("grams", "number", 1, hide={"resource": ["bird"]}, typeOptions={"minValue": 1}),
    choice("breed", "any", typeOptions={"loadOptionsMethod": "breeds"}),
    described("days", "multiOptions", [], options=[{"value": "mon"}]),
    described("loft", "resourceLocator", {"mode": "list", "value": ""}, modes=[{"name": "list"}, ID_MODE]),
    described(
        "home", "resourceLocator", {"mode": "list", "value": ""}, {"operation": ["recall"]}, required=True
    ),
    described("columns", "resourceMapper", {}),
    described("labels", "assignmentCollection", {}),
    described(
        "options",
        "collection",
        {},
        options=[described("urgent", "boolean", False, {"/resource": ["letter"]})],
    ),
    described(
        "route",
        "fixedCollection",
        {},
        typeOptions={"multipleValues": True},
        options=[{"name": "stops", "values": STOP}],
    ),
]
SOCKETS = {"inputs": ["main", {"type": "ai_tool"}], "outputs": ["main"]}
DESCRIPTIONS = [
    {"name": "pigeon", "version": [2, 2.1], "properties": PROPERTIES, **SOCKETS},
    {"name": "pigeon", "version": 1, "properties": [], **SOCKETS},
]


@pytest.fixture(scope="module", autouse=True)
def descriptions(tmp_path_factory):
    engines = tmp_path_factory.mktemp("engines")
    path = engines / "n8n/node_modules/n8n-nodes-base/dist/types/nodes.json"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(DESCRIPTIONS))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLOWASSAY_ENGINES", str(engines))
        yield path


def pigeon(version=2.1, type="pigeon", **parameters):
    given = {name: value for name, value in ({"text": "Hi"} | parameters).items() if value is not None}
    return n8n([step("it", type, version, **given)], "go it")


SOUND = [
    pigeon(),
    pigeon(resource="bird", text=None),
    pigeon(resource="bird", operation="count", text=None, grams=1, leftover={}),
    pigeon(sealed="={{ $json.secret }}", seal="wax", grams="={{ $json.grams }}"),
    pigeon(2, ring="a", breed="racing", grams="3", days=["mon"], operation="=send"),
    pigeon(loft={"__rl": True, "mode": "id", "value": "L7"}, options={"urgent": True}),
    pigeon(route={"stops": [{"town": "Bonn", "rest": "long"}]}, columns={"value": {"a": 1}}),
    pigeon(type="pigeonTool", toolDescription="Sends a letter"),
    pigeon(9, "n8n-nodes-acme.pigeon", anything=1),
]


@pytest.mark.parametrize("export", SOUND)
def test_sound_nodes(export):
    assert described_findings(export) == []


@pytest.mark.parametrize(
    ("export", "severity", "code", "said"),
    [
        (pigeon(gramms=3), "error", "unknown-parameter", 'Did you mean "grams"?'),
        (pigeon(urgent=True), "error", "unknown-parameter", 'It belongs in "options"'),
        (pigeon(options={"urgnet": True}), "error", "unknown-parameter", 'Did you mean "urgent"?'),
        (pigeon(route={"stop": [{"town": "a"}]}), "error", "unknown-parameter", 'Did you mean "stops"?'),
        (pigeon(operation="teleport"), "error", "unknown-enum-value", "send, recall"),
        (pigeon(operation="feed"), "error", "unknown-enum-value", "send"),
        (pigeon(operation="={{ $json.a }}"), "error", "unknown-enum-value", "cannot be"),
        (pigeon(resource="birds", operation="feed"), "error", "unknown-enum-value", 'Did you mean "bird"?'),
        (pigeon(days=["mon", "x"]), "error", "unknown-enum-value", "days[1]"),
        (
            pigeon(route={"stops": [{"town": "a", "rest": "x"}]}),
            "error",
            "unknown-enum-value",
            "stops[0].rest",
        ),
        (pigeon(text=None), "error", "missing-parameter", '"text"'),
        (pigeon(route={"stops": [{}]}), "error", "missing-parameter", "route.stops[0].town"),
        (pigeon(text=None, operation="recall"), "error", "missing-parameter", '"home"'),
        (
            pigeon(text=None, operation="recall", home={"mode": "list", "value": ""}),
            "warning",
            "missing-parameter",
            "",
        ),
        (pigeon(seal="wax"), "error", "ignored-parameter", "Set sealed to true"),
        (pigeon(seal="wax", sealed=False), "warning", "ignored-parameter", "sealed"),
        (pigeon(ring="a"), "error", "ignored-parameter", "another version"),
        (pigeon(sealed="yes"), "error", "parameter-type", "true or false"),
        (pigeon(grams="heavy"), "error", "parameter-type", "a number"),
        (pigeon(grams=0), "warning", "parameter-type", "at least 1"),
        (pigeon(text={"a": 1}), "error", "parameter-type", "must be text"),
        (pigeon(route=[{"town": "a"}]), "error", "parameter-type", '"stops"'),
        (pigeon(route={"stops": {"town": "a"}}), "error", "parameter-type", "a list"),
        (pigeon(loft={"id": "L7"}), "error", "parameter-type", "__rl"),
        (pigeon(loft="L7"), "warning", "parameter-type", "__rl"),
        (pigeon(loft={"mode": "id", "value": "7"}), "error", "parameter-type", "refuses"),
        (pigeon(loft={"mode": "id", "value": "<YOUR_LOFT>"}), "warning", "parameter-type", "refuses"),
        (pigeon(columns={"a": 1}), "error", "parameter-type", "mappingMode"),
        (pigeon(labels={"a": 1}), "error", "parameter-type", "assignments"),
        (pigeon(beside={"typeVersion": None}), "warning", "unknown-version", '"typeVersion": 2.1'),
        (pigeon(1.5), "error", "unknown-version", "1, 2, 2.1"),
        (pigeon(7), "error", "unknown-version", "no version 7"),
        (pigeon(2.2, anything=1), "warning", "unknown-version", "newer than the installed"),
        (pigeon(type="pigeons"), "error", "unknown-node-type", "n8n-nodes-base.pigeon"),
        (pigeon(gramms=3, beside={"disabled": True}), "warning", "unknown-parameter", ""),
    ],
)
def test_each_fault_is_one_finding(export, severity, code, said):
    [finding] = described_findings(export)
    assert (finding.severity, finding.code, finding.node) == (severity, code, "it")
    assert said in f"{finding.message} {finding.fix}"


def test_attachments_must_fit_both_ends():
    def attached(type, kind):
        nodes = [step("it", "pigeon", 1), step("sub", type, 1)]
        return {each.node for each in described_findings(n8n(nodes, "go it", f"sub:{kind} it"))}

    assert attached("pigeonTool", "ai_tool") == set()
    assert attached("pigeon", "ai_tool") == {"sub"}
    assert attached("pigeonTool", "ai_memory") == {"sub", "it"}


def test_only_the_command_depends_on_what_is_installed(cli, monkeypatch, tmp_path):
    export, path = pigeon(operation="teleport"), tmp_path / "flow.json"
    path.write_text(json.dumps(export))
    graded, printed = CHECKERS["n8n"].check(export).findings, cli("check", path, exit=1)
    assert "teleport" in printed and "not checked" not in printed
    monkeypatch.setenv("FLOWASSAY_ENGINES", str(tmp_path))
    assert described_findings(export) is None and "not checked" in cli("check", path)
    assert CHECKERS["n8n"].check(export).findings == graded


def test_damaged_descriptions_are_named(cli, monkeypatch, tmp_path):
    path = tmp_path / "n8n/node_modules/n8n-nodes-base/dist/types/nodes.json"
    path.parent.mkdir(parents=True)
    path.write_text("[{")
    monkeypatch.setenv("FLOWASSAY_ENGINES", str(tmp_path))
    (tmp_path / "flow.json").write_text(json.dumps(pigeon()))
    assert f"{path}: the node descriptions cannot be read" in cli("check", tmp_path / "flow.json", exit=2)


@settings(max_examples=300)
@given(st.data())
def test_no_damage_crashes_the_checks(data):
    assert described_findings(damaged(data, data.draw(st.sampled_from(SOUND)))) is not None
