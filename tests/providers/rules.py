"""What each provider refuses. No provider was contacted: the rules come from their docs and from bug reports."""

import re

from providers.formats import (
    SIGNATURE,
    THOUGHT,
    BedrockText,
    Chat,
    Converse,
    Gemini,
    Messages,
    Ollama,
    Responses,
)

OPENAI_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
NOT_IN_STRICT = {
    "oneOf",
    "allOf",
    "not",
    "if",
    "default",
    "uniqueItems",
    "prefixItems",
    "propertyNames",
    "nullable",
}
NOT_FOR_CLAUDE = {"oneOf", "minimum", "maximum", "multipleOf", "minLength", "maxLength", "uniqueItems"}


def parts_of(schema):
    yield schema
    inner = [
        *schema.get("properties", {}).values(),
        *schema.get("$defs", {}).values(),
        *schema.get("anyOf", ()),
    ]
    for part in [*inner, schema.get("items")]:
        if isinstance(part, dict):
            yield from parts_of(part)


def openai_schema(asked):
    for part in parts_of(asked.schema):
        if "$ref" in part and (len(part) > 1 or not re.fullmatch(r"#(/\$defs/\w+)?", part["$ref"])):
            yield "$ref cannot have keywords, and must lead to a definition at the top level"
        if "oneOf" in part or (asked.is_strict and NOT_IN_STRICT & part.keys()):
            yield f"{min(NOT_IN_STRICT & part.keys())} is not permitted"
        if part.get("format", "date") not in OPENAI_FORMATS:
            yield f"'{part['format']}' is not a valid format"
        if re.search(r"\(\?[=!]", part.get("pattern", "")):
            yield "regex lookaround is not supported"
        if part.get("type") == "array" and not isinstance(part.get("items"), dict):
            yield "array schema missing items"
        if asked.is_strict and not {"type", "anyOf", "$ref"} & part.keys():
            yield "schema must have a 'type' key"
        if asked.is_strict and "object" in part.get("type", ()):
            if part.get("additionalProperties") is not False:
                yield "'additionalProperties' is required to be supplied and to be false"
            if set(part.get("required", ())) != set(part.get("properties", ())):
                yield "'required' is required to be an array including every key in properties"


def objections(provider, model, entry, form, body, asked):
    """List why the provider answers 400. `entry` is what litellm's table says of the model."""
    is_claude, reasons = "claude" in model, entry.get("supports_reasoning")
    if "max_tokens" in body and "max_completion_tokens" in body:
        yield "Setting 'max_tokens' and 'max_completion_tokens' at the same time is not supported."
    if (asked.limit or 0) > entry.get("max_output_tokens", 128_000):
        yield f"max_tokens is too large: {asked.limit}."
    if provider in ("openai", "azure") and reasons:
        if asked.temperature not in (None, 1):
            yield "Unsupported value: 'temperature' does not support this. Only the default (1) value is supported."
        if asked.top_p is not None:
            yield "Unsupported parameter: 'top_p' is not supported with this model."
    if provider in ("openai", "azure", "groq", "gateway") and asked.schema:
        yield from (f"Invalid schema for response_format 'answer': {each}." for each in openai_schema(asked))
    if provider == "bedrock" and "%2F" in body["path"]:
        yield "The provided model identifier is invalid."
    if form is BedrockText and "tools" in body:
        yield "Malformed input request: extraneous key [tools] is not permitted"
    if form is Responses and isinstance(choice := body.get("tool_choice"), dict) and "type" not in choice:
        yield "Missing required parameter: 'tool_choice.type'."
    if is_claude and form is not BedrockText:
        yield from _claude(entry, form, asked)
    if form is Gemini and "response_schema" in body.get("generationConfig", ()):
        for part in parts_of(asked.schema):
            if {"$ref", "additionalProperties", "const"} & part.keys() or isinstance(part.get("type"), list):
                yield "Invalid JSON payload received. Unknown name at 'generation_config.response_schema'."
    if provider in ("deepseek", "dashscope") and "response_format" in body:
        if asked.schema and provider == "deepseek":
            yield "This response_format type is unavailable now"
        if not asked.schema and "json" not in asked.history.casefold():
            yield "Prompt must contain the word 'json' in some form to use 'response_format' of type 'json_object'."
    if provider == "dashscope" and not body.get("stream"):
        if model.startswith(("qwq", "qvq")):
            yield "This model only support stream mode, please enable the stream parameter to access the model."
        if re.fullmatch(r"qwen3-\d+b(-a\d+b)?", model):
            yield "parameter.enable_thinking must be set to false for non-streaming calls"
    if provider == "groq":
        for key in {key for each in body["messages"] for key in each}:
            if key not in ("role", "content", "name", "tool_calls", "tool_call_id", "reasoning"):
                yield f"'messages' : property '{key}' is unsupported"
    if (
        reasons
        and "shipped" in asked.history
        and (kept := _kept_thought(provider, model, form)) not in asked.history
    ):
        yield f"The thought of the last turn must be passed back: {kept}"


def _claude(entry, form, asked):
    if form is Messages and not asked.limit:
        yield "max_tokens: Field required"
    if asked.temperature is not None and asked.top_p is not None:
        yield "`temperature` and `top_p` cannot both be specified for this model. Please use only one."
    if entry.get("supports_sampling_params") is False and (asked.temperature not in (None, 1) or asked.top_p):
        yield f"`{'top_p' if asked.top_p else 'temperature'}` is deprecated for this model."
    if asked.thinking_budget and (asked.limit or 4096) <= asked.thinking_budget:
        yield "`max_tokens` must be greater than `thinking.budget_tokens`."
    if asked.thinking_budget and asked.temperature not in (None, 1):
        yield "`temperature` may only be set to 1 when thinking is enabled."
    for part in parts_of(asked.schema) if asked.schema else ():
        if NOT_FOR_CLAUDE & part.keys():
            yield f"output_format.schema: property '{min(NOT_FOR_CLAUDE & part.keys())}' is not supported"
        if part.get("type") == "object" and part.get("additionalProperties") is not False:
            yield "output_format.schema: For 'object' type, 'additionalProperties' must be explicitly set to false"


def _kept_thought(provider, model, form):
    """What must come back with a tool's result. Where nothing must, it is the empty text."""
    if form in (Messages, Gemini, Responses) or provider in ("openrouter", "gateway"):
        return SIGNATURE
    if form is Converse:
        return SIGNATURE if "claude" in model else ""
    return (
        THOUGHT if form in (Chat, Ollama) and provider not in ("openai", "azure", "groq", "bedrock") else ""
    )
