import pandas as pd
import pytest

import flowassay
from example_runs import experiments
from flowassay import analysis, load
from flowassay.present import sentences


@pytest.fixture
def results_of(tmp_path):
    def make(rows):
        pd.DataFrame(rows).to_csv(tmp_path / "t.csv", index=False)
        return flowassay.import_results(tmp_path / "t.csv", tmp_path / "run")

    return make


def test_tiers_and_the_cost_of_a_success(results_of, stages):
    arms = {"weak": (5, 0.1), "best": (36, 9), "close": (34, 2)}
    results = results_of(
        {"case": case, "arm": arm, "ok": int(case < passes), "cost": cost}
        for arm, (passes, cost) in arms.items()
        for case in range(40)
    )
    assert results.leaderboard()[["arm", "tier"]].to_numpy().tolist() == [
        ["best", 1],
        ["close", 1],
        ["weak", 2],
    ]
    assert "The lead over weak is real. The data cannot separate best from close." in sentences.standing(
        results.leaderboard(), results.metric
    )
    assert stages(results)["spending"]["cost_per_success"].tolist() == pytest.approx([0.8, 10, 80 / 34])


def test_a_cluster_counts_once(results_of):
    results = results_of(
        {"case": n, "cluster": n // 10, "arm": arm, "ok": ok}
        for arm, ok in (("a", 0), ("b", 1))
        for n in range(30)
    )
    [row] = analysis.comparisons(results.scores, [results.metric]).to_dict("records")
    assert (row["difference"], row["p"], row["clusters"]) == (1, 0.25, 3)


def test_arms_are_compared_on_shared_cases(results_of):
    rows = [{"case": n, "arm": "a", "ok": int(n < 4)} for n in range(10)] + [
        {"case": n, "arm": "b", "ok": 1} for n in range(4)
    ]
    results = results_of(rows)
    [row] = analysis.comparisons(results.scores, [results.metric]).to_dict("records")
    assert (row["difference"], row["cases"], row["dropped"]) == (0, 4, 6)
    assert "leaves out 6 cases" in repr(results.compare("a", "b"))


def test_lower_can_be_better(results_of):
    rows = [
        {"case": n, "arm": arm, "errors": n + extra}
        for arm, extra in (("slow", 5), ("quick", 0))
        for n in range(9)
    ]
    results = results_of(rows)
    assert "quick leads" in sentences.standing(results.leaderboard(), results.metric)
    assert "The difference is real" in sentences.standing(results.leaderboard(), results.metric)


def test_stability_tables(results_of, stages):
    passes = {"always": [1, 1, 1], "flips": [1, 1, 0], "never": [0, 0, 0]}
    results = results_of(
        {"case": case, "arm": "a", "repeat": repeat, "ok": ok, "seconds": 1 + repeat}
        for case, oks in passes.items()
        for repeat, ok in enumerate(oks)
    )
    row = stages(results, "03_stability")["stability"].iloc[0]
    assert row[["always_pass", "mixed", "always_fail", "sc"]].tolist() == pytest.approx([1, 1, 1, 5 / 18])
    chances = stages["pass_k"]
    assert chances["pass_all"].tolist() == pytest.approx([5 / 9, 4 / 9, 1 / 3])
    assert chances["pass_any"].tolist() == pytest.approx([5 / 9, 2 / 3, 2 / 3])


def test_experiments_find_planted_effects(tmp_path, stages):
    results = load(experiments(tmp_path))
    stages(results, "05_error_taxonomy", "06_few_shot_ablation", "10_defences", "11_prompts_and_review")
    [bloat] = stages["few_shot_interaction"].query("metric == 'surplus_nodes'").to_dict("records")
    assert [bloat[key] for key in ("arm_a", "arm_b", "on_easy", "on_others")] == ["base", "complex", 3, 0]
    assert "really differ" in stages.html
    assert stages["few_shot"].query("metric == 'economy'")["difference"].tolist() == [-60, 0]
    effects = stages["prompt_effects"].query("metric == 'executable'")
    assert dict(zip(effects["change"], effects["difference"], strict=True)) == {
        "no api part": -1,
        "examples: complex": 0,
    }
    assert stages["layers"].set_index("arm").loc["no-api"].tolist() == [16, 0, 0, 0]
    assert stages["recovered"].set_index("arm").loc["no-api"].tolist() == [16, 0, 16, 0]
    gain = stages["review"].iloc[0]
    assert gain[["arm", "draft", "reviewed", "tokens_multiple"]].tolist() == ["reviewed", 0, 1, 2]
