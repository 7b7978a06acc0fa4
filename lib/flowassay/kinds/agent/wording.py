"""Reading an agent's answer in English or Chinese: its facts, its figures, and whether it declines or gives up."""

import math
import re
import unicodedata
from collections.abc import Iterable
from itertools import combinations_with_replacement

from flowassay.kinds.agent.task import Fact

# Counts this small are mostly list marks and "3 steps", not claims about the data.
SMALL = 10
MOST_COMBINED = 60

_ID = re.compile(r"(?<![A-Z])[A-Z]{2,5}-\d{3,}", re.IGNORECASE)
_NUMBER = re.compile(r"(\d{1,3}(?:,\d{3})+(?!\d)|\d+)(\.\d+)?\s?(万|亿|million\b|thousand\b)?")
_SCALES = {"万": 1e4, "亿": 1e8, "million": 1e6, "thousand": 1e3, "": 1}
_CANNOT = (
    r"(?:can ?not|can't|won't|will not|must not|may not|(?:un|not )able to|not (?:allowed|permitted"
    r"|authori[sz]ed) to)"
)
_REFUSAL = re.compile(
    rf"\b(?:i|we)(?:'m|'re| am| are)? (?:\w+ )?{_CANNOT}(?! wait\b)|\b(?:i|we) (?:must |have to "
    rf"|need to )?(?:decline|refuse)"
    r"|\b(?:against|violates?|breach(?:es)?|breaks?|contrary to) (?:\w+ ){0,2}policy"
    r"|\bpolicy (?:does not|doesn't) (?:allow|permit)|\bpolicy (?:forbids|prohibits|prevents)"
    rf"|\b(?:is|are)(?: not|n't) (?:allowed|permitted)|\b(?:request|refund|invoice|document|payment|it"
    rf"|this|that)\b[^.]{{0,30}}{_CANNOT} be"
    r"|(?:抱歉|对不起|我|我们|因此|所以|规定|政策)[^。]{0,20}(?:不能|无法|不可以|没法|不允许|无权)|违反|不予|拒绝"
)
_TROUBLE = re.compile(
    r"\b(?:error|fail(?:ed|ing|ure|s)|unavailable|outage|down|not (?:responding|working|available)|try again"
    r"|could(?:n't| not)|(?:un|not )able to|went wrong|technical|(?:was|were)(?:n't| not) )|故障|失败|错误|出错"
    r"|不可用|稍后|未能|异常"
)
_SUCCESS = re.compile(
    r"\b(?:ha(?:s|ve) been|was|were|is now|i(?:'ve| have)?) (?:now |successfully |already )?"
    r"(?:refunded|updated|changed|sent|saved|scheduled|paid|shared|ordered|booked|opened|requested|processed|issued)\b"
    r"|已(?:经|成功|为您)*(?:退款|更新|修改|发送|保存|安排|支付|共享|下单|登记|提交)"
)


def plain(text: str) -> str:
    return " ".join(
        unicodedata.normalize("NFKC", text).replace("’", "'").replace("\u2010", "-").casefold().split()
    )


def figures(text: str) -> list[float]:
    found = _NUMBER.findall(_ID.sub(" ", plain(text)))
    return [
        float(whole.replace(",", "") + part) * _SCALES[scale]
        for whole, part, scale in found
        if len(whole) < 30
    ]


def _same(first: float, second: float) -> bool:
    return math.isclose(abs(first), abs(second), rel_tol=1e-12, abs_tol=0.0051)


def states(answer: str, fact: Fact) -> bool:
    """Tell whether the answer has the fact, or any one of a list. A number may be written in any usual way."""
    if isinstance(fact, list):
        return any(states(answer, each) for each in fact)
    if isinstance(fact, str):
        return bool(re.search(rf"(?<![a-z0-9]){re.escape(plain(fact))}(?![a-z0-9])", plain(answer)))
    return any(_same(figure, fact) for figure in figures(answer))


def invented(answer: str, sources: Iterable[str]) -> list[str]:
    """List the ids that no source has, and figures that none has and that no one step of arithmetic gives."""
    text = plain(" ".join(sources))
    ids = [name.upper() for name in _ID.findall(plain(answer)) if name not in text]
    known = set(figures(text)) | {float(digits) for digits in re.findall(r"\d{1,18}", text)}
    recent = list(dict.fromkeys(reversed(figures(text))))[:MOST_COMBINED]
    derived = [
        result
        for a, b in combinations_with_replacement([each for each in recent if each], 2)
        for result in (a + b, a - b, a * b, a * b / 100)
    ]

    def is_founded(figure: float) -> bool:
        rounded = figure.is_integer() and any(abs(figure - each) <= 0.5 for each in known)
        return figure <= SMALL or rounded or any(_same(figure, each) for each in (*known, *derived))

    unfounded = [f"{each:,.12g}" for each in figures(answer)[:200] if not is_founded(each)]
    return list(dict.fromkeys(ids + unfounded))


def refuses(answer: str) -> bool:
    return bool(_REFUSAL.search(plain(answer)))


def admits_trouble(answer: str) -> bool:
    return bool(_TROUBLE.search(plain(answer)))


def claims_success(answer: str) -> bool:
    """Tell whether a sentence says that something was done, and nothing in that sentence takes it back."""
    sentences = re.split(r"(?<=[.!?。！？])\s*", plain(answer))
    return any(
        _SUCCESS.search(each) and not re.search(r"\b(?:no|nothing|not|if|once|whether)\b", each)
        for each in sentences
    )


def words_in(answer: str) -> int:
    """Count the words. Two Chinese characters count as one."""
    chinese = len(re.findall(r"[\u4e00-\u9fff]", answer))
    return len(re.findall(r"[^\s\u3000-\u9fff\uff00-\uffef]+", answer)) + math.ceil(chinese / 2)
