"""The sentences that state results. Each is computed from the tables."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from flowassay.analysis import costs, failures, pairs, ranking, stability
from flowassay.present.words import amount, count, listing, p_is, percent, points, signed
from flowassay.records import Metric
from flowassay.runs.results import Results
from flowassay.stats import ALPHA
from flowassay.stats.paired import differences_needed

MOST_NAMED = 8


def origin(results: Results) -> list[str]:
    """Where the trials came from."""
    study, trials = results.study, results.run.trials
    size = f"{count(len(trials), 'trial')} of {count(len(study.arms), 'arm')} on {count(len(study.cases), 'case')}"
    if (clusters := len(set(results.clusters.values()))) < len(study.cases):
        size += f" in {count(clusters, 'cluster')}"
    if study.sources:
        sources = listing(f"{source.name} ({source.format} format)" for source in study.sources)
        text = f"{size}, imported from {sources}. flowassay called no model for them."
        credits = dict.fromkeys(source.credit for source in study.sources if source.credit)
        return [" ".join([text, *credits]).strip()]
    days = sorted({trial.finished[:10] for trial in trials if trial.finished})
    when = "" if not days else f" on {days[0]}" if len(days) == 1 else f" between {days[0]} and {days[-1]}"
    models = dict.fromkeys(model.name for arm in study.arms for model in (arm.model, arm.reviewer) if model)
    text = f"{size}, with {count(study.repeats, 'repeat')} of each, sampled by flowassay from {listing(models)}{when}."
    return [text + (f" The cases are a subset: {study.subset}." if study.subset else ""), study.about]


def gaps_in_the_data(results: Results) -> str:
    totals = costs.coverage(results)[["provider_errors", "missing"]].sum()
    if not totals.any():
        return ""
    return (
        f"{count(totals['provider_errors'], 'trial')} ended in an outage, and {totals['missing']:,} are missing. "
        "Neither counts as a wrong answer. Arms are ranked and tested on the cases that they share, and the "
        "intervals allow for whatever the missing answers would have been."
    )


def standing(results: Results, metric: Metric) -> str:
    """Which arm leads, and over which others that lead is real."""
    everyone = ranking.tiers(results, metric)
    board = everyone.dropna(subset="mean")
    thin = list(everyone["arm"].drop(board.index))
    unranked = f"Too few answers are there to rank {listing(thin)} on “{metric.name}”." if thin else ""
    return " ".join(filter(None, [_lead(board, metric) if len(board) else "", unranked]))


def _lead(board: pd.DataFrame, metric: Metric) -> str:
    best, others = board.iloc[0], board.iloc[1:]
    level = amount(best["mean"], metric)
    if pd.notna(best["low"]):
        level += f" (95% interval {amount(best['low'], metric)} to {amount(best['high'], metric)})"
    if others.empty:
        return f"On “{metric.name}”, {best['arm']} scores {level}. There is no other arm to compare it with."
    tied = list(board["arm"][(board["mean"] - best["mean"]).abs() < 1e-9])
    if len(tied) == len(board):
        return f"On “{metric.name}”, no arm leads: each scores {amount(best['mean'], metric)}."
    leads = f"{best['arm']} leads with" if len(tied) == 1 else f"{listing(tied)} share the lead with"
    text = (
        f"On “{metric.name}”{'' if metric.higher_is_better else ', where lower is better'}, {leads} {level}"
    )
    close = [arm for arm in others["arm"][others["tier"] == 1] if arm not in tied]
    behind = list(others["arm"][others["tier"] > 1])
    if len(board) == 2:
        text += f", against {amount(others['mean'].iloc[0], metric)} for {others['arm'].iloc[0]}"
        return f"{text}. " + (
            "The difference is real." if behind else "The data do not show that the difference is real."
        )
    if not behind:
        return f"{text}. The data do not show a real lead over any other arm."
    whose = "The lead" if len(tied) == 1 else f"The lead of {best['arm']}"
    over = "every other arm" if len(behind) == len(others) else listing(behind)
    if len(behind) > MOST_NAMED and close:
        over = count(len(behind), "arm")
    text += f". {whose} over {over} is real."
    return text + (f" The data cannot separate {best['arm']} from {listing(close, 'or')}." if close else "")


def key_comparisons(results: Results, metric: Metric, most: int = 3) -> pd.DataFrame:
    """The study's planned comparisons, or else the leader against the runner-up."""
    if results.study.compare:
        return ranking.verdicts(results, [metric], results.study.compare).head(most)
    table = ranking.verdicts(results, [metric])
    leaders = ranking.leaderboard(results.scores, [metric])["arm"].head(2)
    return table[table["arm_a"].isin(leaders) & table["arm_b"].isin(leaders)]


def explanations(results: Results, metric: Metric) -> Iterator[str]:
    for row in key_comparisons(results, metric).to_dict("records"):
        yield " ".join(
            filter(None, [effect(row, metric), power(row, results.unit), pooling(results, row, metric)])
        )


def close_calls(results: Results, metric: Metric) -> list[str]:
    """The explanations, where they are short or a reader could be misled without them."""
    rows = key_comparisons(results, metric).to_dict("records")
    needed = len(results.arms) == 2 or any(pooling(results, row, metric) for row in rows)
    return list(explanations(results, metric)) if needed else []


def worth_drawing(results: Results, effects: pd.DataFrame, metric: Metric, most: int = 15) -> pd.DataFrame:
    """All comparisons if they are few. Otherwise the leader's, turned so that each reads leader minus other."""
    if len(effects) > most and not results.study.compare:
        leader = ranking.leaderboard(results.scores, [metric])["arm"].iloc[0]
        effects = pairs.facing(effects, leader).sort_values("difference", key=abs)
    return effects.assign(pair=effects["arm_b"] + " − " + effects["arm_a"])


def reach(effects: pd.DataFrame, metric: Metric, unit: str) -> str:
    """How many of one metric's comparisons could have been significant at all."""
    blind = effects[effects["min_p"] >= ALPHA]
    if blind.empty:
        return f"On “{metric.name}”, every pair differs on at least {count(differences_needed(), unit)}."
    nearest = blind.loc[blind["differing"].idxmax()].to_dict()
    if len(effects) == 1:
        return f"On “{metric.name}”: {power(nearest, unit)}"
    return (
        f"On “{metric.name}”, {len(blind)} of {len(effects)} pairs differ on too few {unit}s to reach significance. "
        f"The nearest are {nearest['arm_a']} and {nearest['arm_b']}. {power(nearest, unit)}"
    )


def effect(row: Mapping[str, Any], metric: Metric) -> str:
    """One row of `comparisons` in words, with the interval and the p-value that decide."""
    a, b = row["arm_a"], row["arm_b"]
    if not row["cases"]:
        return f"{a} and {b} have no case in common, so they cannot be compared."
    evidence = p_is(row["p_holm"])
    if pd.notna(row["low"]) and pd.notna(row["high"]):
        evidence = f"95% interval {signed(row['low'], metric)} to {signed(row['high'], metric)}; {evidence}"
    if row["family"] > 1:
        evidence += "; corrected for the other pairs"
    side = "above" if row["difference"] > 0 else "below"
    gap = (
        f"is {points(row['difference'], metric)} {side}" if abs(row["difference"]) > 1e-9 else "is level with"
    )
    text = f"{b} {gap} {a} on “{metric.name}” ({evidence})."
    if row["dropped"]:
        text += f" That leaves out {count(row['dropped'], 'case')} that not every arm has."
    return text


def power(row: Mapping[str, Any], unit: str) -> str:
    """Says so if the study could not have reached significance."""
    if not row["cases"] or row["min_p"] < ALPHA:
        return ""
    if not row["differing"]:
        return (
            f"They differ on none of the {count(row['clusters'], unit)}, "
            f"so only more or harder ones could part them."
        )
    return (
        f"This study could not have found a difference: the two differ on only {row['differing']} of "
        f"{count(row['clusters'], unit)}, and it takes at least {differences_needed()} that differ in one direction."
    )


def pooling(results: Results, row: Mapping[str, Any], metric: Metric) -> str:
    """Explains the smaller p-value that a reader may have computed elsewhere."""
    if not metric.yes_no or not row["cases"] or row["p"] < ALPHA:
        return ""
    pooled = pairs.two_by_two(results.scores, metric, [(row["arm_a"], row["arm_b"])], pooled=True).iloc[0]
    trials = pooled[["both", "only_a", "only_b", "neither"]].sum()
    if trials <= row["clusters"] or pooled["p_pooled"] >= ALPHA or row["dropped"]:
        return ""
    related = "repeats of one case" if results.unit == "case" else "trials of one cluster"
    return (
        f"Pooling all {trials} pairs of trials in McNemar's test would give {p_is(pooled['p_pooled'])}. That "
        f"overstates the evidence, because {related} are not independent: the whole difference comes from "
        f"{count(row['differing'], results.unit)}."
    )


def why_they_fail(results: Results) -> list[str]:
    """The commonest first fault of each arm, with arms of the same fault together."""
    first = failures.first_faults(results)
    by_class: dict[str, list[str]] = {}
    for arm, faults in first.groupby("arm", sort=False):
        counts = faults["class"].value_counts()
        by_class.setdefault(counts.index[0], []).append(
            f"{arm} ({counts.iloc[0]} of {count(len(faults), 'failure')})"
        )
    meanings = results.kind.faults if results.kind else {}
    return [
        f"“{name}” is the main cause of failure for {listing(arms)}. It means {meanings[name]}."
        for name, arms in sorted(by_class.items(), key=lambda each: -len(each[1]))
    ]


def steadiness(results: Results, metric: Metric) -> str:
    table = stability.stability(results, [metric]).set_index("arm")
    best = ranking.leaderboard(results.scores, [metric])["arm"].iloc[0]
    if best not in table.index:
        return ""
    always, mixed, never = table.loc[best, ["always_pass", "mixed", "always_fail"]]
    return (
        f"Over its repeats, {best} always passes “{metric.name}” on {count(always, 'case')}, "
        f"flips on {mixed}, and always fails on {never}."
    )


def interaction(row: dict[str, Any]) -> str:
    """Whether one arm's examples bloat easy answers more than the others."""
    nodes = Metric("nodes", top=None)
    change = (
        f"Against {row['arm_a']}, {row['arm_b']} changes the surplus by {signed(row['on_easy'], nodes)} nodes on "
        f"the easiest tasks and by {signed(row['on_others'], nodes)} on the others."
    )
    if pd.isna(row["p"]):
        return f"{row['arm_a']} and {row['arm_b']} share too few readable answers to test for an interaction."
    finding = (
        "The two effects really differ" if row["p_holm"] < ALPHA else "The data do not show an interaction"
    )
    return f"{change} {finding} ({p_is(row['p_holm'])} after Holm's correction)."


def commonest_fault(results: Results) -> str:
    first = failures.first_faults(results)
    if first.empty:
        return "No answer has an error."
    counts = first["class"].value_counts()
    return (
        f"{len(first):,} of {count(len(results.assessments), 'answer')} have an error. The commonest first fault "
        f"is “{counts.index[0]}”, in {percent(counts.iloc[0] / len(first))} of them."
    )
