"""Whether a task's tests are strong enough to tell its reference from near misses."""

from collections.abc import Iterator
from dataclasses import replace

from flowassay.errors import quote
from flowassay.kinds.workflow.dryrun.suite import Suite
from flowassay.platforms.graph import Node, Workflow

_NEAR_MISSES = {
    "greater": ("at_least", "less", "at_most"),
    "at_least": ("greater", "less", "at_most"),
    "less": ("at_most", "greater", "at_least"),
    "at_most": ("less", "greater", "at_least"),
}


def blind_spots(reference: Workflow, suite: Suite) -> Iterator[str]:
    """Each change to the reference that no test notices."""
    taken = {port for result in suite.run(reference) for port in result.outcome.taken}
    for source, port in dict.fromkeys((edge.source, edge.port) for edge in reference.edges):
        if (source, port) not in taken:
            yield f"No test takes the branch {quote(port)} of {quote(source)}."
    for node in reference.nodes.values():
        for change, params in _near_misses(reference, node):
            changed = replace(reference, nodes={**reference.nodes, node.id: replace(node, params=params)})
            if all(result.passed for result in suite.run(changed)):
                yield f"The tests still pass if {quote(node.id)} {change}."


def _near_misses(workflow: Workflow, node: Node) -> Iterator[tuple[str, dict[str, object]]]:
    assert node.spec
    effect = node.spec.effect
    where = node.param("where") if node.action in ("read", "write") else None
    for column in where if isinstance(where, dict) else ():
        rest = {key: value for key, value in where.items() if key != column} if where else {}
        yield f"does not filter on {column}", {**node.params, effect.param("where"): rest}
    values = node.param("values") if node.action in ("write", "send") else None
    for column in values if isinstance(values, dict) else ():
        yield (
            f"writes nonsense to {column}",
            {**node.params, effect.param("values"): {**(values or {}), column: None}},
        )
    if node.action != "condition":
        return
    operators, rules = workflow.catalogue.operators, node.param("rules")
    for index, rule in enumerate(rules):
        meaning = operators[rule["op"]].means
        opposite = meaning.removeprefix("not_") if meaning.startswith("not_") else f"not_{meaning}"
        variants = [
            (f"uses {name} for {rule['op']}", [{**rule, "op": name}])
            for name, operator in operators.items()
            if operator.means in _NEAR_MISSES.get(meaning, (opposite,))
        ]
        variants += [(f"drops rule {index + 1}", [])] * (len(rules) > 1)
        for change, replacement in variants:
            yield (
                change,
                {**node.params, effect.param("rules"): [*rules[:index], *replacement, *rules[index + 1 :]]},
            )
