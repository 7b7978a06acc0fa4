"""Which outputs of a JavaScript script some of its inputs reach, if all that it does with them is to hand them on."""

from collections.abc import Collection, Iterator

from flowassay.platforms.javascript import FUNCTIONS, Syntax, parse, parts, text

_NAMES = ("identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern")
_JOINING = ("template_string", "template_substitution", "parenthesized_expression")


def outputs_reached(
    code: str, doubted: Collection[str], plain: Collection[str]
) -> Iterator[tuple[str, bool | None]]:
    """Give each returned key with False if no `doubted` input reaches it, or None if one is handed on.

    The `plain` inputs are texts or numbers. Nothing is given if the script does anything else with a doubted one.
    """
    root = parse(code)
    mains = [each for each in root.children if text(each.child_by_field_name("name")) == "main"]
    if root.has_error or len(mains) != 1 or not set(doubted) <= set(plain):
        return
    parameters, body = (mains[0].child_by_field_name(each) for each in ("parameters", "body"))
    if not (parameters and body and [each.type for each in parameters.named_children] == ["object_pattern"]):
        return
    declared = parameters.named_children[0].named_children
    returned = [
        each.named_children[:1] for each in _within(body, FUNCTIONS) if each.type == "return_statement"
    ]
    if any(each.type not in _NAMES for each in declared) or any(
        not each or each[0].type != "object" for each in returned
    ):
        return
    members = [member for [each] in returned for member in parts(each)]
    pairs = [
        (each.child_by_field_name("key") or each, each.child_by_field_name("value") or each)
        for each in members
    ]
    if any(key.type not in (*_NAMES, "property_identifier", "string") for key, _ in pairs):
        return
    handed = [value for _, value in pairs if _uses(value, doubted) and _hands_on(value, doubted)]
    is_all = _uses(root, doubted) == sum(_uses(each, doubted) for each in [parameters, *handed])
    if is_all and _uses(root, ("main", "arguments", "eval", "Function")) == 1:
        yield from ((text(key).strip("'\""), None if value in handed else False) for key, value in pairs)


def _hands_on(value: Syntax, doubted: Collection[str]) -> bool:
    if value.type in _JOINING or text(value.child_by_field_name("operator")) == "+":
        return value.type != "unary_expression" and all(
            _hands_on(each, doubted) for each in value.named_children
        )
    return value.type in _NAMES or not _uses(value, doubted) or text(value).removesuffix(".trim()") in doubted


def _within(root: Syntax, closed: Collection[str] = ()) -> Iterator[Syntax]:
    pending = [root]
    while pending:
        yield (part := pending.pop())
        pending += () if part.type in closed else part.named_children


def _uses(root: Syntax, names: Collection[str]) -> int:
    return sum(each.type in _NAMES and text(each) in names for each in _within(root))
