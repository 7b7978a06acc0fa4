"""A skill as an arm of a study. The cache is never used here."""

from collections.abc import Sequence

import msgspec

from flowassay.defence.contracts import SchemaContract
from flowassay.defence.loop import Answer
from flowassay.defence.runner import Deliver, Runner
from flowassay.records import Arm, Case, Step, Study, Termination
from flowassay.skills.chunks import budget
from flowassay.skills.inputs import checked_items
from flowassay.skills.pipeline import Done, Pipeline
from flowassay.skills.skill import Chunking
from flowassay.targets.model.models import Ask


class SkillRunner(Runner):
    together = True

    def __init__(self, study: Study, arm: Arm, contract: SchemaContract) -> None:
        self.arm, self.contract, self.concurrency = arm, contract, study.concurrency
        chunking = msgspec.convert(arm.procedure, Chunking)
        budget(arm, chunking)
        rows = ((f"{study.name}, case {case.id}", case.id, case.input) for case in study.cases)
        items = checked_items(rows, chunking.input_schema)
        self.items = {
            case.id: msgspec.structs.replace(item, id=case.id)
            for case, item in zip(study.cases, items, strict=True)
        }

    async def run(self, cases: Sequence[Case], repeat: int, ask: Ask, deliver: Deliver) -> None:
        by_id = {case.id: case for case in cases}
        pipeline = Pipeline(
            self.arm, self.contract, ask, lambda done: deliver(by_id[done.item.id], _answer(done))
        )
        await pipeline.run([self.items[name] for name in by_id], self.concurrency)


def _answer(done: Done) -> Answer:
    steps = done.steps or [Step("generate", error=f"TooLong: {done.reason}")]
    if steps[-1].error:
        return Answer(steps, None, "provider_error", [])
    again = sum(step.is_attempt and step.role != "review" for step in steps) > 1
    ending: Termination = (
        ("degraded" if again else "rejected") if done.reason else ("repaired" if again else "first_pass")
    )
    return Answer(steps, steps[-1].answer, ending, steps[-1].violations)
