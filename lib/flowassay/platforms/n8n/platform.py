"""n8n's entry in the table of platforms."""

from typing import Any

from flowassay.inputs.jsontext import at
from flowassay.platforms.n8n import described, flow, reader, reads, throws
from flowassay.platforms.platform import Platform
from flowassay.platforms.reading import as_list
from flowassay.platforms.rules import checks_in


class N8n(Platform):
    envelope = reader.ENVELOPE
    checks = checks_in(flow, reads, throws, described)
    has_editor = True
    wrappers = (("workflow", "workflow"), ("workflow",), ("data",))  # From its templates and its API.
    read = staticmethod(reader.read)

    @staticmethod
    def recognizes(data: dict[str, Any]) -> bool:
        typed = any("n8n-nodes" in str(at(node, "type")) for node in as_list(data.get("nodes")))
        return typed or {"nodes", "connections"} <= data.keys()
