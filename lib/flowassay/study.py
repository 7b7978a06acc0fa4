"""Reading a study file into a self-contained `Study`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec import UNSET

from flowassay.cases import draw_subset, read_cases
from flowassay.errors import InputError, closest, quote, suggest
from flowassay.files import read_text, read_yaml
from flowassay.kind import Kind
from flowassay.records import Arm, Model, Study
from flowassay.studyfile import ArmFile, ModelFile, Parameters, StudyFile
from flowassay.validation import convert

_SECRET = re.compile(
    r"api[-_]?key|secret|password|authorization|credentials|[-_]token$|^token$", re.IGNORECASE
)
# Each of these would answer a trial without one real call of its own, or change who is called.
_RESERVED = {"model", "messages", "api_base", "base_url", "n", "stream", "cache", "caching", "mock_response"}
_RESERVED |= {"num_retries", "max_retries", "fallbacks", "drop_params", "timeout"}


def read_study(path: Path, kinds: Mapping[str, Kind]) -> Study:
    data = read_yaml(path)
    kind = _kind_of(data, path, kinds)
    _refuse_secrets(data, path)
    file = convert(data, kind.study_file, path)
    settings = kind.settings(file, path)
    cases = read_cases(path.parent / file.cases, kind.expected_keys, kind.scorer(settings).check_case)
    subset = ""
    if file.subset and file.subset.size < len(cases):
        by = f", stratified by {', '.join(file.subset.by)}" if file.subset.by else ""
        subset = (
            f"{file.subset.size} of the study's {len(cases)} cases, drawn with seed {file.subset.seed}{by}"
        )
        cases = draw_subset(cases, file.subset, path)
    metrics = [metric.name for metric in kind.metrics]
    if file.metric and file.metric not in metrics:
        raise InputError(f"{path}: metric cannot be {quote(file.metric)}. {suggest(file.metric, metrics)}")
    return Study(
        name=file.name or path.resolve().parent.name,
        kind=file.kind,
        about=file.about.strip(),
        subset=subset,
        cases=cases,
        arms=[_arm(name, arm, file, kind, settings, path) for name, arm in file.arms.items()],
        repeats=file.repeats or kind.repeats,
        concurrency=file.concurrency,
        timeout=file.timeout,
        compare=_pairs(file, path),
        metric=file.metric,
        settings=settings,
    )


def _kind_of(data: Any, path: Path, kinds: Mapping[str, Kind]) -> Kind:
    if not isinstance(data, dict):
        raise InputError(f"{path}: a study is a set of keys, such as name, kind, cases and arms.")
    if "kind" not in data:
        if typo := closest("kind", data):
            raise InputError(f'{path}: unknown key {quote(typo)}. Did you mean "kind"?')
        raise InputError(f'{path}: the key "kind" is missing. Choose from: {", ".join(kinds)}.')
    if str(data["kind"]) not in kinds:
        raise InputError(f"{path}: kind cannot be {quote(data['kind'])}. {suggest(data['kind'], kinds)}")
    return kinds[data["kind"]]


def _refuse_secrets(data: Any, path: Path, place: str = "") -> None:
    """The study is copied into the run, so it must hold no key. Messages here never quote a value."""
    for key, value in data.items() if isinstance(data, dict) else ():
        if key == "api_key_env":
            if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", str(value)):
                raise InputError(
                    f"{path}: {place}{key} takes a variable's name, such as MY_KEY, not the key."
                )
        elif _SECRET.search(key) and isinstance(value, str) and place != "arms.":
            raise InputError(
                f"{path}: {place}{key}: keys do not belong in a study. "
                "Put the key in an environment variable, and name that with api_key_env."
            )
        elif key == "api_base" and isinstance(value, str):
            if not re.match(r"https?://[^/\[\]]|https?://\[[\da-fA-F:]+\]", value):
                raise InputError(f"{path}: {place}{key} must be a URL, such as http://127.0.0.1:11434/v1.")
            if "@" in value or _SECRET.search(urlsplit(value).query) or re.search(r"[?&](key|token)=", value):
                raise InputError(f"{path}: {place}{key} holds credentials. Use api_key_env for them.")
        _refuse_secrets(value, path, f"{place}{key}.")


def _arm(name: str, arm: ArmFile, file: StudyFile, kind: Kind, settings: dict[str, Any], path: Path) -> Arm:
    where = f"{path}: arms.{name}"
    prompt_file = arm.prompt or file.prompt
    template = read_text(path.parent / prompt_file).replace("\r\n", "\n") if prompt_file else None
    prompt = kind.prompt(settings, arm, template, where)
    return Arm(
        name=name,
        model=_model(arm, file, kind, where),
        prompt=prompt.system,
        reviewer=_model(arm.review, file, kind, f"{where}.review") if arm.review else None,
        review_prompt=prompt.review if arm.review else "",
        settings=prompt.settings,
    )


def _model(model: ModelFile, defaults: Parameters, kind: Kind, where: str) -> Model:
    params = dict(kind.params)
    for level in (defaults, model):
        named = {key: getattr(level, key) for key in ("temperature", "top_p", "max_tokens")}
        params |= {key: value for key, value in named.items() if value is not UNSET} | level.params
    if reserved := sorted(_RESERVED & params.keys()):
        raise InputError(f"{where}: params cannot set {quote(reserved[0])}: flowassay controls it.")
    params = {key: value for key, value in params.items() if value is not None}
    return Model(model.model, model.api_base, model.api_key_env, params, model.price)


def _pairs(file: StudyFile, path: Path) -> list[tuple[str, str]]:
    pairs: dict[frozenset[str], tuple[str, str]] = {}
    for first, second in file.compare:
        pair = str(first), str(second)
        for name in pair:
            if name not in file.arms:
                raise InputError(
                    f"{path}: compare names {quote(name)}, which is no arm. {suggest(name, file.arms)}"
                )
        if pair[0] == pair[1]:
            raise InputError(f"{path}: compare pairs {quote(pair[0])} with itself.")
        pairs.setdefault(frozenset(pair), pair)
    return list(pairs.values())
