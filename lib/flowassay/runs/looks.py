"""A race's order of cases and its looks, which follow from the study, and how far each arm's trials have got."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, product

import pandas as pd

from flowassay.records import Case, Study, TrialKey, digest
from flowassay.runs.trialtables import KEY
from flowassay.stats.sequential import looks_factor, planned_looks

SEED = 0
# What a raced run adds to each row of its scores. See `Looks.marked`.
RACE_COLUMNS = ["look", "looks_factor", "largest_cluster"]


class Looks:
    """The `stages` of a race, each of which ends in a look. A look is known by its share of the study's cases.

    A cluster's place in the order follows from its name. So cases that are added fall among the others, and the
    cases up to any look are a random sample of the study as it now stands.
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        members: dict[str, list[Case]] = {}
        for case in study.cases:
            members.setdefault(case.cluster, []).append(case)
        clusters = [members[name] for name in sorted(members, key=lambda name: digest([SEED, name]))]
        ends = planned_looks(len(clusters))
        self.stages = [
            [case for cluster in clusters[start:end] for case in cluster]
            for start, end in zip([0, *ends], ends, strict=False)
        ]
        self.shares = [cases / len(study.cases) for cases in accumulate(map(len, self.stages))]
        self.factor, self.largest_cluster = looks_factor(ends), max(map(len, clusters))

    @cached_property
    def of_case(self) -> dict[str, float]:
        """The first look at which each case counts."""
        return {case.id: look for look, stage in zip(self.shares, self.stages, strict=True) for case in stage}

    def after(self, share: float) -> float:
        """Give the first look beyond this share of the cases, or else the last."""
        return next((look for look in self.shares if look > share), 1)

    def reached(self, trials: pd.DataFrame) -> dict[str, float]:
        """Find each arm's last look, which is 0 if it has none, from a run's table of `trials`.

        An arm has reached a look once it has tried all the cases up to it, and got most answers of each stage.
        """
        is_lost = trials["termination"] == "provider_error"
        answered = trials[~is_lost & (trials["repeat"] <= self.study.repeats)]
        counts = answered.groupby([answered["arm"], answered["case"].map(self.of_case)]).size().to_dict()
        lost = Counter((arm, self.of_case[case]) for case, arm, _ in self._lost(trials[is_lost], answered))
        reached = {}
        for arm in self.study.arms:
            reached[arm.name] = 1.0 if arm.imported else 0.0
            for look, stage in () if arm.imported else zip(self.shares, self.stages, strict=True):
                planned, there = len(stage) * self.study.repeats, counts.get((arm.name, look), 0)
                if there + lost[arm.name, look] < planned or 2 * there < planned:
                    break
                reached[arm.name] = look
        return reached

    def _lost(self, failed: pd.DataFrame, answered: pd.DataFrame) -> set[TrialKey]:
        """The trials that an outage took, and those that cannot be made for want of another."""
        study, lost = self.study, set(_keys(failed))
        routes = {arm.name: arm.route for arm in study.arms if arm.route}
        if not (lost or routes):
            return lost
        have, imported = set(_keys(answered)), {arm.name for arm in study.arms if arm.imported}
        for case, repeat in product(study.cases, range(1, study.repeats + 1)):
            for arm in study.arms if case.follows else ():
                if (case.follows, arm.name, repeat) in lost:
                    lost.add((case.id, arm.name, repeat))
            for name, route in routes.items():
                needed = [(case.id, way, repeat) for way in (route.first_for(case), route.fallback)]
                if any(key in lost or (key[1] in imported and key not in have) for key in needed):
                    lost.add((case.id, name, repeat))
        return lost - have

    def marked(self, rows: pd.DataFrame, reached: dict[str, float]) -> pd.DataFrame:
        """Add to rows of trials or scores all that a test needs to allow for the stopping.

        `look` is the first at which the row counts, and is empty past the last one that its arm has `reached`.
        """
        look = rows["case"].map(self.of_case).astype(float)
        marks = look.where(look <= rows["arm"].map(reached).astype(float)), self.factor, self.largest_cluster
        return rows.assign(**dict(zip(RACE_COLUMNS, marks, strict=True)))


def _keys(trials: pd.DataFrame) -> Iterator[TrialKey]:
    return zip(*(trials[name].tolist() for name in KEY), strict=True)
