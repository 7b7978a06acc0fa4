import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowassay.inputs.jsontext import find_json

ANSWER = {"nodes": [{"id": "s", "hint": "use ``` and <think> or }"}], "edges": []}
TEXT = json.dumps(ANSWER)

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.parametrize(
    "answer",
    [
        TEXT,
        f"\ufeff```json\n{TEXT}\n```",
        f"Sure! I use {{{{a.b}}}} and {{braces}} [1].\n{TEXT}\nHope that helps.",
        f'<think>Maybe {{"nodes": []}}? No.</think>\n{TEXT}',
        f'<think>Maybe {{"nodes": [{{"id": </think>\n{TEXT}',
        f'Maybe {{"nodes": [{{"id": "a long draft, longer than the answer that follows"}}]}}</think>{TEXT}',
        f'First try:\n```\n{{"nodes": [1]}}\n```\nCorrected:\n```\n{TEXT}\n```',
        f'{TEXT}\nSend it {{"amount": 5}} to test it. The shape is {{"nodes": [...]}}.',
        f"<workflow>\n{TEXT}\n</workflow>",
        f"{TEXT}\n[Note] all done",
    ],
)
def test_finds_the_answer(answer):
    found = find_json(answer, "nodes")
    assert (found.problem, found.value) == (None, ANSWER)


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (None, "no-json"),
        ("I cannot do that.", "no-json"),
        (f"<think>{TEXT}", "no-json"),
        (f"```json\n{TEXT[:-1]}\n```", "truncated"),
        (f"```json\n{TEXT}}}\n```", "invalid-json"),
        ('{"nodes": [{"id": "s"}]}, "edges": []}', "invalid-json"),
        ('{"nodes": [{"id": "s"},], "edges": []}', "invalid-json"),
        ("{'nodes': []}", "invalid-json"),
        ('{"nodes": NaN}', "invalid-json"),
        ('{"nodes": 1e999}', "invalid-json"),
        pytest.param('{"nodes": ' + "9" * 5000 + "}", "invalid-json", id="huge number"),
        pytest.param('{"nodes": ' + "[" * 50_000 + "]" * 50_000 + "}", "invalid-json", id="deep"),
        pytest.param("x" * 1_000_001, "too-large", id="long"),
    ],
)
def test_names_the_problem(answer, problem):
    assert find_json(answer, "nodes").problem == problem


def test_every_cut_is_truncation_and_never_an_inner_object():
    assert {find_json(TEXT[:end], "nodes").problem for end in range(1, len(TEXT))} == {"truncated"}


def test_reports_repeated_keys_and_drops_lone_surrogates():
    found = find_json('{"a": 1, "a": "\\ud800"}')
    assert (found.repeated_keys, found.value) == (["a"], {"a": "?"})


@given(json_values, st.sampled_from(["{}", "```json\n{}\n```", "<think>hm</think>Here: {} Done."]))
def test_any_object_survives_any_wrapping(value, wrapping):
    assert find_json(wrapping.format(json.dumps({"nodes": value})), "nodes").value == {"nodes": value}
