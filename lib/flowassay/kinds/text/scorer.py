"""Scoring a label or a short answer. Prose has no score here, and is left to a judge or the user's scorer."""

import re
from collections.abc import Mapping
from typing import Any

from flowassay.defence import attempts
from flowassay.errors import InputError, quote, suggest
from flowassay.inputs.facts import states
from flowassay.inputs.jsontext import without_reasoning
from flowassay.inputs.values import label
from flowassay.kinds.kind import Assessment, Scorer
from flowassay.kinds.text.contract import TextContract, answer_schema
from flowassay.kinds.text.final import KEY, Final, final_of
from flowassay.kinds.text.numbers import number_of
from flowassay.kinds.text.phrases import bare, is_alike, is_qualified, named
from flowassay.kinds.text.quantities import as_number, in_digits
from flowassay.records import UNMEASURED, Attempt, Case, Finding, Step, Trial

# A model will not hit on a longer answer word for word.
MOST_WORDS = 12
# These may stand for a minus sign.
_LOSS = re.compile(r"(?i)\b(?:loss|los[et]s?|decrease|deficit|drop|down|below)\b|\A\(.*\)\Z")


def accepted(expected: Any) -> list[str]:
    """List the answers that a case accepts."""
    return [] if expected is None else expected if isinstance(expected, list) else [expected]


def gist(expected: str) -> str:
    """Take the final answer of an expected text that is a worked solution, or else all of it."""
    final = final_of(expected)
    return final.lines[0] if final.marked else expected


class TextScorer(Scorer):
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.contract = TextContract(settings["choices"])
        self.match, self.tolerance = settings["match"], settings["tolerance"]
        self.is_settled = settings.get("settled", False)

    def schema(self) -> dict[str, Any]:
        return answer_schema(list(self.contract.choices.values()))

    def check_case(self, case: Case, where: str) -> None:
        choices = self.contract.choices
        for answer in accepted(case.expected.get(KEY)):
            if choices and bare(answer) not in choices:
                advice = suggest(answer, choices.values())
                raise InputError(f"{where}: {quote(answer)} is not one of the choices. {advice}".strip())
            if self.match == "numeric" and not as_number(gist(answer)):
                raise InputError(f"{where}: match is numeric, and {quote(answer)} is not a number.")

    def blind_spots(self, case: Case) -> list[str]:
        if self.match == "none" or accepted(case.expected.get(KEY)):
            return []
        return ["It expects no answer, so it has no score for “correct”."]

    def traps(self, case: Case) -> list[str]:
        answers = accepted(case.expected.get(KEY))
        is_prose = answers and all(len(gist(answer).split()) > MOST_WORDS for answer in answers)
        if is_prose and self.match == "final" and not (self.contract.choices or self.is_settled):
            return ["It expects prose, which only the same words would match. Name a judge under metric."]
        return []

    def expected_answer(self, case: Case) -> str | None:
        return next(iter(accepted(case.expected.get(KEY))), None)

    def assess(self, case: Case, trial: Trial) -> Assessment:
        steps = trial.attempts or [Step("imported")]
        replies = [step.answer for step in steps[:-1]] + [trial.output]
        judged = [self._judge(case, reply, step) for reply, step in zip(replies, steps, strict=True)]
        tried, (last, findings) = [attempt for attempt, _ in judged], judged[-1]
        metrics: dict[str, float | None] = {}
        if self.match != "none":
            metrics["correct"] = None if last.correct is None else float(last.correct)
        if self.contract.choices:
            metrics["compliant"] = float(last.compliant)
            metrics |= attempts.damage(tried, trial.origin == "sampled")
        wrong = {KEY: label(last.value[KEY])} if last.value and last.correct is False else {}
        return Assessment(metrics, findings, tried, wrong)

    def _judge(self, case: Case, reply: str | None, step: Step) -> tuple[Attempt, list[Finding]]:
        final, choice, violations = self.contract.read(reply, step.finish_reason)
        answers = [] if self.match == "none" else accepted(case.expected.get(KEY))
        if violations:
            return Attempt(False, False if answers else None, [each.code for each in violations]), violations
        if not answers:
            return Attempt(True, None, [], choice and {KEY: choice}), []
        if self.match == "exact":
            is_field = final.marked and (reply or "").lstrip().startswith("{")
            given = final.text if is_field else without_reasoning(reply or "").strip()
            is_right, is_unclear = given.replace("\r\n", "\n") in answers, False
        elif choice:
            given, is_right, is_unclear = choice, bare(choice) in map(bare, answers), False
        else:
            answers = list(map(gist, answers))
            given, is_right, is_unclear = self._compare(final, answers, case.input)
            is_right = is_right or bare(without_reasoning(reply or "")) in map(bare, answers)
            if self.is_settled and not is_right and (is_unclear or not all(map(as_number, answers))):
                doubt = "Matching cannot tell whether this means the expected answer."
                return Attempt(True, None, []), [Finding(UNMEASURED, "warning", doubt, "correct")]
        attempt = Attempt(True, is_right, [], {KEY: choice or given})
        if is_right:
            return attempt, []
        wanted = " or ".join(quote(answer) for answer in answers[:5])
        if is_unclear:
            message = f"{quote(given, 200)} does not give {wanted} as its one answer."
            return attempt, [Finding("unclear-answer", "error", message)]
        return attempt, [
            Finding("wrong-answer", "error", f"Expected {wanted}, and found {quote(given, 200)}.")
        ]

    def _compare(self, final: Final, answers: list[str], question: str) -> tuple[str, bool, bool]:
        """Give the answer as it was read, whether it is right, and whether it at least mentions a right one."""
        numbers = [number for answer in answers if (number := as_number(answer, with_unit=True))]
        phrases = [bare(answer) for answer in answers if not as_number(answer)]
        said = final.lines[0 if final.marked else -1]
        if phrases and (found := named(final, phrases, are_all=False)):
            is_unclear = is_qualified(final, found[0], phrases, question)
            return (final.lines[0], False, True) if is_unclear else (found[0], True, False)
        is_mentioned = states(in_digits(final.text), [*phrases, *(f"{each.value:f}" for each in numbers)])
        if numbers and (number := number_of(final, question)):
            verdicts = [number.matches(each, self.tolerance, question) for each in numbers]
            # With no marker, which number is the answer is only an inference.
            is_rival = (
                is_mentioned and not final.marked and all(number.value != each.value for each in numbers)
            )
            is_loss = _LOSS.search(said) and any(each.value == -number.value for each in numbers)
            if not any(verdicts) and (None in verdicts or is_rival or is_loss):
                return said, False, True
            return str(number), any(verdicts), False
        return said, False, is_mentioned or any(is_alike(said, phrase) for phrase in phrases)
