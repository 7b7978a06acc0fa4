"""Executing a workflow on one test: deterministic, bounded, and independent of ids and node order."""

import json
from dataclasses import dataclass, field
from typing import Any

import networkx as nx

from flowassay.kinds.workflow.dryrun import actions
from flowassay.kinds.workflow.dryrun.values import Failure, Fault, fill
from flowassay.kinds.workflow.dryrun.world import Effect, World
from flowassay.platforms.catalogue import ACTS_ON_THE_WORLD, ERROR, TRIGGERS
from flowassay.platforms.graph import Node, Workflow
from flowassay.platforms.templates import BRACES

MAX_STEPS = 2_000
MAX_LOOP_DEPTH = 20

Outputs = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Stop:
    """A node failed, and nothing handled it. Only what follows that node is skipped."""

    node: str
    reason: str
    outage: bool = False


@dataclass
class Outcome:
    effects: list[Effect] = field(default_factory=list)
    stops: list[Stop] = field(default_factory=list)
    taken: dict[tuple[str, str], None] = field(default_factory=dict)


class _OutOfSteps(Exception):
    pass


def run_order(workflow: Workflow) -> list[str]:
    """Among parallel nodes, those that only read go first. Ties depend on content, never on ids."""

    def rank(name: str) -> tuple[bool, str, str]:
        node = workflow.nodes[name]
        content = BRACES.sub(
            lambda match: match[1].partition(".")[2], json.dumps(node.params, sort_keys=True)
        )
        return node.action in (*ACTS_ON_THE_WORLD, "loop"), node.type, content

    return list(nx.lexicographical_topological_sort(workflow.digraph, key=rank))


def dry_run(workflow: Workflow, order: list[str], world: World) -> Outcome:
    execution = _Execution(workflow, order, world)
    try:
        execution.run({node.id for node in workflow.nodes.values() if node.action in TRIGGERS}, {}, 0)
    except _OutOfSteps as error:
        execution.outcome.stops.append(Stop(str(error), f"the run takes more than {MAX_STEPS:,} steps"))
    execution.outcome.effects = execution.world.effects()
    return execution.outcome


class _Execution:
    def __init__(self, workflow: Workflow, order: list[str], world: World) -> None:
        self.workflow, self.order, self.world = workflow, order, world
        self.outcome = Outcome()
        self.steps = 0

    def run(self, due: set[str], scope: Outputs, depth: int) -> None:
        for name in self.order:
            if name in due:
                port = self._step(self.workflow.nodes[name], scope, depth)
                if port is not None:
                    due |= self._take(name, port)

    def _take(self, name: str, port: str) -> set[str]:
        self.outcome.taken[name, port] = None
        return {edge.target for edge in self.workflow.outgoing[name] if edge.port == port}

    def _count(self, name: str) -> None:
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise _OutOfSteps(name)

    def _step(self, node: Node, scope: Outputs, depth: int) -> str | None:
        self._count(node.id)
        try:
            scope[node.id], branch = self._perform(node, scope, depth)
        except (Fault, Failure) as problem:
            handled = any(edge.port == ERROR for edge in self.workflow.outgoing[node.id])
            if isinstance(problem, Failure) and handled:
                scope[node.id] = {ERROR: str(problem)}
                return ERROR
            self.outcome.stops.append(Stop(node.id, str(problem), isinstance(problem, actions.Outage)))
            return None
        return node.ports[branch]

    def _perform(self, node: Node, scope: Outputs, depth: int) -> actions.Result:
        spec = node.spec
        if spec is None:
            raise Fault("its type does not exist")
        given = {name: value for name, value in node.params.items() if name in spec.params}
        params = {
            name: param.default for name, param in spec.params.items() if param.default is not None
        } | given
        rules = params.pop(spec.effect.param("rules"), None) if node.action == "condition" else None
        call = actions.Call(node.id, spec, fill(params, scope), self.world, self.workflow.catalogue)
        if node.action == "condition":
            return actions.condition(call, rules, lambda value: fill(value, scope))
        if node.action != "loop":
            return actions.ACTIONS[node.action](call)
        if depth == MAX_LOOP_DEPTH:
            raise Fault(f"loops are nested more than {MAX_LOOP_DEPTH} deep")
        for index, item in enumerate(call.get("items", "array", [])):
            self._count(node.id)
            inner = {**scope, node.id: call.outputs(item=item, index=index)}
            self.run(self._take(node.id, node.ports[0]), inner, depth + 1)
        return {}, 1
