"""One request to a model through litellm. No key is left in what comes back."""

import asyncio
import copy
import time
from collections.abc import Callable
from dataclasses import replace as changed
from typing import Any

from msgspec.structs import replace

from flowassay.errors import closest, quote
from flowassay.prices import cost_of, price_of
from flowassay.records import Model, Step, ToolCall
from flowassay.targets.model import keys
from flowassay.targets.model.failures import Failure, diagnose
from flowassay.targets.model.redaction import Redactor
from flowassay.targets.model.wire import Exchange, load_litellm, watching

LONGEST_MESSAGE = 400


class Endpoint:
    """`problem` says why no request to this model could succeed, if that is known beforehand."""

    def __init__(self, model: Model, redactor: Redactor) -> None:
        self._litellm, self._redactor = load_litellm(), redactor
        self._key: str | None = None
        self._litellm_has_price = True
        self.problem = keys.unset_variable(model)
        try:
            _, provider, _, usual_base = self._litellm.get_llm_provider(
                model.name, model.params.get("custom_llm_provider")
            )
        except Exception:
            prefix, slash, rest = model.name.partition("/")
            meant = closest(prefix, [each.value for each in self._litellm.provider_list]) if slash else None
            example = f"{meant}/{rest}" if meant else f"openai/{model.name}"
            self.problem = (
                f"The model {quote(model.name)} names no known provider. Write it as in {quote(example)}."
            )
        if not self.problem:
            self._key = keys.key_for(model, provider, usual_base)

    async def request(self, model: Model, step: Step, timeout: float, leaving: Callable[[], None]) -> Step:
        """`step` with its reply, or raises Failure. `timeout` is a deadline, which litellm's own is not."""
        wants_cost = self._litellm_has_price and not model.price
        exchange = Exchange(model.api_base, self._redactor.error, leaving, wants_cost)
        with watching(exchange):
            try:
                async with asyncio.timeout(timeout):
                    response = await self._litellm.acompletion(
                        model=model.name,
                        messages=copy.deepcopy(step.request["messages"]),
                        api_base=model.api_base,
                        api_key=self._key,
                        max_retries=0,
                        num_retries=0,
                        timeout=timeout + 1,
                        caching=False,
                        **copy.deepcopy(model.params),
                    )
                return self._read(response, model, step, time.perf_counter() - exchange.started)
            except TimeoutError:
                failure = Failure("Timeout", f"no complete reply within {timeout:g} s", "passing")
            except Failure as bad_reply:
                failure = bad_reply
            except Exception as error:
                failure = diagnose(error, exchange.status, exchange.headers)
        # Raised out here, so that it carries no other exception, which could hold a key.
        raise self._explained(failure, model, exchange)

    def _read(self, response: Any, model: Model, step: Step, seconds: float) -> Step:
        clean, usage = self._redactor.answer, getattr(response, "usage", None)
        # litellm reports missing usage as zero tokens at no cost.
        sent, received = (usage.prompt_tokens, usage.completion_tokens) if usage else (0, 0)
        if (sent or received) and min(sent, received) >= 0:
            billed = None if model.price else response._hidden_params.get("response_cost")
            if not (billed or price_of(model)):
                self._litellm_has_price = False
            cost = billed or cost_of(model, sent, received)
            step = replace(step, input_tokens=sent, output_tokens=received, tokens=sent + received, cost=cost)
        if not response.choices:
            raise Failure("BadReply", "the reply has no choices", "passing", cost=step.cost)
        choice = response.choices[0]
        native = (getattr(choice, "provider_specific_fields", None) or {}).get("native_finish_reason")
        if "error" in (native, choice.finish_reason):
            raise Failure("BadReply", "the provider ended the reply with an error", "passing", cost=step.cost)
        return replace(
            step,
            reply=clean(choice.message.content),
            reasoning=clean(getattr(choice.message, "reasoning_content", None)),
            # It also turns a reason that it does not know into "stop".
            finish_reason=clean(native)
            if native and choice.finish_reason == "stop"
            else choice.finish_reason,
            seconds=round(seconds, 4),
            tool_calls=[
                ToolCall(
                    clean(call.id) or "call",
                    clean(call.function.name) or "",
                    clean(call.function.arguments) or "",
                )
                for call in choice.message.tool_calls or ()
            ],
        )

    def _explained(self, failure: Failure, model: Model, exchange: Exchange) -> Failure:
        if exchange.elsewhere:
            failure = Failure("Redirected", f"the server points to {exchange.elsewhere}", "permanent")
        printable = (each if each.isprintable() else " " for each in self._redactor.error(failure.message))
        message = " ".join("".join(printable).split())[:LONGEST_MESSAGE]
        advice = self._advice(failure, model)
        return changed(failure, message=f"{message.rstrip('.')}. {advice}" if advice else message)

    def _advice(self, failure: Failure, model: Model) -> str:
        place = model.api_base or "the provider"
        if failure.name in ("AuthenticationError", "PermissionDeniedError"):
            if self._key == keys.NO_KEY and not model.api_key_env:
                return f"No key was sent to {place}. If it needs one, name its variable with api_key_env."
            if model.api_key_env:
                return f"Check the key in {model.api_key_env}."
            if missing := self._litellm.validate_environment(model.name)["missing_keys"]:
                return f"Set {', '.join(missing)}, or name another variable with api_key_env."
            return "Check the provider's key."
        if failure.name == "NotFoundError":
            return f"Check that {place} serves {quote(model.name)}."
        if failure.name == "Redirected":
            return "That is not followed. If you trust it, make it the api_base."
        return f"Check that {place} is up." if failure.cause == "unreachable" else ""
