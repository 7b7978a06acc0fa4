"""The scripted model, as Dify's LLM, question classifier and parameter extractor call it."""

import json
import re
from dataclasses import dataclass
from typing import Any

from flowassay.errors import quote
from flowassay.inputs.jsontext import at
from flowassay.platforms.dify.engine.export import Data, Export
from flowassay.platforms.reading import as_dict, as_list
from flowassay.platforms.testing.asking import fits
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

    @property
    def infers(self) -> bool:
        """A team knows its own nodes, and gives an LLM its `text`. A task cannot know how an answer classifies."""
        return self.services.complete

    def replies(self, prompt: str) -> list[ModelReply]:
        """Put first the entries that fit the latest message, as a chat's prompt holds the earlier ones too."""
        return sorted(super().replies(prompt), key=lambda each: not (each.when and fits(each, self.latest)))

    def reply(
        self, call: ModelCall, material: list[str], export: Export
    ) -> tuple[ModelAnswer, Invention | None]:
        """`material` is the question, the instruction and the memory of a classifier or an extractor."""
        node = export.nodes[call.node]
        if node["type"] == "llm":
            own = [each for each in call.messages if each["role"] == "user"][-1:]
            self.latest, prompt = prompt_of(own) if node.get("memory") else "", prompt_of(call.messages)
            if call.schema:
                return self._fields(call.schema, self.ask(self.spelled_out(prompt)), ("structured_output",))
            text = self.answer(prompt)
            return ModelAnswer(text), Invention("its model's reply", True) if WRITING.search(text) else None
        # Dify's own wording and examples, and the names of the classes, are there whatever the question is.
        parameters = as_list(node.get("parameters"))
        described = [as_text(at(each, key)) for each in parameters for key in ("name", "description")]
        self.latest = self.spelled_out(material[0])
        replies = self.ask(self.spelled_out("\n".join([*material, *described])))
        if node["type"] == "question-classifier":
            return self._class_of(node, replies, len(export.of_kind("question-classifier")) == 1)
        properties = {str(at(each, "name")): _schema_of(each) for each in parameters}
        return self._fields({"properties": properties}, replies, ())

    def _class_of(
        self, node: Data, replies: list[ModelReply], is_alone: bool
    ) -> tuple[ModelAnswer, Invention | None]:
        def chosen(found: Data) -> ModelAnswer:
            return ModelAnswer(json.dumps({"category_id": found["id"], "category_name": found["name"]}))

        def answer_from(reply: ModelReply) -> ModelAnswer | None:
            if found := _class_named(reply.choice or reply.text or "", classes, bool(reply.choice)):
                return chosen(found)
            return ModelAnswer(str(reply.text)) if "category_id" in (reply.text or "") else None

        classes = node["classes"]
        answer = next(filter(None, map(answer_from, replies)), None)
        self.services.asking.takes_only(lambda each: answer and answer_from(each) == answer)
        if answer:
            return answer, None
        choices = [each.choice for each in replies if each.choice]
        if not classes or (choices and is_alone):
            raise WorkflowFault(
                f"the right answer, {quote(next(iter(choices), ''))}, is not among its classes"
            )
        return chosen(classes[0]), Invention("its model's choice")

    def _fields(
        self, schema: Data, replies: list[ModelReply], place: tuple[str, ...]
    ) -> tuple[ModelAnswer, Invention | None]:
        properties, asking = as_dict(schema.get("properties")), self.services.asking
        known = _values_in(replies, properties)
        texts = [each.text for each in replies if each.text is not None]
        # Plain text that fits any prompt was written for another node.
        meant = [each.text for each in replies if each.text is not None and (each.when or "{" in each.text)]
        if not known and (texts := meant or (texts if place else [])):
            return ModelAnswer(asking.wrote(texts[0])), None
        asking.takes_only(lambda each: _values_in([each], properties))
        whole = as_dict(example(schema, f"⟦AI text {len(self.prompts)}⟧")) | known
        answer = ModelAnswer(json.dumps({k: v for k, v in whole.items() if k not in known or v is not None}))
        if not (open_names := [name for name in properties if name not in known]):
            return answer, None
        what = f"its model's {', '.join(open_names)}"
        if spare := [
            name for each in replies for name in each.fields if plain(name) not in map(plain, known)
        ]:
            what += f" (ai gives {', '.join(dict.fromkeys(spare))}, which this node does not ask for)"
        is_writing = all(WRITING.fullmatch(as_text(whole[name])) for name in open_names)
        return answer, Invention(what, is_writing, tuple((*place, name) for name in known))


def _values_in(replies: list[ModelReply], properties: Data) -> Data:
    """Give the properties that the replies settle, by a field or by a choice among a property's options."""
    given = {plain(name): value for each in reversed(replies) for name, value in each.fields.items()}
    known = {name: given[plain(name)] for name in properties if plain(name) in given}
    for name, each in properties.items():
        options = {plain(as_text(option)): option for option in as_list(at(each, "enum"))}
        if fitting := [options[plain(one.choice)] for one in replies if plain(one.choice) in options]:
            known.setdefault(name, fitting[0])
    return known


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
