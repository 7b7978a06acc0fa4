"""A sample of the listed models against servers that enforce their providers' rules. `make bench` tries them all."""

import asyncio
import random

import pytest

from flowassay.targets.target import Request
from providers import conformance
from providers.conformance import ASKING, chat_models, confined_to, outcomes, steps_of
from providers.server import Providers

FILES = {"image", "PDF"}
# One for each wire format and quirk, with the jobs that it must refuse. All others must pass.
REFUSES = {
    "openai/gpt-4o-mini": {"effort"},
    "openai/gpt-5": {"temperature"},
    "openai/o3-pro": {"temperature"},
    "azure/gpt-5.4": {"temperature"},
    "azure/our-deployment": {"temperature", "effort"},
    "anthropic/claude-sonnet-4-5": set(),
    "anthropic/claude-opus-4-7": {"temperature"},
    "anthropic/claude-next-9": set(),
    "bedrock/us.anthropic.claude-sonnet-4-6": set(),
    "bedrock/us.amazon.nova-pro-v1:0": {"effort"},
    "bedrock/ap-southeast-3/deepseek.v3.2": set(conformance.JOBS),
    "bedrock/ap-southeast-3/openai.gpt-oss-20b-1:0": set(conformance.JOBS),
    "bedrock/ai21.j2-mid-v1": {"tools", "Pydantic", "Zod", "effort", *FILES},
    "gemini/gemini-2.5-flash": set(),
    "gemini/gemini-3.8-flash": {"temperature"},
    "deepseek/deepseek-reasoner": FILES,
    "dashscope/qwq-plus": FILES,
    "openrouter/anthropic/claude-sonnet-4.5": set(),
    "groq/openai/gpt-oss-120b": FILES,
    "ollama/qwen3-coder:480b-cloud": FILES,
    "ollama_chat/qwen3:8b": {"PDF"},
    "hosted_vllm/Qwen/Qwen3-8B": set(),
}


@pytest.fixture
def providers():
    with Providers() as server, confined_to(server):
        yield server


@pytest.mark.parametrize("name", REFUSES)
def test_each_job_works_or_is_refused_with_the_key_to_change(providers, name):
    found = asyncio.run(outcomes(providers, name))
    assert found == {job: "refused" if job in REFUSES[name] else "passed" for job in conformance.JOBS}


def test_a_draw_of_the_listed_models_conforms(providers):
    for name in random.Random(0).sample(chat_models(), 25):
        found = asyncio.run(outcomes(providers, name))
        assert set(found.values()) <= {"passed", "refused"}, (name, found)


def test_a_signature_comes_back_through_an_openai_style_gateway(providers):
    arm = providers.serve("openai/gemini-3-pro", like="gateway", supports_reasoning=True)
    assert asyncio.run(conformance.with_tools(providers, arm))[1]


@pytest.mark.parametrize("name", ["anthropic/claude-sonnet-4-5", "bedrock/us.anthropic.claude-sonnet-4-6"])
def test_claude_keeps_thinking_through_a_tool_turn(providers, name):
    arm = providers.serve(name) | {"params": {"reasoning_effort": "low"}}
    assert asyncio.run(conformance.with_tools(providers, arm))[1] and providers.refused == []
    assert all("thinking" in str(request) for request in providers.requests)


def test_a_limit_below_the_thinking_budget_names_its_key(providers):
    arm = providers.serve("anthropic/claude-sonnet-4-5") | {
        "max_tokens": 500,
        "params": {"reasoning_effort": "low"},
    }
    [step] = asyncio.run(steps_of(arm, Request(ASKING)))
    assert "Change or remove" in step.error and providers.asked == []


def test_the_users_top_p_stays_and_our_temperature_goes(providers):
    asyncio.run(steps_of(providers.serve("anthropic/claude-sonnet-4-5") | {"top_p": 0.5}, Request(ASKING)))
    assert [(asked.temperature, asked.top_p) for asked in providers.asked] == [(None, 0.5)]


def test_the_users_limit_goes_out_under_one_name(providers):
    arm = providers.serve("openai/gpt-4o") | {"params": {"max_completion_tokens": 300}}
    asyncio.run(steps_of(arm, Request(ASKING)))
    assert [asked.limit for asked in providers.asked] == [300] and providers.refused == []


@pytest.mark.parametrize(
    ("name", "is_refused"),
    [("gemini/gemini-flash-latest", True), ("anthropic/claude-sonnet-4-5", False), ("openai/gpt-4o", False)],
)
def test_an_object_with_free_keys_is_never_forced_to_be_empty(providers, name, is_refused):
    slots = {"type": "object", "additionalProperties": {"type": "string"}}
    schema = {"type": "object", "properties": {"slots": slots}, "required": ["slots"]}
    step, passed = asyncio.run(conformance.constrained(schema, providers, providers.serve(name)))
    assert passed != is_refused and ("Remove constrained" in (step.error or "")) == is_refused
