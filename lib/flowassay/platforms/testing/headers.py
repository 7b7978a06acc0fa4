"""The headers of a request or a mail: which hold a secret, how they are shown, and how they differ from a test's."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from flowassay.errors import quote
from flowassay.platforms.testing.credentials import Hider, is_secret_name
from flowassay.platforms.testing.masks import MASK, mask, stands_for
from flowassay.platforms.testing.values import as_text
from flowassay.targets.calls.redaction import SHORTEST_SECRET

# An engine's HTTP client sends these unasked.
_OF_THE_CLIENT = re.compile(
    r"(host|connection|content-length|transfer-encoding|accept-encoding): .*"
    r"|accept: .*\*/\*.*|user-agent: (n8n|axios/.*|python-httpx/.*|.*compatible; n8n.*)"
)
_ALSO_SECRET = re.compile(r"(?i)session|csrf|xsrf|(?<!idempotency-)key$")
_RANDOM_WORD = re.compile(r"\b(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16,}")
_SCHEME = re.compile(r"(?i)(bearer|basic|token|bot|digest|apikey)\b *")
_LOST = ("", "undefined", "null", "None")


def shown(headers: Mapping[str, str]) -> dict[str, str]:
    """Give the headers that the workflow chose, with masks for their secrets."""
    return {
        name: _masked(name, value)
        for name, value in headers.items()
        if not _OF_THE_CLIENT.fullmatch(f"{name}: {value}")
    }


def secrets_in(headers: Mapping[str, Any]) -> Iterator[str]:
    """Give each secret, and the value of each cookie, as either may turn up elsewhere."""
    for name, value in headers.items():
        secrets = _secrets(name, as_text(value))
        cookies = re.findall(r"=([^;]+)", as_text(value)) if name.lower() == "cookie" else []
        yield from (
            each for each in (*secrets, *cookies) if len(each) >= SHORTEST_SECRET and not MASK.search(each)
        )


def differences(expected: Mapping[str, Any], actual: Mapping[str, str]) -> Iterator[str]:
    """Say which headers differ, and never quote a secret. An expected null means that there is no such header."""
    for name, wanted in expected.items():
        value, text = actual.get(name.lower()), as_text(wanted)
        if value is None or wanted is None:
            is_right = value is wanted
        else:
            is_lost = _split(value)[1] in _LOST
            is_right = text in (value, _masked(name, value)) or (stands_for(text, value) and not is_lost)
        if not is_right:
            got = "missing" if value is None else quote(_masked(name, value), 200)
            asked = "none" if wanted is None else quote(_masked(name, text), 200)
            yield f"the header {name} is {got}; expected {'another value' if asked == got else asked}"


def _split(value: str) -> tuple[str, str]:
    scheme = _SCHEME.match(value)
    end = scheme.end() if scheme and (" " in scheme[0] or scheme[0] == value) else 0
    return value[:end], value[end:]


def _secrets(name: str, value: str) -> list[str]:
    """Give all that follows the scheme if the name says that it is secret, or else the parts that look so."""
    if is_secret_name(name) or _ALSO_SECRET.search(name):
        return [rest] if (rest := _split(value)[1]) not in _LOST else []
    hider = Hider()
    hider.data(value)
    return sorted({*hider.placeholders, *_RANDOM_WORD.findall(value)}, key=len, reverse=True)


def _masked(name: str, value: str) -> str:
    if name.lower() == "content-type":
        return re.sub(r"; *boundary=.*", "", value)
    scheme, rest = _split(value)
    for secret in _secrets(name, value):
        # Basic authentication is long, and yet holds a password that a digest would help to guess.
        rest = rest.replace(secret, "[hidden]" if scheme.strip().lower() == "basic" else mask(secret))
    return scheme + rest
