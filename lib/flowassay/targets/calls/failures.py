"""What a failed request means: whether to try again, how long to wait, and what to tell the user."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Literal

from flowassay.endings import input_error

# The start of the error of a call that was never made, because its arm or the run had stopped.
NOT_SENT = "NotSent"
ABOUT_THE_CONTENT = (
    "ContextWindowExceededError",
    "BadRequestError",
    "ContentPolicyViolationError",
    "MalformedCall",
)

REFUSED_PARAMETER = "UnsupportedParamsError"

_PERMANENT = ("AuthenticationError", "PermissionDeniedError", "NotFoundError", REFUSED_PARAMETER)
_PERMANENT_HERE = ("QuotaError", "Redirected", "SetupError", NOT_SENT)
_BY_STATUS = {401: "AuthenticationError", 402: "QuotaError", 403: "PermissionDeniedError"}
_BY_STATUS |= {404: "NotFoundError", 405: "NotFoundError"}
_NO_KEY = re.compile(r"missing credentials|api_key client option must be set|missing \w+ api key", re.I)
_NO_MODEL = re.compile(
    r"(invalid|unknown|no such|not a valid) model|model\W+(\S+\s+)?(is |was |does )?not[ _](found|exist)",
    re.I,
)

Cause = Literal["transient", "limited", "unreachable", "permanent", "content", "refused"]


@dataclass
class RequestError(Exception):
    """A request that failed, and what it `cost`. `refused` may be about this request or about all of them."""

    name: str
    message: str
    cause: Cause
    retry_after: float | None = None
    cost: float | None = None

    @property
    def is_transient(self) -> bool:
        return self.cause in ("transient", "limited", "unreachable")

    def __str__(self) -> str:
        return f"{self.name}: {self.message}"


def is_permanent(error: str) -> bool:
    """Tell whether every further call of the same arm would fail in the same way."""
    return error.startswith(_PERMANENT + _PERMANENT_HERE)


def diagnose(
    error: Exception, status: int | None, headers: Mapping[str, str], said: object, place: str
) -> RequestError:
    """Classify an exception by the reply's own `status` and `headers`, as litellm reports most faults as 500.

    `said` is the code in the reply's error, which litellm may lose. `place` names the provider and its address.
    """
    chain = list(_causes(error))
    names = {kind.__name__ for each in chain for kind in type(each).__mro__}
    name = type(error).__name__
    message = re.sub(r"litellm\.\w+: |Traceback \(most recent.*", "", str(error), flags=re.S)
    message = re.sub(r"^\w+Exception - ", "", message.removeprefix(f"{name}: "))
    if isinstance(said, str) and said not in message:
        message = f"{message} ({said})"
    if names & {"ConnectError", "ConnectTimeout"}:
        return RequestError("ConnectionError", f"cannot connect ({chain[-1]})", "unreachable")
    if "TransportError" in names and "TimeoutException" not in names:
        return RequestError("ConnectionError", f"the connection broke ({chain[-1]})", "transient")
    if status is None and _NO_KEY.search(message):
        return RequestError("AuthenticationError", "no key is set", "permanent")
    if name == "LiteLLMUnknownProvider":
        return RequestError("SetupError", message, "permanent")
    if status not in (401, 402, 429) and (about_the_input := input_error(f"{name}: {message}")):
        return RequestError(about_the_input, message, "content")
    code = status if status and status >= 400 else getattr(error, "status_code", None)
    code = code if isinstance(code, int) else 0
    if "insufficient_quota" in message:
        # At Alibaba it is also the limit on tokens a minute, which passes.
        code = 429 if code == 429 and re.search("dashscope|aliyun|alibaba", f"{place} {message}") else 402
    elif code in (400, 422) and _NO_MODEL.search(message):
        code = 404
    if code in _BY_STATUS or name in _PERMANENT:
        return RequestError(_BY_STATUS.get(code, name), message, "permanent")
    wait = retry_after(headers or getattr(error, "litellm_response_headers", None) or {})
    if code in (429, 529) or (code == 503 and wait):
        return RequestError(name, message, "limited", wait)
    if status and status < 300:
        return RequestError("BadReply", message, "transient", wait)
    return RequestError(name, message, "transient" if code in (408, 409) or code >= 500 else "refused", wait)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Read the seconds to wait. A date is measured from the server's own clock, as ours may differ."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            seconds = float(headers.get(name, "")) * unit
        except ValueError:
            continue
        if 0 <= seconds < math.inf:
            return seconds
    if until := _date(headers.get("retry-after", "")):
        return max(0, (until - (_date(headers.get("date", "")) or datetime.now(UTC))).total_seconds())
    return None


def _date(text: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
