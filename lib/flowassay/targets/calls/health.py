"""When an arm should stop calling an endpoint that keeps failing."""

import time
from dataclasses import dataclass, field

from flowassay.targets.calls.failures import RequestError

FAILED_REQUESTS = 12
FAILED_CONNECTIONS = 4
OUTAGE_SECONDS = 120


@dataclass
class Health:
    """Counts failures since the last answer, by question, as one case that always fails is no sign."""

    has_answered: bool = False
    _requests: int = 0
    _questions: set[str] = field(default_factory=set)
    _since: float | None = None

    def answered(self) -> None:
        self.has_answered, self._requests, self._since = True, 0, None
        self._questions.clear()

    def is_hopeless_after(self, failure: RequestError, requests: int, question: str) -> bool:
        """Takes in a call that failed after so many requests."""
        if failure.cause == "content":
            return False
        self._requests += requests
        self._questions.add(question)
        self._since = self._since or time.monotonic()
        persistent = self._requests >= FAILED_REQUESTS and len(self._questions) > 1
        if not self.has_answered:
            down = failure.cause == "unreachable" and self._requests >= FAILED_CONNECTIONS
            return persistent or down or failure.cause == "permanent"
        if failure.cause == "permanent":
            # Some providers answer 403 to the content of a single request.
            return len(self._questions) > 2
        return persistent and time.monotonic() - self._since >= OUTAGE_SECONDS
