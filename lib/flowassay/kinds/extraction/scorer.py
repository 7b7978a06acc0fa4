"""Scoring an extracted record. Correctness is judged on any answer that parses, compliant or not."""

from collections.abc import Mapping
from typing import Any

from flowassay.defence import attempts
from flowassay.defence.contracts import SchemaContract
from flowassay.errors import InputError, quote, suggest
from flowassay.inputs.jsontext import find_json
from flowassay.inputs.schemas import Schema, fields_of
from flowassay.kinds.extraction.expected import field_paths, label, matches, value_at
from flowassay.kinds.kind import Assessment, Scorer
from flowassay.records import Attempt, Case, Finding, Step, Trial


class ExtractionScorer(Scorer):
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.contract = SchemaContract(settings["schema"])
        self.fields = {path: field for path, field, _ in field_paths(settings["schema"])}

    def schema(self) -> Schema:
        return self.contract.schema

    def check_case(self, case: Case, where: str) -> None:
        for path, value in case.expected.items():
            allowed = self.fields[path].get("enum")
            if allowed and value is not None and not any(matches(value, option) for option in allowed):
                fix = suggest(value, map(str, allowed))
                raise InputError(f"{where}: the schema does not allow {quote(value)} for {path}. {fix}")

    def blind_spots(self, case: Case) -> list[str]:
        return [] if case.expected else ["It expects no value, so only its compliance is scored."]

    def assess(self, case: Case, trial: Trial) -> Assessment:
        steps = trial.attempts or [Step("imported")]
        replies = [step.answer for step in steps[:-1]] + [trial.output]
        judged = [self._judge(case, reply, step) for reply, step in zip(replies, steps, strict=True)]
        last, findings, right = judged[-1]
        metrics: dict[str, float | None] = {
            "usable": None if last.correct is None else float(last.compliant and last.correct),
            "compliant": float(last.compliant),
            "correct": None if last.correct is None else float(last.correct),
        }
        tried = [attempt for attempt, *_ in judged]
        metrics |= attempts.damage(tried, trial.origin == "sampled")
        faulted = {
            each.node.partition(".")[0].partition("[")[0] for each in findings if each.code != "wrong-value"
        }
        is_record = isinstance(last.value, dict)
        for name in fields_of(self.schema(), self.schema()):
            metrics[f"compliant.{name}"] = float(is_record and name not in faulted)
        metrics |= {f"correct.{path}": float(is_right) for path, is_right in right.items()}
        missed = [path for path in right if not right[path] and last.value is not None]
        wrong = {path: label(value_at(last.value, path)) for path in missed}
        return Assessment(metrics, findings, tried, wrong)

    def _judge(
        self, case: Case, reply: str | None, step: Step
    ) -> tuple[Attempt, list[Finding], dict[str, bool]]:
        found = find_json(reply, self.contract.key, cut_off=step.finish_reason == "length")
        if found.problem:
            violations = [Finding(found.problem, "error", found.detail)]
        else:
            # The user's check ran when the trial was made, as opening a run never runs code.
            violations = self.contract.of_value(found.value) + step.checked
        right = {
            path: not found.problem and matches(expected, value_at(found.value, path))
            for path, expected in case.expected.items()
        }
        findings = list(violations)
        for path, expected in case.expected.items():
            if not right[path] and not found.problem:
                message = f"{path} is {quote(value_at(found.value, path))}; expected {quote(expected)}."
                findings.append(Finding("wrong-value", "error", message, path))
        correct, codes = all(right.values()) if right else None, [each.code for each in violations]
        return Attempt(not violations, correct, codes, found.value), findings, right
