"""The stand-in for any web service: it answers from the `http` fixtures, and records what is sent to it."""

import json
from dataclasses import dataclass, field
from email import message_from_bytes, policy
from functools import cached_property
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlsplit

from flowassay.inputs.jsontext import parse_json
from flowassay.platforms.reading import as_dict
from flowassay.platforms.testing.services import Effect, Services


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
    def body(self) -> Any:
        """Give the content as a server would read it: JSON, a form's fields, or text."""
        kind, text = self.headers.get("content-type", ""), self.content.decode(errors="replace")
        if kind.startswith("multipart/form-data"):
            form = message_from_bytes(f"content-type: {kind}\n\n".encode() + self.content, policy=policy.HTTP)
            return {
                part.get_param("name", header="content-disposition"): content.decode(errors="replace")
                for part in form.walk()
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
    """Give the reply's body. A request that writes is an effect, and needs no fixture."""
    services.reach("http", request.url, {"url": request.url, "body": request.body})
    known, reply = fixture_for(services, request)
    if request.method in ("GET", "HEAD", "OPTIONS"):
        if not known:
            raise services.lacks(f"URL {request.url[:200]}")
        return reply
    text = "" if isinstance(request.body, dict) else request.content.decode(errors="replace")
    values = as_dict(request.body) | {"method": request.method}
    if isinstance(request.body, list) or "method" in as_dict(request.body):
        values["body"] = request.body
    services.sent.append(Effect("http", request.url, values, request.node, text))
    return reply if known else {}


def encoded(body: Any) -> tuple[str, str]:
    """Give a reply's content type and text."""
    if not isinstance(body, str):
        return "application/json; charset=utf-8", json.dumps(body, ensure_ascii=False, default=str)
    start = body.lstrip()
    kind = "xml" if start.startswith("<?xml") else "html" if start.startswith("<") else "plain"
    return f"text/{kind}; charset=utf-8", body
