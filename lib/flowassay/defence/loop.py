"""The loop that serves every kind: generate, validate, repair, fall back. A plain arm has its layers off."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace

from flowassay.defence.attempts import looping
from flowassay.defence.contracts import Contract, objections
from flowassay.defence.tools import call_users_tool, tool_loop
from flowassay.records import Arm, Defence, Finding, Part, Step, Termination
from flowassay.targets.target import Ask, CallRole, Request, Target, Toolkit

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
    """What a trial came to. A `degraded` answer is the last one given, and still breaks the contract."""

    steps: list[Step]
    output: str | None
    termination: Termination


async def answer(
    arm: Arm,
    targets: Sequence[Target],
    parts: Sequence[Part],
    contract: Contract,
    ask: Ask,
    columns: Mapping[str, str] | None = None,
    setup: Mapping[str, Any] | None = None,
) -> Answer:
    """Have the first target answer the input's `parts`, a second review that, and the last one repair it."""
    defence, request = arm.defence or Defence(), Request(parts).text
    tools = Toolkit(arm.tools, partial(call_users_tool, arm.tools)) if arm.tools else None
    # A system takes the first message for the study's prompt, which must not be a case's own.
    has_prompt = arm.prompt or (arm.target and not arm.reviewer)
    talk: list[Part] = [{"role": "system", "content": arm.prompt}] if has_prompt else []
    steps: list[Step] = []

    def asking(parts: Sequence[Part], role: CallRole) -> Request:
        return Request(parts, role, tools, defence.response_format, columns or {}, setup or {})

    async def attempt(target: Target, said: Sequence[Part], role: CallRole, example: Any = None) -> None:
        talk.extend(said)
        taken, added = await tool_loop(target, asking(talk, role), ask)
        *earlier, last = taken
        found = [] if last.error else contract.violations(last.reply, last.finish_reason, request)
        errors = [each for each in found if each.severity == "error"]
        # Out of rounds, a call for yet another tool counts as the answer.
        last = replace(last, role=role, violations=errors, checked=objections(found), example=example)
        steps.extend([*earlier, last])
        talk.extend([*added, {"role": "assistant", "content": last.reply or "(no answer)"}])

    await attempt(targets[0], parts, "generate")
    if len(targets) > 1 and not steps[-1].error:
        await attempt(targets[1], [{"role": "user", "content": arm.review_prompt}], "review")
    repairs = 0
    while steps[-1].violations and repairs < defence.repairs:
        loop = looping([step.reply for step in steps if step.is_attempt])
        if loop and defence.stop_on_loop:
            break
        shows_example = repairs > 0 and defence.example != "none"
        example = contract.example(defence.example, request, steps[-1].reply) if shows_example else None
        text = _feedback(contract, steps[-1].violations, loop, defence.example, example)
        feedback = {"role": "user", "content": text}
        if not targets[-1].has_room_for(asking([*talk, feedback], "repair")):
            break
        repairs += 1
        await attempt(targets[-1], [feedback], "repair", example)

    last = steps[-1]
    if last.error:
        return Answer(steps, None, "provider_error")
    if not last.violations:
        return Answer(steps, last.reply, "repaired" if repairs else "first_pass")
    ending: Termination = "degraded" if repairs and defence.fallback else "rejected"
    return Answer(steps, last.reply if defence.fallback else None, ending)


def _feedback(
    contract: Contract, violations: list[Finding], loop: str | None, style: str, example: Any
) -> str:
    lines = ["Your answer breaks these rules:"]
    for each in violations[:MOST_LISTED]:
        place = f"{each.node}: " if each.node not in each.message else ""
        lines.append(f"- {place}{each.message} {each.fix}".rstrip())
    if loop:
        lines.append(_LOOPS[loop])
    lines.append(contract.asks_again)
    if example is not None:
        lines += [_EXAMPLES[style], json.dumps(example, ensure_ascii=False)]
    return "\n".join(lines)
