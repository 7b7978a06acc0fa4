"""Model calls one by one, from a run or from a skill's log, and the consistency of free labels."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from flowassay.kinds.extraction.expected import label, value_at
from flowassay.records import digest
from flowassay.runs.results import Results
from flowassay.skills.job import CALLS, open_job
from flowassay.skills.pipeline import CallLog
from flowassay.stats.intervals import mean_interval
from flowassay.storage import store

FIGURES = ["size", "seconds", "tokens", "retries", "fallback", "first_pass_valid"]


def _frame(rows: Any) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=["arm", "role", *FIGURES, "error"])
    return table.astype(dict.fromkeys(FIGURES, float))


def logged_calls(path: str | Path) -> pd.DataFrame:
    """The log in a skill's output folder."""
    folder = Path(path).parent if Path(path).name == CALLS else Path(path)
    skill = open_job(folder)[0].skill
    return _frame(
        {"arm": skill, **msgspec.structs.asdict(call)} for call in store.read_lines(folder / CALLS, CallLog)
    )


def sampled_calls(results: Results) -> pd.DataFrame:
    """The same table for a run. A call that several records shared is one row."""
    calls: dict[object, dict[str, Any]] = {}
    for identity, row in _shares(results):
        if (call := calls.setdefault(identity, row)) is not row:
            call["fallback"] += row["fallback"]
            call["first_pass_valid"] = call["first_pass_valid"] and row["first_pass_valid"]
    return _frame(calls.values())


def _shares(results: Results) -> Iterator[tuple[object, dict[str, Any]]]:
    for trial in (trial for trial in results.run.trials if trial.origin == "sampled"):
        earlier = 0
        for index, step in enumerate(trial.steps):
            if step.role == "tool":
                continue
            shared = (
                (trial.arm, trial.repeat, step.seconds, digest(step.request)) if step.shared > 1 else None
            )
            given_up = step is trial.steps[-1] and trial.termination in ("degraded", "rejected")
            yield (
                shared or (trial.key, index),
                {
                    "arm": trial.arm,
                    "role": step.role,
                    "size": step.shared,
                    "seconds": step.seconds,
                    "tokens": step.tokens and step.tokens * step.shared,
                    "retries": step.retries + (earlier if step.role != "review" else 0),
                    "fallback": int(given_up),
                    "first_pass_valid": not step.violations if step.is_attempt and not earlier else None,
                    "error": step.error,
                },
            )
            earlier += step.role in ("generate", "repair")


def call_summary(calls: pd.DataFrame) -> pd.DataFrame:
    return calls.groupby("arm", sort=False, as_index=False).agg(
        calls=("size", "size"),
        records_a_call=("size", "mean"),
        median_seconds=("seconds", "median"),
        slowest_5_percent=("seconds", lambda seconds: seconds.quantile(0.95)),
        tokens_a_call=("tokens", "mean"),
        first_pass_valid=("first_pass_valid", "mean"),
        retried=("retries", lambda retries: (retries > 0).sum()),
        fallbacks=("fallback", "sum"),
        errors=("error", "count"),
    )


def label_consistency(results: Results) -> pd.DataFrame:
    """For the study's `labels` field: the chance that two repeats of a case agree, and the labels in use.

    One label for everything agrees perfectly, so the count of labels and the commonest's share stand beside it.
    """
    field = results.study.settings.get("labels")
    given: dict[str, dict[str, list[str]]] = {}
    for (case, arm, _), assessment in results.assessments.items() if field else ():
        if text := label(value_at(assessment.attempts[-1].value, str(field))):
            given.setdefault(arm, {}).setdefault(case, []).append(text)
    rows = []
    for arm, cases in given.items():
        repeated = {case: labels for case, labels in cases.items() if len(labels) > 1}
        agreeing = [
            sum(n * (n - 1) for n in Counter(labels).values()) / (len(labels) * (len(labels) - 1))
            for labels in repeated.values()
        ]
        clusters = [results.clusters[case] for case in repeated]
        found = mean_interval(agreeing, clusters, len(agreeing)) if agreeing else None
        used = Counter(text for labels in cases.values() for text in labels)
        interval = (found.estimate, found.low, found.high) if found else (None, None, None)
        commonest, times = used.most_common(1)[0]
        rows.append((arm, *interval, len(repeated), len(used), commonest, times / used.total()))
    columns = ["arm", "agreement", "low", "high", "cases", "distinct_labels", "commonest", "its_share"]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns[1:4], float))
