"""The contract of one extracted record."""

from flowassay import usercode
from flowassay.contracts import SchemaContract
from flowassay.records import Defence
from flowassay.schemas import Schema


def record_contract(defence: Defence, schema: Schema | None = None) -> SchemaContract:
    """`schema` serves an arm that has none of its own."""
    check = usercode.function(defence.check) if defence.check else None
    return SchemaContract(defence.schema or schema or {}, check, defence.enforced)
