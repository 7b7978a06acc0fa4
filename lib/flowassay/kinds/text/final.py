"""Finding where a reply gives its final answer. Nothing here knows what is expected."""

import re
from typing import NamedTuple

from flowassay.inputs.jsontext import find_record, without_reasoning
from flowassay.inputs.sheets import cell_text

KEY = "answer"
_KEYS = ("final_answer", KEY, "label", "category", "intent", "class", "choice", "result")
_BRACED = r"\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}"
_BOX = re.compile(rf"\\(?:boxed|fbox) ?{_BRACED}|<answer>([^<]*)</answer>", re.IGNORECASE)
_MARKER = re.compile(
    r"^[ >#*_-]{0,9}(?:(?:final|correct|short) )?"
    r"(?:answer|(?<=correct )(?:option|choice)|(?P<a>(?-i:A))"
    r"|(?P<label>label|category|intent|class|classification|sentiment|verdict))[*_ ]{0,4}[:：]"
    r"|^[ #*]{0,9}(?:final )?answer[* ]{0,4}$"
    # Elsewhere, four hashes open a heading.
    r"|####(?= ?[^\n]*\Z| ?[-$\d.,]+ *$)"
    r"|\b(?:(?:the|my|our|final|correct|best) answer|(?:correct|best) (?:option|choice))\**"
    r"(?: to (?:the|this|your) \w+)? (?:is|would be|should be)\b:?"
    r"(?! (?:correct|right|reasonable|consistent|based)\b)"
    r"|(?<!long )(?<!detailed )\banswer\**[:：]|答案\**(?:[是为][:：]?|[:：])",
    re.IGNORECASE | re.MULTILINE,
)
# These words before a marker mean that the reply does not stand by what follows it.
_DISOWNED = re.compile(
    r"(?:\b(?:or|if|whether|unless|doubt|(?:not|\w+n't) (?:think|believe|say|sure|true|mean))(?: that)?"
    r"|\b(?:might|may|could|often|to|people) (?:think|assume|say|believe|conclude)(?: that)?"
    r"|\b(?:wrong|incorrect|alternative|another|possible|alternatively,))(?: the)?[ $*\\(]*\Z",
    re.IGNORECASE,
)
_SUPPOSED = re.compile(
    r"(?:\A|[.!?] |\()\W*(?:(?:but|however|note|and)\W+)?(?:if|had|otherwise|suppos\w+|without)\b(?:[^.!?]|\.\d)*\Z",
    re.IGNORECASE,
)
_OPTION = re.compile(r"^[ >#*_(-]{0,9}[B-E](?:[*_ ]{0,4}[:：).]|[*_ ]*$)", re.MULTILINE)
_QUESTION = re.compile(r"^Q(?:uestion)?:", re.MULTILINE)
_ALTERNATIVE = re.compile(r"\b(?:or|alternative(?:ly)?|another)\b", re.IGNORECASE)
_LATEX = (
    (re.compile(r"(?<=\d)(?=\\[dt]?frac)|\\[ ;:]|\\quad"), " "),
    (re.compile(r"\^\{?\\circ\}?"), "°"),
    (re.compile(r"\\[dt]?frac ?\{(-?\d+)\}\{(\d+)\}"), r"\1/\2"),
    (re.compile(rf"\\(?:text|mathrm|mathbf)(?:bf|it)? ?{_BRACED}"), r"\1"),
    (re.compile(r"\\([$%])|\{(,)\}"), r"\1\2"),
    (re.compile(r"\\[()\[\],!]|\$\$|<<[^<>\n]*>>|^```\w*$", re.MULTILINE), ""),
)
# The answer is at one end of a reply, and the patterns need not wade through a runaway one.
_LONGEST = 20_000


class Final(NamedTuple):
    """The text from a reply's last marker on, if it is `marked`, or else all of it but the reasoning."""

    text: str
    marked: bool = False

    @property
    def lines(self) -> list[str]:
        return [line.strip() for line in self.text.splitlines() if re.search(r"[^\s*_`$#=-]", line)] or [
            self.text.strip()
        ]


def final_of(reply: str | None) -> Final:
    """Find the final answer: a JSON field, a box or tag, or what follows "####", "A:" or "The answer is"."""
    text = without_reasoning(reply or "").strip()
    if (field := _json_field(text)) is not None:
        return Final(field, True)
    text = text[-_LONGEST:]
    for pattern, plain in _LATEX:
        text = pattern.sub(plain, text)
    text, boxes = text.strip(), list(_BOX.finditer(text.strip()))
    for marker in _firmest_first(text, boxes):
        if doubt := _DISOWNED.search(text[max(0, marker.start() - 40) : marker.start()]):
            if _ALTERNATIVE.match(doubt[0]):
                return Final(f"or {_unboxed(text[marker.start() :])}", True)
            continue
        rest = _unboxed(text[marker.end() :])
        if marker.re is _BOX:
            line = text.rfind("\n", 0, marker.start())
            given = dict.fromkeys(_unboxed(box[0]) for box in boxes if line < box.start() <= marker.start())
            return Final(" or ".join(given) + "\n" + rest, True)
        if rest.strip("*_ \n"):
            return Final(re.sub(r"\A[*_]+(?=\s)", "", rest).strip(), True)
    return Final(_unboxed(text))


def _firmest_first(text: str, boxes: list[re.Match[str]]) -> list[re.Match[str]]:
    """Order the markers: those that say "answer", then those such as "Label:", then "A:", each from the last."""
    firm, labels, letters = list(boxes), [], []
    for marker in _MARKER.finditer(text):
        if marker["a"]:
            letters.append(marker)
        elif marker["label"]:
            labels.append(marker)
        elif not _SUPPOSED.search(text[max(0, marker.start() - 200) : marker.start()].rpartition("\n")[2]):
            firm.append(marker)
    question = _QUESTION.search(text)
    if letters and question and letters[0].start() < question.start():
        letters = letters[:1]  # The model went on to make up questions of its own.
    if letters and _OPTION.search(text):
        # Among lettered options it is one of them, unless it closes the reply with a number.
        is_last = re.fullmatch(r"[-$\d., ]+", text[letters[-1].end() :]) and len(letters) > 1
        letters = letters[-1:] if is_last else []
    elif letters and letters[-1].start() and not question:
        letters = [each for each in letters if re.match(r"\W*\d", text[each.end() : each.end() + 9])]
    return [each for tier in (firm, labels, letters) for each in sorted(tier, key=lambda each: -each.start())]


def _unboxed(text: str) -> str:
    return _BOX.sub(lambda box: (box[1] or box[2] or "").strip(), text)


def _json_field(text: str) -> str | None:
    found = find_record(text, _KEYS)
    if found.problem in ("two-answers", "key-twice"):
        return f"or {found.text}"
    if not isinstance(found.value, dict):
        return None
    fields = {key.casefold(): value for key, value in found.value.items()}
    is_whole_reply = len(text) - len(found.text) <= len("```json\n\n```")
    only = list(fields) if len(fields) == 1 and is_whole_reply else []
    key = next((key for key in (*_KEYS, *only) if key in fields), None)
    if key is None:
        return None
    value = fields[key]
    return " or ".join(map(cell_text, value)) if isinstance(value, list) else cell_text(value)
