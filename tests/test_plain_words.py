"""What a report shows is in plain words, and a user's own names stay as they are."""

import re
from html import unescape

import numpy as np
import pandas as pd
import pytest

from flowassay.present import words
from flowassay.present.display import RATE, show
from flowassay.records import Judge, Metric, Model


@pytest.fixture
def shown(monkeypatch):
    """Shows a table, and gives its rows of texts and the sentences beside it."""

    def run(table, **options):
        markup = []
        monkeypatch.setattr("IPython.display.display", lambda html: markup.append(html.data))
        show(pd.DataFrame(table), **options)
        page = "".join(markup)
        rows = [re.findall(r"<t[dh][ >].*?</t[dh]>", row) for row in re.findall(r"<tr>(.*?)</tr>", page)]
        cells = [[unescape(re.sub("<.*?>", "", cell)) for cell in row] for row in rows]
        return cells, unescape(" ".join(re.findall(r"<p\b.*?>(.*?)</p>", page)))

    return run


def test_our_columns_are_put_into_words(shown):
    table = {"arm": ["low", "first_pass"], "tier": [1, 2], "mean": [0.9, 0.5], "low": [0.8, 0.4]}
    table |= {"high": [0.95, 0.6], "p_holm": [0.5, 0.0001], "termination": ["first_pass", "degraded"]}
    assert shown(table, scale=RATE)[0] == [
        ["arm", "standing", "average", "95% interval", "p-value", "ending"],
        ["low", "could be best", "90.0%", "80.0% to 95.0%", "0.500", "accepted at once"],
        ["first_pass", "behind the best", "50.0%", "40.0% to 60.0%", "< 0.001", "repair gave up"],
    ]


def test_an_interval_is_headed_with_its_own_level(shown):
    table = {"difference": [0.1], "low": [-0.05], "high": [0.2], "alpha": [0.2]}
    assert shown(table, scale=RATE)[0] == [["difference", "80% interval"], ["+10.0", "−5.0 to +20.0"]]


def test_a_users_names_stay_as_they_are(shown):
    names = [Metric("exact_match"), Metric("total", maximum=None), "low", "high", Metric("f1", "ours")]
    table = {"exact_match": [0.5], "total": [0.5], "low": [1], "high": [2], "f1": [0.25]}
    assert shown(table, names=names)[0] == [
        ["exact_match", "total", "low", "high", "partial credit"],
        ["50.0%", "0.5", "1", "2", "25.0%"],
    ]
    assert shown({"metric": ["exact_match", "f1"]}, names=names)[0][1:] == [
        ["exact_match"],
        ["partial credit"],
    ]
    assert words.label(Judge(Model("openai/m"), "Is it kind?").metric("total")) == "total"


def test_a_users_tag_or_arm_is_not_taken_for_one_of_our_columns(shown):
    assert shown({"tier": ["gold", "1"], "error": [0.12345, 2]})[0][1:] == [["gold", "0.123"], ["1", "2"]]
    by_arm = pd.DataFrame({"low": [1], "high": [2]}).rename_axis(columns="arm")
    assert shown(by_arm)[0] == [["low", "high"], ["1", "2"]]


def test_a_small_price_is_written_out():
    assert [words.number(each) for each in (0.0000264, 0.5, 12.34)] == ["0.0000264", "0.5", "12.3"]


def test_a_null_says_whether_it_was_expected(shown):
    table = {"arm": list("abc"), "cost": np.nan, "price": [1.5, np.nan, np.nan]}
    assert shown(table, inapplicable={"price": [False, True, False]})[0] == [
        ["arm", "price"],
        ["a", "1.5"],
        ["b", "does not apply"],
        ["c", "not measured"],
    ]


def test_what_is_zero_or_whole_for_every_arm_is_a_sentence(shown):
    table = {"arm": ["a", "b"], "missing": 0, "valid": 1.0, "cut_off": [0, 3]}
    assert shown(table, scale=RATE) == (
        [["arm", "cut off"], ["a", "0"], ["b", "3"]],
        "In every row: missing 0; valid 100.0%.",
    )
    assert shown(table | {"cut_off": 3}, scale=RATE) == (
        [],
        "The same for a and b: missing 0; valid 100.0%; cut off 3.",
    )
