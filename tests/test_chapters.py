"""The chapters as a reader of the page meets them: no raw names, and a sentence where there is nothing to show."""

import json
import re
from html import unescape

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
from matplotlib.text import Text

import example_runs
import flowassay
from flowassay.present.page import render_page
from stages import NOTEBOOKS
from workflows import STUDY, suite

CHAPTERS = [
    path.stem for path in sorted(NOTEBOOKS.glob("*.ipynb")) if int(path.stem[:2]) not in (0, 5, 8, 9, 10)
]
JARGON = (
    r"\b(sc|sd|icc|low|high|clusters?|tiers?|held-out|nan|NaN|None|True|False)\b|pass[@^]|\de-\d|not recorded"
)
# The names that users and providers chose in these runs.
THEIRS = r"high_effort|is_polite|late_delivery|exact_match|top_p|max_tokens|\S+\.csv"


@pytest.fixture
def read(stages, monkeypatch, tmp_path):
    """Runs the chapters in this process, and gives the markup of each one that is on the page, by its title."""
    outputs = []

    def keep(markup):
        outputs.append(nbformat.v4.new_output("display_data", {"text/html": markup}))

    def draw():
        plt.gcf().draw_without_rendering()
        texts = [each.get_text() for each in plt.gcf().findobj(Text) if each.get_visible()]
        keep(f"<figure>{' | '.join(filter(None, texts))}</figure>")
        plt.close("all")

    monkeypatch.setattr(plt, "show", draw)
    monkeypatch.setattr("IPython.display.display", lambda shown: keep(shown.data))

    def run(folder):
        notebooks = {name: nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4) for name in CHAPTERS}
        for notebook in notebooks.values():
            names = {}
            for cell in (each for each in notebook.cells if each.cell_type == "code"):
                tags, cell.outputs = cell.metadata.get("tags", ()), []
                outputs.clear()
                try:
                    if "nbval-check-output" not in tags:
                        exec(cell.source.replace("await ", ""), names)
                except SystemExit:
                    cell.outputs = [*outputs, nbformat.v4.new_output("error", ename="SystemExit")]
                    break
                cell.outputs = list(outputs)
                if "parameters" in tags:
                    names |= {"RUN": str(folder), "OUT": str(tmp_path / "tables")}
        page = render_page(flowassay.load(folder), notebooks, [], {}, [])
        page = re.sub(r"<(script|style|nav)\b.*?</\1>", "", page, flags=re.S)
        return dict(re.findall(r"<h2[^>]*>(.*?\?)</h2>(.*?)(?=<h2|\Z)", page, re.S))

    return run


def text_of(markup):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def assert_plain(chapters):
    for title, markup in chapters.items():
        # Prose may say that a score is low, and a command or a study's keys are there to be typed.
        prose = text_of(re.sub(r"`.*?`|<p>[^<]*route:.*?</p>", "", markup))
        assert not re.findall(r"\w+_\w+", re.sub(THEIRS, "", prose)), title
        assert not re.findall(JARGON.replace("low|high|", ""), prose), title
        assert not re.findall(JARGON, text_of(" ".join(re.findall(r"<(?:th|h3)\b.*?</(?:th|h3)>", markup))))
        for table in re.findall(r"<tbody>.*?</tbody>", markup):
            rows = [list(map(text_of, re.findall(r"<td.*?</td>", row))) for row in table.split("</tr>")[:-1]]
            assert all({*column} - {"not measured", "does not apply"} for column in zip(*rows, strict=True))


def answers(right):
    """Rows of three arms' workflows, twice each. An answer is the reference where `right` says so."""
    return [
        {"case": case.id, "arm": arm, "repeat": repeat, "tokens": 100}
        | {"output": json.dumps(case.expected["reference"]) if right(number, arm, repeat) else "Sorry."}
        for number, case in enumerate(suite().cases[::6])
        for arm in "abc"
        for repeat in (1, 2)
    ]


def test_experiments_on_prompts_are_told_in_plain_words(read, tmp_path):
    chapters = read(example_runs.experiments(tmp_path))
    assert_plain(chapters)
    assert "base is better than complex" in chapters["Do examples in the prompt help?"]
    figure = re.search("<figure>(.*?)</figure>", chapters["Does another prompt or a review help?"])[1]
    assert "difference in executable, in percentage points" in figure and re.search(r"[-−]100\b", figure)
    scoring = text_of(chapters["Which arm scores best, and where?"])
    assert "no-api does not apply" in scoring and "rubric score: the weighted mean" in scoring
    assert "sampled by flowassay" not in "".join(chapters.values())


def test_a_text_study_keeps_its_own_names_and_its_judge_is_marked(read, tmp_path):
    chapters = read(example_runs.choices(tmp_path))
    assert_plain({title: re.sub(r"\blow\b(?= passes|<)", "a", markup) for title, markup in chapters.items()})
    assert "is_polite (by a judge that is unchecked)" in chapters["Is the difference real?"]
    assert "high_effort is better than low" in chapters["Is the difference real?"]
    assert "late_delivery" in chapters["Which labels does it mix up?"]
    assert "".join(chapters.values()).count("rests on an unchecked judge") == 1


@pytest.mark.parametrize("name", ["tickets", "agents"])
def test_a_bundled_run_is_told_in_plain_words(read, name):
    folder = NOTEBOOKS.parent / "data/recorded" / name
    theirs = "|".join(
        map(re.escape, {tag for tag in flowassay.load(folder).tags.stack().dropna() if "_" in tag})
    )
    chapters = read(folder)
    assert_plain({title: re.sub(theirs or "^", "", markup) for title, markup in chapters.items()})
    assert {"What was run?", "Is the difference real?", "What is it like to run?"} <= chapters.keys()


def test_a_checked_judge_is_told_in_plain_words(read, tmp_path):
    chapters = read(example_runs.judged(tmp_path))
    assert_plain(chapters)
    assert "minus people's, in points" in text_of(chapters["Can the judge be trusted?"])


@pytest.mark.parametrize("passes", [False, True])
def test_arms_that_all_fail_or_all_pass_get_sentences_and_no_figures(read, imported, passes):
    chapters = read(imported("run", answers(lambda *_: passes), "--study", STUDY).folder)
    assert_plain(chapters)
    assert "<figure" not in "".join(chapters.values()) and "<table" not in "".join(chapters.values())
    real = text_of(chapters["Is the difference real?"])
    assert "come out level, though a true difference of up to" in real and "No: the arms differ" in real
    assert "Would two arms together do better?" not in chapters


def test_a_few_failures_among_many_passes_are_shown(read, imported):
    rows = answers(lambda number, arm, repeat: (number, arm, repeat) != (3, "b", 2))
    chapters = read(imported("run", rows, "--study", STUDY).folder)
    assert_plain(chapters)
    assert re.search(
        r"both of two tries pass .* b 95.0%", text_of(chapters["Does it give the same result twice?"])
    )
    assert "No: the arms differ on too few" in chapters["Is the difference real?"]
    assert "only the first passes" in chapters["Is the difference real?"]


def test_one_arm_with_one_repeat_has_only_its_summary(read, imported):
    chapters = read(imported("run", [{"case": n, "arm": "a", "exact_match": n % 2} for n in range(8)]).folder)
    assert_plain(chapters)
    assert not chapters


def test_imported_arms_named_like_the_studys_are_compared_by_their_examples(read, imported, write_study):
    cases = [{"id": f"c{n}", "input": f"task {n}", "reference": example_runs.padded(0)} for n in range(12)]
    arms = {name: {"model": "openai/m", "examples": name} for name in ("none", "simple", "complex")}
    rows = [
        {
            "case": f"c{n}",
            "arm": arm,
            "output": json.dumps(example_runs.padded(0)) if arm != "none" else "No.",
        }
        | {f"m{number}": (n + number + len(arm)) / 40 for number in range(12)}
        for n in range(12)
        for arm in arms
    ]
    chapters = read(imported("run", rows, "--study", write_study(cases, arms=arms)).folder)
    assert_plain(chapters)
    examples = chapters["Do examples in the prompt help?"]
    assert "simple is better than none" in examples and "examples: complex (against simple)" in examples
    assert examples.count("<figure") == 8 and "<summary>m11</summary>" in examples


def test_only_the_first_of_many_judged_metrics_get_figures(read, imported):
    random, names = np.random.default_rng(0), [f"m{number}" for number in range(10)]
    rows = [
        {"case": case, "arm": arm}
        | {name: random.integers(1, 6) for name in names}
        | {f"{name}people": random.integers(1, 6) for name in names if case < 32}
        for case in range(36)
        for arm in "ab"
    ]
    truths = [each for name in names for each in ("--truth", f"{name}={name}people")]
    chapters = read(imported("run", rows, "--metric", "m0", *truths).folder)
    assert_plain(chapters)
    judges = chapters["Can the judge be trusted?"]
    assert judges.count("<figure") == 2 * 8 and judges.count("<summary>m9</summary>") == 3
