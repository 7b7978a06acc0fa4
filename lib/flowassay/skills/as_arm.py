"""A skill as an arm of a study. The cache is never used here."""

from collections.abc import Iterator, Sequence

import msgspec

from flowassay.defence.contracts import SchemaContract
from flowassay.defence.loop import Answer
from flowassay.defence.runner import Deliver, Runner, Workload, workload_of
from flowassay.errors import InputError
from flowassay.records import Arm, Case, Step, Study
from flowassay.skills import chunks
from flowassay.skills.inputs import checked_items
from flowassay.skills.pipeline import Done, Pipeline
from flowassay.skills.skill import Chunking
from flowassay.targets.target import Ask


class SkillRunner(Runner):
    """Answers cases in chunks, as the skill does at work."""

    together = True

    def __init__(self, study: Study, arm: Arm, contract: SchemaContract) -> None:
        super().__init__(arm)
        self.contract, self.concurrency = contract, study.concurrency
        self.chunking = msgspec.convert(arm.procedure, Chunking)
        self.room = chunks.budget(arm, self.chunking)
        if case := next((case for case in study.cases if case.files or case.messages), None):
            raise InputError(f"{study.name}, case {case.id}: the skill {arm.name} takes text alone.")
        rows = ((f"{study.name}, case {case.id}", case.id, case.input) for case in study.cases)
        items = checked_items(rows, self.chunking.input_schema)
        self.items = {
            case.id: msgspec.structs.replace(item, id=case.id)
            for case, item in zip(study.cases, items, strict=True)
        }

    async def run(self, cases: Sequence[Case], repeat: int, ask: Ask, deliver: Deliver) -> None:
        by_id = {case.id: case for case in cases}

        def finished(done: Done) -> None:
            deliver(by_id[done.item.id], _answer(done))

        pipeline = Pipeline(self.arm, self.targets, self.contract, ask, finished)
        await pipeline.run([self.items[name] for name in by_id], self.concurrency)

    def workloads(self, cases: Sequence[Case]) -> Iterator[Workload]:
        """Bound the first requests, and the further ones that come only if every try fails."""
        chunking = self.chunking
        pending = list(chunks.pack([self.items[case.id] for case in cases], *self.room))
        for tries in range(1, chunking.tries + 1):
            for chunk in pending:
                request = chunks.request_for(chunk, chunking, ())
                workload = workload_of(self.arm, request, chunks.label_tokens(chunking))
                yield workload if tries == 1 else workload._replace(fewest_calls=0)
            is_last_try = tries + 1 == chunking.tries
            pending = [half for chunk in pending for half in chunks.halved(chunk, is_last_try)]


def _answer(done: Done) -> Answer:
    steps = done.steps or [Step("generate", error=f"TooLong: {done.reason}")]
    if steps[-1].error:
        return Answer(steps, None, "provider_error")
    again = sum(step.is_attempt and step.role != "review" for step in steps) > 1
    if done.reason:
        return Answer(steps, steps[-1].answer, "degraded" if again else "rejected")
    return Answer(steps, steps[-1].answer, "repaired" if again else "first_pass")
