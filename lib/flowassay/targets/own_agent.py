"""The user's own agent: a Python callable that is handed the conversation and our tools."""

import asyncio
import concurrent.futures
import copy
import inspect
import json
import threading
import time
from collections.abc import Callable
from typing import Any

from flowassay.inputs import usercode
from flowassay.inputs.jsontext import well_formed
from flowassay.records import Step, Tool
from flowassay.targets.calls.outages import provider_error
from flowassay.targets.target import Ask, Request, Target, Toolkit

MOST_CALLS = 200
TIMEOUT, CRASH, TOO_MANY_CALLS = "timeout", "crash", "too_many_calls"


class TurnOver(BaseException):
    """Raised by a tool once the agent is out of time or calls. `except Exception` does not swallow it."""


class _Turn:
    def __init__(self, toolkit: Toolkit) -> None:
        self.toolkit, self.started = toolkit, time.perf_counter()
        self.steps: list[Step] = []
        self.lock, self.is_over = threading.Lock(), False

    def call(self, name: str, arguments: Any) -> Any:
        with self.lock:
            seconds = time.perf_counter() - self.started + sum(step.delay for step in self.steps)
            if self.is_over or seconds > self.toolkit.time_limit:
                raise TurnOver(TIMEOUT)
            if len(self.steps) >= MOST_CALLS:
                raise TurnOver(TOO_MANY_CALLS)
            self.steps.append(self.toolkit.call(name, json.dumps(arguments, default=str)))
            return json.loads(self.steps[-1].reply or "")


class Tools(dict[str, Callable[..., Any]]):
    """The tools by name, each called with keywords. An unknown name gives the error that a model would get."""

    def __init__(self, turn: _Turn) -> None:
        self._turn = turn
        super().__init__({tool.name: self._described(tool) for tool in turn.toolkit.declared})

    def __missing__(self, name: str) -> Callable[..., Any]:
        return lambda **arguments: self._turn.call(name, arguments)

    def _described(self, tool: Tool) -> Callable[..., Any]:
        function: Any = self.__missing__(tool.name)
        function.__name__, function.__doc__ = tool.name, tool.description
        function.description, function.parameters = tool.description, copy.deepcopy(tool.parameters)
        return function


def _in_a_thread(agent: Callable[..., Any], *arguments: Any) -> "asyncio.Future[Any]":
    """A daemon thread each: a pool would count waiting as the agent's time, and a stuck agent would block exit."""
    future: concurrent.futures.Future[Any] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            given = agent(*arguments)
            future.set_result(asyncio.run(given) if inspect.iscoroutine(given) else given)
        except BaseException as error:
            future.set_result(error)

    threading.Thread(target=work, daemon=True).start()
    return asyncio.wrap_future(future)


class OwnAgent(Target):
    """Calls the function behind a handle, which returns its answer, or a dict with `answer`, `tokens` and `cost`."""

    runs_tools = True

    def __init__(self, handle: str) -> None:
        self.handle = handle

    async def respond(self, request: Request, ask: Ask) -> list[Step]:
        assert request.tools
        turn, messages = _Turn(request.tools), request.messages
        working = _in_a_thread(usercode.function(self.handle), copy.deepcopy(messages), Tools(turn))
        try:
            given = await asyncio.wait_for(working, request.tools.time_limit)
        except TimeoutError:
            given = TurnOver(TIMEOUT)
        with turn.lock:
            turn.is_over = True
        in_tools = sum((step.seconds or 0) - step.delay for step in turn.steps)
        seconds = round(max(0, time.perf_counter() - turn.started - in_tools), 4)
        return [*turn.steps, Step(request.role, {"messages": messages}, seconds=seconds, **_fields_of(given))]


def _fields_of(given: Any) -> dict[str, Any]:
    """Turn what the agent returned or raised into the fields of its step."""
    if isinstance(given, Exception) and (error := provider_error(given)):
        return {"error": error}
    if isinstance(given, BaseException):
        # Only the type: the text of an exception may hold a key.
        return {"fault": str(given) if isinstance(given, TurnOver) else f"{CRASH}: {type(given).__name__}"}
    report = given if isinstance(given, dict) and "answer" in given else {"answer": given}
    measures = {key: report[key] for key in ("tokens", "cost") if isinstance(report.get(key), int | float)}
    return {"reply": None if report["answer"] is None else well_formed(str(report["answer"])), **measures}
