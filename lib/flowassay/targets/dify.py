"""A Dify app as a target, through its service API: a workflow, a chat app or a text generator."""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from flowassay.endings import CRASHED, UNREAD, named_ending
from flowassay.errors import quote
from flowassay.inputs.jsontext import at, parse_json, strings_in
from flowassay.inputs.validation import convert
from flowassay.records import Arm, FilePart, Step
from flowassay.targets.calls.failures import RequestError
from flowassay.targets.difyform import Form, Wiring, refuse_variables
from flowassay.targets.systems import System, input_of
from flowassay.targets.target import Request
from flowassay.targets.web import Reply, check_url, fetch

CHAT, WORKFLOW, COMPLETION = "chat-messages", "workflows/run", "completion-messages"
USER = "flowassay"
# Dify's codes for a request to the route of another type of app.
_WRONG_ROUTE = ("not_chat_app", "not_workflow_app", "not_completion_app")
# Dify's words for a model's reply that a node cannot read.
_UNREADABLE = re.compile(
    r"could not find json block|got invalid (json|return) object|Failed to parse structured output"
)
_NO_CONVERSATIONS = (
    "the study's cases have earlier turns, and a chat app's server cannot be given a conversation or put back to "
    "one of its turns. Run a chatflow's export instead, with workflow:"
)


class App(Wiring, frozen=True, kw_only=True):
    url: str
    api_key_env: str
    version: str | int | float | None = None


def read_app(keys: Any, folder: Path, where: str) -> dict[str, Any]:
    """Check an app's keys."""
    app = convert(keys, App, where)
    check_url(app.url, f"{where}.url")
    refuse_variables(strings_in(app.inputs), f"{where}.inputs")
    return dict(msgspec.to_builtins(app))


class DifyEndpoint(System):
    """Finds out what type of app it is, and which variables it has, with its first requests."""

    takes_files = True

    def __init__(self, arm: Arm) -> None:
        self.app = msgspec.convert(arm.target["dify"], App)
        super().__init__(self.app.url, arm.target["dify"])
        self.address, self.key_variables = (self.app.url, self.app.api_key_env), [self.app.api_key_env]
        self._routes, self._mode = [CHAT, WORKFLOW, COMPLETION], "blocking"
        self._form: dict[str, dict[str, Any]] | None = None
        self._has_conversations = False

    def expect(self, conversations: bool) -> None:
        """A chat app is then known by its refusing the other routes, so that none of its answers is paid for."""
        if conversations:
            self._routes, self._has_conversations = [WORKFLOW, COMPLETION], True

    def has_room_for(self, request: Request) -> bool:
        inputs = self._body(self._routes[0], input_of(request), [])["inputs"]
        return Form(self._form or {}, ()).has_room_for(inputs)

    async def send(self, request: Request, timeout: float, leaving: Callable[[], None]) -> Step:
        leaving()
        if self._form is None:
            self._form = await self._read_form()
        files = [await self._upload(file) for file in request.files]
        while True:
            route, mode, started = self._routes[0], self._mode, time.perf_counter()
            body = self._body(route, input_of(request), files) | {"response_mode": mode, "user": USER}
            reply = await self._fetch("POST", route, json=body)
            code = at(reply.value, "code")
            is_wrong_route = code in _WRONG_ROUTE or reply.status in (404, 405)
            if is_wrong_route and route != COMPLETION and self._routes != [route]:
                self._routes = [each for each in self._routes if each != route]
            elif (
                self._has_conversations
                and route == COMPLETION
                and (is_wrong_route or code == "app_unavailable")
            ):
                raise RequestError("SetupError", _NO_CONVERSATIONS, "permanent")
            elif reply.status == 400 and "blocking mode" in reply.text and mode == "blocking":
                self._mode = "streaming"  # An agent app takes no other.
            else:
                result = _gathered(reply.checked())
                self._routes = [route]
                return self._read(request, route, result, time.perf_counter() - started)

    async def _fetch(self, method: str, route: str, **options: Any) -> Reply:
        key = os.environ[self.app.api_key_env].strip()
        return await fetch(
            method,
            f"{self.app.url.rstrip('/')}/{route}",
            headers={"Authorization": f"Bearer {key}"},
            **options,
        )

    async def _read_form(self) -> dict[str, dict[str, Any]]:
        """Give the app's variables by name, each with its `type`. A server that does not say has none."""
        reply = await self._fetch("GET", "parameters")
        if reply.status not in (404, 405, 501):
            reply.checked()
        fields = [
            (kind, field) for each in at(reply.value, "user_input_form") or () for kind, field in each.items()
        ]
        return {field["variable"]: field | {"type": kind} for kind, field in fields}

    async def _upload(self, file: FilePart) -> dict[str, Any]:
        import aiohttp

        form = aiohttp.FormData({"user": USER}, quote_fields=False)
        form.add_field("file", self.content_of(file.digest), filename=file.name, content_type=file.media_type)
        stored = (await self._fetch("POST", "files/upload", data=form)).checked().value
        kind = "image" if file.media_type.startswith("image/") else "document"
        return {"type": kind, "transfer_method": "local_file", "upload_file_id": at(stored, "id")}

    def _body(self, route: str, text: str, files: list[dict[str, Any]]) -> dict[str, Any]:
        form = Form(self._form or {}, self.app.inputs)
        try:
            name, held = form.text_variable(self.app.input, route == CHAT), form.holding(files)
        except ValueError as problem:
            raise RequestError("SetupError", str(problem), "permanent") from None
        # Dify passes over the inputs that an app does not have.
        names = [name] if name else [] if route == CHAT else ["query", "input"]
        return {
            "inputs": self.app.inputs | dict.fromkeys(names, text) | held,
            **({"query": text} if route == CHAT else {}),
            **({"files": files} if files and not held else {}),
        }

    def _read(self, request: Request, route: str, result: Any, seconds: float) -> Step:
        if route != WORKFLOW:
            if not isinstance(at(result, "answer"), str):
                raise RequestError("BadReply", f"the reply has no answer: {quote(result, 200)}", "transient")
            usage = at(result, "metadata", "usage")
            measures = {
                "input_tokens": "prompt_tokens",
                "output_tokens": "completion_tokens",
                "tokens": "total_tokens",
            }
            measures |= {"cost": "total_price"} if at(usage, "currency") == "USD" else {}
            return self.step_of(
                request, result["answer"], seconds, **{k: at(usage, v) for k, v in measures.items()}
            )
        status, outputs = at(result, "data", "status"), at(result, "data", "outputs") or {}
        if status == "failed":
            raise _failure(str(at(result, "data", "error")))
        if status not in ("succeeded", "partial-succeeded"):
            raise RequestError("BadReply", f"the workflow did not finish: {quote(result, 200)}", "transient")
        try:
            answer = self.app.answer_in(outputs)
        except KeyError:
            message = f"there is no output {quote(self.app.answer)}, but {quote(outputs, 200)}"
            raise RequestError("BadReply", message, "refused") from None
        return self.step_of(request, answer, seconds, tokens=at(result, "data", "total_tokens"))


def _failure(error: str) -> RequestError:
    """A node's error is the app's own failure, unless it speaks of its provider."""
    if _UNREADABLE.search(error):
        return RequestError(UNREAD, f"a node could not read the model's reply: {error}", "content")
    ending = named_ending(error)
    if ending and ending.whose == "outage":
        return RequestError("BadReply", f"a node failed: {error}", "transient")
    return RequestError(ending.name if ending else CRASHED, f"a node failed: {error}", "content")


def _gathered(reply: Reply) -> Any:
    """Give the result of a reply, which for an agent app is a stream of events."""
    if "event-stream" not in reply.headers.get("content-type", ""):
        return reply.value
    answer = ""
    for line in reply.text.split("\n"):
        with suppress(ValueError):
            event = parse_json(line.removeprefix("data:"))
            match at(event, "event"):
                case "message" | "agent_message":
                    answer += event.get("answer", "")
                case "message_replace":
                    answer = event.get("answer", "")
                case "error":
                    raise _failure(f"{event.get('message')} (status {event.get('status')})")
                case "message_end":
                    return event | {"answer": answer}
    raise RequestError("BadReply", "the stream broke off", "transient")
