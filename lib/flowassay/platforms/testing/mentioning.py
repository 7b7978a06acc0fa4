"""Whether a text mentions a fact: a word, an id, an address or a number."""

import re
from typing import Any

from flowassay.errors import quote
from flowassay.platforms.testing.values import as_text


def mentions(text: str, fact: Any) -> bool:
    """Tell whether the text has the fact, and not only a longer id, address or number, or its negative."""
    if isinstance(fact, str):
        spellings = {fact, quote(fact, 10**6)[1:-1]}
        return any(re.search(_alone(each.casefold()), text.casefold()) for each in spellings)
    digits = as_text(fact)
    spellings = {digits, f"{fact:,}"} if isinstance(fact, int | float) else {digits}
    before = r"(?<!\d)(?<!\d\.)(?<![A-Z]-)(?<!^-)(?<![\s(:=$€£]-)(?<!-[$€£])"
    # 1,250 is one number, while 101,250 may be a list as JavaScript writes it.
    before += r"(?<!\b\d,)(?<!\b\d\d,)" if re.match(r"\d{3}(?!\d)", digits) else ""
    either = "|".join(map(re.escape, spellings))
    return bool(re.search(rf"{before}(?:{either})(?:\.0+)?(?!\.?\d|,0\d)", text))


def _alone(fact: str) -> str:
    """Give the pattern of a text that starts a word. It may be a stem, unless it is an id or an address."""
    if re.search(r"\w@\w+\.", fact):
        return rf"(?:(?<![a-z0-9.+_-])|(?<=\\[nt])){re.escape(fact)}(?!\.?[a-z])"
    before = r"(?:(?<![a-z0-9])|(?<=\\[nt]))" if re.match("[a-z0-9]", fact) else ""
    is_id = re.fullmatch(r"[a-z]+-[\w-]*\d", fact)
    after = r"(?!-?[a-z0-9])" if is_id else r"(?!\d)" if fact[-1:].isdecimal() else ""
    return before + re.escape(fact) + after
