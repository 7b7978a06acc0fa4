"""What a run did, in the form in which a test expects it."""

import re
from typing import Any

from flowassay.inputs.jsontext import strings_in
from flowassay.platforms.graph import Workflow
from flowassay.platforms.testing import headers
from flowassay.platforms.testing.credentials import Hider
from flowassay.platforms.testing.engine import Trace
from flowassay.platforms.testing.markers import AI_CLOSES, AI_OPENS, split_markers, without_prompts
from flowassay.platforms.testing.masks import MASK
from flowassay.platforms.testing.services import Effect

_LONGEST_SOURCE = 200
_MOST_SOURCES = 20


class Expectations:
    """Gives the keys of a test that one run passes, with masks for secrets."""

    def __init__(self, trace: Trace, workflow: Workflow, hider: Hider) -> None:
        self.trace, self.workflow, self.masker = trace, workflow, hider.masking()

    def effects(self, with_reads: bool) -> list[dict[str, Any]]:
        """Give the effects, and if asked all the requests that only read."""
        effects = self.trace.effects
        if with_reads:
            reads = [each for each in self.trace.requests if each.only_reads]
            effects = reads + [each for each in effects if not each.only_reads]
        return list(map(self._effect, effects))

    def outputs(self) -> Any:
        return self._value(self.trace.whole_output)

    def parameters(self) -> dict[str, Any]:
        return {
            name: self._value(calls if calls[1:] else calls[0])
            for name, calls in self.trace.parameters.items()
        }

    def _effect(self, effect: Effect) -> dict[str, Any]:
        parts = {
            "target_id": effect.target_id,
            "document": effect.document,
            "recipient": effect.recipient,
            "change": effect.change if effect.change != "added" else "",
            "values": self._value(effect.values),
            "headers": headers.shown(effect.headers),
            "attachments": list(effect.attachments),
        }
        # That a mail has no attachment is worth saying, so that one which is added shows.
        kept = {
            key: each for key, each in parts.items() if each or (key == "attachments" and effect.recipient)
        }
        target = self.masker.data(effect.target) if effect.service == "http" else effect.target
        has_text = effect.text.strip() and "body" not in effect.values
        text = self._text(self.masker.data(effect.text)) if has_text else {}
        return {"service": effect.service, "target": target} | kept | text

    def _value(self, value: Any) -> Any:
        def described(part: Any) -> Any:
            if isinstance(part, dict):
                return {key: described(each) for key, each in part.items()}
            if isinstance(part, list):
                return list(map(described, part))
            return self._text(part) if isinstance(part, str) and AI_OPENS in part else part

        return described(self.masker.data(value))

    def _text(self, text: str) -> dict[str, Any]:
        """Give a text's own lines, and what each model's writing in it was made from."""
        lines = [" ".join(each.split()) for each in without_prompts(text).splitlines() if each.strip()]
        sources = [source for prompt in split_markers(text)[1] for source in self._sources(prompt)]
        wording = {"reads": lines if lines[1:] else lines[0]}
        return wording | ({"ai_from": list(dict.fromkeys(sources))} if sources else {})

    def _sources(self, prompt: str) -> list[str]:
        """Give the lines of a prompt that the export does not spell out, as those hold its data, or else its last."""
        pieces = re.split(f"\n|{AI_OPENS}|{AI_CLOSES}|{MASK.pattern}", prompt)
        lines = list(dict.fromkeys(each.strip() for each in pieces if re.search(r"\w", each)))
        texts = strings_in([node.params for node in self.workflow.nodes.values()])
        written = {line.strip() for text in texts for line in text.removeprefix("=").splitlines()}
        chosen = [each for each in lines if each not in written][:_MOST_SOURCES] or lines[-1:]
        return [
            each if len(each) <= _LONGEST_SOURCE else each[:_LONGEST_SOURCE].rpartition(" ")[0] or each
            for each in chosen
        ]
