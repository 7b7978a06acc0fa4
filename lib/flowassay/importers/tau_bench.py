"""A result file of tau-bench (github.com/sierra-research/tau-bench), with its tool calls."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from flowassay.agent.kind import Thresholds
from flowassay.errors import InputError
from flowassay.files import read_json
from flowassay.importers.merging import Imported
from flowassay.jsontext import parse_json
from flowassay.records import Case, Source, Step, Study, ToolCall, Trial
from flowassay.validation import convert

CREDIT = "The tasks, and the judgement of each trial, are tau-bench's (Sierra)."


class _Function(msgspec.Struct):
    name: str
    arguments: str = ""


class _Call(msgspec.Struct):
    function: _Function
    id: str | None = None


class _Message(msgspec.Struct):
    role: str
    content: str | None = None
    tool_calls: list[_Call] | None = None


class _Task(msgspec.Struct):
    instruction: str = ""


class _Info(msgspec.Struct):
    task: _Task | None = None
    error: str | None = None


class _Result(msgspec.Struct):
    task_id: int | str
    reward: float
    info: _Info
    traj: list[_Message]
    trial: int = 0


def read(source: Path, study: Study | None) -> Imported:
    """The arm is the file's name. A run that crashed is a provider error, though tau-bench scores it 0."""
    if study:
        raise InputError("tau-bench brings its own cases, so it takes no --study.")
    cases: dict[str, Case] = {}
    trials: dict[tuple[str, int], Trial] = {}
    for position, result in enumerate(convert(read_json(source), list[_Result], source), 1):
        name = str(result.task_id)
        if (name, result.trial) in trials:
            raise InputError(f"{source}, item {position}: task {name} has trial {result.trial} twice.")
        if result.info.task or name not in cases:
            cases[name] = Case(name, name, result.info.task.instruction if result.info.task else "")
        crashed = result.info.error is not None and not result.traj
        steps = (
            [Step("imported", error="The benchmark's run crashed.")] if crashed else list(_steps(result.traj))
        )
        trials[name, result.trial] = Trial(
            name,
            source.stem,
            result.trial + 1,
            "",
            "imported",
            steps,
            next((step.reply for step in reversed(steps) if step.role == "plan" and step.reply), None),
            "provider_error" if crashed else None,
            {"completed": float(abs(result.reward - 1) <= 1e-6)},
        )
    if not trials:
        raise InputError(f"{source}: there are no results in this file.")
    settings = {"thresholds": msgspec.to_builtins(Thresholds())}
    return Imported(
        Source("tau-bench", source.name, CREDIT),
        list(cases.values()),
        list(trials.values()),
        "agent",
        settings,
        is_log=True,
    )


def _steps(messages: list[_Message]) -> Iterator[Step]:
    """Results follow their calls in order. Ids cannot pair them, as the files reuse ids."""
    said: list[dict[str, Any]] = []
    waiting: list[ToolCall] = []
    for message in messages:
        if message.role == "user":
            said = [{"role": "user", "content": message.content}]
        elif message.role == "assistant":
            waiting = [
                ToolCall(call.id or "call", call.function.name, call.function.arguments)
                for call in message.tool_calls or ()
            ]
            yield Step("plan", {"messages": said}, message.content, tool_calls=list(waiting))
            said = []
        elif message.role == "tool" and waiting:
            call = waiting.pop(0)
            arguments: Any = call.arguments
            with contextlib.suppress(ValueError):
                arguments = parse_json(arguments)
            fault = "error" if (message.content or "").startswith("Error") else None
            yield Step("tool", {"name": call.name, "arguments": arguments}, message.content, fault=fault)
