"""A route, from its keys in a study file."""

import re
from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs.sheets import cell_text, column_key
from flowassay.inputs.validation import Strict, convert
from flowassay.records import Case, Route


class RouteFile(Strict, frozen=True, kw_only=True):
    by: str = ""
    to: dict[str, str | int] = {}
    patterns: dict[str, str | int] = {}
    default: str | int = ""
    fallback: str | int = ""
    declines: str = ""


def read_route(keys: Any, arms: Collection[str], cases: list[Case], where: str) -> Route:
    """Check a route against the `arms` that it may use and all of the study's cases."""
    file = convert(keys, RouteFile, where)
    to, patterns = ({key: str(arm) for key, arm in each.items()} for each in (file.to, file.patterns))
    route = Route(column_key(file.by), to, patterns, str(file.default), str(file.fallback), file.declines)
    for name in route.arms:
        refuse_unknown(name, arms, f"{where} names {quote(name)}, which is no arm, or is a route itself.")
    for pattern in [*patterns, route.declines]:
        try:
            re.compile(pattern)
        except re.error as error:
            raise InputError(f"{where}: {quote(pattern)} is no regular expression: {error}.") from None
    if bool(route.by) != bool(to):
        raise InputError(
            f"{where}: by names a tag, and to gives an arm for its values. Give both, or neither."
        )
    if route.declines and not route.fallback:
        raise InputError(f"{where}: declines says when to fall back, so it needs a fallback.")
    if route.by:
        tags = dict.fromkeys(tag for case in cases for tag in case.tags)
        refuse_unknown(route.by, tags, f"{where}.by names {quote(file.by)}, which no case has.")
        values = {
            case.tags[route.by].casefold(): case.tags[route.by] for case in cases if route.by in case.tags
        }
        for value in to:
            refuse_unknown(
                cell_text(value).casefold(), values, f"{where}.to: no case has the {route.by} {quote(value)}."
            )
        route = replace(route, to={values[cell_text(value).casefold()]: arm for value, arm in to.items()})
    if case := next((case for case in cases if not route.first_for(case)), None):
        raise InputError(f"{where} sends the case {quote(case.id)} nowhere. Give it a default.")
    return route
