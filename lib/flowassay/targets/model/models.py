"""Calling a model, with every retry and limit in one place."""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from itertools import count
from typing import Any, Literal

from msgspec.structs import replace

from flowassay.errors import quote
from flowassay.prices import price_of
from flowassay.records import Model, Step, digest
from flowassay.targets.model.budget import Budget
from flowassay.targets.model.endpoint import Endpoint
from flowassay.targets.model.failures import NOT_SENT, Failure
from flowassay.targets.model.health import Health
from flowassay.targets.model.redaction import Redactor
from flowassay.targets.model.throttle import Pace, Throttle

ATTEMPTS = 4
ATTEMPTS_WHILE_LIMITED = 8
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 120

Messages = list[dict[str, Any]]
Role = Literal["generate", "review", "repair"]
Ask = Callable[[Model, Messages, Role], Awaitable[Step]]

_Target = tuple[str, str | None, str | None]


class _NotSent(Exception):
    pass


class Client:
    """`timeout` bounds each request, and `deadline` a call's requests and backoff together.

    `stopped` has the reason for each arm that makes no more calls, and `halted` can give one for all of them.
    """

    def __init__(
        self,
        models: Sequence[Model],
        timeout: float,
        concurrency: int,
        requests_per_minute: float | None = None,
        budget: Budget | None = None,
        halted: Callable[[], object] = lambda: None,
    ) -> None:
        self.timeout, self.deadline = timeout, 2 * timeout + LONGEST_WAIT_SECONDS
        self.budget, self._halted = budget or Budget(), halted
        self.redactor = Redactor(model.api_key_env for model in models)
        self.stopped: dict[str, str] = {}
        self._in_flight, self._pace = asyncio.Semaphore(concurrency), Pace(requests_per_minute)
        self._endpoints: dict[_Target, Endpoint] = {}
        self._throttles: dict[_Target, Throttle] = defaultdict(partial(Throttle, concurrency))
        self._health: dict[tuple[str, _Target], Health] = defaultdict(Health)
        for model in models:
            self._endpoint(model)

    def _endpoint(self, model: Model) -> Endpoint:
        if (target := _target(model)) not in self._endpoints:
            self.redactor.learn(model.api_key_env)
            self._endpoints[target] = Endpoint(model, self.redactor)
        return self._endpoints[target]

    def vet(self, model: Model, arm: str) -> None:
        """Stop the arm if it is plain without a request that this model cannot be called."""
        if problem := self._endpoint(model).problem:
            self.stopped.setdefault(arm, f"SetupError: {problem}")
        elif self.budget.cap is not None and not price_of(model):
            self.stopped.setdefault(arm, f"SetupError: {unpriced(model)}")

    def why_not(self, arm: str) -> str | None:
        if self.budget.is_used_up:
            return "the spending cap is reached"
        return self.stopped.get(arm) or ("the run has stopped" if self._halted() else None)

    async def ask(self, model: Model, messages: Messages, role: Role, arm: str = "") -> Step:
        """A failure comes back as a Step with `error`. Cancelling the call frees all that it holds."""
        step = opening_step(model, messages, role)
        self.vet(model, arm)
        throttle, health = self._throttles[_target(model)], self._health[arm, _target(model)]
        time_left, placed = self.deadline, False
        try:
            for attempt in count(1):
                if placed and throttle.is_crowded:
                    placed = False
                    throttle.leave()
                if not placed and not self.why_not(arm):
                    await throttle.enter()
                    placed = True
                result, seconds = await self._attempt(model, step, arm, min(self.timeout, time_left))
                if isinstance(result, Step):
                    health.answered()
                    return result
                wait, time_left = _wait_after(result, attempt), time_left - seconds
                if attempt >= _attempts_for(result, model, health) or wait >= time_left:
                    break
                time_left -= wait
                await asyncio.sleep(wait)
                step = replace(step, retries=attempt)
        except _NotSent as reason:
            return replace(step, error=f"{NOT_SENT}: {reason}")
        finally:
            if placed:
                throttle.leave()
        assert isinstance(result, Failure)
        if result.may_pass:
            throttle.gave_up()
        if health.is_hopeless_after(result, attempt, digest(messages)):
            self.stopped.setdefault(arm, str(result))
        return replace(step, error=str(result), retry_after=result.retry_after)

    async def _attempt(
        self, model: Model, step: Step, arm: str, timeout: float
    ) -> tuple[Step | Failure, float]:
        """One request, once it may go, and the seconds that it took."""
        throttle = self._throttles[_target(model)]
        async with (
            self.budget.holding(model, step),
            self._in_flight,
            self._pace.turn(throttle, partial(self.why_not, arm)) as leaving,
        ):
            if reason := self.why_not(arm):
                raise _NotSent(reason)
            sent_at = time.monotonic()
            result = await self._charged_request(model, step, timeout, leaving)
        if isinstance(result, Step):
            throttle.answered()
        elif result.may_pass and (result.retry_after or 0) >= self.deadline:
            asked = f"the provider asks for a wait of {result.retry_after:,.0f} s"
            result = Failure("QuotaError", f"{asked}: {result.message}", "permanent")
            self.stopped.setdefault(arm, str(result))
        else:
            throttle.failed(result, sent_at)
        return result, time.monotonic() - sent_at

    async def _charged_request(
        self, model: Model, step: Step, timeout: float, leaving: Callable[[], None]
    ) -> Step | Failure:
        result: Step | Failure
        try:
            result = await self._endpoint(model).request(model, step, timeout, leaving)
        except asyncio.CancelledError:
            self.budget.assume(model, step)
            raise
        except Failure as failure:
            result = failure
        if result.cost is not None:
            self.budget.charge(model, result.cost)
        elif isinstance(result, Step) or result.name == "Timeout":
            self.budget.assume(model, step)
        return result


def _target(model: Model) -> _Target:
    return model.name, model.api_base, model.api_key_env


def opening_step(model: Model, messages: Messages, role: Role) -> Step:
    return Step(role, {"model": model.name, "messages": messages, **model.params})


def unpriced(model: Model) -> str:
    return (
        f"The price of {quote(model.name)} is unknown, so a spending cap cannot hold. Beside the model, "
        "give price: {input: ..., output: ...} in dollars for a million tokens, with 0 if it is free."
    )


def _attempts_for(failure: Failure, model: Model, health: Health) -> int:
    if not failure.may_pass:
        return 1
    # A limit that is known to lift is worth more patience than a fault.
    will_lift = failure.cause == "limited" and (failure.retry_after or health.has_answered)
    return model.attempts or (ATTEMPTS_WHILE_LIMITED if will_lift else ATTEMPTS)


def growing_wait(failures: int) -> float:
    return min(FIRST_WAIT_SECONDS * 2 ** (failures - 1) * random.uniform(1, 1.5), LONGEST_WAIT_SECONDS)


def _wait_after(failure: Failure, attempt: int) -> float:
    if failure.retry_after:
        return max(failure.retry_after, growing_wait(min(attempt, ATTEMPTS - 1)))
    return growing_wait(attempt)


async def run_workers(worker: Callable[[], Coroutine[Any, Any, None]], count: int) -> None:
    """If one worker fails or the caller is interrupted, all of them stop."""
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(count):
                group.create_task(worker())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
