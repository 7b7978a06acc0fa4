"""The n8n engine: its cost beside the bare engine's, its memory, its references, and the defects that it catches.

It needs `flowassay engine install n8n`. MUTANTS is how many seeded defects to try.
"""

import os
import sys
import time
from pathlib import Path
from statistics import median
from unittest.mock import patch

import psutil

from flowassay.platforms.n8n.engine import installing
from flowassay.platforms.n8n.engine.standins import StandIns
from flowassay.platforms.testing.engine import NoEngine
from flowassay.platforms.testing.worker import Worker

sys.path.append(str(Path(__file__).parents[1] / "engines"))
from benchmark import cases, graph, is_caught, sampled_mutants, suite_of
from building import N8N

ROUNDS = 5


def memory():
    """Megabytes that this process and the engine's hold, with what they share counted once."""
    ours = psutil.Process()
    return sum(each.memory_full_info().pss for each in (ours, *ours.children(recursive=True))) / 1e6


def references():
    passes, peak = [], 0
    for _ in range(2):
        installing.worker().stop()
        began, results = time.perf_counter(), []
        for case in cases():
            results.append(list(suite_of(case).run(graph(case["reference"]))))
            peak = max(peak, memory())
        passes.append(results)
        passed, tests = sum(all(each.passed for each in own) for own in results), sum(map(len, results))
        print(
            f"References that pass: {passed} of {len(results)} ({tests} tests, {time.perf_counter() - began:.0f} s)"
        )
    print(f"Both runs are alike: {passes[0] == passes[1]}. Most memory: {peak:.0f} MB (target: under 1,000)")
    return passed == len(results) and passes[0] == passes[1] and peak < 1000


def bare_worker():
    ours = installing.worker()
    mounts = ours.mounts | {"/engine/bare.js": Path(__file__).with_name("bare_n8n.js")}
    return Worker([*ours.command[:-1], "/engine/bare.js"], mounts, ours.environment)


def needs_only_http(case):
    """The bare engine has no database, model, approver or clock."""
    kinds = [node["type"] for node in case["reference"]["nodes"]]
    others = any("postgres" in kind or "langchain" in kind for kind in kinds)
    return kinds[0].endswith("webhook") and not others and "sendAndWait" not in str(case["reference"])


def recorded_replies(case, test):
    replies, answer = [], StandIns.answer

    def recording(self, call):
        reply = answer(self, call)
        replies.extend([reply] if call["call"] == "http" else [])
        return reply

    with patch.object(StandIns, "answer", recording):
        return next(suite_of(case).run(graph(case["reference"]), [test])).trace.ran, replies


def seconds(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def speed():
    bare, ours, theirs = bare_worker(), [], []
    for case in filter(needs_only_http, cases()):
        suite, workflow = suite_of(case), graph(case["reference"])
        for test in suite.tests:
            ran, replies = recorded_replies(case, test)
            job = {"export": case["reference"], "body": test.input, "replies": replies}
            assert bare.request(job, print, 120) == ran, case["id"]
            mine = [seconds(next, suite.run(workflow, [test])) for _ in range(ROUNDS)]
            bares = [seconds(bare.request, job, print, 120) for _ in range(ROUNDS)]
            ours.append(median(mine))
            theirs.append(median(bares))
    bare.stop()
    ratio = sum(ours) / sum(theirs)
    print(
        f"A test takes {1000 * median(ours):.0f} ms, and {1000 * median(theirs):.0f} ms on the bare engine (medians "
        f"of {len(ours)}). In all it costs {ratio:.2f} times as much (target: at most 1.5)"
    )
    return ratio <= 1.5


def defects():
    mutants, possible = sampled_mutants(int(os.environ.get("MUTANTS", 1000)))
    missed = [f"{case['id']}: {words}" for case, words, workflow in mutants if not is_caught(case, workflow)]
    share = 1 - len(missed) / len(mutants)
    print(*missed, sep="\n")
    print(
        f"Mutants that fail: {share:.1%} of {len(mutants):,}, drawn from {possible:,} (target: at least 98%)"
    )
    return share >= 0.98


def main():
    try:
        N8N.engine.require()
    except NoEngine as problem:
        return print(f"Skipped. {problem}")
    sys.exit(not all([references(), speed(), defects()]))
