"""The loop that turns one request into one answer: generate, review if asked, and validate."""

from collections.abc import Callable
from dataclasses import dataclass

from flowassay.models import Ask, Messages
from flowassay.records import Arm, Finding, Step, Termination

Contract = Callable[[str | None, str | None], list[Finding]]


@dataclass(frozen=True)
class Answer:
    steps: list[Step]
    output: str | None
    termination: Termination


async def answer(arm: Arm, request: str, contract: Contract, ask: Ask) -> Answer:
    """It is handed the request and not the case, so nothing expected can reach a model."""
    assert arm.model
    messages: Messages = [{"role": "system", "content": arm.prompt}] if arm.prompt else []
    messages.append({"role": "user", "content": request})
    steps = [await ask(arm.model, messages, "generate")]
    if arm.reviewer and not steps[0].error:
        draft = {"role": "assistant", "content": steps[0].reply or "(no answer)"}
        steps.append(
            await ask(
                arm.reviewer, [*messages, draft, {"role": "user", "content": arm.review_prompt}], "review"
            )
        )
    last = steps[-1]
    if last.error:
        return Answer(steps, None, "provider_error")
    return Answer(steps, last.reply, termination(contract(last.reply, last.finish_reason)))


def termination(violations: list[Finding]) -> Termination:
    return "rejected" if any(each.severity == "error" for each in violations) else "first_pass"
