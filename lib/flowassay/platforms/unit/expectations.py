"""What a run did, in the form in which a test expects it."""

import re
from typing import Any

from flowassay.platforms.testing import headers
from flowassay.platforms.testing.credentials import Hider
from flowassay.platforms.testing.engine import Trace
from flowassay.platforms.testing.masks import MASK
from flowassay.platforms.testing.services import AI_CLOSES, AI_OPENS, Effect

_LONGEST_SOURCE = 200


def as_expected(effect: Effect) -> dict[str, Any]:
    parts = {
        "document": effect.document,
        "recipient": effect.recipient,
        "change": effect.change if effect.change != "added" else "",
        "values": effect.values,
        "headers": headers.shown(effect.headers),
        "attachments": list(effect.attachments),
        "mentions": [effect.text] if effect.text else [],
    }
    # That a mail has no attachment is worth saying, so that one which is added shows.
    kept = {key: each for key, each in parts.items() if each or (key == "attachments" and effect.recipient)}
    return {"service": effect.service, "target": effect.target} | kept


def outputs_of(trace: Trace) -> Any:
    is_several = isinstance(trace.returned, list) and len(trace.returned) > 1
    return trace.returned if is_several else trace.outputs


def expectations_of(trace: Trace, hider: Hider) -> dict[str, Any]:
    """Give the keys of a test that this run passes, with masks for secrets. It expects the requests that read, too."""
    masker = hider.masking()
    expect = []
    for effect in [*(each for each in trace.requests if each.only_reads), *trace.effects]:
        entry = as_expected(effect)
        entry.pop("mentions", None)
        entry |= {"target": masker.data(effect.target)} if effect.service == "http" else {}
        entry |= {"values": _loosened(masker.data(effect.values))} if effect.values else {}
        expect.append(entry | ({} if "body" in effect.values else _facts(masker.data(effect.text))))
    keys: dict[str, Any] = {"expect": expect} | ({} if trace.status is None else {"status": trace.status})
    # What a node that sends gives back is only a stand-in's receipt.
    is_receipt = trace.status is None and trace.returned_by in {each.node for each in trace.effects}
    if (outputs := masker.data(outputs_of(trace))) and not is_receipt:
        keys["outputs"] = list(map(_loosened, outputs)) if isinstance(outputs, list) else _loosened(outputs)
    return keys


def _loosened(value: Any) -> Any:
    """Expect a model's text by what it was made from."""
    if isinstance(value, dict):
        return {key: _loosened(each) for key, each in value.items()}
    return (_facts(value) or value) if isinstance(value, str) and AI_OPENS in value else value


def _facts(text: str) -> dict[str, list[str]]:
    """Give a text's own lines, and the end of the prompt behind a model's writing in it."""
    before, _, rest = text.partition(AI_OPENS)
    prompt, _, after = rest.rpartition(AI_CLOSES)
    short = [each for each in _lines(prompt) if len(each) <= _LONGEST_SOURCE]
    facts = {"mentions": _lines(f"{before}\n{after}"), "ai_from": (short or _lines(prompt))[-1:]}
    return {key: each for key, each in facts.items() if each}


def _lines(text: str) -> list[str]:
    pieces = re.split(f"\n|{AI_OPENS}|{AI_CLOSES}|{MASK.pattern}", text)
    return list(dict.fromkeys(each.strip() for each in pieces if re.search(r"\w", each)))
