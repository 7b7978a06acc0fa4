"""Following made-up data through a run: into the variables that come of it, and the routes that it decides."""

import re
from collections.abc import Iterable
from graphlib import TopologicalSorter
from typing import Any

from flowassay.inputs.jsontext import at, strings_in
from flowassay.platforms.dify.engine import javascript_flow, python_flow
from flowassay.platforms.dify.engine.export import CONTAINERS, MODELS, SENDING_KEYS, Data, Export, assigned_by
from flowassay.platforms.dify.engine.prompts import Invention
from flowassay.platforms.reading import as_dict, as_list
from flowassay.platforms.testing.engine import Doubt, Doubts

Path = tuple[str, ...]

_TEXT_OF_NO_FILE = "⟦made-up text of a file⟧"  # As the worker's extractor gives it.
_HAND_TEXT_ON = ("answer", "end", "variable-aggregator", "assigner", "iteration")
# What a text says cannot make these fail.
_BLIND_TO_TEXT = (*_HAND_TEXT_ON, *MODELS, "tool", "agent", "knowledge-retrieval", "document-extractor")
_COMPUTES = re.compile(r"\{%|\{\{(?!\s*\w+\s*\}\})")


def _either(doubts: Iterable[Doubt | None]) -> Doubt | None:
    """Give the gravest doubt."""
    return min(filter(None, doubts), key=lambda each: each.is_writing, default=None)


def _computed(doubt: Doubt | None) -> Doubt | None:
    return Doubt(doubt.source) if doubt else None


class Follower:
    """Takes a run's steps in order. A variable that is once in doubt stays so, which errs on the safe side.

    `variables` has the doubts by path. A longer path overrides a shorter one, and None clears it.
    """

    def __init__(self, export: Export, invented: dict[str, list[Invention | None]]) -> None:
        self.export, self.doubts = export, Doubts()
        self.invented = {name: iter(each) for name, each in invented.items()}
        self.variables: dict[Path, Doubt | None] = {}
        for name, inventions in invented.items():
            if sure := [set(each.sure) for each in inventions if each]:
                self.variables |= {(name, *path): None for path in set.intersection(*sure)}

    def make_up(self, path: Path, node: str, what: str) -> None:
        self.variables[path] = Doubt(node)
        self.doubts.made_up.setdefault(node, what)

    def of(self, selector: Any) -> Doubt | None:
        path = tuple(map(str, as_list(selector)))
        if path[1:] and "." in path[1]:  # The start node hands on such variables as "sys.query".
            path = (*path[1].split(".", 1), *path[2:])
        known = next((path[:end] for end in range(len(path), 0, -1) if path[:end] in self.variables), None)
        return _either(
            [self.variables[known] if known else None, self.doubts.route.get(path[0] if path else "")]
        )

    def take(self, step: Data) -> Doubt | None:
        """Follow one step. Give the doubt about its failure, if it failed."""
        name = step["node"]
        node, invention = self.export.nodes[name], None
        if step.get("asked"):
            invention = next(self.invented.get(name, iter(())), None)
        elif node["type"] == "document-extractor" and _TEXT_OF_NO_FILE in strings_in(step["outputs"]):
            invention = Invention("the text of a file that the test only names")
        reads = [(path, state, self.of(path)) for path, state in step["reads"]]
        # A key decides nothing that a test sees.
        signs_in = node["type"] in SENDING_KEYS
        fed = _either(doubt for path, _, doubt in reads if not (signs_in and path[:1] == ["env"]))
        if fed:
            self.doubts.inputs[name] = _either([fed, self.doubts.inputs.get(name)]) or fed
        failure = self._about_failure(step, reads, invention) if step["status"] == "failed" else None
        own = self._about_outputs(name, fed, invention)
        if node["type"] == "code":
            self._follow_script(step, _either([own, failure]))
        if own := _either([own, failure, self.variables.get((name,))]):
            self.variables[name,] = own
        if invention:
            self.doubts.made_up.setdefault(name, invention.what)
        for path in map(tuple, step["wrote"]):
            if doubt := _either([own, self.of(path)]):
                self.variables[path] = doubt
        if node["type"] in CONTAINERS:
            self._follow_container(name, step)
        can_fail_on_data = node["type"] in ("code", "template-transform", "list-operator")
        has_error_branch = node.get("error_strategy") == "fail-branch"
        if node["type"] in ("if-else", "question-classifier") or (has_error_branch and can_fail_on_data):
            self._guess(name, own)
        elif has_error_branch:
            self._guess(name, failure)
        for container in self._around(name) if failure else ():
            self._doubt_result(container, failure)
        return _either([failure, self.doubts.route.get(name)]) if step["status"] == "failed" else None

    def finish(self, ran: set[str]) -> None:
        """Say which of the workflow's outputs are in doubt."""
        route = self.doubts.route
        found: dict[str, Doubt | None] = {}
        for name in self.export.of_kind("end"):
            for output in as_list(self.export.nodes[name].get("outputs")):
                own = self.of(at(output, "value_selector")) if name in ran else None
                key = str(at(output, "variable"))
                found[key] = _either([own, route.get(name), found.get(key)])
        answers = self.export.of_kind("answer")
        found["answer"] = _either([found.get("answer"), *(self.of([name]) for name in answers)])
        for name in self.export.conversation:
            found[f"conversation.{name}"] = self.of(["conversation", name])
        self.doubts.outputs = {key: doubt for key, doubt in found.items() if doubt}

    def _about_outputs(self, name: str, fed: Doubt | None, invention: Invention | None) -> Doubt | None:
        node = self.export.nodes[name]
        if invention:
            return _either([Doubt(name, invention.is_writing), fed])
        if name in self.invented:  # The test says what this node gives, whatever it was asked.
            return _computed(fed) if node["type"] == "http-request" and self._url_is_open(node) else None
        is_plain = node["type"] == "template-transform" and not _COMPUTES.search(str(node.get("template")))
        return fed if is_plain or node["type"] in _HAND_TEXT_ON else _computed(fed)

    def _follow_script(self, step: Data, doubt: Doubt | None) -> None:
        """Doubt each output of a script by itself. With a default value, a failure on other data would set them all."""
        name, node = step["node"], self.export.nodes[step["node"]]
        reached: list[tuple[str, bool | None]] = []
        given = {
            str(at(each, "variable")): self.of(at(each, "value_selector"))
            for each in as_list(node.get("variables"))
        }
        fed = _either(given.values())
        if fed and doubt and step["status"] == "succeeded" and node.get("error_strategy") != "default-value":
            plain = [key for key, each in step["inputs"].items() if isinstance(each, str | int | float)]
            flow = javascript_flow if node.get("code_language") == "javascript" else python_flow
            reached = list(
                flow.outputs_reached(str(node.get("code")), [key for key in given if given[key]], plain)
            )
        for key in map(str, as_dict(node.get("outputs"))):
            ways = {way for each, way in reached if each == key} or {True}
            own = doubt if True in ways else fed if None in ways else None
            self.variables[name, key] = _either([own, self.variables.get((name, key))])

    def _url_is_open(self, node: Data) -> bool:
        parts = re.findall(r"\{\{#([\w.]+)#\}\}", str(node.get("url")).partition("?")[0])
        return any(self.of(each.split(".")) for each in parts)

    def _about_failure(
        self, step: Data, reads: list[tuple[Any, str, Doubt | None]], invention: Invention | None
    ) -> Doubt | None:
        node = self.export.nodes[step["node"]]
        if step.get("is_outage"):
            return None
        if invention:
            return Doubt(step["node"])
        missing = [each for each in reads if each[1] == "missing"]
        if missing and "not found" in step["error"]:
            reads = missing
        elif node["type"] in _BLIND_TO_TEXT and not step.get("asked"):
            reads = [each for each in reads if each[1] != "text"]
        return _computed(_either(doubt for _, _, doubt in reads))

    def _follow_container(self, name: str, step: Data) -> None:
        node = self.export.nodes[name]
        tested = [at(each, "variable_selector") for each in as_list(node.get("break_conditions"))]
        exits = [[each] for each in self.export.of_kind("loop-end") if name in self._around(each)]
        # Made-up data may decide how often the body runs.
        if passes := _either(map(self.of, [node.get("iterator_selector"), *tested, *exits])):
            self._doubt_route(self.export.inside(name), passes)
        self._doubt_result(name, _either([_computed(passes), self.of(node.get("output_selector"))]))

    def _doubt_result(self, container: str, doubt: Doubt | None) -> None:
        """An iteration's items are no less real for what its body makes of them."""
        path = (container, "output") if self.export.kind(container) == "iteration" else (container,)
        if doubt := _either([doubt, self.of(path)]):
            self.variables[path] = doubt

    def _around(self, name: str) -> list[str]:
        owners: list[str] = []
        while (name := self.export.nodes[name]["container_id"]) and name not in owners:
            owners.append(name)
        return owners

    def _guess(self, name: str, doubt: Doubt | None) -> None:
        """Doubt the nodes that run on some of a node's branches, and not on all."""
        if doubt and name not in self.doubts.guessed:
            self.doubts.guessed.add(name)
            always = self._always_after(name)
            bodies = {
                each
                for one in always
                if self.export.kind(one) in CONTAINERS
                for each in self.export.inside(one)
            }
            self._doubt_route(self.export.reached_from([name]) - always - bodies - {name}, doubt)

    def _always_after(self, start: str) -> set[str]:
        branches = self.export.branches
        following = {name: [t for each in branches[name].values() for t in each] for name in branches}
        always: dict[str, set[str]] = {}
        for name in TopologicalSorter(following).static_order():
            node = self.export.nodes[name]
            ways = [
                {each for target in targets for each in (target, *always[target])}
                for handle, targets in branches[name].items()
                if handle != "fail-branch" or name == start
            ]
            handles = _handles(node) + (name == start and node.get("error_strategy") == "fail-branch")
            if handles == 1:
                always[name] = set().union(*ways)
            else:
                always[name] = set.intersection(*ways) if len(ways) >= handles else set()
        return always[start]

    def _doubt_route(self, names: set[str], doubt: Doubt) -> None:
        for name in names:
            self.doubts.route.setdefault(name, Doubt(doubt.source))
            for path in assigned_by(self.export.nodes[name]):
                self.variables[path] = Doubt(doubt.source)


def _handles(node: Data) -> int:
    """Count the branches of which a node takes one."""
    if node["type"] == "if-else":
        cases = as_list(node.get("cases"))
        # A last case without conditions leaves nothing to the ELSE.
        has_else = not cases or at(cases[-1], "conditions") or at(cases[-1], "logical_operator") == "or"
        return max(len(cases), 1) + bool(has_else)
    return max(len(as_list(node.get("classes") or node.get("user_actions"))), 1)
