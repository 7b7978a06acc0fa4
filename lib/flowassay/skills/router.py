"""Choosing among skills by their descriptions, and measuring how often that goes wrong."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from flowassay.defence import loop
from flowassay.defence.contracts import SchemaContract
from flowassay.errors import InputError, quote, suggest
from flowassay.inputs.sheets import cell_text, read_sheet
from flowassay.records import Arm, Defence
from flowassay.skills.gate import share_of
from flowassay.skills.skill import Skill
from flowassay.targets.calls.client import asker
from flowassay.targets.table import targets_of

NONE = "none"
PROMPT = (
    "Choose the skill that does what the user's request asks for.\n\n{skills}\n\n"
    'If no skill does exactly that, choose "none". Answer with only {{"skill": "<name>"}}.'
)


@dataclass(frozen=True)
class Routing:
    """The `skill` for a request: "none" if none fits, and None, with an `error`, if the router failed."""

    request: str
    skill: str | None
    error: str = ""


async def route(requests: Sequence[str], skills: Sequence[Skill]) -> list[Routing]:
    """Choose a skill for each request, with the first skill's model at temperature 0."""
    names = [skill.file.name for skill in skills]
    if len({*names, NONE}) <= len(names):
        raise InputError(f'Skills need distinct names other than "none": {", ".join(names)}.')
    first, model = skills[0].file, skills[0].arm.model
    assert model
    if "temperature" in model.params:
        model = replace(
            model, params=model.params | {"temperature": 0}, defaults=(*model.defaults, "temperature")
        )
    listed = "\n".join(f"- {skill.file.name}: {skill.file.description.strip()}" for skill in skills)
    arm = Arm(
        "router", replace(model, attempts=None), PROMPT.format(skills=listed), defence=Defence(repairs=1)
    )
    contract = SchemaContract(
        {"type": "object", "properties": {"skill": {"enum": [*names, NONE]}}, "required": ["skill"]}
    )
    targets = targets_of(arm)
    ask = asker(targets, first.timeout, first.concurrency)

    async def choose(request: str) -> Routing:
        answer = await loop.answer(arm, targets, [request], contract, ask)
        if error := answer.steps[-1].error or " ".join(each.message for each in answer.steps[-1].violations):
            return Routing(request, None, error)
        return Routing(request, contract.find(answer.output, None).value["skill"])

    return list(await asyncio.gather(*map(choose, requests)))


def read_labelled(path: Path, skills: Sequence[Skill]) -> list[tuple[str, str]]:
    """Read the columns `request` and `skill`. An empty skill means that none fits."""
    sheet = read_sheet(path, ("request", "skill"))
    names = {name.casefold(): name for name in [NONE, *(skill.file.name for skill in skills)]}
    labelled = []
    for number, row in sheet.rows.items():
        name = cell_text(row.get("skill", NONE))
        if "request" not in row:
            raise InputError(f"{sheet.place(number)}: the request is empty.")
        if name.casefold() not in names:
            fix = suggest(name, names.values())
            raise InputError(f"{sheet.place(number)}: there is no skill {quote(name)}. {fix}")
        labelled.append((cell_text(row["request"]), names[name.casefold()]))
    if not labelled:
        raise InputError(f"{path}: there are no requests under the header.")
    return labelled


def routing_report(routes: Sequence[Routing], labels: Sequence[str]) -> str:
    """Describe how often the routes differ from their labels, and list those that do."""
    judged = [(route, label) for route, label in zip(routes, labels, strict=True) if route.skill]
    where_none_fits = [route.skill for route, label in judged if label == NONE]
    where_one_fits = [(route.skill, label) for route, label in judged if label != NONE]
    rates = {
        "Right": [route.skill == label for route, label in judged],
        "False triggers, where no skill fits": [skill != NONE for skill in where_none_fits],
        "The wrong skill, where one fits": [skill not in (label, NONE) for skill, label in where_one_fits],
        "Missed, where one fits": [skill == NONE for skill, _ in where_one_fits],
    }
    lines = [
        f"{name}: {sum(hits)} of {len(hits)}, {share_of(hits)[1]}" for name, hits in rates.items() if hits
    ]
    for route, label in judged:
        if route.skill != label:
            lines.append(f"{quote(route.request)} went to {route.skill}; expected {label}.")
    lines += [f"{quote(route.request)} got no answer: {route.error}" for route in routes if not route.skill]
    return "\n".join(lines)
