"""What a team's own catalogue must say for the engine to run its nodes."""

from collections.abc import Mapping

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.platforms.catalogue import ACTS_ON_THE_WORLD, FIELD_TYPES, NodeType, Operator
from flowassay.platforms.reading import as_dict

NEEDED_ROLES = {
    "schedule": ("cron",),
    "generate": ("prompt",),
    "map": ("values",),
    "convert": ("value", "to"),
    "calculate": ("left", "op", "right"),
    "condition": ("rules",),
    "loop": ("items",),
}


def vet_node_type(node: NodeType, operators: Mapping[str, Operator], where: str) -> None:
    effect = node.effect
    named = [effect.target, *effect.text, *effect.params.values()]
    named += [effect.param(role) for role in NEEDED_ROLES.get(effect.action, ())]
    for param in node.params.values():
        named += as_dict(param.required)
    for name in filter(None, named):
        refuse_unknown(name, node.params, f"{where} needs a parameter {quote(name)}.")
    for output, kind in node.outputs.items():
        if kind != "any":
            refuse_unknown(kind, FIELD_TYPES, f"{where}.outputs.{output} cannot be {quote(kind)}.")
    if any(param.schema for param in node.params.values()):
        raise InputError(f"{where}: describe parameters with type and enum, not schema.")
    if effect.action in ("read", "fetch", *ACTS_ON_THE_WORLD) and not effect.service:
        raise InputError(f'{where}.effect: the key "service" is missing.')
    branches = 2 if effect.action in ("condition", "loop", "approve") else 0
    if len(node.branches) != branches:
        raise InputError(f"{where}.branches: a node whose action is {effect.action} has {branches} branches.")
    if effect.action == "condition" and not operators:
        raise InputError(f'{where} needs the top-level key "operators".')
