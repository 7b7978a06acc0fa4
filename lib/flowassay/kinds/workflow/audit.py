"""Whether a task's tests are strong enough to tell its reference from near misses."""

from collections.abc import Iterator

from flowassay.errors import quote
from flowassay.platforms.catalogue import ERROR
from flowassay.platforms.graph import Node, Workflow
from flowassay.platforms.reading import as_dict
from flowassay.platforms.testing.marking import Marking, NearMiss
from flowassay.platforms.testing.suite import Suite

_NEAR_MISSES = {
    "greater": ("at_least", "less", "at_most"),
    "at_least": ("greater", "less", "at_most"),
    "less": ("at_most", "greater", "at_least"),
    "at_most": ("less", "greater", "at_least"),
}


def blind_spots(marking: Marking, suite: Suite) -> Iterator[str]:
    """Describe each change to the reference that no test notices."""
    reference = marking.workflow
    taken = {port for result in suite.run(reference) for port in result.trace.taken}
    for source, port in dict.fromkeys((edge.source, edge.port) for edge in reference.edges):
        if port and (source, port) not in taken and port in (*reference.nodes[source].ports, ERROR):
            yield f"No test takes the branch {quote(port)} of {reference.named(source)}."
    changed = (
        NearMiss(node.id, change, reference.with_param(node, role, value))
        # An engine that is installed apart runs the export, which only the platform's own near misses change.
        for node in ([] if suite.engine.is_installed_apart else reference.nodes.values())
        for change, role, value in _near_misses(reference, node)
    )
    for each in (*changed, *marking.near_misses()):
        if all(result.passed for result in suite.run(each.workflow)):
            yield f"The tests still pass if {reference.named(each.node)} {each.change}."


def _near_misses(workflow: Workflow, node: Node) -> Iterator[tuple[str, str, object]]:
    """Each change in words, with the role of the parameter and its new value."""
    where = as_dict(node.param("where")) if node.action in ("read", "write") else {}
    for column in where:
        yield f"does not filter on {column}", "where", {key: where[key] for key in where if key != column}
    values = as_dict(node.param("values")) if node.carries_record else {}
    for column in values:
        yield f"writes nonsense to {column}", "values", {**values, column: None}
    if node.action != "condition":
        return
    operators, rules = workflow.catalogue.operators, node.param("rules")
    for index, rule in enumerate(rules):
        meaning = operators[rule["op"]].means
        opposite = meaning.removeprefix("not_") if meaning.startswith("not_") else f"not_{meaning}"
        before, after = rules[:index], rules[index + 1 :]
        for name, operator in operators.items():
            if operator.means in _NEAR_MISSES.get(meaning, (opposite,)):
                yield f"uses {name} for {rule['op']}", "rules", [*before, {**rule, "op": name}, *after]
        if len(rules) > 1:
            yield f"drops rule {index + 1}", "rules", [*before, *after]
