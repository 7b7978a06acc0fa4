"""Cases that follow one another, in which an arm is shown its own earlier answers of the same repeat."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from flowassay.records import Case, Messages, Trial, TrialKey, fingerprint_after
from flowassay.targets.target import KEPT


def earlier_cases(cases: Sequence[Case]) -> dict[str, list[Case]]:
    """Give, for each case that follows another, all that come before it in its conversation."""
    by_id, earlier = {case.id: case for case in cases}, dict[str, list[Case]]()
    for case in cases:
        if case.follows:
            earlier[case.id] = [*earlier.get(case.follows, ()), by_id[case.follows]]
    return earlier


def with_earlier_requests(cases: Sequence[Case]) -> dict[str, Case]:
    """Give each case by its id, with what was asked before it as messages. That much is the same for every arm."""
    earlier = earlier_cases(cases)
    return {
        case.id: _after([message for each in earlier.get(case.id, ()) for message in _asked(each)], case)
        for case in cases
    }


def _asked(case: Case) -> Messages:
    return [*case.messages, {"role": "user", "content": case.input}]


def _after(history: Messages, case: Case) -> Case:
    return replace(case, messages=[*history, *case.messages]) if history else case


class Conversations:
    """Keeps the answers that later cases need: those that are `stored`, and those that are added as they come."""

    def __init__(self, cases: Sequence[Case], stored: Iterable[Trial]) -> None:
        self._earlier = earlier_cases(cases)
        self._followed = {case.follows for case in cases}
        self._answered: dict[TrialKey, Trial] = {}
        for trial in stored:
            self.add(trial)

    def add(self, trial: Trial) -> None:
        if trial.case in self._followed and not trial.failed:
            self._answered[trial.key] = trial

    def opening(self, case: Case) -> str:
        """Give the id of the case with which this one's conversation starts."""
        return self._earlier.get(case.id, [case])[0].id

    def fingerprint(self, own: str, case: Case, arm: str, repeat: int) -> str:
        return fingerprint_after(own, self._answered[case.follows, arm, repeat]) if case.follows else own

    def turns(self, cases: list[Case], arm: str, repeat: int) -> Iterator[list[Case]]:
        """Give the cases to ask next, each with its history. Those after a missing answer wait for another run."""
        if not any(case.follows for case in cases):
            yield cases
            return
        for case in sorted(cases, key=lambda each: len(self._earlier.get(each.id, ()))):
            if case.follows and (case.follows, arm, repeat) not in self._answered:
                continue
            history: Messages = []
            for each in self._earlier.get(case.id, ()):
                history += [
                    *_asked(each),
                    {"role": "assistant", "content": self._answered[each.id, arm, repeat].said},
                ]
            kept = self._answered[case.follows, arm, repeat].kept if case.follows else {}
            yield [_after(history, replace(case, setup=case.setup | {KEPT: kept}) if kept else case)]
