"""Broken structure that a schema cannot express."""

from collections.abc import Iterator

from flowassay.errors import quote, suggest
from flowassay.platforms.catalogue import ACTS_ON_THE_WORLD
from flowassay.platforms.graph import Workflow
from flowassay.platforms.rules import error
from flowassay.platforms.schedules import is_cron, time_zones
from flowassay.records import Finding


def one_trigger(workflow: Workflow) -> Iterator[Finding]:
    if not workflow.triggers:
        yield error("no-trigger", "", "No node starts the workflow.", "Add a trigger.")
    elif len(workflow.triggers) > 1:
        names = ", ".join(sorted(workflow.named(node.id) for node in workflow.triggers))
        yield error("several-triggers", "", f"A workflow has one trigger, and this has {names}.")


def has_result(workflow: Workflow) -> Iterator[Finding]:
    if not any(
        node.action in (*ACTS_ON_THE_WORLD, "unknown")
        or (node.action == "end" and node.spec and node.spec.params)
        for node in workflow.nodes.values()
    ):
        yield error("no-result", "", "No node writes, sends or returns anything.")


def valid_schedules(workflow: Workflow) -> Iterator[Finding]:
    for node in workflow.nodes.values():
        for name, param in node.spec.params.items() if node.spec else ():
            value = node.params.get(name)
            if param.type == "cron" and isinstance(value, str) and not is_cron(value):
                fix = "Give five fields: minute, hour, day, month, weekday."
                yield error("invalid-schedule", node.id, f"{quote(value)} is no cron expression.", fix)
            elif param.type == "timezone" and isinstance(value, str) and value not in time_zones():
                fix = suggest(value, sorted(time_zones()))
                yield error("invalid-schedule", node.id, f"{quote(value)} is no IANA time zone.", fix)
