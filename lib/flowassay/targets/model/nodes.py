"""A model in a workflow's node."""

from collections.abc import Callable
from dataclasses import replace as changed
from typing import Any

from flowassay.inputs.schemas import with_schema
from flowassay.records import Model, Step
from flowassay.targets.calls.failures import REFUSED_PARAMETER, RequestError
from flowassay.targets.calls.redaction import Secrets
from flowassay.targets.model import parameters
from flowassay.targets.model.endpoint import ModelEndpoint
from flowassay.targets.target import Request


class NodeEndpoint(ModelEndpoint):
    """Keeps the workflow's `secrets` out of what comes back. A model that takes no schema reads it in its prompt."""

    def __init__(self, model: Model, secrets: Secrets) -> None:
        super().__init__(model)
        self._secrets, self._refuses_schemas = secrets, False

    async def send(self, request: Request, timeout: float, leaving: Callable[[], None]) -> Step:
        while True:
            fitted = self._fitted(request)
            try:
                return self._secrets.record(await super().send(fitted, timeout, leaving))
            except RequestError as failure:
                is_named = parameters.named_in(failure.message, ["response_format"])
                if not (fitted.response_format and failure.name == REFUSED_PARAMETER and is_named):
                    raise changed(failure, message=self._secrets.error(failure.message)) from None
                self._refuses_schemas = True

    def stored(self, request: Request) -> dict[str, Any]:
        stored = super().stored(self._fitted(request))
        return stored | {"messages": self._secrets.data(stored["messages"])}

    def _fitted(self, request: Request) -> Request:
        if not (asked := request.response_format):
            return request
        takes_schemas = parameters.response_format_for(asked, self.model)["type"] == "json_schema"
        if takes_schemas and not self._refuses_schemas:
            return request
        demand = {"role": "system", "content": with_schema("", asked["json_schema"]["schema"]).strip()}
        return changed(
            request, parts=[demand, *request.parts], response_format=None if self._refuses_schemas else asked
        )
