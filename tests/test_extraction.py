"""Extraction is graded as the schema says, from the study file to the scores. The cases are model-written."""

import copy
import json
import random
import time
from itertools import combinations, permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flowassay
from flowassay.errors import InputError
from flowassay.inputs import pairing
from flowassay.inputs.comparison import compare, matches
from flowassay.inputs.fields import Field
from flowassay.inputs.values import is_same
from flowassay.kinds.extraction.scorer import ExtractionScorer
from flowassay.records import Trial

TEXT, NUMBER, WHOLE, FLAG = ({"type": name} for name in ("string", "number", "integer", "boolean"))
DATE, MOMENT, TIME = (TEXT | {"format": name} for name in ("date", "date-time", "time"))


def obj(required=(), **fields):
    return {"type": "object", "properties": fields, "required": list(required)}


def many(item):
    return {"type": "array", "items": item}


def maybe(field):
    return {"anyOf": [field, {"type": "null"}]}


ITEM = obj(n=TEXT, q=maybe(WHOLE))
PETS = {
    "oneOf": [
        obj(["kind"], kind={"const": "cat"}, born=DATE),
        obj(["kind"], kind={"const": "dog"}, kg=NUMBER),
    ]
}


@pytest.fixture
def study(write_study, tmp_path):
    def write(schema, records, **keys):
        (tmp_path / "schema.json").write_text(json.dumps(schema))
        cases = [{"id": f"c{n}", "input": str(n), "expected": each} for n, each in enumerate(records)]
        return write_study(cases, **{"kind": "extraction", "schema": "schema.json", "repeats": 1} | keys)

    return write


@pytest.fixture
def grade(study):
    """Reads a study of one case, and assesses a reply to it."""

    def assess(schema, expected, reply, **keys):
        loaded = flowassay.load_study(study(schema, [expected], **keys))
        output = reply if isinstance(reply, str) else json.dumps(reply)
        trial = Trial("c0", "a", 1, "", "imported", output=output)
        return ExtractionScorer(loaded.settings).assess(loaded.cases[0], trial)

    return assess


def as_they_are(field, value):
    return field, value


def in_an_object(field, value):
    return obj(inner=field), {"inner": value}


def in_a_list(field, value):
    return many(obj(id=TEXT, inner=field)), [{"id": "other"}, {"id": "this", "inner": value}]


VALUES = [
    (NUMBER, "60.30", 60.3, True),
    (NUMBER, "$1,007.50", 1007.5, True),
    (NUMBER, "60,30", "60.30", True),
    (NUMBER, 0.1 + 0.2, 0.3, True),
    (NUMBER, 1e-10, 2e-10, False),
    (NUMBER, 102, "10²", False),
    (WHOLE, 4006381333931, 4006381333934, False),
    (WHOLE, "12345678901234567891", 12345678901234567891, True),
    (WHOLE, "12345678901234567891", 12345678901234567892, False),
    (WHOLE, 12, 12.0, True),
    (WHOLE, 1, "yes", False),
    (WHOLE, 1, True, False),
    (WHOLE, 0, None, False),
    (FLAG, "no", False, True),
    (FLAG, False, None, False),
    (TEXT, "O'Brien", "O’Brien", True),
    (TEXT, "ORD-123456", "ORD‑123456", True),
    (TEXT, "Café  Noir", "cafe\u0301 noir", True),
    (TEXT, "102", "10²", False),
    (TEXT, "007", 7, False),
    (TEXT, "1.10", "1.1", False),
    (TEXT, 12, "12", True),
    (TEXT, "mW", "MW", True),
    ({"enum": ["mW", "MW"]}, "mW", "MW", False),
    ({"enum": [1, 2]}, "2", 2, True),
    (maybe(TEXT), None, "null", False),
    (maybe(TEXT), None, "N/A", False),
    (maybe(TEXT), None, "", True),
    (maybe(WHOLE), None, 0, False),
    ({"anyOf": [WHOLE, TEXT]}, "1", 1, True),
    ({"anyOf": [WHOLE, TEXT]}, "DSQ", "dsq", True),
    (DATE, "4 March 2026", "2026-03-04", True),
    (DATE, "2026-03-04", "March 4, 2026", True),
    (DATE, "2026-03-04", "3/4/2026", False),
    (DATE, "2026-03-04", "2026-04-03", False),
    (MOMENT, "2026-03-04T10:00:00Z", "2026-03-04T10:00:00+00:00", True),
    (maybe(MOMENT), "2026-03-04T10:00:00Z", "2026-03-04T12:00:00.000+02:00", True),
    (MOMENT, "2026-03-04T10:00:00Z", "2026-03-04T10:00:00+02:00", False),
    (MOMENT, "2026-03-04T10:00:00Z", "2026-03-04T10:00:00+99:00", False),
    (MOMENT, "2026-03-04T10:00:00Z", "2026-03-04T10:00:00", False),
    (TIME, "23:30:00Z", "00:30:00+01:00", True),
    (TIME, "2:30 pm", "14:30:00Z", True),
    (TIME, "14:30:00Z", "14:30:00+01:00", False),
    (TEXT, {"mentions": "paid"}, "unpaid", False),
    (TEXT, {"mentions": ["male"]}, "female", False),
    (TEXT, {"mentions": ["15"]}, "1500", False),
    (TEXT, {"mentions": [5]}, "-5", False),
    (TEXT, {"mentions": ["paid", 1500]}, "Paid: $1,500.", True),
    (many(TEXT), {"mentions": ["red", "blue"]}, ["dark red", "blue"], True),
    (NUMBER, {"any_of": ["1.50", None]}, None, True),
    ({"type": "object"}, {}, {"name": "Bob"}, False),
    (ITEM, {"n": "a"}, {"n": "a", "q": 1}, False),
    (ITEM, {"N": "a"}, {"n": "a", "q": None}, True),
    (obj(["n", "q"], n=TEXT, q=WHOLE), {"n": "a"}, {"n": "a", "q": 1}, True),
    (maybe(obj(["n"], n=TEXT)), None, {"n": "a"}, False),
    ({"type": "object", "additionalProperties": NUMBER}, {"tax": "1.50"}, {"tax": 1.5}, True),
    (many(ITEM), [{"n": "a", "q": None}], [{"n": "a"}], True),
    (many(ITEM), [{"n": {"any_of": ["a", "b"]}}], [{"n": "b"}], True),
    (many(ITEM), [{"n": "a", "q": 1}, {"n": "b", "q": 2}], [{"n": "a", "q": 2}, {"n": "b", "q": 1}], False),
    (many(TEXT), [{"any_of": ["a", "b"]}, "a"], ["a", "b"], True),
    (many(TEXT), ["a", "a"], ["a"], False),
    (many(TEXT), ["a"], ["a", "a"], False),
    (many(TEXT), [], None, True),
    ({"type": "array", "prefixItems": [NUMBER, DATE]}, ["1.0", "4 Mar 2026"], [1, "2026-03-04"], True),
    ({"type": "array", "items": [NUMBER, NUMBER]}, [1, 2], [2, 1], False),
    (PETS, {"kind": "dog", "kg": "4.50"}, {"kind": "dog", "kg": 4.5}, True),
    (PETS, {"kind": "cat", "born": "4 Mar 2026"}, {"kind": "cat", "born": "2026-03-04"}, True),
]


@pytest.mark.parametrize("place", [as_they_are, in_an_object, in_a_list])
@pytest.mark.parametrize(("field", "expected", "answer", "is_right"), VALUES)
def test_one_rule_at_every_depth(grade, place, field, expected, answer, is_right):
    (schema, expected), (_, answer) = place(field, expected), place(field, answer)
    metrics = grade(obj(x=schema), {"x": expected}, {"x": answer}).metrics
    assert (metrics["correct"], metrics["f1"] == 1) == (is_right, is_right)


def test_a_schema_that_contains_itself(grade):
    node = obj(size=NUMBER, parts=many({"$ref": "#/$defs/node"}))
    expected, answer = {"size": "1.50"}, {"size": 1.5}
    for _ in range(12):
        expected, answer = {"parts": [expected]}, {"parts": [answer]}
    assert grade({"$defs": {"node": node}, "$ref": "#/$defs/node"}, expected, answer).metrics["usable"] == 1


def test_fields_that_a_case_does_not_list_are_not_graded(grade):
    schema, answer = obj(a=TEXT, b=obj(c=TEXT, d=TEXT)), {"a": "any", "b": {"c": "x", "d": "any"}}
    assert grade(schema, {"b.c": "x"}, answer).metrics["f1"] == 1
    assert "f1" not in grade(schema, {}, answer).metrics
    assert matches({"b": {"c": "X", "d": "any"}}, answer) and not matches({"b": {"c": "x"}}, answer)


@pytest.mark.parametrize(
    ("field", "match", "expected", "accepted", "refused"),
    [
        (NUMBER, {"x": {"within": 0.01}}, 19.99, 20.0, 20.001),
        (NUMBER, {"x": {"relative": 0.02}}, -100, -102, -102.1),
        (TEXT, {"x": "fuzzy"}, "12 Main Street, Leeds", "Leeds - 12 Main St.", "13 Main Street, Leeds"),
        (
            TEXT,
            {"x": {"fuzzy": 0.95}},
            "Bank of America, N.A.",
            "Bank of America N.A",
            "Bank of Armenia, N.A.",
        ),
        (TEXT, {"x": "case_sensitive"}, "5 mW’s", "5  mW's", "5 MW's"),
        (many(WHOLE), {"x": "ordered"}, [1, 2, 3, 4], [1, 2, 3, 4], [4, 3, 2, 1]),
        (many(NUMBER), {"x": ["ordered", {"within": 1}]}, [10, 20], [11, 19], [19, 11]),
        (many(NUMBER), {"x": {"within": 1}}, [2, 1], [1.5, 3], [3, 3]),
        (
            many(ITEM),
            {"x.q": {"within": 1}},
            [{"q": 1}, {"q": 5}],
            [{"q": 6}, {"q": 2}],
            [{"q": 7}, {"q": 2}],
        ),
        (
            many(obj(t=many(TEXT))),
            {"x": "ordered"},
            [{"t": ["a", "b"]}, {"t": ["c"]}],
            [{"t": ["b", "a"]}, {"t": ["c"]}],
            [{"t": ["c"]}, {"t": ["a", "b"]}],
        ),
        (
            obj(a=TEXT, b=TEXT),
            {"x": "fuzzy", "x.b": {"fuzzy": False}},
            {"a": "Springfield", "b": "Springfield"},
            {"a": "Springfeld", "b": "Springfield"},
            {"a": "Springfield", "b": "Springfeld"},
        ),
    ],
)
def test_match_sets_how_close_is_right(grade, field, match, expected, accepted, refused):
    graded = (grade(obj(x=field), {"x": expected}, {"x": each}, match=match) for each in (accepted, refused))
    assert [each.metrics["correct"] for each in graded] == [1, 0]


@pytest.mark.parametrize(
    ("match", "said"),
    [
        ({"totl": "fuzzy"}, 'Did you mean "total"'),
        ({"items.qq": "fuzzy"}, 'Did you mean "items.q"'),
        ({"items.n": "fuzy"}, 'Did you mean "fuzzy"'),
        ({"items.n": "case"}, 'Did you mean "case_sensitive"'),
        ({"total": {"withn": 1}}, 'Did you mean "within"'),
        ({"total": {"within": -1}}, "within must be at least 0"),
        ({"total": {"relative": 5}}, "relative must be less than 1"),
        ({"items.n": {"fuzzy": 90}}, "fuzzy must be at most 1"),
        ({"total": 0.01}, "write a tolerance as"),
        ({"total": None}, "cannot be null"),
        ({"total": ["ordered", []]}, "ordered is for a list"),
        ({"total": "fuzzy"}, "fuzzy is for a text"),
        ({"items.n": {"within": 1}}, "within is for a number"),
    ],
)
def test_a_wrong_match_is_refused(study, match, said):
    with pytest.raises(InputError, match=rf"study\.yaml: match.*{said}"):
        flowassay.load_study(study(obj(total=NUMBER, items=many(ITEM)), [{}], match=match))


@pytest.mark.parametrize(
    ("field", "expected", "said"),
    [
        (NUMBER, "sixty", 'x is "sixty"'),
        (NUMBER, "yes", 'x is "yes", which is not a number'),
        (NUMBER, "1,234", "could be 1234 or 1.234"),
        (WHOLE, 1.5, "x must be a whole number"),
        (FLAG, 5, "not yes or no"),
        (many(ITEM), [{"q": 1}, {"q": "two"}], r'x\[1\]\.q is "two"'),
        (many(NUMBER | {"minimum": 0}), [1, -1], r"x\[1\] must be at least 0"),
        (many({"enum": ["red"]}), [{"any_of": ["red", "reed"]}], r'"reed" for x\[0\]\. Did you mean "red"'),
        (maybe(obj(name=TEXT)), {"nmae": "a", "names": "b"}, 'Did you mean "name"'),
        (ITEM | {"additionalProperties": False}, {"colour": "a"}, 'no field "colour" to expect in x'),
        (TEXT | {"pattern": "^ORD-[0-9]{6}$"}, "ORD-12345", "x must match the pattern"),
        (TEXT, ["a", "b"], "x must be text"),
        (ITEM, "a", "x must be an object"),
        (TEXT, {"any_of": []}, "x has an empty any_of"),
        (many(DATE), ["2026-03-04", "soon"], r"x\[1\] is .*no date"),
    ],
)
def test_an_expected_value_that_no_answer_can_have_is_refused(study, field, expected, said):
    with pytest.raises(InputError, match=rf"cases\.jsonl, line 2.*{said}"):
        flowassay.load_study(study(obj(x=field), [{}, {"x": expected}]))


def test_gold_with_irregularities_is_usable_and_pointed_out(study, cli):
    schema = obj(order=TEXT | {"pattern": "^ORD-1$"}, who=obj(["name"], name=TEXT))
    path = study(schema, [{"order": "ord‑1", "who": {"name": None, "age": 3}}])
    printed = cli("validate", path, exit=1)
    assert "is valid" in printed and "expects no who.name" in printed and "expects who.age" in printed
    with pytest.raises(InputError, match='no field "colour"'):
        flowassay.load_study(study(schema, [{"colour": "red"}]))


def test_cells_are_typed_by_every_option_of_their_field(study, tmp_path):
    path = study(obj(rank={"anyOf": [WHOLE, TEXT]}, code=WHOLE, total=NUMBER), [])
    path.write_text(path.read_text().replace("cases.jsonl", "cases.csv"))
    rows = ["id;input;expected.rank;expected.code;expected.total", "a;x;1;9007199254740993;9,50"]
    (tmp_path / "cases.csv").write_text("\n".join([*rows, "b;y;DSQ;n/a;1,234"]))
    assert [case.expected for case in flowassay.load_study(path).cases] == [
        {"rank": 1, "code": 9007199254740993, "total": 9.5},
        {"rank": "DSQ", "code": None, "total": 1.234},
    ]


def test_missed_invented_and_wrong_are_told_apart(grade):
    schema = obj(total=NUMBER, note=TEXT, items=many(ITEM))
    expected = {"total": 5, "note": None, "items": [{"n": "tea", "q": 1}, {"n": "jam", "q": 2}, {"n": "egg"}]}
    graded = grade(
        schema, expected, {"total": 5, "note": "hi", "items": [{"n": "egg"}, {"n": "tea", "q": 3}]}
    )
    assert [(each.code, each.message) for each in graded.findings] == [
        ("invented-value", 'note is "hi", which is not expected.'),
        ("wrong-value", "items[1].q is 3; expected 1."),
        ("missed-value", 'items[1] is missed; expected {"n": "jam", "q": 2}.'),
    ]
    wanted = {"precision": 3 / 5, "recall": 3 / 6, "f1": 6 / 11, "f1.total": 1, "f1.note": 0, "correct": 0}
    wanted |= {"recall.items": 2 / 5, "f1.items.n": 4 / 5, "f1.items.q": 0, "compliant.items": 1}
    wanted |= {"values_missed": 2, "values_invented": 1, "values_wrong": 1}
    assert {name: graded.metrics[name] for name in wanted} == pytest.approx(wanted)


def test_a_misspelt_item_is_wrong_and_another_is_invented(grade):
    graded = grade(obj(x=many(TEXT)), {"x": ["Bank of Montreal", "UBS"]}, {"x": ["Acme", "Bank of Montral"]})
    assert [(each.code, each.node) for each in graded.findings] == [
        ("wrong-value", "x[1]"),
        ("missed-value", "x[1]"),
        ("invented-value", "x[0]"),
    ]


@pytest.mark.parametrize("expected", [{"x": "a"}, {"x": None}])
def test_an_unreadable_answer_earns_nothing(grade, expected):
    metrics = grade(obj(x=TEXT), expected, "Sorry.").metrics
    assert {metrics[name] for name in ("precision", "recall", "f1", "f1.x", "correct", "correct.x")} == {0}


def test_one_dropped_step_does_not_spoil_the_later_ones(grade):
    graded = grade(obj(x=many(TEXT)), {"x": list("abcde")}, {"x": list("bcde")}, match={"x": "ordered"})
    assert (graded.metrics["precision"], graded.metrics["recall"]) == (1, 0.8)


@pytest.mark.parametrize("opening", ["The borrower shall give notice " * 20, "借款人应当提前通知" * 40])
def test_a_long_text_is_shown_where_it_differs(grade, opening):
    expected, answer = (
        f"{opening}three days{' and so on' * 30}",
        f"{opening.upper()}seven days{' and so on' * 30}",
    )
    [finding] = grade(obj(x=TEXT), {"x": expected}, {"x": answer}).findings
    assert "seven days" in finding.message and "three days" in finding.message and len(finding.message) < 220


def errors_by_brute_force(expected, answer, is_ordered):
    """The fewest leaves without an equal, over every way to pair the items of every list."""

    def errors(first, second):
        if isinstance(first, dict) and "any_of" in first:
            return min(errors(option, second) for option in first["any_of"])
        if isinstance(first, dict) or isinstance(second, dict):
            return sum(errors((first or {}).get(key), (second or {}).get(key)) for key in "abt")
        if isinstance(first, list) or isinstance(second, list):
            return of_lists(first or [], second or [], False)
        return 0 if first == second else (first is not None) + (second is not None)

    def of_lists(first, second, keeps_order):
        return min(
            sum(errors(first[row], second[column]) for row, column in zip(rows, columns, strict=True))
            + sum(errors(each, None) for row, each in enumerate(first) if row not in rows)
            + sum(errors(None, each) for column, each in enumerate(second) if column not in columns)
            for count in range(min(len(first), len(second)) + 1)
            for rows in combinations(range(len(first)), count)
            for columns in (combinations if keeps_order else permutations)(range(len(second)), count)
        )

    return of_lists(expected, answer, is_ordered)


def lists_of(leaf):
    item = st.fixed_dictionaries({}, optional={"a": leaf, "b": leaf, "t": st.lists(leaf, max_size=3)})
    return st.lists(item, max_size=4)


LEAF = st.sampled_from([1, 2, 3, None])


@settings(max_examples=300)
@given(
    lists_of(LEAF | st.fixed_dictionaries({"any_of": st.lists(LEAF, min_size=1)})),
    lists_of(LEAF),
    st.booleans(),
)
def test_no_pairing_has_fewer_errors(expected, answer, is_ordered):
    totals = compare(expected, answer, Field.of(None, {"": {"ordered": is_ordered}})).totals()
    errors = 2 * totals["wrong"] + totals["missed"] + totals["invented"]
    assert errors == errors_by_brute_force(expected, answer, is_ordered)


def orders(count):
    return [
        {"id": f"order {n}", "total": n + 0.5, "city": f"city {n % 7}", "tags": [f"t{n % 5}", f"u{n % 3}"]}
        for n in range(count)
    ]


def test_hundreds_of_objects_are_paired_quickly():
    expected = orders(400)
    answer = [each | {"total": -1} for each in random.Random(0).sample(expected, 390)]
    started = time.process_time()
    assert compare(expected, answer, Field.of(None)).totals() == {"right": 1560, "wrong": 390, "missed": 50}
    assert time.process_time() - started < 5


def test_lists_too_long_to_weigh_are_still_paired(monkeypatch):
    sizes, gains = [], pairing._gains
    monkeypatch.setattr(pairing, "MOST_PAIRS", 10_000)
    monkeypatch.setattr(
        pairing, "_gains", lambda a, b, field: sizes.append(len(a) * len(b)) or gains(a, b, field)
    )
    expected = [{"id": f"order {n}", "total": n} for n in range(2000)]
    answer = [each | {"total": -1} if each["total"] % 2 else each for each in reversed(expected)]
    assert compare(expected, answer, Field.of(None)).totals() == {"right": 3000, "wrong": 1000}
    nested = compare([{"all": expected}], [{"all": answer}], Field.of(None))
    assert nested.totals() == {"right": 3000, "wrong": 1000} and max(sizes) <= 10_000


def sampled(server, cli, path, run, replies):
    """Runs a study in which each arm's model answers case n with the nth of its replies."""
    server.reply = lambda request: json.dumps(
        replies[request["model"]][int(request["messages"][-1]["content"])]
    )
    cli("run", path, "--run", run)
    scores = flowassay.load(run).scores
    return scores.pivot_table("value", ["arm", "case"], "metric")


def test_f1_can_decide_and_is_shown(study, server, cli, tmp_path, stages):
    lenders = [f"Lender {n}" for n in range(137)]
    replies = {"most": [{"lenders": lenders[:129]}] * 12, "few": [{"lenders": lenders[:10]}] * 12}
    keys = {"metric": "f1", "require": {"recall": 0.8, "precision.lenders": 0.8}}
    arms = {name: server.arm(name) for name in replies}
    path = study(obj(lenders=many(TEXT)), [{"lenders": lenders}] * 12, arms=arms, **keys)
    means = sampled(server, cli, path, tmp_path / "run", replies).groupby("arm").mean()
    assert means["f1"].to_dict() == pytest.approx({"most": 258 / 266, "few": 20 / 147})
    assert means["usable"].max() == 0
    shown = stages(flowassay.load(tmp_path / "run"), "05_error_taxonomy")
    assert shown["decision"][["decision", "arm"]].iloc[0].tolist() == ["ship", "most"]
    assert shown["partial_credit"].set_index("arm")["values_missed"].to_dict() == {"most": 8, "few": 127}
    assert "missed-value" in shown.html and "94.2%" in shown.html


def test_a_new_match_regrades_without_a_call(study, server, cli, tmp_path):
    for match, right in [({}, 0), ({"total": {"within": 0.01}}, 1), ({}, 0)]:
        path = study(obj(total=NUMBER), [{"total": "19.99"}], arms={"a": server.arm()}, match=match)
        scores = sampled(server, cli, path, tmp_path / "run", {"m": [{"total": 20}]})
        assert (scores["usable"].tolist(), len(server.requests)) == ([right], 1)


def test_a_users_own_f1_takes_the_place_of_ours(study, server, cli, tmp_path):
    path, run = study(obj(x=TEXT), [{"x": "a"}], arms={"a": server.arm()}), tmp_path / "run"
    sampled(server, cli, path, run, {"m": [{"x": "a"}]})
    (tmp_path / "own.py").write_text("def f1(case, trial):\n    return 25")
    cli("score", run, f"{tmp_path / 'own.py'}:f1")
    assert flowassay.load(run).scores.query("metric == 'f1'")["value"].tolist() == [25]
    assert flowassay.load(run).metrics["f1"].maximum is None


def leaves_in(value):
    """Each container and key under which the value has a leaf."""
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(each, dict | list):
            yield from leaves_in(each)
        elif each not in (None, ""):
            yield value, key


def damaged(gold, dropped=0, invented=0):
    answer, draw = copy.deepcopy(gold), random.Random(0)
    for container, key in draw.sample(list(leaves_in(answer)), dropped):
        container[key] = None
    nested = [each for each, _ in leaves_in(answer) if each is not answer]
    for number in range(invented):
        container = draw.choice(nested)
        if isinstance(container, list):
            container.insert(0, f"made up {number}")
        else:
            container[f"extra{number}"] = "made up"
    return shuffled(answer, draw)


def shuffled(value, draw):
    if isinstance(value, list):
        return [shuffled(each, draw) for each in draw.sample(value, len(value))]
    return {key: shuffled(each, draw) for key, each in value.items()} if isinstance(value, dict) else value


@pytest.mark.parametrize("name", ["credit_agreement", "swimming"])
def test_f1_falls_in_step_on_real_gold_records(outside, study, server, cli, tmp_path, name):
    folder = outside / "documents" / name
    golds = [json.loads(path.read_text()) for path in sorted(folder.glob("*.gold.json"))]
    harms = {
        "gold": (0, 0),
        "less1": (1, 0),
        "less8": (8, 0),
        "more1": (0, 1),
        "more8": (0, 8),
        "both": (4, 4),
    }
    replies = {arm: [damaged(gold, *harm) for gold in golds] for arm, harm in harms.items()}
    schema = json.loads((folder / f"{name}-schema.json").read_text())
    path = study(schema, golds, arms={arm: server.arm(arm) for arm in harms})
    scores = sampled(server, cli, path, tmp_path / "run", replies)
    assert len(golds) >= 5 and scores["usable"]["gold"].tolist() == [1] * len(golds)
    for number, gold in enumerate(golds):
        size = len(list(leaves_in(gold)))
        for arm, (dropped, invented) in harms.items():
            row, kept = scores.loc[arm, f"c{number}"], size - dropped
            assert row["f1"] == pytest.approx(2 * kept / (size + kept + invented))
            assert row[["values_missed", "values_invented", "values_wrong"]].tolist() == [
                dropped,
                invented,
                0,
            ]


RECEIPT = obj(["shop", "total"], shop=TEXT, total=NUMBER)
RIGHT, OTHER = '{"shop": "Aldi", "total": 9.5}', '{"shop": "Lidl Stores Limited", "total": 12}'


def fenced(text):
    return f"\n```json\n{text}\n```\n"


@pytest.mark.parametrize(
    "reply",
    [
        f"{fenced(OTHER)}Final answer: {RIGHT}",
        f"Answer: {OTHER}\n**Final Answer**\n\n{RIGHT}",
        f"A first draft:{fenced(OTHER)}{RIGHT}",
        f"{fenced(OTHER)}Wait, I misread the shop. Here it is again:\n{RIGHT}",
        f"{fenced(OTHER)}The answer is {RIGHT}",
        f"{fenced(OTHER)}The final JSON would be:{fenced(RIGHT)}",
        f"草稿：{fenced(OTHER)}最终答案：{RIGHT}",
        f"{fenced(json.dumps(RECEIPT))}{RIGHT}",
        f"{RIGHT}\nIt meets{fenced(json.dumps(RECEIPT))}",
        f"{fenced(json.dumps(RECEIPT['properties']))}{RIGHT}",
        f"{RIGHT}\nFor example, another receipt gives:{fenced(OTHER)}",
        f"It lists goods, e.g. milk. Here it is:{fenced(RIGHT)}Example output:{fenced(OTHER)}",
        f"For example: {OTHER}\nThat was an example, and the real one is {RIGHT}",
        f"{RIGHT}\nIf it were from Lidl, the answer would be {OTHER}.",
        f'{RIGHT}\nThe shape is{fenced("""{"shop": "<name>", "total": 0}""")}',
        f'{RIGHT}\nThe shape is {{"shop": ..., "total": ...}}',
        f'{RIGHT}\nI wrote {{"total": 9.5}} since tax is included.',
        f'You sent{fenced("""{"text": "Aldi shop, total 9.50", "id": 4}""")}{RIGHT}',
        f'{RIGHT}{fenced("""{"total": 9.50, "shop": "Aldi"}""")}',
        f"<|channel|>analysis<|message|>{fenced(OTHER)}<|end|><|start|>assistant<|channel|>final<|message|>{RIGHT}",
        f"<|channel|>final<|message|>{RIGHT}<|end|><|start|>assistant<|channel|>analysis<|message|>{OTHER}",
        f"analysisMaybe{fenced(OTHER)}assistantfinal{RIGHT}",
    ],
)
def test_the_answer_is_found(grade, reply):
    assert grade(RECEIPT, json.loads(RIGHT), reply).metrics["usable"] == 1


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (f"{OTHER}\n{RIGHT}", "two-answers"),
        (f"{fenced(RIGHT)}or{fenced(OTHER)}", "two-answers"),
        (f"Final answer: {OTHER} or {RIGHT}", "two-answers"),
        (f"Answer: {OTHER}\nAnswer: {RIGHT}", "two-answers"),
        (f"{OTHER}\nActually, it could also be {RIGHT}", "two-answers"),
        (f"{OTHER}\nAn alternative answer: {RIGHT}", "two-answers"),
        (f"{OTHER}\nThat should be correct.\n{RIGHT}", "two-answers"),
        ('{"shop": "Aldi", "total": 12, "total": 9.5}', "key-twice"),
        (f"<|channel|>analysis<|message|>{RIGHT}", "no-json"),
        (f"<|channel|>analysis<|message|>{RIGHT}<|end|><|channel|>final<|message|>I cannot.", "no-json"),
        (f"{fenced(RIGHT)}Final answer: {OTHER[:-3]}", "truncated"),
    ],
)
def test_a_reply_that_settles_on_nothing_is_not_usable(grade, reply, code):
    graded = grade(RECEIPT, json.loads(RIGHT), reply)
    assert ([each.code for each in graded.findings], graded.metrics["usable"]) == ([code], 0)


def test_two_answers_are_sent_back_for_repair(study, server, cli, tmp_path):
    server.reply = lambda request: RIGHT if len(request["messages"]) > 2 else f"{OTHER}\n{RIGHT}"
    cli(
        "run",
        study(RECEIPT, [json.loads(RIGHT)], arms={"a": server.arm(repairs=1)}),
        "--run",
        tmp_path / "run",
    )
    assert "different answers" in server.requests[1]["messages"][-1]["content"]
    assert flowassay.load(tmp_path / "run").trials["termination"].tolist() == ["repaired"]


@pytest.mark.parametrize(
    ("expected", "given", "is_alike"),
    [
        ("2016-09-05", "2016-05-09", False),
        ("take 1.5 mg daily", "take 5.1 mg daily", False),
        ("Balance -500 USD", "Balance 500 USD", False),
        ("12 Main Street Apt 4", "4 Main Street Apt 12", False),
        ("1600 Amphitheatre Parkway", "Amphitheatre Parkway", False),
        ("Orion Credit Fund II", "Orion Credit Fund III", False),
        ("a fee of $500", "a fee of €500", False),
        ("Senior C++ developer", "Senior C# developer", False),
        ("USD 1,000,000 facility", "USD 1000000 facility", True),
        ("12 Main Street, Apt. 4", "12 Main Stret Apt 4", True),
    ],
)
def test_a_fuzzy_text_keeps_its_numbers_and_signs(expected, given, is_alike):

    assert is_same(expected, given, Field.of({"type": "string"}, {"": {"fuzzy": True}})) == is_alike


@pytest.mark.parametrize(
    ("expected", "given", "is_right"),
    [({}, {"qty": 1}, True), ({"qty": 1}, {}, True), ({}, {"qty": 2}, False), ({"qty": 2}, {}, False)],
)
def test_a_field_that_is_left_out_has_its_default(expected, given, is_right):
    item = {"type": "object", "properties": {"sku": TEXT, "qty": {"type": "integer", "default": 1}}}
    sku = {"sku": "A1"}
    assert matches({"item": sku | expected}, {"item": sku | given}, obj(item=item)) == is_right
