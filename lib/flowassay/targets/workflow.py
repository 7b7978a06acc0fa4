"""A workflow as a target. It runs on its engine, and its nodes' calls to models are made here, as any arm's are."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from flowassay.endings import CUT_OFF_INSIDE, ending_of
from flowassay.errors import InputError, quote
from flowassay.records import Arm, Case, FilePart, NodeRuns, Step, digest
from flowassay.targets.calls.redaction import Secrets
from flowassay.targets.difyform import Wiring
from flowassay.targets.model.nodes import NodeEndpoint
from flowassay.targets.target import Ask, Endpoint, Request, Stage, Target
from flowassay.targets.toolcalls import in_a_thread

# Given a node and its request. A step with an `error` is the model's own failure.
CallModel = Callable[[str, Request], Step]


@dataclass(frozen=True)
class Outcome:
    """How a run ended: with an `answer`, or with an `error`. `failed_node` is the one that ended it.

    `kept` has the variables for a conversation's next turn.
    """

    nodes: list[NodeRuns]
    answer: Any = None
    error: str | None = None
    failed_node: str = ""
    kept: dict[str, Any] = field(default_factory=dict)


class ExportKeys(Wiring, frozen=True, kw_only=True):
    """The keys of an arm that names an export. `today` is the date that the workflow sees."""

    workflow: str
    fixtures: str | dict[str, dict[str, Any]] = {}
    today: str = ""


class App(ABC):
    """A workflow that a platform has made ready to run. Its nodes are known by their titles.

    `stages` has the nodes that call a model, of which the `viewers` are shown a case's files, and
    `parameters` what the export sets for each. `version` changes with all that can change an answer, apart from
    the models. `columns` are those that it reads.
    """

    secrets: Sequence[str]
    stages: Mapping[str, Stage]
    viewers: Sequence[str]
    parameters: Mapping[str, dict[str, Any]]
    version: str
    columns: list[str]

    @property
    @abstractmethod
    def description(self) -> dict[str, str]:
        """What the report says of the arm."""

    @abstractmethod
    def cell_files(self, cases: Sequence[Case]) -> dict[str, str]:
        """Digest, for each case that has any, the files that its cells name in the fixtures or the inputs."""

    @abstractmethod
    def require(self) -> None:
        """Raise InputError unless the engine can be used."""

    @abstractmethod
    def has_room_for(self, request: Request) -> bool:
        """Tell whether the request's text is within the lengths that the workflow's variables allow."""

    @abstractmethod
    def run(self, request: Request, call: CallModel) -> Outcome:
        """Run it once, in this thread. What `call` raises is passed on."""


# By their versions. An export can hold secrets, so a study keeps only the version, as it does of a function.
APPS: dict[str, App] = {}


class _Abandoned(Exception):
    """Ends a run whose call will get no answer."""


class WorkflowTarget(Target):
    takes_files = True
    runs_tools = True

    def __init__(self, arm: Arm) -> None:
        if (version := arm.target["workflow"]["version"]) not in APPS:
            raise InputError(
                f"The workflow of {quote(arm.name)} is not kept in a run. Load the study's file."
            )
        self._app = APPS[version]
        self._secrets = Secrets(self._app.secrets)
        # Nodes with the same settings share an endpoint, which then learns only once what its model refuses.
        shared = {digest(model): NodeEndpoint(model, self._secrets) for model in arm.nodes.values()}
        self._endpoints = {node: shared[digest(model)] for node, model in arm.nodes.items()}
        self.stages = [(self._endpoints[node], stage) for node, stage in self._app.stages.items()]

    @property
    def reads_prompt(self) -> bool:
        return False

    @property
    def endpoints(self) -> Sequence[Endpoint]:
        return list(dict.fromkeys(self._endpoints.values()))

    def objection_to(self, file: FilePart) -> str | None:
        objections = (self._endpoints[node].objection_to(file) for node in self._app.viewers)
        return next(filter(None, objections), None)

    def has_room_for(self, request: Request) -> bool:
        return self._app.has_room_for(request)

    def require(self) -> None:
        self._app.require()

    async def respond(self, request: Request, ask: Ask) -> list[Step]:
        loop, events = asyncio.get_running_loop(), asyncio.Queue[Any]()
        over = Future[Step]()

        def call(node: str, asked: Request) -> Step:
            loop.call_soon_threadsafe(events.put_nowait, (node, asked, reply := Future[Step]()))
            wait([reply, over], return_when=FIRST_COMPLETED)
            return reply.result() if reply.done() else over.result()

        running = asyncio.wrap_future(in_a_thread(self._app.run, request, call))
        running.add_done_callback(lambda _: events.put_nowait(None))
        calls: list[Step] = []
        try:
            while event := await events.get():
                node, asked, reply = event
                step = await ask(self._endpoints[node], asked)
                calls.append(replace(step, role="plan", node=node))
                # An outage must not reach the workflow, whose fail branch would make an answer of it.
                if step.error and ending_of(step.error).whose == "outage":
                    return calls
                reply.set_result(step)
        finally:
            over.set_exception(_Abandoned())
        if isinstance(outcome := running.result(), BaseException):
            raise outcome
        return [*calls, self._last_step(request, outcome, calls)]

    def _last_step(self, request: Request, outcome: Outcome, calls: list[Step]) -> Step:
        """Record the answer, and the time that the nodes took beside their calls."""
        given, hidden = outcome.answer, self._secrets.error
        error = outcome.error and hidden(outcome.error)
        reply = given if given is None or isinstance(given, str) else json.dumps(given, ensure_ascii=False)
        if calls and calls[-1].error and calls[-1].node == outcome.failed_node:
            error, reply = _placed(calls[-1].error, calls[-1].node), calls[-1].reply
        step = Step(
            request.role,
            reply=reply,
            finish_reason=_finish_reason(reply, calls),
            input_tokens=0,
            output_tokens=0,
            tokens=0,
            cost=0,
            seconds=round(sum(each.seconds for each in outcome.nodes), 4),
            error=error,
            kept=outcome.kept,
            nodes=[
                replace(each, gave=hidden(each.gave), error=hidden(each.error), ignored=hidden(each.ignored))
                for each in outcome.nodes
            ],
        )
        return self._secrets.record(step)


def _placed(error: str, node: str) -> str:
    """Name the node in a model's failure, unless its title would read as another kind of ending."""
    placed = f"{error.rstrip('.')}, in the node {quote(node)}"
    return placed if ending_of(placed) == ending_of(error) else error


def _finish_reason(answer: str | None, calls: list[Step]) -> str | None:
    """The answer was cut off only if it ends where a reply was."""
    cut = [(step.reply or "").strip() for step in calls if step.finish_reason == "length"]
    text = (answer or "").strip()
    if any(text.endswith(reply) if reply else not text for reply in cut):
        return "length"
    return CUT_OFF_INSIDE if cut else "stop"
