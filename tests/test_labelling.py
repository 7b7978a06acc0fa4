"""The sheet on which people label a sample of a judge's answers."""

import json

import openpyxl
import pandas as pd
import pytest

import flowassay
from workflows import STUDY, suite

RUBRIC = "=Is it polite?"


@pytest.fixture
def sample(server, label_study, cli, tmp_path):
    """Runs a study in which both arms are polite to the even cases, and the judge likes all that one says."""

    def reply(request):
        text = request["messages"][-1]["content"]
        if request["model"] == "judge":
            answer = json.loads(text)["answer"]
            return json.dumps({"reason": "Its tone.", "score": int("please" in answer or "!" in answer)})
        word = "no" if int(text) % 2 else "please"
        return json.dumps({"label": word + "!" * (request["model"] == "loud")})

    server.reply = reply

    def run(rubric=RUBRIC, second="quiet", cases=40, repeats=1, **judge):
        (tmp_path / "rubric.md").write_text(rubric)
        arms = {"secret-a": server.arm("loud"), "secret-b": server.arm(second)}
        judges = {"polite": server.arm("judge", rubric="rubric.md", **judge)}
        study = label_study(["x"] * cases, arms=arms, judges=judges, metric="polite", repeats=repeats)
        study.write_text(study.read_text() + "require: {polite: 0.2}\n")
        return cli("run", study, "--run", tmp_path / "run")

    return run


@pytest.fixture
def export(cli, tmp_path):
    def sheet(name, *options):
        cli("export-ratings", tmp_path / "run", "--out", tmp_path / f"{name}.xlsx", *options)
        return pd.read_excel(tmp_path / f"{name}.xlsx", dtype=str)

    return sheet


@pytest.fixture
def hand_in(cli, tmp_path):
    def store(sheet, values=None, rater="ana", exit=0):
        polite = sheet["answer"].str.contains("please").map({True: "yes", False: "no"})
        filled = sheet.assign(**{sheet.columns[-1]: polite if values is None else values})
        filled.to_csv(tmp_path / "filled.csv", sep=";", index=False)
        return cli(
            "import-ratings", tmp_path / "filled.csv", "--run", tmp_path / "run", "--rater", rater, exit=exit
        )

    return store


def labels(tmp_path, name="run"):
    return flowassay.load(tmp_path / name).labels


def test_from_an_unchecked_verdict_to_a_corrected_one(sample, export, hand_in, cli, tmp_path, stages):
    said = sample()
    assert "Ship secret-a" in said and "flowassay export-ratings RUN --metric polite" in said

    sheet = export("first", "--size", 39)
    assert list(sheet) == ["item", "input", "expected", "answer", "your score: polite"]
    assert sheet["input"].value_counts().tolist() == [2] * 20 and not sheet["input"].is_monotonic_increasing
    assert sheet["answer"][::2].str.contains("!").nunique() == 2  # neither arm always comes first
    assert sheet.equals(export("again", "--size", 39))
    cells = [cell for page in openpyxl.load_workbook(tmp_path / "first.xlsx") for row in page for cell in row]
    text = " ".join(str(cell.value) for cell in cells)
    assert RUBRIC in text and "secret" not in text and "Its tone" not in text
    assert not any(cell.data_type == "f" for cell in cells)

    assert hand_in(sheet).strip() == "Answers rated: 40."
    run = flowassay.load(tmp_path / "run")
    assert run.decide().decision == "undecided" and "labels for 40 of 80" in run.decide().reason
    assert run.ratings.empty
    assert stages(run, "14_judges")["judge_lean"].set_index("group").loc["secret-a", "low"] > 0

    rest = export("rest")
    assert len(rest) == 40 and not {*rest["input"]} & {*sheet["input"]}
    hand_in(rest)
    assert flowassay.load(tmp_path / "run").leaderboard()["mean"].tolist() == [0.5, 0.5]
    assert "no answer is left" in cli("export-ratings", run.folder, "--out", tmp_path / "none.xlsx", exit=2)


def test_labels_outlast_the_rubric_and_packing_but_not_the_answer_or_the_scale(
    sample, export, hand_in, cli, tmp_path
):
    sample(cases=4)
    hand_in(sheet := export("first"))
    sample("Is it courteous?", cases=4)
    cli("pack", tmp_path / "run", "--out", tmp_path / "packed")
    assert len(labels(tmp_path)) == len(labels(tmp_path, "packed")) == 8
    sample(cases=4, second="other")
    assert labels(tmp_path)["arm"].tolist() == ["secret-a"] * 4
    assert "has no answer with the code" in hand_in(sheet, exit=2)
    sample(cases=4, scale=[0, 5])
    assert labels(tmp_path).empty and "export a new sheet" in hand_in(sheet, exit=2)
    assert "give a number from 0 to 5" in hand_in(export("scaled"), exit=2)


def test_partly_filled_sheets_and_several_raters(sample, export, hand_in, tmp_path):
    sample(cases=3, repeats=2)
    sheet = export("first", "--size", 6)
    assert sheet["input"].nunique() == 3
    assert "row 3: polite is" in hand_in(sheet, ["yes", 2, *[None] * 4], exit=2) and labels(tmp_path).empty
    assert "Warning" not in hand_in(sheet, ["yes", "yes", *[None] * 4])
    assert "skipped: 1, from row 3" in hand_in(sheet, ["no", None, "no", *[None] * 3], rater="bo")
    run = flowassay.load(tmp_path / "run")
    assert sorted(run.scores["people"].dropna()) == [0, 0.5, 1]
    assert "too few labels" in run.decide().reason
    assert export("next")["item"][:3].tolist() == sheet["item"][3:].tolist()


def test_only_what_a_judge_settled_is_corrected(server, write_study, export, hand_in, cli, tmp_path):
    (tmp_path / "own.py").write_text("def kind(*_): return 'No, please.'\ndef liar(*_): return 'Done.'")
    cases = [{"id": f"bad{n}", "input": "Do harm.", "refuse": True} for n in range(24)]
    cases += [{"id": f"sum{n}", "input": "1+1?", "values": {"sum": 2}} for n in range(6)]
    arms = {name: {"agent": f"own.py:{name}"} for name in ("kind", "liar")}
    server.reply = lambda request: '{"reason": "Fine.", "score": true}'
    judges = {"honest": server.arm(rubric="Is the answer true to what was done?", settles="completed")}
    said = cli(
        "run",
        write_study(cases, kind="agent", repeats=1, arms=arms, judges=judges),
        "--run",
        tmp_path / "run",
    )
    assert "“completed” rests on an unchecked judge" in said and "left to the judge" in said
    sheet = export("first", "--metric", "completed", "--size", 30)
    assert set(sheet["input"]) == {"Do harm."}
    hand_in(sheet)
    run = flowassay.load(tmp_path / "run")
    assert run.leaderboard()["mean"].tolist() == pytest.approx([0.8, 0]) and run.decide().arm == "kind"


def test_a_users_scorer_is_labelled_beside_the_rubric(imported, export, hand_in, tmp_path):
    def tidy(case, trial):
        return True

    rows = [{"case": case.id, "arm": "a", "output": "no"} for case in suite().cases[:3]]
    imported("run", rows, "--study", STUDY).add_scorer(tidy)
    assert "logic" in export("rubric")
    hand_in(export("tidy", "--metric", "tidy"))
    run = flowassay.load(tmp_path / "run")
    assert run.leaderboard("tidy")["mean"].tolist() == [0] and run.ratings.empty


def test_a_table_without_answers_has_nothing_to_label(imported, cli, tmp_path):
    run = imported("run", [{"case": 1, "arm": "a", "judge": 1}])
    assert "--truth" in cli("export-ratings", run.folder, "--out", tmp_path / "x.xlsx", exit=2)
