"""Comparing a run's effects with the expected ones, and saying in words how they differ."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from os.path import commonprefix
from typing import Any

from flowassay.errors import quote
from flowassay.platforms.testing import headers
from flowassay.platforms.testing.asking import Writing, prompts_behind
from flowassay.platforms.testing.engine import Trace
from flowassay.platforms.testing.fixtures import READING_METHODS, ExpectedEffect, Test
from flowassay.platforms.testing.markers import AI_CLOSES, AI_OPENS, split_markers, without_prompts
from flowassay.platforms.testing.masks import same_target, stands_for
from flowassay.platforms.testing.mentioning import mentions
from flowassay.platforms.testing.services import Effect
from flowassay.platforms.testing.values import as_text, same

FREE_TEXT_KEYS = ("mentions", "ai_from", "omits", "reads")


@dataclass(frozen=True)
class Standard:
    """How one run is held against its test. The fields are those of the trace and of the test."""

    writings: Sequence[Writing] = ()
    prompts_mention: bool = True
    exact: bool = False

    @classmethod
    def of(cls, test: Test, trace: Trace) -> "Standard":
        return cls(trace.writings, test.prompts_mention, test.exact)


def is_free_text(wanted: Any) -> bool:
    """Tell whether an expected value describes a text, and is not an object to compare key by key."""
    is_worded = isinstance(wanted, dict) and isinstance(wanted.get("reads", ""), str | list)
    return is_worded and bool(wanted) and all(key in FREE_TEXT_KEYS for key in wanted)


def free_text_of(effect: ExpectedEffect) -> dict[str, Any]:
    return {key: getattr(effect, key) for key in FREE_TEXT_KEYS if getattr(effect, key) not in (None, [])}


@dataclass(frozen=True)
class Mismatch:
    """An effect that differs. A missing one has no `actual`, and an unwanted one has no `expected`."""

    expected: ExpectedEffect | None
    actual: Effect | None
    standard: Standard = Standard()

    @property
    def right_target(self) -> bool:
        return bool(self.expected and self.actual and _same_place(self.expected, self.actual))

    def __str__(self) -> str:
        expected, actual = self.expected, self.actual
        if expected and actual:
            if not self.right_target:
                return f"the {actual.service} went to {actual.target[:80] or 'nobody'}; expected {expected.target}"
            return f"{_describe(actual)}: {next(_differences(expected, actual, self.standard))}"
        if actual:
            return f"{_describe(actual)} was not asked for"
        assert expected
        about = expected.values or expected.mentions or expected.reads
        is_read = expected.values.get("method") in READING_METHODS
        change = f" (a row {expected.change})" if expected.change != "added" else ""
        change += " by a request that writes" if expected.service == "http" and not is_read else ""
        wanted = f"; expected {quote(about, 120)}" if about else ""
        return f"nothing reached {expected.service} {expected.target}{change}{wanted}"


def mismatches(expected: list[ExpectedEffect], actual: list[Effect], standard: Standard) -> list[Mismatch]:
    fits = [
        (index, ~other)
        for index, wanted in enumerate(expected)
        for other, effect in enumerate(actual)
        if _same_place(wanted, effect) and next(_differences(wanted, effect, standard), None) is None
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
                nearest = min(near, key=lambda effect: len(list(_differences(wanted, effect, standard))))
                found.append(Mismatch(wanted, nearest, standard))
                missing.remove(wanted)
                extra.remove(nearest)
    found += [Mismatch(wanted, None) for wanted in missing]
    return found + [Mismatch(None, effect) for effect in extra]


def wrong_outputs(test: Test, trace: Trace) -> Iterator[str]:
    """Say how what the workflow returned differs from what the test expects."""
    if test.status is not None and test.status != trace.status:
        yield f"the status is {trace.status or 'missing'}; expected {test.status}"
    standard = Standard.of(test, trace)
    if isinstance(test.outputs, dict):
        yield from _value_differences(test.outputs, trace.outputs, "", standard, needs_keys=True)
    elif test.outputs is not None:
        items = trace.returned if isinstance(trace.returned, list) else [trace.returned]
        if len(items) != len(test.outputs):
            yield f"the number of items is {len(items)}; expected {len(test.outputs)}"
            return
        yield from _value_differences(
            _numbered(test.outputs), _numbered(items), "", standard, needs_keys=True
        )


def surplus_outputs(test: Test, trace: Trace) -> Iterator[str]:
    """Say what the workflow returned beyond what an exact test expects."""
    if not test.exact or test.outputs is None:
        return
    whole = trace.whole_output
    if isinstance(test.outputs, dict) and isinstance(whole, list):
        yield f"it is a list of {len(whole)}; expected one item alone"
    elif isinstance(test.outputs, dict):
        sure = {key: each for key, each in whole.items() if key not in trace.doubts.outputs}
        yield from _surplus(test.outputs, sure)
    elif isinstance(trace.returned, list):
        yield from _surplus(_numbered(test.outputs), _numbered(trace.returned[: len(test.outputs)]))
    else:
        yield "it is one item alone; expected a list"


def wrong_parameters(wanted: Any, calls: list[dict[str, Any]], standard: Standard) -> Iterator[str]:
    """Compare a node's calls with a list that has each one's parameters, or with an object that all must meet."""
    if not isinstance(wanted, list):
        wanted = [wanted] * (1 if standard.exact else len(calls))
    if len(wanted) != len(calls):
        yield f"the number of items that it is given is {len(calls)}; expected {len(wanted)}"
        return
    for number, (expected, actual) in enumerate(zip(wanted, calls, strict=True), 1):
        within = f"for item {number}, " if calls[1:] else ""
        yield from _value_differences(expected, actual, within, standard, needs_keys=False)
        yield from _surplus(expected, actual, within) if standard.exact else ()


def _numbered(items: list[Any]) -> dict[str, Any]:
    return {f"item {number}": each for number, each in enumerate(items, 1)}


def _surplus(expected: dict[str, Any], actual: dict[str, Any], within: str = "") -> Iterator[str]:
    for key, value in actual.items():
        if key not in expected:
            yield f"{within}{key[:80]} is {quote(value)}, and the test is exact and does not list it"
        elif isinstance(expected[key], dict) and isinstance(value, dict) and not is_free_text(expected[key]):
            yield from _surplus(expected[key], value, f"{within}{key}.")


def _same_place(expected: ExpectedEffect, effect: Effect) -> bool:
    return expected.service == effect.service and same_target(expected.target, effect.target)


def _describe(effect: Effect) -> str:
    if effect.stored:
        return f"the row {quote(effect.values, 100)} {effect.change} in {effect.service} {effect.target[:80]}"
    if effect.service in ("tool", "agent"):
        return f"the call to the {effect.service} {effect.target[:80]}"
    return f"the {effect.service} to {effect.target[:80] or 'nobody'}"


def _differences(expected: ExpectedEffect, effect: Effect, standard: Standard) -> Iterator[str]:
    if expected.change != effect.change:
        yield f"expected a row to be {expected.change}"
    if expected.document not in (None, effect.document):
        yield f"the document is {quote(effect.document, 200)}; expected {quote(expected.document, 200)}"
    if expected.target_id is not None and str(expected.target_id) != effect.target_id:
        yield f"its target_id is {quote(effect.target_id, 200)}; expected {quote(str(expected.target_id), 200)}"
    if expected.recipient not in (None, effect.recipient):
        yield f"the recipient is under {effect.recipient or 'no heading'}; expected {expected.recipient}"
    if expected.attachments is not None and sorted(expected.attachments) != sorted(effect.attachments):
        listed = quote(list(effect.attachments), 200), quote(expected.attachments, 200)
        yield f"the attachments are {listed[0]}; expected {listed[1]}"
    yield from headers.differences(expected.headers, effect.headers)
    yield from _value_differences(
        expected.values, effect.values, "", standard, needs_keys=effect.service == "http"
    )
    for column in sorted(effect.altered - expected.values.keys()):
        yield f"{column[:80]} was changed too"
    if standard.exact:
        yield from _surplus(expected.values, effect.values)
        named = {name.lower() for name in expected.headers}
        for name in sorted(headers.shown(effect.headers).keys() - named):
            yield f"it has the header {name[:80]}, and the test is exact and does not list it"
    yield from _fact_differences("it", effect.text_with_values, free_text_of(expected), standard)
    yield from _wording_differences("it", effect.text, expected.reads)


def _value_differences(
    expected: dict[str, Any], actual: dict[str, Any], within: str, standard: Standard, needs_keys: bool
) -> Iterator[str]:
    """An absent key meets an expected null, as an empty cell does, unless it `needs_keys`."""
    for key, wanted in expected.items():
        name, value = within + key, actual.get(key)
        if is_free_text(wanted):
            yield from _text_differences(name, as_text(value), wanted, standard)
        elif wanted and isinstance(wanted, dict) and isinstance(value, dict):
            yield from _value_differences(wanted, value, f"{name}.", standard, needs_keys)
        elif not (_is_equal(wanted, value, standard) or _same_moment(wanted, value)) or (
            needs_keys and key not in actual
        ):
            got, asked = _contrasted(value, wanted)
            yield f"{name} is {got if key in actual else 'missing'}; expected {asked}"


def _contrasted(first: Any, second: Any) -> tuple[str, str]:
    """Quote two values. If they begin alike for longer than is shown, start near where they part."""
    shown = quote(first), quote(second)
    if shown[0] != shown[1] or not shown[0].endswith("…"):
        return shown
    whole = quote(first, 10**7), quote(second, 10**7)
    start = len(commonprefix(whole)) - 30  # noqa: RUF071
    return f"…{whole[0][start : start + 110]}", f"…{whole[1][start : start + 110]}"


def _is_equal(wanted: Any, value: Any, standard: Standard) -> bool:
    """Tell whether a value is the wanted one, with secrets where that has masks."""
    if is_free_text(wanted) and isinstance(value, str):
        return not any(_text_differences("", value, wanted, standard))
    if isinstance(wanted, dict) and isinstance(value, dict):
        return wanted.keys() == value.keys() and all(
            _is_equal(wanted[key], value[key], standard) for key in value
        )
    if isinstance(wanted, list) and isinstance(value, list):
        return len(wanted) == len(value) and all(
            _is_equal(a, b, standard) for a, b in zip(wanted, value, strict=True)
        )
    return same(wanted, value) or stands_for(wanted, value)


def _same_moment(first: Any, second: Any) -> bool:
    """Tell whether two texts spell one time in one zone, as Z and +00:00 do."""
    try:
        moments = [datetime.fromisoformat(each) for each in (first, second)]
    except (TypeError, ValueError):
        return False
    return len({(each, each.utcoffset()) for each in moments}) == 1 and moments[0].tzinfo is not None


def _text_differences(name: str, text: str, wanted: Mapping[str, Any], standard: Standard) -> Iterator[str]:
    if not text:
        yield f"{name} is empty"
    yield from _fact_differences(name, text, wanted, standard)
    yield from _wording_differences(name, text, wanted.get("reads"))


def _fact_differences(name: str, text: str, wanted: Mapping[str, Any], standard: Standard) -> Iterator[str]:
    if standard.prompts_mention:
        said, prompts = text, [text.partition(AI_OPENS)[2].rpartition(AI_CLOSES)[0]]
    else:
        said, prompts = without_prompts(text, "\n"), split_markers(text)[1]
    for fact in wanted.get("mentions", ()):
        if not mentions(said, fact):
            hint = ", which is only in a model's prompt (ai_from checks that)" if mentions(text, fact) else ""
            yield f"{name} does not mention {quote(fact)}{hint}"
    for fact in wanted.get("omits", ()):
        if mentions(said, fact):
            yield f"{name} mentions {quote(fact)}, which it should omit"
    for source in wanted.get("ai_from", ()):
        if not any(mentions(each, source) for each in (*prompts, *prompts_behind(text, standard.writings))):
            yield f"{name} holds no LLM text made from {quote(source)}"


def _wording_differences(name: str, text: str, reads: str | list[Any] | None) -> Iterator[str]:
    """Compare a whole text word for word, whatever its spaces and line breaks."""
    if reads is not None:
        whole = reads if isinstance(reads, str) else " ".join(map(as_text, reads))
        wanted, words = " ".join(whole.split()), " ".join(without_prompts(text).split())
        if wanted != words and not stands_for(wanted, words):
            yield "{} reads {}; expected {}".format(name, *_contrasted(words, wanted))
