"""What an agent's tool is, and reading a file of them."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs.schemas import Schema, closed, fields_of, vetted
from flowassay.inputs.usercode import load_function
from flowassay.inputs.validation import Strict, convert
from flowassay.inputs.yamlfiles import read_yaml
from flowassay.records import Tool
from flowassay.targets.toolcalls import REPORT


class AgentTool(Strict, frozen=True, kw_only=True):
    """A tool that is simulated on a case's tables, is the user's `function`, or is inside the user's own agent.

    One of `reads`, `lists`, `adds` and `updates` names its table. An update finds its row by the first parameter.
    A tool that is not simulated says whether it `changes` anything.
    """

    description: str
    parameters: dict[str, Any] = {}
    reads: str = ""
    lists: str = ""
    adds: str = ""
    updates: str = ""
    sql: bool = False
    needs: dict[str, str] = {}
    function: str = ""
    changes: bool | None = None

    @property
    def is_simulated(self) -> bool:
        return bool(self.reads or self.lists or self.adds or self.updates or self.sql)

    @property
    def can_run(self) -> bool:
        return self.is_simulated or bool(self.function)

    @property
    def writes(self) -> bool:
        return bool(self.adds or self.updates or self.changes)

    @property
    def has_whole_schema(self) -> bool:
        """Whether `parameters` is a JSON Schema, and not the short form: a schema for each required parameter."""
        listed = self.parameters.get("properties")
        lists_fields = isinstance(listed, dict) and all(isinstance(each, dict) for each in listed.values())
        return self.parameters.get("type") == "object" or bool(listed and lists_fields)

    @property
    def schema(self) -> Schema:
        if self.has_whole_schema:
            return {"type": "object", "properties": {}} | self.parameters
        return closed(self.parameters, list(self.parameters))

    @property
    def fields(self) -> dict[str, Schema]:
        return fields_of(self.schema, self.schema)

    def declared(self, name: str) -> Tool:
        return Tool(name, self.description, self.schema, self.function)


Toolbox = dict[str, AgentTool]


def read_tools(path: Path) -> Toolbox:
    """Read and check a study's own tools, and load their functions."""
    return {name: _loaded(name, tool, path) for name, tool in convert(read_yaml(path), Toolbox, path).items()}


def _loaded(name: str, tool: AgentTool, path: Path) -> AgentTool:
    where = f"{path}: {name}"
    if name == REPORT:
        raise InputError(f"{where} is the name of the built-in tool that ends a task. Choose another.")
    ways = sum(map(bool, (tool.reads, tool.lists, tool.adds, tool.updates, tool.sql, tool.function)))
    if ways > 1 or (not ways and tool.changes is None):
        raise InputError(
            f"{where} needs exactly one of reads, lists, adds, updates, sql and function. "
            "A tool inside your own agent needs only changes: true or false."
        )
    if tool.function and tool.changes is None:
        raise InputError(
            f"{where} must say whether its function changes anything. Add changes: true or false."
        )
    if not tool.is_simulated and tool.needs:
        raise InputError(f"{where}: needs is only for tools that work on a case's tables.")
    if tool.is_simulated and tool.changes is not None:
        raise InputError(f"{where}: changes is not for tools that work on a case's tables. Remove it.")
    schema = vetted(tool.schema, path, path.parent, name)
    tool = replace(tool, parameters=schema) if tool.has_whole_schema else tool
    fields = list(tool.fields)
    if (tool.updates and len(fields) < 2) or (tool.sql and len(fields) != 1):
        raise InputError(f"{where}: an update takes a key and new values, and sql takes the query alone.")
    if (tool.updates or tool.sql) and fields[0] not in schema.get("required", ()):
        raise InputError(f"{where}: its first parameter, {quote(fields[0])}, must be required.")
    for key in tool.needs:
        refuse_unknown(key, fields, f"{where}.needs has no parameter {quote(key)}.")
    handle = tool.function and load_function(tool.function, path.parent, f"{where}.function", name)
    return replace(tool, function=handle)


def bundled_tools() -> Toolbox:
    """Read the tools that every study has. They are part of each arm's fingerprint, so an edit makes all runs stale."""
    return convert(read_yaml(Path(__file__).with_name("tools.yaml")), Toolbox, "tools.yaml")


def as_run(toolbox: Toolbox) -> Toolbox:
    """Leave out what only grading needs, so that a change to it makes no trial stale."""
    return {name: replace(tool, changes=None) for name, tool in toolbox.items() if tool.can_run}
