"""Before spending: the cases and repeats that would detect a gain, and their cost, from a pilot run."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, inf

import pandas as pd

from flowassay.analysis.choice import policy_of
from flowassay.analysis.grid import Grid
from flowassay.analysis.ranking import leaderboard
from flowassay.analysis.repeats import per_case
from flowassay.errors import InputError
from flowassay.records import Metric
from flowassay.runs.results import Results
from flowassay.stats import ALPHA
from flowassay.stats.clusters import joined
from flowassay.stats.power import Margin, Pilot, clusters_for, truth_with

REPEATS = (1, 3, 5, 10)
FEWEST_CLUSTERS = 5
MEASURES = ["tokens", "seconds", "cost"]


@dataclass(frozen=True)
class Plan:
    """The studies that would find a gain, or else show that an equally good arm is within a `margin`.

    Both are on the metric's own scale. `designs` has a row for each number of repeats.
    """

    metric: Metric
    gain: float
    power: float
    arms: tuple[str, str]
    pilot_cases: int
    pilot_repeats: float
    designs: pd.DataFrame
    margin: float = 0


def _pilot(results: Results, metric: Metric, arms: tuple[str, str]) -> Pilot:
    cases = per_case(results.scores, results.trials, metric).set_index("case")
    first, second = (cases[cases["arm"] == arm] for arm in arms)
    first, second = first.align(second, join="inner", axis=0)
    clusters = first.index
    if len(first):
        grid = Grid(results.scores, metric)
        numbers = joined(*(grid.clusters[:, grid.arms.index(arm)] for arm in arms))
        clusters = clusters.map(dict(zip(grid.cases, numbers, strict=True)))
    if clusters.nunique() < FEWEST_CLUSTERS:
        raise InputError(
            f"{results.folder}: a pilot needs at least {FEWEST_CLUSTERS} {results.unit}s with a score from "
            f"each arm, and this has {clusters.nunique()}."
        )
    variances = pd.concat([first["sd"], second["sd"]], axis=1).pow(2).mean(axis=1)
    means = [each["mean"] if metric.higher_is_better else 1 - each["mean"] for each in (first, second)]
    repeats = 1 / (1 / pd.concat([first["repeats"], second["repeats"]])).mean()
    noise = variances.fillna(variances.mean()).fillna(0).to_numpy()
    if arms[0] == arms[1] and repeats == 1:
        raise InputError(f"{results.folder}: a pilot needs two arms or two repeats, to show how scores vary.")
    return Pilot(list(clusters), means[0].to_numpy(), means[1].to_numpy(), noise, repeats, metric.yes_no)


def _margin(size: float, results: Results, metric: Metric, arms: tuple[str, str]) -> Margin:
    grid = Grid(results.scores, metric)
    width, means = grid.most - grid.least, leaderboard(results.scores, [metric]).set_index("arm")["mean"]
    crowding = (
        (metric.sign * (2 * means[list(arms)] - grid.most - grid.least)).max() / width if metric.scale else 0
    )
    return Margin(size, width, crowding)


def plan(
    results: Results, points: float | None, arms: Sequence[str] = (), power: float = 0.8, comparisons: int = 1
) -> Plan:
    """Size a study from this pilot, whose arms are its two best unless they are named.

    The gain is in `points` out of 100 for a rate, and otherwise on the metric's scale. With none, the study is
    sized for its margin.
    With several `comparisons`, the level is the strictest that Holm's correction can ask for.
    """
    metric = results.metric
    minimum, maximum = metric.scale or (0, inf)
    gain = (points or 0) / (100 if maximum == 1 else 1)
    margin = policy_of(results).margin if points is None else 0
    if points is None and not margin:
        raise InputError(
            "Planning needs the gain that is worth finding, as in --gain 5, or --race, or a margin in the study."
        )
    if not 0 < gain + margin < maximum - minimum or not 0.5 <= power <= 0.99 or comparisons < 1:
        raise InputError(
            "The gain is in points, above 0 and within the scale; the power from 0.5 to 0.99; "
            "the comparisons 1 or more."
        )
    named = [results.arm_named(arm) for arm in arms] or list(leaderboard(results.scores, [metric])["arm"][:2])
    if not 0 < len(named) <= 2:
        raise InputError(f"{results.folder}: planning needs one or two arms with scores.")
    pair = named[0], named[-1]
    pilot = _pilot(results, metric, pair)
    truth = truth_with(pilot, gain)
    size = len(pilot.first) / (truth.clusters.max() + 1)
    answered = results.trials[results.trials["termination"] != "provider_error"]
    spent = answered.groupby("arm")[MEASURES].mean().loc[list(pair)]
    if metric.is_spending and gain >= (most := spent[metric.name].max()):
        raise InputError(f"The gain is a saving in {metric.about}, so it must be under today's {most:.3g}.")
    both = spent.sum(skipna=False)
    rows, within = [], _margin(margin, results, metric, pair) if margin else None
    # One repeat cannot tell a model's noise from the differences between cases.
    for repeats in REPEATS if pilot.repeats > 1 else REPEATS[:1]:
        if found := clusters_for(truth, repeats, power, ALPHA / comparisons, within):
            cases = ceil(found[0] * size)
            rows.append((repeats, cases, found[0], found[1], 2 * cases * repeats, *(both * cases * repeats)))
    designs = pd.DataFrame(rows, columns=["repeats", "cases", "clusters", "power", "trials", *MEASURES])
    return Plan(metric, gain, power, pair, len(pilot.first), pilot.repeats, designs, margin)
