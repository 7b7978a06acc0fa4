"""A platform's node types as data. The schema, the checks, the dry run and the prompt all read it."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from flowassay.errors import InputError
from flowassay.inputs.validation import Strict, convert
from flowassay.inputs.yamlfiles import read_yaml
from flowassay.records import Severity

FIELD_TYPES = ("string", "number", "boolean", "date", "array", "object")
ERROR = "error"

ParamType = Literal[
    "string", "number", "boolean", "date", "array", "object", "any", "fields", "rules", "cron", "timezone"
]
Action = Literal[
    "schedule", "receive", "read", "fetch", "write", "send", "approve", "generate",
    "map", "convert", "calculate", "condition", "loop", "end", "compute",
]  # fmt: skip
Meaning = Literal[
    "equal", "not_equal", "greater", "at_least", "less", "at_most", "contains", "not_contains",
    "in", "not_in", "starts_with", "ends_with", "empty", "not_empty",
]  # fmt: skip

TRIGGERS = ("schedule", "receive")
ACTS_ON_THE_WORLD = ("write", "send", "approve")


class Param(Strict, frozen=True, kw_only=True):
    """A node type's parameter. `required` may name the values of another that make it necessary."""

    type: ParamType | list[ParamType] = "any"
    enum: list[Any] = []
    required: bool | dict[str, list[Any]] = True
    default: Any = None
    about: str = ""
    schema: dict[str, Any] = {}
    selects: list[str] = []

    @property
    def types(self) -> list[str]:
        return [self.type] if isinstance(self.type, str) else list(self.type)


class Behaviour(Strict, frozen=True, kw_only=True):
    """What a node does in the dry run. `params` and `outputs` give the platform's names for ours."""

    action: Action = "compute"
    service: str = ""
    target: str = ""
    values: str = "values"
    text: list[str] = []
    params: dict[str, str] = {}
    outputs: dict[str, str] = {}

    def param(self, role: str) -> str:
        return self.values if role == "values" else self.params.get(role, role)

    def output(self, role: str) -> str:
        return self.outputs.get(role, role)


class NodeType(Strict, frozen=True, kw_only=True):
    about: str = ""
    params: dict[str, Param] = {}
    outputs: dict[str, str] = {}
    branches: list[str | bool] = []
    can_fail: bool = False
    makes: str = ""
    needs: list[str] = []
    effect: Behaviour = Behaviour()

    @property
    def ports(self) -> tuple[str, ...]:
        return tuple(branch_name(branch) for branch in self.branches) or ("",)


class Operator(Strict, frozen=True, kw_only=True):
    """An operator of conditions. Without `types` it applies to any value."""

    means: Meaning
    types: list[str] = []

    @property
    def unary(self) -> bool:
        return self.means in ("empty", "not_empty")


class Example(Strict, frozen=True, kw_only=True):
    request: str
    workflow: dict[str, Any]


class Catalogue(Strict, frozen=True, kw_only=True):
    """A platform's node types. `packages` names, by package, more that exist and are not described."""

    name: str
    dialect: Literal["reference", "chat2workflow", "dify", "n8n"] = "reference"
    format: str = ""
    packages: dict[str, str] = {}
    notes: list[str] = []
    severity: dict[str, Severity] = {}
    operators: dict[str, Operator] = {}
    nodes: Annotated[dict[str, NodeType], Meta(min_length=1)]
    examples: dict[str, Example] = {}


def branch_name(branch: object) -> str:
    """Give a branch as text. JSON and YAML both invite a bare true where "true" is meant."""
    return str(branch).lower() if isinstance(branch, bool) else str(branch or "")


@cache
def bundled(name: str) -> Catalogue:
    """Read the catalogue in a platform's folder."""
    return read_catalogue(Path(__file__).parent / name / "catalogue.yaml")


def read_catalogue(path: Path) -> Catalogue:
    catalogue = convert(read_yaml(path), Catalogue, path)
    if not any(node.effect.action in TRIGGERS for node in catalogue.nodes.values()):
        raise InputError(f"{path}: no node starts a workflow. Give one `effect: {{action: receive}}`.")
    return catalogue
