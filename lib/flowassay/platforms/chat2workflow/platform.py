"""Chat2Workflow's entry in the table of platforms."""

from typing import Any

from flowassay.platforms.chat2workflow import reader
from flowassay.platforms.chat2workflow.clone import BENCHMARK
from flowassay.platforms.chat2workflow.reply import find_tagged
from flowassay.platforms.dify.platform import Dify
from flowassay.platforms.platform import Platform


class Chat2Workflow(Platform):
    envelope = reader.ENVELOPE
    checks = Dify.checks
    engine = Dify.engine  # It runs the conversion.
    input_check = Dify.input_check
    nodes_key = "nodes_info"
    benchmark = BENCHMARK
    find_export = staticmethod(find_tagged)
    read = staticmethod(reader.read)

    @staticmethod
    def recognizes(data: dict[str, Any]) -> bool:
        return "nodes_info" in data
