"""The data source, on a Spark with two executor processes."""

import datetime
import json
import os
import signal
import sys
from decimal import Decimal
from pathlib import Path

import nybble
import pyarrow
import pytest
from nybble.spark._cobrix import Given
from nybble.spark._job import Job
from nybble.spark._source import StreamReader
from support import BINARY, ITEM, ORDER_TYPES, ORDERS, REPOSITORY, decoded, item, items, orders, save

sys.path.append(str(REPOSITORY / "benches/compare"))
import shapes
from bench import Bench

BAD_AMOUNT = item(3)[:-1] + b"\x57"


def load(spark, path, **options):
    return spark.read.format("nybble").options(**options).load(str(path))


def rows_of(frame):
    return [row.asDict(recursive=True) for row in frame.collect()]


def as_options(flags):
    pairs = [flag.removeprefix("--").split("=", 1) for flag in flags]
    rules = [value for key, value in pairs if key == "when"]
    return {key.replace("-", "_"): value for key, value in pairs} | ({"when": json.dumps(rules)} if rules else {})


def kill_an_executor_once(batches, marker):
    """Passes batches on. The first task of the fifth split kills its executor when it has given some rows."""
    from pyspark import TaskContext

    for batch in batches:
        yield batch
        if TaskContext.get().partitionId() == 4 and not os.path.exists(marker):
            process = os.getpid()
            while Path(f"/proc/{process}/comm").read_text() != "java\n":
                process = int(Path(f"/proc/{process}/stat").read_text().rsplit(")", 1)[1].split()[1])
            assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{process}/cmdline").read_bytes()
            Path(marker).write_text(str(process))
            os.kill(process, signal.SIGKILL)


@pytest.mark.parametrize("shape", [shapes.SALES, *shapes.OTHERS, *shapes.FRAMINGS], ids=lambda shape: shape.name)
def test_each_shape_gives_the_binarys_rows_in_many_splits(spark, shape, tmp_path):
    source = shapes.sample(Bench(BINARY, tmp_path, 1, ""), shape, 200 if shape.name == "wide" else 5_000)
    expected = decoded(*source.words)
    options = {"copybook": str(shape.copybook), "split_size": source.size // 9, "include": "_record"}
    frame = load(spark, source.files[0], **options, **as_options(shape.flags))
    assert frame.rdd.getNumPartitions() >= 8

    # Set NYBBLE_TEST_KILL_ALWAYS to kill one for every shape, which takes some minutes more.
    marker = str(tmp_path / "killed")
    is_killed = shape.name in ("sales", "types") or "NYBBLE_TEST_KILL_ALWAYS" in os.environ
    if is_killed:
        sys.modules["pyspark.cloudpickle"].register_pickle_by_value(sys.modules[__name__])
        frame = frame.mapInArrow(lambda batches: kill_an_executor_once(batches, marker), frame.schema)
    table = frame.toArrow()
    assert os.path.exists(marker) == is_killed
    assert table["_record"].to_pylist() == list(range(1, source.rows + 1))
    assert table.drop_columns("_record") == expected


def test_parents_keys_and_totals_are_those_of_one_pass(spark):
    options = {"copybook": str(save("orders.cpy", ORDERS)), "record": json.dumps(ORDER_TYPES), "table": "lines"}
    lines = load(spark, save("GOOD", orders(3, 400)), split_size="2k", **options)
    assert lines.toArrow()["order_no"].to_pylist() == [1] * 400 + [2] * 400 + [3] * 400
    with pytest.raises(Exception, match="the trailer's total is 84.01, but the records add up to 84.00"):
        load(spark, save("BAD", orders(3, 400, error=1)), split_size="6k", **options).count()


def test_a_bad_record_fails_the_job_or_is_set_aside(spark, tmp_path):
    path = save("inbox/ITEMS", items(1, 150) + BAD_AMOUNT + items(152, 200))
    options = {"copybook": str(save("item.cpy", ITEM)), "split_size": 1_600}
    with pytest.raises(Exception, match="record 151, offset 2412: field AMOUNT"):
        load(spark, path, **options).count()
    frame = load(spark, path.parent, rejects=str(tmp_path / "inbox"), **options)
    assert (frame.count(), frame.count()) == (199, 199)
    assert [file.read_bytes() for file in tmp_path.glob("inbox/*.rejects")] == [BAD_AMOUNT]


def test_objects_are_split_and_small_ones_share_a_task(spark, s3):
    s3.put("copy/item.cpy", ITEM.encode())
    s3.put("inbox/A", items(1, 400_000))
    s3.put("inbox/_SUCCESS", b"done")
    for number in range(1, 5):
        s3.put(f"inbox/B{number}", item(400_000 + number))
    frame = load(spark, f"{s3.url}/inbox", copybook=f"{s3.url}/copy/item.cpy", split_size="3MB")
    assert frame.rdd.getNumPartitions() == 5
    assert frame.toArrow()["id"].to_pylist() == list(range(1, 400_005))


def test_dates_times_structs_and_arrays_have_sparks_types(spark):
    copybook = save("r.cpy", "01 R. 05 G. 10 D PIC 9(8). 10 T PIC 9(6) OCCURS 1. 05 S PIC 9(14). 05 B PIC X.")
    path = save("R", "2026030212345620260302123456A".encode("cp037"))
    dates = {"D": "YYYYMMDD", "T": "HHMISS", "S": "YYYYMMDDHHMISS"}
    expected = {"g": {"d": datetime.date(2026, 3, 2), "t": ["12:34:56.000000"]}, "b": b"\xc1"}
    expected["s"] = datetime.datetime.fromisoformat("2026-03-02 12:34:56")
    options = {"copybook": str(copybook), "groups": "struct", "raw": "B"}
    assert rows_of(load(spark, path, dates=json.dumps(dates), **options)) == [expected]
    assert rows_of(nybble.spark.read(spark, path, dates=dates, **options)) == [expected]


def test_a_cobrix_job_needs_only_the_formats_name(spark):
    copybook = """
       01  ENTITY.
           05  SEGMENT-ID   PIC X.
           05  COMPANY.
               10  NAME     PIC X(6).
               10  N        PIC 9.
               10  CODES    PIC S9(3) COMP-3 OCCURS 0 TO 2 DEPENDING ON N.
               10  CITY     PIC X(2).
           05  CONTACT REDEFINES COMPANY.
               10  PHONE    PIC X(4)."""
    records = ["C ÄBC  1".encode("cp273") + bytes.fromhex("012D0000") + b"\xd5\xe8", "P5551".encode("cp273")]
    path = save("DATA", b"HEAD" + b"".join(bytes([0, 0, len(record), 0]) + record for record in records))
    options = {
        "copybook_contents": copybook,
        "record_format": "V",
        "ebcdic_code_page": "cp273",
        "file_start_offset": 4,
        "segment_field": "SEGMENT-ID",
        "redefine-segment-id-map:0": "COMPANY => C,D",
        "redefine_segment_id_map:1": "CONTACT => P",
        "generate_record_id": True,
    }
    company = {"NAME": "ÄBC", "N": 1, "CODES": [-12], "CITY": "NY"}
    ids = [{"File_Id": 0, "Record_Id": at, "Record_Byte_Length": len(record)} for at, record in enumerate(records)]
    assert rows_of(load(spark, path, **options)) == [
        ids[0] | {"SEGMENT_ID": "C", "COMPANY": company, "CONTACT": None},
        ids[1] | {"SEGMENT_ID": "P", "COMPANY": None, "CONTACT": {"PHONE": "5551"}},
    ]
    kept = load(spark, path, schema_retention_policy="keep_original", string_trimming_policy="none", **options)
    assert kept.select("ENTITY.COMPANY.NAME").first()[0] == " ÄBC  "


def on_driver(path, **options):
    """What Spark would get, without Spark."""
    job = Job({"path": str(path), "copybook_contents": ITEM} | {key: str(value) for key, value in options.items()})
    return pyarrow.Table.from_batches(
        [batch for task in job.tasks(job.files()) for batch in job.batches(task)]
    ).to_pylist()


@pytest.mark.parametrize(
    ("options", "prefix"),
    [
        ({"record_format": "F"}, ""),
        ({"dialect": "cobrix"}, ""),
        ({"encoding": "EBCDIC"}, ""),
        ({"record_format": "FB", "records_per_block": 1}, ""),
        ({"record_format": "FB", "record_length": 16}, "00001000"),
        ({"is_record_sequence": True}, "00001000"),
        ({"record_format": "V", "is_rdw_big_endian": True}, "00100000"),
        ({"record_format": "V", "is_rdw_big_endian": True, "rdw_adjustment": -4}, "00140000"),
        ({"record_format": "V", "is_rdw_part_of_record_length": True}, "00001400"),
        ({"record_format": "VB", "is_rdw_big_endian": True, "is_bdw_big_endian": True}, "0014000000100000"),
    ],
)
def test_cobrixs_framings(options, prefix):
    path = save("ITEMS", bytes.fromhex(prefix) + item(7, name=" NUT"))
    assert on_driver(path, **options) == [{"ID": 7, "NAME": "NUT", "AMOUNT": Decimal("1.25")}]


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"segment_filter": "A"}, "no option segment_filter; filter the DataFrame"),
        ({"record_formt": "F"}, "did you mean record_format"),
        ({"record_format": "U"}, "record_format: nybble takes"),
        ({"record_format": "V", "rdw_adjustment": 2}, "rdw_adjustment"),
        ({"record_format": "VB", "is_rdw_big_endian": True}, "one byte order"),
        ({"drop_value_fillers": False}, "drop_value_fillers"),
        ({"skip_head": "some"}, "skip_head"),
        ({"on_error": "reject"}, "give `rejects` a folder"),
        ({"split_size": "big"}, "such as 128MB"),
    ],
)
def test_an_option_that_nybble_lacks_is_an_error(options, text):
    with pytest.raises(nybble.OptionError, match=text):
        on_driver(save("ITEMS", item(1)), **options)


def test_a_file_that_changes_after_it_was_listed_fails_its_task():
    job = Job({"path": str(save("ITEMS", items(1, 9))), "copybook_contents": ITEM})
    (task,) = job.tasks(job.files())
    save("ITEMS", items(1, 10))
    with pytest.raises(nybble.FileError, match="has changed since"):
        list(job.batches(task))


def test_a_stream_takes_each_file_once_across_restarts(spark, tmp_path):
    def take(**options):
        source = spark.readStream.format("nybble").options(copybook_contents=ITEM, split_size=800, **options)
        sink = source.load(str(tmp_path / "inbox")).writeStream.option(
            "checkpointLocation", str(tmp_path / "checkpoint")
        )
        sink.trigger(availableNow=True).start(str(tmp_path / "out")).awaitTermination()
        return sorted(row.id for row in spark.read.parquet(str(tmp_path / "out")).collect())

    save("inbox/A", items(1, 100))
    save("inbox/B.part", b"half")
    assert take() == list(range(1, 101))
    with open("inbox/C", "wb") as growing:
        growing.write(items(201, 205))
        growing.flush()
        save("inbox/B", items(101, 200))
        assert take() == list(range(1, 201))
    os.remove("inbox/B")
    assert take() == list(range(1, 206))

    save("inbox/A", items(206, 210))
    with pytest.raises(Exception, match="set on_resend to new"):
        take()
    assert take(on_resend="new") == list(range(1, 211))


def test_a_streams_offset_in_format_1_carries_on(tmp_path):
    stored = (REPOSITORY / "fixtures/stream-offset-format-1.json").read_text()
    start = json.loads(stored.replace("/data", str(tmp_path)))
    for number in (1, 2):
        os.utime(save(f"inbox/ITEMS.{number}", items(10 * number - 9, 10 * number)), (1_700_000_000,) * 2)
    reader = StreamReader(Job({"path": "inbox", "copybook_contents": ITEM}), Given({}))
    (partition,) = reader.partitions(start, reader.latestOffset(start))
    assert [batch["id"].to_pylist() for batch in reader.read(partition)] == [list(range(11, 21))]
