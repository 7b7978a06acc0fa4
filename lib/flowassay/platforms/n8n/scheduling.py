"""Which of a workflow's nodes n8n runs."""

from collections.abc import Iterable
from functools import cached_property

from flowassay.platforms.graph import Edge, Workflow
from flowassay.platforms.n8n.nodes import joins_inputs


def is_attachment(edge: Edge) -> bool:
    return edge.port.startswith("ai_")


def main_edges(edges: Iterable[Edge]) -> list[Edge]:
    return [edge for edge in edges if not is_attachment(edge)]


class N8nWorkflow(Workflow):
    """A workflow whose nodes run by n8n's rules."""

    @cached_property
    def starts(self) -> list[str]:
        """The triggers. Without any, a node from another package that nothing feeds may be one."""
        unknown = (name for name, node in self.nodes.items() if not node.spec and not self.incoming[name])
        possible = [name for name in unknown if main_edges(self.outgoing[name])]
        return [node.id for node in self.triggers] or possible

    @cached_property
    def reachable(self) -> set[str]:
        """What a trigger leads to, with its sub-nodes. In the legacy order a Merge also starts what feeds it."""
        pulls = self.settings.get("order") != "v1"
        pending = [(name, False) for name in self.starts]
        seen = {name for name, _ in pending}
        while pending:
            name, pulled = pending.pop()
            pulling = pulled or (pulls and joins_inputs(self.nodes[name]))
            nexts = [(edge.target, False) for edge in main_edges(self.outgoing[name])]
            nexts += [
                (edge.source, pulling) for edge in self.incoming[name] if is_attachment(edge) or pulling
            ]
            for each in nexts:
                if each[0] not in seen:
                    seen.add(each[0])
                    pending.append(each)
        return seen
