"""The scripted model, as Dify's LLM, question classifier and parameter extractor call it."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from flowassay.errors import quote
from flowassay.inputs.jsontext import at
from flowassay.platforms.dify.engine.export import Data, Export
from flowassay.platforms.reading import as_dict, as_list
from flowassay.platforms.testing.engine import ModelAnswer, ModelCall
from flowassay.platforms.testing.fixtures import ModelReply
from flowassay.platforms.testing.models import WRITING, Model, plain, prompt_of
from flowassay.platforms.testing.values import WorkflowFault, as_text

_EXAMPLES = {"number": 1, "integer": 1, "boolean": True, "bool": True, "null": None}


@dataclass(frozen=True)
class Invention:
    """What a stand-in made up for one run of a node. The `sure` outputs, given as paths, are real all the same."""

    what: str
    is_writing: bool = False
    sure: tuple[tuple[str, ...], ...] = ()


def example(schema: Any, text: str, depth: int = 0) -> Any:
    """Make up a value that fits a JSON Schema, with `text` wherever it takes text."""
    schema = as_dict(schema)
    kinds = schema.get("type")
    kind = str(next(iter(kinds), "") if isinstance(kinds, list) else kinds)
    if options := as_list(schema.get("enum")):
        return options[0]
    if kind == "array":
        return [example(schema.get("items"), text, depth + 1)] if depth < 8 else []
    if kind == "object" or "properties" in schema:
        properties = as_dict(schema.get("properties")) if depth < 8 else {}
        return {name: example(each, text, depth + 1) for name, each in properties.items()}
    return _EXAMPLES.get(kind, text)


@dataclass
class Scripted(Model):
    """Answers from the test's `ai`, and makes up what that leaves open."""

    latest: str = ""
    heard: list[ModelReply] = field(default_factory=list)

    def replies(self, prompt: str) -> list[ModelReply]:
        """Put first the entries that fit the latest message, as a chat's prompt holds the earlier ones too."""
        fitting = super().replies(prompt)
        self.heard += [each for each in fitting if each not in self.heard]
        recent = [each for each in super().replies(self.latest) if each.when]
        return sorted(fitting, key=lambda each: each not in recent)

    def reply(self, call: ModelCall, export: Export) -> tuple[ModelAnswer, Invention | None]:
        node, prompt = export.nodes[call.node], self.spelled_out(prompt_of(call.messages))
        own = [each for each in call.messages if each["role"] == "user"][-1:]
        self.latest = prompt_of(own) if node.get("memory") or node["type"] != "llm" else ""
        if node["type"] == "llm" and not call.schema:
            text = self.answer(prompt)
            is_open = WRITING.search(text)
            return ModelAnswer(text), Invention("its model's reply", True) if is_open else None
        self.services.reach("llm", "", prompt)
        self.prompts.append(prompt)
        if node["type"] == "question-classifier":
            return self._class_of(node, self.replies(prompt), len(export.of_kind("question-classifier")) == 1)
        if call.schema:
            return self._fields(call.schema, self.replies(prompt), ("structured_output",))
        properties = {str(at(each, "name")): _schema_of(each) for each in as_list(node.get("parameters"))}
        return self._fields({"properties": properties}, self.replies(prompt), ())

    def _class_of(
        self, node: Data, replies: list[ModelReply], is_alone: bool
    ) -> tuple[ModelAnswer, Invention | None]:
        def chosen(found: Data) -> ModelAnswer:
            return ModelAnswer(json.dumps({"category_id": found["id"], "category_name": found["name"]}))

        classes = node["classes"]
        # The prompt lists every class, so an entry that fits the question itself comes first.
        question = self.latest.partition('"categories"')[0]
        for reply in sorted(replies, key=lambda each: not (each.when and each.when in question)):
            if found := _class_named(reply.choice or reply.text or "", classes, bool(reply.choice)):
                return chosen(found), None
            if "category_id" in (reply.text or ""):
                return ModelAnswer(str(reply.text)), None
        choices = [each.choice for each in replies if each.choice]
        if not classes or (choices and is_alone):
            raise WorkflowFault(
                f"the right answer, {quote(next(iter(choices), ''))}, is not among its classes"
            )
        return chosen(classes[0]), Invention("its model's choice")

    def _fields(
        self, schema: Data, replies: list[ModelReply], place: tuple[str, ...]
    ) -> tuple[ModelAnswer, Invention | None]:
        properties = as_dict(schema.get("properties"))
        given = {plain(name): value for each in reversed(replies) for name, value in each.fields.items()}
        known = {name: given[plain(name)] for name in properties if plain(name) in given}
        for name, each in properties.items():
            options = {plain(as_text(option)): option for option in as_list(at(each, "enum"))}
            if fitting := [options[plain(one.choice)] for one in replies if plain(one.choice) in options]:
                known.setdefault(name, fitting[0])
        texts = [each.text for each in replies if each.text is not None]
        # Plain text that fits any prompt was written for another node.
        meant = [each.text for each in replies if each.text is not None and (each.when or "{" in each.text)]
        if not known and (texts := meant or (texts if place else [])):
            return ModelAnswer(texts[0]), None
        whole = as_dict(example(schema, f"⟦AI text {len(self.prompts)}⟧")) | known
        answer = ModelAnswer(json.dumps({k: v for k, v in whole.items() if k not in known or v is not None}))
        if not (open_names := [name for name in properties if name not in known]):
            return answer, None
        is_writing = all(WRITING.fullmatch(as_text(whole[name])) for name in open_names)
        sure = tuple((*place, name) for name in known)
        return answer, Invention(f"its model's {', '.join(open_names)}", is_writing, sure)


def _class_named(name: str, classes: list[Data], may_be_part: bool) -> Data | None:
    """Find a class by its name, label or id, or else by words that only its name holds."""
    for key in ("name", "label", "id"):
        if name and (found := [each for each in classes if plain(as_text(each.get(key))) == plain(name)]):
            return found[0]
    words = rf"(?i)(?<![a-z]){re.escape(name)}(?![a-z])"
    found = [each for each in classes if may_be_part and re.search(words, each["name"])]
    return found[0] if len(found) == 1 else None


def _schema_of(parameter: Data) -> Data:
    kind, _, item = str(parameter.get("type")).rstrip("]").partition("[")
    return {"type": kind, "items": {"type": item}, "enum": parameter.get("options")}
