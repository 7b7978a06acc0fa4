"""A run's figures for scripts and papers. Each is drawn by the function that draws it in the report."""

from itertools import combinations
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes

from flowassay import analysis
from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.present import frontier, plots, words
from flowassay.present.decision import decision_of
from flowassay.present.sections import axis_of_change
from flowassay.records import SPENDING, Metric
from flowassay.runs.details import Details

MOST_PAIRS = 15


class RunPlots:
    """Each method draws on `ax`, or else on a new figure, and returns the axes. None shows it or sets a style.

    `metric` is the headline unless it is named, and tags narrow the cases, as in language="zh".
    """

    def __init__(self, run: Details) -> None:
        self._run = run

    def _scores(self, name: str, tags: dict[str, Any]) -> tuple[pd.DataFrame, Metric]:
        metric = self._run.metric_or_headline(name)
        scores = self._run.scores_of(metric, tags)
        _need(scores["value"].count(), f"cases with a score on {quote(metric.name)}")
        return scores, metric

    def _trials(self, table: pd.DataFrame, tags: dict[str, Any]) -> pd.DataFrame:
        return table[table["case"].isin(self._run.cases_with(tags))] if tags else table

    def _titled(self, ax: Axes, tags: dict[str, Any]) -> Axes:
        """Name a slice and its size, so that its figure cannot pass for the whole study's."""
        if tags:
            values = {tag: each if pd.api.types.is_list_like(each) else [each] for tag, each in tags.items()}
            named = "; ".join(f"{tag}: {words.listing(map(str, each), 'or')}" for tag, each in values.items())
            size = f"{len(self._run.cases_with(tags)):,} of {words.count(len(self._run.cases), 'case')}"
            title = filter(None, [ax.get_title(plt.rcParams["axes.titlelocation"]), f"{named} ({size})"])
            ax.set_title("\n".join(title), parse_math=False)
        return ax

    def quality_against_cost(self, ax: Axes | None = None) -> Axes:
        """Draw the picture of the decision: each arm's quality against its cost, with the bar."""
        run, standings = self._run, decision_of(self._run).standings
        _need(len(standings), "arms that can be ranked")
        with plt.rc_context({"text.parse_math": False}):
            ax = ax or plt.subplots(figsize=frontier.SIZE, layout="constrained")[1]
            frontier.quality_against_cost(standings, run.quality, run.arms, ax)
        plt.setp(ax.get_yticklabels(), parse_math=False)
        return ax

    def leaderboard(self, metric: str = "", ax: Axes | None = None, **tags: Any) -> Axes:
        """Draw each arm's mean with its 95% interval, best first."""
        scores, chosen = self._scores(metric, tags)
        board = analysis.leaderboard(scores, [chosen])
        plots.leaderboard(board, chosen, self._run.arms, ax := ax or plots.axes(len(board)))
        name = words.explained(chosen) if chosen.is_spending else words.label(chosen)
        return plots.labelled(self._titled(ax, tags), name)

    def differences(self, metric: str = "", ax: Axes | None = None, **tags: Any) -> Axes:
        """Draw the planned pairs' differences, or all pairs', or of many arms the leader's. A real one is blue."""
        scores, chosen = self._scores(metric, tags)
        planned = self._run.study.compare
        pairs = planned or list(combinations(self._run.arms, 2))
        if len(pairs) > MOST_PAIRS and not planned:
            leader, *others = analysis.leaderboard(scores, [chosen])["arm"]
            pairs = [(other, leader) for other in others]
        tests = analysis.comparisons(scores, [chosen], pairs, planned).query("cases > 0")
        _need(len(tests), "two arms with scores on the same cases")
        tests = tests.assign(pair=tests["arm_b"] + " minus " + tests["arm_a"])
        plots.effects(tests, "pair", chosen, ax := ax or plots.axes(len(tests)))
        return plots.labelled(
            self._titled(ax, tags), axis_of_change(f"difference in {words.label(chosen)}", chosen)
        )

    def slices(self, tag: str, metric: str = "", ax: Axes | None = None, **tags: Any) -> Axes:
        """Draw each arm's mean for each value of a tag that has 2 to 12, with its number of cases in brackets."""
        scores, chosen = self._scores(metric, tags)
        refuse_unknown(tag, self._run.slices, f"The cases have no tag {quote(tag)} with 2 to 12 values.")
        rows = analysis.by_tag(scores, [chosen], self._run.slices[[tag]]).dropna(subset="mean")
        _need(len(rows), f"scored cases with the tag {quote(tag)}")
        cases = rows.groupby("level")["cases"].transform("max").astype(str)
        rows = rows.assign(level=rows["level"] + " (" + cases + ")")
        grid = rows.pivot_table("mean", "arm", "level", sort=False).reindex(self._run.arms)
        plots.heatmap(
            grid, chosen, f"{words.label(chosen)} by {tag}", ax=(ax := ax or plots.axes(len(grid) + 1))
        )
        return self._titled(ax, tags)

    def _repeated(self, metric: str, tags: dict[str, Any]) -> pd.DataFrame:
        scores, chosen = self._scores(metric, tags)
        cases = analysis.per_case(scores, self._run.trials, chosen)
        _need(
            chosen.yes_no and cases["repeats"].max() > 1, "a yes/no metric, and two or more repeats of a case"
        )
        return cases

    def stability(self, metric: str = "", ax: Axes | None = None, **tags: Any) -> Axes:
        """Draw how many of each arm's cases always pass, are mixed, and always fail."""
        counts = analysis.stability(self._repeated(metric, tags)).set_index("arm")
        counts = counts[["always_pass", "mixed", "always_fail"]].rename(columns=words.plain)
        ax = plots.stacked(counts, ax or plots.axes(len(counts)))
        return plots.labelled(self._titled(ax, tags), "cases")

    def pass_k(self, metric: str = "", ax: Axes | None = None, **tags: Any) -> Axes:
        """Draw each arm's chance that all of k tries at a case pass."""
        chances, arms = analysis.pass_k(self._repeated(metric, tags)), self._run.arms
        plots.pass_k(chances, arms, ax := ax or plots.axes(max(7, len(arms))))
        return plots.labelled(self._titled(ax, tags), "tries", "chance that all of them pass")

    def spending(self, measure: str = "tokens", ax: Axes | None = None, **tags: Any) -> Axes:
        """Draw a box for each arm, of the cost, tokens or seconds of its answered trials."""
        refuse_unknown(measure, SPENDING, f"There is no measure {quote(measure)}.")
        trials, arms = self._trials(self._run.trials, tags), self._run.arms
        answered = trials[trials["termination"] != "provider_error"]
        _need(answered[measure].count(), f"trials that recorded their {measure}")
        ax = plots.priced(
            plots.boxes(answered, measure, arms, ax or plots.axes(len(arms))), SPENDING[measure]
        )
        return plots.labelled(self._titled(ax, tags), words.explained(SPENDING[measure]))

    def faults(self, ax: Axes | None = None, **tags: Any) -> Axes:
        """Draw the share of each arm's answers that fail, with each failed answer under its gravest fault."""
        first, trials = (self._trials(table, tags) for table in (self._run.first_faults, self._run.trials))
        _need(len(first), "graded answers that have an error")
        answers = trials[trials["termination"] != "provider_error"].groupby("arm", sort=False).size()
        counts = pd.crosstab(first["arm"], first["class"])
        counts = counts.reindex(index=answers.index, columns=list(self._run.faults), fill_value=0)
        plots.stacked(counts, ax := ax or plots.axes(max(len(answers), 4)), "first", answers)
        for bar in ax.patches:  # Only a report has the trial browser that they lead to.
            bar.set_url(None)
        ax.set_xlim(0, 100)
        return plots.labelled(self._titled(ax, tags), "% of answers")

    def confusion(self, arm: str, ax: Axes | None = None, **tags: Any) -> Axes:
        """Draw which labels an arm gives for each expected one."""
        labels = self._trials(analysis.given_labels(self._run), tags)
        labels = labels[labels["arm"] == self._run.arm_named(arm)]
        _need(len(labels), "a text study with choices and expected labels")
        counts = analysis.confusion(labels)
        plots.confusion_matrix(counts, arm, ax := ax or plots.axes_for_confusion(counts))
        return self._titled(ax, tags)

    def waterfall(self, metric: str = "usable", ax: Axes | None = None, **tags: Any) -> Axes:
        """Draw what each layer of defence adds to the share of answers that are compliant, correct or usable."""
        run = self._run
        steps = analysis.waterfall(self._trials(run.attempts, tags), analysis.baselines(run.study))
        _need(len(steps), "an arm with constrained decoding or repairs")
        refuse_unknown(metric, list(steps["metric"].unique()), f"There is no waterfall of {quote(metric)}.")
        steps = steps[steps["metric"] == metric]
        ax = plots.waterfall(steps, plots.arm_colours(run.arms), ax or plots.axes(2 * len(steps)))
        return plots.labelled(self._titled(ax, tags), metric)

    def race(self, ax: Axes | None = None) -> Axes:
        """Draw how many cases each arm of a raced run reached, and why it left."""
        run = self._run
        _need(run.study.race, "a run that was sampled with --race")
        table, looks = decision_of(run).race, [share * len(run.cases) for share in run.looks.shares]
        return plots.labelled(plots.race(table, looks, run.arms, ax or plots.axes(len(table))), "cases")


def _need(condition: object, what: str) -> None:
    if not condition:
        raise InputError(f"This plot needs {what}.")
