"""One trial of an agent: its turns, and what it remembers from one to the next."""

import json
from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from flowassay.defence.loop import Answer
from flowassay.defence.runner import Deliver, Runner, Workload, parts_allowance
from flowassay.defence.tools import json_instructions, tool_loop
from flowassay.kinds.agent.environment import Environment, Faults, FaultyTools
from flowassay.kinds.agent.memory import Memory, recalled
from flowassay.kinds.agent.task import Setup, Toolbox
from flowassay.prices import ADDED_TOKENS, token_range
from flowassay.records import Arm, Case, Messages, Part, Record, Step
from flowassay.targets.target import Ask, Request, Toolkit


class Procedure(Record, frozen=True, omit_defaults=False):
    """All that decides an agent arm's trial besides its target and prompt. `agent` is a handle from `usercode`."""

    toolbox: Toolbox
    faults: Faults
    time_limit: float
    rounds: int
    tool_calls: Literal["native", "json"]
    memory: Memory
    turns_kept: int
    agent: str | None


class AgentRunner(Runner):
    """Takes an agent through a case's turns, with simulated tools."""

    def __init__(self, arm: Arm) -> None:
        super().__init__(arm)
        self.procedure = msgspec.convert(arm.procedure, Procedure)

    def workloads(self, cases: Sequence[Case]) -> Iterator[Workload]:
        """Bound each case by at least one call a turn. All of its setup may come back from its tools."""
        for case in cases:
            turns = 1 + len(case.setup.get("turns", ()))
            rounds = self.procedure.rounds if case.setup.get("tools") else 0
            most = token_range(self.arm.prompt + case.input + json.dumps(case.setup))[1]
            most += ADDED_TOKENS + parts_allowance(case)
            yield Workload(turns, turns * (1 + rounds), token_range(self.arm.prompt)[0], most)

    async def run(self, cases: Sequence[Case], repeat: int, ask: Ask, deliver: Deliver) -> None:
        for case in cases:
            setup = msgspec.convert(case.setup, Setup)
            environment = Environment(setup, self.procedure.toolbox)
            faulty = FaultyTools(environment, self.procedure.faults, case.id, repeat)
            toolkit = Toolkit(environment.declared, faulty.call, self.procedure.time_limit)
            inputs: list[list[Part]] = [[text] for text in setup.turns]
            deliver(case, await self._converse([*inputs, case.parts], setup.policy, toolkit, ask))

    async def _converse(self, inputs: list[list[Part]], policy: str, toolkit: Toolkit, ask: Ask) -> Answer:
        procedure, target = self.procedure, self.targets[0]
        is_native = procedure.tool_calls == "native" or target.runs_tools
        in_json = not is_native and bool(toolkit.declared)
        listed = json_instructions(toolkit.declared) if in_json else ""
        system = "\n\n".join(filter(None, [self.arm.prompt, listed, policy and f"Policy: {policy}"]))
        steps: list[Step] = []
        turns: list[Messages] = []
        for parts in inputs:
            # Only the last turn's reply is the trial's answer.
            steps = [replace(step, role="plan") if step.role == "generate" else step for step in steps]
            before = recalled(system, turns, procedure.memory, procedure.turns_kept)
            request = Request([*before, *parts], tools=toolkit if is_native or in_json else None)
            taken, added = await tool_loop(target, request, ask, procedure.rounds, in_json)
            steps += taken
            if steps[-1].error:
                return Answer(steps, None, "provider_error")
            if steps[-1].role != "generate" or steps[-1].fault:
                return Answer(steps, None, "rejected")
            reply = {"role": "assistant", "content": steps[-1].reply or "(no answer)"}
            turns.append([*Request(parts).messages, *added, reply])
        return Answer(steps, steps[-1].reply, "first_pass")
