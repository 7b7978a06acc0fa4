"""One trial made ready to read, for the trial browser and for notebooks."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from html import escape
from typing import Any

from msgspec import Struct

from flowassay.errors import quote
from flowassay.inputs.jsontext import find_json
from flowassay.kinds.kind import Assessment
from flowassay.platforms.drawing import scrolling
from flowassay.present.display import folded_text, paragraph, shortened, show_markup, wrapped
from flowassay.present.links import trials_link
from flowassay.present.repairs import Repair, repairs_of
from flowassay.present.words import amount, label, number, plain
from flowassay.prices import dollars
from flowassay.records import UNMEASURED, Finding, Message, Metric, Step, Trial, Walk
from flowassay.runs.results import Results
from flowassay.runs.trialtables import NodeUse, node_use, node_uses
from flowassay.targets.model.embedding import EMBEDDED

__all__ = ["show_attempts"]

LONGEST_TEXT = 50_000
# Steps repeat their figures, and writing one takes longer than looking it up.
_number = lru_cache(2**14)(number)
_TITLES = {
    "generate": "Answer",
    "review": "Review",
    "repair": "Repair",
    "plan": "Model",
    "imported": "Answer",
}


def as_text(value: Any) -> str:
    """Write a value as text, laid out as JSON if it is none."""
    text = value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False, default=str)
    return shortened(text, LONGEST_TEXT)


def message_text(message: Message) -> str:
    """Write what a chat message says, without its files, which are shown with the case."""
    content = message.get("content")
    if isinstance(content, list) and all(isinstance(part, dict) for part in content):
        content = "\n\n".join(as_text(part.get("text", part)) for part in content if "digest" not in part)
    return "\n".join(as_text(each) for each in (content, message.get("tool_calls")) if each)


class StepView(Struct, frozen=True):
    title: str
    note: str
    texts: list[tuple[str, str]]


class PathView(Struct, frozen=True):
    """The `tests` that went one way without passing, each with its reason, and that way as a `drawing`."""

    tests: list[tuple[str, str]]
    inconclusive: bool
    drawing: str


class TrialView(Struct, frozen=True):
    """A trial made ready to read.

    All is plain text except the drawings, which are SVG. `drawing` shows the first of the `paths`, if there are any.
    A finding is its severity, class and place, message and code. `prompt` is set where it is not the arm's, and
    `final` is the answer after the `repairs`. For a workflow, `nodes` is a table of what each one took, with its
    heading first.
    """

    title: str
    headline: str
    scores: str
    findings: list[tuple[str, str, str, str]]
    steps: list[StepView]
    drawing: str | None
    paths: list[PathView]
    prompt: str | None
    nodes: list[list[str]]
    repairs: list[Repair]
    final: str

    def __repr__(self) -> str:
        return "\n".join([self.title, self.headline, *map(" ".join, self.findings)])

    def _repr_html_(self) -> str:
        findings = "".join(
            f"<li>{severity} <b>{escape(where)}</b> {escape(text)} <code>{escape(code)}</code></li>"
            for severity, where, text, code in self.findings
        )
        steps = "".join(
            paragraph(" · ".join(filter(None, [step.title, step.note])), "note")
            + "".join(folded_text(*each) for each in step.texts)
            for step in self.steps
        )
        head = f"<p><b>{escape(self.title)}</b></p>{paragraph(self.headline)}{folded_text('All scores', self.scores)}"
        drawing = scrolling(self.drawing) if self.drawing else ""
        return wrapped(f"{head}<ul>{findings}</ul>{drawing}{_table(self.nodes)}{_repaired(self)}{steps}")


def _table(rows: Sequence[Sequence[str]], style: str = "nodes") -> str:
    """Mark up rows, of which the first is the heading. With no others it is nothing."""

    def row(cells: Iterable[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    body = "".join(row(cells, "td") for cells in rows[1:])
    return body and f'<table class="{style}"><thead>{row(rows[0], "th")}</thead><tbody>{body}</tbody></table>'


def _repaired(view: TrialView) -> str:
    repairs = "".join(
        f"<p><b>{escape(each.title)}</b></p>{paragraph(each.wrong and f'It was told: {each.wrong}', 'note')}"
        f"{_table([('Field', 'Before', 'After'), *each.changes], 'changes')}{paragraph(each.note, 'note')}"
        for each in view.repairs
    )
    return repairs and f"{repairs}<p><b>Final answer</b></p><pre>{escape(shortened(view.final))}</pre>"


class TrialViews:
    def __init__(self, results: Results) -> None:
        self.results, self.main = results, results.group("main")
        self.prompts = {arm.name: arm.prompt for arm in results.study.arms}
        self._shown = lru_cache(2**16)(self._score)

    def _score(self, name: str, value: float) -> str:
        metric = self.results.metrics[name]
        return f"{label(metric)}: {_value(value, metric)}"

    def of(self, trial: Trial, values: Mapping[str, float]) -> TrialView:
        """Make the view of a trial that has these measured `values`."""
        results, assessment = self.results, self.results.assessments.get(trial.key)
        shown = {name: self._shown(name, value) for name, value in values.items()}
        headline = [shown[metric.name] for metric in self.main[:4] if metric.name in shown]
        system = _system_prompt(trial.steps)
        if nodes := _node_table(trial.steps):
            system = ""  # Each node has its own.
        drawing, paths = self._drawings(trial, assessment) if assessment else (None, [])
        repairs = repairs_of(trial, assessment.attempts) if assessment else []
        return TrialView(
            title=f"{trial.arm} on {trial.case}, repeat {trial.repeat}",
            headline=" · ".join(filter(None, [*headline, trial.ending and _ending(trial.ending)])),
            scores="\n".join(shown.values()),
            findings=self._findings(assessment.findings) if assessment else [],
            steps=list(_steps(trial, results.cases[trial.case].input)),
            drawing=drawing,
            paths=paths,
            prompt=None if system == self.prompts[trial.arm] else system,
            nodes=nodes,
            repairs=repairs,
            final=_final(trial, assessment) if assessment and repairs else "",
        )

    def _findings(self, findings: list[Finding]) -> list[tuple[str, str, str, str]]:
        """Word the findings, with the errors first and the gravest first among those."""
        assert self.results.kind
        rules = self.results.kind.rules
        ranks = {fault: rank for rank, fault in enumerate(self.results.kind.faults)}

        def worded(finding: Finding) -> tuple[str, str, str, str]:
            fault = rules[finding.code].fault
            where = " at ".join(filter(None, [fault[0].upper() + fault[1:], finding.node]))
            # There is one for each score that it leaves empty, and they all say the same.
            where = "Not measured" if finding.code == UNMEASURED else where
            return finding.severity, where, f"{finding.message} {finding.fix}".strip(), finding.code

        ranked = sorted(
            findings, key=lambda each: (each.severity, ranks.get(rules[each.code].fault, len(ranks)))
        )
        return list(dict.fromkeys(map(worded, ranked)))

    def _drawings(self, trial: Trial, assessment: Assessment) -> tuple[str | None, list[PathView]]:
        alike: dict[object, list[Walk]] = {}
        for walk in assessment.walks:
            way = tuple(walk.ran), tuple(walk.taken), walk.stopped, walk.inconclusive
            alike.setdefault(way, []).append(walk)
        assert self.results.scorer
        ways = [walks[0] for walks in alike.values()]
        drawings = self.results.scorer.drawings(trial.output, assessment.findings, ways)
        paths = [
            PathView([(each.test, each.why) for each in walks], walks[0].inconclusive, drawing)
            for walks, drawing in zip(alike.values(), drawings, strict=False)
        ]
        return next(iter(drawings), None), paths


def _ending(ending: str) -> str:
    """An ending is about the checks of form, so a wrong answer too can have been accepted."""
    return plain(ending) if ending == "provider_error" else f"checks of form: {plain(ending)}"


def _final(trial: Trial, assessment: Assessment) -> str:
    """Give the answer, laid out if it is JSON."""
    value = assessment.attempts[-1].value
    is_json = value is not None and value == find_json(trial.output).value
    return as_text(value if is_json else trial.output or "(no answer)")


def _system_prompt(steps: list[Step]) -> str | None:
    # An agent's last turn has the prompt with all that it remembered.
    for message in steps[-1].request.get("messages", steps[0].request.get("messages", ())) if steps else ():
        if message.get("role") == "system":
            return as_text(message["content"])
    return None


def _value(value: float, metric: Metric) -> str:
    return ("yes" if value else "no") if metric.yes_no else amount(value, metric)


def _steps(trial: Trial, request: str) -> Iterator[StepView]:
    for step in trial.steps:
        if step.role == "tool":
            texts = [("Arguments", step.request.get("arguments")), ("Result", step.reply)]
            title = f"Tool: {step.request.get('name')}"
        elif EMBEDDED in step.request:
            texts = [("Embedded", "\n".join(step.request[EMBEDDED])), ("Provider error", step.error)]
            title = "Memory"
        elif step.nodes is not None:
            texts = [(f"{each.node} gave", each.gave) for each in step.nodes]
            texts += [(f"{each.node} failed", each.error) for each in step.nodes]
            texts += [("Reply", step.reply), ("Error", step.error)]
            title = _TITLES.get(step.role, "Answer")
        elif step.node:
            chat = (f"{each['role']}: {message_text(each)}" for each in step.request.get("messages", ()))
            texts, title = [("Sent", "\n\n".join(chat)), *_received(step)], f"Node: {step.node}"
        else:
            last = (step.request.get("messages") or [{}])[-1]
            said = message_text(last) if last.get("role") == "user" else None
            texts = [("Sent", said if said != shortened(request, LONGEST_TEXT) else None), *_received(step)]
            title = _TITLES.get(step.role, step.role)
        if shown := [(label, as_text(text)) for label, text in texts if text]:
            yield StepView(title, _measures(step) if step.nodes is None else "", shown)
    if trial.output and all(step.answer != trial.output for step in trial.steps):
        yield StepView(
            "Output", _measures(trial.steps[-1]) if trial.steps else "", [("Reply", as_text(trial.output))]
        )


def _received(step: Step) -> list[tuple[str, str | None]]:
    calls = "\n".join(f"{call.name}({call.arguments})" for call in step.tool_calls) if step.tool_calls else ""
    return [
        ("Reasoning", step.reasoning),
        ("Tool calls", calls),
        ("Reply", step.answer),
        ("Provider error", step.error),
    ]


def _node_table(steps: list[Step]) -> list[list[str]]:
    """Add up each node's runs and calls, in the order in which the nodes started. A sum with a gap is a dash."""
    if not (uses := node_uses(steps)):
        return []

    def row(title: str, use: NodeUse) -> list[str]:
        return [
            title,
            str(use.calls),
            "–" if use.tokens is None else f"{use.tokens:,.0f}",
            "–" if use.seconds is None else f"{use.seconds:,.2f}",
            "–" if use.cost is None else dollars(use.cost),
        ]

    rows = [
        row(node + (f" ×{use.runs}" if use.runs > 1 else "") + (" (failed)" if use.failed else ""), use)
        for node, use in uses.items()
    ]
    return [["Node", "Calls", "Tokens", "Seconds", "Cost"], *rows, row("All", node_use(steps))]


def _measures(step: Step) -> str:
    notes = [
        step.tokens is not None and f"{_number(step.tokens)} tokens",
        step.seconds is not None and f"{_number(step.seconds)} s",
        step.cost is not None and f"${_number(step.cost)}",
        step.finish_reason == "length" and "cut off",
        step.shared > 1 and f"one of {step.shared} records in the call",
        step.delay > 0 and f"delayed {number(step.delay)} s",
        step.fault,
    ]
    return " · ".join([note for note in notes if isinstance(note, str)])


def show_attempts(run: Results, case: str, arm: str, repeat: int) -> None:
    """Show the fields that each repair of one trial changed, and its final answer."""
    view = TrialViews(run).of(run.transcript(case, arm, repeat), {})
    is_wrong = run.assessments[case, arm, repeat].wrong
    expected = f"Expected: {quote(run.cases[case].expected, 300)}" if is_wrong else ""
    title = trials_link(view.title, case=case, arm=arm, repeat=repeat)
    show_markup(
        f'<div class="evidence"><p class="note">{title}</p>{paragraph(shortened(run.cases[case].input, 300))}'
        f"{paragraph(expected, 'note')}{_repaired(view)}</div>"
    )
