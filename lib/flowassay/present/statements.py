"""A plan and a regression check in words, for a terminal and for a notebook."""

from dataclasses import dataclass, field

import pandas as pd

from flowassay.analysis.planning import MEASURES, Plan
from flowassay.analysis.regression import Changes
from flowassay.present.display import paragraph, table_markup, wrapped
from flowassay.present.words import (
    amount,
    count,
    is_cost,
    label,
    listing,
    number,
    p_value,
    percent,
    points,
    printable,
    signed,
)
from flowassay.records import Metric
from flowassay.stats import ALPHA
from flowassay.stats.power import MOST_CLUSTERS

FEW_CASES = 30


@dataclass(frozen=True, repr=False)
class Statement:
    """Sentences, with `table` holding their figures, and `shown` the same as a reader wants them."""

    sentences: list[str]
    table: pd.DataFrame
    shown: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __repr__(self) -> str:
        table = [] if self.shown.empty else ["", self.shown.to_string(index=False), ""]
        return printable("\n".join([self.sentences[0], *table, *self.sentences[1:]]).rstrip())

    def _repr_html_(self) -> str:
        table = "" if self.shown.empty else table_markup(self.shown)
        return wrapped(
            paragraph(self.sentences[0], "lead") + table + "".join(map(paragraph, self.sentences[1:]))
        )


def _named(metric: Metric) -> str:
    """Name a metric as the commands take it, except that a cost needs its unit."""
    return label(metric) if is_cost(metric) else metric.name


def plan_statement(plan: Plan) -> Statement:
    """Put a plan into words, with its table of sizes."""
    designs, (first, second) = plan.designs, plan.arms
    name = _named(plan.metric)
    goal = f"find a gain of {points(plan.gain, plan.metric)} in “{name}”"
    if plan.margin:
        margin = points(plan.margin, plan.metric)
        goal = f"show that an equally good arm is within the study's margin of {margin} on “{name}”"
    goal += f" {plan.power:.0%} of the time"
    if designs.empty:
        return Statement([f"Even {MOST_CLUSTERS:,} cases would not {goal}."], designs)
    cheapest = designs.loc[designs["trials"].idxmin()]
    price = f", for about ${number(cheapest['cost'])}" if pd.notna(cheapest["cost"]) else ""
    sentences = [
        f"To {goal}, the fewest trials are {count(cheapest['cases'], 'case')} with "
        f"{count(cheapest['repeats'], 'repeat')} from each of two arms{price}.",
        f"Simulated from {listing(dict.fromkeys(plan.arms))} on {count(plan.pilot_cases, 'case')}. Totals are for "
        "both arms, and seconds are those of the calls added up.",
    ]
    caveats = {
        "The pilot has one arm, so the other is taken to differ from it by the gain alone. Two real arms "
        "usually need more cases.": first == second,
        "The pilot has one repeat, which cannot show what more repeats would add.": plan.pilot_repeats == 1,
        "The pilot is small, so treat these sizes as rough.": plan.pilot_cases < FEW_CASES,
        "The pilot recorded no cost. Give its arms a price to see one.": designs["cost"].isna().all(),
    }
    shown = designs.dropna(axis=1, how="all").map(number).assign(power=designs["power"].map(percent))
    if designs["clusters"].equals(designs["cases"]):
        del shown["clusters"]
    shown = shown.assign(**{name: "$" + shown[name] for name in MEASURES[2:] if name in shown})
    return Statement(sentences + [text for text, applies in caveats.items() if applies], designs, shown)


def changes_statement(changes: Changes) -> Statement:
    """Put a check for regressions into words, with its table of changes."""
    table = changes.table
    rows = [(row, changes.metrics[row.metric]) for row in table.itertuples()]
    worse = [
        f"{row.arm} is {points(row.difference, metric)} worse on “{_named(metric)}”"
        for row, metric in rows
        if row.verdict == "worse"
    ]
    sentences = [f"Regression: {listing(worse)}." if worse else "No real regression."]
    falling = [
        f"{row.arm} on “{metric.name}”"
        for row, metric in rows
        if row.verdict == "no real change"
        and row.difference * metric.sign < -1e-12
        and row.min_p * row.family >= ALPHA
    ]
    if falling:
        sentences.append(f"Worse, but on too few cases for any test to tell: {listing(falling)}. Add cases.")
    judged = table[table["metric"].isin(changes.judged_metrics)]
    if corrected := list(judged["metric"][judged["corrected"]].unique()):
        sentences.append(f"Corrected with people's labels in both runs: {listing(corrected)}.")
    if raw := [f"{row.arm} on “{row.metric}”" for row in judged.itertuples() if not row.corrected]:
        sentences.append(
            f"By an unchecked judge, as it takes enough labels in both runs to correct it: {listing(raw)}."
        )
    if changes.edited_cases:
        sentences.append(f"Left out: {count(changes.edited_cases, 'case')} whose input or label changed.")
    if changes.absent_cases:
        sentences.append(f"Left out: {count(changes.absent_cases, 'case')} that the new run lacks.")
    if changes.unchecked_metrics:
        sentences.append(
            f"Not checked, as only the old run was scored with it: {listing(changes.unchecked_metrics)}."
        )
    if changes.regraded_cases:
        cases = count(changes.regraded_cases, "case")
        sentences.append(f"The expected values of {cases} changed, so both runs are graded by the new ones.")
    shown = [
        {
            "arm": row.arm,
            "metric": _named(metric),
            "old": amount(row.old, metric),
            "new": amount(row.new, metric),
            "change": signed(row.difference, metric),
            "95% interval": f"{signed(row.low, metric)} to {signed(row.high, metric)}",
            "p": p_value(row.p_holm),
            "cases": number(row.cases),
            "verdict": row.verdict,
        }
        for row, metric in rows
    ]
    return Statement(sentences, table, pd.DataFrame(shown))
