"""Spreadsheets as people keep them: their cases, questions, blanks, dates and tabs."""

from datetime import date

import openpyxl
import pytest

import flowassay
from flowassay.inputs import dates


@pytest.fixture
def bring(tmp_path, cli):
    """Imports a text as a CSV file, or else the workbook. Gives what was printed."""

    def run(text, *options, to="run", exit=0):
        path = tmp_path / ("results.csv" if text else "book.xlsx")
        if text:
            path.write_text(text)
        return cli("import", path, "--format", "table", "--run", tmp_path / to, *options, exit=exit)

    return run


@pytest.fixture
def opened(tmp_path):
    return lambda name="run": flowassay.load(tmp_path / name)


def means(run):
    return run.scores.groupby("arm")["value"].mean().to_dict()


@pytest.mark.parametrize(
    "text",
    [
        "Ticket,a,b\nT-1,1,0\nT-2,0,1\n",
        "Bot eval\nOwner:;Priya\n\nTicket;a;b\nT-1;0,5;0,25\nT-2;1;0\n",
        "Ticket,Repeat,a,b\nT-1,1,1,0\nT-1,2,1,1\nT-2,1,0,1\n",
    ],
)
def test_a_wide_tables_first_column_of_distinct_texts_is_the_case(bring, opened, text):
    assert "The cases are in Ticket" in bring(text, "--wide")
    assert (list(opened().cases), opened().arms) == (["T-1", "T-2"], ["a", "b"])


@pytest.mark.parametrize(
    "text", ["Topic,a,b\nlaw,1,0\nlaw,0,1\n", "a,b\n0.5,0.1\n0.7,0.2\n", "#,Ticket,a\n1,T-9,1\n2,T-4,0\n"]
)
def test_a_first_column_that_may_be_something_else_is_asked_about(bring, text):
    assert "--column case=NAME" in bring(text, "--wide", exit=2)


def test_a_wide_table_without_the_option_is_pointed_to_it(bring):
    said = bring(text := "id,claude,gpt\n1,1,0\n2,0,1\n", exit=2)
    assert "add --wide" in said and "Did you mean" not in said
    assert "The cases are in id" in bring(text, "--wide")


@pytest.mark.parametrize("heading", ["Question", "What they wrote"])
def test_other_questions_under_the_same_ids_are_not_compared(bring, cli, tmp_path, heading):
    for name, score in (("old", 1), ("new", 0)):
        rows = "".join(f"T-{n},law,What is {name} rule {n}?,{score},{n % 2}\n" for n in range(20))
        assert "Tags: topic." in bring(f"Ticket,Topic,{heading},a,b\n{rows}", "--wide", to=name)
    assert "20 have another input" in cli("compare", tmp_path / "old", tmp_path / "new", exit=2)


def test_an_arms_own_text_is_not_the_input(bring, opened):
    for arm in "ab":
        rows = "".join(f"{n},{arm},Answer as {arm} would: {n},{n % 2}\n" for n in range(4))
        bring(f"case,arm,prompt,correct\n{rows}")
    assert not any(case.input for case in opened().study.cases)


def test_ticks_and_blanks_are_asked_about(bring, opened):
    text = "Ticket,a,b\nT-1,✓,\nT-2,,\nT-3,✓,✓\nT-4,✓,\nT-5,,\n\nTicked by Sam\n"
    assert "add --blank fail" in bring(text, "--wide", exit=2)
    assert "read as missing: 2 in b" in bring(text, "--wide", "--blank", "missing")
    assert means(opened()) == {"a": 1, "b": 1}
    assert "read as fail: 2 in a, 4 in b" in bring(text, "--wide", "--blank", "fail")
    assert means(opened()) == {"a": 0.6, "b": 0.2} and "read as “fail”" in opened().study.sources[0].credit


def test_a_blank_is_no_fail_where_a_mark_is_the_fault(bring, opened):
    text = "case,arm,hallucinated\n1,a,yes\n2,a,\n3,a,\n4,a,\n"
    assert "add --blank no" in bring(text, exit=2)
    assert "not clear" in bring(text, "--blank", "fail", exit=2)
    bring(text, "--blank", "no")
    assert means(opened()) == {"a": 0.25}


def test_each_tab_is_a_run_with_its_own_date(bring, opened, tmp_path):
    book = openpyxl.Workbook()
    for month, name in ((10, "Oct"), (11, "Nov")):
        tab = book.create_sheet(name)
        for row in (["Owner:", "Priya", "Date:", date(2026, month, 28)], ["Ticket", "a"], ["x", month % 2]):
            tab.append(row)
    book.save(tmp_path / "book.xlsx")
    assert "Oct, Nov all hold such a table. Name one with --sheet" in bring("", "--wide", exit=2)
    assert 'no sheet "Dec"' in bring("", "--wide", "--sheet", "Dec", exit=2)
    bring("", "--wide", "--sheet", "nov")
    assert (means(opened()), opened().study.sources[0].date) == ({"a": 1}, "2026-11-28")
    assert "To replace them" in bring("", "--wide", "--sheet", "Oct", exit=2)


def test_a_given_date_comes_before_the_datas_and_stays(bring, opened):
    text = "case,arm,order_date,run_date,correct\n1,a,2020-01-01,13/10/2026,1\n2,a,2020-01-02,02/11/2026,0\n"
    assert "dated 2026-11-02, by the column run_date" in bring(text)
    bring(text, "--date", "Oct 2026"), bring(text)
    assert opened().study.sources[0].date == "2026-10"
    for wrong in ("3/4/2026", "October", "2026-02-30", "2026-10 or so"):
        assert "--date takes a day or a month" in bring(text, "--date", wrong, exit=2)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Bot eval Oct 2026.xlsx", ["2026-10"]),
        ("results_2026-10-28T09", ["2026-10-28"]),
        ("October 3rd, 2026", ["2026-10-03"]),
        ("v2 Oct 2026", ["2026-10"]),
        ("2026年3月", ["2026-03"]),
        ("oct2", ["--10"]),
        ("decoder marketing 03-04-2026", []),
    ],
)
def test_dates_in_names(text, found):
    assert dates.dates_in(text) == found
