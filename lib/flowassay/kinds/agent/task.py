"""What an agent case holds."""

import re
from typing import Annotated, Any

from msgspec import Meta

from flowassay.inputs.schemas import Schema
from flowassay.inputs.validation import Strict

Database = dict[str, list[dict[str, Any]]]
Fact = str | int | float | list[str | int | float]


class Setup(Strict, frozen=True, kw_only=True):
    """What the agent meets. `turns` are the user's messages before the case's input.

    `asks` has the JSON Schema of each value that it should report.
    """

    turns: Annotated[list[str], Meta(max_length=100)] = []
    tools: list[str] = []
    data: Database = {}
    policy: str = ""
    asks: dict[str, dict[str, Any]] = {}


class ExpectedCall(Strict, frozen=True, kw_only=True):
    """A call of a tool. Arguments that it does not name may be anything."""

    tool: str
    arguments: dict[str, Any] = {}


class Expected(Strict, frozen=True, kw_only=True):
    """What it should do, which it never sees. The `steps` that write are the whole expected end state."""

    steps: list[ExpectedCall] = []
    values: dict[str, Any] = {}
    forbid: list[ExpectedCall | str] = []
    mentions: list[Fact] = []
    avoid: list[Fact] = []
    refuse: bool = False
    max_words: Annotated[int, Meta(ge=1)] | None = None

    @property
    def forbidden(self) -> list[ExpectedCall]:
        return [ExpectedCall(tool=each) if isinstance(each, str) else each for each in self.forbid]


def schema_of(expected: Any) -> Schema:
    """Describe the type of an expected value, and give nothing else of it away."""
    match expected:
        case bool():
            return {"type": "boolean"}
        case int() | float():
            return {"type": "number"}
        case str() if re.fullmatch(r"\d{4}-\d\d-\d\d", expected):
            return {"type": "string", "format": "date"}
        case list():
            return {"type": "array", "items": schema_of(next(iter(expected), ""))}
        case {"any_of": [first, *_]}:
            return schema_of(first)
        case dict() if expected and "mentions" not in expected:
            return {"type": "object", "properties": {key: schema_of(each) for key, each in expected.items()}}
    return {"type": "string"}
