"""Several runs of one study: each arm over time, from the extracts that their reports keep."""

import gzip
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from flowassay.analysis import regression
from flowassay.analysis.pairs import Pair
from flowassay.analysis.ranking import leaderboard
from flowassay.errors import InputError
from flowassay.inputs.dates import without_dates
from flowassay.records import Arm, Judge, Metric, Model, Record, Study, digest
from flowassay.runs.details import Details
from flowassay.runs.labels import settler
from flowassay.runs.results import Results
from flowassay.runs.scoretables import USERS
from flowassay.runs.userscores import stored_metrics
from flowassay.runs.versions import source_version
from flowassay.stats import ALPHA
from flowassay.stats.corrections import holm
from flowassay.storage import store
from flowassay.storage.scores import ENGINE
from flowassay.storage.tables import read_table

NO_CHANGE, NOT_COMPARED, SAME_TRIALS = "no real change", "not compared", "same trials"
# The smallest stamps of an arm's trials. Some of them stay when cases or repeats are added or taken away.
_STAMPS = 16


class ArmExtract(Record, frozen=True):
    """An arm's `identity`, `stamps` of its trials, and its mean and interval as the report gives them."""

    identity: str
    stamps: list[str]
    mean: float
    low: float
    high: float


class Extract(Record, frozen=True):
    """What it takes to compare a run with another on its headline, once the run's folder has gone.

    The `study` has its cases as digests. `made` is when the last trial was sampled, or else when the run was
    imported, and `started` orders runs of the same second. `scores` and `trials` are Parquet. `folder` is the
    name of the run's.
    """

    study: Study
    metric: Metric
    grader: str
    made: str
    started: int
    is_imported: bool
    arms: dict[str, ArmExtract]
    reached: dict[str, float]
    scores: bytes
    trials: bytes
    folder: str = ""


def extract_of(run: Details, reported: pd.DataFrame) -> bytes:
    """Make a run's extract. `reported` are the scores of its report, which a notebook may have changed."""
    study, metric, stamps = run.study, run.metric, run.stamps
    scores = run.with_spending(run.automatic_scores, [metric])
    scores = scores[scores["metric"] == metric.name].drop(columns="reason")
    board = leaderboard(reported, [metric] if metric.name in run.metrics else []).set_index("arm")
    figures = board.reindex(run.arms)[["mean", "low", "high"]].astype(float)
    least = stamps.sort_values("stamp").groupby("arm").head(_STAMPS).groupby("arm")["stamp"].agg(list)
    arms = {
        arm.name: ArmExtract(
            arm.identity,
            [f"{arm.identity} {stamp}" for stamp in least.get(arm.name, [""])],
            *figures.loc[arm.name].tolist(),
        )
        for arm in study.arms
    }
    finished = stamps["finished"].dropna()
    extract = Extract(
        Study(
            study.name,
            study.kind,
            [regression.digested(case, bool(study.kind)) for case in study.cases],
            list(map(Arm, run.arms)),
            study.repeats,
            sources=study.sources,
            scales=study.scales,
            judges={
                name: Judge(Model(each.model.name), digest(each.rubric), settles=each.settles)
                for name, each in study.judges.items()
            },
            race=study.race,
            former_name=study.former_name,
        ),
        metric,
        _grader(run, set(scores["source"].unique())),
        finished.max() if len(finished) else run.run.manifest.created,
        (run.folder / store.MANIFEST).stat().st_mtime_ns,
        finished.empty,
        arms,
        run.reached if study.race else {},
        scores.to_parquet(index=False),
        run.trials[["case", "arm", "termination"]].to_parquet(index=False),
        run.folder.name,
    )
    return gzip.compress(msgspec.msgpack.encode(extract), 1, mtime=0)


def _grader(run: Details, sources: set[str]) -> str:
    """Digest the code and settings behind the headline's scores. A judge is told apart as `compare` does it."""
    if USERS in sources:
        owner = stored_metrics(run.run).get(run.metric.name)
        return owner.version if owner else ""
    if run.metric.is_spending or not run.kind or "imported" in sources or run.metric.name in run.study.judges:
        return ""
    settling = settler(run.study, run.metric.name)
    if run.was_run:
        return digest([settling, store.read_scores(run.folder).applied[ENGINE].version])
    return digest([settling, run.study.settings, source_version(("kinds", "platforms", "defence", "inputs"))])


class ReportedRun(Results):
    """A run as far as its extract has it. With no answers to grade again, it is compared as an import is."""

    def __init__(self, report: str, content: bytes) -> None:
        self.extract = kept = msgspec.msgpack.decode(gzip.decompress(content), type=Extract)
        self.folder, self.study, self.kind, self.chosen_metric = (
            Path(report),
            kept.study,
            None,
            kept.metric.name,
        )
        self.arms, self.cases = list(kept.arms), {case.id: case for case in kept.study.cases}
        vars(self).update(metrics={kept.metric.name: kept.metric}, reached=kept.reached)

    @cached_property
    def automatic_scores(self) -> pd.DataFrame:
        return read_table(self.extract.scores)

    @cached_property
    def scores(self) -> pd.DataFrame:
        return self.automatic_scores

    @cached_property
    def trials(self) -> pd.DataFrame:
        return read_table(self.extract.trials)

    @property
    def date(self) -> str:
        """When the last trial was made, or "" if that is not known."""
        if not self.extract.is_imported:
            return self.extract.made
        return max((source.date for source in self.study.sources), default="")

    @property
    def is_surely_dated(self) -> bool:
        sources = self.study.sources
        return not self.extract.is_imported or any(
            each.is_date_given and each.date == self.date for each in sources
        )

    @property
    def stamps(self) -> set[str]:
        return {stamp for arm in self.extract.arms.values() for stamp in arm.stamps}


def _are_one_study(old: ReportedRun, new: ReportedRun) -> bool:
    """Runs of one study have the same headline, the same name, and a case in common.

    An import with no study file is named after its file, which says little. It must also have an arm in common,
    and then the name may have another date in it, or half of its cases with the same text do in its place.
    """
    is_named = bool(old.study.kind and new.study.kind)
    has_the_name = old.study.name in (new.study.name, new.study.former_name) and old.study.name != "DataFrame"
    may_be = has_the_name if is_named else not set(old.arms).isdisjoint(new.arms)
    if not may_be or (old.metric.name, old.metric.is_spending) != (new.metric.name, new.metric.is_spending):
        return False
    pairs = [(case, new.cases[name]) for name, case in old.cases.items() if name in new.cases]
    subject = without_dates(old.study.name)
    if has_the_name or (subject not in ("", "DataFrame") and subject == without_dates(new.study.name)):
        return any(regression.is_same(*pair, can_regrade=True) for pair in pairs)
    same = sum(bool(first.input) and first.input == second.input for first, second in pairs)
    return 2 * same >= max(len(old.cases), len(new.cases))


def may_be_one_study(old: ReportedRun, new: ReportedRun) -> bool:
    """Tell whether imports share a headline, an arm and half of their ids, and no text speaks against those."""
    if (
        (old.study.kind and new.study.kind)
        or old.metric.name != new.metric.name
        or {*old.arms}.isdisjoint(new.arms)
    ):
        return False
    shared = old.cases.keys() & new.cases.keys()
    alike = sum(regression.is_same(old.cases[name], new.cases[name], can_regrade=True) for name in shared)
    return 2 * alike >= min(len(old.cases), len(new.cases))


def studies_among(runs: Iterable[ReportedRun]) -> list[list[ReportedRun]]:
    """Group runs by study, each in the order of their sampling or import. Runs that tie keep their order."""
    studies: list[list[ReportedRun]] = []
    for run in sorted(runs, key=lambda each: (each.extract.made, each.extract.started, len(each.arms))):
        own = next(
            (study for study in studies if any(_are_one_study(each, run) for each in study[::-1])), None
        )
        if own is None:
            studies.append(own := [])
        own.append(run)
    return studies


def distinct(runs: Sequence[ReportedRun]) -> list[ReportedRun]:
    """Leave out each run whose arms all have their trials in a later one, as two reports of one run do."""
    kept: list[ReportedRun] = []
    for run in reversed(runs):
        arms = run.extract.arms.values()
        if not any(all(not later.stamps.isdisjoint(arm.stamps) for arm in arms) for later in kept):
            kept.append(run)
    return kept[::-1]


@dataclass(frozen=True)
class Point:
    """An `arm` in the `run` of this number, against its last point before. `why` it was not compared, if so.

    The `difference` is from `old` to `new`, which are the means on the `cases` that both runs have.
    """

    run: int
    arm: str
    mean: float
    low: float
    high: float
    verdict: str = ""
    difference: float = nan
    p: float = nan
    why: str = ""
    old: float = nan
    new: float = nan
    cases: int = 0


def over_time(runs: Sequence[ReportedRun]) -> list[list[Point]]:
    """Follow each arm through `distinct` runs, and test each step as `check_for_regression` does.

    Holm's correction is over all the steps of all the arms, so `p` and the `verdict` allow for every one of them.
    """
    lines: list[list[Point]] = []
    for number, run in enumerate(runs):
        steps: dict[int, dict[Pair, list[Point]]] = {}
        for arm, line in _lines_for(run, runs, lines).items():
            own = run.extract.arms[arm]
            point = Point(number, arm, own.mean, own.low, own.high)
            if any(
                not set(own.stamps).isdisjoint(runs[each.run].extract.arms[each.arm].stamps) for each in line
            ):
                point = replace(point, verdict=SAME_TRIALS)
            elif last := next((each for each in line[::-1] if each.verdict != SAME_TRIALS), None):
                steps.setdefault(last.run, {})[last.arm, arm] = line
            line.append(point)
        for earlier, pairs in steps.items():
            for pair, found in _tested(runs[earlier], run, list(pairs)).items():
                pairs[pair][-1] = replace(pairs[pair][-1], **found)
    places = [(line, place) for line in lines for place, point in enumerate(line) if pd.notna(point.p)]
    for (line, place), p in zip(places, holm([line[place].p for line, place in places]), strict=True):
        side = "better" if runs[-1].metric.sign * line[place].difference > 0 else "worse"
        line[place] = replace(line[place], p=p, verdict=side if p < ALPHA else NO_CHANGE)
    return lines


def _lines_for(
    run: ReportedRun, runs: Sequence[ReportedRun], lines: list[list[Point]]
) -> dict[str, list[Point]]:
    """Find each arm's line, or start one. An arm was renamed if it is made as one that has gone, or both are alone."""
    by_name, found = {line[-1].arm: line for line in lines}, {}
    gone = {name: runs[line[-1].run] for name, line in by_name.items() if name not in run.arms}
    for arm, own in run.extract.arms.items():
        former = [
            name
            for name, last in gone.items()
            if last.extract.arms[name].identity == own.identity or len(lines) == len(run.arms) == 1
        ]
        if arm in by_name:
            found[arm] = by_name[arm]
        elif len(former) == 1:
            found[arm] = by_name[former[0]]
            del gone[former[0]]
        else:
            found[arm] = []
    lines += [line for line in found.values() if not line]
    return found


def _tested(old: ReportedRun, new: ReportedRun, pairs: list[Pair]) -> dict[Pair, dict[str, Any]]:
    """Give each pair's fields of a `Point`, before any correction. One that is refused does not hold up the others."""
    why = f"{old.folder} and {new.folder} have no scored case in common for it."
    rows = {}
    if old.extract.grader != new.extract.grader:
        why = (
            f"{old.folder} and {new.folder} were graded by other code or settings, which alone could change the "
            "scores. Grade both alike and build their reports again, or use `flowassay compare` on the runs."
        )
    else:
        try:
            table = regression.check_for_regression(old, new, [new.metric.name], pairs).table
            rows = table.set_index("arm")[["difference", "p", "old", "new", "cases"]].to_dict("index")
        except InputError as error:
            if len(pairs) > 1:
                return {pair: _tested(old, new, [pair])[pair] for pair in pairs}
            why = str(error)
    return {
        pair: rows.get(regression.name_of(pair)) or {"verdict": NOT_COMPARED, "why": why} for pair in pairs
    }
