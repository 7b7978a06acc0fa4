"""Expected values that a spreadsheet changed, and the decision when they are in doubt. The cases are model-written."""

import csv
import json

import matplotlib.pyplot as plt
import openpyxl
import pytest
import yaml
from PIL import Image

import flowassay
from flowassay.errors import InputError
from flowassay.inputs.numberformats import as_shown

NUMBER, TEXT = {"type": "number"}, {"type": "string"}


@pytest.fixture
def expected(write_study, tmp_path):
    """Reads the expected values of one field, from a workbook if they have a format and else from a CSV."""

    def read(field, cells, number_format=None, name="x", inputs=None):
        (tmp_path / "schema.json").write_text(json.dumps({"type": "object", "properties": {name: field}}))
        rows = [["input", f"expected.{name}"], *zip(inputs or ["a text"] * len(cells), cells, strict=True)]
        if number_format:
            book = openpyxl.Workbook()
            for row in [["Invoices"], *rows]:
                book.active.append(row)
                book.active.cell(book.active.max_row, 2).number_format = number_format
            book.save(path := tmp_path / "cases.xlsx")
        else:
            with (path := tmp_path / "cases.csv").open("w", newline="") as file:
                csv.writer(file).writerows(rows)
        study = write_study(kind="extraction", schema="schema.json")
        study.write_text(study.read_text().replace("cases.jsonl", path.name))
        return [case.expected[name] for case in flowassay.load_study(study).cases]

    return read


def either(*values):
    return {"any_of": list(values)}


@pytest.mark.parametrize(("cells", "number_format"), [(["19%", "7 %"], None), ([0.19, 0.07], "0%")])
@pytest.mark.parametrize(
    ("name", "field", "meant"),
    [
        ("vatPercent", NUMBER, [19, 7]),
        ("vat", NUMBER | {"maximum": 100}, [19, 7]),
        ("vat", {"type": "integer"}, [19, 7]),
        ("vat", {"enum": [0, 7, 19]}, [19, 7]),
        ("vat_percent", NUMBER | {"maximum": 1}, [0.19, 0.07]),
        ("vat", NUMBER | {"description": "As a fraction."}, [0.19, 0.07]),
        ("vat_percent", NUMBER | {"description": "Such as 0.2."}, [either(19, 0.19), either(7, 0.07)]),
        ("vat", NUMBER, [either(19, 0.19), either(7, 0.07)]),
    ],
)
def test_a_percentage_goes_by_the_schema(expected, capsys, cells, number_format, name, field, meant):
    assert expected(field, cells, number_format, name) == meant
    assert ("both count as right" in capsys.readouterr().err) == isinstance(meant[0], dict)


def test_a_tuple_of_a_code_and_a_number(expected):
    assert expected({"type": "array", "prefixItems": [TEXT, NUMBER]}, ['["12", 3]']) == [["12", 3]]


def test_percentages_in_a_list(expected):
    assert expected({"type": "array", "items": NUMBER | {"maximum": 100}}, ["19%; 7.1%"]) == [[19, 7.1]]


@pytest.mark.parametrize(
    ("field", "cell", "number_format", "meant"),
    [
        (NUMBER, 520.8868, '#,##0.00 "€"', either(520.89, 520.8868)),
        (NUMBER, 520.8868, "General", 520.8868),
        (NUMBER, 12.5, "0.00", 12.5),
        (NUMBER, 19, '0"%"', 19),
        (NUMBER | {"multipleOf": 0.01}, 520.8868, "0.00", 520.89),
        (NUMBER | {"maximum": 100}, 0.1904, "0%", either(19, 19.04)),
        ({"type": "integer"}, 2.9999, "0", 3),
        (TEXT, 12.5, "0.00", either("12.50", "12.5")),
        (TEXT, 0.19, "0%", either("19%", "0.19")),
    ],
)
def test_what_a_cell_shows_is_right(expected, field, cell, number_format, meant):
    assert expected(field, [cell], number_format) == [meant]


@pytest.mark.parametrize(
    ("number_format", "shown"),
    [
        ("[$€-407]#,##0.00;[Red]-#,##0.00", "2.68"),
        ('_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "2.68"),
        ("0.0%", "2.675"),
        *((each, "None") for each in ("0.00E+00", "# ?/?", "#,##0,", "0.0,,", "@")),
    ],
)
def test_number_formats(number_format, shown):
    assert str(as_shown(2.675, number_format)) == shown


def test_lost_zeros(expected, capsys):
    inputs = ["No. 000401.", "No. 5, of 2026-05-04"]
    assert expected(TEXT, [401, 5], inputs=inputs) == [either("000401", "401"), "5"]
    assert "drop leading zeros" in capsys.readouterr().err
    assert expected(TEXT | {"pattern": r"^\d{6}$"}, [401, 123456]) == ["000401", "123456"]
    assert expected(TEXT, ["401", "05"], inputs=inputs) == ["401", "05"]
    assert not capsys.readouterr().err
    with pytest.raises(InputError, match=r"row 2.*long number"):
        expected(TEXT, ["4.00638E+12"])


@pytest.fixture
def decided(label_study, server, cli, tmp_path):
    """Runs 24 cases that expect "old", with each arm's answer to case n given by a function."""

    def run(arms, **keys):
        server.reply = lambda sent: json.dumps(
            {"label": arms[sent["model"]](int(sent["messages"][-1]["content"]))}
        )
        path = label_study(["old"] * 24, arms={name: server.arm(name) for name in arms}, **keys)
        cli("run", path, "--run", tmp_path / "run")
        return flowassay.load(tmp_path / "run").decide()

    return run


def test_values_that_every_arm_disputes_block_the_decision(decided):
    # The weak arm breaks the agreement so often that accepting only the disputed cases would clear no bar.
    arms = {"good": lambda n: f"new{n}", "weak": lambda n: f"new{n}" if n > 9 else "junk"}
    decision = decided(arms, require={"usable": 0.9})
    assert (decision.decision, decision.arm) == ("blocked", None)
    assert (
        'On 14 of 24 cases, every arm gives the same other “label”, such as "new10" for c10'
        in decision.reason
    )


@pytest.mark.parametrize(
    "arms",
    [{"a": lambda n: "new", "b": lambda n: "new"}, {"alone": lambda n: f"new{n}"}],
    ids=["one value for every case", "one model"],
)
def test_agreement_that_is_no_evidence_blocks_nothing(decided, arms):
    assert decided(arms, repeats=2).decision == "none"


def test_a_doubt_that_changes_nothing_is_only_said(decided):
    arms = {"good": lambda n: "new" if n > 9 else "old", "weak": lambda n: "new" if n > 9 else "junk"}
    decision = decided(arms, require={"usable": 0.3})
    assert (decision.decision, decision.arm) == ("ship", "good")
    assert "Check the expected values" in decision.reason


def test_arms_that_fail_in_their_own_ways_raise_no_doubt(decided):
    decision = decided({"a": lambda n: "new", "b": lambda n: "new" if n < 12 else "junk"})
    assert decision.decision == "none" and "doubt" not in decision.reason


def test_a_case_that_fails_right_answers_is_named_before_and_after(label_study, server, cli, tmp_path):
    path = label_study(["a", "b"], arms={"a": server.arm()})
    cases = tmp_path / "cases.jsonl"
    cases.write_text(cases.read_text().replace('"label": "b"', '"label": "b", "events": [1]'))
    warning = "right answers may fail on 1 of 2 cases, such as c1. It expects events"
    assert warning in cli("run", path, "--run", tmp_path / "run", "--dry-run")
    assert cli("run", path, "--run", tmp_path / "run").count(warning) == 2


def test_a_copy_of_a_study_of_files_is_the_same_study(label_study, server, cli, tmp_path):
    path = label_study([], arms={"a": server.arm()})
    keys = {key: value for key, value in yaml.safe_load(path.read_text()).items() if key != "name"}
    for name, colour, exit in [("first", "red", 0), ("copy", "red", 0), ("other", "blue", 2)]:
        Image.new("RGB", (8, 8), colour).save(tmp_path / "scan.png")
        (tmp_path / "cases.jsonl").write_text(
            json.dumps({"id": 1, "file": "scan.png", "expected.label": name})
        )
        (path := tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(keys))
        cli("run", path, "--run", tmp_path / "run", exit=exit)
        assert (flowassay.load_study(path).name, len(server.requests)) == (name, 1)
    assert cli("validate", path, "--name").strip() == tmp_path.name


@pytest.fixture
def priced(imported):
    def make(cases, *options):
        rows = [
            {"case": n, "arm": arm, "correct": 1, "cost": cost, "region": "EU" if n else "US"}
            for n in range(cases)
            for arm, cost in (("a", 0.003), ("b", 0.001))
        ]
        return imported(f"run{cases}", rows, *options)

    return make


def test_costs_and_slices_are_named_in_sentences_and_plots(priced):
    run = priced(5, "--tag", "region")
    compared = run.compare("a", "b", "cost")
    assert "b is $2 below a on “cost of 1,000 answers”" in repr(compared) and "has only 5 cases" in repr(
        compared
    )
    assert compared.difference == pytest.approx(-0.002)
    ax = run.plot.differences("cost", region="EU")
    assert ax.get_xlabel() == "difference in cost of 1,000 answers, in dollars"
    assert ax.xaxis.get_major_formatter()(-0.002) == "−$2"
    assert ax.get_title(plt.rcParams["axes.titlelocation"]) == "region: EU (4 of 5 cases)"
    plt.close()


def test_a_plan_for_the_margin_gives_the_cases_that_the_decision_needs(priced):
    cases = int(priced(8, "--margin", "0.1").plan().table["cases"].iloc[0])
    decisions = [priced(size, "--margin", "0.1").decide().decision for size in (cases - 3, cases)]
    assert decisions == ["undecided", "ship"]
