"""Choosing among skills by their descriptions, and measuring how often that goes wrong."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from flowassay.defence import loop
from flowassay.defence.contracts import SchemaContract
from flowassay.errors import InputError, quote, suggest
from flowassay.inputs.jsontext import find_json
from flowassay.inputs.sheets import cell_text, read_sheet
from flowassay.records import Arm, Defence
from flowassay.skills.skill import PARAMETERS, Skill
from flowassay.stats.intervals import mean_interval
from flowassay.study.arms import model_of
from flowassay.targets.calls.client import asker
from flowassay.targets.table import targets_of

NONE = "none"
PROMPT = (
    "Choose the skill that does what the user's request asks for.\n\n{skills}\n\n"
    'If no skill does exactly that, choose "none". Answer with only {{"skill": "<name>"}}.'
)


@dataclass(frozen=True)
class Route:
    """The `skill` for a request: "none" if none fits, and None, with an `error`, if the router failed."""

    request: str
    skill: str | None
    error: str = ""


async def route(requests: Sequence[str], skills: Sequence[Skill]) -> list[Route]:
    """Choose a skill for each request, with the first skill's model at temperature 0."""
    names = [skill.file.name for skill in skills]
    if len({*names, NONE}) <= len(names):
        raise InputError(f'Skills need distinct names other than "none": {", ".join(names)}.')
    first = skills[0].file
    if "temperature" in skills[0].arm.description:
        first = replace(first, params=first.params | {"temperature": 0})
    listed = "\n".join(f"- {skill.file.name}: {skill.file.description.strip()}" for skill in skills)
    model = model_of(first, PARAMETERS, first.name)
    arm = Arm("router", model, PROMPT.format(skills=listed), defence=Defence(repairs=1))
    contract = SchemaContract(
        {"type": "object", "properties": {"skill": {"enum": [*names, NONE]}}, "required": ["skill"]}
    )
    targets = targets_of(arm)
    ask = asker(targets, first.timeout, first.concurrency)

    async def choose(request: str) -> Route:
        answer = await loop.answer(arm, targets, [request], contract, ask)
        if error := answer.steps[-1].error or " ".join(each.message for each in answer.steps[-1].violations):
            return Route(request, None, error)
        return Route(request, find_json(answer.output, "skill").value["skill"])

    return list(await asyncio.gather(*map(choose, requests)))


def read_labelled(path: Path, skills: Sequence[Skill]) -> list[tuple[str, str]]:
    """Read the columns `request` and `skill`. An empty skill means that none fits."""
    sheet = read_sheet(path, ("request", "skill"))
    names = {name.casefold(): name for name in [NONE, *(skill.file.name for skill in skills)]}
    labelled = []
    for number, row in sheet.rows.items():
        name = cell_text(row.get("skill", NONE))
        if "request" not in row or name.casefold() not in names:
            problem = (
                f"there is no skill {quote(name)}. {suggest(name, names.values())}"
                if "request" in row
                else "the request is empty."
            )
            raise InputError(f"{sheet.place(number)}: {problem}")
        labelled.append((cell_text(row["request"]), names[name.casefold()]))
    if not labelled:
        raise InputError(f"{path}: there are no requests under the header.")
    return labelled


def routing_report(routes: Sequence[Route], labels: Sequence[str]) -> str:
    """Describe how often the routes differ from their labels, and list those that do."""
    judged = [(route, label) for route, label in zip(routes, labels, strict=True) if route.skill]
    rates = {
        "Right": [route.skill == label for route, label in judged],
        "False triggers, where no skill fits": [
            route.skill != NONE for route, label in judged if label == NONE
        ],
        "The wrong skill, where one fits": [
            route.skill not in (label, NONE) for route, label in judged if label != NONE
        ],
        "Missed, where one fits": [route.skill == NONE for route, label in judged if label != NONE],
    }
    lines = []
    for name, hits in rates.items():
        if hits:
            found = mean_interval(hits, range(len(hits)), len(hits))
            lines.append(
                f"{name}: {sum(hits)} of {len(hits)}, {found.estimate:.1%} "
                f"(95% interval {found.low:.1%} to {found.high:.1%})"
            )
    lines += [
        f"{quote(route.request)} went to {route.skill}; expected {label}."
        for route, label in judged
        if route.skill != label
    ]
    return "\n".join(
        lines
        + [f"{quote(route.request)} got no answer: {route.error}" for route in routes if not route.skill]
    )
