"""The chat messages of cases."""

import re
from typing import Any

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs.files import json_in
from flowassay.inputs.sheets import Sheet
from flowassay.records import Message, Messages

ROLES = "system", "developer", "user", "assistant", "tool"
_KEYS = "name", "tool_calls", "tool_call_id"


def take_messages(sheet: Sheet, with_files: set[int]) -> dict[int, Messages]:
    """Remove each row's chat, and make its last message the row's input if there is no other.

    A column `messages` that holds no list of objects is a tag, and an `input` that is no chat is text.
    """
    cells = sheet.cells("messages")
    chats = {}
    if any(map(_lists_objects, cells.values())):
        chats = {number: sheet.rows[number].pop("messages") for number in cells}
    for number, cell in sheet.cells("input").items():
        if number not in chats and _asks_as_a_chat(cell):
            chats[number] = sheet.rows[number].pop("input")
    taken = {}
    for number, chat in chats.items():
        place, row = sheet.place(number), sheet.rows[number]
        chat = json_in(chat, sheet.path, number) if _lists_objects(chat) and isinstance(chat, str) else chat
        if not isinstance(chat := [] if chat == "[]" else chat, list):
            raise InputError(f"{place}: messages must be a list of objects, each with a role and content.")
        messages = [_message(each, f"{place}, message {at}") for at, each in enumerate(chat, 1)]
        if messages and "input" not in row:
            if messages[-1]["role"] == "user":
                row["input"] = messages.pop()["content"]
            elif number not in with_files:
                raise InputError(
                    f"{place}: the last message must be the user's, unless an input follows. "
                    "The right answer belongs under expected."
                )
        taken[number] = messages
    return taken


def _lists_objects(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(re.match(r"\s*\[\s*\{", cell))
    return isinstance(cell, list) and any(isinstance(each, dict) for each in cell)


def _asks_as_a_chat(cell: Any) -> bool:
    """A list of other records, or a finished conversation, is data for the model to read."""
    if not (isinstance(cell, list) and cell and all(isinstance(each, dict) for each in cell)):
        return False
    roles = [str(each.get("role")).casefold() for each in cell]
    return set(roles) <= set(ROLES) and roles[-1] == "user" and "content" in cell[-1]


def _message(given: Any, place: str) -> Message:
    if not isinstance(given, dict) or "role" not in given:
        raise InputError(f"{place}: a message is an object with a role and content.")
    role, content = str(given["role"]).strip().casefold(), given.get("content")
    refuse_unknown(role, ROLES, f"{place}: the role cannot be {quote(given['role'])}.")
    if isinstance(content, list):
        texts = [part.get("text") if isinstance(part, dict) else part for part in content]
        if not all(isinstance(text, str) for text in texts):
            raise InputError(f'{place}: a message holds only text. Name images and PDFs in a column "file".')
        content = "\n\n".join(map(str, texts))
    if not (isinstance(content, str) and content.strip()) and not given.get("tool_calls"):
        raise InputError(f"{place}: the message has no text as its content.")
    extras = {key: given[key] for key in _KEYS if given.get(key)}
    return {"role": "system" if role == "developer" else role, "content": content, **extras}
