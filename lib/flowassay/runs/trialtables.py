"""The tables that are made from trials and their findings."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import pandas as pd

from flowassay.kinds.kind import Assessment
from flowassay.records import Rule, Step, Study, Trial, TrialKey, digest

KEY = ["case", "arm", "repeat"]
_TOTALS = ["tokens", "input_tokens", "output_tokens", "seconds", "cost"]


def trials_table(trials: list[Trial]) -> pd.DataFrame:
    """Give a row for each trial, with how it ended and what it took."""
    columns = [*KEY, "termination", "calls", *_TOTALS, "finish_reason", "origin", "error"]
    frame = pd.DataFrame(map(_trial_row, trials), columns=columns)
    return frame.astype(
        dict.fromkeys(_TOTALS, float) | {"calls": "Int64", "termination": "str", "error": "str"}
    )


def _sum(steps: list[Step], measure: str) -> float | None:
    """A total with an unknown part is unknown. A tool takes no tokens, and most errors take nothing."""
    values = [
        getattr(step, measure)
        for step in steps
        if (not step.error or step.tokens) and (step.role != "tool" or measure == "seconds")
    ]
    return None if not values or None in values else sum(values)


def _trial_row(trial: Trial) -> tuple[Any, ...]:
    calls = sum(step.role != "tool" for step in trial.steps) if trial.origin == "sampled" else None
    measures = (_sum(trial.steps, measure) for measure in _TOTALS)
    return (*trial.key, trial.ending, calls, *measures, trial.finish_reason, trial.origin, trial.error)


def sent_table(study: Study, trials: list[Trial]) -> pd.DataFrame:
    """Count the answered calls to models by the settings that they went out with."""
    models = {(arm.name, each.name): each for arm in study.arms for each in (arm.reviewer, arm.model) if each}
    calls: Counter[tuple[str, ...]] = Counter()
    for trial in trials:
        for step in trial.steps:
            model = models.get((trial.arm, step.request.get("model", "")))
            if model and (step.sent is not None or not step.error):
                # An older step has only what was handed to litellm.
                asked = {
                    key: value for key, value in step.request.items() if not isinstance(value, dict | list)
                }
                sent = (
                    {key: asked[key] for key in sorted(asked.keys() - {"model"})}
                    if step.sent is None
                    else step.sent
                )
                settings = ", ".join(f"{key}: {value}" for key, value in sent.items())
                left_out = ", ".join(name for name in model.defaults if name not in asked)
                calls[trial.arm, model.name, settings or "none", left_out] += 1
    return pd.DataFrame(
        [(*key, n) for key, n in calls.items()], columns=["arm", "model", "settings", "left_out", "calls"]
    )


def shared_calls_table(trials: list[Trial]) -> pd.DataFrame:
    """Give a row for each `arm`, `case` and `call` in which several cases were answered together."""
    rows = [(trial.arm, trial.case, call) for trial in trials for call in _shared_calls(trial)]
    return pd.DataFrame(rows, columns=["arm", "case", "call"])


def _shared_calls(trial: Trial) -> list[str]:
    imported = [f"{trial.repeat} {trial.call}"] if trial.call else []
    return imported + [digest(step.request) for step in trial.steps if step.shared > 1 and step.request]


def findings_table(assessments: Mapping[TrialKey, Assessment], rules: Mapping[str, Rule]) -> pd.DataFrame:
    """Give a row for each finding, with its rule's class of fault and layer."""
    rows = []
    for key, assessment in assessments.items():
        for each in assessment.findings:
            rule = rules[each.code]
            rows.append(
                (*key, each.code, each.severity, each.node, each.message, each.fix, rule.fault, rule.layer)
            )
    return pd.DataFrame(rows, columns=[*KEY, "code", "severity", "node", "message", "fix", "class", "layer"])


def deductions_table(assessments: Mapping[TrialKey, Assessment]) -> pd.DataFrame:
    """Give every rubric point that was lost, with the finding that cost it."""
    rows = (
        (*key, metric, points, each.code, each.node, each.message)
        for key, assessment in assessments.items()
        for each in assessment.findings
        for metric, points in each.lost.items()
    )
    return pd.DataFrame(rows, columns=[*KEY, "metric", "points", "code", "node", "message"])
