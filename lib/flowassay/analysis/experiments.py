"""Experiments as arms: examples, prompt parts and switches, post-processing, and draft and review."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations
from typing import Any

import pandas as pd

from flowassay.analysis.pairs import changes, comparisons
from flowassay.analysis.ranking import case_means, measured, slices, verdicts
from flowassay.records import Metric
from flowassay.runs.results import KEY, Results
from flowassay.stats import ALPHA
from flowassay.stats.corrections import holm
from flowassay.stats.interaction import interaction_p

BLOAT = ("surplus_nodes", "economy")


def _factors(description: dict[str, Any]) -> dict[str, Any]:
    """An arm's settings with each prompt part and switch as a factor of its own."""
    factors = {
        key: value for key, value in description.items() if key not in ("parts", "switches", "example_nodes")
    }
    factors |= {
        f"no {part} part": True
        for part in ("task", "api", "format")
        if part not in description.get("parts", [part])
    }
    return factors | dict.fromkeys(description.get("switches", ()), True)


def _single_changes(results: Results) -> Iterator[tuple[str, str, str]]:
    factors = {arm.name: _factors(arm.description) for arm in results.study.arms if arm.description}
    for a, b in permutations(factors, 2):
        changed = [key for key in factors[a] | factors[b] if factors[a].get(key) != factors[b].get(key)]
        if len(changed) == 1:
            yield a, b, changed[0]


def example_pairs(results: Results) -> list[tuple[str, str]]:
    """Among arms that differ only in their examples, each beside the one with the simplest example."""
    settings = {arm.name: arm.settings for arm in results.study.arms}
    pairs = [(a, b) for a, b, factor in _single_changes(results) if factor == "examples"]

    def size(arm: str) -> tuple[bool, int, int, str]:
        return (
            not settings[arm]["examples"],
            settings[arm]["example_nodes"],
            len(settings[arm]["examples"]),
            arm,
        )

    return [(a, b) for a, b in pairs if all(size(a) < size(other) for first, other in pairs if first == a)]


def can_measure_bloat(results: Results) -> bool:
    graded = "surplus_nodes" in results.metrics and "difficulty" in results.tags
    return (
        graded
        and bool(example_pairs(results))
        and any(slices(results, "difficulty", readable_scores(results)))
    )


def readable_scores(results: Results) -> pd.DataFrame:
    """Scores of the answers that are workflows at all. Otherwise broken JSON would count as poor economy."""
    readable = results.scores.query("metric == 'surplus_nodes' and value == value")[KEY]
    return results.scores.merge(readable, on=KEY)


def bloat_effects(results: Results) -> pd.DataFrame:
    """Each arm's effect on surplus nodes and economy within each difficulty, corrected for all of them."""
    metrics = [replace(results.metrics[name], group="experiment") for name in BLOAT]
    pairs, parts = example_pairs(results), list(slices(results, "difficulty", readable_scores(results)))
    table = pd.concat(
        [
            comparisons(scores, metrics, pairs, pairs, ALPHA / len(parts)).assign(difficulty=level)
            for level, scores in parts
        ],
        ignore_index=True,
    )
    return table.assign(
        p_holm=(table["p_holm"] * len(parts)).clip(upper=1), family=table["family"] * len(parts)
    )


def bloat_interaction(results: Results) -> pd.DataFrame:
    """Whether an arm's effect on the easiest tasks differs from its effect on all the others."""
    scores = readable_scores(results)
    easiest = next(slices(results, "difficulty"))[1]["case"].unique()
    rows = []
    for name in BLOAT:
        means = case_means(scores, results.metrics[name])
        for a, b in example_pairs(results):
            if a in means and b in means:
                effect = (means[b] - means[a]).dropna()
                easy = effect.index.isin(easiest)
                on_easy, on_rest = (
                    part.groupby(results.clusters).mean() for part in (effect[easy], effect[~easy])
                )
                # A cluster on both sides would be counted as two independent ones.
                on_rest = on_rest.drop(on_easy.index, errors="ignore")
                p = interaction_p(on_easy, on_rest)
                rows.append((name, a, b, on_easy.mean(), on_rest.mean(), len(on_easy), len(on_rest), p))
    table = pd.DataFrame(
        rows, columns=["metric", "arm_a", "arm_b", "on_easy", "on_others", "easy", "others", "p"]
    )
    return table.assign(p_holm=table.groupby("metric")["p"].transform(holm))


def prompt_effects(results: Results) -> pd.DataFrame:
    """The effect of each part left out, switch turned on, or change of examples, with all else equal."""
    factors = {arm.name: _factors(arm.description) for arm in results.study.arms}
    changed = {
        (a, b): factor
        for a, b, factor in _single_changes(results)
        if factors[b].get(factor) is True and factor not in factors[a]
    }
    changed |= {
        (a, b): f"examples: {' + '.join(factors[b]['examples']) or 'none'}" for a, b in example_pairs(results)
    }
    table = verdicts(results, results.group("main"), list(changed))
    return table.assign(change=[changed[pair] for pair in zip(table["arm_a"], table["arm_b"], strict=True)])


def layers(results: Results) -> pd.DataFrame:
    """For each arm, how many bad answers each layer of checking is the first to stop."""
    order = list(results.kind.layers) if results.kind else []
    errors = results.findings.query("severity == 'error'")
    first = errors.assign(rank=errors["layer"].map(order.index)).sort_values("rank").drop_duplicates(KEY)
    counts = first.groupby(["arm", "layer"]).size().unstack(fill_value=0)
    return counts.reindex(index=results.arms, columns=order, fill_value=0).rename_axis(
        index="arm", columns="layer"
    )


def recovered(results: Results) -> pd.DataFrame:
    """Executable answers as they came, and how many more each step of post-processing yields."""
    counts = results.scores.pivot_table("value", "arm", "metric", "sum", sort=False)
    raw, repaired, filled = (counts[f"executable{suffix}"] for suffix in ("", "_repaired", "_defaults"))
    answers = measured(results.scores, Metric("executable")).groupby("arm").size()
    table = {
        "answers": answers,
        "executable": raw,
        "by_json_repair": repaired - raw,
        "by_defaults": filled - repaired,
    }
    return pd.DataFrame(table).reindex(counts.index).dropna().astype(int).reset_index()


def review_gains(results: Results) -> pd.DataFrame:
    """Each reviewed answer against its own draft, beside what the review cost."""
    scores, tables = results.scores, []
    for metric in results.metrics.values():
        drafts = measured(scores, Metric(f"draft_{metric.name}")).assign(metric=metric.name)
        if len(drafts):
            tables.append(changes(drafts, scores, [metric], [(arm, arm) for arm in drafts["arm"].unique()]))
    table = pd.concat(tables or [changes(scores, scores, [], [])], ignore_index=True)
    table = table.drop(columns="arm_a").rename(columns={"arm_b": "arm", "old": "draft", "new": "reviewed"})
    steps = {
        arm: [trial.steps for trial in results.run.trials if trial.arm == arm and not trial.failed]
        for arm in table["arm"]
    }
    for name in ("tokens", "seconds", "cost"):
        table[f"{name}_multiple"] = pd.Series(
            [_multiple(steps[arm], name) for arm in table["arm"]], dtype=float
        )
    return table


def _multiple(trials: list[list[Any]], measure: str) -> float | None:
    values = [[getattr(step, measure) for step in steps] for steps in trials]
    known = [each for each in values if None not in each]
    drafts = sum(each[0] for each in known)
    return sum(map(sum, known)) / drafts if drafts else None
