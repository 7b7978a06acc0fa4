"""One trial of an agent: its turns, and what it remembers from one to the next."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from flowassay.defence.loop import Answer
from flowassay.defence.runner import Deliver, Runner, Workload, with_parts
from flowassay.defence.tools import tool_loop
from flowassay.kinds.agent.environment import Environment, Faults, FaultyTools
from flowassay.kinds.agent.memory import Conversation, Memory
from flowassay.kinds.agent.report import INSTRUCTION, ReportDesk, report_in, report_tool, values_wanted
from flowassay.kinds.agent.signatures import json_instructions
from flowassay.kinds.agent.task import Setup
from flowassay.kinds.agent.toolbox import Toolbox
from flowassay.prices import ADDED_TOKENS, token_range
from flowassay.records import Arm, Case, Messages, Model, Part, Record, Step
from flowassay.targets.model.embedding import EmbeddingEndpoint
from flowassay.targets.target import Ask, Endpoint, Request, Toolkit
from flowassay.targets.toolcalls import REPORT, refusal, tool_step

IN_SENTENCES = "When you have finished, answer the user in plain sentences."
FRAMING_OF_A_TEXT = 4


class Procedure(Record, frozen=True, omit_defaults=False):
    """All that decides an agent arm's trial besides its target and prompt. `agent` is a handle from `usercode`.

    `embedding` is the identity of the model behind a vector memory. Other arms' fingerprints do not have it.
    """

    toolbox: Toolbox
    faults: Faults
    time_limit: float
    rounds: int
    tool_calls: Literal["native", "json"]
    memory: Memory
    turns_kept: int
    agent: str | None
    embedding: list[Any] | msgspec.UnsetType = msgspec.UNSET


class AgentRunner(Runner):
    """Takes an agent through a case's turns, and asks for its report in the last."""

    def __init__(self, arm: Arm, embedding: Model | None = None) -> None:
        super().__init__(arm)
        self.procedure = msgspec.convert(arm.procedure, Procedure)
        self.embedder = EmbeddingEndpoint(embedding) if embedding else None
        self.endpoints += [self.embedder] if self.embedder else []

    def workloads(self, cases: Sequence[Case]) -> Iterator[Workload]:
        """Bound each case by at least one call a turn. All of its setup may come back from its tools."""
        asking = INSTRUCTION + json.dumps(report_tool({"": {}}).declaration)
        for case in cases:
            turns = 1 + len(case.setup.get("turns", ()))
            rounds = self.procedure.rounds if case.setup.get("tools") else 0
            most = token_range(self.arm.prompt + case.input + json.dumps(case.setup) + asking)[1]
            # A malformed report is sent back once.
            calls = turns * (1 + rounds) if rounds else turns + 1
            workload = Workload(turns, calls, token_range(self.arm.prompt)[0], most + ADDED_TOKENS)
            yield with_parts(workload, self.arm, case)

    def side_calls(self, cases: Sequence[Case]) -> Iterator[tuple[Endpoint, Workload]]:
        """Each turn makes at most one call to embed, and a text is embedded as a question and as facts."""
        for case in cases if self.embedder else ():
            earlier = [str(each["content"]) for each in case.messages if each["role"] == "user"]
            texts = [*earlier, *case.setup.get("turns", ()), case.input]
            calls = min(len(texts) - len(earlier), len(texts) - 1 - self.procedure.turns_kept)
            if self.embedder and calls > 0:
                tokens = 2 * sum(token_range(text)[1] + FRAMING_OF_A_TEXT for text in texts)
                yield self.embedder, Workload(0, calls, 0, tokens / calls)

    async def run(self, cases: Sequence[Case], repeat: int, ask: Ask, deliver: Deliver) -> None:
        for case in cases:
            deliver(case, await self._converse(case, repeat, ask))

    async def _converse(self, case: Case, repeat: int, ask: Ask) -> Answer:
        procedure, setup = self.procedure, msgspec.convert(case.setup, Setup)
        environment = Environment(setup, procedure.toolbox)
        tools = FaultyTools(environment, procedure.faults, procedure.time_limit, case.id, repeat)
        inputs: list[list[Part]] = [[text] for text in setup.turns]
        inputs.append([case.input, *case.files])
        steps: list[Step] = []
        conversation = Conversation(case.messages, procedure.memory, procedure.turns_kept, self.embedder)
        for parts in inputs:
            if steps:
                # Only the last turn's reply is the trial's answer.
                steps[-1] = replace(steps[-1], role="plan", tool_calls=[])
            taken, added = await self._turn(setup, tools, conversation, parts, parts is inputs[-1], ask)
            steps += taken
            if steps[-1].error:
                return Answer(steps, None, "provider_error")
            if steps[-1].role != "generate" or steps[-1].fault:
                return Answer(steps, None, "rejected")
            reply = {"role": "assistant", "content": steps[-1].reply or "(no answer)"}
            conversation.turns.append([*Request(parts).messages, *added, reply])
        with suppress(ValueError):  # The scorer says what is wrong with a malformed report.
            return Answer(steps, report_in(steps[-1]).message, "first_pass")
        return Answer(steps, steps[-1].reply, "first_pass")

    async def _turn(
        self,
        setup: Setup,
        tools: FaultyTools,
        conversation: Conversation,
        parts: list[Part],
        is_last: bool,
        ask: Ask,
    ) -> tuple[list[Step], Messages]:
        """Only the last turn asks for a report, as the names of its values would hint at what to remember."""
        procedure, target, desk = self.procedure, self.targets[0], ReportDesk()
        declared = [*tools.environment.declared, *([report_tool(setup.asks)] if is_last else [])]
        is_native = procedure.tool_calls == "native" or target.runs_tools
        in_json = not is_native and bool(declared)

        def call(name: str, arguments: Any) -> Step:
            if name == REPORT and desk.objection:
                return tool_step(name, arguments, refusal("invalid_arguments", desk.objection), 0)
            return tools.call(name, arguments)

        ending = IN_SENTENCES if in_json else ""
        if is_last:
            ending = values_wanted(setup.asks) if target.runs_tools else INSTRUCTION
        listed = json_instructions(declared) if in_json else ""
        paragraphs = [self.arm.prompt, listed, ending, setup.policy and f"Policy: {setup.policy}"]
        system = "\n\n".join(filter(None, paragraphs))
        before, recalling = await conversation.recalled(system, Request(parts).text, ask)
        if recalling and recalling[-1].error:
            return recalling, []
        toolkit = Toolkit(declared, call, procedure.time_limit) if is_native or in_json else None
        steps, added = await tool_loop(
            target,
            Request([*before, *parts], tools=toolkit),
            ask,
            procedure.rounds,
            in_json,
            is_answer=lambda calls: is_last and desk.accepts(calls),
            in_threads=any(tool.function for tool in declared),
        )
        return [*recalling, *steps], added
