"""The decision in a manager's words, with its cost, and the warnings that bear on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import nan

import pandas as pd

from flowassay.analysis import choice, ranking
from flowassay.analysis.decision import Level, Policy, decide, gaps, unscored_metrics
from flowassay.analysis.defences import FORM_AND_CONTENT, trade_offs
from flowassay.analysis.grid import at_best, extremes, has_unmeasured, is_corrected, is_unmeasured
from flowassay.analysis.pairs import comparisons, paired_levels, pick
from flowassay.analysis.race import RACE_TABLE, Race
from flowassay.analysis.stopped import is_raced
from flowassay.kinds.table import kind_of
from flowassay.present import agents, cautions, judges, race
from flowassay.present.display import paragraph, wrapped
from flowassay.present.doubted import allowing_for_doubt
from flowassay.present.words import (
    PRICED_ANSWERS,
    RATE,
    amount,
    count,
    if_lower_is_better,
    label,
    listing,
    number,
    p_is,
    points,
    printable,
    rounded,
    some_arms,
)
from flowassay.records import SPENDING, Metric
from flowassay.runs.details import Details
from flowassay.stats import ALPHA
from flowassay.stats.paired import PairedTest, sign_flip_p

MOST_TRADE_OFFS = 2
_PRICED = f"for {PRICED_ANSWERS:,} answers"


@dataclass(frozen=True, repr=False)
class Decision:
    """What to ship. `decision` is ship, undecided, none or blocked, and `reason` says it in words.

    `arm` is the one to ship, or the one that leads so far. `cases_needed` would settle an undecided study.
    `race` has a row for each arm of a raced run. `standings` has one for each ranked arm, best first: its `mean`,
    `low` and `high` at an `alpha`, its `price` in a `measure`, the `bar` and the `price_bar`, any other part of the
    bar that it `misses`, and whether it is `chosen` as the arm in question.
    """

    decision: str
    arm: str | None
    metric: str
    reason: str
    cases_needed: int | None
    warnings: list[str]
    race: pd.DataFrame = field(default_factory=pd.DataFrame, compare=False)
    standings: pd.DataFrame = field(default_factory=pd.DataFrame, compare=False)

    @property
    def table(self) -> pd.DataFrame:
        columns = ["decision", "arm", "metric", "reason", "cases_needed"]
        return pd.DataFrame([[getattr(self, name) for name in columns]], columns=columns)

    def __repr__(self) -> str:
        return printable("\n".join([self.reason, *self.warnings]))

    def _repr_html_(self) -> str:
        return wrapped(
            paragraph(self.reason, "lead") + "".join(paragraph(each, "warning") for each in self.warnings)
        )


def decision_of(
    run: Details,
    require: Mapping[str, float] | None = None,
    margin: float | None = None,
    scores: pd.DataFrame | None = None,
    tests: pd.DataFrame | None = None,
    alpha: float = ALPHA,
    test: PairedTest = sign_flip_p,
) -> Decision:
    """Decide what to ship, and say why.

    `require`, `margin` and `scores` take the place of the run's own. `tests` are the `comparisons` of all pairs
    on those scores, if they have been made already with this `alpha` and `test`.
    """
    policy = replace(choice.policy_of(run, require, margin), alpha=alpha, test=test)
    scores = run.scores if scores is None else scores
    if tests is None:
        beside = [
            run.metrics[name] for both in FORM_AND_CONTENT if set(both) <= run.metrics.keys() for name in both
        ]
        tests = comparisons(
            scores, dict.fromkeys([policy.metric, *beside]), None, policy.planned, alpha, test
        )
    story = _Story(run.within(scores), scores, tests, policy)
    row = story.row
    reasons = {"ship": story.ship, "undecided": story.undecided, "none": story.none, "blocked": story.blocked}
    said = [*reasons[row["decision"]](), story.by_the_checks(), story.basis()]
    said += judges.standing_of_judges(run, scores, policy.metrics)
    decision = Decision(
        row["decision"],
        story.arm,
        row["metric"],
        " ".join(filter(None, said)),
        None if pd.isna(row["cases_needed"]) else rounded(row["cases_needed"]),
        [
            *agents.forbidden_acts(scores, story.arm),
            *story.not_measured(),
            *agents.text_only(scores),
            *story.trade_offs(),
            *story.near_the_bar(),
            *cautions.of_run(story.results, story.arm),
            *story.unscored(),
        ],
        story.race,
        story.standings(),
    )
    changes = allowing_for_doubt(row, decision.reason, run, story.scores, policy, story.prices.to_dict())
    return replace(decision, **changes)


class _Story:
    """The sentences about one decision."""

    def __init__(self, results: Details, scores: pd.DataFrame, tests: pd.DataFrame, policy: Policy) -> None:
        self.results, self.tests, self.policy, self.metric = results, tests, policy, policy.metric
        self.scores = choice.planned_scores(results, scores, policy)
        self.boards = ranking.leaderboard(self.scores, policy.metrics, policy.alpha).dropna(subset="mean")
        self.board = self.board_of(self.metric)
        self.headline, self.is_raced = tests[tests["metric"] == self.metric.name], is_raced(scores)
        if self.is_raced:
            raced = Race(results, policy, self.scores, self.headline)
            self.race, self.prices = raced.table, raced.prices
        else:
            self.race = pd.DataFrame(columns=RACE_TABLE)
            self.prices = choice.prices(results.trials, list(self.board.index))
            if self.prices.empty:
                self.prices = choice.text_lengths(results, list(self.board.index))
        self.row = decide(self.scores, self.headline, policy, self.prices.to_dict()).iloc[0]
        self.arm = None if pd.isna(self.row["arm"]) else str(self.row["arm"])
        self.on = f"on “{label(self.metric)}”{if_lower_is_better(self.metric)}"

    def board_of(self, metric: Metric) -> pd.DataFrame:
        return self.boards[self.boards["metric"] == metric.name].set_index("arm")

    def standings(self) -> pd.DataFrame:
        metric, board, prices, leader = self.metric, self.board, self.prices, self.row["leader"]
        if metric.is_spending:
            # The headline is then the price, and the picture still sets quality against it.
            metric, prices = self.results.quality, board["mean"].rename(metric.name)
            scored = ranking.leaderboard(self.results.scores, [metric], self.policy.alpha).set_index("arm")
            board, leader = scored.reindex(board.index).dropna(subset="mean"), next(iter(scored.index), None)
        levels, measure = {level.metric.name: level.value for level in self.policy.bar}, prices.name
        others = [level for level in self.policy.bar if level.metric.name not in (metric.name, measure)]
        table = board[["mean", "low", "high"]].reset_index()
        missed = (
            next((_bar(level) for level in others if not self.met(level).get(arm, True)), None)
            for arm in table["arm"]
        )
        return table.assign(
            price=table["arm"].map(prices).astype(float),
            alpha=self.policy.alpha,
            measure=measure,
            bar=levels.get(metric.name, nan),
            price_bar=levels.get(str(measure), nan),
            misses=pd.Series(missed, dtype="str"),
            chosen=table["arm"] == (self.arm or leader),
        )

    def score(self, arm: str) -> str:
        """The arm's mean, or the range in which it lies if some of its answers were not measured."""
        mean = self.board.loc[arm, "mean"]
        rows = self.scores[self.scores["metric"] == self.metric.name]
        unmeasured = is_unmeasured(rows) & (rows["arm"] == arm)
        if not unmeasured.any():
            return amount(mean, self.metric)
        worst = extremes(rows["value"], self.metric)[:: self.metric.sign][0]
        board = ranking.leaderboard(rows.assign(value=rows["value"].mask(unmeasured, worst)), [self.metric])
        ends = sorted([mean, board.set_index("arm").loc[arm, "mean"]])
        return " to ".join(amount(each, self.metric) for each in ends)

    def ship(self) -> list[str]:
        arm, cause = self.row["arm"], self.row["cause"]
        others = self.board.index.drop(arm)
        # In an ablation an arm may well be called "none".
        ship = (
            f"Ship the arm “{arm}”"
            if arm.casefold() in ("none", "nothing", "no", "neither")
            else f"Ship {arm}"
        )
        if others.empty:
            return [f"{ship}: it clears the bar, with {self.score(arm)} {self.on}.", self.cost(arm)]
        other = self.runner_up(arm) if self.is_raced else others[0]
        best = "the best that clears the bar" if self.is_barred(other) else "the best"
        unproven = self.cheaper_but_unproven(arm) if cause == "margin" else ""
        if cause == "margin":
            is_cheaper = len(self.prices) and (self.prices[arm] < self.prices.drop(arm)).any()
            chosen = "it is the cheapest arm that is" if is_cheaper else "it is"
            claim = f"{chosen} shown to be within {points(self.policy.margin, self.metric)} of {best}"
        else:
            claim = f"it is {best}" if self.board.index[0] == arm else "it is the best that clears the bar"
        text = f"{ship}: {claim} {self.on}, with {self.against(arm, other)}."
        return [text, self.shortfall(other), self.cost(arm, other), unproven]

    def cheaper_but_unproven(self, arm: str) -> str:
        """Name the cheaper arms that clear the bar and that only a lack of cases may keep from being shipped."""
        cheaper = self.prices.index[self.prices < self.prices.get(arm, 0)]
        pairs = [(arm, other) for other in cheaper if not self.missed(other)]
        tests = pick(self.headline, pairs)
        at_best = self.metric.sign * tests["high" if self.metric.higher_is_better else "low"]
        if not (hopeful := list(tests["arm_b"][~(at_best <= -self.policy.margin)])):
            return ""
        return f"With more cases, {some_arms(hopeful)} could yet prove as good within that margin, for less."

    def is_barred(self, arm: str) -> bool:
        """Whether the arm misses the bar on another metric than the headline."""
        return any(
            not self.met(level).get(arm, True) for level in self.policy.bar if level.metric != self.metric
        )

    def runner_up(self, arm: str) -> str:
        """The best arm that only the bar has stopped in the race, or else the best of those that went furthest."""
        looks, unbeaten = self.board["look"].drop(arm), set(self.race["arm"][self.race["beaten_by"].isna()])
        barred = (other for other in looks.index if other in unbeaten and self.is_barred(other))
        return str(next(barred, looks.idxmax()))

    def against(self, arm: str, other: str) -> str:
        plainly = f"{self.score(arm)} against {self.score(other)} for {other}"
        if not self.is_raced:
            return plainly
        cases = pick(self.headline, [(arm, other)])["cases"].sum()
        if not cases or (self.board.loc[[arm, other], "cases"] == cases).all():
            return plainly
        own, theirs = (
            amount(each, self.metric)
            for each in paired_levels(self.scores, self.metric, (arm, other)).values()
        )
        shared = count(int(cases), "case")
        return (
            f"{self.score(arm)}. On the {shared} that it shares with {other}, it has {own} against {theirs}"
        )

    def undecided(self) -> list[str]:
        arm, row = self.row["arm"], self.row
        if row["cause"] == "alone":
            return [
                f"Undecided: {arm} scores {self.score(arm)} {self.on}, but there is no other arm and no bar.",
                "Add an arm, or say what is good enough with require.",
                self.cost(arm),
            ]
        rivals = row["rivals"]
        named = [f"{rival} ({self.score(rival)})" for rival in rivals]
        level = bool(rivals) and self.score(rivals[0]) == self.score(arm)
        leads = "shares the lead" if level else "leads"
        among = "" if self.board.index[0] == arm else " among the arms that clear the bar"
        text = f"Undecided: {arm} {leads}{among} {self.on} with {self.score(arm)}, "
        text += f"but {some_arms(named)} could still be best."
        margin = f"the margin of {points(self.policy.margin, self.metric)}"
        return [
            text,
            self.shortfall(rivals[0]) if among else "",
            f"None is yet shown to be within {margin} of the best." if self.policy.margin else "",
            self.study_needed(),
            self.cost(arm, *rivals[:1]),
        ]

    def study_needed(self) -> str:
        row, metric = self.row, self.metric
        if pd.isna(row["cases_needed"]):
            return "They score the same on every case, so only other cases could part them."
        cases = rounded(row["cases_needed"])
        text = f"About {count(cases, 'case')}, in place of {self.board.loc[row['arm'], 'cases']:,}, would settle it"
        text += " in a race" if self.is_raced else ""
        if self.prices.name == "cost":
            trials = cases * self.results.study.repeats
            text += f" for about ${number(trials * self.prices[[row['arm'], *row['rivals']]].sum())}"
        if is_corrected(self.scores, metric):
            text += ", with the same share of them labelled"
        lead = abs(self.board.loc[row["arm"], "mean"] - self.board.loc[row["rivals"][0], "mean"])
        if not row["gap"] > lead + 1e-9:
            return f"{text}, if these scores hold."
        advice = " If so small a gap does not matter, set a margin." if not self.policy.margin else ""
        return f"{text}, if the true gap is {points(row['gap'], metric)} or more.{advice}"

    def none(self) -> list[str]:
        success, leader = self.results.success, self.row["leader"]
        if self.is_raced:
            # On its few cases, an arm that was beaten may seem to clear the bar.
            beaten = self.race["arm"][self.race["beaten_by"].notna()]
            self.boards = self.boards[~self.boards["arm"].isin(beaten)]
            leader = self.board_of(self.metric).index[0]
        level = next((each for each in self.policy.bar if not self.met(each).any()), None)
        if (
            success
            and not (answers := ranking.counted(self.results.scores, success)["value"]).any()
            and not is_corrected(self.scores, success)
        ):
            assert self.results.kind
            text = f"Ship none: 0 of {len(answers):,} {self.results.kind.succeeding}."
        elif level and self.board_of(level.metric).empty:
            text = f"Ship none: no arm clears the bar of {_bar(level)}."
        elif level:
            leader = self.board_of(level.metric).index[0]
            nearest = amount(self.board_of(level.metric).loc[leader, "mean"], level.metric)
            nearest = self.score(leader) if level.metric == self.metric else nearest
            asked = (
                "succeeds more often than it fails" if level.exclusive else f"clears the bar of {_bar(level)}"
            )
            text = f"Ship none: no arm {asked}. The nearest is {leader}, with {nearest} on “{label(level.metric)}”."
        elif self.missed(leader):
            text = f"Ship none: no arm clears every part of the bar. {self.shortfall(leader)}"
        else:
            text = f"Ship none: no arm scores anything {self.on}."
        return [text, self.cost(leader)]

    def blocked(self) -> list[str]:
        results, cause = self.results, self.row["cause"]
        rows = gaps(self.scores, self.policy.metrics)
        lacking = (
            rows[rows["value"].isna()]
            .groupby("arm", sort=False)["case"]
            .nunique()
            .sort_values(ascending=False, kind="stable")
        )
        fix = self.how_to_get(list(lacking.index) or results.arms)
        if cause == "not measured":
            scores = listing(f"{arm} scores {self.score(arm)}" for arm in self.board.index[:5])
            return [
                "Blocked: trials that were not measured could change the decision.",
                f"So far, {self.on}, {scores}." if len(self.board) else "",
                kind_of(results.study).how_to_measure,
            ]
        if cause == "race":
            return race.unfinished(results, self.scores, self.race)
        if cause == "labels":
            return ["Blocked: answers that people have not labelled could change the decision."]
        if cause == "no shared cases":
            return ["Blocked: no case has a score from every arm, so they cannot be ranked.", fix]
        if cause == "no scores":
            if not results.coverage["answered"].any():
                return ["Blocked: no arm has given an answer.", fix]
            name = unscored_metrics(self.scores, self.policy)[0]
            return [f"Blocked: not every arm has a figure for “{name}”. Add those, or decide without it."]
        named = [f"{arm} on {cases:,}" for arm, cases in lacking[:5].items()]
        named += [count(len(lacking) - 5, "other arm")] if len(lacking) > 5 else []
        return [
            "Blocked: missing answers could change the decision.",
            f"Of {count(rows['case'].nunique(), 'case')}, answers are missing for {listing(named)}.",
            fix,
        ]

    def how_to_get(self, arms: list[str]) -> str:
        """Say how to get the answers that these arms lack."""
        study, trials = self.results.study, self.results.trials
        if study.sources and not any(arm.is_sampled for arm in study.arms):
            said = ["Get the missing results, and import them with the others into a new folder."]
            if study.sources[0].format == "table" and not (trials["termination"] == "provider_error").any():
                said.append("If a blank cell means a fail, import the table again with --blank fail.")
            return " ".join(said)
        answered = trials[trials["termination"] != "provider_error"].groupby("arm")["case"].nunique()
        imported = [
            arm.name
            for arm in study.arms
            if arm.imported and arm.name in arms and answered.get(arm.name, 0) < len(study.cases)
        ]
        said = []
        if imported:
            said.append(
                f"No run can fetch the answers of {race.some_of(imported)}, so import those that are missing."
            )
        if len(imported) < len(arms):
            again = f"Run the study again to fetch {'the others' if imported else 'them'}."
            said += [race.spent_cap(self.results), again]
        return " ".join(filter(None, said))

    def by_the_checks(self) -> str:
        """Name the arm that only the trials which were not measured keep from being shipped."""
        policy = self.policy
        if self.row["decision"] in ("ship", "none") or not has_unmeasured(self.scores, [self.metric]):
            return ""
        if all(each.name != "checks_passed" for each in kind_of(self.results.study).metrics):
            return ""
        passed = pd.concat(
            at_best(self.scores[self.scores["metric"] == each.name], each) for each in policy.metrics
        )
        row = decide(passed, policy.compared(passed), policy, self.prices.to_dict()).iloc[0]
        if row["decision"] != "ship" or self.metric != self.results.success:
            return ""
        own = self.scores[(self.scores["metric"] == self.metric.name) & (self.scores["arm"] == row["arm"])]
        if own["value"].isna().all():
            return ""
        return (
            f"By the checks that could be made, the arm to ship is {row['arm']}. "
            "To decide on those alone, set metric: checks_passed."
        )

    def basis(self) -> str:
        """Say so if the figures leave out cases that some arm has."""
        if self.is_raced and self.row["decision"] != "blocked":
            return race.basis(self.race)
        if self.row["decision"] == "blocked" or self.metric.is_occasional:
            return ""
        means = ranking.case_means(self.scores, self.metric)
        arm, shared = self.arm or self.row["leader"], self.board["cases"].iloc[0]
        if shared == len(means):
            return ""
        text = f"These scores are for the {shared:,} of {len(means):,} cases that every arm has."
        if means[arm].count() == shared or is_corrected(self.scores, self.metric):
            return text
        own = amount(means[arm].mean(), self.metric)
        return f"{text} On all {means[arm].count():,} of its own, {arm} scores {own}."

    def met(self, level: Level) -> pd.Series:
        return level.is_met(self.board_of(level.metric)["mean"])

    def missed(self, arm: str) -> Level | None:
        return next((level for level in self.policy.bar if not self.met(level).get(arm, True)), None)

    def shortfall(self, arm: str) -> str:
        """Which part of the bar the arm misses, unless its score has shown that already."""
        level = self.missed(arm)
        if not level or (level.metric == self.metric and self.row["decision"] != "none"):
            return ""
        mean = amount(self.board_of(level.metric).loc[arm, "mean"], level.metric)
        return f"With {mean}, {arm} misses the bar of {_bar(level)}."

    def cost(self, arm: str, other: str | None = None) -> str:
        if arm not in self.prices:
            return self.own_cost(arm) if self.arm else ""
        measure = self.prices.name
        if measure == "cost":
            first, unit = f"costs {_dollars(self.prices[arm])}", _PRICED
            second = _dollars(self.prices[other]) if other else ""
        else:
            first, unit = f"takes {number(self.prices[arm])} {measure}", "an answer"
            unit = "for a prompt and its answer" if measure == "characters" else unit
            second = number(self.prices[other]) if other else ""
        text = f"{arm} {first} {unit}" + (f", against {second} for {other}." if other else ".")
        return text + (
            race.price_basis(self.results, [arm, other] if other else [arm]) if self.is_raced else ""
        )

    def own_cost(self, arm: str) -> str:
        """Say what is known of the arm's cost, when the arms have no measure in common."""
        own = choice.prices(self.results.trials, [arm])
        if own.name != "cost":
            return "Its cost was not recorded."
        return f"{arm} costs {_dollars(own[arm])} {_PRICED}, but not every arm's cost was recorded."

    def trade_offs(self) -> list[str]:
        """What a reader of compliance alone would miss, about the arm in question or a planned pair."""
        planned = set(map(frozenset, self.results.study.compare))
        return [
            f"Warning: from {row.arm_a} to {row.arm_b}, compliance rises by {points(row.compliance, RATE)} while "
            f"correctness falls by {points(row.correctness, RATE)}. "
            f"The fall {'is real' if row.real else 'may be chance'} ({p_is(row.p_correctness)}). "
            "Do not choose by compliance alone."
            for row in trade_offs(self.tests).itertuples()
            if row.arm_b == self.arm or frozenset((row.arm_a, row.arm_b)) in planned
        ][:MOST_TRADE_OFFS]

    def near_the_bar(self) -> list[str]:
        """The bar goes by an arm's mean, so say when more cases could put it on the other side."""
        texts = []
        for level in self.policy.bar:
            board = self.board_of(level.metric)
            worst, best = ("low", "high")[:: level.metric.sign]
            if self.row["decision"] == "ship" and not level.is_met(board.loc[self.arm, worst]):
                arm, end, side = self.arm, worst, "miss"
            elif (
                self.row["decision"] == "none"
                and not self.met(level).any()
                and level.is_met(board[best]).any()
            ):
                arm, end, side = board.index[level.is_met(board[best])][0], best, "clear"
            else:
                continue
            if pd.notna(bound := board.loc[arm, end]):
                texts.append(
                    f"Warning: on new cases {arm} could {side} the bar of {_bar(level)}, "
                    f"as its {100 * (1 - self.policy.alpha):g}% interval reaches {amount(bound, level.metric)}."
                )
        return texts

    def not_measured(self) -> list[str]:
        texts = []
        for metric in self.policy.metrics:
            rows = self.scores[self.scores["metric"] == metric.name]
            if (unmeasured := is_unmeasured(rows)).any():
                trials = agents.trials_by_arm(rows[unmeasured | rows["value"].notna()], unmeasured)
                kind = kind_of(self.results.study)
                advice = "" if self.row["cause"] == "not measured" else f" {kind.how_to_measure}"
                texts.append(
                    f"Warning: “{label(metric)}” was not measured in {trials}. No fault was found in those, but "
                    f"{kind.why_unmeasured}. Means count them as passes, and the intervals "
                    f"and the decision allow for their being failures.{advice}"
                )
        return texts

    def unscored(self) -> list[str]:
        """Cases that have no score in any arm are no part of the decision."""
        cases = self.results.trials["case"].nunique() if self.is_raced else len(self.results.cases)
        scored = ranking.counted(self.scores, self.metric)["case"].nunique()
        if self.row["decision"] == "blocked" or scored == cases:
            return []
        return [
            f"Warning: this rests on {scored:,} of {count(cases, 'case')}, as no arm has a score on the others."
        ]


def _dollars(price: float) -> str:
    return amount(price, SPENDING["cost"])


def _bar(level: Level) -> str:
    limit = "" if level.metric.higher_is_better else "at most "
    return f"{limit}{amount(level.value, level.metric)} on “{label(level.metric)}”"
