"""Scripted runs that reach the chapters which no bundled run does. As a plugin, it gives them to nbval."""

import asyncio
import json
import random
import tempfile
from pathlib import Path

import pandas as pd
import yaml

import flowassay
from flowassay.cli import main
from scripted import ScriptedServer
from workflows import flow, node

LABELS = ["billing", "billing", "late_delivery", "fault"]


def _sampled(folder, cases, **study):
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    (folder / "study.yaml").write_text(yaml.safe_dump({"cases": "cases.jsonl"} | study, sort_keys=False))
    asyncio.run(flowassay.sample(flowassay.load_study(folder / "study.yaml"), folder / "run", progress=False))
    return folder / "run"


def padded(extra):
    pads = [node(f"pad_{n}", "map", values={"n": n}) for n in range(extra)]
    nodes = [node("hook", "webhook", path="/", fields={}), *pads, node("tell", "message", to="a", text="b")]
    return flow(nodes, " ".join(each["id"] for each in nodes))


def experiments(folder):
    """A complex example bloats easy answers, a prompt without its API breaks all, and a review mends them."""

    def reply(request):
        system, task = (message["content"] for message in request["messages"][:2])
        if "Node types" not in system or request["model"] == "junior":
            return json.dumps(padded(0)) + "}"
        return json.dumps(padded(3 * ("telescope" in system and task.startswith("easy"))))

    cases = [
        {"id": f"{level}{n}", "input": f"{level} {n}", "difficulty": level, "reference": padded(0)}
        for level in ("easy", "hard")
        for n in range(8)
    ]
    with ScriptedServer() as server:
        server.reply = reply
        arms = {
            "complex": server.arm(examples="complex"),
            "base": server.arm(),
            "no-api": server.arm(parts=["task", "format", "examples"]),
            "reviewed": server.arm("junior", review=server.arm()),
        }
        return _sampled(folder, cases, kind="workflow", arms=arms, repeats=1)


def choices(folder):
    """A text study with related cases, three repeats, an arm that errs at random, and an unchecked judge."""
    luck = random.Random(0)

    def reply(request):
        given = request["messages"][1]["content"]
        if request["model"] == "judge":
            return json.dumps({"reason": "By its tone.", "score": json.loads(given)["answer"] == "billing"})
        is_right = request["model"] == "big" or luck.random() < 0.6
        return LABELS[int(given) % 4] if is_right else luck.choice([*LABELS, "no idea"])

    cases = [
        {
            "id": f"c{n}",
            "input": str(n),
            "expected": LABELS[n % 4],
            "cluster": n // 2,
            "scenario": f"s{n % 3}",
        }
        for n in range(24)
    ]
    with ScriptedServer() as server:
        server.reply = reply
        arms = {
            name: server.arm(model, price={"input": price, "output": price})
            for name, model, price in (("low", "small", 1), ("high_effort", "big", 20))
        }
        judges = {"is_polite": server.arm("judge", rubric="Is it polite?")}
        keys = {"kind": "text", "choices": sorted(set(LABELS)), "repeats": 3, "concurrency": 1}
        return _sampled(folder, cases, arms=arms, judges=judges, **keys)


def judged(folder):
    """Imported ratings by a judge that flatters arm b, with people's labels for some."""
    luck, rows = random.Random(0), []
    for case in range(80):
        for lean, arm in enumerate("ab"):
            people = luck.randint(1, 4)
            rows.append(
                {"case": case, "arm": arm, "output": "x" * luck.randint(20, 400)}
                | {
                    "judge": people + (luck.random() < 0.2 + 0.6 * lean),
                    "people": people if case < 50 else None,
                }
            )
    pd.DataFrame(rows).to_csv(folder / "rated.csv", index=False)
    options = ["--format", "table", "--truth", "judge=people", "--scale", "judge=1:5"]
    assert main(["import", str(folder / "rated.csv"), "--run", str(folder / "run"), *options]) == 0
    return folder / "run"


FOR_NOTEBOOKS = {"11_prompts_and_review": experiments, "12_classes": choices, "14_judges": judged}


def pytest_runtest_setup(item):
    """Point a notebook's RUN at a run on which it has something to do."""
    make = FOR_NOTEBOOKS.get(item.path.stem) if item.path.suffix == ".ipynb" else None
    if make and "parameters" in item.cell.metadata.get("tags", ()):
        folder = tempfile.TemporaryDirectory()
        item.config.add_cleanup(folder.cleanup)
        item.cell.source += f"\nRUN = {str(make(Path(folder.name)))!r}"
