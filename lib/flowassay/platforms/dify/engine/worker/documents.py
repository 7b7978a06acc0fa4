"""graphon's document extractor, which is slow to import, made to accept files that are made up."""

from typing import Any

from graphon.file.models import File
from graphon.file.runtime import get_workflow_file_runtime
from graphon.nodes.document_extractor import node
from graphon.nodes.document_extractor.exc import DocumentExtractorError, UnsupportedFileTypeError

_extract = node._extract_text_from_file


def _extract_or_make_up(client: Any, file: File, **options: Any) -> str:
    if get_workflow_file_runtime().contents[file.related_id] is not None:
        return _extract(client, file, **options)
    try:
        _extract(client, file, **options)
    except UnsupportedFileTypeError:
        raise
    except DocumentExtractorError:
        pass
    return "⟦made-up text of a file⟧"


node._extract_text_from_file = _extract_or_make_up
