"""The notebook API, users' own scorers, planning, and the regression guard."""

import numpy as np
import pytest

import flowassay
from flowassay.stats.paired import sign_flip_p
from flowassay.stats.power import Pilot, clusters_for, truth_with

HOSTILE = "<img src=x onerror=alert(1)>"


def passing(cases=40, **arms):
    return [
        {"case": f"c{case}", "arm": arm, "ok": int(case < passes), "output": f"{arm} says {case}"}
        for arm, passes in arms.items()
        for case in range(cases)
    ]


def test_a_comparison_gives_figures_sentences_and_cases(imported):
    run = imported("run", passing(a=20, **{HOSTILE: 27}))
    comparison = run.compare("a", HOSTILE)
    assert (comparison.difference, comparison.p, comparison.is_real) == (
        pytest.approx(7 / 40),
        2 / 2**7,
        True,
    )
    assert set(comparison.cases.query("difference > 0")["case"]) == {f"c{case}" for case in range(20, 27)}
    assert "17.5 points above a" in repr(comparison)
    for shown in (run, comparison, run.trial("c1", HOSTILE)):
        assert "&lt;img src=x" in shown._repr_html_()
        assert "<img" not in shown._repr_html_()
    assert run.table.query("case == 'c21'")[["ok", "output"]].to_numpy().tolist() == [
        [0, "a says 21"],
        [1, f"{HOSTILE} says 21"],
    ]
    with pytest.raises(flowassay.InputError, match=r'no arm "A"\. Did you mean "a"'):
        run.compare("A", HOSTILE)


def test_a_function_is_a_scorer(imported):
    def ends_in_seven(case, trial):
        return trial.output.endswith("7") and trial.arm == "b"

    def size(case, trial):
        return {"length": len(trial.output), "unknown": None}

    size.lower_is_better = True
    run = imported("run", passing(a=20, b=20)).add_scorer(ends_in_seven).add_scorer(size)
    again = flowassay.load(run.run.folder)
    assert again.compare("a", "b", "ends_in_seven").difference == pytest.approx(0.1)
    assert {name: metric.higher_is_better for name, metric in again.metrics.items()} == {
        "ok": True,
        "ends_in_seven": True,
        "length": False,
    }


@pytest.mark.parametrize(
    ("body", "message", "exit"),
    [
        ("1 / 0", 'case "c0", repeat 1, raised ZeroDivisionError', 1),
        ("'good'", 'returned "good"', 1),
        ("{'ok': 1}", 'already has a metric "ok"', 2),
    ],
)
def test_a_faulty_scorer_is_named_and_changes_nothing(imported, cli, tmp_path, body, message, exit):
    folder = imported("run", passing(a=1)).run.folder
    (tmp_path / "mine.py").write_text(f"def judge(case, trial):\n    return {body}")
    assert message in cli("score", folder, f"{tmp_path}/mine.py:judge", exit=exit)
    assert list(flowassay.load(folder).metrics) == ["ok"]


def test_a_studys_scorers_follow_its_trials(server, write_study, cli, tmp_path):
    (tmp_path / "mine.py").write_text("def words(case, trial):\n    return len(trial.output.split())")
    for prompt, reply in (("one", "a b"), ("two", "a b c")):
        server.reply = lambda _, reply=reply: reply
        (tmp_path / "prompt.md").write_text(prompt)
        study = write_study(
            arms={"a": server.arm()}, prompt="prompt.md", scorers=["mine.py:words"], metric="words"
        )
        cli("run", study, "--run", tmp_path / "run")
        cli("pack", tmp_path / "run", "--out", tmp_path / prompt)
        assert flowassay.load(tmp_path / prompt).leaderboard()["mean"].tolist() == [len(reply.split())]
    cli("score", tmp_path / "run", "words", "--remove")
    assert "words" not in flowassay.load(tmp_path / "run").metrics


def true_rates(random, cases, gain):
    """Cases differ in difficulty, and the arms differ on each a little more than by the gain."""
    shared = random.uniform(0.25, 0.65, cases)
    quirk = random.choice([-0.2, 0.2], cases)
    return shared - quirk, shared + quirk + gain


@pytest.mark.parametrize("repeats", [1, 5])
def test_a_planned_study_has_the_promised_power(repeats):
    random = np.random.default_rng(0)
    first, second = (random.binomial(3, rates) / 3 for rates in true_rates(random, 2000, 0))
    truth = truth_with(Pilot(range(2000), first, second, np.zeros(2000), 3, True), 0.12)
    cases, _ = clusters_for(truth, repeats, 0.8)
    found = [
        sign_flip_p(random.binomial(repeats, b) - random.binomial(repeats, a)) < 0.05
        for a, b in (true_rates(random, cases, 0.12) for _ in range(400))
    ]
    assert 0.72 < np.mean(found) < 0.88


def test_planning_a_score_agrees_with_the_textbook_and_gives_the_cost(imported, cli):
    random = np.random.default_rng(0)
    rows = [
        {"case": case, "arm": arm, "repeat": repeat, "quality": case + random.normal(0, 10), "cost": cost}
        for case in range(400)
        for arm, cost in (("a", 0.01), ("b", 0.03))
        for repeat in (1, 2)
    ]
    run = imported("pilot", rows)
    single = run.plan(gain=4).table.iloc[0]
    assert single["cases"] == pytest.approx(2 * (2.8 * 10 / 4) ** 2, rel=0.15)
    assert single["cost"] == pytest.approx(0.04 * single["cases"])
    assert "above 0" in cli("plan", run.run.folder, "--gain", "-1", exit=2)
