"""The `database` service. Its SQL runs on the worker's Postgres, which is filled from the fixtures and read back."""

import json
import re

from flowassay.platforms.graph import type_of_value
from flowassay.platforms.reading import as_list
from flowassay.platforms.testing.matching import is_free_text
from flowassay.platforms.testing.services import Row, Services, Slot
from flowassay.platforms.testing.values import address, same

_TYPES = {"string": "text", "boolean": "boolean", "number": "double precision"}
_CLEAN_START = """
RESET ALL; DISCARD TEMP; DEALLOCATE ALL; SET TIME ZONE 'UTC';
DO $$ DECLARE name text; BEGIN
  FOR name IN SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$)' LOOP
    EXECUTE format('DROP SCHEMA %I CASCADE', name);
  END LOOP;
END $$;
CREATE SCHEMA public; SET search_path = public;
"""
# Chat memory nodes keep their own table, which is no effect of the workflow.
_CHAT_MEMORY = {"id", "session_id", "message"}


def columns_of(services: Services, service: str, table: str) -> dict[str, str]:
    """Give a table's columns with their SQL types: as declared, or else from its rows and the rows expected of it."""
    declared = services.declared(service, table).get("columns")
    if isinstance(declared, dict):
        return {str(name): str(kind) for name, kind in declared.items()}
    rows = [slot.before for slot in services.slots(service, table) if slot.before]
    for expected in services.test.expect:
        if (expected.service, address(expected.target)) == (service, address(table)):
            rows.append(
                {name: "" if is_free_text(value) else value for name, value in expected.values.items()}
            )
    columns = {}
    for name in as_list(declared) or dict.fromkeys(name for row in rows for name in row):
        kinds = {type_of_value(row.get(name)) for row in rows} - {"null"} or {"string"}
        columns[str(name)] = _TYPES.get(kinds.pop(), "jsonb") if len(kinds) == 1 else "jsonb"
    return columns


def as_sql(services: Services) -> str:
    """Write the statements that set the database up for a test."""
    statements = [_CLEAN_START]
    for table in services.targets("database"):
        columns, name = columns_of(services, "database", table), ".".join(map(_name, table.split(".")))
        rows = [slot.before or {} for slot in services.slots("database", table)]
        parts = [f"{_name(column)} {kind}" for column, kind in columns.items()]
        if key := _key(services, table):
            parts.append(f"UNIQUE ({', '.join(map(_name, key))})")
        if "." in table:
            statements.append(f"CREATE SCHEMA IF NOT EXISTS {name.partition('.')[0]};")
        statements.append(f"CREATE TABLE {name} ({', '.join(parts)});")
        for row in filter(None, rows):
            given, content = ", ".join(map(_name, row)), json.dumps(row, default=str).replace("'", "''")
            source = f"json_populate_record(NULL::{name}, '{content}')"
            statements.append(f"INSERT INTO {name} ({given}) SELECT {given} FROM {source};")
        for column in (column for column, kind in columns.items() if "serial" in kind.lower()):
            sequence = f"pg_get_serial_sequence('{name}', '{column}')"
            statements.append(f"SELECT setval({sequence}, max({_name(column)})) FROM {name};")
    return "\n".join(statements)


def reach(services: Services, sql: str) -> None:
    """Raise Outage if the test makes this statement fail. Asking for a table's columns never does."""
    if not re.search(r"information_schema|pg_catalog|pg_enum|pg_type", sql):
        named = [
            table for table in services.targets("database") if re.search(rf"\b{re.escape(table)}\b", sql)
        ]
        for table in named or [""]:
            services.reach("database", table, sql)


def store(services: Services, node: str, contents: dict[str, list[Row]], loaded: bool) -> None:
    """Note what the tables hold after a node. When they are just `loaded`, it is how Postgres spells the fixtures."""
    there = set(map(address, contents))
    dropped: dict[str, list[Row]] = {
        name: []
        for service, name in services.tables
        if service == "database" and name.removeprefix("public.") not in there
    }
    for table, rows in (dropped | contents).items():
        if not services.holding("database", table)[0] and rows and rows[0].keys() == _CHAT_MEMORY:
            continue
        slots, new = services.slots("database", table), list(rows)
        if loaded:
            slots[:] = [Slot(row, row) for row in rows]
            continue
        for slot in slots:
            kept = next((row for row in new if slot.after is not None and _is_same(slot.after, row)), None)
            if kept is not None:
                new.remove(kept)
            elif slot.after is not None:
                slot.after, slot.node = None, node
        key = _key(services, table)
        for row in new:
            gone = (slot for slot in slots if key and slot.before and slot.after is None)
            if updated := next((slot for slot in gone if _is_same(slot.before or {}, row, key)), None):
                updated.after, updated.node = row, node
            else:
                slots.append(Slot(None, row, node))


def _key(services: Services, table: str) -> list[str]:
    key = services.declared("database", table).get("key")
    return [key] if isinstance(key, str) else [str(each) for each in as_list(key)]


def _is_same(first: Row, second: Row, columns: list[str] | None = None) -> bool:
    return all(same(first.get(name), second.get(name)) for name in columns or first | second)


def _name(identifier: str) -> str:
    return '"' + str(identifier).replace('"', '""') + '"'
