"""What the user's own systems share as targets: a function, an HTTP service and a Dify app."""

import json
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from flowassay.endings import named_ending
from flowassay.errors import quote
from flowassay.inputs.jsontext import well_formed
from flowassay.records import Messages, Step
from flowassay.storage.blobs import Blobs
from flowassay.targets.calls.failures import RequestError
from flowassay.targets.calls.redaction import Redactor
from flowassay.targets.own_agent import reported_steps
from flowassay.targets.target import Ask, Endpoint, Request
from flowassay.targets.toolcalls import as_json

MEASURES = ("tokens", "input_tokens", "output_tokens", "cost")
_ABOUT_AN_ERROR = ("error", "message", "code", "status", "detail", "details", "id", "request_id")
_REPORT = ("status", "values", "calls")


class System(Endpoint):
    """A system that is given a case's input and gives an answer. Any tools that it uses are its own."""

    runs_tools = True

    @property
    def reads_prompt(self) -> bool:
        return False

    def connect(self, redactor: Redactor, blobs: Blobs | None) -> str | None:
        self.redactor, self._blobs = redactor, blobs
        return None

    async def respond(self, request: Request, ask: Ask) -> list[Step]:
        step = await ask(self, request)
        if step.error or not request.tools:
            return [step]
        return reported_steps(replace(step, extras={}), {"answer": step.reply, **step.extras}, [])

    def content_of(self, digest: str) -> bytes:
        """Give the bytes of one of the request's files."""
        assert self._blobs
        return self._blobs.get(digest)

    def step_of(self, request: Request, given: Any, seconds: float, **measures: Any) -> Step:
        """Record what the system gave: its answer, or an object with `answer` beside its measures or its report."""
        given, report = given if isinstance(given, str) else as_json(given), {}
        if (error := error_in(given)) and (ending := named_ending(error)) and ending.whose == "outage":
            raise RequestError("BadReply", f"the reply is an error: {quote(error, 200)}", "transient")
        beside = given.keys() - {"answer"} if isinstance(given, dict) and "answer" in given else None
        if beside is not None and (beside or request.tools) and beside <= {*MEASURES, *_REPORT}:
            measures = {name: given.get(name) for name in MEASURES} | measures
            report, given = {name: given[name] for name in _REPORT if name in given}, given["answer"]
        known = {name: _amount(measures.get(name)) for name in MEASURES}
        if (
            known["tokens"] is None
            and known["input_tokens"] is not None
            and known["output_tokens"] is not None
        ):
            known["tokens"] = known["input_tokens"] + known["output_tokens"]
        reply = given if given is None or isinstance(given, str) else json.dumps(given, ensure_ascii=False)
        step = Step(request.role, seconds=round(seconds, 4), extras=report, **known)
        return replace(step, reply=self.redactor.answer(reply and well_formed(reply)))


def error_in(reply: Any) -> str:
    """Give the error that a reply holds in place of an answer, as some systems report one with a status of 200."""
    reply = reply[0] if isinstance(reply, list) and len(reply) == 1 else reply
    if not isinstance(reply, dict) or any(each for key, each in reply.items() if key not in _ABOUT_AN_ERROR):
        return ""
    return str(reply.get("error") or "")


def _amount(value: Any) -> Any:
    """Read a count or a price. Dify gives its prices as text."""
    try:
        amount = float(value)
    except (TypeError, ValueError):
        return None
    return amount if 0 <= amount < float("inf") and not isinstance(value, bool) else None


def chat_of(request: Request) -> list[dict[str, Any]]:
    """Give the conversation as plain messages, without the study's prompt or the files."""
    messages = request.messages[request.messages[0]["role"] == "system" :]
    return [each | {"content": _text(each.get("content"))} for each in messages]


def history_of(request: Request) -> Messages:
    """Give the messages between the study's prompt and the input."""
    earlier = takewhile(lambda part: isinstance(part, dict), request.parts[1:])
    return [each for each in earlier if isinstance(each, dict)]


def prompt_of(request: Request) -> str:
    """Give the system prompt that a model would have been sent."""
    first = request.messages[0]
    return _text(first["content"]) if first["role"] == "system" else ""


def input_of(request: Request) -> str:
    """Give the input's text. A longer conversation, such as a repair's, is written out turn by turn."""
    chat = chat_of(request)
    if len(chat) == 1:
        return str(chat[0]["content"])
    return "\n\n".join(f"{each['role'].capitalize()}: {each['content']}" for each in chat)


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n\n".join(part["text"] for part in content if isinstance(part, dict) and "text" in part)
    return str(content or "")
