"""Writing a table as CSV that is safe to open in a spreadsheet. Each distinct value is spelt once."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_ROWS_AT_ONCE = 100_000


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write the table without its index, as UTF-8 with lines that end in CRLF."""
    with path.open("w", encoding="utf-8", newline="") as file:
        table[:0].to_csv(file, index=False, lineterminator="\r\n")
        for start in range(0, len(table) if len(table.columns) else 0, _ROWS_AT_ONCE):
            columns = [_spelt(column) for _, column in table[start : start + _ROWS_AT_ONCE].items()]
            lines = pc.binary_join_element_wise(*columns, ",", null_handling="replace").to_pylist()
            # A reader would pass over a line with nothing on it.
            file.write("".join([(line or '""') + "\r\n" for line in lines]))


def _spelt(column: pd.Series) -> pa.Array:
    codes, distinct = column.factorize()
    texts = pa.array(distinct.astype("str").tolist(), pa.string())
    if not pd.api.types.is_numeric_dtype(column):
        # A spreadsheet would run such text as a formula.
        texts = pc.replace_substring_regex(texts, _FORMULA, r"'\1")
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
        texts = pc.if_else(pc.match_substring_regex(texts, '[,"\r\n]'), quoted, texts)
    return texts.take(pa.array(codes, mask=codes < 0))
