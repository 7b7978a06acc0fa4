"""After a change: whether a new run is really worse than an old one."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import nan

import numpy as np
import pandas as pd
from msgspec.structs import replace

from flowassay.analysis.grid import Cells, at_best, extremes, has_unmeasured, is_unmeasured
from flowassay.analysis.pairs import Pair, changes
from flowassay.analysis.ranking import case_means, measured
from flowassay.errors import InputError, quote
from flowassay.records import JUDGE, OUTAGE, Case, Metric, digest
from flowassay.runs.labels import judged_metrics
from flowassay.runs.results import Results
from flowassay.runs.scoretables import USERS

# If more of the cases than this cannot be compared, a regression could hide among them.
MOST_LEFT_OUT = 0.1
# The tags in which an imported table may hold what its scores were graded against.
_LABEL_TAGS = ("expected", "label", "target", "gold", "reference")


@dataclass(frozen=True)
class Changes:
    """What changed between two runs. `table` has a row for each arm and metric, as new minus old."""

    table: pd.DataFrame
    metrics: dict[str, Metric]
    edited_cases: int
    regraded_cases: int
    absent_cases: int
    unchecked_metrics: list[str]
    judged_metrics: list[str]

    @property
    def regressed(self) -> bool:
        return bool((self.table["verdict"] == "worse").any())


def check_for_regression(
    old: Results, new: Results, metrics: Sequence[str] = (), arms: Sequence[str | Pair] = ()
) -> Changes:
    """Pair two runs on the cases with the same id and input, and grade both by the new run's expected values.

    Whatever cannot be compared, and could hide a regression, is refused with an InputError.
    """
    unchecked = [] if metrics else _added_by_hand(old, new)
    paired = _pairs(old, new, arms)
    _refuse_stopped(old, [a for a, _ in paired])
    _refuse_stopped(new, [b for _, b in paired])
    left_out = {*unchecked, *_only_imported(old, new, paired)}
    chosen = _metrics(
        old, new, metrics or [each.name for each in old.group("main") if each.name not in left_out]
    )
    shared = old.cases.keys() & new.cases.keys()
    can_regrade = bool(old.kind and new.kind)
    same = {name for name in shared if is_same(old.cases[name], new.cases[name], can_regrade)}
    regraded = {name for name in same if can_regrade and old.cases[name].expected != new.cases[name].expected}
    # People arbitrate one run's answers and not the other's, so only automatic scores compare.
    baseline = _regraded(old, new, same) if can_regrade else old
    _refuse_other_grading(baseline, new, chosen)
    originally, after = (run.with_spending(run.automatic_scores, chosen) for run in (old, new))
    before = originally if baseline is old else old.with_spending(baseline.automatic_scores, chosen)
    absent = old.cases.keys() - new.cases.keys()
    # A study's cases are removed on purpose. A table's rows go missing when its harness crashes.
    lost = before[before["case"].isin(absent if new.study.sources else ())]
    before, after = (scores[scores["case"].isin(same)] for scores in (before, after))
    before, after = _as_far_as_checked(before, after, chosen, paired)
    gaps = _Gaps(old, new, originally, before, after)
    # A scorer or a judge is not run again, so it has no value for the old answers under the new labels.
    users = set(after["metric"][after["source"].isin([USERS, JUDGE])].unique())
    for metric in chosen:
        excused = regraded if metric.name in users and 2 * len(regraded) <= len(same) else set()
        for pair in paired:
            gaps.refuse(metric, pair, excused)
    table = _with_verdicts(changes(before, after, chosen, paired), chosen)
    if table.empty:
        raise InputError(f"{old.folder} and {new.folder} have no scored case in common.")
    _refuse_other_judges(old, new, table)
    judged = [name for run in (old, new) for name in judged_metrics(run.study, run.automatic_scores)]
    counts = len(shared - same), len(regraded), len(absent)
    found = Changes(table, {each.name: each for each in chosen}, *counts, unchecked, judged)
    if not found.regressed:
        _refuse_if_gaps_matter(new, pd.concat([before, lost]), after, chosen, paired)
    return found


def _refuse_other_grading(old: Results, new: Results, metrics: list[Metric]) -> None:
    """Refuse where only one run's answers were run on the engine, as that alone would change the scores."""
    if not (old.kind and new.kind) or old.was_run == new.was_run:
        return
    scores = new.automatic_scores
    if (scores["metric"].isin([each.name for each in metrics]) & (scores["source"] == "automatic")).any():
        ran, checked = (old, new) if old.was_run else (new, old)
        raise InputError(
            f"The answers in {ran.folder} were run on the platform's engine, and those in {checked.folder} were "
            "only checked, or were run on other tests. Where the engine is installed, run or import "
            f"{checked.folder} again, with the same cases as the other."
        )


def _refuse_stopped(run: Results, arms: list[str]) -> None:
    """Refuse an arm that a race stopped, which it did because of the very scores that would be compared."""
    for arm in arms if run.study.race else ():
        if (share := run.reached[arm]) < 1:
            raise InputError(
                f"{run.folder}: a race stopped {quote(arm)} after {share * len(run.cases):,.0f} of "
                f"{len(run.cases):,} cases, so a regression could hide in the others. Run the study without --race "
                "to fill it in, or name arms that ran to the end with --arm."
            )


def _refuse_other_judges(old: Results, new: Results, table: pd.DataFrame) -> None:
    """Refuse where the judge has changed and labels do not correct both runs, as the change may be the judge's."""
    for name in sorted(old.study.judges.keys() & new.study.judges.keys()):
        before, after = old.study.judges[name], new.study.judges[name]
        # Where a model is served can change between runs, and leaves it the same judge.
        changed = (before.rubric, before.model.name) != (after.rubric, after.model.name)
        if changed and not table["corrected"][table["metric"].isin([name, after.settles])].all():
            raise InputError(
                f"The judge {quote(name)} has another rubric or model in {new.folder} than in {old.folder}. "
                "Judge both runs alike, have people label both, or name other metrics with --metric."
            )


def _as_far_as_checked(
    before: pd.DataFrame, after: pd.DataFrame, metrics: list[Metric], paired: list[Pair]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Count what the old run could not measure as passed in both, so that a fault which is new there shows.

    What only the new run could not measure stays empty, and is treated as missing.
    """
    for metric in metrics if has_unmeasured(before, metrics) else ():
        unmeasured = before[(before["metric"] == metric.name) & is_unmeasured(before)]
        for a, b in paired if len(unmeasured) else ():
            cases = unmeasured["case"][unmeasured["arm"] == a]
            same = after[(after["metric"] == metric.name) & (after["arm"] == b) & after["case"].isin(cases)]
            after = after.fillna({"value": at_best(same, metric)["value"]})
            before = before.fillna({"value": at_best(unmeasured, metric)["value"]})
    return before, after


def _pairs(old: Results, new: Results, arms: Sequence[str | Pair]) -> list[Pair]:
    named = [
        name if isinstance(name, tuple) else (name, name) if name in old.arms else name.partition("=")[::2]
        for name in arms
    ]
    if named:
        return [(old.arm_named(before), new.arm_named(after or before)) for before, after in named]
    if len(old.arms) == len(new.arms) == 1:
        return [(old.arms[0], new.arms[0])]
    if lacking := [arm for arm in old.arms if arm not in new.arms]:
        raise InputError(
            f"{new.folder} lacks the arm {quote(lacking[0])} of {old.folder}. "
            "Name the arms to check with --arm NAME, or pair them with --arm OLD=NEW."
        )
    return [(arm, arm) for arm in old.arms]


def _added_by_hand(old: Results, new: Results) -> list[str]:
    """The metrics that `flowassay score` added to the old run alone. They are no part of its study."""
    added = old.scores["metric"][old.scores["source"] == USERS].unique()
    return [] if old.study.scorers else [name for name in added if name not in new.metrics]


def _only_imported(old: Results, new: Results, paired: list[Pair]) -> Collection[str]:
    """Give the metrics that only a benchmark's authors could measure, if an arm to check was sampled here."""
    sides = ((run, {pair[side] for pair in paired}) for side, run in enumerate((old, new)))
    is_sampled = any(arm.name in names and not arm.imported for run, names in sides for arm in run.study.arms)
    return old.kind.recorded if old.kind and is_sampled else ()


def _metrics(old: Results, new: Results, names: Sequence[str]) -> list[Metric]:
    if old.kind and new.kind and old.study.kind != new.study.kind:
        raise InputError(f"{old.folder} and {new.folder} are studies of different kinds.")
    chosen = []
    for name in names:
        before = old.metric_named(name)
        if name not in new.metrics and not before.is_spending:
            raise InputError(
                f"{new.folder} has no scores for {quote(name)}, which {old.folder} has. "
                f"Add them, or name the metrics to check with --metric."
            )
        after = new.metric_named(name)
        if before.is_spending != after.is_spending:
            spent, scored = (old, new) if before.is_spending else (new, old)
            raise InputError(
                f"{quote(name)} is what the trials took in {spent.folder}, and a score in {scored.folder}. "
                "Give that score another name."
            )
        if before.higher_is_better != after.higher_is_better:
            lower, higher = (new, old) if before.higher_is_better else (old, new)
            raise InputError(
                f"On {quote(name)}, lower is better in {lower.folder} and higher is better in "
                f"{higher.folder}. Import both with the same direction."
            )
        if not before.is_spending and _on_other_scales(old, new, name):
            raise InputError(
                f"{quote(name)} seems to be on one scale in {old.folder} and on another in {new.folder}. "
                f"If it is not, import both with the same --scale {name}=LOW:HIGH."
            )
        # The scale of an imported metric is read from its values, so it holds only if both runs show it.
        maximum = before.maximum if before.scale == after.scale else None
        chosen.append(dataclasses.replace(before, maximum=maximum, yes_no=before.yes_no and after.yes_no))
    return chosen


def _on_other_scales(old: Results, new: Results, name: str) -> bool:
    maximums = {each.metrics[name].maximum for each in (old, new)}
    # A count of faults has no maximum, whatever one run's values suggest.
    is_scaled = old.metrics[name].higher_is_better or all(name in each.study.scales for each in (old, new))
    if not is_scaled or len(maximums) == 1:
        return False
    highest = max(measured(each.scores, each.metrics[name])["value"].max() for each in (old, new))
    return bool(None not in maximums or highest > min(filter(None, maximums)))


def _label(case: Case) -> object:
    label = case.expected.get("label") or next(
        (case.tags[tag] for tag in _LABEL_TAGS if tag in case.tags), ""
    )
    return str(label).casefold()


def _words(case: Case) -> list[str]:
    """An imported table may have kept its questions as a tag."""
    return (case.input or case.tags.get("question", "")).split()


def _given(case: Case) -> dict[str, object]:
    """What a case gives an arm beside its text, as far as the run knows it."""
    parts = {"setup": case.setup, "messages": case.messages, "files": [each.digest for each in case.files]}
    return {name: part for name, part in parts.items() if part}


def is_same(old: Case, new: Case, can_regrade: bool) -> bool:
    """Tell whether both runs were asked the same. Scores that cannot be graded again must also have the same label."""
    facts: list[tuple[object, object]] = [(_words(old), _words(new)), (_given(old), _given(new))]
    if not can_regrade:
        facts.append((_label(old), _label(new)))
    return all(first == second for first, second in facts if first and second)


def digested(case: Case, is_graded: bool) -> Case:
    """Reduce a case to digests that `is_same` tells apart. If it `is_graded`, all that is expected is its label."""
    words, given, label = _words(case), _given(case), [case.expected] if is_graded else _label(case)
    return Case(
        case.id,
        "",
        digest(words) if words else "",
        expected={"label": digest(label)} if label else {},
        setup={"given": digest(given)} if given else {},
    )


def _regraded(old: Results, new: Results, same: set[str]) -> Results:
    """The old run's answers, graded by the new run's expected values and settings."""
    cases = [
        replace(case, expected=new.cases[case.id].expected) if case.id in same else case
        for case in old.study.cases
    ]
    if cases == old.study.cases and old.study.settings == new.study.settings:
        return old
    study = replace(old.study, cases=cases, settings=new.study.settings)
    regraded = Results(old.folder, study=study)
    form = next(
        (old.metrics[name] for name in ("compliant", "valid", "executable") if name in old.metrics), None
    )
    if form and old.study.settings != new.study.settings:
        fall = case_means(old.automatic_scores, form) - case_means(regraded.automatic_scores, form)
        if (fall.mean() > MOST_LEFT_OUT).any():
            raise InputError(
                f"{old.folder}: its answers were written for another schema or catalogue, and would look worse "
                f"than they were under that of {new.folder}. Sample a new baseline."
            )
    return regraded


def _cases_by_arm(rows: pd.DataFrame) -> dict[str, set[str]]:
    codes, names = pd.factorize(rows["case"])
    cases = np.asarray(names, object)
    return defaultdict(set, {arm: set(cases[codes[own]]) for arm, own in rows.groupby("arm").indices.items()})


class _Scored:
    """The cases on which an arm has a score, or had no occasion for one."""

    def __init__(self, scores: pd.DataFrame) -> None:
        codes, names = pd.factorize(scores["case"])
        self._cells, self._cases = Cells(scores), np.asarray(names, object)[codes]
        self._answered, self._valued = (
            (scores["source"] != OUTAGE).to_numpy(),
            scores["value"].notna().to_numpy(),
        )

    def __call__(self, metric: Metric, arm: str) -> set[str]:
        places = self._cells.places(metric, arm)
        return set(self._cases[places[(self._answered if metric.is_occasional else self._valued)[places]]])


class _Gaps:
    """The cases that cannot be compared, given the scores from `before` and `after` on those that are the same.

    `originally` has the old run's scores on all its cases.
    """

    def __init__(
        self, old: Results, new: Results, originally: pd.DataFrame, before: pd.DataFrame, after: pd.DataFrame
    ) -> None:
        self.old, self.new = old, new
        self.originally, self.before, self.after = map(_Scored, (originally, before, after))
        self.comparable = {case for scores in (before, after) for case in scores["case"].unique().tolist()}
        # Cases that the old run should have had count too, or an outage there would shrink the check unseen.
        self.shared = old.cases.keys() & new.cases.keys()
        self.answered = _cases_by_arm(old.trials[old.trials["termination"] != "provider_error"])

    def refuse(self, metric: Metric, pair: Pair, excused: set[str]) -> None:
        """Refuse if they are so many that a regression could hide among them."""
        old, new = self.old, self.new
        before, after = self.before(metric, pair[0]), self.after(metric, pair[1])
        wanted = self.originally(metric, pair[0]) | before | after | (self.shared - self.answered[pair[0]])
        left_out = wanted - excused - (before & after)
        if len(left_out) <= MOST_LEFT_OUT * len(wanted):
            return
        causes = {
            f"are not in {new.folder}": left_out - new.cases.keys(),
            "have another input or label": (left_out & new.cases.keys()) - self.comparable,
            f"have no score in {new.folder}": (left_out & self.comparable) - after,
            f"have no score in {old.folder}": left_out & after,
        }
        reasons = ", ".join(f"{len(cases):,} {cause}" for cause, cases in causes.items() if cases)
        raise InputError(
            f"{quote(pair[1])} cannot be compared on {quote(metric.name)} for {len(left_out):,} of {len(wanted):,} "
            f"cases, so a regression could hide there: {reasons}. Fill them in, or make a new baseline."
        )


def name_of(pair: Pair) -> str:
    """Name a pair of an old and a new arm as the table of `Changes` does."""
    return pair[1] if pair[0] == pair[1] else " → ".join(pair)


def _with_verdicts(table: pd.DataFrame, metrics: list[Metric]) -> pd.DataFrame:
    gain = table["difference"] * table["metric"].map({metric.name: metric.sign for metric in metrics})
    verdict = (gain > 0).map({True: "better", False: "worse"}).where(table["real"], "no real change")
    names = list(map(name_of, zip(table["arm_a"], table["arm_b"], strict=True)))
    table = table.drop(columns=["arm_a", "arm_b"]).assign(verdict=verdict)
    table.insert(0, "arm", names)
    return table


def _refuse_if_gaps_matter(
    new: Results, before: pd.DataFrame, after: pd.DataFrame, metrics: list[Metric], paired: list[Pair]
) -> None:
    """Refuse if there would be a regression, had the new run's missing answers all been failures."""
    had = before.dropna(subset="value")
    asked, tried = _cases_by_arm(had), _cases_by_arm(after)
    if after["value"].notna().all() and all(asked[a] <= tried[b] for a, b in paired):
        return
    olds, news = (dict(iter(scores.groupby("arm"))) for scores in (had, after))
    seen = (
        pd.concat([had, after])
        .groupby("metric")["value"]
        .agg(["min", "max"])
        .reindex([each.name for each in metrics])
    )
    worst = {
        each.name: extremes(row, each)[:: each.sign][0]
        for each, (_, row) in zip(metrics, seen.iterrows(), strict=True)
    }
    occasional, parts = [each.name for each in metrics if each.is_occasional], []
    for a, b in paired:
        old, rows = olds.get(a, had[:0]), news.get(b, after[:0])
        old = old[old["metric"].isin(list(worst))]
        untried = old[~old["case"].isin(rows["case"].unique())].assign(arm=b, value=nan, source=OUTAGE)
        rows = rows[~rows["metric"].isin(occasional) | rows["value"].notna() | (rows["source"] == OUTAGE)]
        parts += [rows.merge(old[["metric", "case"]].drop_duplicates()), untried]
    filled = pd.concat(parts, ignore_index=True)
    if filled["value"].isna().any():
        filled = filled.fillna({"value": filled["metric"].map(worst)})
        table = _with_verdicts(changes(before, filled, metrics, paired), metrics)
        for row in table[table["verdict"] == "worse"].itertuples():
            raise InputError(
                f"{new.folder}: the missing answers of {quote(row.arm)} could hide a regression on "
                f"{quote(row.metric)}. Fill them in first."
            )
