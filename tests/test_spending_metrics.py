"""Time, tokens and cost as metrics, and leaderboards of a slice."""

import numpy as np
import pandas as pd
import pytest

import flowassay
from flowassay import analysis
from flowassay.records import SPENDING
from stages import NOTEBOOKS


def priced(cases=30, **arms):
    """Each arm has a cost, which grows with the case, and a number of cases that it passes."""
    return [
        {"case": n, "arm": arm, "correct": int(n < passes), "cost": cost and cost * (1 + n % 5), "tokens": 9}
        | {"language": ("en", "zh", "de")[n % 3], "scenario": f"s{n % 2}"}
        for arm, (cost, passes) in arms.items()
        for n in range(cases)
    ]


def test_cost_is_ranked_and_compared_with_lower_as_better(imported):
    run = imported("run", priced(dear=(0.002, 28), cheap=(0.001, 27), unpriced=(None, 28)))
    board = run.leaderboard("cost")
    assert board[["arm", "tier"]].to_numpy().tolist() == [["cheap", 1], ["dear", 2]]
    assert board["mean"].tolist() == pytest.approx([0.003, 0.006])
    comparison = run.compare("dear", "cheap", "cost")
    assert (
        comparison.is_real and comparison.difference == pytest.approx(-0.003) and comparison.interval[1] < 0
    )
    assert not run.compare("dear", "cheap", "tokens").is_real and list(run.metrics) == ["correct"]
    with pytest.raises(flowassay.InputError, match="two arms with"):
        run.compare("dear", "unpriced", "cost")
    with pytest.raises(flowassay.InputError, match="no trial has recorded its seconds"):
        run.leaderboard("seconds")
    by_cost = flowassay.load(run.folder, "cost")
    assert by_cost.decide().decision == "blocked" and "not every arm has a figure" in by_cost.decide().reason
    assert list(by_cost.table) == list(run.table) and list(flowassay.load(run.folder).metrics) == ["correct"]


def test_what_an_outage_took_is_left_out(imported):
    rows = [{"case": n, "arm": arm, "correct": 1, "seconds": 2.0} for arm in "ab" for n in range(20)]
    rows[0] |= {"correct": None, "seconds": 600, "error": "503 Service Unavailable"}
    rows[20] |= {"seconds": 50}
    board = imported("run", rows).leaderboard("seconds")
    assert board["mean"].tolist() == [2, 2] and board["cases"].tolist() == [19, 19]


@pytest.mark.parametrize("options", [(), ("--require", "tokens=10"), ("--require", "correct=0.8")])
def test_an_arm_that_is_cheap_because_it_fails_is_not_shipped(imported, options):
    run = imported("run", priced(dear=(0.004, 30), fair=(0.002, 29), broken=(0.0001, 3)), *options)
    decision = flowassay.load(run.folder, "cost").decide()
    assert (decision.decision, decision.arm) == (
        "ship",
        "fair",
    ) and "broken misses the bar" in decision.reason


def test_a_score_with_no_scale_gives_a_bar_too_and_no_margin(imported):
    rows = [
        {"case": n, "arm": arm, "loss": loss + n % 3, "cost": cost}
        for arm, loss, cost in (("good", 2, 0.02), ("level", 2, 0.01), ("bad", 30, 0.001))
        for n in range(30)
    ]
    decision = flowassay.load(imported("run", rows, "--margin", "3").folder, "cost").decide()
    assert decision.arm == "level" and "within" not in decision.reason


def test_a_saving_that_costs_quality_is_said_to(imported):
    run = imported("run", priced(dear=(0.004, 30), cheap=(0.001, 18)))
    decision = flowassay.load(run.folder, "cost").decide()
    assert decision.arm == "cheap" and any("really worse than dear" in each for each in decision.warnings)


def test_a_score_named_cost_is_not_the_trials_cost(imported):
    def cost(case, trial):
        return float(trial.arm == "dear")

    rows = priced(dear=(0.002, 28), cheap=(0.001, 27))
    plain, own = imported("plain", rows), imported("own", rows).add_scorer(cost)
    assert own.leaderboard("cost")[["arm", "mean"]].to_numpy().tolist() == [["dear", 1], ["cheap", 0]]
    with pytest.raises(flowassay.InputError, match=r"what the trials took in .*plain, and a score in .*own"):
        own.since(plain, ["cost"])


def test_a_rise_in_cost_is_a_regression_only_when_asked_for(imported, cli):
    old, new = imported("old", priced(a=(0.001, 28))), imported("new", priced(a=(0.002, 28)))
    assert new.since(old, ["cost", "tokens"]).table["verdict"].tolist() == ["worse", "no real change"]
    assert "worse on “cost of 1,000 answers”" in cli(
        "compare", old.folder, new.folder, "--metric", "cost", exit=1
    )
    cli("compare", old.folder, new.folder)
    unpriced = imported("unpriced", priced(a=(None, 28)))
    assert "no trial has recorded its cost" in cli(
        "compare", old.folder, unpriced.folder, "--metric", "cost", exit=2
    )


def test_a_saving_can_be_planned_for(imported, cli):
    noise = np.random.default_rng(0).normal(0, 2, (2, 40))
    rows = [
        {"case": n, "arm": arm, "correct": 1, "seconds": 10 + noise[side, n]}
        for side, arm in enumerate("ab")
        for n in range(40)
    ]
    run = flowassay.load(imported("run", rows).folder, "seconds")
    assert run.plan(1).table["cases"].iloc[0] == pytest.approx(
        (2.8 * np.std(noise[1] - noise[0])) ** 2, rel=0.15
    )
    assert "must be under" in cli("plan", run.folder, "--metric", "seconds", "--gain", 50, exit=2)


@pytest.mark.parametrize(("saving", "least", "most"), [(0, 0, 0.07), (0.75, 0.65, 1)])
def test_a_heavy_tail_is_not_taken_for_a_saving(saving, least, most):
    """With equal means, the plain test calls the skewed arm cheaper in about a fifth of such studies."""
    random, real = np.random.default_rng(0), []
    keys = pd.DataFrame(
        {"case": np.tile(range(40), 2), "arm": np.repeat(["steady", "skewed"], 40), "repeat": 1}
    )
    keys = keys.assign(metric="cost", source="measured", cluster=keys["case"])
    for _ in range(150):
        costs = np.append(np.ones(40), (1 - saving) * random.lognormal(-(1.5**2) / 2, 1.5, 40))
        row = analysis.comparisons(keys.assign(value=costs), [SPENDING["cost"]]).iloc[0]
        assert row["real"] == (row["low"] > 0 or row["high"] < 0)
        real.append(row["real"])
    assert least <= np.mean(real) <= most


def test_every_stage_can_lead_with_cost(imported, stages):
    run = imported("run", priced(dear=(0.004, 30), fair=(0.002, 29), broken=(0.0001, 3)))
    names = sorted(
        (path.stem for path in NOTEBOOKS.glob("*.ipynb")), key=lambda name: (name == "08_summary", name)
    )
    stages(flowassay.load(run.folder, "cost"), *names[2:], METRIC="cost")
    assert stages["decision"][["arm", "metric"]].iloc[0].tolist() == ["fair", "cost"]
    cheapest = stages["standings"].iloc[0]
    assert cheapest[["mean", "price", "bar"]].tolist() == pytest.approx([0.1, 0.0003, 0.5])
    assert stages["comparisons"].query("metric == 'cost'")["real"].all()
    assert not (stages.folder / "combinations.csv").exists()


def test_a_slice_has_its_own_tiers_and_intervals(imported):
    rows = priced(90, a=(1, 90), b=(1, 90))
    rows = [row | {"correct": int((row["arm"], row["language"]) != ("a", "zh"))} for row in rows]
    run = imported("run", rows)
    for languages in (["zh"], ["en"], ["zh", "de"]):
        alone = imported("".join(languages), [row for row in rows if row["language"] in languages])
        pd.testing.assert_frame_equal(run.leaderboard(language=languages), alone.leaderboard())
    assert run.leaderboard("correct", language="zh")["tier"].tolist() == [1, 2]
    assert run.leaderboard("cost", language="en", scenario="s0")["cases"].tolist() == [15, 15]
    assert run.compare("a", "b", language=("zh", "de")).difference == 0.5
    assert run.leaderboard()["cases"].tolist() == [90, 90]


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ({"langauge": "zh"}, 'no tag "langauge". Did you mean "language"'),
        ({"language": ["en", "ZH"]}, 'language "ZH". Did you mean "zh"'),
        ({"language": []}, r"No case has the language \[\]"),
    ],
)
def test_an_unknown_tag_or_value_is_refused_with_the_nearest(imported, tags, message):
    with pytest.raises(flowassay.InputError, match=message):
        imported("run", priced(a=(1, 3))).leaderboard(**tags)
