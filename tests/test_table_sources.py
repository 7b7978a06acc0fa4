"""Tables in several files, in other libraries' types, and with ids that formats spell differently."""

import subprocess
import sys

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import flowassay

BASE = pd.DataFrame(
    {"case": [*range(12)] * 2, "arm": ["old"] * 12 + ["new"] * 12, "correct": [0, 1, 0] * 4 + [1, 1, 0] * 4}
)
OLD, NEW = BASE[:12], BASE[12:]
SHUFFLED = BASE.sample(frac=1, random_state=1)


def scores(run):
    return sorted(run.scores[["case", "arm", "value"]].itertuples(index=False, name=None))


def rows(frame):
    return sorted(frame.astype({"case": str}).itertuples(index=False, name=None))


def test_a_case_with_no_cluster_stays_out_of_the_cluster_that_has_its_number(tmp_path, capsys):
    frame = BASE.assign(cluster=pd.array([None, *(case // 2 for case in range(1, 12))] * 2, "Int64"))
    frame[:12].to_csv(tmp_path / "old.csv", index=False)
    frame[12:].astype({"cluster": float}).to_csv(tmp_path / "new.csv", index=False)
    run = flowassay.import_results([tmp_path / "old.csv", tmp_path / "new.csv"], tmp_path / "run")
    assert run.clusters["0"] != run.clusters["1"] and run.scores["cluster"].nunique() == 7
    assert '"0" is not in the cluster of that name' in capsys.readouterr().err


@pytest.mark.parametrize(
    ("named", "count"),
    [
        ({"0": None, "1": "0", "2": "0"}, 2),
        ({"a": None, "b": "a", "c": "b"}, 3),
        ({"q1": None, "q1-reworded": "q1", "q2": "billing"}, 2),
    ],
)
def test_studies_and_tables_agree_on_a_case_with_no_cluster(named, count, write_study, tmp_path):
    cases = [{"id": case, "input": case, "cluster": cluster} for case, cluster in named.items()]
    frame = pd.DataFrame({"case": list(named), "cluster": list(named.values()), "arm": "a", "correct": 1})
    for study in (
        flowassay.load_study(write_study(cases)),
        flowassay.import_results(frame, tmp_path / "r").study,
    ):
        assert len({case.cluster for case in study.cases}) == count


def test_a_follower_may_name_the_number_of_the_case_that_it_follows(write_study):
    cases = [{"id": 1, "input": "a"}, {"id": 2, "input": "b", "follows": 1, "cluster": 1}]
    assert {case.cluster for case in flowassay.load_study(write_study(cases)).cases} == {"1"}


@pytest.mark.parametrize("partitions", [["arm"], ["arm", "case"]])
def test_a_partitioned_folder_is_one_table(partitions, tmp_path, capsys):
    frame = BASE.assign(case=BASE["case"].map("{:03}".format), arm=BASE["arm"].replace("new", "org/new 2"))
    pq.write_to_dataset(pa.table(frame), folder := tmp_path / "t.parquet", partitions)
    for junk in ("_SUCCESS", "._SUCCESS.crc", "arm=old/.part.parquet.crc"):
        (folder / junk).write_text("x")
    frame[:0].to_parquet(folder / "empty.parquet")
    for _ in range(2):
        assert scores(flowassay.import_results(folder, tmp_path / "run")) == rows(frame)
    assert "no trials were added" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("_SUCCESS", "no Parquet files"),
        ("_delta_log", "Delta"),
        ("a.csv", "one by one"),
        ("a", "not a readable"),
    ],
)
def test_a_folder_that_is_no_dataset_is_refused(name, said, tmp_path):
    (tmp_path / name).write_text("x")
    with pytest.raises(flowassay.InputError, match=said):
        flowassay.import_results(tmp_path, tmp_path / "run")


def test_a_bad_cell_in_a_folder_is_placed_in_its_file(tmp_path):
    OLD.to_parquet(tmp_path / "a.parquet")
    NEW.assign(correct=["1", "maybe", "0"] * 4).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(flowassay.InputError, match=r"row 14 \(.*b.parquet, row 2\): correct is"):
        flowassay.import_results(tmp_path, tmp_path / "run", metric="correct")


def test_parts_are_one_table_unless_they_repeat_a_trial(tmp_path):
    SHUFFLED[:9].to_parquet(first := tmp_path / "part-0.parquet")
    SHUFFLED[9:].to_parquet(second := tmp_path / "part-1.parquet")
    for sources in ([first, second], [second, first]):
        assert scores(flowassay.import_results(sources, tmp_path / "run")) == rows(BASE)
    with pytest.raises(flowassay.InputError, match="other results"):
        flowassay.import_results([SHUFFLED[:10], SHUFFLED[9:]], tmp_path / "twice")
    wide = BASE.pivot(index="case", columns="arm", values="correct")
    assert scores(flowassay.import_results([wide[:5], wide[5:]], tmp_path / "wide", wide=True)) == rows(BASE)


def test_a_later_part_is_not_taken_for_another_arm(tmp_path, capsys):
    flowassay.import_results(OLD[:6], tmp_path / "run")
    with pytest.raises(flowassay.InputError, match="in one command"):
        flowassay.import_results(OLD[6:], tmp_path / "run")
    flowassay.import_results(OLD[6:], tmp_path / "run", arms=["b"])
    assert '"old" and "b" share no case' in capsys.readouterr().err


@pytest.mark.parametrize(("order", "spelt"), [(1, "3.0"), (-1, "3")])
@pytest.mark.parametrize("together", [True, False])
def test_whole_floats_pair_across_formats_and_keep_the_first_spelling(order, spelt, together, tmp_path):
    OLD.astype({"case": float}).to_csv(tmp_path / "old.csv", index=False)
    NEW.astype({"case": float}).to_parquet(tmp_path / "new.parquet")
    files = [tmp_path / "old.csv", tmp_path / "new.parquet"][::order]
    for sources in [files] if together else files * 2:
        run = flowassay.import_results(sources, tmp_path / "run")
    assert len(run.cases) == 12 and spelt in run.cases and len(run.trials) == 24


def test_other_ids_that_are_equal_as_numbers_stay_apart(tmp_path):
    ids = {"old": ["1.10", "007", "2", "08.0"], "new": ["1.1", "7", "2", "2.0", "08"]}
    frames = [pd.DataFrame({"case": own, "arm": arm, "correct": 1}) for arm, own in ids.items()]
    assert set(flowassay.import_results(frames, tmp_path / "run").cases) == {*ids["old"], *ids["new"]}


@pytest.mark.parametrize(
    "convert", [pa.table, duckdb.from_df, lambda frame: frame.set_index(["case", "arm"])["correct"]]
)
def test_other_tables_are_read_as_a_frame_is(convert, tmp_path):
    assert scores(flowassay.import_results(convert(BASE), tmp_path / "one")) == rows(BASE)
    assert scores(flowassay.import_results(map(convert, [OLD, NEW]), tmp_path / "two")) == rows(BASE)


@pytest.mark.parametrize(
    "source",
    [None, b"t.csv", BASE.to_dict(), BASE.to_dict("records"), BASE.to_numpy(), pa.chunked_array([[1]])],
)
def test_what_is_no_table_is_refused(source, tmp_path):
    with pytest.raises(flowassay.InputError, match=r"cannot be (of the type|read as a table)"):
        flowassay.import_results(source, tmp_path / "run")


@pytest.mark.parametrize("frame", [BASE, BASE.assign(error="timeout")])
def test_documented_columns_keep_their_types_when_there_is_nothing_in_them(frame, tmp_path):
    flowassay.import_results(frame, tmp_path / "run")
    numbers = dict.fromkeys(["value", "tokens", "input_tokens", "output_tokens", "seconds", "cost"], "DOUBLE")
    numbers |= {"repeat": "BIGINT", "calls": "BIGINT"}
    for name in ("trials", "scores", "findings", "tags"):
        table = duckdb.read_parquet(f"{tmp_path}/run/derived/tables-*/{name}.parquet")
        assert list(map(str, table.types)) == [numbers.get(column, "VARCHAR") for column in table.columns]


def test_a_gain_that_looks_like_a_share_is_questioned(tmp_path, cli):
    run = flowassay.import_results(BASE, tmp_path / "run")
    with pytest.warns(UserWarning, match="If you meant 5 points, give 5"):
        assert (
            run.plan(0.05).sentences[0].startswith("The gain is in points, so 0.05 means from 70% to 70.05%")
        )
    assert "If you meant" not in cli("plan", tmp_path / "run", "--gain", 20)


@pytest.mark.parametrize("slip", ["cafe\u0301", "\uff43af\u00e9", "caf\u00e9."])
def test_an_arm_that_is_typed_in_two_ways_is_refused(slip, tmp_path):
    with pytest.raises(flowassay.InputError, match=r"row 2: the arm .* is spelt"):
        flowassay.import_results(OLD.assign(arm=[slip, *["caf\u00e9"] * 11]), tmp_path / "run")


def test_a_row_of_dashes_in_a_wide_table_is_no_case(tmp_path):
    (tmp_path / "t.csv").write_text("case,a,b\n-,-,-\nq1,0,1\nq2,-,-\nq3,1,1\n")
    assert list(flowassay.import_results(tmp_path / "t.csv", tmp_path / "r", wide=True).cases) == [
        "q1",
        "q2",
        "q3",
    ]


def test_an_import_loads_no_kind_of_study_and_no_heavy_library(tmp_path):
    BASE.to_csv(tmp_path / "t.csv", index=False)
    command = "main(['import', 't.csv', '--format', 'table', '--run', 'run'])"
    code = f"import sys; from flowassay.cli import main; assert not {command}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert not {"networkx", "pandas", "scipy", "flowassay.kinds.workflow"} & {*loaded}
