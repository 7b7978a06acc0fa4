"""Setting aside the expectations of a test that made-up data would decide, whichever way they would come out."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from flowassay.platforms.reading import as_dict
from flowassay.platforms.testing.engine import Doubt, Trace
from flowassay.platforms.testing.fixtures import ExpectedEffect, Test
from flowassay.platforms.testing.markers import AI_OPENS, without_prompts
from flowassay.platforms.testing.matching import (
    Mismatch,
    Standard,
    is_free_text,
    mismatches,
    surplus_outputs,
    wrong_outputs,
)
from flowassay.platforms.testing.mentioning import mentions
from flowassay.platforms.testing.services import Effect
from flowassay.platforms.testing.values import as_text

SENT = "What is sent"


@dataclass(frozen=True)
class Undecided:
    """An expectation, in words, and why it cannot be judged."""

    what: str
    doubt: Doubt


def judged(test: Test, trace: Trace) -> tuple[list[Mismatch], list[str], list[Undecided]]:
    """Give the effects and the outputs that are surely wrong, and the expectations that stay open."""
    undecided: list[Undecided] = []
    outputs = test.outputs
    if isinstance(outputs, dict):
        outputs = _sure_outputs(outputs, trace.outputs, "", trace, undecided)
    elif outputs is not None and trace.doubts.outputs:
        outputs, undecided = None, [Undecided("The output", next(iter(trace.doubts.outputs.values())))]
    wrong = [*wrong_outputs(replace(test, outputs=outputs), trace), *surplus_outputs(test, trace)]
    return _sure_effects(test, trace, undecided), wrong, undecided


def _sure_outputs(
    expected: dict[str, Any], actual: dict[str, Any], within: str, trace: Trace, undecided: list[Undecided]
) -> dict[str, Any]:
    sure: dict[str, Any] = {}
    for key, wanted in expected.items():
        name, value = within + key, actual.get(key)
        doubt = trace.doubts.outputs.get(name)
        if doubt and _is_open(wanted, value, doubt) and not _is_withheld(wanted, value, trace):
            undecided.append(Undecided(f"The output {name}", doubt))
        elif isinstance(wanted, dict) and any(each.startswith(f"{name}.") for each in trace.doubts.outputs):
            inner = _sure_outputs(wanted, as_dict(value), f"{name}.", trace, undecided)
            sure |= {key: inner} if inner else {}
        else:
            sure[key] = wanted
    return sure


def _sure_effects(test: Test, trace: Trace, undecided: list[Undecided]) -> list[Mismatch]:
    expected, doubts = test.expect, trace.doubts
    about = {
        name: doubt
        for name in sorted(doubts.senders)
        if (doubt := doubts.route.get(name) or doubts.inputs.get(name))
    }
    effects, open_senders = [], {name: doubt for name, doubt in about.items() if name in doubts.route}
    services = {each.service for each in expected}
    for effect in trace.effects:
        doubt = about.get(effect.node)
        # Whatever it is given, a tool that is surely called is unwanted if the test expects none.
        is_unwanted = effect.node not in doubts.route and effect.service not in ("http", *services)
        if doubt and not is_unwanted and _is_open_effect(effect, expected, doubt):
            open_senders[effect.node] = doubt
        else:
            effects.append(effect)
    differences = mismatches(expected, effects, Standard.of(test, trace))
    if not open_senders:
        return differences
    undecided.append(Undecided(SENT, next(iter(open_senders.values()))))
    return [Mismatch(None, each.actual) for each in differences if each.actual and not each.expected]


def _is_open_effect(effect: Effect, expected: list[ExpectedEffect], doubt: Doubt) -> bool:
    text = effect.text_with_values
    return (
        not doubt.is_writing
        or "%E2%9F%A6" in effect.target  # The mark of a model's writing, in a URL.
        or any(
            _is_open(each.values, effect.values, doubt) or _is_open({"mentions": each.mentions}, text, doubt)
            for each in expected
            if each.service == effect.service
        )
    )


def _is_open(wanted: Any, value: Any, doubt: Doubt) -> bool:
    """A model's writing leaves the text around it to be judged, and what it was made from."""
    if not doubt.is_writing:
        return True
    if is_free_text(wanted):
        text, facts = as_text(value), wanted.get("mentions") or []
        return AI_OPENS in text and not all(mentions(without_prompts(text, "\n"), each) for each in facts)
    if isinstance(wanted, dict) and isinstance(value, dict):
        return any(_is_open(each, value.get(key), doubt) for key, each in wanted.items())
    return AI_OPENS in as_text(value)


def _is_withheld(wanted: Any, value: Any, trace: Trace) -> bool:
    """Tell whether the test asks for the very words of a node that was surely skipped, and did not get them."""
    facts = wanted.get("mentions", []) if is_free_text(wanted) else [wanted]
    return any(
        mentions(text, fact) if is_given and fact is not wanted else fact.strip() == text.strip()
        for fact in facts
        if isinstance(fact, str) and fact.strip() and not mentions(as_text(value), fact)
        for text, is_given in trace.doubts.withheld.items()
    )
