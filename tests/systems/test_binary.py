"""A built binary on its own system, or under the emulator that NYBBLE_TEST_RUNNER names. It needs only pytest."""

import json
import os
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
BINARY = Path(os.environ["NYBBLE_TEST_BINARY"]).resolve()
RUNNER = shlex.split(os.environ.get("NYBBLE_TEST_RUNNER", ""))
# In the example's two files of sales.
RECORDS = 510
ROWS = 300_000

on_windows = pytest.mark.skipif(BINARY.suffix != ".exe", reason="it is about Windows")


@pytest.fixture(autouse=True)
def night(tmp_path, monkeypatch):
    """The example night, in a folder with an awkward name."""
    monkeypatch.chdir(
        shutil.copytree(FIXTURES / "night", tmp_path / "night é", ignore=shutil.ignore_patterns("warehouse"))
    )


def start(*words, **more):
    return subprocess.Popen([*RUNNER, BINARY, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE, **more)


def nybble(*words, code=0):
    process = start(*words, stdin=subprocess.DEVNULL)
    out, errors = process.communicate(timeout=900)
    # A job's command writes to the same stream, in its own code page.
    out, errors = out.decode(), errors.decode(errors="replace")
    assert process.returncode == code, errors
    return errors if code else out


def ask(sql):
    return nybble("query", sql, "--to", "csv").split()[1]


def eventually(has_happened):
    deadline = time.monotonic() + 600
    while not has_happened():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def pipeline(files, more=""):
    source = f"[[source]]\ntable = 'sales'\nfiles = '{files}'\ncopybook = 'copybooks/sale.cpy'\n{more}\n"
    publish = "[[publish]]\nfrom = 'stage.sales'\nto = 'sales'\nmode = 'append'\n"
    Path("own.toml").write_text(source + publish, encoding="utf-8")
    return "own.toml"


def large_night():
    """Starts a night, and returns once it holds the lock and is writing rows."""
    os.mkdir("large")
    nybble("generate", "-c", "copybooks/sale.cpy", "--rows", str(ROWS), "-o", "large/SALES")
    run = start("run", pipeline("large/*", "archive = 'archive'\nready = 'atomic'"))
    eventually(lambda: any(Path("warehouse/data").glob("*/*/*.parquet")))
    return run


def on_drive(path):
    path = str(Path(path).absolute())
    return path if os.name == "nt" else "Z:" + path.replace("/", "\\")


def test_the_example_night_loads_once():
    assert json.loads(nybble("run", "night.toml", "--json"))["run"] == 1
    nybble("run", "night.toml")
    nybble("maintain", "--keep", "0s", "--grace", "0s")
    nybble("maintain", "--verify")
    assert ask("SELECT count(*) AS n, sum(amount) AS amount FROM sales") == "497,10368.79"


def test_a_crash_leaves_nothing_and_its_rerun_loads_once():
    run = large_night()
    run.kill()
    run.communicate()
    assert "no table" in nybble("query", "SELECT * FROM sales", code=2)
    nybble("run", "own.toml")
    assert (ask("SELECT count(*) AS n FROM sales"), os.listdir("large"), os.listdir("archive")) == (
        str(ROWS),
        [],
        ["SALES"],
    )


def test_of_two_runs_at_once_the_second_waits_and_loads_nothing():
    first = large_night()
    second = start("run", "own.toml", "--json")
    assert json.loads(second.communicate()[0])["run"] is None
    first.communicate()
    assert (first.returncode, second.returncode, ask("SELECT count(*) AS n FROM sales")) == (0, 0, str(ROWS))


def test_wildcards_need_no_shell_and_output_replaces_a_file():
    for _ in range(2):
        nybble("decode", os.path.join("inbox", "SALES.*"), "-c", "copybooks/sale.cpy", "-o", "sales.csv")
    assert len(Path("sales.csv").read_text(encoding="utf-8").splitlines()) == 1 + RECORDS


def test_large_steps_spill():
    os.mkdir("large")
    nybble("generate", "-c", "copybooks/sale.cpy", "--rows", str(ROWS), "-o", "large/SALES")
    for _ in range(2):
        words = ["large/SALES", "-c", "copybooks/sale.cpy", "--table", "sales", "--key", "sale_id", "--ready", "atomic"]
        nybble("load", *words, "--memory-limit", "16MB", *(["--reload"] if os.path.exists("warehouse") else []))
    assert ask("SELECT count(*) AS n FROM sales") == str(ROWS)


@on_windows
@pytest.mark.parametrize("is_share", [False, True])
def test_drive_letters_shares_and_letter_case(is_share):
    """Under Wine, dosdevices/unc/localhost/z$ must be a link to /."""

    def full(path):
        return "\\\\localhost\\" + on_drive(path).replace(":", "$", 1) if is_share else on_drive(path)

    assert len(nybble("decode", full("inbox/sales.*"), "-c", full("copybooks/sale.cpy")).splitlines()) == 1 + RECORDS
    nybble("run", on_drive(pipeline(full("inbox/sales.*"), f"archive = '{full('archive')}'")))
    assert (ask("SELECT count(*) AS n FROM sales"), len(os.listdir("archive"))) == (str(RECORDS), 2)


@on_windows
def test_a_file_that_a_program_holds_open_waits():
    holder = subprocess.Popen([*RUNNER, "cmd", "/c", "pause > inbox\\SALES.20260303"], stdin=subprocess.PIPE)
    try:
        eventually(Path("inbox/SALES.20260303").exists)
        report = nybble("run", pipeline("inbox/SALES.*"), "--json")
    finally:
        holder.communicate(b"\r\n")
    assert "a program holds it open for writing" in report
    assert ask("SELECT count(*) AS n FROM sales") == str(RECORDS)


@on_windows
def test_a_command_that_times_out_is_ended_with_what_it_started():
    Path("loop.bat").write_text(":again\r\necho x>> beats\r\ngoto again\r\n")
    job = "[[job]]\nname = 'loop'\ncommand = ['cmd', '/c', 'cmd /c loop.bat']\ntimeout = '3s'\n"
    Path("jobs.toml").write_text(job)
    assert "3s" in nybble("jobs", "run", "jobs.toml", code=1)
    size = os.path.getsize("beats")
    time.sleep(1)
    assert os.path.getsize("beats") == size
