"""The spending cap. Requests in flight count at their dearest, so only the last one can pass the cap."""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from flowassay.inputs.documents import file_tokens
from flowassay.prices import token_range
from flowassay.targets.target import Endpoint, Request


class Budget:
    """Holds calls to a cap. `assumed` is the part of `spent` with no reported usage; `record` hears each charge."""

    def __init__(
        self, cap: float | None = None, spent: float = 0, record: Callable[[float], None] = lambda _: None
    ) -> None:
        self.cap, self.spent, self._record = cap, spent, record
        self.assumed = 0.0
        self._held: list[float] = []
        self._dearest: dict[str, float] = {}
        self._served: Counter[str] = Counter()
        self._line: list[tuple[str, asyncio.Event]] = []

    @property
    def is_used_up(self) -> bool:
        return self._reaches_cap(self.spent)

    def _reaches_cap(self, dollars: float) -> bool:
        # Sums of floats fall a hair short of a cap that they meet exactly.
        return self.cap is not None and dollars >= self.cap * (1 - 1e-9)

    @asynccontextmanager
    async def holding(self, endpoint: Endpoint, request: Request) -> AsyncIterator[None]:
        """Waits until the requests in flight can no longer use up the cap, or have done so."""
        if self.cap is None:
            yield
            return
        turn = endpoint.name, asyncio.Event()
        self._line.append(turn)
        try:
            while self._is_committed or self._next_in_line() is not turn:
                turn[1].clear()
                await turn[1].wait()
            amount = max(_at_most(endpoint, request), self._dearest.get(endpoint.name, 0))
            self._held.append(amount)
            self._served[endpoint.name] += 1
        finally:
            self._line.remove(turn)
            self._call_next()
        try:
            yield
        finally:
            self._held.remove(amount)
            self._call_next()

    @property
    def _is_committed(self) -> bool:
        return bool(self._held) and self._reaches_cap(self.spent + sum(self._held))

    def _next_in_line(self) -> tuple[str, asyncio.Event]:
        """The endpoint served least goes first, or the quickest one would take all that the cap allows."""
        return min(self._line, key=lambda turn: self._served[turn[0]])

    def _call_next(self) -> None:
        if self._line:
            self._next_in_line()[1].set()

    def charge(self, payee: str, cost: float) -> None:
        self.spent += cost
        self._dearest[payee] = max(cost, self._dearest.get(payee, 0))
        self._record(cost)

    def assume(self, endpoint: Endpoint, request: Request) -> None:
        """Under a cap, a request that may have been billed counts at the most that it can have cost."""
        if self.cap is not None:
            cost = _at_most(endpoint, request)
            self.assumed += cost
            self.charge(endpoint.name, cost)


def _at_most(endpoint: Endpoint, request: Request) -> float:
    if not (tariff := endpoint.tariff):
        return 0
    sent = token_range(json.dumps(endpoint.stored(request), ensure_ascii=False, default=str))[1]
    sent += sum(file_tokens(file)[1] for file in request.files)
    return tariff.cost(sent, tariff.longest_reply) or 0
