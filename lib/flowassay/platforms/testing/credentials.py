"""Finding credentials in a workflow's data, where nothing declares them, and putting placeholders in their place."""

import copy
import json
import re
from collections.abc import Collection, Iterable, Iterator
from os.path import commonprefix
from typing import Any
from urllib.parse import quote, quote_plus

from flowassay.platforms.testing.masks import MASK, mask
from flowassay.targets.calls.redaction import SHORTEST_SECRET, Redactor

_WORDS = (
    r"(?:api|access|private|secret|auth|license|signing|service|role|client|subscription|functions?)[-_ ]?key"
    r"|token|secret|pass(?:word|wd|phrase|code)|credential|authorization|cookie|signature|bearer"
)
_SHORT_WORDS = r"auth|pass|pwd|jwt|sig|otp|dsn|hmac"
_SECRET_NAME = re.compile(rf"(?i){_WORDS}|(?<![a-z])(?:{_SHORT_WORDS})(?![a-z])")
_COUNT_OF_TOKENS = re.compile(r"(?i)tokens|token[-_ ]?(usage|count|type|limit)")
# In each, the group is the credential.
_FORMS = [
    re.compile(form)
    for form in (
        r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|\Z))",
        r"\b(?:Bearer|Basic) +((?![A-Z]?[a-z]+\b)[\w.~+/=-]{8,})",
        r"\b(eyJ[\w-]{8,}\.[\w-]+\.[\w-]*)",
        r"\b((?:[sr]k|xox\w|xapp|gh[pousr]|github_pat|glpat|hf|whsec|pcsk|shp\w\w)[-_](?=[\w-]{0,80}\d)[\w-]{12,})",
        r"\b((?:AKIA|ASIA|AIza|ya29\.|SG\.)[\w.-]{16,})",
        r"://[^\s/:@]*:([^\s/]+)@",
        r"(?:hooks\.slack\.com/\w+/|/api/webhooks/|api\.telegram\.org/bot)([\w:/-]+)",
        rf"(?i)[?&](?:key|{_SHORT_WORDS})=([^\s&\"'\\]+)",
        # These names are also used for plain values, so the value must look random.
        r"(?im)(?:[?&]|^)(?:app[-_]?id|[\w-]{0,30}key|ak|code)[=:] ?((?=[\w-]{0,80}\d)(?=[\w-]{0,80}[a-z])[\w-]{16,})",
        rf"(?i)(?:{_WORDS})(?:=|\\?[\"']? ?[:=] ?\\?[\"']|: (?=\S{{0,80}}\d))(?!Bearer |Basic )([^\s&\"'\\{{]+)",
    )
]
_RANDOM_KEY = re.compile(r"(?=.*\d)((?=.*[a-z])\S{8,}|\S{16,})")
_SHORTEST_PIECE = 6
_LONG_WORD = re.compile(r"[A-Za-z0-9_+-]{24,}")


class Hider:
    """Gives each credential one placeholder, so that values which were equal stay so.

    What `sources` hold under a name such as `password` is hidden wherever else it occurs. The names of
    `nodes` do not count: not all that "Get token" gives is secret. What is `declared` to be secret is hidden
    whatever it looks like.
    """

    def __init__(self, *sources: Any, nodes: Collection[str] = (), declared: Collection[str] = ()) -> None:
        self.placeholders: dict[str, str] = {}
        self._environment = Redactor()
        self._masks = False
        self._declared: list[str] = []
        self.known = [each for each in _secrets_in(list(sources), nodes) if len(each) >= SHORTEST_SECRET]
        self.declare(declared)

    def declare(self, secrets: Iterable[str]) -> None:
        forms = [form for each in secrets for form in _spellings(each)]
        self._declared, self.known = (
            sorted({*listed, *forms}, key=lambda each: (-len(each), each))
            for listed in (self._declared, self.known)
        )

    def masking(self) -> "Hider":
        """Give a hider of the same secrets that puts masks in their place, as an expectation may hold."""
        masker = copy.copy(self)
        masker._masks = True
        return masker

    def text(self, text: str) -> str:
        text = self.without_declared(self._without(self.known, text))
        for form in _FORMS:
            text = form.sub(self._without_group, text)
        return self._environment.answer(text) or ""

    def without_declared(self, text: str) -> str:
        """Hide only what is declared to be secret, whole or cut short."""
        text = self._without(self._declared, text)
        for secret in self._declared:
            while (
                len(secret.strip("…")) > _SHORTEST_PIECE
                and (start := text.find(secret[:_SHORTEST_PIECE])) >= 0
            ):
                piece = commonprefix([secret, text[start : start + len(secret)]])  # noqa: RUF071
                text = f"{text[:start]}…{text[start + len(piece) :]}"
        return text

    def data(self, value: Any, is_secret: bool = False) -> Any:
        """Copy data without its credentials. A long word that looks random goes too, as it could be one."""
        if isinstance(value, dict):
            return {
                self.text(key): self.data(
                    each, is_secret or key.lower() == "headers" or _holds_secret(value, key)
                )
                for key, each in value.items()
            }
        if isinstance(value, list):
            return [self.data(each, is_secret) for each in value]
        if is_secret and value not in (None, "") and not isinstance(value, bool):
            return self._placeholder(str(value))
        if not isinstance(value, str):
            return value
        return _LONG_WORD.sub(self._unless_plain, self.text(value))

    def _without(self, secrets: list[str], text: str) -> str:
        for secret in secrets:
            if secret in text:
                text = text.replace(secret, self._placeholder(secret))
        return text

    def _without_group(self, found: re.Match[str]) -> str:
        before, after = found.string[found.start() : found.start(1)], found.string[found.end(1) : found.end()]
        return before + self._placeholder(found[1]) + after

    def _unless_plain(self, word: re.Match[str]) -> str:
        parts = re.split("[-_]", word[0])
        is_random = any(
            len(part) > 12 and re.search(r"\d[A-Za-z]|[A-Z]{2}[a-z][A-Z]", part) for part in parts
        )
        return self._placeholder(word[0]) if is_random else word[0]

    def _placeholder(self, secret: str) -> str:
        if self._masks:
            return mask(secret)
        if secret in self.placeholders.values() or MASK.fullmatch(secret):
            return secret
        return self.placeholders.setdefault(secret, f"hidden-{len(self.placeholders) + 1}")


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def _spellings(secret: str) -> set[str]:
    """Give a secret as it stands in text, in JSON, in a Python error and in a URL."""
    escaped = [json.dumps(secret, ensure_ascii=False), json.dumps(secret), repr(secret)]
    plain = [secret, " ".join(secret.split()), quote(secret), quote(secret, safe=""), quote_plus(secret)]
    return {each for each in (*plain, *(each[1:-1] for each in escaped)) if each}


def _holds_secret(owner: dict[str, Any], key: str) -> bool:
    """Tell by the key, or in a pair such as {name: Authorization, value: ...} by the name."""
    value = owner[key]
    name = str(owner.get("name", owner.get("key", ""))) if key.lower().endswith("value") else key
    if _COUNT_OF_TOKENS.search(name) and not isinstance(value, list):
        return False
    # Other things are called keys too, such as PROJ-1234 and first_name.
    is_key = name.lower().endswith("key") and isinstance(value, str) and _RANDOM_KEY.fullmatch(value)
    return is_secret_name(name) or bool(is_key)


def _secrets_in(value: Any, nodes: Collection[str], is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _secrets_in(each, nodes, is_secret or (key not in nodes and _holds_secret(value, key)))
    elif isinstance(value, list):
        for each in value:
            yield from _secrets_in(each, nodes, is_secret)
    elif isinstance(value, str):
        yield from (found[1] for form in _FORMS for found in form.finditer(value))
        # An expression is no credential, and nor is a plain word such as the name of a kind of one.
        if is_secret and "{{" not in value and not value.isalpha():
            yield re.sub(r"^=?((Bearer|Basic|Token) )?", "", value)
