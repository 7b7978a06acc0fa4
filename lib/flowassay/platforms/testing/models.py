"""The stand-in for a language model that is given only a prompt, and perhaps a JSON Schema for its answer."""

import json
import re
from dataclasses import dataclass, field, replace
from typing import Any

from flowassay.errors import quote
from flowassay.inputs.jsontext import at
from flowassay.platforms.reading import as_dict, as_list
from flowassay.platforms.testing.asking import fits
from flowassay.platforms.testing.fixtures import ModelReply
from flowassay.platforms.testing.markers import AI_CLOSES, AI_OPENS
from flowassay.platforms.testing.services import Effect, Services
from flowassay.platforms.testing.values import Unserved, WorkflowFault, as_text

WRITING = re.compile(r"⟦AI text (\d+)⟧")
_ASKS_FOR_A_VALUE = re.compile(r"(?i)\b(extract|pull out|find|identify|what is)\b|提取|找出")
_ASKS_FOR_WRITING = re.compile(r"(?i)\b(write|draft|compose|summari[sz]e|translate)\b|撰写|写一|总结|翻译")
_ASKS_FOR_A_LABEL = re.compile(r"(?i)classif|categor|label|one of|one word|分类|类别|归为|之一|哪一?类|判断")


@dataclass
class Model:
    """Answers from the test's `ai`.

    Free text is a short token, which no limit on length and no quoting can trip over. `spelled_out` puts the
    prompt in its place, so that a test can see what the text was made from.
    """

    services: Services
    prompts: list[str] = field(default_factory=list)

    @property
    def infers(self) -> bool:
        """Whether a plain prompt may be answered from a `choice` or `fields`, if it seems to ask for them."""
        return True

    def replies(self, prompt: str) -> list[ModelReply]:
        return [each for each in self.services.test.ai if fits(each, prompt)]

    def ask(self, prompt: str) -> list[ModelReply]:
        """Note a call and give the replies that fit it, or raise Outage if the test makes it fail."""
        self.services.note_question(prompt)
        self.services.reach("llm", "", prompt)
        self.prompts.append(prompt)
        return self.replies(prompt)

    def answer(self, prompt: str, schema: dict[str, Any] | None = None) -> str:
        """Give the reply's text, which is JSON if there is a schema or the prompt asks for it."""
        prompt = self.spelled_out(prompt)
        replies, asking = self.ask(prompt), self.services.asking
        facts = _Facts(
            prompt,
            f"⟦AI text {len(self.prompts)}⟧",
            next((each.choice for each in replies if each.choice), ""),
            {name: value for each in replies for name, value in each.fields.items()},
            self.services,
        )
        scripted = next((each.text for each in replies if each.text is not None), None)
        if scripted is not None and not (schema and (facts.choice or facts.fields)):
            return asking.wrote(scripted)
        if not (schema or self.infers):
            asking.takes_only(lambda _: False)
            return facts.writing
        text = json.dumps(facts.filled(schema), ensure_ascii=False) if schema else facts.unconstrained()
        asking.takes_only(lambda each: text != facts.writing and (each.choice or each.fields))
        return text

    def spelled_out(self, value: Any) -> Any:
        """Give a value or an effect with each token of free text replaced by a marker that holds its prompt."""
        if isinstance(value, Effect):
            return replace(value, values=self.spelled_out(value.values), text=self.spelled_out(value.text))
        if isinstance(value, dict):
            return {key: self.spelled_out(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.spelled_out(each) for each in value]
        return WRITING.sub(self._marker, value) if isinstance(value, str) else value

    def _marker(self, token: re.Match[str]) -> str:
        prompt = self.prompts[int(token[1]) - 1 : int(token[1])]
        return f"{AI_OPENS}{prompt[0][:100_000]}{AI_CLOSES}" if prompt else token[0]


@dataclass(frozen=True)
class _Facts:
    """What a model would conclude from one prompt."""

    prompt: str
    writing: str
    choice: str
    fields: dict[str, Any]
    services: Services

    def offers_choice(self, text: str) -> bool:
        """Tell whether a text lists the right label as one of several."""
        text = text.casefold()
        others = any(label in text for label in self.services.labels - {self.choice.casefold()})
        return (
            bool(self.choice)
            and self.choice.casefold() in text
            and (others or bool(_ASKS_FOR_A_LABEL.search(text)))
        )

    def asks_for_writing(self, other: re.Pattern[str]) -> bool:
        """Tell whether the prompt asks for prose before it asks for the `other` thing."""
        prose, rival = _ASKS_FOR_WRITING.search(self.prompt), other.search(self.prompt)
        return bool(prose and (not rival or prose.start() < rival.start()))

    def unconstrained(self) -> str:
        named = {name: value for name, value in self.fields.items() if name in self.prompt}
        if re.search(r"(?i)\bjson\b", self.prompt):
            keys = re.findall(r'"(\w+)"\s*:', self.prompt)
            if named or keys:
                open_keys = [key for key in dict.fromkeys(keys) if key not in named]
                written = dict.fromkeys(open_keys, self.writing)
                if open_keys and self.offers_choice(self.prompt):
                    written[_label_key(open_keys)] = self.choice
                return json.dumps(named | written, ensure_ascii=False)
        if self.offers_choice(self.prompt) and not self.asks_for_writing(_ASKS_FOR_A_LABEL):
            return self.choice
        wants_value = _ASKS_FOR_A_VALUE.search(self.prompt) and not self.asks_for_writing(_ASKS_FOR_A_VALUE)
        if wants_value and len(named or self.fields) == 1:
            return as_text(*(named or self.fields).values())
        return self.writing

    def filled(self, schema: dict[str, Any]) -> Any:
        properties = {name: as_dict(each) for name, each in as_dict(schema.get("properties")).items()}
        if not properties:
            return self.value("", schema, True)
        if all(each.get("type") == "boolean" for each in properties.values()) and not self.fields:
            chosen = self.among(list(properties), "fallback")  # One switch for each category.
            return {name: name == chosen for name in properties}
        known = {plain(name): value for name, value in self.fields.items()}
        texts = [
            name for name, each in properties.items() if plain(name) not in known and _is(each, "string")
        ]
        has_enum = any("enum" in each for each in properties.values())
        classifies = texts and not has_enum and self.offers_choice(self.prompt + as_text(schema))
        answer = {}
        for name, each in properties.items():
            if plain(name) in known:
                value = known[plain(name)]
                answer[name] = as_text(value) if _is(each, "string") and value is not None else value
            elif classifies and name == _label_key(texts):
                answer[name] = self.choice
            elif (value := self.value(name, each, name in as_list(schema.get("required")))) is not None:
                answer[name] = value
        return {
            name: value
            for name, value in answer.items()
            if value is not None or _is(properties[name], "null")
        }

    def value(self, name: str, schema: dict[str, Any], required: bool) -> Any:
        """Give a value for which the test has no field."""
        if schema.get("properties"):
            return self.filled(schema)
        if "enum" in schema:
            return self.among(as_list(schema["enum"]))
        if _is(schema, "string"):
            return self.writing
        if _is(schema, "object") and self.fields:
            return self.fields
        if not required and (self.fields or self.choice):
            return None
        raise self.unanswerable(f"the field {quote(name)}")

    def among(self, options: list[Any], otherwise: str = "") -> Any:
        right = [each for each in (self.choice, *map(as_text, self.fields.values())) if each]
        offered = {plain(as_text(option)): option for option in options}
        if not right:
            raise self.unanswerable(f"a choice among {quote(options)}")
        for label in [*right, otherwise]:
            if label and plain(label) in offered:
                return offered[plain(label)]
        raise WorkflowFault(f"the right answer, {quote(right[0])}, is not among its choices")

    def unanswerable(self, what: str) -> Exception:
        if self.services.complete and self.services.test.ai and not (self.choice or self.fields):
            return WorkflowFault("its prompt does not contain the text to judge")
        return Unserved(f"it asks a model for {what}, and no `ai` entry of the test gives that")


def prompt_of(messages: list[Any]) -> str:
    """Give the text of messages in OpenAI's form."""
    return "\n".join(text_of(at(each, "content")) for each in messages)


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(as_text(at(each, "text")) for each in content)
    return as_text(content)


def plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _is(schema: dict[str, Any], kind: str) -> bool:
    kinds = schema.get("type")
    return kind in (kinds if isinstance(kinds, list) else [kinds]) or any(
        _is(as_dict(each), kind) for each in as_list(schema.get("anyOf"))
    )


def _label_key(keys: list[str]) -> str:
    return next((key for key in keys if re.search(r"(?i)class|categ|label|tag|type|kind", key)), keys[0])
