"""How a run's imported metrics are read: their directions and scales, the headline, and the bar."""

import math
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from flowassay.errors import InputError, quote, suggest
from flowassay.importers import names
from flowassay.importers.imported import Imported, listed
from flowassay.importers.options import Options
from flowassay.importers.tallies import Tally, metrics_in
from flowassay.inputs.sheets import column_key
from flowassay.kinds.table import KINDS
from flowassay.records import MEASURES, Metric, Study, policy_problem, scale_of
from flowassay.runs.userscores import stored_metrics
from flowassay.storage.store import StoredRun


class Metrics:
    """The recorded metrics of a run's trials. `values` has each one's distinct values in each arm.

    `files` has the arms of each source that was `read`. The columns of people's labels, which `truths` gives for
    each metric, are none of them.
    """

    def __init__(
        self,
        arms: dict[str, Tally],
        read: Sequence[Imported],
        files: Sequence[dict[str, Tally]],
        options: Options,
        study: Study,
    ) -> None:
        self.arms, self.read, self.files, self.options = arms, read, files, options
        self.where = read[0].source.name
        self.told = {name for each in read for name in each.higher_is_better}
        self.told |= {*options.higher_is_better, *options.lower_is_better}
        values: dict[str, dict[str, set[float]]] = {}
        for arm, tally in arms.items():
            for name, seen in tally.values.items():
                values.setdefault(name, {}).update({arm: seen} if seen else {})
        self.values = {name: own for name, own in values.items() if own}
        self._ends = {
            name: (min(map(min, own.values())), max(map(max, own.values())))
            for name, own in self.values.items()
        }
        recorded = {column_key(name): name for tally in arms.values() for name in tally.given}
        given = {recorded.get(name, name): recorded.get(own, own) for name, own in options.truths.items()}
        self.truths = study.truths | given
        self._recorded = list(recorded.values())
        # A column stays labels when another takes its place, and so it can never become a metric unasked.
        if replaced := {*study.truths.values()} - {*self.truths.values()}:
            raise InputError(
                f"{self.where}: this run has its labels in {quote(min(replaced))}. Import into another folder."
            )
        for column in self.truths.values():
            self.values.pop(column, None)

    def _all(self, study: Study) -> dict[str, Metric]:
        """Give every metric that the run will have, the kind's first."""
        found = {metric.name: metric for metric in KINDS[study.kind].metrics} if study.kind else {}
        for name in self.values:
            minimum, maximum = study.scales.get(name) or scale_of(name, *self._ends[name]) or (0, None)
            found.setdefault(name, Metric(name, maximum=maximum, minimum=minimum))
        if all(name in found and found[name].scale == (0, 1) for name in ("compliant", "correct")):
            found.setdefault("usable", Metric("usable"))
        return found

    def settle(self, study: Study, stored: StoredRun | None, held: list[str], has_scorers: bool) -> Study:
        """Settle the study's metrics: by the options, else as the run has them, else by the files and names."""
        options, known = self.options, list(self._all(study))
        self._check_truths(study)
        if stored:
            known += stored_metrics(stored)

        def named(name: str) -> str:
            # The metrics of the user's scorers, and of an extraction's fields, are not known yet.
            is_open = has_scorers or bool(study.kind and name.partition(".")[0] in known)
            return name if is_open and column_key(name) not in known else self._among(name, known)

        for name in (*options.higher_is_better, *options.lower_is_better, *options.scales):
            self._among(name, self.values)
        require = dict(study.require)
        for name, level in options.require.items():
            measure, factor = self._measure(name) if column_key(name) not in known else ("", 1)
            require[measure or named(name)] = float(level) * factor
        lower = [name for name in self.values if not self._is_higher_better(name, study, name in held)]
        scales = {name: scale for name, scale in study.scales.items() if name in self.values}
        scales |= options.scales
        metric = named(options.metric) if options.metric else study.metric
        if metric in self.truths.values():
            metric = next(name for name, column in self.truths.items() if column == metric)
        if not study.kind and not options.metric and metric not in known:
            metric = self._headline(lower, held)
        margin = study.margin if options.margin is None else options.margin
        study = replace(study, metric=metric, lower_is_better=lower, scales=scales, truths=self.truths)
        decided = {stored.study.metric, *stored.study.require} if stored else set()
        deciding = {metric, *require} - decided - self.told
        for name in self.values:
            if name in deciding and names.direction(name).basis == "doubtful":
                raise self._which_way(name)
            self._check_scale(study, name)
        self._check_labels(study)
        headline = self._headline_of(study)
        unscaled = {name: Metric(name, maximum=None) for name in (headline, *require)}
        metrics = unscaled | self._all(study)
        if problem := policy_problem(require, margin, metrics[headline], metrics):
            raise InputError(f"{self.where}: {problem} If that is not its scale, give it with --scale.")
        return replace(study, require=require, margin=margin)

    def _check_truths(self, study: Study) -> None:
        options, columns = self.options, list(self.truths.values())
        asked = [options.metric or "", *options.require, *study.require, *options.scales, *self.truths]
        for name, column in self.truths.items():
            if column_key(column) in map(column_key, asked) or columns.count(column) > 1:
                raise InputError(
                    f"{self.where}: {quote(column)} holds people's labels for {quote(name)}, so it cannot be a "
                    "metric, or another's labels. --truth takes the judge's metric, then the labels' column."
                )
            self._among(name, self.values)
            if name not in study.truths:
                self._among(column, self._recorded)

    def _check_labels(self, study: Study) -> None:
        metrics = self._all(study)
        for name, column in self.truths.items():
            low, high = metrics[name].scale or (-math.inf, math.inf)
            for trial in (trial for tally in self.arms.values() for trial in tally.trials):
                if (label := trial.recorded.get(column)) is not None and not low <= label <= high:
                    raise InputError(
                        f"{self.where}: {column} is {label:g} for case {quote(trial.case)} in the arm "
                        f"{quote(trial.arm)}, but {name} runs from {low:g} to {high:g}. Write both on one scale. "
                        f"If they are on one, add --scale {name}=LOW:HIGH."
                    )

    def _among(self, name: str, known: Collection[str]) -> str:
        if name not in known and column_key(name) not in known:
            raise InputError(f"{self.where}: there is no metric {quote(name)}. {suggest(name, known)}")
        return name if name in known else column_key(name)

    def _measure(self, name: str) -> tuple[str, float]:
        """Give the measure that a bar's name stands for, or "", and the factor to our unit."""
        key = column_key(name)
        measure, factor = next((each.measures[key] for each in self.read if key in each.measures), (key, 1))
        if measure not in MEASURES:
            return "", 1
        if all(measure in tally.unmeasured for tally in self.arms.values()):
            raise InputError(f"{self.where}: the results have no {measure} for --require to limit.")
        return measure, factor

    def _is_higher_better(self, name: str, study: Study, held: bool) -> bool:
        if name in (*self.options.higher_is_better, *self.options.lower_is_better, *study.lower_is_better):
            return name in self.options.higher_is_better
        # A run with no headline is from a release that did not read names.
        if held and (study.metric or study.kind):
            return True
        said = {each.higher_is_better[name] for each in self.read if name in each.higher_is_better}
        higher, basis = names.direction(name)
        if not held and (len(said) > 1 or (not said and basis == "contradictory")):
            raise self._which_way(name)
        return any(said) if said else higher

    def _which_way(self, name: str) -> InputError:
        return InputError(
            f"{self.where}: it is not clear whether more of {quote(name)} is better. "
            f"Add --higher-is-better {name}, --lower-is-better {name} or --ignore {name}."
        )

    def _headline(self, lower: list[str], held: list[str]) -> str | None:
        """Choose the metric to head the run, among those that every file has."""
        of_each = [found for arms in self.files if (found := metrics_in(arms.values()))]
        shared = [name for name in self.values if all(name in found for found in of_each)]
        if shared and self.read[0].is_log:
            # A tool lists its own headline first.
            higher = [name for name in shared if name not in lower]
            scores = [name for name in higher if name in self.told or names.is_good(name)]
            return (scores or higher or shared)[0]
        checked = [name for name in shared if name in self.truths]
        headline = names.headline_among(shared) or names.headline_among(checked)
        headline = headline or next((name for name in held[:1] if name in shared), None)
        if headline or not self.values:
            return headline
        problem = "the headline is not clear" if shared else "no metric is in all of the files"
        question = f"{self.where}: {problem}. Name it with --metric: {', '.join(self.values)}."
        if shared and len({arm for arms in self.files for arm in arms}) == 1:
            question += " If these are the scores of different arms, add --wide."
        raise InputError(question)

    def _headline_of(self, study: Study) -> str:
        return study.metric or next(iter(self._all(study)), "")

    def _check_scale(self, study: Study, name: str) -> None:
        arms = self.values[name]
        if name in study.scales:
            low, high = study.scales[name]
            if not -math.inf < low < high < math.inf:
                raise InputError(f"--scale {name}={low:g}:{high:g} must go from a lower number to a higher.")
            for arm, seen in arms.items():
                if outside := [value for value in seen if not low <= value <= high]:
                    raise InputError(
                        f"{self.where}: {name} is {max(outside):g} in the arm {quote(arm)}, "
                        f"which is outside its scale of {low:g} to {high:g}."
                    )
        elif name not in study.lower_is_better:
            shares = [arm for arm, seen in arms.items() if 0 <= min(seen) <= max(seen) <= 1 and seen - {0, 1}]
            percentages = [arm for arm, seen in arms.items() if 10 < max(seen) <= 100]
            if shares and percentages:
                raise InputError(
                    f"{self.where}: {name} is at most 1 in the arm {quote(shares[0])}, and reaches "
                    f"{max(arms[percentages[0]]):g} in {quote(percentages[0])}. Write both on one scale. "
                    f"If they are on one, add --scale {name}=0:100."
                )

    def describe(self, study: Study) -> list[str]:
        """Say how the run reads its metrics."""
        metrics, headline = self._all(study), self._headline_of(study)
        said = [f"The headline is {headline}."] if headline else []
        for name, arms in self.values.items():
            scale, higher = metrics[name].scale, name not in study.lower_is_better
            extent = f"{scale[0]:g} to {scale[1]:g}" if scale else "no known scale"
            if scale == (0, 1) and all(seen <= {0, 1} for seen in arms.values()):
                extent = "yes/no"
            way, other = ("higher", "lower") if higher else ("lower", "higher")
            guess = names.direction(name)
            is_assumed = name not in self.told and guess.higher == higher and guess.basis != "clear"
            note = f" (assumed; if not, add --{other}-is-better {name})" if is_assumed else ""
            said.append(f"Metric {name}: {extent}, {way} is better{note}.")
        for name, column in self.truths.items():
            labelled = sum(tally.given.get(column, 0) for tally in self.arms.values())
            said.append(f"People's labels for {name} are in {column}. Rows that have one: {labelled:,}.")
        scored = self.values.get(headline) or {arm.name for arm in study.arms}
        said += listed(f"Arms with no {headline}", (arm.name for arm in study.arms if arm.name not in scored))
        said += listed("Required", (f"{name} {level:g}" for name, level in study.require.items()))
        return said + ([f"The margin is {study.margin:g}."] if study.margin else [])
