"""Tools that a model may call: checking a call's arguments, running it, and the bounded loop around that."""

import json
import time
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from flowassay.defence.contracts import SchemaContract
from flowassay.errors import quote, suggest
from flowassay.inputs import usercode
from flowassay.inputs.jsontext import parse_json, well_formed
from flowassay.records import Model, Step, Tool, ToolCall
from flowassay.targets.model.models import Ask, Messages, Role

MAX_ROUNDS = 8
MAX_CALLS_AT_ONCE = 20


def declarations(tools: Sequence[Tool]) -> list[dict[str, Any]]:
    return [
        {
            "type": "function",
            "function": {"name": t.name, "description": t.description, "parameters": t.parameters},
        }
        for t in tools
    ]


def refusal(kind: str, message: str, **details: Any) -> dict[str, Any]:
    """The structured error that a model gets in place of a result."""
    return {"error": {"type": kind, "message": message, **details}}


def checked(name: str, arguments: Any, tools: Sequence[Tool]) -> tuple[Any, dict[str, Any] | None]:
    """The parsed arguments, and the error to return if the call cannot be made."""
    try:
        arguments = parse_json(arguments or "{}") if isinstance(arguments, str) else arguments
    except ValueError:
        return arguments, refusal("invalid_arguments", "The arguments are not valid JSON.")
    tool = next((tool for tool in tools if tool.name == name), None)
    if tool is None:
        return arguments, refusal(
            "unknown_tool", f"There is no tool {quote(name)}. {suggest(name, [t.name for t in tools])}"
        )
    if problems := SchemaContract({"type": "object", **tool.parameters}).of_value(arguments):
        return arguments, refusal(
            "invalid_arguments",
            "The arguments break the tool's schema.",
            problems=[p.message for p in problems],
        )
    return arguments, None


def tool_step(name: str, arguments: Any, result: Any, seconds: float, delay: float = 0) -> Step:
    error = result.get("error") if isinstance(result, dict) else None
    return Step(
        "tool",
        request={"name": name, "arguments": arguments},
        reply=well_formed(json.dumps(result, ensure_ascii=False, default=str)),
        seconds=round(seconds, 4),
        fault=error.get("type") if isinstance(error, dict) else None,
        delay=delay,
    )


def exchange(asked: Step, results: Sequence[Step]) -> Messages:
    """The messages that record a model's tool calls and their results."""
    calls = asked.tool_calls[: len(results)]
    wire = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
        for c in calls
    ]
    answers = [
        {"role": "tool", "tool_call_id": c.id, "content": r.reply}
        for c, r in zip(calls, results, strict=True)
    ]
    return [{"role": "assistant", "content": asked.reply, "tool_calls": wire}, *answers]


async def ask_with_tools(
    ask: Ask,
    model: Model,
    messages: Messages,
    role: Role,
    tools: Sequence[Tool],
    run: Callable[[ToolCall], Step] | None = None,
    rounds: int = MAX_ROUNDS,
) -> list[Step]:
    """Ask until the model answers without calling a tool. The last step is always the model's."""
    if not tools:
        return [await ask(model, messages, role)]
    model = replace(model, params={**model.params, "tools": declarations(tools)})
    steps: list[Step] = []
    for left in reversed(range(rounds + 1)):
        asked = await ask(model, messages, role)
        if asked.error or not asked.tool_calls or not left:
            return [*steps, asked]
        results = [
            run(call) if run else _run_users(call, tools) for call in asked.tool_calls[:MAX_CALLS_AT_ONCE]
        ]
        steps += [replace(asked, role="plan"), *results]
        messages = [*messages, *exchange(asked, results)]
    raise AssertionError("the last round returns")


def _run_users(call: ToolCall, tools: Sequence[Tool]) -> Step:
    started = time.perf_counter()
    arguments, result = checked(call.name, call.arguments, tools)
    if result is None:
        handle = next(tool.function for tool in tools if tool.name == call.name)
        try:
            result = usercode.function(handle)(**arguments)
        except Exception as error:
            # Only the type: the text of an exception may hold a key.
            result = refusal("tool_error", f"The tool raised {type(error).__name__}.")
    return tool_step(call.name, arguments, result, time.perf_counter() - started)
