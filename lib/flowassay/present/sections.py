"""What several chapters show alike: a figure where the arms differ, and a sentence where they do not."""

from collections.abc import Sequence

import pandas as pd

from flowassay.present import plots, words
from flowassay.present.display import say, say_only, section, show
from flowassay.records import Metric

__all__ = ["axis_of_change", "is_flat", "show_effects", "show_grid", "show_means", "verdict"]

MOST_NAMED_WINNERS = 4
NEAR_AN_END = 0.03


def is_flat(values: pd.DataFrame | pd.Series) -> bool:
    """Tell whether all the values that are there are equal, so that a figure would show nothing."""
    return bool(pd.Series(values.to_numpy(float).ravel()).round(9).nunique() <= 1)


def show_grid(grid: pd.DataFrame, metric: Metric, flat: str, title: str = "") -> bool:
    """Show a `heatmap` without its empty rows and columns, and tell whether it did.

    If its values are equal, or all crowd one end of their scale, it says only `flat` and then what they are.
    """
    grid = grid.dropna(how="all").dropna(axis=1, how="all")
    if grid.empty:
        return False
    least, most = grid.min(axis=None), grid.max(axis=None)
    if is_flat(grid) or _crowds_an_end(least, most, metric):
        ends = dict.fromkeys(words.amount(end, metric) for end in (least, most))
        say_only(f"{flat} {' to '.join(ends)}.")
        return False
    plots.heatmap(grid, metric, title)
    return True


def _crowds_an_end(least: float, most: float, metric: Metric) -> bool:
    if not metric.scale:
        return False
    bottom, top = metric.scale
    return min(most - bottom, top - least) < NEAR_AN_END * (top - bottom)


def show_means(
    rows: pd.DataFrame, metric: Metric, arms: Sequence[str], drawn: bool = True, title: str = ""
) -> None:
    """Show one metric's rows of a `leaderboard` under a `title`: as a figure if `drawn`, or else folded away."""
    if rows.empty:  # The scoring stage may leave out every case that has this metric.
        return
    figures = rows[["arm", "mean", "low", "high", "cases", "trials"]]
    title, first = title or words.explained(metric), rows.iloc[0]
    if rows["mean"].notna().all() and all(is_flat(rows[column]) for column in ("mean", "low", "high")):
        ends = " to ".join(words.amount(first[end], metric) for end in ("low", "high"))
        who = "Every arm" if len(rows) == len(arms) > 1 else words.listing(rows["arm"])
        say_only(
            f"{who} {'score' if 1 < len(rows) < len(arms) else 'scores'} {words.amount(first['mean'], metric)}"
            f"{f' (95% interval {ends})' if pd.notna(first['low']) else ''} on “{title}”."
        )
        return
    with section(title, not drawn):
        if drawn:
            better = "" if metric.higher_is_better else ", where lower is better"
            ax = plots.leaderboard(rows, metric, arms, plots.axes(len(rows)))
            plots.finish(ax, words.label(metric) + better)
            show(figures, "The figures", scale=metric)
        else:
            show(figures, scale=metric, intervals=True)


def axis_of_change(what: str, metric: Metric) -> str:
    """Label an axis of differences with their unit, if the metric has one."""
    if metric.is_spending:
        return f"{what}, in dollars" if words.is_cost(metric) else f"{what} for an answer"
    return f"{what}, in {'percentage ' if metric.maximum == 1 else ''}points" if metric.scale else what


def verdict(effects: pd.DataFrame, metric: Metric) -> str:
    """Say which arms are really better than which, given one metric's rows of `comparisons`."""
    real = effects[effects["real"]]
    if real.empty:
        among = "" if len(effects) == 1 else f" in any of these {len(effects):,} pairs"
        return f"The data do not show that the difference is real{among}."
    b_wins = metric.sign * real["difference"] > 0
    winners, losers = real["arm_b"].where(b_wins, real["arm_a"]), real["arm_a"].where(b_wins, real["arm_b"])
    among = "" if len(effects) == 1 else f" in {len(real):,} of these {len(effects):,} pairs"
    wins = [f"{arm} is better than {words.listing(own)}" for arm, own in losers.groupby(winners, sort=False)]
    is_short = len(wins) <= MOST_NAMED_WINNERS and len(real) <= words.MOST_NAMED
    return f"The difference is real{among}{': ' + '; '.join(wins) if is_short else ''}."


def show_effects(
    effects: pd.DataFrame,
    metric: Metric,
    drawn: bool,
    title: str = "",
    shown: pd.DataFrame | None = None,
    notes: Sequence[str] = (),
) -> None:
    """Show one metric's rows of `comparisons`, each beside its `comparison` in words, with their verdict.

    They get a figure if `drawn`, and are otherwise folded away. `shown` are the leader's, to draw in place of all.
    `notes` put some of them into words, and so take the place of a single one's figure and table.
    """
    title, shown = title or words.label(metric), effects if shown is None else shown
    if (effects["difference"].abs() < 1e-9).all():
        reach = effects[["low", "high"]].abs().max(axis=None)
        unseen = f", though a true difference of up to {words.points(reach, metric)} could go unseen"
        say_only(f"On “{title}”, the arms that are compared come out level{unseen if reach > 0 else ''}.")
        return
    columns = ["difference", "low", "high", "p_holm", "alpha"]
    is_said = len(effects) == 1 and bool(notes)
    with section(title, not drawn):
        some = " Only the pairs with the leading arm are drawn." if len(shown) < len(effects) else ""
        say(verdict(effects, metric) + some)
        if not drawn:
            show(shown[["comparison", *columns, "real"]], scale=metric, intervals=True)
        elif not is_said:
            ax = plots.effects(shown, "comparison", metric, plots.axes(len(shown)))
            better = "" if metric.higher_is_better else "; lower is better"
            plots.finish(ax, axis_of_change(f"difference in {words.label(metric)}", metric) + better)
        say(*notes)
        if (drawn and not is_said) or len(shown) < len(effects):
            counts = ["cases", "dropped"] if effects["dropped"].any() else ["cases"]
            figures = effects[["arm_a", "arm_b", *columns, *counts]]
            show(figures, "The figures, as the second arm minus the first", scale=metric)
