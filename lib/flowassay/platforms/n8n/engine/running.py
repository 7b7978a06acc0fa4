"""Running one export on one test: the job that the worker gets, and the trace that is made of its reply."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.platforms.graph import Node, Workflow
from flowassay.platforms.n8n.engine import database, drafts, installing, locators, replies, triggers
from flowassay.platforms.n8n.engine.standins import PLAIN_HTTP, StandIns
from flowassay.platforms.reading import as_dict, as_list
from flowassay.platforms.schedules import time_zones
from flowassay.platforms.testing.engine import Engine, Stop, Trace
from flowassay.platforms.testing.fixtures import STORES, Data
from flowassay.platforms.testing.services import Effect, Services
from flowassay.platforms.testing.worker import Crashed, Hung, Message

MAX_STEPS = 2_000
_LOADING_SECONDS = 300
_OFFERED_OFFLINE = re.compile(r"(n8n-nodes-base|@n8n/n8n-nodes-langchain)\.(?!mcp|.*[vV]ectorStore)")
# Whether these fail depends on how the team's server is set up.
_SERVER_SETTING = re.compile(r"access to env vars denied|Module '.*' is disallowed")
# These are the worker's lacks: a package, or a part of n8n's server that it does not have.
_NOT_INSTALLED = re.compile(r"Cannot find (module|package)|is not exported|additionalData|credentialsHelper")
# A node that has sent nothing yet says these of a made-up credential, whose values are such as <api-key>.
_UNFIT_CREDENTIAL = re.compile(
    r"(?i)credential|<[a-z-]+>|(api|private|secret|access) ?(key|token)|connection string|invalid scheme|\bPEM\b"
)


class N8nEngine(Engine):
    """n8n's own engine and nodes. As on a server, an error that nothing handles ends the whole run."""

    name = "n8n"
    is_installed_apart = True
    services = (
        *STORES,
        "http",
        "llm",
        "approval",
        "message",
        "email",
        "ticket",
        "ids",
        "nodes",
        "env",
        "vars",
    )
    seconds = 30.0

    def __init__(self, workflow: Workflow) -> None:
        super().__init__(workflow)
        self.export = workflow.settings["export"]
        listed = {
            each.get("name"): each for each in map(as_dict, reversed(as_list(self.export.get("nodes"))))
        }
        self.nodes = [
            _runnable(listed[name], node) for name, node in workflow.nodes.items() if name in listed
        ]
        # An agent could not even be offered these. They are replaced, and matter only if it calls them.
        self.tools_from_afar = {
            name
            for name, node in workflow.nodes.items()
            if workflow.wired_ports(name) == {"ai_tool"} and not _OFFERED_OFFLINE.match(node.type)
        }

    @classmethod
    def notice(cls) -> str:
        return installing.notice()

    @classmethod
    def install(cls, progress: Callable[[str], None], python: Path | None = None) -> None:
        if python:
            raise InputError("The n8n engine runs on Node, and takes no --python.")
        installing.install(progress)

    @classmethod
    def require(cls) -> None:
        installing.worker().request({"request": "prepare", "nodes": []}, print, _LOADING_SECONDS)

    def asking_nodes(self) -> list[str]:
        """A plain request may go to OpenAI."""
        return [
            name
            for name, node in self.workflow.nodes.items()
            if "langchain" in node.type or node.type.endswith((".openAi", *PLAIN_HTTP))
        ]

    def reply_behind(self, node: str, items: list[Any]) -> Any:
        return drafts.reply_behind(self.workflow.nodes[node], items)

    def empty_tables(self) -> Data:
        return drafts.empty_tables(self.workflow)

    def skeleton(self, trace: Trace) -> Data:
        return drafts.skeleton(self.workflow, trace)

    def run(self, services: Services) -> Trace:
        trigger, zone = triggers.chosen(self.workflow, services.test), triggers.zone_of(self.workflow)
        if trigger is None:
            return Trace(stops=[Stop("", "it has no trigger")])
        if zone not in time_zones():
            return Trace(stops=[Stop("", f"there is no time zone {quote(zone)}")])
        standins, worker = StandIns(self.workflow, services), installing.worker()
        job = self._job(trigger, zone, services)
        with worker.lock:
            try:
                worker.request({"request": "prepare", "nodes": self.nodes}, print, _LOADING_SECONDS)
            except (Hung, Crashed) as problem:
                return Trace(unserved=Stop("", f"the engine could not load its nodes: {problem}"))
            try:
                result = worker.request(job, standins.answer, self.seconds)
            except Hung:
                result = {"stop": {"node": standins.node, "reason": f"it does not end in {self.seconds:g} s"}}
            except Crashed as problem:
                result = {"unserved": {"node": standins.node, "reason": f"the engine crashed: {problem}"}}
            if result.get("cut"):
                worker.stop()  # What the run left pending must not reach the next test.
        return self._trace(result, standins)

    def _job(self, trigger: Node, zone: str, services: Services) -> Message:
        pinned = services.targets("nodes")
        for name in pinned:
            refuse_unknown(
                name, self.workflow.nodes, f"The fixtures give the items of {quote(name)}, which is no node."
            )
            if not all(isinstance(each, dict) for each in _items(pinned[name])):
                raise InputError(
                    f"The fixture for the node {quote(name)} must be an object, or a list of them."
                )
        start = "items" if trigger.id in pinned else triggers.kind_of(trigger)
        nodes = [self._with_fixture(raw, pinned) for raw in self.nodes]
        watched = []
        if not services.complete:
            nodes = [raw | {"parameters": locators.with_findable_tab(raw["parameters"])} for raw in nodes]
            watched = [
                raw | {"parameters": self.workflow.nodes[raw["name"]].params}
                for raw in self.nodes
                if raw["name"] in (trigger.id, *pinned)
            ]
        workflow = {
            "name": self.export.get("name", "Test"),
            "nodes": nodes,
            "connections": self.export.get("connections", {}),
            "settings": as_dict(self.export.get("settings")) | {"timezone": zone},
        }
        return {
            "request": "run",
            "workflow": workflow,
            "trigger": trigger.id,
            "start": start,
            "items": _items(pinned.get(trigger.id, services.test.input)),
            "pinned": {name: [{"json": each} for each in _items(items)] for name, items in pinned.items()},
            "watched": watched,
            "now": triggers.start_time(trigger, zone, services.test).timestamp() * 1000,
            "steps": MAX_STEPS,
            "tables": database.as_sql(services),
            "variables": services.targets("vars"),
            "environment": {name: str(value) for name, value in services.targets("env").items()} or None,
        }

    def _with_fixture(self, raw: dict[str, Any], pinned: dict[str, Any]) -> dict[str, Any]:
        """n8n pins no sub-node. So an agent's tool that has a fixture becomes a Code tool that returns it."""
        name = raw["name"]
        kinds = [port for port in self.workflow.wired_ports(name) if port.startswith("ai_")]
        if not (kinds and name in pinned) and name not in self.tools_from_afar:
            return raw
        if kinds != ["ai_tool"]:
            raise InputError(
                f"Of sub-nodes, only tools take a fixture, and {quote(name)} is none. Use its parent."
            )
        given = raw["parameters"]
        called = given.get("toolName") or (given.get("name") if "langchain" in raw["type"] else "") or name
        parameters = {
            "name": re.sub(r"(?a)\W+", "_", str(called)),
            "description": name,
            "jsCode": f"return {json.dumps(json.dumps(pinned.get(name), ensure_ascii=False))}",
            "specifyInputSchema": True,
            "schemaType": "manual",
            "inputSchema": '{"type": "object", "properties": {}}',
        }
        return raw | {
            "type": "@n8n/n8n-nodes-langchain.toolCode",
            "typeVersion": 1.1,
            "parameters": parameters,
        }

    def _trace(self, result: Message, standins: StandIns) -> Trace:
        model, services = standins.model, standins.services
        trace = Trace(
            effects=list(map(self._with_id, model.spelled_out(services.effects()))), ran=standins.ran
        )
        for name, parameters in result.get("parameters", []):
            trace.parameters.setdefault(name, []).append(model.spelled_out(locators.plain(parameters)))
        for name, output in result.get("taken", []):
            ports = self.workflow.nodes[name].ports
            trace.taken[name, ports[output] if output < len(ports) else str(output)] = None
        reply = replies.reply_of(self.workflow, triggers.chosen(self.workflow, services.test), result)
        trace.returned_by, trace.returned, trace.status = reply
        trace.returned = model.spelled_out(trace.returned)
        first = trace.returned[0] if trace.returned and isinstance(trace.returned, list) else trace.returned
        trace.outputs = first if isinstance(first, dict) else {} if first in (None, []) else {"body": first}
        if called := self.tools_from_afar.intersection(trace.ran) - services.targets("nodes").keys():
            trace.unserved = Stop(
                min(called), "the agent calls this tool, and no `nodes` fixture gives its result"
            )
        elif not services.complete and (
            unfit := next(filter(self._is_unfit, result.get("unsent", [])), None)
        ):
            said = " ".join(unfit["reason"].split())[:200]
            trace.unserved = Stop(unfit["node"], f"it cannot work with a made-up credential ({said})")
        elif unserved := result.get("unserved"):
            trace.unserved = Stop(unserved["node"], unserved["reason"])
        elif stop := result.get("stop"):
            _note(stop, trace, standins)
        # An agent is told of its tool's error, and goes on. That handles only an outage.
        for stop in result.get("brokenTools", [])[:1]:
            if not (trace.unserved or trace.stops or stop["node"] in standins.struck):
                _note(stop, trace, standins)
        return trace

    def _with_id(self, effect: Effect) -> Effect:
        node = self.workflow.nodes.get(effect.node)
        return replace(effect, target_id=locators.id_behind(effect.target, node.params)) if node else effect

    def _is_unfit(self, error: Message) -> bool:
        """Tell whether a node's error is about its credential. A URL is the workflow's own if the node takes one."""
        parameters, reason = self.workflow.nodes[error["node"]].params, error["reason"]
        if "Invalid URL" in reason:
            return "url" not in parameters
        fields = set(error["madeUp"]) - parameters.keys()
        return bool(_UNFIT_CREDENTIAL.search(reason) or fields.intersection(re.findall(r"\w+", reason)))


def _note(stop: Message, trace: Trace, standins: StandIns) -> None:
    """Put a node's error in the trace, as the workflow's fault or as our own lack."""
    reason = " ".join(str(stop["reason"]).split())[:400].rstrip(".")
    ended = Stop(stop["node"], reason, stop["node"] in standins.struck, stop.get("value"))
    if _NOT_INSTALLED.search(reason) or (_SERVER_SETTING.search(reason) and not standins.services.complete):
        trace.unserved = ended
    else:
        trace.stops.append(ended)


def _runnable(raw: dict[str, Any], node: Node) -> dict[str, Any]:
    """Give a node without its credentials. A test's request needs none to get in, either."""
    parameters = dict(node.params)
    if triggers.kind_of(node) == "request":
        parameters.pop("authentication", None)
        parameters["options"] = {
            k: v for k, v in as_dict(parameters.get("options")).items() if k != "ipWhitelist"
        }
        if node.type.endswith(".chatTrigger"):
            parameters["public"] = True
    kept = {key: value for key, value in raw.items() if key != "credentials"}
    return (
        {"id": node.id, "position": [0, 0]} | kept | {"typeVersion": node.version, "parameters": parameters}
    )


def _items(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [content]
