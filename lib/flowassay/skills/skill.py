"""The skill file, and the arm that it describes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs import usercode
from flowassay.inputs.schemas import Schema, closed, fields_of, vetted, with_schema
from flowassay.inputs.validation import convert
from flowassay.inputs.yamlfiles import read_yaml, yaml_text
from flowassay.records import Arm, Defence, Model, Record, Tool, digest
from flowassay.study.arms import NO_MODEL, SAMPLING, Prompt, defended_arm, refuse_secrets
from flowassay.study.studyfile import Count, DefendedArmFile, Parameters, Text

CONFIDENCE = "confidence"
FORMER_LIMIT = 2048
TEXT_INPUT = {
    "type": "object",
    "properties": {"input": {"type": "string", "minLength": 1}},
    "required": ["input"],
}
REVIEW = (
    "Check the answer above against the input and the schema. "
    "Correct every mistake, and answer with the complete JSON."
)
MANY = (
    'The user sends a list of records. Answer with {{"results": [...]}}, holding exactly one result for each '
    'record, with that record\'s "{id}".'
)


class SkillFile(DefendedArmFile, frozen=True, kw_only=True):
    name: Annotated[str, Meta(pattern=r"^\w[\w.-]*$", max_length=80)]
    description: Text
    input_schema: dict[str, Any] = {}
    output_schema: dict[str, Any]
    show_schema: bool = True
    check: str | None = None
    tools: list[Tool] = []
    retries: Annotated[int, Meta(ge=0, le=20)] = 2
    window: Annotated[int, Meta(ge=1)] = 8192
    chunk_records: Count = 20
    labels: str | None = None
    review_below: Annotated[float, Meta(ge=0, le=1)] | None = 0.7
    concurrency: Count = 4
    timeout: Annotated[float, Meta(gt=0)] = 600
    notify: list[str] = []


class Chunking(Record, frozen=True):
    """How records are sent: a skill arm's `procedure`. With one record a chunk, the request is its text alone."""

    input_schema: Schema
    window: int
    records: int
    tries: int
    id_key: str
    labels: str | None


@dataclass(frozen=True)
class Skill:
    path: Path
    file: SkillFile
    arm: Arm

    @property
    def output_schema(self) -> Schema:
        assert self.arm.defence
        return self.arm.defence.schema or {}

    @property
    def chunking(self) -> Chunking:
        return msgspec.convert(self.arm.procedure, Chunking)

    @property
    def identity(self) -> str:
        """A digest of all that decides an answer: model, parameters, prompt, schemas, layers and tools."""
        arm = self.arm.as_first_released
        model = arm.model.identity if arm.model else None
        return digest([model, arm.prompt, arm.reviewer, arm.defence, arm.tools, self.chunking.labels])


def read_skill(path: Path, **overrides: Any) -> Skill:
    """Read a skill file, with `overrides` in the place of its keys."""
    data = read_yaml(path)
    refuse_secrets(data, path)
    file = replace(convert(data, SkillFile, path), **overrides)
    if not file.prompt:
        raise InputError(f'{path}: the key "prompt" is missing. It holds the system prompt.')
    inputs = vetted(file.input_schema, path, path.parent, "input_schema") or TEXT_INPUT
    output = vetted(file.output_schema, path, path.parent, "output_schema")
    fields = fields_of(output, output)
    if not fields or not fields_of(inputs, inputs):
        raise InputError(
            f"{path}: input_schema and output_schema each describe one record: an object with properties."
        )
    if file.labels:
        refuse_unknown(file.labels, fields, f"{path}: labels names {quote(file.labels)}, which is no field.")
    if file.review_below is not None and CONFIDENCE not in fields:
        sureness = {
            "type": "number",
            "minimum": 0,
            "maximum": 1,
            "description": "How sure you are of this record",
        }
        output = _with_field(output, CONFIDENCE, sureness)
    id_key = "record_id" if "id" in fields else "id"
    asked, template = output, file.prompt
    if file.chunk_records > 1:
        asked, template = _list_of(output, id_key), f"{template.rstrip()}\n\n{MANY.format(id=id_key)}"
    settings = {"skill": file.name, "chunk_records": file.chunk_records}
    prompt = Prompt(with_schema(template, asked, file.show_schema), REVIEW, settings, asked)
    check = usercode.load_function(file.check, path.parent, f"{path}: check", "check") if file.check else None
    arm = defended_arm(file.name, file, prompt, Parameters(), FORMER_LIMIT, check, str(path))
    if not arm.model:
        raise InputError(f"{path}: {NO_MODEL}")
    chunking = Chunking(inputs, file.window, file.chunk_records, file.retries + 1, id_key, file.labels)
    arm = replace(
        arm,
        # The skill does the retrying, so that it happens in one place.
        model=replace(arm.model, attempts=1),
        defence=replace(arm.defence or Defence(), schema=output),
        tools=[_tool(tool, path) for tool in file.tools],
        procedure=msgspec.to_builtins(chunking),
    )
    return Skill(path, file, arm)


def _tool(tool: Tool, path: Path) -> Tool:
    where = f"tools.{tool.name}"
    handle = usercode.load_function(tool.function, path.parent, f"{path}: {where}.function", tool.name)
    schema = tool.parameters or {"type": "object", "properties": {}}
    return replace(tool, function=handle, parameters=vetted(schema, path, path.parent, f"{where}.parameters"))


def _with_field(schema: Schema, name: str, field: Schema, first: bool = False) -> Schema:
    properties, required = schema.get("properties", {}), schema.get("required", [])
    ordered = {name: field} | properties if first else properties | {name: field}
    return {**schema, "properties": ordered, "required": [name, *required] if first else [*required, name]}


def _list_of(output: Schema, id_key: str) -> Schema:
    shared: Schema = {key: output[key] for key in ("$schema", "$defs", "definitions") if key in output}
    record = {key: each for key, each in output.items() if key not in shared}
    item = _with_field(record, id_key, {"type": "string"}, first=True)
    return closed({"results": {"type": "array", "items": item}}, ["results"]) | shared


def skill_text(arm: Arm, schema: Schema, study: str, check: str | None) -> str:
    """Write a skill file that sends the very requests that the arm sent."""
    if not arm.model or arm.target or arm.procedure or not schema:
        raise InputError(
            f"{study}: only an extraction arm with a model, and not yet a skill, can become one."
        )
    defence = arm.defence or Defence()

    def model_keys(model: Model) -> dict[str, Any]:
        keys = {
            "model": model.name,
            "api_base": model.api_base,
            "api_key_env": model.api_key_env,
            "price": model.price,
            "headers": model.headers,
        }
        own = {key: value for key, value in model.params.items() if key not in model.defaults}
        named = {key: own.get(key) for key in (*SAMPLING, "max_tokens") if key not in model.defaults}
        others = {key: value for key, value in own.items() if key not in named}
        given = {key: value for key, value in keys.items() if value} | named
        return given | {"params": others} if others else given

    keys = {
        "name": "-".join("".join(c if c.isalnum() else " " for c in arm.name).split()) or "skill",
        "description": f"The arm {arm.name} of the study {study}. Say here what it does, for the router.",
        **model_keys(arm.model),
        **({"review": model_keys(arm.reviewer)} if arm.reviewer else {}),
        "prompt": arm.prompt,
        "show_schema": False,
        "input_schema": TEXT_INPUT,
        "output_schema": defence.schema or schema,
        **({"check": check} if check else {}),
        "constrained": bool(defence.response_format),
        "contract": list(defence.enforced),
        "repairs": defence.repairs,
        "repair_example": defence.example,
        "stop_on_loop": defence.stop_on_loop,
        "chunk_records": 1,
        "window": 128_000,
        "review_below": 0.7 if CONFIDENCE in fields_of(schema, schema) else None,
    }
    return yaml_text(msgspec.to_builtins(keys))
