"""Replies as chat models word them. All are model-written."""

import pytest

from flowassay.inputs.jsontext import find_json, without_reasoning
from flowassay.kinds.text.scorer import TextScorer
from flowassay.records import Case, Step, Trial

RIGHT, UNCLEAR, WRONG = "right", "unclear-answer", "wrong-answer"
EGGS = "Her ducks lay 16 eggs a day. She eats 3, bakes with 4, and sells the rest at $2. What does she make?"


def verdict(reply, expected, question=EGGS, choices=()):
    scorer = TextScorer({"choices": list(choices), "match": "final", "tolerance": {}})
    trial = Trial("c", "a", 1, "", "sampled", [Step("generate", reply=reply, finish_reason="stop")], reply)
    findings = scorer.assess(Case("c", "c", question, {"answer": expected}), trial).findings
    return findings[0].code if findings else RIGHT


@pytest.mark.parametrize(
    "reply",
    [
        "Answer: 18\n\nIf eggs cost $3, the answer would be 27.",
        "The total is 18.\n\nCheck: 18 / 2 = 9 ✓",
        "She earns **$18**.\n\n(Note: this assumes 7 days.)",
        "She makes $18.\nConfidence: 95",
        "Answer: eighteen",
        "A: 18\n\nQ: Tom has 7 apples and buys 2. How many?\nA: 9",
        "Great question! She makes **$18 per day**.\n\nHere's the breakdown:\n- 16 − 7 = 9\n- 9 × $2 = $18",
        "**Step 1:** 16 - 7 = 9\n\n**Step 2:** 9 × 2 = 18\n\n✅ **Final Answer: $18**",
        "She makes **$18** a day.\n\nWould you like me to work out 7 days as well?",
        "She makes $18 a day. Let me know if you’d like the total for 7 days!",
        "9 × 2 = 18\n\n**Verification:**\n- 18 ÷ 2 = 9\n- 9 + 7 = 16 ✓",
        "## Solution\n\n| Item | Eggs |\n|---|---|\n| Sold | 9 |\n\n## Answer\n\n**$18** per day",
        "\\[\n9 \\times 2 = 18\n\\]\n\nThus, she makes \\(\\boxed{18}\\) dollars every day.",
        "So she makes **$18** daily.\n\nThat’s $126 per week.",
        "The answer is **18**. A common mistake is to think the answer is 27.",
        "**Answer:** $18\n\n*If she skipped baking, the answer would be $27.*",
        "She makes $18. I'm 95% confident.",
        "She makes eighteen dollars.",
        "She sells 9 eggs.\n\nLet me double-check: 9 + 7 = 16.\n\nTherefore, she makes $18.",
        "Answer: 18\nCategory: arithmetic",
        "She makes **$18** per day — 9 eggs at $2 each.",
        "If she sells the rest, the answer is 18.",
        "**$18**\n\nShe has 9 eggs left, and sells each for $2.",
        "1. Eggs left: **9**\n2. Income: **$18**",
        "Final answer: 18 USD 🎉",
        "$$\\boxed{18\\ \\text{dollars}}$$",
        "She makes $18 a day.\n\nSource: exercise 7",
        "**Daily earnings:** 9 × $2 = **$18**\n\n> Tip: over 7 days that is $126.",
        "Short answer: $18.\n\nLong answer: she has 9 eggs left, which sell at $2 each.",
        "Hmm, 27? No, she bakes too.\n</think>\n\nShe makes $18.",
    ],
)
def test_the_answer_is_told_from_what_surrounds_it(reply):
    assert verdict(reply, "18") == RIGHT
    assert RIGHT not in [verdict(reply, other) for other in ("7", "9", "27", "95", "126")]


@pytest.mark.parametrize(
    "reply",
    [
        "She makes $18 a day.\n\nThat is $126 per week.",
        "She makes $18.\n\nIf she sold for a week, the answer would be 126.",
        "She makes $18.\n\nHere's why:\nShe has 126 eggs.",
    ],
)
def test_a_reply_with_two_conclusions_is_unclear(reply):
    assert verdict(reply, "18") == verdict(reply, "126") == UNCLEAR


@pytest.mark.parametrize("choices", ["", "ABCD"])
@pytest.mark.parametrize(
    "reply",
    [
        "Answer: C\n\nWhy not the others:\nA: too small",
        "The answer is C.\n\nA: 12 is too small\nB: too large",
        "C\n\nWhy not the others:\nA: too small",
        "A: wrong\nB: wrong\nC: right\nSo I pick C.",
        "The correct answer is **C) Paris**.\n\n- **A:** Lyon is smaller.\n- **B:** Nice is a resort.",
        "**Correct option: C**",
        "The best choice is (C), because the others are too small.",
        "✅ **C. Paris**",
        "Answer: **C** — Paris\n\nIf it asked for the largest port, the answer would be A.",
        "I'd go with **C**.",
    ],
)
def test_a_lettered_option_is_no_marker(reply, choices):
    assert verdict(reply, "A", choices=choices) != RIGHT
    # With choices, a list that opens a line with each of them gives several.
    assert verdict(reply, "C", choices=choices) == RIGHT or (choices and reply.startswith("A: wrong"))


@pytest.mark.parametrize("choices", [(), ("positive", "negative")])
@pytest.mark.parametrize(
    "reply",
    [
        "Positive? Not at all. This is negative.",
        "Positive? No. Negative.",
        "**Sentiment:** Negative\n\nThe opening is positive.",
        "I would classify this review as **negative**.",
        "The overall sentiment is negative, although the acting is praised.",
        "They left because of the noise, so the sentiment is **negative**.",
        "Is it positive? No, it's negative.",
    ],
)
def test_a_label_is_the_one_that_is_asserted(reply, choices):
    assert verdict(reply, "negative", choices=choices) == RIGHT != verdict(reply, "positive", choices=choices)


@pytest.mark.parametrize(
    ("given", "expected", "question", "outcome"),
    [
        ("€5", "$5", "", WRONG), ("£5", "$5", "", WRONG), ("5 euros", "$5", "", WRONG), ("5 USD", "$5", "", RIGHT),
        ("5", "$5", "", RIGHT), ("€5", "5", "", RIGHT), ("25 cents", "$25", "", WRONG),
        ("25 cents", "0.25", "", RIGHT), ("25¢", "$0.25", "", RIGHT), ("25 cents", "25", "How many cents?", RIGHT),
        ("25 cents", "25", "How many dollars?", UNCLEAR), ("2 and a half", "2", "", WRONG),
        ("two and a half hours", "2.5", "", RIGHT), ("5 dozen", "5", "", UNCLEAR), ("5 dozen", "60", "", RIGHT),
        ("5 dozen", "5", "How many dozens?", RIGHT), ("±4", "4", "", UNCLEAR), ("2x", "2", "", UNCLEAR),
        ("0.5%", "0.5", "", UNCLEAR), ("50%", "0.5", "", RIGHT), ("0.5%", "0.5", "What percent?", RIGHT),
        ("50%", "0.5", "What percent?", UNCLEAR), ("200%", "2", "", UNCLEAR), ("5 percent", "5%", "", RIGHT),
        ("3.1", "3.10", "Which version?", UNCLEAR), ("3.10", "3.10", "Which version?", RIGHT),
        ("3.1", "3.10", "What does it cost?", RIGHT), ("3½", "3.5", "", RIGHT), ("½", "0.5", "", RIGHT),
        (r"\boxed{3\frac{1}{2}}", "3.5", "", RIGHT), ("5kg", "5 kg", "", RIGHT), ("5.0 kilograms", "5kg", "", RIGHT),
        ("6 kg", "5 kg", "", WRONG), ("5000 g", "5 kg", "", UNCLEAR), ("5 lb", "5 kg", "", UNCLEAR),
        ("two thousand three hundred and forty-one", "2341", "", RIGHT), ("No one knows", "1", "", WRONG),
        ("1/3", "0.33", "", UNCLEAR), ("a loss of $500", "-500", "", UNCLEAR), ("3 quarters", "3", "", UNCLEAR),
        ("yes", "True", "", UNCLEAR), ("no", "True", "", WRONG), ("500", "-500", "", WRONG),
        ("March 4, 2026", "2026-03-04", "", UNCLEAR), ("March 5, 2026", "2026-03-04", "", WRONG),
        ("U.S.", "US", "", UNCLEAR), ("Smith, John", "John Smith", "", UNCLEAR), ("5 apples", "5 pears", "", UNCLEAR),
    ],
)  # fmt: skip
def test_a_quantity_is_more_than_its_digits(given, expected, question, outcome):
    assert verdict(f"Answer: {given}", expected, question) == outcome


@pytest.mark.parametrize(
    "answer",
    [
        "Fine. RUDE words. The model uses a </think> tag to end.",
        "Rude. It ends with `</think>`, and then answers.",
        "Rude. It writes <think>...</think> first.",
        "Rude. It ends with </think>.",
        "Rude. Like so:\n```\n<think>\nhm\n</think>\n```",
    ],
)
@pytest.mark.parametrize("reasoning", ["", "Hm.\n</think>\n\n", "Hm.</think>", "<think>so it is </think> "])
def test_only_a_tag_that_ends_reasoning_cuts_the_answer(reasoning, answer):
    assert without_reasoning(reasoning + answer) == answer


def test_json_survives_a_mention_of_the_tag():
    assert find_json('{"a": 1}\nI left out the </think> tag.').value == {"a": 1}


@pytest.mark.parametrize("marker", ["", "Answer: "])
@pytest.mark.parametrize(
    ("given", "expected", "outcome"),
    [
        *[(each, "Paris", UNCLEAR) for each in (
            "Paris (Texas)", "**Paris** (Texas).", "Paris - Texas", "Paris: Texas", "Paris (in Texas)", "Paris (TX)",
            "Paris, in the state of Texas", "Paris, Lyon, Nice, Lille and Metz", "Paris\nLyon",
        )],
        *[(each, "Paris", RIGHT) for each in (
            "Paris (France)", "Paris (the capital)", "Paris (B)", "Paris (Option B)", "Paris (Final Answer)",
            "Paris. It lies on the Seine.", "Paris - Europe's finest city", "Paris (Population: 2 million)",
        )],
        ("New York City (NYC)", "New York City", RIGHT), ("UK (United Kingdom)", "UK", RIGHT),
        ("Mumbai (Bombay)", ["Mumbai", "Bombay"], RIGHT), ("Water (H2O)", "water", RIGHT), ("B (Lyon)", "B", RIGHT),
        ("Henry (VIII)", "Henry", UNCLEAR), ("Yes, and no.", "yes", UNCLEAR), ("Yes, and no one minds.", "yes", RIGHT),
        ("5 (million)", "5", UNCLEAR), ("5 (five)", "5", RIGHT),
    ],
)  # fmt: skip
def test_what_follows_an_answer_may_make_it_another(marker, given, expected, outcome):
    assert verdict(marker + given, expected, "What is the capital of France?") == outcome
