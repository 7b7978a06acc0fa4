"""Making a trace of the steps that the worker reports."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from flowassay.errors import quote
from flowassay.inputs.jsontext import at, strings_in
from flowassay.platforms.catalogue import ERROR
from flowassay.platforms.dify import scripts
from flowassay.platforms.dify.engine.doubts import Follower
from flowassay.platforms.dify.engine.export import SERVICES, Data
from flowassay.platforms.dify.engine.jobs import Job
from flowassay.platforms.dify.engine.standins import StandIns
from flowassay.platforms.rules import checks_in
from flowassay.platforms.testing.engine import Doubt, Step, Stop, Trace
from flowassay.platforms.testing.fixtures import READING_METHODS
from flowassay.platforms.testing.values import Unserved, as_text
from flowassay.platforms.testing.worker import Message

_NOT_INSTALLED = re.compile(r"No module named|Missing optional dependency|(?i:unstructured.api)")
# By rule, the failures that an error of the static checks accounts for.
_FORESEEN = {
    "script-inputs": r"TypeError: main\(\)",
    "script-outputs": r"Output \S+ is |Not all output|Result must be a dict",
    "undefined-name": r"NameError",
}


class Tracer:
    def __init__(self, job: Job, standins: StandIns) -> None:
        self.job, self.standins, self.export, self.workflow = job, standins, job.export, job.workflow
        self.follower = Follower(job.export, standins.invented)
        self.trace = Trace(
            effects=standins.model.spelled_out(job.services.effects()),
            doubts=self.follower.doubts,
        )

    def trace_of(self, result: Message) -> Trace:
        trace = self.trace
        for path, node, what in self.job.made_up():
            self.follower.make_up(path, node, what)
        for turn in result["turns"]:
            self._add_turn(turn["steps"], turn.get("stop", {}))
        trace.kept = result["conversation"]
        self.follower.finish(set(trace.ran))
        trace.doubts.senders = set(self._senders())
        trace.doubts.withheld = dict(self._withheld() if trace.doubts.outputs else ())
        if not (trace.stops or trace.unserved):
            trace.returned = trace.outputs = self.standins.model.spelled_out(self._outputs(result))
        if not (trace.unserved or self.job.services.complete) and (word := self._moderated_word()):
            trace.unserved = Stop(
                "", f"its moderation lists {quote(word)}, so a server would not reply as it does"
            )
        return trace

    def _moderated_word(self) -> str | None:
        """Find a keyword of the app's moderation in what it was given or gave, wherever that is moderated."""
        settings = at(self.export.data, "workflow", "features", "sensitive_word_avoidance")
        if not at(settings, "enabled") or at(settings, "type") != "keywords":
            return None
        test, config = self.job.test, settings.get("config")
        sides = {"inputs_config": [test.input, test.query], "outputs_config": self.trace.outputs}
        seen = "\n".join(strings_in([each for side, each in sides.items() if at(config, side, "enabled")]))
        words = as_text(at(config, "keywords")).split("\n")
        return next((each for each in words if each and each.lower() in seen.lower()), None)

    def _add_turn(self, steps: list[Data], stop: Data) -> None:
        if "reason" in stop:
            self.trace.stops.append(Stop(stop["node"], _one_line(stop["reason"])))
        fatal = self._chain_of_failure(steps, stop["step"]) if "step" in stop else []
        if fatal and self.standins.cut:
            steps[fatal[0]]["error"] = str(self.standins.cut)
        began: dict[str, list[float]] = defaultdict(list)
        for number, step in enumerate(steps):
            step["is_outage"] = step["node"] in self.standins.struck
            doubt = self.follower.take(step)
            if step["node"] in self.workflow.nodes:
                self._add_step(step, number in fatal, began[step["node"]])
            if step["status"] == "failed" and _NOT_INSTALLED.search(step["error"]):  # Even if it was handled.
                self.trace.unserved = self.trace.unserved or Stop(step["node"], _one_line(step["error"]))
            elif number in fatal[-1:] and not self.trace.unserved:
                self._end_at(step, doubt)

    def _chain_of_failure(self, steps: list[Data], last: int) -> list[int]:
        """Give the step that ended the run, and after it those inside it whose failure it only passed on."""
        chain = [last]
        for number in range(last - 1, -1, -1):
            step, outer = steps[number], steps[chain[-1]]
            is_inside = self.export.nodes[step["node"]]["container_id"] == outer["node"]
            if is_inside and step["status"] == "failed" and step["error"] in outer["error"]:
                chain.append(number)
        return chain

    def _add_step(self, step: Data, is_fatal: bool, began: list[float]) -> None:
        trace, node = self.trace, self.workflow.nodes[step["node"]]
        if not step["resumes"]:
            trace.ran.append(node.id)
            began.append(step["began"])
        if not step["status"]:
            trace.taken[node.id, node.ports[0]] = None
            return
        status: Any = step["status"] if step["status"] == "succeeded" or is_fatal else "handled"
        seconds = step["ended"] - began.pop(0)
        misread = "" if step["is_retried"] else _one_line(step["misread"])
        trace.steps.append(
            Step(node.id, status, seconds, step["inputs"], step["outputs"], step["error"], misread)
        )
        strategy = self.export.nodes[node.id].get("error_strategy")
        if status == "succeeded":
            trace.taken[node.id, step["branch"] if step["branch"] in node.ports else ""] = None
        elif status == "handled" and strategy and not step["is_retried"]:
            trace.taken[node.id, ERROR if strategy == "fail-branch" else ""] = None
        if node.type in ("end", "answer"):
            trace.returned_by = node.id

    def _end_at(self, step: Data, doubt: Doubt | None) -> None:
        name, reason, doubts = step["node"], _one_line(step["error"]), self.trace.doubts
        if isinstance(self.standins.cut, Unserved):
            self.trace.unserved = Stop(name, reason)
        elif doubt and (name in doubts.route or not self._is_foreseen(name, reason, doubt)):
            cause = doubts.described(doubt, self.workflow)
            self.trace.unserved = Stop(name, f"its failure, {quote(reason, 300)}, may be due to {cause}")
        else:
            value = self.standins.model.spelled_out(step["inputs"]) or None
            self.trace.stops.append(Stop(name, reason, step["is_outage"], value))

    def _is_foreseen(self, name: str, reason: str, doubt: Doubt) -> bool:
        """Tell whether a node would fail so whatever was made up, as when its script returns another key."""
        if reason.startswith("Unsupported Extension") and doubt.source == self.job.root:
            return True  # The test gave the file's name.
        if name in self.standins.unloadable or _never_returns_key(self.export.nodes[name], reason):
            return True
        findings = (each for check in checks_in(scripts) for each in check(self.workflow))
        return any(
            each.node == name and each.severity == "error" and re.match(_FORESEEN[each.code], reason)
            for each in findings
            if each.code in _FORESEEN
        )

    def _outputs(self, result: Message) -> Data:
        turns, doubts = result["turns"], self.trace.doubts.outputs
        if not self.export.is_chat:
            return turns[-1]["outputs"]
        answers = {
            f"answer_{number}": turn["answer"] for number, turn in enumerate(turns, 1) if len(turns) > 1
        }
        doubts |= {key: doubts["answer"] for key in [*answers, "files"] if "answer" in doubts}
        others = {"files": turns[-1]["outputs"].get("files"), "conversation": result["conversation"]}
        return {"answer": turns[-1]["answer"]} | answers | {key: each for key, each in others.items() if each}

    def _senders(self) -> Iterator[str]:
        expect = self.job.test.expect
        services = {each.service for each in expect} | (
            set() if self.job.services.complete else {"tool", "agent"}
        )
        ignored = [
            each for each in READING_METHODS if all(one.values.get("method") != each for one in expect)
        ]
        for name, node in self.export.nodes.items():
            is_request = node["type"] == "http-request" and str(node.get("method")).upper() not in ignored
            if is_request or SERVICES.get(node["type"]) in services:
                yield name

    def _withheld(self) -> Iterator[tuple[str, bool]]:
        heard = self.job.services.asking.heard
        unheard = [each for each in self.job.test.ai if each not in heard]
        for name in sorted(self.export.nodes.keys() - set(self.trace.ran) - self.trace.doubts.route.keys()):
            node = self.export.nodes[name]
            prompt = "\n".join(strings_in(node.get("prompt_template")))
            replies = [each.text for each in unheard if prompt and each.when in prompt]
            yield from ((text, False) for text in strings_in([node.get("answer"), node.get("template")]))
            yield from ((text, True) for text in strings_in([replies, self.job.fixtures_of(name)]))


def _never_returns_key(node: Data, reason: str) -> bool:
    """Tell whether JavaScript returns only objects that are written out, and none with the missing key."""
    code, missing = str(node.get("code")), re.match(r"Output (\w+) is missing", reason)
    if not missing or node.get("code_language") != "javascript":
        return False
    returned = code[code.find("return") :]
    return not re.search(
        rf"\.\.\.|\]\s*:|\breturn\b(?!\s*\{{)|[{{,]\s*['\"]?{missing[1]}['\"]?\s*[:,}}]", returned
    )


def _one_line(error: str) -> str:
    return " ".join(error.split())[:400].rstrip(".")
