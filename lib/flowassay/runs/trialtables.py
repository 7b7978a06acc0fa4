"""The tables that are made from trials and their findings."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from flowassay.kinds.kind import Assessment
from flowassay.records import NodeRuns, Rule, Step, Study, Trial, TrialKey, digest
from flowassay.storage.trials import uncollected
from flowassay.work.progress import progress

KEY = ["case", "arm", "repeat"]
_TOTALS = ["tokens", "input_tokens", "output_tokens", "seconds", "cost"]
TRIAL_COLUMNS = [*KEY, "termination", "calls", *_TOTALS, "finish_reason", "origin", "error"]
_TRIALS_AT_ONCE = 20_000


def in_batches(trials: Sequence[Trial], doing: str) -> Iterator[list[Trial]]:
    """Give some thousands of trials at a time, and one empty list if there are none."""
    unread = iter(progress(trials, doing, "trials"))
    yield list(islice(unread, _TRIALS_AT_ONCE))
    while batch := list(islice(unread, _TRIALS_AT_ONCE)):
        yield batch


@uncollected()
def facts_table(trials: Sequence[Trial]) -> pd.DataFrame:
    """Give a row for each trial, with the `TRIAL_COLUMNS` and what other tables need of every trial.

    Those are its output's `characters`, its `outcome`, when it `finished`, and whether it `has_calls` to tell of.
    """
    return pd.concat(map(_facts, in_batches(trials, "Listing")), ignore_index=True)


def _facts(trials: list[Trial]) -> pd.DataFrame:
    def column(value: Callable[[Trial], Any]) -> Any:
        return pd.array(list(map(value, trials)), "str")

    steps = [step for trial in trials for step in trial.steps]
    owner = np.repeat(np.arange(len(trials)), [len(trial.steps) for trial in trials])

    def summed(values: Any) -> Any:
        return np.bincount(owner, np.asarray(values, float), len(trials)).astype(float)

    names = {"termination": "ending"}
    texts = ("case", "arm", "termination", "finish_reason", "origin", "error")
    table = pd.DataFrame({name: column(attrgetter(names.get(name, name))) for name in texts})
    table["repeat"] = np.array([trial.repeat for trial in trials], int)
    is_sampled, is_model = (
        table["origin"] == "sampled",
        np.array([step.role != "tool" for step in steps], bool),
    )
    table["calls"] = pd.Series(summed([step.is_call for step in steps])).where(is_sampled).astype("Int64")
    # A total with an unknown part is unknown. A tool takes no tokens, and most errors take nothing.
    took = np.array([not step.error or bool(step.tokens or step.nodes) for step in steps], bool)
    for measure in _TOTALS:
        counts = took if measure == "seconds" else took & is_model
        values = np.array(list(map(attrgetter(measure), steps)), float)
        table[measure] = np.where(summed(counts) > 0, summed(np.where(counts, values, 0)), np.nan)
    table["characters"] = np.array(
        [None if each.output is None else len(each.output) for each in trials], float
    )
    table["outcome"] = column(lambda trial: trial.outcome or None)
    table["finished"] = column(lambda trial: trial.finished or None)
    has_request = summed([bool(step.request) for step in steps]) > 0
    return table.assign(
        has_calls=is_sampled | has_request | np.array([bool(each.call) for each in trials], bool)
    )


def sent_table(study: Study, trials: Iterable[Trial]) -> pd.DataFrame:
    """Count the answered calls to models by the settings that they went out with."""
    models = {(arm.name, each.name): each for arm in study.arms for each in (arm.reviewer, arm.model) if each}
    nodes = {arm.name: arm.nodes for arm in study.arms}
    calls: Counter[tuple[str, ...]] = Counter()
    for trial in trials:
        for step in trial.steps:
            model = nodes[trial.arm].get(step.node) or models.get((trial.arm, step.request.get("model", "")))
            if model and (step.sent is not None or not step.error):
                # An older step has only what was handed to litellm.
                asked = {
                    key: value for key, value in step.request.items() if not isinstance(value, dict | list)
                }
                sent = (
                    {key: asked[key] for key in sorted(asked.keys() - {"model"})}
                    if step.sent is None
                    else step.sent
                )
                settings = ", ".join(f"{key}: {value}" for key, value in sent.items())
                left_out = ", ".join(name for name in model.defaults if name not in step.request)
                calls[trial.arm, model.name, settings or "the provider's defaults", left_out] += 1
    return pd.DataFrame(
        [(*key, n) for key, n in calls.items()], columns=["arm", "model", "settings", "left_out", "calls"]
    )


class NodeUse(NamedTuple):
    """What a workflow's node took in one trial. A sum with an unknown part is None.

    It `failed` if it had an error or could not use its model's reply, whether the workflow went on or not.
    """

    runs: int
    calls: int
    tokens: float | None
    seconds: float | None
    cost: float | None
    failed: bool
    cut_off: bool


def node_use(steps: Sequence[Step], node: str | None = None) -> NodeUse:
    """Add up the runs and calls of one node, or of all."""
    runs = [each for step in steps for each in step.nodes or () if node in (None, each.node)]
    calls = [step for step in steps if step.node and node in (None, step.node)]
    took: list[Any] = [
        [step.tokens, step.seconds, step.cost] for step in calls if not step.error or step.tokens
    ]
    own = [0, sum(each.seconds for each in runs), 0]
    tokens, seconds, cost = (None if None in each else sum(each) for each in zip(own, *took, strict=True))
    failed = any(each.error or each.ignored for each in runs)
    cut_off = any(step.finish_reason == "length" for step in calls)
    return NodeUse(sum(each.runs for each in runs), len(calls), tokens, seconds, cost, failed, cut_off)


def node_uses(steps: Sequence[Step]) -> dict[str, NodeUse]:
    """Give what each node took, in the order in which the nodes started."""
    parts = chain[NodeRuns | Step]((each for step in steps for each in step.nodes or ()), steps)
    return {node: node_use(steps, node) for node in dict.fromkeys(each.node for each in parts) if node}


def nodes_table(trials: Iterable[Trial]) -> pd.DataFrame:
    """Give a row for each trial and `node` that ran in it."""
    rows = [(*trial.key, node, *use) for trial in trials for node, use in node_uses(trial.steps).items()]
    types = dict.fromkeys(["repeat", "runs", "calls"], int) | dict.fromkeys(
        ["tokens", "seconds", "cost"], float
    )
    table = pd.DataFrame(rows, columns=[*KEY, "node", *NodeUse._fields])
    return table.astype(types | {"failed": bool, "cut_off": bool})


def shared_calls_table(trials: Iterable[Trial]) -> pd.DataFrame:
    """Give a row for each `arm`, `case` and `call` in which several cases were answered together."""
    rows = [(trial.arm, trial.case, call) for trial in trials for call in _shared_calls(trial)]
    return pd.DataFrame(rows, columns=["arm", "case", "call"])


def _shared_calls(trial: Trial) -> list[str]:
    imported = [f"{trial.repeat} {trial.call}"] if trial.call else []
    return imported + [digest(step.request) for step in trial.steps if step.shared > 1 and step.request]


def findings_table(assessments: Mapping[TrialKey, Assessment], rules: Mapping[str, Rule]) -> pd.DataFrame:
    """Give a row for each finding, with its rule's class of fault and layer."""
    rows = []
    for key, assessment in assessments.items():
        for each in assessment.findings:
            rule = rules[each.code]
            rows.append(
                (*key, each.code, each.severity, each.node, each.message, each.fix, rule.fault, rule.layer)
            )
    columns = [*KEY, "code", "severity", "node", "message", "fix", "class", "layer"]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns, "str") | {"repeat": int})


def deductions_table(assessments: Mapping[TrialKey, Assessment]) -> pd.DataFrame:
    """Give every rubric point that was lost, with the finding that cost it."""
    rows = (
        (*key, metric, points, each.code, each.node, each.message)
        for key, assessment in assessments.items()
        for each in assessment.findings
        for metric, points in each.lost.items()
    )
    return pd.DataFrame(rows, columns=[*KEY, "metric", "points", "code", "node", "message"])
