"""The simulated services that one test runs against, and the effects that they record."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flowassay.errors import quote
from flowassay.platforms.reading import as_dict, as_list
from flowassay.platforms.testing.asking import Asking, Question, fits
from flowassay.platforms.testing.fixtures import READING_METHODS, Calls, Data, Test
from flowassay.platforms.testing.markers import AI_CLOSES, AI_OPENS
from flowassay.platforms.testing.values import (
    NodeFailure,
    Outage,
    Unserved,
    WorkflowFault,
    address,
    as_text,
    same,
)

Row = dict[str, Any]


@dataclass(frozen=True)
class Effect:
    """Something sent, or a difference between a table's first and last state.

    The last five fields are as in an expected effect. `headers` may hold secrets, so they are never printed.
    """

    service: str
    target: str
    values: Row
    node: str
    text: str = ""
    change: str = "added"
    stored: bool = False
    altered: frozenset[str] = frozenset()
    document: str = ""
    recipient: str = ""
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    attachments: tuple[str, ...] = ()
    target_id: str = ""

    @property
    def only_reads(self) -> bool:
        return self.service == "http" and self.values.get("method") in READING_METHODS

    @property
    def text_with_values(self) -> str:
        return "\n".join([self.text, *map(as_text, self.values.values())])


@dataclass
class Slot:
    """A table's row, as it was and as it is, with the node that last wrote it and the document that it named."""

    before: Row | None
    after: Row | None
    node: str = ""
    document: str = ""

    def write(self, row: Row | None, node: str, document: str = "") -> None:
        self.after, self.node, self.document = row, node, document


@dataclass
class Services:
    """One test, and the services as it sets them up. `labels` are all its task's choices, in lower case.

    If `complete`, the fixtures are all that exists, so a call to anything else is the workflow's fault.
    Otherwise such a call lacks a fixture, and the test is inconclusive. The files that a test names are in `folder`.
    `caller` has the names of the node that is calling, with its id first. `requests` are all those to the web,
    even if they read or fail.
    """

    test: Test
    fixtures: Data
    labels: frozenset[str]
    complete: bool = True
    folder: Path | None = None
    sent: list[Effect] = field(default_factory=list)
    requests: list[Effect] = field(default_factory=list)
    struck: list[Calls] = field(default_factory=list)
    caller: tuple[str, ...] = ("",)
    asking: Asking = field(default_factory=Asking)
    tables: dict[tuple[str, str], tuple[str, list[Slot]]] = field(default_factory=dict)

    def holding(self, service: str, target: Any) -> tuple[bool, Any]:
        """Whether the service has this target, and what it holds there."""
        return next(((True, each) for each in self._contents(service, target)), (False, None))

    def targets(self, service: str) -> dict[str, Any]:
        """Give all that the service holds, by target."""
        names = {
            address(name): name for data in (self.fixtures, self.test.data) for name in data.get(service, {})
        }
        return {name: self.holding(service, name)[1] for name in names.values()}

    def declared(self, service: str, target: Any) -> dict[str, Any]:
        """Give a table's `columns` and `key`, where a fixture is an object with those and its `rows`."""
        return next((each for each in self._contents(service, target) if "columns" in as_dict(each)), {})

    def _contents(self, service: str, target: Any) -> Iterator[Any]:
        for data in (self.test.data, self.fixtures):
            yield from (
                each for name, each in data.get(service, {}).items() if address(name) == address(target)
            )

    def listed(self, calls: list[Calls], service: str, target: Any, params: Any) -> Calls | None:
        """Find the entry of `calls` that describes this call, and note that it has `struck`."""
        names = [target, *self.caller] if service in ("llm", "http") else [target]
        fitting = (
            call
            for call in calls
            if call.service == service
            and (not call.target or address(call.target) in map(address, names))
            and call.when in as_text(params)
        )
        if call := next(fitting, None):
            self.struck.append(call)
        return call

    def reach(self, service: str, target: Any, params: Any) -> None:
        """Raise Outage if the test makes this call fail."""
        if call := self.listed(self.test.fail, service, target, params):
            raise Outage(f"{service} is unavailable", call.status)

    def note_question(self, prompt: str) -> None:
        fitting = [each for each in self.test.ai if fits(each, prompt)]
        self.asking.questions.append(Question(self.caller[0], prompt, fitting))

    def lacks(self, what: str) -> Exception:
        """Give the exception for a call to something that the fixtures do not hold."""
        return (
            NodeFailure(f"there is no {what}", 404)
            if self.complete
            else Unserved(f"no fixture has the {what}")
        )

    def slots(self, service: str, target: Any) -> list[Slot]:
        key = service, address(target)
        if key not in self.tables:
            rows = self.holding(service, target)[1]
            rows = as_list(rows.get("rows") if isinstance(rows, dict) else rows)
            slots = [Slot(row, row) for row in rows if isinstance(row, dict)]
            self.tables[key] = as_text(target), slots
        return self.tables[key][1]

    def _matching(self, service: str, target: Any, where: Row) -> list[Slot]:
        def fits(row: Row | None) -> bool:
            return row is not None and all(same(row.get(key), value) for key, value in where.items())

        return [slot for slot in self.slots(service, target) if fits(slot.after)]

    def read(self, service: str, target: Any, where: Row) -> list[Row]:
        if not self.holding(service, target)[0]:
            raise NodeFailure(f"{service} has no {quote(target)}")
        return [slot.after for slot in self._matching(service, target, where) if slot.after is not None]

    def write(self, node: str, service: str, target: Any, mode: Any, values: Row, where: Row) -> int:
        if mode not in ("insert", "update", "upsert", "delete"):
            raise WorkflowFault(f"there is no mode {quote(mode)}")
        slots = [] if mode == "insert" else self._matching(service, target, where)
        for slot in slots:
            slot.write(None if mode == "delete" else {**(slot.after or {}), **values}, node)
        if mode == "insert" or (mode == "upsert" and not slots):
            row = values if mode == "insert" else where | values
            self.slots(service, target).append(Slot(None, row, node))
            return 1
        return len(slots)

    def generate(self, prompt: str, choices: list[Any], fields: Row) -> tuple[str, Row]:
        """The reply's text and fields. Free text carries its prompt, so tests can see what it was made from."""
        replies = [reply for reply in self.test.ai if reply.when in prompt]
        labels = [reply.choice for reply in replies if reply.choice]
        extracted = {name: value for reply in replies for name, value in reply.fields.items()}
        free_text = f"{AI_OPENS}{prompt}{AI_CLOSES}"
        scripted = next((reply.text for reply in replies if reply.text is not None), None)
        if scripted is None or choices or fields:
            text = free_text
            self.asking.takes_only(lambda each: (choices or fields) and (each.choice or each.fields))
        else:
            text = self.asking.wrote(scripted)
        if choices:
            offered = {as_text(choice).casefold(): as_text(choice) for choice in choices}
            right = [*labels, *map(as_text, extracted.values())]
            chosen = [offered[label.casefold()] for label in right if label.casefold() in offered]
            if not replies:
                raise WorkflowFault("its prompt does not contain the text to judge")
            if not chosen:
                answer = quote(right[0] if right else "")
                raise WorkflowFault(f"the right answer, {answer}, is not among its choices")
            text = chosen[0]
        written = [name for name, kind in fields.items() if kind == "string" and name not in extracted]
        # A prompt that lists the labels and asks for one in its only open field classifies as choices do.
        listed = [label for label in labels if label.casefold() in prompt.casefold()]
        classifies = sum(label in prompt.casefold() for label in self.labels) > 1 and len(written) == 1
        filler = listed[0] if listed and classifies and not choices else free_text
        return text, {name: filler if name in written else extracted.get(name) for name in fields}

    def effects(self) -> list[Effect]:
        stored = (_changes(service, name, slots) for (service, _), (name, slots) in self.tables.items())
        return self.sent + [effect for changes in stored for effect in changes]


def _changes(service: str, target: str, slots: list[Slot]) -> Iterator[Effect]:
    def effect(slot: Slot, row: Row, change: str, altered: frozenset[str] = frozenset()) -> Effect:
        return Effect(service, target, row, slot.node, "", change, True, altered, slot.document)

    removed = [slot for slot in slots if slot.before is not None and slot.after is None]
    for slot in slots:
        if slot.after is None:
            continue
        before = slot.before
        if before is None:
            # Deleting a row and inserting it again under its key, the first column, ends as an update does.
            replaced = [
                old for old in removed if old.before and next(iter(old.before.items())) in slot.after.items()
            ]
            if replaced:
                removed.remove(replaced[0])
                before = replaced[0].before
        if before is None:
            yield effect(slot, slot.after, "added")
            continue
        altered = {key for key in before | slot.after if not same(before.get(key), slot.after.get(key))}
        if altered:
            yield effect(slot, slot.after, "changed", frozenset(altered))
    for slot in removed:
        yield effect(slot, slot.before or {}, "removed")
