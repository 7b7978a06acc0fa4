"""The review sheet: an agent's failed trials go out, and their root causes come back into the run."""

import json
from functools import partial
from pathlib import Path

from flowassay.errors import InputError, quote, suggest
from flowassay.inputs.cells import numeric_columns
from flowassay.inputs.files import text_encoding
from flowassay.inputs.sheets import cell_text, column_key, read_sheet
from flowassay.raters import blindsheets
from flowassay.records import Trial
from flowassay.runs.details import Details
from flowassay.runs.results import KEY
from flowassay.storage import store

CAUSES = ("ambiguous prompt", "tool configuration", "hallucination", "lost memory", "network")
GUIDE = [
    ("Find why each trial failed. Leave its root cause empty to skip it.",),
    ("root cause", ", ".join(CAUSES)),
    ("tool", "The tool at which it went wrong. It starts as the first one with a fault; change or clear it."),
    ("suggested fix", "What you would change"),
    ("minutes", "How long it took you to find the cause"),
]


def _transcript(trial: Trial) -> str:
    lines = []
    for step in trial.steps:
        if step.role == "tool":
            arguments = json.dumps(step.request["arguments"], ensure_ascii=False)
            lines.append(f"Tool: {step.request['name']}({arguments}) gave {(step.reply or '')[:600]}")
        elif step.reply and not step.tool_calls:
            lines.append(f"Agent: {step.reply}")
        elif step.role == "generate":
            lines += [f"Agent: {trial.output}", *(f"Report: {call.arguments}" for call in step.tool_calls)]
    return "\n".join(lines) or "(nothing)"


def _shown(results: Details, trial: Trial) -> dict[str, str]:
    case = results.cases[trial.case]
    request = "\n".join([*case.setup.get("turns", ()), case.input])
    return {"request": request, "what the agent did": _transcript(trial)}


def export_sheet(run: Path, path: Path, size: int | None = None) -> int:
    """Write a blinded sheet of up to `size` failed trials, and return how many it holds."""
    blindsheets.check_target(path, size)
    results = Details(run)
    if results.study.kind != "agent":
        raise InputError(f"{run}: only the trials of agents are reviewed. Use export-ratings for workflows.")
    failed = results.first_faults.set_index(KEY)[["class", "message"]].T.to_dict("list")
    rows = []
    for item, trial in blindsheets.coded(results).items():
        if trial.key in failed:
            faulty = [step.request["name"] for step in trial.steps if step.role == "tool" and step.fault]
            faulty += [each.node for each in results.assessments[trial.key].findings if each.node]
            rows.append([item, *_shown(results, trial).values(), ": ".join(failed[trial.key]), *faulty[:1]])
    widths = {"item": 14, "request": 45, "what the agent did": 80, "finding": 40, "tool": 18}
    questions = {
        "root cause": blindsheets.one_of(CAUSES),
        "suggested fix": None,
        "minutes": blindsheets.between(0, 10_000),
    }
    blindsheets.write_sheet(path, widths, rows[:size], questions, GUIDE)
    return len(rows[:size])


def import_sheet(path: Path, run: Path, reviewer: str, encoding: str | None = None) -> int:
    """Store a filled sheet's reviews in the run, and return how many.

    Nothing is stored unless the whole sheet is sound.
    """
    if not reviewer.strip():
        raise InputError("--reviewer needs a name.")
    results = Details(run)
    with text_encoding(encoding):
        sheet = read_sheet(path, ("item", "root_cause"))
    minutes = dict(numeric_columns(sheet, ["minutes"], required=["minutes"]).get("minutes", ()))
    causes, reviews = {column_key(cause): cause for cause in CAUSES}, []
    for number, row, trial in blindsheets.matched(sheet, results, partial(_shown, results)):
        cause, fix, tool = (cell_text(row.get(key)) for key in ("root_cause", "suggested_fix", "tool"))
        taken = minutes.get(number)
        if not (cause or fix or taken is not None):
            continue
        if column_key(cause) not in causes:
            raise InputError(
                f"{sheet.place(number)}: the root cause cannot be {quote(cause)}. {suggest(cause, CAUSES)}"
            )
        if taken is not None and taken < 0:
            raise InputError(f"{sheet.place(number)}: minutes cannot be {taken:g}.")
        cause = causes[column_key(cause)]
        reviews.append(store.Review(*trial.key, trial.fingerprint, reviewer.strip(), cause, tool, fix, taken))
    if not reviews:
        raise InputError(f"{path}: no root cause has been filled in.")
    with store.locked(run), store.appending(run / store.REVIEWS) as append:
        append(reviews)
    return len(reviews)
