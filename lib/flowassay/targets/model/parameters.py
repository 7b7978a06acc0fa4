"""The parameters of a model's calls: ours, which give way, and the user's, which never do."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from flowassay.errors import quote
from flowassay.prices import listed
from flowassay.records import Model
from flowassay.targets.model.decoding import decoding_schema, has_free_keys

# With no limit in the request, these stop far short of what the model can write.
_STOP_EARLY = ("anthropic", "bedrock", "deepseek")
# How providers spell a parameter, once it is in lower case and has no underscores.
_SPELLINGS = {
    "top_p": r"topp|^p$",
    "max_tokens": r"max(imum)?(completion|output|new)?token|maxgenlen|numpredict",
    "response_format": r"format|schema|mimetype|outputconfig|tool",
    "reasoning_effort": r"think|reason|effort",
    "thinking": r"think|reason|effort",
    "tools": r"tool",
}
_SPELLINGS["max_completion_tokens"] = _SPELLINGS["max_tokens"]
# Those that are looked for in the request, as litellm drops some of them without a word.
_WATCHED = {*_SPELLINGS, "temperature", "top_k", "seed", "presence_penalty", "frequency_penalty"}
_CONVERSATION = {"messages", "contents", "input", "prompt", "inputText", "inputPrompt", "images", "system"}
_CONVERSATION |= {"system_instruction", "instructions"}
_FRAMING = {
    "model",
    "stream",
    "stream_options",
    "usage",
    "anthropic_version",
    "additionalModelResponseFieldPaths",
}


def _provider(model: Model) -> str:
    return listed(model.name).get("litellm_provider", model.name.partition("/")[0]).removesuffix("_converse")


def chosen(model: Model) -> tuple[dict[str, Any], list[str]]:
    """Give the parameters to start with, and the names of those that are ours, in the order that they give way."""
    params, provider = dict(model.params), _provider(model)
    if provider.startswith("ollama") and isinstance(params.get("options"), dict):
        params |= params.pop("options")  # litellm puts each parameter among Ollama's options itself.
    ours: list[str] = [name for name in ("top_p", "temperature") if name in model.defaults]
    if "claude" in model.name.casefold():
        # It takes temperature or top_p, and neither while it thinks.
        thinks = any(_is_on(params.get(name)) for name in ("thinking", "reasoning_effort"))
        for name in ours if thinks else ours[: "top_p" in params and "temperature" in params]:
            del params[name]
    ours += [name for name in model.defaults if name not in (*ours, "max_tokens")]
    entry = listed(model.name)
    longest = entry.get("max_output_tokens")
    if "max_tokens" in model.defaults:
        params["max_tokens"] = min(params["max_tokens"], longest or math.inf)
        ours.append("max_tokens")
    elif not model.limit and provider in _STOP_EARLY and longest:
        # Where the listed output is the whole window, asking for it would leave no room for the input.
        window = entry.get("max_input_tokens", math.inf)
        params["max_tokens"] = longest if longest < window else window // 2
        ours.append("max_tokens")
    return params, [name for name in ours if name in params]


def _is_on(setting: Any) -> bool:
    setting = setting.get("type") if isinstance(setting, dict) else setting
    return bool(setting) and setting not in ("none", "disable", "disabled")


def response_format_for(asked: dict[str, Any], model: Model) -> dict[str, Any]:
    """Give the request for constrained decoding as the provider takes it. Some can promise only JSON."""
    provider = _provider(model)
    if provider == "deepseek" or (
        provider == "dashscope" and not listed(model.name).get("supports_response_schema")
    ):
        return {"type": "json_object"}
    schema, is_strict = decoding_schema(asked["json_schema"]["schema"], "claude" not in model.name.casefold())
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, "strict": is_strict}}


def named_in(message: str, names: list[str]) -> list[str]:
    """Pick the parameters that an error speaks of."""
    message = re.sub("maximum tokens you requested|in the completion", "max_tokens", message)
    words = re.findall(r"\w+", message.replace("top-p", "top_p"))
    spelt = {
        "response_format": r"^(response|output|json)(format|schema)|^toolchoice$",
        "tools": r"^tools?(config|use|choice)?$",
    }
    spelt |= {name: _SPELLINGS[name] for name in ("max_tokens", "max_completion_tokens")}
    return [
        name
        for name in names
        if any(re.search(spelt.get(name) or f"^{re.escape(_plain(name))}$", _plain(word)) for word in words)
    ]


def room_left(message: str) -> int | None:
    """Read how long a reply the window allows, from an error that adds the input to the limit: N + M > W."""
    found = re.search(r"(\d+) \+ \d+ > (\d+)", message)
    return int(found[2]) - int(found[1]) if found and int(found[2]) > int(found[1]) else None


def blames_limit(message: str, limit: int | None) -> bool:
    """Tell whether an overflow is of the user's own token limit, so that the input fits with a lower one."""
    if not limit or not named_in(message, ["max_tokens"]):
        return False
    window = re.search(r"(?:context length (?:is|of)|max_model_len\W*|> ) ?(\d+)", message)
    given = re.search(r"(\d+) (?:input tokens|in the messages|in your prompt|\+ )", message)
    if not window:
        return False
    return int(given[1]) < int(window[1]) if given else limit >= int(window[1])


def _plain(name: str) -> str:
    return name.replace("_", "").casefold()


def advice_on(names: list[str]) -> str:
    """Say which keys of the arm to change, for parameters that were refused."""
    special = {
        "response_format": "remove constrained from the arm",
        "tools": "give the arm a model with tool calls or, in an agent study, tool_calls: json",
    }
    keys = " or ".join(quote(name) for name in names if name not in special)
    steps = [f"change or remove {keys} in the arm or the study"] if keys else []
    text = ", or ".join([*steps, *(special[name] for name in names if name in special)])
    return f"{text[:1].upper()}{text[1:]}."


def settings_in(body: bytes) -> dict[str, Any]:
    """Read all but the conversation from a request as it goes out."""
    fields = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    return {key: msgspec.json.decode(fields[key]) for key in fields.keys() - _CONVERSATION - _FRAMING}


def closes_free_keys(asked: dict[str, Any], settings: dict[str, Any]) -> bool:
    """Tell whether litellm has closed an object whose keys are the answer's to choose, which would leave it empty."""
    if not has_free_keys(asked.get("json_schema", {}).get("schema", {})):
        return False
    text = json.dumps(settings).replace("\\", "")
    return '"properties"' in text and not re.search(r'"additionalProperties": ?[t{]', text)


def noted(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """List a request's settings by their dotted names. Tools and schemas are only said to be given."""
    for key, each in sorted(settings.items()):
        is_schema = isinstance(each, dict) and bool({"properties", "anyOf", "$ref"} & each.keys())
        if key == "tools" or is_schema or (not isinstance(each, dict) and len(str(each)) > 80):
            yield prefix + key, "given"
        elif isinstance(each, dict):
            # Such a wrapper says nothing, and the same setting should have the same name in every arm.
            is_wrapper = key in (
                "generationConfig",
                "inferenceConfig",
                "options",
                "additionalModelRequestFields",
            )
            yield from noted(each, prefix if is_wrapper else f"{prefix}{key}.")
        elif each is not None:
            yield prefix + key, each


def dropped(params: dict[str, Any], sent: dict[str, Any]) -> list[str]:
    """List the parameters that left no trace in the request, or whose number is another there."""

    def is_sent(name: str, value: Any) -> bool:
        spelling = _SPELLINGS.get(name, _plain(name))
        traces = [each for key, each in sent.items() if re.search(spelling, _plain(key))]
        if isinstance(value, int | float):
            # 1 is every model's own temperature and top_p, so it need not be said.
            return value in traces or (not traces and value == 1 and name in ("temperature", "top_p"))
        if isinstance(value, dict) and value.get("budget_tokens") and _is_on(value):
            return value["budget_tokens"] in traces
        return bool(traces) or not _is_on(value if name in ("thinking", "reasoning_effort") else True)

    return [name for name, value in params.items() if name in _WATCHED and not is_sent(name, value)]


def limit_in(sent: dict[str, Any]) -> Any:
    """Find the token limit among the settings that were sent."""
    return next(
        (each for key, each in sent.items() if re.search(_SPELLINGS["max_tokens"], _plain(key))), None
    )
