"""Errors that another tool recorded: which are outages, and how they are stored."""

import re
from functools import lru_cache

from flowassay.endings import finish_error, input_error
from flowassay.records import Step

# A tool's own message can hold a provider's whole reply, and with it a key.
FAILED = "The tool that wrote the log recorded an error here."

# A client library's own name for the error settles it, whatever the rest of the message says.
CLIENT_ERROR = re.compile(
    r"(RateLimit|API\w*|Authentication|PermissionDenied|InternalServer|ServiceUnavailable|BadRequest|Overloaded"
    r"|Connect(ion)?|HTTP(Status)?)(Error|Exception)|Error code: [45]\d\d"
)
_OUTAGE = re.compile(
    r"rate.?limit|too many requests|\bquota\b|_quota|overloaded|timed?.?out|deadline.?exceeded|bad gateway|outage"
    r"|(service|model|server|provider|temporarily).?(is )?(unavailable|down|busy)|resource.?exhausted|throttl"
    r"|connection.?(reset|refused|closed|aborted|lost)|(cannot|could not|failed to|unable to) connect|\bECONN"
    r"|(api|server|provider|http|service|upstream|internal|infrastructure|network|connection|authentication|request)"
    r".?(call.)?(error|exception|fail)|401 unauthori|403 forbidden|(api|bad).?key|^unauthori[sz]ed$|^unavailable$"
    r"|(http|status|code|error)\W*(40[0-48]|429|5[02]\d)\b|^(40[0-48]|429|5[02]\d)(\.0)?$|超时|限流",
    re.I,
)


def is_outage(text: str) -> bool:
    """Tell whether an error's text speaks of the provider or the connection."""
    return bool(CLIENT_ERROR.search(text) or _OUTAGE.search(text))


@lru_cache
def ended_in_error(finish_reason: str | None) -> bool:
    """Tell whether a finish reason says that the provider broke off."""
    error = finish_error(finish_reason)
    return not input_error(error) if error else is_outage((finish_reason or "").strip())


def error_step(text: str) -> Step:
    """Make the step for an error. Of its text, only the name of an error that the input caused is kept."""
    name = input_error(text)
    return Step("imported", error=f"{name}: {FAILED}" if name else FAILED)
