"""litellm, loaded so that it contacts nothing but the endpoint, and a view of what it sends there."""

import gc
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import urlsplit


@dataclass
class Exchange:
    """One request's HTTP side, as far as it went. `elsewhere` is where a redirect pointed.

    `leaving` is called when the request is ready to go.
    """

    api_base: str | None
    redact: Callable[[str], str]
    leaving: Callable[[], None]
    wants_cost: bool
    started: float = field(default_factory=time.perf_counter)
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    elsewhere: str | None = None
    broken: Exception | None = None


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
        from litellm.litellm_core_utils.litellm_logging import Logging
        from litellm.llms.custom_httpx.aiohttp_transport import LiteLLMAiohttpTransport
        from litellm.llms.custom_httpx.http_handler import HTTPHandler

        gc.freeze()
    finally:
        if collecting:
            gc.enable()

    litellm.suppress_debug_info = True
    _watch(LiteLLMAiohttpTransport)
    _confine_look_ups(HTTPHandler)
    _price_on_demand(Logging)
    logging.getLogger("LiteLLM").addFilter(_redact_log)
    return litellm


def _redact_log(record: logging.LogRecord) -> bool:
    """litellm's warnings quote what the server sent."""
    if exchange := _current.get():
        record.msg, record.args = exchange.redact(record.getMessage()), None
        record.exc_info = record.exc_text = None
    return True


def _price_on_demand(logger: Any) -> None:
    """Searching again and again for a price that it lacks takes a third of litellm's time."""
    calculate = logger.response_cost_calculator

    def calculate_if_wanted(*arguments: Any, **options: Any) -> Any:
        exchange = _current.get()
        return calculate(*arguments, **options) if exchange is None or exchange.wants_cost else None

    logger.response_cost_calculator = calculate_if_wanted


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
    """litellm follows redirects, and may resend after a broken connection. No setting stops either."""
    send = transport.handle_async_request

    async def handle_async_request(self: Any, request: Any) -> Any:
        exchange = _current.get()
        if exchange is None:
            return await send(self, request)
        if exchange.broken:
            raise exchange.broken
        if exchange.status is None:
            exchange.leaving()
            exchange.started = time.perf_counter()
        try:
            response = await send(self, request)
        except Exception as error:
            exchange.broken = error
            raise
        exchange.status, exchange.headers = response.status_code, response.headers
        if response.has_redirect_location:
            location = response.headers.pop("location")
            target = request.url.join(location)
            if (target.scheme, target.netloc) == (request.url.scheme, request.url.netloc):
                response.headers["location"] = location
            else:
                exchange.elsewhere = f"{target.scheme}://{target.netloc.decode()}"
        return response

    transport.handle_async_request = handle_async_request
