"""One request to a model through litellm. No key is left in what comes back."""

import copy
import os
import re
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace as changed
from functools import cached_property
from itertools import takewhile
from typing import Any

from flowassay.endings import finish_error, input_error
from flowassay.errors import closest, one_line, quote
from flowassay.inputs.jsontext import at
from flowassay.prices import Tariff, listed, tariff_of
from flowassay.records import FilePart, Messages, Model, Step, digest
from flowassay.storage.blobs import Blobs
from flowassay.targets.calls.failures import REFUSED_PARAMETER, RequestError, diagnose
from flowassay.targets.calls.redaction import Redactor
from flowassay.targets.model import files, keys, parameters
from flowassay.targets.model.replies import native_ending, with_reply, with_usage
from flowassay.targets.model.wire import Exchange, load_litellm, watching
from flowassay.targets.target import Endpoint, Request

LONGEST_MESSAGE = 400
_ONLY_STREAMS = re.compile(r"only supports? stream|for non-stream|streaming is required", re.I)
# These have no usual address. For the first, litellm would fall back on OpenAI's.
_ADDRESS_IN = {"hosted_vllm": "HOSTED_VLLM_API_BASE", "azure": "AZURE_API_BASE"}
# litellm's ollama/ loses the finish reason and has no native tool calls, and its vllm/ loads the model itself.
_ROUTES = {"ollama": "ollama_chat", "vllm": "hosted_vllm"}


class ModelEndpoint(Endpoint):
    """A model at a provider, or on the user's own server."""

    takes_files = True

    def __init__(self, model: Model) -> None:
        super().__init__(model.name, model.identity)
        self.model, self.attempts = model, model.attempts
        self.address = model.name, model.api_base, model.api_key_env
        self.key_variables = model.key_variables
        prefix, slash, rest = model.name.partition("/")
        self._route = _ROUTES.get(prefix, prefix) + slash + rest
        self._refused: set[str] = set()
        self._streams = False
        self._types_taken: set[str] = set()
        self._decoding: tuple[dict[str, Any], dict[str, Any]] = {}, {}
        self._litellm_has_price = not model.price

    @cached_property
    def tariff(self) -> Tariff:
        return tariff_of(self.model)

    @cached_property
    def _chosen(self) -> tuple[dict[str, Any], list[str]]:
        return parameters.chosen(self.model)

    def _params(self, request: Request, without: Collection[str] = ()) -> dict[str, Any]:
        params = {name: value for name, value in self._chosen[0].items() if name not in without}
        if request.response_format:
            params["response_format"] = request.response_format
        if request.tools and request.tools.declared:
            params["tools"] = [tool.declaration for tool in request.tools.declared]
        return params

    def objection_to(self, file: FilePart) -> str | None:
        return files.objection(self.model, file)

    def stored(self, request: Request) -> dict[str, Any]:
        return {"model": self.name, "messages": request.messages, **self._params(request, self._refused)}

    def request_digest(self, request: Request) -> str:
        asked = self._params(request, self._chosen[0])
        return digest(
            [self.name, self.model.api_base, self.model.as_first_released.params | asked, request.messages]
        )

    def connect(self, redactor: Redactor, blobs: Blobs | None) -> str | None:
        model, self._litellm = self.model, load_litellm()
        self._redactor, self._blobs = redactor, blobs
        try:
            _, self._provider, _, usual_base = self._litellm.get_llm_provider(
                self._route, model.params.get("custom_llm_provider")
            )
        except Exception:
            prefix, slash, rest = model.name.partition("/")
            meant = closest(prefix, [each.value for each in self._litellm.provider_list]) if slash else None
            example = f"{meant}/{rest}" if meant else f"openai/{model.name}"
            return f"The model {quote(model.name)} names no known provider. Write it as in {quote(example)}."
        if (variable := _ADDRESS_IN.get(self._provider)) and not (model.api_base or os.environ.get(variable)):
            return f"The model {quote(model.name)} has no address. Give it an api_base, or set {variable}."
        self._key = keys.key_for(model, self._provider, usual_base)
        return None

    async def send(self, request: Request, timeout: float, leaving: Callable[[], None]) -> Step:
        """Ask, and ask again without any default of ours that is refused. It stays out once that has worked."""
        without, is_for_good = set(self._refused), True
        shortened: dict[str, int] = {}
        while True:
            params, streams = self._params(request, without) | shortened, self._streams
            result = await self._try(request, params, timeout, leaving)
            if isinstance(result, Step):
                self._refused |= without if is_for_good else set()
                self._types_taken.update(file.media_type for file in request.files)
                return result
            is_refusal = result.cause in ("refused", "content") or result.name == REFUSED_PARAMETER
            named = parameters.named_in(result.message, [*self._chosen[1], *params]) if is_refusal else []
            if result.name == "ContextWindowExceededError" and "max_tokens" in self._chosen[1]:
                # It may be only the room for the reply that did not fit.
                if not shortened and (room := parameters.room_left(result.message)):
                    shortened = {"max_tokens": room}
                    continue
                named = [] if shortened else ["max_tokens"]
            elif parameters.blames_limit(result.message, self.model.limit):
                result, named = changed(result, cause="refused"), ["max_tokens"]
            if is_refusal and not streams and _ONLY_STREAMS.search(result.message):
                self._streams = True
            elif ours := [name for name in named if name in params and name in self._chosen[1]]:
                without.add(ours[0])
                is_for_good &= result.cause != "content"
            else:
                theirs = [name for name in params if name in named]
                refusal = (
                    None if theirs else files.refusal(result, self.model, request.files, self._types_taken)
                )
                raise self._explained(refusal or result, theirs)

    async def _try(
        self, request: Request, params: dict[str, Any], timeout: float, leaving: Callable[[], None]
    ) -> Step | RequestError:
        """Make one request."""
        model, messages = self.model, _with_one_system_message(copy.deepcopy(request.messages))
        encoded = files.inline(messages, model, self._blobs) if self._blobs else {}
        options = dict(params)
        if request.response_format:
            if request.response_format != self._decoding[0]:
                self._decoding = (
                    request.response_format,
                    parameters.response_format_for(request.response_format, model),
                )
            options["response_format"] = self._decoding[1]
            if options["response_format"]["type"] == "json_object" and "json" not in str(messages).casefold():
                messages.insert(0, {"role": "system", "content": "Answer in JSON."})  # Or it is refused.
        if model.headers:
            options["extra_headers"] = options.get("extra_headers", {}) | keys.filled(model.headers)
        if self._streams:
            options |= {"stream": True, "stream_options": {"include_usage": True}}
        sent: dict[str, Any] = {}

        def inspect(body: bytes) -> None:
            files.refuse_lost(encoded, body)
            sent.update(parameters.noted(settings := parameters.settings_in(body)))
            if request.response_format and parameters.closes_free_keys(options["response_format"], settings):
                text = (
                    "this model's response_format cannot have an object with free keys, which the schema has"
                )
                raise RequestError(REFUSED_PARAMETER, text, "permanent")
            if lost := [name for name in parameters.dropped(params, sent) if name not in self._chosen[1]]:
                text = f"litellm would not send {' or '.join(lost)} to this model as it is set"
                raise RequestError(REFUSED_PARAMETER, text, "permanent")
            leaving()

        async def call(exchange: Exchange, connection: dict[str, Any]) -> Step:
            response = await self._litellm.acompletion(
                messages=messages, **connection, **copy.deepcopy(options)
            )
            if "stream" in options:
                response = self._litellm.stream_chunk_builder([chunk async for chunk in response])
            return self._read(response, Step(request.role, seconds=exchange.seconds, sent=sent), exchange)

        return await self._watched(call, inspect, timeout)

    async def _watched(
        self,
        call: Callable[[Exchange, dict[str, Any]], Awaitable[Step]],
        inspect: Callable[[bytes], None],
        timeout: float,
    ) -> Step | RequestError:
        """Make a `call` to litellm under our guards. A failure is returned, as its causes could hold a key."""
        model = self.model
        exchange = Exchange(model.api_base, self._redactor.error, inspect, self._litellm_has_price)
        connection = {"model": self._route, "api_base": model.api_base, "api_key": self._key}
        limits = {"max_retries": 0, "num_retries": 0, "timeout": timeout + 1, "caching": False}
        with watching(exchange):
            try:
                return await call(exchange, connection | limits)
            except Exception as error:
                if exchange.elsewhere:
                    return RequestError(
                        "Redirected", f"the server points to {exchange.elsewhere}", "permanent"
                    )
                # litellm cannot read some replies that are empty, and say why.
                if (ended := finish_error(native_ending(exchange.body)[0])) and (name := input_error(ended)):
                    return RequestError(name, ended.partition(": ")[2], "content")
                own = (each for each in (exchange.broken, error) if isinstance(each, RequestError))
                place = f"{self._provider} {model.api_base}"
                return next(own, None) or diagnose(
                    error, exchange.status, exchange.headers, at(exchange.body, "error", "code"), place
                )

    def _read(self, response: Any, step: Step, exchange: Exchange) -> Step:
        step = with_usage(step, response, self.tariff, bool(self.model.price))
        if step.tokens and step.cost is None:
            self._litellm_has_price = False
        step = with_reply(step, response, exchange.body, self._redactor.answer)
        limit = parameters.limit_in(step.sent or {})
        is_ours = limit and not self.model.limit and limit != listed(self.name).get("max_output_tokens")
        if step.finish_reason == "length" and is_ours and (step.output_tokens or limit) >= limit:
            text = (
                f"the reply was cut off at {limit:,} tokens, a limit that you did not choose. Set max_tokens"
            )
            raise RequestError("SetupError", text, "permanent", cost=step.cost)
        return step

    def _explained(self, failure: RequestError, parameters_named: list[str]) -> RequestError:
        # litellm's own advice is to drop the parameter, which would hide that the arm is not as it was written.
        message = re.split(r"To drop (these|unsupported)", self._redactor.error(failure.message))[0]
        advice = parameters.advice_on(parameters_named) if parameters_named else self._advice(failure)
        if parameters_named and failure.cause == "refused":
            failure = changed(failure, name=REFUSED_PARAMETER, cause="permanent")
        message = " ".join(one_line(message).split())[:LONGEST_MESSAGE]
        return changed(failure, message=f"{message.rstrip('.')}. {advice}" if advice else message)

    def _advice(self, failure: RequestError) -> str:
        model = self.model
        place = model.api_base or "the provider"
        if failure.message.startswith(files.NOT_TAKEN):
            return files.ADVICE
        if failure.name in ("AuthenticationError", "PermissionDeniedError"):
            if self._key == keys.NO_KEY and not model.api_key_env:
                return f"No key was sent to {place}. If it needs one, name its variable with api_key_env."
            if model.api_key_env:
                return f"Check the key in {model.api_key_env}."
            if missing := self._litellm.validate_environment(model.name)["missing_keys"]:
                return f"Set {', '.join(missing)}, or name another variable with api_key_env."
            return "Check the provider's key."
        if failure.cause == "refused" and parameters.named_in(failure.message, ["max_tokens"]):
            return "Set max_tokens to what the model allows."
        has_region = re.match(r"bedrock/[a-z]{2}(-[a-z]+)+-\d/", model.name)
        if "via converse route" in failure.message or (has_region and "model identifier" in failure.message):
            name = f"bedrock/converse/{model.name.rpartition('/')[2]}"
            return f"Write the model as {quote(name)}, and any region as aws_region_name in params."
        if failure.name == "NotFoundError":
            return f"Check that {place} serves {quote(model.name)}."
        if failure.name == "Redirected":
            return "That is not followed. If you trust it, make it the api_base."
        return f"Check that {place} is up." if failure.cause == "unreachable" else ""


def _with_one_system_message(messages: Messages) -> Messages:
    """Join the arm's prompt and a case's own, as many chat templates take only one."""
    leading = list(
        takewhile(lambda each: each["role"] == "system" and isinstance(each["content"], str), messages)
    )
    if len(leading) < 2:
        return messages
    joined = "\n\n".join(each["content"] for each in leading)
    return [{"role": "system", "content": joined}, *messages[len(leading) :]]
