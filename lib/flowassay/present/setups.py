"""What a table of arms says where one arm has a setting and another does not."""

from flowassay.present.words import DOES_NOT_APPLY
from flowassay.records import Arm

__all__ = ["unset"]

# What any arm does without the setting.
_OF_ANY_ARM = {
    "contract": "all the checks",
    "fallback": "on",
    "schema": "the study's",
    "constrained": "no",
    "repairs": "none",
    "reviewer": "none",
    "examples": "none",
    "switches": "none",
    "parts": "none",
}
_OF_AN_EXPORT = {
    "answer": "the workflow's output",
    "today": "the real date",
    "nodes": "the arm's model in all",
    "from fixtures": "none",
    "not sent": "nothing",
    "inputs": "the user's message",
}
# These say what an arm is, or belong to one sort of arm.
_OF_OTHERS = {
    "model",
    "function",
    "http",
    "dify",
    "workflow",
    "route",
    "agent",
    "skill",
    "embedding",
    *_OF_AN_EXPORT,
}


def unset(arm: Arm, setting: str) -> str:
    """Say what holds for an arm whose description lacks the setting. That is seldom "none"."""
    if arm.imported:
        return "not recorded"
    if arm.route:
        return DOES_NOT_APPLY
    if "workflow" in arm.target and setting in _OF_AN_EXPORT:
        return _OF_AN_EXPORT[setting]
    if setting == "pdf":
        return "whole file"
    if setting == "repair_example":
        return arm.defence.example if arm.defence and arm.defence.repairs > 1 else DOES_NOT_APPLY
    is_foreign = setting in _OF_OTHERS or not arm.model
    return _OF_ANY_ARM.get(setting) or (DOES_NOT_APPLY if is_foreign else "the default")
