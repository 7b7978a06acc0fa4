"""One style for every figure, and the plots that the notebooks and the API draw on an `ax`."""

import logging
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from IPython.core.getipython import get_ipython
from matplotlib.axes import Axes
from matplotlib.font_manager import fontManager
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter
from matplotlib_inline.backend_inline import set_matplotlib_formats
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from flowassay.present.colours import COLOURS, INK, MUTED, OUTCOMES, arm_colours
from flowassay.present.display import show_shaded
from flowassay.present.links import trials_url
from flowassay.present.race import why_it_left
from flowassay.present.words import RATE, amount, is_cost, label, number, percent, plain, signed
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
    "labelled",
    "leaderboard",
    "overview",
    "pass_k",
    "race",
    "stacked",
    "use_style",
    "waterfall",
]

MOST_NAMED_COLUMNS = 16
MOST_DRAWN_METRICS, MOST_DRAWN_ROWS = 8, 90
MOST_DRAWN_CELLS = 150
# How many letters fit side by side under a figure, for each inch of its axes.
LETTERS_AN_INCH = 12
# A name may hold dollar signs, and the caller may not have called `use_style`.
_AS_TEXT: dict[str, Any] = {"parse_math": False}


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
    if get_ipython():
        set_matplotlib_formats("svg")
    warnings.filterwarnings("ignore", "Glyph .* missing from")
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)


def drawn_metrics(metrics: Sequence[Metric], arms: Sequence[str]) -> list[Metric]:
    """Take the first metrics, as many as a reader can take in with a figure each. The others are best folded away."""
    return list(metrics[: min(max(MOST_DRAWN_ROWS // max(len(arms), 1), 1), MOST_DRAWN_METRICS)])


def axes(rows: int = 8, title: str = "") -> Axes:
    """Start a figure as tall as so many `rows` need, and return its axes."""
    height = 1.1 + 0.3 * min(rows, 16) + 0.16 * max(rows - 16, 0)
    _, ax = plt.subplots(figsize=(8.4, height), layout="constrained")
    ax.set_title(title, **_AS_TEXT)
    return ax


def labelled(ax: Axes, xlabel: str = "", ylabel: str = "") -> Axes:
    """Label the axes, and move any legend aside."""
    ax.set_xlabel(xlabel, **_AS_TEXT)
    ax.set_ylabel(ylabel, **_AS_TEXT)
    if ax.get_legend():
        sns.move_legend(ax, "upper left", bbox_to_anchor=(1, 1), title=None)
    if legend := ax.get_legend():
        plt.setp(legend.get_texts(), **_AS_TEXT)
    return ax


def finish(ax: Axes, xlabel: str = "", ylabel: str = "") -> None:
    """Do as `labelled` does, and show the figure. A report names its file after its title, or else a label."""
    subject = ax.get_title("left") or ax.get_title() or ylabel or xlabel
    labelled(ax, xlabel, ylabel).figure.set_gid(f"figure:{subject}")
    plt.show()


def intervals(table: pd.DataFrame, label: str, estimate: str, ax: Axes, colours: Sequence[str] = ()) -> Axes:
    """Draw a dot at each row's `estimate`, on a line from its `low` to its `high`, beside its `label`."""
    rows, colour = range(len(table)), list(colours) or INK
    ax.hlines(rows, table["low"], table["high"], colors=colour, linewidth=2)
    ax.scatter(table[estimate], rows, c=colour, zorder=3, clip_on=False)
    return _label_rows(ax, list(table[label]))


def _label_rows(ax: Axes, labels: list[str]) -> Axes:
    ax.set_yticks(range(len(labels)), labels, **_AS_TEXT)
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
    if metric.is_spending:
        ax.set_xlim(left=0)
    return priced(ax, metric)


def priced(ax: Axes, metric: Metric) -> Axes:
    """Write the ticks of an axis of cost as the sentences write it."""
    if is_cost(metric):
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(
            FuncFormatter(lambda value, _: "−" * bool(value < -1e-15) + amount(abs(round(value, 15)), metric))
        )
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
    return priced(ax, metric)


def race(table: pd.DataFrame, looks: Sequence[float], arms: Sequence[str], ax: Axes) -> Axes:
    """Draw how many cases each arm of a run's `race` reached, and why it left, with a line at each of the `looks`."""
    rows, left = np.arange(len(table)), ~table["still_in"].to_numpy(bool)
    ax.barh(rows, table["cases"], 0.6, color=list(table["arm"].map(arm_colours(arms))), zorder=2)
    ax.scatter(table["cases"][left], rows[left], marker="x", color=INK, zorder=3, clip_on=False)
    ax.vlines(looks, -0.5, len(table) - 0.5, colors="#d5dbe1", linewidth=0.6, zorder=1)
    for row, arm in zip(rows, table.to_dict("records"), strict=True):
        why = why_it_left(arm)
        text = f"left after {arm['cases']:,}: {why}" if why else f"still in after {arm['cases']:,}"
        ax.annotate(text, (arm["cases"], row), (7, 0), textcoords="offset points", va="center", **_AS_TEXT)
    _label_rows(ax, list(table["arm"])).set_xlim(0, looks[-1])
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
    layers = steps["layer"].where(steps["stage"] != 1, steps["arm"] + ":\n" + steps["layer"])
    ax.set_yticks(rows, layers, **_AS_TEXT)
    ax.set(xlim=(0, 1.25), xticks=[0, 0.5, 1], ylim=(rows.max() + 0.7, 0))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="y", visible=False)
    return ax


def stacked(counts: pd.DataFrame, ax: Axes, series: str = "", totals: pd.Series | None = None) -> Axes:
    """Draw a bar for each arm of the index, with a part for each column that has any.

    With `series`, each part leads to its trials, under the trial browser's filter of that name.
    With each arm's `totals`, the parts are drawn as percentages of those.
    """
    colours = dict(zip(counts.columns, COLOURS if series else OUTCOMES, strict=False))
    drawn = counts.loc[::-1, counts.any()]
    lengths = drawn if totals is None else 100 * drawn.div(totals[drawn.index], axis=0)
    lengths.plot.barh(stacked=True, color=colours, width=0.7, ax=ax)
    plt.setp(ax.get_yticklabels(), **_AS_TEXT)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    for bars in ax.containers if series else ():
        for arm, bar in zip(drawn.index, bars, strict=True):
            if trials := drawn.loc[arm, bars.get_label()]:
                bar.set_url(trials_url(arm=arm, **{series: bars.get_label()}, trials=trials))
    return ax


def pass_k(chances: pd.DataFrame, arms: Sequence[str], ax: Axes) -> Axes:
    """Draw one metric's rows of `pass_k`: for each arm, the chance that all of k tries pass."""
    colours = arm_colours(arms)
    sns.lineplot(chances, x="k", y="pass_all", hue="arm", palette=colours, marker="o", errorbar=None, ax=ax)
    ax.set(xticks=chances["k"].unique(), ylim=(-0.03, 1.03))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def _in_a_cell(value: float, metric: Metric | None) -> str:
    if metric and is_cost(metric):
        return amount(value, metric)
    digits = {1.0: ".0%", 100.0: ".0f"}.get(metric.maximum or 0) if metric else ",.0f"
    return format(value, digits) if digits else number(value)


def overview(board: pd.DataFrame, metrics: Sequence[Metric]) -> None:
    """Show a `leaderboard`'s means, with the arms in the first metric's order. A metric's best is darkest."""
    arms = pd.concat([board["arm"][board["metric"] == metrics[0].name], board["arm"]]).unique()
    means = board.pivot(index="arm", columns="metric", values="mean")
    means = means.reindex(index=arms, columns=[metric.name for metric in metrics])
    texts = {
        metric.name: [_in_a_cell(mean, metric).removesuffix("%") for mean in means[metric.name]]
        for metric in metrics
    }
    merits = means * [metric.sign for metric in metrics]
    spans = merits.max() - merits.min()
    shown = pd.DataFrame(texts, means.index).set_axis(list(map(label, metrics)), axis=1)
    show_shaded(shown, (merits - merits.min()) / spans.where(spans > 1e-12, 1))


def heatmap(
    grid: pd.DataFrame, metric: Metric | None, title: str = "", as_table: bool = False, ax: Axes | None = None
) -> Axes | None:
    """Draw a table of a metric's values, or else of counts, with each value in a shaded cell, on `ax`.

    With no `ax` it is shown at once: as a figure unless it is large, or is wanted `as_table`, as it must be to go
    into a folded `section`.
    """
    least, most = (metric and metric.scale) or (grid.min(axis=None), grid.max(axis=None))
    grid = grid.set_axis(_in_words(grid.index)).set_axis(_in_words(grid.columns), axis=1)
    shades, texts = (grid - least) / ((most - least) or 1), grid.map(_in_a_cell, metric=metric)
    if ax:
        return _cells(texts, shades.to_numpy(float), title, ax)
    if as_table or grid.size > MOST_DRAWN_CELLS:
        show_shaded(texts, shades, title)
    else:
        finish(_cells(texts, shades.to_numpy(float), title, axes(len(grid) + 1)))
    return None


def _in_words(names: pd.Index) -> list[str]:
    """Our own names are put into words. Those of arms, fields, labels and tags are the user's, and stay."""
    return [plain(str(name)) if names.name in ("metric", "termination") else str(name) for name in names]


def _cells(texts: pd.DataFrame, shades: np.ndarray, title: str, ax: Axes) -> Axes:
    columns = np.arange(shades.shape[1])
    edges = (np.arange(size + 1) - 0.5 for size in shades.shape[::-1])
    ax.pcolormesh(*edges, shades, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=1)
    for row, column in np.argwhere(~np.isnan(shades)):
        colour = "white" if shades[row, column] > 0.6 else INK
        ax.text(column, row, texts.iat[row, column], ha="center", va="center", color=colour)
    # The layout will widen the axes to their whole place, less the names of the rows.
    letters = LETTERS_AN_INCH * 1.2 * ax.bbox.width / ax.figure.dpi - max(map(len, texts.index))
    width = max(int(letters / len(columns)) - 1, 1)
    heads = [textwrap.fill(name, width, break_long_words=False) for name in texts.columns]
    if any(len(line) > width for head in heads for line in head.splitlines()):
        # A word that does not fit its column is slanted, and never split.
        ax.set_xticks(columns, texts.columns, rotation=30, ha="right", rotation_mode="anchor", **_AS_TEXT)
    else:
        ax.set_xticks(columns, heads, **_AS_TEXT)
    _label_rows(ax, list(texts.index)).grid(False)
    return _titled(ax, title)


def _titled(ax: Axes, title: str) -> Axes:
    if title:
        ax.set_title(title, **_AS_TEXT)
    return ax


def axes_for_confusion(counts: pd.DataFrame) -> Axes:
    """Start a figure as large as these rows of `confusion` need."""
    rows, labels = counts["expected"].nunique(), len({*counts["expected"], *counts["given"]})
    size = (10.5, 1 + 0.135 * rows) if labels > MOST_NAMED_COLUMNS else (8.4, 1.6 + 0.4 * rows)
    return plt.subplots(figsize=size, layout="constrained")[1]


def confusion_matrix(counts: pd.DataFrame, title: str = "", ax: Axes | None = None) -> Axes | None:
    """Draw one arm's rows of `confusion` on `ax`, shaded by each cell's share of its expected label.

    With no `ax` it is shown at once. With many labels, those that are taken for one another stand together, and
    the columns go by number.
    """
    if ax is None:
        confusion_matrix(counts, title, ax := axes_for_confusion(counts))
        finish(ax, ax.get_xlabel(), ax.get_ylabel())
        return None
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
    ax.set(xlim=(-0.5, len(labels) - 0.5), ylim=(len(grid) - 0.5, -0.5))
    plt.setp([*ax.get_xticklabels(), *ax.get_yticklabels()], **_AS_TEXT)
    ax.tick_params(pad=0)
    ax.grid(is_large)
    return labelled(_titled(ax, title), "given", "expected")
