"""The sentences that state results. Each is worded from a table, and tests nothing anew."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from flowassay.analysis.pairs import Pair, pick
from flowassay.present.decision import decision_of
from flowassay.present.judges import standing_of_judges
from flowassay.present.words import MOST_NAMED, amount, count, label, listing, p_is, points, signed, some_arms
from flowassay.records import Metric
from flowassay.runs.details import Details
from flowassay.stats.paired import differences_needed, mcnemar_p

__all__ = [
    "count",
    "decision_of",
    "explain",
    "listing",
    "missing_answers",
    "origin",
    "standing",
    "standing_of_judges",
]


def origin(results: Details) -> list[str]:
    """Say where a run's trials came from, in one or two paragraphs."""
    study, trials = results.study, results.trials
    size = f"{count(len(trials), 'trial')} of {count(len(study.arms), 'arm')} on {count(len(study.cases), 'case')}"
    if (clusters := len(set(results.clusters.values()))) < len(study.cases):
        size += f" in {count(clusters, 'group')} of related cases"
    if study.sources:
        sources = listing(
            source.name + ("" if source.format == "table" else f" ({source.format})")
            for source in study.sources
        )
        text = f"{size}, imported from {sources}. flowassay called no model for them."
        if sampled := [arm.name for arm in study.arms if arm.is_sampled]:
            text = f"{size}. flowassay sampled {listing(sampled)}, and the rest are imported from {sources}."
        elif study.judges:
            text = f"{size}, imported from {sources}."
        credits = dict.fromkeys(source.credit for source in study.sources if source.credit)
        return [" ".join([text, *credits]).strip(), study.about]
    days = results.days
    when = "" if not days else f" on {days[0]}" if len(days) == 1 else f" between {days[0]} and {days[-1]}"
    roles = ("workflow", "model", "reviewer", "agent", "function", "http", "dify")
    models = dict.fromkeys(
        arm.description[role] for arm in study.arms for role in roles if role in arm.description
    )
    text = f"{size}, with {count(study.repeats, 'repeat')} of each, sampled by flowassay from {listing(models)}{when}."
    return [text + (f" The cases are a subset: {study.subset}." if study.subset else ""), study.about]


def missing_answers(coverage: pd.DataFrame) -> str:
    """Say how many answers a run's `coverage` lacks, and how that is allowed for. It is empty if none."""
    totals = coverage[["provider_errors", "missing"]].sum()
    raced = ""
    if "not_raced" in coverage and (spared := coverage["not_raced"].sum()):
        raced = (
            f"The race has left out {count(spared, 'trial')}. Two arms are compared on the cases that both reached, "
            "and the leaderboards and comparisons allow for the stopping. Other figures describe each arm's own trials."
        )
    if not totals.any():
        return raced
    return (
        f"{count(totals['provider_errors'], 'trial')} ended in an outage, and {totals['missing']:,} are missing. "
        "Neither counts as a wrong answer. Arms are ranked and tested on the cases that they share, and the "
        "intervals allow for whatever the missing answers would have been."
    ) + (raced and f" {raced}")


def standing(tiers: pd.DataFrame, metric: Metric) -> str:
    """Say which arm leads in one metric's table of `tiers`, and over which others that lead is real."""
    board = tiers.dropna(subset="mean")
    thin = list(tiers["arm"].drop(board.index))
    unranked = f"Too few answers are there to rank {listing(thin)} on “{label(metric)}”." if thin else ""
    return " ".join(filter(None, [_lead(board, metric) if len(board) else "", unranked]))


def _lead(board: pd.DataFrame, metric: Metric) -> str:
    best, others = board.iloc[0], board.iloc[1:]
    level = amount(best["mean"], metric)
    if pd.notna(best["low"]):
        level += f" (95% interval {amount(best['low'], metric)} to {amount(best['high'], metric)})"
    if others.empty:
        return (
            f"On “{label(metric)}”, {best['arm']} scores {level}. There is no other arm to compare it with."
        )
    tied = list(board["arm"][(board["mean"] - best["mean"]).abs() < 1e-9])
    if len(tied) == len(board):
        return f"On “{label(metric)}”, no arm leads: each scores {amount(best['mean'], metric)}."
    leads = f"{best['arm']} leads with" if len(tied) == 1 else f"{listing(tied)} share the lead with"
    text = (
        f"On “{label(metric)}”{'' if metric.higher_is_better else ', where lower is better'}, {leads} {level}"
    )
    close = [arm for arm in others["arm"][others["tier"] == 1] if arm not in tied]
    behind = list(others["arm"][others["tier"] > 1])
    # In a race, the two means may be for different cases.
    if len(board) == 2 and ("look" not in board or len(board[["look", "cases"]].drop_duplicates()) == 1):
        text += f", against {amount(others['mean'].iloc[0], metric)} for {others['arm'].iloc[0]}"
        return f"{text}. {finding(bool(behind))}"
    if not behind:
        return f"{text}. The data do not show a real lead over any other arm."
    whose = "The lead" if len(tied) == 1 else f"The lead of {best['arm']}"
    over = "every other arm" if len(behind) == len(others) else listing(behind)
    if len(behind) > MOST_NAMED and close:
        over = count(len(behind), "arm")
    text += f". {whose} over {over} is real."
    return text + (f" The data cannot separate {best['arm']} from {some_arms(close)}." if close else "")


def finding(is_real: bool) -> str:
    """Say whether the difference between two arms is real."""
    return "The difference is real." if is_real else "The data do not show that the difference is real."


def explain(
    tests: pd.DataFrame, pairs: list[Pair], metric: Metric, pooled: pd.DataFrame, unit: str
) -> list[str]:
    """Put some `pairs` from a table of `comparisons` into words, with a paragraph for each.

    It gives the difference with its interval and p-value, and says if the study was too small to tell. `pooled`
    has the counts of `two_by_two` over all repeats, to explain a smaller p-value that a reader may have seen.
    `unit` is the run's word for a unit of evidence.
    """
    rows = pick(tests[tests["metric"] == metric.name], pairs).to_dict("records")
    return [
        " ".join(filter(None, [effect(row, metric), power(row, unit), pooling(row, pooled, unit)]))
        for row in rows
    ]


def effect(row: Mapping[str, Any], metric: Metric) -> str:
    """Put one row of `comparisons` into words, with the interval and the p-value that decide."""
    a, b = row["arm_a"], row["arm_b"]
    if not row["cases"]:
        return f"{a} and {b} have no case in common, so they cannot be compared."
    evidence = p_is(row["p_holm"])
    if pd.notna(row["low"]) and pd.notna(row["high"]):
        evidence = (
            f"{100 * (1 - row['alpha']):g}% interval {signed(row['low'], metric)} to {signed(row['high'], metric)}; "
            + evidence
        )
    if row["family"] > 1:
        evidence += "; corrected for the other pairs"
    side = "above" if row["difference"] > 0 else "below"
    gap = (
        f"is {points(row['difference'], metric)} {side}" if abs(row["difference"]) > 1e-9 else "is level with"
    )
    text = f"{b} {gap} {a} on “{label(metric)}” ({evidence})."
    if row.get("look", 1) < 1:
        text = f"On the {count(row['cases'], 'case')} that both have in the race, {text}"
    if row["dropped"]:
        text += f" That leaves out {count(row['dropped'], 'case')} that not every arm has."
    return text


def power(row: Mapping[str, Any], unit: str) -> str:
    """Say so if the study could not have reached significance."""
    if not row["cases"] or row["min_p"] < row["alpha"]:
        return ""
    if not row["differing"]:
        return (
            f"They differ on none of the {count(row['clusters'], unit)}, "
            f"so only more or harder ones could part them."
        )
    needed = differences_needed(row.get("looks_factor", 1), row["alpha"])
    size = count(row["clusters"], unit)
    is_small = row["clusters"] < needed or row["differing"] == row["clusters"]
    why = f"the two share only {size}" if row["dropped"] or "look" in row else f"it has only {size}"
    why = why if is_small else f"the two differ on only {row['differing']} of {size}"
    return (
        f"This study could not have found a difference: {why}, and {'a race' if 'look' in row else 'it'} takes "
        f"at least {needed} that differ in one direction."
    )


def pooling(row: Mapping[str, Any], pooled: pd.DataFrame, unit: str) -> str:
    """Explain the smaller p-value that a reader may have computed elsewhere."""
    pair = pooled[["arm_a", "arm_b"]].isin([row["arm_a"], row["arm_b"]]).all(axis=1)
    counts = pooled[pair & (pooled["metric"] == row["metric"])]
    if counts.empty or not row["cases"] or row["dropped"] or row["p"] < row["alpha"]:
        return ""
    cells = counts.iloc[0][["both", "only_a", "only_b", "neither"]]
    if cells.sum() <= row["clusters"] or (p := mcnemar_p(cells["only_a"], cells["only_b"])) >= row["alpha"]:
        return ""
    related = "repeats of one case" if unit == "case" else f"trials of one {unit}"
    return (
        f"Pooling all {cells.sum()} pairs of trials in McNemar's test would give {p_is(p)}. That overstates "
        f"the evidence, because {related} are not independent: the whole difference comes from "
        f"{count(row['differing'], unit)}."
    )
