"""A Jinja template against the variables that its node declares."""

import re

from jinja2 import Environment, TemplateSyntaxError, nodes

from flowassay.errors import quote, suggest
from flowassay.platforms.graph import Script
from flowassay.platforms.rules import Findings, error, error_if

# Each piece of markup. The groups are filled only for a plain name, a plain loop and its end.
_MARKUP = re.compile(
    r"\{\{ *(?P<name>[a-zA-Z_]\w*)(?:\.[a-zA-Z_]\w*|\[(?:0|[1-9]\d?|'\w*')\])* *\}\}"
    r"|\{%-? *(?:for (?!loop |true |false |none )(?P<item>[a-z]\w*) in (?P<items>[a-z]\w*)|(?P<end>endfor)) *-?%\}"
    r"|\{[{%#]",
    re.ASCII,
)
_JINJA = Environment()
_GIVEN = {*_JINJA.globals, "loop", "caller", "varargs", "kwargs", "self", "super"}
_GUARDS = ("default", "d", "defined", "undefined")


def _is_plainly_sound(script: Script) -> bool:
    """Most templates only fill in names and go through lists, and Jinja's parser is slow."""
    loops: list[str] = []
    for name, item, items, end in _MARKUP.findall(script.text):
        if end and loops:
            loops.pop()
        elif not (
            (read := name or items) and (read in script.inputs or read in loops or (loops and read == "loop"))
        ):
            return False
        loops += [item] if item else []
    return not loops


def check_template(node: str, script: Script) -> Findings:
    if _is_plainly_sound(script):
        return
    # jinja2.meta would list the names too, but it compiles, and compiling evaluates constant expressions.
    try:
        parts = list(_JINJA.parse(script.text).find_all((nodes.Name, nodes.Filter, nodes.Test, nodes.Macro)))
    except TemplateSyntaxError as problem:
        fix = "Declare the variable on the node, and write {{ name }}." if "{{#" in script.text else ""
        yield error("script-syntax", node, f"The template, line {problem.lineno}: {problem.message}", fix)
        return
    except (RecursionError, ValueError):
        yield error("script-syntax", node, "The template is nested too deeply, or holds too long a number.")
        return
    names = [part for part in parts if isinstance(part, nodes.Name)]
    applied = [part for part in parts if isinstance(part, nodes.Filter | nodes.Test)]
    defined = {*_GIVEN, *script.inputs, *(each.name for each in names if each.ctx != "load")}
    defined |= {part.name for part in parts if isinstance(part, nodes.Macro)}
    guards = [each for each in applied if each.name in _GUARDS]
    guarded = {each.node.name for each in guards if isinstance(each.node, nodes.Name)}
    for name in dict.fromkeys(each.name for each in names if each.name not in defined):
        message = f"The template uses {quote(name)}, which is not among the node's variables."
        fix = suggest(name, script.inputs) or "Declare it on the node."
        yield error_if(name not in guarded, "undefined-name", node, message, fix)
    for kind, name in dict.fromkeys((type(each), each.name) for each in applied):
        word, known = ("filter", _JINJA.filters) if kind is nodes.Filter else ("test", _JINJA.tests)
        if name not in known:
            yield error("undefined-name", node, f"Jinja has no {word} {quote(name)}.", suggest(name, known))
