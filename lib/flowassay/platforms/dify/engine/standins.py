"""Answering the worker's calls: scripts, models, the web, and the nodes that graphon does not run."""

import base64
import json
import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from flowassay.errors import quote
from flowassay.inputs.jsontext import at
from flowassay.platforms.dify.engine import installing, knowledge
from flowassay.platforms.dify.engine.export import SERVICES, TRIGGERS, Data
from flowassay.platforms.dify.engine.inputs import file_from, files_from, is_file
from flowassay.platforms.dify.engine.jobs import Job, names_of
from flowassay.platforms.dify.engine.prompts import Invention, Scripted, example
from flowassay.platforms.reading import as_dict
from flowassay.platforms.testing import web
from flowassay.platforms.testing.engine import ModelAnswer, ModelCall
from flowassay.platforms.testing.services import Effect
from flowassay.platforms.testing.values import NodeFailure, Outage, Unserved, WorkflowFault, address, as_text
from flowassay.platforms.testing.worker import Copy, Crashed, Hung, Message

SCRIPT_MEMORY = 1 << 30
ALL_SCRIPTS_SECONDS = 120
_NO_DATASET = (
    "an empty result, as it has no dataset (select one, or if the export has lost its datasets, "
    "give the passages under fixtures.nodes)"
)
_FILTERED = "which passages its metadata filter keeps (give those under fixtures.nodes)"
_LOOKUP = re.compile(r"""\[(\d+)\]|(?:\[|\.get\()["'](\w+)["'](?:\]|[^()]*\))""")

# A script's time is measured by the clock, so it must not have to share a core with many others.
_cores = threading.BoundedSemaphore(os.cpu_count() or 1)


class StandIns:
    """`invented` has, for each node, what was made up in each of its calls. `cut` is why the run was ended.

    `unloadable` are the nodes whose script failed before it was given anything.
    """

    def __init__(
        self, job: Job, script_seconds: float, real_model: Callable[[ModelCall], ModelAnswer] | None
    ) -> None:
        self.job, self.export, self.workflow, self.services = job, job.export, job.workflow, job.services
        self.script_seconds, self.real_model, self.model = script_seconds, real_model, Scripted(job.services)
        self.invented: dict[str, list[Invention | None]] = defaultdict(list)
        self.struck: set[str] = set()
        self.unloadable: set[str] = set()
        self.cut: WorkflowFault | Unserved | None = None
        self.node = ""
        self._script_times: list[float] = []

    def answer(self, call: Message) -> Message | None:
        """Give the reply to a call, or None to end the run."""
        self.node = call["node"]
        self.services.caller = (self.node, self.workflow.title(self.node))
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

    def _script(self, call: Message) -> Message:
        if sum(self._script_times) > ALL_SCRIPTS_SECONDS:
            raise Unserved(f"the run's scripts take more than {ALL_SCRIPTS_SECONDS} s in all")
        given = call | {"now": self.job.now, "seed": len(self._script_times), "memory": SCRIPT_MEMORY}
        process = Copy(installing.workers().scripts)
        with _cores:
            began = time.monotonic()
            try:
                result = as_dict(process.request(given, _refuse, self.script_seconds))
            except Hung:
                raise WorkflowFault(f"its script does not end in {self.script_seconds:g} s") from None
            except Crashed as problem:
                raise Unserved(f"its script crashed: {problem}") from None
            finally:
                process.stop()
        self._script_times.append(time.monotonic() - began)
        if "lacks" in result:
            raise Unserved(f"its script needs {as_text(result['lacks'])[:100]}")
        if isinstance(result.get("text"), str):
            return {"text": result["text"]}
        if result.get("unloadable"):
            self.unloadable.add(self.node)
        return {"error": str(result.get("error"))}

    def _model(self, call: Message) -> Message:
        answer, invention = self.model.reply(_model_call(call), call["material"], self.export)
        self.invented[self.node].append(invention)
        return _model_reply(answer)

    def _http(self, call: Message) -> Message:
        content = base64.b64decode(call["content"])
        request = web.Request(self.node, call["method"], call["url"], call["headers"], content)
        body: Any = None
        is_real = self.services.complete or web.fixture_for(self.services, request)[0]
        with suppress(Unserved):
            body = web.serve(self.services, request)
        reads = (each.node for node in self.workflow.nodes.values() for each in node.references)
        if self.real_model and not is_real and self.node in reads:  # No model is paid to read made-up data.
            raise self.services.lacks(f"URL {request.url[:200]}")
        self.invented[self.node].append(None if is_real else Invention(f"the reply of {request.url[:200]}"))
        if not is_real:
            body = self._as_scripts_read_it("⟦made-up reply⟧")
        elif is_file(body) and (self.services.folder or _is_named_alike(body, request)):
            file = file_from(body, self.services.folder)
            headers = {"content-type": file["mime_type"], "content-disposition": "attachment"}
            return {"status": 200, "headers": headers, "content": file["base64"] or ""}
        return _response(200, body)

    def _node(self, call: Message) -> Message:
        name, kind = self.node, self.export.kind(self.node)
        service, names = SERVICES.get(kind), names_of(name, self.export, self.workflow)
        given = self.job.fixtures_of(name)
        if kind in TRIGGERS:
            given = given or [self.services.test.input]
        if service:
            self._note_call(service, names, call["inputs"])
        if service == "knowledge" and given and name not in self.job.pinned:
            return {"outputs": {"result": self._search(given)}, "branch": "source"}
        if not given and not service:
            raise Unserved(f"it is of the type {quote(kind)}, which needs a server")
        self.invented[name].append(None if given else Invention(f"the result of this {service} node"))
        content = given[0] if given else self._made_up(service)
        outputs = self._outputs(service, content)
        if isinstance(outputs.get("files"), list):
            outputs["files"] = files_from(outputs["files"], self.services.folder if given else None)
        return {"outputs": outputs, "branch": str(outputs.get("__action_id", "source"))}

    def _search(self, given: list[Any]) -> list[Data]:
        """Search the node's own fixture, or else those of all its datasets."""
        node = self.export.nodes[self.node]
        has_own = any(self.services.holding("knowledge", each)[0] for each in self.services.caller)
        found = knowledge.retrieved(node, given[:1] if has_own else given)
        # A model that writes a workflow knows no dataset's id, and a study's fixture is there to replace one.
        is_unit_test = not (self.services.complete or self.real_model)
        if found and is_unit_test and node.get("dataset_ids") == []:
            self.invented[self.node].append(Invention(_NO_DATASET))
            return []
        is_unsure = found and is_unit_test and knowledge.is_filtered(node)
        self.invented[self.node].append(Invention(_FILTERED) if is_unsure else None)
        return found

    def _note_call(self, service: str, names: list[str], inputs: Data) -> None:
        """Nothing says whether a tool only reads, so its call is an effect.

        A search is one only in a test that expects it. So is any call in a study, whose tasks cannot know which
        tools an answer will choose.
        """
        for each in names:
            self.services.reach(service, each, inputs)
        expected = {address(each.target) for each in self.services.test.expect if each.service == service}
        if target := next((each for each in names if address(each) in expected), None):
            self.services.sent.append(Effect(service, target, inputs, self.node))
        elif service != "knowledge" and not self.services.complete:
            self.services.sent.append(Effect(service, self.workflow.title(self.node), inputs, self.node))

    def _made_up(self, service: str | None) -> Any:
        text = f"⟦made-up result of {self.workflow.title(self.node)}⟧"
        if service == "knowledge":
            return [text]
        nodes = self.workflow.nodes.values()
        read = {each.field: text for node in nodes for each in node.references if each.node == self.node}
        declared = as_dict(example(at(self.export.nodes[self.node], "output_schema"), text))
        file = f"made-up.{self.export.nodes[self.node].get('makes') or 'png'}"
        shape = self._as_scripts_read_it(text)
        usual = {"text": json.dumps(shape, ensure_ascii=False) if shape else text, "files": [file]}
        return read | declared | usual | {"json": [shape or {"content": text}]}

    def _as_scripts_read_it(self, text: str) -> Data:
        """Make up an object with the keys that are looked up in the scripts which read this node."""
        shape: Data = {}
        for script in (script for node in self.workflow.nodes.values() for script in node.scripts):
            if any(each and each.node == self.node for each in script.inputs.values()):
                for chain in re.finditer(f"(?:{_LOOKUP.pattern})+", script.text):
                    value: Any = text
                    for index, key in reversed(_LOOKUP.findall(chain[0])):
                        value = [value] if index else {key: value}
                    shape = _merged(shape, value[0] if isinstance(value, list) else value)
        return shape

    def _outputs(self, service: str | None, content: Any) -> Data:
        """Give a node's outputs from its fixture, which may be only the text or the passages that it finds."""
        if service == "knowledge":
            return {"result": knowledge.passages_in(content)}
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


def _merged(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {key: _merged(first.get(key), each) for key, each in second.items()}
    return first if isinstance(first, dict | list) else second


def _is_named_alike(file: Data, request: web.Request) -> bool:
    """Where no file can be named, {file: ...} is data, unless the URL has its extension."""
    return bool(file["file"].rpartition(".")[2] == request.parts.path.rpartition(".")[2])


def _response(status: int, body: Any) -> Message:
    media_type, text = web.encoded(body)
    content = base64.b64encode(text.encode()).decode()
    return {"status": status, "headers": {"content-type": media_type}, "content": content}


def _model_call(call: Message) -> ModelCall:
    return ModelCall(**{key: value for key, value in call.items() if key not in ("call", "id", "material")})


def _model_reply(answer: ModelAnswer) -> Message:
    calls = [{"id": "call_1", "type": "function"} | each for each in answer.tool_calls]
    return {"error": answer.error} if answer.error else {"text": answer.text, "tool_calls": calls}


def _refuse(call: Message) -> None:
    raise Crashed("its reply cannot be read")
