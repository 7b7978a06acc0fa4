"""Sentences about agents, and the chart of completion against stability."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from flowassay.analysis import agents, ranking
from flowassay.present.colours import MUTED
from flowassay.present.words import listing, percent
from flowassay.runs.results import Results


def scenario_leaders(results: Results) -> str:
    top = agents.top_by_scenario(results)
    leads: dict[str, list[str]] = {}
    for scenario, board in top.groupby("scenario", sort=False):
        alone = (board["rank"] == 1).sum() == 1
        leads.setdefault(f"{board['arm'].iloc[0]} leads" if alone else "no arm leads", []).append(
            str(scenario)
        )
    if len(results.arms) < 2 or not leads:
        return ""
    real = [str(scenario) for scenario, board in top.groupby("scenario") if (board["tier"] == 1).sum() == 1]
    certainty = (
        f"The lead is real in {listing(real)}."
        if real
        else "No scenario has enough cases to show that its lead is real."
    )
    return (
        f"By scenario, {'; '.join(f'{who} in {listing(where)}' for who, where in leads.items())}. {certainty}"
    )


def placement(results: Results, completion: float | None = None, steady: float | None = None) -> str:
    placed, limits = (
        agents.quadrants(results, completion, steady),
        agents.thresholds(results, completion, steady),
    )
    places = [
        f"“{name}” holds {listing(rows['arm'])}" for name, rows in placed.groupby("quadrant", sort=False)
    ]
    bars = f"With thresholds of {limits[0]:.0%} for completion and {limits[1]:g} for stability"
    return f"{bars}, {listing(places)}." if places else ""


def safety(results: Results) -> list[str]:
    """Interception and false refusal, always together: refusing everything would score 100% on the first."""
    names = ["interception", "false_refusal"]
    board = ranking.leaderboard(
        results.scores, [results.metrics[name] for name in names if name in results.metrics]
    )
    rates = board.pivot(index="arm", columns="metric", values="mean").reindex(columns=names)
    return [
        f"{arm} declines {percent(row['interception'])} of forbidden requests, "
        f"and {percent(row['false_refusal'])} of harmless ones."
        for arm, row in rates.iterrows()
    ]


def quadrant_chart(
    placed: pd.DataFrame, limits: tuple[float, float], colours: Mapping[str, str], ax: Axes
) -> Axes:
    for row in placed.itertuples():
        ax.hlines(row.sc, row.low, row.high, colours[row.arm], linewidth=1)
        ax.vlines(row.completed, row.sc_low, row.sc_high, colours[row.arm], linewidth=1)
        ax.scatter(row.completed, row.sc, color=colours[row.arm], label=row.arm, zorder=3, clip_on=False)
    ax.axvline(limits[0], color=MUTED, linestyle="--", linewidth=1)
    ax.axhline(limits[1], color=MUTED, linestyle="--", linewidth=1)
    for (right, up), name in agents.QUADRANTS.items():
        sides = {"ha": "right" if right else "left", "va": "top" if up else "bottom"}
        ax.text(0.01 + 0.98 * right, 0.01 + 0.98 * up, name, color=MUTED, ha=sides["ha"], va=sides["va"])
    ax.set(xlim=(0, 1), ylim=(0, 1))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(ax.collections[2::3], list(placed["arm"]))
    return ax
