"""Packing records into requests, and taking a reply apart again, record by record."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import Any, TypeVar

from flowassay.defence.contracts import Contract, SchemaContract
from flowassay.defence.examples import example_of
from flowassay.errors import InputError, quote
from flowassay.inputs.jsontext import find_record
from flowassay.inputs.schemas import fields_of
from flowassay.inputs.sheets import cell_text
from flowassay.prices import estimate_tokens
from flowassay.records import Arm, ExampleStyle, Finding
from flowassay.skills.inputs import Item
from flowassay.skills.skill import Chunking

MOST_LABELS = 40
LABEL_TOKENS = 300
FEEDBACK_TOKENS = 400
RESERVED_OUTPUT_TOKENS = 2048

T = TypeVar("T")


def label_tokens(chunking: Chunking) -> int:
    """Give the tokens to set aside for the labels used so far."""
    return LABEL_TOKENS if chunking.labels else 0


def budget(arm: Arm, chunking: Chunking) -> tuple[int, int]:
    """Give the tokens left for records (the window, less the prompt and reserved output), and the most records."""
    assert arm.defence
    output = (arm.model and arm.model.limit) or RESERVED_OUTPUT_TOKENS
    tools = json.dumps([tool.declaration for tool in arm.tools])
    prompt = estimate_tokens(arm.prompt + tools) + label_tokens(chunking)
    # Each repair or review keeps the earlier answer and its feedback in the conversation.
    later_calls = arm.defence.repairs + (1 if arm.review_prompt else 0)
    reserved = output + later_calls * (output + FEEDBACK_TOKENS)
    if chunking.window <= prompt + reserved:
        raise InputError(
            f"{arm.name}: the window of {chunking.window:,} tokens has no room for records after the prompt "
            f"({prompt:,}) and the reserved output ({reserved:,}). Raise window or lower max_tokens."
        )
    each = estimate_tokens(json.dumps(example_of(arm.defence.schema or {}), indent=1)) + 30
    return chunking.window - prompt - reserved, max(1, min(chunking.records, output // each))


def size(item: Item) -> int:
    return estimate_tokens(json.dumps({"record_id": item.id, **item.fields}, ensure_ascii=False))


def pack(items: Sequence[Item], tokens: int, records: int) -> Iterator[list[Item]]:
    """Fill chunks of at most so many tokens and records. An item that fits in none is left out."""
    chunk: list[Item] = []
    used = 0
    for item in items:
        if (needed := size(item)) > tokens:
            continue
        if chunk and (len(chunk) == records or used + needed > tokens):
            yield chunk
            chunk, used = [], 0
        chunk.append(item)
        used += needed
    if chunk:
        yield chunk


def halved(chunk: list[T], is_last_try: bool) -> list[list[T]]:
    """Split a chunk that failed: in halves, and for the last try into single records."""
    each = 1 if is_last_try else ceil(len(chunk) / 2)
    return [chunk[start : start + each] for start in range(0, len(chunk), each)]


def request_for(chunk: Sequence[Item], chunking: Chunking, labels: Sequence[str]) -> str:
    """Write the request for a chunk, with as many of the labels used so far as fit."""
    if chunking.records == 1:
        text = chunk[0].text
    else:
        lines = (json.dumps({chunking.id_key: item.id, **item.fields}, ensure_ascii=False) for item in chunk)
        text = "[\n" + ",\n".join(lines) + "\n]"
    shown = list(labels[:MOST_LABELS])
    while estimate_tokens(json.dumps(shown, ensure_ascii=False)) > LABEL_TOKENS - 40:
        shown.pop()
    if shown:
        text += (
            f"\n\nValues of {chunking.labels} used so far. "
            f"Reuse one where it fits: {json.dumps(shown, ensure_ascii=False)}"
        )
    return text


@dataclass
class SplitReply:
    """A reply by record id. Only a record in `values` with no error in `findings` is accepted."""

    parsed: bool = True
    values: dict[str, Any] = field(default_factory=dict)
    findings: dict[str, list[Finding]] = field(default_factory=dict)
    dropped: int = 0
    repeated: int = 0
    invented: list[str] = field(default_factory=list)

    def errors(self, record: str) -> list[Finding]:
        return [each for each in self.findings[record] if each.severity == "error"]


class ChunkContract(Contract):
    """Holds each record of a chunk to the record's contract."""

    def __init__(self, chunk: Sequence[Item], chunking: Chunking, record: SchemaContract) -> None:
        self.chunk, self.chunking, self.record = chunk, chunking, record
        self._parts: dict[tuple[str | None, str | None], SplitReply] = {}

    def parts(self, reply: str | None, finish_reason: str | None) -> SplitReply:
        if (reply, finish_reason) not in self._parts:
            self._parts[reply, finish_reason] = self._split(reply, finish_reason)
        return self._parts[reply, finish_reason]

    def _split(self, reply: str | None, finish_reason: str | None) -> SplitReply:
        single, id_key = self.chunking.records == 1, self.chunking.id_key
        if single:
            found = self.record.find(reply, finish_reason)
        else:
            names = ["results", id_key, *fields_of(self.record.schema, self.record.schema)]
            found = find_record(reply, names, cut_off=finish_reason == "length")
        if found.problem:
            broken = [Finding(found.problem, "error", found.detail)]
            return SplitReply(False, findings={item.id: broken for item in self.chunk})
        given: dict[str, list[Any]] = defaultdict(list)
        if single:
            given[self.chunk[0].id].append(found.value)
        else:
            value = found.value
            results = value.get("results", [value]) if isinstance(value, dict) else value
            for result in results if isinstance(results, list) else ():
                fields = dict(result) if isinstance(result, dict) else {}
                given[cell_text(fields.pop(id_key, None))].append(fields)
        parts = SplitReply()
        for item in self.chunk:
            answers = given.pop(item.id, [])
            parts.dropped += not answers
            parts.repeated += len(answers) > 1
            if answers and all(answer == answers[0] for answer in answers):
                parts.values[item.id] = answers[0]
                parts.findings[item.id] = self.record.of_value(answers[0], item.text)
            else:
                problem = f"has {len(answers)} results that differ" if answers else "has no result"
                parts.findings[item.id] = [Finding("missing-field", "error", f"The record {problem}.")]
        parts.invented = list(given)
        return parts

    def violations(self, output: str | None, finish_reason: str | None, request: str) -> list[Finding]:
        parts = self.parts(output, finish_reason)
        if self.chunking.records == 1 or not parts.parsed:
            return parts.findings[self.chunk[0].id]
        named = [
            Finding(each.code, "error", f"Record {quote(item.id)}: {each.message}")
            for item in self.chunk
            for each in parts.errors(item.id)
        ]
        # An invented record is dropped. It is worth a word in a repair, but not a repair of its own.
        invented = [
            Finding("extra-field", "error", f"There is no record {quote(name)}.") for name in parts.invented
        ]
        return named + invented if named else []

    def example(self, style: ExampleStyle, request: str, output: str | None) -> Any:
        first = self.chunk[0]
        example = self.record.example(style, first.text, output)
        if self.chunking.records == 1:
            return example
        return {"results": [{self.chunking.id_key: first.id, **example}]}
