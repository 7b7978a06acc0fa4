"""A race in words: who has left and why, what that has saved, and what a race is likely to take."""

from collections import Counter
from collections.abc import Mapping
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd
from msgspec.structs import replace
from scipy.special import ndtri

from flowassay.analysis import leaving
from flowassay.analysis.forecast import Forecast, forecast
from flowassay.analysis.planning import FEWEST_CLUSTERS
from flowassay.analysis.race import Race, unscored_arms
from flowassay.errors import InputError, quote
from flowassay.kinds.table import kind_of
from flowassay.present.statements import Statement
from flowassay.present.words import MOST_NAMED, count, listing, number, printable
from flowassay.prices import dollars
from flowassay.records import Study
from flowassay.runs.cells import Cell, needs_of
from flowassay.runs.ledger import spent_in
from flowassay.runs.looks import Looks
from flowassay.runs.racing import Ruling, why_not_raced
from flowassay.runs.results import Results
from flowassay.stats import ALPHA
from flowassay.stats.intervals import Floats
from flowassay.targets.calls.budget import Budget

# With no pilot, two arms are taken to disagree on this share of the cases.
USUAL_DISAGREEMENT = 0.3


def some_of(arms: list[str], most: int = MOST_NAMED) -> str:
    """List the arms, or the first few of many."""
    return listing(arms if len(arms) <= most else [*arms[: most - 1], f"{len(arms) - most + 1} others"])


def why_it_left(row: Mapping[str, object]) -> str:
    """Give the reason in a row of a race's table. It is empty for an arm that is still in."""
    if pd.notna(row["misses"]):
        return f"misses the bar on “{row['misses']}”"
    return f"behind {row['beaten_by']}" if pd.notna(row["beaten_by"]) else ""


def saving(rows: pd.DataFrame, whole: int) -> str:
    """Say how many of the `whole` study's trials these rows of a race's table were spared, and their cost."""
    saved, cost = rows["saved"].sum(), rows["saved_cost"].sum(skipna=False)
    money = f", or about {dollars(cost)}" if cost > 0 else ""
    return f"{saved:,} of {count(whole, 'trial')} ({saved / max(whole, 1):.0%}){money}"


def whole_study(table: pd.DataFrame) -> int:
    return int(table["trials"].sum() + table["saved"].sum())


def basis(table: pd.DataFrame) -> str:
    """Say what a raced run's decision rests on."""
    return (
        f"This was a race, which saved {saving(table, whole_study(table))}. Its tests and intervals allow for the "
        "stopping, but a lead at which it stopped tends to look larger than it is."
    )


def price_basis(run: Results, arms: list[str]) -> str:
    """Say on how many cases these arms' prices rest, unless each had all. It follows another sentence."""
    cases = {arm: round(run.reached[arm] * len(run.cases)) for arm in arms}
    if min(cases.values()) == len(run.cases):
        return ""
    if len(set(cases.values())) == 1:
        return f" That is measured on {cases[arms[0]]:,} of the {len(run.cases):,} cases."
    return f" That is measured on {listing(f'{own:,} cases for {arm}' for arm, own in cases.items())}."


def spent_cap(run: Results) -> str:
    """Say so if the run has used up its spending cap."""
    cap = run.study.max_cost
    if cap is None or not Budget(cap, spent_in(run.folder)).is_used_up:
        return ""
    return f"The spending cap of {dollars(cap)} is used up, so first raise max_cost or --max-cost."


def unfinished(run: Results, scores: pd.DataFrame, table: pd.DataFrame) -> list[str]:
    """Say why a race that is not over has no decision, and what to do."""
    running, trials = table[table["still_in"]], run.marked(run.trials)
    named = [f"{row.arm} ({count(row.cases, 'case')})" for row in running.itertuples()]
    still_in = f"Still in: {some_of(named)}."
    if cap := spent_cap(run):
        return ["Blocked: the race was cut short.", still_in, cap, "Then go on with --race."]
    lost = trials[(trials["termination"] == "provider_error") & trials["arm"].isin(running["arm"])]
    # What was lost before an arm's last look has not kept it from the next.
    lost = lost[lost["arm"].isin(lost["arm"][lost["look"].isna()])]
    mend = "Once that is mended, run it again with --race, which retries them."
    if len(lost):
        each = [f"{count(own, 'trial')} of {arm}" for arm, own in Counter(lost["arm"]).most_common()]
        error = "".join(f" The last error was {quote(last)}." for last in lost["error"].dropna()[-1:])
        return [
            f"Blocked: the race is held up by an outage, which took {some_of(each)}.{error}",
            still_in,
            mend,
        ]
    if unscored := sorted(unscored_arms(scores) & set(running["arm"])):
        cause = f"most of the latest answers of {some_of(unscored)} have no score, as when a judge is down"
        return [f"Blocked: the race is held up because {cause}.", still_in, mend]
    return [
        "Blocked: the race has not gone far enough to decide this.",
        still_in,
        "Go on with --race, with this metric, bar and margin in the study, or run it without --race to fill it in.",
    ]


class Referee:
    """Rules on a raced run at each look, and remembers whose leaving it has announced."""

    def __init__(self) -> None:
        self._gone: set[str] = set()

    def __call__(self, folder: Path) -> Ruling:
        run = Results(folder)
        race = Race(run)
        table, is_over, unscored = race.table, leaving.is_over(race.arms), unscored_arms(race.scores)
        running, gone = list(table["arm"][table["still_in"]]), table[~table["still_in"]]
        spared = table if is_over else gone
        saved = saving(spared, whole_study(table))
        standing = f"Still in: {some_of(running)}. Saved{'' if is_over else ' so far'}: {saved}."
        changes = self._changes(gone, len(run.cases))
        return Ruling(
            run.reached,
            running,
            lambda stuck: leaving.wanted(race.arms, stuck | unscored),
            is_over,
            printable(f"{changes} {standing}") if changes else "",
            printable(f"in: {some_of(running, 4)}; saved {spared['saved'].sum():,}"),
            printable(f"The race is {'over' if is_over else 'not over'}. {standing}"),
        )

    def _changes(self, gone: pd.DataFrame, cases: int) -> str:
        groups: dict[tuple[int, str], list[str]] = {}
        for row in gone[~gone["arm"].isin(self._gone)][::-1].to_dict("records"):
            groups.setdefault((row["cases"], why_it_left(row)), []).append(row["arm"])
        said = [
            f"Out after {after:,} of {cases:,} cases: {some_of(arms)} ({why})."
            for (after, why), arms in groups.items()
        ]
        back, self._gone = sorted(self._gone - set(gone["arm"])), set(gone["arm"])
        if back:
            said.append(f"Back in, as the reason for leaving no longer holds: {some_of(back)}.")
        return " ".join(said)


def _likely(found: Forecast, run: Results, cases: int, trials: pd.DataFrame, whole: int, noun: str) -> str:
    """Say what a race is likely to take, from the `trials` of each arm in each simulated one."""
    totals, price = trials.sum(axis=1), run.trials.groupby("arm", observed=True)["cost"].mean()
    cost = (trials.mean() * price.reindex(trials.columns)).sum(skipna=False)
    money = f", for about {dollars(cost)}" if cost > 0 else ""
    return printable(
        f"A race of {some_of(list(found.shares))} on {count(cases, 'case')} is likely to take about "
        f"{count(round(totals.mean()), noun)}, in place of {whole:,}{money}. "
        f"It took {totals.min():,.0f} to {totals.max():,.0f} in {len(totals)} races on cases drawn from "
        f"{found.pilot_cases:,} that were scored, so this is rough."
    )


def race_statement(run: Results, cases: int) -> Statement:
    """Say what a race of the run's arms on so many cases is likely to take. The table has each arm's share of them."""
    if not (found := forecast(run, cases)):
        raise InputError(
            f"{run.folder}: a pilot needs at least {FEWEST_CLUSTERS} {run.unit}s with a score from each arm."
        )
    table = found.shares.agg(["mean", "min", "max"]).T.sort_values("mean", ascending=False, kind="stable")
    shown = (cases * table).round().map(number).set_axis(["cases", "fewest", "most"], axis=1)
    each, paid = cases * run.study.repeats, [arm.name for arm in run.study.arms if not arm.route]
    said = _likely(found, run, cases, found.shares[paid] * each, len(paid) * each, "trial")
    return Statement([said], table.reset_index(), shown.reset_index())


def race_estimate(study: Study, folder: Path) -> list[str]:
    """Say what racing the study into this folder is likely to take. Nothing is called or stored."""
    needs = needs_of(study, folder)
    if no_race := why_not_raced(needs, folder):
        return [no_race]
    study = replace(needs.study, race=True)
    looks = Looks(study)
    first = {case.id for case in looks.stages[0]}
    lacking = sum(case.id in first for case, _, _ in needs.cells)
    said = [
        f"Those figures are the most that a race can take. It looks {len(looks.stages)} times, first after "
        f"{count(len(first), 'case')}, for which it lacks {count(lacking, 'trial')}."
    ]
    if needs.stored:
        run = Results(folder, study=study)
        arms = Race(run).arms
        if leaving.is_over(arms):
            return ["The race is over, so it would only retry what an outage took."]
        running = list(arms["arm"][arms["running"]])
        if found := forecast(run, len(study.cases), running):
            trials = pd.DataFrame({arm: _to_come(found, run, needs.cells, arm) for arm in running})
            return [*said, _likely(found, run, len(study.cases), trials, len(needs.cells), "more trial")]
    return [*said, *_by_gap(study, looks)]


def _to_come(found: Forecast, run: Results, cells: list[Cell], arm: str) -> Floats:
    """Count those of the missing `cells` that the arm would take in each simulated race. It takes one more look."""
    looks = run.looks
    own = sorted(looks.of_case[case.id] for case, each, _ in cells if each.name == arm)
    shares = found.shares[arm].clip(lower=looks.after(run.reached[arm]))
    return np.interp(shares, looks.shares, np.searchsorted(own, looks.shares, "right"))


def _by_gap(study: Study, looks: Looks) -> list[str]:
    """Say when an arm would leave, by how far behind it is on a rate."""
    metrics = {each.name: each for each in kind_of(study).metrics}
    advice = "Run a few cases first, and this will go by their scores."
    headline = metrics.get(study.metric or next(iter(metrics)))
    if len(study.arms) < 2 or not headline or headline.scale != (0, 1):
        return [advice]
    score, clusters = (
        ndtri(ALPHA / 2 / looks.factor / comb(len(study.arms), 2)),
        len({c.cluster for c in study.cases}),
    )
    shares = {gap: looks.after(score**2 * USUAL_DISAGREEMENT / gap**2 / clusters) for gap in (0.3, 0.2, 0.1)}
    ends = [f"{share:.0%} if it is {100 * gap:g} points behind" for gap, share in shares.items()]
    return [
        f"Going by the usual noise, an arm is likely to take this share of its trials: {listing(ends)}. {advice}"
    ]
