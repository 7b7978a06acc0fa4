"""What an import needs to know of each arm's trials. It is counted in one pass, so that no trial is held."""

import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from msgspec.structs import replace

from flowassay.records import MEASURES, Trial, digest_items
from flowassay.storage.trials import Trials
from flowassay.work.progress import progress


class Tally:
    """One arm's trials among some `source`, with each one's case and repeat.

    `values` has each metric's distinct values in the answers, and `given` its number of values in all trials.
    """

    def __init__(self, source: Sequence[Trial]) -> None:
        self._source, self._places = source, array("I")
        self.cases: list[str] = []
        self._repeats: list[int] = []
        self.values: dict[str, set[float]] = {}
        self.given: dict[str, int] = {}
        self.unmeasured, self.errors = list(MEASURES), 0

    def add(self, place: int, trial: Trial) -> None:
        self._places.append(place)
        self.cases.append(sys.intern(trial.case))
        self._repeats.append(trial.repeat)
        is_error = trial.termination == "provider_error"
        self.errors += is_error
        for name, value in trial.recorded.items():
            self.given[name] = self.given.get(name, 0) + (value is not None)
            if not is_error:
                seen = self.values.setdefault(name, set())
                if value is not None:
                    seen.add(value)
        for step in trial.steps:
            for measure in self.unmeasured:
                if getattr(step, measure) is not None:
                    self.unmeasured = [each for each in self.unmeasured if each != measure]

    @property
    def trials(self) -> Trials:
        return Trials(self._source.__getitem__, self._places)

    def of_cases(self, wanted: Callable[[str], bool]) -> Trials:
        places = [place for place, case in zip(self._places, self.cases, strict=True) if wanted(case)]
        return Trials(self._source.__getitem__, places)

    @property
    def most_repeats(self) -> int:
        return max(Counter(self.cases).values())

    @cached_property
    def content(self) -> str:
        """A digest of the results, whatever their order and the arm's name. Runs store it, so it must not change."""
        ordered = sorted(zip(self.cases, self._repeats, self._places, strict=True))
        return digest_items(replace(self._source[place], arm="", fingerprint="") for *_, place in ordered)


def tally_of(trials: Sequence[Trial]) -> Tally:
    """Count these trials as one arm's."""
    tally = Tally(trials)
    for place, trial in enumerate(trials):
        tally.add(place, trial)
    return tally


def by_arm(trials: Sequence[Trial]) -> dict[str, Tally]:
    tallies: dict[str, Tally] = defaultdict(lambda: Tally(trials))
    for place, trial in enumerate(progress(trials, "Checking", "trials")):
        tallies[trial.arm].add(place, trial)
    return dict(tallies)


def metrics_in(tallies: Iterable[Tally]) -> list[str]:
    """List the recorded metrics that have a value, in the file's order."""
    given: Counter[str] = Counter()
    for tally in tallies:
        given.update(tally.given)
    return [name for name, count in given.items() if count]
