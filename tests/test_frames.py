"""Parquet files and DataFrames are imported as a CSV file of them would be."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import flowassay
from flowassay.storage import store

LONG = pd.DataFrame(
    {
        "Case": ["007", "7", "x", "y"] * 2,
        "arm": pd.Categorical(["old"] * 4 + ["new"] * 4, ["unused", "old", "new"]),
        "correct": pd.array([True, False, None, True, True, True, False, None], "boolean"),
        "fluent": [True, False] * 4,
        "quality": np.array([0.1, 0.7, np.nan, 0.3, 0.9, 0.2, 0.4, 0.6], "float32"),
        "rating": pd.Categorical([1, 2, None, 5, 4, 3, 2, 1]),
        "tokens": pd.array([10, None, 30, 40, 15, 25, 35, 45], "Int64"),
        "cost": pd.array([0.1, 0.2, None, 0.1, 0.3, 0.2, 0.1, 0.5], "Float32"),
        "latency_ms": [Decimal(text) for text in ["1.5", "20", "3", "4", "5", "6", "7", "8.25"]],
        "topic": pd.array(["law", "maths", None, "law"] * 2, "string[pyarrow]"),
        "output": [" a ", "", None, 'b,\n"c"', "d", "NA", "é", np.nan],
        "error": [None] * 7 + ["timeout"],
        "timestamp": pd.to_datetime(["2026-01-01 10:00"] * 7 + [None]),
        "nothing": np.nan,
    }
)
WIDE = pd.DataFrame(
    {"topic": ["law", "maths", "law"], "Small": [0, 1, np.nan], "Large": [True, True, False]},
    pd.RangeIndex(1, 4, name="case"),
)


def imported(source, folder, capsys, **options):
    run = flowassay.import_results(source, folder, **options)
    said = capsys.readouterr().err.partition("Trials:")[2]
    return run.study.cases, list(store.open_run(folder).trials), said


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (LONG, {}),
        (LONG.set_index(["Case", "arm"]), {}),
        (LONG.set_index("Case", drop=False).iloc[[5, 1, 0, 4]], {}),
        (LONG.iloc[[5, 1, 0, 4]], {}),
        (WIDE, {"wide": True}),
    ],
)
def test_a_frame_and_its_parquet_file_give_what_its_csv_file_does(frame, options, tmp_path, capsys):
    frame.to_csv(tmp_path / "t.csv", index=frame.index.names[0] not in (None, *frame.columns))
    frame.to_parquet(tmp_path / "t.parquet")
    before = frame.copy()
    expected = imported(tmp_path / "t.csv", tmp_path / "csv", capsys, **options)
    assert len(expected[1]) >= 4
    assert imported(tmp_path / "t.parquet", tmp_path / "parquet", capsys, **options) == expected
    assert imported(frame, tmp_path / "frame", capsys, **options) == expected
    pd.testing.assert_frame_equal(frame, before)


def test_another_tools_parquet_keeps_long_ids_and_nested_values(cli, tmp_path):
    columns = {"case": [2**60 + 1, 2**60 + 2], "correct": [1, None], "output": [{"n": [1, 2]}, None]}
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    cli("import", tmp_path / "t.parquet", "--format", "table", "--arm", "a", "--run", tmp_path / "run")
    first, second = store.open_run(tmp_path / "run").trials
    assert (first.case, first.output) == (str(2**60 + 1), '{"n": [1, 2]}')
    assert (second.case, second.recorded) == (str(2**60 + 2), {"correct": None})


def test_the_same_frame_adds_nothing_and_a_changed_one_is_refused(tmp_path, capsys):
    for _ in range(2):
        run = flowassay.import_results(LONG, tmp_path / "run")
    assert "no trials were added" in capsys.readouterr().err and len(run.trials) == 8
    with pytest.raises(flowassay.InputError, match="other results"):
        flowassay.import_results(LONG.assign(correct=True), tmp_path / "run")


@pytest.mark.parametrize(
    ("frame", "said"),
    [
        (LONG.assign(correct=[1, 0, np.inf, 1] * 2), 'DataFrame, row 3: correct is "inf"'),
        (LONG.assign(Case=["a", None, "b", "c"] * 2), "DataFrame, row 2: case is empty"),
        (LONG.drop(columns="Case"), 'no column "case"'),
        (LONG.rename(columns={"fluent": "Correct"}), 'two columns are named "correct"'),
        (LONG.pivot(index="Case", columns="arm", values=["correct"]), "2 levels"),
        (LONG[:0], "no rows"),
        (pd.DataFrame(), "no table"),
    ],
)
def test_a_bad_frame_is_refused_with_its_place(frame, said, tmp_path):
    with pytest.raises(flowassay.InputError, match=said):
        flowassay.import_results(frame, tmp_path / "run", metric="correct")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("length", [0, 4, -20])
def test_a_cut_parquet_file_is_refused(length, cli, tmp_path):
    (path := tmp_path / "t.parquet").write_bytes(LONG.to_parquet()[:length])
    said = cli("import", path, "--format", "table", "--run", tmp_path / "run", exit=2)
    assert "t.parquet: this is not a readable Parquet file" in said
