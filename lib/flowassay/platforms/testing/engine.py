"""What an engine is: it takes a workflow and a test, and says what happened."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from flowassay.errors import InputError
from flowassay.platforms.graph import Workflow
from flowassay.platforms.testing.services import Effect, Services


class NoEngine(InputError):
    """The engine is not installed, or cannot run safely on this machine. The message says what to do."""


@dataclass(frozen=True)
class Stop:
    """A node failed, and nothing handled it.

    `outage` means that the test made its service fail. `value` is the item that the node was working on.
    """

    node: str
    reason: str
    outage: bool = False
    value: Any = None


@dataclass
class Trace:
    """What happened in one test.

    `outputs` are what the workflow returned, and `effects` what it did to the services. `ran` has the nodes
    in the order in which they started, and `taken` each (node, port) by which the run went on.
    `returned` is the whole of what the node `returned_by` gave: a response's body, or a list of items.
    `unserved` is the node that needed what no stand-in can give. The run ended there, and proves nothing.
    """

    outputs: dict[str, Any] = field(default_factory=dict)
    effects: list[Effect] = field(default_factory=list)
    ran: list[str] = field(default_factory=list)
    taken: dict[tuple[str, str], None] = field(default_factory=dict)
    stops: list[Stop] = field(default_factory=list)
    returned: Any = None
    returned_by: str = ""
    status: int | None = None
    unserved: Stop | None = None


class Engine(ABC):
    """Runs one workflow on any number of tests, and touches nothing real.

    One that `is_installed_apart` is the platform's own, and too slow to try hundreds of edits on.
    """

    is_installed_apart = False
    services: tuple[str, ...] = ()  # What a test may name, beside the services of the catalogue's nodes.

    def __init__(self, workflow: Workflow) -> None:
        self.workflow = workflow

    @classmethod
    def notice(cls) -> str:
        """Give what a user must accept before the engine is installed."""
        return ""

    @classmethod
    def install(cls, progress: Callable[[str], None]) -> None:
        """Install the engine for this user: all of it, or nothing."""
        return None

    @classmethod
    def require(cls) -> None:
        """Raise NoEngine unless workflows can be run here."""
        return None

    @abstractmethod
    def run(self, services: Services) -> Trace:
        """Run `services.test`. A fault of the workflow is a Stop in the trace, never an exception."""
