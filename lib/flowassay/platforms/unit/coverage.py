"""The branches that no test took, and the nodes that none ran."""

from dataclasses import dataclass

from flowassay.platforms.catalogue import ERROR
from flowassay.platforms.graph import Node, Workflow
from flowassay.platforms.testing.engine import Trace


@dataclass(frozen=True)
class Branch:
    """One way out of a node that has several, with the nodes that it leads to."""

    node: str
    name: str
    leads_to: tuple[str, ...]


@dataclass(frozen=True)
class Coverage:
    """Of the `branches` that a trigger leads to, those `not_taken`, and the nodes `not_run`.

    `unchecked` are the nodes that a fixture replaced, and whose parameters no test expects.
    """

    branches: int
    not_taken: list[Branch]
    not_run: list[str]
    unchecked: list[str]

    def lines(self, which: str = "test") -> list[str]:
        lines = []
        if self.branches:
            lines.append(f"Branches taken: {self.branches - len(self.not_taken)} of {self.branches}.")
        for each in self.not_taken:
            towards = f", to {_listed(each.leads_to)}" if each.leads_to else ""
            lines.append(f'    No {which} took the branch {each.name} of "{each.node}"{towards}.')
        if self.not_run:
            lines.append(f"No {which} ran {_listed(self.not_run)}.")
        if self.unchecked:
            lines.append(
                f"A fixture replaces {_listed(self.unchecked)}, and no test checks what that would be asked to do. "
                "Expect it under `parameters`."
            )
        return lines


def coverage_of(workflow: Workflow, traces: list[Trace], checked: set[str]) -> Coverage:
    live = workflow.reached_from([node.id for node in workflow.triggers if not node.disabled])
    nodes = [node for node in workflow.nodes.values() if node.id in live and not node.disabled]
    branches = [(node.id, port) for node in nodes for port in branches_of(node, workflow)]
    taken = {each for trace in traces for each in trace.taken if _is_sure(each[0], trace)}
    ran = {name for trace in traces for name in trace.ran if name not in trace.doubts.route}
    not_taken = [
        Branch(
            workflow.title(name),
            workflow.nodes[name].port_title(port),
            tuple(map(workflow.title, workflow.targets(name, port))),
        )
        for name, port in branches
        if (name, port) not in taken
    ]
    not_run = [workflow.title(node.id) for node in nodes if node.id not in ran]
    stubs = dict.fromkeys(name for trace in traces for name in trace.parameters if name in trace.ran)
    unchecked = [name for name in stubs if name not in {*checked, *workflow.starts}]
    return Coverage(len(branches), not_taken, not_run, unchecked)


def branches_of(node: Node, workflow: Workflow) -> list[str]:
    """Give the ports that lead somewhere, and both sides of a decision: doing nothing needs a test too."""
    wired = [edge.port for edge in workflow.outgoing[node.id]]
    ports = list(dict.fromkeys([*(node.ports or ("0",)), *wired]))
    is_two_way = len(set(node.ports) - {ERROR}) == 2
    kept = [port for port in ports if port in wired or (is_two_way and port != ERROR)]
    return kept if len(ports) > 1 else []


def _is_sure(node: str, trace: Trace) -> bool:
    """Tell whether a node took its branch for a reason that the test gave."""
    return node not in trace.doubts.guessed and node not in trace.doubts.route


def _listed(names: list[str] | tuple[str, ...]) -> str:
    return ", ".join(f'"{name}"' for name in names)
