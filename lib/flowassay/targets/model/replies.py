"""Reading litellm's response into a step."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from flowassay.endings import finish_error, input_error
from flowassay.prices import Tariff
from flowassay.records import Step, ToolCall
from flowassay.targets.calls.failures import RequestError
from flowassay.targets.calls.redaction import with_texts_cleaned

# A model loses its train of thought, or the provider refuses, unless these come back with a tool's result.
_OF_THE_MESSAGE = (
    "reasoning_content",
    "thinking_blocks",
    "reasoning_items",
    "reasoning_details",
    "extra_content",
)
# Where providers put their answers, and why each ended. A gateway's native reason says more than its own.
_ANSWERS = ("choices", "candidates", "outputs", "generations", "results", "completions")
_REASONS = (
    "native_finish_reason",
    "finish_reason",
    "finishReason",
    "stop_reason",
    "stopReason",
    "completionReason",
)

Clean = Callable[[str | None], str | None]


def with_usage(step: Step, response: Any, tariff: Tariff, has_own_price: bool) -> Step:
    """Add the tokens and the cost, if they were reported. litellm gives missing usage as zero tokens."""
    usage: Any = getattr(response, "usage", None)
    sent, counted = (usage.prompt_tokens, usage.completion_tokens) if usage else (0, 0)
    if not (sent or counted) or min(sent, counted) < 0:
        return step
    # Some gateways count reasoning outside the completion.
    reasoning = getattr(usage.completion_tokens_details, "reasoning_tokens", None) or 0
    received = max(counted, usage.total_tokens - sent, counted + reasoning if reasoning > counted else 0)
    cost, price = tariff.cost(sent, received), tariff.price_at(sent)
    # litellm knows of caches, regions and what a gateway says it charged, but only of the tokens that it counted.
    if billed := not has_own_price and response._hidden_params.get("response_cost"):
        is_reported = getattr(usage, "cost", None) is not None
        cost = billed + (0 if is_reported or not price else (received - counted) * price.output / 1e6)
    return replace(step, input_tokens=sent, output_tokens=received, tokens=sent + received, cost=cost)


def native_ending(body: Any) -> tuple[str | None, str | None]:
    """Find a bad finish reason and a refusal's text in the provider's own reply, as litellm loses some of them."""
    if not isinstance(body, dict):
        return None, None
    holders = [body, *(each for key in _ANSWERS for each in _dicts(body.get(key))[:1])]
    said = [each for holder in holders for each in _dicts(holder.get("message"))]
    said += [part for item in _dicts(body.get("output")) for part in _dicts(item.get("content"))]
    if refusal := next((each["refusal"] for each in said if each.get("refusal")), None):
        return "refusal", str(refusal)
    given = (holder.get(key) for key in _REASONS for holder in holders)
    for reason in (str(each.get("reason") if isinstance(each, dict) else each) for each in given):
        if finish_error(reason):
            return reason, None
        if reason.casefold() in ("length", "max_tokens"):
            return "length", None
    return None, None


def _dicts(value: Any) -> list[dict[str, Any]]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]


def with_reply(step: Step, response: Any, body: Any, clean: Clean) -> Step:
    """Add the reply, or the `error` that counts against the arm. Raise RequestError if it shows an outage."""
    if not response.choices:
        raise RequestError("BadReply", "the reply has no choices", "transient", cost=step.cost)
    choice = response.choices[0]
    message = choice.message.model_dump(exclude_none=True, warnings=False)
    message = message.get("provider_specific_fields", {}) | message
    reason, refusal = native_ending(body)
    native = (getattr(choice, "provider_specific_fields", None) or {}).get("native_finish_reason")
    # litellm turns a reason that it does not know into "stop".
    reason = reason or (clean(native) if native and choice.finish_reason == "stop" else choice.finish_reason)
    error = finish_error(reason)
    if error and not input_error(error):
        raise RequestError("BadReply", error.partition(": ")[2], "transient", cost=step.cost)
    calls = [_tool_call(with_texts_cleaned(call, clean)) for call in message.get("tool_calls", ())]
    return replace(
        step,
        reply=clean(refusal or message.get("content")),
        reasoning=clean(message.get("reasoning_content")),
        finish_reason=reason,
        error=error,
        tool_calls=calls,
        extras=with_texts_cleaned({key: message[key] for key in _OF_THE_MESSAGE if message.get(key)}, clean)
        if calls
        else {},
    )


def _tool_call(call: dict[str, Any]) -> ToolCall:
    function = call.get("function", {})
    extras = {
        key: each for key, each in call.items() if key not in ("id", "type", "function", "index") and each
    }
    return ToolCall(call.get("id") or "call", function.get("name", ""), function.get("arguments", ""), extras)
