"""What sampling would take, worked out with no request and no change to the run."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from math import ceil, floor, inf, prod
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from flowassay.defence.runner import Runner, Workload, parts_allowance
from flowassay.kinds.table import kind_of
from flowassay.prices import (
    ADDED_TOKENS,
    PICTURE_TOKENS,
    UNSTATED_OUTPUT_TOKENS,
    Tariff,
    dollars,
    token_range,
)
from flowassay.records import Arm, Case, Defence, Study, Trial
from flowassay.runs.cells import Needs, needs_of
from flowassay.runs.conversations import earlier_cases, with_earlier_requests
from flowassay.runs.judges import caller_name, request_for
from flowassay.runs.ledger import spent_in
from flowassay.storage import store
from flowassay.targets.target import endpoints_of

# An allowance for what a chat adds around its messages.
FRAMING_TOKENS = 30
_ABOUT_THE_ENDS = (
    "Without stored trials, a cost's two ends are bounds and no forecast. The low end has replies of one token. The "
    "high end has every reply run to its token limit, and every repair, retry and round of tools used. That limit "
    f"is max_tokens, or else the model's maximum, which is taken as {UNSTATED_OUTPUT_TOKENS:,} if it is not listed."
)
_ABOUT_THE_REPLIES = (
    "Replies may well be longer than the expected answers: reasoning is billed too, and so is what a workflow's "
    "earlier nodes write."
)
_ABOUT_FILES = "An image or a PDF's page is counted at {:,} to {:,} tokens, as providers differ.".format(
    *PICTURE_TOKENS
)
_FOR_A_CLOSE_FIGURE = (
    "For a close figure, add `subset: {size: 5}` to the study and run it. Then take that line out, and do the dry run "
    "again on the same folder. It goes by those trials, and they are not paid for twice."
)


class Range(NamedTuple):
    low: float
    high: float


class _Replies(NamedTuple):
    """The tokens that a reply is taken to have. If it `is_final`, no repair or round of tools follows."""

    fewest: float = 1
    most: float = inf
    is_final: bool = False

    def ends(self, tariff: Tariff) -> Range:
        return Range(min(self.fewest, tariff.longest_reply), min(self.most, tariff.longest_reply))

    def repairs(self, arm: Arm) -> int:
        return 0 if self.is_final else (arm.defence or Defence()).repairs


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
    With stored trials, `average` is the cost at their mean. Without, `sending` is the cost of each case's first
    requests alone, and `as_expected` adds replies of the length of the expected answers.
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
    average: float | None = None
    sending: Range | None = None
    as_expected: Range | None = None

    @property
    def tokens(self) -> Range | None:
        return _total([self.input_tokens, self.output_tokens])

    def __str__(self) -> str:
        lead = f"{self.arm}: trials: {self.trials:,}" if self.trials else f"{self.arm}: one call an answer"
        if not self.calls:
            return f"{lead}; calls, tokens and cost unknown: {self.why_unknown}."
        cost = _money(self.cost) if self.cost else f"unknown (no price for {', '.join(self.unpriced)})"
        tokens = f"tokens in: {_count(self.input_tokens)}; out: {_count(self.output_tokens)}"
        lines = [f"{lead}; calls: {_count(self.calls)}; {tokens}; cost: {cost}.", *_closer_figures([self])]
        if self.seen:
            ceiling = (
                f" With every reply at its token limit: {dollars(self.ceiling)}." if self.ceiling else ""
            )
            lines.append(
                f"The ends are the smallest and the largest of its stored trials ({self.seen:,}).{ceiling}"
            )
        return "\n".join([lines[0], *(f"  {line}" for line in lines[1:])])


def _closer_figures(arms: list[ArmEstimate]) -> Iterator[str]:
    """Word the costs that lie within the bounds, where all these arms have them."""
    if sending := _total(arm.sending for arm in arms):
        yield f"What is sent, before any reply: {_money(sending)}."
    if as_expected := _total(arm.as_expected for arm in arms):
        yield f"If each reply were as long as an expected answer: {_money(as_expected)}."
    if all(arm.average is not None for arm in arms):
        yield f"At the average of the stored trials: {dollars(sum(arm.average or 0 for arm in arms))}."


@dataclass(frozen=True)
class Estimate:
    """The needs of the arms that lack trials. A total is None if any arm's part of it is unknown.

    `size` has the study's cases, repeats and sampled arms. `race` has lines on what a race would make of them.
    """

    arms: list[ArmEstimate]
    spent: float = 0
    cap: float | None = None
    notes: tuple[str, ...] = ()
    race: tuple[str, ...] = ()
    size: tuple[int, int, int] = (0, 0, 0)
    has_files: bool = False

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
        in_all = [f"  {line}" for line in _closer_figures(self.arms) if len(self.arms) > 1]
        after = [*self._about_the_cap(priced), *self.race, *self._about_the_figures(), "No call was made."]
        return "\n".join([*self.notes, self._sum(), *map(str, self.arms), total, *in_all, *after])

    def _sum(self) -> str:
        numbers, nouns = (*self.size, prod(self.size)), ("case", "repeat", "arm", "trial")
        terms = (
            f"{number:,} {noun}{'s' * (number != 1)}" for number, noun in zip(numbers, nouns, strict=True)
        )
        return "The study has {} × {} × {} = {}.".format(*terms)

    def _about_the_figures(self) -> Iterator[str]:
        if not (unseen := [arm for arm in self.arms if arm.calls and not arm.seen]):
            return
        yield _ABOUT_THE_ENDS
        if any(arm.as_expected for arm in unseen):
            yield _ABOUT_THE_REPLIES
        if self.has_files:
            yield _ABOUT_FILES
        if any(arm.trials for arm in unseen):
            yield _FOR_A_CLOSE_FIGURE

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
    return Estimate(
        arms + judges,
        spent_in(folder) if folder else 0,
        study.max_cost,
        (*needs.notes, *needs.warnings),
        size=(len(study.cases), study.repeats, sum(arm.is_sampled for arm in study.arms)),
        has_files=any(case.files for case in study.cases),
    )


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
    low, dearest = _all_bounds(runner, workloads, _Replies())
    most = [dearest]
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
            _scaled(_call(each, history, 0)._replace(calls=0), calls)
            for each in _callers(answering, _Replies().repairs(arm))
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
    found = ArmEstimate(arm.name, len(cases), len(seen), *_ranges(low, high), cost, ceiling, unpriced)
    if unpriced or not high.cost:
        return found
    if seen:
        return replace(found, average=fmean(use.cost for use in seen.values()) * len(cases))
    return _with_first_calls(found, study, runner, workloads, cases)


def _with_first_calls(
    found: ArmEstimate, study: Study, runner: Runner, workloads: Counter[Workload], cases: list[Case]
) -> ArmEstimate:
    """Add the cost of the calls that every case takes: with no reply, and with one like the expected answers."""
    first = Counter[Workload]()
    for each, times in workloads.items():
        first[each._replace(most_calls=each.fewest_calls)] += times if each.fewest_calls else 0

    def cost(fewest: float, most: float) -> Range:
        return Range(
            *(use.cost for use in _all_bounds(runner, +first, _Replies(fewest, most, is_final=True)))
        )

    answers = map(kind_of(study).scorer(study.settings).expected_answer, cases)
    lengths = [token_range(answer) for answer in answers if answer]
    # A skill's reply answers a whole chunk of cases.
    a_reply = [max(fmean(end) * len(cases) / first.total(), 1) for end in zip(*lengths, strict=True)]
    return replace(found, sending=cost(0, 0), as_expected=cost(*a_reply) if a_reply else None)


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


def _all_bounds(runner: Runner, workloads: Counter[Workload], replies: _Replies) -> tuple[_Use, _Use]:
    """Add up the least and the most that the workloads take."""
    tariffs = [endpoint.tariff for endpoint in endpoints_of(runner.targets) if endpoint.tariff]
    low, high = [], []
    for each, times in workloads.items():
        if runner.targets[0].stages is None:
            least, most = _least(tariffs, each, replies), _most(runner.arm, tariffs, each, replies)
        else:
            least, most = _workflow_bounds(runner, each, replies)
        low.append(_scaled(least, times))
        high.append(_scaled(most, times))
    return _sum(low), _sum(high)


def _workflow_bounds(runner: Runner, workload: Workload, replies: _Replies) -> tuple[_Use, _Use]:
    """Bound the calls of a workflow's nodes, and its reviewer's. What one node hands another may be a whole reply."""
    arm, (workflow, *others) = runner.arm, runner.targets
    stages = [(each.tariff, stage) for each, stage in workflow.stages or () if each.tariff]
    longest = max((replies.ends(tariff).high for tariff, _ in stages), default=0)
    least, most = [], []
    for tariff, stage in stages:
        reply, tries = replies.ends(tariff), []
        sent = stage.fewest_tokens + stage.inputs * workload.fewest_tokens
        least.append(_scaled(_call(tariff, sent, reply.low), stage.fewest_calls))
        for repairs in range(1 if others else 1 + replies.repairs(arm)):
            given = workload.most_tokens + repairs * (longest + ADDED_TOKENS)
            sent = (
                stage.most_tokens + stage.inputs * given + stage.values * max(given, longest) + FRAMING_TOKENS
            )
            tries.append(_scaled(_call(tariff, sent, reply.high), stage.most_calls or 0))
        most.append(tries)
    ways = list(zip(*(stage.on_ways for _, stage in stages), strict=True))
    # Each repair may take another way.
    low = [_on_a_way(min, least, ways)]
    high = [_on_a_way(max, uses, ways) for uses in zip(*most, strict=True)]
    if reviewers := [each.tariff for each in endpoints_of(others) if each.tariff]:
        low.append(_least(reviewers, workload, replies))
        high.append(
            _most(arm, reviewers, workload._replace(most_tokens=workload.most_tokens + longest), replies)
        )
    return _sum(low), _sum(high)


def _on_a_way(extreme: Callable[[Any], float], uses: Sequence[_Use], ways: list[tuple[bool, ...]]) -> _Use:
    """Add up the nodes' uses along each way, and give the extreme of each measure."""
    return _Use(*map(extreme, zip(*(_sum(compress(uses, way)) for way in ways), strict=True)))


def _least(tariffs: list[Tariff], workload: Workload, replies: _Replies) -> _Use:
    once = _sum(_call(tariff, workload.fewest_tokens, replies.ends(tariff).low) for tariff in tariffs)
    return _scaled(once, workload.fewest_calls)


def _most(arm: Arm, tariffs: list[Tariff], workload: Workload, replies: _Replies) -> _Use:
    """Add up every call that the arm allows. Each carries all that went before it."""
    defence = arm.defence or Defence()
    schema = json.dumps(defence.response_format) if defence.response_format else ""
    sent, uses = workload.most_tokens + token_range(schema)[1] + FRAMING_TOKENS, []
    for tariff in _callers(tariffs, replies.repairs(arm)):
        for _ in range(workload.most_calls):
            uses.append(_call(tariff, sent, reply := replies.ends(tariff).high))
            sent += reply + ADDED_TOKENS
    return _sum(uses)


def _callers(tariffs: list[Tariff], repairs: int) -> list[Tariff]:
    """List who may be asked about one case, in turn: each of the arm's models, and the last for each repair."""
    return [*tariffs, *tariffs[-1:] * repairs]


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
