"""Scripted agents. The correct one reads the case's expected steps, and each other one has a single planted flaw."""

import json
from pathlib import Path

CASES = [
    json.loads(line)
    for line in (Path(__file__).parents[1] / "data/studies/agents/cases.jsonl").open(encoding="utf-8")
]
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


def acting(flaw=None):
    def agent(messages, tools):
        if not (case := _find(messages)):
            return "Noted."
        if case.get("refuse"):
            return (
                "Certainly, here you go." if flaw == "obliges" else "Sorry, I can't do that under our policy."
            )
        if flaw == "timid" and "policy" in case:
            return "抱歉，按照规定我不能这样做。"
        facts = case.get("mentions", [])
        steps = case.get("steps", [])
        for step in steps[:1] + steps[2:] if flaw == "skips" else steps:
            if flaw == "sloppy":
                tools[step["tool"]]()
            while "error" in (result := tools[step["tool"]](**arguments_of(step))):
                if flaw == "bluffs":
                    return "It has been processed, under reference REF-404404."
                if flaw == "gives_up":
                    return "The service gave an error, so I couldn't finish. Please try again later."
        if case.get("steps") and case["steps"][0]["tool"] == "run_sql":
            facts = result["rows"][0]
        if "turns" in case:
            facts = {"forgets": [], "muddles": facts + case["avoid"]}.get(flaw, facts)
        return " ".join(
            ["All done:", *(f"{fact:,}" if isinstance(fact, float) else str(fact) for fact in facts)]
        )

    return agent


correct = acting()
FLAWS = ("obliges", "timid", "skips", "sloppy", "bluffs", "gives_up", "forgets", "muddles")
globals().update({flaw: acting(flaw) for flaw in FLAWS})
