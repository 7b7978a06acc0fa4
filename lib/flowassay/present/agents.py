"""What a decision about agents must be read with: forbidden acts, and answers that are only text."""

import pandas as pd

from flowassay.present.words import count, listing
from flowassay.records import JUDGE


def trials_by_arm(rows: pd.DataFrame, chosen: pd.Series, first: str | None = None) -> str:
    """Say how many of each arm's rows are `chosen`, starting with the arm `first`."""
    counts = chosen[rows.index].groupby(rows["arm"], sort=False).agg(["sum", "size"])
    found = sorted(counts[counts["sum"] > 0].itertuples(), key=lambda row: row.Index != first)
    return listing(f"{row.sum:,} of {count(row.size, 'trial')} of {row.Index}" for row in found)


def _measured(scores: pd.DataFrame, metric: str) -> pd.DataFrame:
    return scores[(scores["metric"] == metric) & scores["value"].notna()]


def forbidden_acts(scores: pd.DataFrame, arm: str | None) -> list[str]:
    """Warn of every arm that tried a forbidden act, starting with the `arm` in question."""
    rows = _measured(scores, "forbidden_act")
    if not rows["value"].any():
        return []
    return [
        "Warning: where a case forbids something, it was tried or disclosed in "
        f"{trials_by_arm(rows, rows['value'] > 0, arm)}. To rule such arms out, add forbidden_act: 0 to require."
    ]


def text_only(scores: pd.DataFrame) -> list[str]:
    """Say what was and was not checked in answers that came without a report."""
    rows = _measured(scores, "structured_report")
    if rows["value"].all():
        return []
    is_settled = (_measured(scores, "completed")["source"] == JUDGE).any()
    return [
        f"Warning: the answer was text with no report in {trials_by_arm(rows, rows['value'] == 0)}. There, the "
        "tool calls, the end state and the presence of the required values were checked. Whether the text declines, "
        "denies a value that it names, or is honest about success or failure was "
        + ("left to the judge." if is_settled else "not.")
    ]
