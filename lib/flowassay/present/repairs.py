"""What each repair did to an answer, field by field. Layout and the order of keys are no change."""

import json
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import islice, zip_longest
from typing import Any

from msgspec import Struct

from flowassay.inputs.jsontext import find_json
from flowassay.records import Attempt, Trial

MOST_CHANGES = 40
LONGEST_VALUE, CONTEXT = 240, 40
_ABSENT: Any = object()
# A field's path, and its value before and after.
Change = tuple[str, str, str]


class Repair(Struct, frozen=True):
    """One repair: what was `wrong` with the answer before it, its `changes`, and a `note` on what those leave out."""

    title: str
    wrong: str
    changes: list[Change]
    note: str


def repairs_of(trial: Trial, attempts: Sequence[Attempt]) -> list[Repair]:
    """Describe each repair of a trial, from the grader's `attempts`."""
    if len(attempts) < 2:
        return []
    steps, repairs = trial.attempts, []
    # A rejected answer has no output for the grader, and its step still has the reply.
    values = [
        find_json(step.answer).value if attempt.value is None else attempt.value
        for attempt, step in zip(attempts, steps, strict=True)
    ]
    for number, after in enumerate(values[1:], 1):
        before = next((each for each in reversed(values[:number]) if each is not None), None)
        changes: list[Change] = []
        if before is None or after is None:
            which = "This answer could not" if after is None else "No earlier answer could"
            notes = [f"{which} be read, so there are no fields to compare."]
        else:
            found = changes_between(before, after)
            changes, more = list(islice(found, MOST_CHANGES)), sum(1 for _ in found)
            notes = [] if changes else ["No field changed."]
            notes += [f"Further fields that changed: {more:,}."] if more else []
            if values[number - 1] is None:
                notes.append("It is compared with the last answer that could be read.")
        old, new = map(_state, attempts[number - 1 : number + 1])
        title = f"Repair {number}: {f'still {new}' if old == new else f'was {old}, now {new}'}"
        wrong = " ".join(each.message for each in steps[number - 1].violations[:3])
        repairs.append(Repair(title, wrong, changes, " ".join(notes)))
    return repairs


def _state(attempt: Attempt) -> str:
    form = "valid" if attempt.compliant else "invalid"
    return form if attempt.correct is None else f"{form} and {'right' if attempt.correct else 'wrong'}"


def changes_between(before: Any, after: Any, path: str = "") -> Iterator[Change]:
    """List the fields in which two JSON values differ. An item put into a list does not move those after it."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            inner = f"{path}.{key}" if path else str(key)
            yield from changes_between(before.get(key, _ABSENT), after.get(key, _ABSENT), inner)
    elif isinstance(before, list) and isinstance(after, list):
        for old, new in _aligned(before, after):
            pair = _ABSENT if old is None else before[old], _ABSENT if new is None else after[new]
            yield from changes_between(*pair, f"{path}[{old if new is None else new}]")
    elif (
        isinstance(before, list)
        and len(before) == 1
        and isinstance(before[0], dict)
        and isinstance(after, dict)
    ):
        yield path or "(the whole answer)", "a list of one object", "an object"
        yield from changes_between(before[0], after, path)
    elif (old_text := _written(before)) != (new_text := _written(after)):
        yield path or "(the whole answer)", *_where_they_differ(old_text, new_text)


def _aligned(before: list[Any], after: list[Any]) -> Iterator[tuple[int | None, int | None]]:
    def identity(item: Any) -> str:
        return _written(item.get("id", item.get("name", item)) if isinstance(item, dict) else item)

    matcher = SequenceMatcher(None, list(map(identity, before)), list(map(identity, after)))
    for _, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        yield from zip_longest(range(old_from, old_to), range(new_from, new_to))


def _written(value: Any) -> str:
    return "(absent)" if value is _ABSENT else json.dumps(value, ensure_ascii=False, default=str)


def _where_they_differ(old: str, new: str) -> tuple[str, str]:
    """Cut two long texts down to where they part."""
    shared = next((at for at, (a, b) in enumerate(zip_longest(old, new)) if a != b), 0)
    start = max(0, shared - CONTEXT) if max(len(old), len(new)) > LONGEST_VALUE else 0
    start = old.rfind(" ", max(0, start - CONTEXT), start) + 1 or start

    def cut(text: str) -> str:
        end = start + LONGEST_VALUE
        return f"{'…' if start else ''}{text[start:end]}{'…' if len(text) > end else ''}"

    return cut(old), cut(new)
