import json

import pytest
import yaml

from flowassay.kinds.table import KINDS, load_study
from flowassay.kinds.workflow import rubric
from flowassay.platforms.schedules import same_schedule
from flowassay.records import Trial
from workflows import assess, case, codes, flow, node, rule

CLAIM = node("claim", "form", name="Claim", fields={"id": "string", "amount": "number"})


def routing(op=">", limit=10_000, subject="Claim {{claim.id}}"):
    nodes = [
        CLAIM,
        node("is_large", "condition", rules=[rule("{{claim.amount}}", op, limit)]),
        node("ask_manager", "approval", approver="manager", subject=subject),
        node("ask_lead", "approval", approver="team lead", subject=subject),
        node("finish", "end"),
    ]
    ends = [
        f"ask_{who}:{branch} finish" for who in ("manager", "lead") for branch in ("approved", "rejected")
    ]
    return flow(nodes, "claim is_large:true ask_manager", "is_large:false ask_lead", *ends)


ROUTING = case(
    "Claims over 10,000 go to the manager, the others to the team lead.",
    reference=routing(),
    tests=[
        {
            "name": f"amount {amount:,}",
            "input": {"id": "C-1", "amount": amount},
            "expect": [{"service": "approval", "target": who, "mentions": ["C-1"]}],
        }
        for amount, who in [(12_000, "manager"), (10_000, "team lead"), (9_000, "team lead")]
    ],
)


def test_a_reversed_condition_passes_the_static_checks_and_fails_the_run():
    assessment = assess(routing("<"), ROUTING)
    [finding] = assessment.findings
    assert (assessment.metrics["valid"], assessment.metrics["executable"]) == (1, 0)
    assert finding.message.startswith("amount 12,000: the approval went to team lead; expected manager.")
    assert (finding.code, finding.node, finding.fix) == (
        "wrong-condition",
        "is_large",
        'Use ">" in place of "<".',
    )
    assert (assessment.metrics["completeness"], assessment.metrics["logic"]) == (100, pytest.approx(100 / 3))


@pytest.mark.parametrize("answer", [routing(">="), routing(limit=9_000)])
def test_the_threshold_itself_counts(answer):
    assert codes(assess(answer, ROUTING)) == {"wrong-condition"}


def test_wording_is_free_but_requested_facts_are_not():
    assert assess(routing(subject="请审批 {{claim.id}}，谢谢"), ROUTING).metrics["total"] == 100
    assert 'does not mention "C-1"' in assess(routing(subject="A claim"), ROUTING).findings[0].message


def test_another_trigger_is_incomplete():
    answer = json.dumps(routing()).replace('"name": "Claim"', '"name": "Expenses"')
    assessment = assess(answer, ROUTING)
    assert codes(assessment) == {"wrong-trigger"}
    assert assessment.metrics["completeness"] == pytest.approx(200 / 3)


ROW = {"id": "{{claim.id}}", "amount": "{{claim.amount}}"}
KEY = {"id": "{{claim.id}}"}
SAVING = case(
    fixtures={"database": {"claims": [{"id": "C-1", "amount": 1}, {"id": "C-2", "amount": 2}]}},
    tests=[
        {
            "name": change,
            "input": {"id": id, "amount": 7},
            "expect": [
                {
                    "service": "database",
                    "target": "claims",
                    "change": change,
                    "values": {"id": id, "amount": 7},
                }
            ],
        }
        for id, change in [("C-1", "changed"), ("C-9", "added")]
    ],
)


def write(id, mode, **params):
    return node(id, "db_write", table="claims", mode=mode, **params)


@pytest.mark.parametrize(
    "answer",
    [
        flow([CLAIM, write("save", "upsert", values=ROW, where=KEY)], "claim save"),
        flow(
            [CLAIM, write("drop", "delete", where=KEY), write("add", "insert", values=ROW)], "claim drop add"
        ),
        flow(
            [
                CLAIM,
                node("find", "db_read", table="claims", where=KEY),
                node("is_new", "condition", rules=[rule("{{find.first}}", "empty")]),
                write("add", "insert", values=ROW),
                write("amend", "update", values=ROW, where=KEY),
            ],
            "claim find is_new:true add",
            "is_new:false amend",
        ),
    ],
)
def test_any_way_to_the_right_end_state_passes(answer):
    assert assess(answer, SAVING).findings == []


@pytest.mark.parametrize(
    ("saving", "complaint"),
    [
        (write("save", "insert", values=ROW), "expected a row to be changed"),
        (
            write("save", "upsert", values=ROW | {"amount": "${{claim.amount}}"}, where=KEY),
            'amount is "$7"; expected 7',
        ),
        (write("save", "upsert", values=ROW | {"paid": True}, where=KEY), "paid was changed too"),
        (write("save", "upsert", values={"amount": 7}, where={}), "was not asked for"),
    ],
)
def test_a_wrong_end_state_is_described(saving, complaint):
    findings = assess(flow([CLAIM, saving], "claim save"), SAVING).findings
    assert any(complaint in finding.message for finding in findings)


def test_a_failing_service_needs_its_error_branch():
    task = case(
        tests=[
            {
                "name": "down",
                "fail": [{"service": "email"}],
                "expect": [{"service": "message", "target": "#ops"}],
            }
        ]
    )
    nodes = [CLAIM, node("mail", "email", to="a", subject="s", body="b")]
    assert codes(assess(flow(nodes, "claim mail"), task)) == {"unhandled-failure"}
    handled = flow(
        [*nodes, node("warn", "message", to="OPS", text="{{mail.error}}")], "claim mail:error warn"
    )
    assert assess(handled, task).findings == []


def test_runs_are_bounded_in_steps_and_size():
    task = case(tests=[{"name": "any", "expect": []}])
    loops = [node(f"loop_{depth}", "loop", items=list(range(50))) for depth in range(8)]
    nested = flow(
        [CLAIM, *loops, node("tell", "message", to="a", text="b")],
        f"claim {' '.join(f'loop_{n}:each' for n in range(8))} tell",
    )
    assert any("more than 2,000 steps" in finding.message for finding in assess(nested, task).findings)
    doubling = [
        node(f"map_{n}", "map", values={"text": f"{{{{map_{n - 1}.text}}}}" * 9 if n else "x"})
        for n in range(40)
    ]
    growing = flow([CLAIM, *doubling], " ".join(["claim", *(each["id"] for each in doubling)]))
    assert any("grow too large" in finding.message for finding in assess(growing, task).findings)


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (("0 9 * * 1-5", "Asia/Shanghai"), ("0 1 * * MON-FRI", "UTC"), True),
        (("*/15 * * * *", "UTC"), ("0,15,30,45 * * * *", "Europe/Paris"), True),
        (("0 9 * * 0", "UTC"), ("0 9 * * 7", "UTC"), True),
        (("0 9 * * *", "Europe/London"), ("0 9 * * *", "UTC"), False),
        (("* * * * *", "UTC"), ("* * * * 1-6", "UTC"), False),
        (("0 9 1 * *", "UTC"), ("0 9 1 1 *", "UTC"), False),
    ],
)
def test_schedules_are_compared_by_when_they_fire(first, second, same):
    assert same_schedule(first, second) is same


def test_rubric_reference_value():
    assert rubric.total(dict(zip(rubric.WEIGHTS, (96, 94, 95, 92, 96), strict=True)), rubric.WEIGHTS) == 94.75


def test_post_processing_is_reported_beside_the_raw_score():
    text = json.dumps(flow([CLAIM, write("save", "insert", values=ROW)], "claim save"))
    names = ("executable", "executable_repaired", "executable_defaults")
    assert [assess(text + "}").metrics[name] for name in names] == [0, 1, 1]
    assert [assess(text.replace('"mode": "insert", ', "")).metrics[name] for name in names] == [0, 0, 1]


def test_a_team_declares_its_own_platform(tmp_path, write_study):
    nodes = {
        "on_alarm": {"outputs": {"level": "number"}, "effect": {"action": "receive"}},
        "rota": {
            "params": {"team": {"type": "string"}},
            "outputs": {"phone": "string"},
            "effect": {"action": "fetch", "service": "rota", "target": "team"},
        },
        "sms": {
            "params": {"number": {"type": "string"}, "words": {"type": "string"}},
            "effect": {"action": "send", "service": "sms", "target": "number", "text": ["words"]},
        },
    }
    (tmp_path / "ours.yaml").write_text(yaml.safe_dump({"name": "Pager", "nodes": nodes}))
    right = flow(
        [
            node("alarm", "on_alarm"),
            node("who", "rota", team="ops"),
            node("page", "sms", number="{{who.phone}}", words="Level {{alarm.level}}"),
        ],
        "alarm who page",
    )
    test = {
        "name": "level 3",
        "input": {"level": 3},
        "expect": [{"service": "sms", "target": "555", "mentions": [3]}],
    }
    task = {
        "id": "1",
        "input": "Page ops",
        "reference": right,
        "fixtures": {"rota": {"ops": {"phone": "555"}}},
        "tests": [test],
    }
    study = load_study(
        write_study([task], catalogue="ours.yaml", weights={"structure": 0, "readability": 0, "economy": 0})
    )
    assert "- sms(number: string, words: string)" in study.arms[0].prompt
    assert "db_read" not in study.arms[0].prompt
    wrong = Trial("1", "a", 1, "", "imported", output=json.dumps(right).replace("{{who.phone}}", "911"))
    assessment = KINDS["workflow"].scorer(study.settings).assess(study.cases[0], wrong)
    assert "level 3: the sms went to 911; expected 555." in [
        finding.message for finding in assessment.findings
    ]
    assert assessment.metrics["total"] == pytest.approx(30 * 50 / 55)
