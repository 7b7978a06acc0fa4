"""Each wire format: what a request asks for, and how a reply is written."""

import json
from dataclasses import dataclass, field

THOUGHT, SIGNATURE = "Let me think this over.", "c2lnbmVkLXRob3VnaHQ="
ARGUMENTS = {"order": "A1"}


@dataclass
class Asked:
    """A request, whatever its format. `history` is the conversation as JSON."""

    history: str
    temperature: float | None = None
    top_p: float | None = None
    limit: int | None = None
    thinking_budget: int | None = None
    schema: dict | None = None
    is_strict: bool = False
    tools: list = field(default_factory=list)


@dataclass
class Reply:
    """`ending` is stop, length or refusal, or else the provider's own word. With `tool`, that tool is called."""

    text: str = ""
    ending: str = "stop"
    tool: str = ""
    arguments: dict = field(default_factory=lambda: ARGUMENTS)
    thinks: bool = False
    tokens: int = 7


def _word(reply, **words):
    return words.get("tool" if reply.tool else reply.ending, reply.ending)


class Chat:
    @staticmethod
    def read(body):
        asked = (body.get("response_format") or {}).get("json_schema", {})
        return Asked(
            json.dumps(body["messages"]),
            body.get("temperature"),
            body.get("top_p"),
            body.get("max_completion_tokens") or body.get("max_tokens"),
            schema=asked.get("schema"),
            is_strict=asked.get("strict", False),
            tools=[tool["function"]["name"] for tool in body.get("tools", ())],
        )

    @staticmethod
    def write(reply, provider):
        message = {"role": "assistant", "content": reply.text or None}
        if reply.tool:
            function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
            message["tool_calls"] = [{"id": "call_1", "type": "function", "function": function}]
        if reply.thinks and provider == "openrouter":
            message |= {
                "reasoning": THOUGHT,
                "reasoning_details": [{"type": "reasoning.encrypted", "data": SIGNATURE}],
            }
        elif reply.thinks and provider == "gateway" and reply.tool:
            message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": SIGNATURE}}
        elif reply.thinks and provider not in ("openai", "azure", "bedrock"):
            message["reasoning" if provider == "groq" else "reasoning_content"] = THOUGHT
        reason = _word(reply, tool="tool_calls", refusal="content_filter")
        if reply.ending == "refusal" and provider == "openai":
            message["refusal"], reason = "I will not do that.", "stop"
        return {
            "id": "chat-1",
            "object": "chat.completion",
            "created": 1,
            "model": "",
            "choices": [{"index": 0, "finish_reason": reason, "message": message}],
            "usage": {
                "prompt_tokens": 11,
                "completion_tokens": reply.tokens,
                "total_tokens": 11 + reply.tokens,
            },
        }

    @staticmethod
    def streamed(body):
        [choice], head = body["choices"], {**body, "object": "chat.completion.chunk", "usage": None}
        for number, call in enumerate(choice["message"].get("tool_calls", ())):
            call["index"] = number
        chunks = [
            head | {"choices": [{"index": 0, "delta": choice["message"]}]},
            head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
            head | {"choices": [], "usage": body["usage"]},
        ]
        return "".join(f"data: {each}\n\n" for each in [*map(json.dumps, chunks), "[DONE]"]).encode()


class Responses:
    @staticmethod
    def read(body):
        asked = body.get("text", {}).get("format", {})
        return Asked(
            json.dumps(body["input"]),
            body.get("temperature"),
            body.get("top_p"),
            body.get("max_output_tokens"),
            schema=asked.get("schema"),
            is_strict=asked.get("strict", False),
            tools=[tool["name"] for tool in body.get("tools", ())],
        )

    @staticmethod
    def write(reply, provider):
        thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE}
        output = [thought] if reply.thinks else []
        said = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        if reply.tool:
            call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "status": "completed"}
            output.append(call | {"name": reply.tool, "arguments": json.dumps(reply.arguments)})
        elif reply.ending == "refusal":
            output.append(said | {"content": [{"type": "refusal", "refusal": "I will not do that."}]})
        elif reply.text:
            output.append(
                said | {"content": [{"type": "output_text", "text": reply.text, "annotations": []}]}
            )
        is_cut = reply.ending == "length"
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 1,
            "model": "",
            "status": "incomplete" if is_cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "output": output,
            "usage": {"input_tokens": 11, "output_tokens": reply.tokens, "total_tokens": 11 + reply.tokens},
        }


class Messages:
    @staticmethod
    def read(body):
        asked = body.get("output_format") or body.get("output_config", {}).get("format", {})
        return Asked(
            json.dumps(body["messages"]),
            body.get("temperature"),
            body.get("top_p"),
            body.get("max_tokens"),
            body.get("thinking", {}).get("budget_tokens"),
            asked.get("schema"),
            tools=[tool["name"] for tool in body.get("tools", ())],
        )

    @staticmethod
    def write(reply, provider):
        content = [{"type": "thinking", "thinking": THOUGHT, "signature": SIGNATURE}] if reply.thinks else []
        if reply.tool:
            content.append(
                {"type": "tool_use", "id": "toolu_1", "name": reply.tool, "input": reply.arguments}
            )
        elif reply.text:
            content.append({"type": "text", "text": reply.text})
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "",
            "content": content,
            "stop_reason": _word(reply, tool="tool_use", stop="end_turn", length="max_tokens"),
            "usage": {"input_tokens": 11, "output_tokens": reply.tokens},
        }


class Converse:
    @staticmethod
    def read(body):
        settings = body.get("inferenceConfig", {})
        asked = body.get("outputConfig", {}).get("textFormat", {}).get("structure", {}).get("jsonSchema")
        return Asked(
            json.dumps(body["messages"]),
            settings.get("temperature"),
            settings.get("topP"),
            settings.get("maxTokens"),
            body.get("additionalModelRequestFields", {}).get("thinking", {}).get("budget_tokens"),
            asked and json.loads(asked["schema"]),
            tools=[tool["toolSpec"]["name"] for tool in body.get("toolConfig", {}).get("tools", ())],
        )

    @staticmethod
    def write(reply, provider):
        thought = {"reasoningContent": {"reasoningText": {"text": THOUGHT, "signature": SIGNATURE}}}
        content = [thought] if reply.thinks else []
        if reply.tool:
            content.append(
                {"toolUse": {"toolUseId": "tooluse_1", "name": reply.tool, "input": reply.arguments}}
            )
        elif reply.text:
            content.append({"text": reply.text})
        words = {
            "tool": "tool_use",
            "stop": "end_turn",
            "length": "max_tokens",
            "refusal": "content_filtered",
        }
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": _word(reply, **words),
            "usage": {"inputTokens": 11, "outputTokens": reply.tokens, "totalTokens": 11 + reply.tokens},
        }


class Gemini:
    @staticmethod
    def read(body):
        settings = body.get("generationConfig", {})
        return Asked(
            json.dumps(body["contents"]),
            settings.get("temperature"),
            settings.get("top_p"),
            settings.get("max_output_tokens"),
            schema=settings.get("response_json_schema") or settings.get("response_schema"),
            tools=[each["name"] for tool in body.get("tools", ()) for each in tool["function_declarations"]],
        )

    @staticmethod
    def write(reply, provider):
        call = {"functionCall": {"name": reply.tool, "args": reply.arguments}}
        part = call if reply.tool else {"text": reply.text}
        candidate = {
            "finishReason": _word(reply, tool="STOP", stop="STOP", length="MAX_TOKENS", refusal="SAFETY")
        }
        if reply.tool or reply.text:
            signed = {"thoughtSignature": SIGNATURE} if reply.thinks else {}
            candidate["content"] = {"role": "model", "parts": [part | signed]}
        said = min(reply.tokens, 7)
        usage = {
            "promptTokenCount": 11,
            "candidatesTokenCount": said,
            "thoughtsTokenCount": reply.tokens - said,
        }
        return {"candidates": [candidate], "usageMetadata": usage | {"totalTokenCount": 11 + reply.tokens}}


class Ollama:
    @staticmethod
    def read(body):
        options = body.get("options", {})
        return Asked(
            json.dumps(body["messages"]),
            options.get("temperature"),
            options.get("top_p"),
            options.get("num_predict"),
            schema=body.get("format"),
            tools=[tool["function"]["name"] for tool in body.get("tools") or ()],
        )

    @staticmethod
    def write(reply, provider):
        message = {"role": "assistant", "content": reply.text} | (
            {"thinking": THOUGHT} if reply.thinks else {}
        )
        if reply.tool:
            message["tool_calls"] = [{"function": {"name": reply.tool, "arguments": reply.arguments}}]
        counts = {"prompt_eval_count": 11, "eval_count": reply.tokens}
        return {"model": "", "message": message, "done": True, "done_reason": reply.ending, **counts}


class BedrockText:
    """The older models, which each take one prompt in a form of their own. A reply has every family's fields."""

    @staticmethod
    def read(body):
        settings = body | body.get("textGenerationConfig", {})
        limits = ("max_tokens", "max_gen_len", "maxTokens", "maxTokenCount", "maxOutputTokens")
        return Asked(
            body.get("prompt") or body.get("inputText") or body["inputPrompt"],
            settings.get("temperature"),
            settings.get("top_p") or settings.get("topP") or settings.get("p"),
            next((settings[name] for name in limits if name in settings), None),
        )

    @staticmethod
    def write(reply, provider):
        text, reason = reply.text, reply.ending
        return {
            "generation": text,
            "stop_reason": reason,
            "prompt_token_count": 11,
            "generation_token_count": reply.tokens,
            "outputs": [{"text": text, "stop_reason": reason}],
            "generations": [
                {"text": text, "finish_reason": _word(reply, stop="COMPLETE", length="MAX_TOKENS")}
            ],
            "results": [
                {"outputText": text, "completionReason": _word(reply, stop="FINISH", length="LENGTH")}
            ],
            "completions": [{"data": {"text": text}, "finishReason": {"reason": reason}}],
            "message": text,
            "finishReason": reason,
        }


def format_of(path, body):
    """Tell the format from the address, and for Bedrock's InvokeModel from the body."""
    path = path.partition("?")[0]
    if path.endswith("/invoke"):
        if "messages" not in body:
            return BedrockText
        return Messages if "anthropic_version" in body else Converse if "inferenceConfig" in body else Chat
    ends = {"/chat/completions": Chat, "/responses": Responses, "/messages": Messages, "/converse": Converse}
    ends |= {":generateContent": Gemini, "/api/chat": Ollama}
    return next((form for end, form in ends.items() if path.endswith(end)), None)
