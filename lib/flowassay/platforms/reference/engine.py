"""Executing a workflow on one test: deterministic, bounded, and independent of ids and node order."""

import json
from functools import cached_property
from typing import Any

import networkx as nx

from flowassay.platforms.catalogue import ACTS_ON_THE_WORLD, ERROR
from flowassay.platforms.graph import Node, Workflow
from flowassay.platforms.reference import actions
from flowassay.platforms.reference.operations import fill
from flowassay.platforms.reference.templates import BRACES
from flowassay.platforms.testing.engine import Engine, Stop, Trace
from flowassay.platforms.testing.services import Services
from flowassay.platforms.testing.values import NodeFailure, Outage, WorkflowFault

MAX_STEPS = 2_000
MAX_LOOP_DEPTH = 20

Outputs = dict[str, dict[str, Any]]


class _OutOfSteps(Exception):
    pass


class DryRun(Engine):
    """The reference platform's engine. When a node fails, only what follows that node is skipped."""

    @cached_property
    def _order(self) -> list[str]:
        """Among parallel nodes, those that only read go first. Ties depend on content, never on ids."""

        def rank(name: str) -> tuple[bool, str, str]:
            node = self.workflow.nodes[name]
            params = json.dumps(node.params, sort_keys=True)
            content = BRACES.sub(lambda match: match[1].partition(".")[2], params)
            return node.action in (*ACTS_ON_THE_WORLD, "loop"), node.type, content

        graph: nx.DiGraph[str] = nx.DiGraph()
        graph.add_nodes_from(self.workflow.nodes)
        graph.add_edges_from((edge.source, edge.target) for edge in self.workflow.edges)
        return list(nx.lexicographical_topological_sort(graph, key=rank))

    def run(self, services: Services) -> Trace:
        if self.workflow.order is None:
            return Trace(stops=[Stop("", "its edges form a cycle")])
        execution = _Execution(self.workflow, self._order, services)
        try:
            execution.run(set(self.workflow.starts), {}, 0)
        except _OutOfSteps as error:
            execution.trace.stops.append(Stop(str(error), f"the run takes more than {MAX_STEPS:,} steps"))
        execution.trace.effects = services.effects()
        return execution.trace


class _Execution:
    def __init__(self, workflow: Workflow, order: list[str], services: Services) -> None:
        self.workflow, self.order, self.services = workflow, order, services
        self.trace = Trace()
        self.steps = 0

    def run(self, due: set[str], scope: Outputs, depth: int) -> None:
        for name in self.order:
            if name in due:
                port = self._step(self.workflow.nodes[name], scope, depth)
                if port is not None:
                    due |= self._take(name, port)

    def _take(self, name: str, port: str) -> set[str]:
        self.trace.taken[name, port] = None
        return set(self.workflow.targets(name, port))

    def _count(self, name: str) -> None:
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise _OutOfSteps(name)

    def _step(self, node: Node, scope: Outputs, depth: int) -> str | None:
        self._count(node.id)
        self.trace.ran.append(node.id)
        try:
            scope[node.id], branch = self._perform(node, scope, depth)
        except (WorkflowFault, NodeFailure) as problem:
            if isinstance(problem, NodeFailure) and ERROR in self.workflow.wired_ports(node.id):
                scope[node.id] = {ERROR: str(problem)}
                return ERROR
            self.trace.stops.append(Stop(node.id, str(problem), isinstance(problem, Outage)))
            return None
        return node.ports[branch]

    def _perform(self, node: Node, scope: Outputs, depth: int) -> actions.Performed:
        spec = node.spec
        if spec is None:
            raise WorkflowFault("its type does not exist")
        params = {name: param.default for name, param in spec.params.items() if param.default is not None}
        params |= {name: value for name, value in node.params.items() if name in spec.params}
        rules = params.pop(spec.effect.param("rules"), None) if node.action == "condition" else None
        call = actions.NodeRun(node.id, spec, fill(params, scope), self.services, self.workflow.catalogue)
        if node.action == "condition":
            return actions.condition(call, rules, lambda value: fill(value, scope))
        if node.action == "end":
            self.trace.outputs |= call.params
        if node.action != "loop":
            return actions.ACTIONS[node.action](call)
        if depth == MAX_LOOP_DEPTH:
            raise WorkflowFault(f"loops are nested more than {MAX_LOOP_DEPTH} deep")
        for index, item in enumerate(call.get("items", "array", [])):
            self._count(node.id)
            inner = {**scope, node.id: call.outputs(item=item, index=index)}
            self.run(self._take(node.id, node.ports[0]), inner, depth + 1)
        return {}, 1
