"""The reference platform's dialect: `{"nodes": [...], "edges": [...]}` with `{{node.field}}`."""

from dataclasses import replace
from typing import Any

from flowassay.errors import quote
from flowassay.platforms.catalogue import ERROR, FIELD_TYPES, Param, branch_name
from flowassay.platforms.graph import (
    ABSENT,
    Condition,
    Derived,
    Node,
    Reference,
    Semantics,
    Workflow,
    type_of_value,
)
from flowassay.platforms.reading import Reading, matches_in
from flowassay.platforms.reference.templates import BRACES, DATE, parse_path, whole_path
from flowassay.platforms.rules import Findings, error


def _type_of_text(text: str, other_side: str) -> str:
    return "date" if DATE.fullmatch(text) else "string"


_SEMANTICS = Semantics(_type_of_text, indexes_arrays=True)


def read(data: Any, reading: Reading) -> Workflow | None:
    lists = reading.lists(data, "nodes")
    if lists is None:
        return None
    for raw in lists[0]:
        reading.add_node(str(raw["id"]), raw.get("type"), raw.get("params"))
    if not reading.nodes:
        return None
    for node in reading.nodes.values():
        reading.findings += _read_references(node)
        _read_outputs(node)
        _read_comparisons(node)
    for raw in lists[1]:
        if isinstance(raw, dict) and all(isinstance(raw.get(end), str | int) for end in ("from", "to")):
            source, target = str(raw["from"]), str(raw["to"])
            if reading.joins_nodes(source, target):
                _add_edge(reading.nodes[source], branch_name(raw.get("branch")), target, reading)
    return _with_loops(Workflow(reading.catalogue, reading.nodes, list(reading.edges), _SEMANTICS))


def _add_edge(source: Node, branch: str, target: str, reading: Reading) -> None:
    known = (*source.ports, ERROR) if source.can_fail else source.ports
    if source.spec and branch not in known:
        named = ", ".join(quote(port) for port in known if port)
        what = f"has no branch {quote(branch)}" if branch else "needs a branch on its edges"
        fix = f"Use {named}." if "" not in known else "Leave the branch out."
        message = f"{source.type} {what} (the edge to {quote(target)})."
        reading.report(error("unknown-branch", source.id, message, fix))
        branch = branch if "" not in known else ""
    reading.connect(source.id, branch, target)


def _with_loops(workflow: Workflow) -> Workflow:
    """Place nodes in the loop that alone leads to them, and drop the harmless edges back to it."""
    bodies = {
        loop.id: workflow.reachable
        - workflow.reached_from(workflow.starts, avoiding=(loop.id, loop.ports[0]))
        for loop in workflow.nodes.values()
        if loop.action == "loop"
    }
    for loop in sorted(bodies, key=lambda loop: -len(bodies[loop])):
        for name in bodies[loop]:
            workflow.nodes[name].parent = loop
    edges = [edge for edge in workflow.edges if edge.source not in bodies.get(edge.target, ())]
    return replace(workflow, edges=edges)


def _operand(value: Any) -> Any:
    path = whole_path(value)
    return Reference(path[0], path[1], path[2:]) if path else value


def _accepts(param: Param | None) -> tuple[str, ...]:
    """Anything can be written as text, so only other types restrict a reference."""
    if param is None or param.enum or "string" in param.types:
        return ()
    return tuple(kind for kind in param.types if kind in FIELD_TYPES)


def _read_references(node: Node) -> Findings:
    for name, value in node.params.items():
        accepts = _accepts(node.spec.params.get(name)) if node.spec and whole_path(value) else ()
        for inside in matches_in(value, BRACES):
            if path := parse_path(inside):
                node.references.append(Reference(path[0], path[1], path[2:], name, accepts))
            else:
                message = f"{quote('{{' + inside + '}}')} in {name} is not a reference."
                yield error("malformed-reference", node.id, message, "Write {{node_id.field}}.")


def _read_outputs(node: Node) -> None:
    if node.spec is None:
        return
    for name, param in node.spec.params.items():
        if "fields" in param.types and isinstance(fields := node.params.get(name, {}), dict):
            node.outputs |= {field: kind if kind in FIELD_TYPES else "any" for field, kind in fields.items()}
        elif "fields" in param.types:
            node.outputs_known = False
    if node.action == "map":
        values = node.param("values")
        node.outputs_known = isinstance(values, dict)
        for field, value in values.items() if node.outputs_known else ():
            operand = _operand(value)
            literal = "any" if value is None or isinstance(value, str) else type_of_value(value)
            node.outputs[field] = Derived(operand) if isinstance(operand, Reference) else literal
    elif node.action == "convert" and node.param("to") in FIELD_TYPES:
        node.outputs[node.spec.effect.output("value")] = node.param("to")


def _read_comparisons(node: Node) -> None:
    rules = node.param("rules") if node.action == "condition" else None
    for rule in rules if isinstance(rules, list) else ():
        if isinstance(rule, dict) and "left" in rule and "op" in rule:
            left, right = _operand(rule["left"]), _operand(rule.get("right", ABSENT))
            node.conditions.append(Condition(left, str(rule["op"]), right))
