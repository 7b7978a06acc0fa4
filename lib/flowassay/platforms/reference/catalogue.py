"""What a team's own catalogue must say for the engine to run its nodes."""

from collections.abc import Mapping

from flowassay.errors import InputError, quote, suggest
from flowassay.platforms.catalogue import ACTS_ON_THE_WORLD, FIELD_TYPES, NodeType, Operator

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
