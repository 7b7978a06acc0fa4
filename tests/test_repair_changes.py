"""What a repair changed is told by field, whatever the layout."""

import pytest

from flowassay.present.repairs import changes_between, repairs_of
from flowassay.records import Attempt, Step, Trial


@pytest.mark.parametrize(
    ("before", "after", "changes"),
    [
        ({"a": 1, "b": [1]}, {"b": [1], "a": 1}, []),
        ({"a": {"b": 1}}, {"a": {"b": True}}, [("a.b", "1", "true")]),
        ({"a": None}, {"b": "x"}, [("a", "null", "(absent)"), ("b", "(absent)", '"x"')]),
        ({"a": [1, 2]}, {"a": [0, 1, 2]}, [("a[0]", "(absent)", "0")]),
        (
            [{"id": "x"}, {"id": "y", "to": 1}],
            [{"id": "y", "to": 2}],
            [("[0]", '{"id": "x"}', "(absent)"), ("[0].to", "1", "2")],
        ),
        (
            [{"a": 1}],
            {"a": 2},
            [("(the whole answer)", "a list of one object", "an object"), ("a", "1", "2")],
        ),
    ],
)
def test_changes(before, after, changes):
    assert list(changes_between(before, after)) == changes


def test_long_texts_are_shown_where_they_part():
    [(_, before, after)] = changes_between("word " * 200 + "old", "word " * 200 + "new")
    assert (
        before.startswith("…word") and before.endswith('old"') and after.endswith('new"') and len(after) < 100
    )


def test_an_unreadable_answer_is_passed_over():
    steps = [Step("generate", reply='{"a": 1}'), Step("repair", reply="{"), Step("repair", reply='{"a": 2}')]
    attempts = [Attempt(False, None, [], {"a": 1}), Attempt(False, None, []), Attempt(False, None, [])]
    first, second = repairs_of(Trial("c", "a", 1, "", "sampled", steps), attempts)
    assert (first.changes, second.changes) == ([], [("a", "1", "2")])
    assert "could not be read" in first.note and "last answer that could be read" in second.note
