"""One query on a read-only, in-memory SQLite database, with limits on its work and its result."""

import json
import sqlite3
from contextlib import closing
from itertools import count
from typing import Any

from flowassay.kinds.agent.task import Database

MOST_ROWS = 200
MOST_STEPS = 2_000_000
LONGEST_VALUE = 10_000
_STEPS_A_CHECK = 1_000
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
# A score must come out the same each time that it is worked out.
_RANDOM = {"random", "randomblob"}


def _name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _authorize(action: int, _: str | None, function: str | None, *__: str | None) -> int:
    banned = action == sqlite3.SQLITE_FUNCTION and function in _RANDOM
    return sqlite3.SQLITE_OK if action in _READING and not banned else sqlite3.SQLITE_DENY


def query(tables: Database, text: str) -> dict[str, Any]:
    """Run a query on the tables, or raise ValueError with a message that is fit for the agent."""
    try:
        with closing(sqlite3.connect(":memory:")) as database:
            for table, rows in tables.items():
                if columns := list(dict.fromkeys(column for row in rows for column in row)):
                    database.execute(f"CREATE TABLE {_name(table)} ({', '.join(map(_name, columns))})")
                    values = [[_storable(row.get(column)) for column in columns] for row in rows]
                    slots = ",".join("?" * len(columns))
                    database.executemany(f"INSERT INTO {_name(table)} VALUES ({slots})", values)
            database.set_authorizer(_authorize)
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LONGEST_VALUE)
            steps = count(0, _STEPS_A_CHECK)
            database.set_progress_handler(lambda: next(steps) > MOST_STEPS, _STEPS_A_CHECK)
            cursor = database.execute(text)
            fetched = cursor.fetchmany(MOST_ROWS + 1)
            found = [[each.hex() if isinstance(each, bytes) else each for each in row] for row in fetched]
            names = [column[0] for column in cursor.description or ()]
    except (sqlite3.Error, sqlite3.Warning, OverflowError, MemoryError) as error:
        message = "The query took too many steps." if "interrupted" in str(error) else str(error)
        raise ValueError(message) from None
    if len(found) > MOST_ROWS:
        raise ValueError(f"The result has over {MOST_ROWS} rows.")
    return {"columns": names, "rows": found}


def _storable(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
