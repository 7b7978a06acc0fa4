"""Which key goes to which endpoint."""

import os
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from flowassay.records import VARIABLE, Model

# Sent in place of a key, or litellm would take one from the environment.
NO_KEY = "none"

_AZURE = ("openai.azure.com", "cognitiveservices.azure.com", "ai.azure.com", "api.cognitive.microsoft.com")
_OWN_DOMAINS = {
    "openai": ("api.openai.com",),
    "anthropic": ("api.anthropic.com",),
    "azure": _AZURE,
    "azure_ai": _AZURE,
    "dashscope": ("dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com", "dashscope-us.aliyuncs.com"),
    "deepseek": ("api.deepseek.com",),
    "gemini": ("generativelanguage.googleapis.com",),
    "mistral": ("api.mistral.ai",),
    "openrouter": ("openrouter.ai",),
}
# Anyone can have a name under amazonaws.com, but not one of these.
_BEDROCK = re.compile(
    r"(vpce-[\w-]+\.)?bedrock-runtime(-fips)?\.[a-z]{2}(-[a-z]+)+-\d\.(vpce\.)?amazonaws\.com"
)
# These have no service of their own, so their variable can only be meant for the user's server.
_SELF_HOSTED = ("hosted_vllm", "litellm_proxy", "llamafile", "lm_studio")


def key_for(model: Model, provider: str, usual_base: str | None) -> str | None:
    """Choose the key to send. None leaves it to litellm, which reads the provider's usual variable."""
    if model.api_key_env:
        return os.environ[model.api_key_env].strip()
    if not model.api_base or _is_providers_own(model.api_base, provider, usual_base):
        return None
    own = os.environ.get(f"{provider.upper()}_API_KEY", "").strip()
    return own if own and provider in _SELF_HOSTED else NO_KEY


def filled(texts: Mapping[str, str]) -> dict[str, str]:
    """Put each environment variable's value in the place of its name."""
    return {key: VARIABLE.sub(lambda name: os.environ[name[1]].strip(), text) for key, text in texts.items()}


def _is_providers_own(api_base: str, provider: str, usual_base: str | None) -> bool:
    """An address that the environment sets beside the key counts too: the user has paired them."""
    url = urlsplit(api_base)
    paired = [usual_base, *(os.environ.get(f"{provider.upper()}_{end}") for end in ("API_BASE", "BASE_URL"))]
    if provider not in _SELF_HOSTED and any(urlsplit(each)[:2] == url[:2] for each in paired if each):
        return True
    domains = _OWN_DOMAINS.get(provider, ())
    if provider == "bedrock" and (own := _BEDROCK.fullmatch(url.hostname or "")):
        domains = (own[0],)
    return url.scheme == "https" and any(f".{url.hostname}".endswith(f".{each}") for each in domains)
