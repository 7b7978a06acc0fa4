"""Text that has come apart from its case or its item, or that a file's format has changed."""

import json

import openpyxl
import pandas as pd
import pytest

import flowassay
from flowassay.errors import InputError
from flowassay.study.cases import read_cases
from workflows import STUDY, suite

INPUTS = ["Q1", "Q1 or\nQ2?", "007", "你好", '{"b": "é", "a": 1}']


@pytest.fixture
def bring(write_study, cli, tmp_path):
    def run(rows, *options, inputs=INPUTS, exit=0):
        cases = [{"id": f"c{at}", "input": text, "expected": "yes"} for at, text in enumerate(inputs)]
        study, table = write_study(cases, kind="text"), tmp_path / "log.csv"
        pd.DataFrame([{"arm": "prod", "output": "yes"} | row for row in rows]).to_csv(table, index=False)
        command = "import", table, "--format", "table", "--study", study, "--run", tmp_path / "run"
        return cli(*command, *options, exit=exit)

    return run


@pytest.mark.parametrize("logged", ["Other", "Q10", "Answer Q10.", "Q1 or Q2?"])
def test_an_answer_to_another_input_is_refused(bring, tmp_path, logged):
    rows = [{"case": "c2", "input": "007"}, {"case": "c0", "input": logged}]
    assert "log.csv, row 3: the input is" in bring(rows, exit=2) and not (tmp_path / "run").exists()
    bring(rows, "--ignore", "input")


def test_an_input_in_a_prompt_or_another_spelling_is_the_cases(bring):
    chat = json.dumps([{"role": "user", "content": INPUTS[1]}])
    logged = [(0, "Say: Q1."), (0, ""), (1, "Q1  or\r\n Q2 ?"), (1, chat), (2, "7"), (3, "请翻译你好吧")]
    logged += [(4, '{"a":1,"b":"\\u00e9"}')]
    bring([{"case": f"c{case}", "arm": f"a{at}", "input": text} for at, (case, text) in enumerate(logged)])


def test_inputs_under_another_heading_are_checked_too(bring):
    assert "--ignore question" in bring([{"case": "c0", "question": "你好"}], exit=2)
    bring([{"case": "c0", "prompt": "v2"}])


@pytest.fixture
def labels(bring, cli, tmp_path):
    answers = ["5 March 2024", "2024-03-05", "=1+1", "2", "1.50", "true", "a\r\nb\x07", "x" * 40_000, "- No."]
    rows = [{"case": "c0", "arm": f"a{at}", "output": text} for at, text in enumerate(answers)]
    bring(rows)
    cli("export-ratings", tmp_path / "run", "--out", tmp_path / "blank.xlsx", "--metric", "correct")
    return pd.read_excel(tmp_path / "blank.xlsx", dtype=str).assign(**{"your score: correct": "yes"})


@pytest.fixture
def hand_in(cli, tmp_path):
    def store(sheet, exit=0):
        sheet.to_csv(path := tmp_path / "filled.csv", index=False)
        return cli("import-ratings", path, "--run", tmp_path / "run", "--rater", "ana", exit=exit)

    return store


def sorted_without_item(sheet):
    return sheet.sort_values("answer").assign(item=sheet["item"].tolist())


def test_labels_that_were_sorted_without_their_codes_are_refused(labels, hand_in, tmp_path):
    moved = sorted_without_item(labels)
    for sheet in (moved, moved.drop(columns="input"), moved.assign(answer="'" + moved["answer"])):
        assert "belongs to another item" in hand_in(sheet, exit=2)
    assert flowassay.load(tmp_path / "run").labels.empty


def test_what_spreadsheets_and_raters_do_to_text_is_no_alarm(labels, hand_in):
    retyped = {"5 March 2024": "2024-03-05", "=1+1": "2", "1.50": "1,5", "true": "WAHR", "- No.": "#NAME?"}
    for answers in (
        labels["answer"].replace(retyped),
        "'" + labels["answer"].str.replace("\n", "\r\n").str[:255],
        labels["answer"] + " (odd)",
    ):
        assert "rated: 9" in hand_in(labels.assign(answer=answers).sort_values("answer"))
    assert "rated: 9" in hand_in(labels.drop(columns=["answer", "input"]))


def test_ratings_that_were_sorted_without_their_codes_are_refused(cli, hand_in, tmp_path):
    rows = [{"case": case.id, "arm": "a", "output": f"For {case.id}"} for case in suite().cases[:6]]
    pd.DataFrame(rows).to_csv(table := tmp_path / "log.csv", index=False)
    cli("import", table, "--format", "table", "--study", STUDY, "--run", tmp_path / "run")
    cli("export-ratings", tmp_path / "run", "--out", tmp_path / "blank.xlsx")
    sheet = pd.read_excel(tmp_path / "blank.xlsx", dtype=str).fillna("50")
    assert "belongs to another item" in hand_in(sorted_without_item(sheet), exit=2)
    hand_in(sheet.sort_values("answer"))


def inputs_in(path):
    cases = read_cases(path, lambda sheet: {number: {} for number in sheet.rows}, lambda case, place: None)
    return [case.input for case in cases]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_only_the_first_of_several_lines_keeps_its_indent(tmp_path, suffix):
    read = {
        "    a = 1\n    b = 2\n": "    a = 1\n    b = 2",
        " \n\tif a:\n\t\tb": "\tif a:\n\t\tb",
        " a\n b": " a\n b",
        " Dear Ana,\nhello": "Dear Ana,\nhello",
        "  one line \n": "one line",
    }
    table, path = pd.DataFrame({"input": list(read)}), tmp_path / f"cases.{suffix}"
    (table.to_csv if suffix == "csv" else table.to_excel)(path, index=False)
    assert inputs_in(path) == list(read.values())


def test_excels_escapes_are_undone(tmp_path):
    book = openpyxl.Workbook()
    for text in ("input", "a_x000D_\nb", "size_x1024_.bin"):
        book.active.append([text])
    book.save(tmp_path / "cases.xlsx")
    assert inputs_in(tmp_path / "cases.xlsx") == ["a\nb", "size_x1024_.bin"]


@pytest.mark.parametrize(
    "content",
    [
        "```csv\ninput\na\nb\n```\n",
        "Here it is:\n~~~\ninput,topic\na,x\nb,y\n~~~\n\n",
        "input,topic\na,x\nb,y\n```\n",
        "| input | topic |\n|:--|---|\n| a | x |\n| b | y |\n",
    ],
)
def test_markdown_is_no_case(tmp_path, content):
    (tmp_path / "cases.csv").write_text(content)
    assert inputs_in(tmp_path / "cases.csv") == ["a", "b"]


def test_text_after_the_fence_is_refused(tmp_path):
    (tmp_path / "cases.csv").write_text("```\ninput\na\n```\nAnything else?\n")
    with pytest.raises(InputError, match="row 5: this follows"):
        inputs_in(tmp_path / "cases.csv")
