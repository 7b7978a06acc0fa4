"""The loop that serves every kind: generate, validate, repair, fall back. A plain arm has its layers off."""

import json
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from flowassay.defence.attempts import looping
from flowassay.defence.contracts import Contract, objections
from flowassay.defence.tools import ask_with_tools
from flowassay.records import Arm, Defence, Finding, Model, Step, Termination
from flowassay.targets.model.models import Ask, Messages, Role

MOST_LISTED = 12

_LOOPS = {
    "repeats": "You gave the same answer again. Change what is listed.",
    "swings": "You are switching between two answers that both break the rules. Give one that meets all of them.",
}
_EXAMPLES = {
    "placeholders": "It must have this shape. Replace each <placeholder>:",
    "grounded": "It must have this shape. The values are fragments of the input and may not be the right ones:",
}


@dataclass(frozen=True)
class Answer:
    """A `degraded` answer is the last one given, and still has its `violations`."""

    steps: list[Step]
    output: str | None
    termination: Termination
    violations: list[Finding]


async def answer(arm: Arm, request: str, contract: Contract, ask: Ask) -> Answer:
    """Never raises. It is handed the request and not the case, so nothing expected can reach a model."""
    assert arm.model
    defence = arm.defence or Defence()
    steps: list[Step] = []

    async def attempt(model: Model, messages: Messages, role: Role, example: Any = None) -> Messages:
        if defence.response_format:
            model = replace(model, params={**model.params, "response_format": defence.response_format})
        steps.extend(await ask_with_tools(ask, model, messages, role, arm.tools))
        last = steps[-1]
        found = [] if last.error else contract.violations(last.reply, last.finish_reason, request)
        steps[-1] = replace(
            last,
            violations=[each for each in found if each.severity == "error"],
            checked=objections(found),
            example=example,
        )
        return [*last.request["messages"], {"role": "assistant", "content": last.reply or "(no answer)"}]

    opening: Messages = [{"role": "system", "content": arm.prompt}] if arm.prompt else []
    talk = await attempt(arm.model, [*opening, {"role": "user", "content": request}], "generate")
    if arm.reviewer and not steps[-1].error:
        talk = await attempt(arm.reviewer, [*talk, {"role": "user", "content": arm.review_prompt}], "review")
    repairs = 0
    while steps[-1].violations and repairs < defence.repairs:
        loop = looping([step.reply for step in steps if step.is_attempt])
        if loop and defence.stop_on_loop:
            break
        repairs += 1
        shows_example = repairs > 1 and defence.example != "none"
        example = contract.example(defence.example, request, steps[-1].reply) if shows_example else None
        text = feedback(steps[-1].violations, loop, defence.example, example)
        talk = await attempt(
            arm.reviewer or arm.model, [*talk, {"role": "user", "content": text}], "repair", example
        )

    last = steps[-1]
    if last.error:
        return Answer(steps, None, "provider_error", [])
    if not last.violations:
        return Answer(steps, last.reply, "repaired" if repairs else "first_pass", [])
    ending: Termination = "degraded" if repairs and defence.fallback else "rejected"
    return Answer(steps, last.reply if defence.fallback else None, ending, last.violations)


def feedback(
    violations: list[Finding], loop: str | None = None, style: str = "none", example: Any = None
) -> str:
    lines = ["Your answer breaks these rules:"]
    for each in violations[:MOST_LISTED]:
        place = f"{each.node}: " if each.node not in each.message else ""
        lines.append(f"- {place}{each.message} {each.fix}".rstrip())
    if loop:
        lines.append(_LOOPS[loop])
    lines.append("Answer again with the complete JSON and nothing else. You may change any field.")
    if example is not None:
        lines += [_EXAMPLES[style], json.dumps(example, ensure_ascii=False)]
    return "\n".join(lines)
