"""Reading a final answer as a label or a short phrase. One that is hedged or denied is not given."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from functools import lru_cache

from flowassay.inputs.facts import states
from flowassay.inputs.values import label, moment_in
from flowassay.kinds.text.final import Final

SHORT_WORDS = 4
DENIAL = re.compile(
    r"\b(?:not|no|non|never|neither|nor|cannot|unlikely|wrong|incorrect|except|unless|if|whether|doubt|hardly|nicht)\b"
    r"|n't\b|\b(?:rather|other) than\b|\binstead of\b|anything but|不是|并非|≠|!=",
)
CHOICE = re.compile(r"\b(?:or|either|could|might|may be|maybe|perhaps|possibly)\b|或")
# What takes back the answer that stands before it.
RETREAT = re.compile(
    r"\A\W*(?:(?:but|though|although|and) )?(?:it )?(?:or|maybe|perhaps|possibly|(?:could|might|may) be)\b"
    r"|\b(?:alternatively|(?:could|might|may) also be|wait|on second thought|correction)\b"
    r"|\A\W*(?:no\W+)?actually\b|\A\W*(?:is|that is|that's|which is) (?:wrong|incorrect|not (?:it|right|correct))"
    r"|\A\W*或|\A\W*but only (?:if|when)\b"
)
_ENDS_HEAD = re.compile(r"[.!?:;,)](?:\s|\Z)|\s[(-]\s?|[。、]|\s(?=(?:because|since|as)\s)")
_SENTENCE = re.compile(r"(?<=[.!?])\s+|。")
_LEAD_IN = re.compile(r"(?:\b(?:is|are|was|were|be|as|under|about|say|choose|pick|go with)|'s|:)\s|是")
# One to four capitalised words that stand by themselves, after a break.
_QUALIFIER = re.compile(
    r"(?:\s*[(\[,;:.\n]|\s+[-–—]|[–—])\s*(?:(?:(?:the one )?in|near|of) (?:the (?:\w+ of )?)?)?"
    r"(?P<name>[A-ZÀ-Þ][^\W\d]+(?:[ -][A-ZÀ-Þ][^\W\d]*){0,3})(?=[)\]]|\.?(?:\n|\Z)|, [A-ZÀ-Þ])"
)
_NO_NAME = re.compile(
    r"(?:(?:final|correct) )?answer|correct|final|done|confirmed|certain(?:ly)?|definitely|yes|thanks?|cheers|[a-z]"
    r"|explanation|reason(?:ing)?|why|high confidence"
)
_TRUTHS = {"true": "yes", "false": "no"}
_SORT = re.compile(r" (?:issue|problem|request|question|category|intent|label|class|sentiment|ticket)\Z")


@lru_cache(maxsize=2**14)
def bare(text: str) -> str:
    """Spell a phrase without its case, emphasis, quotes, full stop, hyphens or opening article."""
    plain = re.sub(r"(?<=[^\W\d])-(?=[^\W\d])", " ", label(text))
    plain = plain.lstrip(" *`\"'[(「✅✔👉").rstrip(" *`\"'])」.!?。✅✔✓") or plain
    return re.sub(r"\A(?:the|an?|option) (?!or\b|and\b)(?=\w)", "", plain)


def is_alike(first: str, second: str) -> bool:
    """Tell whether two phrases are one date, or differ only in accents, stops, plurals, order, or yes for true."""

    def words(text: str) -> list[str]:
        unmarked = re.sub("[\u0300-\u036f.,]", "", unicodedata.normalize("NFKD", bare(text)))
        return sorted(_TRUTHS.get(word, word).removesuffix("s") for word in unmarked.split())

    moment = moment_in(second)
    return words(first) == words(second) or (moment is not None and moment == moment_in(first))


def is_short(text: str) -> bool:
    # Chinese has no spaces, so the length counts too.
    return len(text.split()) <= SHORT_WORDS and len(text.encode()) <= 60


def sentences(text: str) -> list[str]:
    return [each for each in _SENTENCE.split(text) if each.strip()] or [text]


def named(final: Final, known: Collection[str], are_all: bool) -> list[str]:
    """List the `known` phrases, each spelt `bare`, that the reply gives as its answer. It should give one.

    If they `are_all` the answers that there can be, a rival is known by its name. Otherwise any item of a
    list may be one.
    """
    if bare(final.text) in known:
        return [bare(final.text)]
    lines = [re.sub(r"\A(?:[-•>#✅✔👉]+ )|\*+|`", "", label(line)).strip() for line in final.lines]
    is_explained = len(lines) > 2 and bare(lines[0]) in known and lines[1].endswith(":")
    if final.marked or is_explained:
        places = [0]
    elif are_all:
        places = list(range(len(lines)))
    else:
        is_list = len(lines) > 1 and all(is_short(each) and not each.endswith(":") for each in lines[-2:])
        is_list = is_list and not lines[-1].startswith(("so ", "therefore", "thus"))
        places = [] if is_list else [0] if is_short(lines[0]) and ":" not in lines[0] else [len(lines) - 1]
    found = []
    for place in places:
        line, below = lines[place], " ".join(lines[place + 1 : place + 20])
        given = _opening(line, below, known, are_all)
        if not given and place in (0, len(lines) - 1):
            given = list(_in_sentences(line, below, known))
        found += given
    return list(dict.fromkeys(found))


def is_qualified(final: Final, phrase: str, known: Collection[str], question: str) -> bool:
    """Tell whether a name follows the phrase and may make it another thing, as in "Paris (Texas)".

    A name is harmless if it is `known`, is in the question, or abbreviates the phrase or spells it out.
    """
    if len(phrase) == 1 or phrase in _TRUTHS or phrase in _TRUTHS.values():
        return False  # What follows an option's letter, or a yes, says what was meant by it.
    text = re.sub(r"\*+|`", "", "\n".join(final.lines[:2]))[:300]
    for found in _QUALIFIER.finditer(text):
        name = bare(found["name"])
        if bare(text[: found.start()]) == phrase and not _NO_NAME.fullmatch(name):
            is_spelling = _abbreviates(name, phrase) or _abbreviates(phrase, name)
            return not (is_spelling or name in known or states(question, [name]))
    return False


def _abbreviates(short: str, long: str) -> bool:
    letters = iter(long)
    return short[:1] == long[:1] and all(each in letters for each in short if each.isalpha())


def _opening(line: str, below: str, known: Collection[str], are_all: bool) -> list[str]:
    """The phrase that opens a line, as in "B) Paris" or "billing, because ...", with any rival after it."""
    ends = [(each.start(), each.end()) for each in _ENDS_HEAD.finditer(line[:300])]
    for start, end in [(len(line), len(line)), *reversed(ends)]:
        head, tail = bare(line[:start]), line[end:]
        if head not in known:
            continue
        if "?" in line[: start + 1] and (tail or below):
            return []  # It asks, and what follows answers.
        is_yes_or_no = head in ("yes", "no", "true", "false")
        is_denied = re.match(r"(?:no|false|n/a|unlikely)\W*\Z|not (?:appl|relev|likel)", tail)
        if RETREAT.search(f"{tail} {below}") or (is_denied and not is_yes_or_no):
            return []
        rival = bare(_ENDS_HEAD.split(tail.removeprefix("and "))[0])
        if is_yes_or_no and re.fullmatch(r"and (?:yes|no)\W*", tail):
            return []
        if rival in known:
            return [head, rival]
        # "Paris, London" may be two answers.
        is_list = line[start:end].strip() in (",", ";", "、") and is_short(tail) and tail[:4] != "not "
        return [] if is_list and not (are_all or is_yes_or_no) else [head]
    return []


def _in_sentences(line: str, below: str, known: Collection[str]) -> Iterator[str]:
    """The phrases that a sentence asserts, as "The capital is Paris" and "Paris is the capital" do."""
    parts = sentences(line)
    for index, sentence in enumerate(parts):
        claim = re.split(r",? (?:because|since)\b|, not\b", re.sub(r" because [^,]*(?=, so )", "", sentence))[
            0
        ]
        head, *rest = re.split(r", (?:although|though|despite|as|given) ", claim, maxsplit=1)
        if rest and not (CHOICE.search(rest[0]) or states(rest[0], list(known))):
            claim = head
        if RETREAT.search(" ".join([*parts[index + 1 : index + 20], below])):
            continue
        if sentence.endswith("?"):
            continue
        if index and parts[0].endswith("?") and index == len(parts) - 1 and bare(sentence) in known:
            yield bare(sentence)
        for lead in _LEAD_IN.finditer(claim[:1000]):
            before, after = claim[: lead.start()], claim[lead.end() :]
            clause = re.split(r"[,;] ", claim[: lead.end()])[-1]
            if DENIAL.search(clause) or CHOICE.search(before) or before.startswith(("if ", "only ")):
                continue
            phrases = [bare(after), bare(_SORT.sub("", bare(after)))]
            if after.startswith("the ") and not (DENIAL.search(after) or CHOICE.search(after)):
                phrases.append(bare(before))
            yield from [each for each in phrases if each in known][:1]
