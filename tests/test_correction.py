"""People's labels correct a judge's scores, in imported tables and in simulated studies."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import flowassay
from flowassay import analysis
from flowassay.analysis.judges import check_judges
from labelled import METRICS, Setting, draw, good_judge, real_ratings, scores_of, simulate

TRUTH = ["--truth", "judge=people"]


def flattered(cases=200, labels=60, gain=0.0, seed=0):
    """People's ratings of b are `gain` above a's. The judge adds a point to b, and b writes more."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"case": np.tile(range(cases), 2), "arm": np.repeat(["a", "b"], cases)})
    is_b = table["arm"] == "b"
    people = (2.6 + gain * is_b + random.normal(0, 0.6, 2 * cases)).clip(1, 5).round(2)
    judge = (people + is_b + random.normal(0, 0.3, 2 * cases)).clip(1, 5).round(2)
    output = ["x" * size for size in random.integers(20, 200, 2 * cases) * (1 + 3 * is_b)]
    return table.assign(output=output, judge=judge, people=people.where(table["case"] < labels))


@pytest.fixture
def checked(imported):
    return lambda table, *options, name="run": imported(name, table, *TRUTH, "--scale", "judge=1:5", *options)


def test_labels_overturn_a_judge_that_flatters_one_arm_everywhere(imported, checked, stages):
    raw = imported("raw", flattered().drop(columns="people")).decide()
    assert raw.arm == "b" and raw.decision == "ship"
    assert "unchecked judge" in raw.reason and "--truth judge=COLUMN" in raw.reason

    run = checked(flattered(gain=-0.4))
    assert list(run.metrics) == ["judge"] and run.scores["value"].notna().all()
    decision, pair, board = run.decide(), run.compare("a", "b"), run.leaderboard().set_index("arm")
    assert (decision.decision, decision.arm) == ("ship", "a")
    assert "corrected with people's labels for 120 of 400 answers" in decision.reason
    assert pair.is_real and pair.interval[0] < -0.4 < pair.interval[1] < 0
    assert pair.difference == pytest.approx(board.loc["b", "mean"] - board.loc["a", "mean"])
    assert pair.shown.loc[0, "b"] == f"{board.loc['b', 'mean']:.3g}"

    report = stages(run, "03_stability", "14_judges")
    assert report["decision"]["reason"].tolist() == [decision.reason]
    assert report["comparisons"][["low", "high"]].iloc[0].tolist() == list(pair.interval)
    assert report["judge_means"].set_index("arm")["mean"].equals(board["mean"])
    lean = report["judge_lean"].set_index("group")
    assert lean.loc["a", "low"] < 0 < lean.loc["a", "high"] < lean.loc["b", "low"] < 1 < lean.loc["b", "high"]
    # b's answers are the long ones, but length does nothing within an arm.
    assert lean.loc["longest third", "low"] > 0 > lean.loc["twice as long", "low"]
    assert "do not show that length sways" in report.html


def test_a_lean_towards_length_is_found(checked):
    table = flattered()
    run = checked(
        table.assign(judge=(table["judge"] + 0.3 * np.log2(table["output"].str.len() / 200)).clip(1, 5))
    )
    lean = (
        check_judges(run.scores, run.labels, run.lengths, [run.metric]).lean.set_index("by").loc["doubling"]
    )
    assert 0 < lean["low"] < 0.3 < lean["high"]


def test_the_mean_is_that_of_ppi_with_the_best_weight():
    table = flattered().query("arm == 'a'").drop(columns="output")
    sample = table.dropna()
    weight = sample["people"].cov(sample["judge"]) / sample["judge"].var()
    expected = sample["people"].mean() + weight * (table["judge"].mean() - sample["judge"].mean())
    board = analysis.leaderboard(scores_of(table), [METRICS["ratings of 1 to 5"]])
    assert 0 < weight < 1 and board["mean"].iloc[0] == pytest.approx(expected)


def test_with_every_row_labelled_the_judge_drops_out(checked, imported):
    table = flattered(40, 40, gain=0.3)
    table.loc[3, "judge"] = np.nan
    run, alone = checked(table), imported("alone", table.drop(columns="judge"), "--scale", "people=1:5")
    for view in (lambda run: run.leaderboard(), lambda run: run.compare("a", "b").table):
        pd.testing.assert_frame_equal(view(run).drop(columns="metric"), view(alone).drop(columns="metric"))


def test_the_bar_and_the_margin_go_by_the_corrected_figures(checked):
    run = checked(flattered(labels=100))
    assert run.decide(require={"judge": 3.2}).decision == "none"
    assert run.decide().decision == "undecided"
    assert run.decide(margin=0.4).decision == "ship"


@pytest.mark.parametrize(
    ("kept", "said"),
    [
        ("case < 3", "too few labels for a and b"),
        ("arm == 'a'", "too few labels for b"),
        ("arm == 'a' or judge < 3.2", "answers of b are not like a random sample"),
    ],
)
def test_labels_that_cannot_stand_for_the_rest_block_the_decision(checked, stages, kept, said):
    table = flattered(labels=120)
    run = checked(table.assign(people=table["people"].where(table.eval(kept))))
    decision, b = run.decide(), run.leaderboard().set_index("arm").loc["b"]
    assert decision.decision == "blocked" and said in decision.reason
    assert b["low"] < 2.6 < b["high"] and not run.compare("a", "b").is_real
    assert said in stages(run, "14_judges").html


def test_an_empty_column_of_labels_leaves_the_judge_unchecked(checked, stages):
    run = checked(flattered(labels=0))
    assert list(run.metrics) == ["judge"] and "unchecked judge" in run.decide().reason
    assert "unchecked judge" in stages(run, "14_judges").html


def test_agreement_on_a_few_labels_does_not_vouch_for_the_judge(imported):
    """The judge passes all of b, and people happen to agree on the twelve that they see."""
    rows = [
        {"case": case, "arm": arm, "judge": int(arm == "b" or case % 13 != 12)}
        for arm in "ab"
        for case in range(1000)
    ]
    table = pd.DataFrame(rows)
    run = imported("run", table.assign(people=table["judge"].where(table["case"] < 12)), *TRUTH)
    assert run.decide().decision == "undecided" and (run.leaderboard()["low"] < 0.8).all()


def test_missing_answers_still_count(checked):
    table = flattered(gain=0.4)
    run = checked(table[(table["arm"] == "a") | (table["case"] % 3 > 0)])
    assert run.decide().reason.startswith("Blocked: missing answers")


def test_a_later_import_can_name_the_labels_and_add_arms(tmp_path, capsys):
    table = flattered()
    for arm, rows in table.groupby("arm"):
        rows.rename(columns={"people": "Human label"}).to_csv(tmp_path / f"{arm}.csv", index=False)
    flowassay.import_results(tmp_path / "a.csv", tmp_path / "run", metric="judge")
    flowassay.import_results(tmp_path / "a.csv", tmp_path / "run", truths={"Judge": "Human label"})
    run = flowassay.import_results(tmp_path / "b.csv", tmp_path / "run")
    assert list(run.metrics) == ["judge"] and len(run.labels) == 120
    assert "Rows that have one: 120." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--truth", "judge"], "--truth takes METRIC=COLUMN"),
        (["--truth", "judge=peple"], 'no column "peple"'),
        (["--truth", "jugde=people"], 'no metric "jugde"'),
        (["--truth", "judge=judge"], "cannot be a metric"),
        ([*TRUTH, "--metric", "people"], "cannot be a metric"),
        ([*TRUTH, "--wide"], "needs a long table"),
        (TRUTH, 'people is 4 for case "1" in the arm "a", but judge runs from 0 to 1'),
    ],
)
def test_a_wrong_truth_is_refused(cli, tmp_path, options, said):
    (tmp_path / "t.csv").write_text("case,arm,judge,people\n1,a,1,4\n2,a,0,\n")
    assert said in cli(
        "import", tmp_path / "t.csv", "--format", "table", "--run", tmp_path / "run", *options, exit=2
    )
    assert not (tmp_path / "run").exists()


def test_two_runs_are_corrected_only_if_both_have_labels(checked, cli):
    old, new = (rows.assign(arm="x") for _, rows in flattered(gain=-0.5).groupby("arm"))
    old, bare, new = checked(old, name="old"), checked(new.assign(people=None), name="bare"), checked(new)
    assert "Corrected with people's labels in both runs" in cli("compare", old.folder, new.folder, exit=1)
    assert "By an unchecked judge" in cli("compare", old.folder, bare.folder)
    assert bare.since(old).table["difference"].iloc[0] == pytest.approx(
        bare.scores["value"].mean() - old.scores["value"].mean()
    )


def test_real_ratings_are_covered_at_no_more_width(outside):
    found = real_ratings(pd.read_csv(outside / "outcomes/hanna-coherence.csv"), 20)
    assert found["covered"] >= 0.93 and max(found["ours"], found["student"]) <= 1.05


@pytest.mark.parametrize("kind", ["yes/no", "1 to 5"])
def test_a_good_judge_narrows_the_interval(kind):
    found = good_judge(kind, 30)
    assert found["covered"] >= 0.9 and max(found["ours"], found["student"]) <= 0.6


def test_identical_arms_seldom_ship_under_a_biased_judge():
    settings = [
        Setting("yes/no at 60%", "useless, favours b", "other cases", 200, 30),
        Setting("yes/no at 95%", "exact, favours b a little", "paired", 400, 15),
        Setting("ratings of 1 to 5", "good, favours b", "repeats", 150, 30),
        Setting("ratings of 1 to 5", "useless, favours b", "clusters", 200, 40),
    ]
    found = pd.DataFrame(simulate(each, 25) for each in settings).mean()
    # So few studies can only show a rate well above 5%. The benchmark runs thousands.
    assert 100 * found["ships"] <= binom.isf(0.01, 100, 0.05) and found["agree"] == 1
    assert min(found["mean covered"], found["gap covered"]) >= 0.9
    # The same judge alone is fooled, and a real gain is still found.
    raw = scores_of(draw(settings[2], 0, np.random.default_rng(0)).assign(people=np.nan))
    assert analysis.comparisons(raw, [METRICS[settings[2].score]])["real"].all()
    assert simulate(settings[2], 10, gain=1)["ships"] >= 0.8


def test_no_lead_is_real_over_an_arm_that_people_have_not_seen(checked):
    """The judge flatters only the labelled arm, so its lean there says nothing about the other."""
    table = flattered()
    run = checked(table.assign(people=table["people"].where(table["arm"] == "b")))
    assert not run.compare("a", "b").is_real and run.leaderboard()["tier"].tolist() == [1, 1]
    assert run.decide().decision == "blocked"
