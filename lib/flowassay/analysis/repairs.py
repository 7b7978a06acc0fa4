"""How trials ended and why, and what each repair achieved."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import get_args

import pandas as pd

from flowassay.defence import attempts
from flowassay.kinds.kind import Assessment
from flowassay.records import Termination, TrialKey
from flowassay.runs.results import KEY, Results
from flowassay.stats.intervals import mean_interval

DISPUTED, VARIANCE, OTHER, SOUND = (
    "disputed label (suspected)",
    "sampling variance",
    "other fault",
    "no fault",
)
CAUSES = {
    "structural ambiguity": "a list was given where one object or value belongs",
    "placeholder lock-in": "under repair the answer stopped changing, or copied the example",
    "oscillation": "under repair the answer swung back to an earlier one",
    DISPUTED: "every arm and repeat agrees on the same other answer, so the expected one needs review",
    VARIANCE: "another repeat of the same arm did better",
    "semantic masking": "a wrong answer was repaired into a valid wrong answer",
    OTHER: "the answer has a fault that none of these explains",
    SOUND: "the first answer had no error",
}
ADJUSTING, NEW_CONTENT = "trim or adjust", "new content"


def disputed_labels(results: Results) -> pd.DataFrame:
    """The fields on which every readable answer, from every arm, gives the same unexpected value."""
    by_case: dict[str, dict[TrialKey, Assessment]] = defaultdict(dict)
    for key, assessment in results.assessments.items():
        by_case[key[0]][key] = assessment
    rows = []
    for case in results.study.cases:
        answers = by_case[case.id]
        readable = {key: each for key, each in answers.items() if each.attempts and each.attempts[-1].value}
        if len(readable) > 1 and {key[1] for key in readable} == {key[1] for key in answers}:
            first, *others = readable.values()
            rows += [
                (case.id, field, case.expected[field], given, len(readable))
                for field, given in first.wrong.items()
                if all(other.wrong.get(field) == given for other in others)
            ]
    return pd.DataFrame(rows, columns=["case", "field", "expected", "every_answer_says", "answers"])


def _grade(assessment: Assessment) -> int:
    """2 if right at once, 1 if right after repair, 0 if not right in the end."""
    if any(finding.severity == "error" for finding in assessment.findings):
        return 0
    return 2 if len(assessment.attempts) == 1 else 1


def causes(results: Results) -> pd.DataFrame:
    """A row for each trial and cause. A trial may have several, and a provider error has none."""
    tried = {key: each.attempts for key, each in results.assessments.items() if each.attempts}
    disputed = set(disputed_labels(results)["case"])
    best: dict[tuple[str, str], int] = defaultdict(int)
    grades = {key: _grade(results.assessments[key]) for key in tried}
    for key, grade in grades.items():
        best[key[:2]] = max(best[key[:2]], grade)

    def of(key: TrialKey) -> Iterator[str]:
        steps = results.by_key[key].attempts
        yield from attempts.causes(
            tried[key], [step.answer for step in steps], [step.example for step in steps]
        )
        if key[0] in disputed and results.assessments[key].wrong:
            yield DISPUTED
        if grades[key] < best[key[:2]]:
            yield VARIANCE

    rows = [
        (*key, results.by_key[key].ending, cause)
        for key in tried
        for cause in list(of(key)) or [SOUND if grades[key] == 2 else OTHER]
    ]
    return pd.DataFrame(rows, columns=[*KEY, "termination", "cause"])


def termination_by_cause(found: pd.DataFrame) -> pd.DataFrame:
    """Counts of the rows of `causes`, on its two axes."""
    counts = pd.crosstab(found["termination"], found["cause"])
    endings = [ending for ending in get_args(Termination) if ending in counts.index]
    return counts.reindex(index=endings, columns=[cause for cause in CAUSES if cause in counts])


def repair_calls(results: Results) -> pd.DataFrame:
    """A row for each repair: what the answer before it needed, and how the next one turned out."""
    rules = results.kind.rules if results.kind else {}
    rows = [
        (
            *key,
            number,
            ADJUSTING if all(rules[code].adjusts for code in before.codes) else NEW_CONTENT,
            after.compliant,
            after.correct and after.compliant,
        )
        for key, assessment in results.assessments.items()
        for number, (before, after) in enumerate(pairwise(assessment.attempts), 1)
    ]
    table = pd.DataFrame(rows, columns=[*KEY, "repair", "needed", "compliant", "usable"])
    return table.astype({"compliant": float, "usable": float})


def repair_success(results: Results) -> pd.DataFrame:
    """The share of repairs that end compliant, with its interval, and the share that end correct as well."""
    rows = []
    for (arm, needed), calls in repair_calls(results).groupby(["arm", "needed"], sort=False):
        rate = mean_interval(calls["compliant"], calls["case"].map(results.clusters), len(calls))
        rows.append((arm, needed, len(calls), rate.estimate, rate.low, rate.high, calls["usable"].mean()))
    table = pd.DataFrame(rows, columns=["arm", "needed", "repairs", "compliant", "low", "high", "usable"])
    return table.sort_values("needed", ascending=False, kind="stable")


def damaged(results: Results) -> pd.DataFrame:
    """The masked and the corrupted trials."""
    names = [metric.name for metric in attempts.METRICS]
    scores = results.scores
    return scores.loc[scores["metric"].isin(names) & (scores["value"] == 1), [*KEY, "metric"]]
