"""The system prompt: four parts, the API one written from the catalogue, and four switches."""

import json
import re
from typing import Any, Literal, get_args

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.platforms.catalogue import TRIGGERS, Catalogue, NodeType, Param
from flowassay.platforms.platform import Platform
from flowassay.study.arms import Prompt
from flowassay.study.studyfile import DefendedArmFile

PromptPart = Literal["task", "api", "format", "examples"]
PARTS: tuple[PromptPart, ...] = get_args(PromptPart)

TASK = (
    "You turn a request into a workflow for an automation platform. The workflow must do what the request "
    "says and nothing else. Keep the request's names, addresses and values exactly as they are written."
)
ONLY_DOCUMENTED = "Use only the node types, parameters, values and outputs that are documented. Invent none."
STRUCTURE_HINTS = (
    "Start with the trigger, and declare there every input that you use. Give every other node an edge from "
    "the node before it. Read data before you test it, and put a loop between a list and any step that "
    "handles one item. A reference must name a node that comes earlier on the same path."
)
PLAN_FIRST = "First list the nodes that you need, one short line each. Then give the JSON."
SWITCHES = {"only_documented": ONLY_DOCUMENTED, "structure_hints": STRUCTURE_HINTS, "plan_first": PLAN_FIRST}
REVIEW = (
    "Check the workflow above against the request and the platform's rules. "
    "Correct every mistake, and answer with the complete workflow."
)


class WorkflowArm(DefendedArmFile, frozen=True, kw_only=True):
    examples: str | list[str] | None = None
    parts: list[PromptPart] | None = None
    only_documented: bool = False
    two_examples: bool = False
    structure_hints: bool = False
    plan_first: bool = False


def build_prompt(platform: Platform, arm: WorkflowArm, template: str | None, where: str) -> Prompt:
    """Write an arm's prompt. A user's `template` is all of it, and may ask for our parts, as in {{api}}."""
    catalogue = platform.catalogue
    parts = [part for part in PARTS if arm.parts is None or part in arm.parts]
    if template is not None:
        parts = [part for part in parts if f"{{{{{part}}}}}" in template]
    examples = _example_names(catalogue, arm, where) if "examples" in parts else []
    if "examples" not in parts and (arm.two_examples or arm.examples not in (None, "none", [])):
        raise InputError(f"{where} asks for examples, but its prompt has no examples part.")
    texts = {
        "task": TASK,
        "api": _api(platform),
        "format": catalogue.format or platform.default_format,
        "examples": _examples(catalogue, examples),
    }
    texts = {part: texts[part] if part in parts else "" for part in PARTS}
    if template is None:
        sections = list(texts.values())
    else:
        sections = [re.sub(r"\{\{(task|api|format|examples)\}\}", lambda match: texts[match[1]], template)]
    switches = [switch for switch in SWITCHES if getattr(arm, switch)]
    sections += [SWITCHES[switch] for switch in switches]
    largest = max((len(catalogue.examples[name].workflow.get("nodes", ())) for name in examples), default=0)
    settings = {"parts": parts, "examples": examples, "example_nodes": largest, "switches": switches}
    return Prompt("\n\n".join(filter(None, sections)), REVIEW, settings, platform.answer_schema())


def _example_names(catalogue: Catalogue, arm: WorkflowArm, where: str) -> list[str]:
    available = list(catalogue.examples)
    if arm.two_examples and (arm.examples is not None or len(available) < 2):
        raise InputError(f"{where}: two_examples needs two examples in the catalogue, and no `examples` key.")
    if arm.examples is None:
        return available[: 2 if arm.two_examples else 1]
    names = [arm.examples] if isinstance(arm.examples, str) else arm.examples
    for name in names:
        refuse_unknown(name, [*available, "none"], f"{where}.examples cannot be {quote(name)}.")
    return [name for name in names if name in available]


def _examples(catalogue: Catalogue, names: list[str]) -> str:
    return "\n\n".join(
        f"Example request: {example.request}\nExample answer: {json.dumps(example.workflow, ensure_ascii=False)}"
        for example in (catalogue.examples[name] for name in names)
    )


def _api(platform: Platform) -> str:
    lines = ["Node types, as type(parameters) -> outputs. A parameter marked ? is optional."]
    lines += [_signature(name, node) for name, node in platform.catalogue.nodes.items()]
    return "\n".join([*lines, *platform.conventions(), *platform.catalogue.notes])


def _signature(name: str, node: NodeType) -> str:
    params = ", ".join(_parameter(*each) for each in node.params.items() if each[1] != Param(required=False))
    outputs: list[Any] = [f"{output}: {kind}" for output, kind in node.outputs.items()]
    if any(param.type == "fields" for param in node.params.values()):
        outputs.append("its fields")
    line = f"- {name}({params}){'*' if node.can_fail else ''}"
    line += f" -> {', '.join(outputs)}" if outputs else ""
    line += f"; branches {', '.join(map(quote, node.ports))}" if node.branches else ""
    line += f"; needs {', '.join(node.needs)}" if node.needs else ""
    about = node.about or ("trigger" if node.effect.action in TRIGGERS else "")
    return f"{line}. {about}" if about else line


def _parameter(name: str, param: Param) -> str:
    words = {"cron": "five-field cron", "timezone": "IANA name"}
    kind = "|".join(map(str, param.enum) if param.enum else (words.get(each, each) for each in param.types))
    text = name if param.required is True else f"{name}?"
    if kind != name and not (kind == "any" and param.schema):
        text += f": {kind}"
    return f"{text} ({param.about})" if param.about else text
