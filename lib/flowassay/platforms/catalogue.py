"""A platform's node types as data. The schema, the checks, the dry run and the prompt all read it."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from flowassay.errors import InputError, quote, suggest
from flowassay.inputs.validation import Strict, convert
from flowassay.inputs.yamlfiles import read_yaml
from flowassay.records import Severity

PLATFORMS = Path(__file__).with_name("catalogues")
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
NEEDED_ROLES = {
    "schedule": ("cron",),
    "generate": ("prompt",),
    "map": ("values",),
    "convert": ("value", "to"),
    "calculate": ("left", "op", "right"),
    "condition": ("rules",),
    "loop": ("items",),
}


class Param(Strict, frozen=True, kw_only=True):
    """`required` may name the values of another parameter that make this one necessary."""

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


class Effect(Strict, frozen=True, kw_only=True):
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
    effect: Effect = Effect()

    @property
    def ports(self) -> tuple[str, ...]:
        return tuple(branch_name(branch) for branch in self.branches) or ("",)


class Operator(Strict, frozen=True, kw_only=True):
    """Without `types` it applies to any value."""

    means: Meaning
    types: list[str] = []

    @property
    def unary(self) -> bool:
        return self.means in ("empty", "not_empty")


class Example(Strict, frozen=True, kw_only=True):
    request: str
    workflow: dict[str, Any]


class Catalogue(Strict, frozen=True, kw_only=True):
    """`packages` lists, by package, the names of further node types that exist and are not described."""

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
    """JSON and YAML both invite a bare true where "true" is meant."""
    return str(branch).lower() if isinstance(branch, bool) else str(branch or "")


@cache
def bundled(name: str) -> Catalogue:
    return read_catalogue(PLATFORMS / f"{name}.yaml")


def read_catalogue(path: Path) -> Catalogue:
    catalogue = convert(read_yaml(path), Catalogue, path)
    if not any(node.effect.action in TRIGGERS for node in catalogue.nodes.values()):
        raise InputError(f"{path}: no node starts a workflow. Give one `effect: {{action: receive}}`.")
    for name, node in catalogue.nodes.items():
        if catalogue.dialect == "reference":
            _check_node_type(node, catalogue.operators, f"{path}: nodes.{name}")
        elif any("$" in json.dumps(param.schema) for param in node.params.values()):
            raise InputError(
                f"{path}: nodes.{name}: a parameter's schema cannot use $ref or other $ keywords."
            )
    return catalogue


def _check_node_type(node: NodeType, operators: Mapping[str, Operator], where: str) -> None:
    effect = node.effect
    named = [effect.target, *effect.text, *effect.params.values()]
    named += [effect.param(role) for role in NEEDED_ROLES.get(effect.action, ())]
    named += [
        other
        for param in node.params.values()
        if isinstance(param.required, dict)
        for other in param.required
    ]
    for name in named:
        if name and name not in node.params:
            raise InputError(f"{where} needs a parameter {quote(name)}. {suggest(name, node.params)}")
    for output, kind in node.outputs.items():
        if kind not in (*FIELD_TYPES, "any"):
            raise InputError(
                f"{where}.outputs.{output} cannot be {quote(kind)}. {suggest(kind, FIELD_TYPES)}"
            )
    if any(param.schema for param in node.params.values()):
        raise InputError(f"{where}: describe parameters with type and enum, not schema.")
    if effect.action in ("read", "fetch", *ACTS_ON_THE_WORLD) and not effect.service:
        raise InputError(f'{where}.effect: the key "service" is missing.')
    branches = 2 if effect.action in ("condition", "loop", "approve") else 0
    if len(node.branches) != branches:
        raise InputError(f"{where}.branches: a node whose action is {effect.action} has {branches} branches.")
    if effect.action == "condition" and not operators:
        raise InputError(f'{where} needs the top-level key "operators".')
