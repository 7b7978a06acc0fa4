"""Reading a study file into a self-contained `Study`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from flowassay.errors import InputError, closest, quote, refuse_unknown
from flowassay.inputs.files import text_encoding
from flowassay.inputs.usercode import load_function
from flowassay.inputs.validation import convert
from flowassay.inputs.yamlfiles import read_yaml
from flowassay.kinds.kind import Kind
from flowassay.records import Arm, Metric, Study, digest, policy_problem
from flowassay.study.arms import refuse_secrets
from flowassay.study.cases import draw_subset, read_cases, with_tags_spelt_alike
from flowassay.study.judges import read_judges
from flowassay.study.routes import read_route
from flowassay.study.studyfile import DefendedArmFile, ModelFile, StudyFile
from flowassay.targets.table import TARGETS, targets_of


def read_study(path: Path, kinds: Mapping[str, Kind]) -> Study:
    """Read and check a study file, and every file that it names."""
    data = read_yaml(path)
    kind = _kind_of(data, path, kinds)
    refuse_secrets(data, path)
    targets, routes = _take_targets(data, path), _take_routes(data, path)
    file = convert(data, kind.study_file, path)
    settings = kind.settings(file, path)
    check, take_expected = kind.scorer(settings).check_case, partial(kind.take_expected, settings)
    with text_encoding(file.encoding, f"{path}: encoding"):
        source = path.parent / file.cases
        cases = kind.own_cases(settings, source) or read_cases(
            source,
            take_expected,
            check,
            kind.setup_keys,
            any("workflow" in each for each in targets.values()),
        )
    made = {
        name: replace(kind.arm(settings, name, arm, file, path), target=targets.get(name, {}))
        for name, arm in file.arms.items()
        if name not in routes
    }
    for name, target in targets.items():
        if "workflow" in target:
            from flowassay.kinds.exports import with_export  # It brings all of Dify's engine.

            made[name] = with_export(
                made[name], target["workflow"], file, cases, settings.get("schema"), path
            )
    cases = with_tags_spelt_alike(cases, {column for arm in made.values() for column in arm.columns})
    routes = {
        name: read_route(keys, list(made), cases, f"{path}: arms.{name}.route")
        for name, keys in routes.items()
    }
    subset = ""
    if file.subset and file.subset.size < len(cases):
        subset = f"{file.subset.size} of the study's {len(cases)} cases, drawn at random"
        subset += f", with the same mix of {', '.join(file.subset.by)}" if file.subset.by else ""
        cases = draw_subset(cases, file.subset, path)
    scorers = [load_function(each, path.parent, f"{path}: scorers") for each in file.scorers]
    metrics = {metric.name: metric for metric in kind.metrics}
    judges = read_judges(file.judges, path, metrics)
    metrics |= {name: judge.metric(name) for name, judge in judges.items()}
    # What a scorer returns is not known until it has run.
    unbounded = [each.rpartition(":")[2] for each in file.scorers]
    metrics |= {name: Metric(name, maximum=None) for name in unbounded}
    headline = file.metric or kind.metrics[0].name
    # A field has metrics of its own, such as correct.total, and a scorer may return several.
    later = [name for name in file.require if name.partition(".")[0] in metrics or file.scorers]
    later += [headline] if "." in headline and headline.partition(".")[0] in metrics else []
    metrics = {name: Metric(name, maximum=1 if "." in name else None) for name in later} | metrics
    refuse_unknown(headline, metrics, f"{path}: metric cannot be {quote(headline)}.")
    if problem := policy_problem(file.require, file.margin, metrics[headline], metrics):
        raise InputError(f"{path}: {problem}")
    arms = [made.get(name) or Arm(name, route=routes[name]) for name in file.arms]
    for arm in arms:
        if not (arm.route or targets_of(arm)):
            raise InputError(
                f"{path}: arms.{arm.name}: {kind.no_target} Or give it one of: {', '.join(TARGETS)}, route."
            )
        if arm.target and not arm.model and arm.defence and arm.defence.response_format and not arm.reviewer:
            raise InputError(f"{path}: arms.{arm.name}: only a model's decoding can be constrained.")
    folder = path.resolve().parent.name
    return Study(
        name=file.name or (folder if path.stem.casefold() == "study" else path.stem),
        former_name="" if file.name else folder,
        kind=file.kind,
        about=file.about.strip(),
        subset=subset,
        cases=cases,
        arms=arms,
        repeats=file.repeats or kind.repeats,
        concurrency=file.concurrency,
        timeout=file.timeout,
        requests_per_minute=file.requests_per_minute,
        max_cost=file.max_cost,
        compare=_pairs(file, path),
        scorers=scorers,
        judges=judges,
        metric=file.metric,
        require=file.require,
        margin=file.margin,
        settings=settings,
        file=digest(path.resolve().as_uri()),
    )


def _take_targets(data: dict[str, Any], path: Path) -> dict[str, dict[str, Any]]:
    """Remove the keys of `TARGETS` from the file's arms, and read them, so that no kind need know of them."""
    taken = {}
    for name, keys in data["arms"].items() if isinstance(data.get("arms"), dict) else ():
        for key in [key for key in TARGETS if isinstance(keys, dict) and key in keys]:
            rivals = {*TARGETS, "agent", "skill", "route"} - {key}
            if not TARGETS[key].takes_model:
                rivals |= {*ModelFile.__struct_fields__}
            if rival := min(rivals & keys.keys(), default=None):
                raise InputError(f"{path}: arms.{name}: give either {key} or {rival}, not both.")
            for other in keys.keys() - {key, *TARGETS[key].beside, *DefendedArmFile.__struct_fields__}:
                if meant := closest(other, TARGETS[key].beside):
                    raise InputError(
                        f"{path}: unknown key {quote(other)} in arms.{name}. Did you mean {quote(meant)}?"
                    )
            own = {each: keys[each] for each in (key, *TARGETS[key].beside) if each in keys}
            given = own if TARGETS[key].beside else own[key]
            taken[name] = {key: TARGETS[key].read(given, path.parent, f"{path}: arms.{name}.{key}")}
            data["arms"][name] = {other: value for other, value in keys.items() if other not in own}
    return taken


def _take_routes(data: dict[str, Any], path: Path) -> dict[str, Any]:
    """Remove the routes from the file's arms, and give their keys."""
    arms = data["arms"] if isinstance(data.get("arms"), dict) else {}
    routes = {name: keys for name, keys in arms.items() if isinstance(keys, dict) and "route" in keys}
    for name, keys in routes.items():
        if other := min(keys.keys() - {"route"}, default=None):
            raise InputError(
                f"{path}: arms.{name}: a route cannot have {other}. Set that in the arms that it uses."
            )
        arms[name] = {}
    return {name: keys["route"] for name, keys in routes.items()}


def _kind_of(data: Any, path: Path, kinds: Mapping[str, Kind]) -> Kind:
    if not isinstance(data, dict):
        raise InputError(f"{path}: a study is a set of keys, such as name, kind, cases and arms.")
    if "kind" not in data:
        if typo := closest("kind", data):
            raise InputError(f'{path}: unknown key {quote(typo)}. Did you mean "kind"?')
        raise InputError(f'{path}: the key "kind" is missing. Choose from: {", ".join(kinds)}.')
    refuse_unknown(str(data["kind"]), kinds, f"{path}: kind cannot be {quote(data['kind'])}.")
    return kinds[data["kind"]]


def _pairs(file: StudyFile, path: Path) -> list[tuple[str, str]]:
    pairs: dict[frozenset[str], tuple[str, str]] = {}
    for first, second in file.compare:
        pair = str(first), str(second)
        for name in pair:
            refuse_unknown(name, file.arms, f"{path}: compare names {quote(name)}, which is no arm.")
        if pair[0] == pair[1]:
            raise InputError(f"{path}: compare pairs {quote(pair[0])} with itself.")
        pairs.setdefault(frozenset(pair), pair)
    return list(pairs.values())
