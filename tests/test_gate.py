"""`flowassay compare`: it grades both runs alike, and refuses what it cannot compare."""

import json

import pytest


def passing(cases=100, **arms):
    return [
        {"case": f"c{case}", "arm": arm, "input": f"ask {case}", "ok": int(case < passes)}
        for arm, passes in arms.items()
        for case in range(cases)
    ]


def changed(rows, cases, **cells):
    return [row | cells if int(row["case"][1:]) in cases else row for row in rows]


@pytest.fixture
def compare(imported, cli):
    def run(old, new, *options, exit):
        folders = [imported(name, rows).run.folder for name, rows in (("old", old), ("new", new))]
        return cli("compare", *folders, *options, exit=exit)

    return run


@pytest.mark.parametrize(
    ("new", "exit", "said"),
    [
        (passing(a=70, b=80), 1, "Regression: a is 10.0 points worse on “ok”."),
        (passing(a=77, b=80), 0, "Worse, but on too few cases for any test to tell: a on “ok”"),
        (passing(a=95, b=80), 0, "better"),
        (passing(a=80), 2, 'lacks the arm "b"'),
        (passing(5, a=5, b=5), 2, "95 are not in"),
        (changed(passing(a=80, b=80), range(5, 100), ok=None), 2, "95 have no score in"),
        (changed(passing(a=80, b=80), range(5, 100), input="new"), 2, "95 have another input"),
        (changed(passing(a=80, b=80), range(3), ok=None), 0, "No real regression"),
        (changed(passing(a=80, b=80), range(9), ok=None), 2, "could hide a regression"),
        (changed(passing(a=80, b=80), range(9), input="new"), 0, "Left out: 9 cases"),
    ],
)
def test_what_the_new_run_holds(compare, new, exit, said):
    assert said in compare(passing(a=80, b=80), new, exit=exit)


def test_an_outage_in_the_baseline_neither_shrinks_the_check_nor_hides_a_fall(compare):
    assert "have no score in" in compare(changed(passing(a=80), range(5, 100), ok=None), passing(a=9), exit=2)


def test_a_few_gaps_in_the_baseline_do_not_hide_a_fall(compare):
    assert "Regression" in compare(changed(passing(a=80), range(9), ok=None), passing(a=72), exit=1)


def test_a_metric_of_the_baseline_must_be_there(compare, cli, tmp_path):
    old = [row | {"polite": int(row["case"] != "c1")} for row in passing(a=80)]
    assert 'no scores for "polite"' in compare(old, passing(a=80), exit=2)
    cli("compare", tmp_path / "old", tmp_path / "new", "--metric", "ok")


def test_both_runs_must_agree_which_way_is_better(imported, cli):
    def rows(arm, extra):
        return [{"case": case, "arm": arm, "slips": case % 4 + extra} for case in range(9)]

    old = imported("old", rows("old", 0), "--lower-is-better", "slips").run.folder
    unsaid = imported("unsaid", rows("new", 4)).run.folder
    said = imported("said", rows("new", 4), "--lower-is-better", "slips").run.folder
    assert "same direction" in cli("compare", old, unsaid, exit=2)
    assert "old → new is 4 worse" in cli("compare", old, said, exit=1)
    assert "No real regression" in cli("compare", said, old)


def test_imported_scores_that_rest_on_other_labels_are_left_out(compare):
    old = [row | {"expected": "x"} for row in changed(passing(200, a=200), range(20), ok=0)]
    new = changed(changed(old, range(20), expected="y", ok=1), range(20, 40), ok=0)
    assert "Left out: 20 cases" in compare(old, new, exit=1)


@pytest.fixture
def sample(server, label_study, cli, tmp_path):
    def run(name, labels, answers, schema=None):
        field = next(iter(schema["properties"])) if schema else "label"
        server.reply = lambda request: json.dumps({field: answers[int(request["messages"][-1]["content"])]})
        cli("run", label_study(labels, schema, arms={"a": server.arm()}), "--run", tmp_path / name)
        return tmp_path / name

    return run


def test_both_runs_are_graded_by_the_corrected_labels(sample, cli):
    right, mislabelled = ["x"] * 80, ["y"] * 8 + ["x"] * 72
    old = sample("old", mislabelled, right)
    worse = sample("worse", right, ["x"] * 72 + ["z"] * 8)
    said = cli("compare", old, worse, exit=1)
    assert "a is 10.0 points worse on “usable”" in said and "expected values of 8 cases changed" in said
    same = sample("same", right, right)
    for pair in ((old, same), (same, old)):
        assert cli("compare", *pair).count("no real change") == 4


def test_answers_to_another_schema_are_not_graded_by_the_new_one(sample, cli):
    renamed = {"type": "object", "properties": {"kind": {"type": "string"}}, "required": ["kind"]}
    old, new = sample("old", ["x"] * 9, ["x"] * 9), sample("new", ["x"] * 9, ["z"] * 9, renamed)
    assert "another schema" in cli("compare", old, new, exit=2)


def test_rows_that_a_table_lacks_are_missing_answers(compare):
    assert "could hide a regression" in compare(passing(a=100), passing(91, a=91), exit=2)


@pytest.mark.parametrize(("old", "new"), [((4, 5), (20, 100)), ((0.9, 1), (40, 45))])
def test_scores_on_other_scales_are_refused(compare, old, new):
    tables = ([{"case": n, "arm": "a", "score": each[n % 2]} for n in range(20)] for each in (old, new))
    assert "on one scale" in compare(*tables, exit=2)


def test_a_scorer_of_ones_own_does_not_stop_labels_being_corrected(server, label_study, cli, tmp_path):
    (tmp_path / "mine.py").write_text("def short(case, trial):\n    return len(trial.output) < 99")
    server.reply = lambda request: json.dumps({"label": "x"})
    for name, labels in (("old", ["y"] * 5 + ["x"] * 15), ("new", ["x"] * 20)):
        study = label_study(labels, arms={"a": server.arm()}, scorers=["mine.py:short"])
        cli("run", study, "--run", tmp_path / name)
    assert "No real regression" in cli("compare", tmp_path / "old", tmp_path / "new")
