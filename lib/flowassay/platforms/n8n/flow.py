"""What n8n's scheduling makes of a graph. Cycles, several triggers and unwired outputs are all legal there."""

from flowassay.errors import quote
from flowassay.platforms.graph import Node, Workflow
from flowassay.platforms.n8n.nodes import input_count, is_sub_node, needed_sub_nodes, plain, short_type
from flowassay.platforms.n8n.scheduling import is_attachment, main_edges
from flowassay.platforms.rules import WIRING, Findings, check, error, error_if, rule, warning

_RESHAPES = (
    "aggregate",
    "splitOut",
    "summarize",
    "merge",
    "limit",
    "sort",
    "extractFromFile",
    "convertToFile",
)
_CALLED = ("manualTrigger", "chatTrigger", "executeWorkflowTrigger", "start", "formTrigger")


@check
def every_node_runs(workflow: Workflow) -> Findings:
    """Report stranded parts. People park parts and run others by hand, so it is an error only beside a gap."""
    if not workflow.starts:
        yield error("no-trigger", "", "No node starts the workflow.", "Add a trigger.")
        return
    runs = workflow.reachable
    loose = [name for name in workflow.nodes if name in runs and _stops_short(workflow, name)]
    # A trigger that leads nowhere is a spare one, as long as another leads somewhere.
    has_working_trigger = any(name not in loose for name in workflow.starts)
    gaps = [name for name in loose if not (has_working_trigger and name in workflow.starts)]
    for part in workflow.stranded_parts():
        nodes = [node for node in part if not node.disabled]
        steps = [node for node in nodes if not is_sub_node(node)]
        unfed = [node for node in nodes if not main_edges(workflow.incoming[node.id])]
        heads = [node for node in unfed if not any(map(is_attachment, workflow.outgoing[node.id]))]
        is_cut_off = gaps and any(short_type(node) != "noOp" or len(steps) > 1 for node in steps)
        harm = f" And the run stops short at {quote(gaps[0])}." if is_cut_off else ""
        for head in heads or nodes[:1]:
            code = "unreachable-node" if len(part) > 1 or workflow.outgoing[head.id] else "orphan-node"
            others = f", nor to the {len(part) - 1} joined to it" if len(part) > 1 else ""
            message = f"No path leads from a trigger to {quote(head.id)}{others}.{harm}"
            fix = "Connect it or remove it, unless you run it by hand."
            yield error_if(bool(harm), code, head.id, message, fix)
    for name in loose:
        message = f"{quote(name)} leads nowhere, so it does nothing."
        yield warning("dead-end", name, message, "Connect it or remove it.")


def _stops_short(workflow: Workflow, name: str) -> bool:
    """Whether the node has no way on, though it does nothing by itself."""
    node, kind = workflow.nodes[name], short_type(workflow.nodes[name])
    if workflow.outgoing[name] or node.disabled:
        return False
    if name in workflow.starts:
        return not (kind == "mcpTrigger" and workflow.incoming[name])
    if kind in ("set", *_RESHAPES):
        # The last node's items are the result, where somebody waits for one.
        triggers = (each for each in workflow.triggers if each.id in workflow.upstream[name])
        return not any(
            short_type(each) in _CALLED or each.params.get("responseMode") == "lastNode" for each in triggers
        )
    return kind in ("wait", "if", "switch", "splitInBatches")


@rule("missing-input", WIRING, "A node lacks a sub-node or an input that it needs.")
@check
def inputs_are_wired(workflow: Workflow) -> Findings:
    runs = workflow.reachable
    for node in workflow.nodes.values():
        incoming = workflow.incoming[node.id]
        attached = {edge.port for edge in incoming if not workflow.nodes[edge.source].disabled}
        for kind in needed_sub_nodes(node):
            if kind not in attached:
                message = f"{short_type(node)} needs a sub-node on {kind}, and has none."
                yield error("missing-input", node.id, message, "Attach one.")
        count = input_count(node)
        if count is None:
            continue
        for edge in main_edges(incoming):
            if not 0 <= edge.inlet < count:
                source = quote(edge.source)
                message = f"The edge from {source} enters input {edge.inlet}. The last is {count - 1}."
                yield error("illegal-edge", node.id, message, "index is the target's input, counted from 0.")
        fed = {edge.inlet for edge in main_edges(incoming) if edge.source in runs}
        unfed = sorted({*range(count)} - fed)
        if fed and unfed:
            mode = node.params.get("mode")
            needs_all = mode == "chooseBranch" or (mode == "combine" and "joinMode" not in node.params)
            message = f"Nothing that runs feeds its input {unfed[0]}."
            yield error_if(needs_all, "missing-input", node.id, message, "Connect it.")


@check
def outputs_are_wired(workflow: Workflow) -> Findings:
    for node in workflow.nodes.values():
        kind, wired = short_type(node), [edge.port for edge in workflow.outgoing[node.id]]
        if kind == "if" and len(wired) > 1 and len(set(wired)) == 1:
            message = f"All {len(wired)} of its edges leave by {quote(wired[0])}, so they run together or not at all."
            fix = "Move those for the other outcome to the other output."
            yield warning("unwired-branch", node.id, message, fix)
        elif kind in ("if", "textClassifier") or (kind == "switch" and node.version >= 2):
            for port in node.ports:
                if port not in wired:
                    message = f"Its output {quote(port)} leads nowhere, so those items stop."
                    yield warning("unwired-branch", node.id, message, "Connect it, unless they should.")


def _returns(workflow: Workflow, node: Node, port: str) -> bool:
    return node.id in workflow.reached_from(_body(workflow, node, port))


def _body(workflow: Workflow, node: Node, port: str) -> list[str]:
    """An edge from done straight back to the loop, as templates have it, is no body and no sequel."""
    return [name for name in workflow.targets(node.id, port) if name != node.id or port == "loop"]


@rule("open-loop", WIRING, "A batch loop is wired backwards, or its body never returns to it.")
def _leaks(workflow: Workflow, loop: Node) -> Findings:
    """Paths in the body that stop, with no branch beside them to fetch the next batch."""
    for last in sorted(workflow.reached_from(workflow.targets(loop.id, "loop"), avoiding=(loop.id, "done"))):
        if not workflow.outgoing[last] and short_type(workflow.nodes[last]) != "stopAndError":
            node = last
            while (
                len(before := main_edges(workflow.incoming[node])) == 1
                and len(workflow.outgoing[before[0].source]) == 1
            ):
                node = before[0].source
            ports = {(edge.source, edge.port) for edge in workflow.incoming[node]}
            if not any((edge.source, edge.port) in ports and edge.target != node for edge in workflow.edges):
                message = f"This path never returns to {quote(loop.id)}, so the loop ends when a whole batch takes it."
                fix = "Connect it to the loop, unless it should end there."
                yield warning("open-loop", last, message, fix)


@check
def loops_close(workflow: Workflow) -> Findings:
    for node in workflow.nodes.values():
        if short_type(node) != "splitInBatches":
            continue
        if _returns(workflow, node, "loop"):
            yield from _leaks(workflow, node)
        elif _returns(workflow, node, "done"):
            done, loop = node.ports.index("done"), node.ports.index("loop")
            message = f"The body hangs on output {done} (done). In this version the loop is output {loop}."
            yield error("open-loop", node.id, message, "Swap the two outputs.")
        else:
            has_sequel = bool(_body(workflow, node, "done"))
            message = "The body never returns to it, so only the first batch is handled"
            message += " and done is never reached." if has_sequel else "."
            yield error_if(has_sequel, "open-loop", node.id, message, "Connect the body's last node to it.")
    for circle in workflow.circles():
        nodes = [workflow.nodes[name] for name in circle]
        if all(node.ports == ("",) and short_type(node) not in ("filter", "code") for node in nodes):
            message = f"Nothing decides when to leave the circle through {', '.join(map(quote, circle))}."
            yield warning("cycle", circle[0], message, "Add an If, or use Loop Over Items.")


@check
def webhooks_respond(workflow: Workflow) -> Findings:
    for node in workflow.triggers:
        if (
            short_type(node) in ("webhook", "formTrigger")
            and plain(node.params.get("responseMode")) == "responseNode"
        ):
            after = [workflow.nodes[name] for name in workflow.reached_from([node.id])]
            responders = {each.id for each in after if short_type(each) == "respondToWebhook"}
            if not responders:
                message = "It waits for a Respond to Webhook node, and none follows it."
                yield error("no-result", node.id, message, "Connect one, or change responseMode.")
                continue
            for last in sorted(each.id for each in after if not workflow.outgoing[each.id]):
                if _stops_unanswered(workflow, last, responders):
                    message = f"The path stops at {quote(last)}, and the caller of {quote(node.id)} gets no response."
                    yield warning("dead-end", last, message, "Connect it to Respond to Webhook.")


def _stops_unanswered(workflow: Workflow, last: str, responders: set[str]) -> bool:
    """Whether no responder comes before `last`, or on a branch that runs beside it."""
    path = workflow.upstream[last] | {last}
    taken = {(edge.source, edge.port) for name in path for edge in workflow.incoming[name]}
    beside = {target for source, port in taken for target in workflow.targets(source, port)} - path
    runs_too = path | workflow.reached_from(list(beside))
    return short_type(workflow.nodes[last]) != "stopAndError" and responders.isdisjoint(runs_too)
