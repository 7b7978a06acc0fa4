"""The workflow kind's contract: the static checks, and an example for repairs."""

import itertools
import re
from collections.abc import Collection
from typing import Any

from flowassay.defence.examples import example_of
from flowassay.platforms.catalogue import ACTS_ON_THE_WORLD, TRIGGERS, Catalogue, NodeType
from flowassay.platforms.rules import GRAPH, RULES
from flowassay.platforms.schema import param_schema
from flowassay.platforms.static import Checker
from flowassay.records import ExampleStyle, Finding

MOST_NODES_SHOWN = 4

# What the target of each service looks like in a request. Any other is sought between quotes.
_ADDRESS = r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
_TARGETS = {
    "webhook": r"(?<![\w:/])/[\w/-]+",
    "http": r"https?://[!-~]*\w",
    "email": _ADDRESS,
    "approval": _ADDRESS,
}
_TARGETS |= {"message": r"#[\w-]+"}
_QUOTED = r'(?<=["“])[^"”]{1,60}(?=["”])'


class WorkflowContract:
    """The part "rules" is the references and the graph; "schema" is everything else."""

    def __init__(self, catalogue: Catalogue, enforced: Collection[str]) -> None:
        self.catalogue, self.enforced = catalogue, enforced
        self.checker = Checker(catalogue)

    def violations(self, output: str | None, finish_reason: str | None, request: str) -> list[Finding]:
        findings = self.checker.check_answer(output, finish_reason).findings
        return [
            each
            for each in findings
            if ("rules" if RULES[each.code].layer == GRAPH else "schema") in self.enforced
        ]

    def example(self, style: ExampleStyle, request: str, output: str | None) -> Any:
        """A chain of a trigger and the node types that the last answer got wrong."""
        if self.catalogue.dialect != "reference":
            return next((each.workflow for each in self.catalogue.examples.values()), {})
        checked = self.checker.check_answer(output)
        nodes = checked.workflow.nodes if checked.workflow else {}
        types = self.catalogue.nodes
        used = [node.type for node in nodes.values() if node.spec]
        faulted = [
            nodes[each.node].type for each in checked.findings if each.node in nodes and nodes[each.node].spec
        ]
        trigger = next(name for name in [*used, *types] if types[name].effect.action in TRIGGERS)
        acting = [name for name in [*used, *types] if types[name].effect.action in ACTS_ON_THE_WORLD]
        steps = [
            name for name in [*faulted, *acting[:1]] if types[name].effect.action not in (*TRIGGERS, "end")
        ]
        chain = list(dict.fromkeys([trigger, *steps]))[:MOST_NODES_SHOWN]
        text = request if style == "grounded" else None
        return {
            "nodes": [
                {"id": f"<{name} id>", "type": name, "params": self._params(types[name], text)}
                for name in chain
            ],
            "edges": [
                {"from": f"<{source} id>", "to": f"<{target} id>"}
                | ({"branch": types[source].ports[0]} if types[source].branches else {})
                for source, target in itertools.pairwise(chain)
            ],
        }

    def _params(self, node: NodeType, text: str | None) -> dict[str, Any]:
        params = {}
        for name, param in node.params.items():
            if param.required is not False:
                schema = param_schema(param, self.catalogue)
                schema = schema.get("else", schema)
                worded = name in (*node.effect.text, node.effect.param("prompt"))
                params[name] = example_of({"properties": {name: schema}}, text if worded else None)[name]
        target = re.search(_TARGETS.get(node.effect.service, _QUOTED), text or "")
        if target and node.effect.target and not node.params[node.effect.target].enum:
            params[node.effect.target] = target[0]
        return params
