"""When a request may go: few until a model has answered, fewer while it limits us, and evenly if capped."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Callable

from flowassay.targets.calls.failures import RequestError

FIRST_CALLS = 2
# A refusal comes quickly. Silence for this long means a slow model, and four times as many calls are let in.
SILENCE_SECONDS = 2.0
GROWTH_PER_ANSWER = 0.25
FAILED_CALLS_BEFORE_DOUBT = 4
# litellm loads more of itself while it prepares the first request.
FIRST_TURN_SECONDS, LONGEST_TURN_SECONDS = 2, 0.05


class Throttle:
    """Places for the calls to one endpoint. A call keeps its place while it waits to retry."""

    def __init__(self, concurrency: int) -> None:
        self._most = concurrency
        self._window: float = concurrency
        self._trusted: float = FIRST_CALLS
        self._taken = self._failed_calls = 0
        self._widen_at: float | None = None
        self._heard = False
        self._narrowed_at = self.paused_until = 0.0
        self._line, self._changed = asyncio.Lock(), asyncio.Event()

    @property
    def _places(self) -> int:
        return int(min(self._window, self._trusted))

    @property
    def is_crowded(self) -> bool:
        return self._taken > self._places

    async def enter(self) -> None:
        async with self._line:
            self._widen_at = self._widen_at or time.monotonic() + SILENCE_SECONDS
            while self._taken >= self._places:
                silent = not self._heard and self._trusted < self._most
                self._changed.clear()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._widen_at - time.monotonic() if silent else None):
                        await self._changed.wait()
                if not self._heard and time.monotonic() >= self._widen_at:
                    self._trusted *= 4
                    self._widen_at = time.monotonic() + SILENCE_SECONDS
            self._taken += 1

    def leave(self) -> None:
        self._taken -= 1
        self._changed.set()

    def answered(self) -> None:
        self._heard, self._trusted, self._failed_calls = True, math.inf, 0
        self._window = min(self._window + GROWTH_PER_ANSWER, self._most)
        self._changed.set()

    def failed(self, failure: RequestError, sent_at: float) -> None:
        if failure.cause == "content":
            return self.answered()
        if not self._heard:
            self._heard, self._trusted = True, FIRST_CALLS
        if failure.cause == "limited":
            self.paused_until = max(self.paused_until, time.monotonic() + (failure.retry_after or 0))
            # Requests that were already on their way say nothing about the narrower window.
            if sent_at >= self._narrowed_at:
                # A limit met by the first few calls says nothing about how many fit later.
                crowd = self._taken if self._trusted == math.inf else self._window
                self._window = max(1, min(self._window, crowd) / 2)
                self._narrowed_at = time.monotonic()

    def gave_up(self) -> None:
        """In an outage only a few calls are spent on finding out when it is over."""
        self._failed_calls += 1
        if self._failed_calls >= FAILED_CALLS_BEFORE_DOUBT:
            self._trusted = FIRST_CALLS


class Pace:
    """Lets a run's requests out one at a time, and evenly spaced if there is a cap.

    Prepared together, all would leave when the last was ready, come back together, and wait for each other again.
    """

    def __init__(self, per_minute: float | None) -> None:
        self._gap = 60 / per_minute if per_minute else 0
        self._next = 0.0
        self._line = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def turn(
        self, throttle: Throttle, stopped: Callable[[], object]
    ) -> AsyncIterator[Callable[[], None]]:
        """Gives a function to call as the request leaves. A turn that takes long ends by itself."""
        await self._queue(throttle, stopped)
        longest = LONGEST_TURN_SECONDS if self._next else FIRST_TURN_SECONDS
        over, gap = False, 0 if stopped() else self._gap
        self._next = max(self._next, time.monotonic() + gap)

        def end() -> None:
            nonlocal over
            if not over:
                over = True
                self._line.release()

        def leaving() -> None:
            self._next = max(self._next, time.monotonic() + gap - LONGEST_TURN_SECONDS)
            end()

        timer = asyncio.get_running_loop().call_later(longest, end)
        try:
            yield leaving
        finally:
            timer.cancel()
            end()

    async def _queue(self, throttle: Throttle, stopped: Callable[[], object]) -> None:
        """Returns holding the line. One model's pause is sat out away from it, so that others can pass."""
        while True:
            await _sleep_until(lambda: throttle.paused_until, stopped)
            await self._line.acquire()
            try:
                await _sleep_until(lambda: self._next, stopped)
            except BaseException:
                self._line.release()
                raise
            if stopped() or throttle.paused_until <= time.monotonic():
                return
            self._line.release()


async def _sleep_until(moment: Callable[[], float], stopped: Callable[[], object]) -> None:
    while (left := moment() - time.monotonic()) > 0 and not stopped():
        await asyncio.sleep(min(left, 1))
