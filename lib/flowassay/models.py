"""One call to a model through litellm, with every retry in one place and no key in any record."""

import asyncio
import copy
import os
import random
import re
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import cache
from typing import Any, Literal

import tenacity
from msgspec.structs import replace

from flowassay.errors import InputError
from flowassay.jsontext import well_formed
from flowassay.records import Model, Step, ToolCall

ATTEMPTS = 4
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 120
ABOUT_THE_CONTENT = ("ContextWindowExceededError", "BadRequestError", "ContentPolicyViolationError")

Messages = list[dict[str, Any]]
Role = Literal["generate", "review", "repair"]
Ask = Callable[[Model, Messages, Role], Awaitable[Step]]

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
_SHORTEST_SECRET = 8


@cache
def _litellm() -> Any:
    """Imported on first use, as it takes seconds. Unless told, it downloads prices and reads .env files."""
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    import litellm

    litellm.suppress_debug_info = True
    return litellm


class _EmptyReply(Exception):
    pass


class Client:
    """`timeout` is a deadline for each request, which litellm's own is not."""

    def __init__(self, models: list[Model], timeout: float) -> None:
        self.timeout = timeout
        named = {model.api_key_env for model in models}
        for name in filter(None, named):
            if not os.environ.get(name):
                raise InputError(f"The environment variable {name}, named by api_key_env, is not set.")
        secrets = {
            value.strip()
            for name, value in os.environ.items()
            if (name in named or _SECRET_NAME.search(name)) and len(value.strip()) >= _SHORTEST_SECRET
        }
        self._secrets = sorted(secrets, key=len, reverse=True)
        _litellm()

    async def ask(self, model: Model, messages: Messages, role: Role) -> Step:
        """A failure comes back as a Step with `error`."""
        step = Step(role, {"model": model.name, "messages": messages, **model.params})
        retrying = tenacity.AsyncRetrying(
            stop=tenacity.stop_after_attempt(model.attempts or ATTEMPTS),
            wait=_wait,
            retry=tenacity.retry_if_exception(_may_pass),
            reraise=True,
        )
        try:
            async for attempt in retrying:
                with attempt:
                    step = replace(step, retries=attempt.retry_state.attempt_number - 1)
                    step = await self._request(model, step)
        except Exception as error:
            return replace(step, error=self._describe(error), retry_after=_retry_after(error))
        return step

    async def _request(self, model: Model, step: Step) -> Step:
        started = time.perf_counter()
        async with asyncio.timeout(self.timeout):
            response = await _litellm().acompletion(
                model=model.name,
                messages=copy.deepcopy(step.request["messages"]),
                api_base=model.api_base,
                api_key=_api_key(model),
                max_retries=0,
                timeout=self.timeout,
                caching=False,
                **copy.deepcopy(model.params),
            )
        seconds = time.perf_counter() - started
        if not response.choices:
            raise _EmptyReply("the reply has no choices")
        choice, usage = response.choices[0], getattr(response, "usage", None)
        native = (getattr(choice, "provider_specific_fields", None) or {}).get("native_finish_reason")
        if native == "error":
            raise _EmptyReply("the provider ended the reply with an error")
        step = replace(
            step,
            reply=self._clean(choice.message.content),
            reasoning=self._clean(getattr(choice.message, "reasoning_content", None)),
            # litellm turns a reason that it does not know into "stop".
            finish_reason=self._clean(native)
            if native and choice.finish_reason == "stop"
            else choice.finish_reason,
            seconds=round(seconds, 4),
            tool_calls=[
                ToolCall(
                    call.id or "call",
                    self._clean(call.function.name) or "",
                    self._clean(call.function.arguments) or "",
                )
                for call in choice.message.tool_calls or ()
            ],
        )
        # It also reports missing usage as zero tokens at no cost.
        if not (usage and (usage.prompt_tokens or usage.completion_tokens)):
            return step
        sent, received = usage.prompt_tokens, usage.completion_tokens
        if model.price:
            cost = (sent * model.price.input + received * model.price.output) / 1e6
        else:
            cost = response._hidden_params.get("response_cost") or None
        return replace(step, input_tokens=sent, output_tokens=received, tokens=sent + received, cost=cost)

    def _clean(self, text: str | None) -> str | None:
        for secret in self._secrets if text else ():
            text = text and text.replace(secret, "[key]")
        return text and well_formed(text)

    def _describe(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"Timeout: no complete reply within {self.timeout:g} s"
        message = re.sub(
            r"litellm\.\w+: |Traceback \(most recent.*", "", self._clean(str(error)) or "", flags=re.S
        )
        name = type(error).__name__.lstrip("_")
        return f"{name}: {' '.join(message.removeprefix(f'{name}: ').split())[:400]}"


def limited(ask: Ask, concurrency: int) -> Ask:
    """`ask`, with at most so many calls in flight."""
    slots = asyncio.Semaphore(concurrency)

    async def ask_in_turn(model: Model, messages: Messages, role: Role) -> Step:
        async with slots:
            return await ask(model, messages, role)

    return ask_in_turn


async def run_workers(worker: Callable[[], Coroutine[Any, Any, None]], count: int) -> None:
    """If one worker fails or the caller is interrupted, all of them stop."""
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(count):
                group.create_task(worker())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


def is_permanent(error: str) -> bool:
    """Whether every further call of the same arm would fail in the same way."""
    return error.startswith(
        ("AuthenticationError", "PermissionDeniedError", "NotFoundError", "UnsupportedParamsError")
    )


def _api_key(model: Model) -> str | None:
    if model.api_key_env:
        return os.environ[model.api_key_env].strip()
    # A local server needs no key, but the OpenAI client will not start without one.
    if model.api_base and model.name.startswith("openai/") and not os.environ.get("OPENAI_API_KEY"):
        return "none"
    return None


def _may_pass(error: BaseException) -> bool:
    status = getattr(error, "status_code", None)
    passing = isinstance(status, int) and (status in (408, 409, 429) or status >= 500)
    return passing or isinstance(error, _EmptyReply | TimeoutError)


def _retry_after(error: BaseException | None) -> float | None:
    asked = str((getattr(error, "litellm_response_headers", None) or {}).get("retry-after", ""))
    return min(float(asked), LONGEST_WAIT_SECONDS) if re.fullmatch(r"\d+(\.\d+)?", asked) else None


def growing_wait(failures: int) -> float:
    return min(FIRST_WAIT_SECONDS * 2 ** (failures - 1) * random.uniform(1, 1.5), LONGEST_WAIT_SECONDS)


def _wait(state: tenacity.RetryCallState) -> float:
    return _retry_after(state.outcome.exception() if state.outcome else None) or growing_wait(
        state.attempt_number
    )
