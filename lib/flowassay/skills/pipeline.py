"""Running records through a skill's arm. Every record is delivered exactly once, done or not."""

import asyncio
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from flowassay.defence import loop
from flowassay.defence.contracts import SchemaContract, objections
from flowassay.inputs.sheets import cell_text
from flowassay.records import Arm, Record, Step, now
from flowassay.skills import chunks
from flowassay.skills.inputs import Item
from flowassay.skills.skill import Chunking
from flowassay.targets.calls import failures
from flowassay.targets.calls.client import growing_wait, run_workers
from flowassay.targets.target import Ask, Target


class CallLog(Record, frozen=True, omit_defaults=False):
    """One model call. `retries` counts the calls before it for these records, `fallback` those given up."""

    at: str
    role: str
    size: int
    seconds: float | None
    tokens: float | None
    cost: float | None
    retries: int
    fallback: int
    parsed: bool | None
    first_pass_valid: bool | None
    dropped: int
    repeated: int
    invented: int
    error: str | None


@dataclass
class Done:
    """A record's result. `output` is None, and there is a `reason`, if it could not be processed."""

    item: Item
    output: Any = None
    reason: str = ""
    steps: list[Step] = field(default_factory=list)


class Pipeline:
    """Sends records in chunks, and tries the ones that fail again in smaller chunks."""

    def __init__(
        self,
        arm: Arm,
        targets: Sequence[Target],
        contract: SchemaContract,
        ask: Ask,
        deliver: Callable[[Done], None],
        log: Callable[[list[CallLog]], None] = lambda _: None,
    ) -> None:
        self.arm, self.contract, self.ask, self.deliver, self.log = arm, contract, ask, deliver, log
        self.targets, self.chunking = targets, msgspec.convert(arm.procedure, Chunking)
        self.tokens, self.records = chunks.budget(arm, self.chunking)
        self.labels: list[str] = []
        self.hopeless: Step | None = None

    def learn_labels(self, outputs: Iterable[Any]) -> None:
        seen = (cell_text(output.get(self.chunking.labels)) for output in outputs if isinstance(output, dict))
        self.labels = list(dict.fromkeys([*self.labels, *filter(None, seen)]))

    async def run(self, items: Sequence[Item], concurrency: int) -> None:
        """Deliver every item. With `labels`, chunks go one by one until some label is known."""
        for item in items:
            if chunks.size(item) > self.tokens:
                reason = f"It is about {chunks.size(item):,} tokens long, and the window has room for {self.tokens:,}."
                self.deliver(Done(item, reason=reason))
        pending = chunks.pack(items, self.tokens, self.records)
        while self.chunking.labels and not self.labels and (chunk := next(pending, None)):
            records = [Done(item) for item in chunk]
            await self._settle(records, 1)
            self.learn_labels(record.output for record in records)

        async def worker() -> None:
            for chunk in pending:
                await self._settle([Done(item) for item in chunk], 1)

        await run_workers(worker, concurrency)

    async def _settle(self, records: list[Done], tries: int) -> None:
        if self.hopeless:
            for record in records:
                steps = [*record.steps, self.hopeless]
                self.deliver(Done(record.item, reason=self.hopeless.error or "", steps=steps))
            return
        chunk = [record.item for record in records]
        contract = chunks.ChunkContract(chunk, self.chunking, self.contract)
        request = chunks.request_for(chunk, self.chunking, self.labels)
        steps = (await loop.answer(self.arm, self.targets, [request], contract, self.ask)).steps
        if steps[-1].error and failures.is_permanent(steps[-1].error):
            self.hopeless = replace(steps[-1], request={})
        failed = [record for record in records if not _absorb(record, steps, contract)]
        giving_up = tries == self.chunking.tries or bool(self.hopeless)
        self._log(steps, contract, tries, len(failed) if giving_up else 0)
        for record in records:
            if giving_up or not record.reason:
                self.deliver(record)
        if failed and not giving_up:
            await asyncio.sleep(max(steps[-1].retry_after or 0, growing_wait(tries)))
            # Smaller chunks cure a cut-off reply, and keep one bad record from sinking its neighbours.
            outage = steps[-1].error and not steps[-1].error.startswith(failures.ABOUT_THE_CONTENT)
            for smaller in [failed] if outage else chunks.halved(failed, tries + 1 == self.chunking.tries):
                await self._settle(smaller, tries + 1)

    def _log(self, steps: list[Step], contract: chunks.ChunkContract, tries: int, given_up: int) -> None:
        made = [step for step in steps if not (step.error or "").startswith(failures.NOT_SENT)]
        calls = [step for step in made if step.role != "tool"]
        for step in calls:
            parts = contract.parts(step.reply, step.finish_reason) if step.is_attempt else None
            earlier = tries - 1 + sum(each.role == "repair" for each in calls[: calls.index(step) + 1])
            sound = parts and not parts.invented and not parts.repeated and not step.violations
            line = CallLog(
                at=now(),
                role=step.role,
                size=len(contract.chunk),
                seconds=step.seconds,
                tokens=step.tokens,
                cost=step.cost,
                retries=earlier,
                fallback=given_up if step is calls[-1] else 0,
                parsed=parts.parsed if parts else None,
                first_pass_valid=bool(sound) if parts and not earlier else None,
                dropped=parts.dropped if parts else 0,
                repeated=parts.repeated if parts else 0,
                invented=len(parts.invented) if parts else 0,
                error=step.error,
            )
            self.log([line])


def _absorb(record: Done, steps: list[Step], contract: chunks.ChunkContract) -> bool:
    """Give the record its share of the steps, and its result from the last answer in which that was valid."""
    name, count = record.item.id, len(contract.chunk)
    record.reason = steps[-1].error or ""
    valid_at = None
    shares = []
    for index, step in enumerate(steps):
        measures = {key: getattr(step, key) for key in ("tokens", "input_tokens", "output_tokens", "cost")}
        share = {key: value and value / count for key, value in measures.items()}
        step = replace(step, shared=count, **share)
        if step.is_attempt:
            parts = contract.parts(step.reply, step.finish_reason)
            own = json.dumps(parts.values[name], ensure_ascii=False) if name in parts.values else ""
            errors = parts.errors(name)
            checked = objections(parts.findings[name])
            step = replace(step, violations=errors, checked=checked, part=own if parts.parsed else None)
            record.reason = steps[-1].error or " ".join(each.message for each in errors)
            if not errors:
                record.output, valid_at = parts.values[name], index
        shares.append(step)
    record.steps += shares if valid_at is None else shares[: valid_at + 1]
    if valid_at is not None:
        record.reason = ""
    return valid_at is not None
