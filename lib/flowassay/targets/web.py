"""One HTTP request to the user's own service. No redirect is followed, and the reply's size is bounded."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from flowassay.errors import InputError
from flowassay.inputs.jsontext import at, parse_json
from flowassay.records import VARIABLE
from flowassay.targets.calls.failures import RequestError, diagnose

LONGEST_REPLY = 20_000_000


class ServiceError(Exception):
    """A reply with a status of 400 or more."""


@dataclass(frozen=True)
class Reply:
    """A service's reply. `value` is its JSON, or else its text."""

    status: int
    headers: Any
    text: str
    value: Any

    def checked(self) -> "Reply":
        """Give the reply, or raise RequestError if its status says that it is no answer."""
        if 300 <= self.status < 400:
            raise RequestError(
                "Redirected", "the service points elsewhere. Give that address as the url", "permanent"
            )
        if self.status >= 400:
            code = at(self.value, "code") or at(self.value, "error", "code")
            raise diagnose(
                ServiceError(f"HTTP {self.status}: {self.text}"), self.status, self.headers, code, ""
            )
        return self


def check_url(url: str, where: str) -> None:
    """Refuse an address that is none, that holds a secret, or whose host an input could choose."""
    if not re.match(r"https?://[^/?#{}\s]+([/?]|$)", VARIABLE.sub("x", url)) and not VARIABLE.match(url):
        raise InputError(f"{where} must be a URL with a fixed host, such as http://127.0.0.1:8000/answer.")
    secret = r"//[^/]*@|[?&][\w-]*(key|token|secret|password|signature)=(?!\$\{)|[?&](code|sig)=[\w%+/=-]{16}"
    if re.search(secret, url, re.IGNORECASE):
        raise InputError(
            f"{where} holds credentials. Put them in an environment variable, and write ${{NAME}}."
        )


async def fetch(method: str, url: str, **options: Any) -> Reply:
    """Send a request, or raise RequestError if no reply comes. The `options` are aiohttp's."""
    # Imported late, as only these arms need it.
    import aiohttp

    try:
        async with (
            aiohttp.ClientSession(trust_env=True, timeout=aiohttp.ClientTimeout()) as session,
            session.request(method, url, allow_redirects=False, **options) as response,
        ):
            content = bytearray()
            async for piece in response.content.iter_any():
                content += piece
                if len(content) > LONGEST_REPLY:
                    raise RequestError(
                        "BadReply", f"the reply is over {LONGEST_REPLY:,} bytes long", "refused"
                    )
    except aiohttp.ClientConnectorError as error:
        raise RequestError(
            "ConnectionError", f"cannot connect to {error.host}:{error.port}", "unreachable"
        ) from None
    except ValueError as error:  # Its text has the address, which may hold a key.
        raise RequestError(
            "SetupError", f"the request is not valid ({type(error).__name__})", "permanent"
        ) from None
    except aiohttp.ClientError as error:
        raise RequestError(
            "ConnectionError", f"the connection broke ({type(error).__name__})", "transient"
        ) from None
    try:
        value = text = content.decode(response.charset or "utf-8-sig", "replace")
    except LookupError:
        raise RequestError("BadReply", "the reply names an unknown encoding", "refused") from None
    with suppress(ValueError):
        value = parse_json(text, not_a_number=None)
    return Reply(response.status, response.headers, text, value)
