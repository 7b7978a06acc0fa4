"""The `crm` service, as Airtable's API. Each fixture is a table of one base."""

import re
from typing import Any
from urllib.parse import parse_qsl, unquote

from flowassay.errors import quote
from flowassay.inputs.jsontext import at, tidy
from flowassay.platforms.n8n.engine.database import columns_of
from flowassay.platforms.n8n.engine.formulas import holds
from flowassay.platforms.reading import as_dict, as_list
from flowassay.platforms.testing.services import Row, Services, Slot
from flowassay.platforms.testing.values import NodeFailure, Unserved, as_text, same
from flowassay.platforms.testing.web import Request

_PATH = re.compile(r"/v0/(?!meta/)([^/]+)/([^/]+)(?:/([^/]*))?")


def serve(services: Services, request: Request, names: dict[str, str]) -> Any:
    if not (path := _PATH.fullmatch(request.parts.path)):
        raise Unserved(f"the stand-in for Airtable has no {request.method} {request.parts.path}")
    base, name, record = (unquote(each or "") for each in path.groups())
    name = name if services.holding("crm", name)[0] else names.get(name, name)
    bases = as_dict(services.holding("ids", "crm")[1])
    if not services.holding("crm", name)[0] or (bases and base not in bases):
        raise services.lacks(f"Airtable table {quote(name)} in the base {quote(base)}")
    services.reach("crm", name, {"query": request.query, "body": request.body})
    table, body = _Table(services, name, request.node), as_dict(request.body)
    if request.method == "GET":
        return table.shown(table.find(record)) if record else {"records": table.search(request)}
    if request.method == "DELETE":
        table.find(record).write(None, request.node, base)
        return {"id": record, "deleted": True}
    changes = [as_dict(each) for each in as_list(body.get("records", [body | {"id": record}]))]
    merging = as_list(at(body, "performUpsert", "fieldsToMergeOn"))
    written = []
    for change in changes:
        fields = table.typed(as_dict(change.get("fields")), bool(body.get("typecast")))
        slot = (
            table.place(fields, merging)
            if request.method == "POST" or merging
            else table.find(change.get("id"))
        )
        slot.write({**as_dict(slot.after), **fields}, request.node, base)
        written.append(table.shown(slot))
    return {"records": written} if "records" in body else written[0]


class _Table:
    def __init__(self, services: Services, name: str, node: str) -> None:
        self.services, self.name, self.node = services, name, node
        self.slots, self.columns = services.slots("crm", name), columns_of(services, "crm", name)

    def shown(self, slot: Slot, wanted: list[str] | None = None) -> dict[str, Any]:
        """Give a record as the API does, which leaves out empty fields and unticked boxes."""
        fields = {
            name: value
            for name, value in as_dict(slot.after).items()
            if value is not False and value not in (None, "", []) and (not wanted or name in wanted)
        }
        return {"id": self._id(slot), "createdTime": "2026-01-01T00:00:00.000Z", "fields": fields}

    def _id(self, slot: Slot) -> str:
        return f"rec{next(number for number, each in enumerate(self.slots, 1) if each is slot):014}"

    def find(self, record: Any) -> Slot:
        found = next(
            (slot for slot in self.slots if slot.after is not None and self._id(slot) == record), None
        )
        if found is None:
            raise NodeFailure(f"There is no record {quote(record)}", 422)
        return found

    def search(self, request: Request) -> list[dict[str, Any]]:
        query = request.query
        if query.get("view"):
            raise Unserved("the stand-in for Airtable has no views")
        wanted = [value for key, value in parse_qsl(request.parts.query) if key.startswith("fields")]
        formula, blank = query.get("filterByFormula", "").strip(), dict.fromkeys(self.columns)
        found = [
            each
            for each in self.slots
            if each.after is not None and (not formula or holds(formula, blank | each.after))
        ]
        for key in sorted((key for key in query if re.fullmatch(r"sort\[\d+\]\[field\]", key)), reverse=True):
            name, descending = query[key], query.get(key.replace("field", "direction")) == "desc"
            found.sort(key=lambda slot, name=name: _sortable(at(slot.after, name)), reverse=descending)  # type: ignore[misc]
        return [self.shown(slot, wanted) for slot in found][: int(query.get("maxRecords", len(found)))]

    def place(self, fields: Row, merging: list[str]) -> Slot:
        """Give the record that agrees with `fields` on the columns in `merging`, or else a new one."""
        live = [slot for slot in self.slots if merging and slot.after is not None]
        found = [slot for slot in live if all(same(at(slot.after, key), fields.get(key)) for key in merging)]
        if any(key not in fields for key in merging):
            raise NodeFailure("Record must have a value for each of the fields to merge on", 422)
        if len(found) > 1:
            raise NodeFailure("Cannot update more than one record for fields to merge on", 422)
        if not found:
            self.slots.append(Slot(None, {}))
        return found[0] if found else self.slots[-1]

    def typed(self, fields: Row, typecast: bool) -> Row:
        return {name: self._value(name, value, typecast) for name, value in fields.items()}

    def _value(self, name: str, value: Any, typecast: bool) -> Any:
        if name not in self.columns:
            if self.services.complete or self.services.declared("crm", self.name):
                raise NodeFailure(f"Unknown field name: {quote(name)}", 422)
            return value
        kind = self.columns[name]
        cast: Any
        if value is None or kind == "jsonb":
            return value
        if kind == "boolean":
            fits, cast = isinstance(value, bool), as_text(value).lower() in ("true", "1")
        elif kind in ("text", "date"):
            fits, cast = isinstance(value, str), as_text(value)
        else:
            is_number = re.fullmatch(r"-?\d+(\.\d+)?", as_text(value))
            fits, cast = type(value) in (int, float), tidy(float(value)) if is_number else None
        if not (fits or typecast):
            raise NodeFailure(f"Field {quote(name)} cannot accept the value {quote(value)}", 422)
        return value if fits else cast


def _sortable(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (float("-inf"), as_text(value))
