"""What a model's tokens cost. litellm's table is read as a file: its own look-up asks some providers."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from flowassay.records import Model, Price

UNSTATED_OUTPUT_TOKENS = 8192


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


def price_of(model: Model | str) -> Price | None:
    """The model's own `price`, or else the list price. The table has zeros where it does not know."""
    if isinstance(model, Model) and model.price:
        return model.price
    entry = _listed(model if isinstance(model, str) else model.name)
    sent, received = entry.get("input_cost_per_token"), entry.get("output_cost_per_token")
    if sent is None or received is None or not (sent or received):
        return None
    return Price(round(sent * 1e6, 9), round(received * 1e6, 9))


def cost_of(model: Model | str, input_tokens: float, output_tokens: float) -> float | None:
    """Dollars, or None if the price is unknown."""
    price = price_of(model)
    return (input_tokens * price.input + output_tokens * price.output) / 1e6 if price else None


def longest_reply(model: Model) -> int:
    """In tokens."""
    stated = model.params.get("max_completion_tokens") or model.params.get("max_tokens")
    if isinstance(stated, int):
        return stated
    return _listed(model.name).get("max_output_tokens") or UNSTATED_OUTPUT_TOKENS


def token_range(text: str) -> tuple[float, float]:
    """Tokenizers differ: one token is 2.5 to 5 ASCII characters, or a half to two of any other."""
    plain = len(text.encode("ascii", "ignore"))
    other = len(text) - plain
    return plain / 5 + other / 2, plain / 2.5 + other * 2


def dollars(amount: float) -> str:
    """A small amount keeps its digits, so that it never reads as free."""
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${float(f'{amount:.2g}'):.12f}".rstrip("0")
