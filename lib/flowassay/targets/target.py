"""The one interface to whatever answers: a model, the user's own code, a service."""

import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal

import msgspec

from flowassay.prices import Tariff
from flowassay.records import FilePart, Messages, Part, Step, Tool, digest
from flowassay.storage.blobs import Blobs
from flowassay.targets.calls.redaction import Redactor

CallRole = Literal["generate", "review", "repair"]
# In a request's `setup`: when its trial was first tried, in seconds, and the variables that the turn before kept.
BEGAN, KEPT = "began", "kept"


@dataclass(frozen=True)
class Toolkit:
    """The tools on offer. `call` runs one by its name and arguments, and `time_limit` bounds a turn's seconds."""

    declared: Sequence[Tool]
    call: Callable[[str, Any], Step]
    time_limit: float = math.inf


@dataclass(frozen=True)
class Request:
    """What a target is handed. It never holds the case, so nothing expected can reach a target.

    `columns` has the case's tags that the arm asks for, and `setup` what a workflow starts from.
    """

    parts: Sequence[Part]
    role: CallRole = "generate"
    tools: Toolkit | None = None
    response_format: dict[str, Any] | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    setup: Mapping[str, Any] = field(default_factory=dict)

    @property
    def text(self) -> str:
        """The input's own text, without the prompt, the history or a repair's feedback."""
        return "\n\n".join(part for part in self.parts if isinstance(part, str))

    @property
    def files(self) -> list[FilePart]:
        """The images and documents."""
        return [part for part in self.parts if isinstance(part, FilePart)]

    @property
    def messages(self) -> Messages:
        """The parts as a chat. Adjacent texts and files are one message from the user; a file stays a reference."""
        messages: list[Any] = []
        for is_message, adjacent in groupby(self.parts, lambda part: isinstance(part, dict)):
            parts = list(adjacent)
            messages += parts if is_message else [{"role": "user", "content": _content(parts)}]
        return messages


def _content(parts: list[Part]) -> Any:
    if len(parts) == 1 and isinstance(parts[0], str):
        return parts[0]
    return [
        {"type": "text", "text": part} if isinstance(part, str) else msgspec.to_builtins(part)
        for part in parts
        if part
    ]


@dataclass(frozen=True)
class Stage:
    """The bounds of one node's calls in one run of a workflow. `most_calls` is None if only a run can tell.

    A call has the node's own tokens, the case's input so many times, and so many `values` from other nodes.
    `on_ways` says, for each way through the workflow, whether the node is on it.
    """

    fewest_calls: int
    most_calls: int | None
    fewest_tokens: float
    most_tokens: float
    inputs: int
    values: int
    on_ways: tuple[bool, ...]


Ask = Callable[["Endpoint", Request], Awaitable[Step]]


class Target(ABC):
    """Answers a request. With `runs_tools` it calls the tools itself, and does not ask for them.

    A workflow has `stages`, which say what it would call.
    """

    takes_files = False
    runs_tools = False
    stages: Sequence[tuple["Endpoint", Stage]] | None = None

    @property
    def reads_prompt(self) -> bool:
        return True

    @property
    def endpoints(self) -> Sequence["Endpoint"]:
        """All that it calls through `ask`. What it does in any other way is neither limited nor capped."""
        return ()

    def objection_to(self, file: FilePart) -> str | None:
        """Say why it cannot take this file, as the end of a sentence, if that is so. It makes no call."""
        return None if self.takes_files else "it takes text alone"

    def expect(self, conversations: bool) -> None:
        """Hear, before any call, whether some of the study's cases have earlier turns."""
        return None

    def has_room_for(self, request: Request) -> bool:
        """Tell whether a repair's text is within the length that its input is known to allow."""
        return True

    def require(self) -> None:
        """Raise InputError if this machine lacks something that it needs."""
        return None

    @abstractmethod
    async def respond(self, request: Request, ask: Ask) -> list[Step]:
        """Give the steps that it took. The last holds the answer, or the `error` in its place."""


class Endpoint(Target):
    """A target that answers with one call. A subclass writes `send`, and gets retries, limits and resuming.

    `identity` is all that decides an answer besides the request. Endpoints at one `address` share their limits.
    `key_variables` are the environment variables whose values are kept out of every file.
    """

    key_variables: Sequence[str] = ()
    attempts: int | None = None

    def __init__(self, name: str, identity: Any) -> None:
        self.name, self.identity = name, identity
        self.address: Hashable = name

    @property
    def endpoints(self) -> Sequence["Endpoint"]:
        return (self,)

    @property
    def tariff(self) -> Tariff | None:
        """How its tokens are billed, or None if what a call takes cannot be told beforehand."""
        return None

    async def respond(self, request: Request, ask: Ask) -> list[Step]:
        return [await ask(self, request)]

    def connect(self, redactor: Redactor, blobs: Blobs | None) -> str | None:
        """Get ready for the first call, and say why none could succeed if that is plain. `blobs` has the files."""
        return None

    def stored(self, request: Request) -> dict[str, Any]:
        """Describe the request as its step keeps it."""
        return {"target": self.name, "messages": request.messages}

    def request_digest(self, request: Request) -> str:
        """Name the request, so that an unfinished trial finds the reply that it has paid for."""
        return digest([self.identity, request.messages])

    @abstractmethod
    async def send(self, request: Request, timeout: float, leaving: Callable[[], None]) -> Step:
        """Try once, and give the reply with its measures, or raise RequestError.

        Call `leaving` as the request goes out, which lets the next one go. It is cancelled after `timeout` seconds.
        """


def endpoints_of(targets: Sequence[Target]) -> list[Endpoint]:
    """List all that these targets call."""
    return [endpoint for target in targets for endpoint in target.endpoints]
