"""What stands beside the decision on a report's first screen: its picture, its terms, and why answers fail."""

from html import escape

import matplotlib.pyplot as plt
import pandas as pd

from flowassay.analysis.ranking import measured
from flowassay.present import frontier
from flowassay.present.display import paragraph, show_markup
from flowassay.present.links import trials_link
from flowassay.present.words import amount, count, label, listing
from flowassay.records import Metric
from flowassay.runs.details import Details
from flowassay.runs.results import KEY

__all__ = ["main_failure", "picture", "terms", "verdict"]

LONGEST_MESSAGE = 220
# Fewer failures, or fewer cases of one kind, say too little by themselves.
ENOUGH = 5


def verdict(reason: str, warnings: int) -> None:
    """Show a decision's `reason` with its first words standing out, and say how many `warnings` go with it."""
    head, colon, rest = reason.partition(": ")
    text = f"<b>{escape(head + colon)}</b>{escape(rest)}" if rest else escape(reason)
    these = "the warning" if warnings == 1 else f"the {warnings} warnings"
    pointer = f' <a class="caution" data-href="#warnings">Read {these} first.</a>' if warnings else ""
    show_markup(f'<p class="lead">{text}{pointer}</p>')


def picture(standings: pd.DataFrame, run: Details) -> None:
    """Show the arms of a decision's `standings` by quality and cost."""
    if standings.empty:
        return
    width, height = frontier.SIZE
    if not frontier.has_prices(standings):
        height = min(height, 1 + 0.4 * len(standings))
    _, ax = plt.subplots(figsize=(width, height))
    frontier.quality_against_cost(standings, run.quality, run.arms, ax)
    ax.figure.set_gid("figure:quality against cost")  # As `plots.finish` names a figure for its file.
    plt.show()


def terms(standings: pd.DataFrame, run: Details) -> list[str]:
    """Explain the words of the decision, and how to read its picture."""
    metric = run.quality
    said = ["An arm is a model or set-up under test, and a trial is its answer to one case."]
    if metric.about:
        said.append(f"“{label(metric)}”: {metric.about}.")
    if standings.empty:
        return said
    first = standings.iloc[0]
    level = f"{100 * (1 - first['alpha']):g}%"
    said.append(f"Each dot is an arm. Its line, the {level} interval, is where its true score probably lies.")
    if standings[["bar", "price_bar", "misses"]].notna().any(axis=None):
        ours = " This study sets none, so an arm must succeed more often than it fails."
        said.append("The bar is what counts as good enough to ship." + ("" if run.study.require else ours))
    if missed := list(standings["misses"].dropna().unique()):
        said.append(f"A hollow dot misses the bar of {listing(missed, 'or')}.")
    if not frontier.has_prices(standings):
        said.append("The picture has no cost, as that was not recorded for every arm.")
    elif first["measure"] == "characters":
        said.append("Tokens were not recorded, so the length of the text stands for cost.")
    if len(standings) > frontier.MOST_NAMED:
        said.append(f"It names {frontier.MOST_NAMED} of the {len(standings):,} arms, best first.")
    return said


def main_failure(run: Details, arm: str | None, slices: pd.DataFrame) -> None:
    """Show the commonest reason for failure in this arm, or in all if it seldom fails, with a link to an example.

    Where no reason is known, it says where the arm is weakest in the `slices` of `analysis.by_tag`.
    """
    faults = run.first_faults if run.kind else pd.DataFrame(columns=KEY)
    if len(faults):
        markup = _commonest_fault(run, faults, arm if (faults["arm"] == arm).sum() >= ENOUGH else None)
    else:
        markup = _worst_score(run, run.quality, arm, slices)
    show_markup(markup)


def _commonest_fault(run: Details, faults: pd.DataFrame, arm: str | None) -> str:
    only = {"arm": arm} if arm else {}
    faults = faults[faults["arm"] == arm] if arm else faults
    sizes = faults["class"].value_counts().reindex(list(run.faults)).dropna()
    name = sizes.idxmax()
    # The example is of the commonest finding, in the answer that has the fewest other faults.
    crowded = run.findings.groupby(KEY).size().rename("crowded")
    own = faults[faults["class"] == name].join(crowded, on=KEY)
    own = own.assign(rarity=-own.groupby("code")["code"].transform("size"))
    example = own.sort_values(["rarity", "crowded", *KEY]).iloc[0]
    whose = f" of {arm}" if arm else ""
    counted = trials_link(f"{len(own):,}", first=name, **only)
    failed = f"{counted} of the {len(faults):,} failed answers{escape(whose)}"
    failed += ", level with another reason" if (sizes == sizes.max()).sum() > 1 else ""
    if len(own) == len(faults):
        answered = run.coverage.set_index("arm")["answered"]
        answers = count(answered[arm] if arm else answered.sum(), "answer")
        failed = f"{counted} of the {answers}{escape(whose)}. No other has an error"
    claim = f"({escape(run.faults[name])}), in {failed}."
    title = f"Main reason for failure: {name[0].lower()}{name[1:]}"
    return _reason(title, claim, example, example["message"])


def _worst_score(run: Details, metric: Metric, arm: str | None, slices: pd.DataFrame) -> str:
    scores = measured(run.scores, metric)
    if scores.empty:
        return ""
    poor = scores[scores["value"] != metric.best]
    if poor.empty:
        return paragraph("Of the answers that have a score, none failed.")
    poor = poor[poor["arm"] == arm] if arm in set(poor["arm"]) else poor
    example = poor.loc[(metric.sign * poor["value"]).idxmin()]
    why = "No check found a fault" if run.kind else "The results give scores, and not their causes"
    score = "It fails." if metric.yes_no else f"It scores {amount(example['value'], metric)}."
    reason = example.get("reason")
    message = f"{score} {reason}" if isinstance(reason, str) else score
    where = _weakest_slice(slices, example["arm"], metric)
    return _reason("The reason for low scores is not known.", escape(f"{why}. {where}"), example, message)


def _weakest_slice(slices: pd.DataFrame, arm: str, metric: Metric) -> str:
    if slices.empty:
        return ""
    own = slices[(slices["arm"] == arm) & (slices["metric"] == metric.name) & (slices["cases"] >= ENOUGH)]
    if own["mean"].nunique() < 2:
        return ""
    worst = own.loc[(metric.sign * own["mean"]).idxmin()]
    score = f"{amount(worst['mean'], metric)} on {count(worst['cases'], 'case')}"
    return f"{arm} did worst where {worst['tag']} is “{worst['level']}”, with {score}."


def _reason(title: str, claim: str, example: pd.Series, message: str) -> str:
    """Mark up a reason for failure. The `claim` is markup already."""
    link = trials_link("See an example", **{name: example[name] for name in KEY})
    message = message if len(message) <= LONGEST_MESSAGE else f"{message[: LONGEST_MESSAGE - 1]}…"
    said = escape(f"({example['arm']} on case {example['case']}): {message}")
    return f'<p><b>{escape(title)}</b> {claim}</p><p class="example">{link} {said}</p>'
