"""The Python package."""

import datetime
import multiprocessing
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from decimal import Decimal
from pathlib import Path

import duckdb
import nybble
import pandas
import polars
import pyarrow
import pytest
from support import ITEM, ORDER_TYPES, ORDERS, REPOSITORY, SHAPES, decoded, item, items, orders, save

SALES = SHAPES / "sales.cpy"
BAD_AMOUNT = item(3)[:-1] + b"\x57"


def python(code, **more):
    return subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **more
    )


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_first_example_runs(page):
    example = re.search(r"```python\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL)[1]
    out, errors = python(example, cwd=REPOSITORY).communicate()
    assert ("amount" in out, errors) == (True, "")


def test_each_library_takes_the_rows_that_the_binary_gives(sales):
    expected, rows = decoded(sales, "-c", SALES), nybble.read(sales, SALES)
    total = pyarrow.compute.sum(expected["quantity"]).as_py()
    assert rows.schema == expected.schema
    assert pyarrow.table(rows) == rows.to_arrow() == expected
    assert polars.DataFrame(rows).equals(polars.from_arrow(expected))
    assert pandas.DataFrame.from_arrow(rows).equals(expected.to_pandas())
    assert duckdb.sql("SELECT count(*), sum(quantity) FROM rows").fetchall() == [(60_000, total)]
    assert [(file["name"], file["records"]) for file in rows.files] == [(str(sales), 60_000)]


def test_options_are_those_of_a_pipeline():
    copybook = save("r.cpy", "01 R. 05 WHO. 10 NAME PIC X(4). 05 SEEN PIC 9(8) OCCURS 2.")
    save("inbox/B.10", b"Zo\xeb 2026030299991231\n")
    save("inbox/B.9", b"Al  2026030100000000\n")
    options = {"format": "text", "encoding": "windows-1252", "dates": {"SEEN": "YYYYMMDD"}}
    options["null_dates"] = ["zeros", datetime.date(9999, 12, 31)]
    rows = nybble.read("inbox/B.*", copybook, groups="struct", include=["_file", "_record"], threads=1, **options)
    assert rows.to_arrow().to_pylist() == [
        {"who": {"name": "Al"}, "seen": [datetime.date(2026, 3, 1), None], "_file": "inbox/B.9", "_record": 1},
        {"who": {"name": "Zoë"}, "seen": [datetime.date(2026, 3, 2), None], "_file": "inbox/B.10", "_record": 1},
    ]
    twice = nybble.read(
        ["inbox/B.9", Path("inbox/B.9")], copybook_contents=copybook.read_text(), columns="NAME", **options
    )
    assert twice.to_arrow().to_pylist() == [{"name": "Al"}]


def test_record_types_give_tables_with_their_parents_keys_and_checked_totals():
    copybook = save("orders.cpy", ORDERS)
    lines = nybble.read(save("GOOD", orders(2, 1)), copybook, record=ORDER_TYPES, table="lines")
    assert lines.to_arrow()["order_no"].to_pylist() == [1, 2]
    assert lines.files[0]["totals"] == [{"name": "total", "value": "0.14"}]
    with pytest.raises(nybble.OptionError, match="one of orders, lines"):
        nybble.read("GOOD", copybook, record=ORDER_TYPES)
    with pytest.raises(pyarrow.ArrowInvalid, match="the trailer's total is 0.15"):
        pyarrow.table(nybble.read(save("BAD", orders(2, 1, error=1)), copybook, record=ORDER_TYPES, table="orders"))


def test_an_error_has_its_file_record_and_field():
    save("ITEMS", items(1, 2) + BAD_AMOUNT)
    rows = nybble.read("ITEMS", save("item.cpy", ITEM))
    with pytest.raises(nybble.DataError, match="ITEMS: record 3, offset 44: field AMOUNT") as caught:
        rows.to_arrow()
    for consume in (pyarrow.table, polars.DataFrame, lambda rows: duckdb.sql("FROM rows").fetchall()):
        with pytest.raises(BaseException, match="record 3, offset 44"):
            consume(rows)
    for error in (caught.value, rows.error, pickle.loads(pickle.dumps(caught.value))):
        assert (type(error), error.file, error.record, error.field) == (nybble.DataError, "ITEMS", 3, "AMOUNT")


@pytest.mark.parametrize(
    ("arguments", "kind", "text"),
    [
        ({"files": "ABSENT"}, nybble.FileError, "cannot read ABSENT"),
        ({"files": "ABSENT.*"}, nybble.FileError, "no file matches"),
        ({"files": []}, nybble.FileError, "no file"),
        ({"copybook": "absent.cpy"}, nybble.FileError, "absent.cpy"),
        ({"copybook": None, "copybook_contents": "01 R. 05 A PIC Q."}, nybble.CopybookError, "PIC"),
        ({"encodng": "cp500"}, nybble.OptionError, "did you mean encoding"),
        ({"format": "vb"}, nybble.OptionError, 'format: "vb" is not one of'),
        ({"format": "length-field"}, nybble.OptionError, "length_field"),
        ({"on_error": "reject"}, nybble.OptionError, "give `rejects` a path"),
        ({"rejects": "ITEMS"}, nybble.OptionError, "would replace the input"),
        ({"include": "_row"}, nybble.OptionError, "_file, _record"),
    ],
)
def test_a_mistake_is_raised_at_once(arguments, kind, text):
    save("ITEMS", item(1))
    with pytest.raises(kind, match=text):
        nybble.read(**({"files": "ITEMS", "copybook": save("item.cpy", ITEM)} | arguments))


def test_bad_records_can_be_set_aside():
    rows = nybble.read(save("ITEMS", item(1) + BAD_AMOUNT + item(4)), save("item.cpy", ITEM), rejects="bad.rejects")
    assert pyarrow.table(rows)["id"].to_pylist() == [1, 4]
    assert (Path("bad.rejects").read_bytes(), rows.files[0]["rejected"]) == (BAD_AMOUNT, 1)
    assert "record 2" in Path("bad.rejects.reasons").read_text()


def test_inspect_finds_the_options_that_read_takes():
    copybook, table = (
        save("item.cpy", ITEM),
        pyarrow.table({"id": range(99), "name": ["BOLT"] * 99, "amount": [1.25] * 99}),
    )
    nybble.write(table, "ITEMS", copybook, format="rdw", rdw_excludes_header=True)
    found = nybble.inspect("ITEMS", copybook)
    assert (found["readable"], found["options"]) == (True, {"format": "rdw", "rdw_excludes_header": True})
    assert nybble.read("ITEMS", copybook, **found["options"]).to_arrow().num_rows == 99
    assert nybble.inspect("ITEMS", copybook, show=2)["fields"][2]["value"] == "1.25"
    with pytest.raises(nybble.DataError, match='format="rdw", rdw_excludes_header=True'):
        nybble.read("ITEMS", copybook).to_arrow()
    assert [(field["name"], field["offset"]) for field in nybble.layout(copybook)["fields"]][2] == ("amount", 12)


def test_write_takes_each_librarys_table_and_leaves_nothing_after_an_error():
    copybook, original = SHAPES / "depending.cpy", "ORIGINAL"
    options = {"format": "rdw", "occurs": "list"}
    subprocess.run(
        [os.environ["NYBBLE_TEST_BINARY"], "generate", "-c", copybook, "--format=rdw", "--rows=50", "-o", original],
        check=True,
    )
    rows = nybble.read(original, copybook, **options)
    for table in (rows, polars.DataFrame(rows), duckdb.sql("FROM rows")):
        assert nybble.write(table, "COPY", copybook, **options) == 50
        assert Path("COPY").read_bytes() == Path(original).read_bytes()

    copybook = save("item.cpy", ITEM)
    frame = pandas.DataFrame(
        {"id": [1, 2], "name": pandas.Categorical(["BOLT", "BOLT"]), "amount": [Decimal("1.25")] * 2}
    )
    nybble.write(frame, "ITEMS", copybook)
    with pytest.raises(nybble.DataError, match="row 2") as caught:
        nybble.write(frame.assign(amount=[1.25, 1.255]), "ITEMS", copybook)
    assert (caught.value.record, Path("ITEMS").read_bytes()) == (2, items(1, 2))
    assert not list(Path().glob(".nybble*"))


def test_a_file_that_is_cut_while_it_is_read_is_an_error_with_no_signal_handler(sales):
    def handled():
        return re.search(r"SigCgt:\s*(\w+)", Path("/proc/self/status").read_text())[1]

    path, before = save("SALES", sales.read_bytes() * 4), handled()
    batches = iter(nybble.read(path, SALES, threads=1))
    next(batches)
    os.truncate(path, 1_000)
    with pytest.raises(nybble.FileError, match="shrank"):
        list(batches)
    with pytest.raises(nybble.FileError, match="shrank"):
        next(batches)
    assert handled() == before


def test_other_threads_run_while_it_waits():
    os.mkfifo("PIPE")
    threading.Timer(0.2, Path("PIPE").write_bytes, [items(1, 3)]).start()
    assert pyarrow.table(nybble.read("PIPE", save("item.cpy", ITEM))).num_rows == 3


@pytest.mark.parametrize(
    "consume", ["rows.to_arrow()", "pyarrow.table(rows)", "polars.DataFrame(rows)", "nybble.read('PIPE', 'item.cpy')"]
)
def test_ctrl_c_ends_a_read_that_waits(consume, s3, minio, monkeypatch):
    from proxy import Proxy

    save("item.cpy", ITEM)
    os.mkfifo("PIPE")
    s3.put("ITEMS", item(1))
    is_waiting, is_over = threading.Event(), threading.Event()

    def hold(method, *_):
        if method == "GET":
            is_waiting.set()
            is_over.wait()

    with Proxy(minio["AWS_ENDPOINT_URL"]) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        proxy.on_request = hold
        setup = f"import nybble, polars, pyarrow\nrows = nybble.read('{s3.url}/ITEMS', 'item.cpy')\n"
        process = python(
            f"{setup}try:\n  try: {consume}\n  finally: print(end='')\nexcept KeyboardInterrupt: print('stopped')"
        )
        try:
            # Opening a pipe waits for its reader.
            with open("PIPE" if "PIPE" in consume else os.devnull, "wb"):
                assert "PIPE" in consume or is_waiting.wait(180)
                process.send_signal(signal.SIGINT)
                assert process.communicate(timeout=180)[0] == "stopped\n"
        finally:
            process.kill()
            is_over.set()
            proxy.shutdown()


def count(path):
    return nybble.read(path, "item.cpy").to_arrow().num_rows


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_reads_too(s3):
    save("item.cpy", ITEM)
    s3.put("ITEMS", items(1, 7))
    assert count(f"{s3.url}/ITEMS") == 7
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(count, [f"{s3.url}/ITEMS"]).get(180) == 7
