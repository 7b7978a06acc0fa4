"""Scoring an extracted record. Correctness is judged on any answer that parses, compliant or not."""

import json
from collections.abc import Mapping
from typing import Any

from flowassay.defence import attempts
from flowassay.defence.contracts import SchemaContract
from flowassay.inputs.comparison import Comparison, compare, value_at
from flowassay.inputs.drafts import Schema
from flowassay.inputs.fields import Field
from flowassay.inputs.values import label
from flowassay.kinds.extraction import mismatches
from flowassay.kinds.extraction.expected import field_paths
from flowassay.kinds.extraction.vetting import Vetting
from flowassay.kinds.kind import Assessment, Scorer
from flowassay.records import Attempt, Case, Finding, Step, Trial


class ExtractionScorer(Scorer):
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.contract = SchemaContract(settings["schema"])
        self.record = Field.of(settings["schema"], settings.get("match"))
        self.fields = field_paths(settings["schema"], settings.get("match"))
        self.vetting = Vetting(self.record, self.fields)
        self.inner_paths = list(dict.fromkeys(field.path for field in self.record.descendants()))

    def schema(self) -> Schema:
        return self.contract.schema

    def check_case(self, case: Case, where: str) -> None:
        self.vetting.check(case.expected, where)

    def blind_spots(self, case: Case) -> list[str]:
        return [] if case.expected else ["It expects no value, so only its compliance is scored."]

    def traps(self, case: Case) -> list[str]:
        return self.vetting.doubts(case.expected)

    def expected_answer(self, case: Case) -> str | None:
        return json.dumps(case.expected, ensure_ascii=False) if case.expected else None

    def assess(self, case: Case, trial: Trial) -> Assessment:
        steps = trial.attempts or [Step("imported")]
        replies = [step.answer for step in steps[:-1]] + [trial.output]
        judged = [self._judge(case, reply, step) for reply, step in zip(replies, steps, strict=True)]
        last, violations, compared = judged[-1]
        metrics: dict[str, float | None] = {
            "usable": None if last.correct is None else float(last.compliant and last.correct),
            "compliant": float(last.compliant),
            "correct": None if last.correct is None else float(last.correct),
        }
        is_readable = last.value is not None
        if compared:
            metrics |= mismatches.overall(compared.values(), is_readable)
        tried = [attempt for attempt, *_ in judged]
        metrics |= attempts.damage(tried, trial.origin == "sampled")
        faulted = {each.node.partition(".")[0].partition("[")[0] for each in violations}
        for name in self.record.names:
            metrics[f"compliant.{name}"] = float(isinstance(last.value, dict) and name not in faulted)
        for path, comparison in compared.items():
            metrics[f"correct.{path}"] = float(is_readable and not comparison.mismatches)
            inner = [each for each in self.inner_paths if each.startswith(f"{path}.")]
            metrics |= mismatches.by_field(comparison, [path, *inner], is_readable)
        if not is_readable:
            return Assessment(metrics, violations, tried)
        wrong = {path: label(value_at(last.value, path)) for path in compared if compared[path].mismatches}
        return Assessment(metrics, violations + mismatches.findings(compared.values()), tried, wrong)

    def _judge(
        self, case: Case, reply: str | None, step: Step
    ) -> tuple[Attempt, list[Finding], dict[str, Comparison]]:
        found = self.contract.find(reply, step.finish_reason)
        if found.problem:
            violations = [Finding(found.problem, "error", found.detail)]
        else:
            # The user's check ran when the trial was made, as opening a run never runs code.
            violations = self.contract.of_value(found.value) + step.checked
        compared = {
            path: compare(
                expected, value_at(found.value, path), self.fields.get(path) or self.record.child(path)
            )
            for path, expected in case.expected.items()
        }
        is_right = not found.problem and not any(each.mismatches for each in compared.values())
        codes = [each.code for each in violations]
        return (
            Attempt(not violations, is_right if compared else None, codes, found.value),
            violations,
            compared,
        )
