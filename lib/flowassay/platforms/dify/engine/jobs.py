"""One test of one export, as the job that the worker gets."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time
from functools import cached_property
from typing import Any

from flowassay.errors import InputError, quote, suggest
from flowassay.inputs.jsontext import strings_in
from flowassay.platforms.dify.engine import inputs
from flowassay.platforms.dify.engine.export import LOGIC, ON_GRAPHON, SERVICES, TRIGGERS, Data, Export
from flowassay.platforms.graph import Workflow, is_a, type_of_value
from flowassay.platforms.reading import as_list
from flowassay.platforms.testing.services import Services
from flowassay.platforms.testing.values import WorkflowFault, address
from flowassay.platforms.testing.worker import Message

MAX_STEPS = 500  # A server's default.
_ID = "00000000-0000-4000-8000-000000000000"
_IDS = ("user_id", "app_id", "workflow_id", "workflow_run_id", "workflow_execution_id")


def names_of(name: str, export: Export, workflow: Workflow) -> list[str]:
    """Give what a test may call a node: its id, its title, its tool's name, or the id of one of its datasets."""
    node = export.nodes[name]
    others = [node.get("tool_name"), *as_list(node.get("dataset_ids"))]
    return [name, workflow.title(name), *map(str, filter(None, others))]


_SIZE = re.compile(r"\bsize\b")


def _could_be(value: Any, kind: str) -> bool:
    """A file has several spellings, and a study fills in each {{column}} later."""
    if value is None or "file" in kind or (isinstance(value, str) and "{{" in value):
        return True
    item = kind.partition("[")[2].rstrip("]") or "any"
    items = value if isinstance(value, list) else []
    return is_a(type_of_value(value), kind) and all(_could_be(each, item) for each in items)


class Job:
    """`root` is the node that starts the run, and `now` its time in seconds."""

    def __init__(self, export: Export, workflow: Workflow, services: Services) -> None:
        self.export, self.workflow, self.services, self.test = export, workflow, services, services.test
        roots = export.of_kind("start") + export.of_kind(*TRIGGERS)
        self.root = next(
            (name for name in roots if self.test.trigger in ("", name, workflow.title(name))), ""
        )
        self.start = export.nodes[self.root] if export.kind(self.root) == "start" else {}
        moment = self.test.now or datetime.combine(date.fromisoformat(self.test.today), time(12))
        self.now = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()

    @cached_property
    def pinned(self) -> Data:
        """Give the outputs that the fixture `nodes` has, by id."""
        pinned = {}
        for title, content in self.services.targets("nodes").items():
            for name in [name for name in self.export.nodes if title in (name, self.workflow.title(name))]:
                kind = self.export.kind(name)
                if kind in LOGIC:
                    raise InputError(f"nodes: {quote(title)} is of the type {kind}, which always runs.")
                if not isinstance(content, dict) and kind not in SERVICES:
                    raise InputError(f"nodes: the outputs of {quote(title)} must be an object.")
                pinned[name] = content
        return pinned

    def fixtures_of(self, name: str) -> list[Any]:
        """Give what the test says that a node gives, the most particular first."""
        service = SERVICES.get(self.export.kind(name), "")
        held = [self.services.holding(service, each) for each in names_of(name, self.export, self.workflow)]
        return [content for known, content in [(name in self.pinned, self.pinned.get(name)), *held] if known]

    @cached_property
    def message(self) -> Message:
        """Give the job, or raise WorkflowFault where a server would refuse the request."""
        if not self.root:
            raise WorkflowFault("it has no start node")
        export, given = self.export, self.services.targets("env")
        kept = self.services.targets("conversation")
        blanks = dict.fromkeys(self.blank_secrets(), "made-up-secret")
        return {
            "graph": export.graph(frozenset(self.pinned)),
            "root": self.root,
            "turns": self._turns(),
            "inputs": inputs.start_inputs(self.test, self.start, self.services.folder),
            "history": [{"query": each.query, "answer": each.answer} for each in self.test.history],
            "env": {name: each.get("value") for name, each in export.environment.items()} | blanks | given,
            "conversation": {
                name: [each.get("value_type"), kept.get(name, each.get("value"))]
                for name, each in export.conversation.items()
            },
            "secrets": [each for each in export.secrets(given) if len(each) > 3],
            "steps": MAX_STEPS,
        }

    def made_up(self) -> Iterator[tuple[tuple[str, str], str, str]]:
        """Give each variable that the run starts with and the test did not give, its node, and what it is."""
        given = {(self.root, name): value for name, value in self.message["inputs"].items()}
        for path, value in (given | {("sys", "files"): self.message["turns"][0]["files"]}).items():
            # Their names, kinds and number are the test's, and their text is doubted where it is extracted.
            if inputs.is_made_up(value) and any(map(_SIZE.search, strings_in(self.export.nodes))):
                yield path, self.root, "the size of its files"
        if self.export.is_chat and not inputs.messages(self.test, self.start):
            yield ("sys", "query"), self.root, "the message, as the test has no query"
        for name in self.blank_secrets():
            yield ("env", name), "", "a secret that the export leaves out"

    def problems(self) -> Iterator[str]:
        test, export, targets = self.test, self.export, self.services.targets
        declared = inputs.declared_inputs(self.start)
        system = ["files", "query"] if export.is_chat else ["files"]
        for name in test.input if self.start else ():
            if name not in declared and name.removeprefix("sys.") not in system:
                yield f"input: the start node has no variable {quote(name)}. {suggest(name, declared)}"
        if (test.query or test.history) and (
            (isinstance(test.query, dict) and test.query) or not export.is_chat
        ):
            yield "only a chatflow takes a query or a history. A query is a message, or a list of them."
        for key in ("headers", "status", "rejects"):
            if getattr(test, key):
                yield f"{key}: a Dify app has no use for this."
        for service, variables in (("env", export.environment), ("conversation", export.conversation)):
            for name in sorted(targets(service).keys() - variables.keys()):
                yield f"{service}: the app has no variable {quote(name)}. {suggest(name, variables)}"
        for name, value in targets("conversation").items():
            kind = re.sub(
                "integer|float", "number", str(export.conversation.get(name, {}).get("value_type", "any"))
            )
            if not _could_be(value, kind):
                yield f"conversation: {quote(name)} is of the type {kind}, and {quote(value)} is not."
        for kind, service in SERVICES.items():
            known = [each for name in export.of_kind(kind) for each in names_of(name, export, self.workflow)]
            failing = [each.target for each in test.fail if each.service == service and each.target]
            for name in [*targets(service), *failing]:
                if address(name) not in map(address, known):
                    yield f"{service}: no {service} node is called {quote(name)}. {suggest(name, known)}"
        yield from self._failures_of_no_call()
        try:
            yield from self._undeclared_outputs()
            _ = self.message
        except InputError as problem:
            yield str(problem)
        except WorkflowFault:
            pass  # The test may be there to show just that.

    def _failures_of_no_call(self) -> Iterator[str]:
        def called(nodes: Iterable[str]) -> list[str]:
            return [each for name in nodes for each in (self.workflow.title(name), name)]

        requests, replaced = called(self.export.of_kind("http-request")), self.services.targets("nodes")
        silent = called(name for name in self.export.nodes if not replaced.keys().isdisjoint(called([name])))
        for call in (each for each in self.test.fail if each.target and each.service in ("http", "llm")):
            target = address(call.target)
            if target in map(address, silent):
                yield f"fail: {quote(call.target)} makes no call, as its outputs are given under nodes."
            elif call.service == "http" and "://" not in target and target not in map(address, requests):
                yield f"fail: {quote(call.target)} is no URL and no HTTP node. {suggest(call.target, requests)}"

    def _undeclared_outputs(self) -> Iterator[str]:
        """Find what the fixture `nodes` gives and the node itself never could."""
        for name, given in self.pinned.items():
            node, title = self.workflow.nodes.get(name), self.workflow.named(name)
            if not (node and node.outputs_known and self.export.kind(name) in ON_GRAPHON):
                continue
            for key, value in given.items():
                kind = node.outputs.get(key)
                if kind is None and key not in node.error_outputs:
                    yield f"nodes: {title} has no output {quote(key)}. {suggest(key, node.outputs)}"
                elif isinstance(kind, str) and not _could_be(value, kind):
                    yield f"nodes: the output {quote(key)} of {title} is of the type {kind}, and {quote(value)} is not."

    def _turns(self) -> list[Data]:
        """Give the system's variables for each run. The files come with the first."""
        turns: list[Data] = [dict.fromkeys(_IDS, _ID) | {"timestamp": int(self.now), "files": []}]
        if self.export.is_chat:
            texts = inputs.messages(self.test, self.start) or ["⟦made-up message⟧"]
            turns = [
                turns[0] | {"query": text, "dialogue_count": number, "conversation_id": _ID}
                for number, text in enumerate(texts, len(self.test.history) + 1)
            ]
        files = inputs.system_input(self.test, self.start, "files")
        turns[0]["files"] = inputs.files_from(files or [], self.services.folder)
        return turns

    def blank_secrets(self) -> list[str]:
        """Dify leaves the values of secrets out of an export, unless it is asked not to."""
        given = self.services.targets("env")
        return [
            name
            for name, each in self.export.environment.items()
            if each.get("value_type") == "secret" and not each.get("value") and name not in given
        ]
