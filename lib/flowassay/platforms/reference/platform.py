"""The reference platform's entry in the table of platforms."""

from typing import TYPE_CHECKING, Any

from flowassay.platforms.catalogue import NodeType, Param
from flowassay.platforms.checks import conditions, economy, references, wiring
from flowassay.platforms.platform import Platform
from flowassay.platforms.reference import prompt, reader, schema, structure, style
from flowassay.platforms.reference.catalogue import vet_node_type
from flowassay.platforms.rules import checks_in
from flowassay.platforms.schema import Schema

if TYPE_CHECKING:
    from flowassay.platforms.testing.engine import Engine


class ReferencePlatform(Platform):
    envelope = schema.ENVELOPE
    checks = checks_in(structure, wiring, references, conditions, economy, style)
    default_format = prompt.FORMAT
    read = staticmethod(reader.read)

    @staticmethod
    def recognizes(data: dict[str, Any]) -> bool:
        return "nodes" in data

    @property
    def engine(self) -> "type[Engine]":
        # `flowassay check` runs nothing, and need not wait for this import.
        from flowassay.platforms.reference.engine import DryRun

        return DryRun

    def vet(self, node: NodeType, where: str) -> None:
        vet_node_type(node, self.catalogue.operators, where)

    def param_schema(self, param: Param) -> Schema:
        literal = super().param_schema(param)
        # This gives clearer errors than the anyOf that decoding grammars need.
        return (
            {"if": schema.WHOLE_REFERENCE, "else": literal} if schema.refuses_references(param) else literal
        )

    def answer_schema(self) -> Schema:
        return schema.workflow_schema(self.catalogue)

    def conventions(self) -> list[str]:
        return prompt.conventions(self.catalogue)

    def example(self, answer: str | None, request: str | None) -> Any:
        return prompt.example_chain(self.catalogue, self.check_answer(answer), request)
