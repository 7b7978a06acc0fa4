"""The n8n benchmark, as far as it needs no engine."""

import json
from pathlib import Path

import pytest

import flowassay
from exports import n8n, step
from flowassay.cli import main
from flowassay.kinds.table import load_study
from flowassay.platforms.catalogue import bundled
from flowassay.platforms.n8n.engine.formulas import holds
from flowassay.platforms.rules import has_error
from flowassay.platforms.table import platform_for
from flowassay.platforms.testing.fixtures import ModelReply
from flowassay.platforms.testing.fixtures import Test as OneTest
from flowassay.platforms.testing.models import Model
from flowassay.platforms.testing.services import Services
from flowassay.platforms.testing.values import NodeFailure, Unserved
from flowassay.present.decision import decision_of

STUDIES = Path(__file__).parents[1] / "data/studies"
N8N = platform_for(bundled("n8n"))


def rows(name):
    return [json.loads(line) for line in (STUDIES / name / "cases.jsonl").read_text("utf-8").splitlines()]


def test_its_tasks_are_those_of_the_reference_platform():
    for ours, theirs in zip(rows("n8n"), rows("workflow"), strict=True):
        assert ours["input"].partition("\n\nResources:\n")[0] == theirs["input"]
        assert [{key: test[key] for key in test if key != "now"} for test in ours["tests"]] == theirs["tests"]
        for service, targets in theirs.get("fixtures", {}).items():
            for target, content in targets.items():
                bound = ours["fixtures"][service][target]
                assert (
                    bound["rows"] if isinstance(content, list) and service != "http" else bound
                ) == content
        assert all(ours[tag] == theirs[tag] for tag in ("id", "scenario", "difficulty", "language"))


def test_each_few_shot_arm_has_its_own_sound_example():
    arms = load_study(STUDIES / "n8n/experiments.yaml").arms
    assert len({arm.identity for arm in arms}) == len(arms)
    for example in N8N.catalogue.examples.values():
        assert not has_error(N8N.check(example.workflow).findings)


def test_without_an_engine_only_form_is_measured_and_the_decision_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("FLOWASSAY_ENGINES", str(tmp_path))
    first, second = rows("n8n")[:2]
    answers = {"wrong task": second["reference"], "idle": n8n([step("rest")], "go rest")}
    lines = (
        json.dumps({"case": first["id"], "arm": arm, "output": json.dumps(each)})
        for arm, each in answers.items()
    )
    (tmp_path / "answers.jsonl").write_text("\n".join(lines))
    options = [
        "--format",
        "table",
        "--study",
        str(STUDIES / "n8n/study.yaml"),
        "--run",
        str(tmp_path / "run"),
    ]
    assert main(["import", str(tmp_path / "answers.jsonl"), *options]) == 0
    assert "flowassay engine install n8n" in capsys.readouterr().out
    run = flowassay.load(tmp_path / "run")
    assert "tests_passed" not in run.metrics and "total" not in run.metrics
    scores = run.scores.query("metric == 'executable'").set_index("arm")["value"]
    assert scores.to_dict() == {"wrong task": 1, "idle": 0}
    assert any("measured form only" in each for each in decision_of(run).warnings)


def test_without_an_engine_validate_says_what_it_left_out(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("FLOWASSAY_ENGINES", str(tmp_path))
    assert main(["validate", str(STUDIES / "n8n/study.yaml")]) == 0
    assert "No reference was run" in capsys.readouterr().out


def scheduled(*rules, zone="UTC"):
    export = n8n([step("at", "scheduleTrigger", 1.2, rule={"interval": [*rules]}), step("rest")], "at rest")
    export["settings"]["timezone"] = zone
    return N8N.marking(N8N.check(export | {"nodes": export["nodes"][1:]}).workflow)


def monthly(day):
    return {"field": "months", "triggerAtDayOfMonth": day, "triggerAtHour": 9, "triggerAtMinute": 30}


def cron(expression):
    return {"field": "cronExpression", "expression": expression}


@pytest.mark.parametrize(
    ("rules", "zone", "is_same"),
    [
        ([cron("0 30 9 5,20 * *")], "Asia/Shanghai", True),
        ([monthly(5), monthly(20)], "Asia/Shanghai", True),
        ([cron("30 1 5,20 * *")], "UTC", True),
        ([cron("30 9 5,20 * *")], "UTC", False),
        ([cron("30 9 5 * *")], "Asia/Shanghai", False),
        ([cron("twice a month")], "Asia/Shanghai", False),
    ],
)
def test_schedules_are_compared_by_when_they_fire(rules, zone, is_same):
    answer, reference = scheduled(*rules, zone=zone), scheduled(cron("30 9 5,20 * *"), zone="Asia/Shanghai")
    assert answer.starts_as(answer.workflow.triggers[0], reference) == is_same


@pytest.mark.parametrize(
    ("prompt", "answer"),
    [
        ("Is it billing or repair? The tap leaks", "repair"),
        ("Extract the room. The tap leaks", "attic"),
        ('Reply in JSON, as {"room": "..."}. The tap leaks', '{"room": "attic"}'),
        ("Write an apology. Give only the text, and do not extract any room. The tap leaks", "⟦AI text 1⟧"),
        ("Write a note to the billing and repair teams. The tap leaks", "⟦AI text 1⟧"),
    ],
)
def test_a_plain_prompt_gets_what_it_asks_for(prompt, answer):
    test = OneTest(name="t", ai=[ModelReply(when="tap leaks", choice="repair", fields={"room": "attic"})])
    assert Model(Services(test, {}, frozenset({"billing", "repair"}))).answer(prompt) == answer


def test_a_formula_is_true_false_invalid_or_beyond_the_stand_in():
    row = {"name": "O'Neil", "days": 31, "paid": None}
    assert holds("""AND({name} = 'O\\'Neil', OR(days > 30, paid), NOT({paid}), {paid} = "")""", row)
    assert not holds("{days} & '' = '30'", row)
    for invalid in ("{nam} = 'x'", "{name} = 'O'Neil'", "AND({days} > 1"):
        with pytest.raises(NodeFailure):
            holds(invalid, row)
    with pytest.raises(Unserved):
        holds("IS_AFTER({name}, TODAY())", row)
