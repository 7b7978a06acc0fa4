"""The table of targets. Nothing else asks what answers for an arm."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from flowassay.records import Arm
from flowassay.targets.dify import DifyEndpoint, read_app
from flowassay.targets.function import FunctionEndpoint, read_function
from flowassay.targets.http import ServiceEndpoint, read_service
from flowassay.targets.model.endpoint import ModelEndpoint
from flowassay.targets.own_agent import OwnAgent
from flowassay.targets.target import Target
from flowassay.targets.workflow import WorkflowTarget


@dataclass(frozen=True)
class TargetType:
    """A target that an arm names by a key of its own, in any kind of study.

    `read` is given the key's value, the study's folder and the place for an error. It returns the JSON that
    `arm.target` keeps under the key, which must change whenever the answers can. `build` makes no call.
    With keys `beside` its own in an arm, `read` is given all of them together.
    """

    read: Callable[[Any, Path, str], Any]
    build: Callable[[Arm], Target]
    takes_model: bool = False
    beside: tuple[str, ...] = ()


# By their keys in a study file. `model` and `agent` have places of their own in an arm.
TARGETS: dict[str, TargetType] = {
    "function": TargetType(read_function, FunctionEndpoint),
    "http": TargetType(read_service, ServiceEndpoint),
    "dify": TargetType(read_app, DifyEndpoint),
    # Only a platform can read an export, so `kinds.exports` does that once the cases are known.
    "workflow": TargetType(
        lambda keys, folder, where: keys,
        WorkflowTarget,
        takes_model=True,
        beside=("input", "inputs", "answer", "fixtures", "today", "nodes"),
    ),
}


def targets_of(arm: Arm) -> list[Target]:
    """Build what answers for the arm, and then its reviewer if it has one. An arm that names nothing has none."""
    answering: Target
    if arm.target:
        answering = TARGETS[next(iter(arm.target))].build(arm)
    elif handle := arm.procedure.get("agent"):
        answering = OwnAgent(handle)
    elif arm.model:
        answering = ModelEndpoint(arm.model)
    else:
        return []
    return [answering, ModelEndpoint(arm.reviewer)] if arm.reviewer else [answering]


def with_what_it_ignores(arm: Arm) -> Arm:
    """Mark a system that is never given the study's prompt, so that an edit to that samples nothing again."""
    if arm.target and not any(target.reads_prompt for target in targets_of(arm)):
        return replace(arm, ignores_prompt=True)
    return arm
