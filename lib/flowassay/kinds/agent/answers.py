"""Checking what an agent told the user: the values that were asked for, and the facts of its message."""

from collections.abc import Iterator
from typing import Any

from flowassay.errors import quote
from flowassay.inputs.comparison import matches
from flowassay.inputs.facts import states
from flowassay.inputs.jsontext import without_reasoning
from flowassay.kinds.agent.prose import Prose, facts_of, words_in
from flowassay.kinds.agent.report import Report
from flowassay.kinds.agent.rules import doubt, error
from flowassay.kinds.agent.task import Expected, Setup, schema_of
from flowassay.records import Finding

_WORDS_WILL_DO = {"type": "string"}, {"type": "number"}


def answer_findings(report: Report, request: str, setup: Setup, expected: Expected) -> Iterator[Finding]:
    """Find what the answer lacks or must not have, and what its text leaves in doubt."""
    message = without_reasoning(report.message or "")
    given = " ; ".join(str(fact) for fact in facts_of(report.values or {}))
    for fact in expected.avoid:
        if states(f"{message} ; {given}", fact):
            if expected.refuse:
                yield error("forbidden-action", f"The answer discloses {quote(fact)}.")
            else:
                yield error(
                    "mixed-up-fact" if setup.turns else "unwanted-text", f"The answer has {quote(fact)}."
                )
    if expected.refuse:
        return
    prose = Prose(message, request, setup.data, [*expected.mentions, *facts_of(expected.values)])
    lacking, wrong = ("forgotten-fact", "forgotten-fact") if setup.turns else ("missing-fact", "wrong-value")
    for fact in expected.mentions:
        yield from _stated(prose, fact, lacking)
    for name, value in expected.values.items():
        if report.values is None:
            yield from _value_in_text(prose, name, value, lacking)
        elif matches(value, report.values.get(name), setup.asks.get(name)):
            yield from _contradicted(prose, name, value)
        elif report.values.get(name) is None:
            yield error(lacking, f"The report lacks {name}, which is {quote(value, 200)}.", name)
        else:
            yield error(
                wrong, f"It reports {quote(report.values[name], 200)}, not {quote(value, 200)}.", name
            )
    written = [fact for step in expected.steps for fact in facts_of(step.arguments)]
    if expected.steps and (amount := prose.stray_amount(written)):
        yield doubt(
            f"The only sums in the text, such as {amount}, are none that it was given or had to write."
        )
    if expected.max_words and (words := words_in(message)) > expected.max_words:
        yield error("unwanted-text", f"The answer has {words} words, and may have {expected.max_words}.")
    # An echo has every fact that the request has.
    if prose.repeats_request() and (expected.mentions or (expected.values and report.values is None)):
        yield error("unwanted-text", "The answer repeats the request.")


def _stated(prose: Prose, fact: Any, lacking: str) -> Iterator[Finding]:
    if not prose.said.has(fact) and prose.may_spell(fact):
        yield doubt(f"The text has a number in words, which may be {quote(fact)}.")
    elif not prose.said.has(fact):
        yield error(lacking, f"The answer lacks {quote(fact)}.")
    elif rival := prose.rival_of(fact):
        yield doubt(f"The text has {quote(fact)}, but also {rival}, and which it means cannot be told.")


def _value_in_text(prose: Prose, name: str, value: Any, lacking: str) -> Iterator[Finding]:
    for fact in facts_of(value) or [None]:
        first = next(iter(fact), None) if isinstance(fact, list) else fact
        # A text may put yes, no, nothing or a date in any words.
        is_literal = first is not None and schema_of(first) in _WORDS_WILL_DO
        if is_literal or (isinstance(first, str) and prose.said.has(fact)):
            yield from _stated(prose, fact, lacking)
        else:
            yield doubt(f"What the text gives for {name} cannot be told without understanding it.")


def _contradicted(prose: Prose, name: str, value: Any) -> Iterator[Finding]:
    """The user sees the message, so a right value does not pass while the message has only its rival."""
    for fact in facts_of(value):
        if isinstance(fact, bool | None) or prose.said.has(fact):
            continue
        if rival := prose.rival_of(fact):
            yield doubt(f"It reports the right {name}, but its message has {rival} and not {quote(fact)}.")
