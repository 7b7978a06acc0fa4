"""What a schema cannot express: one trigger, a result, valid schedules, and nodes that all run."""

from flowassay.errors import quote, suggest
from flowassay.platforms.catalogue import ACTS_ON_THE_WORLD
from flowassay.platforms.graph import Workflow
from flowassay.platforms.rules import ENUMS, STRUCTURE, Findings, check, error, rule
from flowassay.platforms.schedules import is_cron, time_zones


@check
def one_trigger(workflow: Workflow) -> Findings:
    if not workflow.triggers:
        yield error("no-trigger", "", "No node starts the workflow.", "Add a trigger.")
    elif len(workflow.triggers) > 1:
        names = ", ".join(sorted(workflow.named(node.id) for node in workflow.triggers))
        yield error("several-triggers", "", f"A workflow has one trigger, and this has {names}.")


@check
def has_result(workflow: Workflow) -> Findings:
    if not any(
        node.action in (*ACTS_ON_THE_WORLD, "unknown")
        or (node.action == "end" and node.spec and node.spec.params)
        for node in workflow.nodes.values()
    ):
        yield error("no-result", "", "No node writes, sends or returns anything.")


@rule("invalid-schedule", STRUCTURE, "A cron expression or time zone is not valid.", ENUMS, adjusts=True)
@check
def valid_schedules(workflow: Workflow) -> Findings:
    for node in workflow.nodes.values():
        for name, param in node.spec.params.items() if node.spec else ():
            value = node.params.get(name)
            if param.type == "cron" and isinstance(value, str) and not is_cron(value):
                fix = "Give five fields: minute, hour, day, month, weekday."
                yield error("invalid-schedule", node.id, f"{quote(value)} is no cron expression.", fix)
            elif param.type == "timezone" and isinstance(value, str) and value not in time_zones():
                fix = suggest(value, sorted(time_zones()))
                yield error("invalid-schedule", node.id, f"{quote(value)} is no IANA time zone.", fix)


@check
def every_node_runs(workflow: Workflow) -> Findings:
    if not workflow.triggers:
        return
    for name in workflow.nodes:
        if len(workflow.nodes) > 1 and not workflow.incoming[name] and not workflow.outgoing[name]:
            yield error("orphan-node", name, f"{quote(name)} has no edges.", "Connect it or remove it.")
        elif name not in workflow.reachable:
            yield error("unreachable-node", name, f"No path leads from the trigger to {quote(name)}.")
