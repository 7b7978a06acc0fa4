"""One request to an embedding model, with the keys, guards and failures of any other model."""

import json
import math
from collections.abc import Callable
from dataclasses import replace as changed
from functools import cached_property
from typing import Any

from flowassay.prices import Tariff, tariff_of
from flowassay.records import Model, Step
from flowassay.targets.calls.failures import RequestError
from flowassay.targets.model import keys
from flowassay.targets.model.endpoint import ModelEndpoint
from flowassay.targets.model.wire import Exchange
from flowassay.targets.target import Request

EMBEDDED = "embedded"


class EmbeddingEndpoint(ModelEndpoint):
    """Takes texts as a request's parts. Its reply is the JSON list of their vectors."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._route = self._route.replace("ollama_chat/", "ollama/", 1)

    @cached_property
    def tariff(self) -> Tariff:
        return changed(tariff_of(self.model), longest_reply=0)

    def stored(self, request: Request) -> dict[str, Any]:
        return {"model": self.name, EMBEDDED: list(request.parts), **self.model.params}

    async def send(self, request: Request, timeout: float, leaving: Callable[[], None]) -> Step:
        options = dict(self.model.params)
        if self.model.headers:
            options["extra_headers"] = options.get("extra_headers", {}) | keys.filled(self.model.headers)

        async def call(exchange: Exchange, connection: dict[str, Any]) -> Step:
            response = await self._litellm.aembedding(input=list(request.parts), **connection, **options)
            tokens = getattr(response.usage, "prompt_tokens", None) or None
            return Step(
                request.role,
                reply=json.dumps(_vectors(response.data, len(request.parts))),
                seconds=exchange.seconds,
                input_tokens=tokens,
                output_tokens=0,
                tokens=tokens,
                cost=self.tariff.cost(tokens, 0) if tokens else None,
            )

        result = await self._watched(call, lambda _: leaving(), timeout)
        if isinstance(result, Step):
            return result
        # Whatever an embedding model refuses, the agent has not failed at its task.
        if result.cause == "content":
            result = RequestError("SetupError", result.message, "refused")
        result = self._explained(result, [])
        raise changed(result, message=f"the embedding model: {result.message}")


def _vectors(data: list[Any], count: int) -> list[list[float]]:
    vectors = [each["embedding"] for each in sorted(data, key=lambda each: each["index"] or 0)]
    is_whole = len(vectors) == count and len({len(vector) for vector in vectors}) == 1
    if not (is_whole and all(0 < math.hypot(*vector) < math.inf for vector in vectors)):
        raise RequestError("BadReply", "it did not give one vector for each text", "transient")
    return vectors
