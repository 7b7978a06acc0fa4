"""promptfoo's results, as `promptfoo eval -o results.json` or `.jsonl` writes them."""

from collections import Counter
from pathlib import Path
from typing import Any

import msgspec

from flowassay.errors import InputError
from flowassay.importers.imported import (
    Imported,
    counted,
    error_trial,
    make_case,
    make_trial,
    tags_of,
    text_at,
)
from flowassay.inputs.dates import latest
from flowassay.inputs.files import read_json, read_json_lines
from flowassay.inputs.sheets import cell_text, column_key
from flowassay.inputs.validation import convert
from flowassay.records import Case, Source, Trial, TrialKey, digest

LONGEST_NAME = 60
_ERROR = 2


class _Usage(msgspec.Struct):
    prompt: int | float | None = None
    completion: int | float | None = None
    total: float | None = None


class _Response(msgspec.Struct, rename="camel"):
    output: Any = None
    error: Any = None
    cached: bool | None = None
    finish_reason: str | None = None
    token_usage: _Usage | None = None


class _Test(msgspec.Struct, rename={"checks": "assert"}):
    description: str | None = None
    checks: Any = None
    threshold: float | None = None
    metadata: dict[str, Any] | None = None


class _Grade(msgspec.Struct, rename={"passed": "pass", "parts": "componentResults"}):
    passed: bool | None = None
    reason: Any = None
    assertion: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    parts: "list[_Grade | None] | None" = None

    @property
    def leaves(self) -> "list[_Grade]":
        return [leaf for part in self.parts if part for leaf in part.leaves] if self.parts else [self]

    @property
    def is_outage(self) -> bool:
        """Whether the grader failed. Only some graders flag it, and the others pass on their provider's message."""
        flagged = (self.metadata or {}).get("graderError") is True
        return flagged or (not self.passed and str(self.reason).startswith(("API error", "API call error")))


class _Result(msgspec.Struct, rename="camel"):
    success: bool
    provider: dict[str, Any]
    prompt: dict[str, Any]
    score: float | None = None
    vars: dict[str, Any] = {}
    test_case: _Test = msgspec.field(default_factory=_Test)
    test_idx: int = 0
    prompt_idx: int = 0
    response: _Response | None = None
    error: Any = None
    grading_result: _Grade | None = None
    failure_reason: int | None = None
    named_scores: dict[str, float | None] | None = None
    latency_ms: float | None = None
    cost: float | None = None


def read(source: Path) -> Imported:
    """Read the results. An arm is a provider with a prompt, and tests that ask and assert alike are one case."""
    title, date, rows = _rows(source)
    results = sorted(convert(rows, list[_Result], source), key=lambda each: each.test_idx)
    arms, cases = _arms(results), _cases(results)
    repeats: Counter[tuple[str, str]] = Counter()
    trials = []
    for result in results:
        cell = cases[_identity(result)].id, arms[_column(result)]
        repeats[cell] += 1
        trials.append(_trial(result, (*cell, repeats[cell])))
    cached = sum(bool(result.response and result.response.cached) for result in results)
    ungraded = sum(bool(_outages(result)) for result in results)
    notes = counted("Answers whose grader failed are not scored by it", ungraded)
    notes += counted("Cached replies are kept, without time, tokens or cost", cached)
    origin = Source("promptfoo", source.name, " ".join(notes), date)
    # An assertion scores higher when it passes, even if its metric is called `toxicity`.
    higher = {name: True for trial in trials for name in trial.recorded}
    return Imported(origin, list(cases.values()), trials, notes, title=title, higher_is_better=higher)


def _rows(source: Path) -> tuple[str, str, Any]:
    """Give the evaluation's title, date and results."""
    if source.suffix.lower() == ".jsonl":
        return "", "", [row for _, row in read_json_lines(source)]
    rows = data = read_json(source)
    while isinstance(rows, dict):
        rows = rows.get("results")
    if not isinstance(rows, list):
        raise InputError(f"{source}: these are not results. Write them with `promptfoo eval -o FILE.json`.")
    return text_at(data, "config", "description"), latest([text_at(data, "results", "timestamp")]), rows


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= LONGEST_NAME else text[: LONGEST_NAME - 1] + "…"


def _column(result: _Result) -> tuple[int, str, str]:
    provider = result.provider.get("label") or result.provider.get("id", "provider")
    return result.prompt_idx, str(provider), str(result.prompt.get("label") or "")


def _arms(results: list[_Result]) -> dict[tuple[int, str, str], str]:
    columns = sorted({_column(each) for each in results})
    several_prompts = len({prompt for *_, prompt in columns}) > 1
    names = {each: f"{each[1]}: {_short(each[2])}" if several_prompts else each[1] for each in columns}
    uses = Counter(names.values())
    return {each: f"{name} #{each[0] + 1}" if uses[name] > 1 else name for each, name in names.items()}


def _variables(result: _Result) -> dict[str, Any]:
    """Give a test's variables, without those that promptfoo adds, which change from one repeat to the next."""
    given = sorted(result.vars.items())
    return {name: value for name, value in given if not name.startswith("_") and name != "sessionId"}


def _identity(result: _Result) -> str:
    return digest([_variables(result), result.test_case.description, result.test_case.checks])


def _cases(results: list[_Result]) -> dict[str, Case]:
    """Make a case of each test. Those of the same variables share a cluster, since they judge the same request."""
    cases: dict[str, Case] = {}
    uses: Counter[str] = Counter()
    for identity, result in {_identity(each): each for each in results}.items():
        test, variables = result.test_case, _variables(result)
        request = "\n".join(
            f"{name}: {cell_text(value)}" if len(variables) > 1 else cell_text(value)
            for name, value in variables.items()
        )
        title = f"{_short(test.description or request or 'test')} [{digest(variables)[:6]}]"
        uses[title] += 1
        name = title if uses[title] == 1 else f"{title} #{uses[title]}"
        cluster, label = digest(variables) if variables else "", "; ".join(_assertions(test.checks))
        cases[identity] = make_case(name, cluster, request, label, tags_of(test.metadata))
    return cases


def _assertions(checks: Any) -> list[str]:
    """List what a test expects. An assertion's other fields are left out, as its provider may hold a key."""
    found = []
    for check in checks if isinstance(checks, list) else ():
        if isinstance(check, dict):
            own = f"{check.get('type')} {cell_text(check.get('value'))}".strip()
            found += _assertions(check.get("assert")) or [own]
    return sorted(found)


def _outages(result: _Result) -> list[_Grade]:
    return [each for each in result.grading_result.leaves if each.is_outage] if result.grading_result else []


def _scores(result: _Result) -> dict[str, float | None]:
    """Give the scores, without those that a grader's outage made zero."""
    recorded: dict[str, float | None] = {"success": float(result.success), "score": result.score}
    for name, value in (result.named_scores or {}).items():
        recorded.setdefault(column_key(name), value)
    if result.grading_result and (outages := _outages(result)):
        lost = {"score", *(column_key((each.assertion or {}).get("metric")) for each in outages)}
        # Another assertion that failed settles it, unless a threshold could have made up for that.
        parts = [part for part in result.grading_result.parts or () if part]
        all_must_pass = result.test_case.threshold is None and not any(part.parts for part in parts)
        is_settled = all_must_pass and any(not each.passed and not each.is_outage for each in parts)
        if not result.success and not is_settled:
            lost.add("success")
        recorded = {name: None if name in lost else value for name, value in recorded.items()}
    return recorded


def _trial(result: _Result, key: TrialKey) -> Trial:
    response = result.response or _Response()
    if result.failure_reason == _ERROR or response.error or (result.response is None and not result.success):
        # With an output in hand, the error is a grader's, and says nothing about this arm's input.
        text = response.error or (result.error if response.output is None else "")
        return error_trial(key, cell_text(text))
    usage, step = response.token_usage or _Usage(), {}
    if not response.cached:
        # promptfoo writes 0 for a count or a price that it does not know.
        amounts = {"input_tokens": usage.prompt, "output_tokens": usage.completion, "tokens": usage.total}
        step = {name: amount or None for name, amount in (amounts | {"cost": result.cost}).items()}
        step["seconds"] = None if result.latency_ms is None else result.latency_ms / 1000
    output = cell_text(response.output)
    return make_trial(key, _scores(result), output, finish_reason=response.finish_reason, **step)
