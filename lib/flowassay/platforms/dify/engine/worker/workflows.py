"""Runs workflows on graphon, one node at a time and always in the same order, and reports each step.

graphon's own loop runs nodes on threads, so a race between branches could end either way. Here its worker and its
dispatcher take turns. A node reads its inputs when it starts, and its results count once its usual time has passed.
"""

import heapq
import logging
import time
from itertools import count
from typing import Any

from graphon.engine.engine import Engine
from graphon.engine.worker.worker import Worker
from graphon.engine_events import NodeRunFailedEvent, NodeRunSucceededEvent, NodeRunVariableUpdatedEvent
from graphon.file.runtime import use_workflow_file_runtime
from graphon.graph.graph import Graph
from graphon.runtime.init_params import InitParams
from graphon.runtime.runtime_state import RuntimeState
from graphon.runtime.variable_pool import VariablePool
from graphon.variables.factory import build_segment_with_type
from graphon.variables.types import SegmentType

from .files import Files
from .models import replies
from .nodes import Factory, Unusable, as_json, complaint
from .replies import ignored
from .serving import Cut, Message, Parent, serve_copies

_USUAL_MILLISECONDS = {
    "llm": 5000, "question-classifier": 2000, "parameter-extractor": 2000, "stand-in": 1000, "http-request": 500,
    "document-extractor": 200, "code": 100, "template-transform": 100,
}  # fmt: skip
_LONGEST_TEXT, _MOST_ITEMS, _DEEPEST = 4000, 30, 6

_reads: dict[tuple[str, ...], str] = {}
_get = VariablePool.get


def _noting_get(pool: VariablePool, selector: Any, /) -> Any:
    found = _get(pool, selector)
    is_text = found is not None and isinstance(found.value, str) and found.value
    _reads[tuple(map(str, selector))] = "missing" if found is None else "text" if is_text else "other"
    return found


class Conversation:
    """The runs of one job: one for a workflow, and one for each message to a chatflow."""

    def __init__(self, parent: Parent, job: Message) -> None:
        self.parent, self.job, self.files = parent, job, Files()
        self.history: list[Message] = job["history"]
        self.kept: dict[str, Any] = {}  # The conversation's variables.
        self.turns: list[Message] = []

    def run(self) -> Message:
        with use_workflow_file_runtime(self.files):
            inputs = {name: self.files.revived(value) for name, value in self.job["inputs"].items()}
            for system in self.job["turns"]:
                turn: Message = {"steps": [], "answer": ""}
                self.turns.append(turn)
                try:
                    engine = self._engine(inputs, system)
                except (Unusable, ValueError) as error:
                    node = getattr(error, "node", None)
                    turn["stop"] = {
                        "node": node or "",
                        "reason": complaint(error) if node is None else str(error),
                    }
                    break
                self._drive(engine, turn)
                turn["outputs"] = as_json(engine.runtime_state.outputs)
                if "stop" in turn:
                    break
                self.history.append({"query": system.get("query"), "answer": turn["answer"]})
            return {"turns": self.turns, "conversation": as_json(self.kept)}

    def _engine(self, inputs: Message, system: Message) -> Engine:
        job, pool = self.job, VariablePool()
        for name, (kind, value) in job["conversation"].items():
            if name not in self.kept:
                try:
                    self.kept[name] = build_segment_with_type(SegmentType(kind), value)
                except Exception as error:
                    raise Unusable("", f"its conversation variable {name} is not usable: {error}") from None
        system = {name: self.files.revived(value) for name, value in system.items()}
        system["files"] = build_segment_with_type(SegmentType.ARRAY_FILE, system["files"])
        owners = {"sys": system, "env": job["env"], "conversation": self.kept, job["root"]: inputs}
        for owner, values in owners.items():
            for name, value in values.items():
                pool.add((owner, name), value)
        state = RuntimeState(variable_pool=pool, start_at=time.perf_counter(), workflow_id="workflow")
        params = InitParams(workflow_id="workflow", graph_config=job["graph"], run_context={}, call_depth=0)
        factory = Factory(self.parent, self.files, self.history, params, state)
        return Engine(
            Graph.init(graph_config=job["graph"], node_factory=factory, root_node_id=job["root"]), state
        )

    def _drive(self, engine: Engine, turn: Message) -> None:
        state, dispatcher, pool = engine.runtime_state, engine._dispatcher, engine._worker_pool
        results = pool._dispatch_queue
        worker = Worker(state.ready_queue, results, engine._frame_registry, [], None, None)
        state.graph_execution.start()
        engine._scheduler.enqueue_node(engine.graph.root_node.id)
        running: list[tuple[int, int, Message, list[Any]]] = []
        now, counted, numbers = 0, 0, count()
        while True:
            for task in state.ready_queue.take_all():
                _reads.clear()
                replies.clear()
                began, cut, self.parent.asked = time.perf_counter(), None, set()
                try:
                    worker._execute_task(task)
                except Cut:
                    cut = ""
                except Exception as error:
                    cut = str(error)
                node, items = worker._current_node, [results.get() for _ in range(results.qsize())]
                step = self._step(node, [item.event for item in items if hasattr(item, "event")], began)
                step |= {
                    "resumes": not hasattr(task, "node_id"),
                    "asked": bool(self.parent.asked - {"script"}),
                }
                turn["steps"].append(step)
                number = next(numbers)
                counted += not (step["resumes"] or node.node_type.endswith("-start"))
                if counted > self.job["steps"]:
                    cut = f"the run takes more than {self.job['steps']} steps, which is a server's limit"
                if step["status"] == "failed" and node.retry:
                    tried = state.graph_execution.get_or_create_node_execution(
                        frame_id=worker._current_frame_id, node_id=node.id
                    )
                    step["is_retried"] = tried.retry_count < node.retry_config.max_retries
                if cut is not None:
                    step |= {"status": "failed", "error": cut}
                    turn["stop"] = {"step": number}
                    return
                heapq.heappush(
                    running, (now + _USUAL_MILLISECONDS.get(node.node_type, 1), number, step, items)
                )
            if not running:
                return
            now, number, step, items = heapq.heappop(running)
            for item in items:
                dispatcher._dispatch_task(item)
                event = getattr(item, "event", None)
                if isinstance(event, NodeRunSucceededEvent) and event.node_type == "answer":
                    turn["answer"] += event.node_run_result.outputs["answer"]
            if state.graph_execution.error is not None:
                turn["stop"] = {"step": number}
                return

    def _step(self, node: Any, events: list[Any], began: float) -> Message:
        """Describe what a node did. An iteration or a loop that waits for its body has no status yet."""
        step = {"node": node.id, "began": began, "ended": time.perf_counter(), "status": "", "wrote": []}
        step |= {
            "reads": list(_reads.items()),
            "inputs": {},
            "outputs": {},
            "is_retried": False,
            "misread": "",
        }
        for event in events:
            if isinstance(event, NodeRunVariableUpdatedEvent):
                owner, name = event.variable.selector[:2]
                step["wrote"].append([owner, name])
                if owner == "conversation":
                    self.kept[name] = event.variable
            elif isinstance(event, NodeRunSucceededEvent | NodeRunFailedEvent):
                result, has_failed = event.node_run_result, isinstance(event, NodeRunFailedEvent)
                # The start node hands on every variable, and a model's node its timing.
                given = result.inputs if node.node_type == "start" else result.outputs
                step |= {
                    "status": "failed" if has_failed else "succeeded",
                    "error": self._shown(event.error) if has_failed else "",
                    "branch": result.edge_source_handle,
                    "inputs": self._shown(as_json(dict(result.inputs))),
                    "outputs": self._shown(
                        as_json({k: v for k, v in given.items() if k.lstrip("_") != "usage"})
                    ),
                }
                if replies:
                    misread = event.error if has_failed else ignored(node, replies[-1], given)
                    step["misread"] = self._shown(misread)
        return step

    def _shown(self, value: Any, depth: int = 0) -> Any:
        if isinstance(value, str):
            for secret in self.job["secrets"]:
                value = value.replace(secret, "[secret]")
            return value if len(value) <= _LONGEST_TEXT else f"{value[:_LONGEST_TEXT]}…"
        if isinstance(value, list | dict) and depth >= _DEEPEST:
            return "…"
        if isinstance(value, dict):
            return {key: self._shown(each, depth + 1) for key, each in list(value.items())[: 3 * _MOST_ITEMS]}
        if isinstance(value, list):
            shown = [self._shown(each, depth + 1) for each in value[:_MOST_ITEMS]]
            return shown if len(value) <= _MOST_ITEMS else [*shown, "…"]
        return value


def _run_jobs(parent: Parent) -> None:
    parent.send({"done": None})
    while True:
        job = parent.receive()
        try:
            parent.send({"done": Conversation(parent, job).run() if job else None})
        except Exception as error:
            parent.send({"done": {"crash": f"{type(error).__name__}: {error}"}})


if __name__ == "__main__":
    logging.disable()
    VariablePool.get = _noting_get
    serve_copies(_run_jobs)
