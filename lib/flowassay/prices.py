"""What a model's tokens cost. litellm's table is read as a file: its own look-up asks some providers."""

import re
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from math import ceil
from pathlib import Path
from typing import Any

import msgspec

from flowassay.records import Model, Price

UNSTATED_OUTPUT_TOKENS = 8192
# The bounds for an image, or the picture of one page, which each provider counts in its own way.
PICTURE_TOKENS = 85, 2000
# An allowance for text that does not exist yet: a repair's feedback, or a round's tool results.
ADDED_TOKENS = 1000


@cache
def _table() -> dict[str, msgspec.Raw]:
    spec = find_spec("litellm")
    assert spec and spec.origin
    path = Path(spec.origin).with_name("model_prices_and_context_window_backup.json")
    return msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])


@cache
def listed(name: str) -> dict[str, Any]:
    """Give what litellm's table says of a model, which is nothing if it is not there."""
    name = re.sub(r"/(converse|invoke|responses)/", "/", name)
    table, (provider, _, bare) = _table(), name.partition("/")
    entry = msgspec.json.decode(table.get(name) or table.get(bare) or b"{}")
    if "alias_of" in entry:
        entry = listed(entry["alias_of"])
    # The same name may cost something else at another provider.
    return entry if name in table or entry.get("litellm_provider", "").startswith(provider) else {}


@dataclass(frozen=True)
class Tariff:
    """What the tokens of `name` cost, if that is known, and the most tokens that one reply can have.

    Each of the `tiers` is the price of a whole call whose input is longer than so many tokens.
    """

    name: str
    price: Price | None
    longest_reply: int
    tiers: tuple[tuple[float, Price], ...] = ()

    def price_at(self, input_tokens: float) -> Price | None:
        return next((price for above, price in reversed(self.tiers) if input_tokens > above), self.price)

    def cost(self, input_tokens: float, output_tokens: float) -> float | None:
        """Work out the dollars for one call, or give None if the price is unknown."""
        price = self.price_at(input_tokens)
        return (input_tokens * price.input + output_tokens * price.output) / 1e6 if price else None


def tariff_of(model: Model) -> Tariff:
    """Find the model's tariff. Its own `price` and limit come before the listed ones."""
    entry = listed(model.name)
    longest = model.limit or entry.get("max_output_tokens") or UNSTATED_OUTPUT_TOKENS
    tiers = [] if model.price else _tiers(entry)
    return Tariff(model.name, tiers[0][1] if tiers else model.price, longest, tuple(tiers[1:]))


def _tiers(entry: dict[str, Any]) -> list[tuple[float, Price]]:
    """List the prices from short inputs to long ones. The table has two ways of writing them."""
    tiers = {tier["range"][0]: _price(tier) for tier in entry.get("tiered_pricing", ())} or {0: _price(entry)}
    for key in entry:
        if above := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key):
            tiers[int(above[2]) * 1000] = _price(entry, above[1])
    return [(above, price) for above, price in sorted(tiers.items()) if price]


def _price(entry: dict[str, Any], suffix: str = "") -> Price | None:
    sent, received = (entry.get(f"{side}_cost_per_token{suffix}") for side in ("input", "output"))
    # The table has zeros where it does not know.
    if sent is None or received is None or not (sent or received):
        return None
    # Which tokens will be reasoning is not known beforehand, so all count at the dearer rate.
    received = max(received, entry.get("output_cost_per_reasoning_token", 0))
    return Price(round(sent * 1e6, 9), round(received * 1e6, 9))


def cost_of(model: Model | str, input_tokens: float, output_tokens: float) -> float | None:
    """Work out what so many tokens cost in dollars, or give None if the model's price is unknown."""
    return tariff_of(Model(model) if isinstance(model, str) else model).cost(input_tokens, output_tokens)


def _tokens(text: str, ascii_per_token: float, tokens_per_other: float) -> float:
    plain = len(text.encode("ascii", "ignore"))
    return plain / ascii_per_token + (len(text) - plain) * tokens_per_other


def token_range(text: str) -> tuple[float, float]:
    """Bound the text's tokens. One is 2.5 to 5 ASCII characters, or a half to two of any other."""
    return _tokens(text, 5, 0.5), _tokens(text, 2.5, 2)


def estimate_tokens(text: str) -> int:
    """Estimate the text's tokens near the top of their range, to fit it into a window."""
    return ceil(_tokens(text, 3, 2))


def dollars(amount: float) -> str:
    """Write an amount of dollars. A small one keeps its digits, so that it never reads as free."""
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${float(f'{amount:.2g}'):.12f}".rstrip("0")
