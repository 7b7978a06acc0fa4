"""Reading an export's trace as a trial's outcome: its answer or whose failure it was, and what each node did."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from flowassay.endings import CRASHED, UNREAD
from flowassay.errors import quote
from flowassay.inputs.jsontext import strings_in
from flowassay.platforms.dify.arm.wiring import answer_in
from flowassay.platforms.dify.engine.export import CONTAINERS, MODELS, SERVICES, Data
from flowassay.platforms.dify.engine.running import DifyEngine
from flowassay.platforms.graph import closure
from flowassay.platforms.testing.credentials import Hider
from flowassay.platforms.testing.engine import Step, Stop, Trace
from flowassay.platforms.testing.values import as_text
from flowassay.records import NodeRuns
from flowassay.targets.difyform import Wiring
from flowassay.targets.workflow import Outcome

LONGEST_TEXT = 600


def handling(secrets: Collection[str], given: Data, engine: DifyEngine) -> set[str]:
    """Find the nodes whose outputs could hold a secret in some encoding. `given` overrides the environment.

    What a model or a service gives back is its own.
    """
    export, nodes = engine.export, engine.workflow.nodes

    def has_secret(value: Any) -> bool:
        return any(secret in text for text in strings_in(value) for secret in secrets)

    def readers(source: str, fields: Collection[str] = ()) -> list[str]:
        return [
            name
            for name, node in nodes.items()
            if export.kind(name) not in (*MODELS, *SERVICES, "http-request")
            and any(each.node == source and (not fields or each.field in fields) for each in node.references)
        ]

    held = [
        name for name, each in export.environment.items() if has_secret([each.get("value"), given.get(name)])
    ]
    scripted = [name for name, node in nodes.items() if has_secret([each.text for each in node.scripts])]
    return closure([*scripted, *(readers("env", held) if held else ())], readers)


@dataclass(frozen=True)
class TraceReader:
    """`titles` are the nodes' by id, `asking` are those that call a model, and the `private` ones handle a secret."""

    engine: DifyEngine
    titles: Mapping[str, str]
    asking: Collection[str]
    private: Collection[str]
    hider: Hider

    def outcome(self, trace: Trace, wiring: Wiring, fields: Collection[str]) -> Outcome:
        steps: dict[str, list[Step]] = {name: [] for name in trace.ran}
        for step in trace.steps:
            steps[step.node].append(step)
        nodes = [
            self._runs(own) for name, own in steps.items() if own and not self._kind(name).endswith("-start")
        ]
        if gap := self._gap(trace):
            return Outcome(nodes, error=f"SetupError: {self.hider.text(gap)}")
        if trace.stops:
            stop = trace.stops[0]
            is_unread = any(each.status == "failed" and each.misread for each in steps.get(stop.node, ()))
            name, what = (UNREAD, "could not read the model's reply") if is_unread else (CRASHED, "failed")
            error = f"{name}: {self._who(stop)} {what}: {self.hider.text(stop.reason)}"
            return Outcome(nodes, error=error, failed_node=self.titles.get(stop.node, ""))
        outputs = {name: value for name, value in trace.outputs.items() if name}
        wanted = ["answer"] if self.engine.export.is_chat else wiring.answers
        if outputs.keys().isdisjoint(wanted or outputs):
            lacking = f"the output {' or '.join(map(quote, wanted))}" if wanted else "an output"
            return Outcome(
                nodes, error=f"{CRASHED}: the workflow ended at {quote(nodes[-1].node)} without {lacking}"
            )
        return Outcome(
            nodes, outputs["answer"] if self.engine.export.is_chat else answer_in(outputs, wiring, fields)
        )

    def _gap(self, trace: Trace) -> str | None:
        """Say why the run proves nothing, if it could not go on or any node read made-up data."""
        if stop := trace.unserved:
            advice = "Add a fixture, or the node's outputs under fixtures.nodes."
            return f"{self._who(stop)} cannot run here: {stop.reason}. {advice}"
        doubts = trace.doubts
        if found := [*doubts.inputs.values(), *doubts.route.values(), *doubts.outputs.values()]:
            return f"the run rests on {doubts.described(found[0], self.engine.workflow)}. Add a fixture."
        return None

    def _kind(self, name: str) -> str:
        return self.engine.export.kind(name)

    def _who(self, stop: Stop) -> str:
        return f"the node {quote(self.titles[stop.node])}" if stop.node in self.titles else "the workflow"

    def _runs(self, steps: list[Step]) -> NodeRuns:
        name, outputs = steps[-1].node, steps[-1].outputs
        # A model's time is its calls' own, with no waiting in line, and a container's is its nodes'.
        is_timed = name not in self.asking and self._kind(name) not in CONTAINERS
        is_shown = outputs and name not in self.private and self._kind(name) not in ("llm", "end", "answer")
        return NodeRuns(
            self.titles[name],
            len(steps),
            round(sum(step.seconds for step in steps), 4) if is_timed else 0,
            self._shown(as_text(outputs)) if is_shown else "",
            self._shown(next((step.error for step in reversed(steps) if step.error), "")),
            self._shown(
                next((step.misread for step in steps if step.misread and step.status != "failed"), "")
            ),
        )

    def _shown(self, text: str) -> str:
        text = self.hider.text(text)
        return text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}…"
