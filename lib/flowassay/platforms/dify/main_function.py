"""What Dify asks of a code node's main in either language: its inputs taken, and exactly its outputs returned."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from flowassay.errors import quote, suggest
from flowassay.platforms.graph import Script, is_a
from flowassay.platforms.rules import STRUCTURE, Findings, error, error_if, rule
from flowassay.records import Finding

MOST_RETURNS = 50


class Returned(NamedTuple):
    """A value that main returns. `keys` has the type of each key that it may have, of which some are `optional`.

    It is `complete` if it can have no other key.
    """

    kind: str
    keys: Mapping[str, str] = {}
    complete: bool = False
    optional: frozenset[str] = frozenset()


class Write(NamedTuple):
    """The setting of a key. It is `certain` if it always comes before the return."""

    key: str
    kind: str
    certain: bool


def built_up(starts: Sequence[Returned], writes: Sequence[Write]) -> Returned:
    """Describe a variable that is set to one of `starts`, and then changed by `writes` alone."""
    if not starts or not all(each.complete for each in starts):
        return Returned("any")
    kinds = defaultdict(set)
    given = [item for each in starts for item in each.keys.items()]
    for key, kind in given + [(each.key, each.kind) for each in writes]:
        kinds[key].add(kind)
    certain = set.intersection(*(set(each.keys) for each in starts))
    certain |= {each.key for each in writes if each.certain and len(starts) == 1}
    keys = {key: each.pop() if len(each) == 1 else "any" for key, each in kinds.items()}
    return Returned("object", keys, True, frozenset(keys.keys() - certain))


@rule("script-inputs", STRUCTURE, "There is no main, or its arguments are not the declared inputs.")
def no_main(node: str, call: str) -> Finding:
    return error("script-inputs", node, "The code defines no function main.", f"Dify calls {call}.")


def not_given(node: str, name: str, script: Script, fails: bool = True) -> Finding:
    message = (
        f"main {'needs' if fails else 'takes'} the argument {quote(name)}, which is not a declared input."
    )
    fix = suggest(name, script.inputs) or "Declare it on the node."
    return error_if(fails, "script-inputs", node, message, fix)


@rule("script-outputs", STRUCTURE, "What main returns is not what the node declares.")
def results_fit(node: str, returns: Sequence[tuple[int, Returned]], script: Script) -> Findings:
    """Check each of main's returns, which come with their lines."""
    wanted = "a dict" if script.language == "python3" else "an object"
    if not returns:
        fix = f"Return {wanted} of the declared outputs."
        yield error("script-outputs", node, "main returns nothing.", fix)
    faults = [(line, list(_faults(value, script.outputs, wanted))) for line, value in returns]
    # Where the usual way out is right, a wrong one may belong to a case that never arises.
    all_wrong = all(any(certain for certain, *_ in found) for _, found in faults)
    for line, found in faults:
        for certain, fault, fix in found:
            yield error_if(
                all_wrong and certain, "script-outputs", node, f"The code, line {line}: {fault}.", fix
            )


def _faults(value: Returned, outputs: Mapping[str, str], wanted: str) -> Iterator[tuple[bool, str, str]]:
    if not is_a(value.kind, "object"):
        yield True, f"main returns {value.kind}, not {wanted}", f"Return {wanted} of the declared outputs."
    for name in outputs if value.complete else ():
        if name not in value.keys:
            fix = "Return it, or remove it from the outputs."
            yield True, f"the declared output {quote(name)} is not returned", fix
    for key, kind in value.keys.items():
        if (declared := outputs.get(key)) is None:
            certain, fix = key not in value.optional, "Declare it as an output, or leave it out."
            yield certain, f"{quote(key)} {'is' if certain else 'may be'} returned and not declared", fix
        elif kind != "null" and not is_a(kind, declared) and (kind, declared) != ("boolean", "number"):
            fix = "Change the declared type, or the value."
            yield True, f"{quote(key)} is declared as {declared}, and is {kind}", fix
