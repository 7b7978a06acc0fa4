"""Answering the worker's calls: scripts, models, the web, and the nodes that graphon does not run."""

import base64
import os
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from flowassay.errors import quote
from flowassay.inputs.jsontext import at
from flowassay.platforms.dify.engine import installing
from flowassay.platforms.dify.engine.export import TRIGGERS, Data, Export
from flowassay.platforms.dify.engine.inputs import file_from, files_from, is_file
from flowassay.platforms.dify.engine.prompts import Invention, Scripted, example
from flowassay.platforms.graph import Workflow
from flowassay.platforms.reading import as_dict, as_list
from flowassay.platforms.testing import web
from flowassay.platforms.testing.engine import ModelAnswer, ModelCall
from flowassay.platforms.testing.services import Effect, Services
from flowassay.platforms.testing.values import NodeFailure, Outage, Unserved, WorkflowFault, address, as_text
from flowassay.platforms.testing.worker import Copy, Crashed, Hung, Message

SERVICES = {"tool": "tool", "agent": "agent", "knowledge-retrieval": "knowledge"}
SCRIPT_MEMORY = 1 << 30

# A script's time is measured by the clock, so it must not have to share a core with many others.
_cores = threading.BoundedSemaphore(os.cpu_count() or 1)


def names_of(name: str, export: Export, workflow: Workflow) -> list[str]:
    """Give what a test may call a node: its id, its title, its tool's name, or the id of one of its datasets."""
    node = export.nodes[name]
    others = [node.get("tool_name"), *as_list(node.get("dataset_ids"))]
    return [name, workflow.title(name), *map(str, filter(None, others))]


@dataclass
class StandIns:
    """`invented` has, for each node, what was made up in each of its calls. `cut` is why the run was ended."""

    export: Export
    workflow: Workflow
    services: Services
    pinned: dict[str, Any]
    now: float
    script_seconds: float
    real_model: Callable[[ModelCall], ModelAnswer] | None
    invented: dict[str, list[Invention | None]] = field(default_factory=lambda: defaultdict(list))
    struck: set[str] = field(default_factory=set)
    cut: WorkflowFault | Unserved | None = None
    node: str = ""
    scripts_run: int = 0

    def __post_init__(self) -> None:
        self.model = Scripted(self.services)

    def answer(self, call: Message) -> Message | None:
        """Give the reply to a call, or None to end the run."""
        self.node = call["node"]
        if call["call"] == "model" and self.real_model:
            return _model_reply(self.real_model(_model_call(call)))
        serve = {"script": self._script, "model": self._model, "http": self._http, "node": self._node}
        try:
            return serve[call["call"]](call)
        except NodeFailure as failure:
            if isinstance(failure, Outage):
                self.struck.add(self.node)
            self.invented[self.node].append(None)
            return {"error": str(failure)} | _response(failure.status, {"error": str(failure)})
        except (WorkflowFault, Unserved) as problem:
            self.cut = problem
            return None

    def fixtures_of(self, name: str) -> list[Any]:
        """Give what the test says that a node gives, the most particular first."""
        service = SERVICES.get(self.export.kind(name), "")
        held = [self.services.holding(service, each) for each in names_of(name, self.export, self.workflow)]
        return [content for known, content in [(name in self.pinned, self.pinned.get(name)), *held] if known]

    def _script(self, call: Message) -> Message:
        self.scripts_run += 1
        job = call | {"now": self.now, "seed": self.scripts_run, "memory": SCRIPT_MEMORY}
        process = Copy(installing.workers().scripts)
        with _cores:
            try:
                result = as_dict(process.request(job, _refuse, self.script_seconds))
            except Hung:
                raise WorkflowFault(f"its script does not end in {self.script_seconds:g} s") from None
            except Crashed as problem:
                raise Unserved(f"its script crashed: {problem}") from None
            finally:
                process.stop()
        if "lacks" in result:
            raise Unserved(f"its script needs {as_text(result['lacks'])[:100]}")
        return (
            {"text": result["text"]}
            if isinstance(result.get("text"), str)
            else {"error": str(result.get("error"))}
        )

    def _model(self, call: Message) -> Message:
        answer, invention = self.model.reply(_model_call(call), self.export)
        self.invented[self.node].append(invention)
        return _model_reply(answer)

    def _http(self, call: Message) -> Message:
        content = base64.b64decode(call["content"])
        request = web.Request(self.node, call["method"], call["url"], call["headers"], content)
        try:
            body = web.serve(self.services, request)
        except Unserved:
            body = {}
        is_real = self.services.complete or web.fixture_for(self.services, request)[0]
        self.invented[self.node].append(None if is_real else Invention(f"the reply of {request.url[:200]}"))
        if is_file(body) and (file := file_from(body, self.services.folder))["base64"]:
            headers = {"content-type": file["mime_type"], "content-disposition": "attachment"}
            return {"status": 200, "headers": headers, "content": file["base64"]}
        return _response(200, body)

    def _node(self, call: Message) -> Message:
        name, kind = self.node, self.export.kind(self.node)
        service, names = SERVICES.get(kind), names_of(self.node, self.export, self.workflow)
        given = self.fixtures_of(name)
        if kind in TRIGGERS:
            given = given or [self.services.test.input]
        if service:
            self._note_call(service, names, call["inputs"])
        if not given and not service:
            raise Unserved(f"it is of the type {quote(kind)}, which needs a server")
        self.invented[name].append(None if given else Invention(f"the result of this {service} node"))
        content = given[0] if given else self._made_up(service)
        outputs = self._outputs(service, content)
        for key, value in outputs.items():
            if is_file(value):
                outputs[key] = file_from(value, self.services.folder)
            elif value and isinstance(value, list) and (key == "files" or all(map(is_file, value))):
                outputs[key] = files_from(value, self.services.folder if given else None)
        return {"outputs": outputs, "branch": str(outputs.get("__action_id", "source"))}

    def _note_call(self, service: str, names: list[str], inputs: Data) -> None:
        """Nothing says whether a tool only reads. So its call is an effect only in a test that expects one."""
        for each in names:
            self.services.reach(service, each, inputs)
        expected = {address(each.target) for each in self.services.test.expect if each.service == service}
        if target := next((each for each in names if address(each) in expected), None):
            self.services.sent.append(Effect(service, target, inputs, self.node))

    def _made_up(self, service: str | None) -> Any:
        text = f"⟦made-up result of {self.workflow.title(self.node)}⟧"
        if service == "knowledge":
            return [text]
        nodes = self.workflow.nodes.values()
        read = {each.field: text for node in nodes for each in node.references if each.node == self.node}
        declared = as_dict(example(at(self.export.nodes[self.node], "output_schema"), text))
        file = f"made-up.{self.export.nodes[self.node].get('makes') or 'png'}"
        return read | declared | {"text": text, "json": [{"content": text}], "files": [file]}

    def _outputs(self, service: str | None, content: Any) -> Data:
        """Give a node's outputs from its fixture, which may be only the text or the passages that it finds."""
        if service == "knowledge":
            found = content.get("result", [content]) if isinstance(content, dict) else content
            passages = found if isinstance(found, list) else [found]
            return {"result": [_passage(each, place) for place, each in enumerate(passages, 1)]}
        if not service:
            return dict(content)
        outputs = (
            content
            if isinstance(content, dict)
            else {"json" if isinstance(content, list) else "text": content}
        )
        listed = outputs.get("json") or {"data": []}
        usual = {
            "text": as_text(outputs.get("text")),
            "json": listed if isinstance(listed, list) else [listed],
        }
        return {"files": []} | outputs | usual


def _passage(given: Any, position: int) -> Data:
    passage = given if isinstance(given, dict) else {"content": as_text(given)}
    title = passage.get("title", "document")
    metadata = {"_source": "knowledge", "position": position, "score": 1.0, "document_name": title}
    return (
        {"content": "", "title": title} | passage | {"metadata": metadata | as_dict(passage.get("metadata"))}
    )


def _response(status: int, body: Any) -> Message:
    media_type, text = web.encoded(body)
    content = base64.b64encode(text.encode()).decode()
    return {"status": status, "headers": {"content-type": media_type}, "content": content}


def _model_call(call: Message) -> ModelCall:
    return ModelCall(**{key: value for key, value in call.items() if key not in ("call", "id")})


def _model_reply(answer: ModelAnswer) -> Message:
    calls = [{"id": "call_1", "type": "function"} | each for each in answer.tool_calls]
    return {"text": answer.text, "tool_calls": calls}


def _refuse(call: Message) -> None:
    raise Crashed("its reply cannot be read")
