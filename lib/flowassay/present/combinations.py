"""Putting an estimated route or cascade into words."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from flowassay.present.words import amount, count, label, number, percent, signed
from flowassay.records import Metric

__all__ = ["combination"]

_UNITS = {"cost": "dollars", "tokens": "tokens", "seconds": "seconds"}


def combination(row: Mapping[str, Any], metric: Metric) -> str:
    """Say what a row of `best_route` or `best_cascade` shows."""
    name, best = row["combination"], row["best_arm"]
    verdict = {"better": "would beat", "worse": "would do worse than", "unclear": "is not shown to beat"}
    gap, low, high = (signed(row[column], metric) for column in ("difference", "low", "high"))
    unit = " points" if metric.maximum else ""
    said = [f"The {name} {verdict[row['verdict']]} the best single arm, {best}."]
    if row["verdict"] == "unclear" and metric.sign * row["difference"] < 0 and name == "route":
        said.append(
            f"It gains nothing on {count(row['cases'], 'case')}. That is no sign of a loss, since {best} "
            "was picked on the same cases, which flatters it."
        )
    else:
        said.append(
            f"On {count(row['cases'], 'case')} it scores {amount(row['score'], metric)} on “{label(metric)}” "
            f"against {amount(row['best_score'], metric)}, a difference of {gap}{unit} (95% interval {low} to {high})."
        )
    if pd.notna(row["escalated"]):
        said.append(
            f"It passes on {percent(row['escalated'])} of the cases, and pays for both arms on those."
        )
    if pd.isna(row["spent"]):
        return " ".join([*said, "What it would cost is not recorded."])
    takes = f"A case takes {number(row['spent'])} {_UNITS[row['measure']]}"
    if pd.isna(row["best_spent"]):
        return " ".join([*said, f"{takes}. What {best} takes is not recorded."])
    saving = (
        "less" if row["saving_low"] > 0 else "more" if row["saving_high"] < 0 else "not clearly different"
    )
    return " ".join([*said, f"{takes} against {number(row['best_spent'])}, which is {saving}."])
