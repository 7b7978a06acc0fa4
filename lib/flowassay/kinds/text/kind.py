"""The text kind's entry in the table of kinds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from flowassay.defence import attempts
from flowassay.defence.runner import DefendedRunner, Runner
from flowassay.errors import InputError, quote
from flowassay.inputs.facts import states
from flowassay.inputs.files import text_encoding
from flowassay.inputs.validation import Strict
from flowassay.kinds.kind import Kind
from flowassay.kinds.text import contract
from flowassay.kinds.text.choices import read_choices, take_answers
from flowassay.kinds.text.contract import TextContract, answer_schema
from flowassay.kinds.text.final import KEY
from flowassay.kinds.text.phrases import is_short
from flowassay.kinds.text.scorer import TextScorer, accepted, gist
from flowassay.records import Arm, Metric, Study
from flowassay.study.arms import Prompt, defended_arm, template_of
from flowassay.study.cases import case_sheet
from flowassay.study.studyfile import DefendedArmFile, StudyFile, Text

CLASSIFY = "Classify the user's text."
ONE_OF = "Answer with exactly one of these choices, and nothing else:"
SHORT = 'Answer the user\'s question. End with a line that reads "Answer: ", and then only the answer.'
AS_JSON = f'Give the answer as JSON, in the form {{"{KEY}": "..."}}.'
REVIEW = "Check the answer above against the input. Correct any mistake, and answer again in the same form."
METRICS = (
    Metric("correct", "gives an expected answer"),
    Metric("compliant", "gives one of the choices"),
    *attempts.METRICS,
)


class Tolerance(Strict, frozen=True, kw_only=True):
    within: Annotated[float, msgspec.Meta(ge=0)] = 0
    relative: Annotated[float, msgspec.Meta(ge=0)] = 0


class TextStudy(StudyFile, frozen=True, kw_only=True):
    arms: dict[str, DefendedArmFile] = {}
    expected: Text | None = None
    choices: Any = None
    match: Literal["final", "exact", "numeric", "none"] | None = None
    tolerance: Tolerance | None = None


def settings(file: TextStudy, path: Path) -> dict[str, Any]:
    with text_encoding(file.encoding, f"{path}: encoding"):
        sheet = case_sheet(path.parent / file.cases)
        taken = take_answers(file.expected, sheet).values()
        answers = [answer for expected in taken for answer in accepted(expected.get(KEY))]
        is_judged = bool(file.judges or file.scorers or file.match == "none")
        if not answers and not is_judged:
            raise InputError(
                f'{sheet.path}: no case has an expected answer. Put them in a column "expected", or name '
                f"theirs in the study, as in expected: {_likeliest_column(sheet.columns)}. "
                "For prose, name a judge or a scorer under metric."
            )
        choices = {} if file.choices is None else read_choices(file.choices, answers, path)
    if choices and (file.match == "numeric" or file.tolerance):
        raise InputError(f"{path}: an answer from choices is a label, so it cannot be matched as a number.")
    are_short = 2 * sum(is_short(gist(answer)) for answer in answers) > len(answers)
    # A reference summary is for the judge. Matching it word for word would fail every arm.
    is_settled = any(judge.settles == "correct" for judge in file.judges.values())
    wants_correct = is_settled or "correct" in (file.metric, *file.require)
    is_prose = not answers or (is_judged and not (choices or are_short or wants_correct))
    match = file.match or ("none" if is_prose else "final")
    if match == "none" and wants_correct:
        raise InputError(f"{path}: no answer is matched, so there is no metric {quote('correct')}.")
    return {
        "column": file.expected,
        "choices": list(choices),
        "descriptions": {name: about for name, about in choices.items() if about},
        "match": match,
        "tolerance": msgspec.structs.asdict(file.tolerance) if file.tolerance else {},
        "short": are_short,
        "settled": is_settled,
        "labels": KEY if choices else None,
    }


def _likeliest_column(columns: list[str]) -> str:
    usual = ("answer", "label", "target", "ground_truth", "gold", "reference", "category", "intent")
    return next((name for name in usual if name in columns), "COLUMN")


def _system_prompt(settings: Mapping[str, Any], template: str | None) -> str:
    """The choices go at the template's {{choices}}, or after it unless it names them all."""
    choices, about = settings["choices"], settings["descriptions"]
    if not choices:
        is_short_answer = settings["short"] and settings["match"] != "exact"
        return template if template is not None else SHORT if is_short_answer else ""
    listed = "\n".join(f"{name}: {about[name]}" if name in about else name for name in choices)
    if template and "{{choices}}" in template:
        return template.replace("{{choices}}", listed)
    if template and not about and all(states(template, name) for name in choices):
        return template
    return f"{(template or CLASSIFY).rstrip()}\n\n{ONE_OF}\n{listed}"


def arm(settings: Mapping[str, Any], name: str, file: DefendedArmFile, study: TextStudy, path: Path) -> Arm:
    where = f"{path}: arms.{name}"
    if file.constrained and not settings["choices"]:
        raise InputError(f"{where}: constrained needs the study's choices.")
    system = _system_prompt(settings, template_of(file, study, path))
    system += f"\n\n{AS_JSON}" if file.constrained else ""
    prompt = Prompt(system, REVIEW, {}, answer_schema(settings["choices"]))
    return defended_arm(name, file, prompt, study, 0, None, where)


def runner(study: Study, arm: Arm) -> Runner:
    enforced = not arm.defence or "schema" in arm.defence.enforced
    return DefendedRunner(arm, TextContract(study.settings["choices"], enforced))


TEXT = Kind(
    study_file=TextStudy,
    repeats=3,
    succeeding="answers are correct",
    metrics=METRICS,
    faults=contract.FAULTS,
    layers=contract.LAYERS,
    rules=contract.RULES,
    settings=settings,
    take_expected=lambda settings, sheet: take_answers(settings["column"], sheet),
    arm=arm,
    runner=runner,
    contract=lambda settings: TextContract(settings["choices"]),
    scorer=TextScorer,
)
