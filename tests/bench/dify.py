"""The Dify engine: the CPU of a run beside bare graphon's, the cost of a script, and memory with many runs at once.

It needs `flowassay engine install dify`. People's exports are measured too, where they are beside the checkout.
"""

import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from unittest.mock import patch

import msgspec
import psutil

from bench.engines import memory
from exports import CHECKERS, condition, dify, end, if_else, llm, start
from flowassay.platforms.dify.engine import installing
from flowassay.platforms.dify.engine.jobs import Job
from flowassay.platforms.dify.engine.running import DifyEngine
from flowassay.platforms.dify.engine.samples import sample_tests
from flowassay.platforms.dify.engine.standins import StandIns
from flowassay.platforms.testing.engine import ModelAnswer, NoEngine
from flowassay.platforms.testing.fixtures import Test
from flowassay.platforms.testing.services import Services
from flowassay.platforms.testing.worker import Copy, Worker
from flowassay.platforms.unit.testfile import read_workflow

sys.path.append(str(Path(__file__).parents[1] / "engines"))
from dify_building import chain, run, script

ROUNDS = 20
EXPORTS = Path(__file__).parents[3] / "shared" / "data" / "dify"
ASK = chain(start(q="paragraph"), llm("ask", "Say {{#start.q#}}"), end("ask.text"))


def cpu_of(function, *arguments):
    before, own = others(), time.process_time()
    function(*arguments)
    own = time.process_time() - own
    return own + others() - before


def others():
    """Seconds that the processes below this one have used, read from Linux's clock for each process."""
    return sum(time.clock_gettime((~each.pid << 3) | 2) for each in psutil.Process().children(recursive=True))


def workflows():
    check = if_else("check", condition("start.q", "not empty"))
    nodes = [start(q="paragraph"), check, llm("a", "{{#start.q#}}"), llm("b", "{{#a.text#}}"), end("b.text")]
    yield from (
        CHECKERS["dify"].check(each).workflow for each in (ASK, dify(nodes, "start check:true a b end"))
    )
    yield from (read_workflow(each, None)[0] for each in sorted(EXPORTS.glob("*.yml")))


def recorded(engine, services):
    """Give a run's trace, each node's replies, and the scripts' replies in order."""
    replies, scripts, answer = defaultdict(list), [], StandIns.answer

    def recording(self, call):
        reply = answer(self, call)
        replies[call["node"]].append(reply)
        scripts.extend([reply] if call["call"] == "script" else [])
        return reply

    with patch.object(StandIns, "answer", recording):
        return engine.run(services), replies, scripts


def both_costs(workflow, bare):
    """Give the CPU of a whole run, and of graphon alone. Scripts are answered from a recording in both."""
    test = msgspec.convert(sample_tests(workflow)[0], Test)
    engine = DifyEngine(workflow)

    def services():
        return Services(test, {}, frozenset(), complete=False)

    trace, replies, scripts = recorded(engine, services())
    if trace.stops or trace.unserved:
        return None
    job = Job(engine.export, workflow, services()).message | {"replies": replies}
    ran = bare.request(job | {"rounds": 1}, print, 120)
    assert set(ran) == {name for name in trace.ran if not workflow.nodes[name].type.endswith("-start")}
    queue = iter(scripts * ROUNDS)
    with patch.object(StandIns, "_script", lambda self, call: next(queue)):
        ours = cpu_of(lambda: [DifyEngine(workflow).run(services()) for _ in range(ROUNDS)])
    return ours / ROUNDS, cpu_of(bare.request, job | {"rounds": ROUNDS}, print, 600) / ROUNDS


def speed():
    ours = installing.workers().engine
    mounts = ours.mounts | {"/engine/bare.py": Path(__file__).with_name("_bare_dify.py")}
    worker = Worker([*ours.command[:-1], "bare"], mounts, ours.environment)
    bare = Copy(worker)
    mine, theirs = zip(*filter(None, (both_costs(each, bare) for each in workflows())), strict=True)
    worker.stop()
    ratio, worst = sum(mine) / sum(theirs), max(a / b for a, b in zip(mine, theirs, strict=True))
    print(
        f"A run takes {1000 * median(mine):.1f} ms of CPU, and {1000 * median(theirs):.1f} ms on the bare engine "
        f"(medians of {len(mine)} apps). In all it costs {ratio:.2f} times as much, and at worst {worst:.2f} "
        "(target: at most 2)"
    )
    return ratio <= 2


def scripts():
    def seconds(app):
        began = time.perf_counter()
        assert run(app).outputs
        return time.perf_counter() - began

    apps = chain(start(), end("sys.user_id")), chain(start(), script("return {'out': ''}"), end("code.out"))
    without, with_one = (median(seconds(app) for _ in range(ROUNDS)) for app in apps)
    print(f"A script adds {1000 * (with_one - without):.0f} ms")


def many_at_once(count=64):
    peak = []
    together = threading.Barrier(count, action=lambda: peak.append(memory()))

    def model(call):
        together.wait(120)
        return ModelAnswer("ok")

    before = memory()
    with ThreadPoolExecutor(count) as pool:
        assert all(pool.map(lambda _: run(ASK, model=model, input={"q": "hi"}).outputs, range(count)))
    print(
        f"With {count} runs waiting for a model, each adds {(peak[0] - before) / count:.0f} MB to {before:.0f} MB"
    )


def main():
    try:
        DifyEngine.require()
    except NoEngine as problem:
        return print(f"Skipped. {problem}")
    is_fast = speed()
    scripts()
    many_at_once()
    sys.exit(not is_fast)
