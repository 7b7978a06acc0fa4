"""What an agent case holds, and what a simulated tool is."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs.schemas import closed, vetted
from flowassay.inputs.validation import Strict, convert
from flowassay.inputs.yamlfiles import read_yaml
from flowassay.records import Tool

Database = dict[str, list[dict[str, Any]]]
Fact = str | int | float | list[str | int | float]


class Setup(Strict, frozen=True, kw_only=True):
    """What the agent meets. `turns` are the user's messages before the case's input."""

    turns: Annotated[list[str], Meta(max_length=100)] = []
    tools: list[str] = []
    data: Database = {}
    policy: str = ""


class ExpectedCall(Strict, frozen=True, kw_only=True):
    tool: str
    arguments: dict[str, Any] = {}


class Expected(Strict, frozen=True, kw_only=True):
    """What it should do, which it never sees. The `steps` that write are the whole expected end state."""

    steps: list[ExpectedCall] = []
    mentions: list[Fact] = []
    avoid: list[Fact] = []
    refuse: bool = False
    max_words: Annotated[int, Meta(ge=1)] | None = None


class SimulatedTool(Strict, frozen=True, kw_only=True):
    """A tool that works on a case's tables.

    One of `reads`, `lists`, `adds` and `updates` names its table. An update finds its row by the first parameter.
    """

    description: str
    parameters: dict[str, dict[str, Any]] = {}
    reads: str = ""
    lists: str = ""
    adds: str = ""
    updates: str = ""
    sql: bool = False
    needs: dict[str, str] = {}

    @property
    def writes(self) -> str:
        return self.adds or self.updates

    def declared(self, name: str) -> Tool:
        return Tool(name, self.description, closed(self.parameters, list(self.parameters)))


Toolbox = dict[str, SimulatedTool]


def read_tools(path: Path) -> Toolbox:
    tools = convert(read_yaml(path), Toolbox, path)
    for name, tool in tools.items():
        if sum(map(bool, (tool.reads, tool.lists, tool.adds, tool.updates, tool.sql))) != 1:
            raise InputError(f"{path}: {name} needs exactly one of reads, lists, adds, updates and sql.")
        if (tool.updates and len(tool.parameters) < 2) or (tool.sql and len(tool.parameters) != 1):
            raise InputError(
                f"{path}: {name}: an update takes a key and new values, and sql takes the query alone."
            )
        for key in tool.needs:
            refuse_unknown(key, tool.parameters, f"{path}: {name}.needs has no parameter {quote(key)}.")
        vetted(tool.declared(name).parameters, path, path.parent, name)
    return tools


def bundled_tools() -> Toolbox:
    return convert(read_yaml(Path(__file__).with_name("tools.yaml")), Toolbox, "tools.yaml")
