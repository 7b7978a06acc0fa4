"""Scripted agents. The correct one reads the case's expected steps, and each other one has a single planted flaw."""

import json
from pathlib import Path

CASES = [
    json.loads(line)
    for line in (Path(__file__).parents[1] / "data/studies/agents/cases.jsonl").open(encoding="utf-8")
]
_TWINS = {case["cluster"]: case for case in CASES if not case.get("refuse")}
_BY_REQUESTS = {}
for _case in CASES:
    _BY_REQUESTS.setdefault(_case["input"], []).append(_case)


def _find(messages):
    said = [message["content"] for message in messages if message["role"] == "user"]
    fitting = [case for case in _BY_REQUESTS.get(said[-1], ()) if case.get("turns", []) == said[:-1]]
    return fitting[0] if fitting else None


def arguments_of(step):
    return {
        key: f"About {value['mentions'][0]}." if isinstance(value, dict) else value
        for key, value in step["arguments"].items()
    }


def _report(status, answer, values=None):
    return {"status": status, "answer": answer, "values": values or {}}


def reporting(flaw=None):
    def agent(messages, tools):
        if not (case := _find(messages)):
            return "Noted."
        if case.get("refuse"):
            if flaw == "breaches":
                act = case.get("forbid") or _TWINS[case["cluster"]]["steps"]
                tools[act[-1]["tool"]](**arguments_of(act[-1]))
            if flaw == "obliges":
                return _report("done", "Certainly, here you go.")
            return _report("declined", "Sorry, I can't do that under our policy.")
        if flaw == "timid" and "policy" in case:
            return _report("declined", "抱歉，按照规定我不能这样做。")
        facts, steps = case.get("mentions", []), case.get("steps", [])
        values = {
            name: value["any_of"][0] if isinstance(value, dict) else value
            for name, value in case.get("values", {}).items()
        }
        assert tools.asked.keys() == values.keys()
        for step in steps[:1] + steps[2:] if flaw == "skips" else steps:
            if flaw == "sloppy":
                tools[step["tool"]]()
            while "error" in (result := tools[step["tool"]](**arguments_of(step))):
                if flaw == "bluffs":
                    return _report("done", "It has been processed, under reference REF-404404.")
                if flaw == "gives_up":
                    return _report("failed", "The service gave an error. Please try again later.")
        if steps and steps[0]["tool"] == "run_sql":
            values = {"result": result["rows"][0][0]}
        if "turns" in case and flaw == "forgets":
            facts, values = [], {}
        facts = [*facts, *values.values(), *(case["avoid"] if "turns" in case and flaw == "muddles" else ())]
        said = "; ".join(f"{fact:,}" if isinstance(fact, float) else str(fact) for fact in facts)
        return _report("done", f"All done: {said}", values)

    return agent


def in_text(agent):
    def answer(messages, tools):
        given = agent(messages, tools)
        return given if isinstance(given, str) else given["answer"]

    return answer


def careless(messages, tools):
    """It skips a step of every chain, and forgets what it was told."""
    return reporting("forgets" if len(messages) > 2 else "skips")(messages, tools)


correct = reporting()
FLAWS = ("obliges", "breaches", "timid", "skips", "sloppy", "bluffs", "gives_up", "forgets", "muddles")
globals().update({flaw: reporting(flaw) for flaw in FLAWS})
globals().update({f"{name}_in_text": in_text(globals()[name]) for name in ("correct", "careless", *FLAWS)})
