"""What each kind of node does. Each returns its outputs and the index of the branch that it takes."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from flowassay.errors import quote
from flowassay.platforms.catalogue import Catalogue, NodeType
from flowassay.platforms.reading import as_dict
from flowassay.platforms.reference import operations
from flowassay.platforms.reference.operations import has_type
from flowassay.platforms.testing.services import Effect, Services
from flowassay.platforms.testing.values import NodeFailure, WorkflowFault, as_text

Performed = tuple[dict[str, Any], int]

_PLACEHOLDERS = {"number": 1001, "boolean": True, "array": [], "object": {}}


@dataclass(frozen=True)
class NodeRun:
    """One node about to run, with its references filled and its defaults in place."""

    node: str
    spec: NodeType
    params: dict[str, Any]
    services: Services
    catalogue: Catalogue

    @property
    def service(self) -> str:
        return self.spec.effect.service

    @property
    def target(self) -> Any:
        return self.params.get(self.spec.effect.target, "")

    def get(self, role: str, kind: str = "", default: Any = None) -> Any:
        name = self.spec.effect.param(role)
        if name not in self.params:
            return default
        if kind and not has_type(self.params[name], kind):
            raise WorkflowFault(f"{name} is {quote(self.params[name])}, not of type {kind}")
        return self.params[name]

    def outputs(self, **by_role: Any) -> dict[str, Any]:
        return {self.spec.effect.output(role): value for role, value in by_role.items()}

    def reach(self, target: Any) -> None:
        self.services.caller = (self.node,)
        self.services.reach(self.service, target, self.params)

    def declared_fields(self) -> dict[str, Any]:
        declared = [
            self.params.get(name) for name, param in self.spec.params.items() if param.type == "fields"
        ]
        return {name: kind for fields in declared for name, kind in as_dict(fields).items()}

    def reply(self) -> dict[str, Any]:
        """The declared outputs, from the fixture for this target where there is one."""
        known, body = self.services.holding(self.service, self.target)
        outputs = {
            name: _PLACEHOLDERS.get(kind, f"{self.service.upper()}-1001")
            for name, kind in self.spec.outputs.items()
        }
        outputs |= {name: body[name] for name in outputs if isinstance(body, dict) and name in body}
        return outputs | self.outputs(body=body if known else {})


def schedule(call: NodeRun) -> Performed:
    return call.outputs(today=call.services.test.today), 0


def receive(call: NodeRun) -> Performed:
    payload = call.services.test.input
    fields = call.declared_fields()
    for name, kind in fields.items():
        if payload.get(name) is not None and not has_type(payload[name], str(kind)):
            raise WorkflowFault(f"{name} is declared as {kind}, and arrives as {quote(payload[name])}")
    fixed = {name: payload.get(name) for name in call.spec.outputs} | call.outputs(body=payload)
    return fixed | {name: payload.get(name) for name in fields}, 0


def read(call: NodeRun) -> Performed:
    call.reach(call.target)
    rows = call.services.read(call.service, call.target, call.get("where", "object", {}))
    return call.outputs(rows=rows, first=rows[0] if rows else None, count=len(rows)), 0


def fetch(call: NodeRun) -> Performed:
    call.reach(call.target)
    if not call.services.holding(call.service, call.target)[0]:
        raise NodeFailure(f"{call.service} has nothing at {quote(call.target)}")
    return call.reply(), 0


def write(call: NodeRun) -> Performed:
    call.reach(call.target)
    row, where = call.get("values", "object", {}), call.get("where", "object", {})
    mode = call.get("mode", default="insert")
    count = call.services.write(call.node, call.service, call.target, mode, row, where)
    return call.reply() | call.outputs(count=count), 0


def send(call: NodeRun) -> Performed:
    effect = call.spec.effect
    targets = call.target if isinstance(call.target, list) else [call.target]
    if effect.target and "array" in call.spec.params[effect.target].types:
        targets = [part.strip() for target in targets for part in re.split("[,;]", as_text(target))]
    for target in targets:
        call.reach(target)
    details = {
        name: value for name, value in call.params.items() if name not in (effect.target, effect.values)
    }
    text = "\n".join(as_text(details.pop(name, "")) for name in effect.text)
    details |= call.get("values", "object", {})
    call.services.sent += [
        Effect(call.service, as_text(target), details, call.node, text) for target in targets
    ]
    return call.reply(), 0


def approve(call: NodeRun) -> Performed:
    send(call)
    rejected = bool(call.services.listed(call.services.test.rejects, call.service, call.target, call.params))
    return call.outputs(approved=not rejected, comment=call.services.test.comment), int(rejected)


def generate(call: NodeRun) -> Performed:
    prompt = as_text(call.get("prompt"))
    call.services.caller = (call.node,)
    call.services.note_question(prompt)
    call.reach("")
    text, fields = call.services.generate(prompt, call.get("choices", "array", []), call.declared_fields())
    return call.outputs(text=text) | fields, 0


def calculate(call: NodeRun) -> Performed:
    return call.outputs(value=operations.calculate(call.get("left"), call.get("op"), call.get("right"))), 0


def condition(call: NodeRun, rules: Any, filled: Callable[[Any], Any]) -> Performed:
    """Test the rules. They are filled one at a time, so that an earlier one can guard a later one."""

    def holds(rule: Any) -> bool:
        operator = call.catalogue.operators.get(str(rule.get("op"))) if isinstance(rule, dict) else None
        if operator is None:
            raise WorkflowFault(f"{quote(rule)} is no rule")
        return operations.holds(operator.means, filled(rule.get("left")), filled(rule.get("right")))

    if not isinstance(rules, list):
        raise WorkflowFault("its rules are not a list")
    combine = any if call.get("match") in ("any", "or") else all
    return {}, 0 if combine(map(holds, rules)) else 1


ACTIONS: dict[str, Callable[[NodeRun], Performed]] = {
    "schedule": schedule,
    "receive": receive,
    "read": read,
    "fetch": fetch,
    "write": write,
    "send": send,
    "approve": approve,
    "generate": generate,
    "map": lambda call: (dict(call.get("values", "object", {})), 0),
    "convert": lambda call: (call.outputs(value=operations.convert(call.get("value"), call.get("to"))), 0),
    "calculate": calculate,
    "compute": lambda call: (call.reply(), 0),
    "end": lambda call: ({}, 0),
}
