"""What must hold for a model: each job works, or is refused with a message that says what to change."""

import json
import re
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import msgspec
import pytest

from flowassay.defence.tools import tool_loop, tool_step
from flowassay.endings import ending_of
from flowassay.inputs.schemas import response_format
from flowassay.prices import listed
from flowassay.records import FilePart, Step, Tool
from flowassay.storage.blobs import Blobs
from flowassay.study.arms import model_of
from flowassay.study.studyfile import ModelFile, Parameters
from flowassay.targets.calls.client import Client
from flowassay.targets.model.endpoint import ModelEndpoint
from flowassay.targets.model.wire import load_litellm
from flowassay.targets.target import Request, Toolkit
from providers.files import files_in
from providers.formats import format_of
from providers.schemas import PYDANTIC, ZOD
from providers.server import ANSWER
from samples import document, picture

PROVIDERS = (
    "openai",
    "azure",
    "anthropic",
    "bedrock",
    "gemini",
    "deepseek",
    "dashscope",
    "openrouter",
    "groq",
)
PROVIDERS += ("ollama",)
# litellm lists no models of vLLM, and few of OpenRouter.
UNLISTED = ("hosted_vllm/Qwen/Qwen3-8B", "openrouter/anthropic/claude-sonnet-4.5", "openrouter/openai/gpt-5")
UNLISTED += ("ollama_chat/qwen3:8b", "azure/our-deployment", "anthropic/claude-next-9")
ASKING = [{"role": "system", "content": "Be right."}, "Where is order A1?"]
TRACK = Tool("track", "Find an order.", {"type": "object", "properties": {"order": {"type": "string"}}})

_allowed = []


def _guard(event, details):
    address = details[1] if event == "socket.connect" else details if event == "socket.getaddrinfo" else None
    if _allowed and isinstance(address, tuple) and tuple(address[:2]) != _allowed[0]:
        _allowed[1].append(address[:2])
        raise PermissionError("only the test's server may be contacted")


sys.addaudithook(_guard)


@contextmanager
def confined_to(server):
    """Refuse every connection but those to the server, and fail if one was tried."""
    _allowed[:] = [("127.0.0.1", server.server_port), others := []]
    try:
        with pytest.MonkeyPatch.context() as patch:
            for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "ANTHROPIC_AWS_WORKSPACE_ID"):
                patch.setenv(name, "dummy")
            patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
            patch.setenv("OLLAMA_API_BASE", f"http://127.0.0.1:{server.server_port}")
            yield
    finally:
        _allowed.clear()
    assert others == []


def chat_models():
    """List every chat model that litellm has for the providers, as a study names it."""
    names = []
    for name, entry in load_litellm().model_cost.items():
        provider = str(entry.get("litellm_provider")).removesuffix("_converse")
        if provider in PROVIDERS and entry.get("mode") in ("chat", "responses"):
            names.append(name if name.startswith(f"{provider}/") else f"{provider}/{name}")
    return [name for name in dict.fromkeys(names) if listed(name)] + list(UNLISTED)


async def steps_of(arm, request, blobs=None):
    model = model_of(msgspec.convert(arm, ModelFile), Parameters(), 1024, "the arm")
    endpoint = ModelEndpoint(msgspec.structs.replace(model, attempts=1))
    for objection in filter(None, map(endpoint.objection_to, request.files)):
        return [Step("generate", error=objection)]
    return (await tool_loop(endpoint, request, Client(60, 1, blobs=blobs).ask))[0]


def is_right(step):
    return not step.error and json.loads(step.reply or "null") == ANSWER


async def alone(server, arm):
    [step] = await steps_of(arm, Request(ASKING))
    return step, is_right(step)


async def with_tools(server, arm):
    toolkit = Toolkit([TRACK], lambda name, arguments: tool_step(name, arguments, {"status": "shipped"}, 0))
    steps = await steps_of(arm, Request(ASKING, tools=toolkit))
    return steps[-1], is_right(steps[-1]) and [step.role for step in steps] == ["plan", "tool", "generate"]


async def constrained(schema, server, arm):
    [step] = await steps_of(arm, Request(ASKING, response_format=response_format(schema)[0]))
    return step, is_right(step)


async def own_temperature(server, arm):
    [step] = await steps_of(arm | {"temperature": 0.55}, Request(ASKING))
    return step, is_right(step) and server.asked[-1].temperature == 0.55


async def own_effort(server, arm):
    [step] = await steps_of(arm | {"params": {"reasoning_effort": "low"}}, Request(ASKING))
    return step, is_right(step) and bool(re.search("think|reason|effort", str(server.requests[-1]), re.I))


async def own_limit(server, arm):
    [step] = await steps_of(arm | {"max_tokens": 20}, Request(ASKING))
    return step, not step.error and step.finish_reason == "length" and server.asked[-1].limit == 20


async def refusing(server, arm):
    server.ending = "refusal"
    [step] = await steps_of(arm, Request(ASKING))
    return step, ending_of(step.error or "").whose == "refusal"


async def with_file(name, media_type, content, server, arm):
    with tempfile.TemporaryDirectory() as folder:
        blobs = Blobs(Path(folder))
        [step] = await steps_of(
            arm, Request([*ASKING, FilePart(blobs.put(content), media_type, name)]), blobs
        )
    if not is_right(step):
        return step, False
    body = server.requests[-1]
    return step, files_in(format_of(body["path"], body), body) == [(media_type, content)]


# Each job, and the key that a refusal of it must name.
JOBS = {
    "alone": (alone, "model"),
    "tools": (with_tools, "tool_calls"),
    "Pydantic": (partial(constrained, PYDANTIC), "constrained"),
    "Zod": (partial(constrained, ZOD), "constrained"),
    "temperature": (own_temperature, '"temperature"'),
    "effort": (own_effort, '"reasoning_effort"'),
    "max_tokens": (own_limit, '"max_tokens"'),
    "refusal": (refusing, "model"),
    "image": (partial(with_file, "scan.png", "image/png", picture()), "model"),
    "PDF": (partial(with_file, "合同 v1.2.pdf", "application/pdf", document("Terms")), "model"),
}


async def outcomes(server, name):
    """Try each job on the model. It is "passed", "refused", or a description of what went wrong."""
    found = {}
    for job, (attempt, key) in JOBS.items():
        arm = server.serve(name, **({"supports_reasoning": True} if name in UNLISTED else {}))
        server.requests.clear()
        step, passed = await attempt(server, arm)
        advice = re.search(r"(Change|Remove|Give|Write) .*$", step.error or "")
        is_refused = advice and not server.asked and (key in advice[0] or found.get("alone") == "refused")
        found[job] = "passed" if passed else "refused" if is_refused else f"{step.error or step}"
    return found
