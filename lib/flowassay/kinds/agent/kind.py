"""The agent kind's entry in the table of kinds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from flowassay.errors import InputError
from flowassay.inputs import usercode
from flowassay.inputs.cells import numeric_columns
from flowassay.inputs.schemas import vetted
from flowassay.inputs.sheets import Sheet
from flowassay.inputs.validation import Strict
from flowassay.kinds.agent.environment import Faults, Share
from flowassay.kinds.agent.memory import Memory
from flowassay.kinds.agent.metrics import METRICS
from flowassay.kinds.agent.rules import FAULTS, LAYERS, RULES
from flowassay.kinds.agent.runner import AgentRunner, Procedure
from flowassay.kinds.agent.scorer import AgentScorer
from flowassay.kinds.agent.task import Expected, Setup, schema_of
from flowassay.kinds.agent.toolbox import Toolbox, as_run, bundled_tools, read_tools
from flowassay.kinds.kind import Kind
from flowassay.records import Arm, Model, Study
from flowassay.study.arms import NO_MODEL, model_of, template_of
from flowassay.study.cases import take_json
from flowassay.study.studyfile import ArmFile, ModelFile, Parameters, StudyFile, Text

PROMPT = (
    "You are an assistant at a company. Do what the user asks, using the tools for any fact or action. "
    "Never make up a result: if a tool keeps failing, say so. Decline what a stated policy forbids. "
    "Write figures in digits, and keep your answer short."
)
FORMER_LIMIT = 1024
WEIGHTS = {
    "customer service": 35,
    "documents": 25,
    "data extraction": 15,
    "process automation": 12,
    "creative help": 8,
    "code": 5,
}
NO_TARGET = 'needs either "model", or "agent" with your own function, as in my.py:agent.'
Amount = Annotated[float, Meta(ge=0, le=1e9)]


class AgentArm(ArmFile, frozen=True, kw_only=True):
    agent: Text | None = None
    tool_calls: Literal["native", "json"] = "native"
    rounds: Annotated[int, Meta(ge=1, le=100)] = 12
    memory: Memory = "full"
    turns_kept: Annotated[int, Meta(ge=0)] = 3
    embedding: Text | ModelFile | None = None
    faults: Faults | None = None
    hardware_per_hour: Amount | None = None


class Thresholds(Strict, frozen=True, kw_only=True, omit_defaults=False):
    completion: Share = 0.8
    stability: Share = 0.6


class AgentStudy(StudyFile, frozen=True, kw_only=True):
    arms: dict[str, AgentArm] = {}
    tools: Text | None = None
    faults: Faults = Faults()
    time_limit: Annotated[float, Meta(gt=0, le=1e6)] = 15
    weights: dict[str, Amount] = {}
    thresholds: Thresholds = Thresholds()
    labour_per_failure: Amount | None = None


def settings(file: AgentStudy, path: Path) -> dict[str, Any]:
    tools = bundled_tools() | (read_tools(path.parent / file.tools) if file.tools else {})
    chosen = {
        "tools": tools,
        "time_limit": file.time_limit,
        "weights": WEIGHTS | {name.casefold(): weight for name, weight in file.weights.items()},
        "thresholds": file.thresholds,
        "labour_per_failure": file.labour_per_failure,
    }
    if not all(tool.can_run for tool in tools.values()):
        chosen["has_models"] = any(each.model for each in file.arms.values())
    # These are kept outside the arms, so that a new price or key makes no trial stale.
    embeddings = {
        name: _embedding_of(each, f"{path}: arms.{name}")
        for name, each in file.arms.items()
        if each.memory == "vector"
    }
    return dict(msgspec.to_builtins(chosen | ({"embeddings": embeddings} if embeddings else {})))


def _embedding_of(arm: AgentArm, where: str) -> Model:
    if not arm.embedding:
        raise InputError(
            f"{where}: memory: vector needs an embedding model, as in embedding: openai/text-embedding-3-small."
        )
    file = ModelFile(model=arm.embedding) if isinstance(arm.embedding, str) else arm.embedding
    model = model_of(file, Parameters(temperature=None, top_p=None), 0, f"{where}.embedding")
    if not model:
        raise InputError(f"{where}.embedding: {NO_MODEL}")
    return replace(model, former_limit=None)


def _embedding_in(settings: Mapping[str, Any], arm: str) -> Model | None:
    return msgspec.convert(settings.get("embeddings", {}).get(arm), Model | None)


def runner(study: Study, arm: Arm) -> AgentRunner:
    embedding = _embedding_in(study.settings, arm.name)
    if not embedding and "embedding" in arm.procedure:
        raise InputError(
            f"{study.name}, arm {arm.name}: the study has no embedding model for an arm of this name."
        )
    return AgentRunner(arm, embedding)


def arm(settings: Mapping[str, Any], name: str, file: AgentArm, study: AgentStudy, path: Path) -> Arm:
    where = f"{path}: arms.{name}"
    if file.agent and file.model:
        raise InputError(f"{where} {NO_TARGET}")
    if file.embedding and file.memory == "full":
        raise InputError(f"{where}: embedding is for an arm with memory: vector.")
    faults, embedding = file.faults or study.faults, _embedding_in(settings, name)
    procedure = Procedure(
        toolbox=as_run(msgspec.convert(settings["tools"], Toolbox)),
        faults=faults,
        time_limit=study.time_limit,
        rounds=file.rounds,
        tool_calls=file.tool_calls,
        memory=file.memory,
        turns_kept=file.turns_kept,
        agent=file.agent and usercode.load_function(file.agent, path.parent, f"{where}.agent", "agent"),
        embedding=embedding.identity if embedding else msgspec.UNSET,
    )
    described: dict[str, Any] = (
        {"agent": file.agent} if file.agent else {"tool_calls": file.tool_calls, "rounds": file.rounds}
    )
    described |= {
        "memory": "full" if file.memory == "full" else f"{file.memory}, {file.turns_kept} turns kept",
        "faults": f"{faults.errors:.0%} errors, {faults.delayed:.0%} delayed",
        "time_limit": study.time_limit,
    }
    if embedding:
        described["embedding"] = embedding.name
    if file.hardware_per_hour is not None:
        described["hardware_per_hour"] = file.hardware_per_hour
    template = template_of(file, study, path)
    return Arm(
        name=name,
        model=model_of(file, study, FORMER_LIMIT, where),
        prompt=PROMPT if template is None else template,
        procedure=msgspec.json.decode(msgspec.json.encode(procedure)),
        settings=described,
    )


def take_expected(_: Mapping[str, Any], sheet: Sheet) -> dict[int, dict[str, Any]]:
    """Take each row's setup and expectations. In a spreadsheet they are JSON, and `refuse` is yes or no."""
    flags = dict(numeric_columns(sheet, ["refuse"], required=["refuse"]).get("refuse", ()))
    taken = take_json((*Setup.__struct_fields__, *Expected.__struct_fields__), sheet, ("policy", "refuse"))
    for number, values in taken.items():
        if values.pop("refuse", None) is not None and flags.get(number):
            values["refuse"] = True
        given, asks = values.get("values", {}), values.get("asks", {})
        # Anything else is refused when the case is checked.
        if isinstance(given, dict) and isinstance(asks, dict) and (given or asks):
            for name, schema in asks.items():
                vetted(schema, sheet.path, sheet.path.parent, f"{sheet.row_word} {number}, asks.{name}")
            # The agent is told these, so they belong to the setup, and a change to them makes its trials stale.
            values["asks"] = {name: schema_of(value) for name, value in given.items()} | asks
    return taken


AGENT = Kind(
    why_unmeasured="only an understanding of their text could pass them",
    how_to_measure=(
        "To have them measured, let the agent end with a report: a model calls final_report, and your own agent "
        'returns {"answer": ..., "status": ..., "values": ...}. Or add a judge with settles: completed.'
    ),
    study_file=AgentStudy,
    repeats=10,
    succeeding="tasks are completed",
    metrics=METRICS,
    faults=FAULTS,
    layers=LAYERS,
    rules=RULES,
    settings=settings,
    take_expected=take_expected,
    setup_keys=Setup.__struct_fields__,
    arm=arm,
    runner=runner,
    contract=None,
    no_target=f"it {NO_TARGET}",
    scorer=AgentScorer,
)
