"""The user's own agent: a Python callable that is handed the conversation and our tools."""

import asyncio
import copy
import json
import threading
import time
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from flowassay.inputs import usercode
from flowassay.inputs.jsontext import at, parse_json, well_formed
from flowassay.records import Step, Tool, ToolCall
from flowassay.targets.calls.outages import failure_behind
from flowassay.targets.target import Ask, Request, Target, Toolkit
from flowassay.targets.toolcalls import REPORT, STATUSES, TIMEOUT, as_json, in_a_thread, tool_step, users_step

MOST_CALLS = 200
CRASH, TOO_MANY_CALLS, MALFORMED = "crash", "too_many_calls", "malformed_report"


class TurnOver(BaseException):
    """Raised by a tool once the agent is out of time or calls. `except Exception` does not swallow it."""


class _Turn:
    """One turn's calls. The lock is never held while a tool runs, as the event loop takes it too."""

    def __init__(self, toolkit: Toolkit) -> None:
        self.toolkit = toolkit
        self.started = self._last_ended = time.perf_counter()
        self._steps: list[Step] = []
        self._lock, self._is_over = threading.Lock(), False

    def call(self, name: str, arguments: Any) -> Any:
        text, called = json.dumps(as_json(arguments)), time.perf_counter()
        with self._lock:
            seconds = called - self.started + sum(step.delay for step in self._steps)
            if self._is_over or seconds > self.toolkit.time_limit:
                raise TurnOver(TIMEOUT)
            if (place := len(self._steps)) >= MOST_CALLS:
                raise TurnOver(TOO_MANY_CALLS)
            # This stands if the turn ends first, so that the attempt can be seen.
            self._steps.append(replace(tool_step(name, as_json(arguments), None, 0), fault=TIMEOUT))
        step = self.toolkit.call(name, text)
        with self._lock:
            # Time that calls spend side by side counts once.
            began, self._last_ended = max(called, self._last_ended), time.perf_counter()
            self._steps[place] = replace(step, seconds=round(self._last_ended - began + step.delay, 4))
        return json.loads(step.reply or "")

    def end(self) -> list[Step]:
        with self._lock:
            self._is_over = True
            return list(self._steps)


class Tools(dict[str, Callable[..., Any]]):
    """The tools by name, each called with keywords. An unknown name gives the error that a model would get.

    `asked` has the JSON Schema of each value that the agent should report, by its name.
    """

    def __init__(self, turn: _Turn) -> None:
        self._turn = turn
        super().__init__({tool.name: self._described(tool) for tool in turn.toolkit.declared})
        report = getattr(self.pop(REPORT, None), "parameters", None)
        self.asked: dict[str, Any] = at(report, "properties", "values", "properties") or {}

    def __missing__(self, name: str) -> Callable[..., Any]:
        return lambda **arguments: self._turn.call(name, arguments)

    def _described(self, tool: Tool) -> Callable[..., Any]:
        function: Any = self.__missing__(tool.name)
        function.__name__, function.__doc__ = tool.name, tool.description
        function.description, function.parameters = tool.description, copy.deepcopy(tool.parameters)
        return function


class _OwnCall(msgspec.Struct):
    tool: str
    arguments: dict[str, Any] | str = {}
    result: Any = None


class OwnAgent(Target):
    """Calls the function behind a handle, which returns its answer as text or in a dict.

    The dict has `answer`, and may have `status`, `values`, `calls`, `tokens` and `cost`.
    """

    runs_tools = True

    def __init__(self, handle: str) -> None:
        self.handle = handle

    async def respond(self, request: Request, ask: Ask) -> list[Step]:
        assert request.tools
        turn, messages = _Turn(request.tools), request.messages
        working = in_a_thread(usercode.function(self.handle), copy.deepcopy(messages), Tools(turn))
        try:
            given = await asyncio.wait_for(asyncio.wrap_future(working), request.tools.time_limit)
        except TimeoutError:
            given = TurnOver(TIMEOUT)
        calls = turn.end()
        in_tools = sum((step.seconds or 0) - step.delay for step in calls)
        seconds = round(max(0, time.perf_counter() - turn.started - in_tools), 4)
        step = Step(request.role, {"messages": messages}, seconds=seconds)
        if isinstance(given, BaseException):
            return [*calls, _raised(step, given)]
        return [*calls, *reported_steps(step, given, calls)]


def _raised(step: Step, raised: BaseException) -> Step:
    if isinstance(raised, Exception) and (failure := failure_behind(raised, "agent")):
        return replace(step, error=str(failure))
    # Only the type: the text of an exception may hold a key.
    fault = str(raised) if isinstance(raised, TurnOver) else f"{CRASH}: {type(raised).__name__}"
    return replace(step, fault=fault)


def reported_steps(step: Step, given: Any, seen: list[Step]) -> list[Step]:
    """Give the calls that an agent reports, and then its own step. Its report is kept as a model's would be."""
    is_dict = isinstance(given, dict) and ("answer" in given or str(given.get("status")) in STATUSES)
    given = given if is_dict else {"answer": given}
    reply = None if given.get("answer") is None else well_formed(str(given["answer"]))
    measures = {key: given[key] for key in ("tokens", "cost") if isinstance(given.get(key), int | float)}
    step = replace(step, reply=reply, **measures)
    if report := {key: as_json(given[key]) for key in ("status", "values") if given.get(key) is not None}:
        step = replace(step, tool_calls=[ToolCall("report", REPORT, json.dumps(report, ensure_ascii=False))])
    try:
        return [*_own_calls(given.get("calls"), seen), step]
    except ValueError as problem:
        return [replace(step, fault=f"{MALFORMED}: in its calls, {problem}")]


def _own_calls(given: Any, seen: list[Step]) -> list[Step]:
    """A call that went through our tools has been `seen`, and does not count twice."""
    steps, unclaimed = [], [step.request for step in seen]
    for call in msgspec.convert(as_json(given), list[_OwnCall] | None) or ():
        arguments = parse_json(call.arguments or "{}") if isinstance(call.arguments, str) else call.arguments
        step = users_step(call.tool, msgspec.convert(arguments, dict), call.result, 0)
        if step.request in unclaimed:
            unclaimed.remove(step.request)
        else:
            steps.append(replace(step, request=step.request | {"reported": True}))
    return steps
