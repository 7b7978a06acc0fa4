"""An expected date is the date that was meant, or the study is refused."""

import json
from datetime import datetime

import openpyxl
import pytest

import flowassay
from flowassay.errors import InputError

DATE = {"type": "string", "format": "date"}
MOMENT = {"type": "string", "format": "date-time"}


@pytest.fixture
def study(write_study, tmp_path):
    def write(field, values, **keys):
        (tmp_path / "schema.json").write_text(json.dumps({"type": "object", "properties": {"due": field}}))
        cases = [{"id": n, "input": f"text {n}", "expected.due": value} for n, value in enumerate(values)]
        return write_study(cases, kind="extraction", schema="schema.json", **keys)

    return write


def expected(path):
    return [case.expected["due"] for case in flowassay.load_study(path).cases]


@pytest.mark.parametrize(
    "typed",
    [
        *("2026-03-04", "2026/3/4", "2026.03.04", "20260304", 20260304, "2026年3月4日", "２０２６-０３-０４"),
        *("4 March 2026", "March 4th, 2026", "Wed, 04-Mar-2026", "2026-03-04 00:00:00"),
    ],
)
def test_a_spelling_with_one_meaning(study, typed):
    assert expected(study(DATE, [typed, "25/12/2026"])) == ["2026-03-04", "2026-12-25"]


@pytest.mark.parametrize(
    ("column", "meant"),
    [
        (["3/4/2026", "25/4/2026"], ["2026-04-03", "2026-04-25"]),
        (["3/4/2026", "4/25/2026", None], ["2026-03-04", "2026-04-25", None]),
        (["03.04.2026 10:30", "13.04.2026"], ["2026-04-03", "2026-04-13"]),
        (["4/4/2026"], ["2026-04-04"]),
    ],
)
def test_the_column_settles_day_and_month(study, column, meant):
    assert expected(study(DATE, column)) == meant


@pytest.mark.parametrize(
    ("field", "column", "said"),
    [
        (DATE, ["3/4/2026", "2026-04-25"], "could be 2026-03-04 or 2026-04-03"),
        (DATE, ["3/4/2026", "25/4/2026", "4/25/2026"], "could be 2026-03-04 or 2026-04-03"),
        *(
            (DATE, [typed], "no date")
            for typed in ("25/3/26", "March 2026", "4 March", "2026-13-04", "31/2/2026", 46085, "soon")
        ),
        (MOMENT, ["2026-03-04 10:00"], "offset from UTC"),
        (MOMENT, ["2026-03-04 10:00 EST"], "offset from UTC"),
    ],
)
def test_what_is_unclear_is_refused(study, field, column, said):
    with pytest.raises(InputError, match=rf"cases\.jsonl, line 1: the expected due is .*{said}"):
        expected(study(field, column))


@pytest.mark.parametrize(
    ("field", "typed", "meant"),
    [
        (MOMENT, "25/3/2026 2:30 PM UTC", "2026-03-25T14:30:00Z"),
        (MOMENT, "2026-03-04 10:00 UTC+2", "2026-03-04T10:00:00+02:00"),
        (MOMENT, "2026-03-04T10:00:00.5+00:00", "2026-03-04T10:00:00.5+00:00"),
        ({"type": "array", "items": DATE}, "3/4/2026; 25/4/2026", ["2026-04-03", "2026-04-25"]),
        (
            {"anyOf": [DATE, {"type": "null"}]},
            {"any_of": ["2026/3/4", None]},
            {"any_of": ["2026-03-04", None]},
        ),
        ({"anyOf": [DATE, {"const": "unknown"}]}, "unknown", "unknown"),
        ({"type": "object", "properties": {"on": DATE}}, {"on": "4 Mar 2026"}, {"on": "2026-03-04"}),
        (DATE, {"mentions": ["2026"]}, {"mentions": ["2026"]}),
        ({"type": "string"}, "3/4/2026", "3/4/2026"),
    ],
)
def test_dates_follow_the_schema(study, field, typed, meant):
    assert expected(study(field, [typed])) == [meant]


def test_a_perfect_model_scores_full_marks_on_a_spreadsheets_dates(study, server, cli, tmp_path):
    path = study(DATE, [], arms={"a": server.arm()})
    path.write_text(path.read_text().replace("cases.jsonl", "cases.xlsx"))
    book = openpyxl.Workbook()
    for row in [("id", "input", "expected.due"), (1, "a", datetime(2026, 4, 25)), (2, "b", "25/4/2026")]:
        book.active.append(row)
    book.save(tmp_path / "cases.xlsx")
    server.reply = lambda _: '{"due": "2026-04-25"}'
    cli("run", path, "--run", tmp_path / "run")
    assert flowassay.load(tmp_path / "run").scores.query("metric == 'usable'")["value"].tolist() == [1] * 6
