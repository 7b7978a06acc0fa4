"""What a model's tokens cost. litellm's table is read as a file: its own look-up asks some providers."""

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from math import ceil
from pathlib import Path
from typing import Any

import msgspec

from flowassay.records import Model, Price

UNSTATED_OUTPUT_TOKENS = 8192
# An allowance for an image or a document, which each provider counts in its own way.
FILE_TOKENS = 2000
# An allowance for text that does not exist yet: a repair's feedback, or a round's tool results.
ADDED_TOKENS = 1000


@cache
def _table() -> dict[str, msgspec.Raw]:
    spec = find_spec("litellm")
    assert spec and spec.origin
    path = Path(spec.origin).with_name("model_prices_and_context_window_backup.json")
    return msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])


@cache
def _listed(name: str) -> dict[str, Any]:
    table, (provider, _, bare) = _table(), name.partition("/")
    if name in table:
        return msgspec.json.decode(table[name])
    entry = msgspec.json.decode(table[bare]) if bare in table else {}
    # The same name may cost something else at another provider.
    return entry if provider and entry.get("litellm_provider", "").startswith(provider) else {}


@dataclass(frozen=True)
class Tariff:
    """What the tokens of `name` cost, if that is known, and the most tokens that one reply can have."""

    name: str
    price: Price | None
    longest_reply: int

    def cost(self, input_tokens: float, output_tokens: float) -> float | None:
        """Work out the dollars, or give None if the price is unknown."""
        price = self.price
        return (input_tokens * price.input + output_tokens * price.output) / 1e6 if price else None


def tariff_of(model: Model) -> Tariff:
    """Find the model's tariff. Its own `price` and limit come before the listed ones."""
    listed = _listed(model.name)
    longest = model.params.get("max_completion_tokens") or model.params.get("max_tokens")
    if not isinstance(longest, int):
        longest = listed.get("max_output_tokens") or UNSTATED_OUTPUT_TOKENS
    sent, received = listed.get("input_cost_per_token"), listed.get("output_cost_per_token")
    # The table has zeros where it does not know.
    if model.price or sent is None or received is None or not (sent or received):
        return Tariff(model.name, model.price, longest)
    return Tariff(model.name, Price(round(sent * 1e6, 9), round(received * 1e6, 9)), longest)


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
