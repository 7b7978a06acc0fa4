"""Sentences about the layers of defence, and a trial shown attempt by attempt."""

import difflib
import json
import re
from html import escape

from flowassay.analysis import layers, repairs
from flowassay.errors import quote
from flowassay.present.display import shortened, show_markup, trials_link
from flowassay.present.words import count, listing, number
from flowassay.records import Attempt, TrialKey
from flowassay.runs.results import Results


def damage(results: Results) -> str:
    """How much of what repair achieved is only on the surface."""
    endings = results.trials["termination"].value_counts()
    if not len(repairs.repair_calls(results)):
        return ""
    harmed = repairs.damaged(results)["metric"].value_counts()
    mended, given_up = endings.get("repaired", 0), endings.get("degraded", 0)
    text = f"Repair made {count(mended, 'answer')} valid, and gave up on {given_up:,}."
    if "masked" not in results.metrics:
        return text
    return (
        f"{text} Masked (wrong at first, then valid and still wrong): {harmed.get('masked', 0):,}. "
        f"Corrupted (right at first, wrong afterwards): {harmed.get('corrupted', 0):,}."
    )


def price_of_fixes(results: Results) -> list[str]:
    flips = layers.flips(results).dropna(subset="tokens_multiple")
    texts = []
    for (baseline, arm), rows in flips.groupby(["baseline", "arm"], sort=False):
        fixes = [
            f"{number(row.tokens_per_fix)} more for each further “{row.metric}” trial"
            for row in rows.query("tokens_per_fix > 0").itertuples()
        ]
        text = f"{arm} spends {rows['tokens_multiple'].iloc[0]:.2f} times the tokens of {baseline}"
        texts.append(f"{text}: {listing(fixes)}." if fixes else f"{text}.")
    return texts


def _text(attempt: Attempt, reply: str | None) -> str:
    laid_out = json.dumps(attempt.value, indent=1, ensure_ascii=False)
    return shortened(laid_out if attempt.value is not None else reply or "(empty)")


def marked_changes(before: str, after: str) -> str:
    """`after` as HTML, with what was removed and what was added marked."""
    old, new = (re.findall(r"[\w-]+|\s+|.", text) for text in (before, after))
    markup = ""
    for change, old_from, old_to, new_from, new_to in difflib.SequenceMatcher(None, old, new).get_opcodes():
        removed, added = escape("".join(old[old_from:old_to])), escape("".join(new[new_from:new_to]))
        markup += (
            added
            if change == "equal"
            else f"<del>{removed}</del>" * bool(removed) + f"<ins>{added}</ins>" * bool(added)
        )
    return markup


def show_attempts(results: Results, key: TrialKey, label: str) -> None:
    """Each answer beside the one before it, with the rules that it broke."""
    trial, tried = results.by_key[key], results.assessments[key].attempts
    texts = [_text(attempt, step.answer) for attempt, step in zip(tried, trial.attempts, strict=True)]
    columns = ""
    for index, (attempt, step) in enumerate(zip(tried, trial.attempts, strict=True)):
        state = ["valid" if attempt.compliant else "invalid"]
        state += [] if attempt.correct is None else ["right" if attempt.correct else "wrong"]
        broken = " ".join(each.message for each in step.violations[:3])
        columns += (
            f"<div><p><b>{f'Repair {index}' if index else 'First answer'}</b>: {', '.join(state)}</p>"
            f"<pre>{marked_changes(texts[max(index - 1, 0)], texts[index])}</pre>"
            f'<p class="note">{escape(broken)}</p></div>'
        )
    case = results.cases[trial.case]
    expected = f"<p class='note'>Expected: {escape(quote(case.expected, 300))}</p>" * bool(
        results.assessments[key].wrong
    )
    title = trials_link(f"{label} · {trial.arm} on {trial.case}, repeat {trial.repeat}", case=trial.case)
    show_markup(
        f'<div class="evidence"><p class="note">{title}</p><p>{escape(shortened(case.input, 300))}</p>'
        f'{expected}<div class="columns">{columns}</div></div>'
    )
