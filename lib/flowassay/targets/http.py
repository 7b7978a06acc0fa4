"""An HTTP service, such as an n8n webhook, as a target."""

import base64
import json
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote as percent_encoded

import msgspec

from flowassay.endings import named_ending
from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs.drafts import step_into
from flowassay.inputs.jsontext import strings_in
from flowassay.inputs.validation import Strict, convert
from flowassay.records import VARIABLE, Arm, FilePart, Step, variables_in
from flowassay.targets.calls.failures import Cause, RequestError
from flowassay.targets.systems import System, chat_of, error_in, input_of, prompt_of
from flowassay.targets.target import Request
from flowassay.targets.web import check_url, fetch

_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_SLOT = re.compile(f"{_PLACEHOLDER.pattern}|{VARIABLE.pattern}")
REPLIES_TO_FIND_A_PATH = 4
_NAMES = ("input", "messages", "prompt", "file", "files")


class Service(Strict, frozen=True, kw_only=True):
    """`answer`, `tokens` and `cost` are paths in the reply. `version` is only there to be changed."""

    url: str
    method: Literal["GET", "POST", "PUT", "get", "post", "put"] | None = None
    headers: dict[str, str] = {}
    body: dict[str, Any] | list[Any] | str | None = None
    answer: str = ""
    tokens: str = ""
    cost: str = ""
    version: str | int | float | None = None

    @property
    def placeholders(self) -> set[str]:
        return {name for text in strings_in([self.url, self.body]) for name in _PLACEHOLDER.findall(text)}

    @property
    def content_type(self) -> str:
        return next((text for name, text in self.headers.items() if name.casefold() == "content-type"), "")


def read_service(keys: Any, folder: Path, where: str) -> dict[str, Any]:
    """Check a service's keys. With no body, and no input in its URL, it is sent {"input": ...}."""
    service = convert({"url": keys} if isinstance(keys, str) else keys, Service, where)
    check_url(service.url, f"{where}.url")
    if service.body is None and not service.placeholders:
        service = msgspec.structs.replace(service, body={"input": "{{input}}"})
    for name in service.placeholders:
        refuse_unknown(name, _NAMES, f"{where}: there is no placeholder {quote(name)}.")
    if not service.placeholders - {"prompt"}:
        raise InputError(
            f'{where}: nothing of a case is sent. Write "{{{{input}}}}", in quotes, in the body or the URL.'
        )
    if any(map(_PLACEHOLDER.search, service.headers.values())):
        raise InputError(f"{where}.headers: a case's text can stand only in the body or the URL.")
    is_text = isinstance(service.body, str)
    if is_text and (
        re.match(r'\s*(\[|<|\{\s*")', str(service.body)) or re.search("json|form|xml", service.content_type)
    ):
        raise InputError(
            f"{where}.body: write it as keys and values, so that an input cannot break its structure."
        )
    return dict(msgspec.to_builtins(service))


class ServiceEndpoint(System):
    """Sends a case in the body or the URL, and takes the answer from the reply."""

    def __init__(self, arm: Arm) -> None:
        self.service = msgspec.convert(arm.target["http"], Service)
        super().__init__(self.service.url.partition("?")[0], arm.target["http"])
        self.key_variables = variables_in(arm.target)
        self._replies = 0
        self._found: set[str] = set()

    @property
    def reads_prompt(self) -> bool:
        return "prompt" in self.service.placeholders

    def objection_to(self, file: FilePart) -> str | None:
        return (
            None if self.service.placeholders & {"file", "files"} else "its body has no {{file}} or {{files}}"
        )

    async def send(self, request: Request, timeout: float, leaving: Callable[[], None]) -> Step:
        service, values = self.service, self._values(request)
        url = _filled(service.url, values, _in_a_url)
        body = _filled(service.body, values)
        is_json = not isinstance(body, str) and "urlencoded" not in service.content_type
        options = {} if body is None else {"json" if is_json else "data": body}
        method = (service.method or ("GET" if body is None else "POST")).upper()
        leaving()
        started = time.perf_counter()
        reply = (await fetch(method, url, headers=_filled(service.headers, {}), **options)).checked()
        seconds = time.perf_counter() - started
        if (
            not service.answer
            and "html" in reply.headers.get("content-type", "")
            and re.match(r"\s*<(!|html)", reply.text, re.I)
        ):
            raise RequestError("BadReply", "the reply is a web page, such as one for signing in", "transient")
        given = _at(reply.value, service.answer) if service.answer else reply.value
        error = _at(reply.value, "error") if service.answer and not given else error_in(given)
        if error and service.answer != "$" and given not in (0, False):
            cause: Cause = "transient" if named_ending(str(error)) else "refused"
            raise RequestError("BadReply", f"the reply is an error: {quote(error, 200)}", cause)
        if service.answer and given is None:
            text = f"the reply has no {service.answer}, but {quote(reply.value, 200)}. Check answer"
            raise RequestError("BadReply", text, "refused")
        measures = self._measures(reply.value)
        # A text that happens to be JSON, such as 007.50, stays as it was written.
        is_plain = not service.answer and not isinstance(given, dict | list | str)
        return self.step_of(request, reply.text if is_plain else given, seconds, **measures)

    def _measures(self, reply: Any) -> dict[str, Any]:
        """Read what the call took. A path that the first replies all lack is mistyped, and would blind the cap."""
        paths = {name: path for name in ("tokens", "cost") if (path := getattr(self.service, name))}
        measures = {name: _at(reply, path) for name, path in paths.items()}
        self._replies += 1
        self._found |= {name for name, each in measures.items() if each is not None}
        for name in paths.keys() - self._found if self._replies > REPLIES_TO_FIND_A_PATH else ():
            raise RequestError("SetupError", f"no reply has had {paths[name]}. Check {name}", "permanent")
        return measures

    def _values(self, request: Request) -> dict[str, Any]:
        files = [
            {
                "name": file.name,
                "media_type": file.media_type,
                "data": base64.b64encode(self.content_of(file.digest)).decode(),
            }
            for file in request.files
        ]
        if len(files) > 1 and "files" not in self.service.placeholders:
            raise RequestError(
                "SetupError", "the case has several files, and {{file}} holds one. Use {{files}}", "permanent"
            )
        return {
            "input": input_of(request),
            "messages": chat_of(request),
            "prompt": prompt_of(request),
            "files": files,
            "file": files[0]["data"] if files else "",
        }


def _in_a_url(text: str) -> str:
    return percent_encoded(text, safe="")


def _filled(template: Any, values: dict[str, Any], escaped: Callable[[str], str] = str) -> Any:
    """Fill a template's texts in one pass, so that nothing in a case's text is itself filled in."""
    if isinstance(template, dict):
        return {key: _filled(each, values) for key, each in template.items()}
    if isinstance(template, list):
        return [_filled(each, values) for each in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return values[whole[1]]

    def value_for(slot: re.Match[str]) -> str:
        if slot[2]:
            return os.environ[slot[2]].strip()
        value = values[slot[1]]
        return escaped(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))

    return _SLOT.sub(value_for, template)


def _at(reply: Any, path: str) -> Any:
    """Follow a path such as choices[0].text. A list of one, as n8n answers with, stands for its item."""
    for step in re.findall(r"[^.\[\]]+", path.removeprefix("$")):
        if isinstance(reply, list) and len(reply) == 1 and not step.isdecimal():
            reply = reply[0]
        reply = step_into(reply, step)
    return reply
