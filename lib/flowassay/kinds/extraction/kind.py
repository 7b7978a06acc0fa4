"""The extraction kind's entry in the table of kinds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from flowassay.defence import attempts, contracts
from flowassay.defence.contracts import record_contract
from flowassay.defence.runner import DefendedRunner, Runner
from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs import usercode
from flowassay.inputs.schemas import read_schema, with_schema
from flowassay.kinds.extraction import mismatches
from flowassay.kinds.extraction.expected import field_paths, take_expected
from flowassay.kinds.extraction.match import read_match
from flowassay.kinds.extraction.scorer import ExtractionScorer
from flowassay.kinds.kind import Kind
from flowassay.records import CONTRACT_PARTS, Arm, Defence, Metric, Study
from flowassay.skills.as_arm import SkillRunner
from flowassay.skills.skill import REVIEW, read_skill
from flowassay.study.arms import Prompt, defended_arm, template_of
from flowassay.study.studyfile import Count, DefendedArmFile, StudyFile

DEFAULT_PROMPT = "Extract one record from the user's text."
FORMER_LIMIT = 1024


class ExtractionArm(DefendedArmFile, frozen=True, kw_only=True):
    schema: str | None = None
    show_schema: bool | None = None
    skill: str | None = None
    chunk_records: Count | None = None


class ExtractionStudy(StudyFile, frozen=True, kw_only=True):
    arms: dict[str, ExtractionArm] = {}
    schema: str | None = None
    show_schema: bool = True
    check: str | None = None
    labels: str | None = None
    match: dict[str, Any] = {}


def settings(file: ExtractionStudy, path: Path) -> dict[str, Any]:
    skill = next((read_skill(path.parent / arm.skill) for arm in file.arms.values() if arm.skill), None)
    if file.schema:
        schema = read_schema(path.parent / file.schema, path.parent)
    elif skill:
        schema = skill.output_schema
    else:
        raise InputError(f'{path}: the key "schema" is missing. It names the JSON Schema of a record.')
    labels = file.labels or (skill.file.labels if skill else None)
    if labels:
        refuse_unknown(
            labels, field_paths(schema), f"{path}: labels names {quote(labels)}, which is no field."
        )
    check = usercode.load_function(file.check, path.parent, f"{path}: check", "check") if file.check else None
    check = check or (skill.arm.defence.check if skill and skill.arm.defence and not file.schema else None)
    match = {"match": read_match(file.match, schema, f"{path}: match")} if file.match else {}
    return {"schema": schema, "check": check, "labels": labels, **match}


def arm(
    settings: Mapping[str, Any], name: str, file: ExtractionArm, study: ExtractionStudy, path: Path
) -> Arm:
    """Make an arm. Its own schema is what it is shown and held to, but the study's scores it."""
    where = f"{path}: arms.{name}"
    if file.skill:
        return _skill_arm(settings, name, file, path.parent / file.skill, where)
    if file.chunk_records:
        raise InputError(f"{where}: chunk_records is for an arm that names a skill.")
    schema = read_schema(path.parent / file.schema, path.parent) if file.schema else settings["schema"]
    shown = study.show_schema if file.show_schema is None else file.show_schema
    template = template_of(file, study, path)
    system = with_schema(DEFAULT_PROMPT if template is None else template, schema, shown)
    prompt = Prompt(system, REVIEW, {"schema": file.schema} if file.schema else {}, schema)
    return defended_arm(name, file, prompt, study, FORMER_LIMIT, settings["check"], where)


def _skill_arm(settings: Mapping[str, Any], name: str, file: ExtractionArm, path: Path, where: str) -> Arm:
    """The keys that the arm sets override the skill's. The study's check is recorded, and not enforced."""
    plain = ExtractionArm(skill=file.skill)
    overrides = {key: value for key, value in asdict(file).items() if value != getattr(plain, key)}
    if refused := overrides.keys() & {"schema", "prompt"}:
        raise InputError(
            f"{where}: an arm that names a skill cannot set {refused.pop()}. Copy the skill file."
        )
    made = read_skill(path, **overrides).arm
    assert made.defence
    if not made.defence.check and settings["check"]:
        enforced = tuple(part for part in made.defence.enforced if part != "check")
        made = replace(made, defence=replace(made.defence, check=settings["check"], enforced=enforced))
    return replace(made, name=name)


def runner(study: Study, arm: Arm) -> Runner:
    contract = record_contract(arm.defence or Defence(), study.settings["schema"])
    return SkillRunner(study, arm, contract) if arm.procedure else DefendedRunner(arm, contract)


EXTRACTION = Kind(
    study_file=ExtractionStudy,
    repeats=3,
    succeeding="answers are usable",
    metrics=(
        Metric("usable", "has the required form and the expected values"),
        Metric("compliant", "meets the schema, the rules and the check"),
        Metric("correct", "has the expected values, whatever their form"),
        *mismatches.METRICS,
        *attempts.METRICS,
    ),
    faults=contracts.FAULTS | mismatches.FAULTS,
    layers=(*CONTRACT_PARTS, mismatches.LAYER),
    rules=contracts.RULES | mismatches.RULES,
    settings=settings,
    take_expected=take_expected,
    arm=arm,
    runner=runner,
    contract=lambda settings: record_contract(Defence(check=settings["check"]), settings["schema"]),
    scorer=ExtractionScorer,
    replaceable=("f1", "precision", "recall"),
)
