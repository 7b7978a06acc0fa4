"""How an export names a table, a tab or a channel: by name, by URL, or by an id that was picked from a list."""

import re
from collections.abc import Iterator
from typing import Any

from flowassay.inputs.jsontext import at
from flowassay.platforms.reading import as_dict
from flowassay.platforms.testing.values import address, as_text


def table_name(locator: Any) -> str:
    """Give the name of a table, or nothing if an expression gives it."""
    shown = at(locator, "cachedResultName") if at(locator, "mode") == "list" else None
    name = shown or (locator.get("value") if isinstance(locator, dict) else locator)
    if not isinstance(name, str) or name.startswith("="):
        return ""
    in_url = at(locator, "mode") == "url" and re.search(r"gid=\d+|(?<=/)tbl\w+", name)
    return in_url[0] if in_url else name


def picked(value: Any) -> Iterator[tuple[Any, Any]]:
    """Give each id that was picked from a list in the editor, with the name that the list showed."""
    if isinstance(value, dict) and value.get("mode") == "list" and value.get("cachedResultName"):
        yield value.get("value"), value["cachedResultName"]
    elif isinstance(value, dict):
        for each in value.values():
            yield from picked(each)


def id_behind(target: str, parameters: dict[str, Any]) -> str:
    """Give the id by which a node picked its target. n8n goes by that alone, whatever name is shown."""
    own = {key: each for key, each in parameters.items() if key not in ("documentId", "base")}
    return next((as_text(key) for key, name in picked(own) if address(name) == address(target)), "")


def with_findable_tab(parameters: dict[str, Any]) -> dict[str, Any]:
    """Have a Sheets node look for its tab by name, if a template has left a placeholder for the tab's number."""
    tab = as_dict(parameters.get("sheetName"))
    if tab.get("mode") not in ("list", "id") or re.fullmatch(
        r"(?s)(gid=)?\d*|=.*", as_text(tab.get("value"))
    ):
        return parameters
    return parameters | {"sheetName": {"__rl": True, "mode": "name", "value": table_name(tab)}}


def plain(value: Any) -> Any:
    """Give parameters without what only the editor uses, and without those that are empty."""
    if isinstance(value, list):
        return list(map(plain, value))
    if not isinstance(value, dict):
        return value
    if value.get("__rl") or value.keys() == {"mode", "value"}:
        return value.get("value")
    kept = {
        key: plain(each) for key, each in value.items() if not (key == "schema" and "mappingMode" in value)
    }
    return {key: each for key, each in kept.items() if each not in (None, "", [], {})}
