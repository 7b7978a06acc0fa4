"""Finding the JSON in a model's answer: inside fences, between prose, after reasoning."""

import json
import math
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from flowassay.errors import quote

MAX_ANSWER_CHARS = 1_000_000
MAX_DEPTH = 100
MAX_CANDIDATES = 500

_REASONING = "think|thinking|thought|reasoning|scratchpad"
_OBJECT_START = r"\{\s*(?:[\"'“}]|//|/\*|\w+\s*:|\Z)"
_LANDMARK = re.compile(
    rf"<(?P<opens>{_REASONING})>|(?P<closes></(?:{_REASONING})>|\[/THINK\]|<\|channel\|>\s*final|assistantfinal)"
    rf"|<\|channel\|>\s*(?P<channel>\w+)|\{{\{{|(?P<json>(?:\[\s*)?{_OBJECT_START})",
    re.IGNORECASE,
)
_OPENS_LINE = re.compile(rf"^\s?(?:<(?:{_REASONING})>|\[THINK\]|<\|)", re.IGNORECASE | re.MULTILINE)
_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|(?P<in>[{\[])|(?P<out>[}\]])|(?P<stop>```|</\w+>|<\|\w+\|>)')
_SURPLUS = re.compile(r'\s*[}\]]|\s*,\s*"[^"\n]{1,80}"\s*:')
_FRAMED = re.compile(r"(?:```\w*|<\w+>)\s*\Z")
# What the words before a stretch of JSON call it. They matter only in a reply that has several.
_ROLE = re.compile(
    r"(?P<aside>\b(?:(?<!your )(?<!this )(?<!the )(?:examples?|sample)|e\.g\.|for instance|illustrat\w+"
    r"|template|hypothetical\w*|(?:if|had)\b.*\bwould)(?!\w|.*\b(?:real|actual)\b)|例如|示例|比如|举例)"
    r"|(?P<other>\b(?:alternativ\w+|(?:could|might|may) (?:also )?be|(?:another|other|possible) answer)\b|或者|也可能)"
    r"|(?P<draft>\b(?:draft|(?:first|initial) (?:try|attempt|pass|guess))\b(?: answer)?|草稿|初稿)"
    r"|(?P<correction>\b(?:correct(?:ed|ion|ing)|(?:the|me|to) correct|correct answer|incorrect|wrong|mistake"
    r"|revised?|updated|fix(?:ed|ing)?|wait|actually|oops)\b|更正|修正)"
    r"|(?P<final>\bfinal\b(?: answer)?|最终(?:答案)?)"
    r"|(?P<answer>\banswer(?: is)?\W*\Z|答案)",
    re.IGNORECASE,
)
_FIRMNESS = {"draft": -1, "answer": 1, "correction": 1, "final": 2}
_GAP = re.compile(r"[:\[{,]\s*(?:\.\.\.|…|<\w)")
_PLACEHOLDER = re.compile(r"<[^<>]+>|\.\.\.|…|string")
_TYPE_NAMES = ("object", "array", "string", "number", "integer", "boolean")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_CONTAINERS = (dict, list)
_REFUSE = object()

Problem = Literal["no-json", "truncated", "invalid-json", "too-large", "two-answers", "key-twice"]
# Every kind of study has these four as rules. Each has its explanation, and whether adjusting the answer can cure it.
JSON_PROBLEMS: dict[str, tuple[str, bool]] = {
    "no-json": ("The answer holds no JSON.", False),
    "truncated": ("The JSON stops before it is closed.", False),
    "invalid-json": ("The JSON does not parse.", True),
    "too-large": ("The answer is past a limit of size.", True),
}


@dataclass
class Found:
    """The stretch of `text` taken for the answer, and its `value` unless there is a `problem`.

    It is `framed` by a fence or a tag, or `inline` in a sentence. Its `role` is what the words before it call it.
    """

    text: str = ""
    value: Any = None
    problem: Problem | None = None
    detail: str = ""
    repeated_keys: list[str] = field(default_factory=list)
    framed: bool = False
    inline: bool = False
    role: str = ""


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
    decoder = _shared_decoder(not_a_number) if repeated is None else _decoder(not_a_number, repeated)
    try:
        value = decoder.decode(text)
    except RecursionError:
        raise ValueError(f"nested more than {MAX_DEPTH} levels deep") from None
    if text.count("{") + text.count("[") > MAX_DEPTH:
        _limit_depth(value)
    if _ESCAPED_SURROGATE.search(text):
        return json.loads(well_formed(json.dumps(value, ensure_ascii=False)))
    return value


def _decoder(not_a_number: object, repeated: list[str] | None = None) -> json.JSONDecoder:
    def constant(name: str) -> object:
        if not_a_number is _REFUSE or name != "NaN":
            raise ValueError(f"{name} is not a JSON number")
        return not_a_number

    def finite(digits: str) -> float:
        if math.isinf(number := float(digits)):
            raise ValueError(f"the number {digits[:20]} is too large")
        return number

    def pairs(items: list[tuple[str, Any]]) -> dict[str, Any]:
        result = dict(items)
        if repeated is not None and len(result) < len(items):
            seen: set[str] = set()
            for key, _ in items:
                if key in seen:
                    repeated.append(well_formed(key))
                seen.add(key)
        return result

    return json.JSONDecoder(
        parse_constant=constant,
        parse_float=finite,
        parse_int=lambda digits: int(digits) if len(digits) < 300 or finite(digits) else 0,
        object_pairs_hook=None if repeated is None else pairs,
    )


# Making a decoder takes longer than parsing a short line.
_shared_decoder = cache(_decoder)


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


def without_reasoning(answer: str) -> str:
    """Give what a reply says after its reasoning, which a user would not see."""
    last = 0
    for each in _LANDMARK.finditer(answer):
        if each["closes"] and _ends_reasoning(each, last):
            last = each.end()
    if (opening := _LANDMARK.match(answer[last:].lstrip())) and (opening["opens"] or opening["channel"]):
        return ""  # The reasoning never ends.
    return re.sub(r"<\|\w+\|>", "", answer[last:]).strip() if last else answer


def _ends_reasoning(tag: re.Match[str], since: int) -> bool:
    """Tell a closing tag that ends reasoning from one that is quoted, or mentioned within a sentence."""
    text, start = tag.string, tag.start()
    if _OPENS_LINE.match(text[since : min(start, since + 200)].lstrip()):
        return True
    said, after = text[max(since, start - 1000) : start], text[tag.end() : tag.end() + 200]
    before = said[-40:]
    is_fenced = said.count("```") % 2 and "```" in after and _OPENS_LINE.search(said)
    is_quoted = re.search(r"[`\"'“‘(]\Z", before) and re.match(r"[`\"'”’)](?!`)", after)
    is_named = re.search(r"(?i)\b(?:a|an|the|its|closing) \Z", before) or re.match(
        r" (?:tag|token)s?\b", after
    )
    goes_on = re.search(r"[\w,:…] \Z", before) and re.match(r" [a-z]|[.,;:!?)]|\s*\Z", after)
    is_paired = re.search(rf"\w:? `?<(?:{_REASONING})>[^\n]{{0,20}}\Z", before)
    return not (is_fenced or is_quoted or is_named or goes_on or is_paired)


def find_json(answer: str | None, key: str = "", cut_off: bool = False, first: bool = False) -> Found:
    """Find the JSON that the model meant as its answer.

    Among several, those that mention `key` come first, then those that the reply settles on, then those in a
    fence or tag, then the last. With `first`, it is the first that mentions `key`: an agent's later actions may
    rest on imagined results. `cut_off` says that the provider stopped the reply at its token limit.
    """
    candidates = _candidates(answer, cut_off, actions=first)
    if first:
        return _preferring(candidates, lambda each: key in each.text)[0]
    return _likeliest(_standing(candidates, lambda each: key in each.text), [key])


def find_record(answer: str | None, names: Collection[str], cut_off: bool = False) -> Found:
    """Find the one record with fields of these `names`. A reply that leaves a choice of values gives none."""

    def is_record(found: Found) -> bool:
        if found.problem:
            return any(name in found.text for name in names)
        record = found.value[0] if isinstance(found.value, list) else found.value
        known = [key for key in record if key in names]
        return 2 * len(known) >= min(len(record) or 1, len(names))

    standing = _standing(_candidates(answer, cut_off), is_record)
    found = _likeliest(standing, names)
    if found.problem:
        return found
    if any(not each.problem and each.value != found.value and is_record(each) for each in standing):
        return Found(found.text, problem="two-answers", detail="The reply gives different answers. Give one.")
    if found.repeated_keys:
        detail = f"The key {quote(found.repeated_keys[0])} appears twice in one object."
        return Found(found.text, problem="key-twice", detail=detail)
    return found


def _candidates(answer: str | None, cut_off: bool, actions: bool = False) -> list[Found]:
    """List the stretches that look like JSON, or else the one problem that there is none."""
    text = well_formed(answer or "")
    if len(text) > MAX_ANSWER_CHARS:
        return [
            Found(problem="too-large", detail=f"The answer is over {MAX_ANSWER_CHARS:,} characters long.")
        ]
    if stretches := _scan(text, actions):
        return stretches
    if cut_off:
        return [Found(problem="truncated", detail="The token limit was reached before any JSON.")]
    return [Found(problem="no-json", detail=f"The answer {'holds no JSON' if text.strip() else 'is empty'}.")]


def _preferring(candidates: list[Found], is_better: Callable[[Found], bool]) -> list[Found]:
    return [each for each in candidates if is_better(each)] or candidates


def _standing(candidates: list[Found], is_relevant: Callable[[Found], bool]) -> list[Found]:
    """Keep what the reply offers as its answer: no schema, sketch, example or quoted part, and nothing taken back."""
    if len(candidates) == 1:
        return candidates
    candidates = _preferring(candidates, lambda each: not _is_schema(each.value))
    candidates = _preferring(candidates, is_relevant)
    candidates = _preferring(candidates, lambda each: not _is_sketch(each))
    candidates = _preferring(candidates, lambda each: each.role != "aside")
    standing: list[Found] = []
    for each in candidates:
        firmness = _FIRMNESS.get(each.role, 0)
        kept = [earlier for earlier in standing if _FIRMNESS.get(earlier.role, 0) >= firmness]
        standing = [each] if each.role == "correction" else [*kept, each]
    standing = _preferring(standing, lambda each: each.role != "draft")
    return _preferring(standing, lambda each: not any(_is_quoted_from(each, other) for other in standing))


def _likeliest(candidates: list[Found], keys: Collection[str]) -> Found:
    # A scrap such as {"nodes": []} in a closing remark is not the answer.
    longest = max(len(each.text) for each in candidates)
    candidates = [
        each
        for each in candidates
        if 3 * len(each.text) >= longest or any(at(each.value, key) for key in keys)
    ]
    return _preferring(candidates, lambda each: each.framed)[-1]


def _is_schema(value: Any) -> bool:
    """Tell whether this is a JSON Schema, or the `properties` of one."""
    if not isinstance(value, dict) or not value:
        return False
    if "$schema" in value or (
        value.get("type", "object") == "object" and _is_schema(value.get("properties"))
    ):
        return True
    return all(
        at(each, "type") in _TYPE_NAMES
        or isinstance(at(each, "type"), list)
        or any(at(each, keyword) for keyword in ("enum", "const", "$ref", "anyOf", "oneOf", "allOf"))
        for each in value.values()
    )


def _is_sketch(found: Found) -> bool:
    if found.problem:
        return bool(_GAP.search(found.text))
    texts = list(strings_in(found.value))
    return bool(texts) and all(map(_PLACEHOLDER.fullmatch, texts))


def _is_quoted_from(part: Found, whole: Found) -> bool:
    are_objects = isinstance(part.value, dict) and isinstance(whole.value, dict)
    if not (are_objects and part.inline):
        return False
    # A few of the fields within a sentence are a remark, unless it offers them as another answer.
    return part.value.items() < whole.value.items() or (
        part.value.keys() < whole.value.keys() and not part.role
    )


def _scan(text: str, actions: bool) -> list[Found]:
    """List each stretch that looks like JSON, outside the reasoning. Harmony has `actions` in its commentary."""
    stretches: list[Found] = []
    position = prose_start = count = 0
    while count < MAX_CANDIDATES and (landmark := _LANDMARK.search(text, position)):
        position = landmark.end()
        is_side_channel = landmark["channel"] and not (actions and landmark["channel"] == "commentary")
        if landmark["opens"] or is_side_channel:
            end = f"</{landmark['opens']}>" if landmark["opens"] else r"(?=<\|channel\|>)"
            closing = re.compile(end, re.IGNORECASE).search(text, position)
            if not closing:
                break
            position = prose_start = closing.end()
        elif landmark["closes"] and _ends_reasoning(landmark, prose_start):
            if not (actions and stretches and "channel" in landmark["closes"]):
                stretches.clear()  # All before it was reasoning.
            prose_start = position
        elif landmark["json"]:
            found = _read(text, landmark.start())
            before = text[max(prose_start, landmark.start() - 200) : landmark.start()]
            found.framed = bool(_FRAMED.search(before[-40:]))
            found.inline = bool(before.rpartition("\n")[2].strip()) and not found.framed
            found.role = _role(before)
            position, count = landmark.start() + len(found.text), count + 1
            prose_start = position
            stretches.append(found)
    return stretches


def _role(before: str) -> str:
    """Name what the text before a stretch calls it. Only the sentence that leads to it can set it aside."""
    sentences = re.split(r"(?<!e\.g\.)(?<=[.!?])\s+|[。\n]", re.sub(r"```\w*", "", before).strip())
    for distance, sentence in enumerate(reversed(sentences)):
        roles = [str(each.lastgroup) for each in _ROLE.finditer(sentence)]
        if distance:
            roles = [role for role in roles if role in ("correction", "final")]
        if roles:
            return next((role for role in ("aside", "other", "correction") if role in roles), roles[-1])
    return ""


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
