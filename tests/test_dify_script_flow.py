"""Which outputs of a script made-up data reaches. In each, `s` is made up and `a` is the test's."""

import textwrap

import pytest

from flowassay.platforms.dify.engine import javascript_flow, python_flow

ROUTE = "'x' if a > 5 else 'y'"
SURE, HANDED_ON, DOUBTED = {False}, {None}, {True}


def ways(flow, code):
    found = list(flow.outputs_reached(code, ["s"], ["a", "s"]))
    return [{way for each, way in found if each == key} or DOUBTED for key in "rt"]


@pytest.mark.parametrize(
    ("body", "route", "text"),
    [
        (f"return {{'r': {ROUTE}, 't': s}}", SURE, HANDED_ON),
        (f"r = {ROUTE}\nout = {{'r': r, 't': f'{{r}}: {{s.strip()}}'}}\nreturn out", SURE, HANDED_ON),
        ("if a > 5:\n  return {'r': 'x', 't': s}\nreturn {'r': 'y', 't': s}", SURE, HANDED_ON),
        ("import json\nt = json.loads(s)\nreturn {'r': json.dumps(a), 't': t}", SURE, DOUBTED),
        ("s = s[:5]\nreturn {'r': a, 't': s}", SURE, DOUBTED),
        ("r = 'x'\nif 'urgent' in s:\n  r = 'y'\nreturn {'r': r, 't': s}", DOUBTED, HANDED_ON),
        ("if 'urgent' in s:\n  return {'r': 'y', 't': s}\nreturn {'r': 'x', 't': s}", DOUBTED, DOUBTED),
        ("r = []\nq = r\nq.append(s)\nreturn {'r': len(r), 't': s}", DOUBTED, HANDED_ON),
        ("r = []\nreturn {'t': r.append(s), 'r': len(r)}", DOUBTED, DOUBTED),
        ("r = 1\ntry:\n  int(s)\n  r = 2\nexcept ValueError: pass\nreturn {'r': r, 't': 1}", DOUBTED, SURE),
        (
            "try:\n  return {'r': 1, 't': int(s)}\nexcept ValueError:\n  return {'r': 2, 't': 0}",
            DOUBTED,
            DOUBTED,
        ),
        ("def f(): return s\nreturn {'r': f(), 't': a}", DOUBTED, SURE),
        ("return {'r': locals()['s'], 't': a}", DOUBTED, DOUBTED),
        ("return {'r': a, 't': a, **eval(s)}", DOUBTED, DOUBTED),
    ],
)
def test_python(body, route, text):
    assert ways(python_flow, f"def main(a, s):\n{textwrap.indent(body, '  ')}") == [route, text]


@pytest.mark.parametrize(
    ("body", "route", "text"),
    [
        ("const r = a > 5 ? 'x' : 'y'; return {r, t: s}", SURE, HANDED_ON),
        (
            "if (a > 5) return {'r': 'x', t: `${a}: ${s}`}; return {r: 'y', t: s.trim() + '.'}",
            SURE,
            HANDED_ON,
        ),
        ("return {r: s.length > 5, t: s}", DOUBTED, DOUBTED),
        ("if (s) return {r: 1, t: s}; return {r: 2, t: s}", DOUBTED, DOUBTED),
        ("function f() { return {t: s} }; return {r: f().t, t: 1}", DOUBTED, DOUBTED),
        ("return {r: arguments[0].s, t: s}", DOUBTED, DOUBTED),
    ],
)
def test_javascript(body, route, text):
    assert ways(javascript_flow, f"function main({{a, s}}) {{ {body} }}") == [route, text]
