"""Calling an endpoint, with every retry and limit in one place."""

import asyncio
import os
import random
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Hashable, Sequence
from dataclasses import replace as changed
from functools import partial
from itertools import count
from typing import Any

from msgspec.structs import replace

from flowassay.errors import InputError, one_line, quote
from flowassay.records import Step, digest
from flowassay.storage.blobs import Blobs
from flowassay.targets.calls.budget import Budget
from flowassay.targets.calls.failures import NOT_SENT, RequestError
from flowassay.targets.calls.health import Health
from flowassay.targets.calls.redaction import Redactor
from flowassay.targets.calls.throttle import Pace, Throttle
from flowassay.targets.target import Ask, Endpoint, Request, Target, endpoints_of

ATTEMPTS = 4
ATTEMPTS_WHILE_LIMITED = 8
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 120
LONGEST_ERROR = 700


class _NotSent(Exception):
    pass


class Client:
    """Makes calls within a run's limits.

    `timeout` bounds each request, and `deadline` a call's requests and backoff together.
    `stopped` has the reason for each arm that makes no more calls, and `halted` can give one for all of them.
    """

    def __init__(
        self,
        timeout: float,
        concurrency: int,
        requests_per_minute: float | None = None,
        budget: Budget | None = None,
        halted: Callable[[], object] = lambda: None,
        blobs: Blobs | None = None,
    ) -> None:
        self.timeout, self.deadline = timeout, 2 * timeout + LONGEST_WAIT_SECONDS
        self.budget, self._halted = budget or Budget(), halted
        self.redactor, self._blobs = Redactor(), blobs
        self.stopped: dict[str, str] = {}
        self._in_flight, self._pace = asyncio.Semaphore(concurrency), Pace(requests_per_minute)
        self._problems: dict[Endpoint, str | None] = {}
        self._throttles: dict[Hashable, Throttle] = defaultdict(partial(Throttle, concurrency))
        self._health: dict[tuple[str, Hashable], Health] = defaultdict(Health)

    def vet(self, endpoint: Endpoint, arm: str) -> None:
        """Connect the endpoint, and stop the arm if it is plain without a request that it cannot be called."""
        if endpoint not in self._problems:
            for variable in endpoint.key_variables:
                self.redactor.learn(variable)
            self._problems[endpoint] = _unset_key(endpoint) or endpoint.connect(self.redactor, self._blobs)
        if problem := self._problems[endpoint] or (self.budget.cap is not None and unpriced(endpoint)):
            self.stopped.setdefault(arm, f"SetupError: {problem}")

    def why_not(self, arm: str) -> str | None:
        """Say why the arm may make no more calls, if that is so."""
        if self.budget.is_used_up:
            return "the spending cap is reached"
        return self.stopped.get(arm) or ("the run has stopped" if self._halted() else None)

    async def ask(self, endpoint: Endpoint, request: Request, arm: str = "") -> Step:
        """Make one call. A failure comes back as a Step with `error`, and cancelling frees all that it holds."""
        self.vet(endpoint, arm)
        step = self.redactor.record(await self._retrying(endpoint, request, arm))
        return replace(step, role=request.role, request=endpoint.stored(request))

    async def _retrying(self, endpoint: Endpoint, request: Request, arm: str) -> Step:
        throttle, health = self._throttles[endpoint.address], self._health[arm, endpoint.address]
        time_left, placed = self.deadline, False
        try:
            for attempt in count(1):
                if placed and throttle.is_crowded:
                    placed = False
                    throttle.leave()
                if not placed and not self.why_not(arm):
                    await throttle.enter()
                    placed = True
                result, seconds = await self._attempt(endpoint, request, arm, min(self.timeout, time_left))
                if isinstance(result, Step):
                    health.answered()
                    return replace(result, retries=attempt - 1)
                wait, time_left = _wait_after(result, attempt), time_left - seconds
                if attempt >= _attempts_for(result, endpoint, health) or wait >= time_left:
                    break
                time_left -= wait
                await asyncio.sleep(wait)
        except _NotSent as reason:
            return Step(request.role, retries=attempt - 1, error=f"{NOT_SENT}: {reason}")
        finally:
            if placed:
                throttle.leave()
        assert isinstance(result, RequestError)
        if result.is_transient:
            throttle.gave_up()
        if health.is_hopeless_after(result, attempt, digest(request.parts)):
            self.stopped.setdefault(arm, str(result))
        return Step(request.role, retries=attempt - 1, error=str(result), retry_after=result.retry_after)

    async def _attempt(
        self, endpoint: Endpoint, request: Request, arm: str, timeout: float
    ) -> tuple[Step | RequestError, float]:
        """One request, once it may go, and the seconds that it took."""
        throttle = self._throttles[endpoint.address]
        async with (
            self.budget.holding(endpoint, request),
            self._in_flight,
            self._pace.turn(throttle, partial(self.why_not, arm)) as leaving,
        ):
            if reason := self.why_not(arm):
                raise _NotSent(reason)
            sent_at = time.monotonic()
            result = await self._charged_request(endpoint, request, timeout, leaving)
        if isinstance(result, Step):
            throttle.answered()
        elif result.is_transient and (result.retry_after or 0) >= self.deadline:
            asked = f"the provider asks for a wait of {result.retry_after:,.0f} s"
            result = RequestError("QuotaError", f"{asked}: {result.message}", "permanent")
            self.stopped.setdefault(arm, str(result))
        else:
            throttle.failed(result, sent_at)
        return result, time.monotonic() - sent_at

    async def _charged_request(
        self, endpoint: Endpoint, request: Request, timeout: float, leaving: Callable[[], None]
    ) -> Step | RequestError:
        result: Step | RequestError
        try:
            async with asyncio.timeout(timeout):
                result = await endpoint.send(request, timeout, leaving)
        except TimeoutError:
            advice = " If the model runs on and on, set max_tokens." if endpoint.tariff else ""
            result = RequestError("Timeout", f"no complete reply within {timeout:g} s.{advice}", "transient")
        except asyncio.CancelledError:
            self.budget.assume(endpoint, request)
            raise
        except RequestError as failure:
            result = changed(
                failure,
                message=" ".join(one_line(self.redactor.error(failure.message)[:LONGEST_ERROR]).split()),
            )
        if result.cost is not None:
            self.budget.charge(endpoint.name, result.cost)
        elif isinstance(result, Step) or result.name == "Timeout":
            self.budget.assume(endpoint, request)
        return result


def asker(targets: Sequence[Target], timeout: float, concurrency: int) -> Ask:
    """Make an `ask` for work outside a run, where a key that is not set is an error at once."""
    for problem in filter(None, map(_unset_key, endpoints_of(targets))):
        raise InputError(problem)
    return Client(timeout, concurrency).ask


def _unset_key(endpoint: Endpoint) -> str | None:
    for variable in endpoint.key_variables:
        if not os.environ.get(variable, "").strip():
            return f"The environment variable {variable}, which the arm names, is not set."
    return None


def unpriced(endpoint: Endpoint) -> str | None:
    """Say why a spending cap cannot hold, if the endpoint bills tokens at an unknown price."""
    if not endpoint.tariff or endpoint.tariff.price:
        return None
    return (
        f"The price of {quote(endpoint.name)} is unknown, so a spending cap cannot hold. Beside the model, "
        "give price: {input: ..., output: ...} in dollars for a million tokens, with 0 if it is free."
    )


def _attempts_for(failure: RequestError, endpoint: Endpoint, health: Health) -> int:
    if not failure.is_transient:
        return 1
    # A limit that is known to lift is worth more patience than a fault.
    will_lift = failure.cause == "limited" and (failure.retry_after or health.has_answered)
    return endpoint.attempts or (ATTEMPTS_WHILE_LIMITED if will_lift else ATTEMPTS)


def growing_wait(failures: int) -> float:
    """Choose the seconds to wait after so many failures."""
    return min(FIRST_WAIT_SECONDS * 2 ** (failures - 1) * random.uniform(1, 1.5), LONGEST_WAIT_SECONDS)


def _wait_after(failure: RequestError, attempt: int) -> float:
    if failure.retry_after:
        return max(failure.retry_after, growing_wait(min(attempt, ATTEMPTS - 1)))
    return growing_wait(attempt)


async def run_workers(worker: Callable[[], Coroutine[Any, Any, None]], count: int) -> None:
    """Run so many workers. If one fails or the caller is interrupted, all of them stop."""
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(count):
                group.create_task(worker())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
