import json

import openpyxl
import pytest

from flowassay import analysis, load
from workflows import STUDY, suite


@pytest.fixture
def run(cli, tmp_path):
    rows = [
        {"case": case.id, "arm": "secret-good", "output": case.expected["reference"]}
        for case in suite().cases[:4]
    ]
    rows += [{"case": case.id, "arm": "secret-bad", "output": "=1+1\x07"} for case in suite().cases[:4]]
    (tmp_path / "answers.jsonl").write_text("\n".join(map(json.dumps, rows)))
    cli(
        "import", tmp_path / "answers.jsonl", "--format", "table", "--study", STUDY, "--run", tmp_path / "run"
    )
    cli("export-ratings", tmp_path / "run", "--out", tmp_path / "blank.xlsx")
    return tmp_path / "run"


def filled(blank, name, scores_for):
    book = openpyxl.load_workbook(blank)
    for row in book["Ratings"].iter_rows(min_row=2):
        for cell, score in zip(row[-5:], scores_for(row[2].value), strict=True):
            cell.value = score
    book.save(blank.with_name(name))
    return blank.with_name(name)


def test_the_sheet_is_blind_shuffled_and_inert(run, cli, tmp_path):
    rows = list(openpyxl.load_workbook(tmp_path / "blank.xlsx")["Ratings"].iter_rows(min_row=2))
    assert not any("secret" in str(cell.value) or cell.data_type == "f" for row in rows for cell in row)
    bad = [row[2].value == "=1+1" for row in rows]
    assert sum(bad) == 4
    assert bad not in (sorted(bad), sorted(bad, reverse=True))
    assert "the file exists" in cli("export-ratings", run, "--out", tmp_path / "blank.xlsx", exit=2)


def test_agreement_gaps_and_arbitration(run, cli, tmp_path, stages):
    for name, logic in {"first": 95, "second": 60}.items():
        sheet = filled(
            tmp_path / "blank.xlsx",
            f"{name}.xlsx",
            lambda answer, logic=logic: [0] * 5 if answer[0] == "=" else [100, 100, logic, 100, 100],
        )
        cli("import-ratings", sheet, "--run", run, "--rater", name)
    results = load(run)
    agreement = analysis.agreement(results.ratings, results.automatic_scores).set_index(
        ["metric", "first", "second"]
    )["within_10"]
    assert agreement["logic"].tolist() == [0.5, 1, 0.5]
    assert stages(results)["gaps"][["metric", "between_raters"]].to_numpy().tolist() == [["logic", 35]] * 4
    assert set(results.scores["source"]) == {"automatic"}

    assert "Answers to rate: 4" in cli(
        "export-ratings", run, "--out", tmp_path / "open.xlsx", "--arbitration"
    )
    sheet = filled(tmp_path / "open.xlsx", "settled.xlsx", lambda answer: [None, None, 80, None, None])
    cli("import-ratings", sheet, "--run", run, "--rater", "third", "--arbitration")
    results = load(run)
    stands = results.scores[results.scores["source"] == "arbitrated by third"]
    assert stands.groupby("metric")["value"].agg(list).to_dict() == {"logic": [80] * 4, "total": [95] * 4}
    assert (
        analysis.agreement(results.ratings, results.automatic_scores)
        .set_index(["metric", "first", "second"])["within_10"]
        .equals(agreement)
    )


@pytest.mark.parametrize("score", [101, "good", "yes"])
def test_a_bad_score_stores_nothing(run, cli, tmp_path, score):
    sheet = filled(tmp_path / "blank.xlsx", "bad.xlsx", lambda answer: [90, 90, score, 90, 90])
    assert "row 2: logic is" in cli("import-ratings", sheet, "--run", run, "--rater", "first", exit=2)
    assert load(run).ratings.empty
