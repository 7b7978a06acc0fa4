"""The ways in which a Dify node reads: by selector, in text, as a named input, and in a condition."""

import re
from collections import Counter
from typing import Any

from flowassay.errors import quote
from flowassay.inputs.jsontext import at
from flowassay.platforms.dify.semantics import FILES, variable_type
from flowassay.platforms.graph import ABSENT, Condition, Derived, Node, Reference
from flowassay.platforms.reading import Reading, as_list, matches_in
from flowassay.platforms.rules import STRUCTURE, error, error_if, rule

Address = tuple[str, str, tuple[str, ...]]
Bindings = dict[str, Reference | None]

ID_IN_TEXT = re.compile(r"\w{1,50}", re.ASCII)
PLACEHOLDER = re.compile(r"\{\{#([^#{}\n]{1,400})#\}\}")
_BRACED = re.compile(r"\{[{#][ #]{0,3}\w[\w .-]{0,200}[ #]{0,3}[#}]\}")
MOST_LOOKALIKES = 50
_INTERPOLATED = re.compile(ID_IN_TEXT.pattern + r"(?:\.[a-zA-Z_]\w{0,29}){1,10}", re.ASCII)


class NodeReader:
    """Fills in what one node reads and gives, from `params`, its settings as Dify writes them.

    With `spells_out_else`, an if-else's last case is its ELSE.
    """

    spells_out_else = False

    def __init__(self, node: Node, params: dict[str, Any], reading: Reading) -> None:
        self.node, self.params, self.report = node, params, reading.report
        node.settings = params

    def address(self, parts: list[str]) -> Address:
        """Give the node, the variable and the path that a selector's parts name."""
        node, field, *path = parts
        # The start node also hands on the system's variables, under names such as "sys.query".
        if field.startswith("sys."):
            node, field = field.split(".", 1)
        return node, field, tuple(path)

    def lacks(self, message: str, fix: str = "Choose a variable.", code: str = "missing-parameter") -> None:
        self.report(error(code, self.node.id, message, fix))

    def selector(self, value: Any, param: str, **how: Any) -> Reference | None:
        """Record a read, if the value is a selector."""
        if not isinstance(value, list) or len(value) < 2 or not {str, int}.issuperset(map(type, value)):
            return None
        self.node.references.append(Reference(*self.address([*map(str, value)]), param, **how))
        return self.node.references[-1]

    def needed(self, param: str, *accepts: str, **how: Any) -> Reference | None:
        value = self.params.get(param)
        reference = self.selector(value, param, accepts=accepts, **how)
        if not reference and isinstance(value, list):
            self.lacks(f"{param} names no variable.")
        return reference

    def derive(self, source: Reference | None, **outputs: Any) -> None:
        """Record the outputs whose type follows from a variable's."""
        if source:
            self.node.outputs |= {name: Derived(source, how) for name, how in outputs.items()}

    def text(self, value: Any, param: str, **how: Any) -> None:
        for inside in matches_in(value, PLACEHOLDER) if value else ():
            if _INTERPOLATED.fullmatch(inside):
                self.selector(inside.split("."), param, **how)
            elif "." in inside:
                message = f"{quote('{{#' + inside + '#}}')} in {param} stays as it is written."
                fix = "Use only ASCII letters, digits and underscores in ids and names, and at most 30 in a name."
                self.report(error("malformed-reference", self.node.id, message, fix))
        for written in matches_in(value, _BRACED)[:MOST_LOOKALIKES] if value else ():
            if not PLACEHOLDER.fullmatch(written):
                parts = written.strip("{#} ").split(".")
                node, field, *path = parts if len(parts) > 1 else ["", *parts]
                self.node.lookalikes[written] = Reference(node, field, tuple(path), param)

    def bindings(self, variables: Any, param: str, script: str | None = None, mentions: int = 1) -> Bindings:
        """Record named inputs, which are null where their variable is missing.

        One that the script never mentions may be missing without harm.
        """
        inputs: Bindings = {}
        for each in as_list(variables):
            name = str(at(each, "variable") or "")
            unused = script is not None and "**" not in script and script.count(name) < mentions
            source = self.selector(
                at(each, "value_selector"), param, if_missing="ignored" if unused else "null"
            )
            if name and not (unused or source):
                self.lacks(f"{quote(name)} in {param} names no variable.")
            if name and name in inputs:
                self.repeats(name, param, harmful=not unused and source != inputs[name])
            inputs[name] = source
        return inputs

    def declare(self, param: str, name_key: str, type_key: str) -> None:
        declared: dict[str, str] = {}
        for each in as_list(self.params.get(param)):
            name, kind = str(at(each, name_key)), variable_type(at(each, type_key))
            if name in declared:
                self.repeats(name, param, harmful=kind != declared[name])
            declared[name] = kind
        self.node.outputs |= declared

    def branches(self, names: list[str], param: str) -> None:
        self.node.ports = tuple(dict.fromkeys(names))
        if len(self.node.ports) < len(names):
            name = next(name for name, count in Counter(names).items() if count > 1)
            self.repeats(name, param, harmful=False, outcome="so they are one branch")

    @rule("duplicate-name", STRUCTURE, "Two inputs, outputs, variables or branches share a name.")
    def repeats(self, name: str, param: str, harmful: bool, outcome: str = "so only the last counts") -> None:
        message = f"Two entries of {param} are both {quote(name)}, {outcome}."
        self.report(error_if(harmful, "duplicate-name", self.node.id, message, "Rename one of them."))

    def conditions(self, conditions: Any, param: str, place: str, **how: Any) -> None:
        for number, condition in enumerate(as_list(conditions), 1):
            # Only the very first condition is sure to be evaluated.
            if_missing = "may fail" if self.node.conditions else "fails"
            left = self.selector(at(condition, "variable_selector"), param, if_missing=if_missing, **how)
            operator, value = at(condition, "comparison_operator"), at(condition, "value")
            if left is None or not operator:
                absent = "operator" if left else "variable" if operator else "operator and no variable"
                message = f"Condition {number} of {place} has no {absent}."
                self.lacks(message, "Complete it or remove it.", "incomplete-condition")
                continue
            self.text(value, param, if_missing="text", **how)
            by_attribute = bool(at(condition, "sub_variable_condition"))
            right = "" if by_attribute and not value else ABSENT if value is None else value
            self.node.conditions.append(Condition(left, str(operator), right, by_attribute))

    def model_extras(self) -> None:
        if at(self.params, "vision", "enabled"):
            files = at(self.params, "vision", "configs", "variable_selector")
            self.selector(files, "vision", accepts=FILES, if_missing="null")
        self.text(at(self.params, "memory", "query_prompt_template"), "memory")
        self.text(self.params.get("instruction"), "instruction", if_missing="text")
