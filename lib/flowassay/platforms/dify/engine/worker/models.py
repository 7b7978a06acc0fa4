"""The model and the memory that graphon's nodes are given. Each call goes to the parent, in OpenAI's form."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import json_repair
from graphon.model_runtime.entities.common_entities import I18nObject
from graphon.model_runtime.entities.llm_entities import LLMResult, LLMResultWithStructuredOutput, LLMUsage
from graphon.model_runtime.entities.message_entities import (
    AssistantPromptMessage,
    PromptMessage,
    PromptMessageTool,
    UserPromptMessage,
)
from graphon.model_runtime.entities.model_entities import AIModelEntity, FetchFrom, ModelFeature, ModelType
from graphon.nodes.llm.reasoning import split_reasoning

from .serving import Message, Parent

_ABLE_TO_DO_ALL = AIModelEntity(
    model="model",
    label=I18nObject(en_US="model"),
    model_type=ModelType.LLM,
    features=list(ModelFeature),
    fetch_from=FetchFrom.PREDEFINED_MODEL,
    model_properties={},
)

# What the model has said to the node that is running.
replies: list[AssistantPromptMessage] = []


class Memory:
    def __init__(self, history: list[Message]) -> None:
        self.history = history
        self.recalled: list[str] = []

    def get_history_prompt_messages(self, max_token_limit: int = 0, message_limit: int | None = None) -> Any:
        kept = self.history[-message_limit:] if message_limit else self.history
        self.recalled = [text for each in kept for text in (each["query"], each["answer"])]
        pairs = [
            (UserPromptMessage(content=each["query"]), AssistantPromptMessage(content=each["answer"]))
            for each in kept
        ]
        return [message for pair in pairs for message in pair]


class Model:
    """`material` gives what a node fills into one of Dify's own prompts, with its question first."""

    def __init__(self, parent: Parent, node: str, settings: Any, material: Callable[[], list[str]]) -> None:
        self.parent, self.node, self.material = parent, node, material
        self.provider, self.model_name = settings.provider, settings.name
        self.parameters = dict(settings.completion_params)
        self.stop = self.parameters.pop("stop", None) or []

    def get_model_schema(self) -> AIModelEntity:
        return _ABLE_TO_DO_ALL

    def serialize(self, **prompt: Any) -> None:
        """Keep no second copy of the prompt."""

    def invoke_llm(
        self,
        *,
        prompt_messages: Sequence[PromptMessage],
        model_parameters: Mapping[str, Any],
        stop: Sequence[str] | None,
        stream: bool,
        tools: Sequence[PromptMessageTool] | None = None,
        json_schema: Mapping[str, Any] | None = None,
    ) -> LLMResult:
        reply = self.parent.ask(
            "model",
            self.node,
            messages=[_message(each) for each in prompt_messages],
            parameters=dict(model_parameters),
            stop=list(stop or ()),
            schema=json_schema,
            material=self.material(),
            tools=[{"type": "function", "function": each.model_dump()} for each in tools] if tools else None,
        )
        if "error" in reply:
            raise ValueError(reply["error"])
        message = AssistantPromptMessage(content=reply["text"], tool_calls=reply["tool_calls"])
        replies.append(message)
        result = {"model": self.model_name, "message": message, "usage": LLMUsage.empty_usage()}
        if json_schema is None:
            return LLMResult(**result)
        return LLMResultWithStructuredOutput(**result, structured_output=_object_in(reply["text"]))

    invoke_llm_with_structured_output = invoke_llm


def _object_in(text: str) -> dict[str, Any]:
    """Read a structured reply as a server does, which repairs its JSON and takes the first object of a list."""
    found = json_repair.loads(split_reasoning(text, "separated")[0])
    for each in found if isinstance(found, list) else [found]:
        if isinstance(each, dict):
            return each
    raise ValueError(f"Failed to parse structured output: {text[:200]}")


def _message(message: PromptMessage) -> Message:
    content = message.content
    result = {
        "role": message.role.value,
        "content": list(map(_part, content)) if isinstance(content, list) else content,
    }
    if calls := getattr(message, "tool_calls", None):
        result["tool_calls"] = [each.model_dump() | {"id": "call_1"} for each in calls]
    return result | ({"tool_call_id": "call_1"} if result["role"] == "tool" else {})


def _part(part: Any) -> Message:
    if part.type == "text":
        return {"type": "text", "text": part.data}
    if part.type == "image":
        return {"type": "image_url", "image_url": {"url": part.data, "detail": part.detail.value}}
    return {"type": "file", "file": {"filename": part.filename, "file_data": part.data}}
