"""The services that take a message: mail by Gmail or SMTP, chat by Slack, and tickets by Jira."""

import base64
import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from email import message_from_bytes, policy
from email.utils import getaddresses
from typing import Any

from flowassay.inputs.jsontext import at
from flowassay.platforms.graph import Workflow
from flowassay.platforms.reading import as_dict, as_list
from flowassay.platforms.testing.services import Effect, Services
from flowassay.platforms.testing.values import NodeFailure, Unserved, address, as_text
from flowassay.platforms.testing.web import Request

# Jira's default scheme, from Highest to Lowest.
PRIORITIES = {"1": "urgent", "2": "high", "3": "normal", "4": "low", "5": "lowest"}
_N8N_SIGNATURE = re.compile(
    r"_Automated with this <.*?>_|(This (email|message) was sent automatically|Automated) with\s+(_<.*?>_|n8n)"
    r"(\s+https://n8n\.io\S*)?"
)
_MARKUP = re.compile(r"(?is)<(head|style)\b.*?</\1>|</?[a-z!][^<>]*>")


@dataclass
class Messages:
    """`names` says what each id stands for. A node that sends and then waits is asking for approval."""

    workflow: Workflow
    services: Services
    names: dict[str, str]
    asked: dict[str, Effect] = field(default_factory=dict)

    def mail(self, node: str, raw: bytes) -> dict[str, Any]:
        message = message_from_bytes(raw, policy=policy.default)
        recipients: dict[str, str] = {}
        for heading in ("to", "cc", "bcc"):
            for _, each in getaddresses(list(map(str, message.get_all(heading, [])))):
                recipients.setdefault(each, heading)
        recipients.pop("", None)
        if not recipients or not all("@" in each for each in recipients):
            raise NodeFailure("Invalid To header")
        part: Any = message.get_body(("html", "plain"))
        body = part.get_content() if part else ""
        if part and part.get_content_subtype() == "html":
            links = [link for link in re.findall(r'href="(http[^"]+)"', body) if "n8n" not in link]
            body = html.unescape("\n".join([_MARKUP.sub(" ", body), *links]))
        subject = str(message.get("subject", ""))
        if self._asks(node):
            subject = html.unescape(subject)
        headers = {name: str(message[name]) for name in ("from", "reply-to") if message[name]}
        files = tuple(name for each in message.walk() if (name := each.get_filename()))
        mail = Effect(
            "email", "", {"subject": subject}, node, f"{subject}\n{body}", headers=headers, attachments=files
        )
        self._send([replace(mail, target=each, recipient=heading) for each, heading in recipients.items()])
        return {
            "accepted": list(recipients),
            "rejected": [],
            "messageId": f"<{self._count}@n8n.example>",
        }

    def gmail(self, request: Request) -> Any:
        if request.parts.path.endswith("/profile"):
            return {"emailAddress": "workflow@n8n.example"}
        if not request.parts.path.endswith("/messages/send"):
            raise Unserved(
                f"the stand-in for Gmail only sends, and has no {request.method} {request.parts.path}"
            )
        self.mail(request.node, base64.urlsafe_b64decode(f"{at(request.body, 'raw')}=="))
        number = f"{self._count:016x}"
        return {"id": number, "threadId": number, "labelIds": ["SENT"]}

    def slack(self, request: Request) -> Any:
        method, given = request.parts.path.removeprefix("/api/"), request.query | as_dict(request.body)
        if method == "users.lookupByEmail":
            user = f"U{len(self.names):010}"
            self.names[user] = as_text(given.get("email"))
            return {
                "ok": True,
                "user": {"id": user, "name": self.names[user], "profile": {"email": self.names[user]}},
            }
        if method not in ("chat.postMessage", "chat.postEphemeral"):
            raise Unserved(f"the stand-in for Slack only posts, and has no {method}")
        channel, text = as_text(given.get("channel")), "\n".join(_texts_in(given))
        if not address(channel) or not text.strip():
            return {"ok": False, "error": "no_text" if address(channel) else "channel_not_found"}
        text = _N8N_SIGNATURE.sub("", text).strip()
        text = html.unescape(text) if self._asks(request.node) else text
        self._send([Effect("message", self._named(channel), {}, request.node, text)])
        stamp = f"1800000000.{self._count:06}"
        return {
            "ok": True,
            "channel": channel,
            "ts": stamp,
            "message": {"type": "message", "text": text, "ts": stamp},
        }

    def jira(self, request: Request) -> Any:
        path = re.sub(r".*/rest/api/\d+", "", request.parts.path)
        if path == "/issuetype":
            return [{"id": "10001", "name": "Task", "subtask": False}]
        if (request.method, path) != ("POST", "/issue"):
            raise Unserved(f"the stand-in for Jira only creates issues, and has no {request.method} {path}")
        fields = as_dict(at(request.body, "fields"))
        project, summary = (
            as_text(at(fields, "project", "id") or at(fields, "project", "key")),
            fields.get("summary"),
        )
        if not (isinstance(summary, str) and summary.strip() and len(summary) <= 255 and "\n" not in summary):
            raise NodeFailure("The summary must be one line of 1 to 255 characters")
        priority = as_text(at(fields, "priority", "id") or "3")
        queue, text = self._named(project), f"{summary}\n{as_text(fields.get('description'))}"
        values = {"priority": PRIORITIES.get(priority, priority)}
        self._send([Effect("ticket", queue, values, request.node, text)])
        number = 1000 + self._count
        key = at(self.services.holding("ticket", queue)[1], "id") or f"TICKET-{number}"
        return {"id": str(number), "key": key, "self": f"https://jira.example/rest/api/2/issue/{number}"}

    @property
    def _count(self) -> int:
        """Ids follow from this, so it must not depend on which reads the test expects."""
        return sum(not each.only_reads for each in self.services.sent)

    def _named(self, identifier: str) -> str:
        """Give the name behind an id, unless the test itself goes by the id."""
        test = self.services.test
        used = {
            address(each.target) for entries in (test.expect, test.fail, test.rejects) for each in entries
        }
        if address(identifier) in used and not self.services.complete:
            return identifier
        return self.names.get(identifier.lstrip("@"), identifier)

    def _asks(self, node: str) -> bool:
        return self.workflow.nodes[node].params.get("operation") == "sendAndWait"

    def _send(self, copies: list[Effect]) -> None:
        """Deliver one message, of which each target has a copy."""
        first = copies[0]
        service = "approval" if self._asks(first.node) else first.service
        text = _N8N_SIGNATURE.sub("", first.text).strip()
        for each in copies:
            self.services.reach(service, each.target, text)
        self.services.sent += [replace(each, service=service, text=text) for each in copies]
        if self._asks(first.node):
            self.asked[first.node] = self.services.sent[-len(copies)]


def _texts_in(value: Any) -> Iterator[str]:
    """Give what a reader sees of a Slack message, with its blocks and attachments."""
    for each in as_list(value):
        yield from _texts_in(each)
    for key, each in as_dict(value).items():
        if key in ("text", "title", "pretext", "value") and not isinstance(each, dict | list):
            yield as_text(each)
        else:
            yield from _texts_in(each)
