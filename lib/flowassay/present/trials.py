"""One trial made ready to read, for the trial browser and for notebooks."""

import difflib
import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from html import escape
from itertools import chain
from typing import Any

from msgspec import Struct

from flowassay.errors import quote
from flowassay.present.display import paragraph, shortened, show_markup, trials_link, wrapped
from flowassay.present.words import amount, number
from flowassay.prices import dollars
from flowassay.records import Message, Metric, NodeRuns, Step, Trial
from flowassay.runs.results import Results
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


class TrialView(Struct, frozen=True):
    """A trial made ready to read.

    All is plain text except `drawing`, which is SVG. `prompt` is set where it is not the arm's.
    For a workflow, `nodes` is a table of what each one took, with its heading first.
    """

    title: str
    headline: str
    scores: str
    findings: list[tuple[str, str, str]]
    steps: list[StepView]
    drawing: str | None
    prompt: str | None
    nodes: list[list[str]]

    def __repr__(self) -> str:
        return "\n".join([self.title, self.headline, *map(" ".join, self.findings)])

    def _repr_html_(self) -> str:
        def folded(label: str, text: str) -> str:
            return f"<details><summary>{escape(label)}</summary><pre>{escape(text)}</pre></details>"

        findings = "".join(
            f"<li>{severity} <b>{escape(where)}</b> {escape(text)}</li>"
            for severity, where, text in self.findings
        )
        steps = "".join(
            paragraph(" · ".join(filter(None, [step.title, step.note])), "note")
            + "".join(folded(*each) for each in step.texts)
            for step in self.steps
        )
        head = (
            f"<p><b>{escape(self.title)}</b></p>{paragraph(self.headline)}{folded('All scores', self.scores)}"
        )
        rows = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in self.nodes)
        nodes = f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>" if self.nodes else ""
        return wrapped(f"{head}{self.drawing or ''}<ul>{findings}</ul>{nodes}{steps}")


class TrialViews:
    def __init__(self, results: Results) -> None:
        self.results, self.main = results, results.group("main")
        self.prompts = {arm.name: arm.prompt for arm in results.study.arms}
        self._shown = lru_cache(2**16)(self._score)

    def _score(self, name: str, value: float) -> str:
        return f"{name}: {_value(value, self.results.metrics[name])}"

    def of(self, trial: Trial, values: Mapping[str, float]) -> TrialView:
        """Make the view of a trial that has these measured `values`."""
        results, assessment = self.results, self.results.assessments.get(trial.key)
        findings = assessment.findings if assessment else []
        shown = {name: self._shown(name, value) for name, value in values.items()}
        headline = [shown[metric.name] for metric in self.main[:4] if metric.name in shown]
        system = _system_prompt(trial.steps)
        if nodes := _node_table(trial.steps):
            system = ""  # Each node has its own.
        return TrialView(
            title=f"{trial.arm} on {trial.case}, repeat {trial.repeat}",
            headline=" · ".join(filter(None, [(trial.ending or "").replace("_", " "), *headline])),
            scores="\n".join(shown.values()),
            findings=[
                (
                    each.severity,
                    " at ".join(filter(None, [each.code, each.node])),
                    f"{each.message} {each.fix}".strip(),
                )
                for each in findings
            ],
            steps=list(_steps(trial, results.cases[trial.case].input)),
            drawing=results.scorer.draw(trial.output, findings) if results.scorer and assessment else None,
            prompt=None if system == self.prompts[trial.arm] else system,
            nodes=nodes,
        )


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
    runs, calls = [each for step in steps for each in step.nodes or ()], [step for step in steps if step.node]
    if not (runs or calls):
        return []

    def row(title: str, runs: list[NodeRuns], calls: list[Step]) -> list[str]:
        took = [[step.tokens, step.seconds, step.cost] for step in calls if not step.error or step.tokens]
        tokens, seconds, cost = (
            None if None in each else sum(each) for each in zip([0, 0, 0], *took, strict=True)
        )
        seconds = None if seconds is None else seconds + sum(each.seconds for each in runs)
        return [
            title,
            str(len(calls)),
            "–" if tokens is None else f"{tokens:,.0f}",
            "–" if seconds is None else f"{seconds:,.2f}",
            "–" if cost is None else dollars(cost),
        ]

    rows = []
    for node in dict.fromkeys(each.node for each in chain[NodeRuns | Step](runs, calls)):
        own = [each for each in runs if each.node == node]
        times = sum(each.runs for each in own)
        title = (
            node
            + (f" ×{times}" if times > 1 else "")
            + (" (failed)" if any(each.error for each in own) else "")
        )
        rows.append(row(title, own, [step for step in calls if step.node == node]))
    return [["Node", "Calls", "Tokens", "Seconds", "Cost"], *rows, row("All", runs, calls)]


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


def marked_changes(before: str, after: str) -> str:
    """Write `after` as HTML, with what was removed and what was added marked."""
    old, new = (re.findall(r"[\w-]+|\s+|.", text) for text in (before, after))
    markup = ""
    for change, old_from, old_to, new_from, new_to in difflib.SequenceMatcher(None, old, new).get_opcodes():
        removed, added = escape("".join(old[old_from:old_to])), escape("".join(new[new_from:new_to]))
        if change == "equal":
            markup += added
        else:
            markup += "".join(
                f"<{tag}>{text}</{tag}>" for tag, text in (("del", removed), ("ins", added)) if text
            )
    return markup


def show_attempts(run: Results, case: str, arm: str, repeat: int) -> None:
    """Show each answer of one trial beside the one before it, with the changes marked and the rules that it broke."""
    trial, assessment = run.by_key[case, arm, repeat], run.assessments[case, arm, repeat]
    columns, previous = "", None
    for index, (attempt, step) in enumerate(zip(assessment.attempts, trial.attempts, strict=True)):
        text = shortened(as_text(step.answer or "(empty)" if attempt.value is None else attempt.value))
        state = "valid" if attempt.compliant else "invalid"
        if attempt.correct is not None:
            state += ", right" if attempt.correct else ", wrong"
        broken = " ".join(each.message for each in step.violations[:3])
        columns += (
            f"<div><p><b>{f'Repair {index}' if index else 'First answer'}</b>: {state}</p>"
            f"<pre>{marked_changes(previous or text, text)}</pre>{paragraph(broken, 'note')}</div>"
        )
        previous = text
    expected = f"Expected: {quote(run.cases[case].expected, 300)}" if assessment.wrong else ""
    title = trials_link(f"{arm} on {case}, repeat {repeat}", case=case)
    show_markup(
        f'<div class="evidence"><p class="note">{title}</p>{paragraph(shortened(run.cases[case].input, 300))}'
        f'{paragraph(expected, "note")}<div class="columns">{columns}</div></div>'
    )
