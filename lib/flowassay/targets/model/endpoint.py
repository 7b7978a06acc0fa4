"""One request to a model through litellm. No key is left in what comes back."""

import base64
import copy
import time
from collections.abc import Callable
from dataclasses import replace as changed
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from flowassay.errors import closest, quote
from flowassay.prices import Tariff, tariff_of
from flowassay.records import Model, Step, ToolCall, digest
from flowassay.storage.blobs import Blobs
from flowassay.targets.calls.failures import RequestError, diagnose
from flowassay.targets.calls.redaction import Redactor
from flowassay.targets.model import keys
from flowassay.targets.model.wire import Exchange, load_litellm, watching
from flowassay.targets.target import Endpoint, Request

LONGEST_MESSAGE = 400


class ModelEndpoint(Endpoint):
    """A model at a provider, or on the user's own server."""

    takes_files = True

    def __init__(self, model: Model) -> None:
        super().__init__(model.name, model.identity)
        self.model, self.attempts = model, model.attempts
        self.address = model.name, model.api_base, model.api_key_env
        self.key_variables = [model.api_key_env] if model.api_key_env else []
        self._litellm_has_price = True

    @cached_property
    def tariff(self) -> Tariff:
        return tariff_of(self.model)

    def _params(self, request: Request) -> dict[str, Any]:
        params = dict(self.model.params)
        if request.response_format:
            params["response_format"] = request.response_format
        if request.tools and request.tools.declared:
            params["tools"] = [tool.declaration for tool in request.tools.declared]
        return params

    def stored(self, request: Request) -> dict[str, Any]:
        return {"model": self.name, "messages": request.messages, **self._params(request)}

    def request_digest(self, request: Request) -> str:
        return digest([self.name, self.model.api_base, self._params(request), request.messages])

    def connect(self, redactor: Redactor, blobs: Blobs | None) -> str | None:
        model, self._litellm = self.model, load_litellm()
        self._redactor, self._blobs = redactor, blobs
        try:
            _, provider, _, usual_base = self._litellm.get_llm_provider(
                model.name, model.params.get("custom_llm_provider")
            )
        except Exception:
            prefix, slash, rest = model.name.partition("/")
            meant = closest(prefix, [each.value for each in self._litellm.provider_list]) if slash else None
            example = f"{meant}/{rest}" if meant else f"openai/{model.name}"
            return f"The model {quote(model.name)} names no known provider. Write it as in {quote(example)}."
        self._key = keys.key_for(model, provider, usual_base)
        return None

    async def send(self, request: Request, timeout: float, leaving: Callable[[], None]) -> Step:
        model, messages = self.model, copy.deepcopy(request.messages)
        for message in messages:
            if isinstance(message.get("content"), list):
                message["content"] = [self._inline(part) for part in message["content"]]
        wants_cost = self._litellm_has_price and not model.price
        exchange = Exchange(model.api_base, self._redactor.error, leaving, wants_cost)
        with watching(exchange):
            try:
                response = await self._litellm.acompletion(
                    model=model.name,
                    messages=messages,
                    api_base=model.api_base,
                    api_key=self._key,
                    max_retries=0,
                    num_retries=0,
                    timeout=timeout + 1,
                    caching=False,
                    **copy.deepcopy(self._params(request)),
                )
                return self._read(response, Step(request.role), time.perf_counter() - exchange.started)
            except RequestError as bad_reply:
                failure = bad_reply
            except Exception as error:
                failure = diagnose(error, exchange.status, exchange.headers)
        # Raised out here, so that it carries no other exception, which could hold a key.
        raise self._explained(failure, exchange)

    def _inline(self, part: dict[str, Any]) -> dict[str, Any]:
        """Put a file's bytes in the place of its reference."""
        if not (self._blobs and "digest" in part):
            return part
        url = f"data:{part['media_type']};base64,{base64.b64encode(self._blobs.get(part['digest'])).decode()}"
        if part["media_type"].startswith("image/"):
            return {"type": "image_url", "image_url": {"url": url}}
        return {"type": "file", "file": {"filename": part["name"], "file_data": url}}

    def _read(self, response: Any, step: Step, seconds: float) -> Step:
        clean, usage = self._redactor.answer, getattr(response, "usage", None)
        # litellm reports missing usage as zero tokens at no cost.
        sent, received = (usage.prompt_tokens, usage.completion_tokens) if usage else (0, 0)
        if (sent or received) and min(sent, received) >= 0:
            billed = None if self.model.price else response._hidden_params.get("response_cost")
            if not (billed or self.tariff.price):
                self._litellm_has_price = False
            cost = billed or self.tariff.cost(sent, received)
            step = replace(step, input_tokens=sent, output_tokens=received, tokens=sent + received, cost=cost)
        if not response.choices:
            raise RequestError("BadReply", "the reply has no choices", "transient", cost=step.cost)
        choice = response.choices[0]
        native = (getattr(choice, "provider_specific_fields", None) or {}).get("native_finish_reason")
        if "error" in (native, choice.finish_reason):
            message = "the provider ended the reply with an error"
            raise RequestError("BadReply", message, "transient", cost=step.cost)
        # It also turns a reason that it does not know into "stop".
        reason = clean(native) if native and choice.finish_reason == "stop" else choice.finish_reason
        calls = []
        for call in choice.message.tool_calls or ():
            name, arguments = clean(call.function.name), clean(call.function.arguments)
            calls.append(ToolCall(clean(call.id) or "call", name or "", arguments or ""))
        return replace(
            step,
            reply=clean(choice.message.content),
            reasoning=clean(getattr(choice.message, "reasoning_content", None)),
            finish_reason=reason,
            seconds=round(seconds, 4),
            tool_calls=calls,
        )

    def _explained(self, failure: RequestError, exchange: Exchange) -> RequestError:
        if exchange.elsewhere:
            failure = RequestError("Redirected", f"the server points to {exchange.elsewhere}", "permanent")
        printable = (each if each.isprintable() else " " for each in self._redactor.error(failure.message))
        message = " ".join("".join(printable).split())[:LONGEST_MESSAGE]
        advice = self._advice(failure)
        return changed(failure, message=f"{message.rstrip('.')}. {advice}" if advice else message)

    def _advice(self, failure: RequestError) -> str:
        model = self.model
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
