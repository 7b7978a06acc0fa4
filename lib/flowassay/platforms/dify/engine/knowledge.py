"""What a search of knowledge finds among a test's passages."""

from typing import Any

from flowassay.inputs.jsontext import at
from flowassay.platforms.dify.engine.export import Data
from flowassay.platforms.graph import type_of_value
from flowassay.platforms.reading import as_dict
from flowassay.platforms.testing.values import as_text


def passages_in(content: Any) -> list[Data]:
    """Give a fixture's passages as the node gives them. One without a score is a perfect match."""
    found = content.get("result", [content]) if isinstance(content, dict) else content
    return [
        _passage(each, place) for place, each in enumerate(found if isinstance(found, list) else [found], 1)
    ]


def retrieved(node: Data, contents: list[Any]) -> list[Data]:
    """Give the best passages that reach the threshold. With single retrieval, only a dataset has such settings."""
    settings = node.get("multiple_retrieval_config") if node.get("retrieval_mode") != "single" else None
    least, most = _number(at(settings, "score_threshold")), int(_number(at(settings, "top_k")))
    passages = [each for content in contents for each in passages_in(content)]
    kept = sorted((each for each in passages if not least or _score(each) >= least), key=_score, reverse=True)
    return [
        each | {"metadata": each["metadata"] | {"position": place}}
        for place, each in enumerate(kept[: most or None], 1)
    ]


def is_filtered(node: Data) -> bool:
    mode = node.get("metadata_filtering_mode")
    return mode == "automatic" or (
        mode == "manual" and bool(at(node, "metadata_filtering_conditions", "conditions"))
    )


def _score(passage: Data) -> float:
    return _number(passage["metadata"]["score"])


def _number(value: Any) -> float:
    return value if type_of_value(value) == "number" else 0


def _passage(given: Any, position: int) -> Data:
    passage = given if isinstance(given, dict) else {"content": as_text(given)}
    title, score = passage.get("title", "document"), passage.get("score", 1.0)
    metadata = {"_source": "knowledge", "position": position, "score": score, "document_name": title}
    return (
        {"content": "", "title": title} | passage | {"metadata": metadata | as_dict(passage.get("metadata"))}
    )
