"""Running one export on one test."""

import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from flowassay.platforms.dify.engine import installing, samples
from flowassay.platforms.dify.engine.export import MODELS, SERVICES, Data, Export
from flowassay.platforms.dify.engine.jobs import Job
from flowassay.platforms.dify.engine.standins import StandIns
from flowassay.platforms.dify.engine.tracing import Tracer
from flowassay.platforms.dify.engine.vetting import malformed_fixtures
from flowassay.platforms.graph import Workflow
from flowassay.platforms.testing.engine import Engine, ModelAnswer, ModelCall, Stop, Trace
from flowassay.platforms.testing.services import Services
from flowassay.platforms.testing.values import WorkflowFault
from flowassay.platforms.testing.worker import Copy, Crashed, Hung, Message

MOST_AT_ONCE = 64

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
    script_seconds = 15.0

    def __init__(self, workflow: Workflow) -> None:
        super().__init__(workflow)
        self.export = Export(workflow.settings["export"])

    @classmethod
    def install(cls, progress: Callable[[str], None], python: Path | None = None) -> None:
        installing.install(progress, python)

    @classmethod
    def require(cls) -> None:
        installing.workers().check()

    @classmethod
    def malformed(cls, services: Services) -> Iterator[str]:
        return malformed_fixtures(services)

    def secrets(self, environment: Data) -> list[str]:
        return self.export.secrets(environment)

    def asking_nodes(self) -> list[str]:
        return self.export.of_kind(*MODELS)

    def problems(self, services: Services) -> Iterator[str]:
        yield from Job(self.export, self.workflow, services).problems()
        yield from self.malformed(services)

    def run(self, services: Services, model: Callable[[ModelCall], ModelAnswer] | None = None) -> Trace:
        """Run `services.test`. If there is a `model`, it answers every call to one, in the calling thread."""
        job = Job(self.export, self.workflow, services)
        try:
            message = job.message
        except WorkflowFault as fault:
            return Trace(stops=[Stop(job.root, str(fault))])
        standins = StandIns(job, self.script_seconds, model)
        try:
            result = self._request(message, standins)
        except Hung:
            return Trace(unserved=Stop(standins.node, f"the engine does not end in {self.seconds:g} s"))
        except Crashed as problem:
            return Trace(unserved=Stop(standins.node, f"the engine crashed: {problem}"))
        return Tracer(job, standins).trace_of(result)

    def _request(self, message: Message, standins: StandIns) -> Message:
        workers = installing.workers()
        with _places:
            try:
                process = workers.idle.pop()
            except IndexError:
                process = Copy(workers.engine)
            process.needs = ["worker.documents"] if self.export.of_kind("document-extractor") else []
            result = process.request(message, standins.answer, self.seconds)
            workers.idle.append(process)
        if "crash" in result:
            raise Crashed(result["crash"])
        return result
