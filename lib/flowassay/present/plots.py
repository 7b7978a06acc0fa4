"""One style for every figure, and the interval plot that seaborn lacks."""

import logging
import textwrap
import warnings
from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.font_manager import fontManager
from matplotlib.ticker import FuncFormatter, PercentFormatter
from matplotlib_inline.backend_inline import set_matplotlib_formats
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from flowassay.present.colours import COLOURS, INK, MUTED, OUTCOMES, arm_colours
from flowassay.present.display import show_shaded, trials_url
from flowassay.present.race import why_it_left
from flowassay.present.words import RATE, percent, signed
from flowassay.records import Metric

__all__ = [
    "arm_colours",
    "axes",
    "boxes",
    "confusion_matrix",
    "drawn_metrics",
    "effects",
    "finish",
    "heatmap",
    "intervals",
    "leaderboard",
    "overview",
    "race",
    "stacked",
    "use_style",
    "waterfall",
]

MOST_NAMED_COLUMNS = 16
MOST_DRAWN_METRICS, MOST_DRAWN_ROWS = 8, 90
MOST_DRAWN_CELLS = 150


def use_style() -> None:
    """Set the style of all figures: SVG with real text, so the browser draws Chinese and `$` is never maths."""
    chinese = ["Noto Sans CJK SC", "PingFang SC", "Microsoft YaHei"]
    installed = set(fontManager.get_font_names())
    settings = {
        "svg.fonttype": "none",
        "text.parse_math": False,
        # The browser is offered them all. Each family is searched for anew whenever a text is measured.
        "font.sans-serif": ["Helvetica Neue", "Arial", "DejaVu Sans", *chinese],
        "font.family": ["sans-serif", *(name for name in chinese if name in installed)],
        "grid.color": "#e6eaee",
    }
    settings |= {"figure.constrained_layout.use": True, "axes.titlelocation": "left", "legend.frameon": False}
    settings |= {f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")}
    sns.set_theme(style="whitegrid", palette=COLOURS, font_scale=0.85, rc=settings | {"text.color": INK})
    set_matplotlib_formats("svg")
    warnings.filterwarnings("ignore", "Glyph .* missing from")
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)


def drawn_metrics(metrics: Sequence[Metric], arms: Sequence[str]) -> list[Metric]:
    """Take the first metrics, as many as a reader can take in with a figure each. The others are best folded away."""
    return list(metrics[: min(max(MOST_DRAWN_ROWS // max(len(arms), 1), 1), MOST_DRAWN_METRICS)])


def axes(rows: int = 8, title: str = "") -> Axes:
    """Start a figure as tall as so many `rows` need, and return its axes."""
    _, ax = plt.subplots(figsize=(8.4, 1.1 + 0.3 * min(rows, 16) + 0.16 * max(rows - 16, 0)))
    ax.set_title(title)
    return ax


def finish(ax: Axes, xlabel: str = "", ylabel: str = "") -> None:
    """Label the axes, move any legend aside, and draw."""
    ax.set(xlabel=xlabel, ylabel=ylabel)
    if ax.get_legend():
        sns.move_legend(ax, "upper left", bbox_to_anchor=(1, 1), title=None)
    plt.show()


def intervals(table: pd.DataFrame, label: str, estimate: str, ax: Axes, colours: Sequence[str] = ()) -> Axes:
    """Draw a dot at each row's `estimate`, on a line from its `low` to its `high`, beside its `label`."""
    rows, colour = range(len(table)), list(colours) or INK
    ax.hlines(rows, table["low"], table["high"], colors=colour, linewidth=2)
    ax.scatter(table[estimate], rows, c=colour, zorder=3, clip_on=False)
    return _label_rows(ax, list(table[label]))


def _label_rows(ax: Axes, labels: list[str]) -> Axes:
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.grid(axis="y", visible=False)
    return ax


def leaderboard(board: pd.DataFrame, metric: Metric, arms: Sequence[str], ax: Axes) -> Axes:
    """Draw one metric's rows of a `leaderboard`. The order of all the `arms` sets their colours."""
    intervals(board, "arm", "mean", ax, list(board["arm"].map(arm_colours(arms))))
    if metric.maximum:
        ax.set_xlim(metric.minimum, metric.maximum)
    if metric.maximum == 1:
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


def boxes(table: pd.DataFrame, value: str, arms: Sequence[str], ax: Axes) -> Axes:
    """Draw Tukey's box plot of a column for each arm. Outliers that would cover one another are drawn once."""
    values, rows = table[value].astype(float), pd.Index(arms).get_indexer(table["arm"])
    values, rows = values[values.notna()], rows[values.notna()]
    first, median, third = values.groupby(rows).quantile([0.25, 0.5, 0.75]).unstack().T.to_numpy()
    drawn, own = np.unique(rows, return_inverse=True)
    inside = values.between((2.5 * first - 1.5 * third)[own], (2.5 * third - 1.5 * first)[own])
    least, most = values.where(inside).groupby(rows).agg(["min", "max"]).T.to_numpy()
    colours = np.array(list(arm_colours(arms).values()))
    ax.hlines(drawn, np.fmin(least, first), np.fmax(most, third), colours[drawn], linewidth=1.2)
    ax.barh(
        drawn, third - first, 0.7, first, color="white", edgecolor=colours[drawn], linewidth=1.2, zorder=2
    )
    ax.vlines(median, drawn - 0.35, drawn + 0.35, colours[drawn], linewidth=1.8, zorder=3)
    outliers = pd.DataFrame({"row": rows, "value": values})[~inside]
    spots = (200 * outliers["value"] / (values.max() - values.min())).round()
    outliers = outliers[~outliers.assign(value=spots).duplicated()]
    ax.scatter(outliers["value"], outliers["row"], 14, "none", edgecolors=colours[outliers["row"]])
    ax.use_sticky_edges = False
    return _label_rows(ax, list(arms))


def effects(table: pd.DataFrame, label: str, metric: Metric, ax: Axes) -> Axes:
    """Draw rows of `comparisons`, each beside its `label` column, in colour where the difference is real."""
    intervals(table, label, "difference", ax, [COLOURS[0] if real else MUTED for real in table["real"]])
    ax.axvline(0, color=INK, linewidth=0.8)
    if metric.maximum == 1:
        ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}"))
    return ax


def race(table: pd.DataFrame, looks: Sequence[float], arms: Sequence[str], ax: Axes) -> Axes:
    """Draw how many cases each arm of a run's `race` reached, and why it left, with a line at each of the `looks`."""
    rows, left = np.arange(len(table)), ~table["still_in"].to_numpy(bool)
    ax.barh(rows, table["cases"], 0.6, color=list(table["arm"].map(arm_colours(arms))), zorder=2)
    ax.scatter(table["cases"][left], rows[left], marker="x", color=INK, zorder=3, clip_on=False)
    ax.vlines(looks, -0.5, len(table) - 0.5, colors="#d5dbe1", linewidth=0.6, zorder=1)
    for row, arm in zip(rows, table.to_dict("records"), strict=True):
        why = why_it_left(arm)
        text = f"left after {arm['cases']:,}: {why}" if why else f"still in after {arm['cases']:,}"
        ax.annotate(text, (arm["cases"], row), (7, 0), textcoords="offset points", va="center")
    ax.set_yticks(rows, table["arm"])
    ax.set(xlim=(0, looks[-1]), ylim=(len(table) - 0.5, -0.5))
    ax.grid(False)
    return ax


def waterfall(steps: pd.DataFrame, colours: Mapping[str, str], ax: Axes) -> Axes:
    """Draw one metric's rows of a `waterfall`: a bar from the rate before each layer to the rate after it."""
    rows = np.arange(len(steps)) + 0.7 * (steps["stage"] == 0).cumsum()
    started = steps["stage"] > 0
    fills = steps["arm"].map(colours).where(started, OUTCOMES[2])
    hatches = ["////" if gain < 0 else "" for gain in steps["gain"]]
    ax.barh(rows, steps["gain"], left=steps["before"], color=fills, hatch=hatches, height=0.7)
    for row, step in zip(rows, steps.itertuples(), strict=True):
        text = signed(step.gain, RATE) if step.stage else percent(step.after)
        ax.annotate(
            text, (max(step.before, step.after), row), (3, 0), textcoords="offset points", va="center"
        )
    ax.set_yticks(rows, steps["layer"].where(steps["stage"] != 1, steps["arm"] + ":\n" + steps["layer"]))
    ax.set(xlim=(0, 1.25), xticks=[0, 0.5, 1], ylim=(rows.max() + 0.7, 0))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="y", visible=False)
    return ax


def stacked(counts: pd.DataFrame, ax: Axes, series: str = "") -> Axes:
    """Draw a bar for each arm of the index, with a part for each column that has any.

    With `series`, each part leads to its trials, under the trial browser's filter of that name.
    """
    colours = dict(zip(counts.columns, COLOURS if series else OUTCOMES, strict=False))
    drawn = counts.loc[::-1, counts.any()]
    drawn.plot.barh(stacked=True, color=colours, width=0.7, ax=ax)
    for bars in ax.containers if series else ():
        for arm, bar in zip(drawn.index, bars, strict=True):
            bar.set_url(trials_url(arm=arm, **{series: bars.get_label()}))
    return ax


def _digits(metric: Metric | None) -> str:
    return {1: ".0%", 100: ".0f"}.get(int(metric.maximum or 0), ".3g") if metric else ",.0f"


def overview(board: pd.DataFrame, metrics: Sequence[Metric]) -> None:
    """Show a `leaderboard`'s means, with the arms in the first metric's order. A metric's best is darkest."""
    arms = pd.concat([board["arm"][board["metric"] == metrics[0].name], board["arm"]]).unique()
    means = board.pivot(index="arm", columns="metric", values="mean")
    means = means.reindex(index=arms, columns=[metric.name for metric in metrics])
    texts = {
        metric.name: [format(mean, _digits(metric)).removesuffix("%") for mean in means[metric.name]]
        for metric in metrics
    }
    merits = means * [metric.sign for metric in metrics]
    spans = merits.max() - merits.min()
    show_shaded(pd.DataFrame(texts, means.index), (merits - merits.min()) / spans.where(spans > 1e-12, 1))


def heatmap(grid: pd.DataFrame, metric: Metric | None, title: str = "", as_table: bool = False) -> None:
    """Show a table of a metric's values, or else of counts, with each value in a shaded cell.

    It is a figure unless it is large, or is wanted `as_table`, as it must be to go into a folded `section`.
    """
    least, most = (metric and metric.scale) or (grid.min(axis=None), grid.max(axis=None))
    digits = _digits(metric)
    if as_table or grid.size > MOST_DRAWN_CELLS:
        texts = grid.map(lambda value: format(value, digits))
        show_shaded(texts, (grid - least) / ((most - least) or 1), title)
        return
    ax = axes(len(grid) + 1, title)
    labels = {"xticklabels": True, "yticklabels": True, "annot": True, "fmt": digits}
    sns.heatmap(grid, vmin=least, vmax=most, cmap="Blues", cbar=False, linewidths=1, ax=ax, **labels)
    width = max(8, 80 // len(grid.columns))
    ax.set_xticklabels([textwrap.fill(label.get_text(), width) for label in ax.get_xticklabels()], rotation=0)
    ax.tick_params(axis="y", rotation=0)
    ax.grid(False)
    finish(ax)


def confusion_matrix(counts: pd.DataFrame, title: str = "") -> None:
    """Show one arm's rows of `confusion` as a figure, shaded by each cell's share of its expected label.

    With many labels, those that are taken for one another stand together, and the columns go by number.
    """
    labels = list(dict.fromkeys([*counts["expected"], *counts["given"]]))
    grid = counts.pivot(index="expected", columns="given", values="share").reindex(
        index=labels, columns=labels
    )
    if is_large := len(labels) > MOST_NAMED_COLUMNS:
        shares = grid.fillna(0).to_numpy()
        distances = squareform(2 - shares - shares.T, checks=False)
        labels = [labels[index] for index in leaves_list(linkage(distances, "average"))]
    labels.sort(key=lambda name: name not in set(counts["expected"]))
    grid = grid.loc[labels, labels].dropna(how="all")
    _, ax = plt.subplots(figsize=(10.5, 1 + 0.135 * len(grid)) if is_large else (8.4, 1.6 + 0.4 * len(grid)))
    # A cell for every pair would make the page large, so only those with a trial are drawn.
    columns, rows = grid.columns.get_indexer(counts["given"]), grid.index.get_indexer(counts["expected"])
    shades = 0.15 + 0.85 * counts["share"].to_numpy()
    colours = np.where(
        (rows == columns)[:, None], plt.get_cmap("Blues")(shades), plt.get_cmap("Oranges")(shades)
    )
    ax.bar(columns, 1, 1, rows - 0.5, color=colours, linewidth=0)
    for column, row, trials, shade in zip(columns, rows, counts["trials"], shades, strict=True):
        if not is_large:
            ax.text(
                column, row, f"{trials:,}", ha="center", va="center", color="white" if shade > 0.6 else INK
            )
    short = [name if len(name) <= 50 else f"{name[:49]}…" for name in labels]
    if is_large:
        ax.set_yticks(
            range(len(grid)), [f"{name}  {n}" for n, name in enumerate(short[: len(grid)], 1)], size=8
        )
        ax.set_xticks(
            range(len(labels)), [*range(1, len(grid) + 1), *short[len(grid) :]], size=6, rotation=90
        )
    else:
        ax.set_yticks(range(len(grid)), short[: len(grid)])
        ax.set_xticks(range(len(labels)), short, rotation=30, ha="right", rotation_mode="anchor")
    ax.set(xlim=(-0.5, len(labels) - 0.5), ylim=(len(grid) - 0.5, -0.5), title=title)
    ax.tick_params(pad=0)
    ax.grid(is_large)
    finish(ax, "given", "expected")
