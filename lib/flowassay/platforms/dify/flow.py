"""What Dify's scheduling makes of a graph: where it starts, what never runs, and where it stops."""

from collections import defaultdict

from flowassay.errors import quote
from flowassay.platforms.graph import Node, Workflow
from flowassay.platforms.rules import Findings, check, error, error_if, warning


def _gives_result(node: Node) -> bool:
    return node.action in ("end", "send")


@check
def starts_and_ends(workflow: Workflow) -> Findings:
    starts = [node for node in workflow.triggers if node.type == "start"]
    if not workflow.triggers:
        yield error("no-trigger", "", "No node starts the workflow.", "Add a start node.")
    elif len(starts) > 1:
        names = ", ".join(workflow.named(node.id) for node in starts)
        message = f"A workflow has one start node, and this has {names}."
        yield error("several-triggers", "", message, "Keep one.")
    # A scheduled workflow and a knowledge pipeline have no caller to answer.
    wanted = {"advanced-chat": "answer", "workflow": "end"}.get(str(workflow.settings.get("mode")))
    results = [
        node for node in workflow.nodes.values() if _gives_result(node) and wanted in (None, node.type)
    ]
    if starts and not results:
        message = "No node returns anything to the caller."
        yield error("no-result", "", message, f"Add an {wanted or 'end'} node.")


@check
def ends_keep_apart(workflow: Workflow) -> Findings:
    """The outputs of all ends that run are merged by name."""
    ends = [node for node in workflow.nodes.values() if node.action == "end"]
    routes = workflow.routes if len(ends) > 1 else None
    earlier: dict[str, list[Node]] = defaultdict(list)
    for node in ends if routes else ():
        for name in node.returns:
            for other in earlier[name]:
                if routes and routes.running[other.id] & routes.running[node.id]:
                    message = (
                        f"{workflow.named(other.id)} also returns {quote(name)}, and both can run. "
                        "The one that finishes last overwrites the other."
                    )
                    yield warning("duplicate-name", node.id, message, "Rename one of the outputs.")
                    break
            earlier[name].append(node)


@check
def every_node_runs(workflow: Workflow) -> Findings:
    """Report the head of each stranded part. It is an error only where a run is the worse for it."""
    running = workflow.reachable
    answered = any(_gives_result(workflow.nodes[name]) for name in running)
    for nodes in workflow.stranded_parts() if workflow.triggers else ():
        blocked = [
            edge.target for node in nodes for edge in workflow.outgoing[node.id] if edge.target in running
        ]
        lost = [node.id for node in nodes if _gives_result(node)]
        reads_running = any(each.node in running for node in nodes for each in node.references)
        if blocked:
            harm = f" {workflow.named(blocked[0])} waits for it forever."
        elif reads_running and not lost and any(no_dead_ends(workflow)):
            harm = " That part reads from the run, which stops short."
        elif lost and (reads_running or not answered or _has_loose_end(workflow)):
            harm = f" So the result of {workflow.named(lost[0])} is never given."
        else:
            harm = ""
        for head in [node for node in nodes if not workflow.incoming[node.id]] or nodes[:1]:
            after = len(workflow.reached_from([head.id]) & {node.id for node in nodes}) - 1
            code = "unreachable-node" if workflow.outgoing[head.id] else "orphan-node"
            others = f", nor to the {after} after it" if after else ""
            message = f"No path leads from the start to {workflow.named(head.id)}{others}.{harm}"
            yield error_if(bool(harm), code, head.id, message, "Connect it or remove it.")


def _has_loose_end(workflow: Workflow) -> bool:
    return any(
        not _gives_result(node) and {*node.ports} - workflow.wired_ports(node.id)
        for node in map(workflow.nodes.__getitem__, workflow.reachable)
        if not node.parent
    )


@check
def no_dead_ends(workflow: Workflow) -> Findings:
    results = [node.id for node in workflow.nodes.values() if _gives_result(node)]
    for node in workflow.nodes.values() if results else ():
        onward = workflow.outgoing[node.id]
        if node.action == "loop":
            onward = [edge for edge in onward if edge.port != node.ports[0]]
        stops = node.id in workflow.reachable and not (onward or node.parent or _gives_result(node))
        if stops and node.action != "condition" and workflow.upstream[node.id].isdisjoint(results):
            message = f"The path stops at {workflow.named(node.id)}, before any end or answer."
            yield warning("dead-end", node.id, message, "Connect it to the next node.")
