"""What the layers of defence add and cost: each defended arm against a plain one."""

from collections.abc import Iterator

import pandas as pd

from flowassay.analysis.pairs import Pair
from flowassay.analysis.ranking import case_means, verdicts
from flowassay.records import Arm, Defence, Metric
from flowassay.runs.results import KEY, Results

OUTCOMES = ["compliant", "correct", "usable"]


def form_and_content(results: Results) -> tuple[Metric, Metric] | None:
    """The metrics of compliance and of correctness, if the run has both."""
    for form, content in (("compliant", "correct"), ("valid", "tests_passed")):
        if form in results.metrics and content in results.metrics:
            return results.metrics[form], results.metrics[content]
    return None


def trade_offs(results: Results) -> pd.DataFrame:
    """The pairs in which arm b complies more often than arm a and is correct less often, worst first."""
    metrics = form_and_content(results) or ()
    effects = verdicts(results, metrics).dropna(subset="difference")
    rows = []
    for (a, b), pair in effects.groupby(["arm_a", "arm_b"], sort=False):
        if len(pair) == 2 and (form := pair["difference"].iloc[0]) * pair["difference"].iloc[1] < -1e-12:
            arms = (a, b) if form > 0 else (b, a)
            rows.append(
                (*arms, abs(form), -abs(pair["difference"].iloc[1]), *pair["p_holm"], pair["real"].iloc[1])
            )
    columns = ["arm_a", "arm_b", "compliance", "correctness", "p_compliance", "p_correctness", "real"]
    return pd.DataFrame(rows, columns=columns).sort_values("correctness", kind="stable")


def _is_defended(arm: Arm) -> bool:
    return bool(arm.defence and (arm.defence.repairs or arm.defence.response_format))


def baselines(results: Results) -> list[Pair]:
    """Each defended arm after the plain arm of its model that is most like it.

    Imported arms do not say what they are made of, so the planned pairs or else the first arm serve.
    """
    arms = results.study.arms
    if results.study.sources:
        return list(results.study.compare) or [(arms[0].name, arm.name) for arm in arms[1:]]
    pairs = []
    for arm in filter(_is_defended, arms):
        model = arm.model and arm.model.name
        plain = [each for each in arms if not _is_defended(each) and each.model and each.model.name == model]
        if plain:
            nearest = max(plain, key=lambda each: (each.model == arm.model) + (each.prompt == arm.prompt))
            pairs.append((nearest.name, arm.name))
    return pairs


def _first_change(plain: Arm | None, arm: Arm) -> str:
    if plain is None:
        return "first answer"
    changes = {
        "constrained decoding": bool(arm.defence and arm.defence.response_format),
        "prompt or schema": arm.prompt != plain.prompt,
        "other settings": (arm.model, arm.reviewer, arm.procedure)
        != (plain.model, plain.reviewer, plain.procedure),
    }
    return ", ".join(name for name, differs in changes.items() if differs) or "same request, by chance"


def _after_repairs(results: Results, arm: str, repairs: int) -> pd.DataFrame:
    """Each case's rates, had the arm stopped after so many repairs."""
    rows = [
        (case, attempt.compliant, attempt.correct, attempt.correct and attempt.compliant)
        for (case, name, _), assessment in results.assessments.items()
        if name == arm
        for attempt in assessment.attempts[: repairs + 1][-1:]
    ]
    rates = pd.DataFrame(rows, columns=["case", *OUTCOMES]).set_index("case").astype(float)
    return rates.groupby("case").mean()


def _stages(results: Results, plain: Arm | None, arm: Arm) -> Iterator[tuple[str, pd.DataFrame]]:
    if plain:
        yield plain.name, _after_repairs(results, plain.name, 0)
    yield _first_change(plain, arm), _after_repairs(results, arm.name, 0)
    most = max(
        (len(each.attempts) for key, each in results.assessments.items() if key[1] == arm.name), default=0
    )
    for repairs in range(1, most):
        yield f"repair {repairs}", _after_repairs(results, arm.name, repairs)


def waterfall(results: Results) -> pd.DataFrame:
    """For each defended arm, the rates before and after each layer, on the cases that every stage has."""
    arms = {arm.name: arm for arm in results.study.arms}
    plain_of = {arm: arms[plain] for plain, arm in baselines(results)}
    rows = []
    for arm in filter(_is_defended, arms.values()):
        stages = list(_stages(results, plain_of.get(arm.name), arm))
        shared = stages[0][1].index.intersection(stages[-1][1].index)
        before = pd.Series(0.0, OUTCOMES)
        for number, (layer, rates) in enumerate(stages):
            after = rates.loc[shared].mean()
            rows += [(arm.name, number, layer, name, before[name], after[name]) for name in OUTCOMES]
            before = after
    table = pd.DataFrame(rows, columns=["arm", "stage", "layer", "metric", "before", "after"])
    return table.assign(gain=table["after"] - table["before"]).dropna(subset="after")


def flips(results: Results) -> pd.DataFrame:
    """The cases that each arm makes better or worse than its baseline does, and the price.

    `net_fixes` are the trials gained less those lost, and `tokens_per_fix` the extra tokens over them.
    """
    pair = form_and_content(results) or ()
    metrics = [
        *pair,
        *(results.metrics[name] for name in ("usable", "executable") if pair and name in results.metrics),
    ]
    answered = results.trials[results.trials["termination"] != "provider_error"]
    spent = answered.groupby(["arm", "case"])[["tokens", "seconds", "cost"]].mean()
    counts = answered[KEY].groupby(["arm", "case"]).size()
    rows = []
    for metric in metrics:
        means = case_means(results.scores, metric)
        for plain, arm in (each for each in baselines(results) if set(each) <= set(means)):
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


def unenforced_constraints(results: Results) -> dict[str, int]:
    """For each arm that asked for constrained decoding, its whole first answers that broke the schema anyway."""
    asked = {arm.name for arm in results.study.arms if (arm.defence or Defence()).response_format}
    counts: dict[str, int] = {}
    for key, assessment in results.assessments.items():
        steps = results.by_key[key].attempts
        if results.kind and key[1] in asked and steps and steps[0].finish_reason != "length":
            layers = {results.kind.rules[code].layer for code in assessment.attempts[0].codes}
            # A record that its chunk's reply left out breaks no schema.
            if results.kind.layers[0] in layers and steps[0].part != "":
                counts[key[1]] = counts.get(key[1], 0) + 1
    return counts
