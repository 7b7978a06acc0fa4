"""Sampling's CPU against a bare litellm loop and the peers, and its throughput when replies are slow.

Every contender is a process of its own that sends the same prompts to one loopback server.
"""

import asyncio
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from aiohttp import web

TRIALS, CONCURRENCY = 2000, 64
LATENCY, SLOW_CONCURRENCY, SLOW_ROUNDS = 1, 32, 20
PARAMETERS = {"temperature": 0.3, "top_p": 0.9, "max_tokens": 1024}
PROMPT = "Extract the ticket's category and order number as JSON."
SCHEMA = {
    "type": "object",
    "properties": {"category": {"enum": ["refund", "delivery"]}, "order": {"type": "string"}},
    "required": ["category", "order"],
}
ANSWER = json.dumps({"category": "delivery", "order": "A-1042"})
QUIET = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_MODE": "PRODUCTION",
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_SHARING": "1",
    "PROMPTFOO_DISABLE_REMOTE_GENERATION": "1",
}
READ_JOB = "import json; job = json.load(open('job.json'))"
LITELLM = f"""{READ_JOB}
import asyncio, litellm
pending = iter(job["inputs"])
async def worker():
    for text in pending:
        messages = [dict(role="system", content=job["prompt"]), dict(role="user", content=text)]
        await litellm.acompletion(
            "openai/m", messages, api_base=job["url"], api_key="none", max_retries=0, **job["parameters"]
        )
async def main():
    await asyncio.gather(*(worker() for _ in range(job["concurrency"])))
asyncio.run(main())
"""
INSPECT = f"""{READ_JOB}
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.solver import generate, system_message
task = Task([Sample(text) for text in job["inputs"]], solver=[system_message(job["prompt"]), generate()])
[log] = eval(
    task, model="openai-api/local/m", model_base_url=job["url"], display="none", log_dir="logs",
    max_connections=job["concurrency"], **job["parameters"],
)
assert log.status == "success", log.error
"""


class Server:
    """Answers after `latency`, and notes when each request came and was answered."""

    def __init__(self):
        self.latency, self.spans = 0, []
        application = web.Application()
        application.router.add_post("/v1/chat/completions", self.complete)
        loop, runner = asyncio.new_event_loop(), web.AppRunner(application, access_log=None)
        loop.run_until_complete(runner.setup())
        loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start())
        self.origin = f"http://127.0.0.1:{runner.addresses[0][1]}"
        self.url = f"{self.origin}/v1"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def complete(self, request):
        came = time.perf_counter()
        await request.read()
        await asyncio.sleep(self.latency)
        self.spans.append((came, time.perf_counter()))
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": ANSWER}}
        usage = {"prompt_tokens": 40, "completion_tokens": 15, "total_tokens": 55}
        head = {"id": "x", "object": "chat.completion", "created": 1, "model": "m"}
        return web.json_response(head | {"choices": [choice], "usage": usage})


def write_job(folder, url, trials, concurrency):
    """The same work, in each contender's own format."""
    inputs = [
        f"Ticket {number}: order A-1042 has not arrived, and it is two weeks late."
        for number in range(trials)
    ]
    job = {
        "url": url,
        "prompt": PROMPT,
        "inputs": inputs,
        "concurrency": concurrency,
        "parameters": PARAMETERS,
    }
    study = {"kind": "extraction", "cases": "cases.jsonl", "prompt": "prompt.md", "schema": "schema.json"}
    study |= {"show_schema": False, "repeats": 1, "concurrency": concurrency, **PARAMETERS}
    study |= {"arms": {"a": {"model": "openai/m", "api_base": url}}}
    chat = [{"role": "system", "content": PROMPT}, {"role": "user", "content": "{{text}}"}]
    promptfoo = {
        "prompts": [json.dumps(chat)],
        "providers": [{"id": "openai:chat:m", "config": {"apiBaseUrl": url, "apiKey": "none", **PARAMETERS}}],
        "tests": [{"vars": {"text": text}} for text in inputs],
    }
    files = {"job.json": job, "study.yaml": study, "schema.json": SCHEMA, "promptfoo.json": promptfoo}
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    (folder / "prompt.md").write_text(PROMPT)
    cases = (json.dumps({"id": f"c{number}", "input": text}) for number, text in enumerate(inputs))
    (folder / "cases.jsonl").write_text("\n".join(cases))


def cpu_seconds(server, command, trials, concurrency):
    """User and system time of the whole process, start-up included."""
    server.spans.clear()
    with tempfile.TemporaryDirectory() as folder:
        write_job(Path(folder), server.url, trials, concurrency)
        # Whatever a peer still sends elsewhere ends at this server.
        proxies = {"HTTP_PROXY": server.origin, "HTTPS_PROXY": server.origin, "NO_PROXY": "127.0.0.1"}
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": folder,
            "LOCAL_API_KEY": "none",
            **QUIET,
            **proxies,
        }
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    assert len(server.spans) == trials, f"{command[:3]} made {len(server.spans)} requests, not {trials}"
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


FLOWASSAY = [sys.executable, "-m", "flowassay", "run", "study.yaml", "--run", "run"]


def against_peers(server, trials):
    peers = {
        "a bare litellm loop": ([sys.executable, "-c", LITELLM], 1.1),
        "Inspect": ([sys.executable, "-c", INSPECT], 0.5),
    }
    if promptfoo := shutil.which(os.environ.get("PROMPTFOO", "promptfoo")):
        options = f"eval -c promptfoo.json -j {CONCURRENCY} --no-cache --no-table --no-progress-bar"
        peers["promptfoo"] = [Path(promptfoo).absolute(), *options.split()], 0.5
    ours = cpu_seconds(server, FLOWASSAY, trials, CONCURRENCY)
    print(f"{trials:,} trials at concurrency {CONCURRENCY}: flowassay takes {ours:.1f} s of CPU.", flush=True)
    for name, (command, target) in peers.items():
        theirs = cpu_seconds(server, command, trials, CONCURRENCY)
        verdict = f" Target: at most {target}×, {'met' if ours <= target * theirs else 'MISSED'}."
        print(f"  {ours / theirs:.2f}× {name} ({theirs:.1f} s).{verdict}", flush=True)
    if not promptfoo:
        print("  Skipped promptfoo: it is not on the PATH, and PROMPTFOO does not name it.")


FUNCTION_ARM = """
import asyncio, json, sys, time, flowassay
study = json.load(open("study.yaml"))
if sys.argv[1] == "function":
    open("own.py", "w").write(f"def extract(text): return {sys.argv[2]!r}")
    study["arms"] = {"a": {"function": "own.py:extract"}}
json.dump(study, open("study.yaml", "w"))
loaded = flowassay.load_study("study.yaml")
if sys.argv[1] == "model":
    from flowassay.targets.model.wire import load_litellm
    load_litellm()
sample, started = flowassay.sample, time.process_time()
assert not asyncio.run(sample(loaded, "run", False)).missing
print(time.process_time() - started)
"""


def function_against_model(server, trials):
    """The CPU of sampling alone, after the imports."""
    seconds = {}
    for arm in ("function", "model"):
        with tempfile.TemporaryDirectory() as folder:
            write_job(Path(folder), server.url, trials, CONCURRENCY)
            command = [sys.executable, "-c", FUNCTION_ARM, arm, ANSWER]
            seconds[arm] = float(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)
    ratio = seconds["function"] / seconds["model"]
    print(
        f"A function arm takes {1000 * seconds['function'] / trials:.2f} ms of CPU a trial, {ratio:.2f}× a model arm. "
        f"Target: at most 0.25×, {'met' if ratio <= 0.25 else 'MISSED'}."
    )


def throughput(server, rounds):
    """Start-up ends with the first reply. Until then only a few requests go, in case the key is wrong."""
    server.latency = LATENCY
    cpu_seconds(server, FLOWASSAY, rounds * SLOW_CONCURRENCY, SLOW_CONCURRENCY)
    came, answered = zip(*server.spans, strict=True)
    later = sum(moment >= min(answered) for moment in came)
    share = later * LATENCY / SLOW_CONCURRENCY / (max(answered) - min(answered))
    whole = len(came) * LATENCY / SLOW_CONCURRENCY / (max(answered) - min(came))
    print(
        f"{len(came):,} trials at {LATENCY} s latency and concurrency {SLOW_CONCURRENCY}: {share:.1%} of the ideal "
        f"throughput from the first reply to the last ({whole:.1%} from the first request). "
        f"Target: at least 95%, {'met' if share >= 0.95 else 'MISSED'}."
    )


def main(trials=TRIALS, rounds=SLOW_ROUNDS):
    server = Server()
    against_peers(server, trials)
    function_against_model(server, trials)
    throughput(server, rounds)
