"""What the layers of defence add and cost: each defended arm against a plain one."""

from collections.abc import Iterable

import pandas as pd

from flowassay.analysis.ranking import case_means
from flowassay.records import Metric

OUTCOMES = ["compliant", "correct", "usable"]
# The metrics of form and of content, in extraction and in workflows.
FORM_AND_CONTENT = [("compliant", "correct"), ("valid", "tests_passed")]


def trade_offs(tests: pd.DataFrame) -> pd.DataFrame:
    """Find the pairs in which arm b complies more often than arm a and is correct less often, worst first.

    `tests` is a table of `comparisons`. The result has `arm_a`, `arm_b`, the changes in `compliance` and
    `correctness`, their p-values, and whether the fall is `real`.
    """
    columns = ["arm_a", "arm_b", "compliance", "correctness", "p_compliance", "p_correctness", "real"]
    rows = []
    for form, content in FORM_AND_CONTENT:
        sides = (tests[tests["metric"] == name] for name in (form, content))
        for pair in pd.merge(*sides, on=["arm_a", "arm_b"]).itertuples():
            if pair.difference_x * pair.difference_y < -1e-12:
                arms = (pair.arm_a, pair.arm_b) if pair.difference_x > 0 else (pair.arm_b, pair.arm_a)
                sizes = abs(pair.difference_x), -abs(pair.difference_y)
                rows.append((*arms, *sizes, pair.p_holm_x, pair.p_holm_y, pair.real_y))
    return pd.DataFrame(rows, columns=columns).sort_values("correctness", kind="stable")


def waterfall(attempts: pd.DataFrame, baselines: pd.DataFrame) -> pd.DataFrame:
    """Follow each defended arm from its baseline through its repairs, on the cases that every stage has.

    `attempts` is a run's table of that name. The result has a row for each `arm`, `stage` and `metric`, with the
    `layer` that the stage adds, the rate `before` and `after` it, and the `gain`.
    """

    def rates(arm: str, repairs: int) -> pd.DataFrame:
        """Each case's rates, had the arm stopped after so many repairs."""
        made = attempts[(attempts["arm"] == arm) & (attempts["attempt"] <= repairs)]
        return made.drop_duplicates(["case", "repeat"], keep="last").groupby("case")[OUTCOMES].mean()

    rows = []
    for baseline, arm, change in baselines.dropna(subset="change").itertuples(index=False):
        stages = [] if pd.isna(baseline) else [(baseline, rates(baseline, 0))]
        stages.append((change, rates(arm, 0)))
        repairs = sorted(set(attempts["attempt"][attempts["arm"] == arm]) - {0})
        stages += [(f"repair {number}", rates(arm, number)) for number in repairs]
        shared = stages[0][1].index.intersection(stages[-1][1].index)
        before = pd.Series(0.0, OUTCOMES)
        for number, (layer, by_case) in enumerate(stages):
            after = by_case.loc[shared].mean()
            rows += [(arm, number, layer, name, before[name], after[name]) for name in OUTCOMES]
            before = after
    table = pd.DataFrame(rows, columns=["arm", "stage", "layer", "metric", "before", "after"])
    return table.assign(gain=table["after"] - table["before"]).dropna(subset="after")


def flips(
    scores: pd.DataFrame, trials: pd.DataFrame, metrics: Iterable[Metric], baselines: pd.DataFrame
) -> pd.DataFrame:
    """Count the cases that each arm makes better or worse than its baseline does, and price them.

    The result has a row for each `metric`, `baseline` and `arm`. `net_fixes` are the trials gained less those
    lost, and `tokens_per_fix` the extra tokens over them. Each multiple is the arm's total over the baseline's.
    """
    answered = trials[trials["termination"] != "provider_error"].groupby(["arm", "case"])
    spent, counts = answered[["tokens", "seconds", "cost"]].mean(), answered.size()
    rows = []
    for metric in metrics:
        means = case_means(scores, metric)
        for plain, arm in zip(baselines["baseline"], baselines["arm"], strict=True):
            if plain not in means or arm not in means:
                continue
            change = (means[arm] - means[plain]).dropna().round(12)
            weights = counts[arm][change.index]
            before, after = (spent.loc[name].loc[change.index] for name in (plain, arm))
            before, after = (each.mul(weights, axis=0).sum(skipna=False) for each in (before, after))
            fixes = round(float((change * weights).sum()), 9)
            per_fix = (after["tokens"] - before["tokens"]) / fixes if fixes > 0 else None
            multiples = after / before.where(before > 0)
            rows.append(
                (metric.name, plain, arm, (change > 0).sum(), (change < 0).sum(), fixes, *multiples, per_fix)
            )
    figures = ["tokens_multiple", "seconds_multiple", "cost_multiple", "tokens_per_fix"]
    columns = ["metric", "baseline", "arm", "cases_better", "cases_worse", "net_fixes", *figures]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(figures, float))
