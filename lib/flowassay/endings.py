"""The one table of ways in which a call can end badly, and whose doing each one is."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal


@dataclass(frozen=True)
class Ending:
    """A bad end, known by the `wording` of an error or by a reply's `finish_reasons`, in lower case.

    A failure and a refusal both count against the arm. An outage leaves the trial missing, to be tried again.
    """

    name: str
    whose: Literal["failure", "refusal", "outage"]
    wording: str
    finish_reasons: str = ""


CRASHED = "Crashed"
# A workflow's node failed on what its model said.
UNREAD = "UnreadReply"
# The finish reason of a workflow whose answer is whole, though a reply on the way to it was cut off.
CUT_OFF_INSIDE = "length in a node"
# The first match decides, as a rate limit may well speak of too many tokens. An error that matches no row is an
# outage, and a reply with any other finish reason is graded as it stands.
ENDINGS = (
    Ending(CRASHED, "failure", f"^{CRASHED}"),
    Ending(UNREAD, "failure", f"^{UNREAD}"),
    _OUTAGE := Ending(
        "BadReply",
        "outage",
        r"^(Authentication|NotFound|Setup|Connection)Error|^(NotSent|UnsupportedParams)"
        r"|rate.?limit|per min|\b[TR]PM\b|quota|overloaded"
        r"|your (account|access|api.key)|temporar|unavailable|try again later|timed? ?out"
        r"|\b(code|status|HTTP)\W*50[234]\b",
        "error failed exception abort aborted cancelled network_error insufficient_system_resource engine_overloaded "
        "missing_thought_signature",
    ),
    Ending(
        "ContextWindowExceededError",
        "failure",
        r"ContextWindowExceeded|^TooLong|context.?(length|window|size|limit|overflow)|maximum (model|prompt) length"
        r"|(prompt|input|request|message|payload|entity)\b[\w ]{0,30} too[ _](long|large|big)|too many (input )?tokens"
        r"|(input|prompt) (token count|tokens|length).{0,40}(exceed|limit)|range of input length"
        r"|exceeds? (the )?(model's )?max(imum)? (number of )?(input )?tokens|string_above_max_length",
    ),
    Ending(
        "ContentPolicyViolationError",
        "refusal",
        r"content.?(management )?(policy|filter)|ResponsibleAIPolicy|inappropriate content|data.?inspection.?failed"
        r"|prohibited.content|content exists risk|usage polic|safety (system|filter|setting)|(was|been) flagged",
        "refusal content_filter content_filtered guardrail_intervened safety recitation blocklist prohibited_content "
        "spii sensitive",
    ),
    Ending(
        "MalformedCall",
        "failure",
        r"MalformedCall|malformed.(function|tool).call|tool_use_failed|json_validate_failed"
        r"|failed to (call a function|generate json|parse tool call)|error parsing tool call"
        r"|invalid sequence as part of ToolUse",
        "malformed_function_call malformed_response malformed_tool_use malformed_model_output unexpected_tool_call "
        "too_many_tool_calls",
    ),
)
_BY_FINISH_REASON = {reason: ending for ending in ENDINGS for reason in ending.finish_reasons.split()}


@lru_cache
def named_ending(error: str) -> Ending | None:
    """Find the row that an error's text speaks of. Each row's name is itself recognized, so it can stand in for it."""
    return next((each for each in ENDINGS if re.search(each.wording, error, re.I)), None)


def ending_of(error: str) -> Ending:
    """Find the row for an error's text. One that is not known is an outage."""
    return named_ending(error) or _OUTAGE


def input_error(error: str) -> str | None:
    """Name the error if it counts against the arm, or give None for an outage."""
    ending = ending_of(error)
    return None if ending.whose == "outage" else ending.name


def finish_error(finish_reason: str | None) -> str | None:
    """Word the error that a finish reason stands for, or give None if the reply is an answer."""
    ending = _BY_FINISH_REASON.get((finish_reason or "").strip().casefold())
    return f"{ending.name}: the reply ended with {finish_reason}" if ending else None
