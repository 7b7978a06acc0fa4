"""From an arm's keys in a study or skill file to the `Arm` record."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec import UNSET
from msgspec.structs import replace

from flowassay.errors import InputError, quote
from flowassay.inputs.files import read_text
from flowassay.inputs.schemas import response_format
from flowassay.records import STAND_IN, VARIABLE, Arm, Defence, Model
from flowassay.study.studyfile import ArmFile, DefendedArmFile, ModelFile, Parameters, StudyFile
from flowassay.targets.model.decoding import decoding_schema

NO_MODEL = 'the key "model" is missing.'
SAMPLING = {"temperature": 0.3, "top_p": 0.9}
_SECRET_HEADER = re.compile(r"auth|key|token|secret|password|cookie|signature|credential", re.IGNORECASE)
_SECRET = re.compile(
    r"api[-_]?key|secret|password|authorization|credentials|[-_]token$|^token$", re.IGNORECASE
)
_TITLES_IN = re.compile(r"arms\..+\.(nodes|fixtures\.(tool|agent|knowledge))\.")
_GIVEN_TO_A_WORKFLOW = re.compile(r"arms\..+\.(inputs|fixtures)\.(?<!\.body\.inputs\.)")
_FOR_A_CALL = (
    "Put the key in an environment variable, and name that with api_key_env, or as ${NAME} in a body."
)
_FOR_A_WORKFLOW = (
    f"An export's requests reach no service, so write {STAND_IN} as the value. "
    "On a server, keep the key in the app's own secret variable."
)
# Each of these would answer a trial without one real call of its own, or change who is called.
_RESERVED = {"model", "messages", "api_base", "base_url", "n", "stream", "cache", "caching", "mock_response"}
_RESERVED |= {"num_retries", "max_retries", "fallbacks", "drop_params", "timeout"}


@dataclass(frozen=True)
class Prompt:
    """An arm's system prompt, its request to a reviewer, settings that describe them, and its answer's schema.

    `parameters` are the defaults that go with it.
    """

    system: str
    review: str
    settings: dict[str, Any]
    schema: dict[str, Any]
    parameters: Mapping[str, Any] = field(default_factory=SAMPLING.copy)


def refuse_secrets(data: Any, path: Path, place: str = "") -> None:
    """Refuse a key in a file that is copied into runs and histories. Messages never quote a value."""
    for key, value in data.items() if isinstance(data, dict) else ():
        if key == "api_key_env":
            if value is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", str(value)):
                raise InputError(
                    f"{path}: {place}{key} takes a variable's name, such as MY_KEY, not the key."
                )
        elif key in ("headers", "extra_headers") and isinstance(value, dict):
            _refuse_secret_headers(value, f"{path}: {place}{key}")
            continue
        elif _SECRET.search(key) and isinstance(value, str) and not _is_no_key(value, place):
            advice = _FOR_A_WORKFLOW if _GIVEN_TO_A_WORKFLOW.match(place) else _FOR_A_CALL
            raise InputError(f"{path}: {place}{key}: keys do not belong in this file. {advice}")
        elif key == "api_base" and isinstance(value, str):
            if not re.match(r"https?://[^/\[\]]+(/|$)|https?://\[[\da-fA-F:]+\]", value):
                raise InputError(f"{path}: {place}{key} must be a URL, such as http://127.0.0.1:11434/v1.")
            if "@" in value or _SECRET.search(urlsplit(value).query) or re.search(r"[?&](key|token)=", value):
                raise InputError(f"{path}: {place}{key} holds credentials. Use api_key_env for them.")
        refuse_secrets(value, path, f"{place}{key}.")


def _is_no_key(value: str, place: str) -> bool:
    """A service's body may name a variable, a route's keys are tags and patterns, and a workflow's are titles."""
    return (
        not value
        or ".route." in place
        or bool(_TITLES_IN.fullmatch(place))
        or bool(_GIVEN_TO_A_WORKFLOW.match(place) and re.fullmatch(rf"{STAND_IN}|\{{\{{.+\}}\}}", value))
        or (".http." in place and bool(VARIABLE.search(value)))
    )


def _refuse_secret_headers(headers: dict[str, Any], where: str) -> None:
    for name, value in headers.items():
        is_secret = _SECRET_HEADER.search(name) or re.match(r"(bearer|basic) ", str(value), re.IGNORECASE)
        if is_secret and isinstance(value, str) and not VARIABLE.search(value):
            raise InputError(
                f"{where}.{name}: keys do not belong in this file. "
                'Put it in an environment variable, and name that, as in "Bearer ${MY_TOKEN}".'
            )


def model_of(
    file: ModelFile,
    study: Parameters,
    former_limit: int | None,
    where: str,
    ours: Mapping[str, Any] = SAMPLING,
) -> Model | None:
    """Make the model that these keys name, if they name one. Its parameters come before the study's, then ours."""
    if not (model := model_as_given(file, study, where)):
        return None
    made = model.with_defaults(ours)
    has_limit = "max_tokens" in {*model.params, *made.defaults}
    return made if has_limit else replace(made, former_limit=former_limit)


def model_as_given(file: ModelFile, study: Parameters, where: str) -> Model | None:
    """Make the model with only the parameters that its keys or the study set, the null ones too."""
    given: dict[str, Any] = {}
    headers: dict[str, str] = {}
    for each in (study, file):
        named = {key: getattr(each, key) for key in (*SAMPLING, "max_tokens")}
        own = {key: value for key, value in named.items() if value is not UNSET} | each.params
        if own.get("max_completion_tokens") and "max_tokens" not in own:
            given.pop("max_tokens", None)  # They are one limit, and providers refuse the two together.
        if not isinstance(extra := own.pop("extra_headers", None) or {}, dict):
            raise InputError(f"{where}: params.extra_headers must be a set of names and values.")
        given |= own
        headers |= extra | each.headers
    if reserved := sorted(_RESERVED & given.keys()):
        raise InputError(f"{where}: params cannot set {quote(reserved[0])}: flowassay controls it.")
    secret = {name: text for name, text in headers.items() if VARIABLE.search(str(text))}
    if plain := {name: text for name, text in headers.items() if name not in secret}:
        given["extra_headers"] = plain
    if not file.model:
        return None
    return Model(
        file.model,
        file.api_base,
        file.api_key_env,
        given,
        file.price,
        headers=secret,
        pdf_as_text=file.pdf == "text",
    )


def template_of(arm: ArmFile, study: StudyFile, path: Path) -> str | None:
    name = arm.prompt or study.prompt
    return read_text(path.parent / name).replace("\r\n", "\n") if name else None


def _constraint(schema: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """Make the request for constrained decoding, and describe how much of the schema it covers."""
    request, lacks_rules = response_format(schema)
    is_strict = decoding_schema(request["json_schema"]["schema"])[1]
    description = (
        "strict schema" if is_strict else "schema, not strict (it has open objects or optional fields)"
    )
    return request, description + (", without its rules across fields" if lacks_rules else "")


def defended_arm(
    name: str,
    file: DefendedArmFile,
    prompt: Prompt,
    study: Parameters,
    former_limit: int,
    check: str | None,
    where: str,
) -> Arm:
    """Make an arm. With no layer switched on it has no `defence`, so the schema is no part of its fingerprint."""
    if file.review and not file.review.model:
        raise InputError(f"{where}.review: {NO_MODEL}")
    request, constraint = _constraint(prompt.schema) if file.constrained else (None, "")
    defence = Defence(
        request,
        None,
        check,
        file.contract,
        file.repairs,
        file.repair_example,
        file.stop_on_loop,
        file.fallback,
    )
    layers: dict[str, Any] = {"constrained": constraint, "repairs": file.repairs}
    if file.repairs > 1:
        layers["repair_example"] = file.repair_example
    if file.contract != Defence().enforced:
        layers["contract"] = ", ".join(file.contract) or "none"
    if not file.fallback:
        layers["fallback"] = "off"
    return Arm(
        name=name,
        model=model_of(file, study, former_limit, where, prompt.parameters),
        prompt=prompt.system,
        reviewer=model_of(file.review, study, former_limit, f"{where}.review", prompt.parameters)
        if file.review
        else None,
        review_prompt=prompt.review if file.review else "",
        defence=None if defence == Defence() else replace(defence, schema=prompt.schema),
        settings=prompt.settings | {key: value for key, value in layers.items() if value},
    )
