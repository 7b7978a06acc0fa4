"""Agents by scenario, their stability and cost, and the three tables that trace a failure."""

import json
from collections.abc import Callable, Iterator
from math import hypot
from typing import Any

import numpy as np
import pandas as pd

from flowassay.analysis import failures, ranking, stability
from flowassay.runs.results import KEY, Results
from flowassay.stats.intervals import mean_interval, ratio_interval
from flowassay.stats.reliability import time_steadiness
from flowassay.storage import store

SUCCESS = "success"
QUADRANTS = {
    (True, True): "production",
    (False, True): "fallback",
    (True, False): "specialist",
    (False, False): "drop",
}


def has_agents(results: Results) -> bool:
    return "completed" in results.metrics and bool(
        results.kind and "fault_recovery" in {m.name for m in results.kind.metrics}
    )


def top_by_scenario(results: Results, most: int = 3) -> pd.DataFrame:
    """The best arms of each scenario, with tiers from that scenario's own cases."""
    boards = ranking.tiers_by_tag(results, results.metrics["completed"], "scenario")
    boards = boards.rename(columns={"level": "scenario"})
    boards["rank"] = boards["mean"].round(12).groupby(boards["scenario"]).rank(method="min", ascending=False)
    columns = ["scenario", "rank", "tier", "arm", "mean", "low", "high", "cases"]
    return boards.groupby("scenario", sort=False).head(most)[columns]


def scenario_weights(results: Results) -> dict[str, float]:
    """Shares that sum to 1 over the run's scenarios. There are none unless every scenario has a weight."""
    given = results.study.settings.get("weights", {})
    present = results.tags["scenario"].dropna().unique() if "scenario" in results.tags else ()
    weights = {scenario: given.get(scenario.casefold()) for scenario in present}
    total = 0 if None in weights.values() else sum(weights.values())
    return {scenario: weight / total for scenario, weight in weights.items() if weight} if total else {}


def weighted_score(results: Results) -> pd.DataFrame:
    """The interval joins those of the scenarios by Zou and Donner's method (MOVER)."""
    weights, rows = scenario_weights(results), []
    sliced = (
        ranking.by_tag(results, results.metrics["completed"], "scenario")
        if weights
        else pd.DataFrame(columns=["arm", "level"])
    )
    for arm, parts in sliced[sliced["level"].isin(weights)].groupby("arm", sort=False):
        if parts["mean"].count() == len(weights):
            shares = parts["level"].map(weights)
            mean = float(shares @ parts["mean"])
            below, above = (hypot(*(shares * (parts[end] - parts["mean"]))) for end in ("low", "high"))
            rows.append((arm, mean, mean - below, mean + above))
    return pd.DataFrame(rows, columns=["arm", "weighted", "low", "high"]).sort_values(
        "weighted", ascending=False
    )


def quadrants(results: Results, completion: float | None = None, steady: float | None = None) -> pd.DataFrame:
    """Completion against the stability coefficient, for arms with timed repeats. The thresholds are the study's."""
    metric, limits = results.metrics["completed"], thresholds(results, completion, steady)
    board = ranking.leaderboard(results.scores, [metric]).dropna(subset="mean").set_index("arm")
    cases = stability.per_case(results, metric).query("repeats > 1")
    cases = cases[cases["arm"].isin(board.index)]
    cases = cases.assign(steady=time_steadiness(cases["seconds"], cases["seconds_sd"])).dropna(
        subset="steady"
    )
    rows = []
    for arm, own in cases.groupby("arm", sort=False):
        sc = mean_interval(own["mean"] * own["steady"], own["case"].map(results.clusters), None)
        rate = board.loc[arm, ["mean", "low", "high"]]
        quadrant = QUADRANTS[rate["mean"] >= limits[0], sc.estimate >= limits[1]]
        rows.append((arm, *rate, sc.estimate, sc.low, sc.high, own["steady"].mean(), quadrant))
    columns = ["arm", "completed", "low", "high", "sc", "sc_low", "sc_high", "time_steadiness", "quadrant"]
    return pd.DataFrame(rows, columns=columns)


def thresholds(
    results: Results, completion: float | None = None, steady: float | None = None
) -> tuple[float, float]:
    own = results.study.settings["thresholds"]
    return own["completion"] if completion is None else completion, own[
        "stability"
    ] if steady is None else steady


def economics(results: Results) -> pd.DataFrame:
    """Each figure with a bootstrap interval. Failures and retries count, and so do hardware and labour if given."""
    done = ranking.measured(results.scores, results.metrics["completed"]).merge(results.trials, on=KEY)
    labour, rows = results.study.settings.get("labour_per_failure"), []
    for arm in results.study.arms:
        trials = done[done["arm"] == arm.name]
        hourly, cost = arm.settings.get("hardware_per_hour"), trials["cost"]
        if hourly is not None:
            # A model on one's own hardware has no bill.
            cost = cost.fillna(0) + trials["seconds"] * hourly / 3600
        cost = cost + (1 - trials["value"]) * (labour or 0)
        ones = np.ones(len(trials))
        figures = {
            "cost for 1,000 tasks": (1000 * cost, ones),
            "cost per success": (cost, trials["value"]),
            "tokens for a task": (trials["tokens"], ones),
            "tokens per success": (trials["tokens"], trials["value"]),
            "successes a second": (trials["value"], trials["seconds"]),
        }
        for name, (above, below) in figures.items():
            if len(trials) and not np.isnan(above + below).any() and below.sum():
                found = ratio_interval(above, below, trials["cluster"])
                rows.append((arm.name, name, found.estimate, found.low, found.high))
    return pd.DataFrame(rows, columns=["arm", "figure", "value", "low", "high"])


def tasks(results: Results) -> pd.DataFrame:
    """A row for each trial. Its status is "success", or the gravest class of its faults."""
    first = failures.first_faults(results)[[*KEY, "class", "message"]]
    table = results.trials.merge(first.rename(columns={"class": "status", "message": "reason"}), "left", KEY)
    table["status"] = (
        table["status"].fillna(SUCCESS).mask(table["termination"] == "provider_error", "provider error")
    )
    table["scenario"] = table["case"].map(results.tags["scenario"]) if "scenario" in results.tags else None
    return table[[*KEY, "scenario", "status", "reason", "calls", "tokens", "seconds", "cost"]]


def tool_calls(results: Results) -> pd.DataFrame:
    def rows() -> Iterator[tuple[Any, ...]]:
        for trial in results.run.trials:
            for number, step in enumerate((step for step in trial.steps if step.role == "tool"), 1):
                arguments = json.dumps(step.request["arguments"], ensure_ascii=False)
                delay = step.delay if trial.origin == "sampled" else None
                yield (
                    *trial.key,
                    number,
                    step.request["name"],
                    arguments,
                    step.fault or "ok",
                    delay,
                    step.seconds,
                    step.reply,
                )

    return pd.DataFrame(
        rows(), columns=[*KEY, "call", "tool", "arguments", "outcome", "delay", "seconds", "result"]
    )


def reviews(results: Results) -> pd.DataFrame:
    """Each reviewer's latest word on each trial that is still current."""
    rows = [
        (*key, review.reviewer, review.cause, review.tool, review.fix, review.minutes)
        for review in store.read_lines(results.run.folder / store.REVIEWS, store.Review)
        for key in [(review.case, review.arm, review.repeat)]
        if key in results.by_key and results.by_key[key].fingerprint == review.fingerprint
    ]
    table = pd.DataFrame(rows, columns=[*KEY, "reviewer", "root_cause", "tool", "suggested_fix", "minutes"])
    return table.drop_duplicates([*KEY, "reviewer"], keep="last").astype({"minutes": float})


def cause_by_tool(results: Results) -> pd.DataFrame:
    given = reviews(results)
    return pd.crosstab(given["tool"].replace("", "no tool"), given["root_cause"]).reset_index()


def time_to_trace(results: Results) -> pd.DataFrame:
    """The mean minutes that a reviewer took to find a cause."""
    timed, rows = reviews(results).dropna(subset="minutes"), []
    for cause, own in [("any", timed), *timed.groupby("root_cause")] if len(timed) else ():
        found = mean_interval(own["minutes"], own["case"].map(results.clusters), None, None)
        rows.append((cause, len(own), found.estimate, max(found.low, 0), found.high))
    return pd.DataFrame(rows, columns=["root_cause", "reviews", "minutes", "low", "high"])


TABLES: dict[str, Callable[[Results], pd.DataFrame]] = {
    "tasks": tasks,
    "tool_calls": tool_calls,
    "reviews": reviews,
    "top_by_scenario": top_by_scenario,
    "weighted_score": weighted_score,
    "quadrants": quadrants,
    "economics": economics,
}
