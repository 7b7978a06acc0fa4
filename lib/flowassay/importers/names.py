"""What the name of a column or a metric says about it. The words are in words.yaml."""

import re
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Literal, NamedTuple

from flowassay.inputs.cells import currency_in
from flowassay.inputs.yamlfiles import read_yaml

_LISTS = read_yaml(Path(__file__).with_name("words.yaml"))
WORDS = SimpleNamespace(**{name: frozenset(text.split()) for name, text in _LISTS.items()})

_JUDGING = WORDS.outcome | WORDS.good | WORDS.bad
_AMOUNTS = WORDS.time | WORDS.tokens | WORDS.cost | {"ttft"}
_KNOWN = _JUDGING | _AMOUNTS | WORDS.grade | WORDS.filler | WORDS.label | WORDS.answer
_KNOWN |= WORDS.moment | WORDS.joined
_SECONDS_IN = dict.fromkeys(("s", "sec", "secs", "second", "seconds", "秒"), 1.0)
_SECONDS_IN |= dict.fromkeys(("ms", "msec", "millis", "milliseconds", "毫秒"), 1e-3)
_SECONDS_IN |= {"us": 1e-6, "μs": 1e-6, "ns": 1e-9, "min": 60, "mins": 60, "minutes": 60, "hours": 3600}
_NEUTRAL = WORDS.neutral | WORDS.filler | WORDS.grade | WORDS.judges | WORDS.sent | WORDS.received
_CALL = re.compile(r"((api|llm)_?)?(call|batch|chunk|request(?=.))(_?(id|no|number|num|index|idx))?")

ColumnMeaning = Literal[
    "metric", "label", "call", "measure", "fact", "answer", "id", "time", "setting", "remark"
]


class Direction(NamedTuple):
    """Whether higher is better by a metric's name, and how well the name tells."""

    higher: bool
    basis: Literal["clear", "likely", "silent", "doubtful", "contradictory"]


@cache
def words(name: str) -> tuple[str, ...]:
    """Split a name into words. Headers lose their capitals, so `latencyms` is split by what is known."""
    found: list[str] = []
    for word in re.findall(r"f1|[^\W\d_]+", name.casefold()):
        cut = next((at for at in range(2, len(word)) if {word[:at], word[at:]} <= _KNOWN), None)
        found += [word] if cut is None or word in _KNOWN else [word[:cut], word[cut:]]
    return tuple(found)


def meaning(name: str) -> ColumnMeaning | None:
    """Tell what a column of this name holds, if the name says. A `fact` is about the case."""
    parts = words(name)
    if not parts:
        return "id" if name == "#" else None
    every, first, last = set(parts), parts[0], parts[-1]
    judged, graded = every & _JUDGING, every & WORDS.grade
    if _CALL.fullmatch(name):
        return "call"
    is_right_answer = first in ("correct", "true", "right") and last in WORDS.answer | WORDS.label
    if is_right_answer or parts == ("y", "true"):
        return "label"
    if (first == "max" and not every & WORDS.outcome) or last in ("limit", "threshold", "budget"):
        return "setting"
    if last in WORDS.remark or (every & {"confidence", "logprob"} and not judged):
        return "remark"
    if last in WORDS.id and not (last in ("index", "number", "order") and (judged or graded)):
        return "id"
    if judged or every <= WORDS.judges:
        return "metric"
    if every & {"predicted", "pred", "prediction"} or (last == "label" and every & {*WORDS.answer, "model"}):
        return "answer"
    of_a_label = WORDS.label | WORDS.answer | WORDS.grade | {"value", "class", "text"}
    if last in WORDS.label or (first in WORDS.label and every <= of_a_label):
        return "label"
    if graded:
        return "fact" if every & {"difficulty", "priority"} else "metric"
    if (every & WORDS.moment and parts[:3] != ("end", "to", "end")) or last == "at":
        return "time"
    if every & _AMOUNTS:
        return "measure"
    if last in WORDS.answer:
        return "answer"
    if last in WORDS.setting or parts == ("batch", "size"):
        return "setting"
    return "fact" if last in WORDS.fact else None


def measure(name: str) -> tuple[str, float | None]:
    """Give the step's field that a column holds, or "", and the factor to our unit, if the name has a unit."""
    every = set(words(name))
    if meaning(name) != "measure" or every & WORDS.partial or currency_in(name) not in ("", "$"):
        return "", None
    sent, received = every & WORDS.sent, every & WORDS.received
    if every & WORDS.cost:
        return "" if sent - {"in"} or received else "cost", 0.01 if "cents" in every else 1
    if every & WORDS.tokens:
        return "input_tokens" if sent else "output_tokens" if received else "tokens", 1
    return "seconds", next((_SECONDS_IN[word] for word in reversed(words(name)) if word in _SECONDS_IN), None)


def direction(name: str) -> Direction:
    """Read a metric's name. A word settles it only among neutral ones: `errors_caught` is no count of errors."""
    every = set(words(name))
    good, bad = every & (WORDS.outcome | WORDS.good), every & {*WORDS.bad, "false"}
    amounts = every & (_AMOUNTS | WORDS.effort) - {"token"}
    negated = bool(every & WORDS.negation) and not every & {"of", "shot"}
    unknown = every.difference(good, bad, amounts, _NEUTRAL, WORDS.negation, _SECONDS_IN)
    if good and bad:
        return Direction(True, "clear" if every >= {"pass", "fail"} else "contradictory")
    if bad or meaning(name) == "measure":
        is_speed = not bad and (every >= {"per", "second"} or "on" in every)
        higher = negated or is_speed or bool(every & WORDS.reversal)
        return Direction(higher, "doubtful" if unknown or len(bad) > 1 else "clear")
    if not good and not every & WORDS.grade:
        return Direction(True, "silent")
    # A success may be an attacker's, and the time to one is better short.
    if amounts or (unknown and good & WORDS.success - {"ok"}):
        return Direction(not negated and "to" not in every, "doubtful")
    return Direction(not negated, "likely" if unknown - WORDS.form else "clear")


def is_good(name: str) -> bool:
    """Tell whether the name speaks of something that an arm should have more of."""
    return direction(name) in ((True, "clear"), (True, "likely"))


def is_outcome(name: str) -> bool:
    """Tell whether the name is that of an answer's whole quality, as `is_correct` is and `format_ok` is not."""
    telling = set(words(name)) - WORDS.filler - {"fail"}
    return bool(telling) and telling <= WORDS.outcome | WORDS.grade and is_good(name)


def headline_among(metrics: list[str]) -> str | None:
    """Choose the metric that these names put first, if they do. An answer's form or a call's success come last."""
    outcomes = [name for name in metrics if is_outcome(name)]
    if any({"correct", "accuracy"} & {*words(name)} for name in outcomes):
        outcomes = [name for name in outcomes if {*words(name)} & (WORDS.outcome - WORDS.success)]
    if outcomes or len(metrics) == 1:
        return (outcomes or metrics)[0]
    good = [name for name in metrics if is_good(name) and not WORDS.form & {*words(name)}]
    return good[0] if len(good) == 1 else None
