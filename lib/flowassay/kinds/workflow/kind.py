"""The workflow kind's entry in the table of kinds."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from flowassay.defence import attempts
from flowassay.defence.runner import DefendedRunner, Runner
from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs.sheets import Sheet
from flowassay.kinds.kind import Kind
from flowassay.kinds.workflow.contract import WorkflowContract
from flowassay.kinds.workflow.prompt import WorkflowArm, build_prompt
from flowassay.kinds.workflow.rubric import WEIGHTS
from flowassay.kinds.workflow.scorer import WorkflowScorer
from flowassay.platforms.catalogue import Catalogue, bundled
from flowassay.platforms.platform import Platform
from flowassay.platforms.rules import FAULTS, LAYERS, RULES
from flowassay.platforms.table import own_platform, platform_for
from flowassay.platforms.testing.testfiles import named_files, noted
from flowassay.records import CONTRACT_PARTS, Arm, Case, Defence, Metric, Study
from flowassay.study.arms import defended_arm, template_of
from flowassay.study.cases import take_json
from flowassay.study.studyfile import StudyFile

FORMER_LIMIT = 4096
# What only a benchmark's authors could measure.
RECORDED = {
    "recorded_pass": "passed the benchmark's own gate, as its authors recorded",
    "recorded_resolve": "the share of its three runs on a Dify server that the authors' judge accepted",
}


class WorkflowStudy(StudyFile, frozen=True, kw_only=True):
    arms: dict[str, WorkflowArm] = {}
    platform: Literal["reference", "dify", "n8n", "chat2workflow"] = "reference"
    catalogue: str | None = None
    weights: dict[str, Annotated[float, msgspec.Meta(ge=0, le=1e6)]] = {}


def settings(file: WorkflowStudy, path: Path) -> dict[str, Any]:
    for part in file.weights:
        refuse_unknown(part, WEIGHTS, f"{path}: unknown key {quote(part)} in weights.")
    weights = WEIGHTS | file.weights
    if not any(weights.values()):
        raise InputError(f"{path}: at least one of the weights must be above 0.")
    if file.catalogue and file.platform != "reference":
        raise InputError(f"{path}: give either platform or catalogue, not both.")
    catalogue = (
        own_platform(path.parent / file.catalogue).catalogue if file.catalogue else bundled(file.platform)
    )
    if not platform_for(catalogue).benchmark:
        return {"catalogue": msgspec.to_builtins(catalogue), "weights": weights}
    if file.weights:
        raise InputError(f"{path}: {file.platform} has no rubric, so it takes no weights.")
    if recorded := next((name for name in (file.metric, *file.require) if name in RECORDED), None):
        raise InputError(
            f'{path}: no sampled arm has {quote(recorded)}, so it cannot decide. Use "executable".'
        )
    return {
        "catalogue": msgspec.to_builtins(catalogue)
    }  # As an import has them, so that both can share a run.


def _platform(settings: Mapping[str, Any]) -> Platform:
    return platform_for(msgspec.convert(settings["catalogue"], Catalogue))


def take_expected(settings: Mapping[str, Any], sheet: Sheet) -> dict[int, dict[str, Any]]:
    taken, engine = (
        take_json(("reference", "fixtures", "tests", "interface"), sheet),
        _platform(settings).engine,
    )
    if not (engine and engine.takes_files):
        return taken
    return {
        number: noted(
            expected,
            named_files([expected.get("tests"), expected.get("fixtures")]),
            sheet.path.parent.joinpath,
        )
        for number, expected in taken.items()
    }


def own_cases(settings: Mapping[str, Any], path: Path) -> list[Case] | None:
    benchmark = _platform(settings).benchmark
    return benchmark.cases(path) if benchmark else None


def arm(settings: Mapping[str, Any], name: str, file: WorkflowArm, study: WorkflowStudy, path: Path) -> Arm:
    where = f"{path}: arms.{name}"
    platform, template = _platform(settings), template_of(file, study, path)
    if benchmark := platform.benchmark:
        template = template or benchmark.prompt(path.parent / study.cases)
    prompt = build_prompt(platform, file, template, where)
    if benchmark:
        prompt = replace(prompt, parameters=benchmark.parameters)
    return defended_arm(name, file, prompt, study, FORMER_LIMIT, None, where)


def runner(study: Study, arm: Arm) -> Runner:
    enforced = (arm.defence or Defence()).enforced
    return DefendedRunner(arm, WorkflowContract(_platform(study.settings), enforced))


METRICS = (
    Metric("executable", "has no error, and passes its tests where the case has them"),
    Metric("total", "the weighted mean of the rubric's five parts", 100),
    Metric("valid", "passes the static checks, whatever it does", group="detail"),
    Metric("tests_passed", "the share of the case's tests that pass", group="detail"),
    Metric("structure", "well formed, well wired, nothing invented", 100, group="rubric"),
    Metric("completeness", "the request's steps are all there", 100, group="rubric"),
    Metric("logic", "each input goes the right way", 100, group="rubric"),
    Metric("economy", "no needless nodes", 100, group="rubric"),
    Metric("readability", "names and mappings say what happens", 100, group="rubric"),
    Metric("explicit_mapping", "names each field that it writes", group="habit"),
    Metric("fallback_branches", "connects both outcomes of every decision", group="habit"),
    Metric("traceable_references", "every reference leads to a value that is there", group="habit"),
    Metric("meaningful_names", "every id says what its node does", group="habit"),
    Metric("surplus_nodes", "nodes beyond the reference's", None, higher_is_better=False, group="experiment"),
    Metric("executable_repaired", "executable after JSON repair", group="experiment"),
    Metric("executable_defaults", "executable after JSON repair and filling in defaults", group="experiment"),
    Metric("draft_executable", "the draft was executable before its review", group="experiment"),
    Metric("draft_total", "the draft's total before its review", 100, group="experiment"),
    *attempts.METRICS,
    *(Metric(name, about) for name, about in RECORDED.items()),
)

WORKFLOW = Kind(
    study_file=WorkflowStudy,
    repeats=3,
    succeeding="workflows run",
    take_expected=take_expected,
    contract=lambda settings: WorkflowContract(_platform(settings), CONTRACT_PARTS),
    metrics=METRICS,
    faults=FAULTS,
    layers=LAYERS,
    rules=RULES,
    settings=settings,
    arm=arm,
    runner=runner,
    scorer=WorkflowScorer,
    recorded=tuple(RECORDED),
    own_cases=own_cases,
    why_unmeasured="one of their tests was inconclusive",
    how_to_measure=(
        "The finding “not-measured” says what each test lacked. Add that to its fixtures or its ai, and run the "
        "study again, which calls no model."
    ),
)
