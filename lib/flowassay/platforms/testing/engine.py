"""What an engine is: it takes a workflow and a test, and says what happened."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from flowassay.platforms.graph import Workflow
from flowassay.platforms.testing.services import Effect, Services


@dataclass(frozen=True)
class Stop:
    """A node failed, and nothing handled it. `outage` means that the test made its service fail."""

    node: str
    reason: str
    outage: bool = False


@dataclass
class Trace:
    """What happened in one test.

    `outputs` are what the workflow returned, and `effects` what it did to the services. `ran` has the nodes
    in the order in which they started, and `taken` each (node, port) by which the run went on.
    """

    outputs: dict[str, Any] = field(default_factory=dict)
    effects: list[Effect] = field(default_factory=list)
    ran: list[str] = field(default_factory=list)
    taken: dict[tuple[str, str], None] = field(default_factory=dict)
    stops: list[Stop] = field(default_factory=list)


class Engine(ABC):
    """Runs one workflow on any number of tests, and touches nothing real."""

    def __init__(self, workflow: Workflow) -> None:
        self.workflow = workflow

    @abstractmethod
    def run(self, services: Services) -> Trace:
        """Run `services.test`. A fault of the workflow is a Stop in the trace, never an exception."""
