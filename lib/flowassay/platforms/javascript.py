"""JavaScript, parsed and never run. QuickJS says whether it compiles, and tree-sitter gives its tree."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node as Syntax
else:  # The parsers are imported only for a workflow that has JavaScript.
    Syntax = object

FUNCTIONS = (
    "arrow_function", "function_expression", "function_declaration", "generator_function",
    "generator_function_declaration", "method_definition",
)  # fmt: skip
# For each construct, the parts that a run may skip.
_SKIPPABLE = {
    "if_statement": ("consequence", "alternative"),
    "ternary_expression": ("consequence", "alternative"),
    "switch_statement": ("body",),
    "try_statement": ("handler",),
    "function_declaration": ("body",),
}
# For each construct, the part that brings names into being. Outside strict mode an assignment does.
_BINDING = {
    **dict.fromkeys((*FUNCTIONS, "class", "class_declaration", "variable_declarator"), "name"),
    **dict.fromkeys(("assignment_expression", "assignment_pattern", "for_in_statement"), "left"),
    **dict.fromkeys(("arrow_function", "catch_clause"), "parameter"),
    "pair_pattern": "value",
}
_LINKS = ("member_expression", "subscript_expression", "call_expression")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}


class Place(NamedTuple):
    """A piece of syntax, with what surrounds it. It is `caught` inside a try that has a catch."""

    syntax: Syntax
    parent: Syntax | None = None
    conditional: bool = False
    caught: bool = False
    in_function: bool = False


def syntax_fault(body: str) -> str | None:
    """Say why this is not the body of an async function, or give None if it is."""
    import quickjs

    context = quickjs.Context()
    context.set_max_stack_size(256 * 1024)
    try:
        # A script is compiled whole before its first statement, and this one stops at that statement.
        context.eval(f"throw 0; (async function () {{{_encoded(body).decode()}\n}})")
    except (quickjs.JSException, quickjs.StackOverflow) as stop:
        fault = re.match(r"SyntaxError: (?!stack overflow)(.*)(?:\s+at <input>:(\d+))?", str(stop))
        if fault and int(fault[2] or 0) > body.count("\n") + 1:
            return "it ends too early, or a bracket is not matched"
        if fault:
            return f"{fault[1]}, in line {fault[2]}" if fault[2] and "\n" in body.strip() else fault[1]
    return None


@cache
def standard_names() -> frozenset[str]:
    """Give the global names of the language itself."""
    import quickjs

    names = quickjs.Context().eval("Object.getOwnPropertyNames(globalThis).join()").split(",")
    return frozenset((*names, "Intl", "WebAssembly", "Temporal", "arguments"))


def parse(code: str) -> Syntax:
    import tree_sitter_javascript
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_javascript.language())).parse(_encoded(code)).root_node


def _encoded(code: str) -> bytes:
    return code.replace("\0", " ").encode(errors="replace")


def text(syntax: Syntax | None) -> str:
    return (syntax.text or b"").decode(errors="replace") if syntax else ""


def parts(syntax: Syntax | None) -> list[Syntax]:
    return [each for each in syntax.named_children if each.type != "comment"] if syntax else []


def unwrapped(syntax: Syntax) -> Syntax:
    while syntax.type in ("parenthesized_expression", "expression_statement") and parts(syntax):
        syntax = parts(syntax)[0]
    return syntax


def places(root: Syntax) -> Iterator[Place]:
    """Walk a tree in the order of its text."""
    pending = [Place(root)]
    while pending:
        place = pending.pop()
        yield place
        syntax, kind = place.syntax, place.syntax.type
        skippable = [syntax.child_by_field_name(name) for name in _SKIPPABLE.get(kind, ())]
        if kind == "binary_expression" and text(syntax.child_by_field_name("operator")) in ("&&", "||", "??"):
            skippable = [syntax.child_by_field_name("right")]
        elif kind == "arguments" and place.parent and text(place.parent.children[0]) == "$if":
            skippable = [*parts(syntax)[1:]]
        catches = kind == "try_statement" and syntax.child_by_field_name("handler") is not None
        in_function, conditional = place.in_function or kind in FUNCTIONS, place.conditional
        children = []
        for child in syntax.named_children:
            caught = place.caught or (catches and child.type == "statement_block")
            children.append(Place(child, syntax, conditional or child in skippable, caught, in_function))
            conditional = conditional or child.type == "if_statement"  # It may have returned.
        pending += reversed(children)


def bound_names(script: list[Place]) -> set[str]:
    """Collect the names that a script declares in any scope, or tests with typeof."""
    names = set()
    for syntax, parent, *_ in script:
        if syntax.type == "shorthand_property_identifier_pattern":
            names.add(text(syntax))
        elif syntax.type == "identifier" and parent:
            is_listed = parent.type in ("formal_parameters", "array_pattern", "rest_pattern")
            is_bound = parent.type in _BINDING and parent.child_by_field_name(_BINDING[parent.type]) == syntax
            if (
                is_listed
                or is_bound
                or (parent.type == "unary_expression" and parent.children[0].type == "typeof")
            ):
                names.add(text(syntax))
    return names


def string_value(syntax: Syntax | None) -> str | None:
    """Give the value of a string, or of a template that has nothing to fill in."""
    if syntax is None or syntax.type not in ("string", "template_string"):
        return None
    if any(each.type == "template_substitution" for each in syntax.named_children):
        return None
    return (
        "".join(
            _unescaped(text(each)[1:]) if each.type == "escape_sequence" else text(each)
            for each in syntax.named_children
        )
        .encode("utf-16", "surrogatepass")
        .decode("utf-16", "replace")
    )


def _unescaped(escape: str) -> str:
    if len(escape) > 1 and escape[0] in "ux":
        return chr(min(int(escape[1:].strip("{}"), 16), 0x10FFFF))
    return _ESCAPES.get(escape, escape)


class Step(NamedTuple):
    """A link in a chain such as `a.b("c")[0]`: a member or a call, with its name or first argument if written out."""

    is_call: bool
    name: str | None


def chain(syntax: Syntax) -> tuple[Syntax, list[Step]]:
    """Split a chain of members and calls into what it starts from, and its steps."""
    steps = []
    while syntax.type in _LINKS:
        field = syntax.child_by_field_name
        if syntax.type == "call_expression":
            steps.append(Step(True, string_value(next(iter(parts(field("arguments"))), None))))
        else:
            steps.append(Step(False, text(field("property")) or string_value(field("index"))))
        syntax = syntax.children[0]
    return syntax, steps[::-1]


def chains(script: list[Place]) -> Iterator[tuple[Place, str, list[Step]]]:
    """Give each use of a name, with the whole chain that starts from it."""
    for place in script:
        is_inner = place.parent and place.parent.type in _LINKS and place.parent.children[0] == place.syntax
        if place.syntax.type in (*_LINKS, "identifier", "shorthand_property_identifier") and not is_inner:
            start, steps = chain(place.syntax)
            if start.type.endswith("identifier"):
                yield place, text(start), steps
