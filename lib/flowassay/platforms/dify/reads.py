"""What Dify's nodes read from one another: the shared steps, with plugins and parallel branches added."""

from itertools import islice

from flowassay.errors import suggest
from flowassay.platforms.checks import references as shared
from flowassay.platforms.graph import Node, Reference, Workflow
from flowassay.platforms.rules import Findings, check, warning
from flowassay.records import Finding


@check
def references_resolve(workflow: Workflow) -> Findings:
    steps = shared.is_output, _from_plugin, shared.in_scope, _source_runs, _has_finished, shared.fits
    return shared.broken_reads(workflow, *steps)


def _from_plugin(workflow: Workflow, node: Node, reference: Reference) -> Finding | None:
    source = workflow.nodes[reference.node]
    if source.type not in ("tool", "agent") or not source.spec or reference.field in source.outputs:
        return None
    message = f"{shared.describe_read(workflow, reference)}, which exists only if the plugin adds it."
    return warning("unknown-variable", node.id, message, suggest(reference.field, islice(source.outputs, 50)))


def _source_runs(workflow: Workflow, node: Node, reference: Reference) -> Finding | None:
    if node.id not in workflow.reachable or reference.node in workflow.reachable:
        return None
    source = workflow.named(reference.node)
    message = f"{shared.describe_read(workflow, reference)}, but {source} never runs."
    return shared.unfilled("not-upstream", node, reference, message, f"Connect {source}.")


def _has_finished(workflow: Workflow, node: Node, reference: Reference) -> Finding | None:
    problem = shared.has_run(workflow, node, reference)
    if problem and problem.code == "not-upstream" and _may_finish_first(workflow, reference.node, node.id):
        message = f"{problem.message} It works only while that parallel branch finishes first."
        return warning("not-upstream", node.id, message, problem.fix)
    return problem


def _may_finish_first(workflow: Workflow, source: str, reader: str) -> bool:
    """Dify runs branches at once. The reader can be late enough only if it waits for other work."""
    routes = workflow.routes
    if routes is None or reader in (source, *workflow.upstream[source]):
        return False
    before_source, before_reader = workflow.upstream[source] | {source}, workflow.upstream[reader]
    ahead, waited_for = (
        (sum(_is_slow(workflow.nodes[name]) for name in own), len(own))
        for own in (before_source - before_reader, before_reader - before_source)
    )
    is_late_enough = waited_for >= ahead or waited_for[0] > 0
    return is_late_enough and bool(routes.running[source] & routes.running[reader])


def _is_slow(node: Node) -> bool:
    calls_out = node.action in ("generate", "fetch", "write", "loop", "unknown")
    return calls_out or node.type == "question-classifier"
