"""What a trial's attempts show: loops, copied examples, and the damage that repair can do."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from flowassay.defence.examples import is_placeholder
from flowassay.inputs.jsontext import find_json, strings_in
from flowassay.records import Attempt, Metric

METRICS = (
    Metric(
        "masked",
        "wrong at first, then repaired into valid and still wrong",
        higher_is_better=False,
        group="repair",
    ),
    Metric("corrupted", "right at first, wrong after repair", higher_is_better=False, group="repair"),
)


def _content(reply: str | None) -> str:
    found = find_json(reply)
    return " ".join((reply or "").split()) if found.problem else json.dumps(found.value, sort_keys=True)


def looping(replies: Sequence[str | None]) -> str | None:
    """Tell whether the last reply repeats the one before it, or swings back to an earlier one."""
    *earlier, last = map(_content, replies)
    return "repeats" if earlier[-1:] == [last] else "swings" if last in earlier else None


def damage(attempts: Sequence[Attempt], sampled: bool) -> dict[str, float | None]:
    """Measure what repair hid or broke. That is unknown for an imported trial, and with nothing expected."""
    first, last = attempts[0], attempts[-1]
    if not sampled or last.correct is None:
        return {"masked": None, "corrupted": None}
    repaired = len(attempts) > 1
    return {
        "masked": float(repaired and not first.correct and last.compliant and not last.correct),
        "corrupted": float(repaired and bool(first.correct) and not last.correct),
    }


def causes(
    attempts: Sequence[Attempt], replies: Sequence[str | None], examples: Sequence[Any]
) -> Iterator[str]:
    """List the causes that one trial shows by itself. Several may apply."""
    if any("array-for-object" in attempt.codes for attempt in attempts):
        yield "structural ambiguity"
    loops = {looping(replies[: count + 1]) for count in range(1, len(replies))}
    if "repeats" in loops or any(map(_copies, attempts, examples)):
        yield "placeholder lock-in"
    if "swings" in loops:
        yield "oscillation"
    if damage(attempts, True)["masked"]:
        yield "semantic masking"


def _copies(attempt: Attempt, example: Any) -> bool:
    if example is None:
        return False
    placeholders = set(filter(is_placeholder, strings_in(example)))
    keeps_a_placeholder = not placeholders.isdisjoint(strings_in(attempt.value))
    return keeps_a_placeholder or (attempt.value == example and not attempt.correct)
