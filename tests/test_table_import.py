import json

import openpyxl
import pytest

from flowassay import load
from workflows import STUDY, suite

HEADER = ["case", "arm", "repeat", "passed", "quality", "tokens", "scenario"]
ROWS = [["007", "甲模型", 1, True, 0.5, 1200, "售后服务"], ["8", "甲模型", 1, False, None, 900, "订单查询"]]
CLEAN = "case,arm,repeat,passed,quality,tokens,scenario\n007,甲模型,1,1,0.5,1200,售后服务\n8,甲模型,1,0,,900,订单查询\n"


@pytest.fixture
def bring(cli, tmp_path):
    def run(content, *options, name="results.csv", exit=0):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        printed = cli(
            "import", tmp_path / name, "--format", "table", "--run", tmp_path / "run", *options, exit=exit
        )
        return printed if exit else load(tmp_path / "run")

    return run


def assert_read_right(results):
    scores = results.scores[["case", "arm", "metric", "value"]].fillna({"value": -1})
    assert scores.to_numpy().tolist() == [
        ["007", "甲模型", "passed", 1],
        ["007", "甲模型", "quality", 0.5],
        ["8", "甲模型", "passed", 0],
        ["8", "甲模型", "quality", -1],
    ]
    assert results.trials["tokens"].tolist() == [1200, 900]
    assert results.tags["scenario"].tolist() == ["售后服务", "订单查询"]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("0.5", "0,5").replace("1200", "1.200"),
        CLEAN.replace("1200", '"1,200"').replace("0.5", "50%").replace(",,", ",n/a,"),
        CLEAN.replace("0.5", "０．５"),
        "Results of May, by case\n\n" + CLEAN.replace("\n", "\n,,,,,,\n"),
        CLEAN.replace("case,arm", " Case , ARM").replace("1,1,0.5", "1,PASS,0.5").replace("1,0,", "1,no,"),
    ],
    ids=[
        "clean",
        "bom",
        "utf-16 tabs",
        "semicolons",
        "thousands",
        "full width",
        "title",
        "letter case",
    ],
)
def test_csv_as_people_save_it(bring, content):
    assert_read_right(bring(content))


def test_xlsx(bring, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in [["A title"], [], HEADER, *ROWS]:
        sheet.append(row)
    sheet["A4"], sheet["A4"].number_format = 7, "000"
    book.save(tmp_path / "results.xlsx")
    assert_read_right(bring(None, name="results.xlsx"))


def test_a_formula_that_was_never_worked_out_is_not_an_empty_cell(bring, tmp_path):
    book = openpyxl.Workbook()
    for row in [["case", "arm", "ok"], [1, "a", None], [2, "a", 1]]:
        book.active.append(row)
    book.active["C2"].number_format = "0.0"
    book.create_sheet()["A1"] = "=1+1"
    book.save(tmp_path / "results.xlsx")
    assert len(bring(None, name="results.xlsx").trials) == 2
    book.active["C3"] = "=1"
    book.save(tmp_path / "results.xlsx")
    assert "cell C3: this formula has no stored value" in bring(None, name="results.xlsx", exit=2)


def test_json_lines_with_other_column_names(bring):
    lines = "\n".join(json.dumps(dict(zip(["Task", "model", *HEADER[2:]], row, strict=True))) for row in ROWS)
    assert_read_right(bring(lines, "--column", "case=task", "--column", "arm=Model", name="results.jsonl"))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "holds no table"),
        ("case,arms,ok\n1,a,1", 'there is no column "arm". Did you mean "arms"?'),
        ("case,arm,repeat,ok\n1,a,1,1\n1,a,1,0", 'row 3: case "1", arm "a", repeat 1 is also on row 2'),
        ("case,arm,ok\n1,a,1\n2,a,0\n3,a,maybe", 'row 4: ok is "maybe"'),
        ("case,arm,ok\n1,a,1\n2,A,0", 'row 3: the arm "A" is spelt "a" above'),
        ("case,arm,ok\n1,,1", "row 2: arm is empty"),
        ("case,arm,ok\n1,a,0,5", "row 2: 4 cells under 3 headings"),
        ('case,arm,ok\n1,"a,1\n2,a,1', "row 2: broken quoting"),
        ("case;arm;score\n1;a;1,234", "could be 1234 or 1.234"),
        ("case,arm,repeat,ok\n1,a,1.5,1", "repeat must be a whole number"),
        ("case,arm,output\n1,a,text", "add --study"),
    ],
)
def test_bad_tables_are_refused_before_anything_is_written(bring, tmp_path, content, complaint):
    assert complaint in bring(content, exit=2)
    assert not (tmp_path / "run").exists()


def test_imports_add_arms_and_never_replace_them(bring):
    assert len(bring("case,arm,ok\n1,a,1").trials) == len(bring("case,arm,ok\n1,a,1").trials) == 1
    assert bring("case,arm,ok\n1,b,0", name="more.csv").arms == ["a", "b"]
    assert 'other results for the arm "a"' in bring("case,arm,ok\n1,a,0", exit=2)


def test_a_study_scores_the_outputs(bring):
    case = suite().cases[0]
    outputs = {"right": case.expected["reference"], "silent": None}
    lines = "\n".join(
        json.dumps({"case": case.id, "arm": arm, "output": output}) for arm, output in outputs.items()
    )
    results = bring(lines, "--study", STUDY, name="answers.jsonl")
    assert results.scores.query("metric == 'total'")["value"].tolist() == [100, 0]
    assert results.trials["termination"].tolist() == ["first_pass", "rejected"]


def test_a_tag_in_another_letter_case_is_the_same_slice(bring):
    results = bring("case,arm,ok,team\n1,a,1,Billing\n1,b,1,billing\n2,a,0,BILLING\n")
    assert results.tags["team"].tolist() == ["Billing", "Billing"]


def test_one_table_for_each_arm(cli, tmp_path):
    for name, mark in {"old": "no", "new": "yes"}.items():
        (tmp_path / f"{name}.csv").write_text(f"case,ok\n1,{mark}\n")
    names = "--arm", "old", "--arm", "new"
    cli(
        "import",
        tmp_path / "old.csv",
        tmp_path / "new.csv",
        *names,
        "--format",
        "table",
        "--run",
        tmp_path / "run",
    )
    assert load(tmp_path / "run").scores[["arm", "value"]].to_numpy().tolist() == [["old", 0], ["new", 1]]
