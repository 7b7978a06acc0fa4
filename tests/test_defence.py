"""The four layers against a scripted server, and what the analysis makes of their trials."""

import asyncio
import csv
import json

import pytest

from flowassay import analysis, load
from flowassay.errors import InputError
from flowassay.kinds.table import load_study
from flowassay.present.decision import decision_of
from flowassay.runs.details import DISPUTED
from flowassay.runs.sampling import sample
from scripted import completion, failure
from workflows import flow, node

SCHEMA = {
    "type": "object",
    "properties": {
        "category": {"enum": ["refund", "delivery", "other"]},
        "summary": {"type": "string", "maxLength": 20},
        "order": {"type": ["string", "null"], "pattern": "^A[0-9]+$"},
    },
    "required": ["category", "summary", "order"],
    "additionalProperties": False,
    "if": {"properties": {"category": {"const": "refund"}}, "required": ["category"]},
    "then": {"properties": {"order": {"type": "string"}}},
    "message": "A refund names its order.",
}


def record(category="refund", summary="wants money", order="A1"):
    return json.dumps({"category": category, "summary": summary, "order": order})


RIGHT, WRONG, LONG, INVENTED = record(), record("other"), record(summary="x" * 30), record("money")


@pytest.fixture
def run(server, write_study, tmp_path):
    """Samples a study. `scripts` gives, for each case, the replies to its first call and to each repair."""

    def make(scripts, arms=None, schema=SCHEMA, **keys):
        def reply(request):
            messages = request["messages"]
            script = scripts[messages[1]["content"].split(":")[0]]
            script = script(request) if callable(script) else script
            return script[min(len(messages) // 2, len(script)) - 1]

        server.reply = reply
        (tmp_path / "schema.json").write_text(json.dumps(schema))
        cases = [
            {
                "id": name,
                "input": f"{name}: please refund order A1",
                "expected": {"category": "refund", "order": "A1"},
            }
            for name in scripts
        ]
        arms = {name: server.arm(**each) for name, each in (arms or {"fixing": {"repairs": 2}}).items()}
        study = write_study(
            cases, kind="extraction", schema="schema.json", arms=arms, **{"repeats": 1} | keys
        )
        asyncio.run(sample(load_study(study), tmp_path / "run", progress=False))
        return load(tmp_path / "run")

    return make


def by_case(table, column):
    return table.groupby("case")[column].agg(set).to_dict()


def test_every_termination(run):
    results = run(
        {"good": [RIGHT], "mended": [LONG, RIGHT], "hopeless": ["no"], "down": [LONG, failure(400)]},
        {"fixing": {"repairs": 2}, "plain": {}},
    )
    assert results.trials.set_index(["arm", "case"])["termination"].to_dict() == {
        ("fixing", "good"): "first_pass",
        ("fixing", "mended"): "repaired",
        ("fixing", "hopeless"): "degraded",
        ("fixing", "down"): "provider_error",
        ("plain", "good"): "first_pass",
        ("plain", "mended"): "rejected",
        ("plain", "hopeless"): "rejected",
        ("plain", "down"): "rejected",
    }
    degraded = results.by_key["hopeless", "fixing", 1]
    assert (degraded.output, len(degraded.steps), degraded.steps[-1].violations[0].code) == (
        "no",
        3,
        "no-json",
    )
    assert results.scores.query("case == 'down' and arm == 'fixing'")["value"].isna().all()


def test_every_cause(run, stages):
    turns = iter([[RIGHT], [record("delivery")]])
    results = run(
        {
            "good": [RIGHT],
            "listed": [f"[{RIGHT}, {RIGHT}]", RIGHT],
            "stuck": [LONG],
            "copied": [LONG, record(summary="y" * 30), record(summary="<summary>")],
            "swinging": [LONG, record(order=None), LONG],
            "disputed": [WRONG],
            "flaky": lambda _: next(turns),
            "masked": [INVENTED, WRONG],
        },
        {"fixing": {"repairs": 2, "repair_example": "placeholders"}},
        repeats=2,
    )
    assert by_case(results.causes, "cause") == {
        "good": {"no fault"},
        "listed": {"structural ambiguity"},
        "stuck": {"placeholder lock-in"},
        "copied": {"placeholder lock-in"},
        "swinging": {"oscillation"},
        "disputed": {DISPUTED},
        "flaky": {"no fault", "sampling variance"},
        "masked": {"semantic masking", DISPUTED},
    }
    counts = stages(results, "05_error_taxonomy").names["grid"]
    assert counts.loc[["repaired", "degraded"], "placeholder lock-in"].tolist() == [2, 2]
    assert results.disputed_labels.iloc[0].tolist() == ["disputed", "category", "refund", "other", 2]


def test_one_dissenting_arm_clears_a_label(run):
    results = run(
        {"case": lambda request: [RIGHT if request["model"] == "b" else WRONG]},
        {"a": {}, "b": {"model": "b"}},
        repeats=2,
    )
    assert results.disputed_labels.empty


def test_repair_that_hides_its_damage_is_shown(run, stages):
    scripts = {
        "masked": [INVENTED, WRONG],
        "corrupted": [LONG, WRONG],
        "mended": [LONG, RIGHT],
        "good": [RIGHT],
    }
    results = run(scripts, {"plain": {}, "fixing": {"repairs": 2}})
    means = analysis.leaderboard(results.scores, results.metrics.values()).set_index(["metric", "arm"])[
        "mean"
    ]
    assert means["compliant"].to_dict() == {"plain": 0.25, "fixing": 1}
    assert means["correct"].to_dict() == {"plain": 0.75, "fixing": 0.5}
    assert means["usable"].to_dict() == {"plain": 0.25, "fixing": 0.5}
    assert (means["compliant.summary", "plain"], means["correct.order", "fixing"]) == (0.5, 1)
    assert by_case(stages(results, "10_defences").names["damaged"], "metric") == {
        "masked": {"masked"},
        "corrupted": {"corrupted"},
    }
    [warning] = decision_of(results, require={"usable": 0.5}).warnings
    assert "compliance rises by 75.0 points while correctness falls by 25.0 points" in warning

    success = stages["repair_success"].set_index("needed")
    assert success[["repairs", "compliant", "usable"]].T.to_dict("list") == {
        "trim or adjust": [2, 1, 0.5],
        "new content": [1, 1, 0],
    }
    steps = stages["waterfall"].set_index(["metric", "layer"])["gain"]
    assert steps["correct"].to_dict() == {"plain": 0.75, "same request, by chance": 0, "repair 1": -0.25}
    flips = stages["flips"].set_index("metric")
    assert flips.loc["compliant", ["cases_better", "tokens_multiple", "tokens_per_fix"]].tolist() == [
        3,
        1.75,
        18,
    ]
    assert flips.loc["correct", "cases_worse"] == 1
    assert flips["tokens_per_fix"].isna()["correct"]
    summary = stages(results, "07_operations").names["summary"].set_index("arm")
    assert summary.loc["fixing", ["calls", "retried", "first_pass_valid"]].tolist() == [7, 3, 0.25]
    assert summary["fallbacks"].to_dict() == {"plain": 3, "fixing": 0}


def test_the_published_ab_test(outside, cli, tmp_path, stages):
    rows = list(csv.reader((outside / "ticket-ab.csv").open()))
    spent = {"arm": "tokens", "baseline": 333, "defended": 966}
    with (tmp_path / "ab.csv").open("w") as file:
        csv.writer(file).writerows([*row, spent[row[1]]] for row in rows)
    cli("import", tmp_path / "ab.csv", "--format", "table", "--run", tmp_path / "run")
    results = load(tmp_path / "run")
    assert stages(results, "10_defences")["flips"].iloc[0][
        ["net_fixes", "tokens_per_fix"]
    ].tolist() == pytest.approx([10, 2658.6])
    assert "from baseline to defended, compliance rises by 23.8 points" in decision_of(results).warnings[0]


def test_feedback_names_field_rule_and_value_and_then_shows_an_example(run, server):
    run({"case": [record(summary="x" * 21, order=None)]})
    first, second = (request["messages"][-1]["content"] for request in server.requests[1:])
    assert "A refund names its order. order must" in first
    assert "summary" in first and "20" in first and "x" * 21 in first
    assert "shape" not in first
    assert "same answer again" in second
    assert json.loads(second.splitlines()[-1])["order"] == "A1"


def test_a_loop_can_end_the_repairs(run, server):
    run({"case": [LONG]}, {"a": {"repairs": 5, "stop_on_loop": True}})
    assert len(server.requests) == 2


def test_no_expected_value_reaches_a_request(server, write_study, tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    (tmp_path / "check.py").write_text("def check(record, text):\n    return f'saw {record} and {text}'")
    skill = {
        "name": "s",
        "description": "d",
        "prompt": "p",
        "output_schema": SCHEMA,
        "repairs": 2,
        "retries": 0,
    }
    (tmp_path / "skill.yaml").write_text(json.dumps(skill | server.arm()))
    arms = {
        style: server.arm(repairs=3, repair_example=style, constrained=True, review=server.arm())
        for style in ("grounded", "placeholders")
    }
    expected = {"order": "A90210", "summary": "CANARY"}
    cases = [{"id": "c", "input": "refund please", "expected": expected, "note": "CANARY"}]
    arms |= {"skill": {"skill": "skill.yaml"}}
    study = write_study(
        cases, kind="extraction", schema="schema.json", check="check.py", arms=arms, repeats=1
    )
    server.reply = lambda _: WRONG
    asyncio.run(sample(load_study(study), tmp_path / "run", progress=False))
    sent = json.dumps(server.requests)
    assert len(server.requests) == 13
    assert "saw " in sent
    assert not any(value in sent for value in expected.values())


def test_constrained_decoding_is_recorded_and_never_dropped(run, server):
    refuse = [failure(400, "response_format is not supported")]
    results = run(
        {"ignored": [INVENTED], "refused": refuse, "cut": [completion("{", "length")]},
        {"a": {"constrained": True}},
        concurrency=1,
    )
    assert len(server.requests) == 3
    sent = server.requests[0]["response_format"]
    assert all(request["response_format"] == sent for request in server.requests)
    assert results.by_key["ignored", "a", 1].steps[0].sent["response_format.json_schema.strict"] is True
    assert results.study.arms[0].settings["constrained"] == "strict schema, without its rules across fields"
    assert results.by_key["refused", "a", 1].failed
    assert list(results.attempts.query("unenforced")["case"]) == ["ignored"]


def test_a_layer_that_is_off_is_not_enforced_but_still_scored(run, tmp_path):
    (tmp_path / "check.py").write_text(
        "def check(record, text):\n    return {'summary': 'is rude'} if record['summary'] == 'bah' else None"
    )
    arms = {"all": {"repairs": 1}, "schema": {"repairs": 1, "contract": ["schema"]}}
    results = run(
        {"rule": [record(order=None), RIGHT], "check": [record(summary="bah"), RIGHT]}, arms, check="check.py"
    )
    assert results.trials.groupby("arm")["calls"].sum().to_dict() == {"all": 4, "schema": 2}
    assert by_case(results.findings.query("layer != 'expected values'"), "code") == {
        "rule": {"broken-rule"},
        "check": {"failed-check"},
    }
    values = results.scores.set_index(["case", "arm", "metric"])["value"]
    assert [values[case, "schema", "compliant"] for case in ("rule", "check")] == [0, 0]


def test_workflows_are_repaired_by_the_same_loop(server, write_study, tmp_path):
    nodes = node("start", "webhook", path="/x", fields={}), node("tell", "message", to="#team", text="hello")
    good = json.dumps(flow(nodes, "start tell"))
    server.reply = lambda request: (
        good if len(request["messages"]) > 4 else good.replace('"message"', '"mesage"')
    )
    study = write_study(1, arms={"a": server.arm(repairs=2)}, repeats=1)
    asyncio.run(sample(load_study(study), tmp_path / "run", progress=False))
    results = load(tmp_path / "run")
    assert results.trials[["termination", "calls"]].iloc[0].tolist() == ["repaired", 3]
    assert "mesage" in server.requests[1]["messages"][-1]["content"]
    assert analysis.waterfall(results.attempts, analysis.baselines(results.study)).query(
        "metric == 'compliant'"
    )["after"].tolist() == [0, 0, 1]


@pytest.mark.parametrize("reference", ["../outside.json", "file:///etc/hostname", "{server}/schema.json"])
def test_a_ref_stays_inside_the_study(run, server, tmp_path, reference):
    reference = reference.format(server=server.arm()["api_base"])
    with pytest.raises(InputError, match=r"properties\.order\.\$ref leads outside the study's folder"):
        run({"case": [RIGHT]}, schema={"properties": {"order": {"$ref": reference}}})
    assert not server.requests


def test_a_ref_to_a_file_beside_the_schema_is_followed(run, tmp_path):
    (tmp_path / "order.json").write_text(json.dumps({"pattern": "^A"}))
    schema = {"properties": {"category": {}, "order": {"$ref": "order.json"}}}
    findings = run({"case": [record(order="a1")]}, {"a": {}}, schema).findings
    assert list(findings["code"]) == ["wrong-format"]
