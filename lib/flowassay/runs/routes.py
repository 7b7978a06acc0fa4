"""A route's trials, which are put together from those of the arms that it sends cases to. They take no call."""

import re
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from flowassay.inputs.jsontext import at, find_json
from flowassay.kinds.table import kind_of
from flowassay.records import Case, Route, Study, Trial, fingerprints
from flowassay.targets.toolcalls import DECLINED, FAILED, REPORT


def routed_trials(study: Study, trials: Sequence[Trial]) -> Iterator[Trial]:
    """Make each trial that a route lacks, as far as the arms that it needs have answered."""
    routes = {arm.name: arm.route for arm in study.arms if arm.route}
    if not routes:
        return
    answered, prints = {trial.key: trial for trial in trials if not trial.failed}, fingerprints(study)
    breaks_contract = _contract_test(study)
    for name, route in routes.items():
        for case in study.cases:
            for repeat in range(1, study.repeats + 1):
                first = answered.get((case.id, route.first_for(case), repeat))
                if not first or (case.id, name, repeat) in answered:
                    continue
                trial = replace(first, route=[first.arm])
                if route.fallback not in ("", first.arm) and (
                    why := _why_again(route, first, breaks_contract(case, first))
                ):
                    if not (second := answered.get((case.id, route.fallback, repeat))):
                        continue
                    # The first arm's answers are paid for, but they are no attempts at the route's answer.
                    before = [replace(step, role="plan") if step.is_attempt else step for step in first.steps]
                    trial = replace(
                        second, steps=[*before, *second.steps], route=[first.arm, second.arm], passed_on=why
                    )
                yield replace(trial, arm=name, fingerprint=prints[case.id, name])


def _contract_test(study: Study) -> Callable[[Case, Trial], bool]:
    """Make the test of an answer by the study's whole contract, which never sees what is expected."""
    make = kind_of(study).contract
    contract = make(study.settings) if make else None

    def is_broken(case: Case, trial: Trial) -> bool:
        if not contract:
            return trial.ending not in ("first_pass", "repaired", None)
        found = contract.violations(trial.output, trial.finish_reason, case.input)
        return any(each.severity == "error" for each in found)

    return is_broken


def _why_again(route: Route, first: Trial, breaks_contract: bool) -> str:
    """Say whether the first arm declined or failed, by what the route itself could see."""
    if has_declined(route, first):
        return DECLINED
    return FAILED if breaks_contract or first.input_error or _status(first) == FAILED else ""


def has_declined(route: Route, trial: Trial) -> bool:
    """Tell whether the model refused, reported that it declines, or answered as the route says a refusal reads."""
    reads_so = route.declines and re.search(route.declines, trial.output or "", re.I)
    return bool(trial.is_refusal or reads_so or _status(trial) == DECLINED)


def _status(trial: Trial) -> str:
    last = trial.steps[-1] if trial.steps else None
    reports = [
        find_json(call.arguments).value for call in (last.tool_calls if last else ()) if call.name == REPORT
    ]
    return str(at(reports[0] if reports else last and last.extras, "status")).strip().casefold()
