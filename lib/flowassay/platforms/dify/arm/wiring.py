"""Filling an export's variables and fixtures from a case, and finding its answer. What is unclear is refused."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs.jsontext import at, find_json, strings_in
from flowassay.inputs.sheets import column_key
from flowassay.platforms.dify.arm.cells import (
    INPUT,
    Cells,
    column_in,
    columns_in,
    filled,
    filled_text,
    placeholder,
)
from flowassay.platforms.dify.engine.export import Data, Export
from flowassay.platforms.dify.engine.inputs import FILE_TYPES, declared_inputs
from flowassay.platforms.reading import as_list
from flowassay.platforms.testing.values import as_text
from flowassay.prices import token_range
from flowassay.records import Case
from flowassay.targets.difyform import ALL_OUTPUTS, Form, Wiring


class Inputs:
    """Where each of the start node's variables gets its value. `given` has a fixed value or a {{column}} for each."""

    def __init__(self, wiring: Wiring, start: Data, is_chat: bool, cases: Sequence[Case], where: str) -> None:
        self.variables = declared_inputs(start)
        for name in [*wiring.inputs, *filter(None, [wiring.input])]:
            refuse_unknown(name, self.variables, f"{where}: the workflow has no variable {quote(name)}.")
        plain = [name for name, each in self.variables.items() if each.get("type") not in FILE_TYPES]
        columns = {tag for case in cases for tag in case.tags}
        self.given: Data = {name: placeholder(name) for name in plain if column_key(name) in columns}
        self.given |= wiring.inputs
        self.form = Form(self.variables, set(self.given))
        try:
            if holder := self._holder_of_text(wiring, is_chat, cases):
                self.given[holder] = placeholder(INPUT)
        except ValueError as problem:
            advice = "Give the others in columns of their names, or in inputs."
            raise InputError(f"{where}: {problem}. {advice}") from None
        for name in self.given.keys() - set(plain):
            if any(columns_in(self.given[name], [INPUT, *columns])):
                raise InputError(f'{where}: {name} takes a file. Name a case\'s file in the column "file".')
        if len(self.form.file_variables) > 1 and any(case.files for case in cases):
            names = ", ".join(self.form.file_variables)
            raise InputError(
                f"{where}: a case's files could go to any of {names}. Set all but one in inputs."
            )

    def _holder_of_text(self, wiring: Wiring, is_chat: bool, cases: Sequence[Case]) -> str | None:
        """A column may be a mere tag with a variable's name, so it must not take the input's place unnoticed."""
        if wiring.input or is_chat or INPUT in columns_in(self.given, [INPUT]):
            return wiring.input
        likely = Form(self.variables, wiring.inputs).text_variables
        copies = (
            name for name in likely if all(case.tags.get(column_key(name)) == case.input for case in cases)
        )
        holder = next(copies, None) or self.form.text_variable("", is_chat)
        if likely and holder not in likely and any(case.input for case in cases):
            raise ValueError(
                f"the column {quote(column_key(likely[0]))} would fill the variable that the cases' input could go to. "
                f"Write input: {likely[0]}, or else inputs: {{{likely[0]}: {quote(placeholder(likely[0]))}}}"
            )
        return holder

    @property
    def text_variables(self) -> list[str]:
        return [name for name, value in self.given.items() if INPUT in columns_in(value, [INPUT])]

    def values(self, cells: Cells, files: Sequence[Data], folder: Path) -> Data:
        """Give the variables for one case. Raise ValueError if its files do not fit. Fixed files are in `folder`."""
        values: Data = {}
        for name, given in self.given.items():
            kind = self.variables[name].get("type")
            if kind in FILE_TYPES:
                paths = [str(folder.resolve() / each) for each in strings_in(given)]
                values[name] = paths[0] if kind == "file" and paths else paths or None
            elif kind == "json_object":
                values[name] = filled(given, cells)
            else:
                value = filled_text(given, cells) if isinstance(given, str) else filled(given, cells)
                values[name] = value if value is None or kind in ("number", "checkbox") else as_text(value)
        return values | (self.form.holding(files) or ({"sys.files": list(files)} if files else {}))

    def token_ranges(self, cases: Sequence[Case]) -> dict[str, tuple[float, float]]:
        """Bound, over all the cases, the tokens of each variable that holds no file."""
        ranges = {}
        for name in (name for name, each in self.variables.items() if each.get("type") not in FILE_TYPES):
            given = self.given.get(name, self.variables[name].get("default"))
            cells = ({**case.tags, INPUT: case.input} for case in cases)
            fewest, most = zip(
                *map(token_range, {as_text(filled(given, each)) for each in cells}), strict=True
            )
            ranges[name] = min(fewest), max(most)
        return ranges

    def describe(self) -> Iterator[str]:
        for name, value in self.given.items():
            column = column_in(value)
            source = (
                "the input" if column == INPUT else f"the column {column}" if column else quote(value, 40)
            )
            yield f"{name}: {source}"


def refuse_unclear_answer(
    wiring: Wiring, export: Export, live: Collection[str], fields: Any, where: str
) -> None:
    """`fields` are those of the study's record, which several outputs can make up. It is None for a text."""
    ends = [
        [
            name
            for each in as_list(export.nodes[end].get("outputs"))
            if (name := str(at(each, "variable") or ""))
        ]
        for end in export.of_kind("end")
        if end in live
    ]
    outputs = ["answer"] if export.is_chat else list(dict.fromkeys(name for end in ends for name in end))
    if not outputs:
        raise InputError(f"{where}: the workflow has no output, so there is nothing to grade.")
    for name in wiring.answers:
        refuse_unknown(name, outputs, f"{where}.answer: the workflow has no output {quote(name)}.")
    for names in () if wiring.answer or export.is_chat else ends:
        if len(names) > 1 and not set(names) & set(fields or ()):
            raise InputError(
                f"{where}: say with answer which output to grade: {', '.join(names)}. A list takes the first "
                f"that has a value, and {quote(ALL_OUTPUTS)} all of them as one object."
            )


def answer_in(outputs: Data, wiring: Wiring, fields: Collection[str]) -> Any:
    """Pick the answer. An only output that is named as a field is that field, unless it holds a whole record."""
    answer = wiring.answer_in(outputs)
    if wiring.answer or len(outputs) != 1 or (name := next(iter(outputs))) not in fields:
        return answer
    held = find_json(answer).value if isinstance(answer, str) else answer
    return answer if isinstance(held, dict) and name in held else outputs
