"""What the tests share."""

import os
import socket
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pyarrow

REPOSITORY = Path(__file__).resolve().parents[2]
SHAPES = REPOSITORY / "benches/shapes"
BINARY = Path(os.environ["NYBBLE_TEST_BINARY"]).resolve()

ITEM = "01 ITEM. 05 ID PIC 9(6). 05 NAME PIC X(6). 05 AMOUNT PIC S9(5)V99 COMP-3."
ORDERS = """01 R. 05 KIND PIC X. 05 BODY PIC X(8).
    05 HEAD REDEFINES BODY. 10 ORDER-NO PIC 9(8).
    05 PART REDEFINES BODY. 10 AMOUNT PIC 9(6)V99.
    05 TAIL REDEFINES BODY. 10 TOTAL PIC 9(6)V99."""
ORDER_TYPES = [
    {"group": "HEAD", "table": "orders", "when": {"KIND": "H"}},
    {"group": "PART", "table": "lines", "when": {"KIND": "L"}, "parent": "orders", "carry": ["ORDER-NO"]},
    {"group": "TAIL", "when": {"KIND": "T"}, "totals": {"of": "lines", "sums": {"TOTAL": "AMOUNT"}}},
]


def item(number, cents=125, name="BOLT"):
    """One record of ITEM."""
    return f"{number:06}{name:6}".encode("cp037") + bytes.fromhex(f"{cents:07}C")


def items(first, last):
    return b"".join(map(item, range(first, last + 1)))


def orders(count, lines, error=0):
    """Each line is of 0.07, and the trailer's total is `error` cents too high."""
    records = "".join(f"H{order:08}" + "L00000007" * lines for order in range(1, count + 1))
    return f"{records}T{7 * count * lines + error:08}".encode("cp037")


def save(name, content):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def nybble(*words, code=0):
    done = subprocess.run([BINARY, *words], capture_output=True, check=False, timeout=600)
    assert done.returncode == code, done.stderr.decode()
    return done


def decoded(*words):
    """The table that the binary gives."""
    return pyarrow.ipc.open_file(nybble("decode", *words, "--to", "arrow").stdout).read_all()


@dataclass
class Bucket:
    url: str
    put: Callable[[str, bytes], object]
    get: Callable[[str], bytes]
    names: Callable[[], list[str]]
    client: object


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(has_happened):
    """The limit only turns a hang into a failure."""
    deadline = time.monotonic() + 180
    while not has_happened():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def wait_for_port(port, process, log):
    def is_open():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    eventually(is_open)
