"""Running users' functions off the event loop, and recording a tool's call as a step."""

import asyncio
import inspect
import json
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import msgspec
from msgspec.structs import replace

from flowassay.inputs.jsontext import at, find_json, parse_json, well_formed
from flowassay.records import Step

# The tool through which an agent gives its final report.
REPORT = "final_report"
STATUSES = DONE, DECLINED, FAILED = "done", "declined", "failed"
TIMEOUT, TOOL_ERROR = "timeout", "tool_error"


def in_a_thread(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
    """Start a function, sync or async, in a daemon thread of its own. The result is what it returns or raises.

    A pool would count waiting as the function's time, and a stuck function would block exit.
    """
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            given = function(*arguments)
            future.set_result(asyncio.run(given) if inspect.iscoroutine(given) else given)
        except BaseException as error:
            future.set_result(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def as_json(value: Any) -> Any:
    """Turn whatever users' code gave into JSON data. What has no such form becomes text, and NaN becomes null."""

    def plainer(other: Any) -> Any:
        # Pydantic's models, and NumPy's numbers and arrays.
        convert = getattr(other, "model_dump", None) or getattr(other, "tolist", None)
        return convert() if convert else str(other)

    try:
        return parse_json(json.dumps(msgspec.to_builtins(value, enc_hook=plainer)), not_a_number=None)
    except (TypeError, ValueError, RecursionError):
        return f"({type(value).__name__} that is not JSON)"


def refusal(kind: str, message: str, **details: Any) -> dict[str, Any]:
    """Make the structured error that a model gets in place of a result."""
    return {"error": {"type": kind, "message": message, **details}}


def tool_step(name: str, arguments: Any, result: Any, seconds: float, delay: float = 0) -> Step:
    """Record one call of a tool."""
    error = result.get("error") if isinstance(result, dict) else None
    return Step(
        "tool",
        request={"name": name, "arguments": arguments},
        reply=well_formed(json.dumps(result, ensure_ascii=False, default=str)),
        seconds=round(seconds, 4),
        fault=error.get("type") if isinstance(error, dict) else None,
        delay=delay,
    )


def users_step(name: str, arguments: Any, result: Any, seconds: float, delay: float = 0) -> Step:
    """Record a call that the user's code carried out. A result with an `error` of any form means that it failed."""
    result = as_json(result)
    # OpenAI-style agents give a tool's result as JSON text.
    has_failed = at(
        find_json(result).value if isinstance(result, str) and result.startswith("{") else result, "error"
    )
    return replace(
        tool_step(name, arguments, result, seconds, delay), fault=TOOL_ERROR if has_failed else None
    )
