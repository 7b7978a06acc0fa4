"""Telling a provider's error from a bug, in what the user's own code raises.

Errors are known by their status and their classes' names, so no provider's library need be installed.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from flowassay.endings import input_error
from flowassay.targets.calls.failures import RequestError

_OUTAGES = re.compile(
    r"Connection|ConnectError|Timeout|TransportError|ChunkedEncoding|IncompleteRead|MaxRetryError|gaierror"
    r"|RateLimit|Throttl|Overloaded|InternalServer|ServiceUnavailable|Authentication|PermissionDenied|Credentials"
)
_CLIENTS = {"OpenAIError", "AnthropicError", "APIError"}
# Raised as they are, not as a subclass, these mean no key, a stream that broke, or no connection.
_BARE_OUTAGES = {*_CLIENTS, "URLError"}
# Some providers answer 400, or raise a TypeError, for these.
_ACCOUNT = re.compile(r"credit balance|quota|billing|api.?key", re.I)
_NO_KEY = "Could not resolve authentication method"
_BUGS = (ArithmeticError, AssertionError, AttributeError, LookupError, NameError, TypeError, ValueError)


def failure_behind(raised: BaseException, raiser: str = "function") -> RequestError | None:
    """Find the provider's error behind an exception, if there is one.

    Its message holds names and a status alone, as the text of an exception may hold a key.
    """
    for error in _chain(raised):
        name, status = type(error).__name__, _status(error)
        names = {kind.__name__ for kind in type(error).__mro__}
        text, said = _text(error), f"the {raiser} raised {name}" + (f" ({status})" if status else "")
        is_client = bool(names & _CLIENTS)
        if (status or is_client) and (cause := input_error(text)):
            return RequestError(cause, said, "content")
        if status == 429 or "RateLimit" in name:
            return RequestError(name, said, "limited")
        if status:
            # A provider's 404 is a wrong model name. Any other server's is a wrong address in the code.
            if status in (401, 402, 403) or (status == 404 and is_client) or _ACCOUNT.search(text):
                return RequestError(name, said, "permanent")
            if status >= 500 or status == 408:
                return RequestError(name, said, "transient")
        elif name in _BARE_OUTAGES or any(map(_OUTAGES.search, names)) or _NO_KEY in text:
            return RequestError(name, said, "transient")
    return None


def _chain(raised: BaseException) -> Iterator[BaseException]:
    """The exception and those that it wraps. A bug that was met while handling an error does not wrap it."""
    errors = [raised]
    for error in errors:
        yield error
        wrapped = error.__cause__ or (None if isinstance(error, _BUGS) else error.__context__)
        members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        errors += [each for each in (wrapped, *members) if each is not None and each not in errors]


def _status(error: BaseException) -> int | None:
    holders = (error, getattr(error, "response", None))
    values = (getattr(holder, name, None) for holder in holders for name in ("status_code", "status", "code"))
    return next((int(value) for value in values if isinstance(value, int) and 400 <= value < 600), None)


def _text(error: Any) -> str:
    """What the error says. httpx and requests leave the server's own words in the response."""
    parts = [type(error).__name__]
    with suppress(Exception):  # There may be no response, or one that was never read.
        parts.append(str(error))
        parts.append(str(error.response.text))
    return " ".join(parts)
