"""What a piece of JavaScript does with n8n's variables: the nodes that it reads, and the names that it gets wrong."""

from collections.abc import Collection, Iterator

from flowassay.errors import closest, quote, suggest
from flowassay.platforms.graph import IfMissing, Node, Reference
from flowassay.platforms.javascript import Place, Step, bound_names, chains, standard_names, text
from flowassay.platforms.rules import Findings, error_if

INPUT = "$json"
VARIABLES = (
    "$", "$json", "$input", "$binary", "$node", "$items", "$item", "$now", "$today", "$env", "$vars", "$secrets",
    "$workflow", "$execution", "$executionId", "$resumeWebhookUrl", "$evaluation", "$prevNode", "$runIndex",
    "$itemIndex", "$mode", "$parameter", "$rawParameter", "$self", "$data", "$position", "$thisItem",
    "$thisItemIndex", "$thisRunIndex", "$nodeVersion", "$nodeId", "$webhookId", "$agentInfo", "$tool", "$fromAI",
    "$fromAi", "$fromai", "$jmespath", "$jmesPath", "$evaluateExpression", "$getPairedItem",
    "DateTime", "Duration", "Interval",
)  # fmt: skip
ITEM_KEYS = ("json", "binary", "pairedItem", "error", "index")
_METHODS = ("first", "last", "all", "itemMatching", "pairedItem")
_MEMBERS = (*_METHODS, "item", "params", "context", "isExecuted")


def references(script: list[Place], param: str) -> Iterator[Reference]:
    own = bound_names(script)  # As in `const $ = cheerio.load(page)`, after which $("div") is no node.
    asks_first = any(
        each.syntax.type == "property_identifier" and text(each.syntax) == "isExecuted" for each in script
    )
    for place, name, steps in chains(script):
        if name not in own and (read := reference(name, steps, param)):
            if asks_first or place.caught:
                yield _with(read, "ignored")
            else:
                yield _with(read, "may fail") if place.conditional and read.if_missing == "fails" else read


def _with(read: Reference, if_missing: IfMissing) -> Reference:
    return Reference(read.node, read.field, param=read.param, if_missing=if_missing, paired=read.paired)


def reference(name: str, steps: list[Step], param: str = "") -> Reference | None:
    """Give what a chain reads: `$json.a`, `$('A').item.json.a`, `$node.A.json.a` and their like."""
    if name == INPUT:
        return Reference(INPUT, field, param=param) if (field := _field(steps)) else None
    if name not in ("$", "$node", "$items") or not steps or steps[0].name is None:
        return None
    if steps[0].is_call == (name == "$node"):
        return None
    rest = steps[1:]
    then = rest[0].name if rest else None
    if name == "$":
        rest = rest[1:] if then == "item" else rest[2:] if then in ("first", "last") else []
    field = _field(rest[1:]) if rest[:1] == [Step(False, "json")] else ""
    if_missing: IfMissing = "ignored" if then in ("params", "parameter", "context") else "fails"
    paired = name == "$" and then in ("item", "itemMatching", "pairedItem")
    return Reference(steps[0].name, field, param=param, if_missing=if_missing, paired=paired)


def _field(steps: list[Step]) -> str:
    """Name the first member, unless it is called, as in `$json.keys()`."""
    return "" if not steps or any(step.is_call for step in steps[:2]) else steps[0].name or ""


def misused_names(node: Node, script: list[Place], param: str, given: Collection[str] | None) -> Findings:
    """Report names that do not exist. `given` has those that n8n adds here, or is None where we do not know them."""
    own = bound_names(script)
    for place, name, steps in chains(script):
        if name in own:
            continue
        if given is not None and not (name in VARIABLES or name in given or name in standard_names()):
            fix = _ADVICE.get(name) or _nearest(name, [*VARIABLES, *given, *sorted(own)[:200]])
            message = f"In {param} it uses {quote(name)}, which is not defined."
            yield error_if(not place.caught, "undefined-name", node.id, message, fix)
        elif fault := _misuse(name, steps):
            yield error_if(not place.caught, "undefined-name", node.id, f"In {param}, {fault[0]}.", fault[1])


_ADVICE = {
    "items": "It exists only in a Code node that runs once for all items. Use $json for the one item.",
    "item": "It exists only in a Code node that runs once for each item. Use $input.all() or $json.",
    "fetch": "Use an HTTP Request node.",
    "process": "Use $env.",
}


def _nearest(name: str, known: list[str]) -> str:
    match = closest(name, known)
    return f"Did you mean {quote(match)}?" if match else f"Read a field of the input as $json.{name}."


def _misuse(name: str, steps: list[Step]) -> tuple[str, str] | None:
    """Say what is wrong with the way to an item, and how to mend it."""
    if name == "$node" and steps[:1] and steps[0].is_call:
        return "$node is no function", "Write $('Name').item.json."
    if name == "$node" and len(steps) > 1 and steps[1].name in (*_METHODS, "item"):
        return f"$node[...] has no {quote(steps[1].name)}", "Write $('Name') in its place."
    if name == "$" and steps[:1] and steps[0].is_call:
        holder, steps = "$(...)", steps[1:]
    elif name == "$input":
        holder = name
    else:
        return None
    if not steps or steps[0].is_call or not (member := steps[0].name):
        return None
    if member not in _MEMBERS:
        fix = f"Write {holder}.item.{member}." if member in ("json", "binary") else suggest(member, _MEMBERS)
        return f"{holder} has no {quote(member)}", fix
    if len(steps) > 1 and steps[1].is_call != (member in _METHODS) and steps[1].name not in ("bind", "call"):
        right = f"{member}()" if member in _METHODS else member
        return (
            f"{holder}.{member} is {'a' if member in _METHODS else 'no'} function",
            f"Write {holder}.{right}.",
        )
    after = steps[1:2] if member == "item" else steps[2:3]
    if member == "all" and after == [Step(False, "json")]:
        return f"{holder}.all() is a list, which has no json", f"Write {holder}.first().json."
    if member in ("item", "first", "last") and after and after[0].name not in (None, *ITEM_KEYS):
        is_method = any(step.is_call for step in steps[2 if member == "item" else 3 :][:1])
        return (
            None if is_method else (f"an item has no {quote(after[0].name)}", "Its fields are under .json.")
        )
    return None
