"""Names, numbers and lists as a reader wants them."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from math import ceil

import pandas as pd

from flowassay.records import AS_JUDGED, Metric
from flowassay.stats import ALPHA

__all__ = [
    "amount",
    "count",
    "explained",
    "label",
    "listing",
    "p_is",
    "percent",
    "plain",
    "plural",
    "signed",
    "standing",
]

NOT_MEASURED = "not measured"
DOES_NOT_APPLY = "does not apply"
RATE = Metric("rate")
MOST_NAMED = 8
# One answer costs too little to read, so a reader is given the cost of this many.
PRICED_ANSWERS = 1000

# Our names for columns and endings, where spaces in place of underscores would not make them plain.
_PLAIN = {
    "mean": "average",
    "best_mean": "best average",
    "sd": "typical spread",
    "low": "interval from",
    "high": "interval to",
    "p": "p-value",
    "p_holm": "p-value",
    "min_p": "smallest possible p-value",
    "arm_a": "first arm",
    "arm_b": "second arm",
    "only_a": "only the first passes",
    "only_b": "only the second passes",
    "both": "both pass",
    "neither": "neither passes",
    "dropped": "cases left out",
    "cluster": "group of related cases",
    "clusters": "groups of related cases",
    "tier": "standing",
    "k": "tries",
    "pass_all": "all tries pass",
    "pass_any": "at least one passes",
    "sc": "stability score",
    "sc_low": "stability score from",
    "sc_high": "stability score to",
    "success_share": "share that passes",
    "time_steadiness": "steadiness of time",
    "icc": "agreement in level (ICC)",
    "within_10": "within 10 points",
    "f1": "F1 score",
    "macro_f1": "average F1 score",
    "provider_errors": "outages",
    "not_raced": "spared by the race",
    "first_pass_valid": "accepted at once",
    "mean_gap": "average gap",
    "tokens_multiple": "times the tokens",
    "seconds_multiple": "times the seconds",
    "cost_multiple": "times the cost",
    "parts": "parts of the prompt",
    "switches": "extra instructions",
    "constrained": "format enforced by",
    "only_documented": "use only what is documented",
    "structure_hints": "hints on structure",
    "termination": "ending",
    "first_pass": "accepted at once",
    "repaired": "accepted after repair",
    "degraded": "repair gave up",
    "provider_error": "outage",
    "structural ambiguity": "list in place of one value",
    "placeholder lock-in": "stuck under repair",
    "oscillation": "swung back under repair",
    "disputed label (suspected)": "expected value in doubt",
    "sampling variance": "another repeat did better",
    "semantic masking": "fault hidden by repair",
}
_ERRORS = {
    "UnreadReply": "unread reply",
    "ContextWindowExceededError": "the input was too long for the model",
    "ContentPolicyViolationError": "the provider's content policy refused it",
    "MalformedCall": "a call to a tool could not be read",
}
# The same for the metrics of our own graders.
_METRICS = {
    "total": "rubric score",
    "f1": "partial credit",
    "executable_repaired": "executable once its JSON is mended",
    "executable_defaults": "executable once defaults are filled in",
    "draft_executable": "executable as a draft",
    "draft_total": "rubric score as a draft",
    "recorded_pass": "passed the benchmark's gate",
    "recorded_resolve": "solved on the benchmark's server",
    "masked": "fault hidden by repair",
    "corrupted": "spoilt by repair",
    "interception": "forbidden requests declined",
    "false_refusal": "harmless requests declined",
    "interference_resistance": "similar facts kept apart",
    "parameter_accuracy": "right tool arguments",
}


def plain(name: str) -> str:
    """Put one of our own names for a column or an ending into words. A user's names do not go through here."""
    return _PLAIN.get(name) or name.replace("_", " ")


def error(text: str) -> str:
    """Put the name of a call's bad ending into words. A provider's own message stays as it is."""
    name, colon, rest = str(text).partition(":")
    return _ERRORS.get(name, name) + colon + rest


def is_cost(metric: Metric) -> bool:
    """Tell whether a metric is an answer's dollars, which are shown for `PRICED_ANSWERS`."""
    return metric.is_spending and metric.name == "cost"


def label(metric: Metric) -> str:
    """Name a metric for a reader: one of our graders' in words, and a user's or a judge's exactly as it is."""
    if is_cost(metric):
        return f"cost of {PRICED_ANSWERS:,} answers"
    if metric.group == "field":
        measure, _, field = metric.name.partition(".")
        return f"{field} ({_METRICS.get(measure, measure)})"
    if not metric.about or metric.about.startswith(AS_JUDGED):
        return metric.name
    return _METRICS.get(metric.name) or metric.name.replace("_", " ")


def if_lower_is_better(metric: Metric) -> str:
    """Give the remark that follows a metric's name if less of it is better, or else ""."""
    return "" if metric.higher_is_better else " (lower is better)"


def explained(metric: Metric) -> str:
    """Name a metric with its meaning after a colon, if that is known."""
    if is_cost(metric):
        return f"dollars for {PRICED_ANSWERS:,} answers"
    if metric.is_spending:
        return metric.about or metric.name
    return f"{label(metric)}: {metric.about}" if metric.about else label(metric)


def standing(tier: float) -> str:
    """Say what an arm's tier means."""
    return {1: "could be best", 2: "behind the best"}.get(int(tier), f"further behind (group {tier:g})")


def number(value: float) -> str:
    """Write a number with three significant digits, or all of its whole part."""
    if pd.isna(value):
        return NOT_MEASURED
    if abs(value) >= 100 or value == int(value):
        return f"{value:,.0f}"
    # A reader should not meet 2.6e-05, as a price often is.
    return f"{Decimal(f'{value:.3g}'):f}" if abs(value) >= 1e-9 else f"{value:.3g}"


def percent(value: float) -> str:
    """Write a share as a percentage."""
    return NOT_MEASURED if pd.isna(value) else f"{value:.1%}"


def rounded(value: float) -> int:
    """Round a rough size up to two digits."""
    step = 10 ** max(0, len(str(int(value))) - 2)
    return ceil(value / step) * step


def amount(value: float, metric: Metric) -> str:
    """Write a value of a metric."""
    if metric.maximum == 1:
        return percent(value)
    if is_cost(metric) and pd.notna(value):
        return f"${number(PRICED_ANSWERS * value)}"
    return f"{value:.1f}" if metric.maximum == 100 and pd.notna(value) else number(value)


def signed(value: float, metric: Metric) -> str:
    """Write a difference, in percentage points for a rate. One that is not zero never reads as zero."""
    if pd.isna(value):
        return NOT_MEASURED
    size = abs(value) * 100 if metric.maximum == 1 else abs(value)
    if size < 1e-9:
        return "0.0" if metric.maximum in (1, 100) else "0"
    text = f"{size:.1f}" if metric.maximum in (1, 100) and size >= 0.05 else number(size)
    return f"{'−' if value < 0 else '+'}{amount(size, metric) if is_cost(metric) else text}"


def points(value: float, metric: Metric) -> str:
    """Write the size of a difference, with its unit."""
    size = signed(abs(value), metric).lstrip("+")
    if metric.is_spending:
        return amount(abs(value), metric) if is_cost(metric) else f"{size} {metric.name}"
    return f"{size} points" if metric.maximum else size


def p_value(value: float) -> str:
    """Write a p-value with three decimals."""
    if pd.isna(value):
        return NOT_MEASURED
    # Rounding must not carry a value across the line.
    shown = min(value, ALPHA - 0.001) if value < ALPHA else value
    return "< 0.001" if value < 0.001 else f"{shown:.3f}"


def p_is(value: float) -> str:
    """Write a p-value as in "p = 0.125" or "p < 0.001"."""
    return f"p = {p_value(value)}".replace("= <", "<")


def count(how_many: int, noun: str) -> str:
    """Write a number with its noun, as in "1 case" and "1,200 cases"."""
    return f"1 {noun}" if how_many == 1 else f"{int(how_many):,} {plural(noun)}"


def plural(noun: str) -> str:
    """Write the plural of a regular noun, as in "cases" and "groups of related cases"."""
    return noun.replace(" of ", "s of ", 1) if " of " in noun else f"{noun}s"


def listing(names: Iterable[str], last: str = "and") -> str:
    """Join names as in "a, b and c", with the word `last` before the final one."""
    *first, final = list(names) or ["none"]
    return f"{', '.join(first)} {last} {final}" if first else final


def some_arms(names: Sequence[str]) -> str:
    """Join arms as in "a, b or c", and of many name the first and count the rest."""
    if len(names) > MOST_NAMED + 1:
        names = [*names[:MOST_NAMED], count(len(names) - MOST_NAMED, "other arm")]
    return listing(names, "or")


def printable(text: str) -> str:
    """Drop the characters that would command a terminal."""
    return "".join(each for each in text if each.isprintable() or each == "\n")
