"""What an engine is: it takes a workflow and a test, and says what happened."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from flowassay.errors import InputError
from flowassay.platforms.graph import Workflow
from flowassay.platforms.testing.asking import Writing
from flowassay.platforms.testing.credentials import Hider
from flowassay.platforms.testing.fixtures import Data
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


@dataclass(frozen=True)
class ModelCall:
    """What a node asks of a model. `messages` and `tools` are as OpenAI's chat API takes them.

    `parameters` are the node's own, such as its temperature. `schema` is the JSON Schema of the reply, if any.
    """

    node: str
    messages: list[dict[str, Any]]
    parameters: dict[str, Any] = field(default_factory=dict)
    stop: list[str] = field(default_factory=list)
    schema: dict[str, Any] | None = None
    tools: list[dict[str, Any]] | None = None


@dataclass(frozen=True)
class ModelAnswer:
    """A model's reply. Each of its `tool_calls` is as OpenAI gives it: {id, function: {name, arguments}}.

    With an `error` the call failed, and so does the node.
    """

    text: str
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    error: str = ""


@dataclass(frozen=True)
class Step:
    """One run of one node. A failure is `handled` if a retry, a default or an error branch took it up.

    Long values in `inputs` and `outputs` are cut, and the workflow's secrets are left out.
    `misread` says why the node could not use its model's reply, whether it failed or went on.
    """

    node: str
    status: Literal["succeeded", "handled", "failed"]
    seconds: float = field(compare=False)
    inputs: dict[str, Any] = field(default_factory=dict)
    outputs: dict[str, Any] = field(default_factory=dict)
    error: str = ""
    misread: str = ""


@dataclass(frozen=True)
class Doubt:
    """Something rests on data that was made up for the node `source`.

    If `is_writing`, that data is only a model's free text, which stands whole in its marker.
    """

    source: str
    is_writing: bool = False


@dataclass
class Doubts:
    """What a run made up, by node and in words, and all that rests on that.

    `outputs` are the workflow's, by name. `inputs` has the nodes that read such data, and `route` those that ran
    or were skipped because of it. `senders` are the nodes that can have an effect. `withheld` has the texts that
    only a node which was surely skipped would have given, and whether the test gave each.
    `guessed` are the nodes whose branch such data chose.
    """

    made_up: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, Doubt] = field(default_factory=dict)
    inputs: dict[str, Doubt] = field(default_factory=dict)
    route: dict[str, Doubt] = field(default_factory=dict)
    senders: set[str] = field(default_factory=set)
    withheld: dict[str, bool] = field(default_factory=dict)
    guessed: set[str] = field(default_factory=set)

    def described(self, doubt: Doubt, workflow: Workflow) -> str:
        where = f" for {workflow.named(doubt.source)}" if doubt.source else ""
        return f"what was made up{where}: {self.made_up.get(doubt.source, 'its result')}"


@dataclass
class Trace:
    """What happened in one test.

    `outputs` are what the workflow returned, and `effects` what it did to the services. `ran` has the nodes
    in the order in which they started, and `taken` each (node, port) by which the run went on.
    `returned` is the whole of what the node `returned_by` gave: a response's body, or a list of items.
    `unserved` is the node that needed what no stand-in can give. The run ended there, and proves nothing.
    So it is with a failure that made-up data may have caused. `doubts` says what else rests on such data.
    `writings` are the texts that the test gave as a model's. `requests` are all those to the web, even if they
    read or failed. `parameters` has, for the trigger and each node that a fixture replaced, those of each call.
    """

    outputs: dict[str, Any] = field(default_factory=dict)
    effects: list[Effect] = field(default_factory=list)
    ran: list[str] = field(default_factory=list)
    taken: dict[tuple[str, str], None] = field(default_factory=dict)
    stops: list[Stop] = field(default_factory=list)
    returned: Any = None
    returned_by: str = ""
    kept: dict[str, Any] = field(default_factory=dict)  # A conversation's variables, even after a failure.
    status: int | None = None
    unserved: Stop | None = None
    steps: list[Step] = field(default_factory=list)
    doubts: Doubts = field(default_factory=Doubts)
    writings: list[Writing] = field(default_factory=list)
    requests: list[Effect] = field(default_factory=list)
    parameters: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    @property
    def whole_output(self) -> Any:
        """The list of items if there are several or a caller gets a list, and otherwise the `outputs`."""
        is_list = isinstance(self.returned, list) and len(self.returned) > (self.status is None)
        return self.returned if is_list else self.outputs


class Engine(ABC):
    """Runs one workflow on any number of tests, and touches nothing real.

    One that `is_installed_apart` is the platform's own, and too slow to try hundreds of edits on.
    """

    name = ""  # What `flowassay engine install` calls it.
    guide = ""  # Comment lines for a drafted test file, if the usual ones do not fit.
    is_installed_apart = False
    takes_files = False  # Whether {"file": name} in a test is a file, and not only data.
    # Whether a request that writes is as likely to be a question, and so no effect to list.
    asks_by_post = False
    services: tuple[str, ...] = ()  # What a test may name, beside the services of the catalogue's nodes.

    def __init__(self, workflow: Workflow) -> None:
        self.workflow = workflow

    @classmethod
    def notice(cls) -> str:
        """Give what a user must accept before the engine is installed, if anything."""
        return ""

    @classmethod
    def install(cls, progress: Callable[[str], None], python: Path | None = None) -> None:
        """Install the engine for this user: all of it, or nothing. `python` is for one that runs on Python."""
        return None

    @classmethod
    def require(cls) -> None:
        """Raise NoEngine unless workflows can be run here."""
        return None

    @classmethod
    def malformed(cls, services: Services) -> Iterator[str]:
        """Say which of a test's fixtures no workflow could be given."""
        return iter(())

    def problems(self, services: Services) -> Iterator[str]:
        """Say what a test names or gives that this workflow cannot take. This needs no install."""
        if services.test.history or not isinstance(services.test.query, dict):
            yield "only a Dify chatflow takes a history, or a message as its query."

    def asking_nodes(self) -> list[str]:
        """Give the nodes that may call a model."""
        return [name for name, node in self.workflow.nodes.items() if node.action == "generate"]

    def reply_behind(self, node: str, items: list[Any]) -> Any:
        """Give the web's reply from which a node makes these items, or None if it is no plain request."""
        return None

    def empty_tables(self) -> Data:
        """Give, as fixtures, the tables to which the workflow adds rows, with the columns that it knows of."""
        return {}

    def skeleton(self, trace: Trace) -> Data:
        """Give the fixture for want of which a run ended, with FILL_IN for each value that the workflow reads."""
        return {}

    def secrets(self, environment: dict[str, Any]) -> list[str]:
        """Give the values of what the workflow declares to be secret, in its export and in a test's `environment`."""
        return []

    def hider(self, fixtures: Sequence[Data] = ()) -> Hider:
        """Give a hider of the credentials in the export, and in the environment that fixtures give it."""
        workflow, given = self.workflow, [each.get("env", {}) for each in fixtures]
        declared = [secret for each in [{}, *given] for secret in self.secrets(each)]
        parameters = [node.params for node in workflow.nodes.values()]
        return Hider(
            workflow.settings.get("export"), parameters, given, nodes=workflow.nodes, declared=declared
        )

    @abstractmethod
    def run(self, services: Services) -> Trace:
        """Run `services.test`. A fault of the workflow is a Stop in the trace, never an exception."""
