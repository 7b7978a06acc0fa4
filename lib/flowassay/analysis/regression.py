"""After a change: whether a new run is really worse than an old one."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from flowassay.analysis.ranking import EFFECT, case_means, paired_effect
from flowassay.errors import InputError, quote, suggest
from flowassay.kind import Metric
from flowassay.results import Results
from flowassay.stats import ALPHA
from flowassay.stats.paired import holm

# A run that lost more of its answers than this could hide a regression in the gap.
MOST_UNANSWERED = 0.1


@dataclass(frozen=True)
class Changes:
    """`table` has a row for each arm and metric, as new minus old."""

    table: pd.DataFrame
    metrics: dict[str, Metric]
    edited_cases: int
    unmatched_arms: list[str]

    @property
    def regressed(self) -> bool:
        return bool((self.table["verdict"] == "worse").any())


def _pairs(old: Results, new: Results, arms: Sequence[str]) -> list[tuple[str, str]]:
    pairs = [(name, name) if name in old.arms else name.partition("=")[::2] for name in arms]
    if pairs:
        return [(old.arm_named(before), new.arm_named(after or before)) for before, after in pairs]
    if len(old.arms) == len(new.arms) == 1:
        return [(old.arms[0], new.arms[0])]
    if shared := [(arm, arm) for arm in old.arms if arm in new.arms]:
        return shared
    raise InputError(
        f"{old.run.folder} and {new.run.folder} have no arm in common. Pair them with --arm OLD=NEW."
    )


def _metrics(old: Results, new: Results, names: Sequence[str]) -> list[Metric]:
    shared = [name for name in old.metrics if name in new.metrics]
    for name in names or [old.metric.name]:
        if name not in shared:
            both = f"{old.run.folder} and {new.run.folder}"
            raise InputError(f"{both} do not both have scores for {quote(name)}. {suggest(name, shared)}")
    chosen = names or [metric.name for metric in old.group("main") if metric.name in shared]
    # The bounds of an imported metric are read from its values, so the wider reading holds.
    return [old.metrics[name] if new.metrics[name].top else new.metrics[name] for name in chosen]


def changes(old: Results, new: Results, metrics: Sequence[str] = (), arms: Sequence[str] = ()) -> Changes:
    """Paired on the cases that have the same id and input, with Holm's correction over every row."""
    shared = old.cases.keys() & new.cases.keys()
    same = {
        name
        for name in shared
        if old.cases[name].input == new.cases[name].input
        or not (old.cases[name].input and new.cases[name].input)
    }
    if not same:
        raise InputError(f"{old.run.folder} and {new.run.folder} have no case in common.")
    before = old.scores[old.scores["case"].isin(same)]
    after = new.scores[new.scores["case"].isin(same)].assign(
        cluster=lambda rows: rows["case"].map(old.clusters)
    )
    pairs, chosen = _pairs(old, new, arms), _metrics(old, new, metrics)
    for old_arm, new_arm in pairs:
        _refuse_gaps(old, new, old_arm, new_arm, same)
    rows = []
    for metric in chosen:
        means = pd.concat({"old": case_means(before, metric), "new": case_means(after, metric)}, axis=1)
        for old_arm, new_arm in pairs:
            if ("old", old_arm) in means and ("new", new_arm) in means:
                both = means[[("old", old_arm), ("new", new_arm)]]
                effect = paired_effect(both.iloc[:, 0], both.iloc[:, 1], metric)
                arm = new_arm if new_arm == old_arm else f"{old_arm} → {new_arm}"
                levels = dict(zip(("old", "new"), both.dropna().mean(), strict=True))
                rows.append({"arm": arm, "metric": metric.name, **levels, **effect})
    table = pd.DataFrame(rows, columns=["arm", "metric", "old", "new", *EFFECT]).query("cases > 0")
    if table.empty:
        raise InputError(f"{old.run.folder} and {new.run.folder} have no scored case in common.")
    by_name = {metric.name: metric for metric in chosen}
    better = (table["difference"] > 0) == table["metric"].map(lambda name: by_name[name].higher_is_better)
    table = table.assign(p_holm=holm(table["p"]))
    verdicts = better.map({True: "better", False: "worse"}).where(table["p_holm"] < ALPHA, "no real change")
    left_out = [] if arms else [arm for arm in old.arms if arm not in dict(pairs)]
    return Changes(table.assign(verdict=verdicts), by_name, len(shared - same), left_out)


def _refuse_gaps(old: Results, new: Results, old_arm: str, new_arm: str, cases: set[str]) -> None:
    had, has = (
        {trial.case for trial in results.run.trials if trial.arm == arm and not trial.failed} & cases
        for results, arm in ((old, old_arm), (new, new_arm))
    )
    if len(had - has) > MOST_UNANSWERED * len(had):
        raise InputError(
            f"{new.run.folder}: {quote(new_arm)} has no answer to {len(had - has):,} of the {len(had):,} cases that "
            "the old run answered, so a regression could hide there. Sample what is missing first."
        )
