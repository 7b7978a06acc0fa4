"""Comparing a run's effects with the expected ones, and saying in words how they differ."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from flowassay.errors import quote
from flowassay.platforms.testing import headers
from flowassay.platforms.testing.asking import Writing, prompts_behind
from flowassay.platforms.testing.engine import Trace
from flowassay.platforms.testing.fixtures import READING_METHODS, ExpectedEffect, Test
from flowassay.platforms.testing.masks import same_target, stands_for
from flowassay.platforms.testing.services import AI_CLOSES, AI_OPENS, Effect
from flowassay.platforms.testing.values import as_text, same

FREE_TEXT_KEYS = {"mentions", "ai_from"}


@dataclass(frozen=True)
class Mismatch:
    """An effect that differs. A missing one has no `actual`, and an unwanted one has no `expected`."""

    expected: ExpectedEffect | None
    actual: Effect | None
    writings: Sequence[Writing] = ()

    @property
    def right_target(self) -> bool:
        return bool(self.expected and self.actual and _same_place(self.expected, self.actual))

    def __str__(self) -> str:
        expected, actual = self.expected, self.actual
        if expected and actual:
            if not self.right_target:
                return f"the {actual.service} went to {actual.target[:80] or 'nobody'}; expected {expected.target}"
            return f"{_describe(actual)}: {next(_differences(expected, actual, self.writings))}"
        if actual:
            return f"{_describe(actual)} was not asked for"
        assert expected
        about = expected.values or expected.mentions
        is_read = expected.values.get("method") in READING_METHODS
        change = f" (a row {expected.change})" if expected.change != "added" else ""
        change += " by a request that writes" if expected.service == "http" and not is_read else ""
        wanted = f"; expected {quote(about, 120)}" if about else ""
        return f"nothing reached {expected.service} {expected.target}{change}{wanted}"


def mismatches(
    expected: list[ExpectedEffect], actual: list[Effect], writings: Sequence[Writing]
) -> list[Mismatch]:
    fits = [
        (index, ~other)
        for index, wanted in enumerate(expected)
        for other, effect in enumerate(actual)
        if _same_place(wanted, effect) and next(_differences(wanted, effect, writings), None) is None
    ]
    paired = {end for pair in fits for end in pair}
    if len(paired) < 2 * len(fits):
        import networkx as nx  # Slow to import, and most effects have only one match.

        paired = set(nx.bipartite.maximum_matching(nx.Graph(fits), top_nodes={index for index, _ in fits}))
    missing = [wanted for index, wanted in enumerate(expected) if index not in paired]
    extra = [effect for other, effect in enumerate(actual) if ~other not in paired]
    found = []
    for alike in (_same_place, lambda wanted, effect: wanted.service == effect.service):
        for wanted in list(missing):
            if near := [effect for effect in extra if alike(wanted, effect)]:
                nearest = min(near, key=lambda effect: len(list(_differences(wanted, effect, writings))))
                found.append(Mismatch(wanted, nearest, writings))
                missing.remove(wanted)
                extra.remove(nearest)
    found += [Mismatch(wanted, None) for wanted in missing]
    return found + [Mismatch(None, effect) for effect in extra]


def wrong_outputs(test: Test, trace: Trace) -> Iterator[str]:
    """Say how what the workflow returned differs from what the test expects."""
    if test.status is not None and test.status != trace.status:
        yield f"the status is {trace.status or 'missing'}; expected {test.status}"
    if isinstance(test.outputs, dict):
        yield from _value_differences(test.outputs, trace.outputs, "", trace.writings, needs_keys=True)
    elif test.outputs is not None:
        items = trace.returned if isinstance(trace.returned, list) else [trace.returned]
        if len(items) != len(test.outputs):
            yield f"the number of items is {len(items)}; expected {len(test.outputs)}"
            return
        names = [f"item {number + 1}" for number in range(len(items))]
        expected, actual = (dict(zip(names, each, strict=True)) for each in (test.outputs, items))
        yield from _value_differences(expected, actual, "", trace.writings, needs_keys=True)


def _same_place(expected: ExpectedEffect, effect: Effect) -> bool:
    return expected.service == effect.service and same_target(expected.target, effect.target)


def _describe(effect: Effect) -> str:
    if effect.stored:
        return f"the row {quote(effect.values, 100)} {effect.change} in {effect.service} {effect.target[:80]}"
    if effect.service in ("tool", "agent"):
        return f"the call to the {effect.service} {effect.target[:80]}"
    return f"the {effect.service} to {effect.target[:80] or 'nobody'}"


def _differences(expected: ExpectedEffect, effect: Effect, writings: Sequence[Writing]) -> Iterator[str]:
    if expected.change != effect.change:
        yield f"expected a row to be {expected.change}"
    if expected.document not in (None, effect.document):
        yield f"the document is {quote(effect.document, 200)}; expected {quote(expected.document, 200)}"
    if expected.recipient not in (None, effect.recipient):
        yield f"the recipient is under {effect.recipient or 'no heading'}; expected {expected.recipient}"
    if expected.attachments is not None and sorted(expected.attachments) != sorted(effect.attachments):
        listed = quote(list(effect.attachments), 200), quote(expected.attachments, 200)
        yield f"the attachments are {listed[0]}; expected {listed[1]}"
    yield from headers.differences(expected.headers, effect.headers)
    yield from _value_differences(
        expected.values, effect.values, "", writings, needs_keys=effect.service == "http"
    )
    for column in sorted(effect.altered - expected.values.keys()):
        yield f"{column[:80]} was changed too"
    text = "\n".join([effect.text, *map(as_text, effect.values.values())])
    yield from _text_differences("it", text, expected.mentions, expected.ai_from, writings)


def _value_differences(
    expected: dict[str, Any],
    actual: dict[str, Any],
    within: str,
    writings: Sequence[Writing],
    needs_keys: bool,
) -> Iterator[str]:
    """An absent key meets an expected null, as an empty cell does, unless it `needs_keys`."""
    for key, wanted in expected.items():
        name, value = within + key, actual.get(key)
        if isinstance(wanted, dict) and wanted and wanted.keys() <= FREE_TEXT_KEYS:
            if not as_text(value):
                yield f"{name} is empty"
            mentions, ai_from = wanted.get("mentions", ()), wanted.get("ai_from", ())
            yield from _text_differences(name, as_text(value), mentions, ai_from, writings)
        elif wanted and isinstance(wanted, dict) and isinstance(value, dict):
            yield from _value_differences(wanted, value, f"{name}.", writings, needs_keys)
        elif not (_is_equal(wanted, value) or _same_moment(wanted, value)) or (
            needs_keys and key not in actual
        ):
            yield f"{name} is {quote(value) if key in actual else 'missing'}; expected {quote(wanted)}"


def _is_equal(wanted: Any, value: Any) -> bool:
    """Tell whether a value is the wanted one, with secrets where that has masks."""
    if isinstance(wanted, dict) and isinstance(value, dict):
        return wanted.keys() == value.keys() and all(_is_equal(wanted[key], value[key]) for key in value)
    if isinstance(wanted, list) and isinstance(value, list):
        return len(wanted) == len(value) and all(map(_is_equal, wanted, value))
    return same(wanted, value) or stands_for(wanted, value)


def _same_moment(first: Any, second: Any) -> bool:
    """Tell whether two texts spell one time in one zone, as Z and +00:00 do."""
    try:
        moments = [datetime.fromisoformat(each) for each in (first, second)]
    except (TypeError, ValueError):
        return False
    return len({(each, each.utcoffset()) for each in moments}) == 1 and moments[0].tzinfo is not None


def _text_differences(
    name: str, text: str, mentions: Iterable[Any], ai_from: Iterable[Any], writings: Sequence[Writing]
) -> Iterator[str]:
    for fact in mentions:
        if not _mentions(text, fact):
            yield f"{name} does not mention {quote(fact)}"
    generated = text.partition(AI_OPENS)[2].rpartition(AI_CLOSES)[0]
    for source in ai_from:
        if not any(_mentions(each, source) for each in (generated, *prompts_behind(text, writings))):
            yield f"{name} holds no LLM text made from {quote(source)}"


def _mentions(text: str, fact: Any) -> bool:
    """Tell whether the text has the fact, and not only a longer id, address or number, or its negative."""
    if isinstance(fact, str):
        spellings = {fact, quote(fact, 10**6)[1:-1]}
        return any(re.search(_alone(each.casefold()), text.casefold()) for each in spellings)
    digits = as_text(fact)
    spellings = {digits, f"{fact:,}"} if isinstance(fact, int | float) else {digits}
    before = r"(?<!\d)(?<!\d\.)(?<![A-Z]-)(?<!^-)(?<![\s(:=$€£]-)(?<!-[$€£])"
    # 1,250 is one number, while 101,250 may be a list as JavaScript writes it.
    before += r"(?<!\b\d,)(?<!\b\d\d,)" if re.match(r"\d{3}(?!\d)", digits) else ""
    either = "|".join(map(re.escape, spellings))
    return bool(re.search(rf"{before}(?:{either})(?:\.0+)?(?!\.?\d|,0\d)", text))


def _alone(fact: str) -> str:
    """Give the pattern of a text that starts a word. It may be a stem, unless it is an id or an address."""
    if re.search(r"\w@\w+\.", fact):
        return rf"(?:(?<![a-z0-9.+_-])|(?<=\\[nt])){re.escape(fact)}(?!\.?[a-z])"
    before = r"(?:(?<![a-z0-9])|(?<=\\[nt]))" if re.match("[a-z0-9]", fact) else ""
    is_id = re.fullmatch(r"[a-z]+-[\w-]*\d", fact)
    after = r"(?!-?[a-z0-9])" if is_id else r"(?!\d)" if fact[-1:].isdecimal() else ""
    return before + re.escape(fact) + after
