"""What a text answer must satisfy, whatever is expected: it is there, it is whole, and it is one of the choices."""

import re
from collections.abc import Sequence
from typing import Any

from flowassay.defence.contracts import Contract
from flowassay.errors import quote
from flowassay.inputs.jsontext import without_reasoning
from flowassay.kinds.text.final import KEY, Final, final_of
from flowassay.kinds.text.phrases import bare, is_short, named
from flowassay.records import UNMEASURED, ExampleStyle, Finding, Rule

FAULTS = {
    "No answer": "the reply is empty, or was cut off before its answer",
    "Outside the choices": "the reply is not one of the choices",
    "Unclear answer": "the reply has the expected answer in it, but does not give it as its one answer",
    "Wrong answer": "the answer is not the expected one",
}
MISSING, OUTSIDE, UNCLEAR, WRONG = FAULTS
LAYERS = FORM, CONTENT = "form", "expected"
RULES = {
    "no-answer": Rule(MISSING, FORM, "The reply is empty, or holds only reasoning."),
    "truncated": Rule(MISSING, FORM, "The token limit was reached before a final answer."),
    "unknown-label": Rule(OUTSIDE, FORM, "The reply gives none of the choices."),
    "two-answers": Rule(OUTSIDE, FORM, "The reply gives several of the choices.", adjusts=True),
    "unclear-answer": Rule(UNCLEAR, CONTENT, "The expected answer is hedged, denied, or one of several."),
    UNMEASURED: Rule(UNCLEAR, CONTENT, "Matching cannot tell if the answer is right, so a judge settles it."),
    "wrong-answer": Rule(WRONG, CONTENT, "The answer is not the expected one."),
}


def answer_schema(choices: Sequence[str]) -> dict[str, Any]:
    """Make the schema of a constrained answer. Providers constrain only an object, so it is a field of one."""
    field = {"type": "string", **({"enum": list(choices)} if choices else {})}
    return {"type": "object", "properties": {KEY: field}, "required": [KEY], "additionalProperties": False}


class TextContract(Contract):
    """Holds a reply to the `choices`, if there are any. One that is not `enforced` objects to nothing."""

    asks_again = "Answer again, with the answer alone."

    def __init__(self, choices: Sequence[str], enforced: bool = True) -> None:
        self.choices, self.enforced = {bare(choice): choice for choice in choices}, enforced

    def read(self, output: str | None, finish_reason: str | None) -> tuple[Final, str | None, list[Finding]]:
        """Give a reply's final answer, the choice that it makes, and its violations."""
        final = final_of(output)
        if finish_reason == "length" and not (final.marked or (final.text and is_short(final.text))):
            return final, None, [Finding("truncated", "error", "The reply was cut off before its answer.")]
        if not final.text:
            return final, None, [Finding("no-answer", "error", "The reply holds no answer.")]
        if not self.choices:
            return final, None, []
        given = named(final, self.choices, are_all=True)
        whole = without_reasoning(output or "").strip()
        if not given and re.match(r"A: [^\n]*\Z", whole):  # Among lettered options, that is no marker.
            given = named(Final(whole), self.choices, are_all=True)
        if len(given) == 1:
            return final, self.choices[given[0]], []
        code, problem = ("two-answers", "gives several") if given else ("unknown-label", "is not one")
        fix = f"Give exactly one of: {', '.join(self.choices.values())}."
        return (
            final,
            None,
            [Finding(code, "error", f"{quote(final.text)} {problem} of the choices.", fix=fix)],
        )

    def violations(self, output: str | None, finish_reason: str | None, request: str) -> list[Finding]:
        return self.read(output, finish_reason)[2] if self.enforced else []

    def example(self, style: ExampleStyle, request: str, output: str | None) -> Any:
        """Show none, as any label in it would be copied."""
        return None
