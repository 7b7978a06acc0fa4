"""How a case goes into a Dify app's variables and its answer comes out, on a server or from an export."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from flowassay.errors import InputError
from flowassay.inputs.validation import Strict
from flowassay.records import STAND_IN, VARIABLE

ALL_OUTPUTS = "$"
_TEXTS = ("paragraph", "text-input")


def refuse_variables(texts: Iterable[str], where: str) -> None:
    """Refuse ${NAME} in what a workflow is given, which would get those very characters."""
    for found in (each for text in texts for each in VARIABLE.finditer(text)):
        if found[1].isupper() or found[0] == found.string:
            raise InputError(
                f"{where}: {found[0]} is not filled in, as nothing from the environment is given to a workflow. "
                f"Write the value itself. For a key, write {STAND_IN} if the workflow is an export, whose requests "
                "reach no service. On a server, keep the key in the app's own secret variable."
            )


class Wiring(Strict, frozen=True, kw_only=True):
    """`input` names the variable that gets a case's text, and `answer` the output to grade, or several to try."""

    input: str = ""
    inputs: dict[str, Any] = {}
    answer: str | list[str] = ""

    @property
    def answers(self) -> list[str]:
        """The outputs that are named."""
        names = [self.answer] if isinstance(self.answer, str) else self.answer
        return [name for name in names if name not in ("", ALL_OUTPUTS)]

    def answer_in(self, outputs: Mapping[str, Any]) -> Any:
        """Pick the answer from a workflow's outputs. Raise KeyError if it has none of those that are named."""
        if not self.answers:
            is_single = len(outputs) == 1 and self.answer != ALL_OUTPUTS
            return next(iter(outputs.values())) if is_single else outputs
        given = [outputs[name] for name in self.answers if name in outputs]
        if not given:
            raise KeyError(self.answer)
        return next((each for each in given if each not in (None, "")), given[0])


@dataclass(frozen=True)
class Form:
    """An app's variables by name, as Dify describes them. Those that are `filled` get their values elsewhere."""

    variables: Mapping[str, Mapping[str, Any]]
    filled: Collection[str]

    def _free(self, *types: str) -> list[str]:
        """List the variables of these types that are not filled: the required ones, if there are any."""
        free = {name: each for name, each in self.variables.items() if name not in self.filled}
        fitting = [name for name, each in free.items() if each.get("type") in types]
        return [name for name in fitting if free[name].get("required")] or fitting

    @property
    def text_variables(self) -> list[str]:
        """The variables that could take a case's text."""
        return self._free(*_TEXTS)

    def text_variable(self, named: str, is_chat: bool) -> str | None:
        """Find the variable for the text, which a chat takes as its query. Raise ValueError if that is unclear."""
        names = [named] if named else [] if is_chat else self.text_variables
        if len(names) > 1 or (self.variables and not set(names) <= self.variables.keys()):
            raise ValueError(f"say with input which variable gets the text: {', '.join(self.variables)}")
        return names[0] if names else None

    def has_room_for(self, values: Mapping[str, Any]) -> bool:
        """Tell whether each text among these values is within its variable's `max_length`."""
        limits = {
            name: each.get("max_length")
            for name, each in self.variables.items()
            if each.get("type") in _TEXTS
        }
        return not any(
            isinstance(text, str) and isinstance(limit := limits.get(name), int) and 0 < limit < len(text)
            for name, text in values.items()
        )

    @property
    def file_variables(self) -> list[str]:
        """The variables that could take a case's files."""
        return self._free("file", "file-list")

    def holding(self, files: Sequence[Any]) -> dict[str, Any]:
        """Give the files under the first variable for them, if there is one. Raise ValueError if they do not fit."""
        if not (files and self.file_variables):
            return {}
        name = self.file_variables[0]
        if self.variables[name]["type"] == "file-list":
            return {name: list(files)}
        if len(files) > 1:
            raise ValueError(f"the case has several files, and {name} takes one")
        return {name: files[0]}
