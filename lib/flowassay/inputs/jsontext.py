"""Finding the JSON in a model's answer: inside fences, between prose, after reasoning."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

MAX_ANSWER_CHARS = 1_000_000
MAX_DEPTH = 100
MAX_CANDIDATES = 500

_REASONING = "think|thinking|thought|reasoning|scratchpad"
_OBJECT_START = r"\{\s*(?:[\"'“}]|//|/\*|\w+\s*:|\Z)"
_LANDMARK = re.compile(
    rf"<(?P<opens>{_REASONING})>|(?P<closes></(?:{_REASONING})>)|\{{\{{|(?P<json>(?:\[\s*)?{_OBJECT_START})",
    re.IGNORECASE,
)
_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|(?P<in>[{\[])|(?P<out>[}\]])|(?P<stop>```|</\w+>)')
_SURPLUS = re.compile(r'\s*[}\]]|\s*,\s*"[^"\n]{1,80}"\s*:')
_FRAMED = re.compile(r"(?:```\w*|<\w+>)\s*\Z")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_CONTAINERS = (dict, list)
_REFUSE = object()

Problem = Literal["no-json", "truncated", "invalid-json", "too-large"]
# Every kind of study has these as rules. Each has its explanation, and whether adjusting the answer can cure it.
JSON_PROBLEMS: dict[str, tuple[str, bool]] = {
    "no-json": ("The answer holds no JSON.", False),
    "truncated": ("The JSON stops before it is closed.", False),
    "invalid-json": ("The JSON does not parse.", True),
    "too-large": ("The answer is past a limit of size.", True),
}


@dataclass
class Found:
    """The stretch of `text` taken for the answer, and its `value` unless there is a `problem`."""

    text: str = ""
    value: Any = None
    problem: Problem | None = None
    detail: str = ""
    repeated_keys: list[str] = field(default_factory=list)
    framed: bool = False


def well_formed(text: str) -> str:
    """Replace lone surrogates, which JSON can carry and UTF-8 cannot."""
    return text.encode("utf-8", "replace").decode()


def at(value: Any, *keys: str) -> Any:
    """Give what lies under these keys, or None where the layout is another."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def tidy(value: Any) -> Any:
    """Give a whole float as an int, and anything else as it is."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from strings_in(child)


def parse_json(text: str, not_a_number: object = _REFUSE, repeated: list[str] | None = None) -> Any:
    """Parse JSON without `json.loads`'s surprises: NaN, infinities, lone surrogates and unbounded nesting."""

    def constant(name: str) -> object:
        if not_a_number is _REFUSE or name != "NaN":
            raise ValueError(f"{name} is not a JSON number")
        return not_a_number

    def finite(digits: str) -> str:
        if math.isinf(float(digits)):
            raise ValueError(f"the number {digits[:20]} is too large")
        return digits

    def pairs(items: list[tuple[str, Any]]) -> dict[str, Any]:
        result = dict(items)
        if repeated is not None and len(result) < len(items):
            seen: set[str] = set()
            for key, _ in items:
                if key in seen:
                    repeated.append(well_formed(key))
                seen.add(key)
        return result

    try:
        value = json.loads(
            text,
            parse_constant=constant,
            parse_float=lambda digits: float(finite(digits)),
            parse_int=lambda digits: int(finite(digits)),
            object_pairs_hook=pairs,
        )
    except RecursionError:
        raise ValueError(f"nested more than {MAX_DEPTH} levels deep") from None
    _limit_depth(value)
    if _ESCAPED_SURROGATE.search(text):
        return json.loads(well_formed(json.dumps(value, ensure_ascii=False)))
    return value


def _limit_depth(value: Any) -> None:
    level = [value] if isinstance(value, _CONTAINERS) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in _CONTAINERS
        ]
        if not level:
            return
    raise ValueError(f"nested more than {MAX_DEPTH} levels deep")


def find_json(answer: str | None, key: str = "", cut_off: bool = False, first: bool = False) -> Found:
    """Find the JSON that the model meant as its answer.

    Among several, those that mention `key` come first, then those in a fence or tag, then the last.
    With `first`, it is the first that mentions `key`: an agent's later actions may rest on imagined results.
    `cut_off` says that the provider stopped the reply at its token limit.
    """
    text = well_formed(answer or "")
    if len(text) > MAX_ANSWER_CHARS:
        return Found(problem="too-large", detail=f"The answer is over {MAX_ANSWER_CHARS:,} characters long.")
    if not (candidates := _scan(text)):
        if cut_off:
            return Found(problem="truncated", detail="The token limit was reached before any JSON.")
        lack = "holds no JSON" if text.strip() else "is empty"
        return Found(problem="no-json", detail=f"The answer {lack}.")
    candidates = [each for each in candidates if key in each.text] or candidates
    if first:
        return candidates[0]
    # A sketch such as {"nodes": [...]} in a closing remark is no second answer.
    longest = max(len(each.text) for each in candidates)
    candidates = [each for each in candidates if 3 * len(each.text) >= longest or _has_content(each, key)]
    return ([each for each in candidates if each.framed] or candidates)[-1]


def _has_content(found: Found, key: str) -> bool:
    return isinstance(found.value, dict) and bool(found.value.get(key))


def _scan(text: str) -> list[Found]:
    """Each stretch that looks like JSON, outside the reasoning."""
    stretches: list[Found] = []
    position = count = 0
    while count < MAX_CANDIDATES and (landmark := _LANDMARK.search(text, position)):
        position = landmark.end()
        if landmark["opens"]:
            closing = re.compile(f"</{landmark['opens']}>", re.IGNORECASE).search(text, position)
            if not closing:
                break
            position = closing.end()
        elif landmark["closes"]:
            stretches.clear()  # All before it was reasoning.
        elif landmark["json"]:
            found = _read(text, landmark.start())
            found.framed = bool(_FRAMED.search(text[max(0, landmark.start() - 40) : landmark.start()]))
            position, count = landmark.start() + len(found.text), count + 1
            stretches.append(found)
    return stretches


def _read(text: str, start: int) -> Found:
    try:
        end, closed = json.JSONDecoder().raw_decode(text, start)[1], True
    except (ValueError, RecursionError):
        end, closed = _extent(text, start)
    if closed and _SURPLUS.match(text, end):
        end = _extent(text, start, whole=True)[0]
    found = Found(text[start:end])
    try:
        found.value = parse_json(found.text, repeated=found.repeated_keys)
    except json.JSONDecodeError as error:
        if not closed and (end == len(text) or error.pos >= len(found.text.rstrip())):
            found.problem, found.detail = "truncated", "The JSON stops before it is closed."
        else:
            cause = "more follows the closing brace" if error.msg == "Extra data" else error.msg.lower()
            near = " ".join(found.text[max(0, error.pos - 30) : error.pos + 20].split())
            found.problem, cause = "invalid-json", cause.removesuffix(" at")
            found.detail = f"Invalid JSON on its line {error.lineno}: {cause}, near: {near}"
    except ValueError as error:
        found.problem, found.detail = "invalid-json", f"Invalid JSON: {error}."
    return found


def _extent(text: str, start: int, whole: bool = False) -> tuple[int, bool]:
    """Where broken JSON ends, and whether its brackets close. `whole` reads on to the last closer."""
    depth, last_closer = 0, start + 1
    for token in _TOKEN.finditer(text, start):
        if token["stop"]:
            return (last_closer, True) if whole else (token.start(), False)
        if token["in"]:
            depth += 1
        elif token["out"]:
            depth, last_closer = depth - 1, token.end()
            if depth <= 0 and not _SURPLUS.match(text, last_closer) and (depth < 0 or not whole):
                return last_closer, True
    return (last_closer, True) if whole else (len(text), False)
