"""Running one export on one test: the job that the worker gets, and the trace that is made of its reply."""

import re
import threading
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Any

from flowassay.errors import InputError, quote, suggest
from flowassay.inputs.jsontext import strings_in
from flowassay.platforms.catalogue import ERROR
from flowassay.platforms.dify import scripts
from flowassay.platforms.dify.engine import inputs, installing, samples
from flowassay.platforms.dify.engine.doubts import Follower
from flowassay.platforms.dify.engine.export import LOGIC, TRIGGERS, Data, Export
from flowassay.platforms.dify.engine.standins import SERVICES, StandIns, names_of
from flowassay.platforms.graph import Workflow
from flowassay.platforms.rules import checks_in
from flowassay.platforms.testing.engine import Doubt, Engine, ModelAnswer, ModelCall, Step, Stop, Trace
from flowassay.platforms.testing.fixtures import Test
from flowassay.platforms.testing.services import Services
from flowassay.platforms.testing.values import Unserved, WorkflowFault, address, as_text
from flowassay.platforms.testing.worker import Copy, Crashed, Hung, Message

MAX_STEPS = 500  # A server's default.
MOST_AT_ONCE = 64
_ID = "00000000-0000-4000-8000-000000000000"
_NOT_INSTALLED = re.compile(r"No module named|Missing optional dependency|(?i:unstructured.api)")

_places = threading.BoundedSemaphore(MOST_AT_ONCE)


class DifyEngine(Engine):
    """graphon, which is Dify's own engine. As on a server, an error that nothing handles ends the whole run.

    `run` may be called from many threads. Each run has a process to itself.
    """

    name = "dify"
    guide = samples.GUIDE
    is_installed_apart = asks_by_post = takes_files = True
    services = ("http", "llm", *SERVICES.values(), "nodes", "env", "conversation")
    seconds = 30.0
    script_seconds = 15.0  # As in Dify's sandbox.

    def __init__(self, workflow: Workflow) -> None:
        super().__init__(workflow)
        self.export = Export(workflow.settings["export"])
        self._environment = self.export.variables("environment_variables")
        self._secret_names = [
            name for name, each in self._environment.items() if each.get("value_type") == "secret"
        ]
        self._graphs: dict[frozenset[str], Data] = {}

    @classmethod
    def install(cls, progress: Callable[[str], None], python: Path | None = None) -> None:
        installing.install(progress, python)

    @classmethod
    def require(cls) -> None:
        installing.workers().check()

    def secrets(self, environment: Data) -> list[str]:
        values = [(name, each.get("value")) for name, each in self._environment.items()]
        found = [
            as_text(value) for name, value in [*values, *environment.items()] if name in self._secret_names
        ]
        return sorted(filter(None, found), key=len, reverse=True)

    def problems(self, services: Services) -> Iterator[str]:
        test, export = services.test, self.export
        root = self._root(test)
        start = export.nodes.get(root, {})
        if export.kind(root) == "start":
            declared = inputs.declared_inputs(start)
            for name in (
                test.input.keys() - declared.keys() - set(inputs.SYSTEM_INPUTS[0 if export.is_chat else 2 :])
            ):
                yield f"input: the start node has no variable {quote(name)}. {suggest(name, declared)}"
        if (isinstance(test.query, dict) and test.query) or (
            (test.query or test.history) and not export.is_chat
        ):
            yield "query: only a chatflow takes one, and it is a message or a list of them."
        elif export.is_chat and not inputs.messages(test, start):
            yield "query: a chatflow needs a message."
        for service, key in (("env", "environment_variables"), ("conversation", "conversation_variables")):
            variables = export.variables(key)
            for name in sorted(services.targets(service).keys() - variables.keys()):
                yield f"{service}: the app has no variable {quote(name)}. {suggest(name, variables)}"
        for kind, service in SERVICES.items():
            known = [each for name in export.of_kind(kind) for each in names_of(name, export, self.workflow)]
            calls = [each.target for each in test.fail if each.service == service and each.target]
            for name in [*services.targets(service), *calls]:
                if address(name) not in map(address, known):
                    yield f"{service}: no {service} node is called {quote(name)}. {suggest(name, known)}"
        try:
            self._job(services, root, self._pinned(services))
        except InputError as problem:
            yield str(problem)
        except WorkflowFault:
            pass

    def run(self, services: Services, model: Callable[[ModelCall], ModelAnswer] | None = None) -> Trace:
        """Run `services.test`. If there is a `model`, it answers every call to one, in the calling thread."""
        root, pinned = self._root(services.test), self._pinned(services)
        if not root:
            return Trace(stops=[Stop("", "it has no start node")])
        try:
            job = self._job(services, root, pinned)
        except WorkflowFault as fault:
            return Trace(stops=[Stop(root, str(fault))])
        now = _time_of(services.test)
        standins = StandIns(self.export, self.workflow, services, pinned, now, self.script_seconds, model)
        try:
            result = self._request(job, standins)
        except Hung:
            return Trace(unserved=Stop(standins.node, f"the engine does not end in {self.seconds:g} s"))
        except Crashed as problem:
            return Trace(unserved=Stop(standins.node, f"the engine crashed: {problem}"))
        return self._trace(job, result, standins)

    def _request(self, job: Message, standins: StandIns) -> Message:
        workers = installing.workers()
        with _places:
            try:
                process = workers.idle.pop()
            except IndexError:
                process = Copy(workers.engine)
            process.needs = ["worker.documents"] if self.export.of_kind("document-extractor") else []
            result = process.request(job, standins.answer, self.seconds)
            workers.idle.append(process)
        if "crash" in result:
            raise Crashed(result["crash"])
        return result

    def _root(self, test: Test) -> str:
        roots = self.export.of_kind("start") + self.export.of_kind(*TRIGGERS)
        return next((name for name in roots if test.trigger in ("", name, self.workflow.title(name))), "")

    def _pinned(self, services: Services) -> Data:
        pinned = {}
        for title, content in services.targets("nodes").items():
            for name in [name for name in self.export.nodes if title in (name, self.workflow.title(name))]:
                kind = self.export.kind(name)
                if kind in LOGIC:
                    raise InputError(f"nodes: {quote(title)} is of the type {kind}, which always runs.")
                if not isinstance(content, dict) and kind not in SERVICES:
                    raise InputError(f"nodes: the outputs of {quote(title)} must be an object.")
                pinned[name] = content
        return pinned

    def _job(self, services: Services, root: str, pinned: Data) -> Message:
        test, start, folder = services.test, self.export.nodes.get(root, {}), services.folder
        if (key := frozenset(pinned)) not in self._graphs:
            self._graphs[key] = self.export.graph(key)
        system: Data = dict.fromkeys(("user_id", "app_id", "workflow_id", "workflow_run_id"), _ID)
        system |= {"timestamp": int(_time_of(test)), "files": []}
        turns = [system]
        if self.export.is_chat:
            numbered = enumerate(inputs.messages(test, start) or [""], len(test.history) + 1)
            turns = [
                system | {"query": text, "dialogue_count": n, "conversation_id": _ID} for n, text in numbered
            ]
        turns[0]["files"] = inputs.files_from(inputs.system_input(test, start, "files") or [], folder)
        declared, given = self.export.variables("conversation_variables"), services.targets("conversation")
        environment = {name: each.get("value") for name, each in self._environment.items()}
        return {
            "graph": self._graphs[key],
            "root": root,
            "inputs": inputs.start_inputs(test, start, folder) if start.get("type") == "start" else {},
            "turns": turns,
            "history": [{"query": each.query, "answer": each.answer} for each in test.history],
            "env": environment
            | dict.fromkeys(self._blank_secrets(services), "made-up-secret")
            | services.targets("env"),
            "conversation": {
                name: [each.get("value_type"), given.get(name, each.get("value"))]
                for name, each in declared.items()
            },
            "secrets": [each for each in self.secrets(services.targets("env")) if len(each) > 3],
            "steps": MAX_STEPS,
        }

    def _blank_secrets(self, services: Services) -> list[str]:
        """Dify leaves the values of secrets out of an export, unless it is asked not to."""
        blank = [name for name in self._secret_names if not self._environment[name].get("value")]
        return [name for name in blank if name not in services.targets("env")]

    def _trace(self, job: Message, result: Message, standins: StandIns) -> Trace:
        services, follower = standins.services, Follower(self.export, standins.invented)
        given = {(job["root"], name): value for name, value in job["inputs"].items()}
        for path, value in (given | {("sys", "files"): job["turns"][0]["files"]}).items():
            if inputs.is_made_up(value):
                follower.make_up(path, job["root"], "the content of its files")
        for name in self._blank_secrets(services):
            follower.make_up(("env", name), "", "a secret that the export leaves out")
        trace = Trace(effects=standins.model.spelled_out(services.effects()))
        for turn in result["turns"]:
            self._follow(turn, trace, follower, standins)
        trace.doubts = follower.finish(set(trace.ran))
        expected = {each.service for each in services.test.expect}
        senders = [
            name
            for kind, service in SERVICES.items()
            if service in expected
            for name in self.export.of_kind(kind)
        ]
        writers = [name for name in self.export.of_kind("http-request") if _writes(self.export.nodes[name])]
        trace.doubts.senders = {*senders, *writers}
        if trace.doubts.outputs:
            trace.doubts.withheld = set(self._withheld(trace, standins))
        if not (trace.stops or trace.unserved):
            trace.returned = trace.outputs = standins.model.spelled_out(self._outputs(result, trace))
        return trace

    def _follow(self, turn: Message, trace: Trace, follower: Follower, standins: StandIns) -> None:
        """Add one turn's steps to the trace, and the failure that ended it."""
        steps, stop = turn["steps"], turn.get("stop", {})
        if "reason" in stop:
            trace.stops.append(Stop(stop["node"], _one_line(stop["reason"])))
        fatal = self._chain_of_failure(steps, stop["step"]) if "step" in stop else []
        waiting: dict[str, list[float]] = {}
        for number, step in enumerate(steps):
            name = step["node"]
            if fatal and standins.cut and number == fatal[0]:
                step["error"] = str(standins.cut)
            step["is_outage"] = name in standins.struck
            doubt = follower.take(step)
            if name not in self.workflow.nodes:
                continue
            if not step["resumes"]:
                trace.ran.append(name)
                waiting.setdefault(name, []).append(step["began"])
            if not step["status"]:
                trace.taken[name, self.workflow.nodes[name].ports[0]] = None
                continue
            status: Any = step["status"] if step["status"] == "succeeded" or number in fatal else "handled"
            seconds = step["ended"] - waiting[name].pop(0)
            trace.steps.append(Step(name, status, seconds, step["inputs"], step["outputs"], step["error"]))
            self._note_branch(step, status, trace)
            if fatal and number == fatal[-1]:
                self._end(step, doubt, trace, standins, follower)

    def _chain_of_failure(self, steps: list[Data], last: int) -> list[int]:
        """Give the step that ended the run, and after it those inside it whose failure it only passed on."""
        chain = [last]
        for number in range(last - 1, -1, -1):
            step, outer = steps[number], steps[chain[-1]]
            is_inside = self.export.nodes[step["node"]]["container_id"] == outer["node"]
            if is_inside and step["status"] == "failed" and step["error"] in outer["error"]:
                chain.append(number)
        return chain

    def _note_branch(self, step: Data, status: str, trace: Trace) -> None:
        node = self.workflow.nodes[step["node"]]
        if status == "succeeded":
            trace.taken[node.id, step["branch"] if step["branch"] in node.ports else ""] = None
        elif (
            status == "handled"
            and not step["is_retried"]
            and (way := self.export.nodes[node.id].get("error_strategy"))
        ):
            trace.taken[node.id, ERROR if way == "fail-branch" else ""] = None
        if self.export.kind(node.id) in ("end", "answer"):
            trace.returned_by = node.id

    def _end(
        self, step: Data, doubt: Doubt | None, trace: Trace, standins: StandIns, follower: Follower
    ) -> None:
        name, reason = step["node"], _one_line(step["error"])
        if name not in follower.doubts.route and self._has_faulty_script(name):
            doubt = None
        if isinstance(standins.cut, Unserved) or _NOT_INSTALLED.search(reason):
            trace.unserved = Stop(name, reason)
        elif doubt:
            cause = follower.doubts.described(doubt, self.workflow)
            trace.unserved = Stop(
                name, f"it fails with {quote(reason, 300)}, which may only be due to {cause}"
            )
        else:
            value = standins.model.spelled_out(step["inputs"]) or None
            trace.stops.append(Stop(name, reason, step["is_outage"], value))

    def _has_faulty_script(self, name: str) -> bool:
        """Tell whether a node's script is wrong whatever it is given, as when it returns another key."""
        findings = (each for check in checks_in(scripts) for each in check(self.workflow))
        return any(each.node == name and each.severity == "error" for each in findings)

    def _outputs(self, result: Message, trace: Trace) -> Data:
        turns, doubts = result["turns"], trace.doubts.outputs
        outputs = turns[-1]["outputs"]
        if not self.export.is_chat:
            return outputs
        earlier = {f"answer_{n}": turn["answer"] for n, turn in enumerate(turns, 1) if len(turns) > 1}
        doubts |= {key: doubts["answer"] for key in [*earlier, "files"] if "answer" in doubts}
        kept = {"files": outputs.get("files"), "conversation": result["conversation"]}
        return (
            {"answer": turns[-1]["answer"]} | earlier | {key: value for key, value in kept.items() if value}
        )

    def _withheld(self, trace: Trace, standins: StandIns) -> Iterator[str]:
        unheard = [each for each in standins.services.test.ai if each not in standins.model.heard]
        for name in self.export.nodes.keys() - set(trace.ran) - trace.doubts.route.keys():
            node = self.export.nodes[name]
            prompt = "\n".join(strings_in(node.get("prompt_template")))
            yield from (each.text for each in unheard if each.text and each.when in prompt and prompt)
            yield from strings_in([node.get("answer"), node.get("template"), standins.fixtures_of(name)])


def _time_of(test: Test) -> float:
    moment = test.now or datetime.combine(date.fromisoformat(test.today), time(12))
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _writes(node: Data) -> bool:
    return str(node.get("method")).upper() not in ("GET", "HEAD", "OPTIONS")


def _one_line(error: str) -> str:
    return " ".join(error.split())[:400].rstrip(".")
