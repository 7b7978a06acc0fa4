"""Answering the worker during one test: each call that a real node makes goes to the product that stands in for it."""

import base64
from collections.abc import Callable
from functools import cached_property
from typing import Any

from flowassay.errors import quote
from flowassay.platforms.graph import Workflow
from flowassay.platforms.n8n.engine import airtable, database, locators, people, prompts
from flowassay.platforms.n8n.engine.messages import Messages
from flowassay.platforms.n8n.engine.sheets import Sheets
from flowassay.platforms.n8n.nodes import short_type
from flowassay.platforms.reading import as_dict
from flowassay.platforms.testing import web
from flowassay.platforms.testing.models import Model
from flowassay.platforms.testing.services import Services
from flowassay.platforms.testing.values import NodeFailure, Outage, Unserved, WorkflowFault, as_text
from flowassay.platforms.testing.worker import Message

# These send what the workflow spells out. Any other node expects its own product's replies.
PLAIN_HTTP = (".httpRequest", ".httpRequestTool", ".toolHttpRequest", ".code", ".toolCode", ".graphql")


class StandIns:
    """`ran` has the nodes that have started, and `struck` those at which the test made a service fail."""

    def __init__(self, workflow: Workflow, services: Services) -> None:
        self.workflow, self.services = workflow, services
        self.ran: list[str] = []
        self.struck: set[str] = set()
        # An export has the name that each id had in the editor. A generated one could make those up.
        shown = (
            ()
            if services.complete
            else (pair for node in workflow.nodes.values() for pair in locators.picked(node.params))
        )
        declared = (pair for ids in services.targets("ids").values() for pair in as_dict(ids).items())
        self.names = {str(key): str(name) for key, name in (*shown, *declared)}
        self.model, self.messages = Model(services), Messages(workflow, services, self.names)

    @property
    def node(self) -> str:
        return self.ran[-1] if self.ran else ""

    def answer(self, call: Message) -> Any:
        """Give the reply to a call: its result, an `error` for the node to meet, or the `end` of the test."""
        named = call.get("node", "")
        if call["call"] == "model":
            # An agent asks its model just after its memory or a tool has run, and neither is the caller.
            call["node"] = next((name for name in reversed(self.ran) if self._is_step(name)), call["node"])
        self.services.caller = (call.get("node", ""), named)
        try:
            return getattr(self, f"_on_{call['call']}")(call) or {}
        except NodeFailure as failure:
            if isinstance(failure, Outage):
                self.struck.add(call["node"])
            if call["call"] == "http":
                # n8n takes an item that has only the first two keys for an error of its own.
                body = {"error": {"message": str(failure)}, "message": str(failure), "status": failure.status}
                return _response(body, failure.status)
            return {"error": str(failure)}
        except WorkflowFault as fault:
            return {"end": {"stop": {"node": call["node"], "reason": str(fault)}}}
        except Unserved as lack:
            return {"end": {"unserved": {"node": call["node"], "reason": str(lack)}}}
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            reason = f"the stand-in cannot make sense of its call ({type(error).__name__}: {error})"
            return {"end": {"unserved": {"node": call.get("node", ""), "reason": reason}}}

    def _is_step(self, name: str) -> bool:
        return not any(port.startswith("ai_") for port in self.workflow.wired_ports(name))

    def _on_started(self, call: Message) -> None:
        self.ran.append(call["node"])

    def _on_request(self, call: Message) -> people.Visit:
        kind = self.workflow.nodes[call["node"]].type
        return people.request(kind, call["parameters"], call.get("fields"), self.services.test)

    def _on_resume(self, call: Message) -> people.Visit:
        test, asked = self.services.test, self.messages.asked.pop(call["node"], None)
        if self.workflow.nodes[call["node"]].type == "n8n-nodes-base.form":
            return people.form(call.get("fields"), test.input)
        if asked is None:
            raise Unserved("it waits for a call or a reply that a test cannot give")
        approves = not self.services.listed(test.rejects, "approval", asked.target, asked.text)
        return people.decision(call["parameters"], call.get("fields"), approves, test.comment) or {
            "silent": True
        }

    def _on_mail(self, call: Message) -> dict[str, Any]:
        return self.messages.mail(call["node"], base64.b64decode(call["raw"]))

    def _on_model(self, call: Message) -> dict[str, Any]:
        return prompts.chat(
            self.model, call["messages"], call["tools"], short_type(self.workflow.nodes[call["node"]])
        )

    def _on_sql(self, call: Message) -> None:
        database.reach(self.services, call["text"])

    def _on_tables(self, call: Message) -> None:
        database.store(self.services, call["node"], call["contents"], call["loaded"])

    def _on_missing(self, call: Message) -> None:
        """Postgres lacks a table, a column or a key. That is the workflow's fault only if the fixtures declare them."""
        tables = self.services.targets("database")
        is_declared = tables and all(self.services.declared("database", table) for table in tables)
        if not self.services.complete and (
            call["reason"].startswith(("relation", "schema")) or not is_declared
        ):
            raise Unserved(f"the database's fixtures lack what it needs: {call['reason']}")

    def _on_http(self, call: Message) -> dict[str, Any]:
        content = base64.b64decode(call["body"])
        request = web.Request(call["node"], call["method"], call["url"], call["headers"], content)
        if web.fixture_for(self.services, request)[0]:
            return _response(web.serve(self.services, request))
        if product := self._product(request):
            return _response(product(request))
        if not self.workflow.nodes[request.node].type.endswith(PLAIN_HTTP):
            raise Unserved(f"no `http` fixture answers its {request.method} {quote(request.url, 200)}")
        return _response(web.serve(self.services, request))

    def _product(self, request: web.Request) -> Callable[[web.Request], Any] | None:
        place = f"{request.parts.hostname}{request.parts.path}"
        products: dict[tuple[str, ...], Callable[[web.Request], Any]] = {
            ("slack.com/api/",): self.messages.slack,
            ("www.googleapis.com/gmail/", "gmail.googleapis.com/"): self.messages.gmail,
            ("jirasoftware",): self.messages.jira,
            ("sheets.googleapis.com/",): self._serve_sheets,
            ("api.airtable.com/",): lambda request: airtable.serve(self.services, request, self.names),
            ("api.openai.com/",): lambda request: prompts.openai(self.model, request),
            ("discordwebhookapi.example",): lambda request: web.serve(self.services, request),
            ("oauth2.googleapis.com/token",): lambda request: {"access_token": "test", "expires_in": 3600},
        }
        return next((serve for starts, serve in products.items() if place.startswith(starts)), None)

    @cached_property
    def _sheets(self) -> Sheets:
        return Sheets(self.services, self.names)

    def _serve_sheets(self, request: web.Request) -> Any:
        # The node looks for its tab in the list of them, and would fail where only a fixture is missing.
        tab = as_dict(self.workflow.nodes[request.node].params.get("sheetName"))
        value = locators.table_name(tab) if tab.get("mode") == "url" else as_text(tab.get("value"))
        name = value if tab.get("mode") == "name" else self.names.get(value, value)
        is_fixed = name and not value.startswith("=") and not (name in ("0", "gid=0") and self._sheets.tabs)
        if is_fixed and not self.services.complete and name not in self._sheets.headers:
            raise self.services.lacks(f"sheet {quote(name)}")
        return self._sheets.serve(request)


def _response(body: Any, status: int = 200) -> dict[str, Any]:
    kind, text = web.encoded(body)
    return {"status": status, "headers": {"content-type": kind}, "body": text}
