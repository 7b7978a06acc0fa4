"""The stand-in for any web service: it answers from the `http` fixtures, and records what is sent to it."""

import json
from dataclasses import dataclass, field
from email import message_from_bytes, policy
from email.message import Message
from functools import cached_property
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlsplit

from flowassay.inputs.jsontext import parse_json
from flowassay.platforms.reading import as_dict
from flowassay.platforms.testing.masks import same_target
from flowassay.platforms.testing.services import Effect, Services
from flowassay.platforms.testing.values import as_text


@dataclass(frozen=True)
class Request:
    """A request as it goes over the wire, and the node that made it. Header names are in lower case."""

    node: str
    method: str
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    content: bytes = b""

    @cached_property
    def parts(self) -> SplitResult:
        return urlsplit(self.url)

    @cached_property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.parts.query, keep_blank_values=True))

    @cached_property
    def form(self) -> list[Message] | None:
        """Give the fields and files of a multipart form, if the content is one."""
        kind = self.headers.get("content-type", "")
        if not kind.startswith("multipart/form-data"):
            return None
        whole = message_from_bytes(f"content-type: {kind}\n\n".encode() + self.content, policy=policy.HTTP)
        return list(whole.walk())

    @cached_property
    def body(self) -> Any:
        """Give the content as a server would read it: JSON, a form's fields, or text."""
        kind, text = self.headers.get("content-type", ""), self.content.decode(errors="replace")
        if self.form is not None:
            return {
                part.get_param("name", header="content-disposition"): content.decode(errors="replace")
                for part in self.form
                if isinstance(content := part.get_payload(decode=True), bytes)
            }
        try:
            return parse_json(text)
        except ValueError:
            return dict(parse_qsl(text, keep_blank_values=True)) if "urlencoded" in kind else text


def fixture_for(services: Services, request: Request) -> tuple[bool, Any]:
    """Find the reply at a URL. Where fixtures may be incomplete, one without a query answers any query."""
    known, reply = services.holding("http", request.url)
    return (
        (known, reply)
        if known or services.complete
        else services.holding("http", request.url.partition("?")[0])
    )


def serve(services: Services, request: Request) -> Any:
    """Give the reply's body. A request that writes is an effect, and needs no fixture.

    One that reads is an effect only in a test that expects a read of its URL, whatever the query.
    """
    effect = _effect_of(request)
    services.requests.append(effect)
    services.reach("http", request.url, {"url": request.url, "body": request.body})
    known, reply = fixture_for(services, request)
    if effect.only_reads and not known:
        raise services.lacks(f"URL {request.url[:200]}")
    if not effect.only_reads or any(
        (each.service, each.values.get("method")) == ("http", request.method)
        and same_target(each.target.partition("?")[0], request.url.partition("?")[0])
        for each in services.test.expect
    ):
        services.sent.append(effect)
    return reply if known else {}


def _effect_of(request: Request) -> Effect:
    text = "" if isinstance(request.body, dict) else request.content.decode(errors="replace")
    values = as_dict(request.body) | {"method": request.method}
    if isinstance(request.body, list) or "method" in as_dict(request.body):
        values["body"] = request.body
    files = tuple(name for part in request.form or () if (name := part.get_filename()))
    headers = {name: as_text(value) for name, value in request.headers.items()}
    return Effect("http", request.url, values, request.node, text, headers=headers, attachments=files)


def encoded(body: Any) -> tuple[str, str]:
    """Give a reply's content type and text."""
    if not isinstance(body, str):
        return "application/json; charset=utf-8", json.dumps(body, ensure_ascii=False, default=str)
    start = body.lstrip()
    kind = "xml" if start.startswith("<?xml") else "html" if start.startswith("<") else "plain"
    return f"text/{kind}; charset=utf-8", body
