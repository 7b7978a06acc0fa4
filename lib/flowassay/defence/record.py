"""The contract of one extracted record."""

from flowassay.defence.contracts import SchemaContract
from flowassay.inputs import usercode
from flowassay.inputs.schemas import Schema
from flowassay.records import Defence


def record_contract(defence: Defence, schema: Schema | None = None) -> SchemaContract:
    """Make the contract that a defence enforces. `schema` serves an arm that has none of its own."""
    check = usercode.function(defence.check) if defence.check else None
    return SchemaContract(defence.schema or schema or {}, check, defence.enforced)
