"""A chatflow's conversation before a case: its memory, and the variables that earlier turns have set."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from flowassay.errors import InputError, quote
from flowassay.platforms.dify.engine.export import Data, Export, assigned_by
from flowassay.platforms.testing.fixtures import Exchange
from flowassay.records import Case, Messages
from flowassay.targets.systems import history_of
from flowassay.targets.target import Request


def split(request: Request) -> tuple[list[Exchange], Request]:
    """Give the earlier turns, and the request without them. Raise ValueError if a chatflow could not have had them."""
    earlier = history_of(request)
    return _exchanges(earlier), replace(request, parts=[request.parts[0], *request.parts[1 + len(earlier) :]])


def _exchanges(messages: Messages) -> list[Exchange]:
    roles = ["tool" if each.get("tool_calls") else each["role"] for each in messages]
    if roles != ["user", "assistant"] * (len(roles) // 2):
        raise ValueError(
            "a chatflow remembers only pairs of a user's message and its answer, "
            f"and the earlier messages are by {', '.join(roles)}"
        )
    pairs = zip(messages[::2], messages[1::2], strict=True)
    return [Exchange(query=asked["content"], answer=said["content"]) for asked, said in pairs]


def carried_variables(
    export: Export,
    live: Collection[str],
    private: Collection[str],
    given: Data,
    cases: Sequence[Case],
    where: str,
) -> list[str]:
    """List the variables that a trial keeps for the next turn. Refuse cases whose turn would start from wrong ones.

    The `private` nodes handle a secret, and the fixtures have `given` some variables their first values.
    """
    written = [
        (path[1], node)
        for node in live
        for path in assigned_by(export.nodes[node])
        if path[0] == "conversation" and path[1:] and path[1] in export.conversation
    ]
    unkept = {name: "could hold a secret" for name, node in written if node in private}
    unkept |= {
        name: "holds files"
        for name, _ in written
        if "file" in str(export.conversation[name].get("value_type"))
    }
    for case in cases:
        for name, why in unkept.items() if case.follows else ():
            raise InputError(
                f"{where}: the case {quote(case.id)} follows another, and a run cannot keep the conversation "
                f"variable {quote(name)} between them, as it {why}."
            )
        unknown = [name for name, _ in written if name not in given]
        if case.messages and (unknown or (written and case.follows)):
            raise InputError(
                f"{where}: the case {quote(case.id)} has earlier messages, which do not say what the conversation "
                f"variable {quote((unknown or written[0])[0])} holds after them. Write each turn as a case that "
                "follows the one before, or give the value under fixtures.conversation."
            )
    return sorted({name for name, _ in written} - unkept.keys())
