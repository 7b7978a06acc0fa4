"""A task's tests: what arrives, what the services hold, and what must happen."""

from datetime import datetime
from typing import Any, ClassVar, Literal

from flowassay.inputs.validation import Strict

Data = dict[str, dict[str, Any]]

STORES = ("database", "sheet", "crm")
FILL_IN = "<fill in>"  # A fixture that still holds this counts as not given.
READING_METHODS = ("GET", "HEAD", "OPTIONS")


class Calls(Strict, frozen=True, kw_only=True):
    """Calls to a service: all of them, those to one target, or those whose parameters contain `when`.

    `status` is what a web service answers to such a call, if it is one that fails.
    """

    service: str = "approval"
    target: str = ""
    when: str = ""
    status: int = 503


class ModelReply(Strict, frozen=True, kw_only=True):
    """What an LLM node concludes from a prompt that contains the text `when`.

    `text` is its reply word for word. An agent first calls the `tools`, given by name with their arguments.
    """

    when: str = ""
    choice: str = ""
    fields: dict[str, Any] = {}
    text: str | None = None
    tools: dict[str, dict[str, Any]] = {}


class ExpectedEffect(Strict, frozen=True, kw_only=True):
    """One effect. Its text has the `mentions`, LLM text made from `ai_from`, and nothing of `omits`.

    `reads` is that whole text, or its lines. `document` is the id of a spreadsheet or a base, `target_id` the id
    behind the target's name, and `recipient` says where a mail lists its target.
    Those, `headers` and `attachments` are checked only if they are given.
    """

    service: str
    target: str = ""
    change: Literal["added", "changed", "removed"] = "added"
    values: dict[str, Any] = {}
    mentions: list[str | int | float] = []
    ai_from: list[str | int | float] = []
    omits: list[str | int | float] = []
    reads: str | list[str] | None = None
    document: str | None = None
    target_id: str | int | None = None
    recipient: Literal["to", "cc", "bcc"] | None = None
    headers: dict[str, str | int | float | bool | None] = {}
    attachments: list[str] | None = None


class Exchange(Strict, frozen=True, kw_only=True):
    """An earlier turn of a conversation."""

    query: str
    answer: str


class Test(Strict, frozen=True, kw_only=True):
    """An input and all its effects, in any order. `data` replaces the task's fixtures, target by target.

    `trigger` names the node that starts the run, and `now` is its exact time. `outputs` are values that the
    workflow must return, or a list with each of its items. `query` is a request's query, or a chat's message, or
    its messages in turn. `history` is what that chat remembers from before them. If it is `exact`, outputs and
    effects may have no keys but the expected ones.
    """

    # An answer to a task may fairly have a model word a message, so a fact in that model's prompt is mentioned.
    prompts_mention: ClassVar[bool] = True

    name: str
    input: dict[str, Any] = {}
    query: dict[str, Any] | str | list[str] = {}
    history: list[Exchange] = []
    headers: dict[str, str] = {}
    trigger: str = ""
    today: str = "2027-03-15"
    now: datetime | None = None
    data: Data = {}
    ai: list[ModelReply] = []
    rejects: list[Calls] = []
    comment: str = "No comment"
    fail: list[Calls] = []
    expect: list[ExpectedEffect] = []
    outputs: dict[str, Any] | list[Any] | None = None
    status: int | None = None
    exact: bool = False
