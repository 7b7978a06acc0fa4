"""How a run's imported metrics are read: their directions and scales, the headline, and the bar."""

import math
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from flowassay.errors import InputError, quote, suggest
from flowassay.importers import names
from flowassay.importers.imported import Imported, Options, by_arm, listed, metrics_in
from flowassay.inputs.sheets import column_key
from flowassay.kinds.table import KINDS
from flowassay.records import MEASURES, Study, Trial, scale_of
from flowassay.runs.userscores import read_scores
from flowassay.storage.store import Run

Scale = tuple[float, float]
Values = dict[str, dict[str, set[float]]]


def values_of(trials: Sequence[Trial]) -> Values:
    """The distinct values of each metric in each arm."""
    values: Values = {name: {} for name in metrics_in(trials)}
    for arm, own in by_arm(trial for trial in trials if trial.termination != "provider_error").items():
        for name, arms in values.items():
            if seen := {value for trial in own if (value := trial.recorded.get(name)) is not None}:
                arms[arm] = seen
    return {name: arms for name, arms in values.items() if arms}


def _range(arms: Mapping[str, set[float]]) -> Scale:
    return min(map(min, arms.values())), max(map(max, arms.values()))


def _scales(study: Study, values: Values) -> dict[str, Scale | None]:
    """Every metric that the run will have, with its scale where that is known."""
    scales = {name: scale_of(name, *_range(arms)) for name, arms in values.items()}
    if scales.get("compliant") == scales.get("correct") == (0, 1):
        scales.setdefault("usable", (0, 1))
    declared = {metric.name: metric.scale for metric in KINDS[study.kind].metrics} if study.kind else {}
    return scales | study.scales | declared


def settled(
    study: Study,
    values: Values,
    read: Sequence[Imported],
    options: Options,
    stored: Run | None,
    scorers: bool,
    trials: Sequence[Trial],
) -> Study:
    """The study with its metrics settled: by the options, else as the run has them, else by the files and names.

    With `scorers`, the user's functions will add metrics whose names are not known yet.
    """
    where = read[0].source.name
    known = list(_scales(replace(study, scales={}), values))
    if stored:
        known += {name for each in read_scores(stored)[0].values() for name in each}

    def named(name: str, among: Collection[str] = known) -> str:
        if column_key(name) in among and name not in among:
            return column_key(name)
        is_open = among is known and (scorers or (study.kind and name.partition(".")[0] in known))
        if name not in among and not is_open:
            raise InputError(f"{where}: there is no metric {quote(name)}. {suggest(name, among)}".strip())
        return name

    measures = {name: (name, 1.0) for name in MEASURES}
    measures |= {column: measure for each in read for column, measure in each.measures.items()}

    def bar(name: str, level: float) -> tuple[str, float]:
        measure, factor = measures.get(column_key(name), ("", 1))
        if measure not in MEASURES or column_key(name) in known:
            return named(name), level
        if all(getattr(step, measure) is None for trial in trials for step in trial.steps):
            raise InputError(
                f"{where}: there is no {measure} in these results, so --require cannot limit it."
            )
        return measure, level * factor

    higher = {named(name, values): True for name in options.higher_is_better}
    for name in options.lower_is_better:
        if higher.setdefault(named(name, values), False):
            raise InputError(f"{quote(name)} cannot be both --lower-is-better and --higher-is-better.")
    held = metrics_in(stored.trials) if stored else []
    for name in values:
        if name not in higher:
            higher[name] = _is_higher_better(name, study, read, name in held)
    study = replace(
        study,
        metric=named(options.metric) if options.metric else study.metric,
        lower_is_better=[name for name in values if not higher[name]],
        scales={name: scale for name, scale in study.scales.items() if name in values}
        | {named(name, values): scale for name, scale in options.scales.items()},
        require=study.require | dict(bar(name, level) for name, level in options.require.items()),
        margin=study.margin if options.margin is None else options.margin,
    )
    if not study.kind and study.metric not in known:
        study = replace(study, metric=_headline(list(values), study.lower_is_better, read, held))
    decided = {stored.study.metric, *stored.study.require} if stored else set()
    for name in values.keys() & {study.metric, *study.require} - decided - _told(read, options):
        if names.direction(name).basis == "doubtful":
            raise _which_way(name, where)
    _check_values(study, values, where)
    _check_bar(study, _scales(study, values))
    return study


def _is_higher_better(name: str, study: Study, read: Sequence[Imported], held: bool) -> bool:
    if name in study.lower_is_better:
        return False
    # A run with no headline is from a release that did not read names.
    if held and (study.metric or study.kind):
        return True
    said = {each.higher_is_better[name] for each in read if name in each.higher_is_better}
    higher, basis = names.direction(name)
    if not held and (len(said) > 1 or (not said and basis == "contradictory")):
        raise _which_way(name, read[0].source.name)
    return any(said) if said else higher


def _which_way(name: str, where: str) -> InputError:
    return InputError(
        f"{where}: it is not clear whether more of {quote(name)} is better. "
        f"Add --higher-is-better {name}, --lower-is-better {name} or --ignore {name}."
    )


def _told(read: Sequence[Imported], options: Options) -> set[str]:
    """The metrics whose direction an option or a file gives."""
    given = map(column_key, [*options.higher_is_better, *options.lower_is_better])
    return set(given).union(*(each.higher_is_better for each in read))


def _headline(metrics: list[str], lower: list[str], read: Sequence[Imported], held: list[str]) -> str | None:
    """The metric to head the run, among those that every file has."""
    if not metrics:
        return None
    of_each = [found for each in read if (found := set(metrics_in(each.trials)))]
    shared = [name for name in metrics if all(name in found for found in of_each)]
    if shared and read[0].is_log:
        # A tool lists its own headline first.
        higher = [name for name in shared if name not in lower]
        scores = [name for name in higher if name in read[0].higher_is_better or names.is_good(name)]
        return (scores or higher or shared)[0]
    if headline := names.headline_among(shared):
        return headline
    if held and held[0] in shared:
        return held[0]
    problem = "it is not clear which metric is the headline" if shared else "no metric is in all of the files"
    question = f"{read[0].source.name}: {problem}. Name it with --metric: {', '.join(metrics)}."
    if shared and len({trial.arm for each in read for trial in each.trials}) == 1:
        question += " If these are the scores of different arms, add --wide."
    raise InputError(question)


def _check_values(study: Study, values: Values, where: str) -> None:
    for name, arms in values.items():
        if name in study.scales:
            low, high = study.scales[name]
            if not -math.inf < low < high < math.inf:
                raise InputError(
                    f"The scale of {name} must go from a lower number to a higher, not {low:g}:{high:g}."
                )
            for arm, seen in arms.items():
                if outside := [value for value in seen if not low <= value <= high]:
                    raise InputError(
                        f"{where}: {name} is {max(outside):g} in the arm {quote(arm)}, "
                        f"which is outside its scale of {low:g} to {high:g}."
                    )
        elif name not in study.lower_is_better:
            shares = [
                arm for arm, seen in arms.items() if min(seen) >= 0 and max(seen) <= 1 and seen - {0, 1}
            ]
            percentages = [arm for arm, seen in arms.items() if 10 < max(seen) <= 100]
            if shares and percentages:
                raise InputError(
                    f"{where}: {name} is at most 1 in the arm {quote(shares[0])}, and reaches "
                    f"{max(arms[percentages[0]]):g} in {quote(percentages[0])}. Write both on one scale. "
                    f"If they are on one, add --scale {name}=0:100."
                )


def _check_bar(study: Study, scales: Mapping[str, Scale | None]) -> None:
    other_scale = "If that is not its scale, give it with --scale."
    for name, level in study.require.items():
        low, high = scales.get(name) or (0 if name in MEASURES else -math.inf, math.inf)
        if not math.isfinite(level) or not low <= level <= high:
            raise InputError(
                f"--require {name}={level:g} is outside the scale of {low:g} to {high:g}. {other_scale}"
            )
    if not 0 <= study.margin < math.inf:
        raise InputError(f"--margin must be 0 or more, not {study.margin:g}.")
    headline = _headline_of(study, scales)
    low, high = scales.get(headline) or (-math.inf, math.inf)
    if study.margin >= high - low:
        raise InputError(
            f"--margin {study.margin:g} spans the whole scale of {headline}, {low:g} to {high:g}. {other_scale}"
        )


def _headline_of(study: Study, metrics: Collection[str]) -> str:
    return study.metric or (KINDS[study.kind].metrics[0].name if study.kind else next(iter(metrics), ""))


def described(study: Study, values: Values, read: Sequence[Imported], options: Options) -> list[str]:
    """Sentences on how the run reads its metrics."""
    scales = _scales(study, values)
    headline = _headline_of(study, values)
    if not headline:
        return []
    told = _told(read, options)
    said = [f"The headline is {headline}."]
    for name, arms in values.items():
        scale = scales[name]
        extent = f"{scale[0]:g} to {scale[1]:g}" if scale else "no known scale"
        if scale == (0, 1) and all(seen <= {0, 1} for seen in arms.values()):
            extent = "yes/no"
        direction = "lower is better" if name in study.lower_is_better else "higher is better"
        higher, basis = names.direction(name)
        if name not in told and basis != "clear" and higher != (name in study.lower_is_better):
            direction += f" (assumed; if not, add --{'lower' if higher else 'higher'}-is-better {name})"
        said.append(f"Metric {name}: {extent}, {direction}.")
    if headline in values:
        said += listed(
            f"Arms with no {headline}", (arm.name for arm in study.arms if arm.name not in values[headline])
        )
    said += listed("Required", (f"{name} {level:g}" for name, level in study.require.items()))
    return said + ([f"The margin is {study.margin:g}."] if study.margin else [])
