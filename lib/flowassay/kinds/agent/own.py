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
from flowassay.kinds.agent.environment import FaultyTools
from flowassay.kinds.agent.outages import provider_error
from flowassay.records import Step, Tool
from flowassay.targets.model.models import Messages

MOST_CALLS = 200
TIMEOUT, CRASH, TOO_MANY_CALLS = "timeout", "crash", "too_many_calls"


class TurnOver(BaseException):
    """Raised by a tool once the agent is out of time or calls. `except Exception` does not swallow it."""


class _Turn:
    def __init__(self, faulty: FaultyTools, limit: float) -> None:
        self.faulty, self.limit, self.started = faulty, limit, time.perf_counter()
        self.steps: list[Step] = []
        self.lock, self.is_over = threading.Lock(), False

    def call(self, name: str, arguments: Any) -> Any:
        with self.lock:
            if (
                self.is_over
                or time.perf_counter() - self.started + sum(s.delay for s in self.steps) > self.limit
            ):
                raise TurnOver(TIMEOUT)
            if len(self.steps) >= MOST_CALLS:
                raise TurnOver(TOO_MANY_CALLS)
            self.steps.append(self.faulty.call(name, json.dumps(arguments, default=str)))
            return json.loads(self.steps[-1].reply or "")


class Tools(dict[str, Callable[..., Any]]):
    """Each is called with keyword arguments. A name that is not there gives the same error as a model would get."""

    def __init__(self, turn: _Turn) -> None:
        self._turn = turn
        super().__init__({tool.name: self._described(tool) for tool in turn.faulty.environment.declared})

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


async def take_turn(handle: str, messages: Messages, faulty: FaultyTools, limit: float) -> list[Step]:
    """The agent returns its answer, or a dict with `answer` and optionally `tokens` and `cost`."""
    turn = _Turn(faulty, limit)
    try:
        given = await asyncio.wait_for(
            _in_a_thread(usercode.function(handle), copy.deepcopy(messages), Tools(turn)), limit
        )
    except TimeoutError:
        given = TurnOver(TIMEOUT)
    with turn.lock:
        turn.is_over = True
    seconds = round(
        max(0, time.perf_counter() - turn.started - sum((s.seconds or 0) - s.delay for s in turn.steps)), 4
    )
    if isinstance(given, Exception) and (error := provider_error(given)):
        return [*turn.steps, Step("generate", {"messages": messages}, seconds=seconds, error=error)]
    if isinstance(given, BaseException):
        # Only the type: the text of an exception may hold a key.
        fault = str(given) if isinstance(given, TurnOver) else f"{CRASH}: {type(given).__name__}"
        return [*turn.steps, Step("generate", {"messages": messages}, seconds=seconds, fault=fault)]
    report = given if isinstance(given, dict) and "answer" in given else {"answer": given}
    tokens, cost = (
        value if isinstance(value, int | float) else None for value in map(report.get, ("tokens", "cost"))
    )
    reply = None if report["answer"] is None else well_formed(str(report["answer"]))
    return [
        *turn.steps,
        Step("generate", {"messages": messages}, reply, tokens=tokens, seconds=seconds, cost=cost),
    ]
