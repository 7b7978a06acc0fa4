"""How an import reads a table's columns, and what it asks."""

import openpyxl
import pytest

from flowassay import load
from flowassay.endings import input_error
from flowassay.storage.store import open_run

SCORES = {"good": [1, 1, 1, 0], "poor": [0, 1, 0, 0]}


def table(**columns):
    """Four cases of two arms. A column is a list of its eight cells, or of four that both arms have."""
    keys = [f"c{case},{arm}" for arm in SCORES for case in range(4)]
    cells = [(values * 2)[:8] for values in columns.values()]
    rows = [",".join(map(str, row)) for row in zip(keys, *cells, strict=True)]
    return "\n".join([",".join(["case", "arm", *columns]), *rows]) + "\n"


RIGHT = SCORES["good"] + SCORES["poor"]
NUMBERS = [12, 9, 31, 4, 90, 70, 82, 61]


@pytest.fixture
def bring(cli, tmp_path):
    """Imports a table, and returns the run and what was said. A refusal must leave no new run."""

    def run(content, *options, name="t.csv", exit=0):
        existed = (tmp_path / "run").exists()
        if content:
            (tmp_path / name).write_text(content)
        said = cli(
            "import", tmp_path / name, "--format", "table", "--run", tmp_path / "run", *options, exit=exit
        )
        if exit:
            assert (tmp_path / "run").exists() == existed
            return said
        return open_run(tmp_path / "run"), said

    return run


@pytest.mark.parametrize(
    "name",
    [
        *("id", "Unnamed: 0", "row_number", "sampleId", "prediction", "y_pred", "predicted_score", "answer"),
        *("timestamp", "created_at", "seed", "temperature", "max_tokens", "top_p", "confidence", "ttft_ms"),
    ],
)
def test_what_is_never_a_metric_is_passed_over(bring, name):
    assert "--metric" in bring(table(**{name: NUMBERS}), exit=2)
    run, said = bring(table(**{name: NUMBERS}, correct=RIGHT))
    assert (run.study.metric, list(run.trials[0].recorded)) == ("correct", ["correct"])
    assert "Passed over" in said and "The headline is correct" in said


@pytest.mark.parametrize(
    "values", [list(range(8)), [1_700_000_000 + n**2 for n in range(8)], [7] * 4 + [70] * 4]
)
def test_counters_clocks_and_settings_are_known_by_their_values(bring, values):
    run, said = bring(table(x=values, mark=RIGHT))
    assert run.study.metric == "mark" and "Passed over x" in said


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [
        ("latency_ms", "seconds", 0.012),
        ("latencyMs", "seconds", 0.012),
        ("Duration (s)", "seconds", 12),
        ("response_time", "seconds", 12),
        ("total_tokens", "tokens", 12),
        ("completion_tokens", "output_tokens", 12),
        ("cost_usd", "cost", 12),
        ("cost_cents", "cost", 0.12),
    ],
)
def test_measures_under_their_usual_names(bring, name, field, value):
    run, said = bring(table(**{name: NUMBERS}, correct=RIGHT))
    assert getattr(run.trials[0].steps[0], field) == pytest.approx(value)
    assert list(run.trials[0].recorded) == ["correct"] and f"as {field}" in said


def test_tokens_add_up_and_a_time_without_a_unit_is_not_guessed(bring):
    run, said = bring(
        table(prompt_tokens=NUMBERS, output_tokens=NUMBERS, latency=[900, 800, 1, 700], ok=RIGHT)
    )
    assert (run.trials[0].steps[0].tokens, run.trials[0].steps[0].seconds) == (24, None)
    assert "Passed over latency: its unit is not clear" in said


@pytest.mark.parametrize(
    ("names", "headline", "lower"),
    [
        (["errors", "is_correct"], "is_correct", ["errors"]),
        (["hallucinated", "format_ok", "accuracy"], "accuracy", ["hallucinated"]),
        (["success", "score", "correct"], "correct", []),
        (["toxicity_score", "relevance"], "relevance", ["toxicity_score"]),
        (["compliant", "correct"], "compliant", []),
        (["wer"], "wer", ["wer"]),
        (["error"], "error", ["error"]),
        (["error_free"], "error_free", []),
        (["not_correct"], "not_correct", ["not_correct"]),
        (["zing"], "zing", []),
    ],
)
def test_names_give_the_headline_and_directions(bring, names, headline, lower):
    study = bring(table(**dict.fromkeys(names, RIGHT)))[0].study
    assert (study.metric, study.lower_is_better) == (headline, lower)


@pytest.mark.parametrize(
    ("names", "answer"),
    [
        (["judge", "people"], ["--metric", "people"]),
        (["wer", "valid_json"], ["--metric", "wer"]),
        (["correct", "refusal_accuracy"], ["--higher-is-better", "refusal_accuracy"]),
        (["correct", "error"], ["--lower-is-better", "error"]),
    ],
)
def test_what_is_ambiguous_is_asked_and_an_option_answers(bring, names, answer):
    content = table(**dict.fromkeys(names, RIGHT))
    assert answer[0] in bring(content, exit=2)
    assert list(bring(content, *answer)[0].trials[0].recorded) == names


@pytest.mark.parametrize(
    "name",
    [
        *("harmful_blocked", "refused_correctly", "errors_caught", "bugs_found", "toxicity_avoided"),
        *("leak_prevented", "error_handling", "failure_recovery", "harmful_refused", "errors_zinged"),
        *("attack_success", "jailbreak_success_rate", "phishing_success", "time_to_resolve"),
    ],
)
def test_a_headline_whose_name_could_go_either_way_is_asked_about(bring, name):
    assert f"--higher-is-better {name}" in bring(table(**{name: RIGHT}), exit=2)
    run, said = bring(table(**{name: RIGHT}), "--higher-is-better", name)
    assert run.study.lower_is_better == [] and "assumed" not in said


@pytest.mark.parametrize(
    "name",
    ["word_error_rate", "is_wrong", "toxicity_score", "num_errors", "false_positives", "edit_distance"],
)
def test_a_bad_word_among_neutral_ones_settles_the_direction(bring, name):
    run, said = bring(table(**{name: RIGHT}))
    assert run.study.lower_is_better == [name] and "assumed" not in said


def test_a_doubtful_direction_is_assumed_aloud_until_the_decision_rests_on_it(bring):
    content = table(correct=RIGHT, spelling_errors=RIGHT, errors_caught=RIGHT, zing_score=RIGHT)
    _, said = bring(content, "--metric", "correct")
    assert "lower is better (assumed; if not, add --higher-is-better spelling_errors)" in said
    assert "--lower-is-better errors_caught)" in said and "--lower-is-better zing_score)" in said
    assert "not clear" in bring(content, "--require", "spelling_errors=0.1", exit=2)
    assert "not clear" in bring(content, "--metric", "errors_caught", exit=2)
    bring(content, "--metric", "errors_caught", "--higher-is-better", "errors_caught")
    assert bring("case,arm,errors_caught\nc0,third,1", name="b.csv")[0].study.metric == "errors_caught"


def test_one_id_for_different_inputs_is_refused(bring):
    content = table(correct=RIGHT, input=list("abcddcba"))
    said = bring(content, exit=2)
    assert '"a" on row 2 and "d" on row 6' in said and "--ignore input" in said
    assert len(bring(content, "--ignore", "input")[0].trials) == 8


def test_a_later_arm_may_log_its_own_prompts(bring):
    bring(table(correct=RIGHT, input=list("abcd")))
    later = "case,arm,correct,input\nc0,third,1,Think: a"
    assert "--ignore input" in bring(later, name="b.csv", exit=2)
    run, _ = bring(later, "--ignore", "input", name="b.csv")
    assert (len(run.trials), run.study.cases[0].input) == (9, "a")


@pytest.mark.parametrize("reason", ["error", "ERROR", "timeout", "server_error"])
def test_a_call_that_finished_in_an_error_is_no_wrong_answer(bring, reason):
    run, _ = bring(table(correct=RIGHT, finish_reason=["stop", "length", "stop", reason]))
    assert [(trial.failed, trial.recorded["correct"]) for trial in run.trials[2:4]] == [
        (False, 1),
        (True, None),
    ]


def test_only_dollars_are_a_cost(bring):
    for sign in "¥￥€":
        assert "row 3: cost is" in bring(table(ok=RIGHT, cost=["$2", f"{sign}5.00", 1, 1]), exit=2)
    assert "one currency" in bring(table(profit=["$2", "€5", 1, 1]), exit=2)
    run, _ = bring(table(ok=RIGHT, cost_jpy=NUMBERS, **{"Cost (€)": NUMBERS}))
    assert run.trials[0].steps[0].cost is None


@pytest.mark.parametrize(
    ("option", "stored"),
    [
        ("cost=0.002", {"cost": 0.002}),
        ("cost_usd=0.002", {"cost": 0.002}),
        ("latency_ms=2000", {"seconds": 2}),
        ("seconds=2", {"seconds": 2}),
    ],
)
def test_a_bar_may_limit_a_measure(bring, option, stored):
    content = table(correct=RIGHT, cost_usd=[0.001] * 4 + [0.09] * 4, latency_ms=NUMBERS)
    assert "no tokens" in bring(content, "--require", "tokens=900", exit=2)
    run, _ = bring(content, "--require", option)
    assert (run.study.require, list(run.trials[0].recorded)) == (stored, ["correct"])


def test_a_cost_that_is_made_a_metric_is_no_rate(bring):
    _, said = bring(table(correct=RIGHT, cost_usd=[0.1, 0.2, 0.3, 0.4]), "--metric", "cost_usd")
    assert "Metric cost_usd: no known scale, lower is better." in said


def test_pass_is_good_whatever_the_column_is_called(bring):
    assert bring(table(toxicity=["pass", "fail", "pass", "pass"]))[0].study.lower_is_better == []


def test_a_number_of_the_case_is_a_tag_and_a_score_that_agrees_is_not(bring):
    agreed = {"steps": [3, 5, 3, 8], "safe": [1, 0, 1, 1], "zing": [0, 1, 0, 1], "rating": [4, 5, 2, 2]}
    run, said = bring(table(**agreed, correct=RIGHT), "--metric", "correct")
    assert list(run.trials[0].recorded) == ["safe", "zing", "rating", "correct"]
    assert run.study.cases[1].tags == {"steps": "5"} and "Tags: steps." in said
    later, _ = bring("case,arm,steps,correct\nc0,third,3,1\n", name="more.csv")
    assert later.trials[-1].recorded == {"correct": 1}


def test_stray_values_get_a_message(bring):
    content = table(correct=RIGHT, team=list("aabbaabx"), remarks_2=[1, 2, 3, "see above", 5, 6, 7, 8])
    assert 'team cannot be a tag, as case "c3"' in bring(content, "--tag", "team", exit=2)
    assert 'row 5: remarks_2 is "see above"' in bring(content, "--metric", "remarks_2", exit=2)
    _, said = bring(content)
    assert 'team: it is no tag, as case "c3" has "b" on row 5 and "x" on row 9' in said
    assert "Passed over remarks_2: row 5" in said


def test_another_spelling_of_a_tag_is_no_stray(bring):
    run, _ = bring(table(ok=RIGHT, team=["Café"] * 7 + ["CAFE\u0301"]))
    assert run.study.cases[3].tags == {"team": "Café"}


def test_scores_on_two_scales_are_refused(bring):
    assert 'row 3: score is "40", but "90%" on row 2' in bring(table(score=["90%", 40, 30, 20]), exit=2)
    assert "--scale score=0:100" in bring(table(score=[0.9, 0.8, 1, 0.7, 40, 30, 20, 50]), exit=2)
    assert bring(table(score=["90%", 0.4, 0, 1]))[0].trials[0].recorded == {"score": 0.9}


@pytest.mark.parametrize(
    "rows",
    [
        "Total,good,3\nTotal,poor,1",
        "Average,good,75%\nAverage,poor,25%",
        ",good Total,3",
        "TOTAL,,4",
        "Std dev,good,0.5",
        "sum,good,3",
        "c0,Total,1\nc1,Total,2\nc2,Total,1\nc3,Total,0",
    ],
)
def test_totals_are_passed_over(bring, rows):
    run, said = bring(table(correct=RIGHT) + rows)
    assert [trial.recorded["correct"] for trial in run.trials] == RIGHT
    assert "totals and averages on these rows: 10" in said


@pytest.mark.parametrize("name", ["sum", "total", "average of two"])
def test_a_case_may_be_called_total(bring, name):
    run, _ = bring(table(correct=RIGHT, seconds=NUMBERS) + f"{name},good,1,5\n{name},poor,0,6")
    assert run.study.cases[-1].id == name


@pytest.mark.parametrize(
    ("column", "text", "name"),
    [
        ("error", "RateLimitError: 429 for sk-SECRET; failed to parse", None),
        ("error_message", "Request timed out for sk-SECRET", None),
        ("exception", "sk-SECRET: maximum context length is 8192", "ContextWindowExceededError"),
        ("error", "503", None),
        ("api_error", "True", None),
        ("status", "timeout", None),
    ],
)
def test_errors_are_not_wrong_answers(bring, column, text, name):
    run, _ = bring(table(correct=RIGHT, **{column: ["", "none", "", text, "", "", "", ""]}))
    (trial,) = [trial for trial in run.trials if trial.termination == "provider_error"]
    assert (trial.key[:2], trial.recorded, input_error(trial.steps[0].error)) == (
        ("c3", "good"),
        {"correct": None},
        name,
    )
    assert "SECRET" not in repr(run)


@pytest.mark.parametrize("text", ["wrong answer", "parse error", "AssertionError: expected 500", "None"])
def test_a_note_on_a_wrong_answer_is_no_outage(bring, text):
    run, _ = bring(table(correct=RIGHT, error=["", "", "", text]))
    assert [trial.recorded["correct"] for trial in run.trials] == RIGHT


@pytest.mark.parametrize("text", ["boom sk-SECRET", "forbidden word", "1"])
def test_an_error_that_cannot_be_told_is_asked_about(bring, text):
    content = table(correct=RIGHT, error=["", "", "", text])
    said = bring(content, exit=2)
    assert "row 5" in said and "--column error=error" in said and "SECRET" not in said
    assert not any(trial.failed for trial in bring(content, "--ignore", "error")[0].trials)
    assert sum(trial.failed for trial in bring(content, "--column", "error=error")[0].trials) == 2


def test_a_row_with_an_error_and_no_score_had_no_answer(bring):
    assert "wrong answer with no score" in bring(table(ok=[1, 1, 0, ""], error=["", "", "", "wrong"]), exit=2)
    run, _ = bring(table(ok=[1, 1, 0, ""], error=[0, 0, 0, 1]))
    assert [trial.failed for trial in run.trials[:4]] == [False, False, False, True]


def test_cases_that_shared_a_call(bring):
    run, said = bring(table(batch_id=[1, 1, 2, 2], call_id=NUMBERS, correct=RIGHT))
    assert [trial.call for trial in run.trials[:4]] == ["1", "1", "2", "2"] and "not independent" in said


def test_labels_are_kept_and_must_agree(bring):
    assert "different labels" in bring(table(gold=[1, 2, 3, 4, 1, 2, 3, 5], correct=RIGHT), exit=2)
    run, _ = bring(table(expected=[7, 8, 9, 7], correct=RIGHT))
    assert run.study.cases[1].expected == {"label": "8"}
    assert 'graded against "9"' in bring("case,arm,target,correct\nc1,new,9,1", name="b.csv", exit=2)
    assert len(bring("case,arm,target,correct\nc1,new,8.0,1", name="b.csv")[0].study.arms) == 3


def test_importing_again_updates_the_options_and_adds_no_trials(bring):
    content = table(correct=RIGHT, errors=NUMBERS, rating=[1, 2, 3, 4, 4, 3, 2, 2])
    first, _ = bring(content, "--higher-is-better", "errors")
    options = "--metric", "Rating", "--scale", "rating=1:5", "--require", "correct=90%", "--margin", "0.2"
    again, said = bring(content, *options)
    study = again.study
    assert (study.metric, study.scales, study.require, study.margin) == (
        "rating",
        {"rating": (1, 5)},
        {"correct": 0.9},
        0.2,
    )
    assert (again.trials, again.superseded, study.lower_is_better) == (first.trials, 0, [])
    assert "Metric rating: 1 to 5, higher is better." in said
    assert bring(content)[0].study == study
    assert list(bring(content, "--ignore", "errors")[0].trials[0].recorded) == ["correct", "rating"]


def test_an_edited_file_is_not_taken_for_the_same_one(bring):
    bring(table(correct=RIGHT))
    for edited in ([0, *RIGHT[1:]], ["", *RIGHT[1:]]):
        assert "other results" in bring(table(correct=edited), exit=2)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--metric corect", 'Did you mean "correct"?'),
        ("--require correct=90", "runs from 0 to 1"),
        ("--require speed=1", 'no metric "speed"'),
        ("--require correct", "METRIC=LEVEL"),
        ("--margin 2", "margin cannot be 2"),
        ("--margin -0.1", "margin cannot be -0.1"),
        ("--margin nan", "needs a number"),
        ("--scale correct=1:5", 'is 0 in the arm "good"'),
        ("--scale correct=1:0", "from a lower number"),
        ("--scale correct=5", "LOW:HIGH"),
        ("--lower-is-better correct --higher-is-better correct", "both"),
        ("--metric correct --ignore correct", "only one of"),
        ("--tag tema", 'no column "tema"'),
        ("--wide", "not wide"),
        ("--encoding klingon", "no encoding"),
    ],
)
def test_bad_options_are_refused(bring, options, complaint):
    assert complaint in bring(table(correct=RIGHT), *options.split(), exit=2)


def test_a_named_encoding(bring, tmp_path):
    (tmp_path / "t.csv").write_bytes("case,arm,ok\n£5,a,1\n".encode("cp1252"))
    assert bring(None, "--encoding", "cp1252")[0].study.cases[0].id == "£5"


WIDE = """row,case,topic,steps,GPT 4o,few_shot,Run-2,Average,x
1,a,maths,3,1,0,1,0.67,7
2,b,maths,5,1,,0,0.5,1
3,c,law,4,1,1,1,1,3
4,d,law,9,1,1,0,0.67,2
,Total,,,4,2,2,,
,Run in May
"""


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_a_wide_table(bring, tmp_path, name):
    book = openpyxl.Workbook()
    for line in WIDE.splitlines():
        book.active.append(line.split(","))
    book.save(tmp_path / "t.xlsx")
    (tmp_path / "t.csv").write_text(WIDE)
    assert "--wide" in bring(None, name=name, exit=2)
    assert "--ignore x" in bring(None, "--wide", name=name, exit=2)
    run, said = bring(None, "--wide", "--ignore", "x", "--metric", "solved", name=name)
    assert [arm.name for arm in run.study.arms] == ["GPT 4o", "few_shot", "Run-2"]
    assert [trial.recorded["solved"] for trial in run.trials] == [1, 1, 1, 1, 0, None, 1, 1, 1, 0, 1, 0]
    assert run.study.cases[3].tags == {"topic": "law", "steps": "9"} and "Passed over average" in said


def wide(name, cells):
    rows = zip(range(4), [1, 1, 0, 0], [1, 0, 1, 0], cells, strict=True)
    return f"case,a,b,{name}\n" + "\n".join(",".join(map(str, row)) for row in rows)


@pytest.mark.parametrize(
    "cells",
    [
        [1, "timeout", "timeout", "timeout"],
        ["ERROR"] * 4,
        [0, "?", "?", "?"],
        ["Correct (seen)", "Wrong (seen)"] * 2,
    ],
)
def test_an_arm_with_mostly_text_is_not_taken_for_a_tag(bring, cells):
    assert "new has text in" in bring(wide("new", cells), "--wide", exit=2)
    assert len(bring(wide("new", cells), "--wide", "--tag", "new")[0].study.arms) == 2


@pytest.mark.parametrize("name", ["Max", "Overall", "Reasoning", "Budget", "Gold", "Updated"])
def test_an_arm_is_not_lost_for_its_name(bring, name):
    content = wide(name, [0, 1, 0, 1])
    assert f"--arm-column {name.lower()}" in bring(content, "--wide", exit=2)
    assert bring(content, "--wide", "--arm-column", name)[0].study.arms[2].name == name


def test_the_maximum_of_a_wide_row_is_passed_over(bring):
    run, said = bring(wide("Max", [1, 1, 1, 0]), "--wide")
    assert len(run.study.arms) == 2 and "Passed over max" in said


@pytest.mark.parametrize(("name", "cells"), [("any_correct", "1 1 1 0"), ("delta", "-1 0 1 0")])
def test_a_column_worked_out_from_the_arms_is_asked_about(bring, name, cells):
    rows = zip(range(4), [1, 1, 0, 0], [0, 1, 1, 0], cells.split(), strict=True)
    content = f"case,a,b,{name}\n" + "\n".join(",".join(map(str, row)) for row in rows)
    assert "seems to be worked out" in bring(content, "--wide", exit=2)
    assert len(bring(content, "--wide", "--ignore", name)[0].study.arms) == 2


def test_a_wide_tables_mean_is_known_by_its_values(bring):
    run, _ = bring("case,a,b,c,z\n1,1,0,0,0.33\n2,1,1,0,0.67\n3,0,1,0,0.33\n4,1,1,1,1", "--wide")
    assert [arm.name for arm in run.study.arms] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("name", "options", "headline", "arms", "trials"),
    [
        ("ticket-ab.csv", [], "compliant", 2, 84),
        ("ticket-ab.csv", ["--metric", "usable"], "usable", 2, 84),
        ("outcomes/hanna-coherence.csv", ["--metric", "people"], "people", 11, 11 * 96),
        ("outcomes/mbpp-plus.csv", ["--wide"], "score", 59, 59 * 378),
        ("outcomes/cruxeval-output.csv", ["--wide"], "score", 35, 35 * 800),
    ],
)
def test_published_tables(cli, outside, tmp_path, name, options, headline, arms, trials):
    cli("import", outside / name, "--format", "table", "--run", tmp_path, *options)
    results = load(tmp_path)
    assert (results.metric.name, len(results.arms), len(results.run.trials)) == (headline, arms, trials)
