"""What an analyst calls in a notebook. `import flowassay` offers these names."""

import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from flowassay.analysis import pairs, planning, ranking, regression
from flowassay.analysis.grid import is_corrected
from flowassay.errors import InputError, quote
from flowassay.importers.formats import import_sources
from flowassay.importers.imported import Frame
from flowassay.inputs.frames import frame_of
from flowassay.platforms.drawing import scrolling
from flowassay.present import sentences, statements, words
from flowassay.present.decision import Decision, decision_of
from flowassay.present.display import wrapped
from flowassay.present.race import race_statement
from flowassay.present.statements import Statement
from flowassay.present.trials import TrialView, TrialViews
from flowassay.runs import userscores
from flowassay.runs.details import Details
from flowassay.runs.results import KEY

if TYPE_CHECKING:
    from flowassay.present.runplots import RunPlots


@dataclass(frozen=True, repr=False)
class Comparison(Statement):
    """Arm b against arm a. `table` has one row, and `cases` has both arms' means for each case, by difference."""

    cases: pd.DataFrame = None

    @property
    def difference(self) -> float:
        return float(self.table["difference"].iloc[0])

    @property
    def interval(self) -> tuple[float, float]:
        return float(self.table["low"].iloc[0]), float(self.table["high"].iloc[0])

    @property
    def p(self) -> float:
        return float(self.table["p_holm"].iloc[0])

    @property
    def is_real(self) -> bool:
        return bool(self.table["real"].iloc[0])


@dataclass(frozen=True, repr=False)
class Drawing:
    svg: str

    def _repr_html_(self) -> str:
        return wrapped(scrolling(self.svg))


class Run(Details):
    """A scored run. `trials`, `scores` and `findings` are tidy DataFrames."""

    @property
    def plot(self) -> "RunPlots":
        """The report's figures, each drawn on an `ax`, as in `run.plot.leaderboard(ax=ax)`."""
        from flowassay.present.runplots import RunPlots

        return RunPlots(self)

    @property
    def table(self) -> pd.DataFrame:
        """One row for each trial, with its measures, a column for each metric, its case's tags and its output."""
        values = self.scores.pivot(index=KEY, columns="metric", values="value").reindex(
            columns=[name for name, metric in self.metrics.items() if not metric.is_spending]
        )
        outputs = [trial.output for trial in self.run.trials]
        table = self.trials.assign(output=outputs).merge(values, "left", KEY, suffixes=("", "_metric"))
        return table.merge(self.tags, "left", "case", suffixes=("", "_tag"))

    def decide(self, require: Mapping[str, float] | None = None, margin: float | None = None) -> Decision:
        """Decide what to ship, as the report does. `require` and `margin` take the place of the study's."""
        return decision_of(self, require, margin)

    def leaderboard(self, metric: str = "", **tags: Any) -> pd.DataFrame:
        """Rank the arms: means with 95% intervals, best first, in tiers that the data cannot separate.

        Tags narrow the cases, as in language="zh" or difficulty=["medium", "hard"].
        """
        chosen = self.metric_or_headline(metric)

        def ranked(scores: pd.DataFrame) -> pd.DataFrame:
            return ranking.tiered_leaderboard(scores, chosen, self.study.compare)

        if tags or chosen.is_spending:
            return ranked(self.scores_of(chosen, tags))
        return self.from_scores(f"leaderboard {chosen.name}", ranked)

    def compare(self, a: str, b: str, metric: str = "", **tags: Any) -> Comparison:
        """Test arm b against arm a, as the report does. Tags narrow the cases, as for `leaderboard`."""
        chosen, pair = self.metric_or_headline(metric), (self.arm_named(a), self.arm_named(b))
        scores = self.scores_of(chosen, tags)
        if a == b:
            raise InputError("Comparing needs two different arms.")
        table = pairs.comparisons(scores, [chosen], [pair], self.study.compare).query("cases > 0")
        if table.empty:
            raise InputError(f"Comparing needs two arms with {quote(chosen.name)} scores on the same cases.")
        row = table.iloc[0].to_dict()
        finding = sentences.finding(row["real"])
        said = [f"{sentences.effect(row, chosen)} {finding}", sentences.power(row, self.unit)]
        if tags:
            said.append("This is one slice, so treat it as exploratory.")
        elif chosen.yes_no and not self.study.race:
            said.append(
                sentences.pooling(row, pairs.two_by_two(scores, chosen, [pair], pooled=True), self.unit)
            )
        means = pairs.paired_means(scores, chosen, pair)
        cases = (
            means.assign(difference=means[b] - means[a]).sort_values("difference").rename_axis(columns=None)
        )
        counts = {f"{b} lower": cases["difference"] < -1e-12, f"{b} higher": cases["difference"] > 1e-12}
        overall = pairs.paired_levels(scores, chosen, pair)
        shown = {arm: words.amount(overall[arm], chosen) for arm in pair} | {"cases": len(cases)}
        if not is_corrected(scores, chosen):
            shown |= {label: int(rows.sum()) for label, rows in counts.items()}
        said += sentences.standing_of_judges(self, scores, [chosen])
        return Comparison(list(filter(None, said)), table, pd.DataFrame([shown]), cases.reset_index())

    def trial(self, case: str, arm: str, repeat: int | None = None) -> TrialView:
        """Open one trial with its scores, findings and steps. The default is the first repeat."""
        trial, scores = self.transcript(str(case), arm, repeat), self.scores
        own = scores[scores["case"] == trial.case].dropna(subset="value")
        own = own[(own["arm"] == trial.arm) & (own["repeat"] == trial.repeat)]
        return TrialViews(self).of(trial, dict(zip(own["metric"], own["value"], strict=True)))

    def draw(self, case: str, arm: str, repeat: int | None = None) -> Drawing:
        """Draw a trial's workflow, with faulty nodes and missing edges marked."""
        view = self.trial(case, arm, repeat)
        if not view.drawing:
            raise InputError(f"{view.title}: the answer holds no workflow that can be drawn.")
        return Drawing(view.drawing)

    def add_scorer(self, scorer: userscores.UserScorer) -> "Run":
        """Score the trials that `scorer(case, trial)` has not, keep the values in the run, and load it again."""
        try:
            failures = userscores.add_function(self.folder, scorer)
        except OSError as error:
            raise InputError(f"{self.folder}: cannot store the scores: {error.strerror}.") from None
        for failure in failures:
            print(failure, file=sys.stderr)
        return load(self.folder, self.chosen_metric)

    def plan(
        self,
        gain: float | None = None,
        arms: Sequence[str] = (),
        power: float = 0.8,
        comparisons: int = 1,
        race: bool = False,
    ) -> Statement:
        """Find the cases and repeats that would detect a gain of so many points, with this run as the pilot.

        With no `gain`, they are those that would show an equally good arm to be within the study's margin.
        `race` adds what a race of all the arms is likely to take, on those cases or else on as many as the run has.
        """
        if gain is None and race:
            return race_statement(self, len(self.cases))
        plan = planning.plan(self, gain, arms, power, comparisons)
        said = statements.plan_statement(plan)
        if gain and gain < 1 and plan.gain != gain:
            # `margin` and `require` are shares, so this is easily taken for one.
            doubt = (
                f"The gain is in points, so {gain:g} means from 70% to {70 + gain:g}%. "
                f"If you meant {100 * gain:g} points, give {100 * gain:g}."
            )
            said.sentences[0] = f"{doubt} {said.sentences[0]}"
            warnings.warn(doubt, stacklevel=2)  # For those who read only the table.
        if race and len(designs := plan.designs):
            alike = (designs["repeats"] - self.study.repeats).abs().idxmin()
            said.sentences.extend(race_statement(self, int(designs["cases"][alike])).sentences)
        return said

    @property
    def race(self) -> pd.DataFrame:
        """For a raced run, a row for each arm: whether it is `still_in`, its `cases`, and what it `saved`."""
        return self.decide().race

    def since(self, old: "Run", metrics: Sequence[str] = (), arms: Sequence[str] = ()) -> Statement:
        """Say what really changed from an older run of the same cases."""
        return statements.changes_statement(regression.check_for_regression(old, self, metrics, arms))

    def _summary(self) -> Statement:
        decision = self.decide()
        board = self.leaderboard()
        figures = board[["mean", "low", "high"]].map(lambda value: words.amount(value, self.metric))
        said = [
            decision.reason,
            *decision.warnings,
            sentences.standing(board, self.metric),
            sentences.missing_answers(self.coverage),
            *sentences.origin(self),
        ]
        return Statement(list(filter(None, said)), board, board[["tier", "arm"]].join(figures))

    def __repr__(self) -> str:
        return repr(self._summary())

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()


def load(run: str | Path, metric: str = "", grade: bool = True) -> Run:
    """Open a run folder, and grade its answers unless that has been done or `grade` is false.

    `metric` chooses the headline. No model, engine or user's code is called.
    """
    opened = Run(Path(run), metric)
    return opened.grade() if grade else opened


def import_results(
    sources: Any,
    run: str | Path,
    format: str = "table",
    arms: Sequence[str] = (),
    **options: Any,
) -> Run:
    """Make a run from results that were produced elsewhere, print how they were read, and open it.

    Give one source or several: a path, a DataFrame, a Series or an Arrow table. `arms` names each source's arm.
    The `options` are those of `flowassay import`: name, date, sheet, blank, columns, metric, lower_is_better,
    higher_is_better, scales, tags, ignore, wide, arm_columns, encoding, require, margin and truths, as in
    truths={"judge": "people"}.
    """
    is_list = isinstance(sources, Iterable) and not isinstance(sources, str | bytes | Mapping)
    several = list(sources) if is_list and not _is_table(sources) else [sources]
    named = [
        _source(each, f"DataFrame {number}" if len(several) > 1 else "DataFrame")
        for number, each in enumerate(several, 1)
    ]
    said = import_sources(named, format, Path(run), arms=arms, **options)
    print(words.printable("\n".join(said)), file=sys.stderr)
    return load(run)


def _is_table(source: object) -> bool:
    return hasattr(type(source), "__arrow_c_stream__")


def _source(given: Any, name: str) -> Path | Frame:
    if isinstance(given, str | PathLike):
        return Path(given)
    if not _is_table(given):
        raise InputError(
            f"A source cannot be of the type {type(given).__name__}. Give a path, a pandas DataFrame or Series, "
            "or a table of Arrow, Polars or DuckDB. pandas.DataFrame(rows) makes one from lists and dicts."
        )
    return Frame(frame_of(given, name), name)
