"""What the rubric asks about a workflow, apart from its tests. A platform with other kinds of node has a subclass."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from flowassay.errors import quote
from flowassay.inputs.jsontext import at
from flowassay.platforms.graph import Node, Workflow
from flowassay.platforms.reading import as_list
from flowassay.platforms.rules import Findings
from flowassay.platforms.schedules import same_schedule
from flowassay.platforms.testing.values import address, as_text


@dataclass(frozen=True)
class NearMiss:
    """A workflow after one small change to a condition. `change` follows the node's name in a sentence."""

    node: str
    change: str
    workflow: Workflow


@dataclass(frozen=True)
class Conditions:
    """How a platform spells a group of conditions.

    `operator` is the path to a condition's operator, and `joiner` the key of "and" or "or". Each pair in `near`
    has two operators that are easily confused.
    """

    operator: tuple[str, ...]
    joiner: str
    near: list[tuple[str, str]]

    def changes(self, group: Any) -> Iterator[tuple[str, dict[str, Any]]]:
        """Give each small change to a group, in words and as it is."""
        tests = as_list(at(group, "conditions"))
        for index, test in enumerate(tests):
            before, after, used = tests[:index], tests[index + 1 :], at(test, *self.operator)
            for other in (each for pair in self.near if used in pair for each in pair if each != used):
                changed = copy.deepcopy(test)
                at(changed, *self.operator[:-1])[self.operator[-1]] = other
                conditions = [*before, changed, *after]
                yield f"uses {quote(other)} for {quote(used)}", group | {"conditions": conditions}
            if len(tests) > 1:
                yield f"drops condition {index + 1}", group | {"conditions": [*before, *after]}
        if len(tests) > 1:
            other = "and" if group.get(self.joiner) == "or" else "or"
            yield f"joins its conditions with {other}", group | {self.joiner: other}


class Marking:
    def __init__(self, workflow: Workflow) -> None:
        self.workflow, self.nodes = workflow, list(workflow.nodes.values())

    def size(self) -> int:
        """Count the nodes. Ends only make a fallback visible, so they are free."""
        return sum(node.action != "end" for node in self.nodes)

    def decides(self) -> bool:
        return any(node.action in ("condition", "approve") for node in self.nodes)

    def writes_records(self) -> bool:
        return any(node.carries_record for node in self.nodes)

    def emptiness(self) -> Findings:
        """Give an error if no node could do anything, unless the platform's checks already do."""
        return iter(())

    def style(self) -> Findings:
        """Give the faults of style that a model is charged for, and that `check` does not hold against people."""
        return iter(())

    def near_misses(self) -> Iterator[NearMiss]:
        """Give the changes to try on an engine that is installed apart."""
        return iter(())

    def start(self, trigger: Node) -> tuple[str, str]:
        """Say when or on what a trigger starts."""
        assert trigger.spec
        if trigger.action == "schedule":
            return as_text(trigger.param("cron")), as_text(trigger.param("timezone")) or "UTC"
        effect = trigger.spec.effect
        return effect.service or trigger.type, as_text(trigger.params.get(effect.target))

    def starts_as(self, trigger: Node, reference: "Marking") -> bool:
        """Tell whether a trigger starts at the same times, or on the same event, as the reference's."""
        wanted = reference.workflow.triggers[0]
        ours, theirs = self.start(trigger), reference.start(wanted)
        if trigger.action == wanted.action == "schedule":
            return same_schedule(ours, theirs)
        return trigger.action == wanted.action and list(map(address, ours)) == list(map(address, theirs))
