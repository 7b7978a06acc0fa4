"""What sampling would take, worked out with no request and no change to the run."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import ceil, floor
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from flowassay.defence.runner import Runner, Workload, parts_allowance
from flowassay.prices import ADDED_TOKENS, UNSTATED_OUTPUT_TOKENS, Tariff, dollars, token_range
from flowassay.records import Arm, Case, Defence, Study, Trial
from flowassay.runs.cells import Needs, needs_of
from flowassay.runs.conversations import earlier_cases, with_earlier_requests
from flowassay.runs.judges import caller_name, request_for
from flowassay.runs.ledger import spent_in
from flowassay.storage import store
from flowassay.targets.target import endpoints_of

# An allowance for what a chat adds around its messages.
FRAMING_TOKENS = 30


class Range(NamedTuple):
    low: float
    high: float


class _Use(NamedTuple):
    """`cost` leaves out the tokens of a model with no price."""

    calls: float = 0
    input_tokens: float = 0
    output_tokens: float = 0
    cost: float = 0


@dataclass(frozen=True)
class ArmEstimate:
    """One arm's needs, going by `seen` stored trials, or with none by its limits. None is unknown.

    `ceiling` is the cost if every call that the arm allows is made, and every reply is as long as it may be.
    """

    arm: str
    trials: int
    seen: int = 0
    calls: Range | None = None
    input_tokens: Range | None = None
    output_tokens: Range | None = None
    cost: Range | None = None
    ceiling: float | None = None
    unpriced: tuple[str, ...] = ()
    why_unknown: str = "it runs your own code or service"

    @property
    def tokens(self) -> Range | None:
        return _total([self.input_tokens, self.output_tokens])

    def __str__(self) -> str:
        lead = f"{self.arm}: trials: {self.trials:,}" if self.trials else f"{self.arm}: one call an answer"
        if not self.calls:
            return f"{lead}; calls, tokens and cost unknown: {self.why_unknown}."
        cost = _money(self.cost) if self.cost else f"unknown (no price for {', '.join(self.unpriced)})"
        basis = f"Going by its stored trials ({self.seen:,})" if self.seen else "Going by its limits"
        ceiling = f"; its limits allow {dollars(self.ceiling)}" if self.seen and self.ceiling else ""
        tokens = f"tokens in: {_count(self.input_tokens)}; out: {_count(self.output_tokens)}"
        return f"{lead}; calls: {_count(self.calls)}; {tokens}; cost: {cost}. {basis}{ceiling}."


@dataclass(frozen=True)
class Estimate:
    """The needs of the arms that lack trials. A total is None if any arm's part of it is unknown.

    `race` has lines on what a race would make of them.
    """

    arms: list[ArmEstimate]
    spent: float = 0
    cap: float | None = None
    notes: tuple[str, ...] = ()
    race: tuple[str, ...] = ()

    @property
    def trials(self) -> int:
        return sum(arm.trials for arm in self.arms)

    @property
    def calls(self) -> Range | None:
        return _total(arm.calls for arm in self.arms)

    @property
    def tokens(self) -> Range | None:
        return _total(arm.tokens for arm in self.arms)

    @property
    def cost(self) -> Range | None:
        return _total(arm.cost for arm in self.arms)

    def __str__(self) -> str:
        if not self.arms:
            return "Trials missing: 0; calls needed: 0. No call was made."
        priced = _total(arm.cost for arm in self.arms if arm.cost)
        partly = f" ({_money(priced)} for the arms with a price)" if priced and priced.high else ""
        cost = _money(self.cost) if self.cost else f"unknown{partly}"
        total = (
            f"Trials missing: {self.trials:,}; calls needed: {_count(self.calls)}; "
            f"tokens: {_count(self.tokens)}; cost: {cost}."
        )
        after = [*self._about_the_cap(priced), *self.race, "No call was made."]
        return "\n".join([*self.notes, *map(str, self.arms), total, *after])

    def _about_the_cap(self, priced: Range | None) -> Iterator[str]:
        if self.cap is None or not priced:
            return
        left = max(self.cap - self.spent, 0)
        if any(arm.unpriced for arm in self.arms):
            yield "The run will be refused: a spending cap needs a price for every model."
        else:
            verdict = "will" if priced.low > left else "may" if priced.high > left else "should not"
            yield f"Of the cap of {dollars(self.cap)}, {dollars(left)} is left. It {verdict} stop the run."


def estimate(study: Study, run: str | Path | None = None) -> Estimate:
    """Estimate the calls, tokens and cost of the trials that `run` lacks, or of the whole study."""
    folder = Path(run) if run is not None and store.is_run(Path(run)) else None
    needs = needs_of(study, folder)
    missing: dict[str, dict[int, list[Case]]] = {}
    asked = with_earlier_requests(needs.study.cases)
    for case, arm, repeat in needs.cells:
        missing.setdefault(arm.name, {}).setdefault(repeat, []).append(asked[case.id])
    arms = [
        _estimate_arm(needs.study, needs.runners[arm.name], list(missing[arm.name].values()), needs.stored)
        for arm in needs.study.arms
        if arm.name in missing
    ]
    judges = list(filter(None, (_estimate_judge(name, needs) for name in study.judges)))
    return Estimate(arms + judges, spent_in(folder) if folder else 0, study.max_cost, tuple(needs.notes))


def _estimate_judge(name: str, needs: Needs) -> ArmEstimate | None:
    """Allow a call for each answer that the judge has not scored, and for each that is still to be sampled."""
    judging, cases = needs.judging, with_earlier_requests(needs.study.cases)
    lacking = [trial for judge, trial in judging.lacking(needs.stored) if judge == name and not trial.route]
    asked = [(cases[trial.case], trial, 0) for trial in lacking if not judging.free_grade(name, trial)]
    for case, arm, repeat in needs.cells:
        longest = (arm.model and arm.model.limit) or UNSTATED_OUTPUT_TOKENS
        asked.append((cases[case.id], Trial(case.id, arm.name, repeat, "", "sampled"), longest))
    if not asked:
        return None
    tariff, least, most = judging.endpoints[name].tariff, [], []
    for case, trial, to_come in asked:
        request = request_for(judging.judges[name], case, trial)
        fewest, tokens = token_range(str(request.parts[0]) + request.text)
        least.append(_call(tariff, fewest, 1))
        most.append(
            _call(tariff, tokens + to_come + parts_allowance(case) + FRAMING_TOKENS, tariff.longest_reply)
        )
    low, high = _sum(least), _sum(most)
    cost = Range(low.cost, high.cost) if tariff.price else None
    unpriced = () if tariff.price else (tariff.name,)
    return ArmEstimate(
        caller_name(name), 0, 0, *_ranges(low, high), cost, cost.high if cost else None, unpriced
    )


def _ranges(low: _Use, high: _Use) -> tuple[Range, Range, Range]:
    """Give the calls, the input tokens and the output tokens as whole numbers."""
    calls, sent, received = (
        Range(floor(round(least, 6)), ceil(round(most, 6)))
        for least, most in zip(low[:3], high[:3], strict=True)
    )
    return calls, sent, received


def _estimate_arm(
    study: Study, runner: Runner, repeats: list[list[Case]], stored: list[Trial]
) -> ArmEstimate:
    arm, cases = runner.arm, [case for each in repeats for case in each]
    stages = runner.targets[0].stages
    if not runner.is_metered and stages is None:
        return ArmEstimate(arm.name, len(cases))
    tariffs = [endpoint.tariff for endpoint in runner.endpoints if endpoint.tariff]
    workloads = Counter(workload for each in repeats for workload in runner.workloads(each))
    answering = [endpoint.tariff for endpoint in endpoints_of(runner.targets) if endpoint.tariff]
    bounds = [
        (_bounds(arm, answering, each) if stages is None else _workflow_bounds(runner, each), times)
        for each, times in workloads.items()
    ]
    low = _sum(_scaled(least, times) for (least, _), times in bounds)
    most = [_scaled(dearest, times) for (_, dearest), times in bounds]
    for endpoint, side in runner.side_calls(cases):
        if tariff := endpoint.tariff:
            most.append(_scaled(_call(tariff, side.most_tokens, tariff.longest_reply), side.most_calls))
    rounds_before = {name: len(earlier) for name, earlier in earlier_cases(study.cases).items()}
    if answering and (earlier_answers := sum(rounds_before.get(case.id, 0) for case in cases)):
        # Each is sent again with every call of a later round.
        calls, history = (
            max(each.most_calls for each in workloads),
            earlier_answers * answering[-1].longest_reply,
        )
        most += [
            _scaled(_call(each, history, 0)._replace(calls=0), calls) for each in _callers(arm, answering)
        ]
    high = _sum(most)
    unpriced = tuple(dict.fromkeys(tariff.name for tariff in tariffs if not tariff.price))
    is_unbounded = any(stage.most_calls is None for _, stage in stages or ())
    ceiling = None if unpriced or is_unbounded else high.cost
    seen = {trial.key: use for trial in stored if trial.arm == arm.name and (use := _use_of(trial, tariffs))}
    if seen:
        answer = max(use.output_tokens for use in seen.values())
        length = {
            case.id: token_range(arm.prompt + case.input)[1]
            + parts_allowance(case)
            + FRAMING_TOKENS
            + answer * rounds_before.get(case.id, 0)
            for case in with_earlier_requests(study.cases).values()
        }
        longer = fmean(length[case.id] for case in cases) / fmean(length[case] for case, _, _ in seen)
        fewest = low.calls
        low = _extreme(map(min, zip(*seen.values(), strict=True)), len(cases), min(longer, 1))
        high = _extreme(map(max, zip(*seen.values(), strict=True)), len(cases), max(longer, 1))
        low, high = (use._replace(calls=max(use.calls, fewest)) for use in (low, high))
    elif is_unbounded:
        why = "it calls a model for each item of a list. Sample a few cases first, and this goes by those"
        return ArmEstimate(arm.name, len(cases), unpriced=unpriced, why_unknown=why)
    cost = None if unpriced else Range(low.cost, high.cost)
    return ArmEstimate(arm.name, len(cases), len(seen), *_ranges(low, high), cost, ceiling, unpriced)


def _extreme(measures: Iterable[float], trials: int, longer: float) -> _Use:
    """So many trials like the most extreme one seen, with prompts that are `longer` by this factor."""
    calls, sent, received, cost = (measure * trials for measure in measures)
    return _Use(calls, sent * longer, received, cost * longer)


def _use_of(trial: Trial, tariffs: list[Tariff]) -> _Use | None:
    """At today's prices. None if the trial failed or its tokens were not reported."""
    uses = []
    for step in trial.steps:
        if step.is_call and not step.error:
            if step.input_tokens is None or step.output_tokens is None:
                return None
            tariff = next((each for each in tariffs if each.name == step.request.get("model")), None)
            cost = tariff.cost(step.input_tokens, step.output_tokens) if tariff else step.cost
            uses.append(_Use(1 / step.shared, step.input_tokens, step.output_tokens, cost or 0))
    return _sum(uses) if uses and not trial.failed else None


def _bounds(arm: Arm, tariffs: list[Tariff], workload: Workload) -> tuple[_Use, _Use]:
    return _least(tariffs, workload), _most(arm, tariffs, workload)


def _workflow_bounds(runner: Runner, workload: Workload) -> tuple[_Use, _Use]:
    """Bound the calls of a workflow's nodes, and its reviewer's. What one node hands another may be a whole reply."""
    arm, (workflow, *others) = runner.arm, runner.targets
    stages = [(each.tariff, stage) for each, stage in workflow.stages or () if each.tariff]
    longest = max((tariff.longest_reply for tariff, _ in stages), default=0)
    low, high = [], []
    for tariff, stage in stages:
        fewest, most = stage.fewest_tokens, stage.most_tokens
        low += [_scaled(_call(tariff, fewest + stage.inputs * workload.fewest_tokens, 1), stage.fewest_calls)]
        for repairs in range(1 if others else 1 + (arm.defence or Defence()).repairs):
            given = workload.most_tokens + repairs * (longest + ADDED_TOKENS)
            sent = most + stage.inputs * given + stage.values * max(given, longest) + FRAMING_TOKENS
            high.append(_scaled(_call(tariff, sent, tariff.longest_reply), stage.most_calls or 0))
    if reviewers := [each.tariff for each in endpoints_of(others) if each.tariff]:
        low.append(_least(reviewers, workload))
        high.append(_most(arm, reviewers, workload._replace(most_tokens=workload.most_tokens + longest)))
    return _sum(low), _sum(high)


def _least(tariffs: list[Tariff], workload: Workload) -> _Use:
    once = _sum(_call(tariff, workload.fewest_tokens, 1) for tariff in tariffs)
    return _scaled(once, workload.fewest_calls)


def _most(arm: Arm, tariffs: list[Tariff], workload: Workload) -> _Use:
    """Add up every call that the arm allows. Each carries all that went before it."""
    defence = arm.defence or Defence()
    schema = json.dumps(defence.response_format) if defence.response_format else ""
    sent, uses = workload.most_tokens + token_range(schema)[1] + FRAMING_TOKENS, []
    for tariff in _callers(arm, tariffs):
        for _ in range(workload.most_calls):
            uses.append(_call(tariff, sent, tariff.longest_reply))
            sent += tariff.longest_reply + ADDED_TOKENS
    return _sum(uses)


def _callers(arm: Arm, tariffs: list[Tariff]) -> list[Tariff]:
    """List who may be asked about one case, in turn: each of the arm's models, and the last for each repair."""
    return [*tariffs, *(tariffs[-1] for _ in range((arm.defence or Defence()).repairs))]


def _call(tariff: Tariff, sent: float, received: float) -> _Use:
    return _Use(1, sent, received, tariff.cost(sent, received) or 0)


def _sum(uses: Iterable[_Use]) -> _Use:
    return _Use(*map(sum, zip(*uses, strict=True)))


def _scaled(use: _Use, times: int) -> _Use:
    return _Use(*(measure * times for measure in use))


def _total(ranges: Iterable[Range | None]) -> Range | None:
    parts = list(ranges)
    known = [part for part in parts if part]
    if len(known) < len(parts):
        return None
    return Range(sum(part.low for part in known), sum(part.high for part in known))


def _count(span: Range | None) -> str:
    return " to ".join(dict.fromkeys(f"{end:,.0f}" for end in span)) if span else "unknown"


def _money(span: Range) -> str:
    return " to ".join(dict.fromkeys(map(dollars, span)))
