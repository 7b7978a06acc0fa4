"""The table of kinds. Nothing else branches on a study's kind."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path

from msgspec import structs

from flowassay.endings import CRASHED, UNREAD, ending_of
from flowassay.kinds.kind import Kind
from flowassay.kinds.loading import read_study
from flowassay.records import Rule, Study
from flowassay.targets.table import with_what_it_ignores

# Any kind of arm can fail before it answers.
_FAULTS = {
    "Refused input": "the input overflows the context, or brings a malformed call",
    "Refusal": "the model or the provider's filter declined to answer",
    "Crash": "your own function, service or workflow failed on the input",
}
# It comes before a kind's own faults, as a wrong answer follows from it.
_IN_A_NODE = "Unusable reply in a node"
IGNORED_REPLY = "ignored-reply"


def unanswered_code(error: str) -> str:
    """Give the code of the finding for an error that counts against the arm."""
    ending = ending_of(error)
    if code := {CRASHED: "crashed", UNREAD: "unread-reply"}.get(ending.name):
        return code
    return "refusal" if ending.whose == "refusal" else "refused-input"


@cache
def _with_refusals(name: str) -> Kind:
    kind: Kind = getattr(import_module(f"flowassay.kinds.{name}.kind"), name.upper())
    rules = {
        "refused-input": Rule("Refused input", kind.layers[0], "The provider gives an error for this input."),
        "refusal": Rule("Refusal", kind.layers[0], "The model refused, or a content filter stopped it."),
        "crashed": Rule(
            "Crash", kind.layers[0], "Your own function, service or workflow failed on this input."
        ),
        "unread-reply": Rule(
            _IN_A_NODE, kind.layers[0], "A node could not read the model's reply, and the workflow stopped."
        ),
        IGNORED_REPLY: Rule(
            _IN_A_NODE, kind.layers[-1], "A node could not use the model's reply, and the workflow went on."
        ),
    }
    in_a_node = {_IN_A_NODE: "a node of the workflow could not use what the model said"}
    return replace(kind, faults={**in_a_node, **kind.faults, **_FAULTS}, rules={**kind.rules, **rules})


class _Kinds(Mapping[str, Kind]):
    """Imports a kind when it is first used, so that a command pays only for its own."""

    names = ("workflow", "extraction", "text", "agent")

    def __getitem__(self, name: str) -> Kind:
        if name not in self.names:
            raise KeyError(name)
        return _with_refusals(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


KINDS = _Kinds()


def kind_of(study: Study) -> Kind:
    assert study.kind
    return KINDS[study.kind]


def load_study(path: str | Path) -> Study:
    """Read and check a study file, and every file that it names."""
    study = read_study(Path(path), KINDS)
    return structs.replace(study, arms=list(map(with_what_it_ignores, study.arms)))
