"""litellm, loaded so that it contacts nothing but the endpoint, and a view of what it sends there."""

import gc
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import msgspec


@dataclass
class Exchange:
    """One request's HTTP side, as far as it went. `elsewhere` is where a redirect pointed.

    `leaving` is handed the request's body when that is ready to go, and may raise to hold it back.
    """

    api_base: str | None
    redact: Callable[[str], str]
    leaving: Callable[[bytes], None]
    wants_cost: bool
    started: float = field(default_factory=time.perf_counter)
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    elsewhere: str | None = None
    broken: Exception | None = None
    response: Any = None

    @property
    def seconds(self) -> float:
        """The time since the request left."""
        return round(time.perf_counter() - self.started, 4)

    @property
    def body(self) -> Any:
        """The reply's JSON as the provider wrote it, or None if there is none."""
        with suppress(Exception):  # There may be no reply, a stream, or other text.
            return msgspec.json.decode(self.response.content)


_current: ContextVar[Exchange | None] = ContextVar("exchange", default=None)


@contextmanager
def watching(exchange: Exchange) -> Iterator[None]:
    """Switch on the guards below for one exchange. Other users of litellm in the process pass straight through."""
    from litellm._internal_context import is_internal_call

    # An internal call skips litellm's logging callbacks, which cost time and may send the prompt elsewhere.
    token, internal = _current.set(exchange), is_internal_call.set(True)
    try:
        yield
    finally:
        is_internal_call.reset(internal)
        _current.reset(token)


@cache
def load_litellm() -> Any:
    """Import litellm, which takes seconds. Unless told, it downloads prices and reads .env files."""
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    collecting = gc.isenabled()
    # The import makes many objects that live for good. Each full collection over them would stall every request.
    gc.disable()
    try:
        import litellm
        from litellm.llms.custom_httpx.aiohttp_transport import LiteLLMAiohttpTransport
        from litellm.llms.custom_httpx.http_handler import HTTPHandler

        gc.freeze()
    finally:
        if collecting:
            gc.enable()

    litellm.suppress_debug_info = True
    _watch(LiteLLMAiohttpTransport)
    _confine_look_ups(HTTPHandler)
    logging.getLogger("LiteLLM").addFilter(_redact_log)
    return litellm


def _redact_log(record: logging.LogRecord) -> bool:
    """litellm's warnings quote what the server sent."""
    if exchange := _current.get():
        record.msg, record.args = exchange.redact(record.getMessage()), None
        record.exc_info = record.exc_text = None
    return True


def _confine_look_ups(handler: Any) -> None:
    """Even offline, litellm asks a hub about some models. It does without if that fails."""
    get = handler.get

    def get_from_the_endpoint(self: Any, url: str, *more: Any, **options: Any) -> Any:
        exchange = _current.get()
        if exchange and exchange.api_base and urlsplit(str(url))[:2] != urlsplit(exchange.api_base)[:2]:
            raise ConnectionError("only the api_base is contacted")
        return get(self, url, *more, **options)

    handler.get = get_from_the_endpoint


def _watch(transport: Any) -> None:
    """Wrap litellm's transport.

    It follows redirects, resends after a broken connection and hides the reply's status. No setting changes that.
    """
    send = transport.handle_async_request

    async def handle_async_request(self: Any, request: Any) -> Any:
        exchange = _current.get()
        if exchange is None:
            return await send(self, request)
        if exchange.broken:
            raise exchange.broken
        try:
            if exchange.status is None:
                exchange.leaving(await request.aread())
                exchange.started = time.perf_counter()
            response = await send(self, request)
        except Exception as error:
            exchange.broken = error
            raise
        exchange.status, exchange.headers, exchange.response = (
            response.status_code,
            response.headers,
            response,
        )
        if response.is_error:
            # For embeddings litellm takes max_retries=0 as not given. OpenAI's client obeys this header.
            response.headers["x-should-retry"] = "false"
        if not exchange.wants_cost:
            # Told the cost as a gateway would tell it, litellm skips a search that takes a quarter of its time.
            response.headers.setdefault("x-litellm-response-cost", "0")
        if response.has_redirect_location:
            location = response.headers.pop("location")
            target = request.url.join(location)
            if (target.scheme, target.netloc) == (request.url.scheme, request.url.netloc):
                response.headers["location"] = location
            else:
                exchange.elsewhere = f"{target.scheme}://{target.netloc.decode()}"
        return response

    transport.handle_async_request = handle_async_request
