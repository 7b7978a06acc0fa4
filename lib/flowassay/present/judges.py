"""What a verdict that rests on a judge must be read with."""

import shlex
from collections.abc import Iterable

import pandas as pd

from flowassay.analysis.judges import label_counts
from flowassay.present.words import count, label, listing, plain
from flowassay.records import Metric
from flowassay.runs.labels import judged_metrics
from flowassay.runs.results import Results
from flowassay.stats.labels import FEWEST_LABELS

__all__ = ["caveats", "standing_of_judges"]

MOST_NAMED = 5


def _how_to_label(run: Results, scores: pd.DataFrame, metric: Metric) -> str:
    """Give the words that follow "label a random sample"."""
    if metric.name in run.study.truths:
        return f"in the column “{run.study.truths[metric.name]}”, and import the table into a new run"
    sources = scores["source"][scores["metric"] == metric.name]
    if (sources == "imported").any() and not (run.labels["metric"] == metric.name).any():
        return f"and import it with --truth {metric.name}=COLUMN"
    return f"with `flowassay export-ratings RUN --metric {shlex.quote(metric.name)} --out labels.xlsx`"


def standing_of_judges(run: Results, scores: pd.DataFrame, metrics: Iterable[Metric]) -> list[str]:
    """Say of each of these metrics that rests on a judge whether people's labels correct it."""
    judged = judged_metrics(run.study, scores)
    return [_standing(run, scores, metric) for metric in metrics if metric.name in judged]


def caveats(run: Results, scores: pd.DataFrame) -> dict[str, str]:
    """Give for each metric the words in brackets that follow its name if it rests on a judge, or else nothing."""
    judged = judged_metrics(run.study, scores)
    return {name: _caveat(scores, metric) if name in judged else "" for name, metric in run.metrics.items()}


def _caveat(scores: pd.DataFrame, metric: Metric) -> str:
    counts = label_counts(scores, metric)
    if counts.empty or counts["problem"].any():
        return f" (by a judge that is {'' if counts.empty else 'partly '}unchecked)"
    return " (by a judge, corrected with people's labels)"


def _standing(run: Results, scores: pd.DataFrame, metric: Metric) -> str:
    counts, name = label_counts(scores, metric), f"“{label(metric)}”"
    advice = f"have people label a random sample {_how_to_label(run, scores, metric)}."
    if counts.empty:
        return f"{name} rests on an unchecked judge, which may favour an arm. To check it, {advice}"
    few, chosen = (list(counts["arm"][counts["problem"] == each]) for each in ("few", "not random"))
    faults = []
    if few:
        faults.append(
            f"there are too few labels for {_arms(few)}, as it takes {count(FEWEST_LABELS, plain(run.unit))} an arm"
        )
    if chosen:
        faults.append(f"the labelled answers of {_arms(chosen)} are not like a random sample")
    if faults:
        return (
            f"{name} rests on a judge that is partly unchecked: {', and '.join(faults)}. "
            f"Answers without a label there count as unknown. To correct them, {advice}"
        )
    labelled, judged = counts["labelled"].sum(), counts["judged"].sum()
    if labelled == judged:
        return f"On {name}, people labelled every answer that the judge scored, and their labels stand."
    return (
        f"The judge's scores on {name} are corrected with people's labels for {labelled:,} of "
        f"{count(judged, 'answer')}."
    )


def _arms(arms: list[str]) -> str:
    return listing(arms) if len(arms) <= MOST_NAMED else count(len(arms), "arm")
