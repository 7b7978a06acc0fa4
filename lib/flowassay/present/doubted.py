"""The decision when a field's expected values are in doubt, as the arms agree on other ones in most cases."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from msgspec import structs

from flowassay.analysis.decision import Policy, decide
from flowassay.errors import quote
from flowassay.inputs.comparison import value_at
from flowassay.kinds.kind import Assessment
from flowassay.present.words import count, listing
from flowassay.records import TrialKey
from flowassay.runs.details import Details
from flowassay.runs.results import KEY

FEWEST_CASES = 3
MOST_NAMED = 3


def allowing_for_doubt(
    row: pd.Series,
    reason: str,
    run: Details,
    scores: pd.DataFrame,
    policy: Policy,
    prices: Mapping[str, float],
) -> dict[str, Any]:
    """Give what changes in a decision, from its `row` and `reason`, if some field is in doubt.

    The reason names the field. The decision is blocked if accepting the arms' values would change it, unless their
    agreement is no evidence: they are all one model, or give one value whatever the case.
    """
    if not run.kind or (fields := run.derived("doubted_fields", lambda: _doubted_fields(run))).empty:
        return {}
    doubt = f"expected values of {listing(f'“{field}”' for field in fields['field'])} are in doubt."
    evidence = " ".join(
        f"On {each.disputed:,} of {count(each.cases, 'case')}, every arm gives the same other “{each.field}”, such as "
        f"{each.given} for {each.case}, which expects {each.expected}."
        for each in fields[:MOST_NAMED].itertuples()
    )
    advice = (
        "Check the expected values. After you correct them, the stored answers are graded again at no cost."
    )
    answerers = {arm.description.get("model") or arm.name for arm in run.study.arms if not arm.route}
    varied = list(fields["field"][fields["varies"]])
    if row["decision"] != "blocked" and len(answerers) > 1 and varied:
        regraded = run.derived("accepted_scores", lambda: _regraded(run, varied))
        # A score that a person or a user's scorer has set does not match, and so stays.
        accepted = scores.merge(regraded, "left", [*KEY, "metric", "value"])["accepted"].set_axis(
            scores.index
        )
        scores = scores.assign(value=accepted.fillna(scores["value"]))
        then = decide(scores, policy.compared(scores), policy, prices).iloc[0]
        if then["decision"] != row["decision"] or (then["decision"] == "ship" and then["arm"] != row["arm"]):
            reason = (
                f"Blocked: the {doubt} {evidence} Accepting the arms' values would change the decision. {advice} "
                f"Only if they are right as they stand does this hold: “{reason}”"
            )
            return {"decision": "blocked", "arm": None, "reason": reason, "cases_needed": None}
    return {"reason": f"{reason} The {doubt} {evidence} {advice}"}


def _doubted_fields(run: Details) -> pd.DataFrame:
    """A row for each `field` that is `disputed` in most of the answered `cases` that expect it, with an example."""
    rows, answered = [], {key[0] for key in run.assessments}
    for field, disputed in run.disputed_labels.groupby("field", sort=False)["case"]:
        cases = sum(field in run.cases[case].expected for case in answered)
        if len(disputed) >= FEWEST_CASES and 2 * len(disputed) > cases:
            answers = {key[0]: each for key, each in run.assessments.items() if field in each.wrong}
            case, varies = disputed.iloc[0], len({answers[each].wrong[field] for each in disputed}) > 1
            values = _given(answers[case], field), run.cases[case].expected[field]
            rows.append((field, len(disputed), cases, varies, case, *map(_quoted, values)))
    return pd.DataFrame(rows, columns=["field", "disputed", "cases", "varies", "case", "given", "expected"])


def _given(answer: Assessment, field: str) -> Any:
    return value_at(answer.attempts[-1].value, field)


def _quoted(value: Any) -> str:
    return "no value" if value is None else quote(value)


def _regraded(run: Details, fields: list[str]) -> pd.DataFrame:
    """A row for each score, with its `value`, that would be `accepted` as another if the arms were right."""

    def rows() -> Iterator[tuple[Any, ...]]:
        assert run.scorer
        for key, values in _commonest_values(run, fields).items():
            case, before = run.cases[key[0]], run.assessments[key].metrics
            after = run.scorer.assess(structs.replace(case, expected=case.expected | values), run.by_key[key])
            for metric, value in after.metrics.items():
                if before.get(metric) not in (None, value):
                    yield *key, metric, before[metric], value

    table = pd.DataFrame(rows(), columns=[*KEY, "metric", "value", "accepted"])
    return table.astype({"repeat": int, "value": float, "accepted": float})


def _commonest_values(run: Details, fields: list[str]) -> dict[TrialKey, dict[str, Any]]:
    """Find the answers' unexpected values that outnumber their case's expected one, and that no other outnumbers.

    Agreement of all would be too little to accept, as one weak arm would keep the others' answers wrong.
    """
    readable = {
        key: each for key, each in run.assessments.items() if each.attempts and each.attempts[-1].value
    }
    values: dict[TrialKey, dict[str, Any]] = defaultdict(dict)
    for field in fields:
        votes: dict[str, Counter[str | None]] = defaultdict(Counter)
        for key, answer in readable.items():
            votes[key[0]][answer.wrong.get(field)] += 1
        for key, answer in readable.items():
            own = votes[key[0]]
            if own[None] < own[answer.wrong.get(field)] == max(own.values()):
                values[key][field] = _given(answer, field)
    return values
