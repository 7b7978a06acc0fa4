"""One trial of an agent: its turns, and within each the bounded loop of model and tools."""

import json
from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from flowassay.defence import tools
from flowassay.defence.loop import Answer
from flowassay.defence.runner import Deliver, Runner
from flowassay.inputs.jsontext import find_json
from flowassay.kinds.agent import own
from flowassay.kinds.agent.environment import Environment, Faults, FaultyTools
from flowassay.kinds.agent.memory import Memory, recalled
from flowassay.kinds.agent.task import Setup, Toolbox
from flowassay.records import Arm, Case, Record, Step, Tool, ToolCall
from flowassay.targets.model.models import Ask, Messages

JSON_ACTIONS = (
    "Tools:\n{tools}\n\n"
    'To use a tool, reply with only {{"tool": "<name>", "arguments": {{...}}}} and wait for its result. '
    "Use one tool at a time. When you have finished, answer the user in plain sentences."
)


class Procedure(Record, frozen=True, omit_defaults=False):
    """All that decides an agent arm's trial besides its model and prompt. `agent` is a handle from `usercode`."""

    toolbox: Toolbox
    faults: Faults
    time_limit: float
    rounds: int
    tool_calls: Literal["native", "json"]
    memory: Memory
    turns_kept: int
    agent: str | None


def _signature(tool: Tool) -> str:
    parameters = (
        f"{name}: {each.get('type', 'any')}" for name, each in tool.parameters["properties"].items()
    )
    return f"- {tool.name}({', '.join(parameters)}): {tool.description}"


def json_action(step: Step) -> list[ToolCall]:
    """The call that a reply spells out. A broken one gets an error back, like broken native arguments."""
    found = find_json(step.reply, "tool", cut_off=step.finish_reason == "length", first=True)
    if found.problem:
        return [ToolCall("call", "", found.text)] if '"arguments"' in found.text else []
    action = found.value[0] if isinstance(found.value, list) and found.value else found.value
    if not isinstance(action, dict) or not (
        action.get("tool") or (action.get("name") and "arguments" in action)
    ):
        return []
    arguments = action.get("arguments", {key: value for key, value in action.items() if key != "tool"})
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return [ToolCall("call", str(action.get("tool") or action["name"]), text)]


class AgentRunner(Runner):
    def __init__(self, arm: Arm) -> None:
        self.arm, self.procedure = arm, msgspec.convert(arm.procedure, Procedure)

    def rounds_at_most(self, case: Case) -> int:
        return (1 + len(case.setup.get("turns", ()))) * (
            1 + self.procedure.rounds * bool(case.setup.get("tools"))
        )

    async def run(self, cases: Sequence[Case], repeat: int, ask: Ask, deliver: Deliver) -> None:
        for case in cases:
            setup = msgspec.convert(case.setup, Setup)
            faulty = FaultyTools(
                Environment(setup, self.procedure.toolbox), self.procedure.faults, case.id, repeat
            )
            deliver(case, await self._converse([*setup.turns, case.input], faulty, ask))

    async def _converse(self, requests: list[str], faulty: FaultyTools, ask: Ask) -> Answer:
        """It is handed the requests and not the case, so nothing expected can reach a model."""
        procedure, environment = self.procedure, faulty.environment
        policy = environment.setup.policy and f"Policy: {environment.setup.policy}"
        spelt_out = self.arm.model and procedure.tool_calls == "json" and environment.declared
        listed = (
            JSON_ACTIONS.format(tools="\n".join(map(_signature, environment.declared))) if spelt_out else ""
        )
        system = "\n\n".join(filter(None, [self.arm.prompt, listed, policy]))
        steps: list[Step] = []
        turns: list[Messages] = []
        for request in requests:
            # Only the last turn's reply is the trial's answer.
            steps = [replace(step, role="plan") if step.role == "generate" else step for step in steps]
            before = recalled(system, turns, procedure.memory, procedure.turns_kept)
            turn: Messages = [{"role": "user", "content": request}]
            if procedure.agent:
                steps += await own.take_turn(procedure.agent, [*before, *turn], faulty, procedure.time_limit)
            else:
                steps += await self._take_turn(before, turn, faulty, ask)
            if steps[-1].error:
                return Answer(steps, None, "provider_error", [])
            if steps[-1].role != "generate" or steps[-1].fault:
                return Answer(steps, None, "rejected", [])
            turns.append([*turn, {"role": "assistant", "content": steps[-1].reply or "(no answer)"}])
        return Answer(steps, steps[-1].reply, "first_pass", [])

    async def _take_turn(self, before: Messages, turn: Messages, faulty: FaultyTools, ask: Ask) -> list[Step]:
        """Adds the tool calls to `turn`. A call in flight is paid for, so the time limit lets it finish."""
        assert self.arm.model
        model, declared, native = (
            self.arm.model,
            faulty.environment.declared,
            self.procedure.tool_calls == "native",
        )
        if native and declared:
            model = replace(model, params={**model.params, "tools": tools.declarations(declared)})
        steps: list[Step] = []
        for left in reversed(range(self.procedure.rounds + 1)):
            asked = await ask(model, [*before, *turn], "generate")
            calls = asked.tool_calls if native else json_action(asked) if declared else []
            if asked.error or not calls:
                return [*steps, asked]
            steps.append(asked := replace(asked, role="plan", tool_calls=calls))
            if not left or _seconds(steps) > self.procedure.time_limit:
                break
            results = [faulty.call(call.name, call.arguments) for call in calls[: tools.MAX_CALLS_AT_ONCE]]
            steps += results
            if _seconds(steps) > self.procedure.time_limit:
                break
            turn += tools.exchange(asked, results) if native else _spelt_exchange(calls[0], results[0])
        return steps


def _seconds(steps: list[Step]) -> float:
    return sum(step.seconds or 0 for step in steps)


def _spelt_exchange(call: ToolCall, result: Step) -> Messages:
    """Only the action is kept, as a model may go on to imagine its result."""
    action = (
        f'{{"tool": {json.dumps(call.name)}, "arguments": {call.arguments}}}' if call.name else call.arguments
    )
    return [
        {"role": "assistant", "content": action},
        {"role": "user", "content": f"Tool result: {result.reply}"},
    ]
