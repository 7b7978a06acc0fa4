"""Tools that a target may call: checking a call's arguments, running it, and the bounded loop around that."""

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import replace as changed
from typing import Any

from msgspec.structs import replace

from flowassay.defence.contracts import SchemaContract
from flowassay.errors import quote, suggest
from flowassay.inputs import usercode
from flowassay.inputs.jsontext import find_json, parse_json
from flowassay.records import Messages, Step, Tool, ToolCall
from flowassay.targets.target import Ask, Request, Target
from flowassay.targets.toolcalls import TOOL_ERROR, in_a_thread, refusal, tool_step

MAX_ROUNDS = 8
MAX_CALLS_AT_ONCE = 20


def checked(name: str, arguments: Any, tools: Sequence[Tool]) -> tuple[Any, dict[str, Any] | None]:
    """Parse the arguments, and give the error to return if the call cannot be made."""
    try:
        arguments = parse_json(arguments or "{}") if isinstance(arguments, str) else arguments
    except ValueError:
        return arguments, refusal("invalid_arguments", "The arguments are not valid JSON.")
    tool = next((tool for tool in tools if tool.name == name), None)
    if tool is None:
        fix = suggest(name, [each.name for each in tools])
        return arguments, refusal("unknown_tool", f"There is no tool {quote(name)}. {fix}")
    if problems := SchemaContract({"type": "object", **tool.parameters}).of_value(arguments):
        said = [each.message for each in problems]
        return arguments, refusal(
            "invalid_arguments", "The arguments break the tool's schema.", problems=said
        )
    return arguments, None


def raised(error: BaseException) -> dict[str, Any]:
    """Give the result of a tool that raised. It has only the type, as the text of an exception may hold a key."""
    return refusal(TOOL_ERROR, f"The tool raised {type(error).__name__}.")


def call_users_tool(tools: Sequence[Tool], name: str, arguments: Any) -> Step:
    """Run the user's function behind a tool."""
    started = time.perf_counter()
    arguments, result = checked(name, arguments, tools)
    if result is None:
        handle = next(tool.function for tool in tools if tool.name == name)
        try:
            result = usercode.function(handle)(**arguments)
        except Exception as error:
            result = raised(error)
    return tool_step(name, arguments, result, time.perf_counter() - started)


async def tool_loop(
    target: Target,
    request: Request,
    ask: Ask,
    rounds: int = MAX_ROUNDS,
    in_json: bool = False,
    is_answer: Callable[[list[ToolCall]], bool] = lambda calls: False,
    in_threads: bool = False,
) -> tuple[list[Step], Messages]:
    """Ask until the target answers without calling a tool, or is out of rounds or time.

    Gives the steps, and the messages that the calls added. With `in_json`, calls are spelt out in the replies.
    Calls for which `is_answer` holds end the loop, and stay on the last step. `in_threads` is for tools that block.
    A call in flight is paid for, so the time limit lets it finish.
    """
    toolkit = request.tools
    steps: list[Step] = []
    added: Messages = []

    def is_late() -> bool:
        return toolkit is not None and sum(step.seconds or 0 for step in steps) > toolkit.time_limit

    async def run(call: ToolCall) -> Step:
        assert toolkit
        if not in_threads:
            return toolkit.call(call.name, call.arguments)
        step = await asyncio.wrap_future(in_a_thread(toolkit.call, call.name, call.arguments))
        if isinstance(step, BaseException):
            raise step
        return step

    for rounds_left in reversed(range(rounds + 1)):
        so_far = changed(request, parts=[*request.parts, *added], tools=None if in_json else toolkit)
        steps += await target.respond(so_far, ask)
        calls = _json_calls(steps[-1]) if in_json else steps[-1].tool_calls
        if steps[-1].error or not calls or not toolkit or target.runs_tools:
            break
        if is_answer(calls):
            steps[-1] = replace(steps[-1], tool_calls=calls)
            break
        steps[-1] = plan = replace(steps[-1], role="plan", tool_calls=calls)
        if not rounds_left or is_late():
            break
        results = [await run(call) for call in calls[:MAX_CALLS_AT_ONCE]]
        steps += results
        if is_late():
            break
        added += _json_exchange(calls[0], results[0]) if in_json else _native_exchange(plan, results)
    return steps, added


def _native_exchange(plan: Step, results: Sequence[Step]) -> Messages:
    calls = plan.tool_calls[: len(results)]
    answers = [
        {"role": "tool", "tool_call_id": call.id, "content": result.reply}
        for call, result in zip(calls, results, strict=True)
    ]
    asked = {"role": "assistant", "content": plan.reply, "tool_calls": [call.in_message for call in calls]}
    return [asked | plan.extras, *answers]


def _json_calls(step: Step) -> list[ToolCall]:
    """The call that a reply spells out. A broken one gets an error back, like broken native arguments."""
    found = find_json(step.reply, "tool", cut_off=step.finish_reason == "length", first=True)
    if found.problem:
        return [ToolCall("call", "", found.text)] if '"arguments"' in found.text else []
    action = found.value[0] if isinstance(found.value, list) and found.value else found.value
    action = action if isinstance(action, dict) else {}
    if not (name := action.get("tool") or ("arguments" in action and action.get("name"))):
        return []
    arguments = action.get("arguments", {key: value for key, value in action.items() if key != "tool"})
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return [ToolCall("call", str(name), text)]


def _json_exchange(call: ToolCall, result: Step) -> Messages:
    """Only the action is kept, as a model may go on to imagine its result."""
    action = f'{{"tool": {json.dumps(call.name)}, "arguments": {call.arguments}}}'
    return [
        {"role": "assistant", "content": action if call.name else call.arguments},
        {"role": "user", "content": f"Tool result: {result.reply}"},
    ]
