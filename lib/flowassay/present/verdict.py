"""The sentences that state results. Each is computed from the tables."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from flowassay.analysis import costs, failures, ranking, stability
from flowassay.kind import Metric
from flowassay.present.words import amount, count, listing, number, p_is, percent, points, signed
from flowassay.results import Results
from flowassay.stats import ALPHA
from flowassay.stats.paired import clusters_needed, differences_needed


def origin(results: Results) -> list[str]:
    """Where the trials came from."""
    study, trials = results.study, results.run.trials
    size = f"{count(len(trials), 'trial')} of {count(len(study.arms), 'arm')} on {count(len(study.cases), 'case')}"
    if results.unit == "cluster":
        size += f" in {count(len(set(results.clusters.values())), 'cluster')}"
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
        f"{count(totals['provider_errors'], 'trial')} ended in a provider error, "
        f"and {totals['missing']:,} are missing. "
        "Neither counts as a wrong answer. Arms are compared on the cases that both have."
    )


def standing(results: Results, metric: Metric) -> str:
    """Which arm leads, and over which others that lead is real."""
    board = ranking.tiers(results, metric)
    best, others = board.iloc[0], board.iloc[1:]
    level = amount(best["mean"], metric)
    level += f" (95% interval {amount(best['low'], metric)} to {amount(best['high'], metric)})" * pd.notna(
        best["low"]
    )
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
    text += f". The lead over {listing(behind) if close else 'every other arm'} is real."
    return text + (f" The data cannot separate {best['arm']} from {listing(close, 'or')}." if close else "")


def _with_families(effects: pd.DataFrame) -> pd.DataFrame:
    """The factor by which Holm's method would multiply each pair's smallest possible p-value."""
    return effects.assign(family=[max(1, int((effects["p"] >= least).sum())) for least in effects["min_p"]])


def key_comparisons(results: Results, metric: Metric, most: int = 3) -> pd.DataFrame:
    """The study's planned comparisons, or else the leader against the runner-up."""
    table = ranking.comparisons(results.scores, [metric], ranking.planned_pairs(results))
    table = _with_families(table)
    if results.study.compare:
        return table.head(most)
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
    """All comparisons if they are few. Otherwise the leader's, turned so that each reads other minus leader."""
    leader = ranking.leaderboard(results.scores, [metric])["arm"].iloc[0]
    if len(effects) > most and not results.study.compare:
        turned = effects[effects["arm_b"] == leader]
        turned = turned.assign(
            arm_a=leader,
            arm_b=turned["arm_a"],
            difference=-turned["difference"],
            low=-turned["high"],
            high=-turned["low"],
        )
        effects = pd.concat([effects[effects["arm_a"] == leader], turned]).sort_values(
            "difference", ascending=False
        )
    return effects.assign(pair=effects["arm_b"] + " − " + effects["arm_a"])


def reach(effects: pd.DataFrame, metric: Metric, unit: str) -> str:
    """How many of one metric's comparisons could have been significant at all."""
    effects = _with_families(effects)
    blind = effects[(effects["min_p"] * effects["family"] >= ALPHA) & (effects["p_holm"] >= ALPHA)]
    if blind.empty:
        return f"On “{metric.name}”, every pair differs on enough {unit}s for a real difference to show."
    nearest = blind.loc[blind["differing"].idxmax()].to_dict()
    if len(effects) == 1:
        return f"On “{metric.name}”: {power(nearest, unit)}"
    return (
        f"On “{metric.name}”, {len(blind)} of {len(effects)} pairs differ on too few {unit}s to reach significance. "
        f"The nearest are {nearest['arm_a']} and {nearest['arm_b']}. {power(nearest, unit)}"
    )


def effect(row: dict[str, Any], metric: Metric) -> str:
    a, b = row["arm_a"], row["arm_b"]
    if not row["cases"]:
        return f"{a} and {b} have no case in common, so they cannot be compared."
    test = p_is(row["p"]) + (
        f", or {p_is(row['p_holm'])} after Holm's correction" if row["p_holm"] > row["p"] else ""
    )
    interval = f"95% interval {signed(row['low'], metric)} to {signed(row['high'], metric)}; " * pd.notna(
        row["low"]
    )
    side = "above" if row["difference"] > 0 else "below"
    gap = (
        f"is {points(row['difference'], metric)} {side}" if abs(row["difference"]) > 1e-9 else "is level with"
    )
    dropped = f" That leaves out {count(row['dropped'], 'case')} that only one of them has." * bool(
        row["dropped"]
    )
    return f"{b} {gap} {a} on “{metric.name}” ({interval}{test}).{dropped}"


def power(row: dict[str, Any], unit: str) -> str:
    """Says so if the study could not have reached significance, and what would."""
    family = int(row["family"])
    if not row["cases"] or row["min_p"] * family < ALPHA or row["p_holm"] < ALPHA:
        return ""
    if not row["differing"]:
        return (
            f"They differ on none of the {count(row['clusters'], unit)}, "
            f"so only more or harder ones could part them."
        )
    among = " that survives Holm's correction" * (family > 1)
    return (
        f"This study could not have found a difference{among}: the two differ on only {row['differing']} of "
        f"{count(row['clusters'], unit)}, so the smallest possible value is {p_is(row['min_p'])}. It takes "
        f"{differences_needed(family)} that differ in one direction, which at this rate means at least "
        f"{count(clusters_needed(row['clusters'], row['differing'], family) or 0, unit)}."
    )


def pooling(results: Results, row: dict[str, Any], metric: Metric) -> str:
    """Explains the smaller p-value that a reader may have computed elsewhere."""
    if not metric.yes_no or not row["cases"]:
        return ""
    pooled = ranking.mcnemar_tables(results.scores, metric, [(row["arm_a"], row["arm_b"])], pooled=True).iloc[
        0
    ]
    trials = pooled[["both", "only_a", "only_b", "neither"]].sum()
    if trials <= row["clusters"] or not pooled["p"] < ALPHA <= row["p"]:
        return ""
    related = "repeats of one case" if results.unit == "case" else "trials of one cluster"
    return (
        f"Pooling all {trials} pairs of trials in McNemar's test would give {p_is(pooled['p'])}. That overstates "
        f"the evidence, because {related} are not independent: the whole difference comes from "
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


def bargain(results: Results, metric: Metric) -> str:
    """The cheapest arm that the data cannot tell from the best, and what choosing it risks."""
    prices = costs.spending(results, metric).set_index("arm")
    measure, board = costs.price_measure(prices), ranking.leaderboard(results.scores, [metric])
    if len(board) < 2:
        return ""
    if measure is None:
        return "Cost, tokens and time were not recorded for every arm, so none can be called the cheapest."
    best, cheapest = board["arm"].iloc[0], costs.recommendations(results, metric)["cheapest"].iloc[0]
    if pd.isna(cheapest):
        return ""

    def price(arm: str) -> str:
        value = number(prices.loc[arm, measure])
        return f"${value}" if measure == "cost" else f"{value} {measure}"

    if cheapest == best:
        return f"No arm that comes close to {best} is cheaper than its {price(best)} a trial."
    row = ranking.comparisons(results.scores, [metric], [(best, cheapest)]).iloc[0]
    worst = row["low"] if metric.higher_is_better else row["high"]
    risk = f" That does not prove them equal: it could be up to {points(worst, metric)} worse." * pd.notna(
        worst
    )
    return (
        f"The cheapest arm that the data cannot tell from the best is {cheapest}: {price(cheapest)} a trial, "
        f"against {price(best)}.{risk}"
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
