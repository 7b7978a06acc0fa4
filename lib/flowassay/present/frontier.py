"""The one picture of a decision: each arm's quality against its cost, with the bar drawn in."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from matplotlib.transforms import Bbox
from numpy.typing import ArrayLike

from flowassay.present.colours import INK, MUTED, arm_colours
from flowassay.present.words import PRICED_ANSWERS, amount, explained, if_lower_is_better, label, number
from flowassay.records import SPENDING, Metric

# In inches. It is narrow, so that a phone shows it at nearly its own size.
SIZE = (4.0, 2.9)
MOST_NAMED = 10
LONGEST_NAME = 32
LOG_SCALE_FROM = 30
AXES = {
    **{name: explained(metric) for name, metric in SPENDING.items()},
    "characters": "characters in a prompt and its answer",
}
_BAR: dict[str, Any] = {"color": INK, "linewidth": 1, "linestyle": (0, (4, 3)), "zorder": 1}


def has_prices(standings: pd.DataFrame) -> bool:
    """Tell whether every arm of a decision's `standings` has a price, so that they can be set against it."""
    return bool(len(standings) and standings["price"].notna().all())


def quality_against_cost(standings: pd.DataFrame, metric: Metric, arms: Sequence[str], ax: Axes) -> Axes:
    """Draw a decision's `standings`. The order of all the `arms` sets their colours.

    An arm that misses the bar on another metric is hollow. Without prices, the first arms get a row each.
    """
    named = standings.sort_values("chosen", ascending=False, kind="stable").index[:MOST_NAMED]
    is_named = standings.index.isin(named)
    colours = standings["arm"].map(arm_colours(arms)).where(is_named, MUTED)
    rows = standings.assign(colour=colours, fill=colours.where(standings["misses"].isna(), "white"))
    ax.tick_params(labelsize="medium", pad=1)
    if has_prices(rows):
        _against_price(rows, rows[is_named], metric, ax)
    else:
        _in_rows(rows[is_named], metric, ax)
    return ax


def _in_rows(rows: pd.DataFrame, metric: Metric, ax: Axes) -> None:
    places, bar = np.arange(len(rows)), rows["bar"].iloc[0]
    ax.hlines(places, rows["low"], rows["high"], list(rows["colour"]), linewidth=2)
    _dots(rows["mean"], places, rows, ax)
    beside: dict[str, Any] = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points"}
    for place, mean in zip(places, rows["mean"], strict=True):
        ax.annotate(amount(mean, metric), (1, place), (5, 0), va="center", **beside)
    ax.set_yticks(places, [_short(arm) for arm in rows["arm"]])
    ax.set(xlim=_span(rows, metric), ylim=(len(rows) - 0.5, -0.5), xlabel=_axis(metric))
    ax.xaxis.set(major_locator=MaxNLocator(4, steps=[1, 2, 5, 10]), major_formatter=_ticks(metric))
    ax.grid(axis="y", visible=False)
    if pd.notna(bar):
        ax.axvline(bar, **_BAR)
        _name_the_bar(f"the bar: {amount(bar, metric)}", bar, ax)


def _against_price(rows: pd.DataFrame, named: pd.DataFrame, metric: Metric, ax: Axes) -> None:
    measure, bar = rows["measure"].iloc[0], rows["bar"].iloc[0]
    factor = PRICED_ANSWERS if measure == "cost" else 1
    prices, limit = factor * rows["price"], factor * rows["price_bar"].iloc[0]
    ax.vlines(prices, rows["low"], rows["high"], list(rows["colour"]), linewidth=2, alpha=0.55)
    _dots(prices, rows["mean"], rows, ax)
    least, most = np.nanmin([prices.min(), limit]), np.nanmax([prices.max(), limit])
    if least > 0 and most > LOG_SCALE_FROM * least:
        ax.set(xscale="log", xlim=(least / 2, most * 2))
        ax.xaxis.set(major_locator=LogLocator(numticks=5), minor_formatter=NullFormatter())
    else:
        ax.set_xlim(-0.03 * (most or 1), 1.2 * (most or 1))
        ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    sign = "$" if measure == "cost" else ""
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: sign + number(value)))
    ax.yaxis.set(major_locator=MaxNLocator(5, steps=[1, 2, 5, 10]), major_formatter=_ticks(metric))
    ax.set(ylim=_span(rows, metric), xlabel=f"cost: {AXES[measure]}", ylabel=_axis(metric))
    if pd.notna(limit):
        ax.axvline(limit, **_BAR)
        _name_the_bar(f"the bar: {sign}{number(limit)}", limit, ax)
    if pd.notna(bar):
        ax.axhline(bar, **_BAR)
    level = f"the bar: {amount(bar, metric)}" if pd.notna(bar) else ""
    _name_the_dots(rows.assign(price=prices), named.index, level, ax)


def _dots(across: ArrayLike, up: ArrayLike, rows: pd.DataFrame, ax: Axes) -> None:
    sizes = np.where(rows["chosen"], 80, 45)
    ax.scatter(
        across, up, sizes, list(rows["fill"]), edgecolors=list(rows["colour"]), linewidths=1.8, zorder=3
    )


def _name_the_bar(text: str, place: float, ax: Axes) -> None:
    where: dict[str, Any] = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
    ax.annotate(text, (place, 1), (0, 3), ha="center", **where)


def _axis(metric: Metric) -> str:
    return _short(label(metric)) + if_lower_is_better(metric)


def _short(name: str) -> str:
    """Cut the middle out of a long name, as models' names differ at both ends."""
    half = LONGEST_NAME // 2
    return name if len(name) <= LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def _ticks(metric: Metric) -> FuncFormatter:
    def text(value: float, _: object) -> str:
        if metric.scale and not metric.scale[0] - 1e-9 <= value <= metric.scale[1] + 1e-9:
            return ""
        return f"{round(100 * value, 6):g}%" if metric.maximum == 1 else number(round(value, 12))

    return FuncFormatter(text)


def _span(rows: pd.DataFrame, metric: Metric) -> tuple[float, float]:
    """The range that holds every interval and the bar, and is wide enough that a small gap looks small."""
    values = rows[["low", "mean", "high", "bar"]].to_numpy(float)
    least, most = values[np.isfinite(values)].min(), values[np.isfinite(values)].max()
    whole = metric.scale[1] - metric.scale[0] if metric.scale else max(abs(least), abs(most)) or 1
    room = max(0.12 * (most - least), (0.15 * whole - (most - least)) / 2)
    return least - room, most + room


def _offsets() -> Iterator[tuple[int, int]]:
    """Places for a name, in points from its dot, nearest first."""
    for rise, side in product((0, 13, -13, 26, -26, 39, -39, 52, -52), (1, -1)):
        yield (9 if abs(rise) < 20 else 16) * side, rise


def _name_the_level_bar(name: str, level: float, drawn: list[Bbox], ax: Axes) -> None:
    """Name the bar at whichever end and side of it covers least."""
    where: dict[str, Any] = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points"}
    tries = [
        ax.annotate(name, (end, level), (0, rise), ha=("left", "right")[end], va="center", **where)
        for rise, end in product((-8, 8), (0, 1))
    ]
    tries.remove(min(tries, key=lambda text: text.get_window_extent().count_overlaps(drawn)))
    for text in tries:
        text.remove()


def _name_the_dots(rows: pd.DataFrame, named: pd.Index, bar_name: str, ax: Axes) -> None:
    """Put each name where it covers least. One that has to stand apart gets a line to its dot."""
    figure = ax.get_figure(root=True)
    assert figure
    figure.draw_without_rendering()
    point, pixels = figure.dpi / 72, ax.transData.transform
    dots = pixels(rows[["price", "mean"]].to_numpy(float))
    ends = [pixels(np.c_[rows["price"], rows[end].fillna(rows["mean"])]) for end in ("low", "high")]
    lines = [Bbox([low, high]).padded(point) for low, high in zip(*ends, strict=True)]
    taken = [Bbox([dot, dot]).padded(5 * point) for dot in dots]
    if bar_name:
        _name_the_level_bar(bar_name, rows["bar"].iloc[0], [*taken, *lines], ax)
    taken += [text.get_window_extent() for text in ax.texts]
    lines += 2 * [bar.get_window_extent().padded(point) for bar in ax.lines]
    for index in rows.loc[named].sort_values("chosen", ascending=False, kind="stable").index:
        row, (x, y) = rows.loc[index], dots[rows.index.get_loc(index)]
        style: dict[str, Any] = {
            "va": "center",
            "weight": "bold" if row["chosen"] else "normal",
            "in_layout": False,
        }
        trial = ax.text(0, 0, _short(row["arm"]), **style)
        width, height = trial.get_window_extent().size
        trial.remove()
        boxes = {
            (dx, dy): Bbox.from_bounds(
                x + dx * point - width * (dx < 0), y + dy * point - height / 2, width, height
            )
            for dx, dy in _offsets()
        }
        costs = {
            (dx, dy): 50 * box.count_overlaps(taken)
            + 100 * (not (ax.bbox.contains(*box.min) and ax.bbox.padded(point).contains(*box.max)))
            + 1.5 * box.count_overlaps(lines)
            + abs(dy) / 13
            for (dx, dy), box in boxes.items()
        }
        dx, dy = min(costs, key=costs.__getitem__)
        taken.append(boxes[dx, dy])
        line = {"arrowstyle": "-", "color": row["colour"], "linewidth": 0.7, "relpos": (dx < 0, 0.5)}
        ax.annotate(
            _short(row["arm"]),
            (row["price"], row["mean"]),
            (dx, dy),
            textcoords="offset points",
            ha="right" if dx < 0 else "left",
            color=INK,
            arrowprops=line if dy else None,
            **style,
        )
