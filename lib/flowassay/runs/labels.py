"""People's labels for the scores that a judge gave: from rating sheets, and from an import's `--truth`."""

import re
from collections.abc import Collection

import pandas as pd

from flowassay.records import JUDGE, Study
from flowassay.runs.trialtables import KEY
from flowassay.stats.labels import FEWEST_LABELS
from flowassay.storage.store import Rating, StoredRun

COLUMNS = [*KEY, "metric", "value", "rater"]
_LABEL = "label: "
_NAMED_FOR_A_JUDGE = re.compile(r"(?i)(?<![a-z])(judged?|llm.rubric|model.graded)(?![a-z])")


def settler(study: Study, metric: str) -> str:
    """Name the judge that settles a metric, or give "" if none does."""
    return next((name for name, judge in study.judges.items() if judge.settles == metric), "")


def question(study: Study, metric: str) -> str:
    """Word what people are asked for a metric. A label outlasts any change to a judge but one of its scale."""
    if name := settler(study, metric):
        # Only the answers that this judge settles are drawn, and they are no random sample of the others.
        return f"{metric} (by {name})"
    scale = study.judges[metric].scale if metric in study.judges else None
    return f"{metric} ({scale[0]:g} to {scale[1]:g})" if scale else metric


def stored_name(study: Study, metric: str) -> str:
    """Give the name under which a metric's labels are kept among the run's ratings."""
    return _LABEL + question(study, metric)


def is_label(rating: Rating) -> bool:
    return rating.score.metric.startswith(_LABEL)


def truth_metrics(study: Study, names: Collection[str]) -> dict[str, str]:
    """Map each imported column of labels to its metric, by the `names` that they have in the table of scores."""

    def named(name: str) -> str:
        return f"imported_{name}" if study.kind and f"imported_{name}" in names else name

    return {named(column): named(metric) for metric, column in study.truths.items()}


def labels_table(run: StoredRun, scores: pd.DataFrame) -> pd.DataFrame:
    """Give each person's latest label for each current answer and metric. An imported column counts as a person."""
    study, names = run.study, scores["metric"].unique()
    metrics = {stored_name(study, name): name for name in names}
    fingerprints = {trial.key: trial.fingerprint for trial in (run.trials if run.ratings else ())}
    given = [
        (*each.key, metrics[each.score.metric], each.score.value, each.score.source)
        for each in run.ratings
        if each.score.metric in metrics and fingerprints.get(each.key) == each.fingerprint
    ]
    truths = truth_metrics(study, names)
    imported = scores[scores["metric"].isin(truths) & (scores["source"] == "imported")].dropna(subset="value")
    imported = imported.assign(rater=imported["metric"], metric=imported["metric"].map(truths))[COLUMNS]
    table = pd.DataFrame([*imported.itertuples(index=False, name=None), *given], columns=COLUMNS)
    types = dict.fromkeys(COLUMNS, "str") | {"repeat": int, "value": float}
    return table.astype(types).drop_duplicates([*KEY, "metric", "rater"], keep="last", ignore_index=True)


def judged_rows(study: Study, scores: pd.DataFrame, metric: str) -> pd.Series:
    """Mark the metric's scores that people could correct. Where a judge only settles some, those are the ones."""
    rows = (scores["metric"] == metric) & scores["value"].notna() & (scores["source"] != "refused input")
    return rows & (scores["source"] == JUDGE) if settler(study, metric) else rows


def judged_metrics(study: Study, scores: pd.DataFrame) -> list[str]:
    """List the metrics that rest on a judge: the study's, one with labels, or one that is named for it."""
    names = scores["metric"].unique()
    known = {*scores["metric"][scores["source"] == JUDGE], *truth_metrics(study, names).values()}
    known |= {*scores["metric"][scores["lean"].notna()]} if "lean" in scores else set()
    return [name for name in names if name in known or _NAMED_FOR_A_JUDGE.search(name)]


def with_labels(study: Study, scores: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """Take the imported labels out of the metrics. If there are any labels, add the columns `people` and `lean`.

    `people` is the mean of an answer's labels. `lean` is how far the judge is above people in that arm, or in all
    arms if it has few labels, and is empty in the rows that need no correction.
    """
    if truths := truth_metrics(study, scores["metric"].unique()):
        scores = scores[~scores["metric"].isin(truths)].reset_index(drop=True)
    if labels.empty:
        return scores
    settling = [
        labels[labels["metric"] == name].assign(metric=judge.settles)
        for name, judge in study.judges.items()
        if judge.settles
    ]
    labels = pd.concat([*settling, labels]).drop_duplicates([*KEY, "metric", "rater"], keep="last")
    scores = scores.join(labels.groupby([*KEY, "metric"])["value"].mean().rename("people"), [*KEY, "metric"])
    # Where the judge failed, a label is the score.
    alone = scores["value"].isna() & scores["people"].notna()
    scores["lean"] = float("nan")
    for metric in labels["metric"].unique():
        rows = scores[judged_rows(study, scores, metric)]
        gaps = rows["value"] - rows["people"]
        if gaps.count():
            by_arm = gaps.groupby(rows["arm"])
            overall = gaps.mean() if gaps.count() >= FEWEST_LABELS else 0
            lean = by_arm.transform("mean").where(by_arm.transform("count") >= FEWEST_LABELS, overall)
            scores.loc[rows.index, "lean"] = lean
    return scores.assign(
        value=scores["value"].mask(alone, scores["people"]),
        source=scores["source"].mask(alone, "people"),
        people=scores["people"].where(scores["lean"].notna()),
    )
