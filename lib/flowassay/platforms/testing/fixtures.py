"""A task's tests: what arrives, what the services hold, and what must happen."""

from typing import Any, Literal

from flowassay.inputs.validation import Strict

Data = dict[str, dict[str, Any]]


class Calls(Strict, frozen=True, kw_only=True):
    """Calls to a service: all of them, those to one target, or those whose parameters contain `when`."""

    service: str = "approval"
    target: str = ""
    when: str = ""


class ModelReply(Strict, frozen=True, kw_only=True):
    """What an LLM node concludes from a prompt that contains the text `when`."""

    when: str
    choice: str = ""
    fields: dict[str, Any] = {}


class ExpectedEffect(Strict, frozen=True, kw_only=True):
    """One effect. Its wording is free, apart from `mentions` and LLM text made from `ai_from`."""

    service: str
    target: str = ""
    change: Literal["added", "changed", "removed"] = "added"
    values: dict[str, Any] = {}
    mentions: list[str | int | float] = []
    ai_from: list[str | int | float] = []


class Test(Strict, frozen=True, kw_only=True):
    """An input and all its effects, in any order. `data` replaces the task's fixtures, target by target."""

    name: str
    input: dict[str, Any] = {}
    today: str = "2027-03-15"
    data: Data = {}
    ai: list[ModelReply] = []
    rejects: list[Calls] = []
    comment: str = "No comment"
    fail: list[Calls] = []
    expect: list[ExpectedEffect]
