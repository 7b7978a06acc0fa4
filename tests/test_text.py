"""The text kind: reading answers, studies with choices, and their chapter."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

import flowassay
from flowassay import analysis
from flowassay.errors import InputError
from flowassay.kinds.text.scorer import TextScorer
from flowassay.present import cautions
from flowassay.records import Case, Step, Trial
from texts import gsm8k_agreement, macro_f1_coverage

LABELS = ["billing", "fault", "card_arrival", "lost_or_stolen_card", "not_spam"]
QUESTION = "She works for 4 weeks at 3 shops. What does she earn?"


def assess(reply, expected, finish="stop", **settings):
    scorer = TextScorer({"choices": [], "match": "final", "tolerance": {}} | settings)
    trial = Trial("c", "a", 1, "", "sampled", [Step("generate", reply=reply, finish_reason=finish)], reply)
    return scorer.assess(Case("c", "c", QUESTION, {"answer": expected}), trial)


def passes(replies, expected, **settings):
    return [reply for reply in replies if assess(reply, expected, **settings).metrics["correct"]]


def test_a_number_is_found_however_it_is_given():
    replies = [
        "42", "42.0", "$42.", "**42**", "6*7=42\n#### 42", "A: 42", "The answer is 42.", "Answer:\n\n42 dollars",
        r"So \(\boxed{42}\).", "\\[\n\\boxed{\\$42}\n\\]", r"\boxed{42 \text{ dollars}}", "<answer>42</answer>",
        '{"steps": "6 and 7", "answer": 42}', "<think>The answer is 41</think>42", "First 6.\nSo 6 * 7 = 42",
        "The answer is 42 because 6 x 7 is that.", "The answer is 41. Wait, no. The answer is 42.", "答案是42。",
        "Over 4 weeks, she earns $42.", "She earns **$42** from 14 sales.\nHope that helps!", "42 (6 x 7)",
        "42\n\nThat is 6 times 7.", "#### Step 1\nTake 6.\n#### Step 2\nShe earns 42.", "**Final Answer:** 42",
        "The answer is 42, not 43.", "Answer: 42\nLet me check if the answer is 7 times 6.", "x = 42",
        "<|channel|>analysis<|message|>41?<|end|><|channel|>final<|message|>42", "**Answer: 42**",
        "The final answer is $\\boxed{42}$. I hope it is correct.", "### Final Answer\nShe earns $42.",
    ]  # fmt: skip
    assert passes(replies, "42") == replies


def test_a_hedged_denied_or_other_number_fails():
    replies = [
        "42 or 43", "43 or 42", "The answer is 42 or 43.", "A: 41-42", "between 40 and 42", "not 42", "42, 43",
        "The answer is not 42.", "It isn't 42", "I don't think the answer is 42", "more than 42", "-42", "420",
        "4.2", r"\boxed{43} or \boxed{42}", r"\boxed{42} or 43", "The answer is 42. Or maybe 43.", "42 (or 43)",
        "The answer is 43 or the answer is 42", "Answer: 42\nAlternatively, 43.", "43\n42", "<think>42", "",
        "It is 42 at first.\nAnswer: 43", '{"answer": [42, 43]}', "42 or 4", "42/5", "42^2", r"\boxed{42\pi}",
        "42 or more", "It could be 43. Or 42.", "42 is wrong.", "Answer: unknown. I saw 42.", "3 to 42",
        "x = 43 or x = 42", r"43 or \boxed{42}", '{"answer": 43} or {"answer": 42}', "42 million", "42 + 1",
    ]  # fmt: skip
    assert passes(replies, "42") == []


@pytest.mark.parametrize(
    ("expected", "right", "wrong", "settings"),
    [
        ("1,000", ["1000", "$1,000.00", r"\boxed{1{,}000}"], ["1", "100"], {}),
        ("0.5", ["1/2", r"\boxed{\frac{1}{2}}", "50%", ".5"], ["1/3", "5"], {}),
        ("50%", ["50", "50 %"], ["0.5%"], {}),
        ("007", ["007"], ["7"], {}),
        ("3", ["Three."], ["three or four"], {}),
        ("3.14", ["3.149"], ["3.16"], {"tolerance": {"within": 0.01}}),
        ("Paris", ["Paris", " Paris\n"], ["paris", "Paris.", "Answer: Paris"], {"match": "exact"}),
        (["NYC", "New York"], ["nyc", "It is New York."], ["York", "New York or Boston"], {}),
        ("C", ["c"], ["C++", "C#"], {}),
        ("yes", ["Yes, it is.", "Yes."], ["No.", "Yes or no", "yesterday"], {}),
        (
            "Paris",
            ["paris.", "The capital of France is **Paris**.", "Paris is the capital.",
             "Paris\n\nIt lies on the river Seine."],
            ["Not Paris", "It is not Paris.", "Paris or Lyon", "Paris, Lyon", "Lyon\nParis", "It could be Paris",
             "Paris (or Lyon)", "Paris is the wrong answer", "Paris Hilton", "I don't think it is Paris."],
            {},
        ),
        (
            "billing",
            ["Billing.", '"billing"', "Label: billing", '```json\n{"type": "billing"}\n```', "This is a billing issue.",
             "billing\n\nThe customer sees a fault in the invoice.", "billing, not fault",
             "It is not fault, it is billing."],
            ["not billing", "non-billing", "billing or fault", "billing, fault", "billing\nfault", "billing_dispute",
             "This isn't about billing.", "billing/fault", "billing: no", "billing - could also be fault", "fault"],
            {"choices": LABELS},
        ),
        ("lost_or_stolen_card", ["Lost or stolen card", "It is lost_or_stolen_card."], ["card"], {"choices": LABELS}),
        ("not_spam", ["not spam", "This is not spam."], ["spam"], {"choices": [*LABELS, "spam"]}),
        ("A", ["A", "(A)", "A) Paris", "A: Paris", "The answer is A."], ["A or B", "A cat", "A: B"],
         {"choices": [*"ABCD"]}),
    ],
)  # fmt: skip
def test_matching(expected, right, wrong, settings):
    assert passes(right + wrong, expected, **settings) == right


def test_each_failure_has_its_finding():
    def code(*arguments, **settings):
        return assess(*arguments, **settings).findings[0].code

    assert code("42 or 43", "42") == "unclear-answer" and code("43", "42") == "wrong-answer"
    assert code("So far we have a total of 42", "42", "length") == "truncated"
    assert code("refunds", "billing", choices=LABELS) == "unknown-label"
    assert code("billing, fault", "billing", choices=LABELS) == "two-answers"


def test_a_plain_study_agrees_with_gsm8k(outside, tmp_path):
    agrees = gsm8k_agreement(outside / "text/gsm8k-solutions.jsonl", tmp_path)
    assert len(agrees) == 5276 and agrees.mean() >= 0.99


def test_the_manuals_study_reads_banking77(outside, tmp_path):
    manual = (Path(__file__).parents[1] / "docs/text.md").read_text()
    text = re.search(r"```yaml\n(.*?)```", manual, re.S)[1]
    (tmp_path / "s.yaml").write_text(
        text.replace("banking77-test.csv", str(outside / "text/banking77-test.csv"))
    )
    study = flowassay.load_study(tmp_path / "s.yaml")
    assert len(study.settings["choices"]) == 77 and "\ncard_arrival\n" in study.arms[0].prompt
    assert all(case.expected and not case.tags for case in study.cases)


def test_ids_made_from_inputs_survive_sorting(write_study):
    rows = [{"text": text, "expected": "1"} for text in ("a", "b", "a")]
    first, second = (flowassay.load_study(write_study(each, kind="text")).cases for each in (rows, rows[1:]))
    assert {case.id for case in second} < {case.id for case in first} and first[0].cluster == first[2].cluster


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"choices": ["biling", "fault"]}, 'line 1 .*"billing" is not one of the choices'),
        ({"choices": ["billing", "Billing"]}, "the same choice"),
        ({"choices": "expected"}, "at least two"),
        ({"choices": "labels.txt"}, "labels.txt"),
        ({"expected": "label"}, 'no column "label"'),
        ({"match": "numeric"}, "is not a number"),
        ({"arms": {"a": {"model": "openai/m", "constrained": True}}}, "needs the study's choices"),
    ],
)
def test_a_faulty_study_is_explained(write_study, keys, message):
    with pytest.raises(InputError, match=message):
        flowassay.load_study(
            write_study([{"id": "c", "input": "x", "expected": "billing"}], kind="text", **keys)
        )


def test_a_study_with_choices_from_run_to_chapters(server, write_study, cli, tmp_path, stages):
    cases = [
        {"id": f"c{n}", "input": str(n), "expected": "fault" if n % 4 == 0 else "billing"} for n in range(40)
    ]

    def reply(request):
        right = cases[int(request["messages"][1]["content"])]["expected"]
        if "response_format" in request:
            return json.dumps({"answer": right})
        if request["model"] == "lazy":
            return "billing"
        return right if right == "billing" or len(request["messages"]) > 2 else "broken <b>thing</b>"

    server.reply = reply
    arms = {"lazy": server.arm("lazy"), "plain": server.arm()}
    arms |= {"repaired": server.arm(repairs=1), "constrained": server.arm(constrained=True)}
    (tmp_path / "labels.txt").write_text("billing\r\n\r\nfault\r\n", encoding="utf-8-sig")
    cli(
        "run",
        write_study(cases, kind="text", choices="labels.txt", repeats=1, arms=arms),
        "--run",
        tmp_path / "r",
    )
    run = flowassay.load(tmp_path / "r")
    assert "\nbilling\nfault" in server.requests[0]["messages"][0]["content"]
    stages(
        run,
        "03_stability",
        "05_error_taxonomy",
        "10_defences",
        "12_classes",
        "13_combinations",
    )
    assert stages["macro_f1"].set_index("arm")["macro_f1"].to_dict() == pytest.approx(
        {"lazy": 3 / 7, "plain": 0.5, "repaired": 1, "constrained": 1}
    )
    assert (
        stages["confusion"]
        .query("arm == 'plain' and expected == 'fault'")["given"]
        .item()
        .startswith("(none")
    )
    assert stages["classes"].query("arm == 'lazy'")["recall"].tolist() == [0, 1]
    [warning] = cautions.of_run(run, "repaired")
    assert "lazy (75.0%)" in warning and "no better" in warning and "repaired" not in warning
    assert "<b>thing" not in stages.html


@pytest.mark.parametrize("reference", [{}, {"expected": "The meeting was moved to the first Monday of May."}])
def test_prose_is_decided_by_its_scorer_alone(server, write_study, cli, tmp_path, stages, reference):
    (tmp_path / "mine.py").write_text("def brief(case, trial):\n    return len(trial.output) < 20\n")
    server.reply = lambda request: "It moved." if request["model"] == "terse" else "It moved, " * 9
    cases = [{"id": f"c{n}", "input": f"Sum up {n}", **reference} for n in range(12)]
    arms = {name: server.arm(name) for name in ("terse", "wordy")}
    study = write_study(cases, kind="text", scorers=["mine.py:brief"], metric="brief", repeats=1, arms=arms)
    cli("validate", study)
    cli("run", study, "--run", tmp_path / "r")
    run = flowassay.load(tmp_path / "r")
    assert list(run.metrics) == ["brief"] and len(server.requests[0]["messages"]) == 1
    stages(
        run, "03_stability", "05_error_taxonomy", "10_defences", "12_classes", "13_combinations", "08_summary"
    )
    assert stages["decision"].loc[0, ["decision", "arm"]].tolist() == ["ship", "terse"]


def test_a_judge_settles_only_what_matching_cannot(server, write_study, cli, tmp_path):
    replies = {"same": "Paris", "synonym": "The City of Light", "miscount": "41"}
    cases = [
        {"id": name, "input": name, "expected": "42" if name == "miscount" else "Paris"} for name in replies
    ]
    server.reply = lambda request: replies.get(
        request["messages"][-1]["content"], '{"reason": "So.", "score": 1}'
    )
    (tmp_path / "rubric.md").write_text("Does it mean the expected answer?")
    judges = {"means": server.arm("judge", rubric="rubric.md", settles="correct")}
    study = write_study(cases, kind="text", repeats=1, arms={"a": server.arm()}, judges=judges)
    cli("run", study, "--run", tmp_path / "r")
    scores = flowassay.load(tmp_path / "r").scores.query("metric == 'correct'").set_index("case")["value"]
    assert scores.to_dict() == {"same": 1, "synonym": 1, "miscount": 0}


def test_a_case_counts_once_in_macro_f1():
    rows = [("1", "x", "x")] * 5 + [("2", "x", "y"), ("3", "y", "y")]
    labels = pd.DataFrame(rows, columns=["case", "expected", "given"]).assign(
        arm="a", cluster=lambda t: t["case"]
    )
    assert analysis.macro_f1(labels)["macro_f1"].item() == pytest.approx(2 / 3)


@pytest.mark.parametrize("shape", [(2, 30, 0.9, 2.0), (77, 154, 0.7)])
def test_macro_f1s_interval_covers_with_rare_classes(shape):
    held, width = macro_f1_coverage(40, *shape)
    assert held >= 0.9 and width < 0.6
